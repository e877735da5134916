"""Tables as CSV and HTML, in which users' text stays text."""

import html
import os
import re
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd

from btlib.evaluation.result import describe_leak
from btlib.storage import atomic

FORMULA = r"[=+\-@\t\r\n]"


def flatten(table: pd.DataFrame) -> pd.DataFrame:
    """The index as columns, unless it only counts the rows."""
    flat = table.reset_index(drop=table.index.names == [None] and table.index.dtype.kind == "i")
    return flat.rename(columns={"index": "name"})


def write_csv(table: pd.DataFrame, path: Path, encoding: str = "utf-8") -> None:
    with atomic(path) as draft:
        inert = table.map(_inert).rename(columns=_inert)
        inert.to_csv(
            draft, index=False, float_format=lambda x: f"{round(x, 5):.12g}", encoding=encoding, lineterminator="\n"
        )


def check_replaceable(path: str | os.PathLike[str] | None, start: str, kind: str) -> None:
    """An output may replace only an earlier one, which begins with `start`. A slip must not cost a manifest."""
    if path and Path(path).exists():
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(start)) not in (start, ""):
                raise FileExistsError(f"{path} exists and holds something other than {kind}. Choose another name.")


def read_csv(path: Path) -> pd.DataFrame:
    """A table as `write_csv` was given it."""
    table = pd.read_csv(path, encoding="utf-8", dtype={"commit": str})  # a commit may look like a number
    return table.replace(f"^'(?={FORMULA})", "", regex=True)


def as_html(table: pd.DataFrame, caption: str = "") -> str:
    from pandas.io.formats.style import Styler  # `btlib predict` should not wait for it

    style = Styler(_leaks_in_words(table), uuid_len=0, cell_ids=False).hide(axis="index")
    style = style.format(_cell, na_rep="").format_index(escape="html", axis=1)
    return str(style.set_caption(html.escape(caption)).to_html())


def as_text(table: pd.DataFrame) -> str:
    return str(_leaks_in_words(table).to_string(index=False, float_format=_cell))


def _leaks_in_words(table: pd.DataFrame) -> pd.DataFrame:
    """A column "... leak found" is shown inside its column "... leak", where that is unknown."""
    for found in [name for name in table if str(name).endswith("leak found")]:
        if (leak := found.removesuffix(" found")) in table:
            pairs = zip(table[leak], table[found], strict=True)
            words = [describe_leak(*pair) if pd.notna(pair).any() else "" for pair in map(list, pairs)]
            table = table.assign(**{leak: words}).drop(columns=found)
    return table


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell


def _cell(value: Any) -> str:
    if not isinstance(value, Real) or isinstance(value, bool):
        return html.escape(str(value))
    number = float(value)
    if isinstance(value, Integral) or abs(number) >= 100 or (number > 1 and number.is_integer()):
        return f"{number:,.0f}"
    return f"{number:.2g}" if 0 < abs(number) < 0.001 else f"{number:.3f}"
