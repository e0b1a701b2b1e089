"""Keeps the terms that a condition such as j ≠ i excludes finite.

A condition is a factor of 0 or 1, and 0 times infinity is undefined. So in 1/(xᵢ − xⱼ) the
denominator becomes xᵢ − xⱼ + δᵢⱼ, which changes only the excluded terms.
"""

from derive.expr import (
    ONE,
    TWO,
    ZERO,
    Add,
    Apply,
    Band,
    Div,
    Entry,
    Expr,
    Identity,
    Index,
    Named,
    Neg,
    Number,
    Power,
    Transpose,
    Zero,
)
from derive.ops.reductions import Norm
from derive.simplify import normalize_expression


def guard_excluded_terms(product: Expr) -> Expr:
    """Return `product` without singularities on a diagonal that one of its factors masks."""
    result = product
    for indices in filter(None, map(_find_masked_diagonal, product.args)):
        result = _guard_diagonal(result, *indices)
    return result


def _find_masked_diagonal(factor: Expr) -> tuple[Index, Index] | None:
    match factor:
        case Add((one, Neg(Entry(Identity(), (i, j))))) if one is ONE:
            return i, j
        case Entry(Band(None, int(upper)) | Transpose(Band(None, int(upper))), (i, j)):
            return (i, j) if upper < 0 and i.size == j.size else None
    return None


def _guard_diagonal(expr: Expr, i: Index, j: Index) -> Expr:
    delta = Entry(Identity(i.size), i, j)

    def is_zero_on_diagonal(node: Expr) -> bool:
        if not {i, j} <= node.free_indices:
            return False
        while isinstance(node, Norm | Power) or (
            isinstance(node, Apply) and node.function == "abs"
        ):
            node = node.args[0]
        value = normalize_expression(node.replace({j: i}))
        return value is ZERO or isinstance(value, Zero)

    def guard_operand(operand: Expr) -> Expr:
        operand = operand.transform(rewrite_node)
        if not (operand.is_scalar and is_zero_on_diagonal(operand)):
            return operand
        if isinstance(operand, Apply) and operand.function == "abs":
            return Apply("abs", Add(operand.args[0], delta))
        return Add(operand, delta)

    def rewrite_node(node: Expr) -> Expr | None:
        match node:
            case Named():
                return node
            case Power(Norm(), Number(exponent)) if exponent > 0 and exponent % 2 == 0:
                return node
            case Power(_, Number(exponent)) if exponent > 0 and exponent.denominator == 1:
                return None
            case Power(base, exponent):
                return Power(guard_operand(base), exponent)
            case Div(numerator, denominator):
                return Div(numerator.transform(rewrite_node), guard_operand(denominator))
            case Apply("log" | "sqrt" as function, (operand,)):
                return Apply(function, guard_operand(operand))
            case Norm() if is_zero_on_diagonal(node):
                return Apply("sqrt", Add(Power(node, TWO), delta))
        return None

    return expr.transform(rewrite_node)
