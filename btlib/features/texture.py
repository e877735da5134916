"""The usual 22 statistics of a grey-level co-occurrence matrix: Haralick 1973, Soh 1999 and Clausi 2002."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from skimage.feature import graycomatrix

from btlib.features.base import CachedFeatures

DIRECTIONS = np.arange(4) * np.pi / 4


def cooccurrence(image: np.ndarray, levels: int) -> np.ndarray:
    """How often each pair of grey levels are neighbours, in any of four directions, as shares that sum to 1."""
    coarse = (image.astype(np.uint16) * levels >> 8).astype(np.uint8)
    counts = graycomatrix(coarse, [1], DIRECTIONS, levels, symmetric=True).sum(axis=(2, 3))
    return counts / counts.sum()


def statistics(p: np.ndarray) -> pd.DataFrame:
    """A row of features for each matrix of `p` (n, levels, levels). Levels count from 1, and logarithms are natural."""
    levels = p.shape[1]
    i, j = np.indices((levels, levels)) + 1
    gap = abs(i - j)

    def mean(values: np.ndarray) -> np.ndarray:
        return (p * values).sum(axis=(1, 2))

    def centred(values: np.ndarray) -> np.ndarray:
        return values - mean(values)[:, None, None]

    def entropy_of(values: np.ndarray) -> np.ndarray:
        """Of the distribution of a function of the two levels."""
        return entr(p.reshape(len(p), -1) @ (values.reshape(-1, 1) == np.unique(values))).sum(axis=1)

    def ratio(top: np.ndarray, bottom: np.ndarray, if_constant: float) -> np.ndarray:
        return np.divide(top, bottom, out=np.full(len(p), if_constant), where=bottom > 1e-12)

    spread = np.sqrt(mean(centred(i) ** 2) * mean(centred(j) ** 2))
    entropy = entr(p).sum(axis=(1, 2))
    shared = np.maximum(entropy_of(i) + entropy_of(j) - entropy, 0)  # mutual information; Haralick's HXY1 - HXY
    return pd.DataFrame(
        {
            "autocorrelation": mean(i * j),
            "contrast": mean(gap**2),
            "correlation": ratio(mean(centred(i) * centred(j)), spread, 1.0),
            "correlation, product form": ratio(mean(i * j) - mean(i) * mean(j), spread, 1.0),
            "cluster prominence": mean(centred(i + j) ** 4),
            "cluster shade": mean(centred(i + j) ** 3),
            "dissimilarity": mean(gap),
            "energy": mean(p),
            "entropy": entropy,
            "homogeneity": mean(1 / (1 + gap)),
            "homogeneity, squared form": mean(1 / (1 + gap**2)),
            "maximum probability": p.max(axis=(1, 2)),
            "variance": mean(centred(i) ** 2),
            "sum average": mean(i + j),
            "sum variance": mean(centred(i + j) ** 2),
            "sum entropy": entropy_of(i + j),
            "difference variance": mean(centred(gap) ** 2),
            "difference entropy": entropy_of(gap),
            "information correlation 1": ratio(-shared, np.maximum(entropy_of(i), entropy_of(j)), 0.0),
            "information correlation 2": np.sqrt(1 - np.exp(-2 * shared)),
            "normalised inverse difference": mean(1 / (1 + gap / levels)),
            "normalised inverse difference moment": mean(1 / (1 + (gap / levels) ** 2)),
        }
    )


class GLCMFeatures(CachedFeatures):
    """22 texture features of each image, after reducing it to `levels` shades of grey.

    Parameters
    ----------
    levels : int
    cache : bool
        Keep each image's row on disk.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> GLCMFeatures().transform(data.images[:2]).shape
    (2, 22)
    """

    def __init__(self, levels: int = 16, cache: bool = True) -> None:
        self.levels = levels
        self.cache = cache

    def compute(self, images: np.ndarray) -> np.ndarray:
        if self.levels not in range(2, 257):
            raise ValueError(f"levels must be a whole number from 2 to 256, not {self.levels!r}.")
        return statistics(np.stack([cooccurrence(image, self.levels) for image in images])).to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return statistics(np.ones((1, 1, 1))).columns.to_numpy(object)
