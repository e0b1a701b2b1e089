"""Subscripts, ranges and conditions have their NumPy values, or are refused with the cause."""

import pytest

import derive
from derive.notation import parse
from tests.derive.corpus.comparison import Case, check_case

VECTOR = "x: 5"
SERIES = "x, y: 5"
LABELLED = "X: 6 x 4; y: 6 labels 3; W: 3 x 4"
PAIRS = "subtract.outer(x, x)"
CASES = [
    Case("x[0]^2*x[2] + x[-1]^3", "x", VECTOR, "x[0]**2*x[2] + x[-1]**3", "x: n"),
    Case("x[1]*x[2]", "x", VECTOR, "x[1]*x[2]", "x: n; index from 0"),
    Case("x[1]*x[2]", "x", VECTOR, "x[0]*x[1]", "x: n; index from 1"),
    Case("x[1]*norm(x[1:])^2", "x", VECTOR, "x[1]*sum(x[1:]**2)"),
    Case(r"x_1^2 + \sin(x_2) x_3", "x", "x: 3", "x[0]**2 + sin(x[1])*x[2]"),
    Case("x_0*x_1 + x_1^4", "x", "x: 2", "x[0]*x[1] + x[1]**4"),
    Case(r"\|x\|^2 + x_1^3", "x", VECTOR, "x@x + x[0]**3"),
    Case(r"\|x - x_0\|^2", "x", "x, x_0: 5", "sum((x - x_0)**2)"),
    Case(r"\sum_{i=1}^n (w_i - w_0)^2", "w", "w: 5; w_0: scalar", "sum((w - w_0)**2)"),
    Case(r"\sum_{t=1}^T x_t^2 + x_T^3", "x", VECTOR, "x@x + x[-1]**3"),
    Case("A[0, 1]*A[1, 0]^2", "A", "A: 2 x 3", "A[0, 1]*A[1, 0]**2", "A: 2 x 3"),
    Case(r"A_{12} A_{2,1}^2", "A", "A: 2 x 3", "A[0, 1]*A[1, 0]**2", "A: 2 x 3"),
    Case(
        "norm(A[:, 0])^2 + sum(A[1]*A[1]')",
        "A",
        "A: 4 x 3",
        "sum(A[:, 0]**2) + sum(A[1])**2",
        "index from 0",
    ),
    Case("norm(A[:, 1:] - A[:, :-1])^2", "A", "A: 4 x 3", "sum(diff(A)**2)"),
    Case("norm(diff(A, axis=0))^2", "A", "A: 4 x 3", "sum(diff(A, axis=0)**2)"),
    Case("norm(diff(x, 2))^2", "x", VECTOR, "sum(diff(x, 2)**2)"),
    Case("norm(y[1:] - x[:-1])^2", "x", SERIES, "sum((y[1:] - x[:-1])**2)"),
    Case(
        "sum(100*(x[1:] - x[:-1]**2)**2 + (1 - x[:-1])**2)",
        "x",
        VECTOR,
        "sum(100*(x[1:] - x[:-1]**2)**2 + (1 - x[:-1])**2)",
    ),
    Case("sum(t, (x[t+1] - 2*x[t] + x[t-1])^2)", "x", VECTOR, "sum(diff(x, 2)**2)"),
    Case(r"\sum_{i=1}^{n-1} (x_{i+1} - x_i^2)^2", "x", VECTOR, "sum((x[1:] - x[:-1]**2)**2)"),
    Case(r"\sum_{t=2}^T (y_t - x_{t-1})^2", "x", SERIES, "sum((y[1:] - x[:-1])**2)"),
    Case(
        r"\sum_{t=1}^T \|x_t - A x_{t-1}\|^2",
        "A",
        "X: 5 x 3; A: 3 x 3",
        "sum((X[1:] - X[:-1]@A.T)**2)",
    ),
    Case(r"\sum_{j=1}^n x_j^2 + \sum_{j=0}^n x_j^4", "x", VECTOR, "sum(x[1:]**2) + sum(x**4)"),
    Case(r"\sum_{j=0}^{n-1} x_j^2 + \sum_{j=1}^n x_j^4", "x", VECTOR, "sum(x**2 + x**4)"),
    Case(r"\sum_{j=1}^3 x_j^2", "x", VECTOR, "sum(x[:3]**2)", "x: 5"),
    Case(
        r"\sum_{i=1}^n (y_i - \beta_0 - \sum_{j=1}^p \beta_j x_{ij})^2",
        "beta",
        "X: 6 x 3; y: 6; beta: 4",
        "sum((y - beta[0] - X@beta[1:])**2)",
    ),
    Case(r"\sum_{i=1}^n (\sum_{j=1}^i x_j - y_i)^2", "x", SERIES, "sum((cumsum(x) - y)**2)"),
    Case(r"\sum_i \sum_{j<i} x_i y_j", "x", SERIES, "sum(tril(outer(x, y), -1))"),
    Case("sum(i, sum(j < i, x[i]*y[j]))", "x", SERIES, "sum(tril(outer(x, y), -1))"),
    Case(r"\sum_{i=1}^n \sum_{j=i+1}^n x_i y_j", "x", SERIES, "sum(triu(outer(x, y), 1))"),
    Case(r"\sum_{1 \le i < j \le n} (x_i - x_j)^4", "x", VECTOR, f"sum(triu({PAIRS}**4))"),
    Case(r"\sum_i \sum_{j \ne i} x_i y_j", "x", SERIES, "sum(x)*sum(y) - x@y"),
    Case(r"\sum_{i \neq j} x_i y_j", "x", SERIES, "sum(x)*sum(y) - x@y"),
    Case(r"\sum_{i,j} A_{ij} (x_i - x_j)^2", "x", "x: 4; A: 4 x 4", f"sum(A*{PAIRS}**2)"),
    Case(r"\sum_i \sum_{j: y_j < y_i} x_i x_j^2", "x", SERIES, "x@(y < y[:, None])@x**2"),
    Case(r"\sum_{i: y_i > 0} x_i^2", "x", SERIES, "sum(x[y > 0]**2)"),
    Case(r"\sum_{i=1}^n i x_i^2", "x", VECTOR, "arange(1, 6)@x**2"),
    Case(r"\sum_{t=0}^{T} 2^{-t} x_t^2", "x", VECTOR, "0.5**arange(5)@x**2"),
    Case("sum(i, i*x[i]^2)", "x", VECTOR, "arange(5)@x**2", "index from 0"),
    Case("sum(i, norm(X[i] - W[y[i]])^2)", "W", LABELLED, "sum((X - W[y])**2)"),
    Case(
        "-sum(i, log(softmax(X*W')[i, y[i]]))",
        "W",
        LABELLED,
        "-sum(log_softmax(X@W.T)[arange(6), y])",
    ),
    Case(
        r"\sum_i \sum_{j \ne y_i} \exp(w_j^T x_i - w_{y_i}^T x_i)",
        "W",
        LABELLED,
        "sum(exp(X@W.T - sum(X*W[y], axis=1)[:, None])) - 6",
    ),
    Case(r"\sum_i \sum_j 1\{y_i = j\} \|x_i - w_j\|^2", "W", LABELLED, "sum((X - W[y])**2)"),
    Case(
        r"\sum_{i \ne j} \log|x_i - x_j|", "x", VECTOR, f"sum(log(abs({PAIRS}) + eye(5)))", "x: n"
    ),
    Case(
        r"\sum_{i=1}^n \sum_{j=i+1}^n \frac{1}{\|x_i - x_j\|}",
        "X",
        "X: 4 x 2",
        "sum(1/linalg.norm(X[:, None] - X, axis=2)[triu_indices(4, 1)])",
    ),
    Case(
        r"\sum_{i<j} (\|x_i - x_j\| - d_{ij})^2",
        "X",
        "X: 4 x 2; D: 4 x 4",
        "sum(triu(linalg.norm(X[:, None] - X, axis=2) - D, 1)**2)",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.formula)
def test_loss_and_derivatives_match_numpy(case):
    check_case(case)


@pytest.mark.parametrize(
    ("formula", "given", "cause"),
    [
        ("x[1]^2", "x: 3", "from 0 or from 1"),
        ("sum(i, i*x[i])", "x: n", "from 0 or from 1"),
        ("x[0]*x[3]", "x: 3", "out of range"),
        ("x[0]", "x: 3; index from 1", "out of range"),
        (r"\sum_{t=1}^n (x_t - x_{t-1})^2", "x: n", "out of range"),
        (r"\sum_{t=2}^T x_t^2", "x: n", "out of range"),
        (r"x[0] + \sum_{j=1}^n x_j^2", "x: n", "out of range"),
        ("sum(x[::2])", "x: n", "step"),
        ("sum(i, j, x[i - j])", "x: n", "one index"),
        ("sum(i, j, k, x[i, j, k])", "", "three axes"),
        (r"\sum_{i \in S} x_i", "", "over a set"),
        ("sum(diff(x))", "x: m x n", "axis=0 or axis=1"),
        ("sum(i, x[y[i]])", "x: 4; y: m labels 3", "3 classes"),
    ],
)
def test_refusal_names_the_cause(formula, given, cause):
    with pytest.raises(derive.DeriveError, match=cause):
        derive.Problem(formula, "x", given)


def test_answer_is_parsed_with_the_origin_of_the_problem():
    problem = derive.Problem("x[0]*x[1]^2", "x", "x: 3")
    assert parse("x[1]", problem.objective.scope) in problem.objective.formula.walk()


@pytest.mark.parametrize(
    ("formula", "variable", "expected_lines"),
    [
        (
            "-sum(i, log(softmax(X*W)[i, y[i]]))",
            "W",
            ["∇J = Xᵀ(P − Y)", "Here Yᵢⱼ = [yᵢ = j]"],
        ),
        (r"\sum_{t=2}^T (x_t - x_{t-1})^2", "x", ["∇J = 2DᵀDx", "Dᵢⱼ = [j = i + 1] − [j = i]"]),
    ],
)
def test_gradient_shows_a_structured_matrix_by_its_letter(formula, variable, expected_lines):
    text = str(derive.Problem(formula, variable).gradient())
    assert [line for line in expected_lines if line not in text] == []
