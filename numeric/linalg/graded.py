"""Least squares with weights of any range, given by their logarithms.

Gaussian elimination selects pivot rows in order of decreasing weight, and writes every row in terms
of them: a row in the span of the earlier pivots gets exact zeros for the later ones. Each normal
equation, divided by the weight of its pivot, is then well scaled.
"""

from __future__ import annotations

import numpy as np

from numeric.arrays import compute_column_exponents
from numeric.inputs import Array
from numeric.linalg.problem import Regression


@np.errstate(all="ignore")
def predict_graded(A: Array, Y: Array, log_weights: Array, probes: Array) -> tuple[Array, Array]:
    """probes · θ for a stack of problems, NaN where the rows leave that undetermined.

    Also gives, for each problem, the log-weight of the last pivot.
    """
    problem_indices, (count, rows, width) = np.arange(len(A)), A.shape
    # The probes are eliminated as rows with zero weight.
    reduced = np.concatenate([A, probes], axis=1)
    log_weights = np.column_stack([log_weights, np.full(probes.shape[:2], -np.inf)])
    magnitudes, multipliers, weighted = (
        np.abs(reduced),
        np.empty_like(reduced),
        np.empty_like(reduced),
    )
    pivot_log_weights, unused = np.full(count, np.inf), np.zeros((count, width))
    for k in range(width):
        scores = log_weights + 2 * np.log(np.abs(reduced).max(axis=2))
        pivot_row = scores.argmax(axis=1)
        has_pivot = scores[problem_indices, pivot_row] > -np.inf
        pivot = reduced[problem_indices, pivot_row] * has_pivot[:, None]
        column = np.abs(pivot).argmax(axis=1)
        multiplier = np.where(
            has_pivot[:, None],
            reduced[problem_indices, :, column] / pivot[problem_indices, column][:, None],
            0.0,
        )
        reduced -= multiplier[:, :, None] * pivot[:, None]
        magnitudes += (
            np.abs(multiplier)[:, :, None] * magnitudes[problem_indices, pivot_row][:, None]
        )
        reduced[np.abs(reduced) <= 1e-13 * magnitudes] = 0.0
        relative = np.exp(log_weights - log_weights[problem_indices, pivot_row][:, None])
        multipliers[:, :, k], weighted[:, :, k] = (
            multiplier,
            np.where(multiplier == 0, 0.0, relative * multiplier),
        )
        pivot_log_weights, unused[:, k] = (
            np.where(has_pivot, scores[problem_indices, pivot_row], pivot_log_weights),
            ~has_pivot,
        )
    equations = weighted[:, :rows].mT
    normal = equations @ multipliers[:, :rows] + unused[:, :, None] * np.eye(width)
    values = multipliers[:, rows:] @ np.linalg.solve(normal, equations @ Y)
    return np.where(reduced[:, rows:].any(axis=2, keepdims=True), np.nan, values), pivot_log_weights


def prepend_constant_column(A: Array) -> Array:
    """A constant column in front of entries below 2. As the largest, it is eliminated first."""
    return np.concatenate([np.full((*A.shape[:-1], 1), 2.0), A], axis=-1)


def solve_graded(problem: Regression, weights: Array) -> Array:
    """θ for a design of full rank."""
    first_feature, max_weight_row, n = int(problem.intercept), weights.argmax(), problem.X.shape[1]
    centre, target_offset = (
        problem.X[max_weight_row] * first_feature,
        problem.Y[max_weight_row] * first_feature,
    )
    exponent = compute_column_exponents(problem.X - centre)
    A, Y, log_weights = (
        np.ldexp(problem.X - centre, -exponent),
        problem.Y - target_offset,
        np.log(weights),
    )
    A, probes = prepend_constant_column(A) if first_feature else A, np.eye(problem.width)
    if problem.ridge:
        A, Y = np.vstack([A, probes[first_feature:]]), np.vstack([Y, np.zeros((n, Y.shape[1]))])
        log_weights = np.append(log_weights, np.log(problem.ridge) - exponent * np.log(4))
    theta = predict_graded(A[None], Y[None], log_weights[None], probes[None])[0][0]
    theta[first_feature:] = np.ldexp(theta[first_feature:], -exponent[:, None])
    if first_feature:
        theta[0] = target_offset + 2 * theta[0] - centre @ theta[1:]
    return theta
