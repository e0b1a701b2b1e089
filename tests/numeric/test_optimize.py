import warnings
from functools import cache

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import derive
from numeric import ConvergenceWarning, DivergenceError, least_squares, minimize
from numeric.kernels import gaussian, mse
from tests.numeric.reference import nist_sets

LOGISTIC = "sum(softplus(X*theta)) - y'*X*theta"


@cache
def compile_kernel(formula, wrt="theta", given="X: m x n; y: m; theta: n"):
    return derive.Problem(formula, wrt=wrt, given=given).compile()


@pytest.fixture
def data(rng):
    X = rng.standard_normal((60, 3))
    return {"X": X, "y": X @ [1, -2, 0.5] + rng.standard_normal(60)}


@pytest.mark.parametrize("options", [{}, {"method": "descent"}, {"rate": 0.5}])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_each_method_reaches_least_squares(data, options, unit):
    fit = minimize(mse, np.zeros(3), X=data["X"], y=data["y"] * unit, **options)
    assert fit.converged and (np.diff(fit.history) <= 1e-14 * fit.history[0]).all()
    assert_allclose(fit.theta, least_squares(**data).theta * unit, rtol=1e-8)


def test_a_rate_gives_the_textbook_iteration(data):
    with pytest.warns(ConvergenceWarning, match="all 1 steps"):
        fit = minimize(mse, [0, 0, 0], rate=0.1, max_steps=1, path=True, **data)
    assert not fit.converged
    assert_allclose(fit.path, [np.zeros(3), 0.1 * data["X"].T @ data["y"] / 60])
    with pytest.raises(DivergenceError) as caught:
        minimize(mse, [0, 0, 0], rate=5, **data)
    assert caught.value.largest_stable_rate == pytest.approx(
        120 / np.linalg.norm(data["X"], 2) ** 2
    )


def test_newton_on_raw_features(raw):
    X, y = np.c_[np.ones(80), raw[0]], raw[1]
    assert_allclose(minimize(mse, np.zeros(4), X=X, y=y).theta, least_squares(X, y).theta, 1e-9)
    with pytest.warns(ConvergenceWarning):
        assert not minimize(mse, np.zeros(4), X=X, y=y, method="descent", max_steps=200).converged


@pytest.mark.parametrize("method", ["newton", "ascent"])
def test_maximising_keeps_the_sign(tmp_path, data, method):
    file = tmp_path / "up.loss"
    file.write_text("maximize over theta: 5 - norm(X*theta - y)^2")
    up = derive.Problem.load(file).compile()
    fit = minimize(up, np.zeros(3), method=method, **data)
    assert_allclose(fit.theta, least_squares(**data).theta, rtol=1e-8)
    assert fit.history[0] < fit.loss == up.loss(fit.theta, **data)
    with pytest.raises(ValueError, match="says maximize"):
        minimize(up, np.zeros(3), method="descent", **data)


def test_the_likelihood_is_greatest_at_least_squares(data):
    theta, sigma = minimize(gaussian, (np.zeros(3), 50), **data).theta
    direct = least_squares(**data)
    assert_allclose([*theta, sigma**2], [*direct.theta, 2 * direct.loss], rtol=1e-9)


@pytest.mark.parametrize("formula", ["sum((X*theta - y).^4)", "sum(huber(X*theta - y, 0.1))"])
def test_other_smooth_losses(data, formula):
    fit = minimize(compile_kernel(formula), np.full(3, 100.0), **data)
    assert (
        fit.converged and np.abs(compile_kernel(formula).gradient(fit.theta, **data)).max() < 1e-7
    )


def test_logistic_regression(data):
    X, y = data["X"] * [1e4, 1, 1e-4], data["y"] > 0
    fit = minimize(compile_kernel(LOGISTIC), np.zeros(3), X=X, y=y)
    assert fit.converged and len(fit.history) < 15
    assert np.abs(data["X"].T @ (scipy.special.expit(X @ fit.theta) - y)).max() < 1e-9


def test_separable_classes_have_no_minimum(data):
    with pytest.warns(ConvergenceWarning):
        fit = minimize(compile_kernel(LOGISTIC), np.zeros(3), X=data["X"], y=data["X"][:, 0] > 0)
    assert not fit.converged


@pytest.mark.parametrize("formula", ["sum(X*theta)", "-norm(theta)^2", "sum(exp(theta))"])
def test_no_minimum_is_not_success(data, formula):
    with pytest.warns(ConvergenceWarning):
        assert not minimize(compile_kernel(formula), np.ones(3), max_steps=1000, **data).converged


