"""An active-set method for a convex quadratic plus a weighted L1 norm."""

from __future__ import annotations

import numpy as np
import scipy

from numeric.inputs import EPS, Array

# Added to a unit diagonal. On a singular face, the step then follows the null space to a kink.
_DAMPING = 1e-12
_MIN_ADDED_ENTRIES = 8


def solve_l1_quadratic(hessian: Array, gradient: Array, weights: Array, x: Array) -> Array | None:
    """Minimise gᵀ(z − x) + (z − x)ᵀH(z − x)/2 + Σ weights |z|, with exact zeros.

    H has a unit diagonal. The result is None if H is indefinite on a face that the method visits.
    """
    z, is_unpenalized = x.copy(), weights == 0
    is_face_optimal = not (z.any() or is_unpenalized.any())
    for _ in range(20 * len(x) + 50):
        signs, face = np.sign(z), np.flatnonzero((z != 0) | is_unpenalized)
        retained_count = len(face)
        if is_face_optimal:
            excess = np.abs(gradient) - weights * (1 + 64 * EPS)
            excess[face] = 0.0
            added_count = min(np.count_nonzero(excess > 0), max(_MIN_ADDED_ENTRIES, len(face) // 3))
            if not added_count:
                break
            added = np.argsort(-excess)[:added_count]
            signs[added], face = -np.sign(gradient[added]), np.concatenate([face, added])
        solution = _solve_face(hessian, gradient + weights * signs, signs, face, retained_count)
        if solution is None:
            return None
        face, direction = solution
        if is_face_optimal and len(face) == retained_count:
            break  # the violations are rounding errors
        rows = hessian[face]
        values, is_face_optimal = _search_projected_path(
            rows, face, gradient[face], weights[face], z[face], direction
        )
        gradient = gradient + (values - z[face]) @ rows
        z[face] = values
    return z


def _solve_face(
    hessian: Array, gradient: Array, signs: Array, face: Array, retained_count: int
) -> tuple[Array, Array] | None:
    """Newton's step on `face`, without the added entries that would move against their sign."""
    while len(face):
        block = hessian.take(face, 0).take(face, 1)
        block.flat[:: len(face) + 1] += _DAMPING
        _, direction, info = scipy.linalg.lapack.dposv(block.T, -gradient[face], overwrite_a=True)
        if info:
            return None
        is_kept = direction * signs[face] > 0
        is_kept[:retained_count] = True
        if is_kept.all():
            return face, direction
        face = face[is_kept]
    return face, np.empty(0)


def _search_projected_path(
    rows: Array, face: Array, gradient: Array, weights: Array, z: Array, direction: Array
) -> tuple[Array, bool]:
    """The best of several points along `direction`, and whether it is the full step.

    An entry that reaches zero stays there.
    """
    breakpoints = np.where((z * direction < 0) & (weights > 0), -z / direction, np.inf)
    lengths = np.sort(breakpoints[breakpoints <= 1])
    if not len(lengths):
        return z + direction, True
    lengths = np.append(lengths[:32], 1.0)[:, None]
    trials = np.where(breakpoints <= lengths, 0.0, z + lengths * direction)
    steps = trials - z
    changes = np.vecdot(steps, gradient + steps @ rows.take(face, 1) / 2)
    changes += (np.abs(trials) - np.abs(z)) @ weights
    return trials[np.argmin(changes)], False
