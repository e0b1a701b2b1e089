"""Labelled data is matched by its labels or refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numeric
from numeric import plots

X = pd.DataFrame(
    np.random.default_rng(0).normal(size=(12, 3)), index=list("mnopqrstuvwx"), columns=list("abc")
)
THETA = pd.Series({"intercept": 4.0, "a": 1.0, "b": -2.0, "c": 3.0})
Y = 4 + X @ THETA[1:]

ROW_CONSUMERS = {
    "least_squares": lambda y: numeric.least_squares(X, y),
    "outputs": lambda y: numeric.least_squares(X, y.to_frame()),
    "weights": lambda y: numeric.least_squares(X, Y.to_numpy(), y.abs()),
    "weights_and_y": lambda y: numeric.least_squares(X.to_numpy(), Y, y.abs()),
    "iterative": lambda y: numeric.fit(X, y, solver="iterative"),
    "total": lambda y: numeric.total_least_squares(X, y),
    "descent": lambda y: numeric.gradient_descent(X, y),
    "sweep": lambda y: numeric.learning_rate_sweep(X, y),
    "stochastic": lambda y: numeric.stochastic_gradient_descent(X, y),
    "online": lambda y: numeric.OnlineRegression().update(X, y),
    "likelihood": lambda y: numeric.log_likelihood(X, y, [1, 2, 3]),
    "polynomial": lambda y: numeric.polynomial(X.a, y, 2),
    "polynomial_weights": lambda y: numeric.polynomial(X.a, Y, 2, y.abs()),
    "degrees": lambda y: numeric.error_by_degree(X.a, y, [1]),
    "local": lambda y: numeric.locally_weighted(X.a, y, [0], 1),
    "tau": lambda y: numeric.choose_tau(X, y),
    "factorize": lambda y: numeric.factorize(X, 1, X.abs().loc[y.index]),
} | {
    name: lambda y, name=name: getattr(plots, name)(X.a, y)
    for name in (
        "loss_surface",
        "contours",
        "scaling_paths",
        "polynomial_fits",
        "local_fits",
        "distances",
    )
}


@pytest.mark.parametrize("name", ROW_CONSUMERS)
def test_reordered_rows_are_rejected(name):
    with pytest.raises(ValueError, match=r"row labels of \w+ are in a different order"):
        ROW_CONSUMERS[name](Y.sort_values())


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([0, 1, 2], [2, 1, 0]),
        ([1, 1, 2], [1, 2, 1]),
        ([1.0, np.nan, 2.0], [np.nan, 1.0, 2.0]),
        ([("a", 1), ("a", 2), ("b", 1)], [("b", 1), ("a", 1), ("a", 2)]),
        ([1, 2, 4], [1, 4, 5]),
    ],
)
def test_conflicting_indexes_are_rejected(left, right):
    x, y = pd.Series([1, 2, 3], pd.Index(left)), pd.Series([2, 4, 6], pd.Index(right))
    with pytest.raises(ValueError, match="row labels"):
        numeric.least_squares(x, y)


def test_lagged_and_default_indexes_are_paired_by_position():
    series = pd.Series(2.0 ** np.arange(6), pd.date_range("2020-01-01", periods=6))
    assert_allclose(numeric.least_squares(series[:-1], series[1:]).theta, [2])
    assert_allclose(numeric.least_squares(pd.Series([1, 2], [1, 5]), pd.Series([2, 4])).theta, 2)


COLUMN_CONSUMERS = {
    "least_squares": lambda: numeric.least_squares(X, Y, intercept=True).predict,
    "total": lambda: numeric.total_least_squares(X, Y).predict,
    "descent": lambda: numeric.gradient_descent(X, Y).predict,
    "online": lambda: numeric.OnlineRegression().update(X, Y).predict,
    "online_row": lambda: numeric.OnlineRegression().update(X.iloc[0], 1.0).predict,
    "local": lambda: lambda queries: numeric.locally_weighted(X, Y, queries, 2),
    "scaling": lambda: numeric.fit_scaling(X).transform,
}


@pytest.mark.parametrize("name", COLUMN_CONSUMERS)
def test_columns_are_matched_by_name(name):
    evaluate, reordered = COLUMN_CONSUMERS[name](), X[["c", "a", "b"]]
    assert_allclose(evaluate(reordered), evaluate(X.to_numpy()))
    assert_allclose(evaluate(reordered.iloc[1]), evaluate(X.to_numpy()[1]))
    assert_allclose(evaluate(pd.DataFrame(X.to_numpy())), evaluate(X.to_numpy()))
    renamed = reordered.rename(columns={"a": "A"})
    for value in (renamed, renamed.iloc[1]):
        with pytest.raises(ValueError, match=r"missing \['a'\], unexpected \['A'\]"):
            evaluate(value)


def test_a_single_column_is_checked_by_name():
    for fit in (numeric.least_squares(X[["a"]], Y), numeric.polynomial(X[["a"]], Y, 2)):
        assert_allclose(fit.predict(X.a), fit.predict(X.a.to_numpy()))
        for value in (X.b, X[["b"]]):
            with pytest.raises(ValueError, match=r"unexpected \['b'\]"):
                fit.predict(value)


def test_duplicated_columns_are_rejected_when_reordered():
    fit = numeric.least_squares(X.set_axis(list("aab"), axis=1), Y)
    with pytest.raises(ValueError, match="duplicated"):
        fit.predict(X.set_axis(list("aba"), axis=1))


def test_online_updates_are_matched_by_name():
    labelled, expected = numeric.OnlineRegression(True), numeric.OnlineRegression(True)
    for index, (label, row) in enumerate(X.iterrows()):
        labelled.update(row[::-1] if index else row, Y[label])
        expected.update(row.to_numpy(), Y[label])
    with pytest.raises(ValueError, match="unexpected"):
        labelled.update(X.iloc[0].rename({"a": "A"}), 1.0)
    assert_allclose(labelled.theta, expected.theta)


@pytest.mark.parametrize("intercept_label", ["intercept", "const"])
def test_coefficients_are_matched_by_name(intercept_label):
    theta = THETA.rename({"intercept": intercept_label})[::-1]
    for solve in (numeric.gradient_descent, numeric.stochastic_gradient_descent):
        assert_allclose(solve(X, Y, True, start=theta, path=True).path[0], THETA)
    assert numeric.log_likelihood(X, Y, theta, 1, True) == pytest.approx(-6 * np.log(2 * np.pi))
    scaling = numeric.fit_scaling(X)
    assert_allclose(scaling.unscale(theta), scaling.unscale(THETA.to_numpy()))
    with pytest.raises(ValueError, match=r"missing.*'a'"):
        numeric.gradient_descent(X, Y, True, start=theta.rename({"a": "A"}))


def test_a_plotted_path_follows_the_column_order():
    fit = numeric.gradient_descent(X[["a", "b"]], Y, path=True)
    figure = plots.contours(X[["b", "a"]], Y, fit, intercept=False)
    assert_array_equal(figure.axes[0].lines[0].get_xydata(), fit.path[:, ::-1])


def test_factorize_checks_column_and_index_labels():
    with pytest.raises(ValueError, match="column labels of weights"):
        numeric.factorize(X, 1, X.abs()[["c", "a", "b"]])
    fit, indices = numeric.factorize(X, 1, X.abs(), ridge=0.1), pd.Series([0, 1, 2])
    with pytest.raises(ValueError, match="row labels"):
        fit.predict(indices, indices[::-1])
    with pytest.raises(ValueError, match="masked"):
        fit.predict(np.ma.masked_equal([0, 1], 1))


MASKED = np.ma.masked_equal([[1.0], [2.0], [3.0]], 2)


@pytest.mark.parametrize(
    "features",
    [
        pd.DataFrame({"zip": ["02139", "02140", "02141"]}),
        pd.DataFrame({"zip": ["02139", "02140", "02141"]}, dtype="category"),
        pd.DataFrame({"a": [1, pd.NA, 3]}),
        pd.DataFrame({"a": [1, pd.NA, 3]}, dtype="Float64"),
        MASKED,
        list(MASKED),
    ],
)
def test_text_and_missing_entries_are_rejected(features):
    with pytest.raises(ValueError, match=r"X\[\d, 0\] is (NaN|'02139')"):
        numeric.least_squares(features, [1, 2, 3])


def test_a_masked_dask_array_is_rejected():
    features = pytest.importorskip("dask.array").from_array(MASKED, chunks=2)
    with pytest.raises(ValueError, match=r"X\[1, 0\] is NaN"):
        numeric.least_squares(features, [1, 2, 3])
