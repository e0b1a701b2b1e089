"""Cholesky or QR factorisation, according to the conditioning, refined in double-double."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from numeric.inputs import EPS, Array
from numeric.linalg import double_double
from numeric.linalg.double_double import Pair
from numeric.linalg.problem import Regression, Solution
from numeric.linalg.refinement import System
from numeric.linalg.scaling import build_centred_columns, compute_intercept
from numeric.linalg.triangular import TriangularFactor, compute_triangular_factor, from_qr


class _ScaledProblem:
    """The problem as plain least squares in scaled units. Ridge becomes extra rows."""

    def __init__(self, problem: Regression) -> None:
        self.problem, self.constant_index = problem, problem.constant_index
        self.design, self.targets = design, targets = build_centred_columns(problem)
        weights, self.weight_exponent = None, 0
        constant = 1.0 if problem.intercept else problem.X[0, self.constant_index or 0]
        if problem.weights is not None:
            # The weights' powers of two move into the rows, which leaves them all near 1.
            half_exponents = (np.frexp(problem.weights)[1] + 1) // 2
            weights = np.ldexp(problem.weights, -2 * half_exponents)[:, None]
            self.weight_exponent = int(half_exponents.max())
            design.scale_rows(half_exponents - self.weight_exponent)
            targets.scale_rows(half_exponents - self.weight_exponent)
        targets.normalise_columns()
        if problem.ridge:
            weights = self._append_ridge(weights)
        else:
            design.normalise_columns()
        if self.constant_index is not None:
            self.constant = np.ldexp(constant, -design.exponent[self.constant_index])
        self.system = System(design.high, design.low, weights)

    def _append_ridge(self, weights: Array | None) -> Array | None:
        first_feature, width = int(self.problem.intercept), self.problem.width
        root = np.ldexp(np.sqrt(self.problem.ridge), -self.weight_exponent)
        min_exponent = np.full(width, np.frexp(root)[1])
        min_exponent[:first_feature] = -1000
        self.design.normalise_columns(min_exponent)
        self.design.append_rows(np.diag(np.ldexp(root, -self.design.exponent))[first_feature:])
        self.targets.append_rows(np.zeros((width - first_feature, self.problem.Y.shape[1])))
        return (
            None if weights is None else np.vstack([weights, np.ones((width - first_feature, 1))])
        )

    def get_rank_tolerance(self, factor: TriangularFactor) -> Array:
        """The fraction of each column's length that rounding, here or in the data, accounts for."""
        rank_tolerance = np.full(self.problem.width, 16 * EPS * max(4.0, self.problem.width**0.5))
        if self.constant_index is not None and not self.problem.ridge:
            ones = factor.column_norms[self.constant_index] / abs(self.constant)
            rank_tolerance += EPS * np.abs(self.design.shift) * ones / factor.column_norms
        return rank_tolerance

    def undo_centring(self, z: Pair, shift: Array) -> Pair:
        """Coefficients for the columns with their offsets, and targets that had `shift`."""
        if self.constant_index is None:
            return z
        high, low = z[0].copy(), z[1].copy()
        anchor_term = double_double.multiply_pairs(
            (high[self.constant_index], low[self.constant_index]), (self.constant, 0.0)
        )
        level = compute_intercept(
            double_double.add_pairs(anchor_term, (shift, 0.0)), self.design.shift, z
        )
        high[self.constant_index], low[self.constant_index] = (
            level[0] / self.constant,
            level[1] / self.constant,
        )
        return high, low

    def to_original_units(self, z: Array, exponent: Array) -> Array:
        return np.ldexp(z, exponent - self.design.exponent[:, None])


def _find_independent_columns(factor: TriangularFactor, rank_tolerance: Array) -> Array:
    if factor.inverse_norm * rank_tolerance.max() < 1e-2:
        return np.arange(len(rank_tolerance))
    R, order = scipy.linalg.qr(factor.R / rank_tolerance, mode="r", pivoting=True)
    return np.sort(order[: np.count_nonzero(np.abs(R.diagonal()) > 1)])


def _scatter_rows(part: Array, basis: Array, width: int) -> Array:
    combined = np.zeros((width, part.shape[1]))
    combined[basis] = part
    return combined


