"""Recognising a picture after it has been flipped, turned, resized or saved as JPEG.

A fingerprint is the picture's 16 x 16 coarsest cosine waves, the same transform that JPEG uses. Resizing and
compression hardly change them, and a flip or a quarter turn only transposes them or changes their signs.
docs/data.md says what the thresholds catch.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

WAVES = 16
COPY = 0.005  # the largest share of a fingerprint that may have the wrong sign in a copy
CERTAIN_COPY = 0.0012  # neighbouring slices can be within COPY of each other, but hardly within this
NEAR_DUPLICATE = 0.99  # the correlation of two fingerprints
LEAST_WEIGHT = 0.0125 / WAVES**2  # without it, a plain gradient of a few waves would pass for a copy of anything
AT_ONCE = 256
_libraries = functools.cache(ThreadpoolController)


def fingerprint(image: np.ndarray) -> np.ndarray:
    """The waves of a picture of any size and intensity scale, padded to a square as `load` pads it."""
    down, across = (_cosines(length, max(image.shape)) for length in image.shape)
    grey = image.astype(np.float32)
    with _libraries().limit(limits=1):  # on so small a product, more threads only wait for each other
        waves = down @ (grey - grey.min()) @ across.T
    waves[0, 0] = 0  # the mean brightness
    return waves / (np.linalg.norm(waves) or np.float32(1))


@functools.lru_cache
def _cosines(length: int, side: int) -> np.ndarray:
    places = (np.arange(length) + (side - length + 1) / 2) / side
    return np.cos(np.pi * np.outer(np.arange(WAVES), places), dtype=np.float32)


def fingerprints(images: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([fingerprint(image) for image in images], np.float32).reshape(-1, WAVES, WAVES)


def find_copies(prints: np.ndarray, others: np.ndarray, limit: float = COPY) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (2, n) of a row of `prints` and its copy in `others`, and how well each agrees. Blanks match nothing.

    Only the signs of `others` count. A weak wave changes its sign easily, so each is weighted by its strength.
    """
    strength = np.abs(prints).sum(axis=(1, 2), keepdims=True)
    weights = prints / np.maximum(strength, 1e-6) + LEAST_WEIGHT * np.sign(prints)
    weights /= np.maximum(np.abs(weights).sum(axis=(1, 2), keepdims=True), 1e-6)
    return _pairs_above(weights, np.sign(others, dtype=np.float32), 1 - 2 * limit)


def near_duplicates(prints: np.ndarray, others: np.ndarray, threshold: float = NEAR_DUPLICATE) -> np.ndarray:
    """Pairs (2, n) that look alike, as neighbouring slices do."""
    return _pairs_above(prints, others, threshold)[0]


def _orientations(prints: np.ndarray) -> Iterator[np.ndarray]:
    """The fingerprints of the eight ways to flip and turn each picture."""
    mirror = np.where(np.arange(WAVES) % 2, -1, 1).astype(np.float32)  # a mirror turns the odd waves upside down
    for turned in (prints, prints.transpose(0, 2, 1)):
        for flipped in (turned, turned * mirror):
            yield flipped
            yield flipped * mirror[:, None]


def _pairs_above(prints: np.ndarray, others: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose dot product reaches the threshold in some orientation, and those products."""
    columns = others.reshape(len(others), WAVES**2).T
    pairs, products = [np.zeros((2, 0), int)], [np.zeros(0, np.float32)]
    for start in range(0, len(prints), AT_ONCE):
        for oriented in _orientations(prints[start : start + AT_ONCE]):
            block = oriented.reshape(len(oriented), -1) @ columns
            first, second = np.unravel_index(np.flatnonzero(block >= threshold), block.shape)
            pairs.append(np.stack([first + start, second]))
            products.append(block[first, second])
    return np.hstack(pairs), np.hstack(products)
