"""Checks that a generated `solve` returns the optimum."""

import numpy as np

from derive.check import UndefinedValueError
from derive.check.float_sampler import Values, draw_random_direction
from derive.codegen.constraints import group_constraints
from derive.verify.bound_objective import EDGE, BoundObjective, Descent, compute_domain_margin
from derive.verify.constrained_instances import ConstrainedGenerator
from derive.verify.constrained_optimality import check_constrained_optimality
from derive.verify.functions import Caller, concatenate_parts, make_failure
from derive.verify.instances import InstanceGenerator
from derive.verify.optimality import InvalidAnswerError, check_optimality, read_answer
from numeric.testing import CheckFailed, Inconclusive

__tracebackhide__ = True

_NO_DATA_MESSAGE = "No data were drawn that meet the assumptions of the closed form."


def check_solve(
    caller: Caller, generator: InstanceGenerator, samples: list[Values], examples: int
) -> None:
    """`solve` must be stationary to near rounding error, and the right kind of stationary point.

    `samples` are used if no instance has an optimum, so that `solve` can only return a saddle.
    """
    if group_constraints(generator.objective):
        source = ConstrainedGenerator(generator.objective, generator.module, generator.rng)
        _check_constrained_solve(caller, source, examples)
        return
    solvable = [
        instance for instance in generator.draw_solvable(examples) if _is_interior(instance.end)
    ]
    checked = sum(_check_optimum(caller, instance) for instance in solvable)
    if not checked and not sum(_check_saddle(caller, generator, values) for values in samples):
        raise Inconclusive(_NO_DATA_MESSAGE)


def _check_constrained_solve(caller: Caller, source: ConstrainedGenerator, examples: int) -> None:
    instances, checked_count = source.draw_solvable(examples), 0
    for instance in instances + (source.cover_branches(instances) if instances else []):
        try:
            answer = read_answer(caller.call_function("solve", instance.data), instance.end)
            checked_count += check_constrained_optimality(answer, instance, caller.reference, 1e-7)
        except InvalidAnswerError as error:
            raise make_failure(f"solve is wrong. {error}", instance.data) from None
        except CheckFailed as failure:
            # A closed form may assume more than a unique optimum, such as an invertible Hessian.
            if not isinstance(failure.__cause__, ValueError):
                raise
    if not checked_count:
        raise Inconclusive(_NO_DATA_MESSAGE)


def _check_optimum(caller: Caller, instance: Descent) -> bool:
    bound_objective = instance.bound_objective
    try:
        answer = read_answer(caller.call_function("solve", bound_objective.data), instance.end)
        check_optimality(answer, instance, caller.reference, rtol=1e-5)
        _require_stationary(caller, bound_objective, answer)
    except InvalidAnswerError as error:
        raise make_failure(f"solve is wrong. {error}", bound_objective.data) from None
    except CheckFailed as failure:
        # A closed form may raise ValueError if the optimum is not unique.
        if isinstance(failure.__cause__, ValueError) and not instance.is_isolated:
            return False
        raise
    except UndefinedValueError:  # the formula overflows even in high precision
        return False
    return True


def _check_saddle(caller: Caller, generator: InstanceGenerator, values: Values) -> bool:
    objective = generator.objective
    data = {symbol: values[symbol] for symbol in objective.data}
    try:
        answer = read_answer(
            caller.call_function("solve", data), {v: values[v] for v in objective.variables}
        )
        _require_stationary(
            caller, BoundObjective(objective, generator.module, data, generator.rng), answer
        )
    except (InvalidAnswerError, UndefinedValueError):
        return False
    except CheckFailed as failure:
        if isinstance(failure.__cause__, ValueError):
            return False
        raise
    return True


def _require_stationary(caller: Caller, bound_objective: BoundObjective, answer: Values) -> None:
    """The reference derivative must not exceed the effect of a relative change of 1e-8."""
    points = [
        answer,
        bound_objective.perturb_point(answer, 1e-8),
        bound_objective.perturb_point(answer, 1e-5),
    ]
    gradients = [bound_objective.evaluate_loss_and_gradient(point)[1] for point in points]
    if not all(gradients):
        return
    near, far = (
        np.abs(concatenate_parts(other) - concatenate_parts(gradients[0])).sum()
        for other in gradients[1:]
    )
    if near > far / 2 > 0:  # the gradient jumps, so the optimum is on a kink
        return
    direction = {
        v: draw_random_direction(v, np.shape(value), bound_objective.rng)
        for v, value in answer.items()
    }
    derivative = caller.reference.evaluate_derivative(answer | bound_objective.data, direction)
    if abs(derivative) > 1e-3 * far + 1e-14 * abs(bound_objective.evaluate_loss(answer)):
        reason = f"At the result of solve, a directional derivative is {derivative:.3g}, not 0."
        raise make_failure(reason, bound_objective.data)


def _is_interior(point: Values) -> bool:
    """A closed form sets the gradient to zero, so it ignores active constraints."""
    return all(compute_domain_margin(variable, value) > EDGE for variable, value in point.items())
