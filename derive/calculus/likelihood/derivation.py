"""Density, product, logarithm, and the reduced loss without constants."""

from collections.abc import Iterator, Sequence

from derive.calculus.assumptions import collect_assumptions
from derive.calculus.context import Context
from derive.calculus.likelihood.log_likelihood import Draws, collect_draws, move_brackets_first
from derive.calculus.likelihood.reduction import Reduction
from derive.calculus.likelihood.scale import derive_scale_estimate
from derive.calculus.vectorize import record_vectorization
from derive.check import Checker
from derive.check.densities import build_joint_log_density, build_log_density, check_density
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    Apply,
    DeriveError,
    Entry,
    Expr,
    IndexProduct,
    Named,
    Neg,
    Objective,
    Relation,
    Rows,
    Symbol,
    System,
    Transpose,
    make_fresh_name,
    make_product,
    make_sum,
)
from derive.simplify import normalize_expression
from derive.tensor.index_notation import nest_binders
from derive.tensor.normalization import move_fractions_first


def derive_likelihood(context: Context) -> Derivation:
    objective, checker, variables = context.objective, context.checker, context.variables
    if objective.model is None:
        raise DeriveError(
            "This problem is a formula and not a model, so it has no likelihood. "
            "State a model instead, such as `y ~ Normal(X*theta, sigma^2)`."
        )
    statements = collect_draws(objective.model)
    used_names = {*objective.scope.names, objective.loss.name}
    used_names |= {index.name for draws in statements for index in draws.indices}

    def allocate_name(*preferred_names: str) -> str:
        used_names.add(chosen := make_fresh_name(used_names, *preferred_names))
        return chosen

    steps = [_build_density_step(checker, draws, allocate_name(*"pqfgh")) for draws in statements]
    steps.append(_build_product_step(checker, statements, allocate_name("L", "P", "Q"), variables))
    lines, likelihood = _build_logarithm_steps(
        checker, statements, steps[-1], allocate_name("ell", "l")
    )
    checker.check_equal(likelihood, Neg(objective.formula))
    reductions = [Reduction.from_log_likelihood(statements, variables)]
    steps += lines + reductions[0].build_steps(checker, likelihood)
    estimate = derive_scale_estimate(context, statements)
    others = tuple(variable for variable in variables if variable is not estimate.scale)
    if others and others != variables:
        # The other variables may be found first, if their loss does not contain the scale.
        first = Reduction.from_log_likelihood(statements, others)
        if estimate.scale not in first.loss.symbols:
            reductions.append(first)
            steps += first.build_steps(checker, likelihood)
    optima = [Relation("=", each.make_argmax(likelihood), each.argmin) for each in reductions]
    return Derivation(
        "Likelihood",
        objective,
        steps + estimate.steps,
        reductions[0].loss,
        [*optima, *estimate.conclusions],
        [*collect_assumptions(objective.formula, ()), *estimate.assumptions],
        [*_generate_notes(objective, reductions[-1]), *estimate.notes],
    )


def _build_density_step(checker: Checker, draws: Draws, letter: str) -> Step:
    density, law = draws.density.expr, draws.law
    stacked = nest_binders(Rows, draws.indices, density)
    logs = Apply("log", stacked)
    evidence = check_density(
        checker, build_log_density(law), Transpose(logs) if law.shape.is_row else logs
    )
    subject: Expr = Named(letter, stacked)
    subject = Entry(subject, *draws.indices) if draws.indices else subject
    return Step("density", law, density, evidence, subject, Phrase("density of ", law))


def _build_product_step(
    checker: Checker, statements: Sequence[Draws], letter: str, variables: Sequence[Symbol]
) -> Step:
    laws = [draws.law for draws in statements]
    joint = make_product(nest_binders(IndexProduct, d.indices, d.density.expr) for d in statements)
    evidence = check_density(checker, build_joint_log_density(laws), Apply("log", joint))
    reason = "the draws are independent, so the likelihood is their product"
    if any(law.subject in variables for law in laws):
        reason = "the product of the draws and the prior is the posterior, up to a factor"
    elif len(laws) == 1 and not statements[0].indices:
        reason = "there is one draw, so the product is its density"
    before = System(*laws) if len(laws) > 1 else laws[0]
    return Step("product", before, joint, evidence, Named(letter, joint), reason)


def _build_logarithm_steps(
    checker: Checker, statements: Sequence[Draws], joint: Step, letter: str
) -> tuple[list[Step], Named]:
    """Return the steps to the log-likelihood in matrix form, and its definition as `letter`."""
    start = Apply("log", joint.after)
    subject = Named(letter, start)
    chain = Chain(checker, subject, start)
    logs = make_sum(draws.sum_over_draws(Apply("log", draws.density.expr)) for draws in statements)
    reason = Phrase(Relation("=", subject, Apply("log", joint.subject or start)))
    chain.add_step("logarithm", logs, Phrase(reason, "; the logarithm of a product is a sum"))
    expanded = (
        draws.sum_over_draws(normalize_expression(make_sum(draws.get_log_terms())))
        for draws in statements
    )
    chain.add_step("expand the logarithm", move_brackets_first(make_sum(expanded)))
    sums = normalize_expression(
        make_sum(draws.build_sums(draws.get_log_terms()) for draws in statements)
    )
    chain.add_step(
        "linearity",
        move_fractions_first(move_brackets_first(sums)),
        "each term is summed by itself",
    )
    record_vectorization(chain)
    return chain.get_steps(), Named(letter, chain.current)


def _generate_notes(objective: Objective, reduction: Reduction) -> Iterator[str]:
    if names := list(reduction.get_term_names()):
        yield Phrase("Here ", join_with_and(names), ".")
    if eliminated := tuple(sorted(objective.formula.symbols - reduction.loss.symbols, key=str)):
        verb = " is." if len(eliminated) == 1 else " are."
        estimated = join_with_and(reduction.variables)
        yield Phrase(
            "The estimate of ", estimated, " is the same whatever ", join_with_and(eliminated), verb
        )
