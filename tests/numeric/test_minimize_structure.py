"""The methods that `minimize` selects from the structure that a module states."""

import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit

import derive
import numeric
from numeric.optimize.objective import Objective
from numeric.optimize.preconditioners import RowSample

LOGISTIC = "sum(softplus(X*w) - y.*(X*w))"
LASSO = "norm(X*w - y)^2/2 + lambda*norm1(w)"
SOFTMAX = "sum(logsumexp(X*w)) - tr(Y'*X*w)"


@cache
def compile_loss(formula, wrt="w", given="X: m x n", target="numpy"):
    given += "; lambda: positive" * ("lambda" in formula)
    return derive.Problem(formula, wrt=wrt, given=given).compile(target)


def make_design(row_count, column_count):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(row_count, column_count)) + generator.normal(size=(row_count, 1))
    scores = X[:, :5] @ [1, -1, 0.5, -0.5, 0.3]
    return X * np.logspace(-1, 1, column_count), scores, generator


def make_classification(row_count=8000, column_count=16):
    X, scores, generator = make_design(row_count, column_count)
    return X, 1.0 * (generator.random(row_count) < expit(scores))


def assert_l1_optimal(smooth_gradient, w, weights):
    assert np.allclose((smooth_gradient / weights)[w != 0], -np.sign(w[w != 0]), atol=1e-7, rtol=0)
    assert (np.abs(smooth_gradient / weights)[w == 0] <= 1 + 1e-7).all()


@pytest.mark.parametrize(
    ("formula", "properties", "function_names"),
    [
        (LASSO, {"convex", "smooth", "quadratic"}, {"compute_l1_weights"}),
        ("norm(exp(X*w) - y)^2", {"smooth"}, {"compute_residuals", "compute_residual_jacobian"}),
        ("norm1(X*w - y) + norm1(w)", {"convex"}, set()),
        ("norm(X*w - y)^2 + norm1(w)^2 + norm1(w)", {"convex"}, set()),
    ],
)
def test_module_states_its_structure(formula, properties, function_names):
    module = compile_loss(formula)
    assert set(module.PROPERTIES) == properties
    assert {name for name in vars(module) if name.startswith("compute_")} == function_names


def test_weighted_residuals_reproduce_the_loss_and_gradient():
    module = compile_loss("sum(c.*(y - exp(X*w + b)).^2)/m", "w, b", "X: m x n; c: m; b: scalar")
    generator = np.random.default_rng(0)
    shapes = {"w": 3, "b": None, "X": (7, 3), "y": 7, "c": 7}
    arguments = {name: generator.random(shape) for name, shape in shapes.items()}
    residuals = module.compute_residuals(**arguments)
    loss, gradients = module.loss_and_gradient(**arguments)
    assert residuals @ residuals / 7 == pytest.approx(loss)
    product = residuals @ module.compute_residual_jacobian(**arguments)
    assert 2 * product / 7 == pytest.approx(np.hstack(gradients))


@pytest.mark.parametrize("row_count", [30, 3000])
def test_curve_fit_matches_newton(row_count):
    module = compile_loss("sum((y - a*exp(-b*x)).^2)", "a, b", "x, y: m; a, b: scalar")
    x = np.linspace(0, 4, row_count)
    y = 3 * np.exp(-0.7 * x) + np.random.default_rng(0).normal(0, 0.1, row_count)
    fit = numeric.minimize(module, (1.0, 2.0), x=x, y=y)
    expected = numeric.minimize(module, (1.0, 2.0), x=x, y=y, method="newton")
    assert (fit.method, expected.method) == ("Levenberg–Marquardt", "Newton's method")
    assert fit.converged
    assert fit.theta == pytest.approx(expected.theta, rel=1e-9)
    assert (np.diff(fit.history) <= 1e-14 * fit.loss).all()


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("fraction", [2, 0.1, 1e-4])
@pytest.mark.parametrize("shape", [(200, 20), (40, 300)])
def test_lasso_satisfies_the_optimality_conditions(shape, fraction, convert):
    X, scores, generator = make_design(*shape)
    X[:, -2], X[:, 7] = X[:, -1], 0.0
    y = scores + generator.normal(size=len(X))
    penalty = fraction * np.abs(X.T @ y).max()
    start = np.zeros(shape[1])
    fit = numeric.minimize(compile_loss(LASSO), start, X=convert(X), y=y, lambda_=penalty)
    assert (fit.method, fit.converged) == ("proximal Newton", True)
    assert len(fit.history) < 20
    assert_l1_optimal(X.T @ (X @ fit.theta - y), fit.theta, penalty)


def compile_sparse_logistic():
    formula = "sum(softplus(X*w + b) - y.*(X*w + b)) + lambda*norm1(c.*w)"
    return compile_loss(formula, "w, b", "X: m x n; c: n; b: scalar")


def test_weighted_l1_logistic_with_an_intercept():
    X, y = make_classification(100, 300)
    c = np.linspace(-3, -0.5, 300)
    fit = numeric.minimize(
        compile_sparse_logistic(), (np.ones(300) / 99, 0), X=X, y=y, c=c, lambda_=2
    )
    w, b = fit.theta
    errors = expit(X @ w + b) - y
    assert (fit.method, fit.converged) == ("proximal Newton", True)
    assert errors.sum() == pytest.approx(0, abs=1e-7)
    assert_l1_optimal(X.T @ errors, w, -2 * c)


