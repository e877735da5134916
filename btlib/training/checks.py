"""Clear errors for images, masks and networks that cannot be trained on."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from btlib.training.program import forward, mode_flags


def check_images(X: Any, size: int | None = None) -> np.ndarray:
    images = np.asarray(X)
    if images.ndim == 4 and images.shape[-1] == 1:
        images = images[..., 0]
    if images.ndim != 3 or images.shape[1] != images.shape[2] or not images.size:
        raise ValueError(f"Expected square grey images, shaped (n, size, size), and got the shape {images.shape}.")
    if size not in (None, images.shape[1]):
        raise ValueError(f"This network was fitted on images of {size} px, and these have {images.shape[1]} px.")
    if images.dtype == np.uint8:
        return images
    if not np.isfinite(images).all():
        raise ValueError("The images contain NaN or infinity.")
    return images.astype(np.float32, copy=False)


def check_masks(masks: Any, images: np.ndarray) -> np.ndarray | None:
    if np.shape(masks) != images.shape:
        raise ValueError(f"The masks must have the images' shape, {images.shape}, and not {np.shape(masks)}.")
    return np.asarray(masks, bool) if np.any(masks) else None


def check_outputs(network: nnx.Module, size: int, n_classes: int) -> None:
    chains = [part for _, part in nnx.iter_modules(network) if isinstance(part, nnx.Sequential)]
    if flagged := [layer for chain in chains for layer in chain.layers if mode_flags(layer)]:
        raise ValueError(
            f"nnx.Sequential cannot tell {type(flagged[0]).__name__} when it is training. Remove its flag: "
            "Flax's layers are switched by network.train() and network.eval()."
        )
    graph, state = nnx.split(network)
    images = jax.ShapeDtypeStruct((2, size, size, 1), np.float32)
    shape = jax.eval_shape(
        lambda state, images: forward(nnx.merge(graph, state, copy=True), images), state, images
    ).shape
    if shape != (2, n_classes):
        raise ValueError(
            f"For 2 images and {n_classes} classes the network must return the shape {(2, n_classes)}, not {shape}."
        )
