"""Newton's step, modified for indefinite and singular Hessians, and kept within the bounds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from numeric.inputs import EPS, Array
from numeric.optimize.conjugate_gradients import Product, solve_conjugate_gradients
from numeric.optimize.objective import Objective, Point

_MAX_SUBSPACE_SOLVES = 50
_MAX_REFINED_DIRECTIONS = 16
_MIN_CHOLESKY_SIZE = 32  # below this, an eigendecomposition costs as little


class Step(NamedTuple):
    direction: Array
    units: Array  # for each unknown, a factor that makes it comparable with the others
    negative_direction: Array | None = None  # a direction of negative curvature
    flat: Array = np.empty((0, 0))  # rows: directions whose curvature is below rounding error
    whitener: Array | None = None  # W with WᵀHW = ±I, for the other directions of a dense Hessian

    @property
    def is_definite(self) -> bool:
        return self.whitener is not None and self.negative_direction is None and not len(self.flat)


def compute_newton_step(objective: Objective, point: Point, rtol: float = 1e-10) -> Step | None:
    """Newton's step from `point`, or None if the Hessian is zero or not finite."""
    if not point.free.any():
        return None
    hessian = objective.hessian(point.x)
    solve: Callable[[Array, Array], Step | None]
    multiply: Product
    if hessian is None:
        multiply = partial(objective.hvp, point.x)
        units = estimate_units(lambda v: point.free * multiply(point.free * v), len(point.x))
        solve = partial(_solve_truncated, multiply, units, rtol)
    else:
        hessian = np.where(point.free & point.free[:, None], hessian, 0.0)
        gradient_noise = 16 * EPS * np.abs(objective.start.full_gradient)
        multiply, solve = hessian.dot, partial(_solve_dense, hessian, point.x, gradient_noise)
    step = solve(point.gradient, point.free)
    if step is None or not objective.constraints.has_bounds:
        return step
    return step._replace(direction=_bound_step(objective, point, step.direction, multiply, solve))


def _bound_step(
    objective: Objective,
    point: Point,
    direction: Array,
    multiply: Product,
    solve: Callable[[Array, Array], Step | None],
) -> Array:
    """Reduce the quadratic model within the bounds, by projected searches on shrinking faces.

    This is the subspace minimisation of Lin and Moré's TRON.
    """
    lower, upper = objective.constraints.get_step_limits(point.x)
    total, gradient, free = np.zeros_like(direction), point.gradient, point.free
    for _ in range(_MAX_SUBSPACE_SOLVES):
        limit = np.where(direction < 0, lower, upper)
        breakpoints = np.where(direction == 0, np.inf, (limit - total) / direction)
        first_breakpoint = breakpoints.min()
        if not first_breakpoint < 1:
            return np.clip(total + direction, lower, upper)
        for length in [
            *(t for t in 0.25 ** np.arange(5) if t > first_breakpoint > 0),
            first_breakpoint,
        ]:
            trial = np.where(breakpoints <= length, limit, total + length * direction)
            change = multiply(trial - total) if length else np.zeros_like(total)
            if (gradient + change / 2) @ (trial - total) < 0 and point.gradient @ trial < 0:
                break
        total, gradient, free = trial, gradient + change, free & (breakpoints > length)
        step = solve(np.where(free, gradient, 0.0), free) if free.any() else None
        if step is None:
            break
        direction = step.direction
    return total


def get_dense_units(hessian: Array) -> Array:
    units = np.sqrt(np.abs(hessian.diagonal()))
    # A tiny diagonal entry in a row with large entries does not determine that unknown's units.
    units = np.maximum(units, np.abs(hessian).max(axis=1) / np.abs(hessian).max() ** 0.5)
    units[units == 0] = units.max()
    return units


def compute_whitener(hessian: Array) -> Array | None:
    """W with WᵀHW = I, or None unless the scaled H is definite and well-conditioned."""
    units = np.sqrt(hessian.diagonal())
    factor, info = scipy.linalg.lapack.dpotrf(
        (hessian / units / units[:, None]).T, overwrite_a=True
    )
    if info:
        return None
    inverse = scipy.linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    # The sum of squares is the trace of the inverse, which bounds its largest eigenvalue.
    return inverse / units[:, None] if np.square(inverse).sum() < 1e10 else None


