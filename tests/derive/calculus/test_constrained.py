"""KKT conditions, duals, closed forms and convexity under constraints."""

import numpy as np
import pytest

from derive import CheckError, DeriveError, NoClosedForm, Problem
from derive.check import Checker
from derive.check.constraints import ConstrainedChecker
from derive.notation import parse

DEFINITE = "S: n x n positive definite"
PROXIMAL = "v: n; t: positive"

# The formula, its declarations, and the textbook solution for x.
SOLUTIONS = [
    ("norm(x)^2 subject to A*x = b", "A: m x n", "A'*inv(A*A')*b"),
    ("x'*S*x subject to sum(x) = 1", DEFINITE, "inv(S)*ones(n)/sum(inv(S))"),
    ("norm(x - v)^2 subject to a'*x <= t", f"{PROXIMAL}; a: n", "v - relu(a'*v - t)*a/(a'*a)"),
    ("maximize over x: c'*log(x)", "c: n positive; x: n simplex", "c/sum(c)"),
    ("estimate x: Y ~ Categorical(x)", "Y: m x n one-hot", "Y'*ones(m)/m"),
    ("sum(x.*log(x)) subject to sum(x) = 1, x >= 0", "x: n", "ones(n)/n"),
    ("v'*x + t*sum(x.*log(x))", f"{PROXIMAL}; x: n simplex", "exp(-v/t)/sum(exp(-v/t))"),
    ("c'*x subject to x'*S*x <= 1", DEFINITE, "-inv(S)*c/sqrt(c'*inv(S)*c)"),
    ("norm(x - v)^2 subject to norm(x) <= t", PROXIMAL, "v/max(1, norm(v)/t)"),
    ("maximize over x: (c'*x)^2/(x'*S*x)", DEFINITE, "inv(S)*c/sqrt(c'*inv(S)*c)"),
    ("norm(x - v)^2/2 + t*norm1(x)", PROXIMAL, "relu(v - t) - relu(-v - t)"),
    ("norm(x - v)^2/2 + t*sum(relu(x))", PROXIMAL, "relu(v - t) - relu(-v)"),
    ("norm(x - v)^2 subject to abs(x) <= t", PROXIMAL, "clip(v, t)"),
]


@pytest.mark.parametrize(("formula", "given", "expected"), SOLUTIONS)
def test_solution_matches_textbook(formula, given, expected):
    problem = Problem(formula, "x", given)
    derivation, scope = problem.solve(), problem.objective.scope
    expected = parse(expected, scope)
    Checker(scope.symbols, (), [expected]).check_equal(
        expected, parse(str(derivation.result), scope)
    )
    assert "global m" in derivation.notes[-1]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x*y subject to x + y = 10", ["5", "5"]),
        ("3*x + 4*y subject to x^2 + y^2 = 1", ["0.6", "0.8"]),
        ("log(x) + 2*log(y) subject to x + y <= 3", ["1", "2"]),
    ],
)
def test_maximum_in_two_scalars(formula, expected):
    problem = Problem(f"maximize over x, y: {formula}", given="x, y: scalar")
    assert list(map(str, problem.solve().result)) == expected


@pytest.mark.parametrize(("sense", "index"), [("minimize", 0), ("maximize", -1)])
def test_generated_solve_returns_extreme_generalized_eigenvector(sense, index):
    from scipy.linalg import eigh

    text = f"{sense} over x: x'*B*x subject to x'*S*x = 1"
    module = Problem(text, given=f"B: n x n symmetric; {DEFINITE}").compile()
    first, second = np.random.default_rng(0).normal(size=(2, 4, 4))
    data = first + first.T, second @ second.T + np.eye(4)
    expected = eigh(*data)[1][:, index]
    result = module.solve(*data)
    np.testing.assert_allclose(result * np.sign(result @ expected), expected)
    with pytest.raises(ValueError, match="positive definite"):
        module.solve(data[0], second[:, :3] @ second[:, :3].T)


