"""The verdict on a Jacobian, a JVP or a VJP, with finite differences as the reference."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from derive.calculus.vector_derivatives import VectorContext
from derive.check import Checker
from derive.expr import (
    DeriveError,
    Expr,
    Gradient,
    Jacobian,
    JacobianProduct,
    Scope,
    Symbol,
    make_symbol,
)
from derive.grading.answers import split_answers
from derive.grading.diagnostics import MistakeDiagnoser
from derive.grading.equality_chains import list_members, split_sides, strip_markup
from derive.grading.verdict import Verdict, combine_verdicts, grade_members
from derive.parsing import extract_definitions, parse


def grade_jacobian(context: VectorContext, answer: Any) -> Verdict:
    """An `answer` with a direction is a JVP, and one with the cotangent is a VJP."""
    objective = replace(context.objective, scope=context.scope)
    checker = Checker.from_objective(objective, all_regions=True)
    names = _collect_free_names(answer, context)

    def grade_part(part: Any, scope: Scope, quantity: str, pair: tuple[Expr, Expr]) -> Verdict:
        derived, reference = pair
        template = make_symbol("", *reference.shape)
        diagnoser = MistakeDiagnoser(
            replace(objective, scope=scope), checker, template, derived, reference, quantity
        )
        label_names = {variable.name for variable in context.variables[1:] and context.variables}
        members = list_members(part, scope, label_names) if isinstance(part, str) else [part]
        return grade_members(members, diagnoser)

    if any(direction.name in names for direction in context.directions):
        part, scope = answer, context.scope
        if isinstance(answer, str):
            part, scope = extract_definitions(answer, scope)
        reference = JacobianProduct(objective.formula, *context.directions)
        return grade_part(part, scope, "JVP", (context.jvp.result, reference))
    if context.cotangent.name in names:
        paired = context.pair_with_cotangent(objective.formula)
        quantity, derived = "VJP", context.vjps
        references: list[Expr] = [Gradient(paired, variable) for variable in context.variables]
    elif all(context.jacobians):
        quantity, derived = "Jacobian", tuple(filter(None, context.jacobians))
        references = [Jacobian(objective.formula, variable) for variable in context.variables]
    else:
        raise DeriveError(
            "The Jacobian has more than two axes, so it has no matrix form to grade. Give the JVP "
            f"along {', '.join(map(str, context.directions))}, or the VJP of {context.cotangent}."
        )
    parts = split_answers(answer, objective, quantity)
    pairs = zip(derived, references, strict=True)
    return combine_verdicts(
        {
            variable: grade_part(part, scope, quantity, pair)
            for variable, (part, scope), pair in zip(context.variables, parts, pairs, strict=True)
        }
    )


def _collect_free_names(answer: Any, context: VectorContext) -> set[str]:
    """Return the names that `answer` uses and does not define."""
    text = str(answer)
    with suppress(DeriveError):
        formula, scope = extract_definitions(text, context.scope)
        symbols = parse(split_sides(formula)[-1], scope).symbols
        return {symbol.name for symbol in symbols if isinstance(symbol, Symbol)}
    return set(re.findall(r"[A-Za-z]\w*", strip_markup(text)))
