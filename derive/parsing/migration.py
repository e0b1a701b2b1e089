"""Rewrites the text of a format 1 problem file so that it keeps the meaning that it had."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from derive.expr import DeriveError, Model, Objective
from derive.expr.errors import Edit
from derive.parsing.declarations import TYPE_WORDS
from derive.parsing.format_1 import enable_format_1_names
from derive.parsing.formulas import is_latex
from derive.parsing.keywords import ALIASES, RESERVED
from derive.parsing.problem_parser import find_goal, parse_file_statements, parse_problem_file
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.source_ranges import find_end
from derive.parsing.statements import split_statements, strip_comments
from derive.parsing.suggestions import apply_edits, normalize_newlines
from derive.printing import format_declaration

_SPACING = r"(?:[\s&~]|\\[,;:! ]|\\q?quad\b|\\hspace\{[^{}]*\})"
_EQUATION_NUMBER = re.compile(
    rf"(?<=[^-+*/=,(\[{{:\s&~])(?<!\\cdot)(?<!\\times){_SPACING}++"
    r"(?P<number>(?:\\[a-z]+\s*\{\s*\([0-9.]+\)\s*\})|\(\s*[A-Z]?[0-9.]+[a-z]?\s*\))"
    r"(?=(?:[\s$.,]|\\[\])\\]|\\end\{[a-z*]+\}|\\(?:label|tag)\{[^{}]*\}|\\nonumber)*+\Z)"
)
_BRACKETED_EXPONENT = re.compile(
    r"(?P<base>[A-Za-z]*)\}*\s*\^\s*\{\s*"
    r"(?P<bracketed>(?:\\left)?\[\s*(?P<exponent>[0-9]+)\s*(?:\\right)?\])\s*\}"
)
_SUM_INDEX = re.compile(r"(?:\\sum|\\Sigma|[∑Σ])(?:\s*\\limits)?\s*_\s*\{?\s*([A-Za-z])")
_UPPER_LIMITS = [
    re.compile(pattern)
    for pattern in (
        r"_\s*\{\s*(?P<index>\w)\s*=\s*1\s*\}\s*\^\s*\{?\s*(?P<limit>[A-Za-z])(?![-+_])",
        r"\^\s*\{?\s*(?P<limit>[A-Za-z])\s*\}?\s*_\s*\{\s*(?P<index>\w)\s*=\s*1\s*\}",
        r"(?P<index>\w)₌₁(?P<limit>[ⁱʲᵏᵗⁿ])",
    )
]
_FACTS = r"(?:(?:real|vector|and|non.?negative|positive|binary|counts?|signs?)\b[\s,]*)*"
_TYPE_WORD_SIZE = re.compile(
    rf"(?i):\s*{_FACTS}(?P<size>{'|'.join(TYPE_WORDS)})\b\s*{_FACTS}(?=[,.]|\Z)"
)
_SIZE_LETTERS = dict(zip("pdqrsuvkmn", "ᵖᵈ ʳˢᵘᵛᵏᵐⁿ", strict=True))


def migrate_text(text: str) -> str:
    """Return `text` with format 1's meaning made explicit wherever today's meaning differs.

    Comments and line endings are kept. A text that format 1 did not accept is returned unchanged
    if it parses today; otherwise its DeriveError is raised.
    """
    try:
        migrated = _declare_changed_shapes(_resolve_refusals(_respell_changed_syntax(text)))
    except DeriveError:
        parse_problem_file(text)
        return text
    return text if _parse_meaning(text) == _parse_meaning(migrated) else migrated


def _parse_meaning(text: str) -> object:
    """Return a value that is equal for two texts if their symbols and formulas are equal."""
    try:
        return _get_meaning(parse_file_statements(text))
    except DeriveError:
        return None


def _get_meaning(problem: Objective | Model) -> object:
    body = problem.formula if isinstance(problem, Objective) else problem.distributions
    return problem.scope.symbols, body


def _respell_changed_syntax(text: str) -> str:
    span = strip_comments(Span.from_source(normalize_newlines(text)))
    edits = [
        edit
        for statement in split_statements(span)
        for find_edits in (
            _respell_equation_numbers,
            _respell_exponents,
            _respell_upper_limits,
            _respell_sizes,
        )
        for edit in find_edits(statement)
    ]
    return apply_edits(text, edits)


def _find_matches(pattern: re.Pattern[str], statement: Span) -> Iterator[re.Match[str]]:
    return pattern.finditer(statement.text, statement.start, statement.end)


def _respell_equation_numbers(statement: Span) -> Iterator[Edit]:
    """`\\qquad (3)` was a factor."""
    sign = r"\cdot " if is_latex(statement.content) else "* "
    for match in _find_matches(_EQUATION_NUMBER, statement):
        word = re.search(r"[A-Za-z]*\Z", statement.text[statement.start : match.start()][-20:])
        if word and ALIASES.get(word[0], word[0]) not in RESERVED:  # else it is an argument
            yield Edit(statement.source, match.start("number"), match.start("number"), sign)


def _respell_sizes(statement: Span) -> Iterator[Edit]:
    """`w: probability` declared a vector, with a size of that name."""
    if not find_goal(statement.content):
        for match in _find_matches(_TYPE_WORD_SIZE, statement):
            yield Edit(statement.source, *match.span("size"), f"({match['size']})")


def _respell_exponents(statement: Span) -> Iterator[Edit]:
    """`W^{[2]}` was a power. A file that declares the layer's name `W_2` means that name."""
    for match in _find_matches(_BRACKETED_EXPONENT, statement):
        declaration = rf"\b{match['base']}_?{match['exponent']}\b[\w ,]*[:=]"
        if not (match["base"] and re.search(declaration, statement.text)):
            yield Edit(statement.source, *match.span("bracketed"), match["exponent"])


