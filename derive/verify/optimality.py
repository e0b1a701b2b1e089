"""Checks an answer for optimality. It is rejected only if a better point is found near it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.check import UndefinedValueError
from derive.check.float_sampler import Values
from derive.expr import Symbol
from derive.verify.bound_objective import (
    NEARBY,
    BoundObjective,
    Descent,
    compute_distance,
    compute_domain_margin,
    get_magnitude,
    normalize_simplex,
)
from derive.verify.reference import ReferenceEvaluator
from numeric.testing.adapters import unwrap_solution
from numeric.testing.arrays import to_array
from numeric.testing.verdicts import format_brief

RESOLUTION = 1e-5  # a smaller error in a smooth optimum may vanish in the rounding of the loss


class InvalidAnswerError(Exception):
    """An answer is malformed, infeasible or suboptimal."""


def read_answer(answer: Any, like: Values) -> Values:
    """Return each variable's value, which must be finite and have the same shape as in `like`."""
    parts = split_answer(answer, tuple(like))
    return {v: _read_value(v, part, np.shape(like[v])) for v, part in parts.items()}


def split_answer(answer: Any, like: tuple[Symbol, ...]) -> Values:
    """Return each variable's value, from one value, a sequence, a mapping or a result object."""
    answer, names = unwrap_solution(answer), [variable.name for variable in like]
    if isinstance(answer, Mapping) and all(name in answer for name in names):
        parts = [answer[name] for name in names]
    elif len(like) == 1:
        is_wrapped = isinstance(answer, tuple) and len(answer) == 1 and np.ndim(answer[0]) > 0
        parts = [answer[0] if is_wrapped else answer]
    elif isinstance(answer, tuple | list | np.ndarray) and np.iterable(answer):
        parts = list(answer)
    else:
        parts = []
    if len(parts) != len(like):
        raise InvalidAnswerError(
            f"It should return the tuple ({', '.join(names)}), but returned {answer!r:.80}."
        )
    return dict(zip(like, parts, strict=True))


def _read_value(variable: Symbol, part: Any, shape: tuple[int, ...]) -> Any:
    try:
        value = to_array(part)
    except ValueError:  # a ragged tuple
        value = np.asarray(None)
    if value.dtype.kind not in "iuf":
        raise InvalidAnswerError(
            f"{variable.name} should be real numbers, but it returned {part!r:.80}."
        )
    if value.shape != shape and (shape or value.size != 1):
        raise InvalidAnswerError(
            f"{variable.name} should have shape {shape}, but it has shape {value.shape}."
        )
    if not np.isfinite(value).all():
        raise InvalidAnswerError(
            f"It returned {variable.name} = {format_brief(value)}, which is not finite."
        )
    return value.astype(float) if shape else float(value.item())


def check_optimality(
    answer: Values, known: Descent, reference: ReferenceEvaluator, rtol: float
) -> bool:
    """Return True if `answer` is a local optimum, and False if the check is inconclusive.

    Raise `InvalidAnswerError` if it is not an optimum.
    """
    bound_objective = known.bound_objective
    answer = {
        variable: project_on_facts(variable, value, rtol) for variable, value in answer.items()
    }
    loss, tolerance = bound_objective.evaluate_loss(answer), known.get_loss_tolerance(rtol)
    if not np.isfinite(loss):
        if _evaluate_reference_loss(bound_objective, reference, answer) < np.inf:
            return False
        raise InvalidAnswerError(
            f"It returned {format_point(answer)}, where the loss is not finite."
        )
    gap = loss - known.losses[-1]
    if gap <= tolerance:
        return True
    # In a convex problem, the loss decreases along the segment to the known optimum.
    segment_losses = [
        bound_objective.evaluate_loss(_interpolate_points(answer, known.end, fraction))
        for fraction in (1e-3, 1e-2, 0.1)
    ]
    if (
        loss > segment_losses[0] > segment_losses[1] > segment_losses[2]
        and loss - segment_losses[2] > 0.09 * gap
    ):
        return _raise_if_suboptimal(answer, known, reference, tolerance)
    # From a perturbed start, the search also leaves a saddle or a maximum.
    local = bound_objective.minimize_from(bound_objective.perturb_point(answer, 10 * rtol))
    if not local.found_optimum:
        return False
    tolerance = local.get_loss_tolerance(rtol)
    if loss - local.losses[-1] <= tolerance:
        return True
    fraction = min(1, NEARBY / (compute_distance(local.end, answer) or 1))
    close = [p for p in local.points if compute_distance(p, answer) <= NEARBY][-1:]
    lowest = min(
        map(
            bound_objective.evaluate_loss,
            [_interpolate_points(answer, local.end, fraction), *close],
        )
    )
    # In a flat region `answer` may be stationary, although a distant point has a lower loss.
    if loss - lowest <= max(tolerance, 1e-3 * (loss - local.losses[-1])):
        return False
    return _raise_if_suboptimal(answer, local, reference, tolerance)


