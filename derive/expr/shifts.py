"""Recognises slices and first differences in the normal form, for display."""

from derive.expr.base import Expr
from derive.expr.nodes import Add, Mul, Neg, Symbol, Transpose
from derive.expr.sizes import add_sizes, multiply_sizes
from derive.expr.structured import Band


def get_slice(expr: Expr) -> tuple[Symbol, int, int] | None:
    """Return x and the numbers of rows omitted at its start and end, if `expr` is a slice of x."""
    match expr:
        case Mul((Band(int(start), upper) as band, Symbol() as array)) if upper == start >= 0:
            rows, columns = band.shape
            omitted = add_sizes(columns, multiply_sizes(-1, rows))
            is_slice = array.shape.rows == columns and not array.is_scalar and rows != 1
            if is_slice and isinstance(omitted, int) and omitted >= start:
                return array, start, omitted - start
    return None


def is_difference_matrix(expr: Expr) -> bool:
    """Whether the product of `expr` and a vector x is diff(x)."""
    match expr:
        case Add((Band(1, 1), Neg(Band(0, 0)))):
            return add_sizes(expr.shape.rows, 1) == expr.shape.columns
    return False


def group_slices(product: Mul) -> Mul:
    """Return `product` with each adjacent pair of factors that forms a slice as one factor."""
    factors: list[Expr] = []
    for factor in product.args:
        match [*factors[-1:], factor]:
            case [Band() as band, Symbol() as array] if get_slice(pair := Mul(band, array)):
                factors[-1] = pair
            case [Transpose(Symbol() as array), Transpose(Band() as band)] if get_slice(
                pair := Mul(band, array)
            ):
                factors[-1] = Transpose(pair)
            case _:
                factors.append(factor)
    return Mul(*factors) if len(factors) > 1 else product
