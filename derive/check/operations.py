"""The checker's table of array operations: one row each.

A row's `evaluate` receives the node, a `Backend` and the operands' values, so it serves both
decimal and exact arithmetic. Rows and columns are the last two axes of each value.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from derive.check.arithmetic import Array, make_filled_array
from derive.check.backend import Backend
from derive.check.functions import get_function_semantics
from derive.check.index_values import STRUCTURED_VALUES
from derive.check.semantics import EXPONENTIAL, Semantics, generate_factors
from derive.check.spectral import NUMERIC_SEMANTICS, get_reduced_axis
from derive.expr import (
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Pi,
    Power,
    Size,
    Transpose,
    Zero,
)
from derive.expr.kronecker import Replication
from derive.expr.shapes import get_product_shape
from derive.expr.structured import Band
from derive.ops import MissingPropertyError, Operation
from derive.ops.extrema import Product
from derive.ops.indexing import CumulativeSum
from derive.ops.linalg import Det, Diag, Diagonal, Inverse, LogDet, MatrixPower, Trace
from derive.ops.reductions import Mean, Norm, Norm1, RowSum, Sum
from derive.ops.special import LogSumExp, Softmax


def _evaluate_product(node: Mul, backend: Backend, result: Array, *factors: Array) -> Array:
    shape = node.args[0].shape
    for arg, factor in zip(node.args[1:], factors, strict=True):
        if shape.is_scalar or arg.is_scalar:
            result = result * factor
        else:
            result = backend.sizes.apply_weight(result @ factor, shape.columns)
        shape = get_product_shape(shape, arg.shape)
    return result


def _evaluate_sum(node: Expr, backend: Backend, a: Array) -> Array:
    return backend.sizes.apply_weight(a.sum(axis=(-2, -1), keepdims=True), *node.args[0].shape)


def _evaluate_mean(node: Expr, backend: Backend, a: Array) -> Array:
    return a.sum(axis=(-2, -1), keepdims=True) / (a.shape[-2] * a.shape[-1])


def _evaluate_band(node: Band, backend: Backend) -> Array:
    sizes = backend.sizes
    rows, columns = np.indices(sizes.resolve_shape(node.shape))
    matrix = backend.make_constant(1, sizes.resolve_shape(node.shape))
    for bound, is_outside in ((node.lower, np.less), (node.upper, np.greater)):
        if bound is not None:
            matrix[is_outside(columns - rows, sizes.resolve_offset(bound))] *= 0
    # As in the identity, the number of ones in a row of a bounded band is independent of the size.
    return matrix if node.lower is None else sizes.remove_weight(matrix, node.shape.columns)


def _evaluate_replication(node: Replication, backend: Backend) -> Array:
    shape = backend.sizes.resolve_shape(node.shape)
    rows, columns = np.indices(shape)
    sources = rows if node.is_tiled else rows // backend.sizes[node.inner]
    matrix = backend.make_constant(1, shape)
    matrix[sources % shape[1] != columns] *= 0
    return matrix


def _extract_diagonal(a: Array) -> Array:
    return a.diagonal(axis1=-2, axis2=-1)[..., None]


def _evaluate_determinant(node: Expr, backend: Backend, a: Array) -> Array:
    return backend.compute_determinant(backend.sizes.apply_weight(a, node.args[0].shape.rows))


def _evaluate_inverse(node: Expr, backend: Backend, a: Array) -> Array:
    return backend.sizes.remove_weight(backend.compute_inverse(a), *node.shape)


def _evaluate_matrix_power(node: MatrixPower, backend: Backend, a: Array) -> Array:
    base = _evaluate_inverse(node, backend, a) if node.exponent < 0 else a
    return backend.compute_matrix_power(base, abs(node.exponent), node.shape.rows)


def _evaluate_logsumexp(node: Expr, backend: Backend, a: Array) -> Array:
    shift, _, total = _compute_exponentials(node, backend, a)
    return shift + backend.apply_function("log", total)


def _evaluate_softmax(node: Expr, backend: Backend, a: Array) -> Array:
    _, terms, total = _compute_exponentials(node, backend, a)
    return terms / total


def _compute_exponentials(node: Expr, backend: Backend, a: Array) -> tuple[Array, Array, Array]:
    """Return the shift, the exponentials of `a` minus the shift, and their sums."""
    shape = node.args[0].shape
    axis = get_reduced_axis(node)
    shift = backend.choose_shift(a, axis)
    terms = backend.apply_function("exp", a - shift)
    return shift, terms, backend.sum_axis(terms, axis, shape[axis])


_CORE_VALUES: dict[type[Expr], Callable[..., Array]] = {
    Number: lambda node, backend: backend.make_constant(node.value),
    Pi: lambda node, backend: make_filled_array((1, 1), backend.compute_pi()),
    Size: lambda node, backend: backend.make_constant(backend.sizes[node.name]),
    Zero: lambda node, backend: backend.make_constant(0, backend.sizes.resolve_shape(node.shape)),
    Ones: lambda node, backend: backend.make_constant(1, backend.sizes.resolve_shape(node.shape)),
    Identity: lambda node, backend: backend.make_identity(node.shape.rows),
    **STRUCTURED_VALUES,
    Band: _evaluate_band,
    Replication: _evaluate_replication,
    Named: lambda node, backend, a: a,
    Add: lambda node, backend, *terms: reduce(np.add, terms),
    Mul: _evaluate_product,
    Hadamard: lambda node, backend, *factors: reduce(np.multiply, factors),
    Div: lambda node, backend, a, b: a / b,
    Power: lambda node, backend, a, b: backend.compute_power(a, b),
    Apply: lambda node, backend, *operands: backend.apply_function(node.function, *operands),
    Neg: lambda node, backend, a: -a,
    Transpose: lambda node, backend, a: a.swapaxes(-2, -1),
}

NODE_SEMANTICS: dict[type[Expr], Semantics] = {
    **{node_type: Semantics(evaluate) for node_type, evaluate in _CORE_VALUES.items()},
    **NUMERIC_SEMANTICS,
    Product: Semantics(lambda node, backend, a: a.prod(get_reduced_axis(node), keepdims=True)),
    Sum: Semantics(_evaluate_sum),
    Mean: Semantics(_evaluate_mean),
    RowSum: Semantics(lambda node, backend, a: backend.sum_axis(a, -1, node.arg.shape.columns)),
    CumulativeSum: Semantics(
        lambda node, backend, a: backend.sizes.apply_weight(a.cumsum(axis=-2), node.shape.rows)
    ),
    Norm: Semantics(
        lambda node, backend, a: backend.apply_function(
            "sqrt", _evaluate_sum(node, backend, a * a)
        ),
        branches=lambda a: [factor for factor in generate_factors(a) if factor.is_scalar],
    ),
    Norm1: Semantics(
        lambda node, backend, a: _evaluate_sum(node, backend, abs(a)), branches=lambda a: [a]
    ),
    Trace: Semantics(
        lambda node, backend, a: backend.sum_axis(_extract_diagonal(a), -2, node.arg.shape.rows)
    ),
    Diag: Semantics(lambda node, backend, a: a * backend.make_identity(node.shape.rows)),
    Diagonal: Semantics(lambda node, backend, a: _extract_diagonal(a)),
    Det: Semantics(_evaluate_determinant),
    LogDet: Semantics(
        lambda node, backend, a: backend.apply_function(
            "log", _evaluate_determinant(node, backend, a)
        ),
        domain=lambda a: [Det(a)],
    ),
    Inverse: Semantics(_evaluate_inverse),
    MatrixPower: Semantics(_evaluate_matrix_power),
    LogSumExp: Semantics(_evaluate_logsumexp, saturation=EXPONENTIAL),
    Softmax: Semantics(_evaluate_softmax, saturation=EXPONENTIAL),
}


def find_node_semantics(node: Expr) -> Semantics | None:
    """Return None for symbols, indexed nodes and derivatives, which the evaluators define."""
    semantics = NODE_SEMANTICS.get(type(node))
    if semantics is None and isinstance(node, Operation):
        name = node.spelling or type(node).__name__
        raise MissingPropertyError(name, "value in derive.check.operations")
    return semantics


def find_semantics(node: Expr) -> Semantics | None:
    """Return the row that states the domain, saturation and branches of `node`."""
    if isinstance(node, Apply):
        return get_function_semantics(node.function)
    return find_node_semantics(node)
