"""Signs, definiteness, kinks and linearity, against NumPy and against known values."""

import numpy as np
import pytest

from derive import Problem
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs, is_definite
from derive.analysis.smoothness import find_kinks, find_nondifferentiable_nodes
from derive.expr import make_symbol
from derive.expr.signs import ANY, NEGATIVE, NONNEGATIVE, POSITIVE
from derive.expr.structured import Band
from derive.notation import parse, parse_given
from derive.ops.signs import DECLARED_SIGNS

GIVEN = (
    "A: n x n positive definite; S: n x n symmetric; B: n x n; X: m x n; x: n; "
    "p: n positive; s: n sign; c: scalar; r: positive"
)


def parse_formula(text):
    return parse(text, parse_given(GIVEN))


@pytest.mark.parametrize(
    ("text", "structural", "expected"),
    [
        ("relu(p)", POSITIVE, POSITIVE),
        ("relu(s)", NONNEGATIVE, NONNEGATIVE),
        ("norm(s)", POSITIVE, POSITIVE),
        ("norm1(x)", NONNEGATIVE, NONNEGATIVE),
        ("tanh(-p)", NEGATIVE, NEGATIVE),
        ("sum(s)", ANY, ANY),
        ("huber(x, c)", ANY, ANY),
        ("huber(x, r)", NONNEGATIVE, NONNEGATIVE),
        ("tr(inv(A))", POSITIVE, POSITIVE),
        ("det(S)", ANY, ANY),
        ("diag(p)", NONNEGATIVE, NONNEGATIVE),
        ("inv(A)", ANY, ANY),
        ("x'*A*x", ANY, NONNEGATIVE),
        ("1 - sigmoid(x)", ANY, POSITIVE),
        ("1 + erf(x)", ANY, POSITIVE),
        ("cosh(c) - sinh(c)", ANY, POSITIVE),
    ],
)
def test_the_full_analysis_refines_the_structural_entry_sign(text, structural, expected):
    expr = parse_formula(text)
    assert DECLARED_SIGNS.get_entry_sign(expr) == structural
    assert Signs().get_entry_sign(expr) == expected


@pytest.mark.parametrize("text", ["A^2", "A^3", "inv(A)", "A*A", "X'*X + r*A", "S^2 + A"])
def test_a_definite_matrix_is_recognised(text):
    assert is_definite(parse_formula(text))


@pytest.mark.parametrize("text", ["S^2", "B^2", "inv(S)", "inv(B^2)", "X'*X", "c*A", "A + B"])
def test_a_possibly_singular_or_indefinite_matrix_is_not_definite(text):
    assert not is_definite(parse_formula(text))


@pytest.mark.parametrize(("fact", "uses_cholesky"), [("positive definite", True), ("", False)])
def test_the_square_of_a_definite_matrix_is_factorised_by_cholesky(fact, uses_cholesky):
    problem = Problem("x'*inv(A^2)*x + logdet(A^2)", wrt="x", given=f"A: n x n {fact}; x: n")
    assert ("_cholesky_solve(" in problem.code()) == uses_cholesky
    assert ("_lu_solve(" in problem.code()) != uses_cholesky
    matrix, x = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([1.0, -2.0])
    expected = x @ np.linalg.solve(matrix @ matrix, x) + np.log(25)
    assert problem.compile().loss(x, matrix) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lower", "upper", "expected"), [(None, 0, True), (None, 1, False), (1, 1, False)]
)
def test_a_square_band_is_injective_if_it_is_unit_triangular(lower, upper, expected):
    assert Signs().is_injective((Band("n", "n", lower, upper),)) == expected


@pytest.mark.parametrize(
    ("text", "has_first_derivative", "has_second_derivative"),
    [
        ("norm(x)^2", True, True),
        ("norm(x)^3", True, False),
        ("sum(relu(x).^2)", True, False),
        ("norm1(x)^2", False, False),
        ("sum(sign(x).^2)", False, False),
        ("norm(x)^2 + norm(x)", False, False),
        ("norm1(p)*sum(x)", True, True),
    ],
)
def test_a_power_smooths_only_some_kinks(text, has_first_derivative, has_second_derivative):
    formula, variables = parse_formula(text), [make_symbol("x", "n")]
    assert (not find_nondifferentiable_nodes(formula, variables)) == has_first_derivative
    assert (not find_kinks(formula, variables)) == has_second_derivative


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mean(p.*x)/r + exp(c)", True),
        ("rowsum(diag(x)*B)", True),
        ("x'*x", False),
        ("p./x", False),
        ("norm(x)", False),
    ],
)
def test_affinity_follows_from_the_operations(text, expected):
    assert is_affine(parse_formula(text), [make_symbol("x", "n")]) == expected


def test_a_linear_operation_gets_convexity_and_a_closed_form():
    problem = Problem("norm(cumsum(x) - y)^2", wrt="x", given="x: n; y: n")
    assert problem.convexity().result == "strictly convex"
    assert problem.compile().solve(np.array([1.0, 3.0, 2.0])) == pytest.approx([1, 2, -1])


def test_the_solution_for_a_probability_assumes_both_bounds():
    solve = Problem("norm(y - p)^2", wrt="p", given="y: m; p: scalar probability").compile().solve
    assert solve(np.array([0.0, 0.5])) == pytest.approx(0.25)
    for data in ([1.0, 2.0], [-1.0, 0.0]):
        with pytest.raises(ValueError, match="> 0"):
            solve(np.array(data))
