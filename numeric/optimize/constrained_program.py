"""A module's loss and constraints as a nonlinear program over one flat vector."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from numeric.inputs import Array
from numeric.optimize.objective import Objective, Point

# The module's functions for h(x) = 0 and for g(x) <= 0, each with its Jacobian.
CONSTRAINT_FUNCTIONS = {
    "compute_equalities": "compute_equality_jacobian",
    "compute_inequalities": "compute_inequality_jacobian",
}
# An entry's magnitude counts as at least this fraction of the largest, to allow for rounding.
MAGNITUDE_FLOOR = 1e-4
_DIFFERENCE_STEP = 1e-5
_MAX_PROJECTION_STEPS = 30


class Linearization(NamedTuple):
    x: Array
    values: Array
    jacobian: Array
    is_equality: Array

    @property
    def violations(self) -> Array:
        return np.where(self.is_equality, np.abs(self.values), np.maximum(self.values, 0))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values).all() and np.isfinite(self.jacobian).all())

    @property
    def scales(self) -> Array:
        """The magnitude of the terms of each constraint."""
        magnitudes = np.abs(self.x)
        return np.abs(self.jacobian) @ (magnitudes + MAGNITUDE_FLOOR * magnitudes.max())

    def is_feasible(self, tolerance: float) -> bool:
        return self.is_finite and bool((self.violations <= tolerance * self.scales).all())


class Program:
    """The rows are the module's equalities, its inequalities, then those of the declared facts."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.size = objective, len(objective.start.x)
        self._functions = {
            name: (getattr(objective.module, name), getattr(objective.module, jacobian))
            for name, jacobian in CONSTRAINT_FUNCTIONS.items()
            if hasattr(objective.module, name)
        }
        self._fact_jacobian, self._fact_offsets, is_symmetry = self._linearize_facts()
        arguments = [*objective.split_point(objective.start.x), *objective.data]
        masks = [
            np.full(len(function(*arguments)), name == "compute_equalities")
            for name, (function, _) in self._functions.items()
        ]
        self.module_row_count = sum(map(len, masks))
        self.is_equality = np.concatenate([*masks, is_symmetry])

    def _linearize_facts(self) -> tuple[Array, Array, Array]:
        facts, identity = self.objective.constraints, np.eye(self.size)
        has_lower, has_upper = np.isfinite(facts.lower), np.isfinite(facts.upper)
        transposed = np.arange(self.size) if facts.transposed is None else facts.transposed
        skew = (identity - identity[transposed])[transposed > np.arange(self.size)]
        jacobian = np.vstack([skew, -identity[has_lower], identity[has_upper]])
        offsets = [np.zeros(len(skew)), facts.lower[has_lower], -facts.upper[has_upper]]
        return jacobian, np.concatenate(offsets), np.arange(len(jacobian)) < len(skew)

    def _call_module(self, x: Array, order: int) -> list[Array]:
        """The values (`order` 0) or Jacobians (1) at the nearest x that satisfies the facts."""
        objective = self.objective
        arguments = [*objective.split_point(objective.constraints.project_point(x))]
        try:
            return [
                np.asarray(pair[order](*arguments, *objective.data), dtype=float)
                for pair in self._functions.values()
            ]
        except (np.linalg.LinAlgError, ArithmeticError):  # outside a constraint's domain
            return [np.full((self.module_row_count, self.size)[: order + 1], np.nan)]

    def evaluate_loss(self, x: Array) -> Point:
        """The loss is infinite on an open bound, where its curvature would stop every method."""
        point, facts = self.objective.evaluate_at(x), self.objective.constraints
        is_outside = facts.is_open & ((x <= facts.lower) | (x >= facts.upper))
        return point._replace(loss=np.inf) if is_outside.any() else point

    def compute_values(self, x: Array) -> Array:
        facts = self._fact_jacobian @ x + self._fact_offsets
        return np.concatenate([*self._call_module(x, 0), facts])

    def compute_jacobian(self, x: Array) -> Array:
        return np.vstack([*self._call_module(x, 1), self._fact_jacobian])

    def linearize_constraints(self, x: Array) -> Linearization:
        return Linearization(x, self.compute_values(x), self.compute_jacobian(x), self.is_equality)

    def compute_loss_hessian(self, x: Array) -> Array:
        hessian = self.objective.hessian(x)
        if hessian is None:
            hessian = np.array([self.objective.hvp(x, unit) for unit in np.eye(self.size)])
        # An infinite entry occurs at a bound, as for x^1.5, where the entry is fixed.
        return np.where(np.isfinite(hessian), hessian, 0.0)

    def compute_constraint_hessian(self, at: Linearization, multipliers: Array) -> Array:
        """The Hessian of multipliers @ constraints, by differences of the exact Jacobian."""
        x, facts = at.x, self.objective.constraints
        magnitudes = np.abs(x) + MAGNITUDE_FLOOR * (np.abs(x).max() or 1.0)
        steps = _DIFFERENCE_STEP * magnitudes
        probe = x + steps * np.random.default_rng(0).uniform(0.5, 1, self.size)
        if not (multipliers @ (self.compute_jacobian(probe) - at.jacobian)).any():
            return np.zeros((self.size, self.size))  # the constraints are affine
        rows = []
        for index, step in enumerate(np.diag(steps)):
            after, before = (np.clip(x + s * step, facts.lower, facts.upper) for s in (1, -1))
            difference = self.compute_jacobian(after) - self.compute_jacobian(before)
            rows.append(multipliers @ difference / (after - before)[index])
        hessian = np.where(np.isfinite(rows), rows, 0.0)
        return (hessian + hessian.T) / 2

    def project_point(self, x: Array, units: Array | float = 1.0) -> Array | None:
        """A feasible point near x in the norm of x / `units`, or None if none is found."""
        for _ in range(_MAX_PROJECTION_STEPS):
            at = self.linearize_constraints(self.objective.constraints.project_point(x))
            if at.is_feasible(1e-12):
                return at.x
            scaled = at._replace(x=at.x / units, jacobian=at.jacobian * units)
            if not at.is_finite or (step := solve_least_distance(scaled)) is None:
                return None
            x = add_step(at.x, units * step)
        return None


