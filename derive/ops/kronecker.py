"""Kronecker products and `vec`, in terms of `Replication`, and the identities that avoid them."""

from derive.expr import (
    Add,
    Dimension,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Neg,
    Ones,
    Power,
    Transpose,
    make_product,
    make_size,
    memoize,
)
from derive.expr.kronecker import Replication
from derive.expr.signs import POSITIVE
from derive.ops.linalg import Det, Inverse, LogDet, Trace, make_inner_product
from derive.ops.reductions import EntrywiseNorm, Mean, RowSum, Sum
from derive.ops.signs import DECLARED_SIGNS


def _list_replications(outer: Dimension, inner: Dimension, is_tiled: bool) -> list[Expr]:
    """Return the factors that replicate an axis: none if there is only one copy."""
    copy_count, size = (outer, inner) if is_tiled else (inner, outer)
    if copy_count == 1:
        return []
    return [Ones(copy_count) if size == 1 else Replication(outer, inner, is_tiled)]


def make_kronecker_product(left: Expr, right: Expr) -> Expr:
    """Return the entrywise product of `left` with repeated entries and `right` tiled."""
    match left, right:
        case (Identity(), Ones()) | (Ones(), Identity()):
            return Replication(left.shape.rows, right.shape.rows, isinstance(left, Ones))
    if left.is_scalar or right.is_scalar:
        return Mul(left, right)
    factors = []
    for matrix, is_tiled in (left, False), (right, True):
        rows, columns = (
            _list_replications(outer, inner, is_tiled)
            for outer, inner in zip(left.shape, right.shape, strict=True)
        )
        factors.append(make_product([*rows, matrix, *map(Transpose, columns)]))
    return Hadamard(*factors)


def make_vec(matrix: Expr) -> Expr:
    """Return the columns of `matrix`, stacked."""
    if not matrix.shape.is_matrix:
        return Transpose(matrix) if matrix.shape.is_row else matrix
    rows, columns = matrix.shape
    tiled = Mul(Replication(columns, rows, True), matrix)
    return RowSum(Hadamard(tiled, Replication(columns, rows, False)))


def get_kronecker_operands(expr: Expr) -> tuple[Expr, Expr] | None:
    """Return A and B if `expr` is kron(A, B), and A and B share an axis to replicate."""
    match expr:
        case Hadamard((Mul(left), Mul(right))):
            first, second = (
                factors[isinstance(factors[0], Replication | Ones)] for factors in (left, right)
            )
            is_replicated = any(isinstance(each, Replication) for each in _list_operands(left))
            if is_replicated and make_kronecker_product(first, second) is expr:
                return first, second
    return None


def _list_operands(factors: tuple[Expr, ...]) -> list[Expr]:
    return [each.arg if isinstance(each, Transpose) else each for each in factors]


def get_vec_operand(expr: Expr) -> Expr | None:
    """Return A if `expr` is vec(A)."""
    match expr:
        case RowSum(Hadamard((Mul((Replication(), matrix)), Replication()))):
            return matrix if make_vec(matrix) is expr else None
    return None


@memoize
def apply_kronecker_identities(expr: Expr) -> Expr:
    """Rewrite `expr` in terms of the operands of its `kron` and `vec`, where an identity allows."""
    if isinstance(expr, Named):
        return expr
    expr = expr.with_args(*map(apply_kronecker_identities, expr.args))
    if isinstance(expr, Mul):
        return _combine_factors(expr)
    matrices = [matrix for arg in expr.args if (matrix := get_vec_operand(arg))]
    if matrices and len(matrices) == len(expr.args):
        if isinstance(expr, Add | Neg) and len({each.shape for each in matrices}) == 1:
            return make_vec(expr.with_args(*matrices))
        if isinstance(expr, Sum | Mean | EntrywiseNorm):
            return expr.with_args(*matrices)
    operands = get_kronecker_operands(expr.args[0]) if len(expr.args) == 1 else None
    return (operands and _distribute_operation(expr, *operands)) or expr


def _distribute_operation(operation: Expr, left: Expr, right: Expr) -> Expr | None:
    """Return `operation` of kron(left, right) in terms of `operation` of each operand."""
    is_square = all(each.shape.rows == each.shape.columns for each in (left, right))
    is_entrywise = isinstance(operation, Transpose | Sum | Mean | EntrywiseNorm)
    if not (is_entrywise or (is_square and isinstance(operation, Trace | Inverse | Det))):
        return _expand_logdet(left, right) if is_square and isinstance(operation, LogDet) else None
    first, second = operation.with_args(left), operation.with_args(right)
    if isinstance(operation, Det):
        left_size, right_size = make_size(left.shape.rows), make_size(right.shape.rows)
        return Mul(Power(first, right_size), Power(second, left_size))
    return make_kronecker_product(first, second)


def _expand_logdet(left: Expr, right: Expr) -> Expr | None:
    if any(DECLARED_SIGNS.get_eigenvalue_sign(each) != POSITIVE for each in (left, right)):
        return None  # a factor's determinant may be negative
    pairs = (left, right), (right, left)
    return Add(*(Mul(make_size(other.shape.rows), LogDet(each)) for each, other in pairs))


def _combine_factors(product: Mul) -> Expr:
    """Combine adjacent factors of `product`, from the right."""
    *pending, last = product.args
    factors = [last]
    for factor in reversed(pending):
        combined = _combine_pair(factor, factors[0])
        factors[:1] = [combined] if combined else [factor, factors[0]]
    return make_product(factors)


def _combine_pair(left: Expr, right: Expr) -> Expr | None:
    matrix, left_operands = get_vec_operand(right), get_kronecker_operands(left)
    if matrix and isinstance(left, Transpose) and (other := get_vec_operand(left.arg)):
        return make_inner_product(other, matrix) if other.shape == matrix.shape else None
    if not left_operands:
        return None
    a, b = left_operands
    if matrix and matrix.shape == (b.shape.columns, a.shape.columns):
        return make_vec(Mul(b, matrix, Transpose(a)))
    if right_operands := get_kronecker_operands(right):
        c, d = right_operands
        if (a.shape.columns, b.shape.columns) == (c.shape.rows, d.shape.rows):
            return make_kronecker_product(Mul(a, c), Mul(b, d))
    return None
