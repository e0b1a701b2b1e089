"""Select the ridge and the offset of a matrix factorisation by cross-validation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from numeric.inputs import Array
from numeric.optimize.alternating import AlternatingSolver, renumber_indices
from numeric.optimize.ratings import Ratings
from numeric.progress import track_progress

_FOLD_COUNT = 8
_VALIDATION_SIZE = 10_000  # no further fold is fitted once this many ratings are held out
_RIDGE_COUNT = 30  # each is half the previous one
_SWEEP_COUNT = 8  # for each ridge, from the factors of the previous one
_SWEEP_TOLERANCE = 1e-3
_SIGNIFICANCE = 2.0  # standard errors by which a model must improve on a simpler one


@dataclass(frozen=True, eq=False)
class Selection:
    """Hyperparameters. An infinite `ridge` makes the factors zero.

    Attributes:
        V: Factors to start from, for the columns that have ratings.
        impute: Whether a row without ratings gets the mean factor, as an uncentred model needs.
    """

    ridge: float
    offset: float
    V: Array | None = None
    impute: bool = False


def select_ridge(
    ratings: Ratings, rank: int, generator: np.random.Generator, map_tasks: Any
) -> Selection:
    """The model with the least validation error; the mean, unless it is significantly worse."""
    mean = ratings.compute_mean()
    scale = float(np.abs(ratings.values - mean).max())
    if np.ptp(ratings.values) == 0:
        return Selection(np.inf, mean)
    weight_scale = 1.0 if ratings.weights is None else float(ratings.weights.max())
    normalized = _normalize_ratings(ratings, scale, weight_scale)
    validation = _CrossValidation(normalized, rank, generator, map_tasks)

    best, best_errors = Selection(np.inf, mean), validation.compute_mean_errors()
    ridge = _estimate_spectral_norm(normalized.subtract_offset(mean / scale), generator)
    # Centring can raise the rank by one, so the uncentred model is a candidate too. The ridge
    # shrinks its mean, so its search continues from the best ridge of the centred model.
    for centre in (True, False):
        ridge, V, errors = validation.search_ridges(ridge, centre)
        if _is_significant(best_errors - errors):
            offset = mean if centre else 0.0
            best = Selection(ridge * scale * weight_scale, offset, V * scale**0.5, not centre)
            best_errors = errors
    return best


def _normalize_ratings(ratings: Ratings, scale: float, weight_scale: float) -> Ratings:
    """Rescale, drop empty rows and columns, and sort, so the folds ignore the storage format."""
    used_rows, rows = renumber_indices(ratings.rows)
    used_columns, columns = renumber_indices(ratings.columns)
    weights = None if ratings.weights is None else ratings.weights / weight_scale
    shape = len(used_rows), len(used_columns)
    order = np.argsort(np.ravel_multi_index((rows, columns), shape), kind="stable")
    return Ratings(shape, rows, columns, ratings.values / scale, weights).select_entries(order)


def _estimate_spectral_norm(ratings: Ratings, generator: np.random.Generator) -> float:
    """The largest singular value of weights ⊙ ratings: the least ridge that gives zero factors."""
    values = ratings.values if ratings.weights is None else ratings.values * ratings.weights
    matrix = scipy.sparse.coo_array((values, (ratings.rows, ratings.columns)), ratings.shape)
    vector = generator.standard_normal((ratings.shape[1], 1))
    for _ in range(8):
        vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1.0)))
    return float(np.linalg.norm(vector)) ** 0.5


def _is_significant(improvements: Array) -> bool:
    """A one-sided paired test that the mean of `improvements` is positive."""
    standard_error = improvements.std() / len(improvements) ** 0.5
    return bool(improvements.mean() > _SIGNIFICANCE * standard_error)


class _CrossValidation:
    """Random folds of the ratings, each a pair of training and held-out entries."""

    def __init__(
        self, ratings: Ratings, rank: int, generator: np.random.Generator, map_tasks: Any
    ) -> None:
        self.rank, self.generator, self.map_tasks = rank, generator, map_tasks
        size = len(ratings.values)
        fold_indices = generator.permutation(size) % _FOLD_COUNT
        fold_count = min(size, _FOLD_COUNT, math.ceil(_VALIDATION_SIZE * _FOLD_COUNT / size))
        self.training = [ratings.select_entries(fold_indices != k) for k in range(fold_count)]
        self.held_out = [ratings.select_entries(fold_indices == k) for k in range(fold_count)]
        self.mean = ratings.compute_mean()

    def compute_mean_errors(self) -> Array:
        """The weighted squared error of the mean at each held-out rating."""
        return np.concatenate([_compute_errors(fold, self.mean) for fold in self.held_out])

    def search_ridges(self, ridge: float, centre: bool) -> tuple[float, Array, Array]:
        """Halve `ridge` while the error decreases; return the best ridge, its V and errors."""
        offset = self.mean if centre else 0.0
        solvers = [
            AlternatingSolver(
                fold.subtract_offset(offset), self.rank, self.generator, self.map_tasks
            )
            for fold in self.training
        ]
        min_error, failure_count = np.inf, 0
        for _ in track_progress(range(_RIDGE_COUNT), "Cross-validation"):
            fold_errors = []
            for solver, fold in zip(solvers, self.held_out, strict=True):
                solver.restart_from(solver.V)
                solver.reduce_loss(ridge, _SWEEP_COUNT, _SWEEP_TOLERANCE)
                U, V = solver.expand_factors(impute=not centre)
                predictions = offset + np.vecdot(U[fold.rows], V[fold.columns])
                fold_errors.append(_compute_errors(fold, predictions))
            errors = np.concatenate(fold_errors)
            failure_count = 0 if errors.sum() < 0.998 * min_error else failure_count + 1
            if errors.sum() < min_error:
                min_error, best = errors.sum(), (ridge, V, errors)
            if failure_count == 2:
                break
            ridge /= 2
        return best


def _compute_errors(ratings: Ratings, predictions: Array | float) -> Array:
    squares = (ratings.values - predictions) ** 2
    return squares if ratings.weights is None else squares * ratings.weights
