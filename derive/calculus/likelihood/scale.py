"""The estimate of a variance, a scale or a covariance, from a subproblem in that symbol."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from derive.calculus.context import Context
from derive.calculus.elimination.stage import substitute_values
from derive.calculus.likelihood.log_likelihood import Draws, extract_variable_terms
from derive.calculus.stationary import derive_solution
from derive.derivation import Phrase, Step, join_with_and
from derive.distributions import get_arguments
from derive.expr import (
    TWO,
    Apply,
    Expr,
    Gradient,
    Named,
    NoClosedForm,
    Objective,
    Partial,
    Power,
    Relation,
    Scope,
    Symbol,
    make_fresh_name,
    make_sum,
    make_symbol,
)
from derive.simplify import get_terms, negate_expression, normalize_expression


@dataclass(frozen=True)
class Estimate:
    """Empty where the model has no scale with a closed form."""

    scale: Symbol | None = None
    steps: list[Step] = field(default_factory=list)
    conclusions: list[Expr] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def derive_scale_estimate(context: Context, statements: Sequence[Draws]) -> Estimate:
    """The first scale of the data that has a closed form, given all other symbols."""
    for draws in statements:
        if draws.law.subject not in context.variables and (scale := _find_scale_symbol(draws)):
            with suppress(NoClosedForm):
                return _derive_estimate(context, statements, scale)
    return Estimate()


def _find_scale_symbol(draws: Draws) -> Symbol | None:
    """Return the symbol that occurs only in the scale parameter, if the subject is an array."""
    arguments = get_arguments(draws.law)
    parameter = next((each for each in arguments if each.role == "scale"), None)
    if parameter is None or draws.law.subject.is_scalar:
        return None
    argument = arguments.pop(parameter)
    exclusive = argument.symbols.difference(*(value.symbols for value in arguments.values()))
    if isinstance(argument, Symbol) and argument.is_symmetric and draws.indices:
        return argument if argument in exclusive else None
    match [each for each in exclusive if each.is_scalar]:
        case [Symbol() as scale]:
            return scale
    return None


def _derive_estimate(context: Context, statements: Sequence[Draws], scale: Symbol) -> Estimate:
    objective = context.objective
    loss = negate_expression(
        make_sum(extract_variable_terms(draws, [scale]) for draws in statements)
    )
    context.checker.check_equal(Gradient(objective.formula, scale), Gradient(loss, scale))
    unknown, displayed = scale, cast(Expr, scale)
    if _is_only_squared(statements, scale):
        name = make_fresh_name({*objective.scope.names, objective.loss.name}, "v", "s")
        unknown, displayed = make_symbol(name, facts=["positive"]), Power(scale, TWO)
        loss = normalize_expression(substitute_values(loss, {scale: Apply("sqrt", unknown)}))
    symbols = tuple(unknown if each is scale else each for each in objective.scope.symbols)
    names = tuple(each for each in objective.scope.definitions if scale not in each.symbols)
    subproblem = Objective(Scope(symbols, names), (unknown,), loss)
    subcontext = Context(subproblem)
    solution = derive_solution(subcontext, proof=False)

    def restore_symbols(expr: Expr) -> Expr:
        if displayed is unknown or not isinstance(expr, Relation):
            return expr
        return expr.with_args(
            *(normalize_expression(side.replace({unknown: displayed})) for side in expr.args)
        )

    steps = [
        replace(s, before=restore_symbols(s.before), after=restore_symbols(s.after))
        for s in solution.steps
    ]
    reason = Phrase("collect the terms, and set the derivative in ", displayed, " to 0")
    steps[0] = replace(steps[0], rule="stationary point", before=objective.formula, reason=reason)
    steps.insert(0, _build_derivative_step(subcontext, objective.loss.name, displayed))
    notes: list[str] = []
    if others := tuple(each for each in context.variables if each in solution.result.symbols):
        notes.append(
            Phrase("This ", displayed, " is the best for any given ", join_with_and(others), ".")
        )
    conclusions = list(map(restore_symbols, solution.conclusions))
    return Estimate(scale, steps, conclusions, solution.assumptions, notes)


def _build_derivative_step(context: Context, loss_name: str, displayed: Expr) -> Step:
    """Differentiate each term of the subproblem in its variable, which stands for `displayed`."""
    objective, (unknown,) = context.objective, context.variables
    loss = Named(loss_name, objective.formula)
    subject = Partial(loss, unknown) if unknown.is_scalar else Gradient(loss, unknown)
    derivative = make_sum(
        Context(replace(objective, formula=term.expr)).gradients[0]
        for term in get_terms(objective.formula)
        if unknown in term.expr.symbols
    )
    target = unknown if displayed is unknown else Relation("=", unknown, displayed)
    reason = Phrase("to estimate ", target, ", differentiate each term in it")
    evidence = context.checker.check_equal(subject, derivative)
    return Step("differentiate", subject, derivative, evidence, subject, reason)


def _is_only_squared(statements: Sequence[Draws], scale: Symbol) -> bool:
    squares = {Power(scale, TWO): TWO}
    return scale.is_scalar and not any(scale in d.law.replace(squares).symbols for d in statements)
