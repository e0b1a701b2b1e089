"""Documents as LaTeX."""

from collections.abc import Iterator, Sequence
from functools import partial

from derive.documents.blocks import (
    Block,
    Equations,
    Figure,
    Heading,
    Paragraph,
    Table,
    iterate_parts,
)
from derive.documents.layout import PAGE_WIDTH
from derive.documents.line_breaking import measure_inline_width
from derive.documents.text_metrics import measure_latex_width
from derive.documents.writers.common import (
    TexRow,
    generate_tex_rows,
    render_inline,
    split_preface,
    to_tex,
)
from derive.documents.writers.latex_escape import escape_latex
from derive.expr import Expr

# As a tag, a reason is shifted down automatically if its line is too wide.
_SETTINGS = r"""\allowdisplaybreaks[1]
\setlength{\jot}{0.5em}
\setlength{\emergencystretch}{12em}
\newcommand{\stepreason}[2][0.38]{\tag*{\parbox[t]{#1\linewidth}{\raggedright\footnotesize #2}}}
\newcommand{\numberedreason}[3][0.33]{\tag*{%
  \parbox[t]{#1\linewidth}{\raggedright\footnotesize #3}\makebox[2.4em][r]{(#2)}}}"""
_PREAMBLE = r"""\documentclass[11pt,a4paper,fleqn]{article}
\usepackage[margin=22mm]{geometry}
\usepackage{amsmath,amssymb,booktabs,float,graphicx}
\usepackage[font=small,labelfont=bf]{caption}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setlength{\mathindent}{1em}"""
_STANDALONE_PAGE_WIDTH = 41.0  # ems
_REASON_WIDTH = 14.0  # ems of a formula that fit in the column of reasons
_NUMBER_WIDTH = 2.5  # ems
_MAX_BOX_LINES = 8  # lines; a box cannot span pages


def render_latex_fragment(title: str, blocks: Sequence[Block]) -> str:
    heading = [rf"\subsection*{{\raggedright {_render_text(title)}}}"] if title else []
    body = _render_body(blocks, ["subsubsection*", "paragraph"], PAGE_WIDTH)
    return "\n".join([r"\begingroup", _SETTINGS, *heading, *body, r"\par\endgroup"]) + "\n"


def render_latex_document(title: str, blocks: Sequence[Block], contents: bool) -> str:
    heading = rf"{{\raggedright\LARGE\bfseries\boldmath {_render_text(title)}\par}}\medskip"
    write = partial(
        _render_body,
        sections=["section" if contents else "section*", "subsection*"],
        page_width=_STANDALONE_PAGE_WIDTH,
    )
    preface, rest = split_preface(blocks)
    body = [*write(preface), *[r"\tableofcontents\clearpage"] * contents, *write(rest)]
    lines = [_PREAMBLE, _SETTINGS, r"\begin{document}", heading, *body, r"\end{document}"]
    return "\n".join(lines) + "\n"


def _render_body(blocks: Sequence[Block], sections: list[str], page_width: float) -> Iterator[str]:
    for index, block in enumerate(blocks):
        previous = blocks[index - 1] if index else None
        if not isinstance(block, Equations):
            yield ""
        elif isinstance(previous, Equations) and not block.highlighted:
            yield r"\vspace{-\baselineskip}%"  # TeX puts an empty line between two of these
        source = _render_block(block, sections, page_width)
        if not _precedes_result(blocks, index):
            yield source
        elif isinstance(block, Equations):
            yield "\n".join([r"\begingroup\postdisplaypenalty=10000", source, r"\endgroup"])
        else:
            yield "\\nopagebreak\n" + source


def _precedes_result(blocks: Sequence[Block], index: int) -> bool:
    """Return whether a page break after this block would separate a result from its steps."""
    for block in blocks[index + 1 : index + 3]:
        if not isinstance(block, Paragraph):
            return isinstance(block, Equations) and block.highlighted
    return False


def _render_block(block: Block, sections: list[str], page_width: float) -> str:
    match block:
        case Heading(text, level):
            return rf"\{sections[level - 1]}{{{_render_text(text)}}}"
        case Paragraph(text, label, is_small_print):
            paragraph_text = (
                rf"\textbf{{{escape_latex(label)}.}} " if label else ""
            ) + _render_text(text)
            return (
                rf"{{\noindent\footnotesize {paragraph_text}\par}}"
                if is_small_print
                else rf"\noindent {paragraph_text}"
            )
        case Equations():
            return _render_equations(block, page_width)
        case Table(header, rows):
            first, *rest = (" & ".join(map(_render_text, row)) + r" \\" for row in (header, *rows))
            cells = "\n".join([r"\toprule", first, r"\midrule", *rest, r"\bottomrule"])
            columns = "{l" + "r" * (len(header) - 1) + "}"
            return _render_environment("center", _render_environment("tabular", cells, columns))
        case Figure(_, caption):
            width = rf"{block.width_fraction:.2f}\linewidth"
            graphic = rf"\centering\includegraphics[width={width}]{{{block.file_name}}}"
            return _render_environment(
                "figure", f"{graphic}\n\\caption{{{_render_text(caption)}}}", "[H]"
            )


def _render_equations(block: Equations, page_width: float) -> str:
    number = block.lines[0].number
    if block.highlighted:
        page_width -= 1 + _NUMBER_WIDTH * bool(number)
    rows = list(generate_tex_rows(block, page_width))
    if not block.highlighted:
        return _render_environment("align*", _join_steps(rows, page_width))
    source = " \\\\\n".join(f"  {row.left} &{row.right}" for row in rows)
    tag = rf" \tag{{{number}}}" if number else ""
    if len(rows) > _MAX_BOX_LINES:
        return "\n\\noindent\\textbf{Result.}\n" + _render_environment("align*", source + tag)
    boxed = _render_environment("aligned", source) if rows[1:] else source.replace("&", "").strip()
    return _render_environment("equation*", rf"\boxed{{{boxed}}}{tag}")


def _join_steps(rows: Sequence[TexRow], page_width: float) -> str:
    """No page break splits a formula. A reason below its formula is followed by more space."""
    left_width = max(measure_latex_width(row.left) for row in rows)
    parts = []
    for row in rows:
        is_reason_below = left_width + measure_latex_width(row.right) > 0.55 * page_width
        separator = r" \\*" if row.is_continued else r" \\"
        parts += [
            _render_row(row),
            separator + "[0.7em]" * bool(row.reason and is_reason_below) + "\n",
        ]
    return "".join(parts[:-1])


def _render_row(row: TexRow) -> str:
    formula = f"  {row.left} &{row.right}"
    if not row.reason:
        return formula
    inline_widths = (
        measure_inline_width(to_tex(piece))
        for piece in iterate_parts(row.reason)
        if isinstance(piece, Expr)
    )
    column_width = _REASON_WIDTH - _NUMBER_WIDTH * bool(row.number)
    option = "[0.9]" if max(inline_widths, default=0) > column_width else ""
    command = rf"\numberedreason{option}{{{row.number}}}" if row.number else rf"\stepreason{option}"
    return f"{formula} {command}{{{_render_text(row.reason)}}}"


def _render_environment(name: str, content: str, arguments: str = "") -> str:
    return f"\\begin{{{name}}}{arguments}\n{content}\n\\end{{{name}}}"


def _render_text(text: str) -> str:
    return render_inline(text, escape_latex, lambda formula: f"${to_tex(formula)}$")
