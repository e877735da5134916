"""Convolutions and pools in the forms that XLA runs quickly on a CPU.

Its matrix product and its forward convolution come near the processor's limit. The gradients that it derives
for convolutions and pools are five to ten times slower, so they are written out here in terms of those two.
Maps are (images, rows, columns, channels), unless a name says that the channels come first.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from btlib.models import winograd

Sides = tuple[int, int]


def _forward(x: Array, kernel: Array, padding: Sides = (0, 0), stride: int = 1) -> Array:
    margins = [(side, side) for side in padding]
    return lax.conv_general_dilated(x, kernel, (stride, stride), margins, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def convolve(x: Array, kernel: Array, stride: int, padding: Sides) -> Array:
    """What `nnx.Conv` computes, without its bias. On a GPU, it is left to the card's own library."""
    if jax.default_backend() != "cpu":
        return _forward(x, kernel, padding, stride)
    if x.shape[-1] == 1:  # too few channels for XLA's convolution
        patches = _patches(x[..., 0], kernel.shape[:2], stride, padding)
        product = patches.reshape(len(patches), -1).T @ kernel.reshape(len(patches), -1)
        return product.reshape(*patches.shape[1:], -1)
    if kernel.shape[:2] == (1, 1):
        return _pad(x, padding)[:, ::stride, ::stride] @ kernel[0, 0]
    if x.shape[1] < max(kernel.shape[:2]):  # XLA's convolution crawls once a map is smaller than its kernel
        patches = _patches(jnp.moveaxis(x, -1, 1), kernel.shape[:2], stride, padding).transpose(1, 3, 4, 0, 2)
        return patches.reshape(*patches.shape[:3], -1) @ kernel.reshape(-1, kernel.shape[-1])
    if stride == 1 and padding == (1, 1) and winograd.pays(x, kernel):
        return _convolve_in_tiles(x, kernel)
    return _convolve(x, kernel, stride, padding)


def convolve_channels_first(x: Array, kernel: Array, stride: int, padding: Sides) -> Array:
    """One matrix product over shifted copies. With few channels this is quicker, as the long axis comes last."""
    patches = _patches(x, kernel.shape[:2], stride, padding)
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return (matrix.T @ patches.reshape(len(matrix), -1)).reshape(-1, *patches.shape[-3:])


def _pad(x: Array, padding: Sides) -> Array:
    return jnp.pad(x, [(0, 0), *((side, side) for side in padding), (0, 0)])


def _patches(x: Array, window: tuple[int, ...], stride: int, padding: Sides) -> Array:
    """A copy of x (..., rows, columns) for each cell of the window, shifted by that cell's place."""
    x = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(side, side) for side in padding])
    rows, columns = x.shape[-2] - window[0] + 1, x.shape[-1] - window[1] + 1
    return jnp.stack([x[..., i : i + rows : stride, j : j + columns : stride] for i, j in np.ndindex(window)])


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _convolve(x: Array, kernel: Array, stride: int, padding: Sides) -> Array:
    return _forward(x, kernel, padding, stride)


