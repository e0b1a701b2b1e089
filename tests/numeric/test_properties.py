"""Every solver against the test kit's properties of least squares."""

import numpy as np
import pytest
from hypothesis import given
from numpy.linalg import norm

import numeric
from numeric.kernels import mse
from numeric.testing import check_gradient, check_solver, regression_problems

SMALL = {"examples": 5, "max_rows": 40, "max_columns": 5}


def fit_by_local_regression(X, y, intercept):
    """With a huge τ every local plane is the global one."""
    steps = np.diag(np.abs(X).max(axis=0))
    values = numeric.locally_weighted(X, y, np.vstack([0 * X[0], steps]), 1e100)
    return np.r_[values[0], (values[1:] - values[0]) / steps.diagonal()]


def fit_by_streaming(X, y):
    return numeric.OnlineRegression().update(np.tile(X, (200, 1)), np.tile(y, 200)).theta


@pytest.mark.filterwarnings("ignore::numeric.RankWarning")
@pytest.mark.parametrize("intercept", [None, True])
def test_least_squares(intercept):
    options = {"rank_deficient": True, "weights": True, "intercept": intercept, "examples": 15}
    check_solver(numeric.least_squares, rtol=1e-9, max_condition=1e10, **options)


@pytest.mark.filterwarnings("ignore::numeric.RankWarning")
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        (numeric.gradient_descent, {}),
        (numeric.gradient_descent, {"intercept": True}),
        (numeric.fit, {"rank_deficient": True}),
        (lambda X, y: numeric.fit(X, y, solver="iterative"), {"rank_deficient": True}),
        (lambda X, y: numeric.minimize(mse, np.zeros(X.shape[1]), X=X, y=y), {}),
        (numeric.stochastic_gradient_descent, {"rtol": 0.05, "max_condition": 3}),
        (fit_by_streaming, {"rtol": 0.05, "max_condition": 3}),
        (fit_by_local_regression, {"intercept": True, "max_scale": 10}),
    ],
)
def test_the_other_solvers(solver, options):
    check_solver(solver, **SMALL, **options)


@given(regression_problems(rows=(12, 40), columns=(1, 4), residual=0, scale=(1e-3, 1e3)))
def test_total_least_squares_and_factorisation_of_exact_data(problem):
    X, y = problem.X, problem.y
    assert norm(X @ numeric.total_least_squares(X, y).theta - y) <= 1e-8 * norm(y)
    table = np.column_stack([X, y])
    assert norm(numeric.factorize(table, X.shape[1], ridge=0).predict() - table) <= 1e-8 * norm(
        table
    )


@given(regression_problems(rows=(12, 40), columns=1))
def test_a_polynomial_has_orthogonal_residuals(problem):
    x, y = problem.X[:, 0], problem.y
    powers = np.vander(x / np.abs(x).max(), 4)
    assert norm(powers.T @ (numeric.polynomial(x, y, 3).predict(x) - y)) <= 1e-10 * norm(y)


def test_the_kernel_has_the_gradient_of_its_loss(raw):
    check_gradient(mse.loss, mse.gradient, np.ones(3), args=raw)
