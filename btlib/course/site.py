"""Executed notebooks as a small static site. Its pages need no other file and no network."""

from pathlib import Path
from typing import Any

import jinja2
import nbformat
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter

from btlib.course import NOTICE
from btlib.storage import atomic


def write_site(executed: Path, stamp: str) -> Path:
    """A page for each notebook in this folder that ran to its end. Returns the index."""
    files = sorted(executed.glob("[0-9][0-9]_*.ipynb"))
    finished = {file: notebook for file in files if (notebook := _read_if_finished(file))}
    pages = [{"file": f"{file.stem}.html", **_about(notebook, file.stem)} for file, notebook in finished.items()]
    template = jinja2.Template(Path(__file__).with_name("site.html").read_text(encoding="utf-8"), autoescape=True)
    shared = {"pages": pages, "footer": f"{stamp} {NOTICE}", "colours": HtmlFormatter().get_style_defs(".highlight")}
    exporter = HTMLExporter(template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True)
    exporter.exclude_anchor_links = True
    folder = executed / "site"
    for place, (source, notebook) in enumerate(finished.items()):
        body, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": source.stem}})
        with atomic(folder / pages[place]["file"]) as draft:
            draft.write_text(template.render(shared, place=place, body=body), encoding="utf-8")
    with atomic(folder / "index.html") as draft:
        draft.write_text(template.render(shared, place=None), encoding="utf-8")
    return folder / "index.html"


def _read_if_finished(file: Path) -> Any:
    try:
        notebook = nbformat.read(file, as_version=4)
    except (ValueError, nbformat.ValidationError):
        print(f"{file} is damaged, and is left out of the site. Run that notebook again.")
        return None
    statuses = {cell.metadata.get("papermill", {}).get("status") for cell in notebook.cells}
    return notebook if statuses == {"completed"} else None


def _about(notebook: Any, name: str) -> dict[str, str]:
    """Its title and first paragraph."""
    prose = next((cell.source for cell in notebook.cells if cell.cell_type == "markdown"), name)
    title, *paragraphs = (part for part in prose.split("\n\n") if "<!-- colab" not in part)
    return {"title": title.lstrip("# "), "opening": "".join(paragraphs[:1]).replace("*", "")}
