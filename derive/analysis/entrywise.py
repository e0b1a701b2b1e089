"""One entry of an expression as a SymPy scalar, with placeholders for non-entrywise nodes."""

from collections.abc import Callable
from typing import Any

import sympy

from derive.expr import (
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Power,
    Zero,
    memoize,
)
from derive.ops import FUNCTIONS

_MAX_NODES = 150  # SymPy's factoring is quick below this, and can take minutes far above it
_MAX_DEPTH = 12  # SymPy's assumption queries take time exponential in the nesting depth


def is_entrywise(node: Expr) -> bool:
    """Whether each entry of the node is a function of the same entry of its operands."""
    if isinstance(node, Mul):
        return sum(not factor.is_scalar for factor in node.args) <= 1
    return isinstance(node, Add | Apply | Div | Hadamard | Named | Neg | Power)


def to_sympy_entry(expr: Expr, get_placeholder: Callable[[Expr], Any]) -> Any:
    """Convert one entry. `get_placeholder` may return None only for an entrywise node."""
    if isinstance(expr, Number):
        return sympy.Rational(expr.value.numerator, expr.value.denominator)
    if isinstance(expr, Ones | Zero):
        return sympy.Integer(int(isinstance(expr, Ones)))
    known = get_placeholder(expr)
    if known is not None:
        return known
    return apply_entrywise(expr, [to_sympy_entry(arg, get_placeholder) for arg in expr.args])


def apply_entrywise(node: Expr, args: list[Any]) -> Any:
    """Apply the operation of the entrywise `node` to the SymPy operands `args`."""
    match node:
        case Add():
            return sympy.Add(*args)
        case Neg():
            return -args[0]
        case Div():
            return args[0] / args[1]
        case Power():
            return args[0] ** args[1]
        case Apply(function):
            return FUNCTIONS[function].to_sympy(*args)
    return sympy.Mul(*args)


def is_small(expr: Expr) -> bool:
    """Return whether one entry of `expr` is small enough for SymPy to factor quickly."""
    return (
        _count_nodes(expr) <= _MAX_NODES
        and _bound_degree(expr) <= 24
        and _get_depth(expr) <= _MAX_DEPTH
    )


@memoize
def _get_depth(expr: Expr) -> int:
    return 1 + max(map(_get_depth, expr.args)) if is_entrywise(expr) else 0


@memoize
def _count_nodes(expr: Expr) -> int:
    return 1 + sum(map(_count_nodes, expr.args)) if is_entrywise(expr) else 1


@memoize
def _bound_degree(expr: Expr) -> float:
    """Return an upper bound on the degree of `expr` after expansion."""
    match expr:
        case Number():
            return 0
        case _ if not is_entrywise(expr):
            return 1
        case Power(base, Number(exponent)):
            return _bound_degree(base) * max(abs(exponent.numerator), exponent.denominator)
        case Mul() | Hadamard() | Div():
            return sum(map(_bound_degree, expr.args))
    return max(1, *map(_bound_degree, expr.args))
