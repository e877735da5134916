"""The head with which a network outlines the tumour, and its loss."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from btlib.models.backbones import Layers

WIDTH = 32
TUMOUR_IS_RARE = -4.0  # added to each pixel's logit, so that training starts near the truth


def doubled(coarse: Array, like: Array) -> Array:
    return coarse.repeat(2, axis=1).repeat(2, axis=2)[:, : like.shape[1], : like.shape[2]]


def decode(layers: Layers, maps: list[Array], size: int) -> Array:
    """Each pixel's logit, by a feature pyramid: the last, coarse maps find the tumour, and finer ones sharpen it."""
    x = layers.conv(maps[-1], "decoder.top", WIDTH, 1, norm="decoder.top.bn")
    for level, fine in enumerate(reversed(maps[:-1])):
        name = f"decoder.{level}"
        x = doubled(x, like=fine) + layers.conv(fine, f"{name}.skip", WIDTH, 1, norm=f"{name}.skip.bn")
        x = nnx.relu(layers.conv(nnx.relu(x), f"{name}.conv", WIDTH, 3, norm=f"{name}.bn"))
    logits = layers.bias(layers.conv(x, "decoder.out", 1, 1), "decoder.out")[..., 0] + TUMOUR_IS_RARE
    return jax.image.resize(logits, (len(x), size, size), "linear")


def loss(logits: Array, masks: Array) -> Array:
    """Cross-entropy for each pixel, and 1 - Dice, which counts a small tumour as much as a large one."""
    found, truth = nnx.sigmoid(logits), masks.astype(jnp.float32)
    dice = (2 * (found * truth).sum(axis=(1, 2)) + 1) / ((found + truth).sum(axis=(1, 2)) + 1)
    return 10 * optax.sigmoid_binary_cross_entropy(logits, truth).mean(axis=(1, 2)) + 2 * (1 - dice)
