"""Closed forms: the solution of ∇J = 0, with what it assumes and why it is the optimum."""

from contextlib import suppress

from derive.analysis.signs import Signs
from derive.calculus.context import Context
from derive.calculus.convexity.certificate import Certificate, find_certificate
from derive.calculus.convexity.steps import (
    build_certificate_steps,
    get_curvature_name,
    get_curvature_sign,
)
from derive.calculus.elimination.conditions import (
    assume_conditions,
    make_conditional_checker,
    make_sampling_constraints,
)
from derive.calculus.elimination.stage import UnsolvedError, make_equation
from derive.calculus.stationary.diagnostics import make_no_closed_form_error
from derive.calculus.stationary.plan import Plan, build_plan
from derive.check import EmptyDomainError, Evidence
from derive.check.solutions import SolutionChecker
from derive.derivation import Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    CheckError,
    Expr,
    Gradient,
    Neg,
    NoClosedForm,
    Optimum,
    Symbol,
    System,
)

_MAX_STEPS = 20


def derive_solution(context: Context, proof: bool = True) -> Derivation:
    """Raises NoClosedForm. Without `proof`, only the equations' lines are shown."""
    plan, checker = _build_checked_plan(context)
    steps, notes = _build_equation_steps(plan, checker), list[str]()
    if not proof:
        checker.check_optimality(strict=plan.has_definite_hessian)
    else:
        last, notes = _prove_optimality(context, plan, checker)
        steps = [
            *_build_gradient_steps(context, _MAX_STEPS - len(steps) - len(last)),
            *steps,
            *last,
        ]
    values = tuple(plan.solution[variable] for variable in context.variables)
    conclusions: list[Expr] = [make_equation(variable, value) for variable, value in plan.in_order]
    result = values[0] if len(values) == 1 else values
    assumptions = list[str](plan.conditions)
    return Derivation(
        "Closed form", context.objective, steps, result, conclusions, assumptions, notes
    )


def require_known_sizes(context: Context) -> None:
    """Raise NoClosedForm unless the shapes of the data determine those of the variables."""
    known = {axis for symbol in context.objective.data for axis in symbol.axes}
    for variable in context.variables:
        if any(isinstance(axis, str) and axis not in known for axis in variable.axes):
            raise NoClosedForm(f"No argument of `solve` would tell the size of {variable}.")


def solve_for_codegen(context: Context) -> tuple[tuple[tuple[Symbol, Expr], ...], tuple[str, ...]]:
    """Return the values in evaluation order, and their conditions. Raises NoClosedForm."""
    require_known_sizes(context)
    plan, checker = _build_checked_plan(context)
    for gradient in context.gradients:
        checker.check_equation(make_equation(gradient))
    checker.check_optimality(strict=plan.has_definite_hessian)
    return tuple(plan.in_order), tuple(plan.conditions)


def build_exact_solution_checks(context: Context) -> list[tuple[str, Evidence | None]]:
    """Check that each gradient is exactly zero at the closed form, if there is one."""
    try:
        _, checker = _build_checked_plan(context)
    except NoClosedForm:
        return []
    pairs = zip(context.variables, context.gradients, strict=True)
    return [
        (f"solution for {variable}", checker.check_exactly_zero(side)) for variable, side in pairs
    ]


def _build_checked_plan(context: Context) -> tuple[Plan, SolutionChecker]:
    if context.is_deep:
        raise NoClosedForm("The definitions are nested too deeply to search for a closed form.")
    try:
        plan = build_plan(context)
    except UnsolvedError as failure:
        raise make_no_closed_form_error(context, failure) from None
    constraints = make_sampling_constraints(plan.conditions)
    try:
        return plan, SolutionChecker(context.objective, plan.solution, constraints)
    except EmptyDomainError:
        impossible = UnsolvedError(
            "its formula needs that ",
            join_with_and(list(plan.conditions) or ["it is defined"]),
            ", which no data was found to meet: the optimum is not unique, or is never reached",
            remedy="a penalty such as lambda*norm(...)^2, which makes it unique",
        )
        raise make_no_closed_form_error(context, impossible) from None


def _build_equation_steps(plan: Plan, checker: SolutionChecker) -> list[Step]:
    steps: list[Step] = []
    for stage in plan.stages:
        before = None
        for line in stage.lines:
            if line.equation is not before:
                try:
                    evidence = checker.check_equation(line.equation)
                except CheckError as error:
                    raise CheckError(f"The step '{line.rule}' failed its check. {error}") from None
                start = before or Gradient(checker.objective.loss, stage.variable)
                steps.append(Step(line.rule, start, line.equation, evidence, None, line.reason))
                before = line.equation
    return steps


def _build_gradient_steps(context: Context, max_step_count: int) -> list[Step]:
    """Return the gradient's steps, or one per variable if they exceed `max_step_count`."""
    steps = context.gradient.steps
    if len(steps) <= max_step_count:
        return list(steps)
    lines = []
    for variable, gradient in zip(context.variables, context.gradients, strict=True):
        subject = Gradient(context.objective.loss, variable)
        evidence = context.checker.check_equal(subject, gradient)
        lines.append(Step("differentiate", subject, gradient, evidence, subject))
    return lines


def _prove_optimality(
    context: Context, plan: Plan, checker: SolutionChecker
) -> tuple[list[Step], list[str]]:
    """Return the steps and notes which show that the stationary point is the optimum."""
    loss, sign = context.objective.loss, get_curvature_sign(context.objective)
    optimum = "minimum" if sign > 0 else "maximum"
    argument = plan.describe_optimality(sign)
    note = Phrase(f"This is the global {optimum} of ", loss, ": ", argument, ".")
    evidence = checker.check_optimality(strict=plan.has_definite_hessian)
    if certificate := find_certificate(context, sign, assume_conditions(Signs(), plan.conditions)):
        # The solution's own sample met the assumptions, but smaller sizes may not.
        with suppress(EmptyDomainError):
            conditional_checker = make_conditional_checker(context, plan.conditions)
            steps = build_certificate_steps(context, conditional_checker, certificate, sign)
            return steps, [_describe_certificate(context, plan, certificate)]
    kind = "argmin" if sign > 0 else "argmax"
    claims = [
        make_equation(variable, Optimum(kind, loss, variable)) for variable in context.variables
    ]
    claim = System(*claims) if len(claims) > 1 else claims[0]
    step = Step("no other point is better", loss, claim, evidence)
    even = [Phrase(loss, " is even in ", v, ", so ", Neg(v), " is as good.") for v in plan.mirrored]
    return [step], [note, *even]


def _describe_certificate(context: Context, plan: Plan, certificate: Certificate) -> Phrase:
    sign, is_strict = get_curvature_sign(context.objective), certificate.strict_if == []
    optimum, side = ("minimum", "positive") if sign > 0 else ("maximum", "negative")
    cause = ""
    if not certificate.composed:
        is_assumed = any(not claim.is_about_rank for claim in plan.conditions)
        subject = "Under the assumptions the Hessian" if is_assumed else "The Hessian"
        cause = f"{subject} is {side} {'definite' if is_strict else 'semidefinite'}, so "
    # Otherwise the formula may be constant for some data, as a·(x − 1)⁴ is for a = 0.
    is_unique = is_strict or plan.has_definite_hessian
    claim = "its only stationary point is the" if is_unique else "this stationary point is a"
    ending = f" is {get_curvature_name(sign)}, and {claim} global {optimum}."
    return Phrase(cause, context.objective.loss, ending)
