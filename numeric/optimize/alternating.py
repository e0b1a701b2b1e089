"""Alternating least squares on the observed entries of a matrix."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import scipy

from numeric.inputs import Array
from numeric.optimize.ratings import Ratings
from numeric.optimize.row_solves import Batch, build_batches


class AlternatingSolver:
    """The factors of the rows and columns that have ratings."""

    def __init__(
        self,
        ratings: Ratings,
        rank: int,
        generator: np.random.Generator,
        map_tasks: Any,
    ) -> None:
        self.map_tasks, self.shape = map_tasks, ratings.shape
        self.sum_of_squares = ratings.compute_sum_of_squares()
        self.used_rows, rows = renumber_indices(ratings.rows)
        self.used_columns, columns = renumber_indices(ratings.columns)
        tasks = (
            partial(build_batches, rows, columns, ratings.values, ratings.weights, rank),
            partial(build_batches, columns, rows, ratings.values, ratings.weights, rank),
            partial(_initialize_factor, rows, columns, ratings, rank, generator),
        )
        self.by_row, self.by_column, self.initial_V = map_tasks(operator.call, tasks)
        self.U, self.V = np.zeros((len(self.used_rows), rank)), self.initial_V

    def restart_from(self, V: Array) -> None:
        """Start from `V`, perturbed because a sweep cannot restore a rank that `V` has lost."""
        perturbation = self.initial_V
        if V.any():
            perturbation = perturbation * (0.03 * np.abs(V).max() / np.abs(perturbation).max())
        self.V = V + perturbation

    def reduce_loss(self, ridge: float, max_sweeps: int, tolerance: float) -> None:
        """Sweep until the relative decrease is below `tolerance`, without testing optimality."""
        previous = np.inf
        for _ in range(max_sweeps):
            self.U, self.V, loss = self._compute_sweep(ridge)
            if previous - loss <= tolerance * loss or loss <= 1e-24 * self.sum_of_squares:
                return
            previous = loss

    def minimize_loss(
        self, ridge: float, sweeps: Iterable[int], tolerance: float
    ) -> tuple[list[float], bool]:
        """Sweep until the factors are at a local minimum; return (history, converged)."""
        history: list[float] = []
        singular_values = np.zeros(self.V.shape[1])
        for _ in sweeps:
            U, V, loss = self._compute_sweep(ridge)
            if history and loss > history[-1]:  # only rounding errors can increase the loss
                if loss - history[-1] > 1e-12 * (loss * self.sum_of_squares) ** 0.5:
                    break
                loss = history[-1]
            self.U, self.V = U, V
            history.append(loss)
            # The factors are balanced, so VᵀV has the singular values of UVᵀ on its diagonal.
            previous_values, singular_values = singular_values, np.einsum("ij,ij->j", V, V)
            if loss <= 1e-24 * self.sum_of_squares or (
                _has_loss_converged(history, tolerance)
                and not _is_growing(singular_values, previous_values, len(history), tolerance)
            ):
                return history, True
        return history, False

    def expand_factors(self, impute: bool = False) -> tuple[Array, Array]:
        """U and V at full size. A row without ratings is zero, or the mean row if `impute`."""
        U, V = (
            np.zeros((self.shape[0], self.U.shape[1])),
            np.zeros((self.shape[1], self.V.shape[1])),
        )
        if impute:
            U[:], V[:] = self.U.mean(axis=0), self.V.mean(axis=0)
        U[self.used_rows], V[self.used_columns] = self.U, self.V
        return U, V

    def _compute_sweep(self, ridge: float) -> tuple[Array, Array, float]:
        """Solve for U, then for V. Returns both, and the loss."""
        U = self._solve_factor(
            self.by_row, self.V, len(self.used_rows), ridge, compute_error=False
        )[0]
        V, squared_error = self._solve_factor(
            self.by_column, U, len(self.used_columns), ridge, compute_error=True
        )
        U, V = _balance_factors(U, V)
        return U, V, float(squared_error + ridge * ((U**2).sum() + (V**2).sum()))

    def _solve_factor(
        self,
        batches: list[Batch],
        fixed_factor: Array,
        row_count: int,
        ridge: float,
        compute_error: bool,
    ) -> tuple[Array, float]:
        padded = np.vstack([fixed_factor, np.zeros(fixed_factor.shape[1])])
        solved = np.empty((row_count, fixed_factor.shape[1]))

        def solve_batch(batch: Batch) -> float:
            solved[batch.row_indices], squared_error = batch.solve_rows(
                padded, ridge, compute_error
            )
            return squared_error

        return solved, sum(self.map_tasks(solve_batch, batches))


def _has_loss_converged(history: list[float], tolerance: float) -> bool:
    """Whether the last decrease and the extrapolated sum of the later ones are both negligible.

    On a plateau near a saddle point the decreases are small too, but they do not decay.
    """
    if len(history) < 3:
        return False
    loss, decrease = history[-1], history[-2] - history[-1]
    decay = history[-3] - history[-2] - decrease
    return decrease <= 1e-14 * loss or (
        decrease <= tolerance * loss and decrease**2 <= 10 * tolerance * loss * decay
    )


def _is_growing(values: Array, previous: Array, sweep_count: int, tolerance: float) -> bool:
    """Whether a singular value of UVᵀ grows at least as a small power of `sweep_count`.

    A large one does if the loss has no minimum, and a small one at a saddle point of lower rank.
    """
    min_exponent = np.clip(10 * tolerance**0.5, 1e-3, 0.1)
    growth = values - previous - 1e-13 * values.max()
    return bool((sweep_count * growth > min_exponent * values).any())


def renumber_indices(indices: Array) -> tuple[Array, Array]:
    """The indices that occur, and each entry's position among them."""
    occurs = np.bincount(indices) > 0
    return np.flatnonzero(occurs), indices if occurs.all() else (np.cumsum(occurs) - 1)[indices]


