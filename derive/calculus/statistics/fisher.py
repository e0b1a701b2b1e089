"""The Fisher information: the expected Hessian of the negative log-likelihood."""

from dataclasses import replace

from derive.analysis.smoothness import find_nondifferentiable_nodes
from derive.calculus.assumptions import collect_assumptions
from derive.calculus.context import Context
from derive.calculus.gradient import unwrap_single
from derive.calculus.likelihood import build_likelihood_objective
from derive.calculus.statistics.expectation import (
    build_expectation_steps,
    get_data_laws,
    get_model,
    make_call,
)
from derive.derivation import Phrase
from derive.documents import Derivation
from derive.expr import DeriveError, Expr, Hessian, Relation
from derive.simplify import shorten_expression, transpose_expression


def require_smooth_density(context: Context, quantity: str) -> None:
    if kinked := list(find_nondifferentiable_nodes(context.formula, context.variables)):
        raise DeriveError(
            f"The {quantity} is derived from the Hessian, which needs a smooth log-density, but "
            f"{kinked[0]} has a kink."
        )


def derive_fisher_information(context: Context) -> Derivation:
    """The result has the structure of the Hessian's."""
    model = get_model(context.objective, "Fisher information")
    laws, variables = get_data_laws(model), context.variables
    if not any(law.depends_on(variables) for law in laws):
        raise DeriveError("The model has no data whose distribution depends on the variables.")
    notes: list[str] = [
        Phrase(
            "The Fisher information is the expected Hessian of the negative log-likelihood ",
            context.objective.loss,
            ". Its inverse is the Cramér–Rao bound on the covariance of an unbiased estimator.",
        )
    ]
    if len(laws) < len(model.distributions):
        context = Context(build_likelihood_objective(replace(model, distributions=tuple(laws))))
        notes.append("The prior is not part of the likelihood, so it is omitted.")
    require_smooth_density(context, "Fisher information")
    hessian = context.hessian
    steps, conclusions = list(hessian.steps), list[Expr]()
    values: dict[tuple[Expr, ...], Expr] = {}
    for conclusion in hessian.conclusions:
        derivative, integrand = conclusion.args
        subject = make_call("E", integrand, derivative)
        steps += build_expectation_steps(context.checker, laws, subject, integrand)
        value = steps[-1].after
        conclusions.append(Relation("=", subject, value))
        if isinstance(derivative, Hessian):
            values[derivative.second, derivative.first] = shorten_expression(
                transpose_expression(value)
            )
            values[derivative.first, derivative.second] = value
    results = [conclusion.args[1] for conclusion in conclusions]
    result = unwrap_single(results)
    if context.has_hessian_matrix and len(variables) > 1:
        result = tuple(tuple(values[a, b] for b in variables) for a in variables)
    assumptions = collect_assumptions(context.formula, results)
    return Derivation(
        "Fisher information",
        context.objective,
        steps,
        result,
        conclusions,
        assumptions,
        [*notes, *hessian.notes],
    )
