"""Generated modules export the facts on their variables and validate those on their data."""

from importlib import import_module

import jax
import numpy as np
import pytest
import scipy.sparse

import derive
from tests.derive.codegen.support import compiled

REGRESSION = "X: m x n; y: m; w: n"
BERNOULLI = "y ~ Bernoulli(sigmoid(X*w))", "w", REGRESSION
POISSON = "y ~ Poisson(exp(X*w))", "w", REGRESSION
EXPONENTIAL = "y ~ Exponential(exp(X*w))", "w", REGRESSION
NORMAL = "y ~ Normal(X*w, sigma^2)", "w", REGRESSION
RIDGE = "norm(X*w - y)^2 + lambda*norm(w)^2", "w", f"{REGRESSION}; lambda: positive"
PORTFOLIO = "w'*S*w/2 - mu'*w", "w", "S: n x n positive definite; mu: n"
COVARIANCE = "X ~ MultivariateNormal(mu, S)", "mu, S", "X: m x n; mu: n; S: n x n"
X, w = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 5.0]]), np.array([0.1, 0.2])


@pytest.fixture(params=["numpy", "array-api", "torch", "jax.numpy", "dask.array"])
def backend(request):
    """A target, and a function that converts an argument for it."""
    if request.param in ("numpy", "array-api"):
        return request.param, np.asarray
    library = (pytest.importorskip if request.param == "torch" else import_module)(request.param)
    return "array-api", lambda value: library.asarray(np.asarray(value, float))


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "expected"),
    [
        ("norm(X*w - y)^2", "w", REGRESSION, {}),
        ("norm(X*w - y)^2", "w", f"{REGRESSION} nonnegative", {"w": ("nonnegative",)}),
        ("tr(S) - logdet(S)", "S", "S: n x n positive definite", {"S": ("positive definite",)}),
        ("y ~ Normal(X*w, sigma^2)", "w, sigma", REGRESSION, {"sigma": ("positive",)}),
        ("y ~ Poisson(lambda)", "lambda", "y: m; lambda: scalar", {"lambda_": ("positive",)}),
        ("y ~ Bernoulli(p)", "p", "y: m; p: scalar", {"p": ("probability",)}),
        ("y ~ Bernoulli(1 - p)", "p", "y: m; p: scalar", {"p": ("probability",)}),
        ("y ~ Bernoulli(sigmoid(a))", "a", "y: m; a: scalar", {}),
    ],
)
def test_constraints_list_declared_and_implied_facts(formula, wrt, given, expected):
    assert expected == derive.Problem(formula, wrt, given).compile().CONSTRAINTS


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        (BERNOULLI, (X, [1, 2, 1]), r"y is declared binary .* y\[1\] is 2.0"),
        (BERNOULLI, (X, [1, 1, -1]), r"y\[2\] is -1.0"),
        (POISSON, (X, [1, -2, 1]), r"y is declared count .* y\[1\] is -2.0"),
        (POISSON, (X, [1, 2, 0.5]), r"y\[2\] is 0.5"),
        (EXPONENTIAL, (X, [np.nan, 2, 1]), r"y\[0\] is nan"),
        (EXPONENTIAL, (X, [1, -2, 1]), r"y\[1\] is -2.0"),
        (NORMAL, (X, [1, 2, 1], 0), "sigma is declared positive, but sigma is 0.0"),
        (RIDGE, (X, [1, 2, 1], -1), "lambda_ is -1.0"),
        (("sum(exp(X*w))", "w", "X: m x n nonnegative"), (X * [1, -1],), r"X\[1, 1\] is -1.0"),
        (("sum(w.*log(c))", "w", "c: n positive"), ([1, 0],), r"c\[1\] is 0.0"),
        (PORTFOLIO, ([[1, 2], [2, 1]], w), "S is not positive definite"),
        (PORTFOLIO, ([[4, 2], [1, 4]], w), r"S\[0, 1\] is 2.0 and S\[1, 0\] is 1.0"),
    ],
)
def test_invalid_data_are_rejected_by_entry(backend, text, data, message):
    target, convert = backend
    for _ in range(2):  # a failed check is not cached
        with pytest.raises(ValueError, match=message):
            compiled(*text, target).gradient(w, *map(convert, data))


def test_invalid_data_give_nan_under_jit():
    poisson, portfolio = (jax.jit(compiled(*t, "array-api").loss) for t in (POISSON, PORTFOLIO))
    assert np.isfinite(poisson(w, X, np.array([1.0, 2, 0])))
    assert np.isnan(poisson(w, X, np.array([1, 2, 0.5])))
    assert np.isfinite(portfolio(w, np.eye(2), w))
    assert np.isnan(portfolio(w, np.tri(2), w))


