"""An ambiguous input is refused, with an explicit rewrite for each of its meanings."""

import pickle

import pytest

from derive import DeriveError, Problem

SQUARE = "A, B, C: n x n"
# The formula, the variable, the declarations, and an explicit spelling of each meaning.
AMBIGUOUS = [
    ("1/2m*norm(X*w)", "w", "", ["1/(2*m)*norm(X*w)", "1/2*m*norm(X*w)"]),
    ("1/2 m*norm(X*w)", "w", "", ["1/(2*m)*norm(X*w)", "1/2*m*norm(X*w)"]),
    ("‖w‖²/2πσ² + 1", "w", "", ["‖w‖²/(2*π*σ²) + 1", "‖w‖²/2*π*σ² + 1"]),
    ("1/2m Σᵢ wᵢ", "w", "", ["1/(2*m)*sum(i, w[i])", "1/2*m*sum(i, w[i])"]),
    (r"1/2m \sum_i w_i", "w", "", ["1/(2*m)*sum(i, w[i])", "1/2*m*sum(i, w[i])"]),
    (r"\|w\|^2/2\sigma^2", "w", "", ["‖w‖²/(2*σ²)", "‖w‖²/2*σ²"]),
    ("‖(c + 1)2 w‖", "w", "", ["‖(c + 1)^2*w‖", "‖(c + 1)*2*w‖"]),
    ("sum((A - B)**2)", "A", SQUARE, ["sum((A - B).^2)", "sum((A - B)^2)"]),
    ("tr(A^TBA)", "A", "A, B: n x n", ["tr(A'*B*A)", "tr(A'*BA)"]),
    ("logdet(A + c)", "A", SQUARE, ["logdet(A + c*I)", "logdet(A + c*ones(n, n))"]),
    (r"\log p (1 - p)", "p", "p: scalar", ["log(p)*(1 - p)", "log(p*(1 - p))"]),
    (r"\log a/b + 1", "a", "a, b: scalar", ["log(a)/b + 1", "log(a/b) + 1"]),
    (r"\log\left(a\right)^{2}", "a", "a: scalar", ["(log(a))^2", "log(a^2)"]),
    (r"\operatorname{tr}(A \odot BC)", "A", SQUARE, ["tr(A.*(B*C))", "tr((A.*B)*C)"]),
    ("tr(B*A^2')", "A", SQUARE, ["tr(B*(A^2)')", "tr(B*A^2)"]),
    ("a^T", "a", "a, T: scalar", ["a^(T)", "a'"]),
    ("sum(dot(A, B))", "A", SQUARE, ["sum(A*B)", "sum(⟨A, B⟩)"]),
    ("sum(sigma(w))", "w", "", ["sum(sigmoid(w))", "sum(sigma*w)"]),
    ("‖w‖2", "w", "", ["‖w‖^2", "‖w‖", "‖w‖*2"]),
    ("sum(|A|)", "A", SQUARE, ["sum(abs(A))", "sum(det(A))"]),
    (
        "y ~ Normal(X*w, sigma)",
        "w",
        "",
        ["y ~ Normal(X*w, sigma^2)", "y ~ Normal(X*w, variance=sigma)"],
    ),
]
UNAMBIGUOUS = [
    ("1/2 w'*w", "1/2*w'*w"),
    ("λ/2‖w‖²", "λ/2*‖w‖²"),
    ("1/2(w - y)'(w - y)", "1/2*(w - y)'*(w - y)"),
    ("1/(2m) sum(w)", "1/(2*m)*sum(w)"),
    ("1/m Σᵢ wᵢ", "1/m*sum(i, w[i])"),
    ("w'A^2 w", "w'*A^2*w"),
    ("w'inv(X'X + lambda I)w", "w'*inv(X'*X + lambda*I)*w"),
    ("‖(A + c) w‖", "norm((A + c)*w)"),
]


def catch_error(*args):
    with pytest.raises(DeriveError) as raised:
        Problem(*args)
    return raised.value


def parse_formula(*args):
    return str(Problem(*args).objective.formula)


@pytest.mark.parametrize(("formula", "wrt", "given", "expected"), AMBIGUOUS)
def test_each_meaning_is_suggested(formula, wrt, given, expected):
    error = catch_error(formula, wrt, given)

    for suggestion, spelling in zip(error.suggestions, expected, strict=True):
        actual = parse_formula(suggestion.formula, wrt, suggestion.given)
        assert actual == parse_formula(spelling, wrt, suggestion.given)
        assert suggestion.description in str(error)


@pytest.mark.parametrize(("formula", "expected"), UNAMBIGUOUS)
def test_an_input_with_one_plausible_meaning_is_accepted(formula, expected):
    assert parse_formula(formula, "w") == parse_formula(expected, "w")


def test_the_message_lists_the_rewrites_under_the_caret():
    lines = str(catch_error("sum((W - A)^2)", "W")).splitlines()

    assert [line.strip() for line in lines[2:]] == [
        "^",
        "Write one of these:",
        "The power of each entry:",
        "sum((W - A).^2)",
        "The matrix power:",
        "W: n x n",
        "A: n x n",
    ]


def test_a_suggestion_resolves_every_ambiguity_including_those_in_given():
    error = catch_error("1/2m*w'*K*w", "w", "X: m x n\r\nK = inv(X'*X + c)")

    assert error.suggestions[0].formula == "1/(2m)*w'*K*w"
    assert error.suggestions[0].given == "X: m x n\r\nK = inv(X'*X + c*I)"


def test_a_name_that_may_be_new_is_suggested_as_a_product():
    error = catch_error("tr(A) + tr(X) + tr(AX)", "A, X")

    assert error.suggestions[0].formula == "tr(A) + tr(X) + tr(A*X)"


def test_an_underscore_in_a_plain_constraint_is_suggested_as_a_subscript():
    with pytest.raises(DeriveError, match="an entry or a new name") as raised:
        Problem("norm(w)^2 subject to y_i*(w'*x_i) >= 1", "w", "X: m x n; y: m sign")

    assert raised.value.suggestions[0].formula.endswith("y[i]*(w'*X[i]) >= 1")


def test_an_error_that_is_not_an_ambiguity_has_no_suggestions():
    assert catch_error("norm(w", "w").suggestions == ()


def test_suggestions_survive_pickling():
    error = catch_error("1/2m*sum(w)", "w")

    assert len(error.suggestions) == 2
    assert pickle.loads(pickle.dumps(error)).suggestions == error.suggestions
