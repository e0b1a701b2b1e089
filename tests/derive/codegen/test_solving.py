import re
import tracemalloc
from functools import cache
from importlib import import_module

import jax
import numpy as np
import pytest
import scipy.sparse

from derive.check import evaluate_reference, sample_values
from tests.derive.calculus.estimators import OTHERS, REGRESSIONS, RUV, XY, problem
from tests.numeric.reference import conditioned, digits, exact_least_squares, nist_sets

PLAIN = f"{XY}; minimize over t: norm(X*t - y)^2"
INTERCEPT = f"{XY}; b: scalar; minimize over b, t: norm(X*t + b - y)^2"
WEIGHTED = f"{XY}; w: m nonnegative; minimize over t: sum(w.*(X*t - y).^2)"
RIDGE = f"{XY}; lambda: scalar; minimize over t: norm(X*t - y)^2 + lambda*norm(t)^2"
PER_ROW = f"{RUV}; U: m x k; V: n x k; minimize over U: sum(W.*(R - U*V').^2)"
SIZES = {"m": 13, "n": 3, "k": 4, "p": 6}

get_problem = cache(problem)
on_both_targets = pytest.mark.parametrize("target", ["numpy", "array-api"])


def compile_solver(text, target="numpy"):
    return get_problem(text).compile(target).solve


def assert_solves(text, target="numpy", convert=lambda array: array):
    solved = get_problem(text)
    result, objective = solved.solve().result, solved.objective
    formulas = result if isinstance(result, tuple) else (result,)
    sizes = {name: SIZES[name] for name in objective.scope.sizes}
    values = sample_values(objective, sizes, domain=formulas)
    data = [values[symbol.name] for symbol in objective.data]
    actual = compile_solver(text, target)(
        *(convert(each) if np.ndim(each) else each for each in data)
    )
    for value, formula in zip(actual if len(formulas) > 1 else [actual], formulas, strict=True):
        expected = evaluate_reference(formula, values | sizes)
        assert tuple(np.shape(value)) == np.shape(expected)
        np.testing.assert_allclose(np.asarray(value), expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("row", REGRESSIONS + OTHERS[::2], ids=lambda row: row[0].split("; ")[-1])
def test_solve_gives_the_value_of_the_closed_form(row):
    assert_solves(row[0])
    if row in REGRESSIONS:
        body = get_problem(row[0]).code().partition("def solve(")[2].partition("\n\n\n")[0]
        assert re.search(r"_(least_squares|ridge|solve_each_row)\(", body)


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "dask.array"])
def test_other_libraries_get_the_same_solutions(library):
    xp = (pytest.importorskip if library == "torch" else import_module)(library)
    if library == "jax.numpy":
        jax.config.update("jax_enable_x64", True)
    chunks = {"chunks": 5} if library == "dask.array" else {}
    # JAX compiles each operation on first use, which takes seconds.
    for row in [REGRESSIONS[7]] if library == "jax.numpy" else REGRESSIONS[7:23:4]:
        assert_solves(row[0], "array-api", lambda array: xp.asarray(array, **chunks))


def test_least_squares_needs_no_scipy():
    assert "scipy" not in get_problem(RIDGE).code().replace("scipy.optimize", "")


@on_both_targets
@pytest.mark.parametrize("condition", [1, 1e2, 1e3, 1e4, 1e7, 1e10])
def test_the_condition_number_is_not_squared(condition, target):
    rng = np.random.default_rng(0)
    X, _ = conditioned(rng, 60, 5, condition)
    t, roots = rng.standard_normal(5), rng.uniform(0.5, 2, 60)
    actual = [
        compile_solver(PLAIN, target)(X, X @ t),
        compile_solver(WEIGHTED, target)(X, X @ t, roots**2),
        compile_solver(RIDGE, target)(X, X @ t, 1e-40),
        compile_solver(INTERCEPT, target)(X, X @ t)[1],
        compile_solver(PER_ROW, target)([X @ t], [roots], 1.0, X)[0],
        compile_solver(f"{XY}; minimize over t: t'*X'*X*t - 2*y'*X*t", target)(X, X @ t),
        compile_solver(
            f"{XY}; S: m x m positive definite; estimate t: y ~ MultivariateNormal(X*t, S)"
        )(X, X @ t, np.diag(roots) + 0.1),
    ]
    assert np.abs(np.array(actual) - t).max() < 2e-14 * condition


