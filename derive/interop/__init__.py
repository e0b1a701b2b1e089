"""Conversion between expression nodes and SymPy."""

from derive.expr import Expr
from derive.interop.sympy_export import to_sympy
from derive.interop.sympy_import import from_sympy

__all__ = ["from_sympy", "to_sympy"]

Expr.writers.update(sympy=to_sympy)
