"""Converts an error's rewrites to suggestions: complete inputs that are known to parse."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from derive.expr.errors import DeriveError, Edit, Rewrite, Suggestion
from derive.parsing.source_location import Span

T = TypeVar("T")

_MAX_PARSED_LENGTH = 100_000  # characters over all attempts for one rewrite
_MAX_ATTEMPTS = 24  # parses for one rewrite
_MAX_SHOWN_LENGTH = 200
_MIGRATION_HINT = "If this file was written for format 1, `derive migrate FILE` keeps its meaning."


class ProblemText(NamedTuple):
    formula: str
    given: str

    def apply_rewrite(self, rewrite: Rewrite) -> "ProblemText":
        formula, given = (apply_edits(text, rewrite.edits) for text in self)
        separator = "\n" if re.search(r"[\n#%]", given) else "; "
        parts = [given.rstrip("; \n") if rewrite.declarations else given, *rewrite.declarations]
        return ProblemText(formula, separator.join(filter(None, parts)))


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply those `edits` whose source is `text`. Their offsets count a CRLF as one character."""
    source, characters = normalize_newlines(text), re.findall(r"(?s)\r\n|.", text)
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end), reverse=True):
        if edit.source == source:
            characters[edit.start : edit.end] = [edit.replacement]
    return "".join(characters)


def parse_with_suggestions(parse: Callable[[str, str], T], formula: str, given: str) -> T:
    """Return `parse(formula, given)`. An error with rewrites is raised with its suggestions."""
    try:
        return parse(formula, given)
    except DeriveError as error:
        attach_suggestions(error, parse, ProblemText(formula, given))
        raise


def attach_suggestions(
    error: DeriveError, parse: Callable[[str, str], object], original: ProblemText
) -> None:
    """Set `error.suggestions` to the rewrites that `parse` accepts, and extend its message."""
    suggestions: dict[ProblemText, Suggestion] = {}
    for rewrite in error.rewrites:
        limit = min(_MAX_ATTEMPTS, _MAX_PARSED_LENGTH // (len("".join(original)) + 1))
        if found := _complete_rewrite(parse, original, rewrite, iter(range(limit))):
            suggestions.setdefault(ProblemText(found.formula, found.given), found)
    error.suggestions = tuple(suggestions.values())
    if error.suggestions:
        lines = [_format_suggestion(each, original) for each in error.suggestions]
        heading = "Write one of these:" if len(lines) > 1 else "Write this:"
        error.args = ("\n".join([str(error), heading, *lines]),)


def attach_file_suggestions(
    error: DeriveError, text: str, goal: Span | None, parse: Callable[[str, str], object]
) -> None:
    """As `attach_suggestions`, where `goal` is the formula and the rest of `text` is `given`."""
    if goal and error.rewrites:
        source = normalize_newlines(text)
        original = ProblemText(
            source[goal.start : goal.end], source[: goal.start] + source[goal.end :]
        )
        rewrites = error.rewrites
        error.rewrites = tuple(
            each._replace(edits=tuple(_move_edit(edit, goal, original) for edit in each.edits))
            for each in rewrites
        )
        attach_suggestions(error, parse, original)
        error.rewrites = rewrites
    if any(rewrite.is_format_1 for rewrite in error.rewrites):
        error.args = (f"{error}\n{_MIGRATION_HINT}",)


def _move_edit(edit: Edit, goal: Span, parts: ProblemText) -> Edit:
    """Convert an edit of a file to an edit of its goal or of its other statements."""
    if goal.start <= edit.start <= goal.end:
        source, shift = parts.formula, goal.start
    else:
        source, shift = parts.given, goal.end - goal.start if edit.start > goal.end else 0
    return Edit(source, edit.start - shift, edit.end - shift, edit.replacement)


def _complete_rewrite(
    parse: Callable[[str, str], object],
    text: ProblemText,
    rewrite: Rewrite,
    attempts: Iterator[int],
) -> Suggestion | None:
    """Apply `rewrite`, and resolve each further ambiguity by its first rewrite that parses."""
    rewritten = text.apply_rewrite(rewrite)
    if rewritten == text or next(attempts, None) is None:
        return None
    try:
        parse(*rewritten)
    except DeriveError as error:
        # Format 1's meaning of one part goes with format 1's meaning of the others.
        for each in sorted(
            error.rewrites, key=lambda each: each.is_format_1 != rewrite.is_format_1
        ):
            if found := _complete_rewrite(parse, rewritten, each, attempts):
                descriptions = dict.fromkeys([rewrite.description, *found.description.split("; ")])
                return found._replace(description="; ".join(descriptions))
        return None
    return Suggestion(rewrite.description, *rewritten)


def _format_suggestion(suggestion: Suggestion, original: ProblemText) -> str:
    """Show the description, then the formula and the statements of `given` if they changed."""
    before, after = (
        re.split(r"\s*(?:\n|(?<!\\);)\s*", each.given.strip()) for each in (original, suggestion)
    )
    lines = [statement for statement in after if statement not in before]
    if suggestion.formula != original.formula:
        lines.append(suggestion.formula)
    return "\n".join(
        [f"  {suggestion.description}:", *(f"    {_format_line(each)}" for each in lines)]
    )


def _format_line(text: str) -> str:
    line = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    return line if len(line) <= _MAX_SHOWN_LENGTH else line[: _MAX_SHOWN_LENGTH - 3] + "..."
