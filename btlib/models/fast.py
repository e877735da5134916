"""A `Network`'s forward pass, rearranged for CPUs. It computes what `Network.__call__` does.

Callers pass an image or a few at a time, so that the maps stay in the processor's cache.
"""

import itertools
import math
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import joblib
from flax import nnx
from jax import lax

from btlib.models import fast_ops
from btlib.models.layers import Conv, Dense, Dropout, MaxPool, Pool, ResponseNorm, activate, input_side
from btlib.models.network import Network

CACHE_FLOATS = 2**17  # the most that one strip's largest map may hold: half a megabyte
MOST_CORES = 8  # a batch is too small to share among more
NARROW = 16  # with fewer channels than this, the last axis would not fill a vector register
RISING = (None, nnx.relu, nnx.elu, nnx.selu, nnx.leaky_relu)


def cores() -> int:
    return min(joblib.cpu_count(only_physical_cores=True), MOST_CORES)


# One device a core lets a batch be shared out. Once JAX has run anything it is too late, and one will do.
with suppress(RuntimeError):
    if jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        jax.config.update("jax_num_cpu_devices", cores())


def compiler_options(one_core: bool, in_batches: bool) -> dict[str, Any]:
    """XLA's settings for a CPU. `one_core` keeps each device's loops on its own thread."""
    # YNNPACK's convolution allocates as it goes, and on a batch it is up to four times slower than Eigen's.
    all_but_convolutions = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    options = {"xla_cpu_experimental_ynn_fusion_type": all_but_convolutions} if in_batches else {}
    return options | ({"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if one_core else {})


def images_per_pass(network: Network) -> int:
    """Every pass reads all the weights: take more images if those are many, or if the maps are small."""
    largest = max(math.prod(shape) for shape in network.shapes)
    return int(max(1, network.table()["parameters"].sum() // 2**21, CACHE_FLOATS // largest))


def features(network: Network, images: jax.Array) -> jax.Array:
    """The layers up to Flatten, for images (n, size, size, 1)."""
    layers = network.layers[: network.flatten_at]
    x = images if layers and isinstance(layers[0], Conv) else jnp.repeat(images, network.channels, axis=-1)
    if layers and not _padded(layers):  # the last rows and columns may reach no output
        side = input_side(layers, network.shapes[len(layers) - 1][0])
        x = x[:, :side, :side]
    if not _is_narrow(layers):
        return _run(network, range(len(layers)), x, axis=-1).reshape(len(x), -1)
    x, ends = jnp.moveaxis(x, -1, 0), [index + 1 for index, layer in enumerate(layers) if isinstance(layer, Pool)]
    for start, end in itertools.pairwise([0, *ends, len(layers)]):
        x = _in_strips(network, range(start, end), x)
    return jnp.moveaxis(x, 0, -1).reshape(len(images), -1)


def head(network: Network, x: jax.Array, dropout_keys: jax.Array | None = None) -> jax.Array:
    """The layers after Flatten. Dropout applies only if there is a key for each image."""
    for index, layer in enumerate(network.layers):
        if isinstance(layer, Dense):
            x = activate(layer, network.parts[index](x))
        elif isinstance(layer, Dropout) and dropout_keys is not None:
            draw = partial(_keep, index=index, rate=layer.rate, width=x.shape[1])
            x = jnp.where(jax.vmap(draw)(dropout_keys), x / (1 - layer.rate), 0)
    return x


def _keep(key: jax.Array, index: int, rate: float, width: int) -> jax.Array:
    return jax.random.bernoulli(jax.random.fold_in(key, index), 1 - rate, (width,))


def _padded(layers: tuple[Any, ...]) -> bool:
    return any(getattr(layer, "padding", 0) for layer in layers)


def _is_narrow(layers: tuple[Any, ...]) -> bool:
    """Whether to lay maps out with their channels first, which max pools do not suit."""
    widths = [layer.filters for layer in layers if isinstance(layer, Conv)]
    return min(widths, default=NARROW) < NARROW and not any(isinstance(layer, MaxPool) for layer in layers)


def _run(network: Network, indices: range, x: jax.Array, axis: int) -> jax.Array:
    """Apply these layers to maps whose channels lie on `axis`, the first or the last."""
    pooled_already = None
    for index in indices:
        match layer := network.layers[index]:
            case Conv():
                kernel, bias = network.parts[index].kernel[...], network.parts[index].bias[...]
                if x.shape[axis] < kernel.shape[2]:  # a grey image stands for several equal channels
                    kernel = kernel.sum(axis=2, keepdims=True)
                convolve = fast_ops.convolve if axis else fast_ops.convolve_channels_first
                x = convolve(x, kernel, layer.stride, (layer.padding, layer.padding))
                # The largest value stays the largest through a bias and a rising activation, so pool first.
                before_max_pool = index + 1 in indices and isinstance(network.layers[index + 1], MaxPool)
                if before_max_pool and layer.activation in RISING:
                    x, pooled_already = fast_ops.pool(x, is_max=True), index + 1
                x = activate(layer, x + (bias if axis else bias[:, None, None, None]))
            case Pool() if index != pooled_already:
                x = fast_ops.pool(x, isinstance(layer, MaxPool)) if axis else fast_ops.average_pool_channels_first(x)
            case ResponseNorm():
                x = layer(x, axis)
    return x


def _in_strips(network: Network, indices: range, x: jax.Array) -> jax.Array:
    """Run these layers on maps with their channels first, a strip of rows at a time if they outgrow the cache.

    The backward pass computes each strip again, which is quicker than fetching it from memory.
    """
    block = network.layers[indices.start : indices.stop]
    strips = len(x[0]) * max((math.prod(network.shapes[index]) for index in indices), default=0) // CACHE_FLOATS
    if strips < 3 or _padded(block):
        return _run(network, indices, x, axis=0)
    jump = math.prod(getattr(layer, "stride", 1) for layer in block)
    height = (x.shape[2] - input_side(block)) // jump + 1
    rows = math.ceil(height / strips)
    strips = math.ceil(height / rows)
    missing = max(0, input_side(block, strips * rows) - x.shape[2])
    x = jnp.pad(x, [(0, 0), (0, 0), (0, missing), (0, 0)])

    @partial(jax.checkpoint, prevent_cse=False)
    def strip(top: jax.Array) -> jax.Array:
        return _run(network, indices, lax.dynamic_slice_in_dim(x, top, input_side(block, rows), axis=2), axis=0)

    maps = jnp.moveaxis(lax.map(strip, jnp.arange(strips) * rows * jump), 0, 2)
    return maps.reshape(*maps.shape[:2], strips * rows, -1)[:, :, :height]
