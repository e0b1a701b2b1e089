"""Splits `FORMULA subject to ... where ...` into the formula, its constraints and definitions."""

import re
from typing import NamedTuple

from derive.parsing.delimiters import strip_delimiters
from derive.parsing.formulas import is_latex
from derive.parsing.source_location import Span
from derive.parsing.top_level import (
    TEXT_COMMAND,
    blank_matches,
    make_word_pattern,
    split_top_level,
    strip_padding,
)

_WITH = rf"{TEXT_COMMAND}\s*\{{[\s,]*with\s*\}}|(?<=,)\s*with(?=\s+\w)"
WHERE_KEYWORD = re.compile(rf"(?:{make_word_pattern('where')}|{_WITH})(?!\s*[:=])")
_SUBJECT_TO = r"(?i:subject(?:\s|\\ |~)+to|such\s+that|s\.\s*t\.?)"
CONSTRAINT_KEYWORD = re.compile(rf"(?:{make_word_pattern(_SUBJECT_TO)})")
_STATEMENT_SIGN = re.compile(r"[=~:∈]|\\(?:sim|in)(?![A-Za-z])")
_SEPARATOR = (
    rf"[,;]|{make_word_pattern('and')}"
    r"|(?:\n|\\\\|\\q?quad\b)(?=[^-+*/=,;\n]{1,60}(?:=|\\sim\b))"
)
_SENSE_FONT = re.compile(r"\\(?:mbox|textrm|textit|textbf)(?=\s*\{\s*m(?:in|ax)imi[sz]e)")
_LAYOUT = (
    r"\\begin\{(?:array|alignat\*?|alignedat)\}\s*\{[^{}]*\}|\$"
    r"|\\(?:begin|end)\{(?:array|align(?:ed)?(?:at)?|equation|split|gather(?:ed)?)\*?\}"
)


class WhereClause(NamedTuple):
    formula: Span
    definitions: tuple[Span, ...] = ()
    is_latex: bool = False  # true for every part if any part contains LaTeX
    constraints: Span | None = None  # the text after `subject to`


def split_goal_clauses(span: Span) -> WhereClause:
    """As `split_where_clause`, where `subject to` may precede or follow the definitions."""
    span = span._replace(text=_SENSE_FONT.sub(lambda font: r"\text".ljust(len(font[0])), span.text))
    if not CONSTRAINT_KEYWORD.search(span.text, span.start, span.end):
        return split_where_clause(span)
    latex = is_latex(span.content)
    span = blank_matches(strip_delimiters(span), _LAYOUT)
    keyword = CONSTRAINT_KEYWORD.search(span.text, span.start, span.end)
    assert keyword
    before = split_where_clause(span.slice_span(span.start, keyword.start()))
    after = split_where_clause(span.slice_span(keyword.end()))
    definitions = (*before.definitions, *after.definitions)
    return WhereClause(strip_delimiters(before.formula), definitions, latex, after.formula)


def split_where_clause(span: Span) -> WhereClause:
    """`span` as a formula and definitions. Without the keyword, the formula is all of `span`."""
    keyword = WHERE_KEYWORD.search(span.text, span.start, span.end)
    if not keyword or not _STATEMENT_SIGN.search(span.text, keyword.end(), span.end):
        return WhereClause(span)
    return WhereClause(
        span.slice_span(span.start, keyword.start()),
        tuple(_split_definitions(span.slice_span(keyword.end()))),
        is_latex(span.content),
    )


def _split_definitions(span: Span) -> list[Span]:
    parts = map(strip_padding, split_top_level(span, _SEPARATOR)[0])
    return [part for part in parts if part.content]
