"""Sample points in every region between the kinks of several expressions.

A region is identified by its signature: the sign of one entry of each branch condition. From each
known region the search moves to the other side of each condition, then bisects that segment. The
bisection converges to the kink, so it visits both adjacent regions however narrow they are.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice

import numpy as np

from derive.analysis.facts import is_nonnegative
from derive.check.arithmetic import compute_max_abs
from derive.check.comparison import MAX_DIGITS, compute_required_digits, estimate_max_digit_loss
from derive.check.conditions import (
    Condition,
    collect_activation_inputs,
    collect_branch_conditions,
    collect_domain_conditions,
)
from derive.check.evaluator import UndefinedValueError
from derive.check.facts import (
    is_count,
    is_discrete,
)
from derive.check.feasibility import find_varying_entry, is_satisfied, satisfy_conditions
from derive.check.point import DIGITS, Point, use_working_precision
from derive.expr import Apply, DeriveError, Expr, Neg, Number, Symbol

Signature = tuple[Decimal | int | None, ...]

_MAX_REGIONS = 64  # expanded regions; a condition seen with one sign only is searched regardless
_NEWTON_ITERATIONS = 12
_GUARD_DIGITS = 12


def generate_region_points(
    reference: Sequence[Expr], candidate: Expr, starts: Sequence[Point]
) -> Iterator[Point]:
    """Yield points other than `starts` at which `reference` is defined; `candidate` need not be."""
    search = _RegionSearch(reference, candidate, starts)
    yield from (point for point in search.generate_points() if point not in starts)


def find_point_on_branch(domain: Sequence[Expr], margin: Expr, start: Point) -> Point | None:
    """Return a point of `domain` with an entry of `margin` above 0, moved from `start`."""
    search = _RegionSearch(domain, Apply("step", margin), [start])
    # Bounded, since higher precision is slow.
    max_digit_loss = max(MAX_DIGITS / 8, estimate_max_digit_loss(start, domain))
    with suppress(UndefinedValueError):
        for point in search.cross_kink(start, margin, -1):
            if (
                is_satisfied(point, Condition(margin, any_entry=True))
                and estimate_max_digit_loss(point, [*domain, margin]) <= max_digit_loss
                and search.is_checkable(point)
            ):
                return point
    return None


class _RegionSearch:
    def __init__(self, reference: Sequence[Expr], candidate: Expr, starts: Sequence[Point]) -> None:
        exprs = [*reference, candidate]
        self._reference, self._exprs, self._starts = reference, exprs, starts
        self._domain_conditions = [
            each for expr in reference for each in collect_domain_conditions(expr)
        ]
        self._branch_conditions = list(
            {s: s for expr in exprs for s in collect_branch_conditions(expr) if s.symbols}
        )
        symbols = {s for expr in exprs for s in expr.symbols if isinstance(s, Symbol)}
        self._symbols = sorted(symbols, key=lambda symbol: symbol.name)
        branch_symbols = {
            symbol
            for branch_condition in self._branch_conditions
            for symbol in branch_condition.symbols
        }
        self._discrete = [s for s in self._symbols if is_discrete(s) and s in branch_symbols]
        self._literal_digits = max(map(_count_literal_digits, exprs))
        self._entries: dict[tuple[Expr, tuple[int, ...]], int] = {}
        self._signatures: set[Signature] = set()

    def generate_points(self) -> Iterator[Point]:
        """Yield one point for each signature, breadth first."""
        if not self._branch_conditions:
            return
        queue: deque[tuple[Point, Signature]] = deque()
        yield from self._enqueue_new(self._generate_starts(), queue)
        expanded_count = 0
        while queue:
            point, signature = queue.popleft()
            expanded_count += 1
            for index, sign in enumerate(signature[: len(self._branch_conditions)]):
                if sign is None:
                    continue
                opposite = -1 if sign > 0 else 1
                neighbor = (*signature[:index], opposite, *signature[index + 1 :])
                if neighbor not in self._signatures and (
                    expanded_count <= _MAX_REGIONS
                    or all(known[index] != opposite for known in self._signatures)
                ):
                    crossing = self.cross_kink(point, self._branch_conditions[index], int(sign))
                    yield from self._enqueue_new(crossing, queue)

    def _enqueue_new(
        self, points: Iterator[Point], queue: deque[tuple[Point, Signature]]
    ) -> Iterator[Point]:
        for point in points:
            signature = self._compute_signature(point)
            if signature not in self._signatures and self.is_checkable(point):
                self._signatures.add(signature)
                queue.append((point, signature))
                yield point

    def _generate_starts(self) -> Iterator[Point]:
        """Newton steps cannot change a discrete symbol, so its values are enumerated."""
        yield from self._starts
        for point in islice(self._starts, 2):
            for symbol in self._discrete:
                entries = point.get_entries(symbol)
                for shift in range(1, entries.size):
                    # Whole rows move, so that each remains one-hot.
                    axis = 0 if "one-hot" in symbol.facts else None
                    yield point.with_values({symbol: np.roll(entries, shift, axis)})
                if is_count(symbol):
                    for count in _list_literal_neighbors(self._branch_conditions):
                        yield point.with_values({symbol: entries * 0 + count})

    def _compute_signature(self, point: Point) -> Signature:
        signs = [
            self._evaluate_sign(point, branch_condition)
            for branch_condition in self._branch_conditions
        ]
        return (*signs, *(point.get_entries(symbol).flat[0] for symbol in self._discrete))

    def _evaluate_sign(self, point: Point, branch_condition: Expr) -> int | None:
        try:
            return int(
                _evaluate_signs(point, branch_condition).flat[
                    self._select_entry(point, branch_condition)
                ]
            )
        except UndefinedValueError:
            return None

    def _select_entry(self, point: Point, branch_condition: Expr) -> int:
        key = branch_condition, point.evaluate_expression(branch_condition, point.min_digits).shape
        if key not in self._entries:
            self._entries[key] = find_varying_entry(point, branch_condition)
        return self._entries[key]

    def is_checkable(self, point: Point) -> bool:
        """Return whether `point` is in the domain, off every kink, and of supported precision."""
        if self._is_near_kink(point):
            return False
        try:
            for expr in self._reference:
                point.evaluate_expression(expr, point.min_digits)
            compute_required_digits(point, *self._reference)
        except DeriveError:
            return False
        try:
            compute_required_digits(point, *self._exprs)
        except DeriveError as error:
            # The comparison reports an undefined candidate.
            return isinstance(error, UndefinedValueError)
        return True

    def _is_near_kink(self, point: Point) -> bool:
        """Return whether 1,000 times the finite-difference step changes the sign of a condition."""
        continuous = [symbol for symbol in self._symbols if not is_discrete(symbol)]
        with use_working_precision(point.min_digits):
            radius = 1000 * point.get_evaluator(point.min_digits).step
            neighbors = [
                point.with_values(
                    {s: point.get_entries(s) + step * point.get_direction(s) for s in continuous}
                )
                for step in (radius, -radius)
            ]
        for branch_condition in self._branch_conditions:
            with suppress(UndefinedValueError):
                signs = _evaluate_signs(point, branch_condition)
                if any(
                    (_evaluate_signs(other, branch_condition) != signs).any() for other in neighbors
                ):
                    return True
        return False

    def cross_kink(self, start: Point, branch_condition: Expr, sign: int) -> Iterator[Point]:
        if sign > 0 and is_nonnegative(branch_condition):
            return
        margin = Neg(branch_condition) if sign > 0 else branch_condition
        target = Condition(
            margin, any_entry=True, entry=self._select_entry(start, branch_condition)
        )
        conditions = [
            *self._domain_conditions,
            *collect_domain_conditions(branch_condition),
            target,
        ]
        activation_conditions = [
            Condition(activation_input)
            for activation_input in collect_activation_inputs(branch_condition)
        ]
        # Newton's method converges linearly to a narrow minimum, as that of x^2 - 1e-20.
        iteration_count = _NEWTON_ITERATIONS + 4 * self._literal_digits
        end = satisfy_conditions(start, conditions, iteration_count)
        if not end and activation_conditions:  # an inactive relu gives `margin` a zero gradient
            end = satisfy_conditions(start, [*activation_conditions, *conditions], iteration_count)
        if end:
            yield from self._bisect_segment(start, end, branch_condition, sign)

    def _bisect_segment(
        self, near: Point, far: Point, branch_condition: Expr, sign: int
    ) -> Iterator[Point]:
        """Yield midpoints; convex combinations preserve symmetry, positivity and definiteness."""
        depth = _GUARD_DIGITS + self._literal_digits
        with suppress(UndefinedValueError):
            depth += int(estimate_max_digit_loss(self._starts[0], self._exprs))
        symbols = [s for s in self._symbols if (near.get_entries(s) != far.get_entries(s)).any()]
        yield far
        for _ in range(8 * depth + 100 if symbols else 0):
            width = max(compute_max_abs(near.get_entries(s) - far.get_entries(s)) for s in symbols)
            # The finite-difference step at this precision is far below `width`.
            digits = max(DIGITS, _GUARD_DIGITS - 2 * width.adjusted())
            if width.adjusted() < -depth or digits > MAX_DIGITS:
                return
            with use_working_precision(digits):
                values = {s: (near.get_entries(s) + far.get_entries(s)) / 2 for s in symbols}
            middle = near.with_values(values)
            middle.min_digits = max(digits, near.min_digits)
            yield middle
            if self._evaluate_sign(middle, branch_condition) == sign:
                near = middle
            else:
                far = middle
            if self._are_adjacent(near, far):
                return

    def _are_adjacent(self, first: Point, second: Point) -> bool:
        """Return whether both regions are already sampled and only one kink separates them."""
        signatures = self._compute_signature(first), self._compute_signature(second)
        difference_count = sum(a != b for a, b in zip(*signatures, strict=True))
        return difference_count == 1 and self._signatures.issuperset(signatures)


def _evaluate_signs(point: Point, branch_condition: Expr) -> np.ndarray:
    """Return -1, 0 or 1 for each entry; a value at the level of rounding error counts as 0."""
    value = point.evaluate_expression(branch_condition, point.min_digits)
    tolerance = Decimal(f"1e-{2 * point.min_digits + 10}")
    return (value > tolerance).astype(int) - (value < tolerance.copy_negate()).astype(int)


def _count_literal_digits(expr: Expr) -> int:
    """Return the digit count of the longest literal, which bounds how close two kinks can be."""
    values = (node.value for node in expr.walk() if isinstance(node, Number))
    bit_count = max((max(abs(v.numerator), v.denominator).bit_length() for v in values), default=0)
    return min(bit_count * 31 // 100 + 1, MAX_DIGITS // 2)


def _list_literal_neighbors(exprs: Sequence[Expr]) -> list[int]:
    """Return the positive integers next to each literal, as candidate values of a count."""
    literals = {int(abs(n.value)) for expr in exprs for n in expr.walk() if isinstance(n, Number)}
    return sorted({n + offset for n in literals for offset in (-1, 0, 1) if n + offset > 0})
