"""Squared distances between rows: expanded for derivations, and as differences for code.

‖u‖² − 2uᵀv + ‖v‖² is the only matrix form, but far from the origin it cancels catastrophically.
"""

from collections.abc import Iterator

from derive.expr import (
    TWO,
    Add,
    Entry,
    Expr,
    Index,
    Mul,
    Neg,
    Ones,
    Power,
    Rows,
    Transpose,
    make_difference,
    make_sum,
    memoize,
)
from derive.ops import Operation
from derive.ops.reductions import make_squared_norm
from derive.simplify import Term, get_terms, negate_expression, normalize_expression


def make_squared_distances(left: Expr, right: Expr) -> Expr:
    """Return the squared distance from each row of `left` to each row of `right`."""
    left_norms = Mul(_sum_squares_by_row(left), Transpose(Ones(right.shape.rows)))
    right_norms = Mul(Ones(left.shape.rows), Transpose(_sum_squares_by_row(right)))
    return normalize_expression(Add(left_norms, Neg(Mul(TWO, left, Transpose(right))), right_norms))


def _sum_squares_by_row(matrix: Expr) -> Expr:
    return normalize_expression(Mul(Power(matrix, TWO), Ones(matrix.shape.columns)))


@memoize
def restore_differences(expr: Expr) -> Expr:
    """Replace each expanded matrix of squared distances by its index form."""
    expr = expr.with_args(*map(restore_differences, expr.args))
    if isinstance(expr, Add) and expr.shape.is_matrix and not expr.free_indices:
        for scale, left, right in _generate_candidates(get_terms(expr)):
            parts = (
                Neg(Mul(scale, term.expr))
                for term in get_terms(make_squared_distances(left, right))
            )
            rest = get_terms(Add(expr, *parts))
            if len(rest) <= len(get_terms(expr)) - 3:
                i, j = Index("i", left.shape.rows), Index("j", right.shape.rows)
                squares = Rows(
                    i, Rows(j, make_squared_norm(make_difference(Entry(left, i), Entry(right, j))))
                )
                restored = make_sum([*(term.expr for term in rest), Mul(scale, squares)])
                return restore_differences(normalize_expression(restored))
    return expr


def _generate_candidates(terms: tuple[Term, ...]) -> Iterator[tuple[Expr, Expr, Expr]]:
    lefts, rights = [], []
    for term in terms:
        match term.chain:
            case (Operation(Power(rows, exponent)), Transpose(Ones())) if exponent is TWO:
                lefts.append((term.scale, rows))
            case (Ones(), Transpose(Operation(Power(rows, exponent)))) if exponent is TWO:
                rights.append(rows)
    for scale, left in lefts:
        for right in rights:
            if left.shape.columns == right.shape.columns:
                yield from ((scale, left, signed) for signed in (right, negate_expression(right)))
