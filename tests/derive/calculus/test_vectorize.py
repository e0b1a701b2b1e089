import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derive import Problem
from derive.calculus.vectorize import convert_to_matrix_form
from derive.check import Checker
from derive.expr import Binder
from derive.parsing import parse, parse_given
from derive.tensor.distances import restore_differences

SCOPE = parse_given(
    "X, Z: m x n; y: m; w: m positive; theta, q, x: n; A, B, C: n x n; S: n x n positive definite;"
    "W: k x n; Y: m x k; R, M: m x p; U: m x k; V: p x k; K: m x m; b: scalar; c: k; z: p"
)
CHECKER = Checker(SCOPE.symbols, [])

TEXTBOOK = {
    "1/(2*m)*sum(i, (theta'*X[i] - y[i])^2)": "1/(2*m)*norm(X*theta - y)^2",
    "sum(i, j, M[i, j]*(R[i, j] - U[i]'*V[j])^2)": "sum(M.*(R - U*V').^2)",
    "sum(i, abs(y[i] - sum(j, X[i, j]*theta[j])))": "norm1(y - X*theta)",
    "sum(i, w[i]*X[i]*X[i]')": "X'*diag(w)*X",
    "sum(i, (theta'*X[i] - y[i])*X[i])": "X'*(X*theta - y)",
    "sum(i, norm(X[i] - q))": "sum(sqrt(rowsum((X - ones(m)*q').^2)))",
    "sum(i, norm(W*X[i] + c - Y[i])^2)": "norm(X*W' + ones(m)*c' - Y)^2",
    "sum(i, X[i]'*A*X[i])": "tr(X'*X*A)",
    "sum(i, (X[i]'*A*X[i] - y[i])^2)": "norm(rowsum(X.*(X*A)) - y)^2",
    "sum(i, logsumexp(W*X[i]) - Y[i]'*W*X[i])": "sum(logsumexp(X*W')) - tr(X'*Y*W)",
    "sum(i, log(sum(j, exp(W[j]'*X[i]))))": "sum(logsumexp(X*W'))",
    "sum(i, j, Y[i, j]*log(softmax(W*X[i])[j]))": "sum(Y.*log(softmax(X*W')))",
    "sum(i, A[i, i])": "tr(A)",
    "sum(i, j, A[j, i]^2)": "norm(A)^2",
    "sum(i, j, A[i, j]*B[j, i])": "tr(A*B)",
    "sum(i, j, l, A[i, j]*B[j, l]*C[l, i])": "tr(A*B*C)",
    "sum(i, j, A[i, j]*x[i]*x[j])": "x'*A*x",
    "sum(i, j, w[i]*w[j]*y[i]*y[j]*X[i]'*X[j])": "norm(X'*(w.*y))^2",
    "sum(i, j, A[i, j]*(x[i] - x[j])^2)": "sum(A.*(x*ones(n)' - ones(n)*x').^2)",
    "sum(i, j, M[i, j]*norm(U[i] - V[j])^2)": (
        "sum(M.*(rowsum(U.^2)*ones(p)' - 2*U*V' + ones(m)*rowsum(V.^2)'))"
    ),
    "sum(i, (y[i] - b)^2/w[i] + b)": "sum((y - b).^2./w) + m*b",
    "sum(i, (c'*tanh(W*X[i]) - y[i])^2)": "norm(tanh(X*W')*c - y)^2",
    "rows(i, w[i]*X[i])": "diag(w)*X",
}


@pytest.mark.parametrize("text", TEXTBOOK)
def test_sums_read_as_in_a_textbook(text):
    expr = parse(text, SCOPE)
    assert str(convert_to_matrix_form(expr)) == TEXTBOOK[text]
    CHECKER.check_equal(expr, convert_to_matrix_form(expr))


