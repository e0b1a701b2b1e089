"""Compares generated modules with the high-precision evaluator."""

from functools import cache

import numpy as np
from hypothesis import assume

import derive
from derive.calculus.context import Context
from derive.check import EmptyDomainError, UndefinedValueError, evaluate_reference, sample_values
from derive.codegen import generate, load_module
from derive.expr import Formulas, make_zeros


@cache
def problem(formula, wrt, given=""):
    return derive.Problem(formula, wrt, given)


@cache
def compiled(formula, wrt, given="", target="numpy"):
    return problem(formula, wrt, given).compile(target)


def derived(objective):
    context = Context(objective)
    parts = context.gradients, context.directions, context.hessian_products
    return Formulas(objective, context.formula, *parts, context.hessian_blocks)


def as_written(objective):
    """The formula with nothing derived or recognised, so that every node reaches the compiler."""
    zeros = tuple(make_zeros(variable.shape) for variable in objective.variables)
    directions = Context(objective).directions
    return Formulas(objective, objective.formula, zeros, directions, zeros, None)


def sample(formulas, sizes=None):
    """Values by name for the symbols, the directions and the sizes."""
    objective = formulas.objective
    values = sample_values(objective, sizes, seed=1)
    for symbol in objective.scope.symbols:
        lengths = zip(symbol.axes, np.shape(values[symbol.name]), strict=True)
        values |= {axis: length for axis, length in lengths if isinstance(axis, str)}
    for direction, variable in zip(formulas.directions, objective.variables, strict=True):
        values[direction.name] = np.cos(3 * values[variable.name])
    return values


def results(module, formulas, values, convert=lambda value: value, only=None):
    """Pairs of what a function returned and the formula that it should be the value of."""
    objective, count = formulas.objective, len(formulas.directions)
    variables, directions, data = (
        [convert(values[symbol.name]) for symbol in symbols]
        for symbols in (objective.variables, formulas.directions, objective.data)
    )

    def each(result):
        return result if count > 1 else [result]

    value, gradients = module.loss_and_gradient(*variables, *data)
    yield value, formulas.loss
    yield from zip(each(gradients), formulas.gradients, strict=True)
    if only == "loss_and_gradient":
        return
    yield module.loss(*variables, *data), formulas.loss
    yield from zip(each(module.gradient(*variables, *data)), formulas.gradients, strict=True)
    products = module.hvp(*variables, tuple(directions) if count > 1 else directions[0], *data)
    yield from zip(each(products), formulas.hessian_products, strict=True)
    if formulas.hessian:
        hessian = module.hessian(*variables, *data)
        ends = np.cumsum([0, *(np.size(values[each.name]) for each in objective.variables)])
        assert hessian.shape == (ends[-1], ends[-1])
        for i, row in enumerate(formulas.hessian):
            for j, block in enumerate(row):
                yield hessian[ends[i] : ends[i + 1], ends[j] : ends[j + 1]], block


def assert_computes(formulas, target="numpy", sizes=None, values=None, **options):
    values = values or sample(formulas, sizes)
    before = {name: np.copy(value) for name, value in values.items()}
    module = load_module(generate(formulas, target))
    for result, formula in results(module, formulas, values, **options):
        expected = np.asarray(evaluate_reference(formula, values))
        assert np.squeeze(np.asarray(result)).shape == expected.squeeze().shape
        tolerance = 1e-9 * (1 + np.abs(expected).max())
        np.testing.assert_allclose(
            np.reshape(np.asarray(result), expected.shape), expected, 0, tolerance
        )
    for name, value in values.items():
        np.testing.assert_array_equal(value, before[name])


def well_conditioned(formulas):
    """A sample at which floats can follow a random formula; any other formula is rejected."""
    try:
        values = sample(formulas)
        perturbed = {k: v if isinstance(v, int) else v * (1 + 1e-13) for k, v in values.items()}
        for formula in (formulas.loss, *formulas.gradients, *formulas.hessian_products):
            for node in formula.walk():
                if node.args and not node.free_indices:
                    assume(np.abs(evaluate_reference(node, values)).max() < 1e4)
            assume(
                np.allclose(
                    evaluate_reference(formula, values),
                    evaluate_reference(formula, perturbed),
                    1e-10,
                    1e-10,
                )
            )
    except (EmptyDomainError, UndefinedValueError):
        assume(False)
    return values
