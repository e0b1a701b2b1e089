"""The conventional form of an estimate: merged sums, and a mean for a sum divided by its size."""

from derive.calculus.elimination.centering import center_inner_products
from derive.expr import (
    ONE,
    Add,
    Div,
    Expr,
    Mul,
    Named,
    Neg,
    Transpose,
    make_product,
    make_size,
    make_sum,
)
from derive.ops.reductions import Mean, Sum
from derive.simplify import (
    Term,
    are_equivalent,
    estimate_cost,
    normalize_expression,
    shorten_expression,
    to_term,
)
from derive.simplify.display_forms import rewrite_for_display
from derive.simplify.normal_form import get_addends

_MAX_SUMS = 5  # with more, factoring would move some of them inside others


def simplify_estimate(expr: Expr) -> Expr:
    if (centered := center_inner_products(expr)) is not None:
        return format_estimate(centered)
    if sum(isinstance(node, Sum) for node in expr.walk()) > _MAX_SUMS:
        return format_estimate(normalize_expression(expr))
    short = shorten_expression(expr)
    if _has_scalar_broadcast(short):  # I - 1/m would be misread
        return format_estimate(normalize_expression(expr))
    return format_estimate(min(short, _introduce_means(short), key=estimate_cost))


def format_estimate(expr: Expr) -> Expr:
    """Write a reciprocal factor as a trailing divisor, and a Gram matrix as AᵀA."""
    match expr := rewrite_for_display(expr):
        case Mul((Div(numerator, denominator), *rest)) if numerator is ONE:
            return Div(format_estimate(make_product(rest)), denominator)
        case Div(numerator, denominator):
            return Div(format_estimate(numerator), denominator)
        case Mul((Add() as left, Add() as right)) if are_equivalent(left, Transpose(right)):
            return Mul(Transpose(right), right)
    return expr


def _has_scalar_broadcast(expr: Expr) -> bool:
    sums = (node for node in expr.walk() if isinstance(node, Add) and node.shape.is_matrix)
    squares = (node for node in sums if node.shape == node.shape.transposed)
    return any(term.is_scalar for node in squares for term in node.args)


def _introduce_means(expr: Expr) -> Expr:
    if isinstance(expr, Named) or not expr.args:
        return expr
    expr = expr.with_args(*map(_introduce_means, expr.args))
    if isinstance(expr, Add) and expr.is_scalar:
        return _merge_sums(expr)
    if isinstance(expr, Mul | Div):
        term = to_term(expr)
        for base, _ in term.scalars:
            if isinstance(base, Sum):
                count = make_product(make_size(axis) for axis in base.arg.shape if axis != 1)
                other = normalize_expression(expr.replace({base: Mul(count, Mean(base.arg))}))
                if estimate_cost(other) < estimate_cost(expr):
                    return other
    return expr


def _merge_sums(expr: Add) -> Expr:
    found = get_addends(expr)
    sums = [base for term in found if _is_unscaled_sum(term) for base, _ in term.scalars]
    if len(sums) < len(found) or len({(type(each), each.args[0].shape) for each in sums}) > 1:
        return expr
    pairs = sorted(zip(found, sums, strict=True), key=lambda pair: pair[0].coefficient < 0)
    inside = (each.args[0] if term.coefficient > 0 else Neg(each.args[0]) for term, each in pairs)
    return sums[0].with_args(make_sum(inside))


def _is_unscaled_sum(term: Term) -> bool:
    match term.scalars:
        case ((Sum() | Mean(), exponent),):
            return exponent is ONE and abs(term.coefficient) == 1
    return False
