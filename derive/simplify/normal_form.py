"""The normal form of sums and products: flat, scalars first, like terms collected.

No product is expanded, and only commuting factors are reordered.
"""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import singledispatch

from derive.expr import (
    ONE,
    Add,
    Apply,
    Div,
    Entry,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Power,
    Shape,
    Symbol,
    Transpose,
    Zero,
    is_zero,
    make_ones,
    make_sum,
    memoize,
)
from derive.expr.structured import StructuredMatrix
from derive.ops import Operation
from derive.ops.linalg import Diag, make_matrix_power
from derive.ops.reductions import RowSum, Sum
from derive.simplify.canonical_keys import compute_chain_key, compute_key
from derive.simplify.cost import estimate_cost
from derive.simplify.one_hot import contract_one_hot
from derive.simplify.term import Powers, Term

ZERO_TERM = Term(Fraction(0))
_MAX_NUMBER_BITS = 4096


@memoize
def normalize_expression(expr: Expr) -> Expr:
    """The expression in normal form."""
    if isinstance(expr, Number):
        return expr
    return build_sum(get_addends(expr), expr.shape)


def negate_expression(expr: Expr) -> Expr:
    return normalize_expression(Neg(expr))


def transpose_expression(expr: Expr) -> Expr:
    return normalize_expression(Transpose(expr))


def are_equivalent(first: Expr, second: Expr) -> bool:
    """Return True if `first` and `second` are equal up to the order of commutative operands."""
    return first.shape == second.shape and compute_key(normalize_expression(first)) == compute_key(
        normalize_expression(second)
    )


def is_symmetric(expr: Expr) -> bool:
    """Whether its structure and the declarations show it to be symmetric."""
    return expr.shape == expr.shape.transposed and compute_key(
        normalize_expression(expr)
    ) == compute_key(normalize_expression(expr), True)


def get_terms(expr: Expr) -> tuple[Term, ...]:
    """The terms of the normal form, each of the expression's own shape."""
    return tuple(_broadcast_term(term, expr.shape) for term in get_addends(expr))


@memoize
def get_addends(expr: Expr) -> tuple[Term, ...]:
    """Return the terms of the normal form, without broadcasting a scalar among arrays."""
    if isinstance(expr, Add):
        return collect_like_terms(
            (term for arg in expr.args for term in get_addends(arg)), expr.shape
        )
    if isinstance(expr, Neg):
        return tuple(term.scale_by(-1) for term in get_addends(expr.arg))
    return collect_like_terms([to_term(expr)], expr.shape)


def collect_like_terms(term_list: Iterable[Term], shape: Shape) -> tuple[Term, ...]:
    """The terms with like ones merged, in the order of their first appearance."""
    ones_chain = _broadcast_term(Term(), shape).chain
    groups: dict[int, Term] = {}
    for term in (part for each in term_list for part in _flatten_signed_sum(each)):
        if term.chain == ones_chain:
            term = term.with_chain()
        if first := groups.get(term.key.form):
            coefficient = first.coefficient + term.coefficient * first.key.sign * term.key.sign
            term = Term(coefficient, first.scalars, first.chain)
        groups[term.key.form] = term
    merged = tuple(term for term in groups.values() if term.coefficient)
    if any(term.chain for term in merged):
        return merged
    return tuple(_broadcast_term(term, shape) for term in merged)


def build_sum(term_list: Sequence[Term], shape: Shape) -> Expr:
    if len(term_list) == 1 and not term_list[0].scalars and not term_list[0].chain:
        return Number(term_list[0].coefficient)
    return make_sum((term.expr for term in term_list), shape)


def _flatten_signed_sum(term: Term) -> Sequence[Term]:
    """Return the terms of `term` if it is ± a sum, or else `term` alone."""
    factors = [*term.scalars, *((factor, ONE) for factor in term.chain)]
    match factors:
        case [(Add() as inner_sum, exponent)] if exponent is ONE and abs(term.coefficient) == 1:
            return [each.scale_by(term.coefficient) for each in get_addends(inner_sum)]
    return [term]


def _broadcast_term(term: Term, shape: Shape) -> Term:
    if term.chain or shape.is_scalar:
        return term
    block = make_ones(shape)
    return term.with_chain(*(block.args if isinstance(block, Mul) else [block]))


def make_atomic_term(expr: Expr) -> Term:
    """The term whose one factor is an expression that is already in normal form."""
    return Term(scalars=((expr, ONE),)) if expr.is_scalar else Term(chain=(expr,))


