"""Inputs that test stability: large arguments of saturating functions, and zeros in the data."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from derive.check import UndefinedValueError
from derive.check.conditions import collect_saturation_limits
from derive.check.facts import (
    has_zero_boundary,
    is_negatable,
    is_scalable,
)
from derive.check.float_sampler import Values
from derive.expr import Expr, Objective, Symbol
from derive.verify.stability_reference import evaluate_entries

MAX_ARGUMENT = 1000
# Just beyond the arguments at which float64 absorbs erfc(a), exp(-2a) and exp(-a) in a sum, and
# at which erfc(a), exp(3a), exp(2a) and exp(a) leave its range.
_ARGUMENT_MAGNITUDES = (MAX_ARGUMENT, 7, 400, 20, 760, 45, 260, 30)
_MAX_LOG2_FACTOR = 14
_BISECTION_STEPS = 8

Transform = Callable[[float], Values]


def collect_saturating_arguments(formula: Expr) -> dict[Expr, float]:
    """The argument of each exponential, sigmoid, hyperbolic function and erf, with the magnitude
    at which it saturates. The argument of a power a^b is b*log(abs(a))."""
    limits: dict[Expr, float] = {}
    for argument, limit in collect_saturation_limits(formula):
        limits[argument] = min(limit, limits.get(argument, math.inf))
    return limits


def find_extreme_entry(argument: Expr, values: Values) -> float:
    """The entry of largest magnitude, with its sign; 0 where `argument` is undefined."""
    return _find_extreme_entries([argument], values)[0]


def _find_extreme_entries(arguments: list[Expr], values: Values) -> list[float]:
    try:
        arrays = evaluate_entries(arguments, values)
    except UndefinedValueError:  # such as b*log(abs(a)) at a = 0
        return [0.0] if len(arguments) == 1 else [find_extreme_entry(a, values) for a in arguments]
    return [float(entries[np.abs(entries).argmax()]) for entries in arrays]


def measure_arguments(formula: Expr, values: Values) -> float:
    """The largest magnitude among the arguments of saturating functions."""
    extremes = _find_extreme_entries(list(collect_saturating_arguments(formula)), values)
    return max(map(abs, extremes), default=0.0)


def is_saturated(formula: Expr, values: Values) -> bool:
    limits = collect_saturating_arguments(formula)
    return any(abs(find_extreme_entry(a, values)) > limit for a, limit in limits.items())


def generate_zero_inputs(objective: Objective, values: Values) -> Iterator[Values]:
    """`values` with a first entry of 0 in each nonnegative datum, and then in all of them."""
    zeroed = {}
    for symbol in objective.data:
        if has_zero_boundary(symbol):
            entries = np.array(values[symbol])
            entries.flat[0] = 0.0
            zeroed[symbol] = entries if symbol.axes else 0.0
            yield values | {symbol: zeroed[symbol]}
    if len(zeroed) > 1:
        yield values | zeroed


def generate_saturated_inputs(
    objective: Objective, starts: Sequence[Values], count: int, rng: np.random.Generator
) -> Iterator[Values]:
    """Up to `count` inputs, each of them one of `starts` with some symbols scaled or shifted."""
    formula = objective.formula
    arguments = collect_saturating_arguments(formula)
    symbols = [
        symbol
        for symbol in objective.scope.symbols
        if is_scalable(symbol) and any(symbol in each.symbols for each in arguments)
    ]
    if not symbols:
        return
    variables = [symbol for symbol in symbols if symbol in objective.variables] or symbols
    for index, magnitude in zip(range(count // 2), cycle(_ARGUMENT_MAGNITUDES)):
        start = starts[int(rng.integers(len(starts)))]
        # Variables first: every magnitude is reached through them before the data are changed.
        candidates = variables if index < len(_ARGUMENT_MAGNITUDES) else symbols
        selected = [s for s in candidates if rng.random() < 0.5]
        selected = selected or [candidates[rng.integers(len(candidates))]]
        is_shift = rng.random() < 0.3
        for sign in (1, -1):
            transform = partial(_transform_values, start, selected, sign, is_shift)
            if values := _bisect_factor(formula, transform, magnitude):
                yield values


def _transform_values(
    start: Values, symbols: list[Symbol], sign: int, is_shift: bool, factor: float
) -> Values:
    """Preserves the declared facts: for a positive symbol, `sign` = -1 divides by `factor`."""
    values = dict(start)
    for symbol in symbols:
        if not is_negatable(symbol):
            values[symbol] = start[symbol] * factor**sign
        elif is_shift:  # large entries with small differences
            values[symbol] = start[symbol] + sign * (factor - 1)
        else:
            values[symbol] = start[symbol] * sign * factor
    return values


def _bisect_factor(formula: Expr, transform: Transform, magnitude: float) -> Values | None:
    """The values at about the largest factor that keeps all arguments within `magnitude`."""
    low, high, result = 0.0, float(_MAX_LOG2_FACTOR), None
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        values = transform(2**middle)
        if measure_arguments(formula, values) <= magnitude:
            low, result = middle, values
        else:
            high = middle
    return result
