"""Functions that the writers share."""

import base64
import io
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from derive.documents.blocks import Block, Equations, Figure, Heading, Math, iterate_parts
from derive.documents.line_breaking import wrap_latex
from derive.documents.printers import format_document_latex
from derive.documents.text_metrics import measure_latex_width
from derive.expr import Expr

_SIGNS = {"<=": r"\le", ">=": r"\ge"}


class TexRow(NamedTuple):
    left: str
    right: str
    reason: str = ""
    number: int | None = None
    is_continued: bool = False  # whether the formula goes on in the next row


def to_tex(formula: Expr | Math | None) -> str:
    if formula is None:
        return ""
    return formula.latex if isinstance(formula, Math) else format_document_latex(formula)


def generate_tex_rows(block: Equations, page_width: float) -> Iterator[TexRow]:
    """Yield each row of `block` on a page of `page_width` ems."""
    max_width = page_width - max(measure_latex_width(to_tex(line.left)) for line in block.lines)
    for line in block.lines:
        sign = _SIGNS.get(line.sign, line.sign)
        first, *rest = wrap_latex(to_tex(line.right), max_width - measure_latex_width(sign))
        rows = [(to_tex(line.left), f"{sign} {first}".strip())]
        rows += [("", rf"\qquad {{}} {continuation}") for continuation in rest]
        yield from (TexRow(*row, is_continued=True) for row in rows[:-1])
        yield TexRow(*rows[-1], line.reason, line.number)


def split_preface(blocks: Sequence[Block]) -> tuple[Sequence[Block], Sequence[Block]]:
    """Split `blocks` before the first heading, where the table of contents is inserted."""
    preface = list(takewhile(lambda block: not isinstance(block, Heading), blocks))
    return preface, blocks[len(preface) :]


def render_inline(
    text: str, render_string: Callable[[str], str], render_math: Callable[[Expr | Math], str]
) -> str:
    """Render each string and each formula of `text` with the corresponding function."""
    return "".join(
        render_math(piece)
        if isinstance(piece, Expr | Math)
        else render_string(_replace_control_characters(piece))
        for piece in iterate_parts(text)
    )


def _replace_control_characters(text: str) -> str:
    """Line breaks and control characters could end a heading or start an escape sequence."""
    control_categories = ("Cc", "Cs", "Zl", "Zp")
    return "".join(" " if unicodedata.category(c) in control_categories else c for c in text)


def render_image(figure: Figure, image_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.canvas.savefig(buffer, format=image_format, dpi=160)
    return buffer.getvalue()


def make_image_url(figure: Figure) -> str:
    """Return a data URL, so that a page needs no other file."""
    return "data:image/png;base64," + base64.b64encode(render_image(figure, "png")).decode()
