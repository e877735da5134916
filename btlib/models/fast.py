"""A `Network`'s forward pass, rearranged for CPUs. It computes what `Network.__call__` does.

XLA's CPU convolution is slow and its matrix product is fast, so each convolution here gathers shifted
copies of its input and multiplies once. Maps are laid out (channels, images, rows, columns), which keeps
the long axis last however few channels there are. Callers pass an image or a few at a time, so that the
maps stay in the processor's cache.
"""

import math
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
import joblib
from jax import lax

from btlib.models.layers import Conv, Dense, Dropout, Flatten, MaxPool, Pool, ResponseNorm, activate, input_side
from btlib.models.network import Network

CACHE_FLOATS = 2**17  # the most that one strip's largest map may hold: half a megabyte
MOST_CORES = 8  # a batch is too small to share among more


def cores() -> int:
    return min(joblib.cpu_count(only_physical_cores=True), MOST_CORES)


# One device a core lets a batch be shared out. Once JAX has run anything it is too late, and one will do.
with suppress(RuntimeError):
    if jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        jax.config.update("jax_num_cpu_devices", cores())


def images_per_pass(network: Network) -> int:
    """Every pass reads and writes all the weights: take more images if they are many, or little used."""
    weights, work = network.table()[["parameters", "multiply-adds"]].sum()
    return int(max(1, weights // 2**20, 64 * weights // work))


def logits(network: Network, images: jax.Array, dropout_keys: jax.Array | None = None) -> jax.Array:
    """Logits for images (n, size, size, 1). Dropout applies only if there is a key for each image."""
    x = jnp.moveaxis(images, -1, 0)
    if not isinstance(network.layers[0], Conv):
        x = jnp.repeat(x, network.channels, axis=0)
    x, done = _first_block(network, x)
    return _run(network, range(done, len(network.layers)), x, dropout_keys)


def _run(network: Network, indices: range, x: jax.Array, dropout_keys: jax.Array | None = None) -> jax.Array:
    for index in indices:
        match layer := network.layers[index]:
            case Conv():
                part = network.parts[index]
                x = _convolve(layer, part.kernel[...], part.bias[...], x)
            case Pool():
                is_max = isinstance(layer, MaxPool)
                x = _halve(_halve(x, 2, is_max), 3, is_max)
            case ResponseNorm():
                x = layer(x, axis=0)
            case Flatten():
                x = jnp.moveaxis(x, 0, -1).reshape(x.shape[1], -1)
            case Dense():
                x = activate(layer, network.parts[index](x))
            case Dropout(rate) if dropout_keys is not None:
                draw = partial(_keep, index=index, rate=rate, width=x.shape[1])
                x = jnp.where(jax.vmap(draw)(dropout_keys), x / (1 - rate), 0)
    return x


def _keep(key: jax.Array, index: int, rate: float, width: int) -> jax.Array:
    return jax.random.bernoulli(jax.random.fold_in(key, index), 1 - rate, (width,))


def _first_block(network: Network, x: jax.Array) -> tuple[jax.Array, int]:
    """Run the layers up to the first pool in strips, if their maps outgrow the cache; say how many ran.

    The backward pass computes each strip again, which is quicker than fetching it from memory.
    """
    end = next((index + 1 for index, layer in enumerate(network.layers) if isinstance(layer, Pool)), 0)
    block = network.layers[:end]
    strips = max((math.prod(shape) for shape in network.shapes[:end]), default=0) // CACHE_FLOATS
    if strips < 4 or any(getattr(layer, "padding", 0) for layer in block):
        return x, 0
    height = network.shapes[end - 1][0]
    rows = math.ceil(height / strips)
    strips = math.ceil(height / rows)
    jump = math.prod(getattr(layer, "stride", 1) for layer in block)
    missing = max(0, input_side(block, strips * rows) - x.shape[2])
    x = jnp.pad(x, [(0, 0), (0, 0), (0, missing), (0, 0)])

    @partial(jax.checkpoint, prevent_cse=False)
    def strip(top: jax.Array) -> jax.Array:
        return _run(network, range(end), lax.dynamic_slice_in_dim(x, top, input_side(block, rows), axis=2))

    maps = jnp.moveaxis(lax.map(strip, jnp.arange(strips) * rows * jump), 0, 2)
    return maps.reshape(*maps.shape[:2], strips * rows, -1)[:, :, :height], end


def _convolve(layer: Conv, kernel: jax.Array, bias: jax.Array, x: jax.Array) -> jax.Array:
    if len(x) < kernel.shape[2]:  # a grey image stands for several equal channels
        kernel = kernel.sum(axis=2)
    x = jnp.pad(x, [(0, 0), (0, 0), (layer.padding,) * 2, (layer.padding,) * 2])
    for axis in (-1, -2):
        last = x.shape[axis] - layer.kernel + 1
        x = jnp.stack([lax.slice_in_dim(x, at, last + at, layer.stride, axis) for at in range(layer.kernel)])
    kernel = kernel.reshape(-1, layer.filters)
    product = kernel.T @ x.reshape(len(kernel), -1) + bias[:, None]
    return activate(layer, product).reshape(-1, *x.shape[-3:])


def _pairs(x: jax.Array, axis: int) -> tuple[jax.Array, jax.Array]:
    end = x.shape[axis] // 2 * 2
    return lax.slice_in_dim(x, 0, end, 2, axis), lax.slice_in_dim(x, 1, end, 2, axis)


def _halve(x: jax.Array, axis: int, is_max: bool) -> jax.Array:
    """Pool along one axis. XLA's own reductions and their gradients are several times slower."""
    shape = x.shape

    def forward(x: jax.Array) -> tuple[jax.Array, jax.Array | float]:
        first, second = _pairs(x, axis)
        if is_max:
            return jnp.maximum(first, second), (first >= second).astype(x.dtype)
        return (first + second) / 2, 0.5

    def backward(share: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
        both = jnp.stack([gradient * share, gradient * (1 - share)], axis + 1)
        both = both.reshape(*shape[:axis], -1, *shape[axis + 1 :])
        return (jnp.pad(both, [(0, whole - kept) for whole, kept in zip(shape, both.shape, strict=True)]),)

    pool = jax.custom_vjp(lambda x: forward(x)[0])
    pool.defvjp(forward, backward)
    return pool(x)
