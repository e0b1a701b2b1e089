"""The proximal Newton method with working sets, for a smooth loss plus a weighted L1 norm."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from numeric.inputs import EPS, Array
from numeric.optimize.l1_quadratic import solve_l1_quadratic
from numeric.optimize.module_data import can_index_data, compute_hessian_block, get_sparse_entries
from numeric.optimize.newton import Step, compute_whitener
from numeric.optimize.objective import Objective, Point
from numeric.optimize.optimality import Termination
from numeric.optimize.probing import matches_quadratic_model

_MAX_ITERATIONS = 60
_MIN_WORKING_SET_SIZE = 64


def _can_select_columns(objective: Objective) -> bool:
    module = objective.module
    has_blocks = hasattr(module, "SPARSITY_AXES") and hasattr(module, "hessian")
    return has_blocks and can_index_data(objective)


def _compute_weights(objective: Objective) -> Array:
    arguments = *objective.split_point(objective.start.x), *objective.data
    return objective.flatten_gradient(objective.module.compute_l1_weights(*arguments))


def can_use_proximal_newton(objective: Objective) -> bool:
    if not hasattr(objective.module, "compute_l1_weights"):
        return False
    weights = _compute_weights(objective)
    has_hessian = _can_select_columns(objective) or not objective.hessian_is_implicit
    return has_hessian and bool(weights.min() >= 0 and weights.any())


def _select_working_set(objective: Objective, x: Array, gradient: Array, weights: Array) -> Array:
    """The mask of the support, and of as many zeros again that are nearest to leaving zero."""
    if not _can_select_columns(objective):
        return np.ones(len(x), bool)
    is_required = np.ones(len(x), bool)
    is_required[get_sparse_entries(objective)] = False
    is_required |= (x != 0) | (weights == 0)
    size = max(2 * int(is_required.sum()), _MIN_WORKING_SET_SIZE)
    if 2 * size >= len(x):
        return np.ones(len(x), bool)
    priorities = np.where(is_required, np.inf, np.abs(gradient) / weights)
    is_required[np.argpartition(-priorities, size)[:size]] = True
    return is_required


def _compute_scaled_hessian(objective: Objective, x: Array, mask: Array) -> tuple[Array, Array]:
    """The Hessian on `mask` with a unit diagonal, and the units that give it one."""
    hessian = objective.hessian(x) if mask.all() else None
    if hessian is None:
        hessian = compute_hessian_block(objective, x, mask)
    units = np.sqrt(np.abs(hessian.diagonal()))
    units[units == 0] = units.max() or 1.0
    return hessian / units / units[:, None], units


def iterate_proximal_newton(
    objective: Objective, tolerance: float
) -> Generator[Point, None, Point | Termination]:
    """Yield iterates. Return a verified termination, or the point from which to continue."""
    point, weights = objective.start, _compute_weights(objective)
    is_quadratic = "quadratic" in objective.properties
    mask, needs_hessian, refinement_count = np.zeros(len(weights), bool), True, 0
    for _ in range(_MAX_ITERATIONS):
        x = point.x
        gradient = point.gradient - weights * np.sign(x)  # of the smooth terms
        is_violated = (x == 0) & (np.abs(gradient) > weights * (1 + 1e-10))
        if needs_hessian or (is_violated & ~mask).any():
            mask = _select_working_set(objective, x, gradient, weights)
            hessian, units = _compute_scaled_hessian(objective, x, mask)
            if not np.isfinite(hessian).all():
                break
        scaled_x = x[mask] * units
        z = solve_l1_quadratic(hessian, gradient[mask] / units, weights[mask] / units, scaled_x)
        if z is None:
            break
        target = x.copy()
        target[mask] = z / units
        length = np.abs(z - scaled_x).max()
        size = (np.abs(z) + 1e-4 * np.abs(z - objective.start.x[mask] * units)).max()
        is_final = not (is_violated & ~mask).any() and not (x * weights)[target == 0].any()
        if is_final and length <= max(tolerance, 16 * EPS) * size:
            if _is_minimum(objective, point, weights, mask, hessian, units):
                return Termination(point, None, True, is_verified=True)
            # Small weights make the test stricter than the tolerance, so refine the point.
            if (refinement_count := refinement_count + 1) > 2:
                break
        next_point = _search_segment(objective, point, target, gradient, weights)
        if next_point is None:
            break
        # After a short step, the previous Hessian is accurate.
        needs_hessian = not is_quadratic and length > 1e-4 * size
        yield (point := next_point)
    return point


def _search_segment(
    objective: Objective, point: Point, target: Array, gradient: Array, weights: Array
) -> Point | None:
    """Backtrack from `target` until the Armijo condition holds."""
    direction = target - point.x
    predicted = gradient @ direction + weights @ (np.abs(target) - np.abs(point.x))
    # The terms of the loss may cancel, so a change below this is not resolved.
    resolution = 64 * EPS * (abs(point.loss) + abs(objective.start.loss))
    for halvings in range(60):
        trial = objective.evaluate_at(point.x + direction / 2**halvings if halvings else target)
        if trial.loss - point.loss <= 1e-4 * predicted / 2**halvings + resolution:
            return trial
    return None


def _is_minimum(
    objective: Objective, point: Point, weights: Array, mask: Array, hessian: Array, units: Array
) -> bool:
    """Test a point whose proximal Newton step is negligible. `hessian` is in `units`, on `mask`."""
    is_convex, is_free = "convex" in objective.properties, (point.x != 0) | (weights == 0)
    slack = 1 - np.abs(point.gradient[~is_free]) / weights[~is_free]
    if not (slack > (-1e-6 if is_convex else 1e-9)).all():
        return False
    candidates = [is_free]
    is_penalized = is_free & (weights > 0)
    if is_convex and (np.abs(point.gradient) <= 1e-8 * weights)[is_penalized].all():
        # The penalty bounds these entries, so the minimum is attained even if it is not unique.
        candidates.append(weights == 0)
    for is_tested in candidates:
        if not is_tested.any():
            return True
        inner = is_tested[mask]
        block = compute_whitener(hessian[np.ix_(inner, inner)])
        if block is None:
            continue
        if "quadratic" in objective.properties:
            return True
        whitener, all_units = np.zeros((len(mask), len(block))), np.zeros(len(mask))
        whitener[is_tested], all_units[mask] = block / units[inner, None], units
        step = Step(
            np.zeros(len(mask)), all_units, flat=np.empty((0, len(mask))), whitener=whitener
        )
        if matches_quadratic_model(objective, point, step):
            return True
    return False
