"""A 3x3 convolution in a quarter of the multiplications: Lavin and Gray's F(4x4, 3x3), from Winograd's filters.

Each 6x6 tile of the input, and each kernel, becomes 36 numbers. Their 36 products give a 4x4 tile of the output.
The three transforms cost time too, so this pays only with many channels, and many tiles to share each kernel.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

TILE = 4
FEWEST_CHANNELS, FEWEST_TILES, SHORTEST_SIDE = 128, 64, 7

# The paper's B', G and A' work along one axis. A Kronecker product does rows and columns at once.
_INPUT, _KERNEL, _OUTPUT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (
        np.array(
            [
                [4, 0, -5, 0, 1, 0],
                [0, -4, -4, 1, 1, 0],
                [0, 4, -4, -1, 1, 0],
                [0, -2, -1, 2, 1, 0],
                [0, 2, -1, -2, 1, 0],
                [0, 4, 0, -5, 0, 1],
            ]
        ),
        np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
        np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]),
    )
)


def pays(x: Array, kernel: Array) -> bool:
    images, rows, columns, _ = x.shape
    is_wide = kernel.shape[:2] == (3, 3) and min(kernel.shape[2:]) >= FEWEST_CHANNELS
    return is_wide and min(rows, columns) >= SHORTEST_SIDE and images * _count(rows) * _count(columns) >= FEWEST_TILES


def convolve(x: Array, kernel: Array) -> tuple[Array, Array]:
    """The convolution, padded to keep the size; and the transformed tiles, which `kernel_gradient` needs."""
    images, rows, columns, channels = x.shape
    down, across = _count(rows), _count(columns)
    x = jnp.pad(x, [(0, 0), (1, TILE * down + 3 - rows), (1, TILE * across + 3 - columns), (0, 0)])
    x = x.reshape(images, down + 1, TILE, across + 1, TILE, channels)
    places = [divmod(at, TILE) for at in range(TILE + 2)]
    shifted = [x[:, top : top + down, i, left : left + across, j] for top, i in places for left, j in places]
    tiles = _transform(_INPUT, jnp.stack(shifted)).reshape(len(shifted), -1, channels)
    y = _transform(_OUTPUT, tiles @ _transform(_KERNEL, kernel.reshape(9, channels, -1)))
    y = y.reshape(TILE, TILE, images, down, across, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(images, TILE * down, TILE * across, -1)[:, :rows, :columns], tiles


def kernel_gradient(tiles: Array, slope: Array) -> Array:
    images, rows, columns, filters = slope.shape
    slope = jnp.pad(slope, [(0, 0), (0, -rows % TILE), (0, -columns % TILE), (0, 0)])
    slope = slope.reshape(images, _count(rows), TILE, _count(columns), TILE, filters).transpose(2, 4, 0, 1, 3, 5)
    for_products = _transform(_OUTPUT.T, slope.reshape(TILE**2, -1, filters))
    return _transform(_KERNEL.T, jnp.einsum("ptc,ptf->pcf", tiles, for_products)).reshape(3, 3, -1, filters)


def _count(side: int) -> int:
    return -(-side // TILE)


def _transform(matrix: np.ndarray, x: Array) -> Array:
    return jnp.matmul(matrix, x.reshape(len(x), -1)).reshape(len(matrix), *x.shape[1:])
