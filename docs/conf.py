"""The book. Its source folder is the repository's root, so that links are the same here as on GitHub."""

import shutil
from pathlib import Path

CONTENTS = {
    "The course": ["docs/course/*"],
    "Assignments": ["assignments/release/*/*"],
    "Using it": [f"docs/{page}" for page in ("glossary", "running", "teaching", "data", "own-data", "volumes")],
    "The library": [
        f"docs/{page}" for page in ("library", "models", "model-card", "search", "pretrained", "reference")
    ],
    "Background": [
        *(f"docs/{page}" for page in ("papers", "experiments", "performance", "cpu", "contributing")),
        "CHANGELOG",
    ],
}

project = html_title = "Brain-tumour MRI, tested fairly"
author, copyright = "the btlib authors", "the btlib authors. For teaching only, and not for clinical use"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "assignments/release/**"]
exclude_patterns = [".*", "runs", "**/.ipynb_checkpoints"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {"exclude-members": "set_fit_request, set_score_request"}  # scikit-learn adds these
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True
html_theme = "sphinx_book_theme"
html_static_path = ["_static"]
html_css_files = ["book.css"]


def add_contents(app, name, source):
    if name == root_doc:
        for caption, pages in CONTENTS.items():
            source[0] += "\n".join(["", "```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```"])


def add_index(app, error):
    if not error and app.builder.name == "html":
        shutil.copyfile(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
