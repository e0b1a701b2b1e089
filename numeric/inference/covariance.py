"""A lazily computed covariance, and the matrix inversions that produce one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from numeric import inputs
from numeric.inputs import EPS, Array

# Copying a larger array would be a large part of the time of a fit.
_MAX_COPIED_ENTRIES = 2**19
_MAX_COEFFICIENT_COUNT = 5000


class Covariance(NamedTuple):
    matrix: Array
    description: str
    degrees_of_freedom: int | None = None  # of Student's t; None for the normal distribution
    is_posterior: bool = False


class LazyCovariance:
    """Calls `compute` once, and then releases the data that it refers to."""

    def __init__(self, compute: Callable[[], Covariance]) -> None:
        self._state: Callable[[], Covariance] | Covariance = compute

    @classmethod
    def from_failure(cls, reason: str) -> LazyCovariance:
        return cls(partial(raise_undefined, reason))

    def get_value(self) -> Covariance:
        state = self._state
        if callable(state):
            state = self._state = state()
        return state

    def __getstate__(self) -> dict[str, Any]:
        """Store the result, since a generated module cannot be pickled and the data is large."""
        try:
            return {"_state": self.get_value()}
        except ValueError as error:
            return {"_state": partial(_raise_value_error, str(error))}


def _raise_value_error(message: str) -> NoReturn:
    raise ValueError(message)


def raise_undefined(reason: str) -> NoReturn:
    raise ValueError(f"this fit has no standard errors: {reason}")


def raise_data_modified() -> NoReturn:
    raise_undefined(
        "its data was modified after the fit, and was too large to copy; fit again, and read "
        "standard_errors before modifying the data"
    )


def copy_if_small(value: Any) -> Any:
    """A copy of an in-memory array, or `value` itself if it is large or lazy."""
    is_in_memory = isinstance(value, np.ndarray) or inputs.is_sparse(value)
    return value.copy() if is_in_memory and value.size <= _MAX_COPIED_ENTRIES else value


def check_coefficient_count(count: int) -> None:
    if count > _MAX_COEFFICIENT_COUNT:
        raise_undefined(
            f"it has {count:,} coefficients, and the covariance matrix is formed for at most "
            f"{_MAX_COEFFICIENT_COUNT:,}"
        )


def count_degrees_of_freedom(row_count: int, coefficient_count: int) -> int:
    if row_count <= coefficient_count:
        raise_undefined(
            f"{row_count} observations leave no degrees of freedom to estimate the noise variance "
            f"after {coefficient_count} coefficients"
        )
    return row_count - coefficient_count


def factor_inverse_gram(jacobian: Array) -> Array:
    """F with FFᵀ = (JᵀJ)⁻¹. Factoring J does not square its condition number, as JᵀJ does."""
    scales = np.abs(jacobian).max(axis=0)
    if np.isfinite(scales).all() and scales.all():
        _, values, vectors = np.linalg.svd(np.linalg.qr(jacobian / scales, mode="r"))
        if values[-1] > 1000 * EPS * values[0]:
            return np.asarray(vectors.T / values / scales[:, None])
    raise_undefined(
        "the Jacobian of the residuals is singular to working precision, so the data does not "
        "identify the coefficients"
    )


def invert_information(hessian: Array) -> Array:
    """The inverse of a positive definite `hessian`, which is tested at unit diagonal."""
    if np.isfinite(hessian).all() and (hessian.diagonal() > 0).all():
        scales = np.sqrt(hessian.diagonal())
        values, vectors = np.linalg.eigh(hessian / scales / scales[:, None])
        if values[0] > 1000 * EPS * values[-1]:
            factor = vectors / np.sqrt(values) / scales[:, None]
            return np.asarray(factor @ factor.T)
    raise_undefined(
        "the Hessian is singular to working precision, so the data does not identify the variables"
    )
