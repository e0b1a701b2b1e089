"""`factorize` at its defaults predicts held-out ratings at least as well as their mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from numeric import factorize


def make_ratings(rng, density, noise=0.3, shape=(200, 100)):
    """Complete ratings near 3.5 with a rank-3 signal, and a copy with NaN where unobserved."""
    signal = rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1]))
    complete = 3.5 + 0.33 * signal + noise * rng.standard_normal(shape)
    return complete, np.where(rng.random(shape) < density, complete, np.nan)


def compute_error_ratio(complete, observed, rank):
    """The held-out RMSE of `factorize` over that of the mean."""
    held_out = np.isnan(observed) & ~np.isnan(complete)
    errors = (factorize(observed, rank).predict() - complete)[held_out]
    return np.linalg.norm(errors) / np.linalg.norm(complete[held_out] - np.nanmean(observed))


@pytest.mark.parametrize(
    ("density", "rank", "bound"),
    [(0.08, 3, 0.85), (0.08, 10, 0.9), (0.02, 3, 1.001), (0.3, 1, 0.9)],
)
def test_held_out_error_is_below_that_of_the_mean(rng, density, rank, bound):
    assert compute_error_ratio(*make_ratings(rng, density), rank) < bound


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, -1e8)])
def test_predictions_follow_the_scale_and_offset(rng, scale, offset):
    observed = make_ratings(rng, 0.4, shape=(40, 30))[1]
    predictions = (factorize(scale * observed + offset, 3).predict() - offset) / scale
    assert_allclose(predictions, factorize(observed, 3).predict(), atol=1e-3)


def test_noise_gives_the_weighted_mean(rng):
    ratings, weights = 3 + rng.standard_normal((40, 30)), rng.uniform(0, 1e6, (40, 30))
    fit = factorize(ratings, 3, weights)
    assert_allclose(fit.predict(), np.average(ratings, weights=weights))
    assert fit.converged and fit.ridge == np.inf


def test_selected_hyperparameters_define_the_objective(rng):
    observed = make_ratings(rng, 0.4, shape=(40, 30))[1]
    fit = factorize(observed, 3, tolerance=1e-12)
    explicit = factorize(observed - fit.offset, 3, ridge=fit.ridge, tolerance=1e-12)
    assert explicit.offset == 0
    assert fit.loss == pytest.approx(explicit.loss)
    assert_allclose(fit.predict(), fit.offset + explicit.U @ explicit.V.T, atol=1e-4)


def test_an_uncentred_low_rank_matrix_is_recovered(rng):
    complete = np.outer(rng.uniform(1, 2, 30), rng.uniform(1, 2, 20))
    observed = np.where(rng.random(complete.shape) < 0.5, complete, np.nan)
    observed[0] = np.nan
    predictions = factorize(observed, 1).predict()
    assert_allclose(predictions[1:], complete[1:], rtol=1e-4)
    assert_allclose(predictions[0], complete[1:].mean(axis=0), rtol=1e-4)


def test_restaurant_ratings_at_the_defaults(shared, rng):
    table = pd.read_csv(shared / "data" / "restaurant-ratings.csv")
    complete = table.pivot(index="userID", columns="placeID", values="rating").to_numpy()
    observed = np.where(rng.random(complete.shape) < 0.8, complete, np.nan)
    assert compute_error_ratio(complete, observed, 3) < 0.98
