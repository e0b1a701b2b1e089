"""Whether a point is stationary, by first-order tests that do not depend on units."""

from __future__ import annotations

import numpy as np
import scipy

from numeric.optimize.newton import Step
from numeric.optimize.objective import Objective, Point


def get_scaled_size(objective: Objective, point: Point, step: Step) -> float:
    """The size of x in `step.units`. Near zero, the distance from the start sets the scale."""
    size = np.abs(point.x) + 1e-4 * np.abs(point.x - objective.start.x)
    return float((step.units * size)[point.free].max(initial=0.0))


def is_step_negligible(
    objective: Objective, point: Point, step: Step | None, tolerance: float
) -> bool:
    """Whether Newton's step, the estimated distance to the stationary point, is negligible."""
    if step is None:
        return not point.gradient.any()
    length = np.abs(step.units * step.direction).max()
    return bool(length <= tolerance * get_scaled_size(objective, point, step))


def is_stationary(objective: Objective, point: Point, step: Step | None, tolerance: float) -> bool:
    """For a point that no step improves: whether its gradient is zero to working precision."""
    if is_step_negligible(objective, point, step, tolerance):
        return True
    if step is not None and step.negative_direction is None:
        predicted = -point.gradient @ step.direction
        resolution = 1e-14 * abs(point.loss) + 1e-24 * (objective.start.loss - point.loss)
        if predicted <= resolution:
            # Where the Hessian is ill-conditioned, a negligible decrease hides a large error in x.
            scaled = step.units * step.direction
            is_well_conditioned = step.whitener is None or scaled @ scaled <= 1e4 * resolution
            return is_well_conditioned or is_step_negligible(objective, point, step, 1e-8)
    return any(
        _is_kink_minimum(objective, point, relative_radius) for relative_radius in (1e-8, 1e-6)
    )


def _is_kink_minimum(objective: Objective, point: Point, relative_radius: float) -> bool:
    """Whether the gradients within `relative_radius` of the point have zero in their convex hull,
    once the normals of the bounds within that radius are added.

    Each new gradient is taken against the hull's minimum-norm vector (Wolfe's method).
    """
    units = np.maximum(np.abs(point.full_gradient), np.abs(objective.start.full_gradient))
    units[units == 0] = units.max()
    radius = (
        relative_radius * np.abs(units * point.x).max()
        + 1e-12 * np.abs(units * objective.start.x).max()
    )
    radius = radius or 1e-12 * abs(point.loss)
    signs = 1.0 * (units * (objective.constraints.upper - point.x) <= radius)
    signs -= units * (point.x - objective.constraints.lower) <= radius
    bounds = np.where(signs > 0, objective.constraints.upper, objective.constraints.lower)
    if signs.any() and objective.evaluate_at(np.where(signs, bounds, point.x)).loss == np.inf:
        signs[:] = 0  # a bound outside the loss's domain cannot be a minimum
    normals = (np.arange(len(signs))[:, None] == np.flatnonzero(signs)) * signs[:, None]
    gradients = [point.full_gradient / units]
    for _ in range(min(20 * len(units) + 20, 2000)):
        size, count = np.abs(gradients).max(), len(gradients)
        hull = np.hstack([np.transpose(gradients) / size, normals])
        target = np.append(np.zeros(len(hull)), 1.0)
        system = np.vstack([hull, np.arange(hull.shape[1]) < count])
        weights = scipy.optimize.lsq_linear(system, target, (0, np.inf), method="bvls", tol=1e-16).x
        min_norm_vector = hull @ weights / weights[:count].sum()
        if np.abs(min_norm_vector).max() <= 1e-6:
            return True
        nearby = objective.evaluate_at(
            point.x - radius * min_norm_vector / np.abs(min_norm_vector).max() / units
        )
        gradient = nearby.full_gradient / units
        if nearby.loss == np.inf or gradient @ min_norm_vector > 0.9 * size * (
            min_norm_vector @ min_norm_vector
        ):
            return False
        gradients = [
            *(g for g, weight in zip(gradients, weights, strict=False) if weight),
            gradient,
        ]
    return False
