"""Projection of a point onto the set where given conditions are satisfied."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from random import Random

import numpy as np

from derive.check.arithmetic import (
    ZERO,
    Array,
    compute_max_abs,
    make_filled_array,
    make_identity,
    to_decimals,
)
from derive.check.conditions import Condition
from derive.check.evaluator import PerturbedEvaluator, UndefinedValueError
from derive.check.facts import (
    is_discrete,
    perturb_entries,
)
from derive.check.point import Point, use_working_precision
from derive.expr import Expr, Symbol

_DIFFERENCE_STEP = Decimal("1e-45")


def satisfy_conditions(
    point: Point, conditions: Sequence[Condition], max_iterations: int, decay_rate: int = 1
) -> Point | None:
    """Take least-norm Newton steps on the violated entries, with a decreasing target margin.

    A larger `decay_rate` decreases it faster, to find a narrow interval in few iterations.
    """
    random = Random(point.seed)
    with use_working_precision():
        for attempt in range(max_iterations + 1):
            violations = _find_violations(point, conditions)
            if not violations:
                return point
            if attempt == max_iterations:
                break
            margin_scale = 0.5 ** (decay_rate * attempt * max(1, attempt - 5) / 2)
            try:
                next_point = _take_newton_step(point, violations, random, margin_scale)
            except (UndefinedValueError, ArithmeticError):
                break
            if next_point is None:
                break
            point = next_point
    return None


def is_satisfied(point: Point, condition: Condition) -> bool:
    try:
        positive = point.evaluate_expression(condition.margin) > 0
    except UndefinedValueError:
        return False
    return bool(positive.any() if condition.any_entry else positive.all())


def find_varying_entry(point: Point, margin: Expr) -> int:
    """Return the first flat index of `margin` with a nonzero gradient, or 0 if there is none."""
    symbols = [s for s in margin.symbols if isinstance(s, Symbol) and not is_discrete(s)]
    with use_working_precision(), suppress(UndefinedValueError):
        if symbols:
            entries = {Condition(margin): list(range(point.evaluate_expression(margin).size))}
            jacobian = np.hstack(
                [_compute_margin_jacobian(point, symbol, entries) for symbol in symbols]
            )
            return int((jacobian != 0).any(axis=1).argmax())
    return 0


def _find_violations(point: Point, conditions: Sequence[Condition]) -> dict[Condition, list[int]]:
    """Return the flat indices at which each condition is violated."""
    violations = {}
    for condition in conditions:
        if not condition.margin.symbols:
            continue  # it is constant
        try:
            margins = point.get_evaluator().evaluate_node(condition.margin).ravel()
        except UndefinedValueError:
            continue  # an inner condition is violated, or the caller detects the pole
        entry = int(margins.argmax()) if condition.entry is None else condition.entry
        positions = [entry] if condition.any_entry else range(len(margins))
        # An entry that is exactly zero is a structural zero, as off a diagonal, and is constant.
        strict = condition.any_entry
        if violated_indices := [
            k for k in positions if margins[k] < 0 or (strict and not margins[k])
        ]:
            violations[condition] = violated_indices
    return violations


def _take_newton_step(
    point: Point, violations: dict[Condition, list[int]], random: Random, margin_scale: float
) -> Point | None:
    involved = {symbol for condition in violations for symbol in condition.margin.symbols}
    symbols = [s for s in involved if isinstance(s, Symbol) and not is_discrete(s)]
    symbols.sort(key=lambda symbol: symbol.name)
    if not symbols:
        return None
    jacobian = np.hstack(
        [_compute_margin_jacobian(point, symbol, violations) for symbol in symbols]
    )
    changes = [
        _choose_change(
            condition,
            point.get_evaluator().evaluate_node(condition.margin).flat[position],
            margin_scale,
            random,
        )
        for condition, positions in violations.items()
        for position in positions
    ]
    steps = _solve_least_norm(jacobian, np.array(changes, object))
    if steps is None:
        return None
    values = {}
    for symbol in symbols:
        entries = point.get_entries(symbol)
        step, steps = steps[: entries.size].reshape(entries.shape), steps[entries.size :]
        values[symbol] = perturb_entries(symbol, entries, step)
    return point.with_values(values)


def _choose_change(
    condition: Condition, margin: Decimal, margin_scale: float, random: Random
) -> Decimal:
    """Return the change in `margin` that a Newton step aims for."""
    fraction = random.uniform(0.3, 1)
    if condition.entry is not None and margin:  # a proportional overshoot works at any scale
        return -margin * Decimal(1 + fraction / 2)
    return Decimal(condition.target_margin * margin_scale * fraction) - margin


def _compute_margin_jacobian(
    point: Point, symbol: Symbol, violations: dict[Condition, list[int]]
) -> Array:
    """Return the Jacobian of the violated margins (rows) in the entries of `symbol` (columns)."""
    evaluator, entries = point.get_evaluator(), point.get_entries(symbol)
    perturbations = make_identity(entries.size).reshape(-1, *entries.shape) * _DIFFERENCE_STEP
    perturbed = PerturbedEvaluator(
        evaluator, {symbol: perturb_entries(symbol, entries, perturbations)}
    )
    blocks = []
    for condition, positions in violations.items():
        if symbol in condition.margin.symbols:
            change = perturbed.evaluate_node(condition.margin) - evaluator.evaluate_node(
                condition.margin
            )
            blocks.append(change.reshape(entries.size, -1).T[positions] / _DIFFERENCE_STEP)
        else:
            blocks.append(make_filled_array((len(positions), entries.size), ZERO))
    return np.vstack(blocks)


def _solve_least_norm(matrix: Array, right_side: Array) -> Array | None:
    """Solve in floats, after scaling in decimals to prevent overflow."""
    scales = np.array([compute_max_abs(row) for row in matrix], object)
    is_varying = scales != 0  # a zero row may become nonzero after this step, as under a relu
    if not is_varying.any():
        return None
    matrix, scales = matrix[is_varying], scales[is_varying]
    right_side = right_side[is_varying] / scales
    size = compute_max_abs(right_side)
    rows = (matrix / scales[:, None]).astype(float)
    return (
        to_decimals(np.linalg.lstsq(rows, (right_side / size).astype(float), rcond=1e-9)[0]) * size
    )
