import contextlib

import pytest
from hypothesis import given, settings

from derive import NoClosedForm, Problem
from derive.check import Checker, EmptyDomainError
from derive.parsing import parse
from tests.derive.calculus.estimators import OTHERS, REFUSED, REGRESSIONS, XY, problem
from tests.derive.calculus.test_gradient import count_tokens
from tests.derive.cases import for_cases
from tests.derive.formulas import problems


def assert_matches_textbook(solved, result, expected):
    objective = solved.objective
    read = parse(str(result), objective.scope, shape=result.shape)
    assert not read.depends_on(objective.variables)
    if expected:
        expected = parse(expected, objective.scope, shape=result.shape)
        Checker(objective.scope.symbols, (), [expected]).check_equal(expected, read)
        assert count_tokens(result) <= 1.25 * count_tokens(expected), result


def get_results(derivation):
    return derivation.result if isinstance(derivation.result, tuple) else (derivation.result,)


@for_cases()
def test_each_case_is_solved_or_refused_as_the_file_says(case):
    solved = Problem(case.formula, case.wrt, case.given)
    if not case.closed_form:
        with pytest.raises(NoClosedForm, match=r" = 0.*\. Use "):
            solved.solve()
        return
    derivation = solved.solve()
    assert 3 <= len(derivation.steps) <= 20
    assert all(step.rule and step.evidence for step in derivation.steps)
    assert "global minimum" in " ".join(derivation.notes)
    for result in get_results(derivation):
        assert_matches_textbook(solved, result, case.solution)


@pytest.mark.parametrize("row", REGRESSIONS + OTHERS, ids=lambda row: row[0].split("; ")[-1])
def test_other_problems_have_their_textbook_solutions(row):
    text, *solutions = row
    solved = problem(text)
    derivation = solved.solve()
    assert 3 <= len(derivation.steps) <= 20
    for result, expected in zip(get_results(derivation), solutions, strict=True):
        assert_matches_textbook(solved, result, expected)


@pytest.mark.parametrize(
    "formula",
    [
        "1/2*norm(X*t - y)^2",
        "y'*y - 2*t'*X'*y + t'*X'*X*t",
        "1/(2*m)*sum(i, (t'*X[i] - y[i])^2)",
    ],
)
def test_every_form_of_least_squares_reaches_the_normal_equation(formula):
    derivation = Problem(formula, "t", XY).solve()
    lines = [str(step.after) for step in derivation.steps]
    assert lines.index("X'*X*t = X'*y") + 1 == lines.index("t = inv(X'*X)*X'*y")
    assert derivation.assumptions == ["X has full column rank"]
    assert "Hessian" in derivation.notes[0]


@pytest.mark.parametrize(
    ("text", "fragment"), REFUSED, ids=[row[0].split("; ")[-1] for row in REFUSED]
)
def test_what_is_not_the_optimum_is_refused_with_the_reason(text, fragment):
    with pytest.raises(NoClosedForm, match=fragment):
        problem(text).solve()


@pytest.mark.parametrize(
    ("text", "assumptions"),
    [
        ("minimize over t: norm(X*t - y)^2 + lambda*norm(t)^2", ["lambda > 0"]),
        (f"{XY}; lambda: positive; minimize over t: norm(X*t - y)^2 + lambda*t'*t", []),
        ("S: n x n symmetric; minimize over x: x'*S*x - b'*x", ["S is positive definite"]),
        ("L: n x n symmetric; minimize over x: norm(x - y)^2 + x'*L*x",
         ["I + L is positive definite"]),
        ("A: n x n; minimize over x: x'*A*x - b'*x", ["A + A' is positive definite"]),
        ("y: m binary; p: scalar; estimate p: y ~ Bernoulli(p)",
         ["mean(y) > 0", "1 - mean(y) > 0"]),
        ("x: positive; a: scalar; minimize over x: (x - a)^2", ["a > 0"]),
        ("X: m x n; S: n x n positive definite; estimate S: X ~ MultivariateNormal(0, S)",
         ["X has full column rank"]),
    ],
)  # fmt: skip
def test_what_the_optimum_needs_is_stated(text, assumptions):
    assert sorted(problem(text).solve().assumptions) == sorted(assumptions)


def test_a_maximum_is_called_one():
    text = str(problem("p: n positive; maximize over p: -p'*log(p)").solve())
    assert "maximum" in text
    assert "minimum" not in text


def test_an_even_formula_gets_its_positive_root_and_says_so():
    derivation = problem("x: scalar; minimize over x: x^4 - 2*x^2").solve()
    assert str(derivation.result) == "1"
    assert "-x is as good" in derivation.notes[1]


def test_the_solution_is_checked_exactly_too():
    checks = dict(Problem("norm(X*t - y)^2", "t", XY).exact_checks())
    assert checks["solution for t"].digits == 0


@settings(max_examples=40)
@given(problems(depth=2, smooth=True))
def test_any_formula_is_solved_or_refused(text):
    """A wrong solution would fail its own checks, which raise CheckError."""
    with contextlib.suppress(NoClosedForm, EmptyDomainError):
        solved = Problem(*text)
        shapes = [result.shape for result in get_results(solved.solve())]
        assert shapes == [variable.shape for variable in solved.objective.variables]