def test_unpenalized_intercept_diverges():
    data = {"X": make_classification(30, 5)[0], "y": np.zeros(30), "c": np.ones(5), "lambda_": 2}
    with pytest.warns(numeric.ConvergenceWarning, match="b diverges"):
        numeric.minimize(compile_sparse_logistic(), (np.zeros(5), 0), **data)


@pytest.mark.parametrize(
    "formula", [f"{LOGISTIC} + w'*w", f"{LOGISTIC}/m + w'*w", f"({LOGISTIC} + w'*w)/m"]
)
def test_sample_hessian_is_exact_if_the_rows_are_equal(formula):
    data = {"X": np.tile([1.0, 2.0], (50, 1)), "y": np.ones(50)}
    objective = Objective(compile_loss(formula), np.ones(2), data)
    estimate = RowSample(objective, 7).estimate_derivative(lambda each: each.hessian(np.ones(2)))
    assert estimate == pytest.approx(objective.hessian(np.ones(2)))


@pytest.mark.parametrize("variant", ["ordered rows", "rare columns", "sparse", "dask"])
def test_sampled_fit_matches_newton_in_few_passes(variant):
    X, y = make_classification()
    if variant == "ordered rows":
        order = np.lexsort((X[:, 0], y))
        X, y = X[order], y[order]
    if variant == "rare columns":
        X[:, 8:] = 0.0
        for column in range(8, 16):
            X[[np.flatnonzero(y == label)[column] for label in (0, 1)], column] = 1.0
    expected = numeric.minimize(compile_loss(LOGISTIC), np.zeros(16), X=X, y=y, method="newton")
    module = compile_loss(LOGISTIC, target="array-api" if variant == "dask" else "numpy")
    if variant == "sparse":
        X = scipy.sparse.csr_array(X)
    if variant == "dask":
        X = pytest.importorskip("dask.array").from_array(X, chunks=(4000, 16))
    fit = numeric.minimize(module, np.zeros(16), X=X, y=y)
    assert (fit.method, fit.converged) == ("preconditioned L-BFGS", True)
    assert len(fit.history) < 20
    assert fit.theta == pytest.approx(expected.theta, rel=1e-8)


def test_sampled_fit_reports_a_separating_rare_column():
    X, y = make_classification()
    X[:, 9] = 0.0
    X[np.flatnonzero(y)[:3], 9] = 1.0
    with pytest.warns(numeric.ConvergenceWarning, match=r"w\[9\] diverges"):
        numeric.minimize(compile_loss(LOGISTIC), np.zeros(16), X=X, y=y)


def make_softmax_problem():
    X, scores, generator = make_design(4500, 8)
    labels = np.argmax(np.outer(scores, [1, 0, -1]) + generator.gumbel(size=(4500, 3)), axis=1)
    return compile_loss(SOFTMAX, given="X: m x n; Y: m x k; w: n x k"), X, np.eye(3)[labels]


def test_softmax_matches_newton():
    module, X, Y = make_softmax_problem()
    fit = numeric.minimize(module, np.zeros((8, 3)), X=X, Y=Y)
    expected = numeric.minimize(module, np.zeros((8, 3)), X=X, Y=Y, method="newton")
    assert (fit.method, fit.converged) == ("preconditioned L-BFGS", True)
    assert np.diff(fit.theta) == pytest.approx(np.diff(expected.theta), abs=1e-8)


@pytest.mark.parametrize("initial_value", [0.0, -60.0])
def test_softmax_reports_a_class_that_a_rare_column_excludes(initial_value):
    module, X, Y = make_softmax_problem()
    X[:, 7] = 0.0
    X[np.flatnonzero(Y[:, 0] == 0)[:12], 7] = 1.0
    start = np.zeros((8, 3))
    start[7, 0] = initial_value
    outcomes = []
    for method in (None, "newton"):
        with warnings.catch_warnings(action="ignore", category=numeric.ConvergenceWarning):
            outcomes.append(numeric.minimize(module, start, X=X, Y=Y, method=method).converged)
    assert outcomes == [False, False]


def test_module_without_structure_uses_newton():
    module = compile_loss(LOGISTIC)
    names = ("VARIABLES", "DATA", "SENSE", "loss_and_gradient", "hessian", "hvp")
    plain = SimpleNamespace(**{name: getattr(module, name) for name in names})
    X, y = make_classification()
    fit = numeric.minimize(plain, np.zeros(16), X=X, y=y)
    assert (fit.method, fit.converged) == ("Newton's method", True)


def test_maximized_l1_loss_matches_the_minimized_one():
    module = derive.Problem(f"-({LASSO})", "w", "X: m x n", sense="maximize").compile()
    X, y, _ = make_design(50, 10)
    fit = numeric.minimize(module, np.zeros(10), X=X, y=y, lambda_=20)
    assert (fit.method, fit.converged) == ("proximal Newton", True)
    assert_l1_optimal(X.T @ (X @ fit.theta - y), fit.theta, 20)


def test_first_step_does_not_jump_onto_a_plateau(shared):
    lines = (shared / "data" / "nist-nonlinear" / "BoxBOD.dat").read_text().splitlines()
    start, certified = np.loadtxt(lines[40:42], usecols=(2, 4)).T
    y, x = np.loadtxt(lines[60:]).T
    module = compile_loss("sum((y - a*(1 - exp(-b*x))).^2)", "a, b", "x, y: m; a, b: scalar")
    assert numeric.minimize(module, tuple(start), x=x, y=y).theta == pytest.approx(certified)
