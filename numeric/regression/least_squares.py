"""Least squares, solved directly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.errors import ConvergenceWarning, RankWarning, emit_warning
from numeric.inference.linear import defer_linear_covariance
from numeric.inputs import Array
from numeric.linalg import cholesky, extended_precision, graded, underdetermined
from numeric.linalg.problem import Regression, Solution
from numeric.result import Fit, Linear, get_coefficient_names

_MAX_LISTED = 8


def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    ridge: float = 0.0,
    intercept: bool = False,
) -> Fit:
    """Minimise Σ wᵢ(θᵀxᵢ − yᵢ)² + ridge ‖θ‖².

    Args:
        X: m × n, or a vector for one feature.
        y: m targets, or m × k for k outputs, which makes theta n × k.
        weights: One for each row, none negative.
        ridge: The penalty on every coefficient but the intercept.
        intercept: Whether to fit a constant term, which comes first in theta.

    If the columns are dependent, the result is the solution of least norm (the intercept is not
    counted), and a `RankWarning` names them.
    """
    # A NaN in X shows in its Gram matrix, so `solve_cholesky` needs no separate check.
    given, targets = inputs.to_real_array("X", X), inputs.to_finite_array("y", y)
    problem = read_regression(inputs.as_matrix("X", given), targets, weights, ridge, intercept)
    labels.check_row_labels(X=X, y=y, weights=weights)
    solution = cholesky.solve_cholesky(problem)
    if solution is None:
        solution = solve_accurately(replace(problem, X=inputs.read_matrix("X", given)))
    columns = labels.get_columns(X)
    outputs = get_output_index(targets)
    theta = solution.theta[:, outputs]
    model = Linear(theta, columns=columns)
    if intercept:
        model = Linear(
            theta[1:], solution.centre, np.asarray(solution.centre_value)[outputs], columns
        )
    names = get_coefficient_names(columns, problem.X.shape[1], intercept)
    fit = build_direct_fit(problem, solution, theta, model, names)
    return replace(fit, lazy_covariance=defer_linear_covariance(problem, solution))


def get_output_index(targets: Array) -> Any:
    """The index that takes a solution's columns to the shape of the user's y."""
    return 0 if targets.ndim == 1 else slice(None)


def read_regression(
    X: Array, y: Array, weights: ArrayLike | None, ridge: float, intercept: bool, name: str = "X"
) -> Regression:
    Y = inputs.as_matrix("y", y)
    inputs.check_row_count("y", Y, len(X), name)
    checked = inputs.read_row_weights(weights, len(X), name)
    return Regression(
        X, Y, checked, inputs.read_number("ridge", ridge, allow_zero=True), bool(intercept)
    )


@np.errstate(
    over="ignore", under="ignore"
)  # a solution out of range is rejected by `build_direct_fit`
def solve_accurately(problem: Regression) -> Solution:
    if problem.weights is not None and not problem.weights.all():
        has_weight = problem.weights > 0
        low = None if problem.X_low is None else problem.X_low[has_weight]
        weights = problem.weights[has_weight]
        problem = replace(
            problem, X=problem.X[has_weight], Y=problem.Y[has_weight], weights=weights, X_low=low
        )
    # The dual equations cannot identify dependent columns, so small problems do not use them.
    is_wide = problem.width > max(len(problem.X), 2 * _MAX_LISTED)
    solution = (
        underdetermined.solve_underdetermined(problem) if is_wide else None
    ) or extended_precision.solve_extended_precision(problem)
    if problem.weights is None or solution.condition < 1e11:
        return solution
    return _solve_graded_weights(problem, problem.weights) or solution


def _solve_graded_weights(problem: Regression, weights: Array) -> Solution | None:
    """The solution if only the range of `weights` makes the columns numerically dependent."""
    if weights.min() > 1e-8 * weights.max():
        return None
    if solve_accurately(replace(problem, weights=None)).rank < problem.width:
        return None
    theta, first_feature = graded.solve_graded(problem, weights), int(problem.intercept)
    if np.isnan(theta).any():
        return None
    errors = problem.X @ theta[first_feature:] + first_feature * theta[0] - problem.Y
    sum_of_squares = (weights @ errors**2).sum() + problem.ridge * (
        theta[first_feature:] ** 2
    ).sum()
    return Solution(
        theta, float(sum_of_squares), problem.width, "graded elimination", centre_value=theta[0]
    )


def build_direct_fit(
    problem: Regression,
    solution: Solution,
    theta: Array,
    model: Callable[[ArrayLike], Array],
    names: tuple[str, ...],
) -> Fit:
    if not np.isfinite(theta).all():
        raise ValueError("a coefficient is too large for float64; change the units of the data")
    if solution.rank < problem.width:
        emit_warning(_format_rank_message(solution, names), RankWarning)
    if not solution.converged:
        emit_warning(
            "the columns are so nearly dependent that the coefficients have under 10 correct "
            "digits; drop a column or add ridge",
            ConvergenceWarning,
        )
    history = np.array([solution.min_objective / (2 * len(problem.X))])
    return Fit(theta, solution.converged, history, solution.rank, solution.method, model, names)


def _format_rank_message(solution: Solution, names: tuple[str, ...]) -> str:
    causes = [
        f"{names[j]} is a combination of {_format_list([names[i] for i in basis], ', ')}"
        if len(basis)
        else f"{names[j]} is zero"
        for j, basis in solution.dependent.items()
    ]
    cause = _format_list(causes, "; ") or "there are fewer rows than columns, so all are dependent"
    return (
        f"the design is rank deficient, with rank {solution.rank} for {len(names)} coefficients: "
        f"{cause}. This is the solution of minimum norm; drop a column or add ridge for a "
        "unique one"
    )


def _format_list(items: list[str], separator: str) -> str:
    suffix = [f"and {len(items) - _MAX_LISTED} more"] if len(items) > _MAX_LISTED else []
    return separator.join(items[:_MAX_LISTED] + suffix)
