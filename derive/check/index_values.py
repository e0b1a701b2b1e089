"""The checker's values of one-hot matrices, comparison matrices and index vectors."""

import operator
from collections.abc import Callable

import numpy as np

from derive.check.arithmetic import Array
from derive.check.backend import Backend
from derive.expr import Expr
from derive.expr.structured import ComparisonMatrix, IndexVector, OneHot

_COMPARISONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq}


def _compare_entries(backend: Backend, sign: str, left: Array, right: Array) -> Array:
    """Return the 0/1 matrix of `left[i] sign right[j]`, for stacks of columns."""
    is_true = np.frompyfunc(_COMPARISONS[sign], 2, 1)(left, right.swapaxes(-2, -1)).astype(bool)
    return np.where(is_true, backend.make_constant(1), backend.make_constant(0))


def _make_range(backend: Backend, start: int, count: int) -> Array:
    return np.array([[backend.convert_number(start + k)] for k in range(count)], object)


def _evaluate_one_hot(node: OneHot, backend: Backend, labels: Array) -> Array:
    classes = _make_range(backend, 0, backend.sizes[node.class_count])
    matrix = _compare_entries(backend, "=", labels, classes)
    return backend.sizes.remove_weight(matrix, node.class_count)


STRUCTURED_VALUES: dict[type[Expr], Callable[..., Array]] = {
    OneHot: _evaluate_one_hot,
    ComparisonMatrix: lambda node, backend, left, right: _compare_entries(
        backend, node.sign, left, right
    ),
    IndexVector: lambda node, backend: _make_range(
        backend, backend.sizes.resolve_offset(node.start), backend.sizes[node.size]
    ),
}
