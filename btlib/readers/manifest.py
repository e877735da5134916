"""A table that lists scans: columns `image` and `label`, and optionally `patient`, `mask`, `fold`, `grade`, `split`."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from btlib.archives import open_zip
from btlib.readers.folders import find_images
from btlib.readers.rows import Rows, refuse, unify_labels

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
COLUMNS = ("image", "label", "patient", "mask", "fold", "grade", "split")
NEVER_EMPTY = ("image", "label", "patient", "fold")

Lines = Iterator[tuple[int, list[str]]]


def _text_readings(path: Path) -> Iterator[Lines]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        yield ((reader.line_num, cells) for cells in reader)


def _as_shown(cell: Any) -> str:
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool) and cell.value == int(cell.value):
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 1  # 007 may be a formatted 7
        return str(int(cell.value)).zfill(digits)
    return "" if cell.value is None else str(cell.value)


def _sheets(path: Path) -> Iterator[Lines]:
    import openpyxl  # slow to import, and rarely needed

    open_zip(path).close()  # a workbook is a zip, and gets the same limits
    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except (KeyError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is no Excel workbook: {error}") from error
    for sheet in book.worksheets:
        yield enumerate(([_as_shown(cell) for cell in row] for row in sheet.iter_rows(min_row=1)), start=1)


def _find_table(path: Path) -> tuple[list[str], Rows]:
    tables = []
    for lines in _sheets(path) if path.suffix.lower() == ".xlsx" else _text_readings(path):
        for _, cells in itertools.islice(lines, 20):  # titles may stand above the header
            header = [cell.strip().lower() for cell in cells]
            if "image" in header and "label" in header:
                body = [(number, [cell.strip() for cell in line]) for number, line in lines]
                rows = {at: dict(itertools.zip_longest(header, line, fillvalue="")) for at, line in body if any(line)}
                tables.append((header, rows))
                break
    if len(tables) > 1:
        raise ValueError(f"{path} has {len(tables)} sheets with the columns 'image' and 'label'. Join them into one.")
    if not tables:
        raise ValueError(f"{path} has no header row with the columns 'image' and 'label'.")
    return tables[0]


def read_rows(path: Path) -> Rows:
    """The manifest's rows, checked. Every cell stays text, so 007 is not 7 and NA is not missing."""
    header, rows = _find_table(path)
    for column in header:
        if column in COLUMNS and header.count(column) > 1:
            raise ValueError(f"{path} has two columns called {column!r}.")
        # Passing over a column such as "Patient ID" would turn a split by patient into a split by slice.
        if "patient" not in header and re.match(r"patient|subject|pid|case|participant|mrn", column):
            raise ValueError(f"{path} has a column {column!r}. If it holds patient IDs, call it 'patient'.")
    problems, files = [], []
    for number, cells in rows.items():
        row = {column: cell for column, cell in cells.items() if column in COLUMNS}
        problems += [f"row {number}: the {column} cell is empty" for column in NEVER_EMPTY if row.get(column) == ""]
        if row.get("fold") and not row["fold"].removesuffix(".0").isdecimal():
            problems.append(f"row {number}: the fold {row['fold']!r} is not a whole number")
        for column in filter(row.get, ("image", "mask")):
            row[column] = row[column].replace("\\", "/")
            if not (path.parent / row[column]).exists():
                problems.append(f"row {number}: there is no file {row[column]}")
        if not row["image"] or not (path.parent / row["image"]).is_dir():
            files.append(row)
        elif row.get("mask"):
            problems.append(f"row {number}: {row['image']} is a folder, and only a file can have a mask")
        elif series := find_images(path.parent / row["image"]):
            inside = Path(row["image"])
            files += [
                row | {"image": (inside / file).as_posix(), "mask": mask and str(inside / mask), "folder": row["image"]}
                for file, mask in series.items()
            ]
        else:
            problems.append(f"row {number}: the folder {row['image']} holds no scans")
    refuse(path, problems)
    return unify_labels(dict(enumerate(files, start=1)))
