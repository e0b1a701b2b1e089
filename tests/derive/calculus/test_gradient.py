import re
from itertools import pairwise

import pytest

from derive import CheckError, Problem
from derive.derivation import Chain
from derive.expr import Gradient, Neg
from derive.parsing import parse
from derive.simplify import estimate_cost
from tests.derive.calculus import textbook
from tests.derive.calculus.cookbook import COOKBOOK
from tests.derive.calculus.curves import CURVES, make_curve_problem
from tests.derive.cases import for_cases

XY = textbook.XY
TEXTBOOK = [
    *textbook.STATISTICS,
    *textbook.CONTROL,
    *textbook.FINANCE,
    *textbook.LEARNING,
    *textbook.HARD,
    *(row[1:] for row in COOKBOOK),
]


def count_tokens(text):
    return len(re.findall(r"[A-Za-z]\w*|\d+\.?\d*|\.[*/^]|\S", str(text)))


def assert_matches_textbook(problem, result, expected):
    reference = parse(expected, problem.context.scope, shape=result.shape)
    problem.context.checker.check_equal(reference, result)
    assert count_tokens(result) <= 1.25 * count_tokens(expected), result


@for_cases()
def test_each_case_has_a_short_checked_derivation(case):
    problem = Problem(case.formula, case.wrt, case.given)
    derivation = problem.gradient()
    assert 2 <= len(derivation.steps) <= 20
    assert all(step.rule and step.evidence for step in derivation.steps)
    for variable, gradient in zip(
        problem.context.variables, problem.context.gradients, strict=True
    ):
        problem.context.checker.check_equal(Gradient(problem.objective.formula, variable), gradient)
    if case.gradient:
        assert_matches_textbook(problem, derivation.result, case.gradient)


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "expected"), TEXTBOOK, ids=[r[0] for r in TEXTBOOK]
)
def test_the_gradient_is_the_textbooks_and_about_as_short(formula, wrt, given, expected):
    problem = Problem(formula, wrt, given)
    assert_matches_textbook(problem, problem.gradient().result, expected)


@pytest.mark.parametrize("name", CURVES)
def test_curve_models_have_gradients_of_bounded_length(name):
    problem = Problem(*make_curve_problem(name))
    assert max(map(estimate_cost, problem.gradient().result)) <= 3 * estimate_cost(
        problem.objective.formula
    )


def test_least_squares_reads_as_a_lecturer_writes_it():
    steps = Problem("1/2*norm(X*theta - y)^2", "theta", XY).gradient().steps
    assert [(step.rule, str(step.after)) for step in steps] == [
        ("definition of the norm", "1/2*d((X*theta - y)'*(X*theta - y))"),
        ("inner product with itself", "(X*theta - y)'*d(X*theta - y)"),
        ("linearity", "(X*theta - y)'*X*d(theta)"),
        ("read off the gradient", "X'*(X*theta - y)"),
    ]
    assert all(first.after is second.before for first, second in pairwise(steps))


def test_renamed_symbols_and_reordered_terms_take_the_same_rules():
    ridge = Problem("1/2*norm(X*theta - y)^2 + c/2*norm(theta)^2", "theta").gradient()
    other = Problem("norm(w)^2*alpha/2 + norm(b - A*w)^2/2", "w").gradient()
    assert [step.rule for step in other.steps] == [step.rule for step in ridge.steps]
    assert str(other.result) == "alpha*w + A'*(A*w - b)"


def test_a_definition_keeps_its_name():
    problem = Problem("-y'*log(h) - (1 - y)'*log(1 - h)", "theta", f"{XY}; h = sigmoid(X*theta)")
    assert str(problem.gradient().result) == "X'*(h - y)"


def test_a_symmetric_variable_has_a_symmetric_gradient():
    problem = Problem("a'*S*b", "S", "S: n x n symmetric; a, b: n")
    assert_matches_textbook(problem, problem.gradient().result, "(a*b' + b*a')/2")


def test_an_index_sum_with_no_matrix_form_is_differentiated_as_it_is():
    problem = Problem("sum(i, j, norm1(U[i] - V[j]))", "U", "U: m x k; V: n x k")
    assert str(problem.gradient().result) == "rows(i, sum(j, sign(U[i] - V[j])))"


@pytest.mark.parametrize(
    ("formula", "kinks"),
    [
        ("norm1(x)", 1),
        ("norm(x)", 1),
        ("sum(relu(x)) + abs(a'*x)", 2),
        ("sum(relu(x).^2)", 0),
        ("norm(x)^2", 0),
    ],
)
def test_each_kink_is_named(formula, kinks):
    notes = Problem(formula, "x").gradient().notes
    assert sum("kink" in note for note in notes) == kinks


@pytest.mark.parametrize(
    ("formula", "given", "assumed"),
    [
        ("det(Z)", "Z: n x n", ["Z is invertible"]),
        ("logdet(Z)", "Z: n x n", ["Z has a positive determinant"]),
        ("logdet(Z)", "Z: n x n positive definite", []),
        ("sum(log(Z))", "Z: n x n", ["Z has positive entries"]),
        ("sum(log(1 - sigmoid(Z)))", "Z: n x n", []),
    ],
)
def test_the_domain_is_stated_unless_it_is_declared(formula, given, assumed):
    assert Problem(formula, "Z", given).gradient().assumptions == assumed


def test_a_wrong_step_stops_the_derivation():
    problem = Problem("norm(x)^2", "x")
    chain = Chain(problem.context.checker, None, problem.objective.formula)
    with pytest.raises(CheckError, match="'flip the sign' failed its check"):
        chain.add_step("flip the sign", Neg(chain.current))
