"""Searches for a short form of an expression by extracting common factors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import gcd, lcm

from derive.expr import (
    ONE,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Number,
    Power,
    Shape,
    Transpose,
    make_entrywise_product,
    make_product,
    make_sum,
    memoize,
)
from derive.ops.linalg import Diag
from derive.ops.reductions import Sum
from derive.simplify.canonical_keys import compute_key, compute_power_key
from derive.simplify.cost import estimate_cost
from derive.simplify.display_forms import rewrite_for_display
from derive.simplify.entrywise import get_entrywise_powers
from derive.simplify.expansion import expand_products
from derive.simplify.normal_form import build_sum, get_addends, get_terms, normalize_expression
from derive.simplify.term import Powers, Term

_MAX_SEARCH_TERMS = 6  # a longer sum takes its common factors greedily
_MAX_SEARCH_FACTORS = 3
_MAX_GROWTH_STEPS = 3  # recursive calls on one search path that do not decrease `_measure_sum`
_MAX_FACTORING_COST = 4000
_MAX_EXPANSION_COST = 150
_MIN_EXPANSION_GAIN = 0.13  # the relative saving that justifies losing the derivation's structure


@dataclass(frozen=True)
class FactorGroup:
    """Terms that share a factor, with the functions that extract it and apply it to their sum."""

    term_indices: list[int]
    common_factor: Expr
    extract_cofactor: Callable[[Term], Expr]
    apply_factor: Callable[[Expr], Expr]
    is_denominator: bool = False


def shorten_expression(expr: Expr) -> Expr:
    """The shortest equal expression that the search finds."""
    return rewrite_for_display(factor_expression(expr))


@memoize
def factor_expression(expr: Expr) -> Expr:
    """Return the shortest normal form found by factoring each sum, with and without expansion."""
    expr = normalize_expression(expr)
    is_function = isinstance(expr, Apply) and expr.function != "sqrt"
    if isinstance(expr, Named) or is_function or not expr.args:
        return expr  # keep these as the user wrote them, and as the loss computes them
    return _select_factored_form(
        normalize_expression(expr.with_args(*map(factor_expression, expr.args)))
    )


def _select_factored_form(expr: Expr) -> Expr:
    best = _factor_sum(expr, _MAX_GROWTH_STEPS)
    if estimate_cost(expr) <= _MAX_EXPANSION_COST:
        expanded = expand_products(expr)
        if expanded is not expr and len(get_addends(expanded)) <= _MAX_SEARCH_TERMS:
            other = _factor_sum(expanded, _MAX_GROWTH_STEPS)
            gain = _compute_weighted_cost(best) - _compute_weighted_cost(other)
            return (
                other if gain > max(2, _MIN_EXPANSION_GAIN * _compute_weighted_cost(best)) else best
            )
    return best


@memoize
def _compute_weighted_cost(expr: Expr) -> int:
    """Return the cost plus a penalty for each identity matrix, which obscures a term's form."""
    return estimate_cost(expr) + 4 * sum(isinstance(node, Identity) for node in expr.walk())


def _measure_sum(expr: Expr) -> tuple[int, int]:
    return len(get_addends(expr)), estimate_cost(expr)


@memoize
def _factor_sum(expr: Expr, growth_steps: int) -> Expr:
    """The shortest factored form of the sum `expr`.

    Every recursive call goes through `factor_subproblem`, which decreases the tuple
    (`growth_steps`, term count, cost). So the search terminates even if a group fails to cancel.
    """
    term_list = get_terms(expr)
    if len(term_list) < 2 or estimate_cost(expr) > _MAX_FACTORING_COST:
        return expr

    def factor_subproblem(subproblem: Expr) -> Expr:
        if _measure_sum(subproblem) < _measure_sum(expr):
            return _factor_sum(subproblem, growth_steps)
        return _factor_sum(subproblem, growth_steps - 1) if growth_steps else subproblem

    if congruence := _find_congruence_group(term_list):
        return _extract_common_factors(term_list, [congruence], factor_subproblem)
    options = []
    for attempt in _list_candidate_groups(term_list):
        option = _extract_common_factors(term_list, attempt, factor_subproblem)
        if len(get_addends(option)) < len(term_list):
            options.append(factor_subproblem(option))
    return min(map(_extract_content, [*options, expr]), key=_compute_weighted_cost)