def test_the_numba_target_validates_data():
    pytest.importorskip("numba")
    with pytest.raises(ValueError, match=r"y\[1\] is 2.0"):
        compiled(*BERNOULLI, "numba").loss(w, X, [1, 2, 1])


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [
        (BERNOULLI, (0 * X, [0, 0.25, 1]), 3 * np.log(2)),
        (RIDGE, (0 * X, [1, 2, 0], 0), 5),
        (("sum(c.*w.^2)", "w", "c: n positive"), ([0, 100],), 4),
        (
            ("w'*inv(K + s*I)*w", "w", "K: n x n positive definite; s: positive"),
            (np.eye(2), 0),
            0.05,
        ),
        (PORTFOLIO, (np.ones((2, 2)), [0, 0]), 0.045),
    ],
)
def test_boundary_values_are_allowed_where_the_formula_is_defined(backend, text, data, expected):
    target, convert = backend
    assert float(compiled(*text, target).loss(w, *map(convert, data))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "invalid", "expected"),
    [
        ("y ~ Poisson(X*w)", [0.5, -1], 1 + np.log(2)),
        ("y ~ Bernoulli(X*w)", [2, 0.5], np.log(4)),
        ("y ~ Bernoulli(X*w)", [0.5, -1], np.log(4)),
        ("y ~ Bernoulli(exp(X*w - 1))", [2, 0.5], 0.5 - np.log1p(-np.exp(-0.5))),
    ],
)
def test_a_parameter_out_of_range_makes_the_loss_nan(backend, model, invalid, expected):
    target, convert = backend
    module, data = compiled(model, "w", REGRESSION, target), (convert(np.eye(2)), convert([1, 0]))
    assert float(module.loss([0.5, 0.5], *data)) == pytest.approx(expected)
    with np.errstate(invalid="ignore"):
        assert np.isnan(float(module.loss(invalid, *data)))
        assert np.isnan(float(module.loss_and_gradient(invalid, *data)[0]))


@pytest.mark.parametrize("p", ["sigmoid(X*w)", "(1 + erf(X*w/sqrt(2)))/2", "1./(1 + exp(-X*w))"])
def test_a_parameter_that_is_always_in_range_is_not_checked(p):
    assert "out of range" not in derive.Problem(f"y ~ Bernoulli({p})", "w", REGRESSION).code()


def test_a_line_search_may_leave_the_domain_of_a_variable():
    assert compiled("norm(w)^2", "w", "w: n nonnegative").loss([-2.0]) == 4


@pytest.mark.parametrize(
    "convert", [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csc_array]
)
def test_large_and_sparse_matrices_are_validated(convert):
    module, large = compiled("sum(exp(X*w))", "w", "X: m x n nonnegative"), np.zeros((50_000, 2))
    assert module._MAY_BE_SPARSE == ("X",)
    assert module.loss(w, convert(large)) == 50_000
    large[-1, 1] = -3
    with pytest.raises(ValueError, match=r"X\[49999, 1\] is -3.0"):
        module.loss(w, convert(large))


@pytest.mark.parametrize("target", ["numpy", "array-api"])
@pytest.mark.parametrize("size", [3, 80])
def test_a_matrix_is_factorised_again_only_after_it_changes(target, size, monkeypatch):
    module, S, calls = derive.Problem(*PORTFOLIO).compile(target), np.eye(size), []
    cholesky = np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda a: calls.append(1) or cholesky(a))
    for _ in range(3):
        module.loss(np.ones(size), S, np.ones(size))
    assert len(calls) == 1
    S[1, 1] = -1
    with pytest.raises(np.linalg.LinAlgError, match="S is not positive definite"):
        module.loss(np.ones(size), S, np.ones(size))


@pytest.mark.parametrize("target", ["numpy", "array-api"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_solve_rejects_every_singular_covariance(target, dtype):
    portfolio, covariance = (compiled(*text, target).solve for text in (PORTFOLIO, COVARIANCE))
    rng = np.random.default_rng(0)
    for offset in np.tile([0, 1, 1e3, 1e10 if dtype is np.float64 else 1e4], 50):
        units = 10 ** rng.uniform(-3, 3, 10)
        for draw_count in (5, 10):
            S = np.cov(rng.normal(size=(draw_count, 10)) * units, rowvar=False)
            with pytest.raises(np.linalg.LinAlgError, match="S is"):
                portfolio(S.astype(dtype), np.ones(10, dtype))
        data = ((rng.normal(size=(40, 4)) + offset) * units[:4]).astype(dtype)
        assert covariance(data)[1].dtype == dtype
        with pytest.raises(np.linalg.LinAlgError, match="full column rank"):
            covariance(data[:4])
        data[:, 2] = 0.1
        with pytest.raises(np.linalg.LinAlgError, match="full column rank"):
            covariance(data)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        (PORTFOLIO, ([[1, 2], [2, 1]], w)),
        (PORTFOLIO, ([[1, 1], [1, 1]], w)),
        (("tr(S*P) - logdet(P)", "P", "S, P: n x n positive definite"), (np.ones((2, 2)),)),
        (("c*norm(w)^2 - b'*w", "w", "c: positive; b: n"), (0, w)),
        (("sum(c.*w.^2) - b'*w", "w", "c: n positive; b: n"), ([1, 0], w)),
        (("norm(w)^2 - b'*inv(A)*w", "w", "A: n x n; b: n"), (np.outer([1, 3], [0.1, 0.7]), w)),
    ],
)
def test_solve_tests_what_it_divides_by(backend, text, data):
    target, convert = backend
    with pytest.raises(np.linalg.LinAlgError):
        compiled(*text, target).solve(*map(convert, data))


@pytest.mark.parametrize("target", ["numpy", "array-api"])
def test_units_do_not_make_a_matrix_singular(target):
    units = np.array([1e-12, 1e12])
    S = np.array([[2.0, 1], [1, 2]]) * np.outer(units, units)
    np.testing.assert_allclose(compiled(*PORTFOLIO, target).solve(S, 3 * units), 1 / units)
