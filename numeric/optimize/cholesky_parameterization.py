"""Positive definite variables as S = LLᵀ, so that an iteration can move along their boundary."""

from __future__ import annotations

from typing import Any

import numpy as np

from numeric.inputs import Array
from numeric.optimize.objective import Objective, Point

# S keeps this multiple of its diagonal's scale, so that its Cholesky factorisation succeeds.
_EIGENVALUE_FLOOR = 1e-12


def find_singular_variables(objective: Objective, x: Array) -> list[str]:
    """The positive definite variables that are at the boundary of their cone."""
    names = []
    for name, index in objective.constraints.definite.items():
        scales = np.sqrt(np.maximum(x[index].diagonal(), objective.start.x[index].diagonal()))
        if np.linalg.eigvalsh(x[index] / scales / scales[:, None])[0] < 1e-8:
            names.append(name)
    return names


class FactoredModule:
    """The module interface of `objective` on a flat vector that contains L instead of each S."""

    VARIABLES, DATA, SENSE = ("factors",), (), "minimize"

    def __init__(self, objective: Objective, point: Point) -> None:
        self.CONSTRAINTS: dict[str, tuple[str, ...]] = {}
        self.objective, self.indices = objective, list(objective.constraints.definite.values())
        self.start, self.floor = point.x.copy(), np.zeros_like(point.x)
        for index in self.indices:
            scale = np.diag(np.maximum(point.x, objective.start.x)[index].diagonal())
            self.floor[index] = _EIGENVALUE_FLOOR * scale
            self.start[index] = np.linalg.cholesky(point.x[index] + 1e-6 * scale)
        self._cached = (np.empty(0), point)

    def make_objective(self) -> Objective:
        """An objective in the factors, with the bounds of the other variables."""
        factored = Objective(self, self.start, {})
        bounds, original = factored.constraints, self.objective.constraints
        is_factor = np.isin(np.arange(len(self.start)), np.concatenate(self.indices, axis=None))
        bounds.lower, bounds.upper = np.where(is_factor, -np.inf, original.lower), original.upper
        bounds.is_open, bounds.has_bounds = bounds.lower > 0, original.has_bounds
        return factored

    def evaluate_original(self, factors: Array) -> Point:
        if not np.array_equal(factors, self._cached[0]):
            x = factors.copy()
            for index in self.indices:
                x[index] = factors[index] @ factors[index].T
            self._cached = (factors.copy(), self.objective.evaluate_at(x + self.floor))
        return self._cached[1]

    def loss_and_gradient(self, factors: Array) -> tuple[float, Any]:
        point = self.evaluate_original(factors)
        gradient = point.full_gradient.copy()
        for index in self.indices:
            gradient[index] = 2 * gradient[index] @ factors[index]
        return point.loss, gradient

    def hvp(self, factors: Array, direction: Array) -> Array:
        point, tangent = self.evaluate_original(factors), direction.copy()
        for index in self.indices:
            tangent[index] = 2 * direction[index] @ factors[index].T  # hvp symmetrises it
        product = self.objective.hvp(point.x, tangent)
        for index in self.indices:
            curvature = product[index] @ factors[index]
            product[index] = 2 * (curvature + point.full_gradient[index] @ direction[index])
        return product
