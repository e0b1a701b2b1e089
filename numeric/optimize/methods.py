"""The iterations of `minimize`. Each yields its points and returns the state it stopped in."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from numeric.errors import DivergenceError
from numeric.inputs import EPS, Array
from numeric.optimize.bfgs import iterate_bfgs
from numeric.optimize.divergence import find_diverging_entries
from numeric.optimize.line_search import find_wolfe_point
from numeric.optimize.newton import Step, compute_newton_step, estimate_largest_curvature
from numeric.optimize.objective import Objective, Point
from numeric.optimize.optimality import Termination
from numeric.optimize.probing import Neighbourhood, matches_quadratic_model
from numeric.optimize.stationarity import is_stationary, is_step_negligible

Iteration = Generator[Point, None, Termination]
_MAX_BFGS_UNKNOWNS = 2000


def iterate_newton(objective: Objective, point: Point, tolerance: float) -> Iteration:
    """Newton's method, falling back to BFGS where the quadratic model fails, as at kinks."""
    poor_step_count, drift_count = 0, 0
    initial_gradient_norm = np.abs(point.gradient).max() or 1.0
    while poor_step_count < 5:
        rtol = float(
            np.clip((np.abs(point.gradient).max() / initial_gradient_norm) ** 0.5, 1e-10, 0.1)
        )
        step = compute_newton_step(objective, point, rtol)
        if step is None:
            break
        if objective.hessian_is_implicit and is_step_negligible(objective, point, step, tolerance):
            step = (
                compute_newton_step(objective, point) or step
            )  # an inexact step underestimates the distance
        if is_step_negligible(objective, point, step, tolerance):
            is_regular = (
                step.whitener is None and step.negative_direction is None and not len(step.flat)
            )
            is_regular = is_regular and not drift_count and point is not objective.start
            is_verified = is_regular and matches_quadratic_model(objective, point, step)
            point = yield from _take_last_step(objective, point, step)
            return Termination(point, step, True, is_verified)
        predicted_decrease, next_point = -point.gradient @ step.direction, None
        if step.negative_direction is not None and predicted_decrease <= 1e-14 * abs(point.loss):
            # At a saddle, the step along a flat direction is rounding noise.
            next_point = Neighbourhood(objective, point, step).find_lower_point(is_smooth=True)
        next_point = next_point or find_wolfe_point(objective, point, step.direction)
        if next_point is None:
            break
        poor_step_count = (
            poor_step_count + 1 if point.loss - next_point.loss <= 1e-4 * predicted_decrease else 0
        )
        # Long steps that leave the loss unchanged indicate an asymptote.
        is_long = np.abs(next_point.x - point.x).max() > 1e-3 * np.abs(next_point.x).max()
        scale = max(abs(next_point.loss), 1e-9 * (objective.start.loss - next_point.loss))
        is_drift = is_long and point.loss - next_point.loss <= 1e-9 * scale
        drift_count += is_drift
        yield (point := next_point)
        # Stop before the vanishing curvature turns into rounding noise.
        if (
            is_drift
            and drift_count in (6, 12, 24)
            and find_diverging_entries(objective, point).size
        ):
            return Termination(point, None, False)
        if reused := _reuse_hessian(objective, point, step, tolerance):
            point = yield from _take_last_step(objective, point, reused)
            return Termination(point, reused, True, is_verified=True)
    return (yield from _iterate_restarted_bfgs(objective, point, tolerance))


def _reuse_hessian(objective: Objective, point: Point, step: Step, tolerance: float) -> Step | None:
    """The step from the previous Hessian, if it is negligible and the model is accurate."""
    if (
        step.whitener is None
        or not step.is_definite
        or objective.constraints.transposed is not None
    ):
        return None
    if not np.array_equal(step.whitener.any(axis=1), point.free):
        return None
    step = step._replace(direction=-step.whitener @ (point.gradient @ step.whitener))
    if not is_step_negligible(objective, point, step, tolerance):
        return None
    return step if matches_quadratic_model(objective, point, step) else None


def _take_last_step(
    objective: Objective, point: Point, step: Step
) -> Generator[Point, None, Point]:
    if (np.abs(step.direction) > 1e-14 * np.abs(point.x)).any():
        last = objective.evaluate_at(point.x + objective.limit_step(point, step.direction))
        if last.loss <= point.loss + 8 * EPS * abs(point.loss):
            yield (point := last)
    return point


