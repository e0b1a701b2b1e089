"""MINPACK's Levenberg–Marquardt method, on the residuals that a module exports."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np
import scipy

from numeric.inputs import Array
from numeric.optimize.objective import Objective, Point

_MAX_UNKNOWNS, _MAX_JACOBIAN_ENTRIES = 200, 50_000_000
_MIN_COMPRESSED_ROWS = 1000
_INFEASIBLE_RESIDUAL = 1e150  # MINPACK rejects a step to a large residual, but not one to NaN


def can_use_residuals(objective: Objective) -> bool:
    size = len(objective.start.x)
    return (
        hasattr(objective.module, "compute_residual_jacobian")
        and objective.start.loss > 0
        and size <= _MAX_UNKNOWNS
        and all(isinstance(value, np.ndarray) for value in objective.data)
        and any(size <= len(value) for value in objective.data if value.ndim)
        and all(size * len(v) <= _MAX_JACOBIAN_ENTRIES for v in objective.data if v.ndim)
    )


class _Residuals:
    """MINPACK's two callbacks. It requests the Jacobian at each iterate, which is recorded."""

    def __init__(self, objective: Objective) -> None:
        self._objective, self._x = objective, b""
        self._jacobian_x, self._jacobian = b"", np.empty(0)
        self.iterates: list[Point] = []
        self._update_residuals(objective.start.x)
        self._scale = objective.start.loss / self._squared_norm
        row_count, size = len(self._values), len(objective.start.x)
        self._is_compressed = not size <= row_count < _MIN_COMPRESSED_ROWS

    def _update_residuals(self, x: Array) -> None:
        if x.tobytes() != self._x:
            objective = self._objective
            self._x, self._arguments = (
                x.tobytes(),
                (*objective.split_point(x.copy()), *objective.data),
            )
            self._values = objective.module.compute_residuals(*self._arguments)
            self._squared_norm = self._values @ self._values

    def compute_values(self, x: Array) -> Array:
        self._update_residuals(x)
        is_finite = self._squared_norm < np.inf
        if self._is_compressed:
            norm = self._squared_norm**0.5 if is_finite else _INFEASIBLE_RESIDUAL
            return np.append(norm, np.zeros(len(x)))
        return self._values if is_finite else np.full(len(self._values), _INFEASIBLE_RESIDUAL)

    def compute_transposed_jacobian(self, x: Array) -> Array:
        if x.tobytes() == self._jacobian_x:
            return self._jacobian
        self._update_residuals(x)
        transposed = self._objective.module.compute_residual_jacobian(*self._arguments).T
        product = transposed @ self._values
        if not np.isfinite(product).all():
            raise FloatingPointError
        gradient = 2 * self._scale * product
        self.iterates.append(Point(x.copy(), self._scale * self._squared_norm, gradient, gradient))
        if self._is_compressed:
            transposed = _compress_jacobian(transposed, product / self._squared_norm**0.5)
        self._jacobian_x, self._jacobian = self._x, transposed
        return transposed


def _compress_jacobian(transposed: Array, first_row: Array) -> Array:
    """Jᵀ in an orthonormal basis of n + 1 vectors, of which the first is the residual's direction.

    MINPACK takes the same steps, and its unblocked QR factorisation no longer reads every row.
    """
    gram = transposed @ transposed.T
    units = np.sqrt(gram.diagonal())
    units[units == 0] = 1.0
    remainder = (gram - np.outer(first_row, first_row)) / units / units[:, None]
    if not np.isfinite(remainder).all():
        raise FloatingPointError
    values, vectors = np.linalg.eigh(remainder)
    return np.column_stack([first_row, units[:, None] * vectors * np.sqrt(values.clip(0))])


def iterate_levenberg_marquardt(
    objective: Objective, tolerance: float
) -> Generator[Point, None, Point]:
    """Yield iterates, and return the one from which Newton's method continues."""
    residuals, point = _Residuals(objective), objective.start
    try:
        x = scipy.optimize.leastsq(
            residuals.compute_values,
            point.x,
            Dfun=residuals.compute_transposed_jacobian,
            col_deriv=True,
            full_output=True,  # otherwise it warns at maxfev
            ftol=1e-11,
            xtol=max(tolerance, 1e-7),
            maxfev=2000,
            factor=1.0,  # the default of 100 lets the first step jump onto a plateau
        )[0]
    except (FloatingPointError, np.linalg.LinAlgError):
        x = residuals.iterates[-1].x if residuals.iterates else point.x
    last = objective.evaluate_at(x)
    if not last.loss < point.loss:
        return point
    yield from (each for each in residuals.iterates[1:] if last.loss < each.loss < point.loss)
    yield last
    return last
