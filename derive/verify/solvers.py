"""Tests a user's solver against the optimality conditions of any formula."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from derive.check.facts import (
    is_discrete,
)
from derive.check.float_sampler import Values, find_hidden_sizes, infer_sizes
from derive.expr import DeriveError, Objective
from derive.verify.bound_objective import Descent
from derive.verify.calling import SolverCall
from derive.verify.constrained_instances import ConstrainedGenerator, ConstrainedInstance
from derive.verify.constrained_optimality import InfeasibleAnswerError, check_constrained_optimality
from derive.verify.functions import cast_labels, copy_value, format_values
from derive.verify.instances import MAX_ATTEMPTS, FixedData, InstanceGenerator
from derive.verify.optimality import (
    RESOLUTION,
    InvalidAnswerError,
    check_optimality,
    compare_with_closed_form,
    read_answer,
    split_answer,
)
from derive.verify.reference import ReferenceEvaluator
from numeric.testing import CheckFailed, Inconclusive

__tracebackhide__ = True

Instance = Descent | ConstrainedInstance


def check_solver(
    objective: Objective,
    module: ModuleType,
    solver: Callable[..., Any],
    *,
    rtol: float = 1e-4,
    examples: int = 10,
    sizes: Mapping[str, int] | None = None,
    data: FixedData | None = None,
    seed: int = 0,
) -> None:
    """Check that `solver`, given the data by name, returns an optimum: a local one suffices.

    An answer passes if it is within `rtol` of the feasible set, and as good as the points within
    `rtol` of an optimum. Data are drawn from the declarations, and only those that have an optimum
    are used. `sizes` fixes some sizes. `data` fixes some values: a mapping by name, or a function
    from a NumPy generator to one.
    """
    _check_options(objective, rtol, examples, sizes or {})
    call = SolverCall.from_solver(solver, module.DATA, objective.scope.sizes)
    generator = ConstrainedGenerator if objective.constraints else InstanceGenerator
    instances: Any = generator(
        objective, module, np.random.default_rng(seed), sizes or {}, data or {}
    )
    instances.sizes = _infer_solver_sizes(call, instances) | dict(instances.sizes)
    solvable = instances.draw_solvable(examples)
    if not solvable:
        raise Inconclusive(
            "On no data drawn from the declarations was an optimum found, so there is nothing to "
            "check the solver against. Check the sign of the formula, declare what is known of the "
            "data (such as `positive definite` or `count`), or pass data= to check_solver."
        )
    reference = ReferenceEvaluator(objective)
    _run_trials(call, solvable, reference, rtol)
    _run_trials(call, instances.cover_branches(solvable), reference, rtol)


def _run_trials(
    call: SolverCall, instances: list[Instance], reference: ReferenceEvaluator, rtol: float
) -> None:
    decided = sum(_run_trial(call, instance, reference, rtol) for instance in instances)
    if decided < len(instances) / 2:
        raise Inconclusive(
            f"Only {decided} of the solver's {len(instances)} answers could be checked. The others "
            "lie where the objective is flat, or unbounded. Pass typical values as data=."
        )


def _infer_solver_sizes(
    call: SolverCall, instances: InstanceGenerator | ConstrainedGenerator
) -> dict[str, int]:
    """Return the solver's values for sizes that neither arguments nor data fix, such as a rank."""
    objective = instances.objective
    hidden = find_hidden_sizes(objective) - set(call.sizes) - set(instances.sizes)
    for instance in instances.draw_solvable(MAX_ATTEMPTS)[-1:] if hidden else []:
        # A malformed answer is reported by its trial.
        with suppress(InvalidAnswerError, ValueError):
            parts = split_answer(_compute_answer(call, instance), objective.variables)
            inferred = infer_sizes({variable: np.asarray(part) for variable, part in parts.items()})
            return {name: inferred[name] for name in hidden if inferred.get(name)}
    return {}


def _compute_answer(call: SolverCall, instance: Instance) -> Any:
    data = instance.data
    arguments = [copy_value(cast_labels(symbol, value)) for symbol, value in data.items()]
    try:
        answer = call(arguments, infer_sizes(instance.end | data))
    except (Exception, SystemExit) as error:
        failure = _make_failure(
            f"It raised {type(error).__name__}: {error}", "returns an answer", data
        )
        raise failure.with_traceback(error.__traceback__) from error
    for (symbol, before), after in zip(data.items(), arguments, strict=True):
        if not np.array_equal(before, after):
            raise _make_failure(f"It changed the caller's {symbol.name}.", "inputs unchanged", data)
    return answer


def _run_trial(
    call: SolverCall, instance: Instance, reference: ReferenceEvaluator, rtol: float
) -> bool:
    result = _compute_answer(call, instance)
    try:
        with np.errstate(all="ignore"):
            answer = read_answer(result, instance.end)
            if isinstance(instance, ConstrainedInstance):
                return check_constrained_optimality(answer, instance, reference, rtol)
            decided = check_optimality(answer, instance, reference, rtol)
            if rtol < RESOLUTION:
                compare_with_closed_form(answer, instance, rtol)
    except InvalidAnswerError as error:
        name = "feasibility" if isinstance(error, InfeasibleAnswerError) else "optimality"
        raise _make_failure(str(error), name, instance.data) from None
    return decided


def _make_failure(reason: str, name: str, data: Values) -> CheckFailed:
    return CheckFailed(
        f'The solver fails the property "{name}".\n{reason}\nThe data:\n\n{format_values(data)}'
    )


def _check_options(
    objective: Objective, rtol: float, examples: int, sizes: Mapping[str, int]
) -> None:
    if not 0 < rtol <= 0.1:
        raise DeriveError(f"rtol must be above 0 and at most 0.1, but it is {rtol!r}.")
    if examples < 1:
        raise DeriveError(f"examples must be at least 1, but it is {examples!r}.")
    for name, length in sizes.items():
        if name not in objective.scope.sizes or length < 1:
            size_names = ", ".join(objective.scope.sizes)
            raise DeriveError(
                f"sizes takes lengths from 1 for {size_names}, not {name} = {length!r}."
            )
    if discrete := [variable.name for variable in objective.variables if is_discrete(variable)]:
        raise Inconclusive(
            f"{discrete[0]} takes integer values, so no derivative identifies an optimum."
        )
