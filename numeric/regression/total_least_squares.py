"""Total least squares: the plane at the least perpendicular distance from the points."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import compute_column_exponents
from numeric.linalg.triangular import from_qr
from numeric.result import Fit, Linear, get_coefficient_names


def total_least_squares(X: ArrayLike, y: ArrayLike, intercept: bool = False) -> Fit:
    """Minimise Σ (θᵀxᵢ − yᵢ)² / (1 + ‖θ‖²), with the intercept left out of the norm.

    Distance mixes the columns and y, so the answer depends on their units. Ask for a constant term
    with `intercept`: a column of ones would count as a measurement with errors.
    """
    features, targets = inputs.read_examples(X, y)
    rows, n = features.shape
    points = np.vstack([features.T, targets]).T
    exponent = compute_column_exponents(points, axis=None)
    points = np.ldexp(points, -exponent)
    centre = np.zeros(n + 1)
    for _ in range(2 * bool(intercept)):  # twice, as the first mean is rounded
        mean = points.mean(axis=0)
        points, centre = points - mean, centre + np.ldexp(mean, exponent)
    factor = from_qr(points)
    normal, distance = _compute_normal(factor.R * factor.column_norms)
    slopes = -normal[:n] / normal[n]
    columns = labels.get_columns(X)
    return Fit(
        np.append(centre[n] - centre[:n] @ slopes, slopes) if intercept else slopes,
        converged=True,
        history=np.array([np.ldexp(distance, exponent) ** 2 / (2 * rows)]),
        rank=n + bool(intercept),
        method="total least squares",
        model=Linear(slopes, centre[:n], centre[n], columns),
        names=get_coefficient_names(columns, n, intercept),
    )


def _compute_normal(R: inputs.Array) -> tuple[inputs.Array, float]:
    """The last right singular vector of R, and its singular value."""
    width = R.shape[1]
    R = np.vstack([R, np.zeros((width - len(R), width))])
    # With the longest columns first, the SVD keeps the digits of the short ones.
    column_norms = np.linalg.norm(R, axis=0)
    order = np.argsort(-column_norms, kind="stable")
    _, values, Vt = np.linalg.svd(R[:, order])
    Vt = Vt[:, np.argsort(order)]
    rounding = 64 * inputs.EPS * (np.abs(Vt[-2:]) @ column_norms).max()
    if values[-2] - values[-1] <= rounding:
        raise ValueError(
            "total least squares has no unique solution: several planes are equally near the "
            "points. X may have dependent columns or too few rows"
        )
    if np.linalg.svd(R[:, order[order < width - 1]], compute_uv=False)[-1] - values[-1] <= (
        4 * inputs.EPS * values[-1] + 64 * inputs.EPS * np.abs(Vt[-1, :-1]) @ column_norms[:-1]
    ):
        raise ValueError(
            "total least squares has no solution: the nearest plane is vertical, so it does not "
            "give y from X. X may have dependent columns, or be unrelated to y"
        )
    return Vt[-1], float(values[-1])
