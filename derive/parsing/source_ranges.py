"""Finds where an operand starts and ends in the source text, to build the edits of a rewrite."""

import re

from derive.expr.errors import Edit
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.syntax import Syntax

# A token's location excludes the commands that size, embolden or accent it.
_MARKUP = re.compile(
    r"(?:\\(?:m?left|[bB]igg?l?|math[a-z]+|bold[a-z]*|bm|vec|(?:wide)?(?:hat|tilde)|bar|overline)"
    r"\s*\{?\s*)*\Z"
)
_SIZING = r"(?:\\(?:m?left|m?right|[bB]igg?[lr]?)\s*)?"
_TOKEN = re.compile(
    r"(?P<exponent>(?:\.?\^|\.?\*\*)\s*[-+*]?|(?<=[0-9])[eE][-+](?=[0-9]))"
    rf"|(?P<opening>{_SIZING}(?:[(\[{{⟨]|\\(?:\{{|langle|l[vV]ert)))"
    rf"|(?P<closing>{_SIZING}(?:[)\]}}⟩]|\\(?:[}})\]]|rangle|r[vV]ert)))"
    rf"|{_SIZING}(?P<bar>\\\||\|\||[|‖]|\\[vV]ert)"
    r"|(?P<product>(?:\.?[*/]|[@×⊙⊘]|\\(?:cdot|times|odot|div)(?![a-z]))\s*-?)"
    r"|(?P<separator>[-+,;=~$#%\n]|\\\\|\\(?:q?quad|end|tag|label)\b|\.(?!\w)"
    r"|(?:\\[a-z]+\s*\{\s*)?\b(?:where|subject to)\b)"
    r"|\\(?:[A-Za-z]+|.)"
)
_TRAILING_SPACE = re.compile(r"(?:\\[,;:! ]|\s)*\Z")
_LOOKBEHIND_LENGTH = 200


def find_start(node: Syntax) -> SourceLocation:
    """Return the location of the first character of `node`, including its LaTeX markup."""
    text, offset = node.leftmost.location
    markup = _MARKUP.search(text, max(offset - _LOOKBEHIND_LENGTH, 0), offset)
    return SourceLocation(text, markup.start() if markup else offset)


def skip_space_backward(location: SourceLocation) -> SourceLocation:
    """Return the location after the last character before `location` that is not a space."""
    text, offset = location
    space = _TRAILING_SPACE.search(text, max(offset - _LOOKBEHIND_LENGTH, 0), offset)
    return SourceLocation(text, space.start() if space else offset)


def find_end(start: SourceLocation, stop_at_product: bool = False) -> SourceLocation:
    """Return the end of the term at `start`, or of its adjacent factors if `stop_at_product`."""
    text = Span.from_source(start.text).text
    depth, end = 0, len(text)
    open_bars: dict[str, int] = {}  # the offset of each kind of bar that is open
    for token in _TOKEN.finditer(text, text.rfind("\n", 0, start.offset) + 1):
        kind = token.lastgroup
        if kind == "bar":
            kind = "opening" if open_bars.pop(token["bar"], None) is None else "closing"
            if kind == "opening":
                open_bars[token["bar"]] = token.start()
        if token.start() < start.offset:
            continue
        depth += (kind == "opening") - (kind == "closing")
        is_separator = kind == "separator" or (stop_at_product and kind == "product")
        if depth < 0 or (depth == 0 and is_separator and token.start() > start.offset):
            end = token.start()
            break
    return skip_space_backward(SourceLocation(start.text, end))


def find_closing_bracket(start: SourceLocation) -> SourceLocation:
    """Return the location after the bracket that closes the first one at or after `start`."""
    depth = 0
    for token in _TOKEN.finditer(start.text, start.offset):
        depth += (token.lastgroup == "opening") - (token.lastgroup == "closing")
        if token.lastgroup == "closing" and depth == 0:
            return SourceLocation(start.text, token.end())
    return SourceLocation(start.text, len(start.text))


def enclose_range(
    start: SourceLocation, end: SourceLocation, opening: str = "(", closing: str = ")"
) -> tuple[Edit, Edit]:
    return start.make_edit(0, opening), end.make_edit(0, closing)


def replace_match(location: SourceLocation, pattern: str, replacement: str) -> tuple[Edit, ...]:
    """Return the edit that replaces `pattern` at `location`, or no edit if it does not match."""
    match = re.compile(pattern).match(Span.from_source(location.text).text, location.offset)
    return (location.make_edit(len(match[0]), match.expand(replacement)),) if match else ()


def insert_product_sign(start: SourceLocation, latex: bool) -> Edit:
    """Return the edit that puts an explicit product sign before the factor at `start`."""
    previous_end = skip_space_backward(start)
    space = start.text[previous_end.offset : start.offset]
    sign = r" \cdot " if latex else "*"
    if "\n" in space:  # the previous line may end in a comment
        return start.make_edit(0, sign.lstrip())
    return previous_end.make_edit(len(space), sign)
