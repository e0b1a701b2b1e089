"""The gradient, by differentials."""

from collections.abc import Callable
from typing import Any

from derive.calculus.assumptions import collect_assumptions, collect_kink_notes
from derive.calculus.differential import expand_differentials
from derive.calculus.formula_context import FormulaContext
from derive.calculus.isolate import extract_coefficients
from derive.calculus.kinks import KINK_REASON, KINK_RULE, average_limits_at_kinks
from derive.calculus.simplify import is_rearranged, simplify_result, simplify_simplex_sums
from derive.check import Evidence
from derive.derivation import Chain, Phrase, Step
from derive.documents import Derivation
from derive.expr import (
    TWO,
    Add,
    Differential,
    Div,
    Expr,
    Gradient,
    Relation,
    Symbol,
    Transpose,
    make_sum,
    make_zeros,
)
from derive.ops.linalg import make_inner_product
from derive.simplify import is_symmetric, normalize_expression


def derive_gradient(context: FormulaContext) -> Derivation:
    loss, variables = context.objective.loss, context.variables
    chain = Chain(context.checker, Differential(loss), Differential(context.restatement.current))
    chain.add_substep("simplify", Differential(context.formula))
    expand_differentials(chain, variables)
    weights = extract_coefficients(chain.current, chain)
    steps = context.restatement.get_steps() + chain.get_steps()
    results = []
    for variable in variables:
        steps += extract_gradient(context, loss, chain.current, variable, weights)
        results.append(steps[-1].after)
    return Derivation(
        "Gradient",
        context.objective,
        steps,
        unwrap_single(results),
        [Relation("=", Gradient(loss, v), g) for v, g in zip(variables, results, strict=True)],
        collect_assumptions(context.formula, results),
        collect_kink_notes(context.formula, variables, "there the formula gives a subgradient"),
    )


def unwrap_single(results: list[Expr] | list[tuple[Expr, ...]]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def extract_gradient(
    context: FormulaContext,
    loss: Expr,
    differential: Expr,
    variable: Symbol,
    weights: dict[Expr, Expr],
) -> list[Step]:
    """Return the steps from `differential`, which is that of the scalar `loss`, to the gradient."""
    weight = weights.get(variable, make_zeros(variable.shape))
    definition = make_sum(
        make_inner_product(Gradient(loss, each), Differential(each)) for each in context.variables
    )
    reason = Phrase(Relation("=", Differential(loss), definition))
    if len(context.variables) > 2:
        reason = Phrase("the coefficient of ", Differential(variable))
    if variable.is_symmetric and not is_symmetric(weight):
        weight = normalize_expression(Div(Add(weight, Transpose(weight)), TWO))
        reason = Phrase(reason, "; ", Differential(variable), " is symmetric, so take that part")
    return build_result_steps(
        context,
        "read off the gradient",
        differential,
        weight,
        Gradient(loss, variable),
        reason,
        lambda after: context.checker.check_gradient(differential, variable, after),
    )


def build_result_steps(
    context: FormulaContext,
    rule: str,
    before: Expr,
    extracted: Expr,
    subject: Expr,
    reason: str,
    check: Callable[[Expr], Evidence],
) -> list[Step]:
    """Return the step that extracts a result, and one that simplifies it if that is not trivial."""
    reduced = simplify_simplex_sums(extracted, context.variables)
    result = simplify_result(reduced, context.preserved_parts)
    if is_rearranged(extracted, result):
        extracted = result
    chain = Chain(context.checker, subject, extracted)
    first = Step(rule, before, extracted, check(extracted), subject, reason)
    chain.add_step("collect and factor", result)
    averaged = average_limits_at_kinks(result, context.formula, context.variables)
    # Not simplified again: 1 + sign(a) must stay one operand, or small terms are lost to rounding.
    chain.add_step(KINK_RULE, averaged, KINK_REASON)
    context.checker.check_round_trip(chain.current, context.scope)
    return [first, *chain.get_steps()]
