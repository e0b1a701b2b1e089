"""Checks an answer for feasibility, and rejects it if a better feasible point is found near it."""

import numpy as np

from derive.check import UndefinedValueError
from derive.check.float_sampler import Values, infer_sizes
from derive.codegen.constraints import group_constraints
from derive.expr.sizes import evaluate_size
from derive.verify.bound_objective import NEARBY, get_magnitude
from derive.verify.constrained_instances import ConstrainedInstance
from derive.verify.functions import concatenate_parts
from derive.verify.optimality import InvalidAnswerError, format_point, project_on_facts
from derive.verify.reference import ReferenceEvaluator
from numeric.optimize.constrained import ConstrainedSearch, InfeasibleError
from numeric.optimize.constrained_kkt import KktPoint, polish_point


class InfeasibleAnswerError(InvalidAnswerError):
    """An answer violates a constraint."""


def check_constrained_optimality(
    answer: Values, known: ConstrainedInstance, reference: ReferenceEvaluator, rtol: float
) -> bool:
    """Return True if `answer` is a local optimum, and False if the check is inconclusive.

    Raise `InvalidAnswerError` if it is infeasible or not an optimum.
    """
    program = known.optimum.program
    x = _project_answer(answer, known, reference, rtol)
    if x is None:
        return False
    loss = program.objective.evaluate_at(x).loss
    if _is_as_good(x, loss, known.optimum, rtol):
        return True
    if not np.isfinite(loss):  # the gradient may be infinite, as that of x log x is at 0
        loss = _evaluate_reference_loss(x, known, reference)
        if not np.isfinite(loss):
            raise InvalidAnswerError(
                f"It returned {format_point(answer)}, where the loss is not finite."
            )
    nearby = polish_point(program, x, rtol)
    is_local_optimum = nearby.is_stationary(1e-9) and nearby.find_escape()[0]
    if is_local_optimum and _is_as_good(x, loss, nearby, rtol):
        return True
    better = known.optimum
    if not _has_descent(x, loss, better):
        try:
            better, failure_reason = ConstrainedSearch(program, max_steps=600).find_optimum(x)
        except InfeasibleError:
            return False
        if not failure_reason and _is_as_good(x, loss, better, rtol):
            return True
        if not _has_descent(x, loss, better):
            return False
    answer_loss, better_loss = (
        _evaluate_reference_loss(each, known, reference) for each in (x, better.x)
    )
    tolerance, sign = _compute_loss_tolerance(better, rtol), program.objective.sign
    if not answer_loss - better_loss > tolerance / 2:
        return False
    is_close = np.linalg.norm(x - better.x) < NEARBY / 10 * get_magnitude(better.x)
    hint = " If it stopped early, tighten its own tolerance or raise rtol." if is_close else ""
    raise InvalidAnswerError(
        f"It returned {format_point(answer)}, where the objective is {sign * answer_loss:.10g}.\n"
        f"At the feasible point {format_point(known.unpack_point(better.x))} the objective is "
        f"{'higher' if sign < 0 else 'lower'} by {answer_loss - better_loss:.3g}, where the "
        f"tolerance allows {tolerance:.2g}.{hint}"
    )


def _project_answer(
    answer: Values, known: ConstrainedInstance, reference: ReferenceEvaluator, rtol: float
) -> np.ndarray | None:
    """Return the nearest feasible point. Raise `InfeasibleAnswerError` if it is beyond `rtol`."""
    try:
        x = concatenate_parts(project_on_facts(v, value, rtol) for v, value in answer.items())
    except InvalidAnswerError as error:
        raise InfeasibleAnswerError(str(error)) from None
    program = known.optimum.program
    at, radius = program.linearize_constraints(x), rtol * get_magnitude(x)
    violations = at.violations[: program.module_row_count]
    slopes = np.nan_to_num(np.linalg.norm(at.jacobian[: len(violations)], axis=1))
    is_violated = ~(violations <= radius * slopes)
    if not is_violated.any():
        return program.project_point(x)
    sizes = infer_sizes(answer | known.data)
    relations = [
        relation
        for group in group_constraints(reference.objective)
        for relation in group.relations
        for _ in range(evaluate_size(relation.shape.rows, sizes))
        for _ in range(evaluate_size(relation.shape.columns, sizes))
    ]
    row = int(np.where(is_violated, violations, 0).argmax())
    raise InfeasibleAnswerError(
        f"It returned {format_point(answer)}, which violates `{relations[row]}` by "
        f"{violations[row]:.3g}, where the tolerance allows {radius * slopes[row]:.2g}."
    )


def _compute_loss_tolerance(optimum: KktPoint, rtol: float) -> float:
    """The increase of the loss at feasible points within a relative distance `rtol`."""
    at, radius = optimum.constraints, rtol * get_magnitude(optimum.x)
    # The slope along the equalities is nonzero at an active inequality or on a kink.
    slope = np.linalg.norm(optimum.gradient + (optimum.multipliers * at.is_equality) @ at.jacobian)
    # At an entry near 0 the curvature of x log x is huge, and holds over no such distance.
    curvature = np.abs(optimum.hessian.diagonal())[np.abs(optimum.x) > radius].max(initial=0)
    return float(slope * radius + curvature * radius**2 + 1e-12 * optimum.loss_scale)


def _is_as_good(x: np.ndarray, loss: float, optimum: KktPoint, rtol: float) -> bool:
    is_close = np.linalg.norm(x - optimum.x) <= rtol * get_magnitude(optimum.x)
    return bool(is_close or loss - optimum.loss <= _compute_loss_tolerance(optimum, rtol))


def _has_descent(x: np.ndarray, loss: float, better: KktPoint) -> bool:
    """Whether the loss decreases from x along a feasible path towards `better`."""
    program, losses = better.program, [loss]
    for fraction in (0.003, 0.02, 0.1):
        point = program.project_point(x + fraction * (better.x - x))
        losses.append(np.inf if point is None else program.objective.evaluate_at(point).loss)
    return bool((np.diff(losses) < 0).all())


def _evaluate_reference_loss(
    x: np.ndarray, known: ConstrainedInstance, reference: ReferenceEvaluator
) -> float:
    try:
        loss = reference.evaluate_loss(known.unpack_point(x) | known.data)
    except UndefinedValueError:
        return np.inf
    return known.optimum.program.objective.sign * loss
