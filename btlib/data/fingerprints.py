"""Recognising a picture after it has been flipped, turned, resized or saved as JPEG.

A fingerprint is the picture's 16 x 16 coarsest cosine waves, the same transform that JPEG uses. Resizing and
compression hardly change them, and a flip or a quarter turn only transposes them or changes their signs.
docs/data.md says what the thresholds catch.
"""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
from threadpoolctl import ThreadpoolController

WAVES = 16
COPY = 0.005  # the largest share of a fingerprint that may have the wrong sign in a copy
CERTAIN_COPY = 0.0012  # neighbouring slices can be within COPY of each other, but hardly within this
NEAR_DUPLICATE = 0.99  # the correlation of two fingerprints
LEAST_WEIGHT = 0.0125 / WAVES**2  # without it, a plain gradient of a few waves would pass for a copy of anything
AT_ONCE = 64
UNMOVED = np.s_[:, ::2, ::2]  # the waves that no flip changes
_libraries = functools.cache(ThreadpoolController)


def fingerprints(images: np.ndarray) -> np.ndarray:
    """The waves of pictures (n, height, width) on any intensity scale, padded to squares as `load` pads them."""
    images = np.asarray(images)
    down, across = (_cosines(length, max(images.shape[1:])) for length in images.shape[1:])
    waves = np.empty((len(images), WAVES, WAVES), np.float32)
    with one_thread():
        for start in range(0, len(images), AT_ONCE):
            grey = images[start : start + AT_ONCE].astype(np.float32)
            grey -= grey.min(axis=(1, 2), keepdims=True)
            waves[start : start + AT_ONCE] = down @ grey @ across.T
    waves[:, 0, 0] = 0  # the mean brightness
    return waves / np.maximum(np.linalg.norm(waves, axis=(1, 2), keepdims=True), 1e-30)


def one_thread() -> AbstractContextManager[object]:
    """On so small a product, more threads only wait for each other."""
    return _libraries().limit(limits=1)


@functools.lru_cache
def _cosines(length: int, side: int) -> np.ndarray:
    places = (np.arange(length) + (side - length + 1) / 2) / side
    return np.cos(np.pi * np.outer(np.arange(WAVES), places), dtype=np.float32)


def find_copies(prints: np.ndarray, others: np.ndarray, limit: float = COPY) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (2, n) of a row of `prints` and its copy in `others`, and how well each agrees. Blanks match nothing.

    Only the signs of `others` count. A weak wave changes its sign easily, so each is weighted by its strength.
    """
    strength = np.abs(prints).sum(axis=(1, 2), keepdims=True)
    weights = prints / np.maximum(strength, 1e-6) + LEAST_WEIGHT * np.sign(prints)
    weights /= np.maximum(np.abs(weights).sum(axis=(1, 2), keepdims=True), 1e-6)
    rest = np.abs(_moved(weights)).sum(axis=1), np.ones(len(others))
    return _pairs_above(weights, np.sign(others, dtype=np.float32), 1 - 2 * limit, rest)


def near_duplicates(prints: np.ndarray, others: np.ndarray, threshold: float = NEAR_DUPLICATE) -> np.ndarray:
    """Pairs (2, n) that look alike, as neighbouring slices do."""
    rest = np.linalg.norm(_moved(prints), axis=1), np.linalg.norm(_moved(others), axis=1)
    return _pairs_above(prints, others, threshold, rest)[0]


def _moved(prints: np.ndarray) -> np.ndarray:
    rest = prints.copy()
    rest[UNMOVED] = 0
    return rest.reshape(len(rest), WAVES**2)


def _orientations(prints: np.ndarray) -> Iterator[np.ndarray]:
    """The fingerprints of the eight ways to flip and turn each picture."""
    mirror = np.where(np.arange(WAVES) % 2, -1, 1).astype(np.float32)  # a mirror turns the odd waves upside down
    for turned in (prints, prints.transpose(0, 2, 1)):
        for flipped in (turned, turned * mirror):
            yield flipped
            yield flipped * mirror[:, None]


def _pairs_above(
    prints: np.ndarray, others: np.ndarray, threshold: float, rest: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose dot product reaches the threshold in some orientation, and those products.

    Most pairs are ruled out by the UNMOVED waves alone, since the other waves add at most the product of `rest`.
    """
    plain, turned, theirs = (
        np.column_stack([waves[UNMOVED].reshape(len(waves), WAVES**2 // 4), most]).astype(np.float32)
        for waves, most in [(prints, rest[0]), (prints.transpose(0, 2, 1), rest[0]), (others, rest[1])]
    )
    pairs, products = [np.zeros((2, 0), int)], [np.zeros(0, np.float32)]
    for start in range(0, len(prints), AT_ONCE):
        rows = slice(start, start + AT_ONCE)
        best_possible = (np.vstack([plain[rows], turned[rows]]) @ theirs.T).max(axis=0)
        candidates = np.flatnonzero(best_possible >= threshold - 1e-4)
        oriented = np.stack(list(_orientations(prints[rows])))
        block = oriented.reshape(-1, WAVES**2) @ others[candidates].reshape(-1, WAVES**2).T
        first, second = np.divmod(np.flatnonzero(block >= threshold), len(candidates) or 1)
        pairs.append(np.stack([start + first % oriented.shape[1], candidates[second]]))
        products.append(block[first, second])
    return np.hstack(pairs), np.hstack(products)
