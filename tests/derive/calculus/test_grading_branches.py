import re
from ast import literal_eval

import numpy as np
import pytest

from derive import CheckError, Problem
from derive.check import Checker
from derive.parsing import parse

DATA = "X: m x n; y: m; w: n"
HINGE = Problem("sum(relu(1 - y.*(X*w)))", "w", DATA)
SIGNED_HINGE = Problem("sum(relu(1 - y.*(X*w)))", "w", "X: m x n; y: m sign; w: n")
HUBER = Problem("sum(huber(X*w - y, 5))", "w", DATA)
SQUARE = Problem("sum(x.^2)/2", "x", "x: n")
SCALAR = Problem("x^2/2", "x", "x: scalar; a: scalar; b: scalar; c: scalar")
POSITIVE = Problem("sum(log(x))", "x", "x: n positive")
RELU = Problem("sum(relu(x))", "x", "x: n")
PAIRWISE = Problem("sum(i, j, relu(x[i] - x[j] - 1))", "x", "x: n")
COUNTS = Problem("sum(relu(k - 20).*x)", "x", "x: n; k: n count")


@pytest.mark.parametrize(
    "threshold", ["0.9", "0.99", "1.1", "1.000000001", "0." + "9" * 60, "1 + 1e-100"]
)
def test_a_shifted_kink_is_incorrect(threshold):
    assert not HINGE.grade(f"-X'*(y.*step({threshold} - y.*(X*w)))").correct


@pytest.mark.parametrize(
    ("problem", "answer"),
    [
        (HINGE, "-sum(i, y[i]*step(0.999 - y[i]*w'*X[i])*X[i])"),
        (HINGE, "-X'*(y.*step(1 - 1.00001*y.*(X*w)))"),
        (HINGE, "-X'*(y.*(1 - sign(y.*(X*w) - 1.0001)))/2"),
        (SIGNED_HINGE, "-X'*(y.*step(1 + 1e-6*(1 - y) - y.*(X*w)))"),
        (SIGNED_HINGE, "-X'*(y.*step(1 + 1e-6*(1 + y) - y.*(X*w)))"),
        (
            HUBER,
            "X'*((X*w - y).*step(5 - abs(X*w - y)) + 5*sign(X*w - y).*step(abs(X*w - y) - 5.001))",
        ),
        (SQUARE, "x + step(x - 7) - step(x - 7.000001)"),
        (SQUARE, "x + step(x - 1e12)"),
        (SQUARE, "x + step(exp(x) - 1e20)"),
        (SQUARE, "x + step(sigmoid(x) - 0.999999999)"),
        (SQUARE, "x + step(1e-20 - (x - 3).^2)"),
        (SQUARE, "x*step(norm(x) - 1e-9)"),
        (SQUARE, "x + step(relu(x - 30) - 30)"),
        (SCALAR, "x + (1 - step(a - 9))*(1 - step(9 - b))*(1 - step(c + 9))*(1 - step(9 - x))"),
        (POSITIVE, "step(x - 1e-30)./x"),
        (RELU, "x./relu(x)"),
        (PAIRWISE, "sum(j, step(x[i] - x[j] - 1.001) - step(x[j] - x[i] - 1))"),
        (COUNTS, "(k - 20).*step(k - 21.5)"),
    ],
)
def test_an_error_in_one_region_is_incorrect(problem, answer):
    assert not problem.grade(answer).correct


@pytest.mark.parametrize(
    ("problem", "answer"),
    [
        (HINGE, "-X'*(y.*step(1 - y.*(X*w)))"),
        (HINGE, "-X'*(y.*step(1/3 - y.*(X*w)/3))"),
        (HINGE, "-sum(i, y[i]*(1 - step(y[i]*w'*X[i] - 1))*X[i])"),
        (SIGNED_HINGE, "-X'*(y.*(1 - sign(y.*(X*w) - 1)))/2"),
        (HUBER, "X'*max(-5, min(5, X*w - y))"),
        (RELU, "relu(x)./x"),
        (RELU, "step(x).*step(x + 1e-70)"),
        (RELU, "step(exp(x) - 1)"),
        (PAIRWISE, "sum(j, step(x[i] - x[j] - 1) - step(x[j] - x[i] - 1))"),
        (COUNTS, "(k - 20).*step(k - 20.5)"),
        (Problem("sum(sqrt(abs(x)))", "x", "x: n"), "sign(x)./(2*sqrt(abs(x)))"),
    ],
)
def test_an_equivalent_piecewise_answer_is_correct(problem, answer):
    verdict = problem.grade(answer)
    assert verdict.correct, verdict.message


def test_the_counterexample_lies_between_the_kinks():
    message = HINGE.grade("-X'*(y.*step(0.99 - y.*(X*w)))").message
    X, y, w = (np.array(literal_eval(v)) for v in re.findall(r"(?m)^    \w+ = (.*)$", message))
    margins = y * (X @ w)
    assert ((margins > 0.99) & (margins < 1)).any()


def test_no_factor_is_reported_for_an_answer_with_a_smaller_domain():
    assert "factor" not in SQUARE.grade("exp(log(x + 1000)) - 1000").message


@pytest.mark.parametrize(
    "margin", ["exp(x) - 1e20", "sigmoid(x) - 0.999999999", "1e-20 - (x - 3).^2"]
)
def test_a_derivation_step_is_checked_on_a_distant_or_narrow_branch(margin):
    before, after = (parse(text, SQUARE.objective.scope) for text in (f"x + step({margin})", "x"))
    with pytest.raises(CheckError):
        Checker.from_objective(SQUARE.objective).check_equal(before, after)
