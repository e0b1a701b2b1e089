import numpy as np
import pytest
import sympy
from hypothesis import given, settings

from derive.check import evaluate_reference
from derive.expr import DeriveError
from derive.interop import from_sympy
from derive.ops import FUNCTIONS
from derive.parsing import parse, parse_given, parse_problem
from derive.printing import format_declaration, format_plain
from tests.derive.parsing.expressions import SCOPE, SIZES, VALUES, expressions

m, n = sympy.symbols("m n", integer=True, positive=True)
i = sympy.Symbol("i")
rate = sympy.Symbol("λ", positive=True)
D, K = sympy.MatrixSymbol("D", m, n), sympy.MatrixSymbol("K", n, n)
w, t = sympy.MatrixSymbol("w", n, 1), sympy.MatrixSymbol("t", m, 1)


def assert_same_value(expr):
    converted = expr.to_sympy().subs({sympy.Symbol(name): size for name, size in SIZES.items()})
    values = {
        each: np.reshape(VALUES[each.name], each.shape) if each.is_Matrix else VALUES[each.name]
        for each in converted.free_symbols
    }
    explicit = {s: sympy.Matrix(v) if s.is_Matrix else float(v) for s, v in values.items()}
    substituted = converted.subs(explicit).doit()
    if isinstance(substituted, sympy.MatrixExpr):
        substituted = substituted.as_explicit()
    compiled = sympy.lambdify(list(values), converted)(*values.values())
    expected = np.ravel(evaluate_reference(expr, VALUES))
    for found in (substituted, compiled):
        np.testing.assert_allclose(np.array(found, float).ravel(), expected, rtol=1e-8, atol=1e-10)


@settings(max_examples=80)
@given(expressions(depth=2))
def test_sympy_gives_the_same_value(expr):
    assert_same_value(expr)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_converts(name):
    arguments = {"a": "r.^2 + 0.1", "delta": "lambda", "k": "2", "condition": "r > 0", "b": "r"}
    call = f"{name}({', '.join(map(arguments.get, FUNCTIONS[name].parameters))})"
    assert_same_value(parse(call, SCOPE))


@pytest.mark.parametrize(
    "text",
    [
        "sum(i, relu(1 - y[i]*theta'*X[i])*X[i])",
        "sum(i, j, X[i, j]*A[j]'*A[j])",
        "softmax(X) + rowsum(X)*diag(A)' - logsumexp(X)*ones(n)'",
        "inv(X'*diag(y)*X + lambda*I)*logdet(A'*A)*mean(X)",
    ],
)
def test_results_convert(text):
    assert_same_value(parse(text, SCOPE))


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        ((D * w - t).T * (D * w - t), "(w'*D' - t')*(D*w - t)"),
        (rate / 2 * sympy.Trace(w * w.T), "lambda*tr(w*w')/2"),
        ((w.T * K.I * w)[0, 0].doit().subs(K.I, K), "sum(i_1, i_2, K[i_1, i_2]*w[i_1]*w[i_2])"),
        (sympy.log(sympy.Determinant(K + w * w.T)), "log(det(K + w*w'))"),
        (sympy.Sum(sympy.Max(0, 1 - w[i, 0]), (i, 0, n - 1)), "sum(i, relu(1 - w[i]))"),
        (t.T * (D * w).applyfunc(sympy.exp), "t'*exp(D*w)"),
    ],
)
def test_a_sympy_expression_is_a_problem(formula, text):
    problem = parse_problem(formula, w)
    values = {"D": VALUES["X"], "K": VALUES["A"], "w": VALUES["theta"], "t": VALUES["y"]}
    values["lambda"] = 0.7
    expected = evaluate_reference(parse(text, problem.scope), values)
    assert evaluate_reference(problem.formula, values) == pytest.approx(expected)


def test_a_result_contains_the_symbols_that_it_came_from():
    problem = parse_problem(t.T * D * w + rate * w.T * w, [w])
    assert format_declaration(problem.scope.symbols[-1]) == "lambda: positive"
    assert parse("D'*t + 2*lambda*w", problem.scope).to_sympy() == D.T * t + 2 * rate * w


def test_given_adds_facts():
    problem = parse_problem(w.T * K * w, "w", "K: n x n symmetric")
    assert list(map(format_declaration, problem.scope.symbols)) == ["K: n x n symmetric", "w: n"]


def test_scalar_symbols_may_denote_arrays():
    p, q = sympy.symbols("p q")
    slope = FUNCTIONS["softplus"].sympy_function(p * q).diff(p) / p
    assert (
        format_plain(from_sympy(slope, parse_given("p, q: m"), entrywise=True))
        == "q.*sigmoid(p.*q)./p"
    )


@pytest.mark.parametrize(
    ("formula", "word"),
    [
        (sympy.Sum(w[i, 0], (i, 1, n)), "must stay within"),
        (sympy.floor(rate), "floor"),
        (sympy.I * rate, "ImaginaryUnit"),
        (sympy.Symbol("a b") * rate, "another name"),
        (sympy.Trace(K**sympy.S.Half), "integer"),
        (sympy.Eq(rate, 1), "Equality"),
        (K * w, "scalar"),
    ],
)
def test_what_has_no_counterpart_is_rejected(formula, word):
    with pytest.raises(DeriveError, match=word):
        parse_problem(formula, "w")
