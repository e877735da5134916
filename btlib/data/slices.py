"""The preprocessing that turns a reader's slices into a `Dataset`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from PIL import Image

from btlib.data.dataset import Dataset
from btlib.data.fingerprints import fingerprint
from btlib.data.groups import find_groups
from btlib.readers import Slice
from btlib.storage import digest

ORIGIN_FIELDS = "file,frame,format,height,width,part,pixels"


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


def resize_mask(mask: np.ndarray, size: int) -> np.ndarray:
    if not mask.any():
        return np.zeros((size, size), bool)
    share = resize(mask > 0, size)
    return share >= min(0.5, share.max())  # a tumour smaller than a pixel keeps one


def assemble(name: str, slices: Iterable[Slice], size: int, families: bool = True) -> Dataset:
    """Preprocess slices one at a time, so that the originals are never all in memory."""
    small, prints, origins = [], [], []
    for item in slices:
        image = item.image.astype(np.float32)
        if not (is_number := np.isfinite(image)).all():
            image[~is_number] = image[is_number].min(initial=0)
        mask = None if item.mask is None else resize_mask(item.mask, size)
        small.append(replace(item, image=stretch(resize(image, size)), mask=mask))
        prints.append(fingerprint(image))  # so that groups are the same at every size
        pixels = digest(stretch(image).tobytes(), image.shape)[:16]
        origins.append((item.file, item.frame, item.format, *image.shape, item.part, pixels))
    if not small:
        raise ValueError(f"Found no slices in {name}.")
    labels, patients, folds, grades, together = zip(
        *((item.label, item.patient, item.fold, item.grade, item.together) for item in small), strict=True
    )
    table, blank = np.rec.fromrecords(origins, formats=None, names=ORIGIN_FIELDS), np.zeros((size, size), bool)
    has_masks = any(item.mask is not None for item in small)
    data = Dataset(
        name=name,
        images=np.stack([item.image for item in small]),
        labels=np.array(labels),
        groups=find_groups(np.stack(prints), table["pixels"].tolist(), patients, families, together),
        patients=None if None in patients else np.array(patients),
        masks=np.stack([blank if item.mask is None else item.mask for item in small]) if has_masks else None,
        folds=None if None in folds else np.array(folds),
        grades=np.array(grades) if any(grades) else None,
        native_sizes=np.maximum(table["height"], table["width"]),
        origins=table,
        originals={digest(item.image.tobytes()): each for item, each in zip(small, prints, strict=True)},
    )
    return data[_series_in_order(small)] if any(item.place for item in small) else data


def _series_in_order(slices: list[Slice]) -> list[int]:
    """Each DICOM series stands where its first file does, sorted by position, whatever its files are called."""
    first: dict[str, int] = {}
    places = [
        (first.setdefault(item.place[0], index), item.place[1]) if item.place else (index, 0)
        for index, item in enumerate(slices)
    ]
    return sorted(range(len(slices)), key=places.__getitem__)
