import numpy as np
import pytest
from numpy.testing import assert_allclose

import numeric

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture
def line(rng):
    x = rng.uniform(0, 6, 30)
    return x, 2 + 1.5 * x + rng.standard_normal(30)


def get_curves(ax):
    return {drawn.get_label(): drawn.get_xydata() for drawn in ax.lines}


def test_the_surface_renders(line):
    fit = numeric.gradient_descent(*line, True, path=True)
    figure = numeric.plots.loss_surface(*line, fit=fit)
    assert_allclose(figure.axes[0].lines[0].get_data_3d()[2], fit.history)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_contours_draw_on_the_given_axes(line):
    ax, fit = Figure().add_subplot(), numeric.gradient_descent(*line, True, path=True)
    assert numeric.plots.contours(*line, {"mine": fit}, ax=ax) is ax.figure
    assert_allclose(get_curves(ax)["mine"], fit.path)
    assert_allclose(get_curves(ax)["minimum"], [fit.theta])
    with pytest.raises(ValueError, match="path=True"):
        numeric.plots.contours(*line, numeric.least_squares(*line))


def test_only_the_scaled_descent_converges(line):
    before, after = map(get_curves, numeric.plots.scaling_paths(*line).axes)
    assert np.abs(before["batch"][-1] - before["minimum"]).max() > 0.5
    assert np.abs(after["batch"][-1] - after["minimum"]).max() < 1e-3


def test_the_sweep_is_labelled(line):
    sweep = numeric.learning_rate_sweep(*line, True, scaling="zscore")
    labels = get_curves(numeric.plots.learning_rates(sweep).axes[0])
    assert tuple(label.split(": ")[1] for label in labels) == sweep.verdicts


def test_fitted_curves(line):
    x, y = get_curves(numeric.plots.polynomial_fits(*line).axes[0])["degree 3"].T
    assert_allclose(y, numeric.polynomial(*line, 3).predict(x))
    x, y = get_curves(numeric.plots.local_fits(*line, [0.5]).axes[0])[r"$\tau$ = 0.5"].T
    assert_allclose(y, numeric.locally_weighted(*line, x, 0.5))
    errors = numeric.error_by_degree(*line, range(3))
    assert_allclose(
        get_curves(numeric.plots.degree_errors(errors).axes[0])["held out"][:, 1], errors.held_out
    )


def test_distances_are_vertical_and_perpendicular(line):
    slope = numeric.total_least_squares(*line, True).theta[1]
    for ax, along in zip(numeric.plots.distances(*line).axes, ([1, 0], [1, slope]), strict=True):
        segments = [np.diff(drawn.get_xydata(), axis=0)[0] for drawn in ax.lines[1:31]]
        assert_allclose(np.array(segments) @ along, 0, atol=1e-12)
