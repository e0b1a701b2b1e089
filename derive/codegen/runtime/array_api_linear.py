"""Linear algebra for the array API. A matrix that is factorised must fit in memory."""

from typing import Any

import array_api_compat as compat
import numpy as np

from derive.codegen.runtime.array_api import (
    _cast_like,
    _full,
    _get_namespace,
    _import_scipy,
    _is_true,
)
from derive.codegen.runtime.dask_rows import _load_array


def _eye(size: int, like: Any) -> Any:
    xp = _get_namespace(like)
    return xp.eye(size, dtype=like.dtype, device=None if xp is np else compat.device(like))


def _diag(entries: Any) -> Any:
    return _get_namespace(entries).diag(entries)


def _add_diagonal(matrix: Any, entries: Any) -> Any:
    return matrix + entries * _eye(matrix.shape[0], matrix)


def _gram(X: Any, weights: Any = None) -> Any:
    """X'*diag(weights)*X."""
    return X.T @ (X if weights is None else X * weights[:, None])


def _solve(matrix: Any, right: Any) -> Any:
    matrix, right = _load_array(matrix), _load_array(right)
    if compat.is_torch_array(matrix):
        return _check_torch_status(*_import_scipy("linalg", matrix).solve_ex(matrix, right))
    return _check_nonsingular(matrix, _get_namespace(matrix).linalg.solve(matrix, right))


def _inverse(matrix: Any) -> Any:
    matrix = _load_array(matrix)
    if compat.is_torch_array(matrix):
        return _check_torch_status(*_import_scipy("linalg", matrix).inv_ex(matrix))
    return _check_nonsingular(matrix, _get_namespace(matrix).linalg.inv(matrix))


def _check_torch_status(result: Any, status: Any) -> Any:
    """Raise NumPy's exception for a singular matrix, where PyTorch would raise RuntimeError."""
    if status.any():
        raise np.linalg.LinAlgError("Singular matrix")
    return result


def _check_nonsingular(matrix: Any, result: Any) -> Any:
    """Raise NumPy's exception for a singular matrix, where JAX returns infinity or NaN."""
    xp = _get_namespace(matrix)
    if _is_true(~xp.all(xp.isfinite(result))) and _is_true(
        xp.any(xp.linalg.slogdet(matrix)[0] == 0)
    ):
        raise np.linalg.LinAlgError("Singular matrix")
    return result


def _det(matrix: Any) -> Any:
    return _get_namespace(matrix).linalg.det(_load_array(matrix))


def _cholesky(matrix: Any, name: str) -> Any:
    xp, failure = _get_namespace(matrix), np.linalg.LinAlgError(f"{name} is not positive definite")
    try:
        factor = xp.linalg.cholesky(_load_array(matrix))
    except (np.linalg.LinAlgError, RuntimeError) as error:
        raise failure from error
    if _is_true(xp.any(xp.isnan(factor))):  # JAX returns NaN instead of raising
        raise failure
    return factor


def _cholesky_solve(factor: Any, right: Any) -> Any:
    right = _load_array(right)
    if compat.is_torch_array(factor):
        return right.reshape(len(right), -1).cholesky_solve(factor).reshape(right.shape)
    return _import_scipy("linalg", factor).cho_solve((factor, True), right, check_finite=False)


def _cholesky_inverse(factor: Any) -> Any:
    return _cholesky_solve(factor, _eye(factor.shape[0], factor))


def _lu(matrix: Any) -> Any:
    """Return the factors and the pivot indices. A singular matrix raises only in `_lu_solve`."""
    linalg, matrix = _import_scipy("linalg", matrix), _load_array(matrix)
    if compat.is_torch_array(matrix):
        return linalg.lu_factor_ex(matrix)[:2]
    if compat.is_jax_array(matrix):
        return linalg.lu_factor(matrix)
    return linalg.get_lapack_funcs("getrf", [matrix])(matrix)[:2]


def _lu_solve(factors: Any, right: Any, transposed: bool = False) -> Any:
    linalg, right = _import_scipy("linalg", factors[0]), _load_array(right)
    if _is_true((factors[0].diagonal() == 0).any()):
        raise np.linalg.LinAlgError("Singular matrix")
    if compat.is_torch_array(right):
        columns = right.reshape(len(right), -1)
        return linalg.lu_solve(*factors, columns, adjoint=transposed).reshape(right.shape)
    return linalg.lu_solve(factors, right, trans=int(transposed), check_finite=False)


def _sum_shifted_rows(array: Any, row_count: int, first: int, last: int) -> Any:
    """Row i is the sum of array[i + offset] over first <= offset <= last; a missing row is 0."""
    row_count = max(row_count, 0)
    before, after = (
        _full((max(count, 0), *array.shape[1:]), _cast_like(0, array))
        for count in (-first, row_count + last - array.shape[0])
    )
    padded = _get_namespace(array).concat([before, array, after])
    starts = range(first + len(before), last + len(before) + 1)
    zeros = _full((row_count, *array.shape[1:]), _cast_like(0, array))
    return sum((padded[start : start + row_count] for start in starts), zeros)
