import re
import shlex
import tomllib
from unittest.mock import Mock, create_autospec

import pytest

from btlib.course import cli, fork, packing, runner
from btlib.course.profiles import NOTEBOOKS, ROOT, settings_for
from btlib.course.runner import _select
from btlib.data.sources import NAMES
from btlib.models.pretrained import BACKBONES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOOLS = ("pip", "python", "conda", "source", "jupyter", "cd", "nbgrader")  # test_assignments.py runs the last
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def commands():
    """Each command in a shell block, and each one with arguments that the text quotes."""
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    blocks = "".join(re.findall(r"```bash\n(.*?)```", text, re.DOTALL))
    quoted = re.findall(r"`((?:\./run_all\.sh|btlib \w+|pip|python|conda) [^`\n]+)`", text)
    lines = [re.sub(r"\[(--.*?)\]", r"\1", line) for line in [*re.split(r"\n|&&", blocks), *quoted] if line]
    return sorted({shlex.join(shlex.split(line, comments=True)) for line in lines})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_snippets_run(page, phantom_cache, monkeypatch):
    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))
    text = page.read_text(encoding="utf-8")
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    names = {"__name__": "__main__"}
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(snippet, names)


@pytest.mark.parametrize("command", commands())
def test_commands_reach_their_work(command, monkeypatch):
    """The work itself takes hours or needs the internet, and has tests of its own."""
    program, *arguments = shlex.split(command)
    if program == "./run_all.sh" and arguments[:1] in (["test"], ["lint"], ["lab"], ["book"]):
        assert re.search(rf"^  [a-z |]*{arguments[0]}[a-z |]*\)$", (ROOT / program).read_text("utf-8"), re.MULTILINE)
    elif program in ("./run_all.sh", "btlib"):
        check_btlib(arguments if program == "btlib" else ["run", *arguments], monkeypatch)
    else:
        check_files_and_options(program, arguments)


def check_btlib(arguments, monkeypatch):
    functions = {"run": runner.run, "write_pack": packing.write_pack, "fork": fork.fork}
    work = {name: create_autospec(function, return_value=[]) for name, function in functions.items()}
    work |= {"_fetch": Mock(), "_predict": Mock(), "_audit": Mock(return_value=False)}
    for name, stand_in in work.items():
        monkeypatch.setattr({"run": runner, "write_pack": packing, "fork": fork}.get(name, cli), name, stand_in)
    assert cli.main(arguments) == 0
    assert sum(each.call_count for each in work.values()) == 1
    if call := work["run"].call_args:
        assert settings_for(call.args[0], call.kwargs["short"]) and _select(NOTEBOOKS, call.args[1])
    if call := work["_fetch"].call_args:
        assert call.args[0] in ["NAME", *NAMES, *BACKBONES]


def check_files_and_options(program, arguments):
    assert program.rpartition("/")[2] in TOOLS, "say how to check this one"
    files = [ROOT / word for word in arguments if word.endswith((".py", ".txt", ".yml"))]
    assert all(file.is_file() for file in files)
    for extras in re.findall(r"\.\[(.*?)\]", " ".join(arguments)):
        assert set(extras.split(",")) <= set(PROJECT["optional-dependencies"])
    if program == "python" and files:
        source = files[0].read_text(encoding="utf-8")
        assert all(f'"{word}"' in source for word in arguments if word.startswith("--"))
