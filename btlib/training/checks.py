"""Clear errors for images, masks and networks that cannot be trained on, and for training that fails."""

import warnings
from typing import Any

import numpy as np
from flax import nnx

from btlib.models.recipe import Recipe
from btlib.training.calling import mode_flags, outputs, trace_outputs


class TrainingDiverged(FloatingPointError):
    """The loss is no longer a number, so the weights are of no use."""


class TrainingWarning(UserWarning):
    """The fit finished, but the network has learnt nothing of use."""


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


def check_network(network: nnx.Module, images: np.ndarray, n_classes: int, threads: int) -> None:
    chains = [part for _, part in nnx.iter_modules(network) if isinstance(part, nnx.Sequential)]
    if flagged := [layer for chain in chains for layer in chain.layers if mode_flags(layer)]:
        raise ValueError(
            f"nnx.Sequential cannot tell {type(flagged[0]).__name__} when it is training. Remove its flag: "
            "Flax's layers are switched by network.train() and network.eval()."
        )
    traced = trace_outputs(network, images, threads)
    count, shape = traced.in_avals[-1].shape[1], traced.out_avals[0].shape[1:]
    if shape != (count, n_classes):
        raise ValueError(
            f"For {count} images and {n_classes} classes the network must return the shape {(count, n_classes)}, "
            f"not {shape}."
        )


def check_finite(values: Any, epoch: int, recipe: Recipe) -> None:
    if not np.isfinite(values).all():
        raise TrainingDiverged(
            f"Training diverged in epoch {epoch}: the loss is no longer finite. "
            f"Try a learning_rate below {recipe.rate_in_words}."
        )


def check_learnt(network: nnx.Module, images: np.ndarray, classes: np.ndarray, recipe: Recipe, threads: int) -> None:
    """Warn if these training images all get one answer."""
    for sample in (images[:4], images[:16], images):  # a few usually settle it
        check_finite(logits := outputs(network, sample, threads), recipe.epochs, recipe)
        if len(answers := np.unique(logits.argmax(axis=1))) > 1:
            return
    warnings.warn(
        f"The network collapsed to one class: it answers {str(classes[answers[0]])!r} for everything. "
        f"Try more epochs than {recipe.epochs}, or a learning_rate other than {recipe.rate_in_words}.",
        TrainingWarning,
        stacklevel=3,
    )
