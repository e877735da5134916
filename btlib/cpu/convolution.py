"""A block of convolutions as a JAX operation with its own gradient. This file prepares what the kernels need."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from btlib.cpu import kernels
from btlib.cpu.kernels import MAX_POOL, NO_POOL, Layer, Layout
from btlib.cpu.threads import in_threads
from btlib.cpu.vectors import LANES, buffer

CHUNK = 768  # patches at a time: enough to share the cost of reading the weights, and few enough for the cache
FLOATS_IN_A_GROUP = 2**17  # of the images that are padded together, which should fit in a core's own cache
WORK_FOR_A_THREAD = 2**24  # multiply-adds; less is done before another thread has woken up
SHORTEST_SPARSE_ROW = 32  # with fewer values in a kernel's row, listing the winners costs more than it saves

Weights = tuple[tuple[Array, Array], ...]  # a kernel and a bias for each layer


@dataclass(frozen=True)
class Block:
    """A convolution, perhaps a 1x1 convolution after it, and perhaps a 2x2 pool."""

    strides: tuple[int, int]
    padding: tuple[tuple[int, int], tuple[int, int]]
    relus: tuple[bool, ...]  # for each layer
    pool: int = NO_POOL
    threads: int = 1


class _Plan:
    """The shapes and tables for one block and one size of batch."""

    def __init__(self, block: Block, images: Array, weights: Weights) -> None:
        count, height, width, channels = images.shape
        kernel_height, kernel_width, _, filters = weights[0][0].shape
        (top, bottom), (left, right) = block.padding
        self.block, self.inside = block, np.s_[:, top : top + height, left : left + width]
        self.padded = (top + height + bottom, left + width + right, channels)
        image_step, row_step = math.prod(self.padded), self.padded[1] * channels
        down, across = block.strides[0] * row_step, block.strides[1] * channels
        side = 1 if block.pool == NO_POOL else 2
        rows = ((self.padded[0] - kernel_height) // block.strides[0] + 1) // side
        columns = ((self.padded[1] - kernel_width) // block.strides[1] + 1) // side
        self.output = (count, rows, columns, len(weights[-1][1]))

        self.is_sparse = block.pool == MAX_POOL and len(weights) == 1 and kernel_width * channels >= SHORTEST_SPARSE_ROW
        chunk = (CHUNK if filters <= 128 else CHUNK // 2) // side**2  # in output pixels
        work = count * rows * columns * side**2 * max(weights[0][0].size, 16 * filters)
        self.threads = max(1, min(block.threads, count, work // WORK_FOR_A_THREAD))
        self.group = min(-(-count // self.threads), max(FLOATS_IN_A_GROUP // image_step, -(-chunk // (rows * columns))))
        self.layout = Layout(
            windows=_offsets((self.group, image_step), (rows, side * down), (columns, side * across)),
            corners=_offsets((side, down), (side, across)),
            patch=_offsets((kernel_height, row_step), (kernel_width * channels, 1)),
            kernel_rows=_offsets((kernel_height, row_step)),
            chunk=chunk,
            pool=block.pool,
            has_two_layers=len(weights) == 2,
        )

    def room_for_a_group(self) -> np.ndarray:
        return buffer(self.group * math.prod(self.padded)).reshape(-1, *self.padded)

    def groups(self, images: np.ndarray, share: slice) -> Iterator[tuple[slice, Layout, np.ndarray]]:
        """A thread's images, a few at a time: their rows in the batch, their layout, and a padded, flat copy."""
        padded = self.room_for_a_group()
        for start in range(share.start, share.stop, self.group):
            count = min(self.group, share.stop - start)
            padded[self.inside][:count] = images[start : start + count]
            windows = self.layout.windows[: count * self.output[1] * self.output[2]]
            yield slice(start, start + count), self.layout._replace(windows=windows), padded.ravel()

    def laid_out(self, weights: Weights, is_backward: bool) -> list[tuple[Array, Array, Array]]:
        """The arrays of each `Layer`. The forward pass has no use for `by_filter`."""
        layers = []
        for kernel, bias in weights:
            by_row = kernel.reshape(len(kernel), -1, len(bias))
            by_filter = _pad_rows(by_row.swapaxes(1, 2)) if is_backward else jnp.zeros((0, 0, 0))
            layers.append((_pad_rows(kernel.reshape(-1, len(bias))), by_filter, jnp.tile(bias, self.layout.chunk)))
        return layers

    def first_and_last(self, arrays: list[Any]) -> tuple[Layer, Layer]:
        floors = [np.float32(0 if relu else -np.inf) for relu in self.block.relus]
        return Layer._make([*arrays[0], floors[0]]), Layer._make([*arrays[-1], floors[-1]])


