"""Cholesky factorisation of the scaled Gram matrix, refined in float64, with no copy of X."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from numeric.arrays import BLOCK_ENTRIES, sample_rows, split_row_blocks
from numeric.inputs import EPS, Array
from numeric.linalg.problem import Regression, Solution
from numeric.linalg.triangular import TriangularFactor, from_gram
from numeric.progress import track_progress

# Up to this many entries of X, extended precision takes about 1 ms, so require 13 digits.
_MAX_SMALL_ENTRIES = 4096
# From this many columns, a float32 Gram matrix saves more than its extra refinement costs.
_MIN_FLOAT32_COLUMNS = 160
_MAX_FLOAT32_CONDITION = 150.0


@dataclass(frozen=True, eq=False)
class _CentredProblem:
    """The problem with offsets subtracted from X and Y, read in blocks of rows."""

    problem: Regression
    shift: Array
    target_offset: Array
    precision: type = np.float64  # of the Gram matrix

    def iterate_blocks(self, min_rows: int) -> Iterator[tuple[Array, Array, Array | None]]:
        X, Y, weights = self.problem.X, self.problem.Y, self.problem.weights
        shifted = self.shift.any()
        # With few temporaries, a larger block fits the cache. It stays a small fraction of X.
        min_rows = max(min_rows, min(4 * BLOCK_ENTRIES // X.shape[1], len(X) // 64))
        for rows in track_progress(split_row_blocks(len(X), X.shape[1], min_rows), "Least squares"):
            block = X[rows] - self.shift if shifted else X[rows].astype(float, copy=False)
            yield (
                block,
                Y[rows] - self.target_offset,
                None if weights is None else weights[rows, None],
            )

    def _get_gram_block_size(self) -> int:
        """Long blocks make the product fast, but any that are copies must stay small."""
        X, weights = self.problem.X, self.problem.weights
        rows, n = X.shape
        if self.shift.any() or weights is not None or X.dtype != float or not X.flags.forc:
            return max(16, min(4 * n, rows // 8))
        return 64 * n if self.precision is np.float64 else min(8 * n, rows // 4)

    def build_normal_equations(self) -> tuple[Array, Array]:
        problem = self.problem
        n, first_feature = problem.X.shape[1], int(problem.intercept)
        products: Array = np.zeros((n, n), self.precision)
        sums, rhs = np.zeros(problem.width), np.zeros((problem.width, problem.Y.shape[1]))
        for X, Y, weights in self.iterate_blocks(self._get_gram_block_size()):
            sqrt_weights = np.ones(len(X)) if weights is None else np.sqrt(weights[:, 0])
            if weights is not None:
                X, Y = X * sqrt_weights[:, None], Y * sqrt_weights[:, None]
            rhs[first_feature:] += X.T @ Y
            if first_feature:
                sums[0] += sqrt_weights @ sqrt_weights
                sums[1:] += sqrt_weights @ X
                rhs[0] += sqrt_weights @ Y
            X = X.astype(self.precision, copy=False)
            products += X.T @ X
        gram = np.empty((problem.width, problem.width))
        gram[0] = gram[:, 0] = sums
        gram[first_feature:, first_feature:] = products
        gram.flat[first_feature * (len(gram) + 1) :: len(gram) + 1] += problem.ridge
        return gram, rhs

    def compute_residual(self, z: Array) -> tuple[Array, Array]:
        """The residual of the normal equations at z, and each output's objective."""
        first_feature = int(self.problem.intercept)
        slopes = z[first_feature:]
        residual = np.zeros_like(z)
        residual[first_feature:] = -self.problem.ridge * slopes
        sum_of_squares = -np.vecdot(residual.T, z.T)
        for X, errors, weights in self.iterate_blocks(64):
            errors -= X @ slopes
            if first_feature:
                errors -= z[0]
            weighted = errors if weights is None else errors * weights
            sum_of_squares += np.vecdot(weighted.T, errors.T)
            residual[first_feature:] += X.T @ weighted
            if first_feature:
                residual[0] += weighted.sum(axis=0)
        return residual, sum_of_squares


def _estimate_offsets(array: Array) -> tuple[Array, Array]:
    """Approximate column means, and their squares relative to the variances."""
    sample = sample_rows(array).astype(float)
    mean = sample.sum(axis=0) / len(sample)
    sample -= mean
    return mean, mean * mean * len(sample) / np.vecdot(sample.T, sample.T)


