import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import numeric
from numeric import RankWarning, least_squares
from tests.numeric.reference import conditioned, digits, exact_least_squares, nist_sets


def test_thirteen_digits_on_every_nist_set(shared):
    found = {case.name: digits(case.fit().theta, case.certified) for case in nist_sets(shared)}
    assert len(found) == 11
    assert min(found.values()) >= 13, found


def test_nist_sets_as_matrices_with_a_column_of_ones(shared):
    for case in nist_sets(shared):
        if case.name != "Filip":  # rounding its powers of x leaves 7.6 digits
            assert digits(least_squares(case.design, case.y).theta, case.certified) >= 13


@pytest.mark.parametrize("condition", [1, 1e2, 1e3, 1e4, 1e6, 1e8, 1e11, 1e13])
@pytest.mark.parametrize("residual", [0, 1e-6, 10])
@pytest.mark.parametrize("copies", [1, 100])
def test_ten_digits_at_any_condition_and_in_any_units(rng, condition, residual, copies):
    X, outside = conditioned(rng, 30, 5, condition)
    y = X @ rng.uniform(1, 2, 5) + residual * outside
    X = X * 10.0 ** rng.integers(-30, 30, 5)
    fit = least_squares(np.tile(X, (copies, 1)), np.tile(y, copies))
    with_units = exact_least_squares(X, y)
    assert digits(fit.theta, with_units) >= 10
    assert fit.rank == 5 and fit.converged


@pytest.mark.parametrize("offset", [1e3, 1e9, 1e15])
@pytest.mark.parametrize("rows", [20, 5000])
def test_an_offset_loses_no_digits(rng, offset, rows):
    steps = rng.integers(0, 64, (rows, 2)).astype(float)
    X, y = steps + offset, 7 + steps @ [2, -0.5]
    right = [7 - 1.5 * offset, 2, -0.5]
    fit = least_squares(X, y, intercept=True)
    assert digits(fit.theta, right) >= 13
    assert_allclose(fit.predict(X), y, atol=1e-11)
    assert digits(least_squares(np.c_[X, np.full(rows, 4)], y).theta, [2, -0.5, right[0] / 4]) >= 13


def test_a_small_intercept_is_accurate_at_a_large_offset(rng):
    x = 1e9 + rng.integers(0, 100, 6000)
    assert digits(least_squares(x, 3 + 2 * x, intercept=True).theta, [3, 2]) >= 13


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e160, 1e300])
def test_units_at_the_ends_of_the_range(raw, unit):
    X, y = raw
    right = least_squares(X, y, intercept=True).theta
    assert (
        digits(least_squares(X * unit, y * unit, intercept=True).theta, right * [unit, 1, 1, 1])
        > 12
    )
    assert digits(least_squares(X, y, np.full(80, unit), intercept=True).theta, right) > 12


def test_a_small_column_beside_a_large_one():
    X = np.c_[np.array([1, 2, 3, 5, 4]) * 1e7, [0, 1, 1, 0, 1]]
    assert_allclose(least_squares(X, X @ [1e-7, 5]).theta, [1e-7, 5], rtol=1e-13)


@pytest.mark.filterwarnings("ignore::numeric.RankWarning")
@pytest.mark.parametrize("shape", [(25, 4), (4, 7), (6, 18), (1, 3), (1, 17)])
@pytest.mark.parametrize("ridge", [0, 0.7])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_option_against_exact_arithmetic(rng, shape, ridge, intercept, weighted):
    X = (rng.standard_normal(shape) + 3) * 10.0 ** rng.integers(-3, 4, shape[1])
    Y = rng.standard_normal((shape[0], 2)) + 100
    weights = 10 ** rng.uniform(-3, 3, shape[0]) if weighted else None
    fit = least_squares(X, Y, weights, ridge, intercept)
    right = exact_least_squares(X, Y[:, 1], weights, ridge, intercept)
    assert_allclose(fit.theta[:, 1], right, rtol=1e-10, atol=1e-14 * np.abs(right).max())
    assert fit.rank == (shape[1] + intercept if ridge else min(shape[0], shape[1] + intercept))
    assert_allclose(fit.predict(X), X @ fit.theta[intercept:] + intercept * fit.theta[0], rtol=1e-9)
    misses = ((fit.predict(X) - Y) ** 2).sum(axis=1) * (1 if weights is None else weights)
    objective = misses.sum() + ridge * (fit.theta[intercept:] ** 2).sum()
    assert fit.loss == pytest.approx(objective / (2 * shape[0]), rel=1e-8, abs=1e-15)


@pytest.mark.parametrize("intercept", [False, True])
def test_cholesky_with_every_option(rng, intercept):
    X, y, weights = rng.normal(2, 1, (30, 4)), rng.normal(5, 1, 30), rng.random(30)
    fit = least_squares(
        np.tile(X, (999, 1)), np.tile(y, 999), np.tile(weights, 999), 999, intercept
    )
    assert fit.method == "Cholesky"
    assert digits(fit.theta, exact_least_squares(X, y, weights, 1, intercept)) >= 11


