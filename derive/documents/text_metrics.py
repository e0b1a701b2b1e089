"""Estimates the typeset width of a formula, in ems, without running TeX."""

import re
from collections.abc import Iterator

from derive.documents.printers import format_document_latex
from derive.expr import Expr, Named, memoize

_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")
_SCRIPT_SCALE = 0.76
_MAX_MEASURED_NODES = 600  # a shared graph may print exponentially long, so it is not measured


def _make_width_table(*rows: tuple[float, str]) -> dict[str, float]:
    return {token: ems for ems, tokens in rows for token in tokens.split()}


OPERATOR_WIDTHS = _make_width_table(
    (1.23, r"+ - \odot \oslash \times"),
    (0.95, r"\circ"),
    (0.73, r"\cdot"),
    (1.34, r"= < > \le \ge \leq \geq \sim \in"),
)
_GLYPH_WIDTHS = _make_width_table(
    (0.0, r"\! \mathrm \mathbf \mathit \mathsf \mathbb \mathcal \boldsymbol \text \hat \bar"),
    (0.0, r"\tilde \limits \displaystyle \mathop"),
    (0.35, r"\left \right \biggl \biggr"),
    (0.2, r"\, \operatorname"),
    (0.3, r"\; . ' | \lvert \rvert [ ]"),
    (0.42, r"( ) , i j l t r"),
    (0.88, r"m w \nabla \top \sqrt"),
    (1.0, r"\quad"),
    (1.1, "M W"),
    (1.6, r"\sum \prod"),
    (1.75, r"\log \exp \det \sin \cos \tan \min \max \arg"),
    (2.3, r"\sinh \cosh \tanh \qquad"),
    (3.1, r"\arctan"),
)


@memoize
def count_nodes(expr: Expr) -> int:
    """Count the printed nodes of `expr`, including repeated ones."""
    return 1 if isinstance(expr, Named) else 1 + sum(map(count_nodes, expr.args))


@memoize
def measure_width(expr: Expr) -> float:
    if count_nodes(expr) > _MAX_MEASURED_NODES:
        return float(min(count_nodes(expr), 10**9))
    return measure_latex_width(format_document_latex(expr))


def measure_latex_width(source: str) -> float:
    return _measure_group(iter(_TOKEN.findall(source)))


def _measure_group(tokens: Iterator[str]) -> float:
    """The width up to the closing brace."""
    total, stacked = 0.0, 0.0
    for token in tokens:
        if token == "}":
            break
        if token in "^_":
            # Limits overlap a sum horizontally, as a superscript does a subscript.
            script = _SCRIPT_SCALE * _measure_atom(next(tokens), tokens)
            total += max(0.0, script - stacked)
            stacked = max(stacked, script)
            continue
        total += _measure_atom(token, tokens)
        stacked = 1.45 if token in (r"\sum", r"\prod") else 0.0
    return total


def _measure_atom(token: str, tokens: Iterator[str]) -> float:
    if token == "{":
        return _measure_group(tokens)
    if token in (r"\frac", r"\tfrac", r"\dfrac"):
        return 0.25 + max(_measure_atom(next(tokens), tokens), _measure_atom(next(tokens), tokens))
    if token in OPERATOR_WIDTHS:
        return OPERATOR_WIDTHS[token]
    return _GLYPH_WIDTHS.get(token, 0.84 if token.lstrip("\\")[:1].isupper() else 0.54)
