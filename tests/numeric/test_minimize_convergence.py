"""`converged=True` from `minimize` means a local optimum, and a local optimum gives it."""

import warnings
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

from numeric import (
    ConvergenceWarning,
    gradient_descent,
    least_squares,
    minimize,
    stochastic_gradient_descent,
)
from numeric.kernels import mse
from tests.numeric.test_minimize_constraints import copy_module
from tests.numeric.test_optimize import LOGISTIC
from tests.numeric.test_optimize import compile_kernel as compile_loss

POISSON = "sum(exp(X*theta)) - y'*X*theta"
METHODS = ["newton", "descent"]


def minimize_quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return minimize(*arguments, **options)


def compile_scalar(formula, names="x"):
    return compile_loss(formula, names, f"{names}: scalar")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "start", "expected"),
    [
        ("x^4 - x^3", 0, -27 / 256),
        ("x^4 - x^3", -1, -27 / 256),
        ("x^4 - x^3 + 1000000", 0, 1e6 - 27 / 256),
        ("x^2 - abs(x)", 0, -0.25),
        ("x^2 - relu(-x)", 0, -0.25),
        ("(x - 3)^2 - abs(x - 3)", 3, -0.25),
        ("x^6 - x^4", 0, -4 / 27),
        ("(relu(x - 50) - 2)^2", 1, 0),
        ("x^4", 0, 0),
        ("x^4", 1, 0),
        ("(x - 2)^4 + 5", 0, 5),
        ("abs(x)", 0, 0),
        ("relu(x)", -1, 0),
        ("relu(1 - x)^2", 0, 0),
        ("relu(1 - x)^3", 0, 0),
        ("exp(-x) + x^2/10^12", 0, 6.1399e-10),
    ],
)
def test_the_result_is_a_minimum(formula, start, expected, method):
    fit = minimize(compile_scalar(formula), start, method=method)
    assert fit.converged and fit.loss == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("options", [{}, {"method": "descent"}, {"rate": 0.01}])
@pytest.mark.parametrize(
    ("formula", "start"),
    [
        ("-x^4", 0),
        ("x^3", 0),
        ("x^3", 1),
        ("-abs(x)", 0),
        ("1 + exp(-x)", 0),
        ("1 + exp(-x)", 800),
        ("1 + 1/(1 + x^2)", 1),
        ("tanh(x)", 0),
        ("-exp(-(x - 300)^2)", 0),
    ],
)
def test_no_minimum_is_reached(formula, start, options):
    with pytest.warns(ConvergenceWarning):
        assert not minimize(compile_scalar(formula), start, max_steps=300, **options).converged


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(a - 1)^2 + b^2 - abs(b)", -0.25),
        ("10*abs(a) + b^2 - abs(b)", -0.25),
        ("(a - 1)^2 + b^4 - b^3", -27 / 256),
        ("a^4 + b^4 - 2.1*a^2*b^2 + (a^2 + b^2)^3", -1 / 432000),
        ("(a - b)^2 + (a + b)^4 - (a + b)^3", -27 / 256),
        ("5*abs(a - b) + (a + b)^2 - abs(a + b)", -0.25),
    ],
)
def test_a_degenerate_saddle_is_not_a_minimum(formula, expected, method):
    fit = minimize_quietly(compile_scalar(formula, "a, b"), (0, 0), method=method, max_steps=500)
    assert fit.converged or fit.loss < 0
    assert not fit.converged or fit.loss == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("start", [0.0, -5.0])
def test_a_start_with_inactive_units(rng, start):
    X, expected = rng.random((40, 3)), np.array([1, 2, 0.5])
    module = compile_loss("norm(relu(X*theta) - y)^2")
    fit = minimize(module, np.full(3, start), X=X, y=X @ expected)
    assert fit.converged
    assert_allclose(fit.theta, expected)


def make_separated_group(rng, formula, column_count=3):
    """Column 2 marks a group whose labels are all 1, or whose counts are all 0."""
    row_count = 60 * column_count
    group = np.arange(row_count) < 12
    X = rng.standard_normal((row_count, column_count))
    X[:, 0], X[:, 2] = 1, group
    if formula == POISSON:
        return X, rng.poisson(3, row_count) * ~group
    return X, (rng.random(row_count) < 0.5) | group


