"""Comparison of two values at a precision that resolves every term in them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal

from derive.check.arithmetic import ONE, Array, compute_max_abs
from derive.check.evaluator import Evaluator
from derive.check.operations import find_semantics
from derive.check.point import DIGITS, Point, use_working_precision
from derive.expr import Add, Apply, DeriveError, Expr, Index, Power

Sides = Callable[[Evaluator], tuple[Array, Array]]

MAX_DIGITS = 32 * DIGITS
_GUARD_DIGITS = 20  # digits of agreement beyond the smallest term


@dataclass(frozen=True)
class Comparison:
    equal: bool
    error: Decimal  # relative to the larger side, or to the summands if the sides cancel to 0
    digits: int  # of agreement required
    left: Array
    right: Array


def compare_sides(point: Point, sides: Sides, *exprs: Expr) -> Comparison:
    """Rounding and truncation errors decrease with precision; a true difference does not."""
    digits = compute_required_digits(point, *exprs)
    tolerance, previous_difference = Decimal(f"1e-{digits}"), None
    for level in (digits, 2 * digits, 4 * digits):
        with use_working_precision(level):
            left, right = sides(point.get_evaluator(level))
            difference, scale = (
                compute_max_abs(left - right),
                max(compute_max_abs(left), compute_max_abs(right)),
            )
            error = difference and difference / scale
            if error <= tolerance:
                return Comparison(True, error, digits, left, right)
            # Both sides decrease with the precision, so both are 0.
            if previous_difference and scale <= min(previous_difference, ONE) * tolerance.sqrt():
                return Comparison(
                    True, difference / previous_difference * tolerance, digits, left, right
                )
            if previous_difference and abs(difference - previous_difference) < difference / 1000:
                break
            previous_difference = difference
    return Comparison(False, error, digits, left, right)


def compare_expressions(point: Point, left: Expr, right: Expr) -> Comparison:
    return compare_sides(point, lambda each: each.evaluate_aligned(left, right), left, right)


def estimate_max_digit_loss(point: Point, exprs: Iterable[Expr]) -> float:
    with use_working_precision():
        return max((estimate_digit_loss(point, expr) for expr in exprs), default=0)


def compute_required_digits(point: Point, *exprs: Expr) -> int:
    digit_loss = estimate_max_digit_loss(point, exprs)
    digits = point.min_digits
    # Twice, since a second derivative can contain the square of a small factor.
    while digits < _GUARD_DIGITS + 2 * digit_loss:
        digits *= 2
        if digits > MAX_DIGITS:
            raise DeriveError(
                f"The terms of {exprs[0]} differ in size by more than {MAX_DIGITS // 2 - 10} "
                "digits, which is too many to check. Rescale it, or name its extreme constants."
            )
    return digits


def estimate_digit_loss(point: Point, node: Expr) -> float:
    """Return how many digits below the value of `node` its smallest contribution lies."""
    digit_loss = point.digit_losses.get(node)
    if digit_loss is None:
        operand_losses = [
            estimate_digit_loss(point, arg) for arg in node.args if not isinstance(arg, Index)
        ]
        if isinstance(node, Add):
            orders = [_get_magnitude_order(point, term) for term in node.args]
            max_order = max((order for order in orders if order is not None), default=0)
            operand_losses = [
                loss + (0 if order is None else max_order - order)
                for loss, order in zip(operand_losses, orders, strict=True)
            ]
        digit_loss = point.digit_losses[node] = max(
            operand_losses, default=0
        ) + _estimate_saturation_loss(point, node)
    return digit_loss


def _get_magnitude_order(point: Point, node: Expr) -> int | None:
    """Return the decimal exponent of the largest entry; None if it is 0 up to rounding."""
    size = compute_max_abs(point.get_evaluator().evaluate_node(node))
    if size and size.adjusted() < -DIGITS:
        refined_size = compute_max_abs(point.evaluate_expression(node, 2 * DIGITS))
        if abs(refined_size - size) > size / 2:
            return None
    return size.adjusted() if size else None


def _estimate_saturation_loss(point: Point, node: Expr) -> float:
    """Return the number of digits by which `node` attenuates a change in its argument."""
    if isinstance(node, Power):
        order = _get_magnitude_order(point, node.exponent) or 0
        is_atom = node.exponent.is_scalar and not node.exponent.args
        return max(0, (-order if is_atom else abs(order)) - 1)
    semantics, is_entrywise = find_semantics(node), isinstance(node, Apply)
    if not semantics or semantics.is_scale_free or not (is_entrywise or semantics.saturation):
        return 0
    digit_loss = max(0, abs(_get_magnitude_order(point, node.args[0]) or 0) - is_entrywise)
    if not semantics.saturation:
        return digit_loss
    argument = point.get_evaluator().evaluate_node(node.args[0])
    return digit_loss + semantics.saturation.estimate_digit_loss(argument)
