"""Splits a problem's text into statements."""

import re
from collections.abc import Iterator

from derive.parsing.source_location import Span
from derive.parsing.where_clause import CONSTRAINT_KEYWORD, WHERE_KEYWORD

_COMMENT = re.compile(r"(?<!\\)[#%][^\r\n]*")
_BREAKS = re.compile(r"\\begin\b|\\end\b|\\[^\r\n]|[(\[{]|[)\]}]|;|\n\s*")
_CONTINUATION_SUFFIXES = ("+", "-", "*", "/", "^", "@", ",", "=", "~", ":", "×", "⊙", "\\\\")
_CONTINUATION_PREFIX = re.compile(r"(?:[-+*/@×⊙&$]|\.[*/^]|\\(?:q?quad|end|right|\]))")
_STARTS_STATEMENT = re.compile(r"[\w \t,]++(?::|=(?!\s*1\s*\}))")
_STARTS_DECLARATION = re.compile(r"[\w \t,\\]++:(?!=)|index\s+from\b")


def strip_comments(span: Span) -> Span:
    """`#` starts a comment; so does `%` at the start of a line or in LaTeX."""

    def blank_comment(comment: re.Match[str]) -> str:
        if comment[0][0] == "%":
            before = span.text[span.text.rfind("\n", 0, comment.start()) + 1 : comment.start()]
            if before.strip() and "\\" not in before:
                return comment[0]
        return " " * len(comment[0])

    return span._replace(text=_COMMENT.sub(blank_comment, span.text)).slice_span(span.start)


def find_first_comment(source: str) -> str:
    """Return the first full-line comment that contains a letter or a digit."""
    comments = re.finditer(r"(?m)^[\ufeff \t]*#+([^\r\n]*)", source)
    titles = (" ".join(comment[1].split()).rstrip("# ") for comment in comments)
    return next((title for title in titles if any(map(str.isalnum, title))), "")


def split_statements(span: Span) -> list[Span]:
    """Return the statements. One with `subject to` extends to the next declaration."""
    statements: list[Span] = []
    has_constraints = False
    for line in _split_lines(span):
        is_constraint = has_constraints and not _STARTS_DECLARATION.match(line.content)
        if statements and (is_constraint or CONSTRAINT_KEYWORD.match(line.content)):
            statements[-1], has_constraints = statements[-1]._replace(end=line.end), True
        else:
            statements.append(line)
            has_constraints = bool(CONSTRAINT_KEYWORD.search(line.content))
    return statements


def _split_lines(span: Span) -> Iterator[Span]:
    """Split at `;` and at line ends, unless a bracket or an operator continues the statement."""
    start, depth = span.start, 0
    for match in _BREAKS.finditer(span.text, span.start, span.end):
        if match[0] in ("(", "[", "{", r"\[", r"\{", r"\(", r"\begin"):
            depth += 1
        elif match[0] in (")", "]", "}", r"\]", r"\}", r"\)", r"\end"):
            depth -= 1
        elif match[0][0] in ";\n":
            statement = span.slice_span(start, match.start())
            if _is_statement_end(statement, match, depth):
                if statement.content:
                    yield statement
                start, depth = match.end(), 0
    if (last := span.slice_span(start)).content:
        yield last


def _is_statement_end(statement: Span, match: re.Match[str], depth: int) -> bool:
    if match[0] == ";":
        return depth <= 0
    if statement.content and WHERE_KEYWORD.match(statement.text, match.end()):
        return False
    if not statement.content or _STARTS_STATEMENT.match(statement.text, match.end()):
        return True
    is_open = depth > 0 or statement.content.endswith(_CONTINUATION_SUFFIXES)
    if not is_open and "$" in statement.content:
        is_open = statement.content.replace("$$", "$").count("$") % 2 == 1
    return not (is_open or _CONTINUATION_PREFIX.match(statement.text, match.end()))
