"""Random changes that leave a slice's class as it is, made on the device inside the training step."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jax import Array

DEGREES, ZOOM, SHIFT, GAMMA = 20, 1.2, 0.06, 1.4  # the most of each, either way; the shift is a share of the side
SHARPENING = (-1.0, 1.6)  # -1 is a blur over three pixels, and about 0.3 undoes the blur of interpolation
NOISE = 0.03  # the most, as a share of the brightest value; half the images get none
CROP = 0.7  # "wide" may keep as little as this share of each side
BIAS = 0.4  # the most by which the logarithm of the brightness may change from the middle to an edge
WINDOW = (0.08, 0.4)  # the highest grey that may turn black, and the lowest that may turn white
JPEG_STEP = 0.12  # the coarsest rounding of a wave, as a share of the brightest value


def augment(images: Array, masks: Array | None, key: Array, wide: bool = False) -> tuple[Array, Array | None]:
    """Turn, zoom, shift and mirror each image (n, size, size) with its mask, and vary its greys, focus and noise.

    `wide` also imitates other scanners and exports: cropping, a bias field, another window, and JPEG.
    """
    each, change = (images, masks, jax.random.split(key, len(images))), partial(_augment_one, wide=wide)
    if jax.default_backend() == "cpu":  # one image stays in the cache
        return jax.lax.map(lambda one: change(*one), each)
    return jax.vmap(change)(*each)


AUGMENTATIONS: dict[Any, Any] = {True: augment, "wide": partial(augment, wide=True)}


def _augment_one(image: Array, mask: Array | None, key: Array, wide: bool) -> tuple[Array, Array | None]:
    key, texture_key = jax.random.split(key)
    crop_key, scanner_key, jpeg_key = jax.random.split(texture_key, 6)[3:]
    turn, zoom, down, across, mirror, gamma = jax.random.uniform(key, (6,), minval=-1, maxval=1)
    height, width = _crop(crop_key) if wide else (1, 1)
    size, middle, angle = len(image), (len(image) - 1) / 2, turn * jnp.deg2rad(DEGREES)
    y = (jnp.arange(size)[:, None] - middle) * ZOOM**zoom * height
    x = (jnp.arange(size) - middle) * ZOOM**zoom * width * jnp.where(mirror < 0, -1, 1)
    # Where each pixel comes from, in a copy with a black border.
    rows = (jnp.cos(angle) * y - jnp.sin(angle) * x + middle + down * SHIFT * size + 1).clip(0, size + 1).ravel()
    columns = (jnp.sin(angle) * y + jnp.cos(angle) * x + middle + across * SHIFT * size + 1).clip(0, size + 1).ravel()
    top, left = rows.astype(int), columns.astype(int)

    def read(picture: Array, rows: Array, columns: Array) -> Array:
        # JAX's map_coordinates does the same, five times more slowly on a CPU.
        flat = jnp.pad(picture, (1, 2)).ravel()
        return flat.at[rows * (size + 3) + columns].get(mode="promise_in_bounds", wrap_negative_indices=False)

    grey = (image - image.min()).astype(jnp.float32)
    grey = grey / jnp.maximum(grey.max(), 1e-6)
    grey = (_vary_scanner(grey, scanner_key) if wide else grey) ** (GAMMA**gamma)
    corners = [(top + i, left + j) for i in (0, 1) for j in (0, 1)]
    moved = sum(read(grey, i, j) * (1 - abs(rows - i)) * (1 - abs(columns - j)) for i, j in corners)
    if mask is not None:
        mask = read(mask, (rows + 0.5).astype(int), (columns + 0.5).astype(int)).reshape(size, size)
    image = _vary_texture(jnp.reshape(moved, (size, size)), texture_key)
    return _compress(image, jpeg_key) if wide else image, mask


def _crop(key: Array) -> tuple[Array, Array]:
    """The shares of the height and the width that are kept. They differ, since exports are often stretched."""
    share, stretch = jax.random.uniform(key, (2,))
    return CROP**share * 1.1 ** (2 * stretch - 1), CROP**share * 1.1 ** (1 - 2 * stretch)


def _vary_scanner(grey: Array, key: Array) -> Array:
    """Light the slice unevenly, as a coil does, and clip its greys, as a viewer's window does."""
    down, across, bulge, black, white = jax.random.uniform(key, (5,), minval=-1, maxval=1)
    y, x = np.linspace(-1, 1, len(grey))[:, None], np.linspace(-1, 1, len(grey))
    lit = grey * jnp.exp(BIAS * down * y) * jnp.exp(BIAS * across * x) * (1 + BIAS * bulge * (x**2 + y**2) / 2)
    black, white = WINDOW[0] * black.clip(0), WINDOW[1] ** abs(white)
    return ((lit / jnp.maximum(lit.max(), 1e-6) - black) / (white - black)).clip(0, 1)


def _compress(image: Array, key: Array) -> Array:
    """JPEG's loss: round the cosine waves of each block of 8 x 8 pixels, and the fine ones most."""
    waves = scipy.fft.dct(np.eye(8, dtype=np.float32), axis=0, norm="ortho")
    padded = jnp.pad(image, (0, -len(image) % 8))
    blocks = padded.reshape(len(padded) // 8, 8, -1, 8)
    steps = JPEG_STEP * jax.random.uniform(key, minval=0.01) * (1 + np.add.outer(np.arange(8), np.arange(8)) / 4)
    rounded = jnp.round(jnp.einsum("ui,aibj,vj->abuv", waves, blocks, waves) / steps) * steps
    restored = jnp.einsum("ui,abuv,vj->aibj", waves, rounded, waves).reshape(padded.shape)
    return restored[: len(image), : len(image)].clip(0)


def _vary_texture(image: Array, key: Array) -> Array:
    """Interpolation smooths every training image. Without this, sharp test images are misjudged, and all one way."""
    keys = jax.random.split(key, 3)
    sharpening = jax.random.uniform(keys[0], minval=SHARPENING[0], maxval=SHARPENING[1])
    noise = jax.random.uniform(keys[1], minval=-NOISE, maxval=NOISE).clip(0)
    smooth = jnp.pad(image, 1, mode="edge")
    smooth = smooth[:-2] + 2 * smooth[1:-1] + smooth[2:]
    smooth = (smooth[:, :-2] + 2 * smooth[:, 1:-1] + smooth[:, 2:]) / 16
    grain = jax.random.uniform(keys[2], image.shape, minval=-1, maxval=1) * 3**0.5
    return abs(image + sharpening * (image - smooth) + noise * grain)