def add_step(x: Array, step: Array) -> Array:
    """x + step, with 0 for each entry that cancels to rounding error."""
    return np.where(np.abs(x + step) <= 1e-13 * np.abs(x), 0.0, x + step)


def compute_row_norms(matrix: Array) -> Array:
    """The Euclidean norm of each row, or 1 for a zero row."""
    norms = np.linalg.norm(matrix, axis=1)
    return np.where(norms > 0, norms, 1.0)


def solve_nonnegative(matrix: Array, target: Array) -> Array:
    """The nonnegative least-squares solution, or zeros if the iteration cycles."""
    from scipy.optimize import nnls

    try:
        if matrix.size:
            return nnls(matrix, target, maxiter=30 * matrix.shape[1])[0]
    except RuntimeError:
        pass
    return np.zeros(matrix.shape[1])


def solve_least_distance(at: Linearization) -> Array | None:
    """The shortest step that satisfies the linearisation (Lawson and Hanson's LDP)."""
    norms = compute_row_norms(at.jacobian)
    length = (at.violations / norms).max()
    # The margin keeps redundant constraints consistent despite rounding.
    rows = np.column_stack([-at.jacobian, at.values / length]) / norms[:, None]
    margins = 1e-14 * at.scales / norms / length
    rows = np.vstack([rows, -rows[at.is_equality]])
    rows[:, -1] -= np.concatenate([margins, margins[at.is_equality]])
    if not np.isfinite(rows).all():
        return None
    rows /= compute_row_norms(rows)[:, None]
    target = np.eye(1, rows.shape[1], rows.shape[1] - 1)[0]
    residual = rows.T @ solve_nonnegative(rows.T, target) - target
    return -length * residual[:-1] / residual[-1] if residual[-1] < -1e-14 else None
