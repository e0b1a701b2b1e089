"""Products with labelled axes, before their order is chosen.

A matrix product, a trace, a diagonal and an index sum have one representation: factors whose shared
labels are summed. So none of them needs a rule of its own to avoid a large intermediate.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations
from string import ascii_lowercase

from derive.codegen import ops
from derive.codegen.ir import Node, make_node
from derive.expr import Dimension

_IMPLICIT = ops.STRUCTURED | {"eye"}  # matrices that are not stored


@dataclass(frozen=True, eq=False)
class Label:
    size: Dimension


Labels = tuple[Label, ...]


def make_label(size: Dimension) -> Label | None:
    return None if size == 1 else Label(size)


def get_distinct_labels(*labels: Label | None) -> Labels:
    """Return the distinct `labels` other than None, in order."""
    return tuple(dict.fromkeys(label for label in labels if label))


@dataclass(frozen=True)
class Factor:
    """An array with a label on each axis, to an integer power."""

    node: Node
    labels: Labels = ()
    power: int = 1

    def align_to(self, labels: Labels) -> Node:
        """Return the node, with its axes permuted to broadcast over `labels`."""
        if not self.labels:
            return self.node
        axes = [self.labels.index(label) if label in self.labels else None for label in labels]
        return ops.make_view(self.node, axes)

    def broadcast_to(self, labels: Labels) -> Node:
        """Return an array whose axes are exactly `labels`."""
        node, shape = self.align_to(labels), tuple(label.size for label in labels)
        return node if node.shape == shape else ops.make_full(shape, node)


def collect_labels(factors: Iterable[Factor]) -> Labels:
    return get_distinct_labels(*(label for factor in factors for label in factor.labels))


def make_einsum(factors: Sequence[Factor], result: Labels) -> Node:
    letters = dict(zip(collect_labels(factors), ascii_lowercase[8:], strict=False))
    *inputs, output = (
        "".join(letters[label] for label in labels)
        for labels in (*(factor.labels for factor in factors), result)
    )
    shape = tuple(label.size for label in result)
    args = tuple(factor.node for factor in factors)
    return make_node("einsum", args, shape, f"{','.join(inputs)}->{output}")


@dataclass(frozen=True)
class Term:
    """A coefficient times the product of the factors, summed over some labels."""

    coefficient: Fraction = Fraction(1)
    factors: tuple[Factor, ...] = ()
    summed: Labels = ()

    @classmethod
    def from_node(cls, node: Node, labels: Labels = (), power: int = 1) -> "Term":
        if node.op == "constant" and (node.data or power > 0):
            return cls(node.data**power)
        if node.op == "neg":
            return cls(Fraction(-1) ** power) * cls.from_node(node.args[0], labels, power)
        if node.op == "view":
            inside = tuple(labels[node.data.index(axis)] for axis in range(node.args[0].ndim))
            return cls.from_node(node.args[0], inside, power)
        return cls(factors=(Factor(node, labels, power),))

    def __mul__(self, other: "Term") -> "Term":
        coefficient = self.coefficient * other.coefficient
        return Term(coefficient, self.factors + other.factors, self.summed + other.summed)

    def sum_over(self, *labels: Label | None) -> "Term":
        return replace(self, summed=self.summed + get_distinct_labels(*labels))

    def rename_labels(self, old: Label, new: Label) -> "Term":
        factors = tuple(
            replace(factor, labels=tuple(new if each is old else each for each in factor.labels))
            for factor in self.factors
        )
        return Term(self.coefficient, factors, tuple(s for s in self.summed if s is not old))

    def remove_factor(self, factor: Factor) -> "Term":
        position = self.factors.index(factor)
        return replace(self, factors=self.factors[:position] + self.factors[position + 1 :])

    def list_identities(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.node.op == "eye"]

    def is_dense(self, labels: Labels) -> bool:
        """Return whether a stored factor has all of `labels`."""
        arrays = (factor for factor in self.factors if factor.node.op not in _IMPLICIT)
        return any(set(labels) <= set(factor.labels) for factor in arrays)

    def normalize_term(self) -> "Term":
        """Contract identities, extract diagonals and collect equal factors."""
        for factor in self.list_identities():
            first, second = factor.labels
            if first is second:
                return self.remove_factor(factor).normalize_term()
            for old, new in ((first, second), (second, first)):
                if old in self.summed:
                    return self.remove_factor(factor).rename_labels(old, new).normalize_term()
        one_hots = [factor for factor in self.factors if factor.node.op == "one_hot"]
        for one, other in combinations(one_hots, 2):  # Y[i, a] Y[i, b] = Y[i, a] I[a, b]
            if one.node is other.node and one.labels[0] is other.labels[0] and other.power > 0:
                labels = one.labels[1], other.labels[1]
                identity = Term.from_node(ops.make_identity(labels[0].size), labels)
                return (self.remove_factor(other) * identity).normalize_term()
        used = collect_labels(self.factors)
        counts = [
            Factor(ops.make_size_node(label.size)) for label in self.summed if label not in used
        ]
        powers: dict[tuple[Node, Labels], int] = {}
        for factor in [*map(_take_diagonal, self.factors), *counts]:
            key = factor.node, factor.labels
            power = powers.get(key, 0) + factor.power
            powers[key] = min(power, 1) if factor.node.op in ops.MASKS else power
        factors = tuple(Factor(*key, power) for key, power in powers.items() if power)
        term = Term(self.coefficient, factors, tuple(s for s in self.summed if s in used))
        return term if all(powers.values()) else term.normalize_term()


def _take_diagonal(factor: Factor) -> Factor:
    """Return an equal factor with no repeated label."""
    labels = get_distinct_labels(*factor.labels)
    if labels == factor.labels:
        return factor
    if factor.node.ndim == 2:
        return Factor(
            make_node("diagonal", (factor.node,), factor.node.shape[:1]), labels, factor.power
        )
    return Factor(make_einsum([factor], labels), labels, factor.power)