def _convolve_backward(stride: int, padding: Sides, saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    x, kernel = saved
    if stride > 1:
        return jax.vjp(partial(_unstrided, stride=stride, padding=padding), x, kernel)[1](slope)
    margins = (len(kernel) - 1 - padding[0], kernel.shape[1] - 1 - padding[1])
    for_x = _forward(slope, _swap(kernel[::-1, ::-1], 2, 3), margins)
    # With images and channels swapped, the slope is a kernel, and the result is the real kernel's gradient.
    return for_x, _forward(_swap(_pad(x, padding), 0, 3), slope.transpose(1, 2, 0, 3)).transpose(1, 2, 0, 3)


def _swap(x: Array, *axes: int) -> Array:
    """Only a branch keeps XLA from fusing earlier work into a swap of axes, where it would run unvectorised."""
    first = x[0, 0, 0, 0]
    return lax.cond(jnp.isnan(first), lambda: jnp.full_like(x, first).swapaxes(*axes), lambda: x.swapaxes(*axes))


_convolve.defvjp(lambda x, kernel, *rest: (_convolve(x, kernel, *rest), (x, kernel)), _convolve_backward)


@jax.custom_vjp
def _convolve_in_tiles(x: Array, kernel: Array) -> Array:
    return winograd.convolve(x, kernel)[0]


def _tiles_forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    y, tiles = winograd.convolve(x, kernel)
    return y, (tiles, kernel)


def _tiles_backward(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    tiles, kernel = saved
    return _convolve_in_tiles(slope, _swap(kernel[::-1, ::-1], 2, 3)), winograd.kernel_gradient(tiles, slope)


_convolve_in_tiles.defvjp(_tiles_forward, _tiles_backward)


def _unstrided(x: Array, kernel: Array, stride: int, padding: Sides) -> Array:
    """A strided convolution as a plain one, with each stride x stride cell of both arrays folded into the channels."""

    def fold(x: Array, rows: int, columns: int) -> Array:
        margins = [(0, 0, 0), (0, rows * stride - x.shape[1], 0), (0, columns * stride - x.shape[2], 0), (0, 0, 0)]
        cells = lax.pad(x, jnp.zeros((), x.dtype), margins).reshape(len(x), rows, stride, columns, -1)
        return cells.swapaxes(2, 3).reshape(len(x), rows, columns, -1)

    x = _pad(x, padding)
    window = [-(-side // stride) for side in kernel.shape[:2]]
    sides = [(x.shape[1 + axis] - kernel.shape[axis]) // stride + window[axis] for axis in (0, 1)]
    return _convolve(fold(x, *sides), jnp.moveaxis(fold(jnp.moveaxis(kernel, 3, 0), *window), 0, 3), 1, (0, 0))


def pool(x: Array, is_max: bool) -> Array:
    """The largest or the mean of each 2x2 window. Of equal values the first wins, as in Flax."""
    images, rows, columns, channels = len(x), x.shape[1] // 2, x.shape[2] // 2, x.shape[3]
    windows = x[:, : 2 * rows, : 2 * columns].reshape(images * rows, 2, columns, 2, channels)

    def forward(windows: Array) -> tuple[Array, Array | None]:
        a, b, c, d = (windows[:, i, :, j] for i, j in np.ndindex(2, 2))
        if not is_max:
            return (a + b + c + d) / 4, None
        upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
        winner = jnp.where(upper >= lower, jnp.where(a >= b, 0.0, 1.0), jnp.where(c >= d, 2.0, 3.0))
        return jnp.maximum(upper, lower), winner

    def backward(winner: Array | None, slope: Array) -> tuple[Array]:
        slope = slope[:, None, :, None]
        if winner is None:
            return (jnp.broadcast_to(slope / 4, windows.shape),)
        return (jnp.where(winner[:, None, :, None] == np.arange(4).reshape(2, 1, 2, 1), slope, 0),)

    shrink = jax.custom_vjp(lambda windows: forward(windows)[0])
    shrink.defvjp(forward, backward)
    return shrink(windows).reshape(images, rows, columns, channels)


def max_pool(x: Array, window: int, stride: int, padding: Sides) -> Array:
    """Any other max pool, one axis at a time. `padding` is what comes before and after, on both axes."""
    for axis in (1, 2):
        side = (x.shape[axis] + sum(padding) - window) // stride + 1
        cells = side + (window - 1) // stride
        margins = [(0, 0, 0)] * 4
        margins[axis] = (padding[0], cells * stride - x.shape[axis] - padding[0], 0)
        x = lax.pad(x, jnp.array(-jnp.inf, x.dtype), margins)
        phases = jnp.unstack(x.reshape(*x.shape[:axis], cells, stride, *x.shape[axis + 1 :]), axis=axis + 1)
        values = [
            lax.slice_in_dim(phases[at % stride], at // stride, at // stride + side, axis=axis) for at in range(window)
        ]
        x = reduce(lambda first, second: jnp.where(first >= second, first, second), values)
    return x


def average_pool_channels_first(x: Array) -> Array:
    """Neighbouring columns are averaged by a small matrix product, since XLA does not vectorise interleaving."""
    rows, columns = x.shape[2] // 2, x.shape[3] // 2
    pairs = x[..., : 2 * rows, : 2 * columns].reshape(-1, 2, 2 * columns)
    add_rows = jax.custom_vjp(lambda pairs: pairs[:, 0] + pairs[:, 1])
    add_rows.defvjp(
        lambda pairs: (add_rows(pairs), None), lambda _, slope: (jnp.broadcast_to(slope[:, None], pairs.shape),)
    )
    width = min(width for width in range(min(14, columns), columns + 1) if columns % width == 0)
    means = np.repeat(np.eye(width, dtype=np.float32), 2, axis=0) / 4
    return (add_rows(pairs).reshape(-1, 2 * width) @ means).reshape(*x.shape[:2], rows, columns)
