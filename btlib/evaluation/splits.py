"""Ways to divide a data set into training and test slices."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, StratifiedKFold

from btlib.data import Dataset
from btlib.data.holdout import hold_out

Fold = tuple[np.ndarray, np.ndarray]


def folds(data: Dataset, split: Any = "patient", n_folds: int = 5, seed: int = 0) -> list[Fold]:
    """(train, test) indices for "patient", "official", "slice", a scikit-learn splitter, or index pairs.

    Parameters
    ----------
    data : Dataset
    split, n_folds, seed
        As for `evaluate`.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> train, test = folds(data)[0]
    >>> set(data.groups[train]) & set(data.groups[test])
    set()
    """
    if isinstance(split, str):
        pairs = _named_folds(data, split, n_folds, seed)
    elif hasattr(split, "split"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")  # the leak will show it
            pairs = list(split.split(data.images, data.labels, data.groups))
    else:
        pairs = split
    rows = np.arange(len(data))
    try:
        checked = [(rows[train], rows[test]) for train, test in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"split must be a name, a splitter, or a list of (train, test) indices: {error}") from error
    if not checked or not all(part.ndim == 1 and part.size for pair in checked for part in pair):
        raise ValueError("split must give at least one (train, test) pair of indices, with slices on both sides.")
    return checked


def holdout(
    data: Dataset, fraction: float = 0.2, split: str = "patient", seed: int = 0, balanced: bool = False
) -> Fold:
    """One (train, test) pair, with about `fraction` of each class in the test part.

    Parameters
    ----------
    data : Dataset
    fraction : float
    split : "patient" or "slice"
    seed : int
    balanced : bool
        Drop test slices until the classes are equal. They cannot go back to training, or they would leak.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> train, test = holdout(data)
    >>> len(train) + len(test) == len(data)
    True
    """
    train, test = hold_out(data.labels, _units(data, split, needed=2), fraction, seed)
    if balanced:
        labels = pd.Series(data.labels[test], test)
        test = np.sort(labels.groupby(labels).sample(labels.value_counts().min(), random_state=seed).index)
    return train, test


def describe(data: Dataset, split: Any) -> str:
    """What to call a split in tables and figures."""
    if not isinstance(split, str):
        return "given folds" if data.knows_patients else "patients unknown"
    by_patient = "by patient" if data.knows_patients else "patients unknown"
    return {"patient": by_patient, "slice": "by slice", "official": "official folds"}[split]


def _named_folds(data: Dataset, split: str, n_folds: int, seed: int) -> list[Fold]:
    if split == "official":
        if data.folds is None:
            raise ValueError(f"{data.name} has no official folds. Use split='patient'.")
        return list(PredefinedSplit(data.folds).split())
    units = _units(data, split, needed=n_folds)
    if split == "slice":
        return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(units, data.labels))
    # Renumbering the groups does the shuffling: shuffle=True upsets the class balance in scikit-learn 1.6.
    names, numbers = np.unique(units, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(names))[numbers]
    return list(StratifiedGroupKFold(n_folds).split(units, data.labels, shuffled))


def _units(data: Dataset, split: str, needed: int) -> np.ndarray:
    """What the split keeps whole, once it is clear that every class has enough of it."""
    if split not in ("patient", "slice"):
        raise ValueError(f"No split is called {split!r}. There are 'patient', 'slice' and, for folds, 'official'.")
    units = data.groups if split == "patient" else np.arange(len(data))
    noun = "slices" if split == "slice" else "patients" if data.knows_patients else "groups"
    counts = pd.Series(units).groupby(data.labels).nunique()
    found = ", ".join(f"{name!r} has {count}" for name, count in counts.items() if count < needed or len(counts) < 2)
    if len(counts) < 2:
        raise ValueError(f"Splitting needs at least two classes, and there is {len(counts)}: {found} {noun}.")
    if found:
        raise ValueError(f"This split needs at least {needed} {noun} in each class, but {found}.")
    return units
