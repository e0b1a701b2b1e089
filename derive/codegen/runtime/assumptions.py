"""Checks of the assumptions of a closed form."""

from typing import Any

import numpy as np

from derive.codegen.runtime.array_api import _cast_like, _get_namespace, _is_true, _mask_invalid
from derive.codegen.runtime.dask_rows import _load_array


def _get_rank_tolerance(
    column_count: int, row_count: int, data_epsilon: float, working_epsilon: float
) -> float:
    """Return the relative size of a singular value that could be rounding error alone."""
    return 2 * data_epsilon + (4 * column_count + row_count**0.5) * working_epsilon


def _assume_definite(matrix: Any, claim: str, uncentered: Any = 0) -> Any:
    """An eigenvalue within rounding error of zero counts as zero. The pivots do not reveal one.

    For a Gram matrix of centered data, `uncentered` is its diagonal without the centering.
    """
    xp = _get_namespace(matrix)  # array API only
    matrix, uncentered = _load_array(matrix), _load_array(uncentered)  # array API only
    size, epsilon = matrix.shape[-1], float(xp.finfo(matrix.dtype).eps)
    # Rounding can make a singular matrix positive definite by this diagonal shift.
    shift = (32 + 8 * size**0.5) * epsilon * matrix.diagonal(0, -2, -1) + epsilon**1.5 * uncentered
    identity = np.eye(size)
    identity = _cast_like(identity, matrix)  # array API only
    try:
        lower = xp.linalg.cholesky(matrix - shift[..., None] * identity)
    except np.linalg.LinAlgError:
        raise _make_assumption_error(claim) from None
    except RuntimeError:  # array API only
        raise _make_assumption_error(claim) from None
    return _assume_all(xp.isfinite(lower), claim)


def _assume_invertible(matrix: Any, claim: str) -> Any:
    """The rows and columns are equilibrated first, so that their units do not affect the rank."""
    xp, matrix = _get_namespace(matrix), _load_array(matrix)  # array API only
    _assume_all(xp.isfinite(matrix), claim)
    for axis in (-1, -2):
        scales = xp.max(abs(matrix), axis=axis, keepdims=True)
        matrix = matrix / (scales + (scales == 0))
    values, data_epsilon = xp.linalg.svdvals(matrix), float(xp.finfo(matrix.dtype).eps)
    working_epsilon = float(np.finfo(float).eps)
    working_epsilon = working_epsilon if xp is np else data_epsilon  # array API only
    tolerance = _get_rank_tolerance(matrix.shape[-1], 0, data_epsilon, working_epsilon)
    return _assume_all(values[..., -1] > tolerance * values[..., 0], claim)


def _assume_positive(entries: Any, claim: str) -> Any:
    return _assume_all(entries > 0, claim)


def _assume_nonnegative(entries: Any, claim: str) -> Any:
    return _assume_all(entries >= 0, claim)


def _assume_all(condition: Any, claim: str) -> Any:
    xp = _get_namespace(condition)  # array API only
    is_satisfied = xp.all(condition)
    is_satisfied = _load_array(is_satisfied)  # array API only
    if _is_true(~is_satisfied):
        raise _make_assumption_error(claim)
    return is_satisfied


def _make_assumption_error(claim: str) -> Exception:
    return np.linalg.LinAlgError(f"the closed form assumes that {claim}, which is not so here")


def _guard_result(*checks_then_result: Any) -> Any:
    """Return the last argument, which is valid because the preceding checks have passed."""
    result = checks_then_result[-1]
    for is_satisfied in checks_then_result[:-1]:  # array API only
        result = _mask_invalid(result, is_satisfied)
    return result
