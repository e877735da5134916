"""Simple changes to pixels."""

from typing import Any

import numpy as np
from sklearn.preprocessing import scale

from btlib.data.slices import resize
from btlib.features.base import ImageTransformer, check_slices


class Thumbnails(ImageTransformer):
    """Shrinks each image to `size` and lays it out as one row, with mean 0 and variance 1."""

    def __init__(self, size: int = 32) -> None:
        self.size = size

    def transform(self, X: Any) -> np.ndarray:
        return scale(np.array([resize(image, self.size).ravel() for image in X], np.float64), axis=1)


class Equalise(ImageTransformer):
    """Histogram equalisation: each pixel becomes its rank within its image, from 0 to 255."""

    def transform(self, X: Any) -> np.ndarray:
        # scikit-image's equalize_hist gives the same in floats, too slowly to repeat in every fold.
        images = check_slices(X)
        equalised = np.empty_like(images)
        for image, target in zip(images, equalised, strict=True):
            ranks = np.bincount(image.ravel()).cumsum() * (255 / image.size)
            np.rint(ranks).astype(np.uint8).take(image, out=target, mode="clip")
        return equalised
