"""Lines of Python, laid out as `ruff format` leaves them."""

import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 100
INDENT = "    "


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else line for line in lines]


def format_bracketed(opening: str, items: Sequence[str], closing: str, depth: int) -> list[str]:
    """Return `items` in brackets: on one line if they fit, or else one per line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if fits_line(line, depth):
        return [line]
    return [opening, *indent_lines(f"{each}," for each in items), closing.removeprefix(",")]


def format_assignment(
    targets: Sequence[str], function: str, args: Sequence[str], depth: int
) -> list[str]:
    """Return the lines of `a, b = function(...)`."""
    opening = f"{', '.join(targets)} = {function}("
    if len(targets) == 1 or fits_line(opening, depth):
        return format_bracketed(opening, args, ")", depth)
    names = indent_lines(f"{each}," for each in targets)
    return ["(", *names, *format_bracketed(f") = {function}(", args, ")", depth)]


def format_return(values: Sequence[str], depth: int) -> list[str]:
    line = f"return {', '.join(values)}"
    if len(values) == 1 or fits_line(line, depth):
        return [line]
    return ["return (", *indent_lines(f"{each}," for each in values), ")"]


def format_tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def format_constant_tuple(name: str, strings: Sequence[str]) -> list[str]:
    closing = ",)" if len(strings) == 1 else ")"
    return format_bracketed(f"{name} = (", [quote_string(each) for each in strings], closing, 0)


def fits_line(line: str, depth: int) -> bool:
    return len(line) + depth * len(INDENT) <= WIDTH


def quote_string(text: str) -> str:
    """Quote `text` from the notation, which has no backslash or double quote."""
    return f'"{text}"'


def format_comment(text: str, depth: int) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(text, WIDTH - 2 - depth * len(INDENT))]


def format_docstring(paragraphs: Sequence[str | Sequence[str]], depth: int) -> list[str]:
    """Return a docstring. A paragraph may be a list of formulas, which keep their own lines."""
    width = WIDTH - depth * len(INDENT) - 3
    lines: list[str] = []
    for paragraph in filter(None, paragraphs):
        if isinstance(paragraph, str):
            lines += ["", *_wrap_text(paragraph, width - 3, "")]
        else:
            shown = (_wrap_text(line, width, INDENT) for line in paragraph)
            lines += ["", *(line for wrapped in shown for line in wrapped)]
    first, *rest = lines[1:]
    return [f'"""{first}', *rest, '"""'] if rest else [f'"""{first}"""']


def _wrap_text(text: str, width: int, subsequent_indent: str) -> list[str]:
    """Wrap and escape `text`, so that nothing in it can end the string or start an escape."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    words = " ".join(printable.replace('"', "'").split())
    # Room is left for doubled backslashes, and for characters that take two columns.
    is_wide = any(
        char == "\\" or ord(char) > 0x2E7F or 0x1100 <= ord(char) < 0x1160 for char in words
    )
    lines = textwrap.wrap(
        words,
        width // 2 if is_wide else width,
        subsequent_indent=subsequent_indent,
        break_on_hyphens=False,
    )
    return [line.replace("\\", "\\\\") for line in lines]
