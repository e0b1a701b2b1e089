"""A step length along a direction of descent."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from numeric.inputs import EPS, Array
from numeric.optimize.objective import Point


class SearchObjective(Protocol):
    """The operations that a line search requires of a function."""

    def evaluate_at(self, x: Array) -> Point: ...

    def limit_step(self, point: Point, step: Array) -> Array: ...


def find_wolfe_point(objective: SearchObjective, point: Point, direction: Array) -> Point | None:
    """A point that satisfies the weak Wolfe conditions, which are attainable at kinks too.

    Otherwise any point with a lower loss, or None. Trial points are projected onto the bounds.
    """
    derivative = point.gradient @ direction
    if not -np.inf < derivative <= 0:
        return None
    low, high, length, best = 0.0, np.inf, 1.0, None
    for _ in range(120):
        step = objective.limit_step(point, length * direction)
        x = point.x + step
        if np.array_equal(x, point.x) and high < np.inf:
            break
        trial = objective.evaluate_at(x)
        unclipped = np.where(step == length * direction, direction, 0.0)
        change, trial_derivative = trial.loss - point.loss, trial.gradient @ unclipped
        # If the change in the loss is below rounding error, test the directional derivative.
        is_within_rounding = (
            abs(change) <= 8 * EPS * abs(point.loss) and trial_derivative <= -0.5 * derivative
        )
        if not (change < 1e-4 * min(float(point.gradient @ step), 0.0) or is_within_rounding):
            high = length
        elif trial_derivative < 0.9 * derivative:
            low, best = length, trial if change < 0 else best
        else:
            return trial
        if high == np.inf:
            length *= 4
        elif high - low < 1e-9 * high:
            break
        else:
            length = (low + high) / 2 if low else high * (0.5 if high > 0.1 else 0.2)
    return best
