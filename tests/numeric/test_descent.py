import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from numeric import (
    ConvergenceWarning,
    DivergenceError,
    RankWarning,
    gradient_descent,
    learning_rate_sweep,
    least_squares,
)
from tests.numeric.reference import conditioned, digits, nist_sets

AREAS, PRICES = [1000, 2000, 3000], [7, 9, 11]


def test_raw_data_needs_no_tuning():
    fit = gradient_descent(AREAS, PRICES, intercept=True)
    assert fit.converged
    assert_allclose(fit.theta, [5, 0.002], rtol=1e-10)


def test_divergence_gives_the_largest_stable_rate():
    A = np.c_[np.ones(3), AREAS]
    stable = 2 / np.linalg.eigvalsh(A.T @ A / 3)[-1]
    with pytest.raises(DivergenceError, match=f"largest stable rate is {stable:.6g}") as caught:
        gradient_descent(AREAS, PRICES, intercept=True, rate=1.001 * stable)
    assert pickle.loads(pickle.dumps(caught.value)).largest_stable_rate == pytest.approx(stable)
    with pytest.warns(ConvergenceWarning, match="did not converge in 10000 steps"):
        fit = gradient_descent(AREAS, PRICES, intercept=True, rate=0.999 * stable)
    assert not fit.converged and fit.history[-1] < fit.history[0]


@pytest.mark.parametrize("scaling", [None, "max", "mean", "zscore"])
def test_it_is_the_textbook_iteration(raw, scaling):
    X, y = raw
    shift, scale = {
        None: (np.zeros(3), 1),
        "max": (np.zeros(3), np.abs(X).max(axis=0)),
        "mean": (X.mean(axis=0), np.ptp(X, axis=0)),
        "zscore": (X.mean(axis=0), X.std(axis=0)),
    }[scaling]
    rate = 0.1 if scaling else 1e-8
    with pytest.warns(ConvergenceWarning):
        fit = gradient_descent(X, y, True, rate, scaling=scaling, max_steps=20, path=True)
    Z, theta = np.c_[np.ones(80), (X - shift) / scale], np.zeros(4)
    assert len(fit.history) == len(fit.path) == 21
    for loss, visited in zip(fit.history, fit.path, strict=True):
        assert loss == pytest.approx(np.mean((Z @ theta - y) ** 2) / 2, rel=1e-12)
        slopes = theta[1:] / scale
        assert_allclose(visited, np.r_[theta[0] - shift @ slopes, slopes], rtol=1e-9, atol=1e-9)
        theta = theta - rate * Z.T @ (Z @ theta - y) / 80


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_the_fit_is_invariant_to_units(raw, unit):
    X, y = raw
    plain, scaled = gradient_descent(X, y, True), gradient_descent(X * unit, y * unit, True)
    assert abs(len(scaled.history) - len(plain.history)) <= 1
    assert digits(scaled.theta, least_squares(X, y, intercept=True).theta * [unit, 1, 1, 1]) > 9


def test_a_column_of_ones_serves_as_the_intercept(raw):
    X = np.c_[raw[0] + 1e4, np.ones(80)]
    assert digits(gradient_descent(X, raw[1] + 1e9).theta, least_squares(X, raw[1] + 1e9).theta) > 8


@pytest.mark.parametrize("condition", [4, 1e3, 1e7])
def test_correlated_features(rng, condition):
    X, outside = conditioned(rng, 50, 6, condition)
    y = X @ rng.uniform(1, 2, 6) + 1e-6 * outside
    fit = gradient_descent(X, y)
    assert fit.converged and digits(fit.theta, least_squares(X, y).theta) > 5
    assert (np.diff(fit.history) <= 1e-15 * fit.history[0]).all()


def test_longley(shared):
    (case,) = (case for case in nist_sets(shared) if case.name == "Longley")
    assert digits(gradient_descent(case.X, case.y, True).theta, case.certified) > 9


@pytest.mark.parametrize("intercept", [False, True])
def test_the_start_is_in_the_users_units(raw, intercept):
    start = np.arange(1.0, 4 + intercept)
    assert_allclose(gradient_descent(*raw, intercept, start=start, path=True).path[0], start, 1e-8)


def test_a_small_decrease_is_not_taken_for_convergence(raw):
    with pytest.warns(ConvergenceWarning):
        assert not gradient_descent(raw[0], raw[1] / 1e3, True, min_decrease=0.001).converged
    assert gradient_descent(*raw, True, min_decrease=0.001).converged


def test_dependent_columns_warn(raw):
    X = np.c_[raw[0], 2 * raw[0][:, 0], np.full(80, 7), np.zeros(80)]
    with pytest.warns(RankWarning, match="rank 4 for 7"):
        fit = gradient_descent(X, raw[1], True)
    assert_allclose(fit.predict(X), least_squares(*raw, intercept=True).predict(raw[0]))


@pytest.mark.parametrize("level", [0, 0.1])
def test_constant_targets(raw, level):
    fit = gradient_descent(raw[0], np.full(80, level), True)
    assert_allclose(fit.theta, [level, 0, 0, 0], atol=1e-12)


def test_the_sweep_diagnoses_each_rate(raw):
    sweep = learning_rate_sweep(*raw, True, scaling="zscore", steps=300)
    assert_allclose(np.diff(np.log10(sweep.rates)), 1)
    assert sweep.verdicts[0] == "too slow" and sweep.verdicts[-2:] == ("converging", "diverging")
    assert sweep.best == sweep.rates[-2] < sweep.largest_stable_rate
    assert sweep.histories[-1][-1] > sweep.histories[-1][0]
    assert "diverging" in repr(sweep) and "<table>" in sweep._repr_html_()


def test_a_flat_curve_far_from_the_minimum_is_too_slow(raw):
    assert set(learning_rate_sweep(*raw, True).verdicts) == {"too slow", "diverging"}


def test_many_columns(rng):
    X, y = rng.standard_normal((900, 210)) * rng.uniform(1, 2, 210), rng.standard_normal(900)
    assert_allclose(gradient_descent(X, y).theta, least_squares(X, y).theta, atol=1e-10)
    with pytest.raises(DivergenceError) as caught:
        gradient_descent(X, y, rate=1)
    assert caught.value.largest_stable_rate == pytest.approx(1800 / np.linalg.norm(X, 2) ** 2)
