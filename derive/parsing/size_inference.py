"""Infers unknown sizes by unification."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, count

from derive.expr import Dimension, Expr, Identity, Index, Ones, Shape, Size, Symbol, Zero, make_size
from derive.expr.kronecker import Replication
from derive.expr.sizes import SizeExpression, get_size_names, substitute_sizes
from derive.expr.structured import Band, make_band
from derive.printing.names import SIZE_NAMES

# The names that count an axis of the data matrix, where they are undeclared scalars.
COUNT_AXES = {"N": 0, "n_samples": 0, "n_obs": 0, "n_features": 1}


def is_unknown(size: Dimension) -> bool:
    return type(size) is str and size.startswith("?")


def map_sizes(leaf: Expr, function: Callable[[Dimension], Dimension]) -> Expr:
    """Return the node `leaf`, which has no operands, with `function` applied to each size."""
    rows, columns = map(function, leaf.shape)
    match leaf:
        case Symbol():
            label_count = leaf.label_count and function(leaf.label_count)
            return leaf.replace_fields(
                axes=tuple(map(function, leaf.axes)), label_count=label_count
            )
        case Index():
            return Index(leaf.name, function(leaf.size))
        case Size(name) if is_unknown(name):
            return make_size(function(name))
        case Identity() | Ones():
            return type(leaf)(rows)
        case Zero():
            return Zero(Shape(rows, columns))
        case Replication():
            return Replication(function(leaf.outer), function(leaf.inner), leaf.is_tiled)
        case Band(lower, upper):
            return make_band(rows, columns, lower and function(lower), upper and function(upper))
    return leaf


class SizeUnifier:
    def __init__(self) -> None:
        self._count = 0
        self._bindings: dict[Dimension, Dimension] = {}
        self._resolved: dict[Expr, Expr] = {}

    def create_unknown(self) -> str:
        self._count += 1
        return f"?{self._count}"

    def __getitem__(self, size: Dimension) -> Dimension:
        while size in self._bindings:
            size = self._bindings[size]
        if isinstance(size, SizeExpression):
            return substitute_sizes(size, {name: self[name] for name in get_size_names(size)})
        return size

    def resolve_shape(self, expr: Expr) -> Shape:
        return Shape(self[expr.shape.rows], self[expr.shape.columns])

    def unify_sizes(self, first: Dimension, second: Dimension) -> None:
        """Bind an unknown size to the other size. The node's constructor reports a conflict."""
        first, second = self[first], self[second]
        if first != second and 1 not in (first, second):
            unknown, other = (second, first) if is_unknown(second) else (first, second)
            if is_unknown(unknown) and unknown not in get_size_names(other):
                self._bindings[unknown] = other
                self._resolved = {}

    def can_unify(self, first: Dimension, second: Dimension) -> bool:
        first, second = self[first], self[second]
        has_unknown = is_unknown(first) or is_unknown(second)
        return first == second or (has_unknown and 1 not in (first, second))

    def unify_shapes(self, first: Shape, second: Shape) -> None:
        """Unify both axes, if the two shapes have their axes of size 1 at the same positions."""
        if (first.rows == 1, first.columns == 1) == (second.rows == 1, second.columns == 1):
            self.unify_sizes(first.rows, second.rows)
            self.unify_sizes(first.columns, second.columns)

    def resolve_expression(self, expr: Expr) -> Expr:
        """Return `expr` with the bindings substituted for its unknown sizes."""
        if not self._bindings:
            return expr
        if expr not in self._resolved:
            self._resolved[expr] = (
                expr.with_args(*map(self.resolve_expression, expr.args))
                if expr.args
                else map_sizes(expr, self.__getitem__)
            )
        return self._resolved[expr]

    def name_unknown_sizes(
        self,
        symbols: Iterable[Symbol],
        referenced_sizes: Collection[str],
        used_names: Collection[str],
    ) -> None:
        """Name the unknown sizes m, n, k, ...; `referenced_sizes` are those used as numbers."""
        shapes = [self.resolve_shape(symbol) for symbol in symbols]
        columns = {shape.columns for shape in shapes}
        by_kind = sorted(shapes, key=lambda shape: not shape.is_matrix)
        unknown = dict.fromkeys(size for shape in by_kind for size in shape if is_unknown(size))
        # The number of examples comes first: it counts rows and never columns.
        ordered = sorted(unknown, key=columns.__contains__)
        used = {
            *used_names,
            *(name for shape in shapes for size in shape for name in get_size_names(size)),
        }
        # A lone size is n; and so is the number of examples where the formula divides by n.
        starts_at_n = "m" not in referenced_sizes and (len(ordered) == 1 or "n" in referenced_sizes)
        if ordered and any(shape.rows != ordered[0] == shape.columns for shape in shapes):
            used.add("m")
        names = (name for name in _generate_size_names(starts_at_n) if name not in used)
        for name, axis in COUNT_AXES.items():
            candidates = [size for size in ordered if (size in columns) == bool(axis)]
            if name in referenced_sizes and name not in used and candidates:
                ordered.remove(candidates[0])
                self.unify_sizes(candidates[0], name)
                used.update("mn")
        for size, name in zip(ordered, names, strict=False):
            self.unify_sizes(size, name)


def _generate_size_names(starts_at_n: bool) -> Iterator[str]:
    first = ("n", "p", "k") if starts_at_n else (*SIZE_NAMES, "p")
    return chain(first, "qrs", (f"n{number}" for number in count(1)))
