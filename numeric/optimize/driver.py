"""Minimise, or maximise, the loss of any generated module."""

from __future__ import annotations

import keyword
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from numeric import inputs
from numeric.errors import ConvergenceWarning, emit_warning
from numeric.inference.nonlinear import attach_covariance
from numeric.optimize import methods
from numeric.optimize.cholesky_parameterization import FactoredModule, find_singular_variables
from numeric.optimize.constrained import has_general_constraints, minimize_constrained
from numeric.optimize.method_selection import select_structured_method
from numeric.optimize.objective import Objective, Point
from numeric.optimize.optimality import STALLED_MESSAGE, describe_divergence, diagnose_termination
from numeric.progress import track_progress
from numeric.result import Fit

_OPTIONS = {"method": None, "rate": None, "max_steps": 10_000, "tolerance": 1e-10, "path": False}


@np.errstate(all="ignore")  # trial points may lie outside the domain
def minimize(k: Any, /, start: Any, **data: Any) -> Fit:
    """Find a local optimum of a generated module's loss: a maximum, if its problem says so.

    A fact declared on a variable, or implied by a model, is a constraint. With `subject to` or a
    `simplex` variable the method is SciPy's, and an infeasible problem raises ValueError.

    Args:
        k: A module from `derive code` or `Problem.compile`.
        start: The variable's initial value, or a tuple for several variables. An infeasible
            value is moved into the feasible set.
        **data: The module's data by name, and any of these options that is not one of its names:
            method: By default it is selected from the structure that the module states.
                "newton" is Newton's method with a line search; "descent" or "ascent" follows
                the gradient, according to the problem's sense.
            rate: A fixed learning rate for descent or ascent, instead of the line search.
            max_steps: By default 10,000.
            tolerance: Stop when the estimated distance to the optimum, relative to its size,
                is below this; by default 1e-10.
            path: Whether to keep every iterate, flattened, in `Fit.path`.
    """
    if not all(hasattr(k, name) for name in ("VARIABLES", "DATA", "SENSE", "loss_and_gradient")):
        raise ValueError("k must be a generated module, such as Problem(...).compile() returns")
    data = {name + "_" * keyword.iskeyword(name): value for name, value in data.items()}
    given = {name: data.pop(name) for name in _OPTIONS if name in data and name not in k.DATA}
    options: dict[str, Any] = _OPTIONS | given
    rate = None if options["rate"] is None else inputs.read_number("rate", options["rate"])
    max_steps = inputs.read_count("max_steps", options["max_steps"])
    tolerance = inputs.read_number("tolerance", options["tolerance"], allow_zero=True)
    if has_general_constraints(k):
        options |= {"max_steps": max_steps, "tolerance": tolerance}
        return minimize_constrained(k, start, data, options)
    method = _select_method(options["method"], k.SENSE, rate)

    objective = Objective(k, start, data)
    iterate = (
        partial(methods.iterate_newton, tolerance=tolerance)
        if method == "newton"
        else partial(methods.iterate_steepest_descent, tolerance=tolerance, rate=rate)
    )
    method_name = "Newton's method" if method == "newton" else f"gradient {method}"
    is_automatic = options["method"] is None and rate is None
    if is_automatic and (structured := select_structured_method(objective)):
        method_name = structured.name
        iterate = partial(structured.iterate_points, tolerance=tolerance)
    iteration = _find_optimum(objective, iterate, may_restart=rate is None)
    point = objective.start
    history, iterates = [point.loss], [point.x]
    for step_count in track_progress(range(max_steps + 1), "Minimising"):
        try:
            next_point = next(iteration)
        except StopIteration as termination:
            failure_reason = termination.value
            break
        if step_count == max_steps:
            failure_reason = _describe_step_limit(objective, point, max_steps)
            break
        point = next_point
        history.append(point.loss)
        if options["path"]:
            iterates.append(point.x)
    if rate is not None and failure_reason and point.loss > history[0]:
        raise methods.make_divergence_error(objective, rate)
    if failure_reason:
        emit_warning(f"minimize did not converge: {failure_reason}", ConvergenceWarning)
    fit = Fit(
        objective.unpack_variables(point.x.copy()),
        converged=failure_reason is None,
        history=objective.sign * np.array(history),
        rank=None,
        method=method_name,
        names=objective.names,
        rate=rate,
        path=np.array(iterates) if options["path"] else None,
    )
    return attach_covariance(fit, k, dict(zip(k.DATA, objective.data, strict=True)))


def _find_optimum(
    objective: Objective, iterate: Callable[..., methods.Iteration], may_restart: bool
) -> Generator[Point, None, str | None]:
    """Yield the iterates, and return the failure reason, or None at a local optimum."""
    point, may_factor = objective.start, True
    while True:
        termination = yield from iterate(objective, point)
        names = (
            []
            if termination.is_stationary
            else find_singular_variables(objective, termination.point.x)
        )
        is_blocked = names or not (may_restart or termination.is_stationary)
        if is_blocked and may_factor and objective.constraints.definite:
            may_factor = False
            point = yield from _iterate_on_factors(objective, termination.point)
            if not (names := find_singular_variables(objective, point.x)):
                continue
        if names:
            return (
                f"the loss keeps improving as {', '.join(names)} approaches a singular matrix, "
                "which is not positive definite"
            )
        outcome = diagnose_termination(objective, termination)
        if not isinstance(outcome, Point):
            return outcome
        if not may_restart:  # a fixed rate means the textbook iteration and no other step
            return STALLED_MESSAGE
        yield (point := outcome)


def _iterate_on_factors(objective: Objective, point: Point) -> Generator[Point, None, Point]:
    """Continue by Newton's method from where the boundary of the definite cone blocked a step."""
    module = FactoredModule(objective, point)
    iterate = partial(methods.iterate_newton, tolerance=1e-10)
    for factored in _find_optimum(module.make_objective(), iterate, may_restart=True):
        if factored.loss < point.loss:
            yield (point := module.evaluate_original(factored.x))
    return point


def _describe_step_limit(objective: Objective, point: Point, max_steps: int) -> str:
    """More steps do not help if a coefficient diverges, which a few Newton steps reveal."""
    points = deque(
        islice(methods.iterate_newton(objective, point, 1e-10), min(max_steps // 10, 50)), 1
    )
    reason = describe_divergence(objective, points[0] if points else point)
    return reason or f"it used all {max_steps} steps; raise max_steps, or scale the data"


def _select_method(method: str | None, sense: str, rate: float | None) -> str:
    gradient_method = "ascent" if sense == "maximize" else "descent"
    method = method or ("newton" if rate is None else gradient_method)
    inputs.check_choice(
        f"method, for a problem that says {sense},", method, ("newton", gradient_method)
    )
    if method == "newton" and rate is not None:
        raise ValueError(
            f"rate is for method={gradient_method!r}; Newton's method uses a line search"
        )
    return method
