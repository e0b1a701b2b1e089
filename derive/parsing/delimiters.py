"""Strips the text around a formula: `$...$`, `J(θ) =`, `\\min_θ` and a full stop."""

import re
from collections.abc import Collection
from typing import NamedTuple

from derive.parsing.formulas import is_latex
from derive.parsing.latex_commands import LAYOUT_ENVIRONMENT, match_braces, remove_markup
from derive.parsing.source_location import Span

_GROUP = r"\{(?:[^{}]|" * 5 + r"\{[^{}]*+\}" + r")*+\}" * 5  # nested at most six deep
_SPACE = r"(?:[\s&]|\\[,;:! ]|\\q?quad\b)*+"
_SCRIPT = rf"(?:\\[A-Za-z]++\s*{_GROUP}|{_GROUP}|\\[A-Za-z]++|[^\s\\])"
_ENVIRONMENT = rf"\s*\{{{LAYOUT_ENVIRONMENT}\}}"
_OPENING = (
    rf"(?:[\s$&]|\\[\[(,;:! ]|\\q?quad\b|\\begin{_ENVIRONMENT}|\\(?:display|text)style\b"
    r"|\\text\w*\s*\{[A-Za-z ]+(?<!ize)(?<!ise):\s*\}"
    rf"|\\begin\{{array\}}\{{[lcr]+\}}(?=\s*\\[a-z]+\{{\s*m(?:in|ax)imi)"
    rf"|\\(?:label|tag\*?)\s*{_GROUP})*+"
)
_CLOSING = (
    rf"(?:[\s$&,;]|(?<!\\right)\.|\\[\]),;:! \\]|\\q?quad|\\no(?:number|tag)|\\text\s*\{{[\s.,]*\}}"
    rf"|\\end{_ENVIRONMENT}|\\end\{{array\}}|\\(?:label|tag\*?)\s*{_GROUP})"
)
_NUMBER_LABEL = r"\(\s*(?:[A-Z]\.?)?[0-9]+(?:\.[0-9]+)*[a-z]?\s*\)"
_REMARK = r"\\(?:text\w*|mbox|mathrm)\s*\{\s*\((?:[A-Za-z][-\w ]{3,}|[0-9.]+)\)\s*\}"
# An equation number or a remark in parentheses, after a wide space or a punctuation mark.
_TRAILING_LABEL = re.compile(
    rf"(?:\\q?quad|\\hfill|\\eqno|\\hspace\*?\{{[\w. ]*\}}|(?<!\\)[.,]\s|&&){_SPACE}"
    rf"(?:{_NUMBER_LABEL}|{_REMARK})\Z"
)
_WRAPPER = re.compile(r"\\boxed\s*\{|\{(?=\s*\\(?:(?:display|text)style\b|begin\s*\{(?!d?cases)))")
_LETTER = rf"(?:\\[A-Za-z]++\s*{_GROUP}|\\(?:hat|mathcal|cal)\s*\\?\w++|\\?[^\W_]++|{_GROUP})"
_SYMBOL = rf"(?:{_LETTER}(?:\s*[_^]\s*(?:\w++|{_SCRIPT})|\*)*+)"
_ARGUMENTS = r"(?:\s*(?:\\left)?\((?:[^()=]|\([^()=]*\))*\))?"
_DERIVATIVE = (
    rf"(?:\\nabla|∇)(?:_{_SCRIPT})?\s*(?:{_SYMBOL}\s*){{0,2}}"
    rf"|\\frac\s*(?=\{{\s*\\partial){_GROUP}\s*{_GROUP}"
)
_EQUALS = (
    rf"(?::?=|\\(?:coloneqq|triangleq|equiv|doteq)|\\(?:stackrel|overset)\s*{_GROUP}\s*\{{=\}}"
    r"|\\in(?=\s*(?:\\underset|\\(?:[a-z]+\*?\s*\{)?arg)))"
)
_LOGARITHM = rf"-?\s*\\(?:log|ln)(?![a-z]){_SPACE}"
_LEFT_SIDE = rf"(?:{_DERIVATIVE}|(?:{_LOGARITHM})?(?P<symbol>{_SYMBOL})){_ARGUMENTS}"
_HEAD = rf"{_LEFT_SIDE}{_SPACE}{_EQUALS}{_SPACE}"
_ARG = r"arg[\s~]*(?:\\[,;:! ]\s*)?"
_FONT = r"(?:(?:operatorname\*?|text\w*|mathrm|mathop)\s*\{\s*(?:\\rm\s*|\\mathrm\s*\{)?)"
_WORD = rf"(?:\\(?:{_FONT}arg\s*\}}{_SPACE}|{_ARG}))?\\{_FONT}?(?:\\?{_ARG}\\?)?\\?"
_SENSE = rf"(?P<sense>min|max)(?:imi[sz]e)?(?![A-Za-z])(?:{_SPACE}\}})*"
_SUBSCRIPTED_OPTIMUM = rf"{_WORD}{_SENSE}(?:\s*\\limits)?\s*_\s*(?P<over>{_SCRIPT})"
_UNDERSET = rf"(?:\\{_ARG})?(?:\{{\s*)?\\underset\s*(?P<over>{_GROUP})\s*(?:\{{\s*)?{_WORD}{_SENSE}"
_BARE_OPTIMUM = rf"{_WORD}{_SENSE}(?!\s*(?:\\left|\\[bB]ig+l?)?\s*(?:[(\[{{]|\\\{{))"


