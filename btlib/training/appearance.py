"""What a model's training slices look like, so that it can tell a picture of another kind.

Each picture is cut down to its bright part and summed up in 80 numbers. Those of the training slices are modelled as
one Gaussian cloud, and a new picture is unfamiliar if it lies too far from the cloud's centre. No network takes part.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from btlib.data.fingerprints import one_thread

SAMPLE = 500  # slices, which are enough for 80 numbers
SIDE = 32
BACKGROUND = 0.1  # of a picture's range of greys
FAMILIAR = 0.99  # the share of new patients' slices that should lie within the limit
FOLDS = 5


class Appearance(NamedTuple):
    centre: Any
    precision: Any  # the inverse of the cloud's covariance
    limit: float  # the largest distance that is familiar

    @classmethod
    def of(cls, images: np.ndarray, groups: Any = None) -> Self:
        """The limit is set on each patient's distance from a cloud of other patients, as a new one's will be."""
        rows = np.random.default_rng(0).permutation(len(images))[:SAMPLE]
        features = _summaries(images[rows])
        units = rows if groups is None else np.asarray(groups)[rows]
        fold = pd.factorize(units)[0] % FOLDS
        with one_thread():
            whole = cls._cloud(features)
            if np.bincount(fold).max() > len(rows) - 2:  # so few patients cannot say how a new one may differ
                return whole
            distances = [cls._cloud(features[fold != k])._distances(features[fold == k]) for k in set(fold)]
        return whole._replace(limit=float(np.quantile(np.concatenate(distances), FAMILIAR)))

    @classmethod
    def _cloud(cls, features: np.ndarray) -> Self:
        from sklearn.covariance import ledoit_wolf  # it takes half a second to import, and only `fit` needs it

        covariance = ledoit_wolf(features)[0] + 1e-6 * np.eye(features.shape[1])
        return cls(features.mean(axis=0), np.linalg.inv(covariance).astype(np.float32), np.inf)

    def distances(self, images: np.ndarray) -> np.ndarray:
        """Each picture's Mahalanobis distance from the centre: how many standard deviations away it lies."""
        return self._distances(_summaries(images))

    def _distances(self, features: np.ndarray) -> np.ndarray:
        offsets = features - self.centre
        return np.sqrt(((offsets @ self.precision) * offsets).sum(axis=1).clip(0))


def _summaries(images: np.ndarray) -> np.ndarray:
    """The brightness in 8 x 8 squares, and the strength of the edges in 4 x 4."""
    darkest, brightest = (each(images, axis=(1, 2))[:, None].astype(float) for each in (np.min, np.max))
    background = darkest + BACKGROUND * (brightest - darkest)
    rows, columns = (_places(images.max(axis=axis) > background) for axis in (2, 1))
    grey = images[np.arange(len(images))[:, None, None], rows[:, :, None], columns[:, None]] - darkest[..., None]
    white = np.quantile(grey, 0.9, axis=(1, 2), keepdims=True)  # a bright tumour or another window changes little
    grey = _shrunk(np.minimum(grey / np.maximum(white, 1e-6), 1), 16)
    edges = np.hypot(*np.gradient(grey, axis=(1, 2)))
    return np.hstack([_shrunk(grey, 8).reshape(len(grey), -1), 2 * _shrunk(edges, 4).reshape(len(grey), -1)])


def _places(is_bright: np.ndarray) -> np.ndarray:
    """For each picture, evenly spaced places from its first bright row or column to its last."""
    first, last = is_bright.argmax(axis=1), is_bright.shape[1] - 1 - is_bright[:, ::-1].argmax(axis=1)
    return np.linspace(first, last, SIDE, axis=1).round().astype(int)


def _shrunk(pictures: np.ndarray, side: int) -> np.ndarray:
    step = pictures.shape[1] // side
    return pictures.reshape(-1, side, step, side, step).mean(axis=(2, 4))
