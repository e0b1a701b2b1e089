"""Optimises the Lagrangian for any multipliers, then chooses them so that the result is feasible.

A feasible point that optimises the Lagrangian and satisfies complementary slackness is a global
optimum: at every feasible point the Lagrangian bounds the formula, and there it equals it.
"""

from dataclasses import replace

import sympy

from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.calculus.constrained.candidate import Candidate, simplify_value, substitute_zeros
from derive.calculus.constrained.lagrangian import Constraint, Lagrangian
from derive.calculus.elimination.conditions import (
    Condition,
    assume_conditions,
    make_condition,
    make_positivity_condition,
)
from derive.calculus.elimination.stage import (
    EquationStep,
    UnsolvedError,
    make_equation,
    substitute_values,
)
from derive.calculus.elimination.system import find_linear_group, solve_system
from derive.calculus.stationary.plan import Plan, build_plan
from derive.calculus.stationary.roots import solve_entrywise
from derive.calculus.stationary.separation import Separator
from derive.derivation import Phrase, join_with_and
from derive.expr import (
    Apply,
    Div,
    Expr,
    Mul,
    Number,
    Symbol,
    is_zero,
    make_difference,
    make_ones,
    make_zeros,
)
from derive.expr.signs import NONNEGATIVE, NONPOSITIVE, NONZERO, POSITIVE
from derive.ops.reductions import Sum
from derive.ops.special import Softmax
from derive.simplify import normalize_expression

_REQUIRED_SIGNS = {"positive": POSITIVE, "nonnegative": NONNEGATIVE, "nonzero": NONZERO}

Solved = tuple[dict[Symbol, Expr], list[EquationStep], list[Condition]]


def solve_by_multipliers(lagrangian: Lagrangian) -> Candidate:
    """Solve with the equalities, or with a sole scalar inequality. The rest must be inactive."""
    active = lagrangian.equalities
    if len(lagrangian.constraints) == 1 and lagrangian.constraints[0].relation.is_scalar:
        active = lagrangian.constraints
    inactive = [each for each in lagrangian.constraints if each not in active]
    if not active:
        raise UnsolvedError("no rule determines the multipliers of these constraints")
    plan = build_plan(replace(lagrangian, constraints=active).context)
    multipliers = [each.multiplier for each in active]
    conditions = [each for each in plan.conditions if not each.depends_on(multipliers)]
    values, lines, required = _solve_constraints(lagrangian, active, plan)
    conditions += required
    for condition in (each for each in plan.conditions if each.depends_on(multipliers)):
        conditions += _substitute_condition(condition, values, conditions)
    signs = assume_conditions(Signs(), conditions)
    for each in inactive:
        value = normalize_expression(substitute_values(each.function, values))
        if not signs.get_entry_sign(value) <= NONPOSITIVE:
            raise UnsolvedError("where ", each.relation, " is active depends on the data")
        values[each.multiplier] = make_zeros(each.multiplier.shape)
    opening = [
        EquationStep(
            "try an inactive constraint", make_equation(each.multiplier), Phrase(each.relation)
        )
        for each in inactive
    ]
    inner = [line for stage in plan.stages for line in stage.lines]
    return Candidate(
        lagrangian,
        values,
        [*opening, *inner, *lines],
        list(dict.fromkeys(conditions)),
        _describe_optimality(lagrangian, plan),
    )


def _substitute_condition(
    condition: Condition, values: dict[Symbol, Expr], known: list[Condition]
) -> list[Condition]:
    """Return what remains of `condition` on the multipliers, once their values are known."""
    if condition.subject is None or condition.kind not in _REQUIRED_SIGNS:
        raise UnsolvedError("the Lagrangian has an optimum only if ", condition)
    subject = simplify_value(substitute_values(condition.subject, values))
    signs = assume_conditions(Signs(), known)
    if signs.get_entry_sign(subject) <= _REQUIRED_SIGNS[condition.kind]:
        return []
    if condition.kind == "positive":
        return [make_positivity_condition(subject, signs)]
    return [make_condition(condition.kind, subject)]


def _solve_constraints(
    lagrangian: Lagrangian, active: tuple[Constraint, ...], plan: Plan
) -> Solved:
    signs, inner = assume_conditions(Signs(), plan.conditions), plan.solution
    # Minus the gradient of the dual function, which is concave, so each side is increasing.
    sides = {
        each.multiplier: normalize_expression(
            Mul(Number(-lagrangian.sign * each.sign), substitute_values(each.function, inner))
        )
        for each in active
    }
    if len(find_linear_group(sides)) < len(sides):
        if len(active) > 1:
            raise UnsolvedError("the constraints are not linear in ", join_with_and(list(sides)))
        if len(inner) == 1 and is_affine(active[0].function, inner):
            return _solve_by_normalization(lagrangian, active[0], inner, signs)
        return _solve_scalar_equation(active[0], sides[active[0].multiplier], plan, signs)
    stages = solve_system(sides, signs, lagrangian.context.objective.scope.names, assume=True)
    values = dict(Plan(stages, [], []).solution)
    if active[0].is_equality:
        lines = [
            EquationStep("substitute", make_equation(side), Phrase("in ", each.relation))
            for each, side in zip(active, sides.values(), strict=True)
        ]
        lines += [line for stage in stages for line in stage.lines]
    else:
        ((multiplier, root),) = values.items()
        values[multiplier] = Apply("relu", root)
        reason = "the value that makes the constraint active, or 0 if that value is negative"
        lines = [EquationStep("by cases", make_equation(multiplier, values[multiplier]), reason)]
    values |= {v: simplify_value(substitute_values(value, values)) for v, value in inner.items()}
    conditions = [each for stage in stages for each in stage.conditions]
    return values, lines, [each for each in conditions if not _is_definite_sum(each, signs)]