@memoize
def to_term(expr: Expr) -> Term:
    """The expression as one product, in which a sum is a factor."""
    return normalize_node(expr)


@singledispatch
def normalize_node(expr: Expr) -> Term:
    """`to_term` for each kind of node. Other modules of this package register the rest."""
    return make_atomic_term(expr.with_args(*map(normalize_expression, expr.args)))


normalize_node.register(Named, make_atomic_term)
normalize_node.register(Zero, lambda _: ZERO_TERM)
normalize_node.register(Number, lambda expr: Term(expr.value))
normalize_node.register(Neg, lambda expr: to_term(expr.arg).scale_by(-1))
normalize_node.register(Transpose, lambda expr: transpose_term(to_term(expr.arg)))
normalize_node.register(Mul, lambda expr: multiply_terms(*map(to_term, expr.args)))


@normalize_node.register(Ones)
@normalize_node.register(Identity)
def _normalize_unit(expr: Expr) -> Term:
    return Term() if expr.is_scalar else make_atomic_term(expr)


@normalize_node.register
def _normalize_sum_factor(expr: Add) -> Term:
    if expr.shape.is_row:
        return transpose_term(to_term(Add(*map(Transpose, expr.args))))
    term_list = get_addends(expr)
    if len(term_list) < 2:
        return term_list[0] if term_list else ZERO_TERM
    if (
        all(term.chain == _broadcast_term(Term(), expr.shape).chain for term in term_list)
        and term_list[0].chain
    ):
        scale = to_term(Add(*(term.scale for term in term_list)))
        return _broadcast_term(scale, expr.shape)
    magnitudes = {abs(term.coefficient) for term in term_list}
    content = magnitudes.pop() if len(magnitudes) == 1 else Fraction(1)
    if all(term.coefficient < 0 for term in term_list):
        content = -content
    return make_atomic_term(Add(*(term.scale_by(1 / content).expr for term in term_list))).scale_by(
        content
    )


def transpose_term(term: Term) -> Term:
    transposed_factors = (_transpose_factor(factor) for factor in reversed(term.chain))
    return multiply_terms(term.with_chain(), *transposed_factors)


@memoize
def _transpose_factor(factor: Expr) -> Term:
    if isinstance(factor, Transpose):
        return make_atomic_term(factor.arg)
    if factor.shape.is_matrix:
        if compute_key(factor) == compute_key(factor, True):
            return make_atomic_term(factor)
        if isinstance(factor, Add | Hadamard | Div | Power | Apply):
            transposed_term = to_term(factor.with_args(*map(Transpose, factor.args)))
            if estimate_cost(transposed_term.expr) <= estimate_cost(factor):
                return transposed_term
    return make_atomic_term(Transpose(factor))


def multiply_terms(*factors: Term) -> Term:
    """The matrix product of terms, in order."""
    coefficient, scalars, chain = Fraction(1), list[tuple[Expr, Expr]](), list[Expr]()
    stack = list(reversed(factors))
    while stack:
        term = stack.pop()
        if not term.coefficient:
            return ZERO_TERM
        if term.coefficient != 1:
            coefficient *= term.coefficient
        scalars += term.scalars
        for position, factor in enumerate(term.chain):
            chain.append(factor)
            if contracted := _contract_chain_tail(chain):
                stack += [Term(chain=term.chain[position + 1 :]), contracted]
                break
    merged = merge_powers(scalars)
    return merged.with_chain(*chain).scale_by(coefficient)


def _contract_chain_tail(chain: list[Expr]) -> Term | None:
    """Remove the trailing factors of `chain` that simplify, and return their product."""
    if len(chain) < 2:
        return None
    count, result = _find_contraction(chain)
    if result:
        del chain[-count:]
    return result


def _find_contraction(chain: list[Expr]) -> tuple[int, Term | None]:
    left, right = chain[-2:]
    match left, right:
        case (Identity(), other) | (other, Identity()):
            return 2, make_atomic_term(other)
        case Diag(first), Diag(second):
            return 2, to_term(Diag(Hadamard(first, second)))
        case Diag(vector), Ones():
            return 2, to_term(vector)
        case Transpose(Ones()), Diag(vector):
            return 2, to_term(Transpose(vector))
        case _, Ones() if left.shape.is_matrix and not isinstance(left, Transpose):
            return 2, to_term(RowSum(left))
    if contracted := contract_one_hot(chain):
        return contracted[0], to_term(contracted[1])
    if left.shape == right.shape:
        (base, power), (other, other_power) = _split_matrix_power(left), _split_matrix_power(right)
        if compute_key(base) == compute_key(other):
            return 2, to_term(make_matrix_power(base, power + other_power))
    for start in range(len(chain) - 1):
        if sign := _get_cancellation_sign(
            chain[start], chain[start + 1 :]
        ) or _get_cancellation_sign(right, chain[start:-1]):
            return len(chain) - start, to_term(Identity(right.shape.columns)).scale_by(sign)
    if right.shape.is_column:
        for count, factor in enumerate(reversed(chain), 1):
            if factor.shape.is_row:
                return count, _normalize_inner_product(chain[-count:])
    return 0, None


