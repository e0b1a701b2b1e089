"""Splits a student's working into statements, and classifies each by its label."""

import re
from contextlib import suppress
from typing import Literal, NamedTuple

from derive.expr import DeriveError, Objective, Symbol
from derive.grading.equality_chains import (
    has_only_names,
    mark_as_latex,
    split_sides,
    split_top_level,
    strip_markup,
)
from derive.parsing import parse

Quantity = Literal["loss", "differential", "gradient", "hessian", "solution", "update", "equation"]

_ENVIRONMENT = r"\\(?:begin|end)\{(?:align|aligned|equation|split|gather|eqnarray)\*?\}|&"
_ROW_SEPARATOR = r"\\\\|\n|(?<!\\);|=>|⇒|\\(?:Rightarrow|implies)\b"
_CONNECTIVE = r"(?i)^(?:let|so|then|thus|hence|therefore)\b,?\s+"
_ARROW = r"<-|←|\\leftarrow\b|\\gets\b|\\coloneqq\b"
_CONTINUATION_START, _CONTINUATION_END = r"[=+*/]|-\s|where\b|\\text\s*\{\s*where", r"[=+*/-]$"
_SECOND_DERIVATIVE = r"(?:∇|\\nabla|∂|\\partial|\bd)(?:_\s*\S+?\s*)?(?:²|\^\s*\{?\s*2)|''"
_FIRST_DERIVATIVE = r"∇|\\nabla|∂|\\partial|(?i:\bgrad)|/\s*d|\\d?frac|'"
_ESTIMATE = r"\\(?:wide)?hat\b|_?(?:hat|star|opt)\b|\u0302|\^?\s*\{?\s*(?:\*|\\star|\\ast)\s*\}?$"
_ITERATE = r"[_^]?\s*[{(\[]+\s*[tk]\s*\+\s*1\s*[})\]]+$|_\{?(?:\\\w+\{)?(?:new|next)\}*$"
_LOSS_NAMES = {"J", "L", "E", "F", "f", "ell", "ℓ", "loss"}


class Statement(NamedTuple):
    text: str
    quantity: Quantity | Literal["definition"]
    members: list[str]  # the sides after the label
    variables: tuple[Symbol, ...] = ()  # those that the label names


def split_statements(text: str) -> list[str]:
    """Return the rows of `text`, where a row that continues the previous one is joined to it."""
    statements: list[str] = []
    for row in split_top_level(re.sub(_ENVIRONMENT, " ", text), _ROW_SEPARATOR):
        row = re.sub(_ARROW, ":=", re.sub(_CONNECTIVE, "", row.strip("$ ")))
        if statements and (
            re.match(_CONTINUATION_START, row) or re.search(_CONTINUATION_END, statements[-1])
        ):
            statements[-1] += f" {row}"
        else:
            statements.append(row)
    return [mark_as_latex(text, statement) for statement in statements]


def classify_statement(text: str, later_text: str, objective: Objective) -> Statement:
    """`later_text` is the rest of the working. A name is a definition only if that uses it."""
    label, *members = (mark_as_latex(text, side) for side in split_sides(text))
    label = label.strip("$ ")
    if not members:
        return Statement(text, "gradient", [text])
    name = re.sub(r"\(.*\)|\\", "", strip_markup(label)).strip()
    is_new = name not in objective.scope.names
    named = find_named_variables(label, objective)
    if variable := _parse_variable(re.sub(_ITERATE, "", label), objective):
        if ":=" in text or re.search(_ITERATE, label):
            return Statement(text, "update", members, (variable,))
        is_gradient_label = len(objective.variables) > 1  # as in `U = ...; V = ...`
        return Statement(text, "gradient" if is_gradient_label else "solution", members, named)
    if variable := _parse_variable(re.sub(_ESTIMATE, " ", label), objective):
        return Statement(text, "solution", members, (variable,))
    is_hessian_name = is_new and re.fullmatch(r"H(?:_\w+)?|(?i:hess(?:ian)?)", name)
    if is_hessian_name or (
        re.search(_SECOND_DERIVATIVE, label)
        and has_only_names(re.sub(r"\^\s*\{?2\}?|²", "", label))
    ):
        return Statement(text, "hessian", members, named)
    if is_new and re.fullmatch(r"d\s*(\w+)", name) and name[1:].strip() in _LOSS_NAMES:
        return Statement(text, "differential", members)
    if re.search(_FIRST_DERIVATIVE, label) and has_only_names(label) and is_new:
        return Statement(text, "gradient", members, named)
    if is_new and later_text and name in _LOSS_NAMES:
        return Statement(text, "loss", members)
    stem = re.match(r"\w*", name)
    if is_new and stem and has_only_names(label) and re.search(rf"\b{stem[0]}", later_text):
        return Statement(text, "definition", members)
    return Statement(text, "equation", [mark_as_latex(text, label), *members])


def find_named_variables(label: str, objective: Objective) -> tuple[Symbol, ...]:
    """Return the variables in a label such as `dJ/db` or `∇_θ J`, in order."""
    # The argument list of J(U, V) names them all, so it is removed.
    words = re.findall(r"\\?[^\W_²]+(?:_\{?\d+\}?)?", re.sub(r"(?<=\w)\([^()]*\)", " ", label))
    parsed = (
        _parse_variable(word, objective) or _parse_variable(word.removeprefix("d"), objective)
        for word in words
    )
    return tuple(filter(None, parsed))


def _parse_variable(text: str, objective: Objective) -> Symbol | None:
    with suppress(DeriveError):
        named = parse(text, objective.scope)
        if isinstance(named, Symbol) and named in objective.variables:
            return named
    return None
