"""Points with few digits, for counterexamples and exact arithmetic."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np

from derive.check.conditions import collect_branch_conditions, collect_saturation_bounds
from derive.check.evaluator import UndefinedValueError
from derive.check.facts import is_discrete, satisfies_facts
from derive.check.feasibility import is_satisfied
from derive.check.point import DIGITS, Point, SamplingOptions, use_working_precision
from derive.check.sampler import Sampler
from derive.check.sizes import SizeMode, Sizes
from derive.expr import Expr

_SAMPLE_COUNT = 30
_MAX_ENTRIES = 80


def generate_readable_points(
    sampler: Sampler, exprs: Sequence[Expr], near: Point
) -> Iterator[Point]:
    """Yield integer points of the domain, then `near` rounded to more digits, then `near`."""
    exprs = [*sampler.domain, *exprs]
    sizes = sampler.get_point(0).sizes
    if near.sizes.is_weighted:  # the difference may depend on a literal size, so keep a small one
        is_small = sum(near.get_entries(symbol).size for symbol in sampler.symbols) <= _MAX_ENTRIES
        sizes = (
            near.sizes if is_small and not near.sizes.chosen else Sizes(sizes, SizeMode.WEIGHTED)
        )
    for seed in range(_SAMPLE_COUNT):
        point = Point(
            sizes, near.variables, seed, SamplingOptions(positive=seed % 3 == 2, integer=True)
        )
        if _is_regular(point, exprs, near) and all(
            is_satisfied(point, bound)
            for expr in exprs
            for bound in collect_saturation_bounds(expr)
        ):
            yield point
    for digits in (1, 2, 3, 4, 6, 9, DIGITS):
        if _is_regular(point := _round_point(near, sampler, digits), exprs, near):
            yield point
    yield near


def _round_point(point: Point, sampler: Sampler, digits: int) -> Point:
    round_entries = np.frompyfunc(lambda a: Decimal(f"{a:.{digits}g}"), 1, 1)
    with use_working_precision():
        values = {symbol: round_entries(point.get_entries(symbol)) for symbol in sampler.symbols}
        for symbol, entries in values.items():
            if not is_discrete(symbol) and not satisfies_facts(symbol, entries):
                values[symbol] = point.get_entries(symbol)
    return point.with_values(values)


def _is_regular(point: Point, exprs: Sequence[Expr], generic: Point) -> bool:
    """Return whether `point` is in the domain, and only on kinks that `generic` is on too."""
    try:
        for expr in exprs:
            point.evaluate_expression(expr)
        return all(
            point.evaluate_expression(branch_condition).all()
            or not generic.evaluate_expression(branch_condition).all()
            for expr in exprs
            for branch_condition in collect_branch_conditions(expr)
        )
    except UndefinedValueError:
        return False
