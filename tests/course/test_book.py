"""The notebooks' links, and their executed copies. `./run_all.sh book` checks the rest."""

import json
import re

import nbformat
import pytest
from prose import NOT_PROSE, pattern, terms

from btlib.course.profiles import NOTEBOOKS, ROOT

SOURCES = sorted(NOTEBOOKS.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)


def prose_of(path):
    return "\n\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "markdown")


@each_notebook
def test_every_mention_of_a_page_or_notebook_is_a_link_that_opens(path):
    prose = prose_of(path)
    assert not re.search(r"\bnotebooks?\s\d", NOT_PROSE.sub("", prose), re.IGNORECASE)
    assert not re.search(r"`[^`\s]+\.(md|ipynb)`", prose)
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        titles = re.findall(r"^#+ (.*)", (path.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
        # JupyterLab keeps a heading's capitals in its anchor, and GitHub and the book do not.
        assert not heading or heading in [title.replace(" ", "-") for title in titles], target


@each_notebook
def test_a_term_is_linked_to_the_glossary_where_it_is_first_used(path):
    prose = prose_of(path)
    for term in terms():
        before_its_link = prose.partition(f"glossary.md#{term.replace(' ', '-')})")[0]
        assert not pattern(term).search(NOT_PROSE.sub("|", re.sub(r"\[[^\]]*\]\(\.\./docs/$", "", before_its_link)))


@each_notebook
def test_the_executed_copy_is_current_small_and_real(path):
    copy = ROOT / "docs" / "course" / path.name
    source, executed = (nbformat.read(file, as_version=4).cells for file in (path, copy))
    restored = [cell.source.replace("](../", "](../docs/").replace('= "class"', '= "demo"') for cell in executed]
    assert restored == [cell.source for cell in source], "Run docs/publish.py"
    assert copy.stat().st_size < 2_000_000
    assert all(cell.execution_count for cell in executed if cell.cell_type == "code")
    outputs = [output for cell in executed for output in cell.get("outputs", [])]
    words = json.dumps([output.get("text") or output.data["text/plain"] for output in outputs])
    assert "Profile: class" in words and "Profile: demo" not in words and str(ROOT) not in words
