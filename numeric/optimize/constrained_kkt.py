"""The first- and second-order optimality conditions of a program, and Newton's method on them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from numeric.inputs import Array
from numeric.optimize.constrained_program import (
    MAGNITUDE_FLOOR,
    Program,
    add_step,
    compute_row_norms,
    solve_nonnegative,
)

_RANK_TOLERANCE = 1e-11
_CURVATURE_TOLERANCE = 1e-8  # relative to the terms of the Lagrangian's Hessian
_MAX_FACES = 1024
_MAX_NEWTON_STEPS = 25
_ROUNDING_ERROR = 1e-15


class KktPoint:
    """A point with its multipliers. A constraint within the relative `margin` of 0 is active."""

    def __init__(self, program: Program, x: Array, margin: float) -> None:
        self.program, self.margin = program, margin
        point = program.evaluate_loss(x)
        self.x, self.loss, self.gradient = point.x, point.loss, point.full_gradient
        self.constraints = program.linearize_constraints(self.x)
        self.is_finite = bool(np.isfinite(self.loss)) and self.constraints.is_finite

    @property
    def loss_scale(self) -> float:
        """The magnitude to which the loss's rounding error is proportional."""
        return float(abs(self.loss) + np.abs(self.gradient) @ np.abs(self.x))

    @cached_property
    def is_active(self) -> Array:
        at = self.constraints
        return at.is_equality | (at.values >= -self.margin * at.scales)

    @cached_property
    def loss_hessian(self) -> Array:
        return self.program.compute_loss_hessian(self.x)

    @cached_property
    def _gradient_scales(self) -> Array:
        """The magnitude of the terms of each entry of the gradient."""
        scales = np.abs(self.gradient) + np.abs(self.loss_hessian) @ np.abs(self.x)
        curvature = np.abs(self.loss_hessian.diagonal()).min()
        floor = max(scales.max(), np.sqrt(abs(self.loss) * curvature))
        return scales + (MAGNITUDE_FLOOR * floor or 1.0)

    @cached_property
    def multipliers(self) -> Array:
        """Those that minimise the Lagrangian's gradient; nonnegative for an inequality."""
        at, active = self.constraints, self.is_active
        rows = at.jacobian[active] / self._gradient_scales
        norms, is_equality = compute_row_norms(rows), at.is_equality[active]
        rows /= norms[:, None]
        target = -self.gradient / self._gradient_scales
        # The equalities' multipliers are free, so their span is projected out first.
        basis = _decompose_rows(rows[is_equality])[1]
        projected = rows[~is_equality] @ basis
        projected[np.linalg.norm(projected, axis=1) < _RANK_TOLERANCE] = 0.0
        solution = np.zeros(len(rows))
        solution[~is_equality] = solve_nonnegative(projected.T, target @ basis)
        remainder = target - solution @ rows
        solution[is_equality] = np.linalg.lstsq(rows[is_equality].T, remainder, _RANK_TOLERANCE)[0]
        multipliers = np.zeros(len(active))
        multipliers[active] = solution / norms
        return multipliers

    @cached_property
    def is_binding(self) -> Array:
        """The mask of the equalities, and of the inequalities with a positive multiplier."""
        terms = np.abs(self.constraints.jacobian) * self.multipliers[:, None]
        return self.constraints.is_equality | (terms > 1e-12 * self._gradient_scales).any(axis=1)

    @cached_property
    def error(self) -> float:
        """The componentwise backward error of stationarity, feasibility and complementarity."""
        if not self.is_finite:
            return np.inf
        at = self.constraints
        residual = np.abs(self.gradient + self.multipliers @ at.jacobian)
        scales = self._gradient_scales + np.abs(self.multipliers) @ np.abs(at.jacobian)
        gaps = np.where(self.is_binding, np.abs(at.values), at.violations)
        relative_gaps = gaps[gaps > 0] / at.scales[gaps > 0]
        return float(max((residual / scales).max(), relative_gaps.max(initial=0)))

    @cached_property
    def _constraint_hessian(self) -> Array:
        return self.program.compute_constraint_hessian(self.constraints, self.multipliers)

    @property
    def hessian(self) -> Array:
        """The Hessian of the Lagrangian."""
        return self.loss_hessian + self._constraint_hessian

    @cached_property
    def units(self) -> Array:
        """The scale of each entry of x for which the Hessian's terms are at most about 1."""
        terms = np.abs(self.loss_hessian) + np.abs(self._constraint_hessian)
        # A linear term gets the curvature for which a Newton step has the length of x.
        default = np.abs(self.gradient).max() / (np.abs(self.x).max() or 1.0)
        default = max(default, 1e-4 * np.median(terms.diagonal())) or 1.0
        diagonal = np.where(terms.diagonal() > 0, terms.diagonal(), default)
        excess = (terms / np.sqrt(diagonal) / np.sqrt(diagonal)[:, None]).max(axis=1)
        return 1 / np.sqrt(diagonal * np.maximum(excess, 1))

    @cached_property
    def scaled_hessian(self) -> Array:
        return self.hessian * self.units * self.units[:, None]

    def _compute_curvatures(self, fixed: Array) -> tuple[Array, Array]:
        """The Hessian's eigenvalues and eigenvectors (rows) on the tangent space of `fixed`."""
        rows = self.constraints.jacobian[fixed] * self.units
        basis = _decompose_rows(rows / compute_row_norms(rows)[:, None])[1]
        values, vectors = np.linalg.eigh(basis.T @ self.scaled_hessian @ basis)
        return values, (basis @ vectors).T * self.units

    @cached_property
    def _curvatures(self) -> tuple[Array, Array]:
        return self._compute_curvatures(self.is_binding)

    @property
    def flat_directions(self) -> Array:
        """The tangent directions (rows) in which the curvature is not positive."""
        values, directions = self._curvatures
        return directions[values <= _CURVATURE_TOLERANCE]

    def find_negative_curvature(self) -> Array | None:
        """A direction of negative curvature in the critical cone, or None if there is none.

        The least curvature on a cone is an eigenvalue on one of its faces. If there are too many
        faces to enumerate, the direction that is returned may leave the cone.
        """
        values, directions = self._curvatures
        if values.min(initial=0) >= -_CURVATURE_TOLERANCE:
            return None
        weak = np.flatnonzero(self.is_active & ~self.is_binding)
        normals = self.constraints.jacobian[weak]
        normals = normals / compute_row_norms(normals)[:, None]
        faces = (face for count in range(len(weak) + 1) for face in combinations(weak, count))
        for face in islice(faces, _MAX_FACES):
            fixed = self.is_binding | np.isin(np.arange(len(self.is_binding)), face)
            face_values, face_directions = self._compute_curvatures(fixed)
            for direction in face_directions[face_values < -_CURVATURE_TOLERANCE]:
                for signed in (direction, -direction):
                    if (normals @ signed <= 1e-9 * np.linalg.norm(signed)).all():
                        return signed
        return None if next(faces, None) is None else directions[0]

    @cached_property
    def newton_step(self) -> Array:
        """The step to the stationary point of the quadratic model on the binding constraints."""
        at, fixed = self.constraints, self.is_binding | (self.constraints.violations > 0)
        rows = at.jacobian[fixed] * self.units
        norms = compute_row_norms(rows)
        inverse, basis = _decompose_rows(rows / norms[:, None])
        normal = inverse @ (-at.values[fixed] / norms)
        residual = self.units * (self.gradient + self.multipliers @ at.jacobian)
        values, vectors = np.linalg.eigh(basis.T @ self.scaled_hessian @ basis)
        is_curved = np.abs(values) > 1e-14
        tangents = basis @ vectors[:, is_curved]
        slopes = (residual + self.scaled_hessian @ normal) @ tangents
        return self.units * (normal - tangents @ (slopes / values[is_curved]))

    def is_stationary(self, tolerance: float) -> bool:
        """Towards an infimum at infinity the error vanishes, but the Newton step does not."""
        if self.error > tolerance:
            return False
        length = max(np.abs(self.x).max(), 1e-6 * np.sqrt(abs(self.loss)) * self.units.min())
        return bool(np.abs(self.newton_step).max() <= max(1e-3, tolerance) * length)

    def probe_directions(self, directions: Array) -> Array | None:
        """A feasible point along one of `directions` (rows) with a lower loss, or None."""
        length = np.linalg.norm(self.x) or 1.0
        threshold = self.loss - 1e-10 * self.loss_scale
        for direction in directions / compute_row_norms(directions)[:, None]:
            best, least = None, threshold
            for fraction in (1e-3, 1e-2, 0.1, 0.5):
                x = self.program.project_point(self.x + fraction * length * direction)
                loss = np.inf if x is None else self.program.evaluate_loss(x).loss
                if loss < least:
                    best, least = x, loss
                elif loss > 2 * self.loss - threshold:
                    break  # a lower loss beyond an increase belongs to another optimum
            if best is not None:
                return best
        return None

    def find_escape(self) -> tuple[bool, Array | None]:
        """Whether a stationary point is a local minimum and, if not, any better point found."""
        if (direction := self.find_negative_curvature()) is not None:
            return False, self.probe_directions(np.array([direction, -direction]))
        flat = self.flat_directions  # higher-order terms decide, as for x^3
        if not len(flat):
            return True, None
        mixtures = np.random.default_rng(0).standard_normal((4, len(flat))) @ flat
        directions = np.vstack([flat[:4], mixtures]) if len(flat) > 1 else flat
        better = self.probe_directions(np.vstack([directions, -directions]))
        return better is None, better


