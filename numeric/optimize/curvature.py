"""The Hessian of the mean squared error, for the learning rate and the stopping test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from numeric.arrays import compute_rms
from numeric.inputs import EPS, Array
from numeric.kernels import mse
from numeric.linalg.triangular import TriangularFactor, from_gram

_MAX_FULL_SPECTRUM_COLUMNS = 200  # columns


@dataclass(frozen=True, eq=False)
class Curvature:
    largest: float  # eigenvalue
    smallest: float  # nonzero eigenvalue once the columns have unit size, relative to the largest
    whitener: Array  # W with WᵀHW = I; it has a column for each independent direction

    @property
    def rank(self) -> int:
        return self.whitener.shape[1]

    def estimate_distance(self, gradient: Array) -> float:
        """The root-mean-square distance from the predictions to the optimal ones."""
        whitened = gradient @ self.whitener
        return float(np.sqrt(whitened @ whitened))


def compute_curvature(Z: Array) -> Curvature:
    row_count, column_count = Z.shape
    if row_count < column_count:
        return _compute_by_svd(Z)
    with np.errstate(over="ignore", invalid="ignore"):
        hessian = mse.hessian(np.zeros(column_count), Z, np.zeros(row_count))
    column_norms = np.sqrt(hessian.diagonal())
    if not 1e-140 < column_norms.min() <= column_norms.max() < 1e140:
        return _compute_by_svd(Z)
    factor = from_gram(hessian.copy()) if column_count > _MAX_FULL_SPECTRUM_COLUMNS else None
    if factor is not None and factor.inverse_norm < 1e4:
        return _compute_by_cholesky(hessian, factor)
    values, vectors = np.linalg.eigh(hessian / column_norms / column_norms[:, None])
    if values[0] < 1e-10 * values[-1]:
        return _compute_by_svd(Z)  # forming the Hessian rounds small eigenvalues to zero
    unit = np.abs(column_norms - 1).max() < 1e-9
    largest = values[-1] if unit else np.linalg.eigvalsh(hessian)[-1]
    whitener = vectors / np.sqrt(values) / column_norms[:, None]
    return Curvature(float(largest), float(values[0] / values[-1]), whitener)


def _compute_by_cholesky(hessian: Array, factor: TriangularFactor) -> Curvature:
    """Compute only the extreme eigenvalues, at a tenth of the cost of the full spectrum."""

    def compute_top_eigenvalue(matrix: Array, tolerance: float) -> float:
        start = np.random.default_rng(0).standard_normal(len(matrix))
        return float(scipy.sparse.linalg.eigsh(matrix, 1, v0=start, tol=tolerance)[0][0])

    column_norms = factor.column_norms[:, None]
    largest = compute_top_eigenvalue(hessian, 1e-6)
    scaled = (
        largest
        if np.abs(column_norms - 1).max() < 1e-9
        else compute_top_eigenvalue(hessian / column_norms / column_norms.T, 1e-2)
    )
    whitener = scipy.linalg.lapack.dtrtri(factor.R)[0] / column_norms
    return Curvature(largest, 1 / (factor.inverse_norm**2 * scaled), whitener)


def _compute_by_svd(Z: Array) -> Curvature:
    column_norms = np.array([compute_rms(column) or 1.0 for column in Z.T])
    unit = Z / (column_norms * len(Z) ** 0.5)
    is_tall = len(Z) > Z.shape[1]
    _, values, Vt = np.linalg.svd(np.linalg.qr(unit, mode="r") if is_tall else unit, False)
    is_nonzero = values > 256 * EPS * values[0]
    if not is_nonzero.any():
        return Curvature(1.0, 1.0, Vt[is_nonzero].T)
    with np.errstate(over="ignore"):
        largest = np.linalg.norm(values[:, None] * Vt * column_norms, 2) ** 2
    if not 1e-300 < largest < 1e300:
        raise ValueError("the Hessian of X is outside the range of float64; scale the features")
    whitener = Vt[is_nonzero].T / values[is_nonzero] / column_norms[:, None]
    return Curvature(float(largest), float((values[is_nonzero][-1] / values[0]) ** 2), whitener)
