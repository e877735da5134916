"""From rows that name files, as a manifest or a tree of folders gives them, to slices."""

import math
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from btlib.progress import Progress
from btlib.readers.formats import ExtraMissing, Scan, check_pixels, read_scan
from btlib.readers.slice import Slice

Rows = dict[int, dict[str, str]]  # by line number
Reader = Callable[[Path], Scan | None]


def refuse(path: Path, problems: list[str]) -> None:
    if problems:
        raise ValueError("\n  ".join([f"Cannot load {path}:", *problems]))


def unify_labels(rows: Rows) -> Rows:
    """Glioma and glioma are one class, spelt as it is first."""
    spellings: dict[str, str] = {}

    def spelling(label: str) -> str:
        return spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)  # Macs store é as two

    return {number: row | {"label": spelling(row["label"])} for number, row in rows.items()}


def listed_files(folder: Path, rows: Rows) -> list[Path]:
    return [folder / row[column] for row in rows.values() for column in ("image", "mask") if row.get(column)]


def read_slices(folder: Path, rows: Rows, read: Reader = read_scan) -> Iterator[Slice]:
    """Goes on past a bad file, so that one error can name them all."""
    problems, progress = [], Progress("Reading files", len(rows))
    for row in rows.values():
        scans = {}
        for column in filter(row.get, ("image", "mask")):
            try:
                if scan := read(folder / row[column]):
                    count, height, width = scan.frames.shape
                    check_pixels(count, height * max(scan.aspect, 1), width / min(scan.aspect, 1))
                    scans[column] = scan
            except ExtraMissing:
                raise
            except Exception as error:  # the decoders' errors share no base class
                problems.append(f"cannot read {row[column]} ({error})")
        if len(scans) == 2 and (mismatch := _mismatch(scans["image"], scans["mask"])):
            problems.append(f"{row['image']} and its mask {mismatch}")
        if "image" in scans and not problems:
            yield from _slices(row, scans["image"], scans.get("mask"))
        progress.update()
    refuse(folder, problems)


def _mismatch(scan: Scan, mask: Scan) -> str | None:
    if scan.affine is not None and mask.affine is not None:
        if not np.allclose(scan.affine, mask.affine, atol=0.05):
            return "have different affines; resample the mask to the volume"
    elif scan.affine is not mask.affine:
        return "must both be NIfTI, or neither"
    return "differ in size" if scan.frames.shape != mask.frames.shape else None


def _slices(row: dict[str, str], scan: Scan, mask: Scan | None) -> Iterator[Slice]:
    """A volume gives the slices that hold tumour; if none is marked, all that are not blank."""
    is_volume, kept = len(scan.frames) > 1, np.arange(len(scan.frames))
    inside = None if mask is None else mask.frames > (127 if mask.format.startswith("JPEG") else 0)  # JPEG rings
    if is_volume and inside is not None and inside.any():
        kept = kept[inside.any(axis=(1, 2))]
    elif is_volume:
        kept = kept[scan.frames.max(axis=(1, 2)) != scan.frames.min(axis=(1, 2))] if np.ptp(scan.frames) else kept[:1]
    for index in kept:
        yield Slice(
            image=_square_pixels(scan.frames[index], scan.aspect),
            label=row["label"],
            patient=row.get("patient") or scan.patient,
            mask=None if inside is None else _square_pixels(inside[index], scan.aspect) >= 0.5,
            fold=int(float(row["fold"])) if "fold" in row else None,
            grade=row.get("grade", ""),
            file=row["image"],
            frame=int(index) + 1 if is_volume else 0,
            format=scan.format,
            part=row.get("split", ""),
            together=row.get("folder") or scan.series or (row["image"] if is_volume else ""),
            place=(scan.series, scan.position) if scan.series else None,
        )


def _square_pixels(frame: np.ndarray, aspect: float) -> np.ndarray:
    if math.isclose(aspect, 1, rel_tol=0.005):
        return frame
    height, width = round(len(frame) * max(aspect, 1)), round(frame.shape[1] / min(aspect, 1))
    return np.asarray(Image.fromarray(frame.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))
