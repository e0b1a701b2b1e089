"""Select a method from the structure that a module states."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import NamedTuple

from numeric.optimize.lbfgs import can_use_row_sample, iterate_lbfgs
from numeric.optimize.levenberg_marquardt import can_use_residuals, iterate_levenberg_marquardt
from numeric.optimize.methods import Iteration, iterate_newton
from numeric.optimize.objective import Objective, Point
from numeric.optimize.optimality import Termination
from numeric.optimize.proximal_newton import can_use_proximal_newton, iterate_proximal_newton


class StructuredMethod(NamedTuple):
    """A method that runs from the start. Newton's method continues unless it verifies a minimum."""

    name: str
    iterate_from_start: Callable[[Objective, float], Generator[Point, None, Point | Termination]]

    def iterate_points(self, objective: Objective, point: Point, tolerance: float) -> Iteration:
        if point is objective.start:
            outcome = yield from self.iterate_from_start(objective, tolerance)
            if isinstance(outcome, Termination):
                return outcome
            point = outcome
        return (yield from iterate_newton(objective, point, tolerance))


def select_structured_method(objective: Objective) -> StructuredMethod | None:
    if objective.constraints.has_bounds or objective.constraints.transposed is not None:
        return None
    if can_use_proximal_newton(objective):
        return StructuredMethod("proximal Newton", iterate_proximal_newton)
    if "quadratic" not in objective.properties and can_use_residuals(objective):
        return StructuredMethod("Levenberg–Marquardt", iterate_levenberg_marquardt)
    if can_use_row_sample(objective):
        return StructuredMethod("preconditioned L-BFGS", iterate_lbfgs)
    return None
