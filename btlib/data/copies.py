"""What two data sets have in common."""

from dataclasses import replace

import numpy as np

from btlib.data.dataset import Dataset
from btlib.data.fingerprints import find_copies
from btlib.data.groups import join_groups, sharing


def overlap(data: Dataset, other: Dataset) -> np.ndarray:
    """For each slice of `data`, the index of its copy in `other`, or -1.

    A copy may be flipped, turned by quarters, resized or saved as JPEG. The two may be loaded at different sizes.

    Parameters
    ----------
    data, other : Dataset

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> overlap(data[:4], data[2:]).tolist()
    [-1, -1, 0, 1]
    """
    (rows, copies), agreement = find_copies(data.fingerprints(), other.fingerprints())
    best_first = np.lexsort([copies, -agreement])
    found, best = np.unique(rows[best_first], return_index=True)
    indices = np.full(len(data), -1)
    indices[found] = copies[best_first[best]]
    return indices


def with_patients_from(data: Dataset, other: Dataset) -> Dataset:
    """Give each copy of a slice of `other` that slice's patient and group. The other slices' patients are ""."""
    original = overlap(data, other)
    if other.patients is None or not (is_copy := original >= 0).any():
        return data
    names = np.where(is_copy, other.groups[original], data.groups)
    patients = np.where(is_copy, other.patients[original], "")
    return replace(data, patients=patients, groups=join_groups(names, sharing(data.groups)))
