"""Checks a module's constraint functions and Jacobians against the high-precision evaluator."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from derive.check import UndefinedValueError, evaluate_reference, sample_values
from derive.check.float_sampler import (
    Values,
    choose_sizes,
    draw_random_direction,
    draw_values,
    infer_sizes,
    perturb_values,
)
from derive.codegen.constraints import ConstraintGroup
from derive.expr import Expr, Hadamard, Mul, Symbol
from derive.ops.reductions import Sum
from derive.verify.functions import RTOL, Caller, concatenate_parts, make_failure, require_shape
from derive.verify.reference import DIGITS, ReferenceEvaluator
from numeric.testing import Inconclusive

__tracebackhide__ = True


def check_constraint_values(caller: Caller, group: ConstraintGroup, seed: int) -> None:
    name = group.names[0]
    for values, parts in _generate_samples(caller, group, seed):
        expected = concatenate_parts(parts)
        actual = require_shape(name, caller.call_function(name, values), expected.shape, values)
        errors = np.abs(actual - expected)
        if not (errors <= RTOL * (np.abs(expected) + 1e-2 * _get_magnitude(values))).all():
            row = int(errors.argmax())
            raise make_failure(
                f"Entry {row} of {name} is {actual[row]:.15g}, but in high precision the "
                f"constraint gives {expected[row]:.15g}.",
                values,
            )


def check_constraint_jacobian(caller: Caller, group: ConstraintGroup, seed: int) -> None:
    """Compare weights @ jacobian @ direction for each constraint, with random vectors."""
    name, objective, rng = group.names[1], caller.reference.objective, np.random.default_rng(seed)
    for values, parts in _generate_samples(caller, group, seed):
        direction = {
            v: draw_random_direction(v, np.shape(values[v]), rng) for v in objective.variables
        }
        flat, ends = concatenate_parts(direction.values()), np.cumsum([*map(np.size, parts)])
        result = caller.call_function(name, values)
        jacobian = require_shape(name, result, (int(ends[-1]), len(flat)), values)
        blocks = np.split(jacobian, ends[:-1])
        for residual, part, block in zip(group.residuals, parts, blocks, strict=True):
            symbol, weighted = _build_weighted_sum(residual)
            weights = draw_random_direction(symbol, np.shape(part), rng)
            reference = ReferenceEvaluator(replace(objective, formula=weighted))
            expected = reference.evaluate_derivative(values | {symbol: weights}, direction)
            terms = np.ravel(weights)[:, None] * block * flat
            if not abs(terms.sum() - expected) <= RTOL * np.abs(terms).sum() + 1e-14:
                raise make_failure(
                    f"{name} gives a directional derivative of {terms.sum():.15g} for "
                    f"`{residual}`, but in high precision it is {expected:.15g}.",
                    values,
                )


def _build_weighted_sum(residual: Expr) -> tuple[Symbol, Expr]:
    rows, columns = residual.shape
    axes = (rows, columns) if columns != 1 else (rows,) if rows != 1 else ()
    symbol = Symbol("constraint weights", axes, frozenset())
    return symbol, Sum(Hadamard(symbol, residual)) if axes else Mul(symbol, residual)


def _generate_samples(
    caller: Caller, group: ConstraintGroup, seed: int
) -> Iterator[tuple[Values, list[np.ndarray]]]:
    """Yield values in the domain, each with the reference value of each residual."""
    objective, rng = caller.reference.objective, np.random.default_rng(seed)
    symbols = objective.scope.symbols
    sampled = sample_values(objective, seed=2 * seed, domain=group.residuals)
    candidates = [{symbol: sampled[symbol.name] for symbol in symbols}]
    for small, large in [(2, 5), (3, 8), (4, 6)]:
        values = draw_values(symbols, choose_sizes(objective, small, large), rng, spread=2.0)
        if all(np.all(values[variable]) for variable in objective.variables):
            candidates.append(perturb_values(values, rng, 1e-3))  # short decimals may be on a kink
    sample_count = 0
    for values in candidates:
        # On the simplex, a function that returns 0 for the sum's residual would pass.
        values |= {v: 1.25 * values[v] for v in objective.variables if "simplex" in v.facts}
        named = {symbol.name: value for symbol, value in values.items()} | infer_sizes(values)
        try:
            parts = [evaluate_reference(r, named, max_digits=DIGITS) for r in group.residuals]
        except UndefinedValueError:
            continue
        if np.abs(concatenate_parts(parts)).max() < 1e100:
            sample_count += 1
            yield values, parts
    if not sample_count:
        raise Inconclusive("No point was found at which the constraints are finite.")


def _get_magnitude(values: Values) -> float:
    return float(np.abs(concatenate_parts(values.values())).max())
