"""Shifts and bounded sums, which generated code applies without forming their matrices."""

from dataclasses import replace

import numpy as np
import pytest

from derive import expr as e
from derive.codegen import generate, load_module
from derive.codegen.lowering import Lowering
from derive.expr.sizes import add_sizes
from derive.ops import MissingPropertyError, Operation
from tests.derive.codegen.support import as_written, problem

BANDS = [
    (-1, 1, 1),
    (-1, 0, 0),
    (0, -1, -1),
    (0, None, 0),
    (0, None, -1),
    (-1, None, 2),
    (2, 1, None),
    (0, -1, 2),
]


def make_formulas(build_loss, given="x: n; A: n x p"):
    """Formulas whose loss is `build_loss` of the symbols; no derivative is set."""
    formulas = as_written(problem("sum(A'*x)", "x", given).objective)
    symbols = {symbol.name: symbol for symbol in formulas.objective.scope.symbols}
    return replace(formulas, loss=build_loss(**symbols))


def make_dense_band(row_count, column_count, lower, upper):
    offsets = np.arange(column_count) - np.arange(row_count)[:, None]
    lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
    return 1.0 * ((lower <= offsets) & (offsets <= upper))


def make_total(array):
    rows, columns = array.shape
    total = e.Mul(e.Transpose(e.Ones(rows)), e.Apply("sin", array))
    return total if columns == 1 else e.Mul(total, e.Ones(columns))


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
@pytest.mark.parametrize(("extra_rows", "lower", "upper"), BANDS)
def test_a_band_matches_its_dense_matrix(extra_rows, lower, upper, target):
    band = e.make_band(add_sizes("n", extra_rows), "n", lower, upper)
    transposed = e.Transpose(band)

    def build_loss(x, A):
        image = e.Apply("cos", e.Mul(band, x))
        arrays = [e.Mul(transposed, image), e.Mul(band, A), e.Mul(transposed, band), band]
        return e.Add(*map(make_total, [*arrays, e.Mul(band, e.Ones("n"))]))

    module = load_module(generate(make_formulas(build_loss), target))
    for n in (2, 5):
        x, A = np.cos(np.arange(n)), np.sin(np.arange(3.0 * n)).reshape(n, 3)
        B = make_dense_band(n + extra_rows, n, lower, upper)
        arrays = [B.T @ np.cos(B @ x), B @ A, B.T @ B, B, B.sum(axis=1)]
        assert module.loss(x, A) == pytest.approx(sum(np.sin(each).sum() for each in arrays))


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
def test_a_cumulative_sum_spans_row_blocks_and_needs_linear_memory(target):
    triangle = e.make_band("n", "n", None, 0)
    shift = e.make_band(add_sizes("n", -1), "n", 1, 1)

    def build_loss(x, A):
        arrays = [e.Mul(triangle, A), e.Mul(e.Transpose(triangle), x), e.Mul(shift, x)]
        return e.Add(*map(make_total, arrays))

    source = generate(make_formulas(build_loss), target)
    assert "x[1:]" in source
    n = 300_000  # an n x n array would take 720 GB
    x, A = np.cos(np.arange(n)), np.sin(np.arange(2.0 * n)).reshape(n, 2)
    arrays = [A.cumsum(axis=0), x[::-1].cumsum(), x[1:]]
    expected = sum(np.sin(each).sum() for each in arrays)
    assert load_module(source).loss(x, A) == pytest.approx(expected)


def test_an_operation_without_a_lowering_is_named_in_the_error():
    class Undefined(Operation):
        pass

    x = e.make_symbol("x", "n")
    with pytest.raises(MissingPropertyError, match="Undefined does not define its lowering"):
        Lowering([x]).lower_expressions(Undefined(x))
