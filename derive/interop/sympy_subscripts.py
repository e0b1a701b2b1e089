"""The range of the subscripts on each axis of a SymPy array, and the origin that it implies."""

from collections import defaultdict
from typing import Any, NamedTuple

import sympy

from derive.expr import DeriveError


class SubscriptRange(NamedTuple):
    first: Any
    last: Any


def collect_subscript_ranges(formula: Any) -> dict[tuple[Any, int], list[SubscriptRange]]:
    """Return the range of every subscript, by the label of its IndexedBase and by its axis."""
    ranges = defaultdict(list)

    def visit_node(node: Any, firsts: dict[Any, Any], lasts: dict[Any, Any]) -> None:
        if isinstance(node, sympy.Sum):
            firsts = firsts | {index: first for index, first, _ in reversed(node.limits)}
            lasts = lasts | {index: last for index, _, last in reversed(node.limits)}
        if isinstance(node, sympy.Indexed):
            for axis, subscript in enumerate(node.indices):
                bounds = SubscriptRange(subscript.xreplace(firsts), subscript.xreplace(lasts))
                ranges[node.base.label, axis].append(bounds)
        for arg in node.args:
            if arg.has(sympy.Indexed):
                visit_node(arg, firsts, lasts)

    visit_node(formula, {}, {})
    return ranges


def infer_axis_size(label: Any, ranges: list[SubscriptRange]) -> Any:
    """Return the size of an axis without a declared size: the least that contains `ranges`."""
    sizes = [each.last + int(any(other.first == 0 for other in ranges)) for each in ranges]
    for size in sizes:
        if all((size - other).is_Integer and size - other >= 0 for other in sizes):
            return size
    raise DeriveError(
        f"The IndexedBase {label} must have one shape with one or two axes, but its subscripts "
        f"imply the sizes {' and '.join(sorted(set(map(str, sizes))))}."
    )


def infer_origin(label: Any, ranges: list[SubscriptRange], size: Any) -> int:
    """Return 0 if a subscript starts at 0, or 1 if one ends at `size`."""
    if any(each.first == 0 for each in ranges):
        return 0
    if any(str(each.last) == str(size) for each in ranges):
        return 1
    raise DeriveError(
        f"It is ambiguous whether the subscripts of {label} count from 0 or from 1. "
        "Use a MatrixSymbol, whose subscripts count from 0."
    )
