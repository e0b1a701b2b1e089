"""Deterministic sampling of points inside a domain."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal

from derive.check.comparison import MAX_DIGITS, estimate_max_digit_loss
from derive.check.conditions import (
    Condition,
    collect_activation_inputs,
    collect_domain_conditions,
    collect_saturation_bounds,
)
from derive.check.evaluator import UndefinedValueError
from derive.check.facts import is_scalable
from derive.check.feasibility import is_satisfied, satisfy_conditions
from derive.check.point import Point, SamplingOptions
from derive.check.sizes import SizeMode, Sizes, choose_lengths, needs_full_rank
from derive.expr import DeriveError, Dimension, Expr, Size, Symbol
from derive.expr.structured import ComparisonMatrix
from derive.parsing.limits import MAX_DEPTH, measure_expansion

# In order of increasing restriction. Each start is then projected into the domain.
_START_OPTIONS = (
    SamplingOptions(),
    SamplingOptions(),
    SamplingOptions(scale=Decimal("0.25")),
    SamplingOptions(positive=True),
    SamplingOptions(positive=True, scale=Decimal("0.125")),
    SamplingOptions(positive=True, scale=Decimal(8)),
)
_DEEP_SCALES = tuple(map(Decimal, ("1", "0.7", "0.5", "0.35", "0.25", "0.125", "0.0625")))
_MAX_ITERATIONS = 14
_SEED_STRIDE = 1000  # between the seeds of one point's starts


class EmptyDomainError(DeriveError):
    """No point was found at which a formula is real and finite."""


class Sampler:
    """Draws the points at which every expression of `domain` is real and finite."""

    def __init__(
        self,
        symbols: Sequence[Symbol],
        variables: tuple[Symbol, ...],
        domain: Sequence[Expr],
        fixed_sizes: Mapping[Dimension, int] | None = None,
        size_mode: SizeMode = SizeMode.PLAIN,
        seed: int = 0,
    ) -> None:
        self.symbols, self.variables, self.domain = symbols, variables, domain
        self.fixed_sizes, self.size_mode, self.seed = fixed_sizes, size_mode, seed
        self._domain_conditions = _collect_conditions(collect_domain_conditions, domain)
        self._saturation_bounds = _collect_conditions(collect_saturation_bounds, domain)
        # Through this many definitions, a Newton search for a point is slow and rarely converges.
        self.is_deep = any(measure_expansion(expr).depth > MAX_DEPTH for expr in domain)
        self._lengths: dict[int, dict[Dimension, int]] = {}
        self._points: dict[int, Point] = {}

    def restrict_domain(self, *exprs: Expr) -> "Sampler":
        """Return a sampler for the subset of the domain where `exprs` are defined too."""
        domain = (*self.domain, *exprs)
        return Sampler(
            self.symbols, self.variables, domain, self.fixed_sizes, self.size_mode, self.seed
        )

    def get_point(self, number: int) -> Point:
        """Return point `number`: at the smallest sizes if it is even, and larger ones if odd."""
        if number not in self._points:
            self._points[number] = self._search_point(number)
        return self._points[number]

    def make_start_point(self, seed: int, options: SamplingOptions, size_offset: int = 0) -> Point:
        """Return an unconstrained point whose sizes are `size_offset` above the smallest."""
        if size_offset not in self._lengths:
            self._lengths[size_offset] = choose_lengths(
                self.symbols, self.domain, size_offset, self.fixed_sizes
            )
        sizes = Sizes(self._lengths[size_offset], self.size_mode)
        point = Point(sizes, self.variables, seed + self.seed * _SEED_STRIDE**2, options)
        return _add_ties(point, self.domain) if seed % 2 else point

    def find_point_satisfying(self, targets: Sequence[Condition], seed: int) -> Point | None:
        """Return a point of the domain that satisfies `targets`, if a short search finds one."""
        margins = [target.margin for target in targets]
        conditions = [*_collect_conditions(collect_domain_conditions, margins), *targets]
        # An inactive relu gives a margin a zero gradient, and a target may require saturation.
        activation_conditions = [
            Condition(activation_input)
            for margin in margins
            for activation_input in collect_activation_inputs(margin)
        ]
        max_digit_loss = max(
            MAX_DIGITS / 8, estimate_max_digit_loss(self.get_point(0), self.domain)
        )
        strategies = [
            (SamplingOptions(), self._saturation_bounds, 1),
            (SamplingOptions(), activation_conditions, 1),
            (SamplingOptions(scale=Decimal(6)), activation_conditions, 1),
            (SamplingOptions(scale=Decimal("0.25")), [], 20),
        ]
        for attempt, (options, extra, decay_rate) in enumerate(strategies):
            start = self.make_start_point(seed + attempt * _SEED_STRIDE, options, attempt % 2)
            point = self._project_into_domain(
                start, [*extra, *conditions], _MAX_ITERATIONS // 2, decay_rate
            )
            if point is None or not all(is_satisfied(point, target) for target in targets):
                continue
            if estimate_max_digit_loss(point, [*self.domain, *margins]) <= max_digit_loss:
                return point
        return None

    def find_domain_error(self, point: Point) -> UndefinedValueError | None:
        try:
            for expr in self.domain:
                point.evaluate_expression(expr)
        except UndefinedValueError as error:
            return error
        return None

    def _select_scaled_point(self, number: int) -> Point | None:
        """Return the start whose scale needs the fewest digits, or None if none is in the domain.

        At odd points all entries are positive, so that no inactive relu masks the layers below it.
        """
        starts = (
            self.make_start_point(number, SamplingOptions(bool(number % 2), scale), number % 2)
            for scale in _DEEP_SCALES
        )
        return min(
            (start for start in starts if not self.find_domain_error(start)),
            key=lambda start: estimate_max_digit_loss(start, self.domain),
            default=None,
        )

    def _search_point(self, number: int) -> Point:
        if self.is_deep and (point := self._select_scaled_point(number)):
            return point
        saturated: list[Point] = []
        # Then other sizes: 1/(m - 2) needs a larger one, and logdet(-S) an even one.
        starts = [(options, 0) for options in _START_OPTIONS]
        has_size_node = any(isinstance(node, Size) for expr in self.domain for node in expr.walk())
        starts += [
            (options, extra)
            for extra in (2, 1, 10)[: 2 + has_size_node]
            for options in _START_OPTIONS[1:4]
        ]
        starts += starts[: len(_START_OPTIONS)]
        for attempt, (options, extra) in enumerate(starts):
            start = self.make_start_point(
                number + attempt * _SEED_STRIDE, options, number % 2 + extra
            )
            feasible_point = self._project_into_domain(start, [], _MAX_ITERATIONS)
            if feasible_point and (
                point := self._project_into_domain(
                    feasible_point, self._saturation_bounds, _MAX_ITERATIONS
                )
            ):
                return point
            saturated += [feasible_point] if feasible_point else []
            if saturated and attempt >= len(_START_OPTIONS) - 1:
                break
        if saturated:
            return min(saturated, key=lambda point: estimate_max_digit_loss(point, self.domain))
        raise EmptyDomainError(self._describe_failure(number))

    def _project_into_domain(
        self, start: Point, targets: Sequence[Condition], max_iterations: int, decay_rate: int = 1
    ) -> Point | None:
        point = satisfy_conditions(
            start, [*self._domain_conditions, *targets], max_iterations, decay_rate
        )
        if point and self.find_domain_error(point) and not targets:  # perhaps an overflow
            point = satisfy_conditions(
                point, [*self._domain_conditions, *self._saturation_bounds], max_iterations
            )
        return point if point and not self.find_domain_error(point) else None

    def _describe_failure(self, number: int) -> str:
        start = self.make_start_point(number, SamplingOptions())
        domain_error = self.find_domain_error(
            satisfy_conditions(start, self._domain_conditions, _MAX_ITERATIONS) or start
        )
        node = domain_error.node if domain_error else self.domain[0]
        prefix = f"No point was found at which {node} is real and finite"
        names = ", ".join(sorted(s.name for s in node.symbols if isinstance(s, Symbol)))
        if not names:
            return f"{node} is not a real, finite number."
        if domain_error and domain_error.is_outside_domain:
            needed = collect_domain_conditions(node)[-1].margin
            fact = "positive definite" if needs_full_rank(node) else "positive"
            return (
                f"{prefix} along with the rest of the formula: it needs {needed} > 0. Check the "
                f"signs, and the declarations of {names}; declare `{fact}` only where it is true."
            )
        if needs_full_rank(node):
            singular = f"{prefix}: {node.args[0]} is singular at every size tried."
            if len({size for each in node.symbols for size in each.shape} - {1}) < 2:
                return singular
            return (
                f"{singular} Different size names are different sizes; if two are equal, "
                f"declare {names} with one name for both."
            )
        return f"{prefix}: it is infinite at every point tried. Check the declarations of {names}."


def _add_ties(point: Point, domain: Sequence[Expr]) -> Point:
    """Return `point` with equal entries in the compared vectors, where < and <= differ."""
    for node in (node for expr in domain for node in expr.walk()):
        match node:
            case ComparisonMatrix(_, Symbol() as left, Symbol() as right) if (
                left.facts == right.facts and is_scalable(right)
            ):
                entries = point.get_entries(right).copy()
                entries[-1] = point.get_entries(left)[0]
                point = point.with_values({right: entries})
    return point


def _collect_conditions(
    collect: Callable[[Expr], Iterable[Condition]], exprs: Iterable[Expr]
) -> list[Condition]:
    return list(dict.fromkeys(condition for expr in exprs for condition in collect(expr)))
