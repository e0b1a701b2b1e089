"""Takes every registered operation and entrywise function through every pass."""

from functools import cache

import numpy as np
import pytest

import derive
from derive.check import Checker, evaluate_reference, sample_values
from derive.expr import Apply, Objective, Scope, make_symbol
from derive.notation import parse
from derive.ops import FUNCTIONS, OPERATIONS, MissingPropertyError, Operation, operation
from derive.printing import format_latex, format_unicode


def describe_operation(cls):
    """Return the call, and the declaration of its operand A."""
    is_square = cls.operand == "n x n"
    return f"{cls.spelling}(A)", f"A: {cls.operand}" + " positive definite" * is_square


def describe_function(function):
    arguments = {"a": "A", "k": "2", "condition": "A > 0"}
    call = ", ".join(arguments.get(name, "1/2") for name in function.parameters)
    return f"{function.name}({call})", "A: n" + " positive" * bool(function.domain)


CALLS = {
    **{cls.__name__: describe_operation(cls) for cls in OPERATIONS},
    **{name: describe_function(function) for name, function in FUNCTIONS.items()},
}
each_name = pytest.mark.parametrize("name", CALLS)


@cache
def make_problem(name):
    call, given = CALLS[name]
    # The cube keeps the second derivative of a linear operation from being constant.
    return derive.Problem(f"sum(({call} - c).^3) + sum(A.^2)", "A", f"{given}; c: scalar")


def assert_module_agrees(problem, module):
    """Compare the module with the checker's values of the checked derivations."""
    values = sample_values(problem.objective, None, seed=1)
    for symbol in problem.objective.scope.symbols:
        values |= dict(zip(symbol.axes, np.shape(values[symbol.name]), strict=True))
    variables = [values[name] for name in module.VARIABLES]
    data = [values[name] for name in module.DATA]
    product = problem.hvp().result
    directions = [np.cos(3 * variable) for variable in variables]
    values |= {each.name: directions[0] for each in product.symbols if each.name not in values}
    loss, gradient = module.loss_and_gradient(*variables, *data)
    for actual, formula in [
        (loss, problem.objective.formula),
        (gradient, problem.gradient().result),
        (module.hvp(*variables, *directions, *data), product),
    ]:
        expected = np.reshape(evaluate_reference(formula, values), np.shape(actual))
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9 * np.abs(expected).max())


@each_name
def test_a_call_parses_to_its_definition_and_prints(name):
    scope = make_problem(name).objective.scope
    node = parse(CALLS[name][0], scope)
    assert (node.function if isinstance(node, Apply) else type(node).__name__) == name
    assert parse(str(node), scope) is node
    assert "A" in format_latex(node) and "A" in format_unicode(node)
    assert "A" in str(node.to_sympy())


@each_name
def test_every_derivation_is_checked(name):
    problem = make_problem(name)
    for derivation in problem.gradient(), problem.hessian(), problem.partial():
        assert derivation.steps
        assert all(step.evidence.error <= step.evidence.tolerance for step in derivation.steps)


@each_name
def test_convexity_follows_the_stated_curvature(name):
    call, given = CALLS[name]
    node = parse(call, make_problem(name).objective.scope)
    definition = FUNCTIONS[name] if isinstance(node, Apply) else node
    verdict = derive.Problem(f"sum({call})", "A", given).convexity().result
    if node.is_linear or definition.curvature == {0, 1}:
        assert verdict.holds
    elif definition.curvature == {-1, 0}:
        assert verdict.holds is False
    else:
        assert verdict.holds is not None


@each_name
@pytest.mark.parametrize("target", ["numpy", "array-api"])
def test_generated_code_agrees_with_the_checker(name, target):
    problem = make_problem(name)
    assert_module_agrees(problem, problem.compile(target))


@pytest.mark.parametrize("name", [cls.__name__ for cls in OPERATIONS])
def test_an_operation_runs_on_the_numba_target(name):
    problem = make_problem(name)
    assert_module_agrees(problem, problem.compile("numba"))


def test_all_functions_run_on_the_numba_target():
    """They share one formula, because each kernel takes seconds to compile."""
    calls = (describe_function(function)[0] for function in FUNCTIONS.values())
    terms = " + ".join(call.replace("A", "X*w") for call in calls)
    problem = derive.Problem(f"sum({terms})", "w", "X: m x n positive; w: n positive")
    values = sample_values(problem.objective, None, seed=1)
    loss, gradient = problem.compile("numba").loss_and_gradient(values["w"], values["X"])
    for actual, formula in (loss, problem.objective.formula), (gradient, problem.gradient().result):
        np.testing.assert_allclose(actual, np.squeeze(evaluate_reference(formula, values)), 1e-9)


def test_a_missing_property_is_named_with_its_operation(monkeypatch):
    monkeypatch.setattr(operation, "OPERATIONS", [])

    class Incomplete(Operation):
        spelling = "incomplete"

    variable = make_symbol("x")
    node = Incomplete(make_symbol("v", "n"))
    with pytest.raises(MissingPropertyError, match="incomplete does not define its SymPy form"):
        node.to_sympy()
    objective = Objective(Scope((variable, node.arg)), (variable,), variable)
    with pytest.raises(MissingPropertyError, match="incomplete does not define its"):
        Checker.from_objective(objective).check_equal(node, node.arg)
