"""Two matrix products, a dense and a sparse one. All the arithmetic of a convolution and its gradients is in them.

Both work on whole vectors, so they read and write up to 15 floats past the end of a row. Callers leave room for that.
"""

from typing import Any, NamedTuple

import numpy as np

from btlib.cpu.vectors import HAS_AVX512, LANES, helper, load, multiply_add, routine, store, zeros

ROWS_IN_A_TILE = 6
DEPTH = 128  # rows of the right matrix that are used at a time, so that they stay in the fastest cache


class Matrix(NamedTuple):
    """Element (i, j) is values[rows[i] + columns[j]]. So an image's patches are a matrix, with nothing copied."""

    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


class Sparse(NamedTuple):
    """Row i has counts[i] elements. Its element k is values[i, k], and stands in the column columns[i, k]."""

    values: np.ndarray
    columns: np.ndarray
    counts: np.ndarray


@helper
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.values, matrix.columns, matrix.rows)


@routine
def _multiply_strip(result: Matrix, left: Matrix, right: Matrix, column: int, add: bool, zero: Any) -> None:
    """The columns of the result that one vector holds, six rows at a time. Their sums stay in registers."""
    last = len(left.rows) - 1
    for start in range(0, len(left.columns), DEPTH):
        left_columns, right_rows = left.columns[start : start + DEPTH], right.rows[start:]
        for row in range(0, last + 1, ROWS_IN_A_TILE):
            # Rows past the last are computed as copies of it, and not stored.
            a, b, c = left.rows[row], left.rows[min(row + 1, last)], left.rows[min(row + 2, last)]
            d, e, f = left.rows[min(row + 3, last)], left.rows[min(row + 4, last)], left.rows[min(row + 5, last)]
            sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = zero
            for k in range(len(left_columns)):
                vector, step = load(right.values, right_rows[k], column, zero), left_columns[k]
                sum_a = multiply_add(left.values, a, step, vector, sum_a)
                sum_b = multiply_add(left.values, b, step, vector, sum_b)
                sum_c = multiply_add(left.values, c, step, vector, sum_c)
                sum_d = multiply_add(left.values, d, step, vector, sum_d)
                sum_e = multiply_add(left.values, e, step, vector, sum_e)
                sum_f = multiply_add(left.values, f, step, vector, sum_f)
            sums = (sum_a, sum_b, sum_c, sum_d, sum_e, sum_f)
            for i in range(ROWS_IN_A_TILE):
                if row + i <= last:
                    store(result.values, result.rows[row + i], column, sums[i], add or start > 0)


@routine
def multiply(result: Matrix, left: Matrix, right: Matrix, add: bool) -> None:
    """result = left @ right, or with `add`, +=. The columns of `result` and `right` must lie side by side."""
    # From right to left, so that what runs over the end of a row is overwritten by the next row.
    end = -(-len(result.columns) // LANES) * LANES
    while end > 0:
        if HAS_AVX512 and end >= 64 and end != 80:  # only AVX-512 has the registers for wider tiles
            _multiply_strip(result, left, right, end := end - 64, add, zeros(64))
        elif HAS_AVX512 and end >= 48:
            _multiply_strip(result, left, right, end := end - 48, add, zeros(48))
        elif HAS_AVX512 and end >= 32:
            _multiply_strip(result, left, right, end := end - 32, add, zeros(32))
        else:
            _multiply_strip(result, left, right, end := end - 16, add, zeros(16))


@routine
def _add_sparse_strip(result: Matrix, left: Sparse, right: Matrix, column: int, zero: Any) -> None:
    for row in range(len(result.rows)):
        total = zero
        for k in range(left.counts[row]):
            vector = load(right.values, right.rows[left.columns[row, k]], column, zero)
            total = multiply_add(left.values, row * left.values.shape[1], k, vector, total)
        store(result.values, result.rows[row], column, total, True)


@routine
def add_sparse_product(result: Matrix, left: Sparse, right: Matrix) -> None:
    """result += left @ right."""
    end = -(-len(result.columns) // LANES) * LANES
    while end > 0:
        if end >= 96 and end != 128:
            _add_sparse_strip(result, left, right, end := end - 96, zeros(96))
        elif end >= 64:
            _add_sparse_strip(result, left, right, end := end - 64, zeros(64))
        elif end >= 48:
            _add_sparse_strip(result, left, right, end := end - 48, zeros(48))
        else:
            _add_sparse_strip(result, left, right, end := end - 16, zeros(16))
