"""Turns sums of terms into nodes, multiplying in the cheapest order."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, reduce
from itertools import combinations

from derive.codegen import ops, stable
from derive.codegen.costs import CostModel
from derive.codegen.ir import Node, get_unconditional_operands, make_node, walk_graph
from derive.codegen.limits import apply_limits
from derive.codegen.terms import (
    Factor,
    Label,
    Labels,
    Term,
    collect_labels,
    get_distinct_labels,
    make_einsum,
)
from derive.expr.sizes import get_size_names

_MAX_SEARCH_FACTORS = 6  # up to this many factors, every order is tried


class Contractor:
    """Tracks the nodes that one function has computed, whose reuse has no cost."""

    def __init__(self, sizes: Sequence[str]) -> None:
        self.known: set[Node] = set()
        self.costs = CostModel(sizes)
        self._rank = {size: rank for rank, size in enumerate(sizes)}
        self._sums: dict[frozenset[tuple[Node, int]], Node] = {}

    def copy(self) -> "Contractor":
        other = copy(self)
        other.known, other._sums = set(self.known), dict(self._sums)
        return other

    def order_labels(self, labels: Labels) -> Labels:
        """One order of axes for all arrays, so that a matrix and its transpose are one node."""

        def get_rank(label: Label) -> tuple[int, int, str]:
            if isinstance(label.size, int):
                return len(self._rank), -label.size, ""
            return min(self._rank[name] for name in get_size_names(label.size)), 0, label.size

        return tuple(sorted(labels, key=get_rank))

    def cache_node(self, node: Node) -> Node:
        self.known.update(walk_graph([node], self.known, get_unconditional_operands))
        return node

    def sum_terms(self, terms: Sequence[Term], labels: Labels) -> Factor:
        """Add `terms`. The result omits the `labels` along which it is constant."""
        labels = self.order_labels(labels)
        dense, diagonal = [], []
        for term in (term.normalize_term() for term in terms if term.coefficient):
            if len(labels) == 2 and term.list_identities():
                diagonal.append(term.rename_labels(labels[1], labels[0]))
            else:
                dense.append(self._contract_term(term, labels))
        used = tuple(label for label in labels if label in collect_labels(dense))
        result = Factor(self._build_sum([factor.align_to(used) for factor in dense]), used)
        if not diagonal:
            return result
        entries = self.sum_terms(diagonal, labels[:1])
        if dense:
            return Factor(
                self.cache_node(ops.add_diagonal(result.broadcast_to(labels), entries.node)), labels
            )
        size = labels[0].size
        if entries.labels:
            return Factor(make_node("diag", (entries.node,), (size, size)), labels)
        return Factor(ops.make_mul(entries.node, ops.make_identity(size)), labels)

    def _build_sum(self, nodes: list[Node]) -> Node:
        """A sum, which is not computed again in another order or with the other sign."""
        key, opposite = (
            frozenset((node, signed.count(node)) for node in signed)
            for signed in (nodes, [ops.make_neg(node) for node in nodes])
        )
        if opposite in self._sums and len(nodes) > 1:
            return ops.make_neg(self._sums[opposite])
        return self._sums.setdefault(
            key, self.cache_node(reduce(stable.make_stable_add, nodes, ops.ZERO))
        )

    def _contract_term(self, term: Term, labels: Labels) -> Factor:
        term = apply_limits(term)
        numerators = [f for f in term.factors if not f.labels and f.power > 0]
        denominators = [f for f in term.factors if not f.labels and f.power < 0]
        parts = [self._contract_factors(group, labels) for group in _group_connected(term)]
        numbers = [ops.make_power(f.node, f.power) for f in numerators]
        numbers += [part.node for part in parts if not part.labels]
        divisor = ops.multiply_nodes([ops.make_power(f.node, -f.power) for f in denominators])
        scale = ops.make_div(ops.scale_node(term.coefficient, ops.multiply_nodes(numbers)), divisor)
        arrays = sorted((part for part in parts if part.labels), key=lambda part: len(part.labels))
        result = Factor(scale)
        for part in arrays:
            result = self._contract_pair(result, part, labels)
        self.cache_node(result.node)
        return result

    def _contract_factors(self, factors: list[Factor], kept: Labels) -> Factor:
        """Contract connected `factors` over the labels that are not in `kept`."""
        factors = [each for factor in factors for each in _split_even_power(factor, len(factors))]
        while len(factors) > _MAX_SEARCH_FACTORS:
            factors = self._merge_cheapest(factors, kept)

        @cache
        def generate_orders(chosen: tuple[int, ...]) -> list[Factor]:
            others = [factor for index, factor in enumerate(factors) if index not in chosen]
            needed = kept + collect_labels(others)
            if len(chosen) == 1:
                return [_sum_factor(factors[chosen[0]], needed)]
            found = [
                self._contract_pair(left, right, needed)
                for count in range(len(chosen) - 1, 0, -1)
                for first in combinations(chosen[:-1], count)
                for left in generate_orders(first)
                for right in generate_orders(tuple(index for index in chosen if index not in first))
                if set(left.labels) & set(right.labels) or not (left.labels and right.labels)
            ]
            best = (
                self.costs.find_candidates([candidate.node for candidate in found], self.known)
                if found
                else []
            )
            return [found[position] for position in best]

        found = generate_orders(tuple(range(len(factors))))
        labels = tuple(label for label in kept if label in found[0].labels)
        nodes = [candidate.align_to(labels) for candidate in found]
        return Factor(self.cache_node(self.costs.select_cheapest(nodes, self.known)), labels)

    def _merge_cheapest(self, factors: list[Factor], kept: Labels) -> list[Factor]:
        options = []
        for first, second in combinations(range(len(factors)), 2):
            if set(factors[first].labels) & set(factors[second].labels):
                others = [f for index, f in enumerate(factors) if index not in (first, second)]
                pair = self._contract_pair(
                    factors[first], factors[second], kept + collect_labels(others)
                )
                options.append([*others[:first], pair, *others[first:]])
        return min(
            options, key=lambda fs: sum(self.costs.estimate_cost(f.node, self.known)[0] for f in fs)
        )

    def _contract_pair(self, left: Factor, right: Factor, needed: Labels) -> Factor:
        """The product of two factors, summed over the labels that are not in `needed`."""
        both = get_distinct_labels(*left.labels, *right.labels)
        kept = self.order_labels(tuple(label for label in both if label in needed))
        summed = tuple(label for label in both if label not in needed)
        if not summed:
            return Factor(ops.make_mul(left.align_to(kept), right.align_to(kept)), kept)
        if max(len(left.labels), len(right.labels)) > 2:
            return Factor(make_einsum([left, right], kept), kept)
        if not kept:
            return Factor(ops.make_inner(left.node, right.align_to(left.labels)))
        if set(left.labels) == set(right.labels):
            return Factor(
                ops.make_rowdot(*(f.align_to(kept + summed) for f in (left, right))), kept
            )
        if kept[0] not in left.labels:
            left, right = right, left
        product = ops.make_matmul(
            left.align_to(kept[:1] + summed), right.align_to(summed + kept[1:])
        )
        return Factor(product, kept)


def _group_connected(term: Term) -> list[list[Factor]]:
    """The factors that have axes, in groups that share no label."""
    arrays = [factor for factor in term.factors if factor.labels]
    groups: list[list[Factor]] = []
    for factor in arrays:
        linked = [group for group in groups if set(factor.labels) & set(collect_labels(group))]
        merged = sorted([factor, *(each for group in linked for each in group)], key=arrays.index)
        groups = [*(group for group in groups if group not in linked), merged]
    return groups


def _split_even_power(factor: Factor, factor_count: int) -> list[Factor]:
    """An even power is two factors, so that a sum of squares is an inner product."""
    is_even = factor.power > 0 and factor.power % 2 == 0
    if is_even and factor_count < _MAX_SEARCH_FACTORS and factor.node.op not in ("sqrt", "abs"):
        return [Factor(ops.make_power(factor.node, factor.power // 2), factor.labels)] * 2
    return [Factor(ops.make_power(factor.node, factor.power), factor.labels)]


def _sum_factor(factor: Factor, needed: Labels) -> Factor:
    axes = [axis for axis, label in enumerate(factor.labels) if label not in needed]
    labels = tuple(label for label in factor.labels if label in needed)
    return replace(factor, node=ops.reduce_sum(factor.node, axes), labels=labels)