def _generate_centrings(problem: Regression) -> Iterator[_CentredProblem]:
    """Candidate centrings and precisions, cheapest first."""
    X, n = problem.X, problem.X.shape[1]
    unshifted = shift = np.zeros(n)
    target_offset, offset = np.zeros(problem.Y.shape[1]), 0.0
    if problem.constant_index is not None:
        (mean, ratios), target_offset = _estimate_offsets(X), _estimate_offsets(problem.Y)[0]
        if not problem.intercept:
            mean[problem.constant_index] = ratios[problem.constant_index] = 0.0
        if (ratios > 1).any():
            shift, offset = mean, np.nansum(ratios) ** 0.5
    if n >= _MIN_FLOAT32_COLUMNS:
        # A few of the columns show at little cost whether float32 may suffice.
        sample = X[:: len(X) // 512 | 1, :: n // 48] - shift[:: n // 48]
        trial = from_gram(sample.T @ sample)
        if trial is not None and trial.inverse_norm < 8:
            yield _CentredProblem(problem, shift, target_offset, np.float32)
    elif 0 < offset < 100 and X.size > _MAX_SMALL_ENTRIES:
        yield _CentredProblem(problem, unshifted, target_offset)
    yield _CentredProblem(problem, shift, target_offset)


def _estimate_rounding_error(
    factor: TriangularFactor, size: Array, sum_of_squares: Array, rows: int
) -> Array:
    """The error that float64 residuals leave in each output's scaled coefficients.

    Independent rounding errors would average out as 1/√rows. Repeated rows repeat theirs, so
    a slower decay is assumed.
    """
    condition = factor.inverse_norm
    return EPS * (size + (condition * size + condition**2 * np.sqrt(sum_of_squares)) / rows**0.25)


def is_accurate(theta: Array, error: Array, lengths: Array, entry_count: int) -> bool:
    """Whether `error` leaves every coefficient 13 digits, or 10 in a large problem.

    In a large problem, a term under 1/500 of the largest is judged as if it were that big.
    """
    terms = np.abs(theta) * lengths[:, None]
    if entry_count <= _MAX_SMALL_ENTRIES:
        return bool((error * lengths[:, None] <= 1e-13 * terms).all())
    tolerance = 5e-11 * np.maximum(terms, 2e-3 * terms.max(axis=0))
    return bool((error * lengths[:, None] <= tolerance).all())


@np.errstate(all="ignore")  # NaN, overflow and underflow result in None
def solve_cholesky(problem: Regression) -> Solution | None:
    """The solution, or None if its estimated error is too large."""
    if len(problem.X) < problem.width:
        return None
    return next(filter(None, map(_solve_centred, _generate_centrings(problem))), None)


def _solve_centred(centred: _CentredProblem) -> Solution | None:
    gram, rhs = centred.build_normal_equations()
    factor = from_gram(gram)
    if factor is None:
        return None
    lengths, contraction = factor.column_norms[:, None], factor.contraction
    if centred.precision is np.float32:
        if factor.inverse_norm > _MAX_FLOAT32_CONDITION or lengths.min() < 1e-12:
            return None
        contraction *= 2.0**29
    z = factor.solve_normal_equations(rhs)
    step_norm = np.hypot.reduce(z * lengths)
    for _ in range(10):
        residual, sum_of_squares = centred.compute_residual(z)
        step = factor.solve_normal_equations(residual)
        z += step
        size, previous_step_norm, step_norm = (
            np.hypot.reduce(z * lengths),
            step_norm,
            np.hypot.reduce(step * lengths),
        )
        error = _estimate_rounding_error(factor, size, sum_of_squares, len(centred.problem.X))
        unrefined = step_norm * np.clip(step_norm / previous_step_norm, contraction, 1.0)
        if not (unrefined > error).any():
            break
    if not 1e-120 < size.min() <= size.max() < 1e120:
        return None
    sum_of_squares = np.maximum(sum_of_squares - np.vecdot(step.T, residual.T), 0.0)
    return _undo_centring(
        centred, factor, z, (error + unrefined) / lengths, float(sum_of_squares.sum())
    )


def _undo_centring(
    centred: _CentredProblem,
    factor: TriangularFactor,
    z: Array,
    error: Array,
    sum_of_squares: float,
) -> Solution | None:
    problem, constant_index = centred.problem, centred.problem.constant_index
    first_feature = int(problem.intercept)
    target_offset = z[0] + centred.target_offset
    if constant_index is not None:
        constant = 1.0 if first_feature else float(problem.X[0, constant_index])
        shift = centred.shift / constant
        offsets = (
            np.abs(shift)
            * factor.column_norms[constant_index]
            / factor.column_norms[first_feature:]
        )
        if EPS * offsets.max() * factor.inverse_norm > 1e-3:
            return None  # the columns may differ by no more than their own rounding
        z[constant_index] += centred.target_offset / constant - shift @ z[first_feature:]
        error[constant_index] += np.hypot.reduce(shift[:, None] * error[first_feature:])
        error[constant_index] += EPS * np.abs(centred.target_offset / constant)
    if not is_accurate(z, error, factor.column_norms, problem.X.size):
        return None
    return Solution(
        z, sum_of_squares, problem.width, "Cholesky", centred.shift, target_offset, error=error
    )
