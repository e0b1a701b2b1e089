"""Arithmetic on values of the form coefficient * factors * exp(exponent).

The exponent contains what can overflow or underflow, so products and quotients only add exponents.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce

from derive.codegen import ops
from derive.codegen.exponents import (
    Linear,
    emit_exponential,
    emit_linear,
    get_hinge,
    make_log_constant,
    make_softplus,
    parse_linear,
)
from derive.codegen.ir import Node
from derive.codegen.ops import ONE, ZERO, make_entrywise

_MAX_CANCELLED_TERMS, _MAX_EXPANDED_TERMS = 8, 64
_MAX_DENOMINATORS = 4  # each doubles the terms of a numerator over the common denominator


@dataclass(frozen=True)
class Monomial:
    coefficient: Fraction = Fraction(1)
    factors: Linear = field(default_factory=Linear)  # each atom, with its integer power
    exponent: Linear = field(default_factory=Linear)

    @classmethod
    def from_node(cls, node: Node) -> "Monomial":
        if node.op == "constant":
            return cls(node.data)
        if node.op == "neg":
            return -cls.from_node(node.args[0])
        return cls(factors=Linear.from_atom(node))

    def __mul__(self, other: "Monomial") -> "Monomial":
        return Monomial(
            self.coefficient * other.coefficient,
            self.factors + other.factors,
            self.exponent + other.exponent,
        )

    def __neg__(self) -> "Monomial":
        return replace(self, coefficient=-self.coefficient)

    def __pow__(self, power: int) -> "Monomial":
        return Monomial(self.coefficient**power, self.factors * power, self.exponent * power)

    def apply_view(self, axes: tuple[int | None, ...]) -> "Monomial":
        factors, exponent = self.factors.apply_view(axes), self.exponent.apply_view(axes)
        return Monomial(self.coefficient, factors, exponent)

    def emit_mantissa(self) -> Node:
        above = [ops.make_power(node, k) for node, k in self.factors.terms if k > 0]
        below = [ops.make_power(node, -k) for node, k in self.factors.terms if k < 0]
        return ops.make_div(
            ops.scale_node(self.coefficient, ops.multiply_nodes(above)), ops.multiply_nodes(below)
        )

    def emit_node(self) -> Node:
        return ops.make_mul(self.emit_mantissa(), emit_exponential(self.exponent))


Polynomial = list[Monomial]


def make_exp(exponent: Linear, coefficient: Fraction | int = 1) -> Monomial:
    return Monomial(Fraction(coefficient), exponent=exponent)


def make_normal_tail(argument: Linear) -> Monomial:
    """erfc(argument)/2."""
    return make_exp(Linear.from_atom(make_entrywise("log_tail", emit_linear(argument))))


def collect_terms(terms: Iterable[Monomial]) -> Polynomial:
    totals: dict[tuple[Linear, Linear], Fraction] = {}
    for term in terms:
        key = term.factors, term.exponent
        totals[key] = totals.get(key, Fraction(0)) + term.coefficient
    return [Monomial(coefficient, *key) for key, coefficient in totals.items() if coefficient]


def multiply_polynomials(left: Polynomial, right: Polynomial) -> Polynomial:
    return collect_terms(first * second for first in left for second in right)


def cancel_terms(terms: Polynomial, is_under_log: bool = False) -> Polynomial | None:
    """An equal polynomial without the terms that cancel in a tail, or None if none do.

    With `is_under_log`, a difference that tends to 1 counts too, since its logarithm tends to 0.
    """
    if not 1 < len(terms) <= _MAX_CANCELLED_TERMS:
        return None
    if (tails := _cancel_normal_tails(terms)) is not None:
        return tails
    expanded = _expand_terms(terms, "tanh")
    if expanded is None:
        return None
    if len({term.coefficient > 0 for term in expanded}) < 2 and len(expanded) >= len(terms):
        return None
    denominator: dict[Node, Fraction] = {}
    for term in expanded:
        for atom, k in term.exponent.terms:
            if atom.owner.op == "softplus" and k.denominator == 1:
                denominator[atom] = min(denominator.get(atom, Fraction(0)), k)
    if sum(k < 0 for k in denominator.values()) > _MAX_DENOMINATORS:
        return None
    common = make_exp(Linear.from_terms(denominator.items()))
    numerators = [_expand_softplus(term * common**-1) for term in expanded]
    if any(numerator is None for numerator in numerators):
        return None
    parts = [term for numerator in numerators for term in numerator or ()]
    numerator = collect_terms(parts)
    has_cancelled = len(numerator) < len({(term.factors, term.exponent) for term in parts})
    if len(expanded) < len(terms):  # the 1 in the expansion of tanh has cancelled
        has_cancelled = True
    if is_under_log and all(term.coefficient > 0 and not term.factors for term in numerator):
        has_cancelled = True
    is_short = len(numerator) <= len(terms) and len({term.factors for term in numerator}) <= 1
    return [term * common for term in numerator] if has_cancelled and is_short else None


def _expand_terms(terms: Polynomial, op: str) -> Polynomial | None:
    """Rewrite each factor tanh(a) as 1 - 2 sigmoid(-2a), or each erf(a) as 1 - erfc(a)."""
    result: Polynomial = []
    for term in terms:
        expanded = [term]
        for node, k in term.factors.terms:
            if node.op != op or k < 0:
                continue
            argument = parse_linear(node.args[0])
            if op == "tanh":
                tail = make_exp(make_softplus(argument * 2) * -1)
            else:
                tail = make_normal_tail(argument)
            inverse = Monomial.from_node(node) ** -1
            for _ in range(int(k)):
                expanded = multiply_polynomials(
                    expanded, [inverse, inverse * tail * Monomial(Fraction(-2))]
                )
                if len(expanded) > _MAX_EXPANDED_TERMS:
                    return None
        result += expanded
    return collect_terms(result)


def _expand_softplus(term: Monomial) -> Polynomial | None:
    """Expand each exp(k softplus(a)) as (1 + exp(a))^k."""
    expanded = [term]
    for atom, k in term.exponent.terms:
        hinge = get_hinge(atom)
        if hinge and hinge.op == "softplus" and k.denominator == 1:
            inverse = make_exp(Linear.from_atom(atom) * -1)
            binomial = [inverse, inverse * make_exp(parse_linear(hinge.args[0]))]
            for _ in range(int(k)):
                expanded = multiply_polynomials(expanded, binomial)
                if len(expanded) > _MAX_EXPANDED_TERMS:
                    return None
    return expanded


def _cancel_normal_tails(terms: Polynomial) -> Polynomial | None:
    """Use Q(a) + Q(-a) = 1, for Q = erfc/2, so that no two terms near 1 are subtracted."""
    expanded = _expand_terms(terms, "erf")
    if expanded is None:
        return None
    for term in expanded:
        for atom, k in term.exponent.terms:
            if atom.op != "log_tail" or k != 1:
                continue
            argument = parse_linear(atom.args[0])
            cofactor = term * make_exp(Linear.from_atom(atom) * -1)
            others = [other for other in expanded if other is not term]
            if -cofactor in others:
                others.remove(-cofactor)
                result = collect_terms([*others, -cofactor * make_normal_tail(argument * -1)])
                return _cancel_normal_tails(result) or result
            for other in others:
                match other * cofactor**-1:
                    case Monomial(c, Linear(()), Linear(((Node("log_tail", (b,)), p),))) if (
                        c == -1 and p == 1 and "pick" not in (b.op, atom.args[0].op)
                    ):
                        others.remove(other)
                        return [*others, *(cofactor * q for q in _subtract_tails(atom.args[0], b))]
    has_erf = any(node.op == "erf" for term in terms for node, _ in term.factors.terms)
    return expanded if has_erf and len(expanded) < len(terms) else None


def _subtract_tails(first: Node, second: Node) -> Polynomial:
    """Q(first) - Q(second), which equals Q(-second) - Q(-first), on the side where Q is small."""
    side = ops.make_add(first, second)
    upper = make_entrywise("pick", side, first, ops.make_neg(second))
    lower = make_entrywise("pick", side, second, ops.make_neg(first))
    return [make_normal_tail(Linear.from_atom(upper)), -make_normal_tail(Linear.from_atom(lower))]


def factor_sum(terms: Sequence[Monomial]) -> Monomial:
    """The sum as one monomial, whose mantissa neither overflows nor underflows."""
    groups: dict[Linear, Polynomial] = {}
    for term in terms:
        groups.setdefault(term.exponent, []).append(term)
    merged = [
        group[0]
        if len(group) == 1
        else Monomial.from_node(ops.sum_nodes([term.emit_mantissa() for term in group]))
        * make_exp(exponent)
        for exponent, group in groups.items()
    ]
    # Terms of one sign are added first, so that at most one difference remains.
    signs = [[t for t in merged if (t.coefficient > 0) == sign] for sign in (True, False)]
    parts = [reduce(_add_monomials, group) for group in signs if group]
    return reduce(_add_monomials, parts) if parts else Monomial(Fraction(0))


def _add_monomials(first: Monomial, second: Monomial) -> Monomial:
    ratio = first * second**-1
    difference = ratio.exponent
    if all(ops.is_positive(node) for node, _ in ratio.factors.terms):
        logs = Linear.from_terms(
            (make_entrywise("log", node), k) for node, k in ratio.factors.terms
        )
        difference += logs + make_log_constant(abs(ratio.coefficient))
        if ratio.coefficient > 0:
            return second * make_exp(make_softplus(difference))
        argument = emit_linear(difference)
        ramp = Linear.from_atom(make_entrywise("ramp", argument, argument))
        return (
            -second * Monomial.from_node(make_entrywise("scaled_expm1", argument)) * make_exp(ramp)
        )
    operands = emit_linear(difference), first.emit_mantissa(), second.emit_mantissa()
    mantissa = Monomial.from_node(make_entrywise("scaled_mixture", *operands))
    return mantissa * make_exp(second.exponent + make_mixture_shift(*operands))


def make_mixture_shift(a: Node, first: Node, second: Node) -> Linear:
    """The exponent that `scaled_mixture` takes out of first*exp(a) + second."""
    return Linear.from_atom(make_entrywise("ramp", a, select_dominant(a, first, second)))


def select_dominant(a: Node, first: Node, second: Node) -> Node:
    """At least 0 where the first term of first*exp(a) + second sets the shift.

    A term whose weight is 0 must not set it, or the other term could underflow.
    """
    for weight, choice in ((first, ops.make_neg(ONE)), (second, ONE)):
        if weight.op != "constant":
            a = make_entrywise("if_zero", weight, choice, a)
    return a


def shift_exponentials(a: Node, first: Node, second: Node) -> tuple[Node, Node]:
    """exp(a) and 1, both divided by the dominant one."""
    selector = select_dominant(a, first, second)
    return (
        make_entrywise("finite_exp", make_entrywise("pick", selector, ZERO, a)),
        make_entrywise("finite_exp", make_entrywise("pick", selector, ops.make_neg(a), ZERO)),
    )


def expand_scaled_mixture(a: Node, first: Node, second: Node) -> Node:
    upper, lower = shift_exponentials(a, first, second)
    return ops.make_add(ops.make_mul(first, upper), ops.make_mul(second, lower))


def view_polynomial(terms: Polynomial, axes: tuple[int | None, ...]) -> Polynomial:
    return [term.apply_view(axes) for term in terms]
