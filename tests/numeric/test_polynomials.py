import numpy as np
import pytest
from numpy.testing import assert_allclose

from numeric import RankWarning, error_by_degree, polynomial
from tests.numeric.reference import digits, exact_polynomial


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (2000, 2020), (1e-9, 3e-9), (0, 1e6)])
@pytest.mark.parametrize("degree", [0, 1, 4, 9])
def test_against_exact_arithmetic(rng, low, high, degree):
    x, y, weights = rng.uniform(low, high, 25), rng.standard_normal(25), rng.random(25)
    right = exact_polynomial(x, y, degree, weights, ridge="1e-300")
    assert digits(polynomial(x, y, degree, weights).theta, right) >= 13
    many = polynomial(np.tile(x, 200), np.tile(y, 200), degree, np.tile(weights, 200))
    assert digits(many.theta, right) >= 10


def test_predictions_do_not_cancel():
    years = np.arange(2000.0, 2021)
    y = ((years - 2010) / 10) ** 8
    assert_allclose(polynomial(years, y, 8).predict(years), y, atol=1e-13)


def test_high_degree():
    x = np.linspace(0, 1, 400)
    assert_allclose(polynomial(x, np.sin(40 * x), 60).predict(x), np.sin(40 * x), atol=1e-11)


def test_ridge_does_not_penalise_the_constant_term(rng):
    x, Y = rng.uniform(0, 5, 20), rng.normal(50, 1, (20, 2))
    fit = polynomial(x, Y, 6, ridge=2.0)
    assert digits(fit.theta[:, 1], exact_polynomial(x, Y[:, 1], 6, ridge=2.0)) >= 12
    assert_allclose(fit.predict(x), np.vander(x, 7, increasing=True) @ fit.theta)


def test_too_few_distinct_points():
    x, y = np.array([1.0, 2, 2, 4]), np.array([1.0, 2, 4, 0])
    with pytest.warns(RankWarning, match="rank 3 for 6"):
        fit = polynomial(x, y, 5)
    assert digits(fit.theta, exact_polynomial(x, y, 5)) >= 11
    assert_allclose(fit.predict(x), [1, 3, 3, 0], atol=1e-12)


def test_held_out_error_increases_where_training_error_does_not(rng):
    x = rng.uniform(-2, 2, 40)
    errors = error_by_degree(x, x**3 - 2 * x + 0.2 * rng.standard_normal(40), range(14))
    assert errors.best in (3, 4)
    assert (np.diff(errors.training) <= 0).all()
    assert errors.held_out[-1] > 1.5 * errors.held_out[3]


def test_an_exact_fit_takes_the_lowest_degree(rng):
    x = rng.uniform(-2, 2, 40)
    assert error_by_degree(x, 1 + x**2, range(6)).best == 2


def test_more_degrees_than_points():
    with pytest.raises(ValueError, match="lower the degrees"):
        error_by_degree(range(6), range(6))
