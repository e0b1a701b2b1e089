"""Declarations, function definitions, chains of equalities, constraints and goals."""

import numpy as np
import pytest

from derive import DeriveError, Problem
from derive.cli.inputs import load_problem_argument
from derive.notation import parse_given

GIVEN = "X: m x n; y: m; w: n"
_GENERATOR = np.random.default_rng(0)
X, Y, W = _GENERATOR.normal(size=(5, 3)), _GENERATOR.normal(size=5), _GENERATOR.normal(size=3)
RESIDUAL = X @ W - Y


def reparse_objective(problem):
    return Problem.from_text(problem.objective.source).objective


def test_declarations_carry_their_facts():
    scope = parse_given("y: m labels k, Y: m x k one-hot; p: k simplex, index from 0; g: function")
    labels, one_hot, simplex = scope.symbols
    assert (labels.label_count, labels.facts) == ("k", {"labels", "count"})
    assert one_hot.facts == {"one-hot", "binary"}
    assert simplex.facts == {"simplex", "nonnegative"}
    assert scope.index_origin == 0
    assert [function.name for function in scope.functions] == ["g"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Y: m x n labels k", "Labels are a vector"),
        ("y: m labels 1", "at least 2 classes"),
        ("p: simplex", "applies to a vector"),
        ("index from 2", "one index origin"),
        ("index from 0; index from 1", "one index origin"),
        ("f(x, x) = x", "different names"),
        ("f(x) = x; f: n", "declared twice"),
    ],
)
def test_invalid_declaration_is_rejected(given, message):
    with pytest.raises(DeriveError, match=message):
        parse_given(given)


@pytest.mark.parametrize(
    ("formula", "definitions", "expected"),
    [
        ("sum(i, (h(X[i]) - y[i])^2)", "h(x) = w'*x", sum(RESIDUAL**2)),
        (r"\sum_i (h_w(x^{(i)}) - y^{(i)})^2", r"h_w(x) = \sum_i w_i x_i", sum(RESIDUAL**2)),
        (r"\sum_i h(x_i; w)^2 y_i", r"h(x; v) = v^T x", (X @ W) ** 2 @ Y),
        (
            r"y^T \sigma(Xw) \text{ where } \sigma(z) = \frac{1}{2+e^{-z}}",
            "",
            Y @ (1 / (2 + np.exp(-X @ W))),
        ),
        (
            "sum(f(X*w - y, 2)) + f(sum(w), 3)",
            "f(r, c) = c*r^2",
            2 * sum(RESIDUAL**2) + 3 * sum(W) ** 2,
        ),
        ("sum(f(f(X*w - y)))", "f(y) = g(y) + 1; g(w) = w*w", sum((RESIDUAL**2 + 1) ** 2 + 1)),
        ("sum(f(X*w - y))", "f(r) = g(r) + 1 = r^2 + 1; g(r) = r*r", sum(RESIDUAL**2 + 1)),
        ("f(X*w - y)", "f(r) = r @ r", sum(RESIDUAL**2)),
        ("sum(i, (p[i] - y[i])^2)", "p_i = w'*X[i]", sum(RESIDUAL**2)),
        (r"\sum_i (\hat y_i - y_i)^2", r"\hat y_i = w^T x_i", sum(RESIDUAL**2)),
    ],
)
def test_defined_function_has_the_value_of_its_body(formula, definitions, expected):
    problem = Problem(formula, "w", f"{GIVEN}; {definitions}")
    assert problem.compile().loss(W, X=X, y=Y) == pytest.approx(expected)
    assert reparse_objective(problem).formula is problem.objective.formula


def test_function_body_does_not_capture_an_index_of_its_argument():
    problem = Problem("sum(i, y[i]*h(X[i]))", "w", "X: n x n; h(x) = sum(i, w[i]*x[i])")
    assert problem.compile().loss(W, X=X[:3], y=Y[:3]) == pytest.approx(Y[:3] @ X[:3] @ W)


def test_derivation_keeps_the_name_of_a_function():
    problem = Problem(
        r"\frac12\sum_i (h_\theta(x_i) - y_i)^2", "theta", r"h_\theta(x) = \theta^T x"
    )
    assert "h_theta(X[i])" in str(problem.partial().result)
    assert problem.grade(r"\sum_i (h_\theta(x_i) - y_i) x_i")
    assert not problem.grade(r"\sum_i h_\theta(x_i) x_i")


@pytest.mark.parametrize(
    ("formula", "given", "message"),
    [
        ("f(w'*w)", "f(x) = g(x); g(x) = f(x)", "defined by itself"),
        ("f(w'*w, 2)", "f(x) = x", "number of arguments is 2"),
        ("f'*w", "f(x) = x", "its arguments must follow"),
    ],
)
def test_invalid_call_is_rejected(formula, given, message):
    with pytest.raises(DeriveError, match=message):
        Problem(formula, "w", given)


def test_abstract_function_is_derived_but_has_no_code():
    problem = Problem("sum(g(X*w))", "w", "g: function")
    assert str(problem.gradient().result) == "X'*g'(X*w)"
    assert str(problem.hessian().result) == "X'*diag(g''(X*w))*X"
    assert problem.grade("X'*g'(X*w)")
    assert not problem.grade("X'*g(X*w)")
    assert not problem.grade("-X'*g''(X*w)")
    with pytest.raises(DeriveError, match="needs a definition of the function g"):
        problem.code()
    with pytest.raises(DeriveError, match="depends on the function g"):
        problem.convexity()