@on_both_targets
@pytest.mark.parametrize("unit", [1e7, 1e30, 1e200, 1e-200])
def test_column_scales_do_not_affect_the_solution(unit, target):
    X = np.array([[1, 2, 3, 5, 4], [0, 1, 1, 0, 1]]).T * [unit, 1]
    np.testing.assert_allclose(
        compile_solver(PLAIN, target)(X, X @ [1 / unit, 5]), [1 / unit, 5], 1e-13
    )


@on_both_targets
def test_rows_of_very_different_weight_all_count(target):
    X, y = np.array([[0.0, 2, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]]), np.array([1.0, 2, 3, 5])
    w = np.array([1, 1e20, 1e20, 1])
    actual = compile_solver(WEIGHTED, target)(X, y, w)
    np.testing.assert_allclose(actual, exact_least_squares(X, y, w), 1e-9)


@on_both_targets
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns_are_named(target, dtype):
    a = np.array([0.1, 0.2, 0.7, 0.9], dtype)
    X = np.column_stack([a**0, a**2, a, 1 - a])
    with pytest.raises(ValueError, match=r"full column rank.*\[0, 2, 3\]"):
        compile_solver(PLAIN, target)(X, 1 + 2 * a)


@on_both_targets
def test_each_violated_assumption_is_an_error(target):
    X, y = np.array([[1.0, 2], [3, 4], [5, 7]]), np.ones(3)
    symmetric = "S: n x n symmetric; b, x: n; minimize over x: x'*S*x - b'*x"
    covariance = "X: m x n; S: n x n positive definite; estimate S: X ~ MultivariateNormal(0, S)"
    for text, data, message in [
        (PLAIN, (X.T, y[:2]), "full column rank"),
        (PLAIN, (X * [1, 0], y), r"columns \[1\]"),
        (PLAIN, (X * [1, np.nan], y), "NaN"),
        (PLAIN, (X, y * np.inf), "infinity"),
        (INTERCEPT, (X * [1, 0] + 3, y), "full column rank"),
        (WEIGHTED, (X, y, [1, 0, 0]), "weighted by w"),
        (WEIGHTED, (X, y, [1, 1, -1]), "negative"),
        (RIDGE, (X, y, -1.0), "lambda > 0"),
        (PER_ROW, ([y, y], [y, [0, 1, 0]], 1.0, X), "in row 1"),
        (symmetric, (np.diag([1.0, -1]), y[:2]), "S is positive definite"),
        (covariance, (X[:, [0, 0]] * [1, 0.1],), "X has full column rank"),
        ("y: m binary; p: scalar; estimate p: y ~ Bernoulli(p)", (y,), r"1 - mean\(y\) > 0"),
        (f"{PER_ROW} - norm(U)^2", ([y], [y / 100], 1.0, X), "positive definite for every i"),
    ]:
        with pytest.raises(ValueError, match=message):
            compile_solver(text, target)(*data)


def test_local_weights_do_not_all_underflow():
    weights = "exp(-norm(X[i] - q)^2/(2*tau^2))"
    given = f"{XY}; q: n; tau: positive"
    solve = compile_solver(f"{given}; minimize over t: sum(i, {weights}*(y[i] - t'*X[i])^2)")
    X = np.column_stack([np.ones(4), np.arange(4)])
    assert solve(X, X @ [1, 2], [1, 1.5], 0.01) @ [1, 1.5] == pytest.approx(4)
    with pytest.raises(ValueError, match="tau"):
        solve(X, X @ [1, 2], [1, 1.3], 0.01)


