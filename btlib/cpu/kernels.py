"""A block's forward and backward pass over a few images: a convolution, perhaps a 1x1 after it, perhaps a 2x2 pool.

The output is made a chunk of pixels at a time, so the maps inside the block never leave the processor's cache.
With a pool, a chunk holds the top left corners of its windows first, then the top right ones, and so on.
"""

from typing import NamedTuple

import numpy as np

from btlib.cpu.products import Matrix, Sparse, add_sparse_product, multiply, transposed
from btlib.cpu.vectors import buffer, helper, kernel, routine

NO_POOL, MAX_POOL, MEAN_POOL = range(3)
CORNER_OF_BIT = np.array([0, 0, 1, 0, 2, 0, 0, 0, 3])


class Layout(NamedTuple):
    """Where a block's patches lie in the flattened, padded images."""

    windows: np.ndarray  # the start of each output pixel's first patch
    corners: np.ndarray  # from there to each patch of its pooling window
    patch: np.ndarray  # from the start of a patch to each of its values
    kernel_rows: np.ndarray  # from the start of a patch to each of its rows
    chunk: int  # output pixels at a time
    pool: int
    has_two_layers: bool


class Layer(NamedTuple):
    """A convolution's weights, or room for their gradients. A block of one layer passes it as both first and last."""

    kernel: np.ndarray  # (values in a patch, filters and padding)
    by_filter: np.ndarray  # the same as (kernel rows, filters, values in a row and padding)
    bias: np.ndarray  # repeated for each output pixel of a chunk
    floor: np.float32  # 0 for a ReLU, or else minus infinity


@helper
def _matrix(array: np.ndarray, columns: int) -> Matrix:
    """The first columns of an array with two axes."""
    rows, stride = array.shape
    return Matrix(array.reshape(-1), np.arange(0, rows * stride, stride), np.arange(columns))


@helper
def _chunk_of_maps(layout: Layout, layer: Layer) -> Matrix:
    pixels, filters = layout.chunk * len(layout.corners), len(layer.bias) // layout.chunk
    return _matrix(buffer(pixels * filters).reshape((pixels, filters)), filters)


@helper
def _top(matrix: Matrix, rows: int) -> Matrix:
    return Matrix(matrix.values, matrix.rows[:rows], matrix.columns)


@helper
def _patches(layout: Layout, images: np.ndarray, start: int, room: np.ndarray) -> Matrix:
    """One chunk's patches, a row each."""
    windows = layout.windows[start : start + layout.chunk]
    for corner in range(len(layout.corners)):
        starts, shift = room[corner * len(windows) :], layout.corners[corner]
        for i in range(len(windows)):
            starts[i] = windows[i] + shift
    return Matrix(images, room[: len(layout.corners) * len(windows)], layout.patch)


@routine
def _floored(value: float, floor: float) -> float:
    return floor if value < floor else value  # unlike `max`, this keeps a NaN, so that divergence shows


@routine
def _activate(maps: np.ndarray, layer: Layer) -> None:
    bias = layer.bias
    for start in range(0, len(maps), len(bias)):
        part = maps[start : start + len(bias)]
        for i in range(len(part)):
            part[i] = _floored(part[i] + bias[i], layer.floor)


@routine
def _activate_and_pool(maps: np.ndarray, layer: Layer, pool: int, output: np.ndarray, routes: np.ndarray) -> None:
    """Each output's route has one bit for each corner of its window, set if a gradient will flow back there."""
    size, bias, floor = len(output), layer.bias, layer.floor
    first, second, third, fourth = maps, maps[size:], maps[2 * size :], maps[3 * size :]
    if pool == NO_POOL:
        for i in range(size):
            value = first[i] + bias[i]
            output[i], routes[i] = _floored(value, floor), value > floor
    elif pool == MAX_POOL:
        for i in range(size):
            a, b, c, d = first[i], second[i], third[i], fourth[i]
            upper, lower = _floored(a, b), _floored(c, d)
            winner = (2 if b > a else 1) if upper >= lower else (8 if d > c else 4)  # of equals the first, as in XLA
            value = _floored(upper, lower) + bias[i]
            output[i], routes[i] = _floored(value, floor), winner if value > floor else 0
    else:
        for i in range(size):
            a, b, c, d = first[i] + bias[i], second[i] + bias[i], third[i] + bias[i], fourth[i] + bias[i]
            total = _floored(a, floor) + _floored(b, floor) + _floored(c, floor) + _floored(d, floor)
            output[i] = total * np.float32(0.25)
            routes[i] = (a > floor) | (b > floor) << 1 | (c > floor) << 2 | (d > floor) << 3