def test_wide_and_ill_conditioned(rng):
    X, _ = conditioned(rng, 6, 18, 1e11)
    y = rng.standard_normal(6)
    with pytest.warns(RankWarning, match="rank 6 for 18"):
        assert digits(least_squares(X, y).theta, exact_least_squares(X, y)) >= 10


def test_dependent_columns_are_named():
    a = np.array([0.1, 0.2, 0.7, 0.9])
    with pytest.warns(RankWarning, match=r"column \d is a combination of column \d, column \d"):
        fit = least_squares(np.c_[np.ones(4), a, 1 - a], 1 + 2 * a)
    assert_allclose(fit.theta, [4 / 3, 5 / 3, -1 / 3], rtol=1e-14)
    assert fit.rank == 2


def test_independent_columns_are_not_named_and_keep_their_coefficients(rng):
    celsius, tiny, other = rng.normal(15, 0.01, 50), rng.normal(size=50) * 1e-12, rng.random(50)
    frame = pd.DataFrame({"c": celsius, "tiny": tiny, "k": celsius + 273.15, "other": other})
    with pytest.warns(RankWarning, match="k is a combination of intercept, c\\.") as caught:
        fit = least_squares(frame, 2 * celsius + 1e12 * tiny + other, intercept=True)
    assert caught[0].filename == __file__
    assert_allclose(fit.theta, [-273.15, 1, 1e12, 1, 1], rtol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_minimum_norm_is_in_the_users_units(seed, intercept):
    rng = np.random.default_rng(seed)
    base = rng.integers(-9, 9, (12, 4)).astype(float)
    X = np.c_[base, base[:, 0] + base[:, 1], base[:, 2] + 5, np.ones(12), np.zeros(12)]
    X, y = X * 2.0 ** rng.integers(-20, 20, 8), rng.standard_normal(12)
    with pytest.warns(RankWarning, match="column 7 is zero"):
        fit = least_squares(X, y, intercept=intercept)
    right = exact_least_squares(X, y, intercept=intercept)
    assert fit.rank == 5
    assert_allclose(fit.theta, right, rtol=1e-9, atol=1e-13 * np.abs(right).max())
    assert_allclose(fit.predict(X), X @ right[intercept:] + intercept * right[0], atol=1e-10)


def test_all_zero_columns():
    with pytest.warns(RankWarning):
        fit = least_squares(np.zeros((3, 2)), [1, 2, 3])
    assert fit.rank == 0 and not fit.theta.any() and fit.loss == 14 / 6


def test_all_zero_targets(raw):
    fit = least_squares(raw[0], np.zeros(80), intercept=True)
    assert fit.converged and not fit.theta.any()


def test_a_row_with_no_weight_is_absent(raw):
    X, y = raw
    weights, spoiled = np.r_[0.0, np.ones(79)], np.vstack([X[0] * 1e200, X[1:]])
    right = least_squares(X[1:], y[1:], intercept=True).theta
    assert digits(least_squares(spoiled, y, weights, intercept=True).theta, right) >= 12


@pytest.mark.parametrize("options", [{}, {"intercept": True, "weights": np.ones(100_000)}])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_cholesky_does_not_copy(rng, options, dtype):
    X, y = rng.random((100_000, 30), dtype=dtype), rng.random(100_000)
    least_squares(X[:100], y[:100])
    tracemalloc.start()
    least_squares(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5


def test_a_coefficient_out_of_range_is_rejected():
    with pytest.raises(ValueError, match="too large for float64"):
        least_squares([1e-200, 2e-200], [1e200, 2e200])


def test_log_likelihood(raw):
    X, y = raw
    fit = least_squares(X, y, intercept=True)
    best = numeric.log_likelihood(X, y, fit.theta, intercept=True)
    assert best == pytest.approx(-40 * (np.log(2 * np.pi * 2 * fit.loss) + 1))
    assert numeric.log_likelihood(X, y, fit.theta, 3 * fit.loss, intercept=True) < best
    assert numeric.log_likelihood([1], [3], [1], 4) == pytest.approx(-0.5 - np.log(8 * np.pi) / 2)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("heavy", [1e12, 1e20, 1e26, 1e30, 1e60])
def test_weights_of_any_range(rng, intercept, ridge, heavy):
    X, y = rng.standard_normal((12, 4)) * [1, 1e5, 1e-5, 1], rng.standard_normal(12)
    X[1] = X[0]  # two heavy rows that contradict each other
    weights = np.r_[heavy, heavy, heavy**0.5, np.ones(9)]
    fit = least_squares(X, y, weights, ridge, intercept)
    units = np.r_[[1] * intercept, 1, 1e5, 1e-5, 1]
    right = exact_least_squares(X, y, weights, ridge, intercept)
    assert_allclose(fit.theta * units, right * units, rtol=0, atol=1e-12)
    assert fit.rank == 4 + intercept


@pytest.mark.parametrize("condition", [1, 100, 1e4])
def test_many_columns(rng, condition):
    X = np.round(conditioned(rng, 400, 170, condition)[0] * 2**24)
    theta = rng.integers(1, 9, 170)
    assert digits(least_squares(X, X @ theta).theta, theta) >= 11
    assert digits(least_squares(X * 2.0**-90, X @ theta * 2.0**-90).theta, theta) >= 11
