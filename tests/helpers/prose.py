"""The words of a notebook's prose, and the glossary's terms among them."""

import re
from pathlib import Path

GLOSSARY = Path(__file__).parents[2] / "docs" / "glossary.md"
# Links, code, mathematics, headings, comments and the titles of fold-outs: none of these can hold a link.
NOT_PROSE = re.compile(
    r"\[[^\]]*\]\([^)]*\)|```.*?```|`[^`]*`|\$\$.*?\$\$|\$[^$]*\$|^#[^\n]*|<!--.*?-->|<summary>.*?</summary>",
    re.DOTALL | re.MULTILINE,
)


def terms():
    """The longest first, so that "balanced accuracy" is not taken for "accuracy"."""
    return sorted(re.findall(r"^## (.*)", GLOSSARY.read_text(encoding="utf-8"), re.MULTILINE), key=len, reverse=True)


def pattern(term):
    return re.compile(rf"(?<![\w-]){term.replace(' ', r'\s')}(?:e?s)?(?![\w-])", re.IGNORECASE)
