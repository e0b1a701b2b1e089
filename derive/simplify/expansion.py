"""Expands products of sums."""

from collections.abc import Collection, Iterable
from itertools import product
from math import prod

from derive.expr import (
    ONE,
    Add,
    Apply,
    Binder,
    Div,
    Expr,
    Mul,
    Named,
    Size,
    Symbol,
    make_sum,
    memoize,
)
from derive.simplify.entrywise import get_entrywise_powers, multiply_powers
from derive.simplify.normal_form import (
    build_sum,
    collect_like_terms,
    get_integer_value,
    get_terms,
    is_integer_literal,
    multiply_terms,
    normalize_expression,
    to_term,
)
from derive.simplify.term import Powers, Term

# A product that exceeds these limits is not expanded.
_MAX_TERMS = 64
_MAX_POWER = 4

Scope = frozenset[Expr] | None


def expand_products(expr: Expr, variables: Collection[Expr] | None = None) -> Expr:
    """Expand every sum, or only the sums and definitions that depend on `variables`."""
    scope = None if variables is None else frozenset(variables)
    return build_sum(collect_like_terms(_expand_to_terms(expr, scope), expr.shape), expr.shape)


@memoize
def _expand_to_terms(expr: Expr, scope: Scope) -> tuple[Term, ...]:
    return tuple(part for term in get_terms(expr) for part in _expand_term(term, scope))


def _expand_term(term: Term, scope: Scope) -> Iterable[Term]:
    options = [[Term(term.coefficient)]]
    options += [_expand_powers(term.scalars, ONE, scope)] if term.scalars else []
    options += [
        _expand_powers(get_entrywise_powers(factor), factor, scope) for factor in term.chain
    ]
    if prod(map(len, options)) > _MAX_TERMS:
        return [term]
    return (multiply_terms(*choice) for choice in product(*options))


def _expand_powers(powers: Powers, template: Expr, scope: Scope) -> list[Term]:
    """Return the terms of a commutative product of `powers`, with the shape of `template`."""
    options: list[list[tuple[Expr, Expr]]] = []
    for base, exponent in powers:
        expanded_factors = _expand_factor(base, scope)
        if is_integer_literal(exponent) and 0 < get_integer_value(exponent) <= _MAX_POWER:
            options += [[(part, ONE) for part in expanded_factors]] * get_integer_value(exponent)
        else:
            options.append([(base, exponent)])
    if prod(map(len, options)) > _MAX_TERMS:
        return [multiply_powers(powers, template.shape)]
    return [multiply_powers(choice, template.shape) for choice in product(*options)]


def _expand_factor(base: Expr, scope: Scope) -> list[Expr]:
    """The terms of one factor."""
    if scope is not None and not base.depends_on(scope):
        return [base]
    if isinstance(base, Named) and scope is not None:
        return [term.expr for term in _expand_to_terms(base.body, scope)]
    if isinstance(base, Mul):
        return [term.expr for term in _expand_term(Term(chain=base.args), scope)]
    if isinstance(base, Add):
        return [term.expr for term in _expand_to_terms(base, scope)]
    if base.is_linear:
        args = list(base.args)
        position = 1 if isinstance(base, Binder) else 0
        return [
            to_term(base.with_args(*args[:position], term.expr, *args[position + 1 :])).expr
            for term in _expand_to_terms(args[position], scope)
        ]
    return [base]


def clear_nested_fractions(expr: Expr) -> Expr:
    """Rewrite each denominator such as 1 + r²/c as (c + r²)/c, so that c can cancel."""

    def clear_denominator(node: Expr) -> Expr | None:
        match node:
            case Div(numerator, Add() as denominator):
                summands = get_terms(denominator)
                denominator_powers = (
                    power
                    for term in summands
                    for power in term.scalars
                    if _is_denominator_power(*power)
                )
                common = Term(scalars=tuple(dict(denominator_powers).items())).expr
                scaled_denominator = make_sum(Div(term.expr, common) for term in summands)
                return Div(Div(numerator, common), scaled_denominator)
        return node if isinstance(node, Named | Apply) else None

    return normalize_expression(normalize_expression(expr).transform(clear_denominator))


def _is_denominator_power(base: Expr, exponent: Expr) -> bool:
    return (
        isinstance(base, Symbol | Size)
        and is_integer_literal(exponent)
        and get_integer_value(exponent) < 0
    )
