"""Rescaled data that put the optimum on the branches that random data near 1 do not reach."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from derive.analysis.facts import is_nonnegative
from derive.check import UndefinedValueError, evaluate_reference
from derive.check.conditions import collect_branch_conditions
from derive.check.facts import (
    is_count,
    is_negatable,
    is_scalable,
)
from derive.check.float_sampler import Values, infer_sizes
from derive.expr import Expr, Neg, Symbol
from derive.verify.bound_objective import NEARBY, Descent

_SCALE_STEP = 4.0
_MAX_STEPS = 40
_MAX_DESCENTS = 4
_MAX_STALLED_STEPS = 24  # while the optimum stays on a kink
_MAX_ROWS = 40  # of the instances to rescale
_BASE_COUNT = 2
_BISECTION_STEPS = 10


class _Margin(NamedTuple):
    """A branch condition at an optimum, against its variation over nearby points."""

    maximum: float
    is_reached: bool  # an entry is positive by more than its variation
    is_on_kink: bool  # an entry is within its variation of 0


def find_branch_instances(instances: Sequence[Descent], symbols: Sequence[Symbol]) -> list[Descent]:
    """Return more instances, so that each branch is active at an optimum. Only `symbols` vary."""
    formula = instances[0].bound_objective.objective.formula
    conditions = [
        condition for condition in collect_branch_conditions(formula) if condition.symbols
    ]
    margins = conditions + [
        Neg(condition) for condition in conditions if not is_nonnegative(condition)
    ]
    # Several rows let one instance lie on several branches at once.
    bases = sorted(instances, key=lambda each: abs(_count_rows(each) - _MAX_ROWS))[:_BASE_COUNT]
    search, found = _BranchSearch(), list[Descent]()
    for margin in margins:
        if not any(_measure_margin(each, margin).is_reached for each in (*found, *instances)):
            attempts = (
                search.scale_until_reached(base, group, sign, step, margin)
                for base in bases
                for sign in (1, -1)
                for group in _list_groups(symbols, sign)
                for step in (_SCALE_STEP, 1 / _SCALE_STEP)
            )
            found += next(filter(None, attempts), [])
    return list({id(each): each for each in found}.values())


def _count_rows(instance: Descent) -> int:
    return max(infer_sizes(instance.bound_objective.data).values(), default=0)


def _list_groups(symbols: Sequence[Symbol], sign: int) -> list[tuple[Symbol, ...]]:
    """Return the sets of symbols to scale together; vectors first, to keep the conditioning."""
    scalable = [
        s for s in symbols if is_negatable(s) or (sign > 0 and (is_scalable(s) or is_count(s)))
    ]
    vectors = tuple(symbol for symbol in scalable if len(symbol.axes) == 1)
    arrays = tuple(symbol for symbol in scalable if symbol.axes)
    singles = [(symbol,) for symbol in sorted(scalable, key=lambda s: len(s.axes) != 1)]
    groups = [*singles[: len(vectors)], vectors, arrays, *singles[len(vectors) :]]
    return [group for group in dict.fromkeys(groups) if group]


class _BranchSearch:
    """Caches each rescaled instance, since several margins search the same ones."""

    def __init__(self) -> None:
        self._rescaled: dict[tuple[int, tuple[Symbol, ...], float], Descent] = {}

    def scale_until_reached(
        self, base: Descent, group: tuple[Symbol, ...], sign: int, step: float, margin: Expr
    ) -> list[Descent]:
        """Return instances with `margin` > 0 at the optimum, and others near its kink."""
        instances = self._generate_scaled(base, group, sign, step)
        on_kink: list[Descent] = []
        values: list[float] = []
        for exponent, instance in enumerate(instances):
            value, is_reached, is_on_kink = _measure_margin(instance, margin)
            if is_reached:
                factors = sign * step ** (exponent - 2), sign * step**exponent
                near_kink = _bisect_factor(base, group, factors, instance, margin)
                return [instance, next(instances, instance), *on_kink[-1:], *near_kink]
            if is_on_kink:
                on_kink.append(instance)
                if len(on_kink) > _MAX_STALLED_STEPS:
                    break
                continue
            values.append(value)
            if not _can_reach_zero(values):
                break
        return []

    def _generate_scaled(
        self, base: Descent, group: tuple[Symbol, ...], sign: int, step: float
    ) -> Iterator[Descent]:
        """Yield instances on a geometric sequence of scales, each started from the last optimum."""
        previous = base
        for exponent in range(_MAX_STEPS):
            factor = sign * step**exponent
            key = id(base), group, factor
            if key not in self._rescaled:
                self._rescaled[key] = _rescale_instance(base, group, factor, previous.end)
            previous = self._rescaled[key]
            if not previous.found_optimum:
                return
            yield previous


def _evaluate_margin(margin: Expr, values: Values) -> np.ndarray:
    named = {symbol.name: value for symbol, value in values.items()}
    return np.asarray(evaluate_reference(margin, named | infer_sizes(values), max_digits=40))


def _can_reach_zero(values: list[float]) -> bool:
    """Return False if the negative `values` decrease, or converge geometrically below zero."""
    increments = np.diff(values[-3:])
    if not (increments > 0).all():
        return False
    return (
        len(increments) < 2 or increments[1] > increments[0] / 2 or values[-1] + increments[1] > 0
    )


def _rescale_instance(
    base: Descent, group: tuple[Symbol, ...], factor: float, start: Values
) -> Descent:
    if factor == 1:
        return base
    data = {
        symbol: _scale_value(symbol, value, factor) if symbol in group else value
        for symbol, value in base.bound_objective.data.items()
    }
    # An optimum that leaves a kink can be orders of magnitude from `start`, and looks divergent.
    for _ in range(_MAX_DESCENTS):
        magnitude = max(1.0, *(float(np.abs(value).max()) for value in start.values()))
        bound_objective = replace(base.bound_objective, data=data, magnitude=magnitude)
        # A start on a kink or on a bound would stop the search at once.
        descent = bound_objective.minimize_from(bound_objective.perturb_point(start, NEARBY))
        if descent.found_optimum:
            break
        start = descent.end
    return descent


def _scale_value(symbol: Symbol, value: Any, factor: float) -> Any:
    return np.ceil(value * factor) if is_count(symbol) else value * factor


def _bisect_factor(
    base: Descent,
    group: tuple[Symbol, ...],
    factors: tuple[float, float],
    instance: Descent,
    margin: Expr,
) -> Iterator[Descent]:
    """Yield instances whose optima approach the kink, to sample a narrow branch next to it."""
    outside, inside = factors
    for _ in range(_BISECTION_STEPS):
        middle = (outside + inside) / 2
        instance = _rescale_instance(base, group, middle, instance.end)
        if not instance.found_optimum:
            return
        yield instance
        if _measure_margin(instance, margin).maximum > 0:
            inside = middle
        else:
            outside = middle


def _measure_margin(instance: Descent, margin: Expr) -> _Margin:
    bound_objective = instance.bound_objective
    points = [
        instance.end,
        *(bound_objective.perturb_point(instance.end, NEARBY / 3) for _ in range(2)),
    ]
    try:
        center, *neighbors = (_evaluate_margin(margin, p | bound_objective.data) for p in points)
    except UndefinedValueError:
        return _Margin(-np.inf, False, False)
    variation = np.max([abs(neighbor - center) for neighbor in neighbors], axis=0)
    is_reached = bool((center > variation).any())
    return _Margin(float(center.max()), is_reached, bool((abs(center) < variation).any()))
