"""Rewrites a scalar differential as a sum of tr(Gᵀ dW), to extract each coefficient G."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from derive.derivation import Chain
from derive.expr import (
    ONE,
    Add,
    DeriveError,
    Differential,
    Entry,
    Expr,
    Identity,
    Index,
    IndexSum,
    Mul,
    Ones,
    Rows,
    Transpose,
    is_zero,
    make_fresh_name,
    make_product,
    make_sum,
    make_zeros,
    memoize,
)
from derive.ops.linalg import Trace, make_inner_product
from derive.rules import Rule
from derive.rules.adjoints import ISOLATION, REGROUPING
from derive.rules.matcher import Matcher, instantiate_pattern
from derive.simplify import Term, estimate_cost, get_terms, normalize_expression, to_term
from derive.tensor.index_notation import nest_binders

_ENTRY_SELECTION = "collect the coefficient of each entry"


@dataclass(frozen=True)
class Pairing:
    """The inner product of `weight` with a term linear in a differential, summed over `indices`."""

    weight: Expr
    differential: Expr
    indices: tuple[Index, ...] = ()

    @property
    def expr(self) -> Expr:
        return nest_binders(
            IndexSum, self.indices, make_inner_product(self.weight, self.differential)
        )


def extract_coefficients(differential: Expr, chain: Chain | None = None) -> dict[Expr, Expr]:
    """Return G for each variable whose differential occurs. Record the steps in `chain`."""
    pairings = _regroup_pairings([Pairing(ONE, differential)])
    while pending := [each for each in pairings if not isinstance(each.differential, Differential)]:
        # The largest first, so that common subexpressions are merged before being rewritten.
        rule, _ = _apply_adjoint_rule(
            max(pending, key=lambda each: estimate_cost(each.differential))
        )
        rewritten = [_apply_named_rule(rule, each) for each in pairings]
        pairings = _regroup_pairings(rewritten)
        if chain:
            name, reason = (rule.name, rule.caption) if isinstance(rule, Rule) else (rule, "")
            chain.add_step(name, make_sum(map(_normalize_pairing, rewritten)), reason)
    weights: dict[Expr, list[Expr]] = {}
    for each in pairings:
        weights.setdefault(each.differential.args[0], []).append(each.weight)
    return {variable: normalize_expression(make_sum(terms)) for variable, terms in weights.items()}


def _normalize_pairing(pairing: Pairing) -> Expr:
    """Return the normal form, but keep the factor order that a rule gave to a trace."""
    inside = to_term(Mul(Transpose(pairing.weight), pairing.differential))
    if pairing.indices or not pairing.differential.shape.is_matrix or _is_uniform(pairing.weight):
        return normalize_expression(pairing.expr)
    trace = (Trace(make_product(inside.chain)), ONE)
    return Term(inside.coefficient, (*inside.scalars, trace)).expr


def _is_uniform(weight: Expr) -> bool:
    """Return whether `weight` contains 1ᵀ, which expresses a sum as an inner product."""
    return any(
        isinstance(each, Transpose) and isinstance(each.arg, Ones) for each in to_term(weight).chain
    )


def extract_coefficient(differential: Expr, variable: Expr) -> Expr:
    return extract_coefficients(differential).get(variable, make_zeros(variable.shape))


def _apply_named_rule(rule: Rule | str, pairing: Pairing) -> Pairing:
    if isinstance(pairing.differential, Differential):
        return pairing
    applicable, rewritten = _apply_adjoint_rule(pairing)
    return rewritten if applicable == rule else pairing


def _regroup_pairings(pairings: Iterable[Pairing]) -> list[Pairing]:
    """Split sums, apply the regrouping rules, and add the weights of equal differentials.

    Terms whose differential is already isolated stay separate until the gradient is extracted.
    """
    weights: dict[tuple[Expr, tuple[Index, ...], int], list[Expr]] = {}
    pending = list(pairings)[::-1]
    while pending:
        pairing = _move_sums_inward(pending.pop())
        linear_part = pairing.differential
        if is_zero(linear_part) or is_zero(pairing.weight):
            continue
        if isinstance(linear_part, Add):
            pending += [
                replace(pairing, differential=term.expr)
                for term in reversed(get_terms(linear_part))
            ]
        elif isinstance(linear_part, IndexSum | Rows):
            pending.append(_expand_index_sum(pairing, linear_part))
        elif rewritten := _match_adjoint_rule(REGROUPING, pairing):
            pending.append(rewritten[1])
        else:
            group = len(weights) if isinstance(linear_part, Differential) else 0
            weights.setdefault((linear_part, pairing.indices, group), []).append(pairing.weight)
    return [
        Pairing(normalize_expression(make_sum(terms)), *key[:2]) for key, terms in weights.items()
    ]


def _move_sums_inward(pairing: Pairing) -> Pairing:
    """Move each sum over an index that the differential does not contain into the weight."""
    outer = tuple(index for index in pairing.indices if index in pairing.differential.free_indices)
    rest = [index for index in pairing.indices if index not in outer]
    return Pairing(
        normalize_expression(nest_binders(IndexSum, rest, pairing.weight)),
        pairing.differential,
        outer,
    )


def _expand_index_sum(pairing: Pairing, binder: IndexSum | Rows) -> Pairing:
    index, body = binder.index, binder.body
    used_names = {each.name for each in pairing.expr.walk() if isinstance(each, Index)}
    outside = [*pairing.weight.walk(), *pairing.indices, *binder.free_indices]
    if any(isinstance(each, Index) and each.name == index.name for each in outside):
        used_names |= {each.fields[0] for each in pairing.expr.symbols}
        index = Index(make_fresh_name(used_names, "i", "j", "l", "t"), index.size)
        body = body.replace({binder.index: index})
    weight = Entry(pairing.weight, index) if isinstance(binder, Rows) else pairing.weight
    return Pairing(weight, normalize_expression(body), (*pairing.indices, index))


@memoize
def _apply_adjoint_rule(pairing: Pairing) -> tuple[Rule | str, Pairing]:
    if isinstance(pairing.differential, Entry):
        return _ENTRY_SELECTION, _remove_indices(pairing, pairing.differential)
    if rewritten := _match_adjoint_rule(ISOLATION, pairing):
        return rewritten
    raise DeriveError(f"No rule isolates the differential in {pairing.differential}.")


def _remove_indices(pairing: Pairing, entry: Entry) -> Pairing:
    """Remove the last index of `entry`: the weights of the rows form the weight of the array."""
    *outer, index = entry.indices
    base = Entry(entry.base, *outer) if outer else entry.base
    if index in pairing.indices and index not in base.free_indices:
        rest = tuple(each for each in pairing.indices if each is not index)
        return Pairing(Rows(index, pairing.weight), base, rest)
    unit = Entry(Identity(index.size), index)
    return Pairing(Mul(unit, Transpose(pairing.weight)), base, pairing.indices)


def _match_adjoint_rule(table: tuple[Rule, ...], pairing: Pairing) -> tuple[Rule, Pairing] | None:
    if isinstance(pairing.differential, Differential):
        return None
    for rule in table:
        if not rule.could_match(Trace(make_inner_product(pairing.weight, pairing.differential))):
            continue
        left, right = (
            _split_inner_product(rule.relation.left),
            _split_inner_product(rule.relation.right),
        )
        matcher = Matcher(rule.constants, lambda each: not each.has_differential)
        for bindings in matcher.match_sequence(
            left[::-1], (pairing.differential, pairing.weight), {}, False
        ):
            weight, linear_part = (instantiate_pattern(side, bindings) for side in right)
            return rule, Pairing(weight, normalize_expression(linear_part), pairing.indices)
    return None


def _split_inner_product(product: Expr) -> tuple[Expr, Expr]:
    """Return the two operands of an inner product of the form a b, aᵀb or tr(AᵀB)."""
    left, right = (product.arg if isinstance(product, Trace) else product).args
    if isinstance(left, Transpose):
        return left.arg, right
    return left if left.is_scalar else Transpose(left), right