def _make_termination(objective: Objective, point: Point, tolerance: float) -> Termination:
    step = compute_newton_step(objective, point)
    return Termination(point, step, is_stationary(objective, point, step, tolerance))


def _compute_initial_direction(point: Point) -> Array:
    """The negative gradient, scaled so that the linearised loss reaches zero."""
    unit = point.gradient / np.abs(point.gradient).max()
    return -unit * (abs(point.loss) or 1.0) / (unit @ point.gradient)


def _iterate_restarted_bfgs(objective: Objective, point: Point, tolerance: float) -> Iteration:
    previous_loss = np.inf
    while not (termination := _make_termination(objective, point, tolerance)).is_stationary:
        is_stalled = point.loss >= previous_loss - 1e-15 * abs(point.loss)
        if is_stalled or len(point.x) > _MAX_BFGS_UNKNOWNS or not point.gradient.any():
            return termination
        previous_loss, stall_count = point.loss, 0
        for next_point in iterate_bfgs(objective, point, _compute_initial_direction):
            stall_count = 0 if next_point.loss < point.loss else stall_count + 1
            yield (point := next_point)
            if stall_count == 10:
                break
    return termination._replace(point=(yield from _round_to_zero(objective, point)))


def _round_to_zero(objective: Objective, point: Point) -> Generator[Point, None, Point]:
    """Set to zero the entries that BFGS leaves near a kink or a bound at zero."""
    sizes = np.abs(point.x * objective.start.full_gradient)
    negligible = (sizes < 1e-7 * sizes.max()) & ~objective.constraints.is_open
    if point.x[negligible].any():
        rounded = objective.evaluate_at(np.where(negligible, 0.0, point.x))
        if rounded.loss <= point.loss + 8 * EPS * abs(point.loss):
            yield (point := rounded)
    return point


def iterate_steepest_descent(
    objective: Objective, point: Point, tolerance: float, rate: float | None
) -> Iteration:
    """Steepest descent at a fixed rate, or by a line search from the Barzilai–Borwein step."""
    check_threshold, length = 1e-4 * np.abs(point.gradient).max(), None
    minima, stall_count = np.array([np.inf, np.inf]), 0
    while point.gradient.any() and stall_count < 100:
        if rate is not None:
            next_point = _take_fixed_step(objective, point, rate)
        else:
            direction = (
                _compute_initial_direction(point) if length is None else -length * point.gradient
            )
            next_point = find_wolfe_point(objective, point, direction)
        if next_point is None:
            break
        displacement, gradient_change = (
            next_point.x - point.x,
            next_point.full_gradient - point.full_gradient,
        )
        length = (
            (displacement @ displacement) / (displacement @ gradient_change)
            if displacement @ gradient_change > 0
            else None
        )
        yield (point := next_point)
        size = np.abs(point.gradient).max()
        stall_count = 0 if point.loss < minima[0] or size < minima[1] else stall_count + 1
        minima = np.minimum(minima, [point.loss, size])
        if size <= check_threshold:
            check_threshold = size / 10
            if is_step_negligible(
                objective, point, step := compute_newton_step(objective, point), tolerance
            ):
                return Termination(point, step, True)
    return _make_termination(objective, point, tolerance)


def _take_fixed_step(objective: Objective, point: Point, rate: float) -> Point | None:
    x, start = point.x + objective.limit_step(point, -rate * point.gradient), objective.start
    if not objective.constraints.is_definite(x):
        return None
    next_point = objective.evaluate_at(x)
    if next_point.loss - start.loss > 1e3 * (
        abs(start.loss) + rate * start.gradient @ start.gradient
    ):
        raise make_divergence_error(objective, rate)
    return None if np.array_equal(next_point.x, point.x) else next_point


def make_divergence_error(objective: Objective, rate: float) -> ValueError:
    curvature = estimate_largest_curvature(objective, objective.start.x)
    if rate * curvature >= 2:
        return DivergenceError(rate, 2 / curvature)
    return ValueError(
        f"the iteration diverges or leaves the loss's domain at rate={rate:g}; use a smaller "
        "rate, or omit it to use a line search"
    )
