import contextlib

import numpy as np
import pytest
from hypothesis import given, settings

from derive import Problem
from derive.check import EmptyDomainError, evaluate_reference
from derive.check.curvature import find_counterexample
from tests.derive.calculus.estimators import SD, XY, problem
from tests.derive.cases import for_cases
from tests.derive.formulas import problems

SIGNS = "X: m x n; y: m sign; t: n; b: scalar"

VERDICTS = {
    "strictly convex": [
        f"{XY}; minimize over t: norm(X*t - y)^2 + norm1(t) + t'*t",
        f"{XY}; b: scalar; minimize over t, b: norm(X*t + b - y)^2 + t'*t",
        f"{XY}; minimize over t: logsumexp(X*t) + t'*t",
        f"{SD}; minimize over S: tr(inv(S))",
        f"{SD}; minimize over S: -logdet(S)",
        "x: positive; minimize over x: 1/x^2",
        "p, q: n positive; minimize over p: sum(p.*log(p./q))",
        "p: n; minimize over p: p'*log(p)",
    ],
    "convex": [
        f"{SIGNS}; minimize over t, b: sum(relu(1 - y.*(X*t + b))) + t'*t",
        f"{SIGNS}; minimize over t, b: sum(log(1 + exp(-y.*(X*t + b))))",
        f"{XY}; minimize over t: sum(log(cosh(X*t - y)))",
        f"{XY}; minimize over t: sqrt(mean((X*t - y).^2))",
        f"{XY}; minimize over t: t'*X'*X*t - 2*y'*X*t + norm1(t)",
        f"{XY}; minimize over t: sum(abs(X*t - y).^1.5)",
        f"{XY}; minimize over t: -sum(log(y - X*t))",
        f"{XY}; s: positive; minimize over t, s: norm(X*t - y)^2/s + s",
        f"{SD}; x: n; minimize over x: sqrt(x'*S*x)",
        f"{SD}; x: n; minimize over x, S: x'*inv(S)*x",
        "W: n x k; minimize over W: sum(i, norm(W[i]))",
        "X: m x n; w: m positive; minimize over w: -logdet(X'*diag(w)*X)",
        "a, x: n; minimize over x: a'*x",
    ],
    "not convex": [
        "x: n; minimize over x: -norm1(x)",
        "x: n; minimize over x: x'*x - norm1(x)",
        "x: n; minimize over x: sum(sign(x))",
        "x: n; minimize over x: sum(abs(abs(x) - 1))",
        "x: scalar; minimize over x: 1/x^2",
        "x: scalar; minimize over x: -log(x^2)",
        "x: scalar; minimize over x: -sqrt(x^2)",
        "x: n; c: scalar; minimize over x: c*x'*x",
        "x: n; S: n x n symmetric; minimize over x: x'*S*x",
        "S: n x n symmetric; minimize over S: tr(inv(S))",
        "x, z: scalar; minimize over x, z: x^2 + 3*x*z + z^2",
        f"{XY}; minimize over t: sum(log(1 + (X*t - y).^2))",
        f"{XY}; minimize over t: norm(X*t - y)^2 - t'*t/1000",
        f"{XY}; minimize over t: norm(sigmoid(X*t) - y)^2",
    ],
    "strictly concave": [f"{SD}; mu, w: n; maximize over w: mu'*w - w'*S*w"],
    "concave": ["x: n; maximize over x: -norm1(x)"],
    "not concave": [f"{XY}; maximize over t: norm(X*t - y)^2"],
    # It is convex, as the second derivative is at least 2 − 1, but no rule bounds a cosine.
    "unknown": ["x: scalar; minimize over x: x^2 + cos(x)"],
}
ROWS = [(text, verdict) for verdict, texts in VERDICTS.items() for text in texts]


def assert_counterexample_holds(examined, verdict):
    found, formula = verdict.counterexample, examined.objective.formula
    halfway = {name: (value + found.second[name]) / 2 for name, value in found.first.items()}
    first, second = (
        evaluate_reference(formula, found.data | end) for end in (found.first, found.second)
    )
    if found.values[1] is not None:
        excess = evaluate_reference(formula, found.data | halfway) - (first + second) / 2
        assert excess > 0 if examined.objective.sense == "minimize" else excess < 0


@pytest.mark.parametrize(("text", "expected"), ROWS, ids=[row[0].split("; ")[-1] for row in ROWS])
def test_the_verdict(text, expected):
    examined = problem(text)
    derivation = examined.convexity()
    assert derivation.result == expected
    assert f"is {expected}" in " ".join(str(derivation).split())
    if expected.startswith("not"):
        assert_counterexample_holds(examined, derivation.result)


@for_cases()
def test_each_case_gets_a_verdict(case):
    examined = Problem(case.formula, case.wrt, case.given)
    verdict = examined.convexity().result
    assert verdict.holds is not None
    if not verdict.holds:
        assert_counterexample_holds(examined, verdict)


def test_strictness_has_its_condition():
    verdict = Problem("norm(X*t - y)^2", "t", XY).convexity().result
    assert verdict.strict_if == ("X has full column rank",)
    assert verdict.to_sympy().shape[0].name == "n"


def test_no_condition_is_offered_that_cannot_be_satisfied():
    assert Problem("(a'*x - 1)^2", "x").convexity().result.strict_if == ()


def test_an_undeclared_penalty_weight_is_assumed_positive_explicitly():
    derivation = Problem("norm(X*t - y)^2 + lambda*norm1(t)", "t").convexity()
    assert (derivation.result, derivation.assumptions) == ("convex", ["lambda > 0"])


def test_the_stable_rates_of_a_quadratic_are_those_at_which_descent_converges():
    examined = Problem("1/(2*m)*norm(X*t - y)^2", "t", XY)
    derivation = examined.convexity()
    assert "0 < alpha < 2/lambda_max" in derivation.notes[-1]
    X, y = np.array([[1.0, 2], [3, 1], [0, 1]]), np.array([1.0, 2, 4])
    bound = 2 / np.linalg.eigvalsh(evaluate_reference(derivation.result.curvature, {"X": X}))[-1]
    kernel = examined.compile()
    for share, converges in [(0.98, True), (1.02, False)]:
        t = np.zeros(2)
        for _ in range(800):
            t -= share * bound * kernel.gradient(t, X, y)
        assert np.allclose(t, kernel.solve(X, y)) == converges


def test_only_quadratics_get_a_range_of_rates():
    assert "learning rate" not in str(Problem("sum(exp(X*t))", "t", XY).convexity())


@settings(max_examples=12)
@given(problems(depth=2))
def test_no_search_refutes_what_is_called_convex(text):
    with contextlib.suppress(EmptyDomainError):
        examined = Problem(*text)
        if examined.convexity().result.holds:
            assert (
                find_counterexample(examined.context.checker, examined.objective.formula, 1) is None
            )
