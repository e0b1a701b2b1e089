"""Selection of the points of a check: in the domain of both sides, and on every branch."""

from collections.abc import Sequence

from derive.analysis.facts import is_nonnegative
from derive.check.conditions import (
    Condition,
    collect_activation_inputs,
    collect_branch_conditions,
    collect_domain_conditions,
)
from derive.check.evaluator import UndefinedValueError
from derive.check.facts import (
    is_discrete,
)
from derive.check.feasibility import is_satisfied
from derive.check.point import Point
from derive.check.regions import find_point_on_branch
from derive.check.sampler import Sampler
from derive.expr import Expr, Neg, Symbol

_BASE_POINT_COUNT = 2
_EXTENDED_POINT_COUNT = 8  # where several discrete choices combine


class Coverage:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self._witnesses: dict[frozenset[Condition], Point | None] = {}
        self._witness_points: list[Point] = []
        self._restricted_coverages: dict[Expr, Coverage] = {}

    def select_points(self, exprs: Sequence[Expr], after: Expr | None = None) -> list[Point]:
        """Return points where `exprs` are defined.

        They avoid the poles of `after`, but include points where it is not real: a step may assume
        that a matrix is invertible, but may not assume a sign.
        """
        all_exprs = [*exprs, after] if after else exprs
        branches = list(
            {s: s for expr in all_exprs for s in collect_branch_conditions(expr) if s.symbols}
        )
        points = list(
            map(self.sampler.get_point, range(self._choose_point_count(all_exprs, branches)))
        )
        if restricted := self._restrict_domain(points, exprs, after):
            return restricted.select_points(exprs, after)
        if self.sampler.is_deep:  # branches are covered by the checks of the single definitions
            return points
        groups = self._make_branch_targets(all_exprs, branches)
        if after:
            groups += [(violation,) for violation in self._list_domain_violations(exprs, after)]
        for group in groups:
            point = self._find_witness(group, points)
            if point and point not in points and not _find_undefined_node([point], exprs, after):
                points.append(point)
        return points

    @staticmethod
    def _make_branch_targets(
        exprs: Sequence[Expr], branches: list[Expr]
    ) -> list[tuple[Condition, ...]]:
        """Return groups of conditions to satisfy at one point each, the largest first."""
        activation_inputs = dict.fromkeys(
            activation_input
            for expr in exprs
            for activation_input in collect_activation_inputs(expr)
        )
        positive_targets = [Condition(branch, any_entry=True) for branch in branches]
        negative_targets = [
            Condition(Neg(b), any_entry=True) for b in branches if not is_nonnegative(b)
        ]
        # An inactive relu may mask another, so all must be active at one point.
        groups = [tuple(map(Condition, activation_inputs))] if len(activation_inputs) > 1 else []
        if len(branches) > _EXTENDED_POINT_COUNT:  # bounds the point count
            groups += [tuple(positive_targets), tuple(negative_targets)]
        return groups + [(target,) for target in positive_targets + negative_targets]

    @staticmethod
    def _choose_point_count(exprs: Sequence[Expr], branches: list[Expr]) -> int:
        symbols = {symbol for expr in exprs for symbol in expr.symbols}
        discrete = sum(isinstance(symbol, Symbol) and is_discrete(symbol) for symbol in symbols)
        scalars = sum(branch.is_scalar and not branch.free_indices for branch in branches)
        return (
            _EXTENDED_POINT_COUNT
            if discrete > 1 or scalars > 1
            else _BASE_POINT_COUNT * (1 + discrete)
        )

    def _restrict_domain(
        self, points: list[Point], exprs: Sequence[Expr], after: Expr | None
    ) -> "Coverage | None":
        node = _find_undefined_node(points, exprs, after)
        if node is None or node in self.sampler.domain:
            return None
        if node not in self._restricted_coverages:
            self._restricted_coverages[node] = Coverage(self.sampler.restrict_domain(node))
        return self._restricted_coverages[node]

    def _list_domain_violations(self, exprs: Sequence[Expr], after: Expr) -> list[Condition]:
        """Return the negation of each domain condition that only `after` has."""
        if not collect_domain_conditions(after):
            return []
        known = {
            each
            for expr in (*exprs, *self.sampler.domain)
            for each in collect_domain_conditions(expr)
        }
        margins = (each.margin for each in collect_domain_conditions(after) if each not in known)
        return [Condition(Neg(m), any_entry=True) for m in margins if not is_nonnegative(m)]

    def _find_witness(self, targets: tuple[Condition, ...], points: list[Point]) -> Point | None:
        key = frozenset(targets)
        if key not in self._witnesses:
            known = (*points, *self._witness_points)
            point = next(
                (p for p in known if all(is_satisfied(p, target) for target in targets)), None
            )
            if not point and (
                point := self._search_point(targets, _EXTENDED_POINT_COUNT + len(known))
            ):
                self._witness_points.append(point)
            self._witnesses[key] = point
        return self._witnesses[key]

    def _search_point(self, conditions: tuple[Condition, ...], seed: int) -> Point | None:
        """Fall back to the slower bisection search, which reaches distant and narrow branches."""
        point = self.sampler.find_point_satisfying(conditions, seed)
        if point or len(conditions) > 1:
            return point
        margin, start = conditions[0].margin, self.sampler.get_point(0)
        return find_point_on_branch(self.sampler.domain, margin, start)


def _find_undefined_node(
    points: list[Point], exprs: Sequence[Expr], after: Expr | None
) -> Expr | None:
    """Return a node that is undefined at one of `points`, unless that refutes the step."""
    for expr in [*exprs, after] if after else exprs:
        for point in points:
            try:
                point.evaluate_expression(expr)
            except UndefinedValueError as error:
                if expr in exprs or not error.is_outside_domain:
                    return error.node
    return None