@kernel
def forward(
    layout: Layout, images: np.ndarray, first: Layer, last: Layer, output: np.ndarray, routes: np.ndarray
) -> None:
    hidden, maps = _chunk_of_maps(layout, first), _chunk_of_maps(layout, last)
    first_kernel, last_kernel = _matrix(first.kernel, len(hidden.columns)), _matrix(last.kernel, len(maps.columns))
    room, filters = np.empty(len(maps.rows), np.int64), len(maps.columns)
    for start in range(0, len(layout.windows), layout.chunk):
        inputs = _patches(layout, images, start, room)
        if layout.has_two_layers:
            multiply(hidden, inputs, first_kernel, False)
            _activate(hidden.values, first)
            inputs = _top(hidden, len(inputs.rows))
        multiply(maps, inputs, last_kernel, False)
        part = slice(start * filters, (start + layout.chunk) * filters)
        _activate_and_pool(maps.values, last, layout.pool, output[part], routes[part])


@routine
def _unpool(gradient: np.ndarray, routes: np.ndarray, layout: Layout, for_maps: np.ndarray, for_last: Layer) -> None:
    share, for_bias = np.float32(0.25 if layout.pool == MEAN_POOL else 1), for_last.bias
    for corner in range(len(layout.corners)):
        target, bit = for_maps[corner * len(gradient) :], np.uint8(1 << corner)
        for i in range(len(gradient)):
            value = gradient[i] * share
            target[i] = value = value if routes[i] & bit else np.float32(0)
            for_bias[i] += value


@routine
def _through_activation(for_maps: np.ndarray, maps: np.ndarray, layer: Layer, for_layer: Layer) -> None:
    for_bias = for_layer.bias
    for start in range(0, len(for_maps), len(for_bias)):
        part, activations = for_maps[start : start + len(for_bias)], maps[start:]
        for i in range(len(part)):
            value = part[i]
            part[i] = value = value if activations[i] > layer.floor else np.float32(0)
            for_bias[i] += value


@kernel
def backward(
    layout: Layout,
    images: np.ndarray,
    first: Layer,
    last: Layer,
    gradient: np.ndarray,
    routes: np.ndarray,
    for_images: np.ndarray,
    for_first: Layer,
    for_last: Layer,
) -> None:
    """Adds to the gradients `for_...`. `for_images` is empty if nothing needs it."""
    hidden, for_maps = _chunk_of_maps(layout, first), _chunk_of_maps(layout, last)
    for_hidden = _chunk_of_maps(layout, first) if layout.has_two_layers else for_maps
    width, filters, row_length = len(hidden.columns), len(for_maps.columns), len(layout.patch) // len(first.by_filter)
    first_kernel, last_by_filter = _matrix(first.kernel, width), _matrix(last.by_filter[0], width)
    first_by_filter = _matrix(first.by_filter[0], row_length)
    for_first_kernel, for_last_kernel = _matrix(for_first.kernel, width), _matrix(for_last.kernel, filters)
    room = np.empty(len(hidden.rows), np.int64)
    for start in range(0, len(layout.windows), layout.chunk):
        patches = _patches(layout, images, start, room)
        pixels, part = len(patches.rows), slice(start * filters, (start + layout.chunk) * filters)
        _unpool(gradient[part], routes[part], layout, for_maps.values, for_last)
        if layout.has_two_layers:  # computing the hidden maps again costs less than fetching them from memory
            multiply(hidden, patches, first_kernel, False)
            _activate(hidden.values, first)
            multiply(for_last_kernel, transposed(_top(hidden, pixels)), for_maps, True)
            multiply(for_hidden, _top(for_maps, pixels), last_by_filter, False)
            _through_activation(for_hidden.values[: pixels * width], hidden.values, first, for_first)
        multiply(for_first_kernel, transposed(patches), for_hidden, True)
        for row in range(len(layout.kernel_rows) if len(for_images) else 0):
            for_rows = Matrix(for_images[layout.kernel_rows[row] :], patches.rows, first_by_filter.columns)
            weights = Matrix(first.by_filter[row].reshape(-1), first_by_filter.rows, first_by_filter.columns)
            multiply(for_rows, _top(for_hidden, pixels), weights, True)


