"""What every reader yields, and the preprocessing that turns it into a `Dataset`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from btlib.data.dataset import Dataset
from btlib.data.groups import THUMBNAIL_SIZE, find_groups


@dataclass
class Slice:
    """One picture as its source gives it, at any size and on any intensity scale."""

    image: np.ndarray
    label: str
    patient: str | None = None
    mask: np.ndarray | None = None
    fold: int | None = None
    grade: str = ""


def read_image(path: Path) -> np.ndarray:
    """Grey values, upright and at their full depth."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
        return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))


def resize(image: np.ndarray, size: int) -> np.ndarray:
    """Pad to a square with the darkest value, then average down (or interpolate up) to `size`."""
    side = max(image.shape)
    margins = [((side - length) // 2, (side - length + 1) // 2) for length in image.shape]
    square = np.pad(image.astype(np.float32), margins, constant_values=image.min())
    method = Image.Resampling.BOX if size <= side else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(square).resize((size, size), method))


def stretch(image: np.ndarray) -> np.ndarray:
    """Darkest to 0 and brightest to 255: MRI intensities have no unit. A constant slice turns black."""
    return np.rint((image - image.min()) * (255 / (np.ptp(image) or 1))).astype(np.uint8)


def resize_mask(mask: np.ndarray | None, size: int) -> np.ndarray:
    if mask is None or not mask.any():
        return np.zeros((size, size), bool)
    share = resize(mask > 0, size)
    return share >= min(0.5, share.max())  # a tumour smaller than a pixel keeps one


def assemble(name: str, slices: Iterable[Slice], size: int, families: bool = True) -> Dataset:
    """Preprocess slices one at a time, so that the originals are never all in memory."""
    images, thumbnails, masks, facts = [], [], [], []
    for item in slices:
        image = np.nan_to_num(item.image, posinf=0, neginf=0)
        images.append(stretch(resize(image, size)))
        thumbnails.append(stretch(resize(image, THUMBNAIL_SIZE)))  # so that groups are the same at every size
        masks.append(resize_mask(item.mask, size))
        facts.append((item.label, item.patient, item.fold, item.grade, item.mask is not None, max(image.shape)))
    if not images:
        raise ValueError(f"Found no slices in {name}.")
    labels, patient_ids, folds, grades, has_mask, sides = zip(*facts, strict=True)
    patients = None if None in patient_ids else np.array(patient_ids)
    return Dataset(
        name=name,
        images=np.stack(images),
        labels=np.array(labels),
        groups=find_groups(np.stack(thumbnails), patients, families),
        patients=patients,
        masks=np.stack(masks) if any(has_mask) else None,
        folds=None if None in folds else np.array(folds),
        grades=np.array(grades) if any(grades) else None,
        native_sizes=np.array(sides),
    )
