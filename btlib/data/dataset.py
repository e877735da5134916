"""The one dataset type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from btlib.data.fingerprints import WAVES, fingerprints
from btlib.readers import Note
from btlib.storage import digest


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Slices and what is known about each. Every array has one entry a slice.

    Parameters
    ----------
    name : str
    images, labels, groups : array
        The slices, their classes, and the names of what must stay in one fold.
    patients, masks, folds, grades : array, optional

    Examples
    --------
    >>> images = np.zeros((3, 32, 32), np.uint8)
    >>> data = Dataset("mine", images, labels=["a", "b", "a"], groups=["P1", "P2", "P3"])
    >>> len(data[data.labels == "a"])
    2
    """

    name: str
    images: np.ndarray  # (n, size, size) uint8, each slice stretched to 0..255
    labels: np.ndarray  # class names
    groups: np.ndarray  # names of what must stay in one fold
    patients: np.ndarray | None = None  # "" where only some are unknown
    masks: np.ndarray | None = None  # (n, size, size) bool, true inside the tumour
    folds: np.ndarray | None = None  # the publisher's fold numbers
    grades: np.ndarray | None = None  # "II", "III", "IV", or "" where there is none
    native_sizes: np.ndarray | None = None  # the longer side of each slice in its file
    origins: np.ndarray | None = None  # records of file, frame, format, height, width, part, pixels' digest and mask
    # The fingerprints of the full-size originals, by the digest of the image that each became.
    originals: Mapping[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()  # on the files that were passed over, and on those that are doubtful

    def __post_init__(self) -> None:
        for name, values in self._arrays().items():
            object.__setattr__(self, name, _as_array(name, values))
            if len(values) != len(self.images):
                raise ValueError(f"There are {len(self.images)} images but {len(values)} {name}.")

    def _arrays(self) -> dict[str, np.ndarray]:
        values = {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if each.name not in ("name", "originals", "notes")
        }
        return {name: array for name, array in values.items() if array is not None}

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, selection: Any) -> "Dataset":
        """A subset, by boolean mask, indices or slice."""
        rows = np.atleast_1d(np.arange(len(self))[selection])
        subset: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, **subset)

    def __repr__(self) -> str:
        patients = "patients unknown"
        if self.patients is not None:
            patients = f"{len(set(self.patients) - {''})} patient IDs"
            patients += "" if self.knows_patients else f" (unknown for {np.sum(self.patients == '')} slices)"
        return (
            f"{self.name}: {len(self)} slices of {self.resolution}, {patients}, "
            f"{len(set(self.groups))} groups; classes: {', '.join(map(str, self.classes))}"
        )

    @property
    def size(self) -> int:
        return int(self.images.shape[1])

    @property
    def resolution(self) -> str:
        """The size in words, which say so if slices were enlarged: that adds pixels but no detail."""
        enlarged = 0 if self.native_sizes is None else np.sum(self.native_sizes < self.size)
        return f"{self.size} px" + (f" ({enlarged / len(self):.0%} upsampled)" if enlarged else "")

    @property
    def classes(self) -> list[str]:
        return np.unique(self.labels).tolist()

    @property
    def knows_patients(self) -> bool:
        """Whether every slice has a patient ID."""
        return self.patients is not None and "" not in self.patients.tolist()

    def fingerprints(self) -> np.ndarray:
        """Each slice's fingerprint. For a slice as `load` gave it, that is its original's, whatever the size."""
        known = [self.originals.get(digest(image.tobytes())) for image in self.images]
        others = iter(fingerprints(self.images[np.array([each is None for each in known], bool)]))
        return np.array([next(others) if each is None else each for each in known], np.float32).reshape(
            -1, WAVES, WAVES
        )

    def relabel(self, labels: Any) -> "Dataset":
        """The same slices with other labels."""
        return replace(self, labels=np.asarray(labels).astype(str))

    def with_images(self, images: Any) -> "Dataset":
        """The same slices, with their pictures changed. Each is still recognised by its original's fingerprint."""
        changed = replace(self, images=np.rint(np.clip(images, 0, 255)).astype(np.uint8))
        digests = (digest(image.tobytes()) for image in changed.images)
        return replace(changed, originals=dict(zip(digests, self.fingerprints(), strict=True)))

    def names(self) -> list[str]:
        """What to call each slice: its file, and its number if that holds a volume."""
        origins = [("", 0)] * len(self) if self.origins is None else self.origins[["file", "frame"]].tolist()
        return [f"{file}#{frame}" if frame else file or f"slice {row}" for row, (file, frame) in enumerate(origins)]

    def counts(self) -> pd.DataFrame:
        """Slices, patient IDs and groups in each class."""
        columns = {"class": self.labels, "patient IDs": self.patients, "groups": self.groups}
        table = pd.DataFrame({name: values for name, values in columns.items() if values is not None})
        by_class = table.replace({"patient IDs": {"": None}}).groupby("class")
        return pd.concat([by_class.size().rename("slices"), by_class.nunique()], axis=1)


def _as_array(name: str, values: Any) -> np.ndarray:
    """Read by position, whatever it came as. A pandas column would otherwise be read by its index."""
    array = np.asanyarray(values)
    if array.ndim == 1 and not array.dtype.names and (is_missing := pd.isna(array)).any():
        if name not in ("patients", "grades"):
            raise ValueError(f"{is_missing.sum()} of the {name} are missing, the first in row {is_missing.argmax()}.")
        array = np.where(is_missing, "", array.astype(object))
    return np.array(array.tolist()) if array.dtype == object else array
