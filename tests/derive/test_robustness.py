"""Termination, the attribution of errors, and thread safety."""

import decimal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from click.testing import CliRunner

from derive import DeriveError, Problem
from derive.check import evaluate_reference
from derive.cli.app import main
from derive.expr import ShapeError
from derive.expr.errors import ZeroDenominatorError
from derive.parsing import parse, parse_given
from derive.simplify import normal_form, normalize_expression, shorten_expression

POSITIVE_SCALARS = parse_given("a, b, h, k: positive")


def test_hill_curve_compiles():
    given = "x: n positive; y: n; k, h: positive"
    module = Problem("sum((y - x.^h./(k^h + x.^h)).^2)", "k, h", given).compile()
    x, y = np.array([0.5, 1.0, 3.0]), np.array([0.1, 0.4, 0.9])

    def compute_loss(k, h):
        return np.sum((y - x**h / (k**h + x**h)) ** 2)

    step = 1e-30j  # complex-step differentiation
    expected = np.imag([compute_loss(1.5 + step, 2), compute_loss(1.5, 2 + step)]) / step.imag
    np.testing.assert_allclose(module.gradient(k=1.5, h=2.0, x=x, y=y), expected)


def test_symbolic_exponents_cancel():
    assert str(normalize_expression(parse("k^(2*h - 2)/k^(2*(h - 1))", POSITIVE_SCALARS))) == "1"


def test_factoring_terminates_when_a_common_factor_does_not_cancel(monkeypatch):
    monkeypatch.setattr(normal_form, "_distribute_coefficients", iter)
    expr = parse("a*b^(3*h - 3 - 3*(h - 1)) - 2*k*b^(3*h - 3 - 3*(h - 1))", POSITIVE_SCALARS)
    assert evaluate_reference(
        shorten_expression(expr), {"a": 7, "b": 2, "h": 3, "k": 1}
    ) == pytest.approx(5)


def test_thirty_undeclared_terms_compile():
    formula = " + ".join(f"norm(A{index}*w - b{index})^2" for index in range(30))
    data = {f"A{index}": np.ones((index + 1, 2)) for index in range(30)}
    data |= {f"b{index}": np.ones(index + 1) for index in range(30)}
    assert Problem(formula, "w").compile().loss(np.ones(2), **data) == 465


@pytest.mark.parametrize("error", [RecursionError, MemoryError, ShapeError, ZeroDenominatorError])
def test_internal_error_has_exit_status_70(monkeypatch, error):
    def raise_error(context):
        raise error("injected")

    monkeypatch.setattr("derive.calculus.convexity.derive_convexity", raise_error)
    result = CliRunner().invoke(main, ["show", "x^2", "--wrt", "x", "--given", "x: scalar"])
    assert result.exit_code == 70
    assert "internal error in derive" in result.output


def test_division_by_zero_in_the_formula_is_an_input_error():
    with pytest.raises(DeriveError, match="always zero"):
        Problem("1/(x - x)", "x", "x: scalar").hessian()


def get_global_state():
    return (
        mpmath.mp.prec,
        decimal.getcontext().prec,
        np.geterr(),
        list(warnings.filters),
        sys.getrecursionlimit(),
    )


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_thread_switches")
def test_derivations_on_four_threads():
    shared = Problem("sum(erf(t) + sin(t))", "t")

    def derive_results(index):
        problem = Problem(f"sum(sin({index}*t) + loggamma(t))", "t", "t: n positive")
        value = evaluate_reference(problem.objective.formula, {"t": [index / 7]})
        return value, str(problem.hessian().result), shared.code()

    derive_results(7)  # lazy imports may add warning filters
    shared = Problem("sum(erf(t) + cos(t))", "t")
    state = get_global_state()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(derive_results, range(2, 6)))
    assert get_global_state() == state
    assert results == list(map(derive_results, range(2, 6)))


@pytest.mark.usefixtures("frequent_thread_switches")
def test_parsing_and_evaluation_on_four_threads():
    texts = [f"sin({index}*a + b) + erf(a/{index})" for index in range(1, 60)]

    def parse_and_evaluate(digits):
        exprs = [parse(text, POSITIVE_SCALARS) for text in texts]
        return exprs, [
            evaluate_reference(expr, {"a": digits, "b": 1}, max_digits=digits) for expr in exprs
        ]

    state = get_global_state()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(parse_and_evaluate, (30, 40, 50, 60)))
    assert get_global_state() == state
    assert results == list(map(parse_and_evaluate, (30, 40, 50, 60)))


def test_markdown_uses_no_macro_that_github_rejects():
    markdown = Problem.load("logistic").document().markdown()
    assert r"\operatorname" not in markdown
    assert r"\mathop{\mathrm{diag}}" in markdown
