"""Documents for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from anyascii import anyascii

from derive.documents.blocks import Block, Equations, Figure, Heading, Line, Math, Paragraph, Table
from derive.documents.line_breaking import wrap_text
from derive.documents.printers import format_document_unicode
from derive.documents.writers.common import render_inline
from derive.expr import Expr
from derive.printing import format_plain

_INDENT = "  "
_GAP = 3
_MIN_REASON_WIDTH = 30
_SIGNS = {"<=": "≤", ">=": "≥"}
_NONBREAKING_SPACE = "\0"  # replaces a space inside a formula, to prevent wrapping there


def render_text(title: str, blocks: Sequence[Block], width: int, has_unicode: bool) -> str:
    numbers = (line.number for b in blocks if isinstance(b, Equations) for line in b.lines)
    number_width = max((len(f"({number}) ") for number in numbers if number), default=0)
    writer = _TextWriter(width, has_unicode, number_width)
    parts: list[list[str]] = []
    for _, run in groupby([Heading(title, 0), *blocks] if title else blocks, type):
        same_type_blocks = list(run)
        column = writer.compute_reason_column(same_type_blocks)
        parts += (writer.render_block(block, column) for block in same_type_blocks)
    return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts) + "\n"


class _TextWriter:
    def __init__(self, width: int, has_unicode: bool, number_width: int) -> None:
        self.width, self.has_unicode, self.number_width = width, has_unicode, number_width
        self.content_width = width - len(_INDENT) - _GAP

    def render_block(self, block: Block, column: int) -> list[str]:
        match block:
            case Heading(content, level):
                lines = self.wrap_paragraph(content, self.width)
                rule = ("═─·" if self.has_unicode else "=-.")[level]
                return [*lines, rule * max(map(len, lines), default=0)]
            case Paragraph(content, label):
                return self.wrap_paragraph(content, self.width, f"{label}: " if label else "")
            case Equations(equations, highlighted):
                margin = ("┃ " if self.has_unicode else "| ") if highlighted else _INDENT
                return [margin + line for line in self.render_equations(equations, column)]
            case Table(header, rows):
                cells = [
                    [" ".join(self.wrap_paragraph(c, 999)) for c in row] for row in (header, *rows)
                ]
                widths = [max(map(len, column)) + _GAP for column in zip(*cells, strict=True)]
                return [_INDENT + "".join(map(str.ljust, row, widths)) for row in cells]
            case Figure(_, caption):
                return self.wrap_paragraph(caption, self.width, "Figure: ")

    def compute_reason_column(self, blocks: Sequence[Block]) -> int:
        """Return the reasons' start column: after each formula that leaves `_MIN_REASON_WIDTH`."""
        steps = (b for b in blocks if isinstance(b, Equations) and not b.highlighted)
        lengths = [len(row) for b in steps for row, reason in self.generate_rows(b.lines) if reason]
        max_column = max(0, self.content_width - _MIN_REASON_WIDTH)
        return max((length for length in lengths if length <= max_column), default=max_column)

    def generate_rows(self, lines: Sequence[Line]) -> Iterator[tuple[str, str]]:
        lefts = [self.format_math(line.left) for line in lines]
        margin = max(map(len, lefts))
        number_width = self.number_width if any(line.number for line in lines) else 0
        for left, line in zip(lefts, lines, strict=True):
            sign = _SIGNS.get(line.sign, line.sign) if self.has_unicode else line.sign
            start = "".join(f"{part} " for part in (left.rjust(margin), sign) if part)
            start = (f"({line.number})" if line.number else "").ljust(number_width) + start
            first, *rest = wrap_text(
                self.format_math(line.right), max(20, self.content_width - len(start))
            )
            *leading_rows, last = [
                start + first,
                *(" " * (len(start) + 2) + continuation for continuation in rest),
            ]
            yield from ((row, "") for row in leading_rows)
            yield last, line.reason

    def render_equations(self, lines: Sequence[Line], column: int) -> Iterator[str]:
        for formula, reason in self.generate_rows(lines):
            reasons = self.wrap_paragraph(reason, self.content_width - column)
            if len(formula) > column and reasons:
                # The reason is on the next row, where an arrow links it to its formula.
                yield formula
                formula = ("↳" if self.has_unicode else "^").rjust(column + _GAP - 1)
            for start, content in zip_longest([formula], reasons, fillvalue=""):
                yield start.ljust(column + _GAP) + content

    def wrap_paragraph(self, content: str, width: int, label: str = "") -> list[str]:
        width = max(width, 20)

        def format_nonbreaking(formula: Expr | Math) -> str:
            runs = wrap_text(self.format_math(formula), width - 2)
            return " ".join(run.replace(" ", _NONBREAKING_SPACE) for run in runs)

        paragraph = label + render_inline(content, self.encode_text, format_nonbreaking)
        lines = textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)
        return [line.replace(_NONBREAKING_SPACE, " ") for line in lines]

    def encode_text(self, content: str) -> str:
        return content if self.has_unicode else anyascii(content)

    def format_math(self, formula: Expr | Math | None) -> str:
        if formula is None:
            return ""
        if isinstance(formula, Math):
            return formula.unicode if self.has_unicode else str(formula)
        return format_document_unicode(formula) if self.has_unicode else format_plain(formula)
