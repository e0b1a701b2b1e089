"""Hashes that ignore the order of sums and commuting products, and an overall sign.

They let like terms be found while each expression keeps the order that its author gave it.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from derive.expr import (
    Add,
    Apply,
    Differential,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Symbol,
    Transpose,
    memoize,
)
from derive.expr.structured import StructuredMatrix
from derive.ops import FUNCTIONS, Operation
from derive.ops.linalg import Trace


class CanonicalKey(NamedTuple):
    """Expressions with the same `form` are equal up to `sign`."""

    form: int
    sign: int = 1


def compute_key(expr: Expr, is_transposed: bool = False) -> CanonicalKey:
    """Return the key of `expr`, or of its transpose if `is_transposed`."""
    return _compute_cached_key(expr, is_transposed and not expr.is_scalar)


@memoize
def _compute_cached_key(expr: Expr, is_transposed: bool) -> CanonicalKey:
    match expr:
        case Number(value):
            return CanonicalKey(hash(str(abs(value))), -1 if value < 0 else 1)
        case Neg(arg):
            form, sign = compute_key(arg, is_transposed)
            return CanonicalKey(form, -sign)
        case Transpose(arg):
            return compute_key(arg, not is_transposed)
        case Named(_, body):
            return compute_key(body, is_transposed)
        case Symbol():
            return CanonicalKey(hash((expr, is_transposed and not expr.is_symmetric)))
        case StructuredMatrix():  # by text, because the offsets -1 and -2 have the same hash
            return CanonicalKey(hash((type(expr), str(expr.fields), is_transposed)))
        case Add(terms):
            keys = sorted(compute_key(term, is_transposed) for term in terms)
            leading_sign = keys[0].sign
            return CanonicalKey(
                hash(("+", *((form, sign == leading_sign) for form, sign in keys))), leading_sign
            )
        case Mul(factors):
            return _compute_product_key(factors, is_transposed)
        case Hadamard(factors):
            return _combine_keys(
                "∘", sorted(compute_key(factor, is_transposed) for factor in factors)
            )
        case Div() | Differential():
            return _combine_keys(type(expr), [compute_key(arg, is_transposed) for arg in expr.args])
        case Power(base, exponent):
            return compute_power_key(base, exponent, is_transposed)
        case Apply(function, (first, *rest)):
            label = (function, *(compute_key(arg, is_transposed) for arg in rest))
            return _apply_parity(
                label, compute_key(first, is_transposed), FUNCTIONS[function].parity
            )
        case Trace(Mul(factors)) if not any(factor.is_scalar for factor in factors):
            rotations = (factors[start:] + factors[:start] for start in range(len(factors)))
            return min(
                _combine_keys("tr", [compute_chain_key(t, flip)])
                for t in rotations
                for flip in (False, True)
            )
        case Operation(arg) if expr.commutes_with_transpose:
            return _apply_parity(
                (type(expr), *expr.fields[:-1]), compute_key(arg, is_transposed), expr.parity
            )
        case Operation(arg) if expr.is_transpose_invariant:
            return _apply_parity(
                (type(expr), is_transposed),
                min(compute_key(arg), compute_key(arg, True)),
                expr.parity,
            )
        case Identity() | Operation(is_diagonal=True) | Operation(is_always_symmetric=True):
            is_transposed = False
    fields = (compute_key(field) if isinstance(field, Expr) else field for field in expr.fields)
    return CanonicalKey(hash((type(expr), is_transposed, *fields)))


def compute_power_key(base: Expr, exponent: Expr, is_transposed: bool = False) -> CanonicalKey:
    parity = 0
    if isinstance(exponent, Number) and exponent.value.denominator == 1:
        parity = -1 if exponent.value % 2 else 1
    return _apply_parity(
        ("^", compute_key(exponent, is_transposed)), compute_key(base, is_transposed), parity
    )


def compute_chain_key(chain: Sequence[Expr], is_transposed: bool = False) -> CanonicalKey:
    if len(chain) == 1:
        return compute_key(chain[0], is_transposed)
    return _combine_keys(
        "chain",
        [compute_key(factor, is_transposed) for factor in chain[:: -1 if is_transposed else 1]],
    )


def compute_scaled_key(scalars: Iterable[CanonicalKey], chain: CanonicalKey) -> CanonicalKey:
    return _combine_keys("*", [*sorted(scalars), chain])


def _compute_product_key(factors: Sequence[Expr], is_transposed: bool) -> CanonicalKey:
    scalars, chain = [], []
    for factor in factors:
        if factor.is_scalar:
            scalars.append(compute_key(factor))
            continue
        chain.append(factor)
        if chain[0].shape.rows == 1 == factor.shape.columns:
            scalars.append(min(compute_chain_key(chain), compute_chain_key(chain, True)))
            chain = []
    if not scalars:
        return compute_chain_key(chain, is_transposed)
    return compute_scaled_key(scalars, compute_chain_key(chain, is_transposed))


def _combine_keys(label: object, keys: Sequence[CanonicalKey]) -> CanonicalKey:
    """Return the key of a node that is odd in each of its operands."""
    return CanonicalKey(
        hash((label, *(each.form for each in keys))), prod(each.sign for each in keys)
    )


def _apply_parity(label: object, arg: CanonicalKey, parity: int) -> CanonicalKey:
    if parity:
        return CanonicalKey(hash((label, arg.form)), arg.sign if parity < 0 else 1)
    return CanonicalKey(hash((label, arg.form, arg.sign < 0)))
