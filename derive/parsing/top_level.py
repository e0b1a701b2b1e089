"""Searches a statement's text outside all brackets and LaTeX environments."""

import re
from collections.abc import Iterator

from derive.parsing.source_location import Span

TEXT_COMMAND = r"\\(?:text|textrm|textit|textbf|mathrm|mbox|operatorname)"
PADDING = r"(?:[\s$&~]|\\[,;:! \\]|\\q?quad\b)"
# An environment such as `aligned` only arranges lines, so it is not a bracket.
_BRACKET = (
    r"(?P<opening>[(\[{⟨]|\\\{|\\begin\s*\{d?cases\*?\})"
    r"|(?P<closing>[)\]}⟩]|\\\}|\\end\s*\{d?cases\*?\}|\\right\s*\.)|\\[\s\S]"
)


def make_word_pattern(word: str) -> str:
    """Return the regular expression for `word`, as plain text or inside a LaTeX text command."""
    padding = rf"(?:{PADDING}|[,:])*+"
    return (
        rf"{TEXT_COMMAND}\s*\{{{padding}{word}{padding}\}}|(?<![\w\\.]){word}(?:(?=[\s$\\&]|\Z)|:)"
    )


def find_top_level(span: Span, pattern: str) -> Iterator[re.Match[str]]:
    """Yield the matches of `pattern` that no bracket in `span` encloses."""
    depth = 0
    combined = re.compile(rf"(?P<target>{pattern})|{_BRACKET}")
    for match in combined.finditer(span.text, span.start, span.end):
        if match["target"] is None:
            depth += bool(match["opening"]) - bool(match["closing"])
        elif depth == 0:
            yield match


def split_top_level(span: Span, separator: str) -> tuple[list[Span], list[re.Match[str]]]:
    """Return the parts of `span` between top-level matches of `separator`, and those matches."""
    matches = list(find_top_level(span, separator))
    starts = [span.start, *(match.end() for match in matches)]
    ends = [*(match.start() for match in matches), span.end]
    return [span.slice_span(*bounds) for bounds in zip(starts, ends, strict=True)], matches


def strip_padding(span: Span) -> Span:
    """Return `span` without leading whitespace, alignment marks and LaTeX spaces."""
    padding = re.compile(rf"{PADDING}*+").match(span.text, span.start, span.end)
    return span.slice_span(padding.end()) if padding else span


def blank_matches(span: Span, pattern: str) -> Span:
    """Return `span` with each match of `pattern` replaced by spaces, which preserves offsets."""
    content = re.sub(pattern, lambda match: " " * len(match[0]), span.content)
    text = span.text[: span.start] + content + span.text[span.end :]
    return span._replace(text=text).slice_span(span.start)
