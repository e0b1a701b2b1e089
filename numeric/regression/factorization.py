"""Weighted matrix factorisation by alternating least squares."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.errors import ConvergenceWarning, emit_warning
from numeric.inputs import Array
from numeric.optimize.alternating import AlternatingSolver
from numeric.optimize.ratings import read_ratings
from numeric.optimize.ridge_selection import Selection, select_ridge
from numeric.progress import track_progress
from numeric.result import render_html_table
from numeric.threads import open_thread_map


@dataclass(frozen=True, eq=False, repr=False)
class Factorization:
    """Ratings ≈ offset + U Vᵀ.

    Attributes:
        history: The loss after each sweep over the rows and the columns.
        ridge: The given or selected penalty; infinite if the model is the mean alone.
        offset: The constant subtracted from the ratings; 0 if `ridge` was given.
    """

    U: Array
    V: Array
    history: Array
    converged: bool
    ridge: float
    offset: float

    @property
    def theta(self) -> tuple[Array, Array]:
        return self.U, self.V

    @property
    def rank(self) -> int:
        return self.U.shape[1]

    @property
    def loss(self) -> float:
        return float(self.history[-1])

    def predict(self, rows: ArrayLike | None = None, columns: ArrayLike | None = None) -> Array:
        """The ratings at pairs of indices. With either omitted, entire rows or columns."""
        left, right = _select_rows("rows", self.U, rows), _select_rows("columns", self.V, columns)
        labels.check_row_labels(rows=rows, columns=columns)
        products = left @ right.T if rows is None or columns is None else np.vecdot(left, right)
        products += self.offset
        return products

    def _get_summary(self) -> dict[str, str]:
        return {
            "shape": f"{len(self.U)} x {len(self.V)}",
            "rank": str(self.rank),
            "ridge": f"{self.ridge:.3g}",
            "offset": f"{self.offset:.6g}",
            "converged": str(self.converged),
            "sweeps": str(len(self.history)),
            "loss": f"{self.loss:.6g}",
        }

    def __repr__(self) -> str:
        return f"Factorization({', '.join(map('='.join, self._get_summary().items()))})"

    def _repr_html_(self) -> str:
        return render_html_table("Factorization", self._get_summary().items())


def _select_rows(name: str, factor: Array, indices: ArrayLike | None) -> Array:
    if indices is None:
        return factor
    if np.ma.is_masked(indices):
        raise ValueError(f"{name} has masked entries; every entry must be an integer index")
    index_array = np.asarray(indices)
    if index_array.dtype.kind not in "iu":
        raise ValueError(f"{name} must be integer indices, but they are {index_array.dtype}")
    outside = (index_array < 0) | (index_array >= len(factor))
    inputs.raise_where(outside, name, index_array, f"indices run from 0 to {len(factor) - 1}")
    return factor[index_array]


def factorize(
    ratings: Any,
    rank: int,
    weights: Any = None,
    ridge: float | None = None,
    seed: int | np.random.Generator | None = 0,
    *,
    max_sweeps: int = 1000,
    tolerance: float = 1e-5,
) -> Factorization:
    """Minimise Σ wᵤᵢ(rᵤᵢ − offset − uᵤᵀvᵢ)² + ridge (‖U‖² + ‖V‖²) over the observed entries.

    Args:
        ratings: A SciPy sparse matrix, in which every stored entry is a rating, zeros included;
            or a dense one with NaN for what is missing.
        weights: A matrix of the same shape, dense or sparse. It is read only at the ratings.
        ridge: The penalty, with offset 0. By default cross-validation selects both the penalty
            and the offset, which is the mean rating or 0.
        seed: Sets the initial factors and the cross-validation folds.
        tolerance: Stop when a sweep lowers the loss by less than this fraction of it, provided
            that the decreases decay and no singular value of UVᵀ is still growing.

    The loss is not convex, so the minimum is local.
    """
    rank, max_sweeps = inputs.read_count("rank", rank), inputs.read_count("max_sweeps", max_sweeps)
    ridge = None if ridge is None else inputs.read_number("ridge", ridge, allow_zero=True)
    tolerance = inputs.read_number("tolerance", tolerance, allow_zero=True)
    observed = read_ratings(ratings, weights)
    if not observed.compute_sum_of_squares() < 1e300:
        raise ValueError("the squares of the ratings overflow; change their units")

    generator = np.random.default_rng(seed)
    with (
        open_thread_map() if len(observed.values) * rank > 10**6 else nullcontext(map) as map_tasks
    ):
        if ridge is None:
            selection = select_ridge(observed, rank, generator, map_tasks)
        else:
            selection = Selection(ridge, offset=0.0)
        centred = observed.subtract_offset(selection.offset)
        if selection.ridge == np.inf:
            U, V = np.zeros((observed.shape[0], rank)), np.zeros((observed.shape[1], rank))
            history, converged = [centred.compute_sum_of_squares()], True
        else:
            solver = AlternatingSolver(centred, rank, generator, map_tasks)
            if selection.V is not None:
                solver.restart_from(selection.V)
            sweeps = track_progress(range(max_sweeps), "Alternating least squares")
            history, converged = solver.minimize_loss(selection.ridge, sweeps, tolerance)
            U, V = solver.expand_factors(impute=selection.impute)
    if not converged:
        emit_warning(
            f"the factorisation did not converge in {len(history)} sweep(s): its loss was still "
            "decreasing or its factors growing. Increase max_sweeps or ridge; with ridge=0 and "
            "missing entries the loss may have no minimum",
            ConvergenceWarning,
        )
    return Factorization(U, V, np.array(history), converged, selection.ridge, selection.offset)
