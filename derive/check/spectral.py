"""The checker's rows for maxima and matrix decompositions, which have no exact SymPy form."""

import decimal
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np

from derive.check.arithmetic import ONE, ZERO, Array
from derive.check.semantics import Semantics
from derive.expr import Expr
from derive.ops.eigenvectors import MaxEigenvector, MinEigenvector
from derive.ops.extrema import Hardmax, Maximum
from derive.ops.spectral import (
    DominantProjector,
    MaxEigenvalue,
    NuclearNorm,
    PolarFactor,
    SpectralNorm,
    SymmetricEigenvalues,
    SymmetricEigenvectors,
)

_GUARD_DIGITS = 10

Rows = tuple[tuple[Decimal, ...], ...]


def get_reduced_axis(node: Expr) -> int:
    """Return the axis on which a rowwise operation acts."""
    return -2 if node.args[0].shape.is_column else -1


def _compute_hardmax(a: Array, axis: int) -> Array:
    mask = np.where(a == a.max(axis=axis, keepdims=True), np.array(ONE), np.array(ZERO))
    return mask / mask.sum(axis=axis, keepdims=True)


@lru_cache(maxsize=16)
def _create_context(digits: int) -> Any:
    context = mpmath.mp.clone()
    context.dps = digits + _GUARD_DIGITS
    return context


@lru_cache(maxsize=1 << 8)
def _decompose_rows(method: str, digits: int, rows: Rows) -> list[Array]:
    """Return the factors from the mpmath function `method`, as arrays of decimals."""
    context = _create_context(digits)
    factors = getattr(context, method)(context.matrix([list(map(str, row)) for row in rows]))
    convert_number = np.frompyfunc(lambda number: +Decimal(str(number)), 1, 1)
    return [convert_number(np.array(factor.tolist(), object)) for factor in factors]


def _decompose_matrix(method: str, a: Array) -> list[Array]:
    return _decompose_rows(method, decimal.getcontext().prec, tuple(map(tuple, a)))


def _compute_eigenvalues(a: Array) -> Array:
    return _decompose_matrix("eigsy", (a + a.T) / 2)[0]


def _compute_eigenvectors(a: Array) -> Array:
    vectors = _decompose_matrix("eigsy", (a + a.T) / 2)[1]
    return np.where(vectors[:1] < 0, -vectors, vectors)


def _compute_projector(a: Array) -> Array:
    vectors = _compute_eigenvectors(a)
    return vectors @ (_compute_hardmax(_compute_eigenvalues(a), 0) * vectors.T)


def _compute_singular_values(a: Array) -> Array:
    return _decompose_matrix("svd_r", a if len(a) >= len(a.T) else a.T)[1]


def _compute_polar_factor(a: Array) -> Array:
    if len(a) < len(a.T):
        return _compute_polar_factor(a.T).T
    left, _, right = _decompose_matrix("svd_r", a)
    return left @ right


def _define_on_matrices(compute: Callable[[Array], Array]) -> Semantics:
    """Return the row that applies `compute` to each matrix of a stack."""

    def evaluate_stack(node: Expr, backend: Any, a: Array) -> Array:
        results = np.stack([compute(matrix) for matrix in a.reshape(-1, *a.shape[-2:])])
        return results.reshape(*a.shape[:-2], *results.shape[-2:])

    return Semantics(evaluate_stack)


NUMERIC_SEMANTICS: dict[type[Expr], Semantics] = {
    Maximum: Semantics(lambda node, backend, a: a.max(get_reduced_axis(node), keepdims=True)),
    Hardmax: Semantics(lambda node, backend, a: _compute_hardmax(a, get_reduced_axis(node))),
    SymmetricEigenvalues: _define_on_matrices(_compute_eigenvalues),
    SymmetricEigenvectors: _define_on_matrices(_compute_eigenvectors),
    MaxEigenvalue: _define_on_matrices(lambda a: _compute_eigenvalues(a).max(keepdims=True)),
    MaxEigenvector: _define_on_matrices(lambda a: _compute_eigenvectors(a)[:, -1:]),
    MinEigenvector: _define_on_matrices(lambda a: _compute_eigenvectors(a)[:, :1]),
    DominantProjector: _define_on_matrices(_compute_projector),
    PolarFactor: _define_on_matrices(_compute_polar_factor),
    NuclearNorm: _define_on_matrices(lambda a: _compute_singular_values(a).sum(keepdims=True)),
    SpectralNorm: _define_on_matrices(lambda a: _compute_singular_values(a).max(keepdims=True)),
}
