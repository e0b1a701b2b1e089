from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from derive import CheckError, Problem
from derive.calculus.context import Context
from derive.calculus.partial import derive_partial, rows
from derive.check import evaluate_reference
from derive.expr import TWO, Gradient, Mul, Rows
from derive.tensor.index_notation import nest_binders
from tests.derive.cases import for_cases
from tests.derive.formulas import objectives

DATA = "X: m x n; y: m; theta: n"
MSE = "1/(2*m)*sum(i, (theta'*X[i] - y[i])^2)"
LMS = "theta[j] := theta[j] + alpha*(y[i] - theta'*X[i])*X[i, j]"


def build_partial(formula, wrt="theta", given=DATA, **options):
    return Problem(formula, wrt, given, **options).partial()


def assert_is_the_gradient(context):
    derivation = derive_partial(context)
    assert 3 <= len(derivation.steps) <= 20
    for conclusion in derivation.conclusions:
        stacked = nest_binders(Rows, conclusion.left.indices, conclusion.right)
        context.checker.check_equal(
            Gradient(context.objective.formula, conclusion.left.variable), stacked
        )


def test_the_mean_squared_error_reads_as_in_the_course():
    derivation = build_partial(MSE)
    assert [step.rule for step in derivation.steps] == [
        "linearity",
        "chain rule, with the power rule",
        "inner product",
        "linearity",
        "batch update",
        "stochastic (LMS) update",
    ]
    assert str(derivation.result) == "1/m*sum(i, (theta'*X[i] - y[i])*X[i, j])"
    batch, stochastic = (str(step.after) for step in derivation.steps[-2:])
    assert batch == "theta[j] := theta[j] - alpha/m*sum(i, (theta'*X[i] - y[i])*X[i, j])"
    assert stochastic == LMS
    assert any("mean over i" in note for note in derivation.notes)


def test_the_result_has_the_value_that_numpy_gives():
    random = np.random.default_rng(0)
    X, y, theta = random.normal(size=(5, 3)), random.normal(size=5), random.normal(size=3)
    (conclusion,) = build_partial(MSE).conclusions
    value = evaluate_reference(
        nest_binders(Rows, conclusion.left.indices, conclusion.right),
        {"X": X, "y": y, "theta": theta},
    )
    np.testing.assert_allclose(value, X.T @ (X @ theta - y) / 5)


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("1/2*norm(X*theta - y)^2", DATA),
        ("1/2*(y - X*theta)'*(y - X*theta)", DATA),
        ("1/2*mean((X*theta - y).^2)", DATA),
        ("1/2*theta'*X'*X*theta - y'*X*theta", DATA),
        ("1/2*norm(X*theta - y)^2", "X: n x n; y, theta: n"),
        ("1/200*norm(X*theta - y)^2", "X: 100 x 3; y: 100; theta: 3"),
    ],
)
def test_every_form_of_least_squares_gives_the_same_rule(formula, given):
    assert str(build_partial(formula, given=given).steps[-1].after) == LMS


def test_a_penalty_is_shared_among_the_rows():
    update = build_partial("1/2*norm(X*theta - y)^2 + lambda/2*norm(theta)^2").steps[-1].after
    assert str(update).endswith("alpha*((y[i] - theta'*X[i])*X[i, j] - lambda/m*theta[j])")


def test_a_maximized_objective_uses_gradient_ascent():
    derivation = build_partial(
        "y'*log(sigmoid(X*theta)) + (1 - y)'*log(1 - sigmoid(X*theta))", sense="maximize"
    )
    batch, stochastic = derivation.steps[-2:]
    step = "(y[i] - sigmoid(theta'*X[i]))*X[i, j]"
    assert str(batch.after) == f"theta[j] := theta[j] + alpha*sum(i, {step})"
    assert "ascent" in batch.reason
    assert (stochastic.rule, str(stochastic.after)) == (
        "stochastic update",
        f"theta[j] := theta[j] + alpha*{step}",
    )


@pytest.mark.parametrize(
    "formula",
    [
        "norm(X*theta - y)",
        "logsumexp(X*theta)",
        "norm(X*theta - mean(X*theta) - y)^2",
        "sum(X*theta)^2",
        "norm(theta)^2",
    ],
)
def test_no_stochastic_update_unless_the_loss_sums_over_rows(formula):
    assert build_partial(formula).steps[-1].rule == "batch update"


def test_a_wrong_stochastic_step_stops_the_derivation(monkeypatch):
    original = rows.DataRows.get_row_contribution
    monkeypatch.setattr(
        rows.DataRows, "get_row_contribution", lambda *args: Mul(TWO, original(*args))
    )
    with pytest.raises(CheckError):
        build_partial(MSE)


def test_index_names_never_conflict_with_the_users_names():
    update = (
        build_partial("1/2*norm(A*j - alpha)^2", "j", "A: i x k; alpha: i; j: k").steps[-1].after
    )
    assert str(update) == "j[l] := j[l] + eta*(alpha[r] - j'*A[r])*A[r, l]"


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "result"),
    [
        ("tr(Z^3)", "Z", "Z: n x n", "3*(Z^2)[k, j]"),
        ("a'*S*b", "S", "S: n x n symmetric", "1/2*(a[j]*b[k] + a[k]*b[j])"),
        ("tr(S*P) - logdet(P)", "P", "S, P: n x n positive definite", "S[j, k] - inv(P)[j, k]"),
        ("1/2*norm(r)^2", "theta", f"{DATA}; r = X*theta - y", "sum(i, r[i]*X[i, j])"),
        ("norm(y - mu)^2", "mu", "y: m; mu: scalar", "-2*sum(i, y[i] - mu)"),
        ("w*x", "w", "w: 1 x n; x: n", "x[k]"),
    ],
)
def test_other_kinds_of_variable(formula, wrt, given, result):
    assert str(build_partial(formula, wrt, given).result) == result


def test_many_variables_still_fit_in_twenty_steps():
    names = "a, b, c, f, g, h"
    formula = "norm(y - a*exp(-b*x) - c*sin(f*x + g)./(1 + h*x.^2))^2"
    assert_is_the_gradient(Problem(formula, names, f"x, y: m; {names}: scalar").context)


@pytest.mark.parametrize(
    ("formula", "wrt", "given"),
    [
        ("sum(i, p[i]*C[i]')*y", "p", "C: n x m; y: m; p: n"),
        ("tr(softmax(diag(p)))", "p", "p: n"),
        ("log(1 + sum(i, S[i, i]*p[i])^2)", "S", "S: n x n symmetric; p: n"),
    ],
)
def test_sums_of_rows_and_repeated_sums(formula, wrt, given):
    assert_is_the_gradient(Problem(formula, wrt, given).context)


@for_cases()
def test_reference_losses(case):
    assert_is_the_gradient(Context(case.objective))


@given(objectives(depth=2))
def test_any_formula(objective):
    assert_is_the_gradient(Context(replace(objective, variables=objective.variables[:2])))


def test_a_rules_symbol_never_has_the_variables_name():
    steps = Problem("sum((y - a*x).^2)", "a", "x, y: m; a: scalar").partial().steps
    assert any("partial(u^p, a)" in step.reason for step in steps)


def test_a_definition_keeps_its_name_and_cancels_by_entries():
    derivation = Problem.load("logistic").partial()
    assert str(derivation.result) == "sum(i, (h[i] - y[i])*X[i, j])"
    assert not any(".*" in str(step.after) for step in derivation.steps)
