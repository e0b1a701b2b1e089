"""Checks an edited module against a fresh build, on large and extreme inputs."""

import math
from collections.abc import Iterator, Sequence
from types import ModuleType

import numpy as np

from derive.check import UndefinedValueError
from derive.check.facts import (
    is_scalable,
)
from derive.check.float_sampler import Values, choose_sizes, draw_values, resolve_shape
from derive.expr import Index, Objective
from derive.verify.functions import (
    QUANTITIES,
    Caller,
    Measurement,
    Quantity,
    Sample,
    compare_with_reference,
    concatenate_parts,
    make_failure,
    measure_sensitivity,
)
from derive.verify.modules import SMALL_ENTRY_COUNT, count_entries
from derive.verify.reference import ReferenceEvaluator
from numeric.testing import CheckFailed

__tracebackhide__ = True

FUNCTIONS = ("loss", "gradient", "loss_and_gradient", "hessian", "hvp", "solve")
LARGE_ROW_COUNT = 20_011


def check_against_rebuild(
    objective: Objective,
    module: ModuleType,
    rebuilt: ModuleType,
    quantities: Sequence[Quantity] = QUANTITIES,
) -> None:
    """Fail where `rebuilt` is right and `module` is not, as when a guard on overflow is removed."""
    if missing := [f for f in FUNCTIONS if hasattr(rebuilt, f) and not hasattr(module, f)]:
        raise CheckFailed(f"The module lacks {' and '.join(missing)}.")
    reference, rng = ReferenceEvaluator(objective), np.random.default_rng(0)
    edited, fresh = Caller(module, reference), Caller(rebuilt, reference)
    with np.errstate(all="ignore"):
        for values in _generate_extreme_samples(objective, rng):
            sample = Sample(reference, values, rng)
            for quantity in quantities:
                _compare_quantity(edited, fresh, quantity, sample)
            if hasattr(rebuilt, "solve"):
                _compare_solve(edited, fresh, values)
        _compare_on_long_data(edited, fresh, quantities, rng)


def _generate_extreme_samples(objective: Objective, rng: np.random.Generator) -> Iterator[Values]:
    symbols = objective.scope.symbols
    default_sizes = choose_sizes(objective, 3, 8)
    for scale in (0.0, 1e-8, 1e-3, 30.0, 1e3, 1e8):
        for scaled in (objective.variables, objective.data):
            values = draw_values(symbols, default_sizes, rng)
            yield values | {s: scale * values[s] for s in scaled if is_scalable(s)}
    if count_entries(objective) <= SMALL_ENTRY_COUNT:
        reversed_sizes = dict(zip(default_sizes, reversed(default_sizes.values()), strict=True))
        for sizes in (
            dict.fromkeys(default_sizes, 1),
            reversed_sizes,
            choose_sizes(objective, 12, 300),
        ):
            yield draw_values(symbols, sizes, rng)


def _compare_on_long_data(
    edited: Caller, fresh: Caller, quantities: Sequence[Quantity], rng: np.random.Generator
) -> None:
    """Use enough rows for several blocks. High precision is too slow, but nothing saturates."""
    objective = fresh.reference.objective
    symbols, sizes = objective.scope.symbols, choose_sizes(objective, 3, 8)
    long_sizes = sizes | dict.fromkeys(list(sizes)[-1:], LARGE_ROW_COUNT)
    shapes = {symbol: resolve_shape(symbol, long_sizes) for symbol in symbols}
    if any(math.prod(shape) > 20 * LARGE_ROW_COUNT for shape in shapes.values()):
        return
    has_long_variable = any(LARGE_ROW_COUNT in shapes[variable] for variable in objective.variables)
    if has_long_variable or _has_large_square(objective):
        return
    sample = Sample(fresh.reference, draw_values(symbols, long_sizes, rng), rng)
    for quantity in quantities:
        if (expected := _measure_quantity(fresh, quantity, sample)) is not None:
            value = quantity.measure(edited, sample, sample.values).value
            if not abs(value - expected.value) <= 1e-6 * expected.magnitude + 1e-9:
                raise make_failure(
                    f"{quantity.function} gives {quantity.description} {value:.12g}, "
                    f"but a fresh build gives {expected.value:.12g}.",
                    sample.values,
                )


def _has_large_square(objective: Objective) -> bool:
    """Return True if the formula contains a square matrix of the longest size, such as X*X'."""
    longest = list(choose_sizes(objective, 3, 8))[-1:]
    return any(
        [*node.shape, *(i.size for i in node.free_indices if isinstance(i, Index))].count(size) > 1
        for size in longest
        for node in objective.formula.walk()
    )


def _measure_quantity(fresh: Caller, quantity: Quantity, sample: Sample) -> Measurement | None:
    """Return None if `fresh` lacks the function, or its result is dominated by rounding error."""
    try:
        measurement = quantity.measure(fresh, sample, sample.values)
        sensitivity = measure_sensitivity(fresh, quantity, sample)
    except CheckFailed:
        return None
    return (
        measurement
        if np.isfinite(measurement.value) and sensitivity <= 1e-6 * measurement.magnitude
        else None
    )


def _compare_quantity(edited: Caller, fresh: Caller, quantity: Quantity, sample: Sample) -> None:
    if (expected := _measure_quantity(fresh, quantity, sample)) is None:
        return
    value = quantity.measure(edited, sample, sample.values).value
    if abs(value - expected.value) <= 1e-9 * expected.magnitude:
        return
    if not np.isfinite(value):
        raise make_failure(f"{quantity.function} is not finite, though it can be.", sample.values)
    try:
        compare_with_reference(fresh, quantity, sample)
    except (CheckFailed, UndefinedValueError):  # on a kink, or beyond the accuracy of float64
        return
    compare_with_reference(edited, quantity, sample)


def _compare_solve(edited: Caller, fresh: Caller, values: Values) -> None:
    """Ill-conditioned data may have many good answers, so a different one is compared by loss."""
    objective = fresh.reference.objective
    try:
        expected = fresh.split_result("solve", fresh.call_function("solve", values), values)
    except CheckFailed:
        return
    if not np.isfinite(concatenate_parts(expected)).all():
        return
    answer = edited.split_result("solve", edited.call_function("solve", values), values)
    if not np.isfinite(concatenate_parts(answer)).all():
        raise make_failure("solve is not finite, though it can be.", values)
    if np.allclose(concatenate_parts(answer), concatenate_parts(expected), rtol=1e-6, atol=0):
        return
    points = [expected, answer, [1.001 * part for part in expected]]
    try:
        best, actual, perturbed = (
            fresh.reference.evaluate_loss(
                values | dict(zip(objective.variables, point, strict=True))
            )
            for point in points
        )
    except UndefinedValueError:
        return
    excess = best - actual if objective.sense == "maximize" else actual - best
    if excess > abs(perturbed - best) + 1e-12 * abs(best):
        raise make_failure(f"solve reaches {actual:.12g}, where {best:.12g} is possible.", values)
