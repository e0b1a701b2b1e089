"""Reductions over the rows of the data, in cache-sized blocks."""

from typing import Any

import numpy as np

_BLOCK_ENTRIES = 1 << 16
_MIN_BLOCK_ROWS = 32


def _reduce_row_blocks(function: Any, *arrays: Any, width: int = 0, stacked: int = 0) -> Any:
    """Evaluate `function(*arrays)` on blocks of rows, so that its temporaries stay in the cache.

    The temporaries have `width` entries for each row, besides vectors.
    The results are summed, except the last `stacked`, which are concatenated.
    """
    row_count = arrays[0].shape[0]
    step = max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES // (width + 8))
    if row_count < 2 * step or not all(isinstance(array, np.ndarray) for array in arrays):
        return function(*arrays)
    results: list[Any] = []
    for start in range(0, row_count, step):
        rows = slice(start, start + step)
        parts = function(*(array[rows] for array in arrays))
        parts = parts if isinstance(parts, tuple) else (parts,)
        sum_count = len(parts) - stacked
        if not results:
            results += [np.zeros_like(part) for part in parts[:sum_count]]
            results += [
                np.empty((row_count, *part.shape[1:]), part.dtype) for part in parts[sum_count:]
            ]
        for total, part in zip(results[:sum_count], parts, strict=False):
            total += part
        for stack, part in zip(results[sum_count:], parts[sum_count:], strict=True):
            stack[rows] = part
    return [each[()] for each in results] if len(results) > 1 else results[0][()]


def _gram(X: Any, weights: Any = None) -> Any:
    """Return X'*diag(weights)*X. As B'*B it takes half the flops, and is exactly symmetric."""
    if not isinstance(X, np.ndarray):
        return (X.T @ (X if weights is None else X.multiply(weights[:, None]))).toarray()
    if weights is None:
        return X.T @ X

    def compute_block(X: Any, weights: Any) -> Any:
        if weights.size and weights.min() >= 0:
            scaled = X * np.sqrt(weights)[:, None]
            return scaled.T @ scaled
        product = X.T @ (X * weights[:, None])
        return (product + product.T) / 2

    # A block needs enough rows that summing the n x n results is cheap relative to the products.
    return _reduce_row_blocks(compute_block, X, weights, width=min(X.shape[1] // 4, 56))
