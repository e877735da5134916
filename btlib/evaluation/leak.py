"""Measuring the leak: which tested slices belong to someone whom the model has already seen."""

import numpy as np

from btlib.data import Dataset
from btlib.data.fingerprints import fingerprints
from btlib.data.groups import copies_among, leaders, sharing
from btlib.past import Past


class LeakMeter:
    """Takes slices for one person's if they share a group, a patient or a picture, directly or through others."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.prints = data, data.fingerprints()
        self.names = [names for names in (data.groups, data.patients) if names is not None]
        links = [*map(sharing, self.names), copies_among(self.prints)]
        self.person = leaders(np.hstack(links), len(data))

    def past(self, train: np.ndarray) -> Past:
        """What training on these rows adds to a model's past."""
        return Past.of(self.prints[train], self.data.groups[train], self.data.knows_patients)

    def leaked(self, test: np.ndarray, train: np.ndarray, earlier: Past) -> np.ndarray:
        """For each test row, whether its person is in the training rows, or in the model's earlier past."""
        is_seen = np.isin(np.arange(len(self.data)), train)
        for names in self.names:
            is_seen |= np.isin(names, [name for name in np.unique(names) if name != "" and earlier.has_group(name)])
        # Patients may have been renamed, so those who still look new are looked for by their pictures.
        rows = np.flatnonzero(np.isin(self.person, np.setdiff1d(self.person[test], self.person[is_seen])))
        if earlier.pictures:
            as_fit_saw_them = fingerprints(self.data.images[rows])
            is_seen[rows] = earlier.has_pictures(self.prints[rows]) | earlier.has_pictures(as_fit_saw_them)
        return np.isin(self.person[test], self.person[is_seen])
