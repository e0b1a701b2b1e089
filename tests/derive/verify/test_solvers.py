from functools import cache

import numpy as np
import pytest
import scipy.optimize
from scipy.special import expit

from derive import DeriveError, Problem
from numeric.testing import CheckFailed, Inconclusive

DATA = "X: m x n; y: m; theta: n"
RIDGE = "1/2*norm(X*theta - y)^2 + lambda/2*norm(theta)^2", "theta", f"{DATA}; lambda: positive"
LASSO = "1/2*norm(X*theta - y)^2 + lambda*norm1(theta)", "theta", f"{DATA}; lambda: positive"
ABSOLUTE = "norm1(X*theta - y)", "theta", DATA
LOGISTIC = "sum(softplus(X*theta)) - y'*X*theta", "theta", "X: m x n; y: m binary; theta: n"
INTERCEPT = "norm(X*theta + b - y)^2", "theta, b", f"{DATA}; b: scalar"
NONNEGATIVE = "norm(X*theta - y)^2", "theta", f"{DATA} nonnegative"
PRECISION = "maximize over P: logdet(P) - tr(S*P)", "P", "S, P: n x n positive definite"
RAYLEIGH = "maximize over x: x'*S*x/(x'*x)", "x", "S: n x n symmetric; x: n"
LOW_RANK = "norm(R - U*V')^2", "U, V", "R: m x n; U: m x 1; V: n x 1"
NORMAL = "y ~ Normal(X*theta, s)", "theta, s", f"{DATA}; s: positive"


@cache
def problem(specification):
    return Problem(*specification)


def lstsq(X, y):
    return np.linalg.lstsq(X, y)[0]


def ridge(X, y, lambda_):
    return np.linalg.solve(X.T @ X + lambda_ * np.eye(X.shape[1]), X.T @ y)


def lasso(X, y, lambda_, sweeps=300):
    theta = np.zeros(X.shape[1])
    for _ in range(sweeps):
        before = theta.copy()
        for j, column in enumerate(X.T):
            pull = column @ (y - X @ theta) + theta[j] * column @ column
            theta[j] = np.sign(pull) * max(abs(pull) - lambda_, 0) / (column @ column)
        if np.allclose(before, theta, rtol=0, atol=1e-9):
            break
    return theta


def least_absolute(X, y):
    m, n = X.shape
    costs, bounds = np.r_[np.zeros(n), np.ones(2 * m)], [(None, None)] * n + [(0, None)] * 2 * m
    constraints = np.hstack([X, np.eye(m), -np.eye(m)])
    return scipy.optimize.linprog(costs, A_eq=constraints, b_eq=y, bounds=bounds).x[:n]


def newton(X, y, steps=30, penalty=0.0):
    theta = np.zeros(X.shape[1])
    for _ in range(steps):
        p = expit(X @ theta)
        hessian = X.T * (p * (1 - p)) @ X + penalty * np.eye(theta.size)
        theta -= np.linalg.solve(hessian, X.T @ (p - y) + penalty * theta)
    return theta


def with_intercept(X, y):
    theta = lstsq(np.column_stack([X, np.ones(len(y))]), y)
    return theta[:-1], theta[-1]


def singular_pair(R, index=0):
    U, s, Vt = np.linalg.svd(R)
    return s[index] * U[:, [index]], Vt[[index]].T


def normal(X, y, lost=0):
    theta = lstsq(X, y)
    return theta, np.sum((X @ theta - y) ** 2) / (len(y) - lost)


RIGHT = {
    "ridge": (RIDGE, ridge),
    "ridge, with its own spelling": (RIDGE, lambda X, y, lam: ridge(X, y, lam)),
    "lasso": (LASSO, lasso),
    "absolute loss": (ABSOLUTE, least_absolute),
    "logistic": (LOGISTIC, newton),
    "two variables": (INTERCEPT, with_intercept),
    "nonnegative": (NONNEGATIVE, lambda X, y: scipy.optimize.nnls(X, y)[0]),
    "precision": (PRECISION, lambda S: np.linalg.inv(S)),
    "leading eigenvector": (RAYLEIGH, lambda S: np.linalg.eigh(S)[1][:, -1]),
    "low rank": (LOW_RANK, singular_pair),
    "likelihood": (NORMAL, normal),
}

