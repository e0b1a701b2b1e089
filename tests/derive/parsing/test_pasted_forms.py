"""NumPy calls, `where` clauses and LaTeX square brackets."""

import numpy as np
import pytest

from derive import DeriveError, Problem
from derive.check.floats import evaluate_reference
from derive.cli.inputs import load_problem_argument
from derive.parsing import extract_definitions, parse, parse_given

GIVEN = "X: m x n; A: n x n; y: m; w, v: n; c: scalar; h = X*w"
SCOPE = parse_given(GIVEN)
RNG = np.random.default_rng(0)
SHAPES = {"X": (4, 3), "A": (3, 3), "y": (4,), "w": (3,), "v": (3,), "c": ()}
VALUES = {name: RNG.normal(size=shape) for name, shape in SHAPES.items()}
X, A, y, w, v, c = VALUES.values()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("np.dot(X.T, np.dot(X, w) - y) / m", X.T @ (X @ w - y) / 4),
        ("X.T.dot(X.dot(w) - y).^2 / m", (X.T @ (X @ w - y)) ** 2 / 4),
        ("y.*X.dot(A).dot(w)", y * (X @ A @ w)),
        ("numpy.dot(y, X)", y @ X),
        ("np.dot(y.T, X)", y @ X),
        ("np.dot(w, v)", w @ v),
        ("np.dot(np.dot(w.T, A), v)", w @ A @ v),
        ("np.matmul(X, A)", X @ A),
        ("np.dot(A, A.T)", A @ A.T),
        ("np.dot(c, w)", c * w),
        ("np.maximum(w, v) - np.minimum(0, v)", np.maximum(w, v) - np.minimum(0, v)),
        ("np.trace(np.linalg.inv(A)) * np.pi", np.trace(np.linalg.inv(A)) * np.pi),
        (
            "np.linalg.norm(A) + np.linalg.norm(w, 1)",
            np.linalg.norm(A) + np.linalg.norm(w, 1),
        ),
        (r"\frac{1}{m} X^T r \text{ where } r = Xw - y", X.T @ (X @ w - y) / 4),
        (r"$X^T r$, where $r = p - y$ and $p = Xw$.", X.T @ (X @ w - y)),
        (r"X^T r, \quad\text{where}\quad r = p - y, \quad p = Xw", X.T @ (X @ w - y)),
        (r"X^T r \text{, where } p = Xw \text{ and } r = p - y", X.T @ (X @ w - y)),
        (r"X^T r \text{ where } r_i = 2 y_i", 2 * X.T @ y),
        ("X'*r where r = max(h, y); q = 2", X.T @ np.maximum(X @ w, y)),
        ("X'*r\nwhere r = p\n - y\n p = X*w", X.T @ (X @ w - y)),
        ("X'*h, where h = 2*y", 2 * X.T @ y),
        (r"\frac{1}{2}\left[w^T w + 1\right]", (w @ w + 1) / 2),
        (r"\frac{1}{2}[w^T w + 1]", (w @ w + 1) / 2),
        (r"c\bigl[w + v\bigr]", c * (w + v)),
        (r"w^T\Big[v\Big]", w @ v),
    ],
)
def test_text_has_the_expected_value(text, expected):
    np.testing.assert_allclose(evaluate_reference(parse(text, SCOPE), VALUES), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.roll(w, 1)", "np.roll` is not supported"),
        ("np.e", "np.e` is not supported"),
        ("np.dot(w, v.T)", "ambiguous"),
        ("np.dot(X, y)", "Cannot multiply"),
        ("X'*y where y = X*w", "cannot be declared or redefined"),
        ("r where r = s, s = r", "defined by itself"),
        ("r where r = z", "Unknown name `z`"),
        (r"w\left[n - 1\right]", "subscript"),
    ],
)
def test_text_with_another_meaning_is_rejected(text, message):
    with pytest.raises(DeriveError, match=message):
        parse(text, SCOPE)


def test_extracted_definitions_apply_to_each_member_of_a_chain():
    text, scope = extract_definitions(r"X^T r = X^T h - X^T y \text{ where } r = h - y", SCOPE)
    assert text == "$X^T r = X^T h - X^T y$"
    np.testing.assert_allclose(evaluate_reference(parse("r", scope), VALUES), X @ w - y)


@pytest.mark.parametrize(
    "formula", [r"r^T r \text{ where } r = Xw - y", "r'*r where r = p - y; p = X*w"]
)
def test_problem_with_a_where_clause_round_trips(formula):
    problem = Problem(formula, "w")
    assert str(problem.gradient().result) == "2*X'*r"
    assert Problem.from_text(problem.objective.source).objective == problem.objective


@pytest.mark.parametrize(
    "text",
    [
        r"\max_w -w^T w",
        r"\hat{w} = \arg\max_{w} -\|w\|^2",
        r"\underset{w}{\max} -w^T w",
        "w: n; maximize over w: -q\nwhere q = w'*w",
    ],
)
def test_command_line_needs_no_wrt_if_the_text_names_its_variables(text):
    objective = load_problem_argument(text, "", "").objective
    assert (objective.sense, str(objective.variables)) == ("maximize", "(w,)")