def test_absolute_loss_matches_linear_programming(raw):
    X, y = np.c_[np.ones(80), raw[0]], raw[1]
    least = -scipy.optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(4), bounds=(-1, 1)).fun
    fit = minimize(compile_kernel("norm1(X*theta - y)"), np.zeros(4), X=X, y=y)
    assert fit.converged and fit.loss == pytest.approx(least, rel=1e-8)


def test_the_lasso(rng):
    X, y = np.linalg.qr(rng.standard_normal((30, 8)))[0], rng.standard_normal(30)
    lasso = compile_kernel("1/2*norm(X*theta - y)^2 + lambda*norm1(theta)")
    fit = minimize(lasso, np.zeros(8), X=X, y=y, **{"lambda": 0.6})
    assert fit.converged
    assert_allclose(fit.theta, np.sign(X.T @ y) * np.maximum(np.abs(X.T @ y) - 0.6, 0), atol=1e-6)


def test_rosenbrock():
    fit = minimize(compile_kernel("100*(b - a^2)^2 + (1 - a)^2", "a, b", "a, b: scalar"), (-1.2, 1))
    assert_allclose(fit.theta, [1, 1], rtol=1e-10)


@pytest.mark.parametrize("size", [4, 12])
def test_a_definite_matrix_stays_in_its_domain(rng, size):
    X = rng.standard_normal((50, size)) * 0.1
    given = "X: m x n; S: n x n positive definite"
    fit = minimize(compile_kernel("m*logdet(S) + tr(inv(S)*X'*X)", "S", given), np.eye(size), X=X)
    assert fit.converged
    assert_allclose(fit.theta, X.T @ X / 50, atol=1e-10)


@pytest.mark.parametrize("rows", [5, 40])
def test_a_start_at_a_saddle(rng, rows):
    R = rng.standard_normal((rows, 4))
    product = compile_kernel("norm(R - U*V')^2", "U, V", "R: m x n; U: m x k; V: n x k")
    fit = minimize(product, (np.zeros((rows, 2)), np.zeros((4, 2))), R=R)
    assert fit.converged and fit.loss == pytest.approx((np.linalg.svd(R)[1][2:] ** 2).sum())


def test_dependent_columns(data):
    X = np.c_[data["X"], data["X"][:, 0]]
    fit = minimize(mse, np.zeros(4), X=X, y=data["y"])
    assert fit.converged and fit.loss == pytest.approx(least_squares(**data).loss)


def test_sparse_data(rng):
    X, y = scipy.sparse.random_array((300, 20), density=0.2, rng=rng), rng.random(300)
    assert_allclose(
        minimize(mse, np.zeros(20), X=X, y=y).theta, least_squares(X.toarray(), y).theta
    )


def test_data_may_take_the_name_of_an_option():
    shifted = compile_kernel("(x - rate)^2 + k", "x", "x, rate, k: scalar")
    assert minimize(shifted, 0, rate=3, k=1e9).theta == pytest.approx(3)


def test_invalid_arguments_are_rejected(data):
    with pytest.raises(ValueError, match=r"takes the data \(X, y\)"):
        minimize(mse, np.zeros(3), X=data["X"])
    with pytest.raises(ValueError, match=r"y\[1\] is NaN"):
        minimize(mse, [0], X=[[1], [2]], y=[1, np.nan])
    with pytest.raises(ValueError, match="outside the domain"):
        minimize(compile_kernel("-sum(log(theta))"), -np.ones(3), **data)
    with pytest.raises(ValueError, match="tuple"):
        minimize(gaussian, np.zeros(3), **data)


def test_curvature_below_rounding_does_not_give_false_convergence(shared):
    (filip,) = (case for case in nist_sets(shared) if case.name == "Filip")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = minimize(mse, np.zeros(11), X=filip.design, y=filip.y, max_steps=300)
    assert not fit.converged or fit.loss < 1.001 * filip.fit().loss


def test_a_matrix_variable_on_raw_features(rng):
    X, Y = rng.standard_normal((90, 30)) * np.geomspace(1e-4, 1e4, 30), rng.random((90, 3))
    squares = compile_kernel("norm(X*W - Y)^2", "W", "X: m x n; W: n x k; Y: m x k")
    fit = minimize(squares, np.zeros((30, 3)), X=X, Y=Y)
    assert_allclose(fit.theta, least_squares(X, Y).theta, rtol=1e-6)


def test_dask_data_is_never_gathered(data, monkeypatch):
    array = pytest.importorskip("dask.array")
    lazy = {name: array.from_array(value, chunks=20) for name, value in data.items()}
    monkeypatch.setattr(array.Array, "__array__", lambda *_, **__: pytest.fail("gathered"))
    module = derive.Problem("norm(X*theta - y)^2", wrt="theta").compile("array-api")
    assert_allclose(minimize(module, np.zeros(3), **lazy).theta, least_squares(**data).theta)
