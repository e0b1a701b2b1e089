import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from numeric import ConvergenceWarning, DivergenceError, OnlineRegression, least_squares
from numeric import stochastic_gradient_descent as descend
from numeric.optimize import sgd_loop


@pytest.fixture(params=["numba", "numpy"])
def either_loop(request, monkeypatch):
    if request.param == "numba":
        pytest.importorskip("numba")
    else:
        monkeypatch.setattr(sgd_loop, "select_sgd_loop", lambda: sgd_loop.run_numpy_epochs)


def compute_excess_loss(fit, X, y):
    return np.mean((fit.predict(X) - y) ** 2) / (2 * least_squares(X, y, intercept=True).loss) - 1


@pytest.mark.parametrize("batch_size", [1, 8, 1000])
def test_within_one_percent_on_the_housing_data(housing, batch_size):
    for seed in range(5):
        fit = descend(*housing, True, batch_size=batch_size, seed=seed)
        assert fit.converged and compute_excess_loss(fit, *housing) < 0.01


@pytest.mark.filterwarnings("ignore::numeric.ConvergenceWarning")
@pytest.mark.parametrize("batch", [1, 3])
def test_it_is_the_textbook_iteration(rng, either_loop, batch):
    X, y = rng.standard_normal((10, 2)), rng.standard_normal(10)
    fit = descend(X, y, epochs=2, batch_size=batch, rate=0.05, shuffle=False, path=True)
    path = [np.zeros(2)]
    for first in [*range(0, 10, batch)] * 2:
        rows, targets = X[first : first + batch], y[first : first + batch]
        path.append(path[-1] + 0.05 * (targets - rows @ path[-1]) @ rows / len(rows))
    assert_allclose(fit.path, path, rtol=1e-12)
    assert len(fit.history) == 3
    assert fit.loss == pytest.approx(np.mean((X @ path[-1] - y) ** 2) / 2)


def test_the_seed_determines_the_result(raw):
    first, again, other = (descend(*raw, True, seed=seed).theta for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize("schedule", ["linear", "inverse", "inverse_sqrt", lambda t, _: 0.98**t])
def test_schedules(raw, schedule):
    fit = descend(*raw, True, 300, rate=0.05, scaling="zscore", schedule=schedule)
    assert compute_excess_loss(fit, *raw) < 0.01


@pytest.mark.parametrize("kind", ["outlier", "collinear", "heavy tails", "nearly exact"])
def test_hard_data_needs_no_tuning(rng, kind):
    X = rng.standard_cauchy((300, 4)) if kind == "heavy tails" else rng.standard_normal((300, 4))
    X[0] *= 1e3 if kind == "outlier" else 1
    X[:, 1:] += X[:, :1] * (1e3 if kind == "collinear" else 0)
    y = X @ [1, 2, 3, 4] + rng.standard_normal(300) * (1e-6 if kind == "nearly exact" else 1)
    assert compute_excess_loss(descend(X, y, True), X, y) < 0.01


def test_too_few_epochs_warn(raw):
    with pytest.warns(ConvergenceWarning, match="1 epoch"):
        assert not descend(*raw, True, epochs=1, batch_size=40).converged


def test_divergence_is_an_error(raw, either_loop):
    with pytest.raises(DivergenceError) as caught:
        descend(*raw, True, epochs=5, rate=0.01)
    with pytest.warns(ConvergenceWarning):
        fit = descend(*raw, True, epochs=5, rate=0.99 * caught.value.largest_stable_rate)
    assert fit.loss < fit.history[0]


@pytest.mark.parametrize("chunk", [1, 7, 500])
def test_rows_as_they_arrive(rng, chunk):
    base = rng.standard_normal((2000, 3)) @ [[1, 1, 1], [0, 0.1, 0], [0, 0, 1]]
    X, y = base * [1e4, 1, 1e-4] + [1e9, 5, 0], 1e6 + base @ [1, 20, 3] + rng.standard_normal(2000)
    model = OnlineRegression(intercept=True)
    for first in range(0, 2000, chunk):
        model.update(X[first : first + chunk], y[first : first + chunk])
    assert model.rows == 2000 and compute_excess_loss(model, X, y) < 0.01
    assert_allclose(model.theta[0] + X @ model.theta[1:], model.predict(X))


def test_one_row_at_a_time_is_the_lms_rule(rng):
    model, theta = OnlineRegression(rate=0.1), np.zeros(2)
    for x, y in zip(rng.standard_normal((20, 2)), rng.standard_normal(20), strict=True):
        theta += 0.1 * (y - theta @ x) * x
        assert_allclose(model.update(x, y).theta, theta)


def test_a_rejected_update_changes_nothing():
    model = OnlineRegression(rate=0.1).update([1, 2], 3)
    for X, y in [([1, np.nan], 1), ([1, 2, 3], 1), (np.full((50, 2), 1e3), np.ones(50))]:
        with pytest.raises(ValueError):
            model.update(X, y)
    assert model.rows == 1
    assert_allclose(model.theta, [0.3, 0.6])


def test_a_short_last_batch_does_not_slow_the_rest(rng):
    X = rng.standard_normal((1025, 8))
    assert descend(X, X.sum(axis=1) + rng.standard_normal(1025), True, 10, batch_size=256).converged