@pytest.mark.parametrize("formula", [LOGISTIC, POISSON])
@pytest.mark.parametrize(("method", "unit"), [("newton", 1e-3), ("newton", 1), ("descent", 1)])
def test_a_diverging_coefficient_is_named(rng, formula, method, unit):
    X, y = make_separated_group(rng, formula)
    X[:, 2] *= unit
    with pytest.warns(ConvergenceWarning, match=r"as theta\[2\] diverges"):
        fit = minimize(compile_loss(formula), np.zeros(3), X=X, y=y, method=method, max_steps=500)
    with pytest.warns(ConvergenceWarning, match=r"as theta\[2\] diverges"):
        assert not minimize(compile_loss(formula), fit.theta, X=X, y=y).converged


@pytest.mark.parametrize("formula", [LOGISTIC, POISSON])
@pytest.mark.parametrize("column_count", [3, 70])
def test_a_separated_reference_level(rng, formula, column_count):
    X, y = make_separated_group(rng, formula, column_count)
    module = copy_module(compile_loss(formula))
    with pytest.warns(ConvergenceWarning, match=r"as theta\[2\] diverges"):
        minimize(module, np.zeros(column_count), X=X, y=y)
    X[:, 2] = 1 - X[:, 2]
    with pytest.warns(ConvergenceWarning, match=r"as theta\[[02]\], theta\[[02]\] diverge"):
        minimize(module, np.zeros(column_count), X=X, y=y)


@pytest.mark.parametrize("penalty", [1e-2, 1e-8])
def test_a_penalty_makes_the_optimum_finite(rng, penalty):
    X, y = make_separated_group(rng, LOGISTIC)
    module = compile_loss(LOGISTIC + " + c*norm(theta)^2")
    for labels in (y, X[:, 1] > 0):
        assert minimize(module, np.zeros(3), X=X, y=labels, c=penalty).converged


@pytest.mark.parametrize("offset", [1e3, 1e6, 1e8, 1.7e9, 1.7e12])
@pytest.mark.parametrize("method", METHODS)
def test_digits_lost_to_an_offset(rng, offset, method):
    t = rng.uniform(0, 100, 50)
    X, y = np.c_[np.ones(50), offset + t], 3 + 0.5 * t + rng.standard_normal(50)
    fit = minimize_quietly(mse, np.zeros(2), X=X, y=y, method=method, max_steps=300)
    assert fit.converged or offset > 1e6 or method == "descent"
    if fit.converged:
        assert_allclose(fit.theta, least_squares(X, y).theta, rtol=1e-8)


@pytest.mark.parametrize(
    "formula", ["sum(relu(1 - y.*(X*theta)))", "sum(relu(1 - y.*(X*theta)).^2)"]
)
@pytest.mark.parametrize("method", METHODS)
def test_a_hinge_attains_zero(rng, formula, method):
    X = rng.standard_normal((40, 3))
    y = np.sign(X[:, 0])
    X[:, 0] += 0.3 * y
    fit = minimize(compile_loss(formula), np.zeros(3), X=X, y=y, method=method)
    assert fit.converged and fit.loss < 1e-18
    assert minimize(compile_loss(formula), 2 * fit.theta, X=X, y=y, method=method).converged


def test_the_lasso_has_exact_zeros(rng):
    X, y = np.linalg.qr(rng.standard_normal((30, 8)))[0], rng.standard_normal(30)
    module = compile_loss("norm(X*theta - y)^2/2 + c*norm1(theta)")
    for c in (0.6, 10):
        fit = minimize(module, np.zeros(8), X=X, y=y, c=c)
        assert fit.converged and ((fit.theta == 0) == (np.abs(X.T @ y) < c)).all()