def _list_candidate_groups(term_list: Sequence[Term]) -> list[list[FactorGroup]]:
    """Return the groups to try. Factors of all terms commute, so only one order is tried."""
    powers = list(_find_power_groups(term_list))
    if universal_groups := [group for group in powers if len(group.term_indices) == len(term_list)]:
        numerator_factors = [
            group.common_factor for group in universal_groups if not group.is_denominator
        ]
        first = _make_power_group(
            universal_groups[0].term_indices, make_entrywise_product(numerator_factors), False
        )
        powers = [first] if numerator_factors else universal_groups[:1]
    groups = [
        *_find_end_groups(term_list),
        *powers,
        *_find_diagonal_groups(term_list),
        *_find_reduction_groups(term_list),
    ]
    groups.sort(key=lambda group: (-len(group.term_indices), -estimate_cost(group.common_factor)))
    if groups and len(groups[0].term_indices) == len(term_list) and not groups[0].is_denominator:
        return [groups[:1]]
    if len(term_list) > _MAX_SEARCH_TERMS:
        return [_select_disjoint_groups(groups)] if groups else []
    return [[group] for group in groups[:_MAX_SEARCH_FACTORS]]


def _select_disjoint_groups(groups: list[FactorGroup]) -> list[FactorGroup]:
    used: set[int] = set()
    chosen = []
    for group in groups:
        free = [term_index for term_index in group.term_indices if term_index not in used]
        if len(free) > 1 and not group.is_denominator:
            used.update(free)
            chosen.append(replace(group, term_indices=free))
    return chosen


def _extract_common_factors(
    term_list: Sequence[Term], groups: list[FactorGroup], factor_subproblem: Callable[[Expr], Expr]
) -> Expr:
    term_exprs = {position: term.expr for position, term in enumerate(term_list)}
    for group in groups:
        cofactor = normalize_expression(
            make_sum(
                group.extract_cofactor(term_list[term_index]) for term_index in group.term_indices
            )
        )
        if group.is_denominator:  # clearing a fraction is shorter if the numerator then cancels
            cofactor = min(cofactor, expand_products(cofactor), key=estimate_cost)
        for term_index in group.term_indices:
            del term_exprs[term_index]
        term_exprs[group.term_indices[0]] = group.apply_factor(factor_subproblem(cofactor))
    return normalize_expression(make_sum(term_exprs[position] for position in sorted(term_exprs)))


def _extract_content(expr: Expr) -> Expr:
    """Extract the greatest common divisor of the coefficients, if that shortens `expr`."""
    term_list = get_addends(expr)
    if len(term_list) < 2:
        return expr
    numerator_gcd = gcd(*(term.coefficient.numerator for term in term_list))
    content = Fraction(numerator_gcd, lcm(*(term.coefficient.denominator for term in term_list)))
    cofactor = build_sum([term.scale_by(1 / content) for term in term_list], expr.shape)
    return min(expr, normalize_expression(Mul(Number(content), cofactor)), key=estimate_cost)


def _find_end_groups(term_list: Sequence[Term]) -> Iterator[FactorGroup]:
    """Matrices that several terms start or end with."""
    for end in (0, -1):
        terms_by_key = defaultdict(list)
        for position, term in enumerate(term_list):
            if term.chain:
                terms_by_key[compute_key(term.chain[end])].append(position)
        for term_indices in terms_by_key.values():
            if len(term_indices) > 1 and any(
                len(term_list[term_index].chain) > 1 for term_index in term_indices
            ):
                yield _make_end_group(
                    term_indices, term_list[term_indices[0]].chain[end], at_left=end == 0
                )


def _find_congruence_group(term_list: Sequence[Term]) -> FactorGroup | None:
    """Find Xᵀ(…)X in every term. It shows a Hessian's structure, so its cost is not compared."""
    if any(len(term.chain) < 2 for term in term_list) or not term_list[0].chain[0].shape.is_matrix:
        return None
    left, right = term_list[0].chain[0], term_list[0].chain[-1]
    if any(
        not compute_key(term.chain[0]) == compute_key(term.chain[-1], True) == compute_key(left)
        for term in term_list
    ):
        return None
    return FactorGroup(
        list(range(len(term_list))),
        left,
        lambda term: Mul(term.scale, Identity(left.shape.columns), *term.chain[1:-1]),
        lambda cofactor: Mul(left, cofactor, right),
    )


