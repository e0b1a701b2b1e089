"""The cost of nodes as polynomials in the sizes, and selection among equivalent nodes."""

from collections import Counter
from collections.abc import Container, Sequence
from functools import reduce
from itertools import islice, product
from math import gcd, prod
from operator import and_
from typing import Any

import numpy as np

from derive.codegen import ops
from derive.codegen.ir import VIEWS, Axes, Node, get_unconditional_operands, make_node, walk_graph
from derive.expr import Dimension
from derive.expr.sizes import get_size_terms

Cost = Counter[tuple[str, ...]]  # multiply-adds: a coefficient for each product of named sizes

_WRITE_COST = 8  # writing one entry of a new array, in multiply-adds inside a matrix product
_SMALL, _LARGE = 8, 4096
_MAX_COMBINATIONS = 256
_MIN_BRANCH_GAIN = 4  # how many times cheaper another order must be, for some sizes


def _list_operation_costs(node: Node) -> list[tuple[int, Axes]]:
    shapes = [arg.shape for arg in node.args]
    work: list[tuple[int, Axes]]
    match node.op:
        case op if op in VIEWS or op in ops.STRUCTURED or op == "input":
            return []
        case "matmul" if any(map(ops.is_structured, node.args)):
            work = [(4, shapes[ops.is_structured(node.args[0])])]
        case "matmul" | "solve":
            work = [(2, shapes[0] + shapes[1][1:])]
        case "gram":
            work = [(1, shapes[0] + shapes[0][1:])]
        case "factor" | "inverse":
            work = [(1 if node.op == "factor" else 2, node.shape + node.shape[-1:])]
        case "einsum":
            letters = "".join(node.data.split("->")[0].split(","))
            sizes = dict(zip(letters, sum(shapes, ()), strict=True))
            work = [(_WRITE_COST, tuple(sizes.values()))]
        case "inner" | "rowdot" | "sum":
            work = [(4, shapes[0])]
        case _:
            work = []
    return [*work, (_WRITE_COST, node.shape)]


class CostModel:
    """Compares costs at typical sizes, and with every combination of small and large sizes."""

    def __init__(self, sizes: Sequence[str]) -> None:
        """`sizes` runs from the one that is usually largest to the one that is usually smallest."""
        typical = [64 / rank if rank else 4 * _LARGE for rank in range(len(sizes))]
        combinations = [
            typical,
            *islice(product((_SMALL, _LARGE), repeat=len(sizes)), _MAX_COMBINATIONS),
        ]
        self._sizes: dict[Dimension, Any] = dict(
            zip(sizes, np.array(combinations, dtype=float).T, strict=True)
        )
        self._zero_cost = np.zeros(len(combinations))
        self._node_costs: dict[Node, np.ndarray] = {}

    def estimate_cost(self, node: Node, known: Container[Node]) -> np.ndarray:
        """Return the cost of the nodes not in `known`: at typical sizes, then each combination."""
        return sum(
            (self._get_node_cost(each) for each in walk_graph([node], known)), self._zero_cost
        )

    def _get_node_cost(self, node: Node) -> np.ndarray:
        if node not in self._node_costs:
            parts: Any = (
                weight * prod(map(self._evaluate_size, axes))
                for weight, axes in _list_operation_costs(node)
            )
            self._node_costs[node] = sum(parts, self._zero_cost)
        return self._node_costs[node]

    def _evaluate_size(self, size: Dimension) -> Any:
        terms = get_size_terms(size)
        return abs(sum(k * prod(self._sizes[name] for name in names) for names, k in terms))

    def find_candidates(self, nodes: Sequence[Node], known: Container[Node]) -> list[int]:
        """Return the index of the typically cheapest node, and of any far cheaper at some sizes."""
        if len(nodes) == 1:
            return [0]
        costs = np.array([self.estimate_cost(node, known) for node in nodes])
        chosen = [int(costs[:, 0].argmin())]
        while len(chosen) < 3:
            regret = (costs[chosen].min(axis=0) + 1) / (costs.min(axis=0) + 1)
            if regret.max() < _MIN_BRANCH_GAIN:
                break
            chosen.append(int(costs[:, regret.argmax()].argmin()))
        return chosen

    def select_cheapest(self, nodes: Sequence[Node], known: Container[Node]) -> Node:
        """Return the cheapest of equivalent `nodes`, or a run-time branch on the sizes."""
        return _make_choice(
            [nodes[position] for position in self.find_candidates(nodes, known)], known
        )


def _make_choice(nodes: list[Node], known: Container[Node]) -> Node:
    first, *others = nodes
    if not others:
        return first
    tests = [_make_cost_comparison(first, other, known) for other in others]
    condition = reduce(lambda left, right: make_node("and", (left, right), ()), tests)
    return make_node("choose", (condition, first, _make_choice(others, known)), first.shape)


def _make_cost_comparison(first: Node, second: Node, known: Container[Node]) -> Node:
    left, right = _build_cost_polynomial(first, known), _build_cost_polynomial(second, known)
    sides = [_get_leading_terms(left - right), _get_leading_terms(right - left)]
    terms = [(Counter(names), weight) for side in sides for names, weight in side.items()]
    shared = reduce(and_, [names for names, _ in terms] or [Counter()])
    divisor = gcd(*(weight for _, weight in terms))
    return make_node("at_most", tuple(_emit_cost(side, shared, divisor) for side in sides), ())


def _build_cost_polynomial(node: Node, known: Container[Node]) -> Cost:
    cost: Cost = Counter()
    for each in walk_graph([node], known, get_unconditional_operands):
        for weight, axes in _list_operation_costs(each):
            names = tuple(sorted(axis for axis in axes if isinstance(axis, str)))
            cost[names] += weight * prod(axis for axis in axes if isinstance(axis, int))
    return cost


def _get_leading_terms(cost: Cost) -> Cost:
    """The terms that no other term is a multiple of."""
    leading = (a for a in sorted(cost) if not any(Counter(a) < Counter(b) for b in cost))
    return Counter({names: cost[names] for names in leading})


def _emit_cost(cost: Cost, shared: Counter[str], divisor: int) -> Node:
    terms = (
        [
            ops.make_constant(weight // divisor),
            *map(ops.make_size_node, (Counter(names) - shared).elements()),
        ]
        for names, weight in cost.items()
    )
    return ops.sum_nodes([ops.multiply_nodes(term) for term in terms])
