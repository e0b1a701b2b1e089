import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import derive
from numeric import ConvergenceWarning, factorize


@pytest.fixture
def low_rank(rng):
    full = rng.standard_normal((40, 3)) @ rng.standard_normal((3, 30))
    return full, np.where(rng.random(full.shape) < 0.6, full, np.nan)


@pytest.mark.parametrize("ridge", [0, 1e-6])
def test_missing_entries_are_recovered(low_rank, ridge):
    full, observed = low_rank
    assert_allclose(factorize(observed, 3, ridge=ridge).predict(), full, atol=1e-4)


def test_a_full_matrix_gives_its_shrunken_svd(rng):
    R = rng.standard_normal((12, 9))
    left, values, right = np.linalg.svd(R)
    fit = factorize(R, 2, ridge=0.5, tolerance=1e-15)
    assert_allclose(fit.predict(), left[:, :2] * (values[:2] - 0.5) @ right[:2], atol=1e-5)


def test_the_derived_gradients_vanish(rng, low_rank):
    kernel = derive.Problem(
        "sum(W.*(R - U*V').^2) + lambda*(norm(U)^2 + norm(V)^2)",
        wrt="U, V",
        given="R, W: m x n; U: m x k; V: n x k; lambda: positive",
    ).compile()
    observed, weights = low_rank[1], rng.uniform(0, 3, (40, 30))
    fit = factorize(observed, 2, weights, ridge=0.3, tolerance=1e-15)
    data = np.nan_to_num(observed), weights * ~np.isnan(observed), 0.3
    loss, gradients = kernel.loss_and_gradient(fit.U, fit.V, *data)
    assert fit.loss == pytest.approx(loss)
    assert max(np.abs(gradient).max() for gradient in gradients) < 1e-4


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_a_stored_zero_is_a_rating(low_rank, form):
    observed = np.round(low_rank[1])
    indices = np.nonzero(~np.isnan(observed))
    stored = scipy.sparse.coo_array((observed[indices], indices), shape=observed.shape).asformat(
        form
    )
    assert (stored.data == 0).sum() > 100
    assert_allclose(factorize(stored, 2).predict(), factorize(observed, 2).predict(), atol=1e-8)
    assert (stored.data == 0).sum() > 100


@pytest.mark.filterwarnings("ignore::numeric.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rank", "ridge"), [(1, 0), (4, 0), (4, 1e-9), (4, 1), (20, 0.1), (3, 1e6)]
)
def test_the_loss_never_increases_and_empty_rows_are_zero(rng, rank, ridge):
    R = np.where(rng.random((15, 12)) < 0.3, rng.integers(0, 5, (15, 12)), np.nan)
    R[3], R[:, -1] = np.nan, np.nan
    fit = factorize(R, rank, ridge=ridge, max_sweeps=40)
    assert (np.diff(fit.history) <= 0).all()
    assert not fit.U[3].any() and not fit.V[-1].any()
    penalty = ridge * ((fit.U**2).sum() + (fit.V**2).sum())
    assert fit.loss == pytest.approx(np.nansum((fit.predict() - R) ** 2) + penalty, abs=1e-12)


def test_all_zero_ratings():
    assert not factorize(np.zeros((3, 4)), 2).predict().any()


def test_stopping_early_warns(low_rank):
    with pytest.warns(ConvergenceWarning):
        assert not factorize(low_rank[1], 3, ridge=0.1, max_sweeps=2).converged


@pytest.mark.filterwarnings("ignore::numeric.ConvergenceWarning")
def test_memory_follows_the_ratings(rng):
    rows = np.r_[rng.integers(0, 10**5, 3000), np.zeros(3000, int)]  # one row has half of them
    R = scipy.sparse.coo_array((rng.random(6000), (rows, rng.integers(0, 10**5, 6000))))
    tracemalloc.start()
    factorize(R, 3, max_sweeps=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6


def test_restaurant_ratings_held_out(shared, rng):
    table = pd.read_csv(shared / "data" / "restaurant-ratings.csv")
    users, restaurants = pd.factorize(table.userID)[0], pd.factorize(table.placeID)[0]
    values, fitted = table.rating.to_numpy(float), rng.random(len(table)) < 0.85
    mean = values[fitted].mean()
    R = scipy.sparse.coo_array(
        (values[fitted] - mean, (users[fitted], restaurants[fitted])), (138, 130)
    )
    predictions = mean + factorize(R, 2, ridge=2).predict(users[~fitted], restaurants[~fitted])
    assert np.mean((predictions - values[~fitted]) ** 2) < np.mean((mean - values[~fitted]) ** 2)


@pytest.mark.parametrize(
    ("ratings", "weights", "message"),
    [
        ([[1, np.inf]], None, r"ratings\[0, 1\] is inf"),
        (scipy.sparse.csr_array([[0, 0], [np.nan, 1]]), None, r"ratings\[1, 0\] is NaN"),
        ([[np.nan]], None, "no observed entry"),
        ([1, 2], None, "must be a matrix"),
        ([[1, 2]], [[1, -1]], r"weights\[0, 1\] is -1"),
        ([[1, 2]], scipy.sparse.csr_array([[1, -1]]), r"weights\[0, 1\] is -1"),
        ([[1, 2]], [[1], [1]], "weights has shape"),
    ],
)
def test_invalid_arguments_are_rejected(ratings, weights, message):
    with pytest.raises(ValueError, match=message):
        factorize(ratings, 1, weights)


@pytest.mark.filterwarnings("ignore::numeric.ConvergenceWarning")
def test_threads_change_no_digit(rng, monkeypatch):
    R = rng.standard_normal((400, 300))
    threaded = factorize(R, 10, ridge=0.1, max_sweeps=2)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    assert (factorize(R, 10, ridge=0.1, max_sweeps=2).U == threaded.U).all()


def make_noisy_ratings(index):
    """The matrix at `index` in a seeded sequence of rank-2 matrices with noise, 40% observed."""
    rng = np.random.default_rng(0)
    for _ in range(index + 1):
        R = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 15)) + 0.7 * rng.normal(size=(20, 15))
        R[rng.random(R.shape) < 0.6] = np.nan
    return R


def test_diverging_factors_do_not_converge():
    """A sweep decreases this loss by under 1e-5 of it while a prediction grows without bound."""
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        fit = factorize(make_noisy_ratings(8), 2, ridge=0, max_sweeps=500)
    assert not fit.converged and np.abs(fit.predict()).max() > 100


def test_a_plateau_is_not_reported_as_a_minimum():
    """The relative decrease is below 1e-5 at a loss of 73.09, near a saddle point."""
    fit = factorize(make_noisy_ratings(10), 2, ridge=0.1)
    assert fit.converged and fit.loss == pytest.approx(71.1337, rel=1e-4)
