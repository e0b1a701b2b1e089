import pytest

from derive.check import Checker
from derive.check.curvature import check_midpoint_convexity, check_sign
from derive.check.solutions import SolutionChecker
from derive.expr import CheckError
from derive.parsing import parse, parse_problem

GIVEN = "X: m x n; y: m; t: n"
OBJECTIVE = parse_problem("norm(X*t - y)^2", "t", GIVEN)


def parse_expression(text):
    return parse(text, OBJECTIVE.scope, internal=True)


def make_solution_checker(value, objective=OBJECTIVE):
    return SolutionChecker(objective, {objective.variables[0]: parse_expression(value)})


def test_a_true_equation_passes():
    assert (
        make_solution_checker("inv(X'*X)*X'*y")
        .check_equation(parse_expression("X'*X*t = X'*y"))
        .error
        < 1e-40
    )


@pytest.mark.parametrize("wrong", ["X'*X*t = -X'*y", "X'*X*t = 2*X'*y", "X*t = y", "t = t"])
def test_a_false_or_empty_equation_fails(wrong):
    with pytest.raises(CheckError):
        make_solution_checker("inv(X'*X)*X'*y").check_equation(parse_expression(wrong))


def test_only_the_optimum_is_optimal():
    assert make_solution_checker("inv(X'*X)*X'*y").check_optimality().points == 2
    with pytest.raises(CheckError, match="better"):
        make_solution_checker(
            "inv(X'*X)*X'*y", parse_problem("-norm(X*t - y)^2", "t", GIVEN)
        ).check_optimality()


@pytest.mark.parametrize("check", [check_midpoint_convexity, check_sign])
def test_signs_and_curvature_are_checked_both_ways(check):
    checker = Checker.from_objective(OBJECTIVE)
    assert check(checker, OBJECTIVE.formula, 1).points
    with pytest.raises(CheckError):
        check(checker, OBJECTIVE.formula, -1)