def _offsets(*axes: tuple[int, int]) -> np.ndarray:
    """The flat positions of a grid, given the length and the step of each axis."""
    return np.ravel(sum(np.ix_(*(np.arange(length, dtype=np.int64) * step for length, step in axes))))


def _pad_rows(array: Array) -> Array:
    """To a whole number of vectors."""
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % LANES)])


def _forward(block: Block, images: Array, weights: Weights) -> tuple[Array, Array]:
    plan = _Plan(block, images, weights)

    def work(thread: int, share: slice, outputs: Any, images: np.ndarray, layers: Any) -> None:
        first, last = plan.first_and_last(layers)
        for rows, layout, padded in plan.groups(images, share):
            kernels.forward(layout, padded, first, last, *(each[rows].ravel() for each in outputs))

    outputs = ShapeDtypeStruct(plan.output, np.float32), ShapeDtypeStruct(plan.output, np.uint8)
    return in_threads(work, plan.threads, outputs, images, plan.laid_out(weights, is_backward=False))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def convolve(block: Block, images: Array, weights: Weights) -> Array:
    """Run a block on float32 images (n, rows, columns, channels)."""
    return _forward(block, images, weights)[0]


def _forward_and_save(block: Block, images: Any, weights: Any) -> tuple[Array, Any]:
    is_first = not images.perturbed  # of the trained layers: then nothing needs the gradient of its images
    images, weights = jax.custom_derivatives.custom_vjp_primal_tree_values((images, weights))
    output, routes = _forward(block, images, weights)
    return output, (images, weights, routes, None if is_first else ())


def _backward(block: Block, saved: Any, gradient: Array) -> tuple[Array | None, Weights]:
    images, weights, routes, wanted = saved
    plan = _Plan(block, images, weights)
    layers = plan.laid_out(weights, is_backward=True)

    def work(thread: int, share: slice, outputs: Any, images: Any, layers: Any, gradient: Any, routes: Any) -> None:
        for_images, for_layers = outputs[0], [[array[thread] for array in layer] for layer in outputs[1]]
        for array in itertools.chain(*for_layers):
            array.fill(0)
        (first, last), (for_first, for_last) = plan.first_and_last(layers), plan.first_and_last(for_layers)
        for_padded = plan.room_for_a_group() if for_images.size else np.zeros(0, np.float32)
        for rows, layout, padded in plan.groups(images, share):
            given = gradient[rows].ravel(), routes[rows].ravel(), for_padded.ravel()
            if plan.is_sparse:
                kernels.backward_through_winners(layout, padded, first, *given, for_first)
            else:
                kernels.backward(layout, padded, first, last, *given, for_first, for_last)
            if for_images.size:
                for_images[rows] = for_padded[plan.inside][: rows.stop - rows.start]
                for_padded[:] = 0

    # Each thread adds up the weights' gradients by itself, in the layout that its kernel writes.
    for_each_thread = []
    for kernel, by_filter, bias in layers:
        shapes = ((0, 0), by_filter.shape, bias.shape) if plan.is_sparse else (kernel.shape, (0, 0, 0), bias.shape)
        for_each_thread.append([ShapeDtypeStruct((plan.threads, *shape), np.float32) for shape in shapes])
    outputs = ShapeDtypeStruct((0,) if wanted is None else images.shape, np.float32), for_each_thread
    for_images, for_layers = in_threads(work, plan.threads, outputs, images, layers, gradient, routes)
    for_weights = []
    for (for_kernel, for_by_filter, for_bias), (kernel, bias) in zip(for_layers, weights, strict=True):
        if plan.is_sparse:
            total = reduce(jnp.add, for_by_filter).swapaxes(1, 2)[:, : math.prod(kernel.shape[1:3])]
        else:
            total = reduce(jnp.add, for_kernel)[:, : len(bias)]
        for_weights.append((total.reshape(kernel.shape), for_bias.reshape(-1, len(bias)).sum(axis=0)))
    return None if wanted is None else for_images, tuple(for_weights)


convolve.defvjp(_forward_and_save, _backward, symbolic_zeros=True)
