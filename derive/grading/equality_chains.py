"""Splitting an answer into the members of a chain of equalities, without its labels."""

import re
from contextlib import suppress

from derive.expr import DeriveError, Expr, Gradient, Named, Scope, Symbol
from derive.parsing import parse

_EQUALS = r"(?:\\(?:stackrel|overset)\s*\{\s*!\s*\}\s*\{\s*=\s*\}|(?<![<>!])[:=]?=(?!>))"
_LAYOUT = r"\\(?:begin|end)\{(?:align|aligned|equation|split|gather|eqnarray)\*?\}|\\\\|&|\$"
_SPACING = r"\\[,;:! ]|\\(?:q?quad|left|right|displaystyle)\b|\\[\[\]()]"
_FONT = r"\\(?:math[a-z]+|text[a-z]*|operatorname|boldsymbol|bm|vec|hat|cal)\b"
_GROUP = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_SUBSCRIPT = rf"_\s*{_GROUP}|\[[\w\s,]*\]"
_DECORATION = r"\^\s*(?:\*|\\prime|\{\s*(?:\*|\\prime|\(\w+\))\s*\})"
_ARGUMENT_LIST = r"\([\w\s\\{},;|]*\)"
_DIFFERENTIAL = r"\s*(?:d|∂|\\partial|\\mathrm\s*\{d\})\s*"
_NAME = rf"\\[A-Za-z]+\s*{_GROUP}|{_GROUP}|\\[A-Za-z]+|[^\W_]+"
_FRACTION = rf"\\d?frac\s*\{{{_DIFFERENTIAL}"
_DERIVATIVE = rf"∇|∂|\\nabla|\\partial|\b[Gg]rad|\bd\w*\s*\S*\s*/\s*d|{_FRACTION}"
_UNEVALUATED_GRADIENTS = (
    rf"(?:∇|\\nabla)(?:_\s*(?P<name>{_NAME}))?(?P<operand>.+)",
    rf"{_DIFFERENTIAL}/{_DIFFERENTIAL}(?P<name>\w+)(?P<operand>.+)",
    rf"{_DIFFERENTIAL}(?P<operand>.+)/{_DIFFERENTIAL}(?P<name>\w+)",
    rf"{_FRACTION}\}}\s*\{{{_DIFFERENTIAL}(?P<name>{_NAME})\s*\}}(?P<operand>.+)",
    rf"{_FRACTION}(?P<operand>.+)\}}\s*\{{{_DIFFERENTIAL}(?P<name>{_NAME})\s*\}}",
    r"grad\((?P<operand>.+),\s*(?P<name>\w+)\s*\)",
)


def split_top_level(text: str, separator: str) -> list[str]:
    """Return the parts that are not blank, between separators outside all brackets."""
    parts, start, depth = [], 0, 0
    for mark in re.finditer(rf"(?P<separator>{separator})|\\[\[\]()]|[()\[\]{{}}]", text):
        if mark["separator"]:
            if depth == 0:
                parts.append(text[start : mark.start()])
                start = mark.end()
        elif len(mark[0]) == 1:  # LaTeX's \[ and \( enclose the whole chain
            depth += 1 if mark[0] in "([{" else -1
    return [part.strip() for part in [*parts, text[start:]] if part.strip("$ \t\r\n")] or [text]


def mark_as_latex(combined: str, part: str) -> str:
    """A part of a LaTeX answer is LaTeX, even with no backslash of its own."""
    return f"${part}$" if re.search(r"[\\$]", combined) and not re.search(r"[\\$]", part) else part


def split_sides(text: str) -> list[str]:
    """Return the text between equals signs, without LaTeX's alignment markup."""
    return split_top_level(re.sub(_LAYOUT, " ", text), _EQUALS)


def list_members(text: str, scope: Scope, label_names: set[str]) -> list[str]:
    """Return the formulas of `∇J = a = b = 0`: neither its labels nor the 0 that it is set to.

    `label_names` are names in `scope` that are labels when they start the chain.
    """
    sides = split_sides(text)
    if len(sides) == 1:
        return [text.lstrip(" =")]
    sides = [mark_as_latex(text, side) for side in sides]
    if _is_name_label(sides[0], scope, label_names):
        del sides[0]
    members = [side for side in sides if not _is_derivative_label(side, scope)] or sides[-1:]
    for index in (-1, 0):
        if len(members) > 1 and strip_markup(members[index]).strip(" .") == "0":
            del members[index]
    return members


def parse_unevaluated_gradient(text: str, variable: Symbol, scope: Scope) -> Expr | None:
    """Parse a member such as `∇(x'*A*x)`; a leading operator applies to the rest of `text`."""
    for pattern in _UNEVALUATED_GRADIENTS:
        if match := re.fullmatch(pattern, text.strip("$ "), re.DOTALL):
            operand = _try_parse(mark_as_latex(text, match["operand"]), scope)
            name = match["name"]
            is_in_variable = not name or _try_parse(mark_as_latex(text, name), scope) is variable
            if operand and operand.is_scalar and is_in_variable:
                return Gradient(operand, variable)
    return None


def strip_markup(text: str) -> str:
    return re.sub(rf"{_SPACING}|{_FONT}|[{{}}$]", " ", text)


def has_only_names(text: str) -> bool:
    """Return whether `text` has no arithmetic, apart from the fraction of a derivative."""
    text = re.sub(_ARGUMENT_LIST, " ", re.sub(f"{_SPACING}|{_SUBSCRIPT}|{_DECORATION}", " ", text))
    pattern = r"(?:[^\W\d]\w*+|[\s\\/'′:.∇∂])+"
    return re.fullmatch(pattern, strip_markup(text)) is not None


def _try_parse(text: str, scope: Scope) -> Expr | None:
    with suppress(DeriveError):
        return parse(text, scope)
    return None


def _is_derivative_label(text: str, scope: Scope) -> bool:
    """Return whether `text` is like `∇_θ J(θ)` or `dJ/dw[j]`."""
    return (
        bool(re.search(_DERIVATIVE, text)) and has_only_names(text) and not _try_parse(text, scope)
    )


def _is_name_label(text: str, scope: Scope, label_names: set[str]) -> bool:
    """Return whether `text` is like `g`, `f'(x)` or `The answer is g`."""
    if expr := _try_parse(text, scope):
        return isinstance(expr, Symbol | Named) and expr.name in label_names
    words = re.findall(r"[^\W\d]\w*", re.sub(f"{_ARGUMENT_LIST}|{_SUBSCRIPT}", " ", text))
    # With a name of the problem it is a formula in which another name is unknown.
    return has_only_names(text) and (len(words) == 1 or scope.names.isdisjoint(words))
