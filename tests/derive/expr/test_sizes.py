import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from derive.check import evaluate_reference
from derive.expr import Scope, make_size, make_symbol
from derive.expr.sizes import (
    add_sizes,
    evaluate_size,
    multiply_sizes,
    raise_to_minimum,
    substitute_sizes,
    subtract_sizes,
)

VALUES = {"m": 7, "n": 4}
SIZES = st.recursive(
    st.sampled_from(["m", "n", -2, 0, 1, 3]),
    lambda inner: st.builds(add_sizes, inner, inner) | st.builds(multiply_sizes, inner, inner),
    max_leaves=5,
)
N_MINUS_ONE = subtract_sizes("n", 1)


@given(SIZES, SIZES)
def test_size_arithmetic_agrees_with_integer_arithmetic(left, right):
    a, b = evaluate_size(left, VALUES), evaluate_size(right, VALUES)
    assert evaluate_size(subtract_sizes(left, right), VALUES) == a - b
    assert evaluate_size(multiply_sizes(left, right), VALUES) == a * b
    assert evaluate_reference(make_size(left), VALUES) == a


@given(SIZES, SIZES)
def test_equal_polynomials_are_equal_sizes(left, right):
    assert subtract_sizes(add_sizes(left, right), left) == right
    assert multiply_sizes(left, right) == multiply_sizes(right, left)


def test_a_size_expression_has_readable_text_and_can_be_pickled():
    size = multiply_sizes(N_MINUS_ONE, "m", 2)
    assert (N_MINUS_ONE, size) == ("n - 1", "2*m*n - 2*m")
    assert substitute_sizes(pickle.loads(pickle.dumps(size)), {"m": 1}) == "2*n - 2"


def test_a_scope_lists_the_names_in_a_size_expression():
    assert Scope((make_symbol("A", N_MINUS_ONE, multiply_sizes("m", "n")),)).sizes == ("n", "m")


def test_sizes_are_increased_to_the_minimum():
    sizes = [subtract_sizes("m", "n"), subtract_sizes("n", 3)]
    assert raise_to_minimum({"m": 2, "n": 2}, sizes, 2) == {"m": 7, "n": 5}
    with pytest.raises(ValueError, match="No sizes make m - n, n - m at least 1"):
        raise_to_minimum(VALUES, [subtract_sizes("m", "n"), subtract_sizes("n", "m")])