def _make_end_group(term_indices: list[int], common_factor: Expr, at_left: bool) -> FactorGroup:
    unit = Identity(common_factor.shape.columns if at_left else common_factor.shape.rows)

    def extract_cofactor(term: Term) -> Expr:
        rest = term.chain[1:] if at_left else term.chain[:-1]
        return Mul(term.scale, make_product(rest) if rest else unit)

    def apply_factor(cofactor: Expr) -> Expr:
        return Mul(common_factor, cofactor) if at_left else Mul(cofactor, common_factor)

    return FactorGroup(term_indices, common_factor, extract_cofactor, apply_factor)


def _find_power_groups(term_list: Sequence[Term]) -> Iterator[FactorGroup]:
    """Yield shared commuting factors: the lowest numerator or highest denominator power."""
    terms_by_key: dict[object, list[tuple[int, Expr, Expr]]] = defaultdict(list)
    for position, term in enumerate(term_list):
        for base, exponent in _get_commuting_powers(term):
            if isinstance(exponent, Number):
                terms_by_key[compute_key(base), exponent.value > 0].append(
                    (position, base, exponent)
                )
            else:
                terms_by_key[compute_power_key(base, exponent)].append((position, base, exponent))
    for shared in terms_by_key.values():
        _, base, exponent = min(shared, key=lambda each: _get_exponent_value(each[2]))
        term_indices = [each[0] for each in shared]
        is_fraction = _get_exponent_value(exponent) < 0
        if len(term_indices) > 1:
            clears_denominator = is_fraction and any(each[2] is not exponent for each in shared)
            yield _make_power_group(term_indices, Power(base, exponent), clears_denominator)
        elif is_fraction and isinstance(base, Add) and len(term_list) == 2:
            yield _make_power_group([0, 1], Power(base, exponent), True)


def _get_exponent_value(exponent: Expr) -> Fraction:
    return exponent.value if isinstance(exponent, Number) else Fraction(0)


def _get_commuting_powers(term: Term) -> Powers:
    return term.scalars + (get_entrywise_powers(term.chain[0]) if len(term.chain) == 1 else ())


def _make_power_group(
    term_indices: list[int], common_factor: Expr, is_denominator: bool
) -> FactorGroup:
    def extract_cofactor(term: Term) -> Expr:
        is_only_factor = len(term.chain) == 1 and term.chain[0] is normalize_expression(
            common_factor
        )
        return term.scale if is_only_factor else Div(term.expr, common_factor)

    return FactorGroup(
        term_indices,
        common_factor,
        extract_cofactor,
        lambda cofactor: Hadamard(common_factor, cofactor),
        is_denominator,
    )


def _find_diagonal_groups(term_list: Sequence[Term]) -> Iterator[FactorGroup]:
    """Yield the group that merges a sum of diagonal matrices into one."""
    term_indices = [
        position
        for position, term in enumerate(term_list)
        if len(term.chain) == 1 and isinstance(term.chain[0], Diag)
    ]
    if len(term_indices) > 1:
        common_factor = term_list[term_indices[0]].chain[0]
        yield FactorGroup(
            term_indices, common_factor, lambda term: Mul(term.scale, term.chain[0].args[0]), Diag
        )


def _find_reduction_groups(term_list: Sequence[Term]) -> Iterator[FactorGroup]:
    """aᵀb + sum(c) is one sum of entries, inside which factors can be shared."""
    terms_by_key: dict[Shape, dict[Term, tuple[int, Expr]]] = defaultdict(dict)
    for position, term in enumerate(term_list):
        sums = [
            (base, each)
            for base, power in term.scalars
            if power is ONE and (each := _get_summand(base))
        ]
        if len(sums) == 1 and not term.chain:
            reduction, entries = sums[0]
            terms_by_key[entries.shape][term] = position, Mul(Div(term.expr, reduction), entries)
    for shared in terms_by_key.values():
        if len(shared) > 1:
            term_indices, summands = zip(*shared.values(), strict=True)
            yield FactorGroup(
                list(term_indices), ONE, dict(zip(shared, summands, strict=True)).__getitem__, Sum
            )


def _get_summand(scalar: Expr) -> Expr | None:
    """Return the array whose entries sum to `scalar`, if there is one."""
    match scalar:
        case Sum(entries):
            return entries
        case Mul((Transpose(left), right)):
            return Hadamard(left, right)
    return None
