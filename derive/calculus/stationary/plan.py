"""From the gradient to a solution, one variable or linear group at a time.

Each stage minimises over its variables for any value of the later ones. The nested minimum is
the global minimum, whether or not the formula is jointly convex.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from derive.analysis.domain import collect_restrictions, infer_domain_signs
from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_kinks
from derive.calculus.context import Context
from derive.calculus.convexity.certificate import find_nonconvex_restriction, find_nonsmooth_roots
from derive.calculus.convexity.quadratic import make_equation_sides
from derive.calculus.convexity.steps import get_curvature_name, get_curvature_sign
from derive.calculus.elimination.conditions import (
    Condition,
    assume_conditions,
    list_undeclared_facts,
    minimize_assumptions,
)
from derive.calculus.elimination.means import simplify_estimate
from derive.calculus.elimination.stage import (
    EquationStep,
    Stage,
    UnsolvedError,
    WrongSignError,
    make_equation,
    substitute_values,
)
from derive.calculus.elimination.system import find_coupled_scalars, find_linear_group, solve_system
from derive.calculus.stationary.bounds import collect_domain_conditions, collect_margins
from derive.calculus.stationary.inverse import solve_for_definite
from derive.calculus.stationary.roots import solve_entrywise
from derive.derivation import Phrase, join_with_and
from derive.expr import Add, Expr, Mul, Neg, Ones, Symbol
from derive.expr.errors import ZeroDenominatorError
from derive.expr.signs import ANY
from derive.ops.reductions import RowSum
from derive.simplify import are_equivalent, estimate_cost

_MAX_SIMPLIFY_COST = 80


@dataclass(frozen=True)
class Plan:
    stages: list[Stage]
    conditions: list[Condition]
    mirrored: list[Symbol]  # the formula is even in these, and the positive value was taken

    @property
    def has_definite_hessian(self) -> bool:
        """Whether it is definite at the solution. A root may be multiple, as in (x − a)⁴."""
        return not any(stage.is_root for stage in self.stages)

    @property
    def in_order(self) -> list[tuple[Symbol, Expr]]:
        """The variables and their values, in topological order."""
        pending, ordered = {stage.variable: stage.value for stage in self.stages}, []
        while pending:
            ready = next(name for name, value in pending.items() if not value.depends_on(pending))
            ordered.append((ready, pending.pop(ready)))
        return ordered

    @cached_property
    def solution(self) -> dict[Symbol, Expr]:
        """The value of each variable in terms of the data alone."""
        values: dict[Symbol, Expr] = {}
        for variable, value in self.in_order:
            combined = substitute_values(value, values)
            is_short = combined is not value and estimate_cost(combined) <= _MAX_SIMPLIFY_COST
            values[variable] = (
                min(simplify_estimate(combined), combined, key=estimate_cost)
                if is_short
                else combined
            )
        return values

    def describe_optimality(self, sign: int) -> Phrase:
        """Return why the solution is the minimum (`sign` 1) or the maximum (`sign` -1)."""
        words = {"convex": get_curvature_name(sign), "rises": "rises" if sign > 0 else "falls"}
        return join_with_and(
            [_format_phrase(stage.argument, words) for stage in self.stages if stage.argument]
        )


def _format_phrase(argument: str, words: dict[str, str]) -> Phrase:
    parts = Phrase(argument).parts
    return Phrase(*(part.format(**words) if isinstance(part, str) else part for part in parts))


def build_plan(context: Context) -> Plan:
    """Return the plan with the fewest assumptions. Raises UnsolvedError."""
    formula, variables = context.formula, context.variables
    _require_smooth(formula, variables)
    try:
        return _plan_with_signs(context, [])
    except UnsolvedError:
        even = [v for v in variables if _is_even(formula, v) and Signs().get_entry_sign(v) == ANY]
        if not even:
            raise
    return _plan_with_signs(context, even)


def _require_smooth(formula: Expr, variables: tuple[Symbol, ...]) -> None:
    for variable in variables:
        if variable.facts & {"binary", "sign", "count"}:
            raise UnsolvedError(variable, " takes only integer values, so no gradient need vanish")
        if "simplex" in variable.facts:
            raise UnsolvedError(variable, " must sum to 1, so its optimum need not be stationary")
    if kinks := find_kinks(formula, variables):
        raise UnsolvedError(kinks[0], " has a kink, where an optimum can lie without solving it")


def _is_even(formula: Expr, variable: Symbol) -> bool:
    return variable.is_scalar and are_equivalent(
        formula, substitute_values(formula, {variable: Neg(variable)})
    )


def _plan_with_signs(context: Context, even: list[Symbol]) -> Plan:
    base, failures = Signs().assume_facts(even), list[UnsolvedError]()

    def try_plan(signs: Signs, assume: bool = False) -> list[Stage] | None:
        try:
            return _build_stages(context, signs, assume)
        except WrongSignError as failure:
            failures.append(failure)
            return None
        except ZeroDenominatorError:
            raise UnsolvedError("its stationary point makes a denominator zero") from None

    used = [symbol for symbol in context.objective.data if symbol in context.formula.symbols]
    found = minimize_assumptions(list_undeclared_facts(used, base), base, try_plan)
    stages, facts = found or (try_plan(base, assume=True), [])
    if stages is None:
        raise failures[0]
    # "I + λL is definite" is weaker than "L is definite", which is false for a Laplacian.
    # Likewise, positive column sums are weaker than positive entries.
    on_entries = [fact for fact in facts if not (fact.subject and fact.subject.shape.is_matrix)]
    weaker = (
        try_plan(assume_conditions(base, on_entries), assume=True) if on_entries != facts else None
    )
    if weaker and _is_weaker(weaker, stages):
        stages, facts = weaker, on_entries
    required = [*facts, *(requirement for stage in stages for requirement in stage.conditions)]
    return Plan(stages, list(dict.fromkeys(required)), even)


def _is_weaker(stages: list[Stage], others: list[Stage]) -> bool:
    """Return whether `stages` equal `others` in value and assume only the sign of a sum."""
    if [stage.value for stage in stages] != [stage.value for stage in others]:
        return False
    return any(_is_sum(requirement.subject) for stage in stages for requirement in stage.conditions)


def _is_sum(expr: Expr | None) -> bool:
    return isinstance(expr, Add | RowSum) or (
        isinstance(expr, Mul) and isinstance(expr.args[-1], Ones)
    )


def _build_stages(context: Context, declared: Signs, assume: bool) -> list[Stage]:
    objective, formula = context.objective, context.formula
    gradients = make_equation_sides(context, 1)
    sides = make_equation_sides(context, get_curvature_sign(objective))
    signs, stages, original = infer_domain_signs(formula, declared), list[Stage](), dict(sides)
    while sides:
        found = _find_next_stages(formula, sides, signs, declared, objective.scope.names, assume)
        for stage in found:
            initial_steps = _build_initial_steps(stage.variable, gradients[stage.variable], context)
            substituted = sides.pop(stage.variable)
            if substituted is not original[stage.variable]:
                initial_steps.append(EquationStep("substitute", make_equation(substituted)))
            known = assume_conditions(declared, stage.conditions)
            required = [*stage.conditions, *collect_domain_conditions(formula, stage, known)]
            stages.append(replace(stage, lines=[*initial_steps, *stage.lines], conditions=required))
        _eliminate_solved(stages[-len(found) :], sides)
    _require_one_region(formula, context.variables, declared)
    return stages


def _build_initial_steps(variable: Symbol, gradient: Expr, context: Context) -> list[EquationStep]:
    optimum = "minimum" if context.objective.sense == "minimize" else "maximum"
    reason = Phrase("in ", variable) if len(context.variables) > 1 else ""
    return [EquationStep(f"a {optimum} is stationary", make_equation(gradient), reason)]


def _find_next_stages(
    formula: Expr,
    sides: dict[Symbol, Expr],
    signs: Signs,
    declared: Signs,
    used_names: frozenset[str],
    assume: bool,
) -> list[Stage]:
    if group := find_linear_group(sides):
        system = {each: sides[each] for each in group}
        if len(group) > 1 and (
            others := find_coupled_scalars(system, [v for v in sides if v not in group])
        ):
            raise UnsolvedError("it is not linear in ", join_with_and(others))
        return solve_system(system, signs, used_names, assume)
    failures = []
    for variable, side in sides.items():
        try:
            if "positive definite" in variable.facts:
                return [solve_for_definite(side, variable, signs, used_names)]
            if _is_square(variable) and _has_determinant_restriction(formula, variable):
                raise UnsolvedError(
                    "among all invertible matrices its stationary point need not be the optimum",
                    remedy=f"the declaration `{variable.name}: n x n positive definite`, if it is",
                )
            return [
                solve_entrywise(side, variable, signs, collect_margins(formula, variable, declared))
            ]
        except UnsolvedError as failure:
            failures.append(failure)
    raise failures[0]


def _has_determinant_restriction(formula: Expr, variable: Symbol) -> bool:
    return any(
        each.kind == "positive definite" and each.subject is variable and each.node.is_scalar
        for each in collect_restrictions(formula, [variable])
    )


def _is_square(variable: Symbol) -> bool:
    return variable.shape.is_matrix and variable.shape == variable.shape.transposed


def _eliminate_solved(found: list[Stage], sides: dict[Symbol, Expr]) -> None:
    """Substitute the values of `found` into `sides`, unless all are constant."""
    for stage in found:
        for requirement in stage.conditions:
            if requirement.depends_on(sides):
                raise UnsolvedError(
                    stage.variable, " is determined only for some ", join_with_and(list(sides))
                )
    if any(stage.value.depends_on(sides) for stage in found):
        for stage in found:
            for variable, side in sides.items():
                sides[variable] = substitute_values(side, {stage.variable: stage.value})


def _require_one_region(formula: Expr, variables: tuple[Symbol, ...], signs: Signs) -> None:
    """The argument needs a smooth formula on one convex region for each variable."""
    if roots := find_nonsmooth_roots(formula, variables, infer_domain_signs(formula, signs)):
        raise WrongSignError(roots[0], " has a kink, where an optimum can lie without solving it")
    requirement = find_nonconvex_restriction(formula, variables, signs)
    for each in collect_restrictions(formula, variables):
        if len(each.subject.symbols.intersection(variables)) > 1 and not each.is_strictly_satisfied(
            signs
        ):
            requirement = requirement or each
    if requirement:
        raise WrongSignError(
            requirement.node,
            " may split the domain, so a stationary point need not be the optimum",
            remedy="a declaration such as `positive`, if one is true",
        )