@pytest.mark.parametrize("column_count", [4, 24])
def test_a_separated_class_in_softmax_regression(rng, column_count):
    X, Y = rng.standard_normal((200, column_count)), np.eye(3)[rng.integers(0, 3, 200)]
    formula = "sum(i, logsumexp(W'*X[i])) - sum(Y.*(X*W))"
    module = compile_loss(formula, "W", "X: m x n; Y: m x k; W: n x k")
    assert minimize(module, np.zeros((column_count, 3)), X=X, Y=Y).converged
    X[:, 1] = Y[:, 0] * (np.arange(200) < 20)
    with pytest.warns(ConvergenceWarning, match=r"as (W\[1, \d\],? ){3}diverge"):
        minimize(module, np.zeros((column_count, 3)), X=X, Y=Y)


@pytest.mark.parametrize(("formula", "start"), [("-x^2", 0), ("log(x)", 1), ("-log(x)", 1)])
def test_an_unbounded_loss_of_a_nonnegative_variable(formula, start):
    with pytest.warns(ConvergenceWarning):
        assert not minimize(compile_loss(formula, "x", "x: nonnegative"), start).converged


def test_the_likelihood_of_an_exact_fit_is_unbounded(rng):
    X = rng.standard_normal((100, 3))
    module = compile_loss("y ~ Normal(X*w, sigma^2)", "w, sigma", "X: m x n; y: m; w: n")
    with pytest.warns(ConvergenceWarning):
        minimize(module, (np.zeros(3), 1), X=X, y=X @ [1, 2, 3], max_steps=500)


@pytest.mark.parametrize("positive_class", [0, 1])
def test_probit_regression_matches_statsmodels(positive_class):
    datasets = pytest.importorskip("sklearn.datasets")
    models = pytest.importorskip("statsmodels.discrete.discrete_model")
    features, labels = datasets.load_breast_cancer(return_X_y=True)
    X, y = np.c_[np.ones(len(labels)), features[:, :10]], 1.0 * (labels == positive_class)
    given = "X: m x n; y: m; w: n; P = (1 + erf(X*w/sqrt(2)))/2"
    module = compile_loss("-sum(y.*log(P) + (1 - y).*log(1 - P))", "w", given)
    fit, expected = minimize(module, np.zeros(11), X=X, y=y), models.Probit(y, X).fit(disp=False)
    assert fit.converged and -fit.loss == pytest.approx(expected.llf, rel=1e-10)
    assert_allclose(fit.theta, expected.params, rtol=1e-6)


@pytest.mark.parametrize("solver", [gradient_descent, stochastic_gradient_descent])
def test_the_linear_descents_do_not_converge_along_a_numerically_null_direction(rng, solver):
    t = rng.uniform(0, 100, 50)
    X, y = np.c_[np.ones(50), 1.7e9 + t], 0.5 * t + rng.standard_normal(50)
    fit = solver(X, y)
    assert fit.converged and fit.loss <= 1.01 * least_squares(X, y).loss
    with pytest.warns(ConvergenceWarning):
        assert not solver(X, y, scaling=None).converged


def test_an_ordinary_fit_takes_few_passes(rng):
    X = rng.standard_normal((200, 4))
    counts = Counter()
    module = copy_module(mse)

    def count_calls(name):
        return lambda *arguments: counts.update([name]) or getattr(mse, name)(*arguments)

    for name in ("loss_and_gradient", "hessian", "hvp"):
        setattr(module, name, count_calls(name))
    assert minimize(module, np.zeros(4), X=X, y=rng.standard_normal(200)).converged
    assert counts["hessian"] == 1 and counts.total() <= 6


@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_leaves_a_start_with_equal_components(seed):
    rng = np.random.default_rng(seed)
    formula = "-sum(log(p*exp(-(x - a).^2/2) + (1 - p)*exp(-(x - b).^2/2)))"
    module = compile_loss(formula, "p, a, b", "x: m; p: positive; a, b: scalar")
    x = np.r_[rng.normal(-2, 1, 60), rng.normal(2, 1, 40)]
    fit = minimize(module, (0.5, 0, 0), x=x)
    assert fit.converged and fit.loss == pytest.approx(minimize(module, (0.5, -2, 2), x=x).loss)
