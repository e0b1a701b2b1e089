"""Closed forms that a vanishing gradient does not give: under constraints, or at kinks."""

from dataclasses import replace

from derive.analysis.signs import is_definite
from derive.calculus.constrained.candidate import Candidate, list_equation_lines, restore_solves
from derive.calculus.constrained.ellipsoid import solve_on_ellipsoid, solve_quotient
from derive.calculus.constrained.kkt import (
    build_gradient_steps,
    describe_multipliers,
    group_conditions,
)
from derive.calculus.constrained.lagrangian import Lagrangian, build_lagrangian, is_constrained
from derive.calculus.constrained.multipliers import solve_by_multipliers
from derive.calculus.constrained.separable import solve_by_cases
from derive.calculus.constrained.substitution import solve_by_substitution
from derive.calculus.context import Context
from derive.calculus.elimination.conditions import make_condition, make_sampling_constraints
from derive.calculus.elimination.stage import EquationStep, UnsolvedError, make_equation
from derive.calculus.stationary import derive_solution, require_known_sizes, solve_for_codegen
from derive.check import EmptyDomainError, Evidence
from derive.check.constraints import ConstrainedChecker
from derive.derivation import Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import CheckError, DeriveError, Expr, NoClosedForm, Symbol
from derive.expr.errors import ZeroDenominatorError
from derive.ops.spectral import SymmetricEigenvalues


def derive_optimum(context: Context) -> Derivation:
    """Return the closed form of any problem. Raises NoClosedForm."""
    refusal = None
    if not is_constrained(context.objective):
        try:
            return derive_solution(context)
        except NoClosedForm as error:
            refusal = error
    candidate, checker, evidence = _find_checked_candidate(context, refusal)
    lagrangian, variables = candidate.lagrangian, candidate.lagrangian.objective.variables
    results = [make_equation(variable, candidate.values[variable]) for variable in variables]
    steps = build_gradient_steps(lagrangian) if lagrangian.constraints else []
    steps = steps or list(context.gradient.steps)
    rule = "substitute" if lagrangian.constraints else "combine the cases"
    lines = [*candidate.lines, *(EquationStep(rule, each) for each in results)]
    for line in list_equation_lines(lines):
        try:
            is_result = line.equation in results
            checked = evidence if is_result else checker.check_relation(line.equation)
        except CheckError as error:
            raise CheckError(f"The step '{line.rule}' failed its check. {error}") from None
        steps.append(Step(line.rule, steps[-1].after, line.equation, checked, None, line.reason))
    multipliers = [
        make_equation(each, candidate.values[each])
        for each in lagrangian.multipliers
        if each in candidate.values
    ]
    values = tuple(candidate.values[variable] for variable in variables)
    return Derivation(
        "Closed form",
        context.objective,
        steps,
        values[0] if len(values) == 1 else values,
        [*results, *multipliers],
        list(candidate.conditions),
        [*describe_multipliers(lagrangian), candidate.argument],
    )


def find_optimum_for_codegen(
    context: Context,
) -> tuple[tuple[tuple[Symbol, Expr], ...], tuple[str, ...]]:
    """Return the values in evaluation order, and their conditions. Raises NoClosedForm."""
    require_known_sizes(context)
    refusal = None
    if not is_constrained(context.objective):
        try:
            return solve_for_codegen(context)
        except NoClosedForm as error:
            refusal = error
    candidate, _, _ = _find_checked_candidate(context, refusal)
    values = [candidate.values[each] for each in candidate.lagrangian.objective.variables]
    # Argument validation accepts a singular `positive definite` matrix, which has no inverse root.
    definite = [
        make_condition("positive definite", node.arg)
        for value in values
        for node in value.walk()
        if isinstance(node, SymmetricEigenvalues) and is_definite(node.arg)
    ]
    conditions = dict.fromkeys([*candidate.conditions, *definite])
    return tuple(zip(context.variables, values, strict=True)), tuple(conditions)


def _find_checked_candidate(
    context: Context, refusal: NoClosedForm | None
) -> tuple[Candidate, ConstrainedChecker, Evidence]:
    """`refusal` is why no stationary point solves the problem, if it is unconstrained."""
    # The rules for kinks and quotients solve for one variable, and expand definitions.
    if refusal and (len(context.variables) > 1 or context.is_deep):
        raise refusal
    try:
        lagrangian = build_lagrangian(context.objective, context)
    except DeriveError as error:
        raise refusal or NoClosedForm(*error.args) from None
    try:
        candidate = _find_candidate(lagrangian)
        values = {symbol: restore_solves(value) for symbol, value in candidate.values.items()}
        candidate = replace(candidate, values=values)
        domain = make_sampling_constraints(candidate.conditions)
        checker = ConstrainedChecker(
            candidate.lagrangian.context.objective, candidate.values, domain
        )
    except UnsolvedError as failure:
        raise refusal or _make_kkt_error(lagrangian, failure.args[0]) from None
    except (EmptyDomainError, ZeroDenominatorError):
        cause = "no data was found for which they are feasible and have a unique solution"
        raise refusal or _make_kkt_error(lagrangian, cause) from None
    except CheckError:
        raise
    except DeriveError as error:  # an intermediate formula exceeds a limit
        raise refusal or _make_kkt_error(lagrangian, f"solving them failed: {error}") from None
    if candidate.is_stationary:
        for group in group_conditions(candidate.lagrangian).values():
            for relation in group:
                checker.check_relation(relation)
    return candidate, checker, checker.check_constrained_optimality(lagrangian.objective)


def _find_candidate(lagrangian: Lagrangian) -> Candidate:
    if candidate := solve_by_cases(lagrangian):
        return candidate
    # These rules do not show that their result has a declared fact, such as `positive`.
    if not any(variable.facts for variable in lagrangian.objective.variables) and (
        candidate := solve_on_ellipsoid(lagrangian) or solve_quotient(lagrangian)
    ):
        stationarity = group_conditions(candidate.lagrangian)["stationarity"]
        lines = [EquationStep("stationarity", equation) for equation in stationarity]
        return replace(candidate, lines=[*lines, *candidate.lines])
    try:
        return solve_by_multipliers(lagrangian)
    except UnsolvedError:
        # The formula may have the required curvature on the feasible set alone.
        if candidate := solve_by_substitution(lagrangian):
            return candidate
        raise


def _make_kkt_error(lagrangian: Lagrangian, cause: str) -> NoClosedForm:
    conditions = [each for group in group_conditions(lagrangian).values() for each in group]
    return NoClosedForm(
        Phrase(
            Phrase("No closed form was found for ", join_with_and(lagrangian.objective.variables)),
            Phrase(". The KKT conditions are ", join_with_and(conditions), ", but ", cause),
            ". Use numeric.minimize(problem.compile(), start, **data), which iterates.",
        )
    )
