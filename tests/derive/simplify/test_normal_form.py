import pytest
from hypothesis import given

from derive import DeriveError
from derive.check import Checker
from derive.parsing import parse, parse_given
from derive.simplify import (
    are_equivalent,
    estimate_cost,
    expand_products,
    factor_expression,
    is_symmetric,
    normalize_expression,
    shorten_expression,
)
from tests.derive.formulas import objectives

SCOPE = parse_given(
    "A, B: n x n; S, T: n x n symmetric; X: m x n; x, z: n; y: n sign; c: scalar; p: positive"
)


def parse_in_scope(text):
    return parse(text, SCOPE)


@given(objectives())
def test_rewrites_keep_the_value_and_normalization_is_idempotent(objective):
    checker, formula = Checker.from_objective(objective), objective.formula
    for rewrite in (normalize_expression, expand_products, shorten_expression):
        checker.check_equal(formula, rewrite(formula))
    assert are_equivalent(
        normalize_expression(normalize_expression(formula)), normalize_expression(formula)
    )
    assert (
        estimate_cost(factor_expression(formula))
        <= estimate_cost(normalize_expression(formula)) + 4
    )


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("A*B - B*A", "A*B - B*A"),
        ("z - A*x", "z - A*x"),
        ("x'*A*z - z'*A'*x", "0"),
        ("tr(A*B) + tr(A'*B')", "2*tr(A*B)"),
        ("inv(X'*X)*X'*X*x", "x"),
        ("(x - z)./(z - x)", "-ones(n)"),
        ("y.*x.*y", "x"),
        ("A*c*2*S'", "2*c*A*S"),
        ("sqrt(p^2)", "p"),
        ("sqrt(c^2)", "sqrt(c^2)"),
        ("x + c - x", "c*ones(n)"),
    ],
)
def test_normalize_expression(text, wanted):
    assert str(normalize_expression(parse_in_scope(text))) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [("X'*X + p*I", True), ("A*S*A'", True), ("A + A'", True), ("S*T", False), ("A - A'", False)],
)
def test_symmetry_is_claimed_only_where_it_holds(text, wanted):
    assert is_symmetric(parse_in_scope(text)) is wanted


def test_dividing_by_what_is_always_zero_is_rejected():
    with pytest.raises(DeriveError, match="always zero"):
        normalize_expression(parse_in_scope("c/(p - p)"))
