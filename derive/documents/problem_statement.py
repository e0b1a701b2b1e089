"""The parsed problem: its formula, its definitions and the declaration of each symbol."""

from collections.abc import Sequence

from derive.derivation.steps import Phrase, join_with_and
from derive.documents.blocks import Block, Equations, Line, Math, Paragraph, join_phrases
from derive.expr import (
    ZERO,
    Entry,
    Expr,
    Named,
    Objective,
    Relation,
    Rows,
    Symbol,
    make_size,
    make_symbol,
)
from derive.expr.nodes import IMPLIED_FACTS
from derive.printing import format_latex, format_plain, format_unicode

_VERBS = {"minimize": "Minimise", "maximize": "Maximise", "differentiate": "Differentiate"}
_FACTS = {
    "binary": "entries 0 or 1",
    "sign": "entries −1 or 1",
    "count": "counts",
    "probability": "strictly between 0 and 1",
}
_BOUNDS = {"positive": ">", "nonnegative": ">="}


def build_problem_blocks(objective: Objective) -> list[Block]:
    scope, variables = objective.scope, join_with_and(objective.variables)
    loss = Line(_format_call(objective.loss, objective.variables), "=", objective.formula)
    definitions = [line for named in scope.definitions for line in _build_definition_lines(named)]
    blocks: list[Block] = []
    if objective.model:
        distribution_lines = tuple(
            Line(None, "", distribution) for distribution in objective.model.distributions
        )
        blocks += [
            Paragraph(Phrase("Estimate ", variables, " in the model")),
            Equations(distribution_lines),
        ]
        blocks.append(Paragraph("by minimising its negative log-likelihood"))
    else:
        blocks.append(Paragraph(Phrase(_VERBS[objective.sense], " over ", variables)))
    blocks.append(Equations((loss, *definitions)))
    if objective.constraints:
        lines = tuple(Line(each.left, each.sign, each.right) for each in objective.constraints)
        blocks += [Paragraph("subject to"), Equations(lines)]
    return [*blocks, Paragraph(describe_declarations(objective))]


def _build_definition_lines(named: Named) -> list[Line]:
    """An array that is defined by entry is shown so; a function's value is then stacked."""
    body = named.body
    indices = []
    if not named.call or not named.call.indices:
        while isinstance(body, Rows) and not named.call:
            indices.append(body.index)
            body = body.body
        if indices and body.is_scalar:
            return [Line(Entry(named, *indices), "=", body)]
        return [Line(named, "=", named.body)]
    for _ in named.call.indices:
        assert isinstance(body, Rows)
        indices.append(body.index)
        body = body.body
    stacked: Expr = Entry(named, *indices)
    entry_line = Line(stacked, "=", body)
    for index in reversed(indices):
        stacked = Rows(index, stacked)
    return [entry_line, Line(named, "=", stacked)]


def describe_declarations(objective: Objective) -> Phrase:
    """Describe the shape of every symbol, and list those that were inferred."""
    scope = objective.scope
    descriptions = [_describe_symbol(each) for each in scope.symbols]
    descriptions += [
        Phrase(make_symbol(each.name), " is any smooth entrywise function")
        for each in scope.functions
        if each.body is None
    ]
    sentence = Phrase("where ", join_phrases(", ", descriptions), ".")
    inferred = tuple(each for each in scope.symbols if each.name in scope.inferred)
    if not inferred:
        return sentence
    names = "No name was declared, so all were"
    if len(inferred) < len(scope.symbols):
        names = Phrase(
            "Not being declared, ", join_with_and(inferred), " were" if inferred[1:] else " was"
        )
    return Phrase(sentence, " ", names, " read by convention.")


def _describe_symbol(symbol: Symbol) -> Phrase:
    if not symbol.axes and len(symbol.facts) == 1 and (sign := _BOUNDS.get(min(symbol.facts))):
        return Phrase(Relation(sign, symbol, ZERO))
    sizes = [make_size(axis) for axis in symbol.axes]
    power = "^{" + r" \times ".join(map(format_latex, sizes)) + "}" if sizes else ""
    declared = Math(
        f"{format_plain(symbol)}: {' x '.join(map(format_plain, sizes)) or 'scalar'}",
        rf"{format_latex(symbol)} \in \mathbb{{R}}{power}",
        f"{format_unicode(symbol)}: {' × '.join(map(format_unicode, sizes)) or 'scalar'}",
    )
    if symbol.label_count:
        return Phrase(declared, " (labels of ", make_size(symbol.label_count), " classes)")
    implied = {IMPLIED_FACTS.get(fact) for fact in symbol.facts}
    facts = ", ".join(_FACTS.get(fact, fact) for fact in sorted(symbol.facts - implied))
    return Phrase(declared, f" ({facts})" if facts else "")


def _format_call(function: Expr, arguments: Sequence[Expr]) -> Expr | Math:
    """J(θ), or J alone where the list is too long."""
    if len(", ".join(map(format_unicode, arguments))) > 12:
        return function
    return Math(
        *(
            f"{formatter(function)}({', '.join(map(formatter, arguments))})"
            for formatter in (format_plain, format_latex, format_unicode)
        )
    )
