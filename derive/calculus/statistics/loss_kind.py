"""The statistical meaning of a loss, which determines the standard errors of its optimum."""

from derive.analysis.smoothness import find_nondifferentiable_nodes
from derive.expr import TWO, Expr, Formulas, Mul, Power, Symbol, Transpose, expand_definitions
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.simplify import Term, get_entrywise_powers, get_terms, normalize_expression


def classify_loss(formulas: Formulas) -> str:
    """Return the value of a module's `LOSS_KIND`, or "" if the loss has no such meaning."""
    objective = formulas.objective
    variables = objective.variables
    if objective.constraints:
        return "constrained"
    if objective.model:
        if list(find_nondifferentiable_nodes(formulas.loss, variables)):
            return "nonsmooth model"
        has_prior = any(law.subject.depends_on(variables) for law in objective.model.distributions)
        return "negative log-posterior" if has_prior else "negative log-likelihood"
    loss = normalize_expression(expand_definitions(formulas.loss))
    terms = [term for term in get_terms(loss) if term.expr.depends_on(variables)]
    if len(terms) == 1:
        return _classify_term(terms[0], variables)
    arrays = [each for each in objective.data if not each.is_scalar]
    uses_data = {term.expr.depends_on(arrays) for term in terms}
    return "penalized" if uses_data == {True, False} else ""


def _classify_term(term: Term, variables: tuple[Symbol, ...]) -> str:
    varying = [power for power in term.scalars if Power(*power).depends_on(variables)]
    if len(varying) != 1:
        return ""
    base, exponent = varying[0]
    if get_squared_norm_operand(Power(base, exponent)) is not None:
        return "sum of squares"
    part: Expr = Term(scalars=tuple(varying)).expr
    match part:
        case Mul((Transpose(left), right)) if left is right:
            return "sum of squares"
        case Sum(array):
            powers = get_entrywise_powers(array)
            exponents = [power[1] for power in powers if Power(*power).depends_on(variables)]
            if all(each is TWO for each in exponents):
                return (
                    "sum of squares" if len(exponents) == len(powers) else "weighted sum of squares"
                )
    return ""
