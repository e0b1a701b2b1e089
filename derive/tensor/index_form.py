"""The index form: an operation as a scalar expression in entries and sums over whole axes.

A shifted subscript or a bounded range becomes a factor that is an entry of a `Band`. Every later
pass therefore sees only plain indices that run over a whole axis.
"""

from collections.abc import Callable
from itertools import count

from derive.expr import (
    Add,
    DeriveError,
    Dimension,
    Entry,
    Expr,
    Index,
    IndexSum,
    Mul,
    Neg,
    Number,
    Rows,
    Size,
    Transpose,
    make_band,
    make_product,
    memoize,
)
from derive.expr.sizes import add_sizes, multiply_sizes
from derive.expr.structured import Offset
from derive.ops import Operation
from derive.ops.protocols import Subscript

Label = Index | None  # None for an axis of size 1


class AffineIndexForm:
    """Implements `IndexForm`. A subscript is an optional index plus an integer size expression.

    A subclass overrides `get_indexed_entry` and `sum_over_axis`, which receive plain indices.
    """

    def __init__(self, *enclosing: Expr) -> None:
        """New indices get names that do not occur in `enclosing`."""
        nodes = (node for expr in enclosing for node in expr.walk())
        used = {node.name for node in nodes if isinstance(node, Index)}
        self._names = (name for number in count(1) if (name := f"i{number}") not in used)

    def allocate_label(self, size: Dimension) -> Label:
        return None if size == 1 else Index(next(self._names), size)

    def get_indexed_entry(self, array: Expr, row: Label, column: Label) -> Expr:
        return make_labelled_entry(array, row, column)

    def sum_over_axis(self, size: Dimension, body: Callable[[Label], Expr]) -> Expr:
        label = self.allocate_label(size)
        return sum_over_labels(body(label), label)

    def get_entry(self, array: Expr, row: Subscript, column: Subscript = None) -> Expr:
        if array.is_scalar:
            return self.get_indexed_entry(array, None, None)
        rows, columns = array.shape
        return self._select_subscript(
            rows,
            row,
            lambda i: self._select_subscript(
                columns, column, lambda j: self.get_indexed_entry(array, i, j)
            ),
        )

    def sum_over(
        self,
        size: Dimension,
        body: Callable[[Label], Expr],
        first: Subscript = None,
        last: Subscript = None,
    ) -> Expr:
        # Bounds on the same index share one band.
        offsets: dict[Label, list[Offset]] = {}
        for side, bound in enumerate((first, last)):
            if bound is not None:
                index, offset = split_subscript(bound)
                offsets.setdefault(index, [None, None])[side] = offset

        def build_term(label: Label) -> Expr:
            masks = [
                self.get_indexed_entry(make_band(i.size if i else 1, size, *bounds), i, label)
                for i, bounds in offsets.items()
            ]
            return make_product([*masks, body(label)])

        return self.sum_over_axis(size, build_term)

    def _select_subscript(
        self, size: Dimension, subscript: Subscript, body: Callable[[Label], Expr]
    ) -> Expr:
        """Return body(subscript) on an axis of `size`, or 0 where `subscript` is out of range."""
        if subscript is None or (isinstance(subscript, Index) and subscript.size == size):
            return body(subscript)
        return self.sum_over(size, body, subscript, subscript)


def split_subscript(subscript: Expr) -> tuple[Label, Dimension]:
    """Return the index in `subscript`, if there is one, and the offset that is added to it."""
    if isinstance(subscript, Index):
        return subscript, 0
    if not isinstance(subscript, Add):
        return None, _convert_to_size(subscript)
    indexed, *others = sorted(subscript.args, key=lambda term: not term.free_indices)
    index, offset = split_subscript(indexed)
    return index, add_sizes(offset, *map(_convert_to_size, others))


def _convert_to_size(expr: Expr) -> Dimension:
    match expr:
        case Number(value) if value.denominator == 1:
            return int(value)
        case Size(name):
            return name
        case Neg(arg):
            return multiply_sizes(-1, _convert_to_size(arg))
        case Add(terms):
            return add_sizes(*map(_convert_to_size, terms))
        case Mul(factors):
            return multiply_sizes(*map(_convert_to_size, factors))
    raise DeriveError(f"A subscript must be one index plus integers and sizes; it contains {expr}.")


@memoize
def expand_to_index_form(operation: Operation) -> Expr | None:
    """Return `operation` in terms of `Rows`, `IndexSum` and `Entry`, or None if it has no entry."""
    form = AffineIndexForm(operation)
    row, column = map(form.allocate_label, operation.shape)
    array = operation.build_entry(form, row, column)
    if array is None:
        return None
    for label in filter(None, (column, row)):
        array = Rows(label, array)
    return Transpose(array) if operation.shape.is_row else array


def sum_over_labels(body: Expr, *labels: Label) -> Expr:
    for label in reversed(labels):
        body = IndexSum(label, body) if label else body
    return body


def make_labelled_entry(base: Expr, row: Label, column: Label) -> Expr:
    if row:
        return Entry(base, row, column) if column else Entry(base, row)
    return Entry(Transpose(base), column) if column else base
