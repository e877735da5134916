"""The preprocessing that turns a reader's slices into a `Dataset`."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from btlib.data.dataset import Dataset
from btlib.data.fingerprints import fingerprints, one_thread
from btlib.data.groups import find_groups
from btlib.readers import Note, Slice, by_reason, identify
from btlib.storage import digest

ORIGIN_FIELDS = "file,frame,format,height,width,part,pixels,mask"
WAITING = 16  # originals that may be in memory at once


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """Pad to a square with the darkest value, then average down (or interpolate up) to `size`."""
    side, square = max(image.shape), np.asarray(image, np.float32)
    if min(image.shape) < side:
        margins = [((side - length) // 2, (side - length + 1) // 2) for length in image.shape]
        square = np.pad(square, margins, constant_values=square.min())
    method = Image.Resampling.BOX if size <= side else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(square).resize((size, size), method))


def stretch(image: np.ndarray) -> np.ndarray:
    """Darkest to 0 and brightest to 255: MRI intensities have no unit. A constant slice turns black."""
    return np.rint((image - image.min()) * (255 / (np.ptp(image) or 1))).astype(np.uint8)


def resize_mask(mask: np.ndarray, size: int) -> np.ndarray:
    if not mask.any():
        return np.zeros((size, size), bool)
    share = resize(mask > 0, size)
    return share >= min(0.5, share.max())  # a tumour smaller than a pixel keeps one


def _preprocess(item: Slice, size: int) -> tuple[Slice, np.ndarray, tuple[Any, ...]]:
    """The slice at its new size, with the original's fingerprint and facts, which are the same at every size."""
    image = item.image.astype(np.float32)
    small = replace(
        item, image=stretch(resize(image, size)), mask=None if item.mask is None else resize_mask(item.mask, size)
    )
    pixels = digest(stretch(image).tobytes(), image.shape)[:16]
    origin = (item.file, item.frame, item.format, *image.shape, item.part, pixels, item.mask_file)
    return small, fingerprints(image[None])[0], origin


def assemble(name: str, items: Iterable[Slice | Note], size: int, families: bool = True) -> Dataset:
    """Preprocess slices as they are read, so that the originals are never all in memory."""
    notes, done, waiting = [], [], deque[Future[Any]]()
    with one_thread(), ThreadPoolExecutor(2) as workers:
        for item in items:
            if isinstance(item, Note):
                notes.append(item)
            else:
                waiting.append(workers.submit(_preprocess, item, size))
            if len(waiting) > WAITING:
                done.append(waiting.popleft().result())
        done += [each.result() for each in waiting]
    if not done:
        causes = "".join(f"\n  {files[0]}: {reason}" for reason, files in by_reason(notes).items())
        raise ValueError(f"Found no slices in {name}.{causes}")
    small, prints, origins = zip(*(done[row] for row in _series_in_order([each[0] for each in done])), strict=True)
    labels, folds, grades = zip(*((item.label, item.fold, item.grade) for item in small), strict=True)
    table, blank = np.rec.fromrecords(origins, formats=None, names=ORIGIN_FIELDS), np.zeros((size, size), bool)
    people, has_masks = identify(small, families), any(item.mask is not None for item in small)
    return Dataset(
        name=name,
        images=np.stack([item.image for item in small]),
        labels=np.array(labels),
        groups=find_groups(np.stack(prints), table["pixels"].tolist(), people),
        patients=np.array(people.patients) if any(people.patients) else None,
        masks=np.stack([blank if item.mask is None else item.mask for item in small]) if has_masks else None,
        folds=None if None in folds else np.array(folds),
        grades=np.array(grades) if any(grades) else None,
        native_sizes=np.maximum(table["height"], table["width"]),
        origins=table,
        originals={digest(item.image.tobytes()): each for item, each in zip(small, prints, strict=True)},
        notes=tuple(dict.fromkeys(notes + people.notes)),
    )


def _series_in_order(slices: list[Slice]) -> list[int]:
    """Each DICOM series stands where its first file does, sorted by position, whatever its files are called."""
    first: dict[str, int] = {}
    places = [
        (row, 0)
        if item.position is None
        else (first.setdefault(item.signs.get("series", item.file), row), item.position)
        for row, item in enumerate(slices)
    ]
    return sorted(range(len(slices)), key=places.__getitem__)
