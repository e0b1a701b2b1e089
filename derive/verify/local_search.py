"""Minimise a function with kinks and domain boundaries by BFGS, recording every iterate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from numeric.optimize.bfgs import iterate_bfgs
from numeric.optimize.objective import Point

# Maps a point to the value, which is infinite outside the domain, and the gradient.
Function = Callable[[np.ndarray], tuple[float, np.ndarray]]

DIVERGENCE_THRESHOLD = 1e3  # an iterate this many times larger than the start counts as divergent


class Path(NamedTuple):
    points: list[np.ndarray]
    values: list[float]
    stopped: bool  # whether the search ended because no step decreases the value


@dataclass
class _SearchObjective:
    function: Function

    def evaluate_at(self, x: np.ndarray) -> Point:
        value, gradient = self.function(x)
        return Point(x, value, gradient, gradient)

    def limit_step(self, point: Point, step: np.ndarray) -> np.ndarray:
        """Zero, which ends the line search, if the effect of `step` is below rounding error."""
        changes_value = -point.gradient @ step > 4e-16 * abs(point.loss)
        changes_point = np.abs(step).max() > 1e-13 * (1 + np.abs(point.x).max())
        return step if changes_value and changes_point else np.zeros_like(step)


def minimize_locally(function: Function, start: np.ndarray) -> Path:
    objective = _SearchObjective(function)
    first = objective.evaluate_at(start)
    points, values = [start], [first.loss]
    if not np.isfinite(first.loss):
        return Path(points, values, stopped=False)
    max_steps = min(150 + 40 * start.size, 1500)
    max_entry = DIVERGENCE_THRESHOLD * (1 + np.abs(start).max())
    gradient_norm = np.linalg.norm(first.gradient)
    for point in iterate_bfgs(objective, first, lambda point: -point.gradient / gradient_norm):
        if not point.loss < values[-1]:
            break
        points.append(point.x)
        values.append(point.loss)
        if len(points) > max_steps or np.abs(point.x).max() > max_entry:
            return Path(points, values, stopped=False)
    return Path(points, values, stopped=True)