class UnwrappedFormula(NamedTuple):
    formula: Span
    is_latex: bool
    sense: str | None = None
    variables: Span | None = None


def unwrap_formula(
    span: Span, used_names: Collection[str], latex: bool = False
) -> UnwrappedFormula:
    latex = latex or is_latex(span.content)
    if latex:
        span = strip_delimiters(span)
    elif span.content.endswith((".", ",", ";")):
        span = span.slice_span(span.start, span.end - 1)
    span = _strip_head(span, used_names)
    if not latex or not re.search("min|max", span.content):
        return UnwrappedFormula(span, latex)
    for pattern in (_SUBSCRIPTED_OPTIMUM, _UNDERSET, _BARE_OPTIMUM):
        if optimum := re.compile(pattern).match(span.text, span.start, span.end):
            body = span.slice_span(optimum.end())
            if pattern != _BARE_OPTIMUM and _is_index_range(optimum["over"], body.content):
                break
            formula = _strip_head(strip_delimiters(body), used_names)
            variable_span = (
                _extract_variables(span.slice_span(*optimum.span("over")))
                if pattern != _BARE_OPTIMUM
                else None
            )
            return UnwrappedFormula(formula, True, optimum["sense"] + "imize", variable_span)
    return UnwrappedFormula(span, latex)


def _is_index_range(subscript: str, body: str) -> bool:
    r"""Return True for the `j` of `\max_j x_j`, which occurs in `body` only inside scripts."""
    index = re.match(r"(?:[01]<=?)?([ijklnt])(?![A-Za-z0-9_])", remove_markup(subscript))
    if not index:
        return False
    body = re.sub(r"\\[A-Za-z]+", " ", body)
    outside_scripts = re.sub(rf"_\s*{_SCRIPT}|\^\s*\{{\s*\(\w\)", "", body)
    return index[1] in body and (index[1] in "ij" or index[1] not in outside_scripts)


def _strip_head(span: Span, used_names: Collection[str]) -> Span:
    """Strip a leading `J(θ) =`, unless its name is in `used_names`: that is an equation."""
    if not re.search(_EQUALS, span.content):
        return span
    head = re.compile(_HEAD).match(span.text, span.start, span.end)
    return span.slice_span(head.end()) if head and head["symbol"] not in used_names else span


def strip_delimiters(span: Span) -> Span:
    r"""Strip what surrounds a formula: `$`, `{\displaystyle ...}`, punctuation and a label."""
    closing_offsets = match_braces(span.text)
    while True:
        span = _strip_trailing_label(_strip_padding(span))
        wrapper = _WRAPPER.match(span.text, span.start, span.end)
        if not wrapper or closing_offsets.get(wrapper.end() - 1) != span.end - 1:
            return span
        span = span.slice_span(wrapper.end(), span.end - 1)


def _strip_padding(span: Span) -> Span:
    opening = re.compile(_OPENING).match(span.text, span.start, span.end)
    span = span.slice_span(opening.end()) if opening else span
    last = re.compile(_CLOSING + r"\Z")
    while closing := last.search(span.text, max(span.start, span.end - 80), span.end):
        span = span._replace(end=closing.start())
    return span


def _strip_trailing_label(span: Span) -> Span:
    label = _TRAILING_LABEL.search(span.text, max(span.start, span.end - 120), span.end)
    formula = _strip_padding(span._replace(end=label.start())) if label else span
    has_operand = not formula.content.endswith((*"+-*/^=", r"\cdot", r"\times"))
    return formula if formula.content and has_operand else span


def _extract_variables(span: Span) -> Span:
    """`{w \\in \\mathbb{R}^n, b}` names w and b. Any other condition is a constraint."""
    if span.content.startswith("{"):
        span = span.slice_span(span.start + 1, span.end - 1)
    space = rf"\\in\s*(?:\\math(?:bb|bf)\s*(?:\{{R\}}|R)|\\R\b|R\b)(?:\s*\^\s*{_SCRIPT})?|\\[,;! ]"
    content = re.sub(space, lambda match: " " * len(match[0]), span.content)
    if re.search(r"[<>=:]|\\(?:in|geq?|leq?|succ|succeq)\b", content):
        raise span.location.make_error(
            "Constraints are not supported",
            "Declare what is known, as in `s: positive`, or add a penalty to the loss.",
        )
    # Remove the spaces inside each name, as in `\mathbf {w} _{0}`, and keep the length.
    length = len(content)
    content = re.sub(r"\\(?:mathbf|boldsymbol|bm)\s+(?=[\\A-Za-z])", "", content)
    content = re.sub(r"\s+(?=[{}_^])|(?<=[{_^])\s+", "", content).ljust(length)
    return span._replace(text=span.text[: span.start] + content + span.text[span.end :])
