"""The BFGS quasi-Newton method.

With a weak Wolfe line search it also converges on piecewise smooth functions, where the strong
Wolfe search of `scipy.optimize` fails at the first kink.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from numeric.inputs import Array
from numeric.optimize.line_search import SearchObjective, find_wolfe_point
from numeric.optimize.objective import Point


def iterate_bfgs(
    objective: SearchObjective, point: Point, compute_initial_direction: Callable[[Point], Array]
) -> Iterator[Point]:
    """Yield the iterates after `point` until the gradient is zero or the line search fails.

    `compute_initial_direction` is used until a step has measured positive curvature.
    """
    inverse = None
    while point.gradient.any():
        direction = (
            compute_initial_direction(point) if inverse is None else -inverse @ point.gradient
        )
        free = point.free
        next_point = find_wolfe_point(objective, point, direction * free)
        if next_point is None:
            return
        gradient_change = (next_point.full_gradient - point.full_gradient) * free
        inverse = _update_inverse_hessian(inverse, next_point.x - point.x, gradient_change)
        yield (point := next_point)


def _update_inverse_hessian(
    inverse: Array | None, step: Array, gradient_change: Array
) -> Array | None:
    curvature = step @ gradient_change
    if not curvature > 0:
        return inverse
    if inverse is None:
        inverse = np.eye(len(step)) * curvature / (gradient_change @ gradient_change)
    product = inverse @ gradient_change / curvature
    half_update = np.outer(step, (1 + gradient_change @ product) / (2 * curvature) * step - product)
    return inverse + half_update + half_update.T