def solve_extended_precision(problem: Regression) -> Solution:
    scaled = _ScaledProblem(problem)
    system, targets, width = scaled.system, scaled.targets, problem.width
    combined = factor = compute_triangular_factor(system.apply_weights())
    rank_tolerance = scaled.get_rank_tolerance(combined)
    basis = _find_independent_columns(combined, rank_tolerance)
    if len(basis) == 0:
        return _make_zero_solution(problem)
    if len(basis) < width:
        system = system.select_columns(basis)
        factor = replace(
            from_qr(combined.R[:, basis] * combined.column_norms[basis]),
            is_cholesky=combined.is_cholesky,
        )
    z, residual, converged = system.solve_refined(factor, targets.pair)
    z = _scatter_rows(z[0], basis, width), _scatter_rows(z[1], basis, width)
    theta, theta_low = (
        scaled.to_original_units(part, targets.exponent)
        for part in scaled.undo_centring(z, targets.shift)
    )
    weighted = residual if system.weights is None else residual * system.weights
    exponent = 2 * (targets.exponent + scaled.weight_exponent)
    solution = Solution(
        theta,
        float(np.ldexp(np.vecdot(weighted.T, residual.T), exponent).sum()),
        len(basis),
        f"{'Cholesky' if combined.is_cholesky else 'QR'}, refined in double-double",
        scaled.design.offset[1:],
        scaled.to_original_units(z[0], targets.exponent)[0] + targets.offset,
        theta_low,
        converged=converged,
        condition=combined.inverse_norm,
    )
    if len(basis) == width:
        return solution
    dependent_columns = np.setdiff1d(np.arange(width), basis)
    dependencies = _compute_dependencies(
        scaled, system, factor, basis, dependent_columns, rank_tolerance * combined.column_norms
    )
    dependent = {
        int(j): np.flatnonzero(dependency)
        for j, dependency in zip(dependent_columns, dependencies.T, strict=True)
    }
    theta = _minimize_norm(theta, dependencies, dependent_columns, problem.intercept)
    return replace(solution, theta=theta, theta_low=0.0, dependent=dependent)


def _make_zero_solution(problem: Regression) -> Solution:
    weights = 1.0 if problem.weights is None else problem.weights[:, None]
    theta = np.zeros((problem.width, problem.Y.shape[1]))
    dependent = {j: np.arange(0) for j in range(problem.width)}
    return Solution(theta, float((weights * problem.Y**2).sum()), 0, "QR", dependent=dependent)


def _compute_dependencies(
    scaled: _ScaledProblem,
    system: System,
    factor: TriangularFactor,
    basis: Array,
    dependent_columns: Array,
    rank_tolerance: Array,
) -> Array:
    """C with X[:, others] = X C, using only the columns of the basis.

    Entries that rounding could explain become zero. They would mark independent columns as
    dependent, and a change of units could amplify them.
    """
    design, width = scaled.design, scaled.problem.width
    high, low = system.solve_refined(
        factor, (design.high[:, dependent_columns], design.low[:, dependent_columns])
    ).z
    inverse = scipy.linalg.lapack.dtrtri(factor.R)[0]
    sensitivity = np.linalg.norm(inverse, axis=1) / factor.column_norms
    uncertainty = np.outer(sensitivity, rank_tolerance[dependent_columns])
    # Individually negligible entries can matter together, so measure the error of dropping them.
    dropped = np.where(np.abs(high) <= uncertainty, high, 0.0)
    drop_error = np.linalg.norm(factor.R @ (dropped * factor.column_norms[:, None]), axis=0)
    kept = (dropped == 0) | (drop_error > rank_tolerance[dependent_columns])
    centred = _scatter_rows(high * kept, basis, width), _scatter_rows(low * kept, basis, width)
    dependencies = scaled.undo_centring(centred, design.shift[dependent_columns])[0]
    if scaled.constant_index is not None:
        offsets = np.abs(design.shift) @ np.abs(centred[0]) + np.abs(
            design.shift[dependent_columns]
        )
        row = dependencies[scaled.constant_index]
        row[np.abs(row * scaled.constant) <= 16 * EPS * (offsets + 1)] = 0.0
    return scaled.to_original_units(dependencies, design.exponent[dependent_columns])


def _minimize_norm(
    theta: Array, dependencies: Array, dependent_columns: Array, intercept: bool
) -> Array:
    """The coefficients of minimum norm, excluding the intercept, that fit as `theta` does."""
    involved = np.flatnonzero(dependencies.any(axis=1))
    involved = involved[involved >= intercept]
    if len(involved) == 0:
        return theta
    # The constraints are θ[involved] + C θ[others] = theta[involved]. Householder QR is stable for
    # rows of any scale if the largest come first and the columns are pivoted.
    transposed = np.vstack([np.eye(len(involved)), dependencies[involved].T])
    order = np.argsort(-np.abs(transposed).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(transposed[order], mode="economic", pivoting=True)
    constraints, expected = transposed[order][:, pivots].T, theta[involved[pivots]]
    solution = np.zeros((len(Q), theta.shape[1]))
    for _ in range(3):  # refine, as an error of EPS·‖θ‖ can exceed a small coefficient
        solution += Q @ scipy.linalg.solve_triangular(
            R, expected - constraints @ solution, trans="T"
        )
    min_norm_theta = theta.copy()
    min_norm_theta[np.concatenate([involved, dependent_columns])[order]] = solution
    if intercept:
        min_norm_theta[0] -= dependencies[0] @ min_norm_theta[dependent_columns]
    return min_norm_theta
