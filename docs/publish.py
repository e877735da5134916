"""Copy the outputs of `./run_all.sh class` into docs/course/, which GitHub and the book show.

The prose comes from notebooks/, so a change to it needs no new run.
"""

import base64
import io
import re
from pathlib import Path

import nbformat
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
RUN, COURSE = ROOT / "runs" / "class", ROOT / "docs" / "course"
PROGRESS = re.compile(r"^.*% done, about .* left\n", re.MULTILINE)


def smaller(png: bytes) -> bytes:
    """With 256 colours, a picture takes a third of the space."""
    Image.open(io.BytesIO(png)).convert("RGB").quantize().save(content := io.BytesIO(), "PNG", optimize=True)
    return content.getvalue()


def tidy(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    for output in outputs:
        if "text" in output:
            output.text = PROGRESS.sub("", output.text)
        if png := output.get("data", {}).get("image/png"):
            output.data["image/png"] = base64.b64encode(smaller(base64.b64decode(png))).decode()
    return [output for output in outputs if output.get("text") != ""]


def publish(source: Path) -> None:
    notebook, executed = (nbformat.read(file, as_version=4) for file in (source, RUN / source.name))
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    done = [
        cell for cell in executed.cells if cell.cell_type == "code" and "injected-parameters" not in cell.metadata.tags
    ]
    if [cell.source for cell in code] != [cell.source for cell in done]:
        raise SystemExit(f"The code of {source.name} has changed since it was run. Run it under class again.")
    for cell, result in zip(code, done, strict=True):
        cell.outputs, cell.execution_count = tidy(result.outputs), result.execution_count
        if "setup" in cell.metadata.get("tags", []):
            cell.metadata.tags.append("hide-cell")
    for cell in notebook.cells:
        cell.source = cell.source.replace("](../docs/", "](../").replace('profile = "demo"', 'profile = "class"')
    del notebook.metadata["jupytext"]
    notebook.metadata.language_info = executed.metadata.language_info
    nbformat.write(notebook, COURSE / source.name)


if __name__ == "__main__":
    COURSE.mkdir(exist_ok=True)
    for file in sorted((ROOT / "notebooks").glob("*.ipynb")):
        publish(file)
    (COURSE / "tumours.png").write_bytes(smaller((ROOT / "figures/class/00_tumours.scan.png").read_bytes()))