def _decompose_rows(rows: Array) -> tuple[Array, Array]:
    """The pseudoinverse of `rows`, and an orthonormal basis (columns) of their null space."""
    left, values, right = np.linalg.svd(rows)
    rank = int((values > _RANK_TOLERANCE).sum())
    return (right[:rank].T / values[:rank]) @ left[:, :rank].T, right[rank:].T


def _iterate_newton(point: KktPoint) -> Iterator[KktPoint]:
    for _ in range(_MAX_NEWTON_STEPS):
        at, step = point.constraints, point.newton_step
        slopes = at.jacobian @ step
        is_blocking = ~point.is_active & (slopes > 0)
        fraction = (-at.values[is_blocking] / slopes[is_blocking]).min(initial=1.0)
        for damping in (1.0, 0.99, 0.5, 0.1):  # a constraint may be the boundary of the domain
            x = add_step(point.x, damping * fraction * step)
            if (trial := KktPoint(point.program, x, point.margin)).is_finite:
                break
        else:
            return
        yield (point := trial)


def polish_point(program: Program, x: Array, margin: float) -> KktPoint:
    """The iterate of Newton's method on the KKT conditions that has the least error."""
    best = KktPoint(program, x, margin)
    if best.is_finite and best.error > _ROUNDING_ERROR:
        stall_count = 0
        for point in _iterate_newton(best):
            stall_count = 0 if point.error < 0.9 * best.error else stall_count + 1
            best = point if point.error < best.error else best
            if best.error <= _ROUNDING_ERROR or stall_count > (0 if best.error < 1e-12 else 5):
                break
    return best
