"""Reference values where functions saturate, from the checker's evaluator.

1 + erf(-1000) cancels 434,000 digits, which no affordable precision provides. So each number
stores separately the term that rounding would absorb, and recovers it after a cancellation.
"""

from collections.abc import Callable
from decimal import Decimal, getcontext
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb

from derive.check.arithmetic import (
    ONE,
    ZERO,
    Array,
    compute_exp,
    compute_log,
    use_precision,
    wrap_flint,
)
from derive.check.evaluator import Evaluator
from derive.check.float_sampler import Values
from derive.check.floats import convert_values, make_point
from derive.expr import Apply, Expr, Objective, Symbol

# Half of the digits survive any cancellation, and a second difference consumes 30% of them.
DIGITS = 100


class SplitDecimal(Decimal):
    """head + tail, where tail/head is below half the precision and is propagated to first order.

    Inherited operations, comparisons included, use only the head.
    """

    __slots__ = ("head", "tail")
    head: Decimal
    tail: Decimal

    def __add__(self, other: Any) -> "SplitDecimal":
        head, tail = _get_parts(other)
        larger, smaller = self.head, head
        if smaller.copy_abs() > larger.copy_abs():
            larger, smaller = smaller, larger
        if _is_absorbed(smaller, larger):
            return make_split(larger, smaller + self.tail + tail)
        return make_split(larger + smaller, self.tail + tail)

    def __mul__(self, other: Any) -> "SplitDecimal":
        head, tail = _get_parts(other)
        return make_split(self.head * head, self.head * tail + self.tail * head)

    def __truediv__(self, other: Any) -> "SplitDecimal":
        head, tail = _get_parts(other)
        quotient = self.head / head
        return make_split(quotient, (self.tail - quotient * tail) / head)

    def __pow__(self, exponent: Any, modulus: Any = None) -> "SplitDecimal":
        """The evaluator passes only integer exponents."""
        exponent = Decimal(exponent)
        power = self.head**exponent
        return make_split(power, self.tail and power * exponent * self.tail / self.head)

    def __neg__(self) -> "SplitDecimal":
        return make_split(-self.head, -self.tail)

    def __abs__(self) -> "SplitDecimal":
        return -self if self.head < 0 else self

    def __sub__(self, other: Any) -> "SplitDecimal":
        return self + -other

    def __rsub__(self, other: Any) -> "SplitDecimal":
        return -self + other

    def __rtruediv__(self, other: Any) -> "SplitDecimal":
        return make_split(Decimal(other)) / self

    __radd__, __rmul__ = __add__, __mul__

    def copy_sign(self, other: Any, context: Any = None) -> "SplitDecimal":
        return -abs(self) if other < 0 else abs(self)

    def exp(self, context: Any = None) -> "SplitDecimal":
        if _is_absorbed(self.head, ONE):
            return self + ONE
        value = compute_exp(self.head)
        return make_split(value, value * self.tail)

    def ln(self, context: Any = None) -> "SplitDecimal":
        return make_split(compute_log(self.head)) + self.tail / self.head

    def sqrt(self, context: Any = None) -> "SplitDecimal":
        root = self.head.sqrt()
        return make_split(root, self.tail and self.tail / (2 * root))


def make_split(head: Decimal, tail: Decimal = ZERO) -> SplitDecimal:
    if tail and not _is_absorbed(tail, head):
        head, tail = head + tail, ZERO
    number = SplitDecimal(head)
    number.head, number.tail = head, tail
    return number


def _get_parts(number: Any) -> tuple[Decimal, Decimal]:
    if isinstance(number, SplitDecimal):
        return number.head, number.tail
    return Decimal(number), ZERO


def _is_absorbed(term: Decimal, total: Decimal) -> bool:
    return bool(total) and 2 * (total.adjusted() - term.adjusted()) > getcontext().prec


_call_erf, _call_erfc = wrap_flint(arb.erf), wrap_flint(arb.erfc)


def _compute_erf(number: Decimal) -> SplitDecimal:
    if number.copy_abs() < 1:
        return make_split(_call_erf(number))
    return (make_split(-_call_erfc(number.copy_abs())) + ONE).copy_sign(number)


_apply_erf: Callable[[Array], Array] = np.frompyfunc(_compute_erf, 1, 1)
_apply_abs: Callable[[Array], Array] = np.frompyfunc(abs, 1, 1)
_split_entries: Callable[[Array], Array] = np.frompyfunc(make_split, 1, 1)


class _SplitEvaluator(Evaluator):
    def _compute_value(self, node: Expr) -> Array:
        match node:
            case Apply("erf", (argument,)):
                return _apply_erf(self.evaluate_node(argument))
            case Apply("normcdf", (argument,)):
                scaled = self.evaluate_node(argument) / Decimal(2).sqrt()
                return (_apply_erf(scaled) + ONE) / 2
            case Apply("abs", (argument,)):
                return _apply_abs(self.evaluate_node(argument))
            case Symbol():
                return _split_entries(super()._compute_value(node))
        return super()._compute_value(node)


def evaluate_entries(exprs: list[Expr], values: Values) -> list[np.ndarray]:
    """The entries of each expression as a flat array of floats. Raises `UndefinedValueError`."""
    with use_precision(20):
        evaluator = Evaluator(make_point(values), ZERO, ())
        return [evaluator.evaluate_node(expr).astype(float).ravel() for expr in exprs]


class ReferenceValues:
    """The loss, its derivative along `first`, and its second derivative along both directions.

    The attributes match those of `Sample`, and raise `UndefinedValueError` outside the domain.
    """

    def __init__(
        self,
        objective: Objective,
        values: Values,
        first: Values,
        second: Values,
        digits: int = DIGITS,
    ) -> None:
        self._formula, self._point, self._digits = objective.formula, make_point(values), digits
        self._entries, self._first, self._second = map(convert_values, (values, first, second))
        self._step = Decimal(f"1e-{digits * 15 // 100}")

    @cached_property
    def loss(self) -> float:
        return float(self._evaluate_loss(0, 0))

    @cached_property
    def derivative(self) -> float:
        return self._compute_difference((1, 1, -1, -1), 4 * self._step)

    @cached_property
    def second_derivative(self) -> float:
        return self._compute_difference((1, -1, -1, 1), 4 * self._step**2)

    @cached_property
    def _stencil(self) -> list[Decimal]:
        return [self._evaluate_loss(i, j) for i in (1, -1) for j in (1, -1)]

    def _compute_difference(self, weights: tuple[int, ...], divisor: Decimal) -> float:
        with use_precision(self._digits):
            terms = (weight * loss for weight, loss in zip(weights, self._stencil, strict=True))
            return float(sum(terms, ZERO) / divisor)

    def _evaluate_loss(self, first_steps: int, second_steps: int) -> Decimal:
        with use_precision(self._digits):
            entries = dict(self._entries)
            for variable, first in self._first.items():
                direction = first_steps * first + second_steps * self._second[variable]
                entries[variable] = entries[variable] + direction * self._step
            evaluator = _SplitEvaluator(self._point.with_values(entries), self._step, ())
            loss: Decimal = evaluator.evaluate_node(self._formula).item()
            return loss
