"""Positions and ranges in the source text, for error messages with a caret."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from derive.expr import DeriveError
from derive.expr.errors import Edit, Rewrite

_CONTEXT_LENGTH = 60  # characters on each side of the caret


class SourceLocation(NamedTuple):
    text: str  # the complete input: a formula, the declarations or a file
    offset: int = 0

    def is_at(self, prefix: str) -> bool:
        return self.text.startswith(prefix, self.offset)

    def make_edit(self, length: int, replacement: str) -> Edit:
        """Return the edit that replaces `length` characters here; 0 makes it an insertion."""
        return Edit(self.text, self.offset, self.offset + length, replacement)

    def make_error(
        self,
        cause: str,
        hint: str = "",
        error_type: type[DeriveError] = DeriveError,
        rewrites: Iterable[Rewrite] = (),
    ) -> DeriveError:
        start = self.text.rfind("\n", 0, self.offset) + 1
        before = _replace_unprintable(self.text[start : self.offset][-_CONTEXT_LENGTH - 1 :])
        after = _replace_unprintable(
            self.text[self.offset : self.offset + _CONTEXT_LENGTH + 1].partition("\n")[0]
        )
        if len(before) > _CONTEXT_LENGTH:
            before = "..." + before[4:]
        if len(after) > _CONTEXT_LENGTH:
            after = after[:-4] + "..."
        if "\n" in self.text.strip():
            line = self.text.count("\n", 0, start) + 1
            cause = f"Line {line}: {cause}"
        width = sum(not unicodedata.combining(character) for character in before)
        lines = [f"{cause}.", f"    {before}{after}".rstrip(), f"    {' ' * width}^", hint]
        error = error_type("\n".join(filter(None, lines)))
        error.rewrites = tuple(rewrites)
        return error


class Span(NamedTuple):
    """A range of a text. Ignored characters are replaced by spaces, to preserve offsets."""

    source: str  # as typed
    text: str  # of the same length, with comments blanked and homoglyphs normalised
    start: int
    end: int

    @classmethod
    def from_source(cls, source: str) -> "Span":
        text = source if source.isascii() else "".join(map(_normalize_character, source))
        return cls(source, text, 0, len(source))

    @property
    def content(self) -> str:
        return self.text[self.start : self.end]

    @property
    def location(self) -> SourceLocation:
        return SourceLocation(self.source, self.start)

    def slice_span(self, start: int, end: int | None = None) -> "Span":
        """Return the range between two absolute offsets, without surrounding whitespace."""
        content = self.text[start : self.end if end is None else end]
        start += len(content) - len(content.lstrip())
        return self._replace(start=start, end=start + len(content.strip()))


_HOMOGLYPHS = {
    **dict.fromkeys("−–—‐‑‒", "-"),
    **dict.fromkeys("’‘′´ʼ`", "'"),
    **dict.fromkeys("·⋅∙•∗", "*"),
    **dict.fromkeys("∕⁄÷", "/"),
    **dict.fromkeys("∘○◦", "⊙"),
    **dict.fromkeys("\u0085\u2028\u2029", "\n"),
    "✕": "×",
    "⨯": "×",
    "∥": "‖",
    "∣": "|",
    "∼": "~",
    "ˆ": "^",
    "∆": "Δ",
    "ℓ": "ℓ",
    "⊺": "⊤",
    "\u0305": "\u0304",
}


def _normalize_character(character: str) -> str:
    if character in _HOMOGLYPHS:
        return _HOMOGLYPHS[character]
    if unicodedata.category(character) in ("Cf", "Zs"):
        return " "
    # Mathematical italics and full-width forms; a superscript is more than a style.
    if unicodedata.decomposition(character).startswith(("<font>", "<wide>", "<compat>")):
        simple = unicodedata.normalize("NFKC", character)
        if len(simple) == 1 and not (simple.isdigit() and ord(character) > 0xFFFF):
            return simple
    return character


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
