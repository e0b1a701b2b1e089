"""Documents as one HTML page, with MathML that browsers render natively."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from derive.documents.blocks import Block, Equations, Figure, Heading, Paragraph, Table
from derive.documents.line_breaking import wrap_latex
from derive.documents.writers.common import (
    TexRow,
    generate_tex_rows,
    make_image_url,
    render_inline,
    split_preface,
    to_tex,
)
from derive.documents.writers.mathml import to_mathml

_DISPLAY_WIDTH = 40.0  # ems of a displayed line
_INLINE_WIDTH = 19.0  # ems of an unbreakable segment of an inline formula
_PAGE_TEMPLATE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}</title>
<style>
{style}</style>
</head>
<body{numbered}>
<h1>{title}</h1>
{body}
</body>
</html>
"""


def render_html(title: str, blocks: Sequence[Block], contents: bool) -> str:
    parts = [render_block(block, position) for position, block in enumerate(blocks)]
    if contents:
        parts.insert(len(split_preface(blocks)[0]), _render_contents(blocks))
    return _PAGE_TEMPLATE.format(
        name=render_inline(title, escape, lambda formula: escape(str(formula))),
        style=files(__package__).joinpath("page.css").read_text(encoding="utf-8"),
        numbered=' class="numbered"' if contents else "",
        title=_render_text(title),
        body="\n".join(parts),
    )


def _render_contents(blocks: Sequence[Block]) -> str:
    links = (
        f'<li><a href="#part-{position}">{_render_text(block.text)}</a></li>'
        for position, block in enumerate(blocks)
        if isinstance(block, Heading) and block.level == 1
    )
    return f"<nav><ol>{''.join(links)}</ol></nav>"


def render_block(block: Block, position: int) -> str:
    match block:
        case Heading(text, level):
            return f'<h{level + 1} id="part-{position}">{_render_text(text)}</h{level + 1}>'
        case Paragraph(text, label, is_small_print):
            content = (f"<b>{escape(label)}.</b> " if label else "") + _render_text(text)
            return f'<p class="aside">{content}</p>' if is_small_print else f"<p>{content}</p>"
        case Equations(_, highlighted):
            kind = "equations result" if highlighted else "equations"
            return "\n".join(
                [
                    f'<div class="{kind}">',
                    *map(_render_line, generate_tex_rows(block, _DISPLAY_WIDTH)),
                    "</div>",
                ]
            )
        case Table(header, rows):
            cells = [_render_row("th", header), *(_render_row("td", row) for row in rows)]
            return "\n".join(["<table>", *cells, "</table>"])
        case Figure(_, caption):
            width, url = f"{block.width_fraction:.0%}", make_image_url(block)
            image_tag = f'<img alt="{escape(caption)}" width="{width}" src="{url}">'
            return f"<figure>{image_tag}<figcaption>{_render_text(caption)}</figcaption></figure>"


def _render_line(row: TexRow) -> str:
    left, right = to_mathml(row.left, display=True), to_mathml(row.right, display=True)
    reason = f'<span class="reason">{_render_text(row.reason)}</span>' if row.reason else ""
    if row.number:
        left = f'<span class="number">({row.number})</span>{left}'
    return f'<div class="left">{left}</div><div class="right">{right}{reason}</div>'


def _render_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_render_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _render_text(text: str) -> str:
    return render_inline(text, escape, lambda formula: _render_wrappable_math(to_tex(formula)))


def _render_wrappable_math(source: str) -> str:
    """Browsers break no line inside one <math>."""
    first, *rest = wrap_latex(source, _INLINE_WIDTH)
    return "<wbr>".join(map(to_mathml, [first, *("{} " + continuation for continuation in rest)]))
