"""The batch update, and the stochastic one where the loss is a sum over rows of data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from derive.analysis.linearity import compute_degree
from derive.calculus.context import Context
from derive.calculus.partial.rows import DataRows
from derive.derivation import Phrase, Step
from derive.expr import (
    ONE,
    Add,
    Div,
    Expr,
    IndexSum,
    Mul,
    Neg,
    Number,
    Partial,
    Relation,
    System,
    expand_definitions,
    make_product,
    make_size,
    make_symbol,
)
from derive.simplify import negate_expression, shorten_expression
from derive.tensor.index_notation import Indexer
from derive.tensor.normalization import move_target_last, normalize_indexed


@dataclass(frozen=True)
class PartialDerivative:
    """`partial = value`, in one entry of one variable."""

    entry: Expr
    partial: Partial
    value: Expr


def build_updates(
    context: Context, formula: Expr, derivatives: Sequence[PartialDerivative], indexer: Indexer
) -> tuple[list[Step], list[str]]:
    """Return the update steps and their notes."""
    rate = make_symbol(indexer.allocate_name("alpha", "eta", "rho"), facts=["positive"])
    ascends = context.objective.sense == "maximize"

    def make_update(changes: Sequence[Expr]) -> Expr:
        entries = (derivative.entry for derivative in derivatives)
        lines = [
            Relation(":=", entry, Add(entry, _make_signed_step(rate, change, ascends)))
            for entry, change in zip(entries, changes, strict=True)
        ]
        return System(*lines) if len(lines) > 1 else lines[0]

    before, batch = (
        make_update([s.partial for s in derivatives]),
        make_update([s.value for s in derivatives]),
    )
    reason = Phrase("gradient ", "ascent" if ascends else "descent", " at the rate ", rate)
    steps = [
        Step(
            "batch update", before, batch, context.checker.check_equal(before, batch), None, reason
        )
    ]
    notes: list[str] = []
    if len(derivatives) > 1 or not context.variables[0].is_scalar:
        notes.append("Each update is made in every entry at once, from the same old values.")
    rows = DataRows.from_objective(formula, context.variables)
    if rows is None:
        return steps, notes
    row, is_mean = indexer.allocate_index(rows.dimension), rows.are_averaged_in(formula)
    count = make_size(rows.dimension) if is_mean else ONE
    contributions = []
    for derivative in derivatives:
        target = derivative.partial.indices
        contribution = normalize_indexed(
            Mul(count, rows.get_row_contribution(derivative.value, row)), target, indexer
        )
        contribution = move_target_last(shorten_expression(contribution), target)
        contributions.append(
            contribution if ascends else _flip_residual_sign(contribution, context.variables)
        )
    evidence = context.checker.check_equal(
        batch, make_update([Div(IndexSum(row, s), count) for s in contributions])
    )
    stochastic = make_update(contributions)
    is_lms = all(
        compute_degree(expand_definitions(contribution), frozenset(context.variables)) <= 1
        for contribution in contributions
    )
    rule = "stochastic (LMS) update" if is_lms else "stochastic update"
    reason = Phrase("one row ", row, " at a time")
    steps.append(Step(rule, batch, stochastic, evidence, None, reason))
    reduction = "mean" if is_mean else "sum"
    notes.append(
        Phrase(f"The {reduction} over ", row, " of the stochastic step is the batch step.")
    )
    return steps, notes


def _flip_residual_sign(contribution: Expr, variables: Collection[Expr]) -> Expr:
    """Rewrite (h − y)x as −(y − h)x, so that the update adds a multiple of the error."""
    if isinstance(contribution, Add) and isinstance(contribution.args[0], Mul):
        first = _flip_residual_sign(contribution.args[0], variables)
        if first is not contribution.args[0]:
            return Neg(Add(first.args[0], *map(negate_expression, contribution.args[1:])))
    if isinstance(contribution, Div) and isinstance(
        numerator := _flip_residual_sign(contribution.numerator, variables), Neg
    ):
        return Neg(Div(numerator.arg, contribution.denominator))
    factors = contribution.args if isinstance(contribution, Mul) else (contribution,)
    match [factor for factor in factors if isinstance(factor, Add)]:
        case [Add((*others, Neg(observed))) as error] if not observed.depends_on(variables):
            if not isinstance(others[0], Neg):
                negated = Add(observed, *map(negate_expression, others))
                return Neg(
                    make_product(negated if factor is error else factor for factor in factors)
                )
    return contribution


def _make_signed_step(rate: Expr, change: Expr, ascends: bool) -> Expr:
    if isinstance(change, Neg):
        change, ascends = change.arg, not ascends
    step = _scale_by_rate(rate, change)
    return step if ascends else Neg(step)


def _scale_by_rate(rate: Expr, change: Expr) -> Expr:
    match change:
        case _ if change is ONE:
            return rate
        case Mul((Div(numerator, denominator), *rest)):
            return Mul(Div(_scale_by_rate(rate, numerator), denominator), *rest)
        case Mul((Number() as number, *rest)):
            return Mul(number, rate, *rest)
        case Mul(factors):
            return Mul(rate, *factors)
        case Div(numerator, denominator):
            return Div(_scale_by_rate(rate, numerator), denominator)
        case Number():
            return Mul(change, rate)
    return Mul(rate, change)
