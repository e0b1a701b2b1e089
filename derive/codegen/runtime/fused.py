"""Runs a compiled kernel over tiles of rows, on all cores."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np

_TILE_ENTRIES = 1 << 15
_TILE_PRODUCTS = 1 << 18  # multiply-adds; above this, BLAS would start threads of its own
_ENTRIES_PER_THREAD = 1 << 18  # below this, waking a thread costs more than it saves
_compile_kernel = numba.njit(fastmath={"contract"}, error_model="numpy", nogil=True)
_compile_inline = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)
_compile_reassociated = numba.njit(
    fastmath={"reassoc", "contract"}, error_model="numpy", nogil=True
)


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads.

    Numba's own threading layers abort the process after a fork, or on concurrent calls.
    """
    return ThreadPoolExecutor(os.cpu_count())


def _fuse_rows(tile: Any) -> Any:
    """Turn `tile(start, stop, sums, *arguments)` into a function that covers all the rows."""
    tile = _compile_kernel(tile)

    @_compile_kernel
    def run_parts(first: int, last: int, step: int, sums: Any, *arguments: Any) -> None:
        count, parts = len(arguments[0]), len(sums)
        for part in range(first, last):
            stop = count * (part + 1) // parts
            for start in range(count * part // parts, stop, step):
                tile(start, min(start + step, stop), sums[part], *arguments)

    def run_kernel(length: int, width: int, products: int, *arguments: Any) -> Any:
        """Return `length` sums. A row has `width` entries and takes `products` multiply-adds."""
        count, dtype = len(arguments[0]), arguments[0].dtype
        part_limit = count * (width + 16) // max(1 << 15, 64 * length)
        if count <= 512 and part_limit < 2:
            sums = np.zeros(length, dtype)
            tile(0, count, sums, *arguments)
            return sums
        step = max(8, min(_TILE_ENTRIES // (width + 4), _TILE_PRODUCTS // (products + 1)) // 8 * 8)
        # The parts depend on the sizes alone, so the result does not depend on the threads.
        parts = min(64, 1 << max(0, part_limit.bit_length() - 1))
        sums = np.zeros((parts, length + 8), dtype)  # padded, so that no cache line is shared
        thread_count = max(1, min(parts, count * (width + 16) // _ENTRIES_PER_THREAD))
        if thread_count > 1:
            thread_count = min(thread_count, numba.get_num_threads())
        bounds = [parts * index // thread_count for index in range(thread_count + 1)]
        futures = [
            _get_thread_pool(os.getpid()).submit(run_parts, first, last, step, sums, *arguments)
            for first, last in pairwise(bounds[1:])
        ]
        run_parts(0, bounds[1], step, sums, *arguments)
        for future in futures:
            future.result()
        return np.add.reduce(sums[:, :length])

    return run_kernel


@numba.njit(fastmath={"reassoc"}, forceinline=True)
def _add_reassociated(total: float, term: float) -> float:
    """An addition that may be reordered, which lets a sum use vector instructions."""
    return total + term


@_compile_reassociated
def _multiply_vector(matrix: Any, vector: Any) -> Any:
    """matrix @ vector, four rows at a time. On a tile, faster than BLAS except for short rows."""
    count, width = matrix.shape
    if width < 8 and count > 256:
        return matrix @ vector
    result = np.zeros(count, matrix.dtype)
    for group in range(count // 4):
        i = 4 * group
        a = b = c = d = result[i]
        for j in range(width):
            a += matrix[i, j] * vector[j]
            b += matrix[i + 1, j] * vector[j]
            c += matrix[i + 2, j] * vector[j]
            d += matrix[i + 3, j] * vector[j]
        result[i], result[i + 1], result[i + 2], result[i + 3] = a, b, c, d
    for i in range(count - count % 4, count):
        for j in range(width):
            result[i] += matrix[i, j] * vector[j]
    return result


@_compile_reassociated
def _multiply_transposed(matrix: Any, vector: Any) -> Any:
    """matrix.T @ vector, four rows at a time."""
    count, width = matrix.shape
    if width < 8 and count > 256:
        return matrix.T @ vector
    result = np.zeros(width, matrix.dtype)
    for group in range(count // 4):
        i = 4 * group
        a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for j in range(width):
            first = a * matrix[i, j] + b * matrix[i + 1, j]
            result[j] += first + c * matrix[i + 2, j] + d * matrix[i + 3, j]
    for i in range(count - count % 4, count):
        for j in range(width):
            result[j] += vector[i] * matrix[i, j]
    return result


@_compile_kernel
def _add_at(sums: Any, offset: int, values: Any) -> None:
    target = sums[offset:]
    for i in range(len(values)):
        target[i] += values[i]


@_compile_kernel
def _copy_transposed(matrix: Any) -> Any:
    """Return a contiguous copy of the transpose, so that loops over columns have unit stride."""
    result = np.empty((matrix.shape[1], matrix.shape[0]), matrix.dtype)
    for j in range(matrix.shape[1]):
        for i in range(matrix.shape[0]):
            result[j, i] = matrix[i, j]
    return result
