"""From rows that name files, as a manifest or a tree of folders gives them, to slices."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from btlib.progress import Progress
from btlib.readers import masks
from btlib.readers.formats import Reader, read_scan
from btlib.readers.identities import plain
from btlib.readers.medical import ExtraMissing
from btlib.readers.scan import NotAScan, Scan, check_pixels
from btlib.readers.slice import Note, Slice

# A manifest's columns. Rows made from folders also have "folder", and "found": what the file's name calls it.
Rows = list[dict[str, str]]
NEARLY_ALL = 0.6  # of a slice; a whole head covers less


def refuse(path: Path, problems: list[str]) -> None:
    if problems:
        raise ValueError("\n  ".join([f"Cannot load {path}:", *problems]))


def unify_labels(rows: Rows) -> Rows:
    """Glioma and glioma are one class, spelt as it is first."""
    spellings: dict[str, str] = {}
    return [row | {"label": spellings.setdefault(plain(row["label"]), row["label"])} for row in rows]


def listed_files(rows: Rows) -> list[str]:
    return [row[column] for row in rows for column in ("image", "mask") if row.get(column)]


def read_slices(folder: Path, rows: Rows, read: Reader = read_scan) -> Iterator[Slice | Note]:
    """Goes on past a bad file, so that one error can name them all."""
    problems, progress = [], Progress("Reading files", len(rows))
    for row in rows:
        scans = {}
        for column in filter(row.get, ("image", "mask")):
            try:
                scans[column] = read(folder / row["mask"], True) if column == "mask" else read_image(folder, row, read)
            except NotAScan as reason:
                yield from (Note(file, str(reason)) for file in listed_files([row]))
                scans.clear()
                break
            except ExtraMissing:
                raise
            except Exception as error:  # the decoders' errors share no base class
                problems.append(f"cannot read {row[column]} ({error})")
        if len(scans) == 2 and (mismatch := _mismatch(scans["image"], scans["mask"])):
            problems.append(f"{row['image']} and its mask {mismatch}")
        if scans and not problems:
            yield from _slices(row, scans["image"], scans.get("mask"))
        progress.update()
    refuse(folder, problems)


def read_image(folder: Path, row: dict[str, str], read: Reader = read_scan) -> Scan:
    """A file that was only found in a folder must look like a scan. One that the user named is taken on trust."""
    scan = read(folder / row["image"], False)
    stretch = max(scan.aspect, 1), 1 / min(scan.aspect, 1)
    check_pixels([np.multiply(frame.shape, stretch).tolist() for frame in scan.frames])
    is_lone_mask = row.get("found") == "mask" and all(map(masks.has_few_values, scan.frames))
    if is_lone_mask or ("found" in row and masks.is_drawn(scan)):
        raise NotAScan("a mask, label map or logo")
    return scan


def _mismatch(scan: Scan, mask: Scan) -> str | None:
    if scan.affine is not None and mask.affine is not None:
        if not np.allclose(scan.affine, mask.affine, atol=0.05):
            return "have different affines; resample the mask to the volume"
    elif scan.affine is not mask.affine:
        return "must both be NIfTI, or neither"
    return "differ in size" if list(map(np.shape, scan.frames)) != list(map(np.shape, mask.frames)) else None


def _slices(row: dict[str, str], scan: Scan, mask: Scan | None) -> Iterator[Slice | Note]:
    """A volume gives the slices that hold tumour; if none is marked, all that are not blank."""
    frames, inside = list(map(filled, scan.frames)), masks.tumour(mask) if mask else []
    marked, is_volume = [index for index, each in enumerate(inside) if each.any()], len(frames) > 1
    kept = marked or [index for index, frame in enumerate(frames) if not is_volume or np.ptp(frame)] or [0]
    signs = scan.signs | {"folder": row.get("folder", ""), "volume": row["image"] if is_volume else ""}
    if any(each.mean() > NEARLY_ALL for each in inside):
        yield Note(row["mask"], "a mask that is nearly all tumour", passed_over=False, doubtful=True)
    for index in kept:
        yield Slice(
            image=_square_pixels(frames[index], scan.aspect),
            label=row["label"],
            patient=row.get("patient"),
            mask=_square_pixels(inside[index], scan.aspect) >= 0.5 if mask else None,
            fold=int(float(row["fold"])) if "fold" in row else None,
            grade=row.get("grade", ""),
            file=row["image"],
            frame=index + 1 if is_volume else 0,
            format=scan.format,
            mask_file=row.get("mask", ""),
            part=row.get("split", ""),
            signs=signs | {"mask": row["mask"]} if marked else signs,
            position=scan.positions[index] if scan.positions else None,
        )


def filled(frame: np.ndarray) -> np.ndarray:
    """Pixels with no value become as dark as the darkest that has one."""
    if frame.dtype.kind != "f" or (is_number := np.isfinite(frame)).all():
        return frame
    return np.where(is_number, frame, frame[is_number].min() if is_number.any() else 0)


def _square_pixels(frame: np.ndarray, aspect: float) -> np.ndarray:
    if math.isclose(aspect, 1, rel_tol=0.005):
        return frame
    height, width = round(len(frame) * max(aspect, 1)), round(frame.shape[1] / min(aspect, 1))
    return np.asarray(Image.fromarray(frame.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))
