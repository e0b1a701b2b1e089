"""The posterior: exact if its logarithm matches a family's, or else the Laplace approximation."""

from typing import Any

import sympy

from derive.calculus.assumptions import collect_assumptions
from derive.calculus.context import Context
from derive.calculus.likelihood.constraints import collect_constraints
from derive.calculus.simplify import simplify_result
from derive.calculus.statistics.expectation import get_model
from derive.calculus.statistics.fisher import require_smooth_density
from derive.calculus.statistics.rational import convert_from_rational, convert_to_rational
from derive.check.densities import build_joint_log_density, check_density
from derive.derivation import Phrase, Step, join_with_and
from derive.distributions import DISTRIBUTIONS
from derive.distributions.distribution import DEVIATION, SUBJECT
from derive.documents import Derivation
from derive.expr import (
    DeriveError,
    Distributed,
    Div,
    Expr,
    Gradient,
    Mul,
    Neg,
    Number,
    Optimum,
    Relation,
    Symbol,
    expand_definitions,
    make_fresh_name,
    make_zeros,
)
from derive.ops.linalg import Inverse
from derive.simplify import expand_products, normalize_expression

# The families whose log-density has a derivative that is rational in the draw, by support.
_FAMILIES = {
    (): "Normal",
    ("positive",): "Gamma",
    ("nonnegative",): "Gamma",
    ("probability",): "Beta",
}


def derive_posterior(context: Context) -> Derivation:
    model = get_model(context.objective, "posterior")
    for variable in context.variables:
        if not any(law.subject.depends_on([variable]) for law in model.distributions):
            raise DeriveError(
                f"A posterior needs a prior on {variable}. Add one to the model, such as "
                f"`{variable} ~ Normal(0, 100)`."
            )
    require_smooth_density(context, "posterior")
    if len(context.variables) == 1 and (match := _match_family(context)):
        return _build_conjugate_posterior(context, *match)
    return _build_laplace_approximation(context)


def _match_family(context: Context) -> tuple[Distributed, list[Step]] | None:
    """Return the law whose log-density has the gradient of the log-posterior, if there is one."""
    (variable,), (gradient,) = context.variables, context.gradients
    facts = collect_constraints(context.objective).get(variable, ())
    if facts not in _FAMILIES:
        return None
    gradient = normalize_expression(expand_definitions(gradient))
    if law := _match_entrywise(_FAMILIES[facts], variable, Neg(gradient)):
        return law, context.gradient.steps
    if facts or not variable.shape.is_column:
        return None
    precision = normalize_expression(expand_definitions(context.hessian.result))
    if precision.depends_on([variable]):
        return None
    shift = normalize_expression(Neg(gradient.replace({variable: make_zeros(variable.shape)})))
    covariance = Inverse(precision)
    parameters = (simplify_result(each, []) for each in (Mul(covariance, shift), covariance))
    law = Distributed("MultivariateNormal", variable, *parameters)
    return law, context.gradient.steps + context.hessian.steps


def _match_entrywise(family: str, variable: Symbol, score: Expr) -> Distributed | None:
    """Solve for the parameters at which the family's score has the coefficients of `score`."""
    from sympy import stats  # slow to import, and only a model needs it

    atoms: dict[Expr, Any] = {variable: SUBJECT}
    given = convert_to_rational(expand_products(score, [variable]), atoms)
    if any(atom.depends_on([variable]) for atom in atoms if atom is not variable):
        return None
    distribution = DISTRIBUTIONS[family]
    unknowns = distribution.placeholders
    density = distribution.build_density(stats, *unknowns)
    density = density.subs(DEVIATION, SUBJECT - unknowns[0])
    expected = sympy.expand_log(sympy.log(density), force=True).diff(SUBJECT)
    equations = sympy.Poly(sympy.numer(sympy.together(expected - given)), SUBJECT).coeffs()
    solutions = sympy.solve(equations, unknowns, dict=True, check=False)
    solutions = [each for each in solutions if len(each) == len(unknowns)]
    if len(solutions) != 1 or any(sympy.cancel(each.subs(solutions[0])) != 0 for each in equations):
        return None
    parameters = (convert_from_rational(solutions[0][each], atoms) for each in unknowns)
    return Distributed(family, variable, *(simplify_result(each, []) for each in parameters))


def _build_conjugate_posterior(context: Context, law: Distributed, steps: list[Step]) -> Derivation:
    (variable,), (gradient,) = context.variables, context.gradients
    reference = Gradient(build_joint_log_density([law]), variable)
    evidence = check_density(context.checker, reference, Neg(gradient))
    reason = Phrase("this negative log-density has the same gradient as ", context.objective.loss)
    step = Step("match coefficients", gradient, law, evidence, None, reason)
    note = Phrase(
        "This is the exact distribution of ",
        variable,
        " given the data: two densities on one set are equal if their logarithms have the same "
        "gradient.",
    )
    assumptions = collect_assumptions(context.formula, law.parameters)
    return Derivation(
        "Posterior", context.objective, [*steps, step], law, [law], assumptions, [note]
    )


def _build_laplace_approximation(context: Context) -> Derivation:
    """With several variables or a matrix, the result is the precision, structured as a Hessian."""
    hessian, loss, variables = context.hessian, context.objective.loss, context.variables
    modes = {
        each: each.replace_fields(
            name=make_fresh_name(context.scope.names, f"{each.name}_hat"), origin=None
        )
        for each in variables
    }

    def evaluate_at_mode(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(evaluate_at_mode, value))
        return expand_definitions(value).replace(modes)

    result = evaluate_at_mode(hessian.result)
    conclusions = hessian.conclusions
    if len(variables) == 1 and context.has_hessian_matrix:
        (variable,) = variables
        family = "Normal" if variable.is_scalar else "MultivariateNormal"
        covariance = Div(Number(1), result) if variable.is_scalar else Inverse(result)
        result = Distributed(family, variable, modes[variable], covariance)
        conclusions = [result, Relation("=", modes[variable], Optimum("argmin", loss, variable))]
    note = Phrase(
        "The posterior was not matched to a known family. This is its Laplace approximation: the "
        "normal distribution whose mean is the mode ",
        join_with_and(list(modes.values())),
        ", which minimises ",
        loss,
        ", and whose covariance is the inverse of the Hessian there.",
    )
    assumptions = [
        *hessian.assumptions,
        "the mode is in the interior of the domain, with a positive definite Hessian",
    ]
    return Derivation(
        "Laplace approximation of the posterior",
        context.objective,
        context.gradient.steps + hessian.steps,
        result,
        conclusions,
        assumptions,
        [note, *hessian.notes],
    )
