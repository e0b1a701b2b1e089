"""The covariance s²(XᵀWX)⁻¹ of a least-squares fit."""

from __future__ import annotations

from functools import partial

import numpy as np

from numeric.inference import covariance
from numeric.inference.covariance import Covariance, LazyCovariance, copy_if_small
from numeric.inputs import EPS, Array
from numeric.linalg.problem import Regression, Solution


def defer_linear_covariance(problem: Regression, solution: Solution) -> LazyCovariance:
    if problem.ridge:
        return LazyCovariance.from_failure(
            f"ridge={problem.ridge:g} is a penalty and not a prior, and it biases the "
            "coefficients; use ridge=0, or minimize on a model with a Normal prior"
        )
    if solution.rank < problem.width:
        return LazyCovariance.from_failure(
            f"the design is singular, with rank {solution.rank} for {problem.width} coefficients"
        )
    X, Y, weights = map(copy_if_small, (problem.X, problem.Y, problem.weights))
    retained = Regression(X, Y, weights, 0.0, problem.intercept)
    return LazyCovariance(
        partial(_compute_covariance, retained, solution.theta.copy(), solution.min_objective)
    )


def _compute_covariance(problem: Regression, theta: Array, sum_of_squares: float) -> Covariance:
    covariance.check_coefficient_count(theta.size)
    weights = np.ones(len(problem.X)) if problem.weights is None else problem.weights
    degrees = covariance.count_degrees_of_freedom(int(np.count_nonzero(weights)), problem.width)
    roots = np.sqrt(weights)[:, None]
    design = np.column_stack([np.ones((len(weights), int(problem.intercept))), problem.X])
    residuals = roots * (problem.Y - design @ theta)
    rounding_error = EPS * problem.width * np.linalg.norm(roots * (abs(design) @ abs(theta)))
    norm = np.sqrt(sum_of_squares)
    if not abs(np.linalg.norm(residuals) - norm) <= 1e-8 * norm + 100 * rounding_error:
        covariance.raise_data_modified()
    # The solver's sum of squares is more accurate than that of the rounded coefficients.
    noise = residuals.T @ residuals if theta.shape[1] > 1 else np.array([[sum_of_squares]])

    offsets, constant = np.zeros(problem.width), problem.constant_index
    if constant is not None:  # centring removes the ill-conditioning that a large mean causes
        offsets = weights @ design / weights.sum() / design[0, constant]
        offsets[constant] = 0.0
        design -= design[0, constant] * offsets
    factor = covariance.factor_inverse_gram(roots * design)
    if constant is not None:
        factor[constant] -= offsets @ factor
    matrix = np.kron(factor @ factor.T, noise / degrees)
    return Covariance(matrix, "the residual variance and the design", degrees)
