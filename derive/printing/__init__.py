"""Expressions as ASCII notation, as Unicode and as LaTeX."""

from derive.expr import Expr
from derive.printing.latex import LatexPrinter, format_latex
from derive.printing.plain import disambiguate_identities, format_declaration, format_plain
from derive.printing.unicode import UnicodePrinter, format_unicode

__all__ = [
    "LatexPrinter",
    "UnicodePrinter",
    "disambiguate_identities",
    "format_declaration",
    "format_latex",
    "format_plain",
    "format_unicode",
]

Expr.writers.update(plain=format_plain, latex=format_latex)
