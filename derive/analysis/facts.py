"""Predicates on signs that follow from the declarations alone."""

from derive.expr import Expr
from derive.expr.signs import NONNEGATIVE, POSITIVE
from derive.ops.signs import DECLARED_SIGNS


def is_positive(expr: Expr) -> bool:
    """Return whether every entry of `expr` is known to be positive."""
    return DECLARED_SIGNS.get_entry_sign(expr) == POSITIVE


def is_nonnegative(expr: Expr) -> bool:
    """Return whether every entry of `expr` is known to be nonnegative."""
    return DECLARED_SIGNS.get_entry_sign(expr) <= NONNEGATIVE
