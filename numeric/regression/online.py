"""Stochastic descent on rows as they arrive."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import split_row_blocks
from numeric.errors import DivergenceError
from numeric.inputs import Array
from numeric.optimize import sgd_loop
from numeric.regression.likelihood import prepend_ones
from numeric.result import Linear


class OnlineRegression:
    """Least mean squares on a stream: each row is used once and not stored.

    With a `rate`, a row makes the textbook step θ := θ + rate · (y − θᵀx) x from θ = 0. Without,
    rows are whitened by the running moments, the rate decays, and the iterates are averaged.
    """

    def __init__(self, intercept: bool = False, rate: float | None = None) -> None:
        self.intercept = bool(intercept)
        self.rate = None if rate is None else inputs.read_number("rate", rate)
        self.rows = 0
        self._largest_target = 0.0
        self._columns: tuple[Any, ...] | None = None
        self._origin = self._moments = self._iterate = self._average = np.zeros(0)

    def update(self, X: ArrayLike, y: ArrayLike) -> OnlineRegression:
        """Update from rows, or from one row with a scalar y. A rejected call changes nothing."""
        if np.ndim(y) == 0:
            X, y = _convert_to_row(X), np.reshape(y, 1)
        features, targets = inputs.read_examples(labels.match_columns("X", X, self._columns), y)
        if self.rows == 0:
            self._initialize_state(features, targets)
        features = inputs.read_new_rows("X", features, len(self._origin) - 1) - self._origin[:-1]
        Z, targets = (
            prepend_ones(features) if self.intercept else features,
            targets - self._origin[-1],
        )
        if self.rate is not None:
            self._update_plain(Z, targets, self.rate)
        else:
            for rows in split_row_blocks(len(Z), Z.shape[1], min_rows=256):
                self._update_whitened(Z[rows], targets[rows])
        self._columns = self._columns or labels.get_columns(X)
        return self

    def _initialize_state(self, X: Array, y: Array) -> None:
        width = X.shape[1] + self.intercept
        # Subtracting the first row avoids cancellation at large offsets.
        self._origin = np.append(X[0], y[0]) * (self.intercept and self.rate is None)
        self._moments = np.zeros((0, width))
        self._iterate, self._average = np.zeros(width), np.zeros(width)

    def _update_plain(self, Z: Array, y: Array, rate: float) -> None:
        theta = _run_steps(Z, y, self._iterate, np.full(len(y), rate), record_interval=len(y))[-1]
        largest = max(self._largest_target, np.abs(y).max())
        with np.errstate(over="ignore", invalid="ignore"):
            if not np.abs(Z @ theta).max() <= 1e3 * largest:
                raise DivergenceError(rate, 2 / np.vecdot(Z, Z).max())
        self._largest_target = largest
        self._iterate = self._average = theta
        self.rows += len(y)

    def _update_whitened(self, X: Array, y: Array) -> None:
        self._moments = np.asarray(np.linalg.qr(np.vstack([self._moments, X]), mode="r"))
        counts = self.rows + np.arange(1.0, len(y) + 1)
        column_norms = np.hypot.reduce(self._moments)
        column_norms[column_norms == 0] = 1.0
        _, values, Vt = np.linalg.svd(self._moments / column_norms, full_matrices=False)
        kept = values > 1e-12 * values[0]
        whitener = Vt[kept].T / values[kept] / column_norms[:, None] * counts[-1] ** 0.5
        Z = X @ whitener
        # No row may overshoot, and in the long run the rate falls as 1/t.
        rates = 1 / np.maximum(np.vecdot(Z, Z), kept.sum() + counts / 8)
        displacements = _run_steps(
            Z, y - X @ self._iterate, np.zeros(kept.sum()), rates, record_interval=1
        )
        # Weights in proportion to t reduce the influence of early iterates.
        block_weight = counts.sum() / (counts[-1] * (counts[-1] + 1) / 2)
        mean = self._iterate + whitener @ (counts @ displacements / counts.sum())
        self._average = self._average + block_weight * (mean - self._average)
        self._iterate = self._iterate + whitener @ displacements[-1]
        self.rows += len(y)

    def _build_model(self) -> Linear:
        if self.rows == 0:
            raise ValueError("no rows have arrived yet; call update first")
        value_at_origin = self._origin[-1] + self._average[0] if self.intercept else 0.0
        return Linear(
            self._average[self.intercept :], self._origin[:-1], value_at_origin, self._columns
        )

    @property
    def theta(self) -> Array:
        """The coefficients so far, intercept first."""
        model = self._build_model()
        at_zero = [model.centre_value - model.slopes @ self._origin[:-1]] if self.intercept else []
        return np.concatenate([at_zero, model.slopes])

    def predict(self, X: ArrayLike) -> Array:
        return self._build_model()(X)


def _convert_to_row(X: Any) -> Any:
    """One example as a matrix with one row, keeping its labels."""
    if labels.is_series(X):
        return X.to_frame().T
    return X if labels.get_columns(X) else np.atleast_2d(inputs.to_real_array("X", X))


def _run_steps(Z: Array, y: Array, start: Array, rates: Array, record_interval: int) -> Array:
    kept = np.empty((len(y) // record_interval, len(start)))
    order = np.arange(len(y))[None]
    sgd_loop.select_sgd_loop()(
        np.ascontiguousarray(Z), y, start.copy(), order, rates, 1, record_interval, kept
    )
    return kept
