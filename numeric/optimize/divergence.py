"""Detect coefficients whose optimum is at infinity, as on separable classes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy

from numeric.inputs import EPS, Array
from numeric.optimize.conjugate_gradients import solve_conjugate_gradients
from numeric.optimize.newton import estimate_units, get_dense_units
from numeric.optimize.objective import Objective, Point


def find_diverging_entries(objective: Objective, point: Point) -> Array:
    """The indices of the entries that grow along an asymptote of the loss, the largest first."""
    for direction, units in _propose_directions(objective, point):
        magnitudes = np.abs(direction * units)
        if magnitudes.max() > 0 and _is_asymptote(objective, point, direction):
            return np.argsort(-magnitudes, kind="stable")[
                : np.sum(magnitudes > 1e-3 * magnitudes.max())
            ]
    return np.empty(0, int)


def _propose_directions(objective: Objective, point: Point) -> Iterator[tuple[Array, Array]]:
    """The part of x whose curvature has vanished relative to that at the origin or the start."""
    start, size = objective.start, len(point.x)
    origin = objective.evaluate_at(np.zeros(size)) if start.x.any() else start
    hessian, units = objective.hessian(point.x), np.ones(size)
    for reference in [start] if origin is start or origin.loss == np.inf else [origin, start]:
        if hessian is None:
            units = estimate_units(partial(objective.hvp, reference.x), size)
            yield _project_implicit(objective, point, units), units
            continue
        reference_hessian = objective.hessian(reference.x)
        assert reference_hessian is not None
        if not (np.isfinite(reference_hessian).all() and reference_hessian.any()):
            continue
        units = get_dense_units(reference_hessian)
        scaled = (hessian / units / units[:, None])[np.ix_(point.free, point.free)]
        if np.isfinite(scaled).all():
            values, vectors = np.linalg.eigh(scaled)
            null_space, direction = vectors[:, np.abs(values) < 1e-9], np.zeros(size)
            direction[point.free] = null_space @ ((units * point.x)[point.free] @ null_space)
            yield direction / units, units
    yield point.x, units
    if start.x.any():
        yield point.x - start.x, units


def _project_implicit(objective: Objective, point: Point, units: Array) -> Array:
    """x minus its component in the range of the Hessian."""

    def multiply_hessian(vector: Array) -> Array:
        return point.free * objective.hvp(point.x, vector / units) / units

    rhs = multiply_hessian(units * point.x)
    return point.x - solve_conjugate_gradients(multiply_hessian, rhs, 1e-9).solution / units


def estimate_noise(objective: Objective, point: Point) -> float:
    """The rounding error of the loss, which cancellation can raise far above EPS * loss."""
    if point.loss == np.inf:
        return np.inf
    factors = 1 + 1e-14 * np.random.default_rng(0).standard_normal((4, len(point.x)))
    changes = [abs(objective.evaluate_at(point.x * factor).loss - point.loss) for factor in factors]
    return max(change for change in [4 * EPS * abs(point.loss), *changes] if change < np.inf)


def _is_asymptote(objective: Objective, point: Point, direction: Array) -> bool:
    """Whether the loss approaches its infimum along `direction` without attaining it."""
    total_decrease = objective.start.loss - point.loss
    losses = [point.loss]
    for length in (1.0, 0.01, 8.0):
        x = point.x + length * direction
        trial = objective.evaluate_at(x)
        increase = trial.loss - point.loss - 1e-12 * abs(point.loss)
        if increase > 1e-9 * max(total_decrease, 1.0) or (x > objective.constraints.upper).any():
            return False
        if increase > 0 and increase > 10 * estimate_noise(objective, trial):
            return False
        losses.append(trial.loss)
    if (x < objective.constraints.lower - 1e-6 * np.abs(direction).max()).any():
        return False
    base = point.x - direction

    def compute_increase(log_fraction: float, level: float = 0.0) -> float:
        return (
            objective.evaluate_at(base + np.exp(log_fraction) * direction).loss - point.loss - level
        )

    min_log_fraction = next(
        (log for log in (-70, -30, -10, -2) if compute_increase(log) < np.inf), 0
    )
    max_increase = compute_increase(min_log_fraction)
    if not max_increase > 1e-13 * abs(point.loss):
        return False  # constant on both sides: a symmetry
    noise = estimate_noise(objective, point)
    if losses[3] < losses[1] - 100 * noise and losses[1] < losses[0] - 100 * noise:
        distant = (
            objective.evaluate_at(point.x + length * direction) for length in (1e3, 1e6, 1e12)
        )
        return all(
            p.loss <= losses[3] + 10 * estimate_noise(objective, p) < np.inf for p in distant
        )
    # The loss is constant along `direction`. Along `-direction` it increases exponentially from an
    # asymptote, but polynomially from an attained minimum such as a hinge's. Compare where it
    # crosses three geometrically spaced levels.
    ratio = min(1e3, (0.01 * max_increase / (30 * noise)) ** 0.5) if noise else 1e3
    if ratio < 3:
        return False
    levels = 0.01 * max_increase / ratio ** np.arange(3)
    far, middle, near = np.exp(
        [
            scipy.optimize.bisect(compute_increase, min_log_fraction, 0, (level,), xtol=1e-6)
            for level in levels
        ]
    )
    return bool(near - middle > ratio ** (-1 / 8) * (middle - far))
