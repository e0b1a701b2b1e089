"""Equivalent forms that are shorter than the normal form, for displaying a result."""

from collections.abc import Iterator

from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Power,
    Transpose,
    make_entrywise_product,
    make_product,
    memoize,
)
from derive.ops import Operation
from derive.ops.linalg import Diag, Trace
from derive.ops.reductions import Sum, make_squared_norm
from derive.simplify.cost import estimate_cost
from derive.simplify.normal_form import (
    negate_expression,
    normalize_expression,
    transpose_expression,
)

# In a product this short, a leading 1/m costs noticeably more than a trailing /m.
_MAX_SHORT_PRODUCT_COST = 10


def rewrite_for_display(expr: Expr) -> Expr:
    return _select_display_form(_remove_leading_sign(expr))


@memoize
def _select_display_form(expr: Expr) -> Expr:
    if isinstance(expr, Named):
        return expr
    if isinstance(expr, Add) and expr.shape.is_matrix and all(map(_is_signed_transpose, expr.args)):
        return Transpose(_select_display_form(Add(*map(_remove_transpose, expr.args))))
    options = [
        each.with_args(*map(_select_display_form, each.args))
        for each in (expr, *_generate_display_forms(expr))
    ]
    return min(options, key=estimate_cost)


def _generate_display_forms(expr: Expr) -> Iterator[Expr]:
    match expr:
        case Add(parts):
            yield from _move_positive_term_first(parts)
            if expr.shape.is_matrix and estimate_cost(
                transposed_form := transpose_expression(expr)
            ) + 3 < estimate_cost(expr):
                yield Transpose(transposed_form)
        case Mul(factors):
            if estimate_cost(expr) <= _MAX_SHORT_PRODUCT_COST:
                yield _move_divisor_last(expr)
            yield from _generate_product_forms(factors)
        case Apply() | Operation(is_rowwise=True):
            yield expr.with_args(*map(_move_divisor_last, expr.args))
        case Sum(Hadamard((first, *rest))) if first.shape.is_column:
            yield Mul(Transpose(first), make_entrywise_product(rest))
        case Trace(Mul((Transpose(left), right) | (left, Transpose(right)))) if left is right:
            yield make_squared_norm(left)
        case Sum(Power(base, exponent)) if exponent is TWO:
            yield make_squared_norm(base)


def _is_signed_transpose(expr: Expr) -> bool:
    return isinstance(expr.arg if isinstance(expr, Neg) else expr, Transpose)


def _remove_transpose(expr: Expr) -> Expr:
    return Neg(_remove_transpose(expr.arg)) if isinstance(expr, Neg) else expr.args[0]


def _move_divisor_last(expr: Expr) -> Expr:
    match expr:
        case Mul((Div(numerator, denominator), *rest)) if (
            numerator is ONE and denominator.is_scalar
        ):
            return Div(make_product(rest), denominator)
        case Neg(arg):
            return Neg(_move_divisor_last(arg))
    return expr


def _move_positive_term_first(parts: tuple[Expr, ...]) -> Iterator[Expr]:
    """Yield the sum of `parts` with its first positive term moved to the front."""
    position = next((index for index, part in enumerate(parts) if not isinstance(part, Neg)), 0)
    yield Add(parts[position], *parts[:position], *parts[position + 1 :])


def _remove_leading_sign(expr: Expr) -> Expr:
    """Rewrite -Xᵀ(y - Xθ) as Xᵀ(Xθ - y), by reversing every occurrence of one difference."""
    first = expr.args[0] if isinstance(expr, Add) else expr
    if not isinstance(first, Neg):
        return expr
    candidates = (
        normalize_expression(expr.replace({each: Neg(_reverse_difference(each))}))
        for each in _find_difference_factors(first.arg)
    )
    return min([expr, *candidates], key=lambda each: estimate_cost(_select_display_form(each)))


def _reverse_difference(difference: Expr) -> Expr:
    """y - a - b as a + b - y."""
    return Add(*sorted(negate_expression(difference).args, key=lambda part: isinstance(part, Neg)))


def _find_difference_factors(expr: Expr) -> Iterator[Expr]:
    """The factors that are differences."""
    if isinstance(expr, Add):
        yield expr
    elif isinstance(expr, Mul | Hadamard | Div | Transpose) or (
        isinstance(expr, Operation) and expr.is_linear
    ):
        for arg in expr.args[:1] if isinstance(expr, Div) else reversed(expr.args):
            yield from _find_difference_factors(arg)


def _generate_product_forms(factors: tuple[Expr, ...]) -> Iterator[Expr]:
    scalars = [factor for factor in factors if factor.is_scalar]
    chain = [factor for factor in factors if not factor.is_scalar]
    match chain:
        case [Transpose(left), right] if left is right and left.shape.is_column:
            yield make_product([*scalars, make_squared_norm(left)])
        case [Transpose(left), Div(numerator, denominator)] if (
            numerator is ONE and left.shape == denominator.shape
        ):
            if left.shape.is_column:
                yield make_product([*scalars, Sum(Div(left, denominator))])
        case [Div(numerator, denominator)] if scalars and not denominator.is_scalar:
            yield Div(
                make_product(scalars if numerator is ONE else [*scalars, numerator]), denominator
            )
    match scalars:
        case [Div(numerator, denominator), scalar, *rest] if numerator is ONE and chain:
            yield Mul(Div(scalar, denominator), *rest, *chain)
    if len(chain) > 2 and estimate_cost(
        transposed_form := transpose_expression(Mul(*chain))
    ) + 3 < estimate_cost(Mul(*chain)):
        yield make_product([*scalars, Transpose(transposed_form)])
    if chain and chain[-1].shape.is_column:
        for position, factor in enumerate(chain):
            if isinstance(factor, Diag):
                weighted = make_entrywise_product([factor.arg, make_product(chain[position + 1 :])])
                yield make_product([*scalars, *chain[:position], weighted])
