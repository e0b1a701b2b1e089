"""Eliminating among scalars without nested fractions: each coefficient is a determinant."""

from collections.abc import Mapping, Sequence
from itertools import combinations, permutations

from derive.analysis.inner_products import to_sum_form
from derive.analysis.linear_forms import to_linear_form
from derive.expr import Expr, Mul, Neg, Symbol, make_product, make_sum
from derive.simplify import normalize_expression


def eliminate_scalars(
    sides: Mapping[Symbol, Expr], eliminated: Sequence[Symbol], unknown: Symbol
) -> Expr:
    """Return the equation of `unknown` with `eliminated` eliminated, times their determinant."""
    rows = [_collect_coefficients(sides[each], list(sides)) for each in (*eliminated, unknown)]
    columns = [each for each in (*sides, None) if each not in eliminated]
    minors = [
        _compute_determinant([[row[each] for each in (*eliminated, last)] for row in rows])
        for last in columns
    ]
    pairs = zip(minors, columns, strict=True)
    return normalize_expression(
        make_sum(minor if last is None else Mul(minor, last) for minor, last in pairs)
    )


def _collect_coefficients(side: Expr, unknowns: list[Symbol]) -> dict[Symbol | None, Expr]:
    linear_terms = [to_sum_form(linear_term) for linear_term in to_linear_form(side, unknowns)]
    return {
        each: normalize_expression(
            make_sum(
                linear_term.coefficient
                for linear_term in linear_terms
                if linear_term.unknown is each
            )
        )
        for each in (*unknowns, None)
    }


def _compute_determinant(rows: list[list[Expr]]) -> Expr:
    terms = []
    for order in permutations(range(len(rows))):
        term = make_product(row[column] for row, column in zip(rows, order, strict=True))
        swaps = sum(first > second for first, second in combinations(order, 2))
        terms.append(Neg(term) if swaps % 2 else term)
    return normalize_expression(make_sum(terms))
