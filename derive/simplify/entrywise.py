"""The normal form of entrywise products, quotients and powers."""

from collections.abc import Iterable

from derive.expr import (
    ONE,
    ZERO,
    Apply,
    Div,
    Expr,
    Hadamard,
    Number,
    Ones,
    Power,
    Shape,
    Transpose,
    is_zero,
    make_ones,
    make_product,
)
from derive.expr.errors import ZeroDenominatorError
from derive.expr.signs import NONNEGATIVE
from derive.ops.linalg import Diag
from derive.ops.signs import DECLARED_SIGNS
from derive.simplify.normal_form import (
    ZERO_TERM,
    get_integer_value,
    is_integer_literal,
    make_atomic_term,
    merge_powers,
    multiply_terms,
    normalize_expression,
    normalize_node,
    to_term,
    transpose_expression,
    transpose_term,
)
from derive.simplify.term import HALF, Powers, Term, build_entrywise_product

_MINUS_ONE = Number(-1)


@normalize_node.register
def _normalize_hadamard(expr: Hadamard) -> Term:
    return multiply_powers(((factor, ONE) for factor in expr.args), expr.shape)


@normalize_node.register
def _normalize_quotient(expr: Div) -> Term:
    return multiply_powers([(expr.numerator, ONE), (expr.denominator, _MINUS_ONE)], expr.shape)


@normalize_node.register
def _normalize_power(expr: Power) -> Term:
    return multiply_powers([(expr.base, normalize_expression(expr.exponent))], expr.shape)


@normalize_node.register
def _normalize_function(expr: Apply) -> Term:
    if expr.function == "sqrt":
        return multiply_powers([(expr.args[0], HALF)], expr.shape)
    if expr.shape.is_row:
        return transpose_term(to_term(expr.with_args(*map(Transpose, expr.args))))
    return make_atomic_term(expr.with_args(*map(normalize_expression, expr.args)))


def get_entrywise_powers(expr: Expr) -> Powers:
    """Return the bases and exponents of a normalised array, as an entrywise product."""
    match expr:
        case Hadamard(factors):
            return tuple(power for factor in factors for power in get_entrywise_powers(factor))
        case Div(numerator, denominator):
            return get_entrywise_powers(numerator) + _raise_powers(
                get_entrywise_powers(denominator), _MINUS_ONE
            )
        case Power(base, exponent):
            return ((base, exponent),)
        case Apply("sqrt", (base,)):
            return ((base, HALF),)
        case Number():
            return ()
    return ((expr, ONE),)


def _raise_powers(powers: Powers, exponent: Expr) -> Powers:
    if exponent is ONE:
        return powers
    return tuple(
        (base, exponent if inner is ONE else normalize_expression(Hadamard(inner, exponent)))
        for base, inner in powers
    )


def multiply_powers(operands: Iterable[tuple[Expr, Expr]], shape: Shape) -> Term:
    """The entrywise product of powers, with exponents in normal form."""
    if shape.is_row:
        transposed_operands = (
            (Transpose(base), transpose_expression(exponent)) for base, exponent in operands
        )
        return transpose_term(multiply_powers(transposed_operands, shape.transposed))
    powers: list[tuple[Expr, Expr]] = []
    row_scales: list[tuple[Expr, Expr]] = []
    column_scales: list[tuple[Expr, Expr]] = []
    for operand, exponent in operands:
        term = to_term(operand)
        if not term.coefficient and isinstance(exponent, Number) and exponent is not ZERO:
            if exponent.value < 0:
                raise ZeroDenominatorError(
                    f"The formula divides by {operand}, which is always zero."
                )
            return ZERO_TERM
        if not is_integer_literal(exponent):
            powers += _take_root(normalize_expression(operand), term, exponent)
            continue
        rows, core, columns = _split_scalings(term.chain)
        row_scales += [(vector, exponent) for vector in rows]
        column_scales += [(vector, exponent) for vector in columns]
        number: Powers = () if term.coefficient == 1 else ((Number(term.coefficient), ONE),)
        factor_powers = (*number, *term.scalars, *get_entrywise_powers(make_product(core)))
        powers += _raise_powers(factor_powers, exponent)
    if not row_scales and not column_scales:
        return _merge_entrywise_powers(powers, shape)
    return multiply_terms(
        _make_diagonal_term(row_scales, shape),
        _merge_entrywise_powers(powers, shape),
        _make_diagonal_term(column_scales, shape.transposed),
    )


def _take_root(operand: Expr, term: Term, exponent: Expr) -> Powers:
    """(aᵖ)^q is a^(pq) only where a cannot be negative."""
    factor_powers = (*term.scalars, *get_entrywise_powers(make_product(term.chain)))
    if (
        term.coefficient == 1
        and len(factor_powers) == 1
        and DECLARED_SIGNS.get_entry_sign(factor_powers[0][0]) <= NONNEGATIVE
    ):
        return _raise_powers(factor_powers, exponent)
    return () if operand is ONE else ((operand, exponent),)


def _split_scalings(chain: tuple[Expr, ...]) -> tuple[list[Expr], tuple[Expr, ...], list[Expr]]:
    """Split `chain` into row scaling vectors, the scaled factors and column scaling vectors."""
    match chain:
        case (Ones(),) | (Ones(), Transpose(Ones())):
            return [], (), []
        case (*column, Transpose(Ones())):
            return [make_product(column)], (), []
        case (Ones(), *row):
            return [], (), [Transpose(make_product(row))]
        case (Diag(vector), _, *_) if chain[-1].shape.columns != 1:
            rows, core, columns = _split_scalings(chain[1:])
            return [vector, *rows], core, columns
        case (*rest, _, Diag(vector)):
            rows, core, columns = _split_scalings(chain[: len(rest) + 1])
            return rows, core, [vector, *columns]
    return [], chain, []


def _make_diagonal_term(scales: list[tuple[Expr, Expr]], shape: Shape) -> Term:
    if not scales:
        return Term()
    vector = multiply_powers(scales, Shape(shape.rows))
    return to_term(Diag(vector.expr))


def _merge_entrywise_powers(powers: Iterable[tuple[Expr, Expr]], shape: Shape) -> Term:
    merged = merge_powers(powers)
    scalars, arrays, expandable = [], [], []
    for base, exponent in merged.scalars:
        if is_integer_literal(exponent) and (inner_base := _get_expandable_base(base, exponent)):
            expandable.append((inner_base, exponent))
        elif base.is_scalar and exponent.is_scalar:
            scalars.append((base, exponent))
        else:
            arrays.append((base, exponent))
    if expandable:
        return multiply_powers(expandable + scalars + arrays, shape).scale_by(merged.coefficient)
    scale = Term(merged.coefficient, tuple(scalars))
    match arrays:
        case []:
            return multiply_terms(scale, to_term(make_ones(shape)))
        case [(base, exponent)] if exponent is ONE:
            return multiply_terms(scale, to_term(base))
    return scale.with_chain(build_entrywise_product(tuple(arrays)))


def _get_expandable_base(base: Expr, exponent: Expr) -> Expr | None:
    """Return the base to raise instead, if the integer `exponent` distributes over `base`."""
    if isinstance(base, Apply) and base.function == "abs" and get_integer_value(exponent) % 2 == 0:
        return base.args[0]
    if isinstance(base, Number) or is_zero(base):
        return None
    term = to_term(base)
    factor_powers = (*term.scalars, *get_entrywise_powers(make_product(term.chain)))
    return (
        base
        if term.coefficient != 1 or len(factor_powers) > 1 or factor_powers[0][1] is not ONE
        else None
    )
