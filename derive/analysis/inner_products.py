"""A canonical form for inner products of vectors: the sum of an entrywise product."""

from dataclasses import replace

from derive.analysis.factor_chains import Factors
from derive.analysis.linear_forms import LinearTerm
from derive.expr import ONE, Div, Expr, Hadamard, Mul, Number, Ones, Power, Transpose, is_zero
from derive.ops.linalg import Diag
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.simplify import (
    Term,
    get_entrywise_powers,
    normalize_expression,
    to_term,
    transpose_expression,
)


def to_sum_form(linear_term: LinearTerm) -> LinearTerm:
    """Return `linear_term` with the chain 1ᵀh, if its coefficient is an inner product."""
    if not linear_term.commutes:
        return linear_term
    scale, chain = (
        (linear_term.scale, linear_term.left)
        if linear_term.left
        else _extract_from_scale(linear_term.scale)
    )
    entries = _to_entry_vector(chain)
    if entries is None:
        return linear_term
    term = to_term(entries)
    if len(term.chain) != 1:
        return linear_term
    left = Transpose(Ones(entries.shape.rows)), term.chain[0]
    return replace(linear_term, scale=scale, left=left).scale_by(term.scale)


def _extract_from_scale(scale: Expr) -> tuple[Expr, Factors]:
    term = to_term(scale)
    for power in term.scalars:
        match power:
            case Sum(arg), exponent if exponent is ONE and arg.shape.is_column:
                chain: Factors = (Transpose(Ones(arg.shape.rows)), arg)
            case Mul(chain), exponent if exponent is ONE:
                pass
            case _ if (
                vector := get_squared_norm_operand(Power(*power))
            ) and vector.shape.is_column:
                chain = (Transpose(vector), vector)
            case _:
                continue
        others = tuple(each for each in term.scalars if each != power)
        return Term(term.coefficient, others).expr, chain
    return scale, ()


def _to_entry_vector(chain: Factors) -> Expr | None:
    match chain:
        case (row, *middle, column) if row.shape.is_row and column.shape.is_column:
            if all(isinstance(factor, Diag) for factor in middle):
                return Hadamard(
                    transpose_expression(row), *(factor.args[0] for factor in middle), column
                )
    return None


def get_summand(chain: Factors) -> Expr | None:
    match chain:
        case (Transpose(Ones()), vector) if vector.shape.is_column:
            return vector
    return None


def split_weighted_square(vector: Expr) -> tuple[Factors, Factors]:
    """Return a and diag(w) such that `vector` is a .* w .* a."""
    unit = Ones(vector.shape.rows)
    root, weights = list[Expr]([unit, unit]), list[Expr]()
    for base, exponent in get_entrywise_powers(vector):
        if isinstance(exponent, Number) and exponent.value % 2 == 0:
            root.append(Power(base, Number(exponent.value / 2)))
        elif base is not unit:
            weights.append(Power(base, exponent))
    weight = (Diag(normalize_expression(Hadamard(unit, *weights))),) if weights else ()
    return (normalize_expression(Hadamard(*root)),), weight


def find_quotient(vector: Expr, prefix: Factors) -> Factors | None:
    """Return b such that sum(`vector`) is `prefix` · b, if that adds no denominator."""
    if prefix[-1].shape.columns != vector.shape.rows:
        return None
    divisor = _to_entry_vector((*prefix, Ones(vector.shape.rows)))
    result = divisor and divide_entrywise(vector, divisor)
    return (result,) if result else None


def divide_entrywise(array: Expr, divisor: Expr) -> Expr | None:
    """Return the entrywise quotient, if `divisor` cancels."""
    if is_zero(normalize_expression(divisor)):
        return None
    transposed = Transpose(Div(transpose_expression(array), transpose_expression(divisor)))
    results = map(normalize_expression, (Div(array, divisor), transposed))
    return next(
        (result for result in results if _collect_divisors(result) <= _collect_divisors(array)),
        None,
    )


def _collect_divisors(vector: Expr) -> set[Expr]:
    term = to_term(vector)
    factors = (each.arg if isinstance(each, Transpose) else each for each in term.chain)
    powers = [
        *term.scalars,
        *(power for factor in factors for power in get_entrywise_powers(factor)),
    ]
    return {base for base, power in powers if isinstance(power, Number) and power.value < 0}
