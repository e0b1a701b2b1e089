"""The evaluator against NumPy and SciPy, which share no code with it."""

from decimal import Decimal

import numpy as np
import pytest
import sympy
from scipy import special

from derive.check import UndefinedValueError, evaluate_reference
from derive.check.arithmetic import use_precision
from derive.check.functions import FUNCTION_SEMANTICS
from derive.check.operations import NODE_SEMANTICS
from derive.expr import DeriveError, ShapeError
from derive.ops import FUNCTIONS, OPERATIONS, MissingPropertyError
from derive.ops.reductions import RowSum
from tests.derive.check.problems import CheckerFixture

X = np.array([[0.5, -1.25], [2.0, 0.75], [-0.25, 1.5]])
A = np.array([[0.0, -2.0], [1.5, 0.5]])
x, w = np.array([-0.75, 1.25]), np.array([0.5, 2.0, 3.5])
VALUES = {"X": X, "A": A, "x": x, "w": w, "a": 800.0}
parse_expression = CheckerFixture().parse_expression

EXPECTED = {
    **{
        f"{name}(X)": getattr(np, name)(X)
        for name in ("exp", "abs", "sign", "sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh")
    },
    **{f"{name}(w)": getattr(np, name)(w) for name in ("log", "log1p", "sqrt", "sum", "mean")},
    "erf(X)": special.erf(X),
    "loggamma(w)": special.gammaln(w),
    "digamma(w)": special.digamma(w),
    "trigamma(w)": special.polygamma(1, w),
    "polygamma(3, w)": special.polygamma(3, w),
    "sigmoid(X)": special.expit(X),
    "softplus(X)": np.logaddexp(0, X),
    "relu(X) + 10*step(X)": np.maximum(X, 0) + 10 * (X > 0),
    "huber(X, 1)": special.huber(1, X),
    "clip(X, 1)": X.clip(-1, 1),
    "softmax(X)": special.softmax(X, axis=1),
    "softmax(x)": special.softmax(x),
    "softmax(x')": special.softmax(x)[None],
    "logsumexp(X)": special.logsumexp(X, axis=1),
    "logsumexp(x)": special.logsumexp(x),
    "norm(X) + 10*norm1(X)": np.linalg.norm(X) + 10 * abs(X).sum(),
    "det(A) + 10*logdet(A) + 100*tr(A)": 3 + 10 * np.log(3) + 50,
    "inv(A)": np.linalg.inv(A),
    "A^5 + A^-2 + A^0": sum(np.linalg.matrix_power(A, k) for k in (5, -2, 0)),
    "diag(diag(A))": np.diag(np.diag(A)),
    "rowsum(X)/m*pi": X.sum(axis=1) / 3 * np.pi,
    "x'*x*X*x./w": x @ x * X @ x / w,
    "w.^w + w.^-1.5 + (X*x).^3": w**w + w**-1.5 + (X @ x) ** 3,
    "sum(i, w[i]*X[i]*X[i]')": X.T @ (w[:, None] * X),
    "log(1 + exp(a))": 800,
    "log(1 - sigmoid(a))": -800,
    "-log(sigmoid(a/20))": 4.248354255291589e-18,
}


@pytest.mark.parametrize("text", EXPECTED)
def test_values(text):
    value = evaluate_reference(parse_expression(text), VALUES)
    assert np.shape(value) == np.shape(EXPECTED[text])
    np.testing.assert_allclose(value, EXPECTED[text], rtol=1e-13)


@pytest.mark.parametrize(
    "name", [name for name in FUNCTIONS if len(FUNCTIONS[name].parameters) == 1]
)
@pytest.mark.parametrize("argument", ["0.3", "1.0", "2", "37.5", "1." + "0" * 50 + "1"])
def test_function_values_agree_with_sympy_in_high_precision(name, argument):
    expected = sympy.N(FUNCTIONS[name].to_sympy(sympy.Rational(argument)), 200)
    with use_precision(100):
        value = FUNCTION_SEMANTICS[name].evaluate(Decimal(argument))
    assert abs(sympy.Rational(str(value)) - expected) <= abs(expected) / 10**97


def test_every_function_and_operation_has_a_row():
    assert set(FUNCTION_SEMANTICS) == set(FUNCTIONS)
    assert set(OPERATIONS) <= set(NODE_SEMANTICS)


@pytest.mark.parametrize(
    ("table", "key", "name"),
    [(FUNCTION_SEMANTICS, "tan", "tan"), (NODE_SEMANTICS, RowSum, "rowsum")],
)
def test_a_missing_row_is_an_error_that_names_the_operation(monkeypatch, table, key, name):
    monkeypatch.delitem(table, key)
    with pytest.raises(MissingPropertyError, match=f"{name} does not define its value"):
        evaluate_reference(parse_expression(f"{name}(X)"), VALUES)


@pytest.mark.parametrize("text", ["log(x)", "x.^0.5", "1/(a - a)", "inv(x*x')", "logdet(0*A)"])
def test_an_undefined_value_is_an_error(text):
    with pytest.raises(UndefinedValueError):
        evaluate_reference(parse_expression(text), VALUES)


def test_missing_or_misshapen_values_are_errors():
    with pytest.raises(DeriveError, match="y has no value"):
        evaluate_reference(parse_expression("y"), VALUES)
    with pytest.raises(ShapeError, match=r"shape \(3,\)"):
        evaluate_reference(parse_expression("X*x"), {"X": X, "x": w})
