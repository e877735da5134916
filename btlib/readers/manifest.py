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
from btlib.readers.folders import find_images, list_files
from btlib.readers.rows import Rows, refuse, unify_labels

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
COLUMNS = ("image", "label", "patient", "mask", "fold", "grade", "split")
NEVER_EMPTY = ("image", "label", "patient", "fold")
SURELY_A_PATIENT = re.compile(r"patient|subject|pid|case|participant|mrn")  # at the start of a column's name
MAYBE_A_PATIENT = re.compile(r"patient|subject|person|participant|exam|study|series|visit|volume|id$")
NO_PATIENT = re.compile(r"class|label|categor|slice|frame|site|centre|center|scanner|fold|sex|gender|valid")

Lines = Iterator[tuple[int, list[str]]]
Cells = dict[int, dict[str, str]]  # by line number and column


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
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True, read_only=True)
    except (KeyError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is no Excel workbook: {error}") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # or one formatted cell far away would fill every row up to it
        yield ((number, list(map(_as_shown, row))) for number, row in enumerate(sheet.iter_rows(), start=1) if row)


def _find_table(path: Path) -> tuple[list[str], Cells]:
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
        raise ValueError(
            f"{path} has no header row with the columns 'image' and 'label'. Rename its columns so. Or, to take the "
            "classes from the folders, rename this file or load the folder that holds the class folders."
        )
    return tables[0]


def _may_hold_patients(column: str, cells: list[str]) -> bool:
    if SURELY_A_PATIENT.match(column):
        return True
    return 1 < len(set(cells)) < len(cells) and bool(MAYBE_A_PATIENT.search(column)) and not NO_PATIENT.search(column)


def read_rows(path: Path) -> Rows:
    """The manifest's rows, checked. Every cell stays text, so 007 is not 7 and NA is not missing."""
    header, rows = _find_table(path)
    for column in header:
        if column in COLUMNS and header.count(column) > 1:
            raise ValueError(f"{path} has two columns called {column!r}.")
        # Passing over a column such as "Patient ID" would turn a split by patient into a split by slice.
        if "patient" not in header and _may_hold_patients(column, [row[column] for row in rows.values()]):
            raise ValueError(
                f"{path} has a column {column!r}. If it holds patient IDs, call it 'patient'. If not, call it 'note'."
            )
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
        elif series := find_images(folder := path.parent / row["image"], list_files(folder)):
            for found in series:
                paths = {key: (Path(row["image"]) / found[key]).as_posix() for key in ("image", "mask") if found[key]}
                files.append(row | found | paths | {"folder": row["image"]})
        else:
            problems.append(f"row {number}: the folder {row['image']} holds no scans")
    refuse(path, problems)
    return unify_labels(files)
