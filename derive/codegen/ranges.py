"""Finds the values that can overflow, underflow or saturate at moderate arguments."""

from collections.abc import Container
from itertools import permutations
from typing import NamedTuple

from derive.codegen import ops
from derive.codegen.entrywise_rules import RULES
from derive.codegen.ir import Node, walk_graph

REDUCTIONS = frozenset({"sum", "inner", "rowdot", "matmul", "einsum"})
_PRODUCTS = REDUCTIONS | {"mul", "square", "neg", "view", "nonzero"}
_POWERS = ("sqrt", "pow", "kinked_pow")


class Range(NamedTuple):
    """Each set contains the arguments whose growth to +infinity has that effect on a value."""

    overflows: frozenset[Node] = frozenset()
    underflows: frozenset[Node] = frozenset()
    saturates: bool = False


class RangeAnalysis:
    def __init__(
        self, roots: list[Node], dependents: Container[Node], boundaries: Container[Node] = ()
    ) -> None:
        """A node of `boundaries` that cannot overflow is analysed like an input."""
        self._dependents = dependents
        self._ranges: dict[Node, Range] = {}
        for node in walk_graph(roots):
            found = self._compute_range(node)
            self._ranges[node] = Range() if node in boundaries and not found.overflows else found

    def is_exponential(self, node: Node) -> bool:
        return any(self._ranges[node])

    def can_overflow(self, node: Node) -> bool:
        return bool(self._ranges[node].overflows)

    def can_underflow(self, node: Node) -> bool:
        return bool(self._ranges[node].underflows)

    def is_data(self, node: Node) -> bool:
        return node not in self._dependents

    def has_variable_exponent(self, node: Node) -> bool:
        return node.op in ("pow", "kinked_pow") and node.args[1] in self._dependents

    def is_unstable_product(self, node: Node) -> bool:
        """Whether the value or a derivative can be inf/inf, 0/0 or 0*inf, and yet be finite."""
        operands = [self._ranges[arg] for arg in node.args]
        if node.op == "div":
            return bool(operands[1].overflows or operands[1].underflows)
        if node.op in _POWERS:
            exponent = node.args[-1]
            is_integer = exponent.op == "constant" and exponent.data.denominator == 1
            return not is_integer and bool(operands[0].overflows or operands[0].underflows)
        return node.op in _PRODUCTS and any(
            small is not ops.make_neg(large)
            for first, second in permutations(operands, 2)
            for large in first.overflows
            for small in second.underflows
        )

    def _compute_range(self, node: Node) -> Range:
        operands = [self._ranges[arg] for arg in node.args]
        overflows = frozenset[Node]().union(*(each.overflows for each in operands))
        underflows = frozenset[Node]().union(*(each.underflows for each in operands))
        saturates = any(each.saturates for each in operands)
        if node.op in ("add", "sub"):
            # Two saturating values, or one and a constant, can differ by an exponential.
            can_cancel = saturates and (node.op == "sub" or not ops.is_positive(node))
            can_vanish = all(each.underflows for each in operands)
            tails = underflows if can_vanish else frozenset([node] if can_cancel else [])
            return Range(overflows, tails, any(map(any, operands)))
        if node.op == "div":
            above, below = operands
            return Range(
                above.overflows | below.underflows, above.underflows | below.overflows, saturates
            )
        if self.has_variable_exponent(node) and ops.is_nonnegative(node.args[0]):
            return Range(frozenset([node]), frozenset([ops.make_neg(node)]))
        if node.op in (*_POWERS, "abs", "if_zero"):
            return operands[-1 if node.op == "if_zero" else 0]
        if node.op in _PRODUCTS:
            return Range(overflows, underflows, saturates)
        if node.op == "softmax":
            return Range(underflows=frozenset([node]), saturates=True)
        if node.op not in RULES or node.is_number:
            return Range()
        rule, argument = RULES[node.op], node.args[0]
        return Range(
            _list_directions(argument, rule.overflows),
            _list_directions(argument, rule.underflows),
            rule.saturates,
        )


def _list_directions(argument: Node, signs: tuple[int, ...]) -> frozenset[Node]:
    directions = (argument if sign > 0 else ops.make_neg(argument) for sign in signs)
    return frozenset(each for each in directions if not ops.is_nonnegative(ops.make_neg(each)))
