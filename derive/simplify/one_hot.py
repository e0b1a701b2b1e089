"""Identities of arrays whose rows are one-hot."""

from collections.abc import Sequence

from derive.expr import Expr, Mul, Named, Ones, Symbol, Transpose, make_size
from derive.expr.structured import OneHot
from derive.ops import Operation
from derive.ops.linalg import Diag
from derive.ops.reductions import RowSum, Sum


def is_one_hot(expr: Expr) -> bool:
    """Whether `expr`, or each row of it if it is a matrix, has one 1 and zeros elsewhere."""
    if isinstance(expr, Named):
        return is_one_hot(expr.body)
    return isinstance(expr, OneHot) or (isinstance(expr, Symbol) and "one-hot" in expr.facts)


def evaluate_unit_sum(operation: Operation, array: Expr) -> Expr | None:
    """Return `operation` of an `array` whose rows each sum to 1, if it is a sum of rows."""
    row_count = array.shape.rows if array.shape.is_matrix or isinstance(array, OneHot) else 1
    if isinstance(operation, Sum):
        return make_size(row_count)
    return Ones(row_count) if isinstance(operation, RowSum) and array.shape.is_matrix else None


def contract_one_hot(chain: Sequence[Expr]) -> tuple[int, Expr] | None:
    """Return how many trailing factors of `chain` simplify, and their product."""
    last = chain[-1]
    if not last.shape.is_matrix:
        return None
    match chain:
        case [*_, Transpose(Ones()), Transpose(matrix)] if is_one_hot(matrix):
            return 2, Transpose(Ones(matrix.shape.rows))
        case [*_, Transpose(left) as transposed, right] if left is right and is_one_hot(right):
            return 2, Diag(Mul(transposed, Ones(right.shape.rows)))
        case [*_, Transpose(left) as transposed, Diag(weights), right] if (
            left is right and is_one_hot(right)
        ):
            return 3, Diag(Mul(transposed, weights))
    return None
