"""The identity n·aᵀb − Σa·Σb = n·(a − ā)ᵀ(b − b̄), whose right side does not cancel."""

from itertools import permutations

from derive.expr import (
    ONE,
    TWO,
    Add,
    Expr,
    Hadamard,
    Mul,
    Named,
    Transpose,
    make_difference,
    make_size,
)
from derive.ops.reductions import Mean, Sum, make_squared_norm
from derive.simplify import Term, are_equivalent, expand_products, normalize_expression
from derive.simplify.normal_form import get_addends


def center_inner_products(expr: Expr) -> Expr | None:
    """Return `expr` with the identity applied to each sum that matches, or None if none does."""

    def center_node(node: Expr) -> Expr | None:
        if isinstance(node, Add) and node.is_scalar:
            return _center_sum(node)
        return node if isinstance(node, Named) else None

    expr = normalize_expression(expr)
    centered = expr.transform(center_node)
    return None if centered is expr else normalize_expression(centered)


def _center_sum(expr: Add) -> Expr | None:
    terms = get_addends(expr)
    for product, other in permutations(terms) if len(terms) == 2 else ():
        sums = [(base, power) for base, power in product.scalars if isinstance(base, Sum)]
        match sums:
            case [(Sum(left), power)] if power is TWO:
                right = left
            case [(Sum(left), power), (Sum(right), other_power)] if power is other_power is ONE:
                pass
            case _:
                continue
        if left.shape != right.shape or not left.shape.is_column:
            continue
        rest = tuple(each for each in product.scalars if each not in sums)
        scale = Mul(Term(-product.coefficient, rest).expr, make_size(left.shape.rows))
        forms = [Mul(Transpose(left), right), Sum(Hadamard(left, right))]
        forms += [make_squared_norm(left)] if left is right else []
        expanded = expand_products(other.expr)
        if any(are_equivalent(expanded, expand_products(Mul(scale, form))) for form in forms):
            return Mul(scale, _build_centered_product(*sorted((left, right), key=str)))
    return None


def _build_centered_product(left: Expr, right: Expr) -> Expr:
    left, right = (make_difference(each, Mean(each)) for each in (left, right))
    return make_squared_norm(left) if left is right else Mul(Transpose(left), right)
