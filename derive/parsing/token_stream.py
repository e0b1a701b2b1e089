"""The state of a scan: the tokens so far, and the brackets that are open."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from derive.parsing.limits import MAX_DEPTH, check_nesting
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.syntax import Token

CLOSERS = {"(": ")", "[": "]", "{": "}", "⟨": "⟩", "|": "|", "‖": "‖"}


class NameContext(NamedTuple):
    """The names in scope, on which tokenisation depends."""

    declared: Collection[str]  # by the user
    is_complete: bool = False  # whether any other name would be an error
    internal: bool = False  # whether `d(...)` and its like are functions
    functions: Collection[Any] = ()  # defined by the user
    splits_products: bool = False  # whether an undeclared `xy` or `Ax` is a product


class TokenStream:
    def __init__(self, span: Span, names: NameContext) -> None:
        self.source, self.text, self.position, self.end = span
        self.names, self.declared_names = names, names.declared
        self.tokens: list[Token] = []
        self.open_brackets: list[Token] = []  # a stack of the unclosed brackets
        self.callees: list[str] = []  # the function before each unclosed bracket, or ""
        self.start = self.position  # of the current match
        self.spaced = False
        self.depth = 0
        self.indices = {"i", "j"}  # letters that are indices when they are subscripts

    @contextmanager
    def enter_nesting(self) -> Iterator[None]:
        self.depth += 1
        check_nesting(self.depth, self.location, MAX_DEPTH)
        yield
        self.depth -= 1

    @property
    def location(self) -> SourceLocation:
        return SourceLocation(self.source, self.start)

    @property
    def after_operand(self) -> bool:
        return bool(self.tokens) and self.tokens[-1].type in ("ATOM", "CLOSE", "POSTFIX")

    @property
    def after_number(self) -> bool:
        return self.after_operand and self.tokens[-1].value[:1] == ("number",)

    @property
    def last_name(self) -> str:
        """The name in the last token, or ""."""
        is_name = (
            self.tokens and self.tokens[-1].type == "ATOM" and self.tokens[-1].value[0] == "name"
        )
        return self.tokens[-1].value[1] if is_name else ""

    def match_lookahead(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.position, self.end)

    def peek_bracket_content(self, start: int) -> str:
        """Return the text from `start` to its closing bracket, without nested brackets."""
        depth, characters = 0, []
        for index in range(start, self.end):
            character = self.text[index]
            depth += (character in "([{") - (character in ")]}")
            if depth < 0:
                break
            if depth == 0:
                characters.append(character)
        return "".join(characters)

    def emit_token(self, kind: str, value: Any = None) -> None:
        self.tokens.append(Token(kind, value, self.location, self.spaced))
        self.spaced = False

    def emit_name(self, name: str) -> None:
        self.emit_token("ATOM", ("name", name))

    def rename_last_token(self, *candidates: str) -> None:
        """Rename the last token to the first declared candidate, or else to `candidates[0]`."""
        chosen = next((each for each in candidates if each in self.declared_names), candidates[0])
        self.tokens[-1].value = ("name", chosen)

    def append_suffix(self, suffix: str) -> None:
        self.rename_last_token(f"{self.last_name}_{suffix}", self.last_name + suffix)

    def open_bracket(self, bracket: str) -> None:
        is_call = self.tokens and self.tokens[-1].type in ("FUNCTION", "METHOD")
        self.callees.append(self.tokens[-1].value if is_call and bracket in "([{" else "")
        self.emit_token("OPEN", bracket)
        self.open_brackets.append(self.tokens[-1])
        check_nesting(len(self.open_brackets), self.location)

    def scan_closing(self, text: str) -> None:
        self.close_bracket(text)

    def close_bracket(self, text: str) -> None:
        if not self.open_brackets:
            raise self.location.make_error(
                f"This `{text}` closes nothing", "Remove it, or open it earlier."
            )
        self.callees.pop()
        opened = self.open_brackets.pop().value
        if CLOSERS[opened] != text:
            raise self.location.make_error(
                f"This `{text}` comes while a `{opened}` is open", f"Add a `{CLOSERS[opened]}`."
            )
        self.emit_token("CLOSE", "2 or F" if text in "|‖" else "")

    def scan_bar(self, text: str) -> None:
        innermost = (
            self.open_brackets[-1].value if self.open_brackets and self.after_operand else ""
        )
        if text == "|" and innermost and self.callees[-1] == "normal_density":
            index = len(self.tokens) - 1
            while (
                self.tokens[index].type != "_COMMA"
                and self.tokens[index] is not self.open_brackets[-1]
            ):
                index -= 1
            if self.tokens[index].type != "_COMMA":  # the bar of N(x | mean, variance)
                self.emit_token("_COMMA", ",")
                return
        if text == "||" and innermost == "|":
            self.position -= 1
            text = "|"
        bracket = "|" if text == "|" else "‖"
        if innermost == bracket:
            self.scan_closing(bracket)
        else:
            self.open_bracket(bracket)
