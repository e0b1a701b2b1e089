"""Estimates the printed length of an expression."""

from derive.expr import (
    Add,
    Div,
    Entry,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Power,
    Transpose,
    memoize,
)
from derive.expr.structured import StructuredMatrix
from derive.ops import Operation

_SUM, _PRODUCT, _POWER, _ATOM = range(4)


@memoize
def estimate_cost(expr: Expr) -> int:
    """About the number of tokens in its plain notation."""
    match expr:
        case Named():
            return 1
        case Number(value):
            return 1 + (value < 0) + 2 * (value.denominator != 1)
        case Ones() | StructuredMatrix():
            return 4
        case Add(terms):
            return sum(
                estimate_cost(term) + (not isinstance(term, Neg)) for term in terms[1:]
            ) + estimate_cost(terms[0])
        case Mul((first, *rest)) | Hadamard((first, *rest)):
            return _estimate_operand_cost(first, _PRODUCT) + sum(
                1 + _estimate_operand_cost(each, _POWER) for each in rest
            )
        case Div(numerator, denominator):
            return (
                _estimate_operand_cost(numerator, _PRODUCT)
                + 1
                + _estimate_operand_cost(denominator, _POWER)
            )
        case Neg(arg):
            return 1 + _estimate_operand_cost(arg, _PRODUCT)
        case Power(base, exponent):
            return _estimate_operand_cost(base, _ATOM) + 1 + _estimate_operand_cost(exponent, _ATOM)
        case Operation(spelling=""):  # a matrix power
            return _estimate_operand_cost(expr.arg, _ATOM) + 2
        case Transpose(arg):
            return _estimate_operand_cost(arg, _ATOM) + 1
        case Entry(base, indices):
            return _estimate_operand_cost(base, _ATOM) + 1 + 2 * len(indices)
    if expr.args:
        return 2 + sum(1 + estimate_cost(arg) for arg in expr.args)
    return 1


def _estimate_operand_cost(expr: Expr, level: int) -> int:
    """Return the cost of `expr`, with parentheses if its precedence is lower than `level`."""
    if isinstance(expr, Add | Neg):
        precedence = _SUM
    elif isinstance(expr, Mul | Hadamard | Div):
        precedence = _PRODUCT
    else:
        is_power = isinstance(expr, Power) or (isinstance(expr, Operation) and not expr.spelling)
        precedence = _POWER if is_power else _ATOM
    return estimate_cost(expr) + 2 * (precedence < level)
