"""Every solver reads its data the same way."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import numeric

X, Y = np.array([[1.0], [2], [4], [7], [8]]), np.array([3.0, 4, 9, 14, 18])
SOLVERS = {
    "least_squares": lambda X, y: numeric.least_squares(X, y, intercept=True).theta,
    "polynomial": lambda X, y: numeric.polynomial(X, y, 2).theta,
    "descent": lambda X, y: numeric.gradient_descent(X, y, rate=0.01).theta,
    "stochastic": lambda X, y: numeric.stochastic_gradient_descent(X, y, True).theta,
    "online": lambda X, y: numeric.OnlineRegression(True).update(X, y).theta,
    "total": lambda X, y: numeric.total_least_squares(X, y, True).theta,
    "automatic": lambda X, y: numeric.fit(X, y).theta,
    "local": lambda X, y: numeric.locally_weighted(X, y, [3], 2),
}
each_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


def make_read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


@each_solver
def test_containers_and_dtypes(solve):
    forms = [
        np.ndarray.tolist,
        make_read_only,
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a[::-1], 2, axis=0)[::-2],
        lambda a: pd.Series(a.ravel(), index=range(9, 4, -1)),
        lambda a: pd.DataFrame(a).astype("Int64") if a.ndim == 2 else a,
        np.vectorize(Decimal),
    ]
    for form in forms:
        assert_allclose(solve(form(X), form(Y)), solve(X, Y), rtol=1e-12)


def replace_entry(array, value):
    copy = array.astype(np.result_type(value, float))
    copy[2:4] = value
    return copy


@each_solver
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (replace_entry(X, np.nan), Y, r"[Xx]\[2, 0\] is NaN"),
        (replace_entry(X, -np.inf), Y, r"[Xx]\[2, 0\] is -inf"),
        (X, replace_entry(Y, np.inf), r"y\[2\] is inf"),
        (X, replace_entry(Y, 1j), r"y\[2\] is 1j; complex"),
        (X, [1, 2, "3", 4, 5], r"y\[2\] is '3'"),
        (X, [1, 2, None, 4, 5], r"y\[2\] is NaN"),
        (X, pd.array([1, 2, None, 4, 5], "Int64"), r"y\[2\] is NaN"),
        (X, np.ma.masked_equal(Y, 9), r"y\[2\] is NaN"),
        ([], [], "[Xx] is empty"),
        (X, Y[:4], "5 rows but y has 4"),
        ([[1], [2, 3]], [1, 2], "ragged"),
        (X[:, :, None], Y, r"shape is \(5, 1, 1\)"),
        (scipy.sparse.csr_array(X), Y, "sparse"),
    ],
)
def test_invalid_data_is_rejected_with_name_and_index(solve, X, y, message):
    with pytest.raises(ValueError, match=message):
        solve(X, y)


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        (numeric.least_squares, {"weights": [1, 1, -2, 1, 1]}, r"weights\[2\] is -2"),
        (numeric.least_squares, {"weights": [0] * 5}, "all zero"),
        (numeric.least_squares, {"weights": [1]}, "weights has 1"),
        (numeric.least_squares, {"ridge": -1}, "ridge"),
        (numeric.polynomial, {"degree": 1.5}, "degree"),
        (numeric.gradient_descent, {"rate": np.nan}, "rate"),
        (numeric.gradient_descent, {"scaling": "minmax"}, "'zscore'"),
        (numeric.gradient_descent, {"start": [1, 2]}, "start has 2"),
        (numeric.stochastic_gradient_descent, {"batch_size": 0}, "batch_size"),
        (numeric.locally_weighted, {"queries": [1], "tau": 0}, "tau"),
        (numeric.locally_weighted, {"queries": [[1, 2]], "tau": 1}, "queries has shape"),
    ],
)
def test_bad_options(solver, options, message):
    with pytest.raises(ValueError, match=message):
        solver(X, Y, **options)


def test_large_integers_do_not_overflow():
    x = np.array([4_000_000_000, 3_000_000_000] * 3000)
    assert_allclose(numeric.least_squares(x, 2 * x).theta, [2])


def test_a_frame_is_read_by_its_column_names(raw):
    frame = pd.DataFrame(raw[0], columns=["a", "b", "c"])
    fit = numeric.least_squares(frame, raw[1], intercept=True)
    assert_allclose(fit.predict(frame[["c", "a", "b"]]), fit.predict(raw[0]))