def _respell_upper_limits(statement: Span) -> Iterator[Edit]:
    """In `\\sum_{j=1}^i`, `i` was the name of a size even if it was also an index."""
    for match in (each for pattern in _UPPER_LIMITS for each in _find_matches(pattern, statement)):
        limit = unicodedata.normalize("NFKC", match["limit"])
        if not _is_index(limit, match.start(), statement):
            continue
        is_superscript = limit != match["limit"]
        if re.search(rf"(?m)(?:^|;)[\w ,]+:[\w ,×(]*\b{limit}\b[\w ,×)]*(?:$|;)", statement.text):
            # The declared size is implied by the subscripts, so the limits can be omitted.
            closing = statement.text.count("{", *match.span()) > statement.text.count(
                "}", *match.span()
            )
            end = statement.text.index("}", match.end()) + 1 if closing else match.end()
            index = match["index"] if is_superscript else f"_{{{match['index']}}}"
            yield Edit(statement.source, match.start(), end, index)
        else:
            size = _choose_size_name(statement.text, is_superscript)
            yield Edit(statement.source, *match.span("limit"), size)


def _is_index(letter: str, offset: int, statement: Span) -> bool:
    """Return True if `letter` is `i`, `j` or the index of a sum that encloses `offset`."""
    return letter in "ij" or any(
        match[1] == letter
        and match.end() <= offset < find_end(SourceLocation(statement.text, match.start())).offset
        for match in _find_matches(_SUM_INDEX, statement)
    )


def _choose_size_name(text: str, is_superscript: bool) -> str:
    used = re.sub(r"\\[A-Za-z]+|[a-z]{3,}", "", unicodedata.normalize("NFKC", text))
    for letter, superscript in _SIZE_LETTERS.items():
        if letter not in used and (not is_superscript or superscript in "ᵏᵐⁿ"):
            return superscript if is_superscript else letter
    raise DeriveError("No letter is free to name the size of a sum.")


def _resolve_refusals(text: str) -> str:
    """Apply format 1's rewrite of each refusal until `text` parses."""
    visited = set()
    while True:
        visited.add(text)
        try:
            with enable_format_1_names():
                parse_file_statements(text)
        except DeriveError as error:
            rewrite = next((each for each in error.rewrites if each.is_format_1), None)
            if rewrite:
                text = _add_declarations(apply_edits(text, rewrite.edits), rewrite.declarations)
            if text in visited:
                raise
        else:
            return text


def _declare_changed_shapes(text: str) -> str:
    """Declare every undeclared name, in the order of the arguments, if a shape has changed."""
    with enable_format_1_names():
        problem = parse_file_statements(text)
    if _parse_meaning(text) == _get_meaning(problem):
        return text
    inferred = [each for each in problem.scope.symbols if each.name in problem.scope.inferred]
    return _resolve_refusals(_add_declarations(text, list(map(format_declaration, inferred))))


def _add_declarations(text: str, declarations: Sequence[str]) -> str:
    """Insert `declarations` after the existing ones, to keep the order of the arguments."""
    goal = find_goal(text)
    if not declarations or not goal:
        return text
    newline = match[0] if (match := re.search(r"\r\n|\r|\n", text)) else "\n"
    lines = "".join(each + newline for each in declarations)
    if goal.text[goal.end :].strip("; \t\n"):
        return text + ("" if text.endswith(("\r", "\n")) else newline) + lines
    return apply_edits(text, [goal.location.make_edit(0, lines)])