def _solve_dense(
    hessian: Array, x: Array, gradient_noise: Array, gradient: Array, free: Array
) -> Step | None:
    reduced = hessian if free.all() else hessian[np.ix_(free, free)]
    if not (np.isfinite(reduced).all() and reduced.any()):
        return None
    scales = get_dense_units(reduced)
    if len(x) >= _MIN_CHOLESKY_SIZE and free.all():
        is_resolved = (reduced.diagonal() > 1e-3 * scales**2).all()
        if is_resolved and (whitener := compute_whitener(reduced)) is not None:
            direction = -whitener @ (gradient @ whitener)
            return Step(direction, scales, None, np.empty((0, len(x))), whitener)
    values, vectors = np.linalg.eigh(reduced / scales / scales[:, None])
    is_noise = np.abs(reduced).max(axis=1) < 16 * EPS * np.abs(reduced).max()
    if values[0] < -1e-7 and is_noise.any():
        # Scaling up a row of rounding errors would turn the escape direction towards it.
        scales[is_noise] = scales.max()
        values, vectors = np.linalg.eigh(reduced / scales / scales[:, None])
    units, basis = np.full(len(x), scales.max()), np.zeros((len(x), len(values)))
    units[free], basis[free] = scales, vectors / scales[:, None]
    components, floor = gradient @ basis, 16 * EPS * np.abs(values).max()
    # Along a flat direction, ignore a gradient component within its rounding error.
    noise = 16 * floor * np.abs(units * x).max() + 1e-13 * np.abs(components).max()
    flat = np.abs(values) <= 16 * floor
    components[flat & (np.abs(components) <= noise + gradient_noise @ np.abs(basis))] = 0.0
    direction = -(basis @ (components / np.maximum(np.abs(values), floor)))
    negative_direction = basis[:, 0] if values[0] < -1e-7 else None
    flat |= (values >= -1e-7) & (values < 0)  # negative, but within the tolerance
    whitener = basis[:, ~flat] / np.sqrt(np.abs(values[~flat]))
    return Step(direction, units, negative_direction, basis.T[flat], whitener)


def refine_flat_step(objective: Objective, point: Point, step: Step) -> Array | None:
    """Newton's step in the flat directions that have curvature, or None if none has.

    Forming XᵀX loses eigenvalues below 1e-16, but the product Xᵀ(Xv) resolves them to 1e-27. That
    distinguishes an ill-conditioned problem, with one optimum, from a singular one, with many.
    """
    if step.whitener is None or not len(step.flat):
        return None
    whitener, basis = step.whitener, step.flat[-_MAX_REFINED_DIRECTIONS:]

    def compute_schur_complement(factor: float) -> Array:
        products = np.array([objective.hvp(point.x, factor * row) for row in basis]) / factor
        coupling = products @ whitener
        return np.nan_to_num(basis @ products.T - coupling @ coupling.T)

    curvature = compute_schur_complement(1.0)
    values, vectors = np.linalg.eigh(curvature)
    if values[-1] <= 1e-27:
        return None
    noise = max(np.abs(compute_schur_complement(c) - curvature).max() for c in (np.pi, np.e, 0.7))
    resolved = values > max(1e-27, 100 * noise)
    if noise > 1e-20 or not resolved.any():
        return None
    directions = vectors[:, resolved].T @ basis
    return -(directions @ point.gradient / values[resolved]) @ directions


def _solve_truncated(
    multiply: Product, units: Array, rtol: float, gradient: Array, free: Array
) -> Step | None:
    """The step from Hessian-vector products alone."""

    def multiply_hessian(vector: Array) -> Array:
        return np.where(free, multiply(free * vector / units) / units, 0.0)

    size = np.abs(gradient / units).max()
    # If the gradient is zero, a random vector still finds any negative curvature.
    probe = np.random.default_rng(0).normal(size=len(units))
    rhs = -gradient / units / size if size else multiply_hessian(probe)
    result = solve_conjugate_gradients(multiply_hessian, rhs, rtol)
    direction, negative_direction, flat = (
        result.solution,
        result.negative_direction,
        result.flat_direction,
    )
    if size and not direction.any():
        if negative_direction is None:
            return None
        direction = rhs * np.linalg.norm(rhs) / np.linalg.norm(multiply_hessian(rhs))
    step = Step(
        size * direction / units,
        units,
        None if negative_direction is None else negative_direction / units,
    )
    return step if flat is None else step._replace(flat=flat[None] / np.linalg.norm(flat) / units)


def estimate_units(multiply: Product, size: int) -> Array:
    """Units in which the Hessian's rows have similar norms, estimated from random products."""
    units, generator = np.ones(size), np.random.default_rng(0)
    for _ in range(8):
        probes = generator.standard_normal((6, size)) / units
        lengths = np.hypot.reduce([multiply(probe) for probe in probes]) / units
        nonzero_lengths = lengths[lengths > 0]
        if not (
            len(nonzero_lengths) and 100 * nonzero_lengths.min() < nonzero_lengths.max() < np.inf
        ):
            break
        units *= np.sqrt(np.where(lengths > 0, lengths / nonzero_lengths.max(), 1.0))
    return units


def estimate_largest_curvature(objective: Objective, x: Array) -> float:
    hessian = objective.hessian(x)
    if hessian is not None:
        return float(np.linalg.eigvalsh(hessian)[-1])
    vector = np.random.default_rng(0).standard_normal(len(x))
    for _ in range(100):
        vector = objective.hvp(x, vector / np.linalg.norm(vector))
    return float(np.linalg.norm(vector))
