"""Printing, to terminals with and without Unicode."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from anyascii import anyascii
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from derive.documents import Document

_MAX_WIDTH = 110
_PIPED_WIDTH = 100
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LINE_BEFORE_CARET = re.compile(r".*(?=\n[ \t]*\^)")
_STYLES = {
    r"(?m)^.+(?=\n[═─=-]{3,}$)": "bold",
    r"(?m)^[═─]+$": "dim",
    r"(?m)^┃ .*$": "bold cyan",
    r"(?m)^ *passed\b": "green",
    r"(?m)^ *(inconclusive|not run)\b": "yellow",
    r"(?m)^ *FAILED\b|\AError:": "bold red",
}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a failed check

    @property
    def has_unicode(self) -> bool:
        return self.encoding.startswith("utf")

    def print_text(self, content: str) -> None:
        content = _CONTROL_CHARACTERS.sub("?", content)
        if not self.has_unicode:
            content = anyascii(_LINE_BEFORE_CARET.sub(_replace_non_ascii, content))
        text = Text(content)
        for pattern, style in _STYLES.items():
            text.highlight_regex(pattern, style)
        self.print(text, soft_wrap=True)


def _replace_non_ascii(line: re.Match[str]) -> str:
    return line[0].encode("ascii", "replace").decode()


def print_message(content: str = "") -> None:
    _Console().print_text(content)


def print_error(message: str) -> None:
    _Console(stderr=True).print_text(f"Error: {message}")


def print_document(document: "Document") -> None:
    console = _Console()
    width = min(console.width, _MAX_WIDTH) if console.is_terminal else _PIPED_WIDTH
    console.print_text(document.text(width, console.has_unicode).rstrip())


def write_stdout(source: str) -> None:
    """Write `source` as UTF-8, whatever the terminal's encoding."""
    sys.stdout.buffer.write(source.encode())
    sys.stdout.buffer.flush()


@contextmanager
def show_spinner(task: str) -> Iterator[None]:
    """Show a spinner on standard error, if that is a terminal."""
    console = _Console(stderr=True)
    if console.is_terminal:
        with console.status(Text(task), spinner="dots" if console.has_unicode else "line"):
            yield
    else:
        yield
