"""Simple changes to pixels."""

from typing import Any

import numpy as np
from sklearn.preprocessing import scale

from btlib.data.slices import resize
from btlib.features.base import ImageTransformer, check_slices


class Thumbnails(ImageTransformer):
    """Shrinks each image to `size` and lays it out as one row, with mean 0 and variance 1.

    Parameters
    ----------
    size : int

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> Thumbnails(8).transform(data.images[:2]).shape
    (2, 64)
    """

    def __init__(self, size: int = 32) -> None:
        self.size = size

    def transform(self, X: Any) -> np.ndarray:
        return scale(np.array([resize(image, self.size).ravel() for image in X], np.float64), axis=1)


class Equalise(ImageTransformer):
    """Histogram equalisation: each pixel becomes its rank within its image, from 0 to 255. The darkest stay black.

    Examples
    --------
    >>> Equalise().transform(np.uint8([[[0, 1], [2, 90]]])).tolist()
    [[[0, 85], [170, 255]]]
    """

    def transform(self, X: Any) -> np.ndarray:
        # Not scikit-image's equalize_hist, which turns a large black background grey.
        images = check_slices(X)
        equalised = np.empty_like(images)
        for image, target in zip(images, equalised, strict=True):
            counts = np.bincount(image.ravel()).cumsum()
            darkest = counts[image.min()]
            ranks = np.maximum(counts - darkest, 0) * (255 / max(image.size - darkest, 1))
            np.rint(ranks).astype(np.uint8).take(image, out=target, mode="clip")
        return equalised
