"""A fact on a variable is a constraint in `minimize`."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import derive
from numeric import ConvergenceWarning, minimize
from numeric.kernels import gaussian, mse
from numeric.optimize.objective import Objective
from tests.numeric.test_optimize import compile_kernel as compile_loss

SQUARES = "norm(X*w - y)^2"
METHODS = [{}, {"method": "descent"}, {"rate": 0.004}]


def compile_regression(formula, fact):
    return compile_loss(formula, "w", f"X: m x n; y: m; w: n {fact}")


def copy_module(module, **constants):
    """A module as one writes it by hand: no `hessian`, and only the given optional constants."""
    names = ("VARIABLES", "DATA", "SENSE", "loss_and_gradient", "hvp")
    return SimpleNamespace(**{name: getattr(module, name) for name in names}, **constants)


@pytest.fixture
def data(rng):
    X = rng.standard_normal((60, 5))
    return {"X": X, "y": X @ [1, -2, 0.5, -1, 3] + rng.standard_normal(60)}


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("start", [0.0, 1.0, -3.0])
def test_nonnegative_least_squares(data, options, start):
    module = compile_regression(SQUARES, "nonnegative")
    fit = minimize(module, np.full(5, start), path=True, **data, **options)
    expected = scipy.optimize.nnls(data["X"], data["y"])[0]
    assert fit.converged and (fit.path >= 0).all() and (expected == 0).any()
    assert_allclose(fit.theta, expected, rtol=1e-8, atol=0)


@pytest.mark.parametrize("shape", [(40, 12), (200, 90), (10, 30)])
@pytest.mark.parametrize("has_hessian", [True, False])
def test_nonnegative_least_squares_on_correlated_unscaled_columns(rng, shape, has_hessian):
    X = rng.standard_normal(shape) + 2 * rng.standard_normal((shape[0], 1))
    y = X @ rng.standard_normal(shape[1]) + 10 * rng.standard_normal(shape[0])
    X *= np.geomspace(1e-3, 1e3, shape[1])
    module = compile_regression(SQUARES, "nonnegative")
    module = module if has_hessian else copy_module(module, CONSTRAINTS=module.CONSTRAINTS)
    fit = minimize(module, np.ones(shape[1]), X=X, y=y)
    assert fit.converged
    assert_allclose(fit.theta, scipy.optimize.nnls(X, y)[0], rtol=1e-6, atol=0)


def test_every_bound_is_active(data):
    X = np.abs(data["X"])
    fit = minimize(compile_regression(SQUARES, "nonnegative"), np.ones(5), X=X, y=-X[:, 0])
    assert fit.converged
    assert_array_equal(fit.theta, 0)


@pytest.mark.parametrize("options", METHODS)
def test_a_kink_at_the_bound(rng, options):
    X, y = 5 * np.linalg.qr(rng.standard_normal((30, 8)))[0], rng.standard_normal(30)
    module = compile_regression("norm(X*w - y)^2/2 + 2*norm1(w)", "nonnegative")
    fit = minimize(module, np.zeros(8), X=X, y=y, **options)
    assert fit.converged
    assert_allclose(fit.theta, np.maximum(X.T @ y - 2, 0) / 25, rtol=1e-7, atol=0)


def test_nonnegative_absolute_loss_matches_linear_programming(data):
    identity = np.eye(60)
    equations = np.c_[data["X"], identity, -identity]
    expected = scipy.optimize.linprog([0] * 5 + [1] * 120, A_eq=equations, b_eq=data["y"])
    fit = minimize(compile_regression("norm1(X*w - y)", "nonnegative"), np.ones(5), **data)
    assert fit.converged and fit.loss == pytest.approx(expected.fun, rel=1e-8)
    assert_allclose(fit.theta, expected.x[:5], rtol=1e-5, atol=0)


@pytest.mark.parametrize("fact", ["nonnegative", "positive"])
@pytest.mark.parametrize("start", [0.0, 50.0])
def test_an_infinite_derivative_at_the_bound(fact, start):
    module = compile_loss("sum(w.*log(w)) + c'*w", "w", f"c: n; w: n {fact}")
    c = np.array([-2.0, 1.0, 9.0])
    fit = minimize(module, np.full(3, start), c=c)
    assert fit.converged
    assert_allclose(fit.theta, np.exp(-1 - c), rtol=1e-8)


def test_nonnegative_factorisation(rng):
    R = rng.random((7, 2)) @ rng.random((2, 5))
    given = "R: m x n; U: m x k nonnegative; V: n x k nonnegative"
    module = compile_loss("norm(R - U*V')^2", "U, V", given)
    fit = minimize(module, (rng.random((7, 2)), rng.random((5, 2))), R=R)
    assert fit.converged and fit.loss < 1e-18 and min(part.min() for part in fit.theta) >= 0


@pytest.mark.parametrize("options", METHODS)
def test_an_infimum_at_an_excluded_bound_is_named(data, options):
    with pytest.warns(ConvergenceWarning, match=r"bound on w\[1\], w\[3\]"):
        fit = minimize(compile_regression(SQUARES, "positive"), np.ones(5), **data, **options)
    assert not fit.converged and (fit.theta > 0).all()
    assert_allclose(fit.theta, scipy.optimize.nnls(data["X"], data["y"])[0], atol=1e-7)


@pytest.mark.parametrize("start", [-2.0, 0.0, 1e-3, 1.0, 1e3])
def test_a_standard_deviation_stays_positive(data, start):
    given = "X: m x n; y: m; w: n"
    module = compile_loss("y ~ Normal(X*w, sigma^2)", "w, sigma", given)
    fit = minimize(module, (np.zeros(5), start), **data)
    residual = np.linalg.lstsq(data["X"], data["y"])[1][0]
    assert fit.converged and fit.theta[1] == pytest.approx((residual / 60) ** 0.5, rel=1e-9)


@pytest.mark.parametrize("start", [-1.0, 0.0, 0.999, 1.0, 4.0])
def test_a_probability(start):
    module = compile_loss("y ~ Bernoulli(p)", "p", "y: m; p: scalar")
    fit = minimize(module, start, y=[1, 0, 0, 0, 0])
    assert fit.converged and fit.theta == pytest.approx(0.2, rel=1e-9)
    for label in (0, 1):
        with pytest.warns(ConvergenceWarning, match="bound on p"):
            fit = minimize(module, start, y=[label] * 5)
        assert 0 < fit.theta < 1 and fit.theta == pytest.approx(label, abs=1e-8)


@pytest.mark.parametrize("options", [{}, {"method": "descent"}, {"rate": 0.1}])
def test_matrix_facts(rng, options):
    B = rng.standard_normal((3, 3))
    values, vectors = np.linalg.eigh(B + B.T)
    assert values[0] < 0 < values[-1]
    symmetric = compile_loss("norm(S - B)^2", "S", "B: n x n; S: n x n symmetric")
    fit = minimize(symmetric, B @ B, B=B, **options)
    assert fit.converged
    assert_allclose(fit.theta, (B + B.T) / 2, atol=1e-8)

    definite = compile_loss("norm(S - B)^2", "S", "B: n x n; S: n x n positive definite")
    fit = minimize(definite, np.zeros((3, 3)), B=B @ B.T, **options)
    assert fit.converged
    assert_allclose(fit.theta, B @ B.T, atol=1e-8)
    with pytest.warns(ConvergenceWarning, match="S approaches a singular matrix"):
        fit = minimize(definite, -np.eye(3), B=B + B.T, **options)
    assert np.linalg.eigvalsh(fit.theta)[0] > 0
    assert_allclose(fit.theta, vectors * np.maximum(values, 0) @ vectors.T, atol=1e-7)


@pytest.mark.parametrize("fact", ["binary", "sign", "count"])
def test_a_discrete_variable_is_rejected(data, fact):
    with pytest.raises(ValueError, match=f"theta is declared {fact}"):
        minimize(copy_module(mse, CONSTRAINTS={"theta": (fact,)}), np.zeros(5), **data)


def test_a_module_without_constraints(data):
    expected = np.linalg.lstsq(data["X"], data["y"])[0]
    assert_allclose(minimize(copy_module(gaussian), (np.zeros(5), 1), **data).theta[0], expected)
    given = "X: m x n; S: n x n positive definite"
    module = copy_module(compile_loss("m*logdet(S) + tr(inv(S)*X'*X)", "S", given))
    fit = minimize(module, np.eye(5), X=data["X"])
    assert fit.converged
    assert_allclose(fit.theta, data["X"].T @ data["X"] / 60, atol=1e-9)


def test_a_singular_trial_point_on_torch_data():
    torch = pytest.importorskip("torch")
    given = "B: n x n; S: n x n"
    problem = derive.Problem("tr(inv(S)*B) + norm(S)^2", wrt="S", given=given)
    objective = Objective(problem.compile("array-api"), np.eye(2), {"B": torch.eye(2).double()})
    assert objective.evaluate_at(np.zeros(4)).loss == np.inf
    module, B = objective.module, np.diag([1.0, 8.0])[::-1, ::-1]
    expected = minimize(module, 3 * np.eye(2), B=B, method="descent")
    fit = minimize(module, 3 * torch.eye(2), B=torch.tensor(B.copy()), method="descent")
    assert fit.converged == expected.converged
    assert_allclose(fit.theta, expected.theta, atol=1e-8)


def test_labels_in_another_order_are_rejected(data):
    pandas = pytest.importorskip("pandas")
    X, y = pandas.DataFrame(data["X"], columns=list("abcde")), pandas.Series(data["y"])
    module, start = compile_regression(SQUARES, "nonnegative"), pandas.Series(-1, X.columns)
    fit = minimize(module, start, X=X, y=y)
    assert_allclose(fit.theta, scipy.optimize.nnls(X, y)[0])
    with pytest.raises(ValueError, match="different order"):
        minimize(module, np.zeros(5), X=X, y=y.sort_values())
    with pytest.raises(ValueError, match="different order"):
        minimize(module, start[::-1], X=X, y=y)


def test_a_module_with_a_hessian_and_no_hvp(data):
    module = copy_module(mse, hessian=mse.hessian)
    del module.hvp
    fit = minimize(module, np.zeros(6), X=data["X"][:, [0, 0, 1, 2, 3, 4]], y=data["y"])
    assert fit.converged and fit.loss == pytest.approx(minimize(mse, np.zeros(5), **data).loss)
