import numpy as np
import pytest
from numpy.testing import assert_allclose

from numeric import least_squares, total_least_squares


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_line_by_the_closed_form(rng, offset):
    x, y = rng.integers(0, 50, (2, 40)).cumsum(axis=0).astype(float)
    (xx, xy), (_, yy) = np.cov(x, y)
    slope = (yy - xx + np.hypot(yy - xx, 2 * xy)) / (2 * xy)
    fit = total_least_squares(x + offset, y, intercept=True)
    assert_allclose(fit.theta, [y.mean() - slope * (x.mean() + offset), slope], rtol=1e-12)
    assert fit.loss == pytest.approx(
        np.mean((fit.predict(x + offset) - y) ** 2) / (2 + 2 * slope**2)
    )
    assert total_least_squares(y, x, True).theta[1] == pytest.approx(1 / slope)


def test_noise_in_x_does_not_attenuate_the_slopes(rng):
    true = rng.standard_normal((20_000, 2))
    X, y = true + rng.normal(0, 0.5, true.shape), true @ [2, -1] + rng.normal(0, 0.5, 20_000)
    assert_allclose(total_least_squares(X, y).theta, [2, -1], atol=0.04)
    assert least_squares(X, y).theta[0] < 1.7


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_exact_plane_in_mixed_units(rng, unit):
    X = rng.standard_normal((10, 3)) * [1e-5, 1, 1e5]
    theta = np.array([1e5, 2, 3e-5]) * unit
    assert_allclose(total_least_squares(X, X @ theta).theta, theta, rtol=1e-9)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([1, -1, 0, 0], [0, 0, 1, -1], "no unique solution"),
        ([1, -1, 0, 0], [0, 0, 5, -5], "vertical"),
        ([2, 2, 2], [1, 2, 3], "vertical"),
        ([[1, 2], [2, 4], [4, 8], [5, 10]], [1, 3, 2, 7], "vertical"),
        ([1], [1], "no unique solution"),
    ],
)
def test_a_problem_without_a_solution_raises(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        total_least_squares(x, y, intercept=True)
