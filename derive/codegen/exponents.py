"""Exponents and logarithms as linear combinations of nodes, in which equal terms cancel exactly."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import prod

from derive.codegen import ops
from derive.codegen.ir import Node, make_node
from derive.codegen.ops import ONE, ZERO, make_entrywise
from derive.expr import memoize

# h(a) = a + h(-a) for these. `ramp(a, selector)` is a where selector >= 0, and 0 elsewhere.
# `weighted_softplus(a, v, w)` is log(v exp(a) + w), for which v and w are also swapped.
_HINGES = ("softplus", "ramp", "weighted_softplus")


@dataclass(frozen=True)
class Linear:
    """A sum of atoms with rational coefficients. The constant term's atom is `ONE`."""

    terms: tuple[tuple[Node, Fraction], ...] = ()

    @classmethod
    def from_terms(cls, terms: Iterable[tuple[Node, Fraction | int]]) -> "Linear":
        totals: dict[Node, Fraction] = {}
        for atom, coefficient in terms:
            totals[atom] = totals.get(atom, Fraction(0)) + coefficient
        nonzero = (term for term in totals.items() if term[1])
        return cls(tuple(sorted(nonzero, key=lambda term: term[0].order, reverse=True)))

    @classmethod
    def from_atom(cls, atom: Node) -> "Linear":
        return cls(((atom, Fraction(1)),))

    def __add__(self, other: "Linear") -> "Linear":
        return Linear.from_terms(self.terms + other.terms)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1

    def __mul__(self, scale: Fraction | int) -> "Linear":
        return Linear.from_terms((atom, k * scale) for atom, k in self.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def get_coefficient(self, atom: Node) -> Fraction:
        return dict(self.terms).get(atom, Fraction(0))

    def apply_view(self, axes: tuple[int | None, ...]) -> "Linear":
        return Linear.from_terms((view_array(atom, axes), k) for atom, k in self.terms)


def view_array(node: Node, axes: tuple[int | None, ...]) -> Node:
    """`ops.make_view`, except that it leaves a scalar to broadcast."""
    return ops.make_view(node, axes) if node.shape else node


@memoize
def parse_linear(node: Node) -> Linear:
    match node:
        case Node("constant", _, value):
            return Linear.from_terms([(ONE, value)])
        case Node("add", (left, right)):
            return parse_linear(left) + parse_linear(right)
        case Node("sub", (left, right)):
            return parse_linear(left) - parse_linear(right)
        case Node("neg", (operand,)):
            return parse_linear(operand) * -1
        case Node("mul", (Node("constant", _, value), operand)):
            return parse_linear(operand) * value
        case Node("div", (operand, Node("constant", _, value))) if value:
            return parse_linear(operand) * (1 / value)
        case Node("view", (operand,), axes):
            return parse_linear(operand).apply_view(axes)
        case Node("softplus", (operand,)):
            return make_softplus(parse_linear(operand))
    return Linear.from_atom(node)


def make_log_constant(value: Fraction) -> Linear:
    if value == 1:
        return Linear()
    atom = make_entrywise("log", ops.make_constant(max(value, 1 / value)))
    return Linear.from_atom(atom) * (1 if value > 1 else -1)


def make_softplus(argument: Linear) -> Linear:
    """log(1 + exp(argument)), with one atom for these signs of `argument`."""
    if argument and argument.terms[0][1] < 0:
        return argument + make_softplus(argument * -1)
    return Linear.from_atom(make_entrywise("softplus", emit_linear(argument)))


def get_hinge(atom: Node) -> Node | None:
    """The atom as one of `_HINGES`, with any view moved to its operands."""
    if atom.op == "view" and (inner := atom.args[0]).op in _HINGES:
        return make_node(
            inner.op, tuple(view_array(arg, atom.data) for arg in inner.args), atom.shape
        )
    return atom if atom.op in _HINGES else None


def emit_linear(linear: Linear) -> Node:
    """The sum as a node, in which no term cancels the asymptote of another."""
    return _sum_terms(merge_asymptotes(linear, use_logcosh=True))


def emit_exponential(exponent: Linear) -> Node:
    """exp(exponent), as a product of sigmoids or a softmax where it is one."""
    exponent = merge_asymptotes(exponent, use_logcosh=False)
    factors = []
    for atom, k in exponent.terms:
        hinge = get_hinge(atom)
        if hinge and hinge.op == "softplus" and k < 0 and k.denominator == 1:
            factors.append(
                ops.make_power(make_entrywise("sigmoid", ops.make_neg(hinge.args[0])), -k)
            )
        elif atom.op == "logsoftmax" and k > 0 and k.denominator == 1:
            factors.append(
                ops.make_power(make_node("softmax", atom.args, atom.shape, atom.data), k)
            )
        elif atom.is_number:
            factors.append(make_entrywise("exp", ops.scale_node(k, atom)))
        else:
            return make_entrywise("exp", _sum_terms(exponent))
    return ops.multiply_nodes(factors)


def merge_asymptotes(linear: Linear, use_logcosh: bool) -> Linear:
    """Merge each hinge and logsumexp with the terms that would cancel it in a tail."""
    for atom, k in linear.terms:
        if branches := _split_at_hinge(linear, atom, k):
            upper, lower = (_sum_terms(_merge_each(each, use_logcosh)) for each in branches[1:])
            return Linear.from_atom(make_entrywise("pick", branches[0], upper, lower))
    return _merge_each(linear, use_logcosh)


def _split_at_hinge(linear: Linear, atom: Node, k: Fraction) -> tuple[Node, Linear, Linear] | None:
    """If softplus terms cancel the slope of the hinge `atom`: a selector and a form for each sign.

    In each form, first that for a selector >= 0, the asymptotes are explicit and cancel exactly.
    """
    hinge = get_hinge(atom)
    if hinge is None or hinge.op == "weighted_softplus":
        return None
    argument = parse_linear(hinge.args[0])
    lower = linear - Linear.from_atom(atom) * k if hinge.op == "ramp" else linear
    upper = lower + argument * k if hinge.op == "ramp" else lower
    is_cancelled = False
    for other, c in linear.terms:
        softplus = get_hinge(other)
        if softplus is None or softplus.op != "softplus":
            continue
        own = parse_linear(softplus.args[0])
        coefficient = sum(own.get_coefficient(a) * s for a, s in argument.terms if not a.is_number)
        flipped = Linear.from_atom(make_entrywise("softplus", ops.make_neg(softplus.args[0])))
        change = (own + flipped - Linear.from_atom(other)) * c
        upper += change * int(coefficient > 0)
        lower += change * int(coefficient < 0)
        is_cancelled = is_cancelled or (coefficient != 0 and c * k < 0)
    return (hinge.args[-1], upper, lower) if is_cancelled else None


def _merge_each(linear: Linear, use_logcosh: bool) -> Linear:
    merged, pending = Linear(), linear
    while atom := next((a for a, _ in pending.terms if _has_asymptote(a)), None):
        k = pending.get_coefficient(atom)
        pending -= Linear.from_atom(atom) * k
        if hinge := get_hinge(atom):
            replacement, pending = _merge_hinge(hinge, k, pending, use_logcosh)
        else:
            replacement, pending = _merge_logsumexp(atom, k, pending)
        merged += replacement
    return merged + pending


def _has_asymptote(atom: Node) -> bool:
    owner = atom.owner
    return owner.op in _HINGES or (owner.op == "logsumexp" and len(owner.args) == 1)


def _merge_logsumexp(atom: Node, k: Fraction, rest: Linear) -> tuple[Linear, Linear]:
    (scores,), axes = atom.owner.args, atom.owner.data
    argument = parse_linear(scores)
    is_cancelled = all(rest.get_coefficient(a) == -k * c for a, c in argument.terms)
    if is_cancelled and atom is ops.restore_reduced_axes(atom.owner, axes):
        merged = make_node("logsoftmax", (scores,), scores.shape, axes)
        return Linear.from_atom(merged) * -k, rest + argument * k
    return Linear.from_atom(atom) * k, rest


def _merge_hinge(
    hinge: Node, k: Fraction, rest: Linear, use_logcosh: bool
) -> tuple[Linear, Linear]:
    """Rewrite k*hinge + rest as the sum of the two results."""

    def join_branches(upper: Linear, lower: Linear) -> Linear:
        """lower + hinge(upper - lower)."""
        first, second = emit_linear(upper), emit_linear(lower)
        if hinge.op == "ramp":
            return Linear.from_atom(make_entrywise("pick", hinge.args[1], first, second))
        if hinge.op == "weighted_softplus":
            return Linear.from_atom(make_entrywise("log_mixture", first, second, *hinge.args[1:]))
        if ZERO in (first, second):
            return Linear.from_atom(make_entrywise("softplus", ops.make_add(first, second)))
        return Linear.from_atom(make_entrywise("logaddexp", first, second))

    argument = _parse_argument(hinge.args[0])
    ratios = {a: -rest.get_coefficient(a) / (k * c) for a, c in argument.terms if not a.is_number}
    fraction = min([Fraction(1), *ratios.values()]) if ratios else Fraction(0)
    if fraction == Fraction(1, 2) and use_logcosh and hinge.op == "softplus":
        logcosh = Linear.from_atom(make_entrywise("logcosh", emit_linear(argument * fraction)))
        return logcosh * k, rest + (argument * fraction + make_log_constant(Fraction(2))) * k
    if fraction > 0:
        flipped = join_branches(Linear(), argument * -1) * (k * fraction)
        kept = join_branches(argument, Linear()) * (k * (1 - fraction))
        return flipped + kept, rest + argument * (k * fraction)
    lower = Linear.from_terms((a, -c) for a, c in argument.terms if ratios.get(a, 0) >= 1)
    return join_branches(argument + lower, lower) * k, rest - lower * k


def _parse_argument(node: Node) -> Linear:
    """`parse_linear`, which also undoes the merging of a hinge in a nested sum."""
    result = Linear()
    for atom, k in parse_linear(node).terms:
        if atom.op == "logaddexp":
            upper, lower = map(_parse_argument, atom.args)
            result += (lower + make_softplus(upper - lower)) * k
        else:
            result += Linear.from_atom(atom) * k
    return result


def _sum_terms(linear: Linear) -> Node:
    logs = [
        (atom, k)
        for atom, k in linear.terms
        if atom.op == "log" and atom.args[0].op == "constant" and atom.args[0].data > 0
        if k.denominator == 1 and abs(k) <= 8
    ]
    constant = prod((atom.args[0].data ** k for atom, k in logs), start=Fraction(1))
    terms = (linear - Linear.from_terms(logs) + make_log_constant(constant)).terms
    scales = {abs(k) for _, k in terms}
    scale = scales.pop() if len(scales) == 1 else Fraction(1)
    return ops.scale_node(
        scale, ops.sum_nodes([ops.scale_node(k / scale, atom) for atom, k in terms])
    )
