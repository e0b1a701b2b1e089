"""Decide whether the point at which an iteration stopped is a local minimum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from numeric.inputs import EPS
from numeric.optimize.divergence import estimate_noise, find_diverging_entries
from numeric.optimize.newton import Step, refine_flat_step
from numeric.optimize.objective import Objective, Point
from numeric.optimize.probing import Neighbourhood, matches_quadratic_model
from numeric.optimize.stationarity import get_scaled_size, is_step_negligible

STALLED_MESSAGE = (
    "no step improves the loss, yet the point does not pass as an optimum. The loss may be "
    "unbounded or badly scaled, or the point a saddle or at the edge of the domain"
)


class Termination(NamedTuple):
    """The state in which an iteration stopped."""

    point: Point
    step: Step | None
    is_stationary: bool
    is_verified: bool = False  # the quadratic model is accurate and positive definite


def diagnose_termination(objective: Objective, termination: Termination) -> Point | str | None:
    """None at a local minimum. Otherwise a lower point to resume from, or the failure reason."""
    point, step = termination.point, termination.step
    if step is not None and termination.is_stationary and point.loss < 0:
        rounding = (EPS * get_scaled_size(objective, point, step)) ** 2
        if rounding > 1e-8 * max(-point.loss, abs(objective.start.loss)) and step.is_definite:
            return (
                "rounding errors determine the point; the loss may be unbounded, as at an exact fit"
            )
    if termination.is_verified or not point.free.any():
        return describe_open_bounds(objective, point, step)
    is_smooth = (
        termination.is_stationary
        and step is not None
        and matches_quadratic_model(objective, point, step)
    )
    if reason := describe_open_bounds(objective, point, step):
        return reason
    if is_smooth and step is not None and step.is_definite:
        return None
    neighbourhood = Neighbourhood(objective, point, step)
    is_saddle = step is not None and step.negative_direction is not None
    if is_saddle and (lower := neighbourhood.find_lower_point(is_smooth=True)):
        return lower
    is_smooth = is_smooth and not is_saddle
    if not is_smooth and (reason := describe_divergence(objective, point)):
        return reason
    correction = None if step is None else _refine_ill_conditioned(objective, point, step)
    if isinstance(correction, Point):
        return correction
    lower = None if correction else neighbourhood.find_lower_point(is_smooth)
    may_diverge = correction or lower or neighbourhood.has_plateau_edge
    if is_smooth and may_diverge and (reason := describe_divergence(objective, point)):
        return reason
    if lower or correction:
        return lower or correction
    if not is_smooth and neighbourhood.is_constant:
        return "the loss is constant around the point, so no optimum is evident; try another start"
    if not termination.is_stationary or (not is_smooth and _is_loss_noise(objective, point)):
        return STALLED_MESSAGE
    return None


def _refine_ill_conditioned(objective: Objective, point: Point, step: Step) -> Point | str | None:
    """Where rounding hid curvature from the Hessian: a lower point, or the failure reason."""
    correction = refine_flat_step(objective, point, step)
    if correction is None or is_step_negligible(
        objective, point, step._replace(direction=correction), 1e-11
    ):
        return None
    trial = objective.evaluate_at(point.x + correction)
    if trial.loss < point.loss - 1e-9 * abs(point.loss):
        return trial
    magnitudes = np.abs(step.units * correction)
    entries = objective.format_entries(np.flatnonzero(magnitudes > 0.01 * magnitudes.max()))
    return (
        f"the Hessian is too ill-conditioned to determine {entries} to the tolerance; "
        "centre and scale the data"
    )


def _is_loss_noise(objective: Objective, point: Point) -> bool:
    """Whether cancellation has left the loss too few digits to compare nearby points."""
    size = abs(point.loss)  # a loss that is zero to rounding, as of an exact fit, is acceptable
    return (
        1e-6 * max(size, abs(objective.start.loss)) < estimate_noise(objective, point) < size / 10
    )


def describe_divergence(objective: Objective, point: Point) -> str | None:
    indices = find_diverging_entries(objective, point)
    if not len(indices):
        return None
    return (
        f"the loss keeps improving as {objective.format_entries(indices)} "
        f"{'diverges' if len(indices) == 1 else 'diverge'} to infinity, so it has no finite "
        "optimum, as with separable classes or a group of zero counts; add a penalty"
    )


def describe_open_bounds(objective: Objective, point: Point, step: Step | None) -> str | None:
    """The failure reason if the infimum is at a bound that the declaration excludes."""
    constraints, gradient = objective.constraints, point.full_gradient
    if not constraints.is_open.any():
        return None
    bound = np.where(gradient > 0, constraints.lower, constraints.upper)
    length = np.abs(point.x) if step is None else 100 * np.abs(step.direction)
    near = constraints.is_open & (np.abs(point.x - bound) <= length + 1e-14 * point.x)
    if not near.any():
        return None
    limit = objective.evaluate_at(np.where(near, bound, point.x))
    indices = np.flatnonzero(near & ~limit.free)
    if not len(indices) or limit.loss > point.loss + 1e-9 * abs(point.loss):
        return None
    return (
        f"the loss keeps improving towards the bound on {objective.format_entries(indices)}, which "
        "the declaration excludes; a variable that may be zero can be declared nonnegative"
    )
