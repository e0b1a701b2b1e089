"""Iterative refinement of the normal equations, with everything but the factor in double-double.

A step is z += (RᵀR)⁻¹ Aᵀ(b − Az). With R from a QR factorisation it shrinks ‖R(z − z*)‖ by about
κ·ε, as refining the augmented system does, provided that z, the residual and its product with Aᵀ
all keep their low parts. So Q is never needed, and Cholesky's R serves when κ²·ε is small.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from numeric.arrays import split_row_blocks
from numeric.inputs import Array
from numeric.linalg import double_double
from numeric.linalg.double_double import Pair
from numeric.linalg.triangular import TriangularFactor
from numeric.progress import track_progress

# Far below float64, as undoing a change of variables can cancel many digits.
_TARGET_ERROR = 1e-27


class RefinementResult(NamedTuple):
    z: Pair
    residual: Array
    converged: bool


@dataclass(frozen=True, eq=False)
class System:
    """A matrix of pairs with entries of at most 1, and a column of weights near 1."""

    high: Array
    low: Array
    weights: Array | None = None

    def apply_weights(self) -> Array:
        return self.high if self.weights is None else self.high * np.sqrt(self.weights)

    def select_columns(self, indices: Any) -> System:
        return System(self.high[:, indices], self.low[:, indices], self.weights)

    def _compute_residuals(self, z: Pair, b: Pair, c: Pair) -> tuple[Array, Array]:
        """c + AᵀW(b − Az), and b − Az."""
        residual = np.empty_like(b[0])
        blocks = split_row_blocks(len(self.high), max(self.high.shape[1], 4), min_rows=64)
        for rows in track_progress(blocks, "Refinement"):
            block = double_double.SlicedMatrix(self.high[rows], self.low[rows])
            errors = double_double.subtract_pairs((b[0][rows], b[1][rows]), block.multiply_by(z))
            residual[rows] = errors[0]
            if self.weights is not None:
                errors = double_double.multiply_pairs(errors, (self.weights[rows], 0.0))
            c = double_double.add_pairs(c, block.multiply_by(errors, transposed=True))
        return c[0], residual

    def solve_refined(
        self, factor: TriangularFactor, b: Pair, c: Pair = (0.0, 0.0)
    ) -> RefinementResult:
        """Solve AᵀWA z = AᵀWb + c."""
        weighted = b[0] if self.weights is None else b[0] * self.weights
        start = factor.solve_normal_equations(self.high.T @ weighted + c[0])
        z: Pair = start, np.zeros_like(start)
        lengths = factor.column_norms[:, None]
        floor = 1e-16 * np.abs(b[0]).max(axis=0) + 1e-300  # for a solution of zero
        previous = np.inf
        for _ in range(60):
            remainder, residual = self._compute_residuals(z, b, c)
            step = factor.solve_normal_equations(remainder)
            z = double_double.add_pairs(z, (step, 0.0))
            size = np.abs(z[0] * lengths).max(axis=0) + floor
            step_norm = np.abs(factor.R @ (step * lengths)).max(axis=0)
            error = (step_norm / size).max() * factor.inverse_norm * min(factor.contraction, 1.0)
            if error <= _TARGET_ERROR or step_norm.max() > 0.7 * previous:
                break
            previous = step_norm.max()
        converged = bool((np.abs(step * lengths) <= 1e-10 * size).all() or error <= 1e-10)
        return RefinementResult(z, residual - self.high @ step, converged)
