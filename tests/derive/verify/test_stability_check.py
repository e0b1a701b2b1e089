"""The stability check itself: its reference values, what it detects and what it accepts."""

from types import SimpleNamespace

import mpmath
import numpy as np
import pytest

from derive import Problem
from derive.verify.modules import ModuleTests
from derive.verify.stability import STABILITY_CLAIM
from derive.verify.stability_reference import ReferenceValues
from derive.verify.stability_samples import generate_saturated_inputs, measure_arguments
from numeric.testing import CheckFailed


def check_with_replacements(problem, **functions):
    module = SimpleNamespace(**vars(problem.compile()) | functions)
    problem.properties(module)[STABILITY_CLAIM]()


@pytest.mark.parametrize("x", [-1000.0, -300.0, -57.6, -10.6, -8.2, 0.3, 20.0, 115.0, 1000.0])
@pytest.mark.parametrize(
    ("formula", "stable_form"),
    [
        ("log(1 + erf(x))", lambda x: mpmath.log(mpmath.erfc(-x))),
        ("log(1 - erf(x)^2)", lambda x: mpmath.log(mpmath.erfc(x) * mpmath.erfc(-x))),
        ("exp(x^2)*(1 - erf(abs(x)))", lambda x: mpmath.exp(x**2) * mpmath.erfc(abs(x))),
        ("log(1 - tanh(x)^2)", lambda x: -2 * mpmath.log(mpmath.cosh(x))),
        ("log(cosh(x) - sinh(x))", lambda x: -x),
        ("log(softplus(x))", lambda x: mpmath.log(mpmath.log1p(mpmath.exp(x)))),
        ("log(1 - exp(-sigmoid(x)))", lambda x: mpmath.log(-mpmath.expm1(-mpmath.sigmoid(x)))),
        (
            "log(1 - sqrt(sigmoid(x)))",
            lambda x: mpmath.log(-mpmath.expm1(-mpmath.log1p(mpmath.exp(-x)) / 2)),
        ),
    ],
)
def test_reference_values_survive_cancellation(formula, stable_form, x):
    objective = Problem(formula, "x", "x: scalar").objective
    (variable,) = objective.variables
    reference = ReferenceValues(objective, {variable: x}, {variable: 2.0}, {variable: -1.0})
    with mpmath.workdps(40):
        loss, derivative, second_derivative = map(
            float, mpmath.diffs(stable_form, mpmath.mpf(x), 2)
        )
    actual = [reference.loss, reference.derivative, reference.second_derivative]
    assert actual == pytest.approx(
        [loss, 2 * derivative, -2 * second_derivative], rel=1e-12, abs=1e-18
    )


def test_inputs_span_the_range_and_respect_declarations():
    problem = Problem("sum(t.*exp(-X*w/s))", "w, s", "X: m x n; w: n; s: positive; t: m binary")
    objective = problem.objective
    starts = [sample.values for sample in ModuleTests(objective, None, 0).samples]
    inputs = list(generate_saturated_inputs(objective, starts, 28, np.random.default_rng(0)))
    magnitudes = [measure_arguments(objective.formula, values) for values in inputs]
    assert all(np.histogram(magnitudes, [5, 19, 37, 355, 746, 900, 1000])[0])
    assert max(magnitudes) <= 1000
    for values in inputs:
        named = {symbol.name: value for symbol, value in values.items()}
        assert named["s"] > 0
        assert set(named["t"]) <= {0, 1}


def test_a_hessian_that_squares_its_denominator_fails():
    problem = Problem("log(sum(exp(x*w)))", "w", "x: m; w: scalar")

    def compute_hessian(w, x):
        weights = np.exp(x * w)
        return weights @ x**2 / weights.sum() - (weights @ x) ** 2 / weights.sum() ** 2

    check_with_replacements(problem)
    with pytest.raises(CheckFailed, match=r"where x\*w reaches .*\nhessian gives"):
        check_with_replacements(problem, hessian=compute_hessian)


def test_an_error_in_the_seventh_digit_beyond_500_fails():
    problem = Problem("softplus(x)", "x", "x: scalar")
    with pytest.raises(CheckFailed, match=r"where x reaches 7\d\d\.?\d* to 9\d\d"):
        check_with_replacements(problem, loss=lambda x: np.logaddexp(0, x) * (1 + 1e-7 * (x > 500)))


def test_a_nan_at_a_zero_of_the_data_fails():
    problem = Problem("sum(x.^b)", "b", "x: n nonnegative; b: positive")
    with pytest.raises(CheckFailed, match="where x has an entry of 0"):
        check_with_replacements(problem, gradient=lambda b, x: x**b @ np.log(x))


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("sin(sqrt(1 + softplus(x)^12))", "x: scalar"),  # ill-conditioned
        ("exp(x)", "x: scalar"),  # overflows and underflows
        ("norm1(softmax(y*x))", "x: scalar; y: n"),  # its derivatives are identically 0
        ("sum(abs(y*x))", "x: scalar; y: n nonnegative"),  # a kink at y = 0
    ],
)
def test_unavoidable_errors_are_accepted(formula, given):
    check_with_replacements(Problem(formula, "x", given))
