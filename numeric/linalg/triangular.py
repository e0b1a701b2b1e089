"""A triangular factor R of a matrix A, with RᵀR = AᵀA."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from numeric.arrays import split_row_blocks
from numeric.inputs import EPS, Array
from numeric.progress import track_progress

# Forming AᵀA squares the condition number. Above this, refinement converges too slowly.
_CHOLESKY_LIMIT = 1e6


@dataclass(frozen=True, eq=False)
class TriangularFactor:
    """R for A with its columns divided by `column_norms`, so that none of this depends on units."""

    R: Array
    column_norms: Array
    inverse_norm: float  # an estimate of ‖R⁻¹‖, which is A's condition number to within √n
    is_cholesky: bool

    @property
    def contraction(self) -> float:
        """About the fraction of the error that is left after a step of refinement."""
        return 4 * EPS * self.inverse_norm ** (2 if self.is_cholesky else 1)

    def solve_normal_equations(self, rhs: Array) -> Array:
        """(AᵀA)⁻¹ rhs. A few columns are solved one at a time, to avoid BLAS threading overhead."""
        lengths = self.column_norms[:, None]
        if rhs.shape[1] > 32:
            return scipy.linalg.lapack.dpotrs(self.R, rhs / lengths)[0] / lengths
        trsv = scipy.linalg.blas.dtrsv
        columns = [trsv(self.R, trsv(self.R, b, trans=1)) for b in (rhs / lengths).T]
        return np.array(columns).T / lengths


def _estimate_inverse_norm(R: Array) -> float:
    """‖R⁻¹‖₂, by a few steps of inverse iteration."""
    if not np.abs(R.diagonal()).min() > EPS**2:
        return np.inf
    blas = scipy.linalg.blas
    vector = np.sin(np.arange(1.0, len(R) + 1) ** 2)  # deterministic and unstructured
    for _ in range(3):
        vector = blas.dtrsv(R, blas.dtrsv(R, vector / blas.dnrm2(vector), trans=1))
    growth = blas.dnrm2(vector)
    return growth**0.5 if growth < np.inf else np.inf


def from_gram(gram: Array) -> TriangularFactor | None:
    """Cholesky's factor of AᵀA, which it overwrites. None if A is too ill-conditioned for it."""
    lengths = np.sqrt(gram.diagonal())
    if not 1e-120 < lengths.min() <= lengths.max() < 1e120:
        return None
    gram /= lengths
    gram /= lengths[:, None]
    try:
        R = np.linalg.cholesky(gram.T).T
    except np.linalg.LinAlgError:
        return None
    inverse_norm = _estimate_inverse_norm(R)
    return (
        TriangularFactor(R, lengths, inverse_norm, is_cholesky=True)
        if inverse_norm < _CHOLESKY_LIMIT
        else None
    )


def from_qr(A: Array) -> TriangularFactor:
    """Householder's factor, a block of rows at a time. It has fewer rows than columns if A has."""
    rows, width = A.shape
    R = A[:0]
    for block in track_progress(
        split_row_blocks(rows, width // 4, min_rows=8 * width), "QR factorisation"
    ):
        stacked = np.concatenate([R.T, A[block].T], axis=1).T
        panel = min(16, *stacked.shape)
        R = np.triu(scipy.linalg.lapack.dgeqrt(panel, stacked, overwrite_a=True)[0][:width])
    lengths = np.linalg.norm(R, axis=0)
    lengths[lengths == 0] = 1.0
    R = np.asfortranarray(R / lengths)
    return TriangularFactor(
        R, lengths, _estimate_inverse_norm(R) if rows >= width else np.inf, is_cholesky=False
    )


def compute_triangular_factor(A: Array) -> TriangularFactor:
    """The cheaper factor that is accurate enough."""
    is_tall = len(A) >= A.shape[1]
    return (from_gram(A.T @ A) if is_tall else None) or from_qr(A)
