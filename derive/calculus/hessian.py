"""Second derivatives: the gradient's differential, as a matrix or along a direction."""

from collections.abc import Sequence

from derive.calculus.assumptions import collect_assumptions, collect_kink_notes
from derive.calculus.differential import expand_differentials
from derive.calculus.formula_context import FormulaContext
from derive.calculus.gradient import build_result_steps, unwrap_single
from derive.calculus.jacobian import describe_coefficient, extract_jacobian
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    Differential,
    Expr,
    Gradient,
    Hessian,
    HessianProduct,
    Relation,
    Symbol,
)
from derive.simplify import normalize_expression, shorten_expression, transpose_expression

_AT_KINKS = "the second derivatives hold away from there"


def compute_gradient_differentials(
    context: FormulaContext, gradients: Sequence[Expr]
) -> tuple[Chain, ...]:
    """Return, for each variable, the steps that expand d(∇J)."""
    chains = []
    for variable, gradient in zip(context.variables, gradients, strict=True):
        subject = Differential(Gradient(context.objective.loss, variable))
        chains.append(Chain(context.checker, subject, Differential(gradient)))
        expand_differentials(chains[-1], context.variables)
    return tuple(chains)


def derive_hessian(
    context: FormulaContext, gradients: Sequence[Expr], chains: Sequence[Chain]
) -> Derivation:
    """Derive the matrix of second derivatives, in blocks if there are several variables."""
    loss, variables = context.objective.loss, context.variables
    steps: list[Step] = []
    blocks: dict[tuple[Symbol, Symbol], Expr] = {}
    conclusions: list[Expr] = []
    for position, (first, chain) in enumerate(zip(variables, chains, strict=True)):
        steps += chain.get_steps()
        for second in variables[position:]:
            steps += _derive_block(context, chain.current, first, second)
            block = steps[-1].after
            blocks[second, first] = (
                shorten_expression(transpose_expression(block)) if second is not first else block
            )
            blocks[first, second] = block
            conclusions.append(Relation("=", Hessian(loss, first, second), block))
    rows = [tuple(blocks[first, second] for second in variables) for first in variables]
    notes = collect_second_order_kink_notes(context, gradients)
    if len(variables) > 1:
        notes.insert(0, "Each block below the diagonal is the transpose of the one above it.")
    result = rows[0][0] if len(rows) == 1 else tuple(rows)
    assumptions = collect_assumptions(context.formula, blocks.values())
    return Derivation("Hessian", context.objective, steps, result, conclusions, assumptions, notes)


def _derive_block(
    context: FormulaContext, differential: Expr, first: Symbol, second: Symbol
) -> list[Step]:
    matrix = extract_jacobian(differential, second, context.scope.names)
    reason = describe_coefficient(differential, second, matrix)
    return build_result_steps(
        context,
        "read off the Hessian",
        differential,
        matrix,
        Hessian(context.objective.loss, first, second),
        reason,
        lambda after: context.checker.check_jacobian(differential, second, after),
    )


def derive_hessian_product(
    context: FormulaContext, gradients: Sequence[Expr], chains: Sequence[Chain]
) -> Derivation:
    """Derive the Hessian-vector product, which exists for variables of any shape."""
    differentials: list[Expr] = [Differential(variable) for variable in context.variables]
    substitutions = dict(zip(differentials, context.directions, strict=True))
    reason = Phrase(
        "put ", join_with_and(context.directions), " for ", join_with_and(differentials)
    )
    steps: list[Step] = []
    conclusions: list[Expr] = []
    for variable, chain in zip(context.variables, chains, strict=True):
        subject = HessianProduct(context.objective.loss, variable, *context.directions)
        steps += chain.get_steps() + build_result_steps(
            context,
            "take a direction",
            chain.current,
            normalize_expression(chain.current.replace(substitutions)),
            subject,
            reason,
            lambda after, subject=subject: context.checker.check_equal(subject, after),  # type: ignore[misc]
        )
        conclusions.append(Relation("=", subject, steps[-1].after))
    results = [conclusion.args[1] for conclusion in conclusions]
    return Derivation(
        "Hessian-vector product",
        context.objective,
        steps,
        unwrap_single(results),
        conclusions,
        collect_assumptions(context.formula, results),
        [*describe_directions(context), *collect_second_order_kink_notes(context, gradients)],
    )


def describe_directions(context: FormulaContext) -> list[str]:
    return [
        Phrase(direction, " is any direction of the shape and symmetry of ", variable, ".")
        if variable.is_symmetric
        else Phrase(direction, " is any direction of the shape of ", variable, ".")
        for variable, direction in zip(context.variables, context.directions, strict=True)
    ]


def collect_second_order_kink_notes(
    context: FormulaContext, gradients: Sequence[Expr]
) -> list[str]:
    note_lists = (collect_kink_notes(each, context.variables, _AT_KINKS) for each in gradients)
    return list(dict.fromkeys(note for notes in note_lists for note in notes))