def compare_with_closed_form(answer: Values, known: Descent, rtol: float) -> None:
    """Compare `answer` with the result of `solve`, which resolves more digits than the loss."""
    bound_objective = known.bound_objective
    if not (hasattr(bound_objective.module, "solve") and known.is_isolated):
        return
    try:
        exact = read_answer(bound_objective.module.solve(*bound_objective.data.values()), known.end)
    except (ValueError, InvalidAnswerError):  # the data do not meet its assumptions
        return
    error = compute_distance(answer, exact)
    if compute_distance(exact, known.end) < RESOLUTION and rtol < error < NEARBY:
        raise InvalidAnswerError(
            f"It returned {format_point(answer)}, which is off by {error:.2g}; rtol is {rtol:g}."
        )


def project_on_facts(variable: Symbol, value: Any, rtol: float) -> Any:
    """Remove violations of the declared facts within `rtol` from `value`; reject larger ones."""
    tolerance = rtol * get_magnitude(value)
    prefix = f"It returned {variable.name} = {format_brief(value)}"
    if variable.is_symmetric:
        if np.abs(value - value.T).max() > tolerance:
            raise InvalidAnswerError(f"{prefix}, which is not symmetric.")
        value = (value + value.T) / 2
    if compute_domain_margin(variable, value) < -tolerance:
        raise InvalidAnswerError(f"{prefix}, which is not {' and '.join(sorted(variable.facts))}.")
    if "simplex" in variable.facts and np.abs(np.sum(value, axis=-1) - 1).max() > tolerance:
        raise InvalidAnswerError(f"{prefix}, which does not sum to 1.")
    value = np.maximum(value, 0) if "nonnegative" in variable.facts else value
    return normalize_simplex(variable, value)


def _raise_if_suboptimal(
    answer: Values, better: Descent, reference: ReferenceEvaluator, tolerance: float
) -> bool:
    """Raise `InvalidAnswerError` if high precision confirms that `better` has a lower loss."""
    bound_objective = better.bound_objective
    answer_loss, better_loss = (
        _evaluate_reference_loss(bound_objective, reference, point)
        for point in (answer, better.end)
    )
    if not answer_loss - better_loss > tolerance / 2:
        return False
    gradients = [
        bound_objective.sign * part
        for part in bound_objective.evaluate_loss_and_gradient(answer)[1]
    ]
    close = compute_distance(answer, better.end) < NEARBY / 10
    hint = " If it stopped early, tighten its own tolerance or raise rtol." if close else ""
    comparison = "higher" if bound_objective.sign < 0 else "lower"
    raise InvalidAnswerError(
        f"It returned {format_point(answer)}, where the objective is "
        f"{bound_objective.sign * answer_loss:.10g} and its gradient is "
        f"{', '.join(map(format_brief, gradients))}.\n"
        f"At {format_point(better.end)} the objective is {comparison} by "
        f"{answer_loss - better_loss:.3g}, where the tolerance allows {tolerance:.2g}.{hint}"
    )


def _evaluate_reference_loss(
    bound_objective: BoundObjective, reference: ReferenceEvaluator, point: Values
) -> float:
    try:
        return bound_objective.sign * reference.evaluate_loss(point | bound_objective.data)
    except UndefinedValueError:
        return np.inf


def _interpolate_points(start: Values, end: Values, fraction: float) -> Values:
    return {
        variable: value + fraction * (end[variable] - value) for variable, value in start.items()
    }


def format_point(point: Values) -> str:
    return ", ".join(
        f"{variable.name} = {format_brief(value)}" for variable, value in point.items()
    )
