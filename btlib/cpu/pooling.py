"""A pool of any window that follows no convolution directly. The gradient that XLA derives for it is very slow."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from btlib.cpu.threads import in_threads
from btlib.cpu.vectors import helper, kernel


class Pool(NamedTuple):
    """The largest value, or the sum, of each window."""

    is_max: bool
    window: tuple[int, int]
    strides: tuple[int, int]
    before: tuple[int, int]  # the padding above and on the left
    input_shape: tuple[int, int, int, int]
    output_shape: tuple[int, int, int, int]
    threads: int


@helper
def _span(pool: Pool, axis: int, position: int) -> Any:
    """The input rows or columns in the window of an output row or column."""
    start = position * pool.strides[axis] - pool.before[axis]
    return range(max(start, 0), min(start + pool.window[axis], pool.input_shape[1 + axis]))


@kernel
def _reduce(pool: Pool, maps: np.ndarray, output: np.ndarray, winners: np.ndarray) -> None:
    for image, row, column in np.ndindex(output.shape[:3]):
        result, winner, cell = output[image, row, column], winners[image, row, column], 0
        for y in _span(pool, 0, row):
            for x in _span(pool, 1, column):
                values = maps[image, y, x]
                for channel in range(len(values)):
                    value, so_far, leader = values[channel], result[channel], winner[channel]
                    wins = (cell == 0) | (value > so_far) | (value != value)
                    kept = so_far if pool.is_max else so_far + value
                    result[channel] = value if (wins if pool.is_max else cell == 0) else kept
                    winner[channel] = cell if wins else leader
                cell += 1


@kernel
def _spread(pool: Pool, gradient: np.ndarray, winners: np.ndarray, for_maps: np.ndarray) -> None:
    for image in range(len(gradient)):
        for_maps[image].reshape(-1)[:] = 0
        for row, column in np.ndindex(gradient.shape[1:3]):
            values, winner, cell = gradient[image, row, column], winners[image, row, column], 0
            for y in _span(pool, 0, row):
                for x in _span(pool, 1, column):
                    target = for_maps[image, y, x]
                    for channel in range(len(values)):
                        value, has_won = values[channel], winner[channel] == np.int32(cell)
                        target[channel] += value if has_won | (not pool.is_max) else np.float32(0)
                    cell += 1


def _forward(pool: Pool, maps: Array) -> tuple[Array, Array]:
    def work(thread: int, share: slice, outputs: Any, maps: np.ndarray) -> None:
        _reduce(pool, maps[share], *(each[share] for each in outputs))

    outputs = ShapeDtypeStruct(pool.output_shape, np.float32), ShapeDtypeStruct(pool.output_shape, np.int32)
    return in_threads(work, pool.threads, outputs, maps)


def _backward(pool: Pool, winners: Array, gradient: Array) -> tuple[Array]:
    def work(thread: int, share: slice, for_maps: np.ndarray, gradient: np.ndarray, winners: np.ndarray) -> None:
        _spread(pool, gradient[share], winners[share], for_maps[share])

    return (in_threads(work, pool.threads, ShapeDtypeStruct(pool.input_shape, np.float32), gradient, winners),)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def reduce_windows(pool: Pool, maps: Array) -> Array:
    return _forward(pool, maps)[0]


reduce_windows.defvjp(_forward, _backward)
