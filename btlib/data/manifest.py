"""A CSV file that lists images: columns `image` and `label`, and optionally `patient`, `mask`, `fold`, `grade`."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from btlib.data.slices import Slice, read_image

COLUMNS = ("image", "label", "patient", "mask", "fold", "grade")
NEVER_EMPTY = ("image", "label", "patient", "fold")

Rows = dict[int, dict[str, str]]  # by line number


def _find_table(path: Path) -> tuple[list[str], Rows]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in itertools.islice(reader, 20):  # titles may stand above the header
            header = [cell.strip().lower() for cell in cells]
            if "image" in header and "label" in header:
                lines = [(reader.line_num, [cell.strip() for cell in line]) for line in reader]
                return header, {
                    number: dict(itertools.zip_longest(header, line, fillvalue=""))
                    for number, line in lines
                    if any(line)
                }
    raise ValueError(f"{path} has no header row with the columns 'image' and 'label'.")


def read_rows(path: Path) -> Rows:
    """The manifest's rows, checked. Every cell stays text, so 007 is not 7 and NA is not missing."""
    header, rows = _find_table(path)
    for column in header:
        if column in COLUMNS and header.count(column) > 1:
            raise ValueError(f"{path} has two columns called {column!r}.")
        # Passing over a column such as "Patient ID" would turn a split by patient into a split by slice.
        if "patient" not in header and column.startswith(("patient", "subject", "pid")):
            raise ValueError(f"{path} has a column {column!r}. If it holds patient IDs, call it 'patient'.")
    problems = []
    for number, row in rows.items():
        problems += [f"row {number}: the {column} cell is empty" for column in NEVER_EMPTY if row.get(column) == ""]
        if row.get("fold") and not row["fold"].removesuffix(".0").isdecimal():
            problems.append(f"row {number}: the fold {row['fold']!r} is not a whole number")
        for column in ("image", "mask"):
            if row.get(column):
                row[column] = row[column].replace("\\", "/")
                if not (path.parent / row[column]).is_file():
                    problems.append(f"row {number}: there is no file {row[column]}")
    refuse(path, problems)
    return unify_labels(rows)


def unify_labels(rows: Rows) -> Rows:
    """Glioma and glioma are one class, spelt as it is first."""
    spellings: dict[str, str] = {}
    return {
        number: row | {"label": spellings.setdefault(row["label"].casefold(), row["label"])}
        for number, row in rows.items()
    }


def listed_files(folder: Path, rows: Rows) -> list[Path]:
    return [folder / row[column] for row in rows.values() for column in ("image", "mask") if row.get(column)]


def read_slices(folder: Path, rows: Rows, read: Callable[[Path], np.ndarray] = read_image) -> Iterator[Slice]:
    problems = []
    for row in rows.values():
        pictures = {}
        for column in filter(row.get, ("image", "mask")):
            try:
                pictures[column] = read(folder / row[column])
            except OSError as error:
                problems.append(f"cannot read {row[column]} ({error})")
        if len({picture.shape for picture in pictures.values()}) > 1:
            problems.append(f"{row['image']} and its mask differ in size")
        if not problems:
            fold = int(float(row["fold"])) if "fold" in row else None
            yield Slice(
                pictures["image"], row["label"], row.get("patient"), pictures.get("mask"), fold, row.get("grade", "")
            )
    refuse(folder, problems)


def refuse(path: Path, problems: list[str]) -> None:
    if problems:
        raise ValueError("\n  ".join([f"Cannot load {path}:", *problems]))
