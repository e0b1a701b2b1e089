"""Spellings from textbooks, each against the explicit spelling of its meaning."""

import pytest

from derive import DeriveError, Problem
from tests.derive.corpus.comparison import Case, check_case


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "expected"),
    [
        (r"\|Xw - y\|^2/n_{\text{samples}}", "w", "X: m x n; w: n", "norm(X*w - y)^2/m"),
        ("(1 - x + xy^2)^2", "x, y", "", "(1 - x + x*y^2)^2"),
        ("x_1^2 - 2x_1x_2", "x_1, x_2", "", "x_1^2 - 2*x_1*x_2"),
        ("x_1^2 - 2x_1x_2 + x_2", "x", "", "x_1^2 - 2*x_1*x_2 + x_2"),
        ("(Ax + Bu)^T P (Ax + Bu)", "u", "", "(A*x + B*u)'*P*(A*x + B*u)"),
        ("norm(Ax - b)^2", "x", "", "norm(A*x - b)^2"),
        ("norm(x)^2 + norm(Ax - b)^2", "x", "", "norm(x)^2 + norm(A*x - b)^2"),
        (r"\sum_i e^{x_i\beta}", "beta", "", "sum(i, exp(X[i]'*beta))"),
        (r"\sum_i (V_i - I_i R)^2", "R", "R: scalar", "sum(i, (V[i] - I[i]*R)^2)"),
        (r"\sum_{i,j} I_{ij} A_{ij}^2", "A", "", "sum(i, j, I[i, j]*A[i, j]^2)"),
        (r"\|r\|_P^2", "r", "", "r'*P*r"),
        (r"\|r\|_{\Sigma^{-1}}", "r", "", "sqrt(r'*inv(Sigma)*r)"),
        (r"\sum_i (y_i - x_i\beta)^2", "beta", "", "sum(i, (y[i] - X[i]'*beta)^2)"),
        (r"\sum_i x_i\log x_i + c^T x", "x", "", "sum(i, x[i]*log(x[i])) + c'*x"),
        (r"(1 - e^{-a(r - s)})^2", "r", "", "(1 - exp(-a*(r - s)))^2"),
        (r"e - \exp(x)", "x", "", "exp(1) - exp(x)"),
        ("d*exp(x) + e", "x", "", "d*exp(x) + e"),
        ("((X @ W - Y)**2).sum(axis=1).mean()", "W", "", "mean(rowsum((X*W - Y).^2))"),
    ],
)
def test_formula_has_expected_meaning(formula, wrt, given, expected):
    assert str(Problem(formula, wrt, given).objective.formula) == expected


@pytest.mark.parametrize(
    ("formula", "wrt", "message"),
    [
        ("x^2 + y^2 + 1/xy", "x, y", "product or a new name"),
        ("sum((y - a*Ta - b)^2)", "a, b", "product or a new name"),
        (r"\|A\|_S", "A", "not supported"),
        ("sum((y - A*exp(-Ea/(R*T)))^2)", "A", "power of each entry"),
        ("a/b(c)", "a", "denominator"),
        (r"\sum_i b(w^T x_i + c)", "w", "Unknown function"),
        (r"\sum_i \max_{j < i} x_j", "x", "Only a sum"),
        ("sum(y*log(p) + (1-y)*log(1-p))", "p", "p is a vector or p is a scalar"),
    ],
)
def test_formula_is_refused(formula, wrt, message):
    with pytest.raises(DeriveError, match=message):
        Problem(formula, wrt)


def test_n_samples_does_not_count_the_rows_of_an_unrelated_matrix():
    problem = Problem(r"\|y - Xw\|^2/n_{samples} + w^T S w", "w", "S: n x n")

    assert {each.name: each.axes for each in problem.objective.data}["y"] == ("n_samples",)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            r"\sum_i (\max_{j \ne y_i} w_j^T x_i - w_{y_i}^T x_i)",
            "W",
            "X: 7 x 4; W: 3 x 4; y: 7 labels 3",
            "sum(where(eye(3)[y], -inf, X@W.T).max(1) - (X@W.T)[arange(7), y])",
        ),
        Case(
            r"\sum_i \min_{j \ne i} (x_i - x_j)^2",
            "x",
            "x: 5",
            "sum(where(eye(5), inf, subtract.outer(x, x)**2).min(1))",
        ),
        Case(r"\sum_i \prod_{j \ne i} x_j", "x", "x: 4", "sum(prod(x)/x)"),
    ],
    ids=lambda case: case.formula,
)
def test_reduction_excludes_one_entry(case):
    check_case(case)
