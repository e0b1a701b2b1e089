"""The error message for a problem without a closed form: the cause and an alternative."""

from derive.analysis.smoothness import find_kinks
from derive.calculus.context import Context
from derive.calculus.elimination.stage import (
    NoOptimumError,
    UnsolvedError,
    WrongSignError,
    make_equation,
)
from derive.calculus.elimination.system import find_linear_group
from derive.derivation import Phrase, join_with_and
from derive.expr import TWO, NoClosedForm, Power
from derive.ops.reductions import get_squared_norm_operand
from derive.simplify import estimate_cost, get_terms

_MAX_EQUATION_COST = 600  # tokens of an equation worth showing


def make_no_closed_form_error(context: Context, failure: UnsolvedError) -> NoClosedForm:
    equations = [make_equation(gradient) for gradient in context.gradients]
    shown = [
        each if estimate_cost(each.left) <= _MAX_EQUATION_COST else "a long equation"
        for each in equations
    ]
    opening = Phrase("No closed form was found for ", join_with_and(context.variables), ". ")
    reached = Phrase(
        "Setting the gradient to zero gives ", join_with_and(shown), ", but ", failure.args[0]
    )
    remedy = failure.remedy or _suggest_alternative(context, failure)
    return NoClosedForm(Phrase(opening, reached, ". Use ", remedy, "."))


def _suggest_alternative(context: Context, failure: UnsolvedError) -> str:
    formula, variables = context.formula, context.variables
    iterative_remedy = "numeric.minimize(problem.compile(), start, **data), which iterates"
    if isinstance(failure, NoOptimumError):
        other = "maximize" if context.objective.sense == "minimize" else "minimize"
        return f"`{other}` if that was meant, or add a term that bounds the formula"
    varying = [term for term in get_terms(formula) if term.expr.depends_on(variables)]
    if len(varying) == 1 and varying[0].coefficient > 0 and context.objective.sense == "minimize":
        match [power for power in varying[0].scalars if power[0].depends_on(variables)]:
            case [(norm, _)] if get_squared_norm_operand(Power(norm, TWO)) and norm in find_kinks(
                formula, variables
            ):
                return Phrase(
                    Power(norm, TWO), f", which is least at the same point, or {iterative_remedy}"
                )
    if find_kinks(formula, variables):
        return f"a subgradient or proximal method, or {iterative_remedy}"
    sides = dict(zip(variables, context.gradients, strict=True))
    linear_variables = [
        variable for variable, side in sides.items() if find_linear_group({variable: side})
    ]
    if len(variables) > 1 and linear_variables and not isinstance(failure, WrongSignError):
        return Phrase(
            iterative_remedy,
            "; or alternate, as it is linear in ",
            join_with_and(linear_variables),
            " separately",
        )
    return iterative_remedy
