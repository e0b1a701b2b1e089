"""Eliminates a variable by an affine equality, which leaves an unconstrained problem."""

from dataclasses import replace

from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.calculus.constrained.candidate import Candidate, simplify_value
from derive.calculus.constrained.lagrangian import Lagrangian
from derive.calculus.constrained.separable import solve_diagonal
from derive.calculus.context import Context
from derive.calculus.elimination.stage import EquationStep, make_equation, substitute_values
from derive.calculus.stationary.plan import build_plan
from derive.derivation import Phrase
from derive.expr import Relation, Symbol


def solve_by_substitution(lagrangian: Lagrangian) -> Candidate | None:
    """Return None unless the only constraint determines one of several variables."""
    variables, constraints = lagrangian.objective.variables, lagrangian.constraints
    if len(variables) < 2 or len(constraints) != 1 or not constraints[0].is_equality:
        return None
    function = constraints[0].function
    for variable in reversed(variables) if is_affine(function, variables) else ():
        if variable.facts or variable.shape != function.shape:
            continue
        root = solve_diagonal(function, variable, Signs())
        if root and 0 not in Signs().get_entry_sign(root[1]):
            return _solve_reduced(lagrangian, make_equation(variable, root[0]))
    return None


def _solve_reduced(lagrangian: Lagrangian, equation: Relation) -> Candidate | None:
    objective, (multiplier,), (variable, value) = (
        lagrangian.objective,
        lagrangian.multipliers,
        equation.args,
    )
    assert isinstance(variable, Symbol)
    formula = substitute_values(objective.formula, {variable: value})
    others = tuple(each for each in objective.variables if each is not variable)
    plan = build_plan(
        Context(replace(lagrangian.context.objective, formula=formula, variables=others))
    )
    values = {**plan.solution, variable: simplify_value(substitute_values(value, plan.solution))}
    gradient = lagrangian.context.gradients[objective.variables.index(variable)]
    if not (root := solve_diagonal(gradient, multiplier, Signs())):
        return None
    values[multiplier] = simplify_value(substitute_values(root[0], values))
    reason = Phrase("which leaves ", formula)
    lines = [
        EquationStep("solve the constraint", equation, reason),
        *(line for stage in plan.stages for line in stage.lines),
    ]
    argument = Phrase(
        Phrase("On the feasible set ", objective.loss, " is ", formula, ". This is its global "),
        "minimum: " if lagrangian.sign > 0 else "maximum: ",
        Phrase(plan.describe_optimality(lagrangian.sign), "."),
    )
    return Candidate(lagrangian, values, lines, list(plan.conditions), argument)
