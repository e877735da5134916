"""The simplest features there are: the pixels of a small copy."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import scale

from btlib.data.slices import resize


class Thumbnails(TransformerMixin, BaseEstimator):
    """Shrinks each image to `size` and lays it out as one row, with mean 0 and variance 1."""

    def __init__(self, size: int = 32) -> None:
        self.size = size

    def __sklearn_is_fitted__(self) -> bool:
        return True  # there is nothing to learn

    def fit(self, X: Any, y: Any = None) -> "Thumbnails":
        return self

    def transform(self, X: Any) -> np.ndarray:
        return scale(np.array([resize(image, self.size).ravel() for image in X], np.float64), axis=1)