@pytest.mark.parametrize(
    "text",
    [
        "sum(i, logdet(S + w[i]*I))",
        "sum(i, j, l, exp(X[i, j]*U[i, l]*W[l, j]))",
        "sum(i, j, (norm(U[i] - V[j]) - R[i, j])^2)",
        "sum(i, j, sqrt(sum(l, (U[i, l] - V[j, l])^2)))",
        "sum(i, j, K[i, j]*(X[i] - X[j])'*A*(X[i] - X[j]))",
    ],
)
def test_a_sum_with_no_accurate_matrix_form_is_unchanged(text):
    expr = parse(text, SCOPE)
    assert convert_to_matrix_form(expr) is expr


def test_a_definition_keeps_its_name():
    problem = Problem("sum(i, (h[i] - y[i])^2)", "theta", "X: m x n; h[i] = theta'*X[i]")
    assert str(problem.context.formula) == "norm(h - y)^2"
    assert not any(isinstance(node, Binder) for node in problem.context.formula.walk())


def test_the_step_states_which_entry_became_which_array():
    step = Problem("sum(i, (theta'*X[i] - y[i])^2)", "theta").gradient().steps[0]
    assert step.reason == "theta'*X[i] - y[i] is entry i of X*theta - y"


def test_distances_far_from_the_origin_are_accurate():
    kernel = Problem("sum(i, j, exp(-norm(U[i] - V[j])^2))", "U", "U: m x k; V: n x k").compile()
    loss, gradient = kernel.loss_and_gradient([[1e9]], [[1e9 + 1]])
    assert loss == pytest.approx(np.exp(-1), rel=1e-14)
    assert gradient[0, 0] == pytest.approx(2 * np.exp(-1), rel=1e-6)


def test_a_zero_row_has_a_subgradient():
    kernel = Problem("sum(i, norm(W[i]))", "W", "W: m x n").compile()
    np.testing.assert_allclose(kernel.gradient([[0, 0], [3, 4]]), [[0, 0], [0.6, 0.8]])


# i and l run over m, and j and s over n.
SCALARS = st.sampled_from(
    [
        "y[i]",
        "y[l]",
        "x[j]",
        "q[s]",
        "X[i,j]",
        "Z[l,s]",
        "X[l,j]",
        "A[j,s]",
        "A[s,j]",
        "A[j,j]",
        "K[i,l]",
        "eye(n)[j,s]",
        "b",
        "2",
    ]
)
LEAF_VECTORS = st.sampled_from(["X[i]", "Z[l]", "A[j]", "B'[s]", "q"])


def fill_templates(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


VECTORS = st.recursive(
    LEAF_VECTORS,
    lambda inner: fill_templates(
        [
            "({} - {})",
            "({}.*{})",
            "(A*{})",
            "tanh({})",
            "softmax({})",
            "({2}*{0})",
            "(diag({})*{})",
        ],
        inner,
        inner,
        SCALARS,
    ),
    max_leaves=3,
)
REDUCTIONS = ["({}'*{})", "norm({} - {})^2", "logsumexp({})", "mean({})", "tr(A*{}*{}')", "{}[j]"]
BODIES = st.recursive(
    SCALARS | fill_templates(REDUCTIONS, VECTORS, VECTORS),
    lambda inner: fill_templates(
        [
            *["({}*{})", "({} - {})", "({})^2", "({}/(2 + cos({})))", "sin({})"],
            *["sum(l, y[l]*{})", "sum(s, {}*x[s])"],
        ],
        inner,
        inner,
    ),
    max_leaves=4,
)


@settings(max_examples=120)
@given(BODIES, st.sampled_from(["{}", "{}*X[i]", "{}*X[i]*A[j]'"]))
def test_any_sum_keeps_its_value(body, outer):
    text = outer.format(body)
    expr = parse(text, SCOPE, internal=True)
    for index in sorted(expr.free_indices, key=str):
        text = f"sum({index}, {text})"
    expr = parse(text, SCOPE, internal=True)
    CHECKER.check_equal(expr, convert_to_matrix_form(expr))
    CHECKER.check_equal(expr, restore_differences(convert_to_matrix_form(expr)))
