"""Documents as Markdown, with mathematics between dollars as Jupyter and GitHub read it."""

import re
from collections.abc import Iterator, Sequence

from derive.derivation.steps import Phrase
from derive.documents.blocks import (
    Block,
    Equations,
    Figure,
    Heading,
    Math,
    Paragraph,
    Table,
    iterate_parts,
)
from derive.documents.layout import PAGE_WIDTH
from derive.documents.writers.common import (
    TexRow,
    generate_tex_rows,
    make_image_url,
    render_inline,
    to_tex,
)
from derive.expr import Expr

# As entities, because a backslash before a bracket or a dollar starts mathematics in some viewers.
_ENTITIES = {ord(character): f"&#{ord(character)};" for character in "\\$[]"}
_ENTITIES |= {ord("<"): "&lt;", ord(">"): "&gt;", ord("&"): "&amp;"}
_ESCAPES = _ENTITIES | {ord(character): "\\" + character for character in "`*_#|~"}
# Viewers disagree about escapes inside \text, so these are written outside it.
_MATH_MODE_ESCAPES = {
    "\\": r"\backslash ",
    "^": r"\hat{}",
    "~": r"\sim ",
    "<": r"\lt ",
    ">": r"\gt ",
}
_MATH_MODE_ESCAPES |= {character: "\\" + character for character in "$&%#_{}"}
_OPERATOR_NAME = re.compile(r"\\operatorname\{([^{}]*)\}")
_REASON_LENGTH = 48


def render_markdown(title: str, blocks: Sequence[Block], level: int = 1) -> str:
    titled_blocks = [Heading(title, 0), *blocks] if title else blocks
    source = "\n\n".join(_render_block(block, level) for block in titled_blocks) + "\n"
    # GitHub rejects \operatorname. A backslash in the user's text is escaped, so it cannot match.
    return _OPERATOR_NAME.sub(r"\\mathop{\\mathrm{\1}}", source)


def _render_block(block: Block, base_level: int) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * (base_level + level)} {_render_text(text)}"
        case Paragraph(text, label):
            return (f"**{label}.** " if label else "") + _render_text(text)
        case Equations(_, highlighted):
            rows = " \\\\\n".join(
                row for line in generate_tex_rows(block, PAGE_WIDTH) for row in _render_rows(line)
            )
            result = "**Result.**\n\n" if highlighted else ""
            return f"{result}$$\n\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n$$"
        case Table(header, rows):
            first, *rest = (f"| {' | '.join(map(_render_text, row))} |" for row in (header, *rows))
            return "\n".join([first, "|---|" + "--:|" * (len(header) - 1), *rest])
        case Figure(_, caption):
            return f"![Figure]({make_image_url(block)})\n\n{_render_text(caption)}"


def _render_rows(line: TexRow) -> Iterator[str]:
    formula = f"{line.left} &{line.right}".strip()
    reason = Phrase(f"({line.number}) ", line.reason) if line.number else line.reason
    first, *rest = (
        render_inline(row, _escape_in_math, lambda math: f"{{{to_tex(math)}}}")
        for row in _wrap_reason(reason)
    )
    yield f"{formula} && {first}" if first else formula
    yield from (f"& && {continuation}" for continuation in rest)


def _wrap_reason(reason: str) -> Iterator[Phrase]:
    """The reason in short rows, since a viewer cannot wrap text inside an equation."""
    row: list[str | Expr] = []
    for piece in iterate_parts(reason):
        if isinstance(piece, Expr | Math):
            row.append(piece)
            continue
        first, *words = piece.split(" ")
        run = first
        for word in words:
            if len(Phrase(*row, run, word)) >= _REASON_LENGTH:
                yield Phrase(*row, run)
                row, run = [], word
            else:
                run += f" {word}"
        row.append(run)
    yield Phrase(*row)


def _escape_in_math(text: str) -> str:
    runs = re.split(r"([\\^~<>$&%#_{}])", text)
    return "".join(_MATH_MODE_ESCAPES.get(run) or rf"\text{{{run}}}" for run in runs if run)


def _render_text(text: str) -> str:
    return render_inline(
        text, lambda string: string.translate(_ESCAPES), lambda math: f"${to_tex(math)}$"
    )