def test_generated_solve_respects_linear_constraints():
    problem = Problem("norm(X*x - y)^2 subject to C*x = d", "x", "X: m x n; C: p x n; y: m; d: p")
    rng, module = np.random.default_rng(1), problem.compile()
    X, C, y, d = (rng.normal(size=shape) for shape in [(9, 4), (2, 4), 9, 2])
    system = np.block([[X.T @ X, C.T], [C, np.zeros((2, 2))]])
    expected = np.linalg.solve(system, np.concatenate([X.T @ y, d]))[:4]
    np.testing.assert_allclose(module.solve(X, C, y, d), expected)
    with pytest.raises(ValueError, match="C has full row rank"):
        module.solve(X, C[[0, 0]], y, d)


def test_generated_projection_is_exact_and_rejects_an_empty_box():
    module = Problem("norm(x - v)^2 subject to l <= x <= u", "x", "v, l, u: n").compile()
    assert list(module.solve([1e20, 0.1, -3], [0, -1e20, -1], [1, 1, 1])) == [1, 0.1, -1]
    with pytest.raises(ValueError, match="l <= u"):
        module.solve([0], [1], [0])


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("norm(A*x - b)^2 subject to x >= 0", "A: m x n"),
        ("norm(x - v)^2", "x: n simplex"),
        ("maximize over x: norm(x)^2 subject to sum(x) = 1", "x: n"),
        ("x^2 subject to x >= 1, x <= 0", "x: scalar"),
        ("x'*S*x subject to x'*x <= 1", "S: n x n symmetric"),
    ],
)
def test_refusal_states_kkt_conditions(formula, given):
    with pytest.raises(NoClosedForm, match=r"KKT conditions are .* = 0"):
        Problem(formula, "x", given).solve()


@pytest.mark.parametrize(
    ("value", "message"),
    [("eigvecmin(S)", "Another feasible point is better"), ("2*eigvecmax(S)", "is false")],
)
def test_checker_rejects_suboptimal_and_infeasible_points(value, message):
    objective = Problem("maximize over x: x'*S*x subject to x'*x = 1", given=DEFINITE).objective
    checker = ConstrainedChecker(objective, {objective.variables[0]: parse(value, objective.scope)})
    with pytest.raises(CheckError, match=message):
        checker.check_constrained_optimality(objective)


def test_kkt_conditions_of_nonnegative_least_squares():
    derivation = Problem("norm(A*x - b)^2", "x", "x: n nonnegative").derive_kkt_conditions()
    expected = ["2*A'*(A*x - b) - alpha = 0", "0 <= x", "alpha >= 0", "alpha.*x = 0"]
    assert list(map(str, derivation.result)) == expected
    with pytest.raises(DeriveError, match="no constraint"):
        Problem.load("ridge").derive_kkt_conditions()


def test_dual_of_soft_margin_svm():
    dual = Problem.load("svm").derive_dual().result.objective
    assert dual.sense == "maximize"
    assert list(map(str, dual.constraints)) == ["0 <= alpha", "y'*alpha = 0", "alpha <= C"]
    expected = parse("sum(alpha) - norm(X'*(alpha.*y))^2/2", dual.scope)
    Checker.from_objective(dual).check_equal(expected, dual.formula)


def test_dual_of_linear_program():
    dual = Problem("c'*x subject to A*x = b, x >= 0", "x", "A: m x n").derive_dual().result
    assert dual.objective.source.splitlines()[-1] == (
        "maximize over lambda: -lambda'*b subject to 0 <= c + A'*lambda"
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x'*S*x subject to sum(x) = 1, sum(exp(x)) <= 9", "strictly convex"),
        ("x'*S*x subject to x'*x = 1", "not convex"),
        ("x'*S*x subject to x'*x >= 1", "unknown"),
        ("sum(x.^3) subject to x >= 0", "unknown"),
    ],
)
def test_convexity_is_that_of_constrained_problem(formula, expected):
    derivation = Problem(formula, "x", f"{DEFINITE}; x: n").convexity()
    assert derivation.result == expected
    assert "learning rate" not in " ".join(derivation.notes)
