"""Size expressions and band matrices: parsing, printing, normalisation and conversion to SymPy."""

import numpy as np
import pytest
import sympy

from derive import DeriveError
from derive.expr import Ones
from derive.notation import parse, parse_given
from derive.parsing import parse_problem
from derive.printing import format_declaration, format_latex, format_unicode
from derive.simplify import are_equivalent, is_symmetric, normalize_expression

SCOPE = parse_given("x: n; d: n - 1; X: m x n")


@pytest.mark.parametrize(
    ("text", "axes"),
    [
        ("n - 1", ("n - 1",)),
        ("1+n positive", ("n + 1",)),
        ("n - 1 x n", ("n - 1", "n")),
        ("(n - 1) x (m*n)", ("n - 1", "m*n")),
        ("(n - 1, 2*n)", ("n - 1", "2*n")),
        ("(n*m)", ("m*n",)),
        ("m*n", ("m", "n")),
        ("n - n + 3", (3,)),
        (r"\mathbb{R}^{(n-1) \times n}", ("n - 1", "n")),
        ("m probability", ("m",)),
    ],
)
def test_a_declaration_parses_and_round_trips(text, axes):
    (symbol,) = parse_given(f"A: {text}").symbols
    assert symbol.axes == axes
    assert parse_given(format_declaration(symbol)).symbols == (symbol,)


@pytest.mark.parametrize(
    "text", ["m*n - 1", "n - 1*m", "1 - n", "n - n", "n/2", "n - sum", "m binary probability"]
)
def test_an_invalid_or_ambiguous_declaration_is_rejected(text):
    with pytest.raises(DeriveError):
        parse_given(f"A: {text}")


@pytest.mark.parametrize(
    "text", ["ones(-n)", "ones(n/2)", "ones(x - 1)", "ones(p - 1)", "band(n, n, 1)", "tri(0)"]
)
def test_an_invalid_size_argument_is_rejected(text):
    with pytest.raises(DeriveError):
        parse(text, SCOPE)


def test_a_size_expression_round_trips_in_each_format():
    ones = parse("ones(n - 1)", SCOPE)
    assert ones is Ones(SCOPE.symbols[1].shape.rows)
    assert parse(str(ones), SCOPE) is parse(format_latex(ones), SCOPE) is ones
    assert format_unicode(ones) == "1_(n − 1)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tri(n)", np.tri(4)),
        ("tri(m, n, -1)", np.tri(3, 4, -1)),
        ("eye(n - 1, n, 1)", np.eye(3, 4, 1)),
        ("eye(n, n, n - m)", np.eye(4, 4, 1)),
        ("band(m, n, -1, 1)", np.tri(3, 4, 1) - np.tri(3, 4, -2)),
    ],
)
def test_a_band_round_trips_and_converts_to_sympy(text, expected):
    band = parse(text, SCOPE)
    assert str(band) == text
    assert parse(format_latex(band), SCOPE) is parse(format_unicode(band), SCOPE) is band
    assert normalize_expression(band) is band and not is_symmetric(band)
    sizes = sympy.symbols("m n")
    np.testing.assert_array_equal(sympy.lambdify(sizes, band.to_sympy())(3, 4), expected)
    explicit = band.to_sympy().subs(dict(zip(sizes, (3, 4), strict=True))).doit()
    np.testing.assert_array_equal(np.array(explicit, float), expected)


def test_bands_with_different_offsets_are_not_like_terms():
    assert not are_equivalent(parse("eye(n, n, -1)", SCOPE), parse("eye(n, n, -2)", SCOPE))


@pytest.mark.parametrize(
    ("band", "expected"),
    [
        ("tri(n)", "[j ≤ i]"),
        ("eye(n, n, -1)", "[j = i − 1]"),
        ("band(n, n, 0, 2)", "[i ≤ j ≤ i + 2]"),
    ],
)
def test_a_band_entry_prints_as_its_condition(band, expected):
    assert format_unicode(parse(f"{band}[i, j]", SCOPE, internal=True)) == expected


def test_an_undeclared_vector_takes_the_size_of_a_band():
    objective = parse_problem("norm(eye(n - 1, n, 1)*x - d)^2", "x")
    assert [symbol.axes for symbol in objective.scope.symbols] == [("n",), ("n - 1",)]


def test_a_sympy_shape_may_be_a_size_expression():
    n = sympy.Symbol("n", integer=True)
    D, x = sympy.MatrixSymbol("D", n - 1, n), sympy.MatrixSymbol("x", n, 1)
    objective = parse_problem(x.T * D.T * sympy.OneMatrix(n - 1, 1), x)
    assert objective.scope.symbols[0].axes == ("n - 1", "n")
    assert objective.formula.to_sympy().atoms(sympy.Symbol) == {n}
