"""Linear algebra."""

from typing import Any

import array_api_compat as compat
import numpy as np
from scipy.linalg import get_lapack_funcs

from derive.codegen.runtime.array_api import _cast_like, _get_namespace
from derive.codegen.runtime.array_api_linear import _eye
from derive.codegen.runtime.dask_rows import _load_array


def _add_diagonal(matrix: Any, entries: Any) -> Any:
    result = matrix.copy()
    result.flat[:: len(result) + 1] += entries
    return result


def _assemble_symmetric_blocks(*upper: Any) -> Any:
    """Return the symmetric matrix whose upper triangle has the blocks `upper`, row by row."""
    xp, upper = _get_namespace(upper[0]), tuple(map(_load_array, upper))  # array API only
    count = int((2 * len(upper)) ** 0.5)
    blocks = iter(map(xp.atleast_2d, upper))
    rows: list[list[Any]] = []
    for index in range(count):
        rows.append([row[index].T for row in rows] + [next(blocks) for _ in range(index, count)])
    return xp.concat([xp.concat(row, axis=1) for row in rows])


def _stack_values(*values: Any) -> Any:
    """Return the entries of `values` as one vector, each array in row-major order."""
    xp, values = _get_namespace(values[0]), tuple(map(_load_array, values))  # array API only
    return xp.concat([xp.reshape(value, (-1,)) for value in values])


def _concatenate_columns(value_ndim: int, *jacobians: Any) -> Any:
    """Return one matrix: a row for each entry of the value, a column for each variable entry."""
    xp = _get_namespace(jacobians[0])  # array API only
    row_count = int(np.prod(jacobians[0].shape[:value_ndim]))
    return xp.concat([xp.reshape(each, (row_count, -1)) for each in jacobians], axis=1)


def _concatenate_rows(*matrices: Any) -> Any:
    xp = _get_namespace(matrices[0])  # array API only
    return xp.concat(matrices)


def _logdet(matrix: Any) -> Any:
    """Return NaN if the determinant is negative."""
    xp, matrix = _get_namespace(matrix), _load_array(matrix)  # array API only
    sign, logarithm = xp.linalg.slogdet(matrix)
    return logarithm + xp.log(sign)


def _definite_logdet(matrix: Any, name: str) -> Any:
    if _get_namespace(matrix) is not np:  # array API only
        return _cholesky_logdet(_cholesky(matrix, name))
    matrix = _load_array(matrix)  # array API only
    try:
        return 2 * np.log(np.linalg.cholesky(matrix).diagonal()).sum()
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(f"{name} is not positive definite") from None


def _cholesky(matrix: Any, name: str) -> Any:
    factor, status = get_lapack_funcs("potrf", [matrix])(matrix.T, lower=True)
    if status:
        raise np.linalg.LinAlgError(f"{name} is not positive definite")
    return factor


def _cholesky_solve(factor: Any, right: Any) -> Any:
    return get_lapack_funcs("potrs", [factor])(factor, right, lower=True)[0]


def _cholesky_inverse(factor: Any) -> Any:
    lower = get_lapack_funcs("potri", [factor])(factor, lower=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


def _cholesky_logdet(factor: Any) -> Any:
    xp = _get_namespace(factor)  # array API only
    return 2 * xp.log(factor.diagonal()).sum()


def _cholesky_det(factor: Any) -> Any:
    return factor.diagonal().prod() ** 2


def _lu(matrix: Any) -> Any:
    return get_lapack_funcs("getrf", [matrix])(matrix)


def _lu_solve(factors: Any, right: Any, transposed: bool = False) -> Any:
    lu, pivots, is_singular = factors
    if is_singular:
        raise np.linalg.LinAlgError("Singular matrix")
    return get_lapack_funcs("getrs", [lu])(lu, pivots, right, trans=int(transposed))[0]


def _lu_inverse(factors: Any) -> Any:
    if _get_namespace(factors[0]) is not np:  # array API only
        return _lu_solve(factors, _eye(len(factors[0]), factors[0]))
    return _lu_solve(factors, np.eye(len(factors[0]), dtype=factors[0].dtype))


def _get_signed_pivots(factors: Any) -> Any:
    """Return the diagonal of U, with signs such that its product is the determinant."""
    lu, pivots = factors[:2]
    rows = np.arange(len(lu))
    rows = rows + 1 if compat.is_torch_array(lu) else rows  # array API only
    xp, rows = _get_namespace(lu), _cast_like(rows, pivots)  # array API only
    return xp.where(pivots == rows, lu.diagonal(), -lu.diagonal())


def _lu_det(factors: Any) -> Any:
    return _get_signed_pivots(factors).prod()


def _lu_logdet(factors: Any) -> Any:
    """Return NaN if the determinant is negative."""
    pivots = _get_signed_pivots(factors)
    xp = _get_namespace(pivots)  # array API only
    return xp.log(abs(pivots)).sum() + xp.log(xp.sign(pivots).prod())


def _sum_shifted_rows(array: Any, row_count: int, first: int, last: int) -> Any:
    """Row i is the sum of array[i + offset] over first <= offset <= last; a missing row is 0."""
    result = np.zeros((max(row_count, 0), *array.shape[1:]), array.dtype)
    for offset in range(first, last + 1):
        start = max(0, -offset)
        stop = max(start, min(row_count, array.shape[0] - offset))
        result[start:stop] += array[start + offset : stop + offset]
    return result


def _compute_norm(array: Any) -> Any:
    """Return the Euclidean norm, rescaling only if the sum of squares overflows or underflows."""
    total = np.vdot(array, array)
    if np.finfo(total.dtype).tiny ** 0.9 < total < np.inf:
        return np.sqrt(total)
    scale = np.abs(array).max(initial=0)
    if not 0 < scale < np.inf:
        return scale
    scaled = array / scale
    return scale * np.sqrt(np.vdot(scaled, scaled))
