import re
from ast import literal_eval

import numpy as np
import pytest
import sympy

from derive import DeriveError, Problem
from derive.check import evaluate_reference
from derive.expr import Neg
from derive.grading.verdict import Verdict, grade_gradients
from derive.parsing import parse
from tests.derive.cases import for_cases

DATA = "X: m x n; y: m; theta: n; lambda: positive; b: scalar"
MSE = Problem("1/(2*m)*norm(X*theta - y)^2", "theta", DATA)
RIDGE = Problem("1/2*norm(X*theta - y)^2 + lambda*norm(theta)^2", "theta", DATA)
INTERCEPT = Problem("1/2*norm(X*theta + b - y)^2", "theta, b", DATA)
QUADRATIC = Problem("x'*A*x", "x", "A: n x n; x: n")
LOGDET = Problem("logdet(Z)", "Z", "Z: n x n")
LARGE = Problem("mean((X*w - y).^2)", "w", "X: 1000 x 784; y: 1000; w: 784")
IN_THETA, IN_B = "X'*(X*theta + b - y)", "sum(X*theta + b - y)"


@pytest.mark.parametrize(
    ("problem", "answer"),
    [
        (MSE, "(X'*X*theta - X'*y)/m"),
        (MSE, "∇J = Xᵀ(Xθ − y)/m"),
        (MSE, "grad = X'*(X*theta - y)/m = 0"),
        (MSE, "dJ/dtheta = 1/m*sum(i, (theta'*X[i] - y[i])*X[i])"),
        (MSE, "dJ/dtheta[j] = 1/m*sum(i, (theta'*X[i] - y[i])*X[i, j])"),
        (MSE, r"$\nabla_\theta J(\theta) = \frac{1}{m} X^\top (X\theta - y)$"),
        (MSE, r"\frac{1}{m}\sum_{i=1}^m (\theta^T x^{(i)} - y^{(i)}) x_j^{(i)}"),
        (MSE, MSE.gradient().result),
        (MSE, MSE.gradient().result.to_sympy()),
        (QUADRATIC, r"\nabla f = Ax + A^T x"),
        (LOGDET, "inv(Z)[j, i]"),
        (LARGE, "0.002*X'*(X*w - y)"),
        (Problem("a^3", "a", "a: scalar"), 3 * sympy.Symbol("a") ** 2),
        (INTERCEPT, f"{IN_THETA}; {IN_B}"),
        (INTERCEPT, f"({IN_THETA}, {IN_B})"),
        (INTERCEPT, f"dJ/db = {IN_B}\r\n∇_θ J = {IN_THETA}\r\n"),
        (INTERCEPT, [IN_THETA, IN_B]),
        (INTERCEPT, {"b": IN_B, "theta": IN_THETA}),
        (INTERCEPT, INTERCEPT.gradient().result),
    ],
)
def test_a_right_answer_in_any_form(problem, answer):
    verdict = problem.grade(answer)
    assert verdict.correct, verdict.message


@pytest.mark.parametrize(
    ("problem", "answer", "mistake"),
    [
        (MSE, "X'*(y - X*theta)/m", "sign is wrong"),
        (MSE, "X'*(X*theta - y)", "factor: the answer is m times"),
        (MSE, "2*X'*(X*theta - y)/m", "factor: the answer is 2 times"),
        (LARGE, "2*X'*(X*w - y)", "factor: the answer is 1000 times"),
        (MSE, "X*(X*theta - y)/m", "transpose is missing: X'*(X*theta - y)/m"),
        (MSE, r"\frac{1}{m} X(X\theta - y)", "transpose is missing"),
        (MSE, "X'*(X'*theta - y)/m", "transpose too many"),
        (MSE, "(X*theta - y)'*X/m", "the transpose of the gradient"),
        (MSE, "X*theta - y", "It is a vector of size m, but"),
        (MSE, "X'*(X*theta - y)/m + 1e-30*theta", "extra term: 1e-30*theta"),
        (MSE, "log(theta)", "log(theta) is not real"),
        (RIDGE, "X'*(X*theta - y)", "term is missing: 2*lambda*theta"),
        (RIDGE, "X'*(X*theta - y) - 2*lambda*theta", "term has the wrong sign"),
        (RIDGE, "X'*(X*theta - y) + 2*theta", "2*theta should be 2*lambda*theta"),
        (QUADRATIC, "2*A*x", "only if A is symmetric"),
        (LOGDET, "inv(Z)", "transpose is missing"),
        (Problem("tr(A*S)", "S", "A: n x n; S: n x n symmetric"), "A'", "S is symmetric"),
        (Problem("sum(X.^3)", "X", "X: n x n"), "3*X*X", "entrywise operation is needed"),
        (INTERCEPT, f"{IN_THETA}; -{IN_B}", "Incorrect in b."),
    ],
)
def test_the_mistake_is_named(problem, answer, mistake):
    verdict = problem.grade(answer)
    assert not verdict.correct
    assert mistake in verdict.message


def test_no_mistake_is_invented():
    assert MSE.grade("sin(theta)").message.startswith("Incorrect.\nCounterexample")


@pytest.mark.parametrize(
    ("problem", "answer"),
    [
        (RIDGE, "X'*X*theta"),
        (QUADRATIC, "2*A*x"),
        (LOGDET, "inv(Z)"),
        (Problem("sum(log(x - 1000))", "x", "x: n"), "1./x"),
        (Problem("1e-60*sum(x)", "x", "x: n"), "1e-60*x"),
        (Problem("sum(relu(x - 50))", "x", "x: n"), "0*x"),
    ],
)
def test_the_printed_counterexample_shows_the_difference(problem, answer):
    message = problem.grade(answer).message
    values = {name: literal_eval(v) for name, v in re.findall(r"(?m)^    (\w+) = (.*)$", message)}
    values |= {size: int(n) for size, n in re.findall(r"\b([mn]) = (\d+)", message)}
    right, wrong = map(literal_eval, re.findall(r"(?m)(?:gradient is|gives) (\[.*\])", message))
    assert right != wrong
    np.testing.assert_allclose(
        evaluate_reference(problem.gradient().result, values), right, rtol=1e-3
    )
    np.testing.assert_allclose(
        evaluate_reference(parse(answer, problem.objective.scope), values), wrong, rtol=1e-3
    )


@for_cases("gradient")
def test_textbook_answers_and_their_negatives(case):
    problem = Problem(case.formula, case.wrt, case.given)
    assert problem.grade(case.gradient).correct
    assert "The sign is wrong" in problem.grade(f"-({case.gradient})").message


def test_the_reference_is_the_loss_and_not_the_derived_gradient():
    right = MSE.gradient().result
    assert grade_gradients(MSE.objective, [Neg(right)], right).correct
    assert not grade_gradients(MSE.objective, [Neg(right)], Neg(right)).correct


@pytest.mark.parametrize(
    ("problem", "answer", "cause"),
    [
        (MSE, "X'*(", "never closed"),
        (MSE, "Z*y", "Unknown name"),
        (MSE, "", "empty"),
        (MSE, "partial(norm(X*theta - y)^2/(2*m), theta[j])", "derivative"),
        (MSE, np.zeros(2), "text or a SymPy expression"),
        (INTERCEPT, IN_THETA, "one gradient for each variable"),
    ],
)
def test_what_is_no_answer_is_refused(problem, answer, cause):
    with pytest.raises(DeriveError, match=cause):
        problem.grade(answer)


def test_html_keeps_text_as_text():
    verdict = Verdict(False, "a <b> & c")
    assert "a &lt;b&gt; &amp; c" in verdict._repr_html_()
    assert str(verdict) == "a <b> & c"
