"""Random changes that leave a slice's class as it is, made on the device inside the training step."""

import jax
import jax.numpy as jnp
from jax import Array

DEGREES, ZOOM, SHIFT, GAMMA = 20, 1.2, 0.06, 1.4  # the most of each, either way; the shift is a share of the side
SHARPENING = (-1.0, 1.6)  # -1 is a blur over three pixels, and about 0.3 undoes the blur of interpolation
NOISE = 0.03  # the most, as a share of the brightest value; half the images get none


def augment(images: Array, masks: Array | None, key: Array) -> tuple[Array, Array | None]:
    """Turn, zoom, shift and mirror each image (n, size, size) with its mask, and vary its greys, focus and noise."""
    each = (images, masks, jax.random.split(key, len(images)))
    if jax.default_backend() == "cpu":  # one image stays in the cache
        return jax.lax.map(lambda one: _augment_one(*one), each)
    return jax.vmap(_augment_one)(*each)


def _augment_one(image: Array, mask: Array | None, key: Array) -> tuple[Array, Array | None]:
    key, texture_key = jax.random.split(key)
    turn, zoom, down, across, mirror, gamma = jax.random.uniform(key, (6,), minval=-1, maxval=1)
    size, middle, angle = len(image), (len(image) - 1) / 2, turn * jnp.deg2rad(DEGREES)
    y = (jnp.arange(size)[:, None] - middle) * ZOOM**zoom
    x = (jnp.arange(size) - middle) * ZOOM**zoom * jnp.where(mirror < 0, -1, 1)
    # Where each pixel comes from, in a copy with a black border.
    rows = (jnp.cos(angle) * y - jnp.sin(angle) * x + middle + down * SHIFT * size + 1).clip(0, size + 1).ravel()
    columns = (jnp.sin(angle) * y + jnp.cos(angle) * x + middle + across * SHIFT * size + 1).clip(0, size + 1).ravel()
    top, left = rows.astype(int), columns.astype(int)

    def read(picture: Array, rows: Array, columns: Array) -> Array:
        # JAX's map_coordinates does the same, five times more slowly on a CPU.
        flat = jnp.pad(picture, (1, 2)).ravel()
        return flat.at[rows * (size + 3) + columns].get(mode="promise_in_bounds", wrap_negative_indices=False)

    grey = (image - image.min()).astype(jnp.float32)
    grey = (grey / jnp.maximum(grey.max(), 1e-6)) ** (GAMMA**gamma)
    corners = [(top + i, left + j) for i in (0, 1) for j in (0, 1)]
    moved = sum(read(grey, i, j) * (1 - abs(rows - i)) * (1 - abs(columns - j)) for i, j in corners)
    if mask is not None:
        mask = read(mask, (rows + 0.5).astype(int), (columns + 0.5).astype(int)).reshape(size, size)
    return _vary_texture(jnp.reshape(moved, (size, size)), texture_key), mask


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
