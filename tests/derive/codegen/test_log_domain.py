"""Losses and derivatives in the tails, where the written formulas overflow or cancel."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

from derive.codegen import ops
from derive.codegen.derivatives import StableLowering
from derive.codegen.dialects import NumPy
from derive.codegen.entrywise_rules import RULES
from derive.codegen.expansion import expand_functions
from derive.codegen.runtime import special
from derive.ops import FUNCTIONS
from tests.derive.codegen.support import assert_computes, compiled, problem

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ARGUMENTS = [-1000.0, -45.0, -12.5, -8.2, 0.0, 0.3, 11.0, 20.0, 45.0, 800.0]
TAIL_FORMULAS = [
    "log((1 + erf(x/sqrt(2)))/2)",
    "log(1 - erf(x))",
    "log(erf(x + 1) - erf(x - 2))",
    "exp(-x^2)/(1 + erf(x))",
    "log(3*exp(-x^2/2)/10 + 7*exp(-(x - 1)^2/2)/10)",
    "log(exp(x) + exp(2*x) + 3)",
    "log((exp(x) + exp(-x))/2)",
    "log(1 - tanh(x)^2)",
    "log(1 + tanh(x))",
    "log(sigmoid(x + 1) - sigmoid(x))",
    "log(tanh(x + 1) - tanh(x))",
    "log(1 - exp(-exp(x)))",
    "log(log(1 + exp(x)))",
    "exp(-exp(x))",
    "(exp(x) - exp(-x))/(exp(x) + exp(-x))",
    "x/sqrt(cosh(x))",
    "sinh(x)/cosh(x + 1)",
    "tanh(x)",
    "1 - tanh(x)",
    "log(tanh(x^2 + 1/10))",
    "tanh(x) - sigmoid(3*x)",
    "(tanh(4*x) - erf(x))/(2 + erf(x))",
    "log(2 - sigmoid(x))",
    "log(sigmoid(x)/sigmoid(x + 1))",
    "(1 + exp(x))/(2 + exp(x))",
]


def compute_erf(x):
    """1 - erfc(|x|) is exact enough with 120 digits of erfc, and much faster than `mpmath.erf`."""
    with mpmath.workdps(120):
        complement = mpmath.erfc(abs(x))
    return mpmath.sign(x) * (1 - complement)


def compute_reference(formula, x):
    """The value and two derivatives, by central differences in high precision."""
    names = ("log", "exp", "sqrt", "sinh", "cosh", "tanh", "sigmoid")
    functions = {name: getattr(mpmath, name) for name in names}
    functions["erf"] = compute_erf
    with mpmath.workdps(1300):
        step = mpmath.mpf(10) ** -30
        lower, value, upper = (
            eval(formula.replace("^", "**"), {**functions, "x": x + k * step}) for k in (-1, 0, 1)
        )
        derivatives = (upper - lower) / (2 * step), (upper - 2 * value + lower) / step**2
        return [float(each) for each in (value, *derivatives)]


@pytest.mark.parametrize("formula", TAIL_FORMULAS)
def test_derivatives_keep_eight_digits(formula):
    module = compiled(formula, "x", "x: scalar")
    # The reference needs x^2 digits for erf, and exp(x) digits for a double exponential.
    lower, upper = (-45, 45) if "erf" in formula else (-1000, 1000)
    for x in np.clip(ARGUMENTS, lower, 6 if "-exp(x)" in formula else upper):
        value, derivative, curvature = compute_reference(formula, x)
        actual = [module.loss(x), module.gradient(x), module.unchecked_gradient(x)]
        actual += [module.hessian(x).item(), module.hvp(x, 1.0)]
        expected = [value, derivative, derivative, curvature, curvature]
        np.testing.assert_allclose(actual, expected, 1e-8, 1e-300 if x else 1e-15, err_msg=f"{x=}")


@pytest.mark.parametrize("formula", ["exp(-exp(x))", "log(1 - exp(-exp(x)))"])
def test_a_double_exponential_is_constant_where_its_exponent_overflows(formula):
    module = compiled(formula, "x", "x: scalar")
    assert [module.loss(900.0), module.gradient(900.0), module.hessian(900.0).item()] == [0, 0, 0]


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
def test_probit_in_both_tails(target):
    given = "X: m x n; y: m; w: n; P = (1 + erf(X*w/sqrt(2)))/2"
    module = compiled("-sum(y.*log(P) + (1 - y).*log(1 - P))", "w", given, target)
    X, y = np.ones((1, 1)), np.ones(1)
    assert module.loss(np.array([9.0]), X, y) == pytest.approx(1.128588405954e-19, 1e-9, 0)
    assert module.loss(np.array([-10.0]), X, y) == pytest.approx(53.23128515051)
    assert module.gradient(np.array([-10.0]), X, y) == pytest.approx([-10.09809323396])
    # The inverse Mills ratio has the derivative 1 - 1/z^2 + 6/z^4 - ...
    assert module.hessian(np.array([-1000.0]), X, y).item() == pytest.approx(0.999999000006, 1e-11)


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
@pytest.mark.parametrize("given", ["d: m; R: m x m", "d: m binary; R: m x m nonnegative"])
def test_each_risk_set_of_a_cox_model_has_its_own_shift(given, target):
    module = compiled("d'*(X*w - log(R*exp(X*w)))", "w", f"X: m x n; w: n; {given}", target)
    data = np.array([[2000.0], [2001], [1999]]), np.ones(3), np.triu(np.ones((3, 3)))
    assert module.hessian(np.array([0.18]), *data).item() == pytest.approx(-1.624, abs=1e-3)
    data = np.array([[900.0], [0], [-900]]), *data[1:]
    assert module.loss(np.ones(1), *data) == 0
    assert module.hvp(np.ones(1), np.ones(1), *data).tolist() == [0]


def test_a_mixture_with_variable_weights():
    formula = "-sum(log(p*exp(-(x - a).^2/2) + (1 - p)*exp(-(x - b).^2/2)))"
    module = compiled(formula, "a, b, p", "x: m; a, b, p: scalar")
    assert module.loss(0, 1, 0.3, [45]) == pytest.approx(44**2 / 2 - np.log(0.7))
    assert module.gradient(0, 1, 0.3, [45]) == pytest.approx((0, -44, 1 / 0.7))
    assert module.hvp(0, 1, 0.3, (1, 1, 1), [45]) == pytest.approx((0, 1, 1 / 0.49))
    assert module.loss(0, 100, 0, [0]) == 5000
    assert module.gradient(0, 1, 0, [0])[2] == pytest.approx(1 - np.exp(0.5))


@pytest.mark.parametrize("fact", ["", "nonnegative"])
def test_a_power_curve_at_zero(fact):
    module = compiled("sum((y - c*x.^b).^2)", "c, b", f"x: m {fact}; y: m; c, b: scalar")
    hessian = module.hessian(1, 2, [0, 1, 2], [0, 1, 5])
    np.testing.assert_allclose(
        hessian, [[34, 24 * np.log(2)], [24 * np.log(2), 24 * np.log(2) ** 2]]
    )
    np.testing.assert_allclose(module.hvp(1, 2, (0, 1), [0, 1, 2], [0, 1, 5]), hessian[1])


@pytest.mark.parametrize("curve", ["x.^h./(k^h + x.^h)", "1 - 1./(1 + (x/k).^h)"])
def test_a_steep_hill_curve_with_a_dose_of_zero(curve):
    module = compiled(f"sum({curve})", "k, h", "x: m nonnegative; k, h: positive")
    arguments = 10.0, 900.0, [0, 10, 1000]
    assert module.loss(*arguments) == pytest.approx(1.5)
    assert module.gradient(*arguments) == pytest.approx((-22.5, 0))
    np.testing.assert_allclose(module.hessian(*arguments), [[2.25, -0.025], [-0.025, 0]], 0, 1e-9)


@pytest.mark.parametrize(
    ("formula", "wrt", "given"),
    [
        ("sum(huber(X*w - y, 1)) + norm(w)^3 + sum(arctan(w).*cos(w))", "w", "X: m x n; y: m"),
        (
            "sum(loggamma(a + y)) + sum(tan(y/9 + b/9).*sin(a*y))",
            "a, b",
            "a: positive; b: scalar; y: m positive",
        ),
        ("logdet(S) + y'*inv(S)*y", "S", "S: n x n positive definite; y: n"),
        ("y'*inv(A + t*I)*x + det(A + diag(x))", "t, x", "A: n x n; t: scalar; x, y: n"),
        ("tr(inv(A)*B) + tr(A'*A*B)", "A", "A, B: n x n"),
        ("sum(logsumexp(X*W)) + sum(Y.*softmax(X*W))", "W", "X: m x n; W: n x k; Y: m x k"),
        (
            "log(w'*exp(x)) + y'*log(softmax(x)) + w'*exp(x)/sum(exp(2*x))",
            "w, x",
            "w: n positive; x, y: n",
        ),
        (
            "sum(i, log(sum(j, p[j]*exp(-norm(X[i] - M[j])^2))))",
            "M, p",
            "X: m x n; M: k x n; p: k positive",
        ),
    ],
)
def test_the_differentiated_graph_equals_the_derived_formulas(formula, wrt, given, monkeypatch):
    monkeypatch.setattr(StableLowering, "_is_stable", lambda *_: False)
    assert_computes(problem(formula, wrt, given).formulas)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_derivative_rule_of_each_function_matches_sympy(name):
    function = FUNCTIONS[name]
    samples = {"k": "2", "a": "7/10", "delta": "1/2", "condition": "1/3", "b": "1/5"}
    values = [samples[each] for each in function.parameters]
    partials = RULES[name].partials(*(ops.make_constant(Fraction(each)) for each in values))
    a, index = sympy.Symbol("a", real=True), function.parameters.index("a")
    call = function.to_sympy(*map(sympy.S, values[:index]), a, *map(sympy.S, values[index + 1 :]))
    expected = float(call.diff(a).subs(a, sympy.S(values[index])))
    (node,) = expand_functions([partials[index]], {})
    dialect = NumPy("np", "", str)

    def emit_code(node):
        return dialect.emit_node(node, [emit_code(arg) for arg in node.args])

    assert eval(emit_code(node).text, vars(special)) == pytest.approx(expected)


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
def test_a_weight_of_zero_masks_an_overflow(target):
    module = compiled("t'*exp(z)", "z", "z: n; t: n", target)
    z, t = np.array([1000.0, 0.0]), np.array([0.0, 2.0])
    assert module.loss(z, t) == 2
    np.testing.assert_array_equal(module.gradient(z, t), [0, 2])
    np.testing.assert_array_equal(module.hessian(z, t), [[0, 0], [0, 2]])
    np.testing.assert_array_equal(module.hvp(z, np.ones(2), t), [0, 2])


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_a_norm_is_finite_where_its_square_is_out_of_range(scale):
    value, gradient = compiled("norm(x)", "x", "x: n").loss_and_gradient(scale * np.array([3, 4]))
    np.testing.assert_allclose([value / scale, *gradient], [5, 0.6, 0.8], 1e-15)


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
def test_saturated_functions_of_different_kinds_keep_their_difference(target):
    module = compiled("sum((tanh(a) - erf(b))./(1 - erf(b)))", "a", "a, b: n", target)
    assert module.loss(np.array([20.0]), np.array([6.0])) == pytest.approx(0.6051667070049147)


def test_loggamma_of_an_exponential_that_underflows():
    module = compiled("loggamma(exp(y))", "y", "y: scalar")
    actual = [module.loss(-800.0), module.gradient(-800.0), module.hessian(-800.0).item()]
    assert actual == [800, -1, 0]
