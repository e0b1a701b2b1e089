import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from numeric import fit_scaling, least_squares, polynomial_features


@pytest.mark.parametrize(
    ("method", "right"),
    [
        ("max", np.array([-8, 1, 4]) / 8),
        ("mean", np.array([-7, 2, 5]) / 12),
        ("zscore", np.array([-7, 2, 5]) / 26**0.5),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_the_three_scalings(method, right, unit):
    X = np.c_[[-8, 1, 4], [0.1] * 3, [0] * 3] * unit
    assert_allclose(fit_scaling(X, method).transform(X), np.c_[right, [1] * 3, [0] * 3])


@pytest.mark.parametrize("method", ["max", "mean", "zscore"])
@pytest.mark.parametrize("intercept", [False, True])
def test_theta_maps_back(raw, method, intercept):
    X, y = raw if intercept else (np.c_[raw[0], np.full(80, 5)], raw[1])
    scaling = fit_scaling(X, method)
    scaled = least_squares(scaling.transform(X), y, intercept=intercept).theta
    assert_allclose(scaling.unscale(scaled), least_squares(X, y, intercept=intercept).theta, 1e-9)


def test_centring_needs_an_intercept(raw):
    with pytest.raises(ValueError, match="intercept=True"):
        fit_scaling(raw[0]).unscale([1, 2, 3])


def test_polynomial_features():
    assert_array_equal(polynomial_features([[2, 3]], 3), [[2, 3, 4, 6, 9, 8, 12, 18, 27]])
    assert_array_equal(polynomial_features([4_000_000_000], 2), [[4e9, 1.6e19]])
    assert_allclose(polynomial_features([1, 2, 5], 3, "zscore").std(axis=0), 1)
    with pytest.raises(ValueError, match="overflow"):
        polynomial_features([1e200], 2)
    with pytest.raises(ValueError, match="lower it"):
        polynomial_features(np.ones((2, 100)), 20)
