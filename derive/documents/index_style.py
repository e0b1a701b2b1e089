"""One style of index for the rows of X: superscripts as in x⁽ⁱ⁾ and h⁽ⁱ⁾, or else subscripts."""

from collections.abc import Callable, Iterable

from derive.expr import Entry, Expr, Identity, Index, Mul, Named, Objective, Symbol
from derive.expr.structured import Band, ComparisonMatrix, IndexVector, OneHot

_STRUCTURED = (Band, ComparisonMatrix, Identity, IndexVector, OneHot)


class ExampleIndex(Index):
    """An index over the rows of X that is written as a superscript."""


class SubscriptIndex(Index):
    """An index over the rows of X that is written as a subscript."""


def make_index_marker(objective: Objective, formulas: Iterable[Expr]) -> Callable[[Expr], Expr]:
    """Return a function that marks each index over the rows of X with the style of `formulas`."""
    matrix = next((each for each in objective.scope.symbols if each.name == "X"), None)
    if matrix is None or not matrix.shape.is_matrix or "x" in objective.scope.names:
        return lambda formula: formula
    size = matrix.shape.rows

    def allows_superscript(entry: Entry) -> bool:
        base, (first, *rest) = entry.base, entry.indices
        if isinstance(base.args[0] if isinstance(base, Mul) else base, _STRUCTURED):
            return True
        is_name = isinstance(base, Symbol | Named)
        return all(index.size != size for index in rest) and (is_name or first.size != size)

    entries = (node for each in formulas for node in each.walk() if isinstance(node, Entry))
    is_variable_axis = any(size in variable.shape for variable in objective.variables)
    has_superscripts = not is_variable_axis and all(map(allows_superscript, entries))
    style = ExampleIndex if has_superscripts else SubscriptIndex

    def mark_index(node: Expr) -> Expr | None:
        return style(*node.fields) if isinstance(node, Index) and node.size == size else None

    return lambda formula: formula.transform(mark_index)
