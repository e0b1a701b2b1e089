"""SymPy sums from 1, and shifted and integer subscripts."""

import numpy as np
import pytest
from sympy import IndexedBase, MatrixSymbol, Sum, symbols

import derive

i, j, N = symbols("i j N", integer=True)
x, sized, column = IndexedBase("x"), IndexedBase("x", shape=(N,)), MatrixSymbol("x", N, 1)
VALUES = np.array([1.0, 3.0, 7.0, 15.0])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (Sum(x[i] ** 2, (i, 1, N)), 284),
        (Sum(i * sized[i], (i, 1, N)), 88),
        (Sum((x[i] - x[i - 1]) ** 2, (i, 2, N)), 84),
        (Sum((sized[i + 1] - sized[i]) ** 2, (i, 0, N - 2)), 84),
        (Sum(column[i, 0], (i, 1, N - 1)) + column[1, 0] ** 2, 34),
    ],
    ids=str,
)
def test_subscripts_select_the_expected_entries(formula, expected):
    assert derive.Problem(formula, "x").compile().loss(VALUES) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (Sum(sized[i], (i, 1, N - 1)), "count from 0 or from 1"),
        (Sum(sized[i], (i, 0, N)), "must stay within"),
        (Sum(column[i, 0], (i, 1, N)), "must stay within"),
        (Sum(sized[j], (j, 0, i), (i, 0, N - 1)), "must not contain another index"),
        (Sum(sized[2 * i], (i, 0, N - 1)), "index of a Sum plus an integer"),
    ],
    ids=str,
)
def test_invalid_subscripts_are_refused(formula, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.Problem(formula, "x")