def _is_definite_sum(condition: Condition, signs: Signs) -> bool:
    """Return whether `condition` is 1ᵀM1 > 0 for a positive definite M."""
    match condition.subject:
        case Sum(matrix) if matrix.shape.is_matrix and matrix.shape == matrix.shape.transposed:
            return condition.kind == "positive" and signs.get_eigenvalue_sign(matrix) == POSITIVE
    return False


def _require_active(constraint: Constraint, root: Expr, signs: Signs) -> None:
    if not constraint.is_equality and signs.get_entry_sign(root) != POSITIVE:
        raise UnsolvedError("whether ", constraint.relation, " is active depends on the data")


def _solve_scalar_equation(constraint: Constraint, side: Expr, plan: Plan, signs: Signs) -> Solved:
    """Solve `side` = 0 among the multipliers for which `plan` optimises the Lagrangian."""
    multiplier = constraint.multiplier
    if not multiplier.is_scalar:
        raise UnsolvedError(constraint.relation, " is not linear in ", multiplier)
    margins = [
        each.subject
        for each in plan.conditions
        if each.subject and each.kind == "positive" and each.subject.symbols == {multiplier}
    ]
    stage = solve_entrywise(side, multiplier, signs, margins)
    _require_active(constraint, stage.value, signs)
    values = {multiplier: stage.value}
    values |= {v: simplify_value(substitute_values(x, values)) for v, x in plan.solution.items()}
    line = EquationStep("substitute", make_equation(side), Phrase("in ", constraint.relation))
    return values, [line, *stage.lines], []


def _solve_by_normalization(
    lagrangian: Lagrangian, constraint: Constraint, inner: dict[Symbol, Expr], signs: Signs
) -> Solved:
    """Solve for a multiplier that only scales the variable, as it does in c/λ and exp(a − λ)."""
    ((variable, value),), multiplier = inner.items(), constraint.multiplier
    inseparable = UnsolvedError(multiplier, " cannot be taken out of ", value)
    left, total = constraint.relation.args
    if variable in total.symbols:
        left, total = total, left
    at_zero = substitute_zeros(left, [variable])
    if not multiplier.is_scalar or variable in total.symbols or not is_zero(at_zero):
        raise inseparable
    separator = Separator(multiplier, signs)
    entry = sympy.factor_terms(sympy.expand(separator.to_scalar(value)))
    arrays = [symbol for symbol, node in separator.names.items() if not node.is_scalar]
    scale, direction = map(separator.from_scalar, entry.as_independent(*arrays, as_Add=False))
    if multiplier in direction.symbols:
        raise inseparable
    if direction.shape != variable.shape:
        direction = normalize_expression(Mul(direction, make_ones(variable.shape)))
    normalizer = simplify_value(substitute_values(left, {variable: direction}))
    side = Mul(
        Number(-lagrangian.sign * constraint.sign), make_difference(Mul(scale, normalizer), total)
    )
    conditions = [
        make_positivity_condition(each, signs)
        for each in (normalizer, total)
        if signs.get_entry_sign(each) != POSITIVE
    ]
    signs = assume_conditions(signs, conditions).assume_facts([normalizer, total])
    root = solve_entrywise(normalize_expression(side), multiplier, signs, []).value
    _require_active(constraint, root, signs)
    shares: Expr = Div(direction, normalizer)
    match direction:
        case Apply("exp", (exponent,)) if left is Sum(variable) and variable.shape.is_column:
            shares = Softmax(exponent)
    lines = [
        EquationStep(
            "substitute",
            make_equation(simplify_value(Mul(scale, normalizer)), total),
            Phrase("in ", constraint.relation),
        ),
        EquationStep("solve", make_equation(multiplier, root)),
    ]
    return {multiplier: root, variable: simplify_value(Mul(total, shares))}, lines, conditions


def _describe_optimality(lagrangian: Lagrangian, plan: Plan) -> Phrase:
    is_minimum = lagrangian.sign > 0
    optimum, bound = ("minimum", "at most") if is_minimum else ("maximum", "at least")
    cause = plan.describe_optimality(lagrangian.sign)
    name, loss = lagrangian.context.objective.loss, lagrangian.objective.loss
    return Phrase(
        Phrase(f"With these multipliers the point is the global {optimum} of ", name, ": ", cause),
        Phrase(". It is feasible, and ", name, " equals ", loss, " there"),
        Phrase(f" and is {bound} ", loss, " at every feasible point"),
        f", so it is the global {optimum} under the constraints.",
    )