WRONG = {
    "penalty 5% off": (RIDGE, lambda X, y, lambda_: ridge(X, y, 1.05 * lambda_)),
    "penalty ignored": (RIDGE, lambda X, y: lstsq(X, y)),
    "0.1% too large": (RIDGE, lambda X, y, lambda_: 1.001 * ridge(X, y, lambda_)),
    "far away": (RIDGE, lambda X, y, lambda_: 1e12 * ridge(X, y, lambda_)),
    "ridge for lasso": (LASSO, ridge),
    "two sweeps": (LASSO, lambda X, y, lambda_: lasso(X, y, lambda_, sweeps=2)),
    "all zero": (LASSO, lambda X, y, lambda_: np.zeros(X.shape[1])),
    "squares for absolute": (ABSOLUTE, lstsq),
    "two Newton steps": (LOGISTIC, lambda X, y: newton(X, y, steps=2)),
    "hidden penalty": (LOGISTIC, lambda X, y: newton(X, y, penalty=0.05)),
    "mean for intercept": (INTERCEPT, lambda X, y: (with_intercept(X, y)[0], y.mean())),
    "clipped": (NONNEGATIVE, lambda X, y: np.maximum(lstsq(X, y), 0)),
    "unconstrained": (NONNEGATIVE, lstsq),
    "not inverted": (PRECISION, lambda S: S),
    "a minimum": (RAYLEIGH, lambda S: np.linalg.eigh(S)[1][:, 0]),
    "a saddle": (LOW_RANK, lambda R: singular_pair(R, 1)),
    "unbiased variance": (NORMAL, lambda X, y: normal(X, y, lost=1)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_solvers_pass(name):
    specification, solver = RIGHT[name]
    problem(specification).check_solver(solver)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_solvers_fail(name):
    specification, solver = WRONG[name]
    with pytest.raises(CheckFailed, match="optimality"):
        problem(specification).check_solver(solver)


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        (lambda X, y: 1 / 0, "raised ZeroDivisionError"),
        (lambda X, y: None, r"tuple \(theta, b\)"),
        (lambda X, y: with_intercept(X, y)[::-1], "theta should have shape"),
        (lambda X, y: (X[0], np.nan), "not finite"),
        (lambda X, y: with_intercept(X, np.negative(y, out=y)), "changed the caller's y"),
    ],
)
def test_a_failure_names_its_cause(solver, message):
    with pytest.raises(CheckFailed, match=message):
        problem(INTERCEPT).check_solver(solver, examples=1)


def test_the_data_of_a_failure_run_as_pasted():
    seen, pasted = {}, {}
    with pytest.raises(CheckFailed) as failure:
        problem(RIDGE).check_solver(lambda **data: seen.update(data) or data["X"][0], examples=1)
    exec(str(failure.value).split("\n\n")[1], pasted)
    assert seen["X"].shape == (5, 2)
    assert all(np.array_equal(pasted[name], value) for name, value in seen.items())


def test_without_an_optimum_the_check_is_inconclusive():
    with pytest.raises(Inconclusive, match="optimum"):
        Problem("b'*x", "x", "b, x: n").check_solver(lambda b: -b)
    separable = {"X": [[1, 0.5], [2, -1], [-1, 0.3], [-2, 0]], "y": [1, 1, 0, 0]}
    with pytest.raises(Inconclusive):
        problem(LOGISTIC).check_solver(newton, data=separable)


def test_a_size_that_no_data_determine_is_passed_or_left_to_the_solver():
    def truncated(R, k):
        U, s, Vt = np.linalg.svd(R)
        return U[:, :k] * s[:k], Vt[:k].T

    factors = Problem("norm(R - U*V')^2", "U, V", "R: m x n; U: m x k; V: n x k")
    factors.check_solver(truncated, examples=3)
    factors.check_solver(lambda R: singular_pair(R), examples=3)
    with pytest.raises(CheckFailed):
        factors.check_solver(lambda R, k: truncated(R + 0.1, k), examples=3)


def test_a_closed_form_supports_a_tight_tolerance():
    problem(RIDGE).check_solver(ridge, rtol=1e-11)
    with pytest.raises(CheckFailed, match="off by"):
        problem(RIDGE).check_solver(lambda X, y, lambda_: ridge(X, y, lambda_ + 1e-8), rtol=1e-11)


def test_sizes_and_data_can_be_fixed():
    def solver(X, y, lambda_):
        assert (len(X), lambda_) == (17, 0.5)
        return ridge(X, y, 0.5)

    problem(RIDGE).check_solver(solver, sizes={"m": 17}, data={"lambda": 0.5}, examples=2)


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        (lambda A, b: b, {}, r"by name, \(X, y, lambda_\)"),
        (ridge, {"rtol": 0}, "rtol"),
        (ridge, {"sizes": {"q": 3}}, "q = 3"),
        (ridge, {"data": {"Z": 1}}, "not among the data"),
        (ridge, {"data": {"X": np.eye(3), "y": [1, 2]}}, "does not fit"),
    ],
)
def test_bad_arguments_are_rejected(solver, options, message):
    with pytest.raises(DeriveError, match=message):
        problem(RIDGE).check_solver(solver, **options)
