"""Small array routines that several solvers share."""

from __future__ import annotations

import numpy as np

from numeric.inputs import Array

BLOCK_ENTRIES = 2**15  # a quarter of a megabyte: a few such blocks stay in a core's cache


def make_slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def split_row_blocks(row_count: int, column_count: int, min_rows: int = 16) -> list[slice]:
    return make_slices(row_count, max(min_rows, BLOCK_ENTRIES // max(column_count, 1)))


def compute_column_exponents(array: Array, axis: int | None = 0) -> Array:
    """For each column, the least e with |entry| < 2^e. Scaling by 2^-e is exact."""
    return np.frexp(np.maximum(array.max(axis=axis), -array.min(axis=axis)))[1]


def sample_rows(X: Array) -> Array:
    """A few dozen rows spread evenly over X. The odd step avoids common periods in the data."""
    return X[:: len(X) // 32 | 1]


def find_constant_columns(X: Array) -> list[int]:
    candidates = np.flatnonzero((sample_rows(X) == X[-1]).all(axis=0))
    return [int(j) for j in candidates if (X[:, j] == X[0, j]).all()]


def compute_rms(values: Array) -> float:
    """The root mean square, without overflow or underflow."""
    largest = np.abs(values).max()
    return float(largest and largest * np.linalg.norm(values / largest) / values.size**0.5)