def _split_matrix_power(factor: Expr) -> tuple[Expr, int]:
    match factor:
        case Transpose(arg):
            base, exponent = _split_matrix_power(arg)
            return Transpose(base), exponent
        case Operation(matrix_exponent=int(exponent)):
            base, inner = _split_matrix_power(factor.arg)
            return base, exponent * inner
    return factor, 1


def _get_cancellation_sign(factor: Expr, others: Sequence[Expr]) -> int:
    """1 or -1 if the factor is plus or minus the inverse of the others' product, or else 0."""
    base, exponent = _split_matrix_power(factor)
    if exponent != -1 or compute_key(base).form != compute_chain_key(others).form:
        return 0
    return compute_key(base).sign * compute_chain_key(others).sign


def _normalize_inner_product(chain: Sequence[Expr]) -> Term:
    match chain:
        case [Transpose(Ones()), *rest] | [*rest, Ones()]:
            return to_term(Sum(Mul(ONE, *rest)))
    return make_atomic_term(Mul(*chain))


def merge_powers(powers: Iterable[tuple[Expr, Expr]]) -> Term:
    """A product of commuting powers with each base once, as a coefficient and `scalars`."""
    coefficient = Fraction(1)
    groups: dict[object, tuple[Expr, Expr]] = {}
    for base, exponent in powers:
        form, sign = compute_key(base)
        if form in groups and compute_key(groups[form][0]).sign != sign:
            if is_integer_literal(exponent):
                coefficient *= -1 if get_integer_value(exponent) % 2 else 1
            else:
                form = -form
        if form in groups:
            base, previous_exponent = groups[form]
            exponent = _add_exponents(previous_exponent, exponent)
        groups[form] = base, exponent
    remaining_powers: Powers = ()
    for base, exponent in groups.values():
        if is_integer_literal(exponent):
            if isinstance(base, Number) and _is_power_within_limit(
                base.value, get_integer_value(exponent)
            ):
                coefficient *= base.value ** get_integer_value(exponent)
                continue
            exponent = _reduce_exponent(base, exponent)
        if not is_zero(exponent):
            remaining_powers += ((base, exponent),)
    return Term(coefficient, remaining_powers)


def _add_exponents(first: Expr, second: Expr) -> Expr:
    """The sum, with numeric factors distributed if that is shorter: 2h − 2(h − 1) is 2."""
    exponent = normalize_expression(Add(first, second))
    distributed = collect_like_terms(
        _distribute_coefficients(get_addends(exponent)), exponent.shape
    )
    return min(exponent, build_sum(distributed, exponent.shape), key=estimate_cost)


def _distribute_coefficients(summands: Iterable[Term]) -> Iterator[Term]:
    for term in summands:
        parts = _flatten_signed_sum(Term(scalars=term.scalars, chain=term.chain))
        if len(parts) == 1:
            yield term
        else:
            yield from _distribute_coefficients(part.scale_by(term.coefficient) for part in parts)


def _is_power_within_limit(base: Fraction, exponent: int) -> bool:
    bits = max(abs(base.numerator), base.denominator).bit_length() - 1
    return bits * abs(exponent) <= _MAX_NUMBER_BITS


def _reduce_exponent(base: Expr, exponent: Expr) -> Expr:
    """Reduce `exponent` for discrete entries: (±1)² = 1, and 0 and 1 are idempotent."""
    labels = base.base if isinstance(base, Entry) else base
    if isinstance(labels, StructuredMatrix) and get_integer_value(exponent) > 0:
        return ONE
    if isinstance(labels, Symbol):
        if "sign" in labels.facts:
            return Number(get_integer_value(exponent) % 2)
        if "binary" in labels.facts and get_integer_value(exponent) > 0:
            return ONE
    return exponent


def is_integer_literal(expr: Expr) -> bool:
    return isinstance(expr, Number) and expr.value.denominator == 1


def get_integer_value(expr: Expr) -> int:
    assert isinstance(expr, Number)
    return int(expr.value)
