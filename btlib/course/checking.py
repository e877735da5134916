"""`--check`: finding what has moved between the committed tables and those of a new run."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from btlib.course import provenance
from btlib.course.profiles import COMMITTED
from btlib.course.tables import read_csv

TOLERANCES = COMMITTED / "tolerances.csv"  # benchmarks/spread.py measures them
SCORES = (
    *("accuracy", "balanced accuracy", "AUC", "as published", "fresh by slice", "by patient", "paper's protocol"),
    *("reported", "locked", "control", "exhaustive", "halving", "one-versus-one", "one-versus-rest", "direct"),
)
FIXED = ("leak", "leak found", "parameters", "multiply-adds", "slices", "patient IDs", "groups", "size", "claimed")
ROUNDING = 1e-4
NO_SEED = re.compile(r"^0[159]_|^07_shortcuts|Shirzad|frozen|nearest|largest class")  # rows that train no network
WITHOUT_A_SEED = 0.01


def what_moved(committed: Path, new: Path, number: str) -> Iterator[str]:
    """A sentence for each difference in one notebook's tables."""
    tolerances = read_csv(TOLERANCES)
    for name in sorted({file.name for folder in (committed, new) for file in folder.glob(f"{number}_*.csv")}):
        if not (new / name).is_file():
            yield f"{name} was not written."
        elif not (committed / name).is_file():
            yield f"{name} is not committed."
        else:
            yield from _differences(name, read_csv(committed / name), read_csv(new / name), tolerances)


def _differences(name: str, old: pd.DataFrame, new: pd.DataFrame, tolerances: pd.DataFrame) -> Iterator[str]:
    columns = [column for column in old.select_dtypes("number") if column in SCORES + FIXED]
    if not columns:
        return
    old_rows, new_rows = _labelled(old), _labelled(new)
    for label in sorted(old_rows.keys() ^ new_rows.keys()):
        yield f"{name}: the row '{label}' is {'missing' if label in old_rows else 'new'}."
    for label in filter(new_rows.__contains__, old_rows):
        row = old_rows[label]
        for_scores = _tolerance(f"{name} {label}", row.get("leak found", 0) > 0.5, tolerances)
        for column in columns:
            was, now = row[column], new_rows[label].get(column, np.nan)
            allowed = for_scores if column in SCORES else ROUNDING
            if not np.isclose(now, was, rtol=0, atol=allowed, equal_nan=True):
                yield f"{name}, row '{label}': {column} moved from {was:.6g} to {now:.6g} (tolerance {allowed:.2g})."


def _labelled(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Rows are known by their words, since many tables are sorted by score. Equal words are told apart by order."""
    words = table.select_dtypes(exclude="number").drop(columns=["source", *provenance.COLUMNS], errors="ignore")
    labels = pd.Series([", ".join(row.dropna().astype(str)) for _, row in words.iterrows()], dtype=str)
    places = labels.groupby(labels).cumcount() + 1
    numbered = [f"{label} #{place}".strip().removesuffix(" #1") for label, place in zip(labels, places, strict=True)]
    return {label: row for label, (_, row) in zip(numbered, table.iterrows(), strict=True)}


def _tolerance(row: str, leaks: bool, tolerances: pd.DataFrame) -> float:
    """That of the row's kind of network, or the widest if none was measured. Scores that leak are steadier."""
    if NO_SEED.search(row):
        return WITHOUT_A_SEED
    fitting = tolerances[[bool(re.search(pattern, row)) for pattern in tolerances["rows"]]]
    by_slice = fitting[fitting["split"] == "slice"]
    chosen = next(each for each in (by_slice if leaks else fitting, fitting, tolerances) if len(each))
    return float(chosen["tolerance"].max())
