"""L-BFGS for a sum over many rows, preconditioned with the Hessian of a sample of the rows."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from numeric.inputs import Array
from numeric.optimize.conjugate_gradients import Iterate, iterate_conjugate_gradients
from numeric.optimize.line_search import find_wolfe_point
from numeric.optimize.module_data import can_index_data, get_row_count
from numeric.optimize.newton import Step
from numeric.optimize.objective import Objective, Point
from numeric.optimize.optimality import Termination
from numeric.optimize.preconditioners import (
    Preconditioner,
    RowSample,
    build_dense_preconditioner,
    build_kronecker_preconditioner,
)
from numeric.optimize.probing import matches_quadratic_model
from numeric.optimize.stationarity import is_step_negligible

_MIN_DESIGN_ENTRIES = 100_000  # below this, the sample saves less than it costs
_MIN_UNKNOWNS, _MAX_KRONECKER_FACTOR_SIZE = 8, 1000
_MEMORY_SIZE = 30
_COLUMNS_PER_PASS = 15  # a Hessian costs about one gradient for every 15 columns
# From this relative distance, one step of Newton's method reaches the default tolerance.
_NEWTON_DISTANCE = 2e-6

Pairs = deque[tuple[Array, Array]]  # steps, each with its change of the gradient


def _get_max_axis_length(objective: Objective) -> int:
    return max(max(shape, default=1) for shape in objective.shapes)


def can_use_row_sample(objective: Objective) -> bool:
    properties, size = objective.properties, len(objective.start.x)
    if not (hasattr(objective.module, "ROW_DATA") and "smooth" in properties):
        return False
    if size < _MIN_UNKNOWNS or not can_index_data(objective):
        return False
    row_count, length = get_row_count(objective), _get_max_axis_length(objective)
    if row_count * size < _MIN_DESIGN_ENTRIES or row_count < 4 * length:
        return False
    if objective.has_hessian:
        return "quadratic" not in properties
    return "convex" in properties and length <= _MAX_KRONECKER_FACTOR_SIZE


def _compute_direction(gradient: Array, pairs: Pairs, preconditioner: Preconditioner) -> Array:
    """The two-loop recursion."""
    coefficients = []
    for step, change in reversed(pairs):
        coefficients.append(step @ gradient / (step @ change))
        gradient = gradient - coefficients[-1] * change
    direction = preconditioner.unwhiten_step(preconditioner.whiten_gradient(gradient))
    if pairs:
        step, change = pairs[-1]
        whitened = preconditioner.whiten_gradient(change)
        direction *= step @ change / (whitened @ whitened)
    for (step, change), coefficient in zip(pairs, reversed(coefficients), strict=True):
        direction += (coefficient - change @ direction / (step @ change)) * step
    return -direction


def _take_step(objective: Objective, point: Point, direction: Array, pairs: Pairs) -> Point | None:
    next_point = find_wolfe_point(objective, point, direction)
    if next_point is not None:
        step, change = next_point.x - point.x, next_point.gradient - point.gradient
        if step @ change > 0:
            pairs.append((step, change))
    return next_point


def iterate_lbfgs(
    objective: Objective, tolerance: float
) -> Generator[Point, None, Point | Termination]:
    """Yield iterates. Return a verified termination, or the point from which to continue."""
    if objective.has_hessian:
        return (yield from _iterate_with_dense_hessian(objective, tolerance))
    return (yield from _iterate_with_products(objective, tolerance))


def _iterate_with_dense_hessian(
    objective: Objective, tolerance: float
) -> Generator[Point, None, Point]:
    """Stop one Newton step short, so that the full Hessian decides convergence."""
    point, row_count, size = objective.start, get_row_count(objective), len(objective.start.x)
    sample_count = max(5 * size, min(max(150 * size, 5 * row_count // size), row_count // 5))
    sample = RowSample(objective, sample_count)
    pairs: Pairs = deque(maxlen=_MEMORY_SIZE)
    preconditioner, reference = None, point
    for step_count in range(80):
        if preconditioner is None:
            preconditioner, reference = build_dense_preconditioner(sample, point.x), point
        if preconditioner is None and sample_count < row_count:
            # The sample may lack every row of a rare column.
            sample, sample_count = RowSample(objective, row_count), row_count
            preconditioner = build_dense_preconditioner(sample, point.x)
        if preconditioner is None:
            break
        step = Step(_compute_direction(point.gradient, pairs, preconditioner), preconditioner.units)
        if is_step_negligible(objective, point, step, max(tolerance, _NEWTON_DISTANCE)):
            break
        if step_count >= 20 and not is_step_negligible(objective, point, step, 1e-2):
            break  # a coefficient may diverge, which Newton's method diagnoses
        if (next_point := _take_step(objective, point, step.direction, pairs)) is None:
            break
        yield (point := next_point)
        # Refresh a stale preconditioner once the steps have cost as much as building it.
        is_amortized = len(pairs) >= sample_count * size / (_COLUMNS_PER_PASS * row_count)
        displacement = step._replace(direction=point.x - reference.x)
        if is_amortized and not is_step_negligible(objective, point, displacement, 0.3):
            preconditioner = None
            pairs.clear()
    return point


def _iterate_with_products(
    objective: Objective, tolerance: float
) -> Generator[Point, None, Point | Termination]:
    point, pairs = objective.start, Pairs(maxlen=_MEMORY_SIZE)
    row_count = get_row_count(objective)
    for count in sorted({min(50 * _get_max_axis_length(objective), row_count), row_count}):
        if preconditioner := build_kronecker_preconditioner(objective, RowSample(objective, count)):
            break
    else:
        return point
    for _ in range(300):
        step = Step(_compute_direction(point.gradient, pairs, preconditioner), preconditioner.units)
        if is_step_negligible(objective, point, step, tolerance / 4):
            if newton_step := _verify_minimum(objective, point, preconditioner, tolerance):
                return Termination(point, newton_step, True, is_verified=True)
            break
        if (next_point := _take_step(objective, point, step.direction, pairs)) is None:
            break
        yield (point := next_point)
    return point


def _verify_minimum(
    objective: Objective, point: Point, preconditioner: Preconditioner, tolerance: float
) -> Step | None:
    """Newton's step on all rows, if it is negligible and no coefficient diverges."""

    def multiply_hessian(vector: Array) -> Array:
        product = objective.hvp(point.x, preconditioner.unwhiten_step(vector))
        return preconditioner.whiten_gradient(product)

    def iterate_solutions(rhs: Array, rtol: float) -> Iterator[Iterate]:
        return islice(iterate_conjugate_gradients(multiply_hessian, rhs, rtol), 100)

    rhs = -preconditioner.whiten_gradient(point.gradient)
    newton = next((each for each in iterate_solutions(rhs, 0.1) if each.is_converged), None)
    if newton is None:
        return None
    step = Step(preconditioner.unwhiten_step(newton.solution), preconditioner.units)
    if not is_step_negligible(objective, point, step, tolerance):
        return None
    # Along an asymptote the curvature vanishes, so H p no longer determines a random vector p.
    random = np.random.default_rng(0).choice([-1.0, 1.0], len(rhs))
    probe = np.where(preconditioner.whiten_gradient(random) == 0, 0.0, random)
    solutions = iterate_solutions(multiply_hessian(probe), 1e-8)
    if not any(np.linalg.norm(each.solution - probe) < 0.02 for each in solutions):
        return None
    return step if matches_quadratic_model(objective, point, step) else None