def _initialize_factor(
    rows: Array, columns: Array, ratings: Ratings, rank: int, generator: np.random.Generator
) -> Array:
    """Approximate leading singular vectors, as sweeps from a random V often stall."""
    values = ratings.values / (np.abs(ratings.values).max() or 1.0)
    if ratings.weights is not None:
        values = values * (ratings.weights / ratings.weights.max())
    matrix = scipy.sparse.coo_array((values, (rows, columns)))
    V = generator.standard_normal((matrix.shape[1], rank))
    leading = V[:, : matrix.shape[1]]
    for _ in range(2):
        leading = np.linalg.qr(matrix.T @ (matrix @ leading))[0]
    # Sweeps never leave a subspace, so keep a small component in every direction.
    V *= 0.01
    V[:, : leading.shape[1]] += leading * len(V) ** 0.5
    return V * np.abs(ratings.values).mean() ** 0.5


def _balance_factors(U: Array, V: Array) -> tuple[Array, Array]:
    """The factors of UVᵀ with the minimum penalty. Sweeps alone approach them very slowly."""
    roots = []
    for factor in (U, V):
        values, vectors = np.linalg.eigh(factor.T @ factor)
        roots.append(vectors * np.sqrt(np.maximum(values, 0.0)))
    left, values, right = np.linalg.svd(roots[0].T @ roots[1])
    if not values[-1] > 1e-6 * values[0]:
        return _balance_by_qr(U, V)
    return U @ (roots[1] @ right.T / np.sqrt(values)), V @ (roots[0] @ left / np.sqrt(values))


def _balance_by_qr(U: Array, V: Array) -> tuple[Array, Array]:
    """`_balance_factors` for nearly rank-deficient factors."""
    (Qu, Ru), (Qv, Rv) = np.linalg.qr(U), np.linalg.qr(V)
    left, values, right = np.linalg.svd(Ru @ Rv.T, full_matrices=False)
    scale = np.eye(len(values), U.shape[1]) * np.sqrt(values)[:, None]
    return Qu @ (left @ scale), Qv @ (right.T @ scale)
