"""Locally weighted linear regression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import compute_rms
from numeric.inputs import Array
from numeric.regression.neighbourhoods import Neighbourhoods


def locally_weighted(
    X: ArrayLike, y: ArrayLike, queries: ArrayLike, tau: float | None = None
) -> Array:
    """At each query q, the value of the plane fitted with weights exp(−‖xᵢ − q‖² / 2τ²).

    Each plane has its own intercept. `queries` has the columns of X; a scalar gives a scalar.
    `tau` is by default the choice of `choose_tau`.
    """
    features, targets = inputs.read_examples(X, y)
    ordered = labels.match_columns("queries", queries, labels.get_columns(X))
    points = inputs.read_new_rows("queries", ordered, features.shape[1])
    tau = choose_tau(features, targets).best if tau is None else inputs.read_number("tau", tau)
    predictions = Neighbourhoods(features, targets, points).predict(tau)
    if np.isnan(predictions).any():
        raise ValueError(
            f"queries[{np.isnan(predictions).argmax()}] is outside the affine hull of the rows "
            "of X, so the data do not determine a prediction there at any tau"
        )
    return predictions[0] if np.ndim(queries) == 0 else predictions


@dataclass(frozen=True, eq=False)
class TauErrors:
    """The leave-one-out mean squared error at each bandwidth that was tried, in ascending order."""

    taus: Array
    errors: Array

    @property
    def best(self) -> float:
        """The τ with the least error; of equals, the largest."""
        return float(self.taus[::-1][np.argmin(self.errors[::-1])])


def choose_tau(X: ArrayLike, y: ArrayLike, taus: ArrayLike | None = None) -> TauErrors:
    """Predict each row from all the others, at each of `taus`.

    By default τ halves from well above the spread of X to the spacing of its rows, and the best
    of those is then refined.
    """
    features, targets = inputs.read_examples(X, y)
    if len(features) < 3:
        raise ValueError(f"X has {len(features)} row(s), and leaving one out needs at least 3")
    leave_one_out = Neighbourhoods(features, targets, None)
    unit = compute_rms(targets - targets[0]) or 1.0
    errors: dict[float, float] = {}

    def compute_error(tau: float) -> float:
        residuals = (leave_one_out.predict(tau) - targets) / unit
        # A row that alone spans some direction cannot be predicted, at any τ.
        if np.isnan(residuals).all():
            raise ValueError("X has too few rows to predict any one of them from the others")
        errors[tau] = max(float(np.nanmean(residuals**2)), 1e-24)  # below that, rounding dominates
        return errors[tau]

    if taus is None:
        _search_tau(compute_error, leave_one_out)
    else:
        given = inputs.read_vector("taus", taus)
        inputs.raise_where(given <= 0, "taus", given, "tau must be positive")
        for tau in given:
            compute_error(float(tau))
    sorted_taus, sorted_errors = np.array(sorted(errors.items())).T
    return TauErrors(sorted_taus, sorted_errors * unit**2)


def _search_tau(compute_error: Callable[[float], float], leave_one_out: Neighbourhoods) -> None:
    diameter, spacing = leave_one_out.measure_extent()
    halvings = int(np.clip(np.log2(4 * diameter / spacing), 2, 24))
    _, best = min(
        (compute_error(tau), -tau) for tau in 2 * diameter / 2.0 ** np.arange(halvings + 1)
    )
    scipy.optimize.minimize_scalar(
        lambda power: compute_error(-best * 2.0**power), bounds=(-1, 1), options={"xatol": 0.05}
    )