@helper
def _room_for_sparse(rows: int, longest: int) -> Sparse:
    shape = (rows, longest + 1)  # an odd length keeps the rows from crowding into the same places of the cache
    return Sparse(np.empty(shape, np.float32), np.empty(shape, np.uint32), np.zeros(rows, np.uint32))


@routine
def _list_winners(
    gradient: np.ndarray, routes: np.ndarray, by_pixel: Sparse, by_filter: Sparse, for_layer: Layer
) -> None:
    """Write the gradient of the unpooled maps as a sparse matrix, and as its transpose."""
    by_pixel.counts.fill(0)
    by_filter.counts.fill(0)
    windows, filters = gradient.shape
    for window in range(windows):
        for number in range(filters):
            value, route = gradient[window, number], routes[window, number]
            pixel = np.uint32(CORNER_OF_BIT[route] * windows + window)
            # Always written, and counted only if it has a route: a branch here would be mispredicted.
            place = by_pixel.counts[pixel]
            by_pixel.values[pixel, place], by_pixel.columns[pixel, place] = value, number
            by_pixel.counts[pixel] = place + (route != 0)
            place = by_filter.counts[number]
            by_filter.values[number, place], by_filter.columns[number, place] = value, pixel
            by_filter.counts[number] = place + (route != 0)
        for number in range(filters):
            value = gradient[window, number]
            for_layer.bias[number] += value if routes[window, number] else np.float32(0)


@kernel
def backward_through_winners(
    layout: Layout,
    images: np.ndarray,
    layer: Layer,
    gradient: np.ndarray,
    routes: np.ndarray,
    for_images: np.ndarray,
    for_layer: Layer,
) -> None:
    """The same for one layer and a max pool, where at most a quarter of the maps has a gradient."""
    filters, room = len(layer.bias) // layout.chunk, np.empty(4 * layout.chunk, np.int64)
    by_pixel, by_filter = _room_for_sparse(len(room), filters), _room_for_sparse(filters, layout.chunk)
    _, filter_rows, columns = _matrix(layer.by_filter[0], len(layout.patch) // len(layout.kernel_rows))
    gradient, routes = gradient.reshape((-1, filters)), routes.reshape((-1, filters))
    for start in range(0, len(layout.windows), layout.chunk):
        pixel_rows, part = _patches(layout, images, start, room).rows, slice(start, start + layout.chunk)
        _list_winners(gradient[part], routes[part], by_pixel, by_filter, for_layer)
        for row, shift in enumerate(layout.kernel_rows):
            for_weights = Matrix(for_layer.by_filter[row].reshape(-1), filter_rows, columns)
            add_sparse_product(for_weights, by_filter, Matrix(images[shift:], pixel_rows, columns))
            if len(for_images):
                weights = Matrix(layer.by_filter[row].reshape(-1), filter_rows, columns)
                add_sparse_product(Matrix(for_images[shift:], pixel_rows, columns), by_pixel, weights)
