import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from numeric import choose_tau, least_squares, locally_weighted
from tests.numeric.reference import exact_local


@pytest.mark.parametrize("tau", [0.01, 1e-300, 1e300])
def test_weights_that_underflow(tau):
    x = np.arange(4.0)
    assert_allclose(locally_weighted(x, 1 + 2 * x, [1.5, 1.3, 2, 1e3], tau), [4, 3.6, 5, 2001])


@pytest.mark.parametrize("columns", [1, 2, 4])
@pytest.mark.parametrize("tau", [0.05, 0.15, 0.5, 50])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_against_exact_arithmetic(rng, columns, tau, offset):
    X, queries = rng.normal(size=(40, columns)) + offset, rng.normal(size=(4, columns)) * 2 + offset
    y = rng.standard_normal(40)
    right = [exact_local(X, y, query, tau) for query in queries]
    assert_allclose(locally_weighted(X, y, queries, tau), right, rtol=1e-8, atol=1e-9)


def test_repeated_and_collinear_neighbours(rng):
    grid = np.array([(a, b) for a in range(0, 6, 2) for b in np.arange(0, 1, 0.25)] * 2, float)
    y, queries = rng.standard_normal(24), np.array([[0.3, 0.4], [2, 0.5], [2.9, 2]])
    right = [exact_local(grid, y, query, 0.12) for query in queries]
    assert_allclose(locally_weighted(grid, y, queries, 0.12), right, rtol=1e-9)


def test_many_repeats_of_the_nearest_point(rng):
    x, y = np.repeat([0.0, 1, 5], 100), rng.standard_normal(300)
    right = 0.8 * y[:100].mean() + 0.2 * y[100:200].mean()
    assert locally_weighted(x, y, 0.2, 0.01) == pytest.approx(right)


def test_many_queries_match_one_weighted_fit_each(rng):
    X, y, queries = rng.random((3000, 2)), rng.standard_normal(3000), rng.random((700, 2))
    found = locally_weighted(X, y, queries, 0.02)
    for query, value in zip(queries[::50], found[::50], strict=True):
        weights = np.exp(-((X - query) ** 2).sum(axis=1) / (2 * 0.02**2))
        assert value == pytest.approx(least_squares(X - query, y, weights, intercept=True).theta[0])


def test_a_column_of_ones_does_not_change_predictions(rng):
    x, y = rng.random(30), rng.random(30)
    with_ones = locally_weighted(np.c_[np.ones(30), x], y, [1, 0.4], 0.2)
    assert_allclose(with_ones, locally_weighted(x, y, [0.4], 0.2))


def test_a_query_outside_the_affine_hull_is_rejected(rng):
    x = rng.random(30)
    assert locally_weighted(np.c_[x, 2 * x], 3 * x, [0.25, 0.5], 0.2) == pytest.approx(0.75)
    with pytest.raises(ValueError, match=r"queries\[1\]"):
        locally_weighted(np.c_[x, 2 * x], 3 * x, [[0.25, 0.5], [0.25, 0.6]], 0.2)


def test_memory_is_bounded(rng):
    x = rng.random(6000)
    locally_weighted(x[:5], x[:5], x[:5], 1)
    tracemalloc.start()
    locally_weighted(x, x, x, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6  # all the weights at once would be 288 MB


@pytest.mark.parametrize("tau", [0.003, 0.1])
def test_leave_one_out_matches_explicit_refits(rng, tau):
    X, y = rng.random((30, 2)), rng.standard_normal(30)
    rest = [np.arange(30) != i for i in range(30)]
    alone = [locally_weighted(X[r], y[r], X[~r], tau)[0] for r in rest]
    assert choose_tau(X, y, [tau]).errors[0] == pytest.approx(np.mean((alone - y) ** 2))


def test_the_chosen_tau_recovers_a_curve(rng):
    x, grid = rng.uniform(0, 6000, 200), np.linspace(500, 5500, 50)
    y = np.sin(x / 500) + 0.1 * rng.standard_normal(200)
    assert 40 < choose_tau(x, y).best < 250
    assert np.abs(locally_weighted(x, y, grid) - np.sin(grid / 500)).max() < 0.15


@pytest.mark.parametrize("tau", [0.06, 0.1, 0.12, 0.3])
def test_a_binary_feature(rng, tau):
    X, y = np.c_[np.arange(60) % 2, rng.random(60)], rng.standard_normal(60)
    queries = np.array([[0, 0.5], [0, 0.2], [1, 0.7], [0.1, 0.4], [0, 0.9]])
    right = [exact_local(X, y, query, tau) for query in queries]
    assert_allclose(locally_weighted(X, y, queries, tau), right, rtol=1e-9)