@pytest.mark.parametrize(
    "text", ["maximize c'*x subject to x <= 1", r"\mbox{maximize} \; c^T x \mbox{ s.t. } x \le 1"]
)
def test_leading_verb_is_the_sense_and_not_a_factor(text):
    objective = Problem(text, "x").objective
    assert (objective.sense, str(objective.formula)) == ("maximize", "c'*x")
    assert Problem.from_text(objective.source).objective.formula is objective.formula


@pytest.mark.parametrize(
    ("formula", "sense", "equivalent_count"),
    [
        (r"L = \|Xw - y\|^2 = (Xw - y)^T (Xw - y)", "minimize", 1),
        (r"\mathcal{L}(w) &= -\log p(y \mid X) \\ &= (Xw - y)^T (Xw - y)", "minimize", 0),
        (r"\hat w = \arg\max_w \ell(w) = (Xw - y)^T (Xw - y)", "maximize", 0),
        (r"\hat w = \arg\max_w y^T X w = \arg\min_w (Xw - y)^T (Xw - y)", "minimize", 0),
    ],
)
def test_last_member_of_a_chain_is_the_formula(formula, sense, equivalent_count):
    objective = Problem(formula, "w", GIVEN).objective
    assert str(objective.formula) == "(X*w - y)'*(X*w - y)"
    assert (objective.sense, len(objective.equivalents)) == (sense, equivalent_count)


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("L = norm(w) = w'*w", ""),
        ("L = w*w' = w'*w", ""),
        ("f(w'*w)", "f(z) = 2*z = z^2"),
        ("r'*r", "r = 2*w = w + 1"),
    ],
)
def test_unequal_members_of_a_chain_are_rejected(formula, given):
    with pytest.raises(DeriveError, match="must be equal"):
        Problem(formula, "w", given)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("x'*x subject to C*x = d, 0 <= x <= u", ["C*x = d", "0 <= x", "x <= u"]),
        (
            "x'*x\nsubject to\n  sum(x) = 1\n  -x <= u\n  x >= 0",
            ["sum(x) = 1", "-x <= u", "0 <= x"],
        ),
        ("x'*x s.t. a'*x <= t and r = 0 where r = C*x - b", ["a'*x <= t", "r = 0"]),
        ("x'*x s.t. x[i] <= u for all i", ["rows(i, x[i]) <= u"]),
        (r"\min_{x \ge 0} x^T x", ["0 <= x"]),
        (r"\underset{x}{\min}\; x^T x \quad \text{s.t.} \quad \|x\|_1 \leq t", ["norm1(x) <= t"]),
        (
            r"\begin{aligned} \min_x \quad & x^T x \\ \text{subject to} \quad & Ax \preceq b \\"
            r" & x_k \ge 0, \quad k = 1, \dots, n \end{aligned}",
            ["A*x <= b", "0 <= rows(k, x[k])"],
        ),
    ],
)
def test_constraints_are_parsed_and_round_trip(goal, expected):
    problem = Problem.from_text(f"minimize over x: {goal}")
    assert list(map(str, problem.objective.constraints)) == expected
    assert reparse_objective(problem).constraints == problem.objective.constraints
    assert "subject to" in str(problem)


def test_constraints_take_part_in_shape_inference():
    problem = Problem(r"\min_{w,b} \|w\|^2 \text{ s.t. } y_i (w^T x_i + b) \ge 1 \; \forall i")
    ranks = {symbol.name: len(symbol.axes) for symbol in problem.objective.scope.symbols}
    assert ranks == {"w": 1, "b": 0, "X": 2, "y": 1}


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("x > 0", "cannot use `>`"),
        ("u >= 0", "contains no variable"),
        ("x + u", "needs `=`"),
        ("x[i] >= 0 for i in S", "range of a constraint's index"),
        ("x[i] >= 0, i = 2, ..., n", "ranges over 1"),
        ("x[i] <= u", "Cannot compare"),
    ],
)
def test_invalid_constraint_is_rejected(constraints, message):
    with pytest.raises(DeriveError, match=message):
        Problem(f"x'*x subject to {constraints}", "x", "x, u: n")


@pytest.mark.parametrize("method", ["partial", "derive_newton_update"])
def test_constraints_are_never_ignored(method):
    with pytest.raises(DeriveError, match="constraints"):
        getattr(Problem("x'*x subject to sum(x) = 1", "x"), method)()


def test_differentiate_goal_accepts_a_vector_formula():
    problem = Problem("differentiate over x: tanh(W*x)")
    assert problem.objective.sense == reparse_objective(problem).sense == "differentiate"
    assert not problem.objective.formula.is_scalar


@pytest.mark.parametrize(
    "text",
    [
        "differentiate over x: tanh(W*x)",
        r"\hat x = x^* = \arg\min_{x \ge 0} x^T x",
        r"\begin{array}{ll} \min_x & x^T x \\ \mbox{s.t.} & Ax = b \end{array}",
    ],
)
def test_command_line_accepts_what_the_api_accepts(text):
    assert load_problem_argument(text, "", "").objective == Problem(text).objective