def test_a_wide_ridge_makes_no_square_matrix_of_its_width():
    rng = np.random.default_rng(2)
    X, y = rng.standard_normal((6, 100_000)), rng.standard_normal(6)
    expected = X.T @ np.linalg.solve(X @ X.T + 3 * np.eye(6), y)
    np.testing.assert_allclose(compile_solver(RIDGE)(X, y, 3), expected, atol=1e-16)


def test_many_blocks_sparse_rows_and_single_precision():
    rng = np.random.default_rng(1)
    X = scipy.sparse.random_array((30000, 12), density=0.2, rng=rng)
    y, dense = rng.standard_normal(30000), X.toarray()
    expected = np.linalg.lstsq(dense, y)[0]
    np.testing.assert_allclose(compile_solver(PLAIN)(X, y), expected, 1e-10)
    single = compile_solver(PLAIN)(dense.astype(np.float32), y.astype(np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, expected, atol=1e-6)


def test_dask_rows_are_never_all_in_memory():
    dask = pytest.importorskip("dask.array")
    solve = compile_solver(INTERCEPT, "array-api")

    def measure_peak(rows):
        X = dask.random.default_rng(0).standard_normal((rows, 10), chunks=(8000, 10))
        tracemalloc.start()
        b, t = solve(X, X.sum(axis=1) + 2)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose([b, *t], [2] + [1] * 10)
        return used

    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        measure_peak(8000)  # Dask imports more at its first computation
        assert measure_peak(200_000) < 200_000 * 10 * 8 / 3


def test_a_module_has_no_solve_if_no_argument_determines_its_size():
    assert not hasattr(problem("x: n; minimize over x: norm(x - 1)^2").compile(), "solve")


def test_the_nist_sets_lose_no_more_than_rounding_the_powers_costs(shared):
    for case in nist_sets(shared):
        floor = {"Filip": 7, "Wampler4": 7.5, "Wampler5": 5.5}.get(case.name, 9)
        assert digits(compile_solver(PLAIN)(case.design, case.y), case.certified) >= floor, (
            case.name
        )


def test_the_portland_houses_give_the_published_fit(shared):
    table = np.loadtxt(shared / "data" / "portland-housing.csv", delimiter=",")
    b, t = compile_solver(INTERCEPT)(table[:, :2], table[:, 2] / 1000)
    np.testing.assert_allclose([b, *t], [89.60, 0.1392, -8.738], 2e-4)


@pytest.mark.parametrize("text", [PLAIN, INTERCEPT])
def test_both_targets_give_the_same_digits_on_numpy_arrays(text):
    rng = np.random.default_rng(3)
    for condition in (10, 1e9):
        X, y = conditioned(rng, 40, 4, condition)[0], rng.standard_normal(40)
        np.testing.assert_equal(compile_solver(text, "array-api")(X, y), compile_solver(text)(X, y))


@pytest.mark.parametrize("text", [INTERCEPT, RIDGE, PER_ROW])
def test_a_numpy_module_contains_no_array_api_code(text):
    assert not re.search(r"\bxp\b|array API|_is_true|_load_array|dask", get_problem(text).code())


def test_a_rank_deficient_design_gives_nan_under_jit():
    solve = jax.jit(compile_solver(PLAIN, "array-api"))
    X = np.array([[1.0, 2], [3, 4], [5, 7]])
    np.testing.assert_allclose(solve(X, X @ [1, 2]), [1, 2], 1e-4)
    assert np.isnan(solve(X[:, [0, 0]], X[:, 1])).all()


def test_a_wide_ridge_on_jax_equals_the_dual_solution():
    X, y = np.sin(np.arange(14.0) ** 2).reshape(2, 7), np.array([1.0, -2])
    actual = compile_solver(RIDGE, "array-api")(jax.numpy.asarray(X), y, 3.0)
    np.testing.assert_allclose(actual, X.T @ np.linalg.solve(X @ X.T + 3 * np.eye(2), y), atol=1e-5)
