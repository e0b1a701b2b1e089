"""A proximal cutting-plane method, for an optimum on a kink of a convex loss or inequality."""

from __future__ import annotations

import numpy as np

from numeric.inputs import Array
from numeric.optimize.constrained_kkt import KktPoint
from numeric.optimize.constrained_program import Linearization, add_step, solve_least_distance

# The longest step in each phase, and the step that counts as zero, relative to the norm of x.
_STEP_RADII = (1e2, 1e-1, 1e-5)
_STEP_TOLERANCE = 1e-11
_MAX_STEPS, _MAX_CUTS = 12, 300


def minimize_on_kinks(point: KktPoint) -> tuple[KktPoint, bool]:
    """A feasible point that is at least as good, and whether it is a minimum on a kink."""
    for radius in _STEP_RADII:
        for _ in range(_MAX_STEPS):
            if not _is_locally_convex(point):
                return point, False
            step, has_kink = _compute_proximal_step(point, radius)
            x = None if step is None else point.program.project_point(add_step(point.x, step))
            if step is None or x is None:
                is_negligible = False
                break
            is_negligible = float(np.linalg.norm(step)) <= _STEP_TOLERANCE * _get_length(point)
            trial = KktPoint(point.program, x, point.margin)
            is_accepted = trial.is_finite and trial.loss <= point.loss + 1e-11 * point.loss_scale
            point = trial if is_accepted else point
            if is_negligible or not is_accepted:
                break
    return point, bool(is_negligible and has_kink)


def _get_length(point: KktPoint) -> float:
    return float(np.linalg.norm(point.x)) or 1.0


def _is_locally_convex(point: KktPoint) -> bool:
    """Whether tangent planes at random points nearby are lower bounds, as cuts must be."""
    eigenvalues = np.linalg.eigvalsh(point.loss_hessian)
    if eigenvalues[0] < -1e-10 * eigenvalues[-1]:
        return False
    program, center = point.program, point.constraints
    for direction in np.random.default_rng(0).standard_normal((8, program.size)):
        step = 1e-3 * _get_length(point) * direction / np.linalg.norm(direction)
        trial = KktPoint(program, point.x + step, point.margin)
        if trial.is_finite:
            at, offset = trial.constraints, point.x - trial.x
            excess = at._replace(values=at.values + at.jacobian @ offset - center.values)
            loss_excess = trial.loss + trial.gradient @ offset - point.loss
            if not excess.is_feasible(1e-11) or loss_excess > 1e-11 * trial.loss_scale:
                return False
    return True


def _compute_proximal_step(point: KktPoint, radius: float) -> tuple[Array | None, bool]:
    """The step that minimises the loss plus a proximal term, and whether a gradient jumped.

    The model is the loss's quadratic term plus cuts, which are added until it is exact at its own
    minimum. With the model's value as one more unknown, that minimum is a least-distance problem.
    """
    program, center, hessian = point.program, point.constraints, point.loss_hessian
    slope = float(np.linalg.norm(point.gradient))
    if not slope:
        return None, False
    values, vectors = np.linalg.eigh(hessian)
    transform = vectors / np.sqrt(np.maximum(values, 0) + slope / (radius * _get_length(point)))
    length = float(np.linalg.norm(point.gradient @ transform))
    transform *= length

    def make_loss_row(gradient: Array) -> Array:
        return np.append(gradient @ transform / length**2, -1.0)

    def make_constraint_rows(jacobian: Array) -> Array:
        return np.pad(jacobian @ transform, ((0, 0), (0, 1)))

    rows = np.vstack([make_constraint_rows(center.jacobian), make_loss_row(point.gradient)])
    offsets, has_kink = np.append(center.values, 1.0), False
    for _ in range(_MAX_CUTS):
        is_equality = np.pad(center.is_equality, (0, len(rows) - len(center.values)))
        model = Linearization(np.ones(program.size + 1), offsets, rows, is_equality)
        if (solution := solve_least_distance(model)) is None:
            break
        trial = KktPoint(program, point.x + transform @ solution[:-1], point.margin)
        if not trial.is_finite:
            break
        at, step = trial.constraints, trial.x - point.x
        gradient = trial.gradient - hessian @ step
        remainder = trial.loss - point.loss - step @ hessian @ step / 2
        gap = remainder - (solution[-1] - 1) * length**2
        is_underestimated = gap > 1e-14 * point.loss_scale + 1e-12 * length**2
        jumps = np.linalg.norm(at.jacobian - center.jacobian, axis=1)
        margins = 1e-13 * at.scales + 1e-12 * np.linalg.norm(at.jacobian @ transform, axis=1)
        is_violated = (at.values > margins) & (jumps > 0) & ~at.is_equality
        has_kink |= bool((jumps > 1e-2 * np.linalg.norm(center.jacobian, axis=1)).any())
        has_kink |= bool(np.linalg.norm(gradient - point.gradient) > 1e-4 * slope)
        if not (is_underestimated or is_violated.any()):
            return step, has_kink
        rows = np.vstack(
            [rows, make_constraint_rows(at.jacobian[is_violated]), make_loss_row(gradient)]
        )
        loss_offset = 1 + (remainder - gradient @ step) / length**2
        offsets = np.hstack([offsets, (at.values - at.jacobian @ step)[is_violated], loss_offset])
    return None, has_kink
