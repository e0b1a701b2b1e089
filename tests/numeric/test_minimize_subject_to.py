"""`minimize` with equality and inequality constraints."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize import linprog, nnls
from scipy.special import softmax

from derive import Problem
from numeric import ConvergenceWarning, minimize

RNG = np.random.default_rng(0)
X, Y, C = RNG.standard_normal((20, 5)), RNG.standard_normal(20), RNG.standard_normal(5)
PCA = ("maximize over w: w'*S*w subject to w'*w = 1", "", "S: n x n symmetric")
LINEAR_PROGRAM = ("c'*x subject to A*x = b, x >= 0", "x", "A: m x n")


@cache
def compile_problem(formula, wrt, given):
    return Problem(formula, wrt, given).compile()


@pytest.mark.parametrize("scales", [1.0, 10.0 ** np.arange(-4, 6, 2)])
def test_nonnegative_least_squares_matches_scipy(scales):
    module = compile_problem("norm(X*w - y)^2 subject to w >= 0", "w", "X: m x n")
    fit = minimize(module, -np.ones(5), X=X * scales, y=Y, path=True)
    assert fit.converged and fit.method.startswith("SLSQP") and len(fit.path) == len(fit.history)
    np.testing.assert_allclose(fit.theta * scales, nnls(X, Y)[0], rtol=1e-11)


@pytest.mark.parametrize("start", [np.zeros(3), *np.eye(3)])
def test_a_stationary_start_is_not_reported_as_the_optimum(start):
    fit = minimize(compile_problem(*PCA), start, S=np.diag([1.0, 2.0, 3.0]))
    assert fit.converged
    np.testing.assert_allclose(np.abs(fit.theta), [0, 0, 1], atol=1e-12)


def test_an_inflection_point_is_not_reported_as_the_optimum():
    fit = minimize(compile_problem("x^3 subject to x >= -1", "x", "x: scalar"), 0.0)
    assert fit.converged and fit.theta == pytest.approx(-1)


def test_negative_curvature_outside_the_feasible_cone_is_ignored():
    module = compile_problem("a*b subject to a >= 0, b >= 0", "a, b", "a, b: scalar")
    fit = minimize(module, (0.0, 0.0))
    assert fit.converged and fit.loss == 0


@pytest.mark.parametrize(
    ("constraint", "given"), [("", "p: k simplex"), (" subject to sum(p) = 1", "p: k positive")]
)
def test_gibbs_distribution(constraint, given):
    fit = minimize(compile_problem(f"c'*p + p'*log(p){constraint}", "p", given), 3 + C, c=C)
    assert fit.converged
    np.testing.assert_allclose(fit.theta, softmax(-C), rtol=1e-11)


def test_an_infimum_on_an_excluded_bound_does_not_converge():
    module = compile_problem("norm(x - y)^2 subject to sum(x) = 1", "x", "x: n positive; y: n")
    with pytest.warns(ConvergenceWarning, match=r"x\[2\] approaches a bound"):
        assert not minimize(module, np.ones(3), y=[1.0, 0.5, -1.0]).converged


def test_redundant_equalities_are_accepted():
    A, b = np.vstack([X[:2], X[:2]]), np.tile(X[:2] @ np.ones(5), 2)
    fit = minimize(compile_problem(*LINEAR_PROGRAM), np.zeros(5), c=C**2, A=A, b=b)
    assert fit.converged
    np.testing.assert_allclose(fit.theta, linprog(C**2, A_eq=A, b_eq=b).x, atol=1e-11)


def test_an_optimum_on_a_kink():
    module = compile_problem("norm(x - y)^2 subject to norm1(x) <= 1", "x", "x, y: n")
    fit = minimize(module, np.zeros(4), y=[1.0, -0.5, 0.1, -0.2])
    assert fit.converged
    np.testing.assert_allclose(fit.theta, [0.75, -0.25, 0, 0], atol=1e-9)


def test_an_infeasible_problem_is_an_error():
    with pytest.raises(ValueError, match="is infeasible"):
        minimize(compile_problem(*LINEAR_PROGRAM), np.zeros(2), c=[1, 1], A=[[1, 1]], b=[-1])
    module = compile_problem("sum(x) subject to x'*x <= t", "x", "x: n; t: scalar")
    with pytest.raises(ValueError, match="appears infeasible"):
        minimize(module, np.zeros(2), t=-1.0)


def test_an_unbounded_problem_does_not_converge():
    with pytest.warns(ConvergenceWarning, match="without bound"):
        fit = minimize(compile_problem(*LINEAR_PROGRAM), np.zeros(2), c=[-1, 0], A=[[1, -1]], b=[1])
    assert not fit.converged


def test_options_of_the_unconstrained_methods():
    with pytest.raises(ValueError, match="method and rate"):
        minimize(compile_problem(*PCA), C, S=X.T @ X, rate=0.1)
    with pytest.warns(ConvergenceWarning, match="max_steps"):
        assert not minimize(compile_problem(*PCA), C, S=X.T @ X, max_steps=1).converged
