"""The polynomial degree of an expression in a set of variables."""

from collections.abc import Iterable

from derive.expr import ONE, Add, Div, Expr, Hadamard, Mul, Named, Neg, Power, Symbol, memoize


def is_affine(expr: Expr, variables: Iterable[Expr]) -> bool:
    """Return whether `expr` is a constant plus a linear function of `variables`."""
    return compute_degree(expr, frozenset(variables)) <= 1


@memoize
def compute_degree(expr: Expr, variables: frozenset[Expr]) -> int:
    """Return 0 for a constant, 1 for an affine expression, and at least 2 for any other."""
    if not expr.depends_on(variables):
        return 0
    degrees = [compute_degree(arg, variables) for arg in expr.args]
    match expr:
        case Symbol():
            return 1
        case Mul() | Hadamard():
            return sum(degrees)
        case Div():
            return degrees[0] + 2 * degrees[1]
        case Power(_, exponent) if exponent is ONE:
            return degrees[0]
    return max(degrees) if expr.is_linear or isinstance(expr, Add | Neg | Named) else 2
