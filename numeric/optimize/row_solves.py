"""Half a sweep of alternating least squares: a ridge regression for every row, in batches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from numeric.inputs import Array

_BATCH_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows with similar rating counts, padded to one length with the column index −1."""

    row_indices: Array
    column_indices: Array
    targets: Array  # √w · r
    sqrt_weights: Array | None  # √w

    def solve_rows(
        self, fixed_factor: Array, ridge: float, compute_error: bool
    ) -> tuple[Array, float]:
        """Each row's solution and, if `compute_error`, the sum of squared residuals.

        `fixed_factor` ends with a row of zeros, for the padding.
        """
        A, b = fixed_factor.take(self.column_indices, axis=0, mode="wrap"), self.targets[:, :, None]
        if self.sqrt_weights is not None:
            A *= self.sqrt_weights[:, :, None]
        solutions = _solve_ridge_stack(A, b, ridge)
        errors = (A @ solutions - b).ravel() if compute_error else np.zeros(0)
        return solutions[:, :, 0], np.einsum("i,i", errors, errors)


def _solve_ridge_stack(A: Array, b: Array, ridge: float) -> Array:
    """(AᵀA + ridge I)⁻¹Aᵀb for a stack of problems, through the smaller of AᵀA and AAᵀ."""
    is_wide = A.shape[1] < A.shape[2]
    gram = A @ A.mT if is_wide else A.mT @ A
    diagonal = np.einsum("bii->bi", gram)
    if not ridge > 1e-9 * diagonal.max():
        return _solve_by_svd(A, b, ridge)
    diagonal += ridge
    return A.mT @ np.linalg.solve(gram, b) if is_wide else np.linalg.solve(gram, A.mT @ b)


def _solve_by_svd(A: Array, b: Array, ridge: float) -> Array:
    """The minimum-norm solution, as the equations may be singular if `ridge` is negligible."""
    left, values, right = np.linalg.svd(A, full_matrices=False)
    is_nonzero = values > 1e-13 * values[:, :1]
    filter_factors = np.divide(
        values, values**2 + ridge, out=np.zeros_like(values), where=is_nonzero
    )
    return right.mT @ (filter_factors[:, :, None] * (left.mT @ b))


def build_batches(
    row_indices: Array, column_indices: Array, values: Array, weights: Array | None, rank: int
) -> list[Batch]:
    """Group the ratings by row. Rows are numbered from 0, and each has a rating."""
    # Building a sparse matrix is a counting sort.
    positions = np.arange(len(row_indices), dtype=np.min_scalar_type(-len(row_indices)))
    grouped = scipy.sparse.csr_array((np.ones(len(row_indices), bool), (row_indices, positions)))
    order, starts, counts = grouped.indices, grouped.indptr, np.diff(grouped.indptr)
    by_count = np.argsort(counts, kind="stable")
    sorted_counts = counts[by_count]
    result, first = [], 0
    while first < len(counts):
        max_count = int(sorted_counts[first] * 1.1)
        max_batch_size = max(1, _BATCH_ENTRIES // (rank * max_count))
        last = min(
            first + max_batch_size, int(np.searchsorted(sorted_counts, max_count, side="right"))
        )
        batch_rows, slots = by_count[first:last], np.arange(sorted_counts[last - 1])
        is_rating = slots < counts[batch_rows, None]
        entry_indices = order.take(starts[batch_rows, None] + slots, mode="clip").astype(np.intp)
        sqrt_weights = None if weights is None else np.sqrt(weights[entry_indices])
        targets = values[entry_indices] * (
            is_rating if sqrt_weights is None else is_rating * sqrt_weights
        )
        padded = np.where(is_rating, column_indices[entry_indices], np.intp(-1))
        result.append(Batch(batch_rows, padded, targets, sqrt_weights))
        first = last
    return result
