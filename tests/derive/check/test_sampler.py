import numpy as np
import pytest

from derive.check import Checker, EmptyDomainError, evaluate_reference, sample_values
from derive.expr import CheckError
from derive.parsing import parse_problem
from tests.derive.check.problems import GIVEN, CheckerFixture

CURVE = "x, y: m; b1, b2, b3, b4: scalar"


@pytest.mark.parametrize(
    ("formula", "wrt", "given"),
    [
        ("sum(log(y - X*x))", "x", GIVEN),
        ("sum(log(x)) + sum(log(1 - x))", "x", GIVEN),
        ("sum(log(x - 1000)) + sum(log(1000.001 - x))", "x", GIVEN),
        ("log(s - 1e30)", "s", GIVEN),
        ("log(1e-12 - s)", "s", GIVEN),
        ("sum(sqrt(1 - x.^2)) + log(1 - norm(X*x)^2)", "x", GIVEN),
        ("sum(log(X*x)) + sum(loggamma(-Y*x - 5))", "x", GIVEN),
        ("sum(x.^a) + sum((X*x).^(1/3))", "a", GIVEN),
        ("log(log(log(log(a))))", "a", GIVEN),
        ("logdet(A) + logdet(-B)", "A", GIVEN),
        ("logdet(eye(n) - X'*X)", "X", GIVEN),
        ("logdet(eye(n) - P) + log(0.1 - tr(P))", "P", GIVEN),
        ("logdet(-P)", "P", GIVEN),
        ("logdet(X*X')", "X", GIVEN),
        ("logdet(X*X') + logdet(Z'*Z)", "X", "X: m x n; Z: m x k"),
        ("tr(inv(X'*X))", "X", "X: m x 3"),
        ("tr(inv(X*X'))", "X", "X: m x 3"),
        ("x'*x/(m - n - 1) + log(m - 10)", "x", GIVEN),
        ("sum(k.*log(k./exp(z)))", "z", "k: m count; z: m"),
        ("sum(exp(exp(exp(5*x))))", "x", GIVEN),
        ("sum((-1).^k.*z)", "z", "k: m count; z: m"),
        ("sum(exp(1e20*x))", "x", GIVEN),
        ("norm(y - b1*(b2 + x).^(-1/b3))^2", "b1, b2, b3", CURVE),
        ("norm(y - b1*(1 - (1 + 2*b2*x).^(-0.5)))^2", "b1, b2", CURVE),
        ("norm(y - b1./(1 + exp(b2 - b3*x)).^(1/b4))^2", "b1, b2, b3, b4", CURVE),
        ("norm(log(y) - b1*exp(b2./(x + b3)))^2", "b1, b2, b3", CURVE),
    ],
)
def test_it_finds_the_domain(formula, wrt, given):
    objective = parse_problem(formula, wrt, given)
    checker = Checker.from_objective(objective)
    assert len(checker.points) >= 2
    assert all(
        point.evaluate_expression(objective.formula).item().is_finite() for point in checker.points
    )


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("log(-s)", "needs -s > 0"),
        ("sqrt(-1 - s^2)", "declarations of s"),
        ("log(s - 2) + log(1 - s)", "rest of the formula"),
        ("s*logdet(X'*X) + logdet(X*X')", "one name for both"),
        ("s/(a - a)", "infinite"),
        ("s*log(-n)", "not a real"),
    ],
)
def test_an_empty_domain_is_bad_input_with_its_cause(formula, hint):
    objective = parse_problem(formula, "s", GIVEN)
    with pytest.raises(EmptyDomainError, match=hint):
        Checker.from_objective(objective).check_equal(objective.formula, objective.formula)


def test_finding_the_domain_adds_no_structure():
    fixture = CheckerFixture(domain=["sum(log(y - X*x))"])
    for before, after in [("abs(X)", "X"), ("abs(x)", "x"), ("abs(y)", "y")]:
        with pytest.raises(CheckError):
            fixture.check_equal(before, after)


def test_sizes_are_distinct_and_rows_outnumber_columns():
    for point in CheckerFixture("x: n; y: m; W: n x k; X: m x n; R: 3 x 2").checker.points:
        m, n, k = (point.sizes[name] for name in "mnk")
        assert m > n > k >= 2
        assert {m, n, k}.isdisjoint({2, 3})


def test_a_later_step_is_checked_on_its_own_domain():
    fixture = CheckerFixture(domain=["norm(X*x - y)"])
    evidence = fixture.check_equal("y", "X*X'*inv(X*X')*y")
    assert all(dict(sizes)["m"] < dict(sizes)["n"] for sizes in evidence.sizes)
    with pytest.raises(CheckError, match="singular"):
        fixture.check_equal("x", "inv(x*x')*x")


def test_floats_are_drawn_as_declared_at_the_sizes_asked_for():
    objective = parse_problem("sum(log(y - X*x)) + sum(log(1 - w))", "x", GIVEN)
    data = sample_values(objective, {"m": 12, "n": 4}, seed=3)
    assert data["X"].shape == (12, 4)
    assert (data["y"] > data["X"] @ data["x"]).all()
    assert ((data["w"] > 0) & (data["w"] < 1)).all()
    assert set(data["t"]) == {0, 1}
    assert (data["S"] == data["S"].T).all()
    assert np.linalg.eigvalsh(data["P"]).min() > 0
    assert np.isfinite(evaluate_reference(objective.formula, data))
    assert sample_values(objective, {"m": 12, "n": 4}, seed=4)["a"] != data["a"]
