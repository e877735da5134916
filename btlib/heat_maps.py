"""Where a network looks. Each map has its image's size, and runs from 0 to 1."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from scipy.ndimage import map_coordinates

from btlib import cpu
from btlib.training.calling import forward, standardise

__all__ = ["attention", "grad_cam", "heat_map"]

AT_ONCE = 8


def weigh_maps(maps: jax.Array, gradients: jax.Array) -> jax.Array:
    """Each map, weighted by its mean gradient; then the positive part of their sum."""
    return nnx.relu((gradients.mean(axis=(1, 2), keepdims=True) * maps).sum(axis=-1))


def grad_cam(network: Any, images: np.ndarray, combine: Callable[..., jax.Array] = weigh_maps) -> np.ndarray:
    """Grad-CAM (Selvaraju et al. 2017) for the predicted class, on the last convolution's maps.

    Parameters
    ----------
    network : nnx.Module
        Such as a fitted model's `network_`. Its `__call__` must take `tap`.
    images : array of shape (n, size, size)
    combine : callable
        Makes heat (n, rows, columns) of the maps and their gradients, which are both (n, rows, columns, channels).

    Examples
    --------
    >>> images = btlib.load("phantom", size=32).images[:2]
    >>> grad_cam(btlib.models.build("cnn12", 32, 3), images).shape
    (2, 32, 32)
    """
    if "tap" not in inspect.signature(network.__call__).parameters:
        raise TypeError(
            "For Grad-CAM, give your network's __call__ an argument `tap`, and pass its last maps through it."
        )

    def cells(network: Any, x: jax.Array) -> jax.Array:
        def answer(nudge: Any) -> tuple[jax.Array, jax.Array]:
            seen = []

            def tap(maps: jax.Array) -> jax.Array:
                seen.append(maps)
                return maps + nudge

            logits = forward(network, x, tap=tap)
            if not seen:
                raise ValueError("Grad-CAM needs a network with a convolution.")
            return logits.max(axis=-1).sum(), seen[0]

        gradients, maps = jax.grad(answer, has_aux=True)(jnp.zeros(jax.eval_shape(answer, 0.0)[1].shape))
        return combine(maps, gradients)

    return _enlarged(cells, network, images)


def attention(network: Any, images: np.ndarray) -> np.ndarray:
    """The weights with which a tumour-guided network pools its cells' votes.

    Parameters
    ----------
    network : Guided
    images : array of shape (n, size, size)

    Examples
    --------
    >>> images = btlib.load("phantom", size=32).images[:2]
    >>> attention(btlib.models.build("tumour_guided_small", 32, 3), images).shape
    (2, 32, 32)
    """
    return _enlarged(lambda network, x: jnp.exp(network.look(x)[0]), network, images)


def heat_map(network: Any, images: np.ndarray) -> np.ndarray:
    """A network's own attention if it has one, or else Grad-CAM.

    Parameters
    ----------
    network : nnx.Module
    images : array of shape (n, size, size)

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> heat_map(btlib.models.build("cnn12", 32, 3), data.images[:2]).shape
    (2, 32, 32)
    """
    return attention(network, images) if hasattr(network, "look") else grad_cam(network, images)


def _enlarged(cells: Callable[[Any, jax.Array], jax.Array], network: Any, images: np.ndarray) -> np.ndarray:
    network = nnx.clone(network)
    network.eval()
    graph, state = nnx.split(network)

    def run(state: Any, images: jax.Array) -> jax.Array:
        return cells(nnx.merge(graph, state, copy=True), standardise(images))

    compiled = jax.jit(cpu.accelerated(run, cpu.threads_for(-1)))
    batches = np.resize(np.arange(len(images)), (-(-len(images) // AT_ONCE), AT_ONCE))
    small = np.concatenate([compiled(state, images[rows]) for rows in batches])[: len(images)]
    step = images.shape[1] / small.shape[1]
    first, step = network.cell_centres() if hasattr(network, "cell_centres") else ((step - 1) / 2, step)
    places = (np.arange(images.shape[1]) - first) / step
    # Heat fades beyond the outermost cells. Repeating them would paint stripes out to the border.
    spline = np.array(
        [map_coordinates(unit, [places], np.float32, mode="grid-constant") for unit in np.eye(small.shape[1])]
    )
    large = np.maximum(spline.T @ small @ spline, 0)
    return large / np.maximum(large.max(axis=(1, 2), keepdims=True), 1e-30)
