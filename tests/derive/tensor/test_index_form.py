"""Operations that define only `build_entry`, compared with NumPy."""

import numpy as np
import pytest

from derive import DeriveError
from derive.calculus.isolate import extract_coefficient
from derive.calculus.jacobian import extract_jacobian
from derive.calculus.vectorize import convert_to_matrix_form
from derive.check import evaluate_reference
from derive.expr import (
    ONE,
    TWO,
    Add,
    Binder,
    Differential,
    Index,
    Mul,
    Neg,
    Rows,
    Shape,
    Size,
    make_difference,
    make_symbol,
)
from derive.expr.sizes import add_sizes, subtract_sizes
from derive.ops import Operation
from derive.ops.linalg import make_inner_product
from derive.simplify import normalize_expression
from derive.tensor.entry_selection import select_entry_terms
from derive.tensor.index_form import expand_to_index_form
from derive.tensor.index_notation import Indexer, nest_binders


def define_operation(shape, build_entry):
    class Defined(Operation):
        is_linear = True

        @classmethod
        def get_result_shape(cls, operand_shape):
            return shape

        def build_entry(self, form, row, column):
            return build_entry(form, self.arg, row, column)

    return Defined


def sum_range(form, x, first=None, last=None):
    return form.sum_over("n", lambda k: form.get_entry(x, k), first, last)


VECTOR, MATRIX = make_symbol("x", "n"), make_symbol("X", "m", "n")
N_MINUS_ONE = subtract_sizes("n", 1)

# The operand, the result's shape, the entry at (i, j), and the NumPy reference.
CASES = {
    "difference": (
        VECTOR,
        Shape(N_MINUS_ONE),
        lambda form, x, i, j: make_difference(form.get_entry(x, Add(i, ONE)), form.get_entry(x, i)),
        np.diff,
    ),
    "zero padding": (
        VECTOR,
        Shape(add_sizes("n", 1)),
        lambda form, x, i, j: form.get_entry(x, Add(i, Neg(ONE))),
        lambda x: np.pad(x, (1, 0)),
    ),
    "last entry": (
        VECTOR,
        Shape(),
        lambda form, x, i, j: form.get_entry(x, make_difference(Size("n"), ONE)),
        lambda x: x[-1],
    ),
    "suffix sums": (
        VECTOR,
        Shape("n"),
        lambda form, x, i, j: sum_range(form, x, first=i),
        lambda x: np.cumsum(x[::-1])[::-1],
    ),
    "window sums": (
        VECTOR,
        Shape(subtract_sizes("n", 2)),
        lambda form, x, i, j: sum_range(form, x, i, Add(ONE, Add(i, ONE))),
        lambda x: np.convolve(x, np.ones(3), "valid"),
    ),
    "one literal bound": (
        VECTOR,
        Shape("n"),
        lambda form, x, i, j: sum_range(form, x, ONE, i),
        lambda x: np.cumsum(x) - x[0],
    ),
    "column sums": (
        MATRIX,
        Shape("n"),
        lambda form, x, i, j: form.sum_over("m", lambda k: form.get_entry(x, k, i)),
        lambda x: x.sum(axis=0),
    ),
    "column slice": (
        MATRIX,
        Shape("m", N_MINUS_ONE),
        lambda form, x, i, j: form.get_entry(x, i, Add(j, ONE)),
        lambda x: x[:, 1:],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_matrix_form_and_the_derivatives_follow_from_the_entry(name):
    operand, shape, build_entry, reference = CASES[name]
    operation = define_operation(shape, build_entry)
    rng = np.random.default_rng(0)
    values = {"m": 3, "n": 5, "x": rng.normal(size=5), "X": rng.normal(size=(3, 5))}
    point = values[operand.name]
    values["g"] = rng.normal(size=np.shape(reference(point)))
    cotangent = make_symbol("g", *(size for size in shape if size != 1))
    basis = np.eye(point.size).reshape(-1, *point.shape)
    jacobian = np.array([np.ravel(reference(each)) for each in basis]).T
    adjoint = values["g"].ravel() @ jacobian

    def assert_value(expr, expected):
        actual = evaluate_reference(expr, values)
        np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), atol=1e-12)

    matrix_form = convert_to_matrix_form(operation(operand))
    assert not any(isinstance(node, Binder) for node in matrix_form.walk())
    assert_value(matrix_form, reference(point))
    assert_value(expand_to_index_form(operation(operand)), reference(point))

    differential = matrix_form.replace({operand: Differential(operand)})
    pairing = normalize_expression(make_inner_product(cotangent, differential))
    assert_value(extract_coefficient(pairing, operand), adjoint)
    if operand is VECTOR:
        assert_value(extract_jacobian(differential, operand, frozenset()), jacobian)

    target = list(map(Index, "pq", operand.axes))
    pairing = make_inner_product(cotangent, operation(Differential(operand)))
    partial = select_entry_terms(pairing, operand, target, Indexer("pq"))
    assert_value(nest_binders(Rows, target, partial), adjoint)


def test_a_subscript_with_a_stride_is_refused():
    strided = define_operation(Shape("m"), lambda form, x, i, j: form.get_entry(x, Mul(TWO, i)))
    with pytest.raises(DeriveError, match="one index plus integers and sizes"):
        expand_to_index_form(strided(VECTOR))
