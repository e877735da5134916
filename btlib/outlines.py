"""A network's outline of the tumour, and how well it matches the mask."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from btlib import cpu
from btlib.training.calling import in_batches

__all__ = ["dice", "tumour_probability"]


def tumour_probability(network: Any, images: np.ndarray) -> np.ndarray:
    """Each pixel's probability of being tumour. The outline runs where it passes 0.5.

    Parameters
    ----------
    network : Guided
        Made with `outlines=True`, and trained with masks.
    images : array of shape (n, size, size)

    Examples
    --------
    >>> network = btlib.models.Guided(32, 3, nnx.Rngs(0), pretrained=False, outlines=True)
    >>> tumour_probability(network, btlib.load("phantom", size=32).images[:2]).shape
    (2, 32, 32)
    """
    if not getattr(network, "outlines", False):
        raise TypeError("This network does not outline tumours. Train a Guided network with outlines=True, and masks.")
    network = nnx.clone(network)
    network.eval()
    return in_batches(_segment, network, cpu.threads_for(-1), images)


def _segment(network: Any, x: jax.Array) -> jax.Array:
    return network.segment(x)


def dice(found: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """For each slice, twice the shared area over the sum of both areas. It is 1 if both are empty.

    Parameters
    ----------
    found, masks : boolean arrays of shape (n, size, size)

    Examples
    --------
    >>> dice(np.array([[[True, True]]]), np.array([[[True, False]]])).round(2).tolist()
    [0.67]
    """
    shared, total = (found & masks).sum(axis=(1, 2)), found.sum(axis=(1, 2)) + masks.sum(axis=(1, 2))
    return np.divide(2 * shared, total, out=np.ones(len(total)), where=total > 0)
