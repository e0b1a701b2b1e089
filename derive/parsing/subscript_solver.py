"""Infers the origin of each axis and the range of each index, once the whole problem is built.

Until then, the offset of a subscript is an unknown size in a `Band`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from derive.expr import Dimension, Expr, Identity, Mul, ShapeError, Symbol, Transpose, make_product
from derive.expr.errors import Rewrite
from derive.expr.sizes import (
    SizeExpression,
    add_sizes,
    get_size_names,
    get_size_terms,
    multiply_sizes,
    subtract_sizes,
)
from derive.expr.structured import Band, IndexVector, OneHot
from derive.parsing.excluded_terms import guard_excluded_terms
from derive.parsing.size_inference import SizeUnifier, is_unknown
from derive.parsing.source_location import SourceLocation

_ORIGIN_REWRITES = [
    Rewrite(f"The first entry has the subscript {origin}", declarations=(f"index from {origin}",))
    for origin in (0, 1)
]


@dataclass(eq=False)
class IndexRange:
    """The `size` consecutive values of an index from `first`. Either may be an unknown."""

    name: str
    location: SourceLocation
    size: Dimension
    first: Dimension
    lower: Dimension | None = None  # the limits as written, inclusive
    upper: Dimension | None = None
    is_latex: bool = False
    is_deferred: bool = False  # whether it may cover only part of an axis
    needs_origin: bool = False  # whether the formula depends on the value of `first`
    compared: list["IndexRange"] = field(default_factory=list)


class AxisUse(NamedTuple):
    """A subscript on an axis of `size`: the index of `span`, if there is one, plus `shift`."""

    size: Dimension
    span: IndexRange | None
    shift: Dimension
    offset: Dimension  # the 0-based position of the first entry that it selects
    location: SourceLocation
    is_latex: bool = False
    is_whole: bool = False  # whether the array also occurs without a subscript

    @property
    def lowest(self) -> Dimension | None:
        limit = self.span.lower if self.span else 0
        return None if limit is None else add_sizes(limit, self.shift)

    @property
    def highest(self) -> Dimension | None:
        limit = self.span.upper if self.span else 0
        return None if limit is None else add_sizes(limit, self.shift)


class SubscriptSolver(SizeUnifier):
    def __init__(self, origin: int | None = None) -> None:
        super().__init__()
        self.origin = origin  # declared; after solving, also one that all axes share
        self.has_offsets = False  # whether any sum in the problem may cover part of an axis
        self.has_masks = False  # whether any sum has a condition
        self._is_solved = False
        self.subscripted_names: set[str] = set()
        self.zero_entry_stems: set[str] = set()  # each x for which x_0 may be x[0]
        self.ranges: list[IndexRange] = []
        self.uses: list[AxisUse] = []
        self.sliced_sizes: list[Dimension] = []
        self._extents: list[tuple[Dimension, Dimension, Dimension, SourceLocation]] = []
        self._class_counts: dict[str, Dimension] = {}

    def require_in_range(
        self, size: Dimension, offset: Dimension, count: Dimension, location: SourceLocation
    ) -> None:
        """Require that an axis of `size` has `count` entries from the 0-based `offset`."""
        self._extents.append((size, offset, count, location))

    def mark_labels(self, symbol: Symbol, class_count: Dimension) -> Dimension:
        """Record that `symbol` contains class labels, and return its number of classes."""
        if symbol.name not in self._class_counts:
            self._class_counts[symbol.name] = self.create_unknown()
            self.bind_size(self._class_counts[symbol.name], symbol.label_count or class_count)
        self.unify_sizes(self._class_counts[symbol.name], class_count)
        return self[self._class_counts[symbol.name]]

    def unify_sizes(self, first: Dimension, second: Dimension) -> None:
        """Also solve an equation such as `?1 - 1 = n - 1`, which slices produce."""
        super().unify_sizes(first, second)
        if isinstance(self[first], SizeExpression) or isinstance(self[second], SizeExpression):
            difference = subtract_sizes(self[first], self[second])
            for names, coefficient in get_size_terms(difference):
                if len(names) == 1 and is_unknown(names[0]) and abs(coefficient) == 1:
                    value = subtract_sizes(names[0], multiply_sizes(coefficient, difference))
                    if 1 not in (self[first], self[second]) and _is_positive(value):
                        return super().unify_sizes(names[0], value)
        return None

    def name_unknown_sizes(
        self,
        symbols: Iterable[Symbol],
        referenced_sizes: Collection[str],
        used_names: Collection[str],
    ) -> None:
        """Name the number of classes k, if that name is free."""
        symbols = list(symbols)
        sizes = (
            self[size] for symbol in symbols for size in (*symbol.axes, symbol.label_count or 1)
        )
        size_names = {name for size in sizes for name in get_size_names(size)}
        if self._class_counts and "k" not in {*size_names, *referenced_sizes, *used_names}:
            self.unify_sizes(next(iter(self._class_counts.values())), "k")
        super().name_unknown_sizes(symbols, referenced_sizes, used_names)

    def resolve_expression(self, expr: Expr) -> Expr:
        resolved = super().resolve_expression(expr)
        match resolved:
            case Symbol(name) if name in self._class_counts:
                return resolved.with_labels(self[self._class_counts[name]])
            case OneHot(labels):
                return OneHot(self[resolved.class_count], labels)
            case IndexVector(size, start):
                return IndexVector(self[size], self[start])
            case Mul(factors) if resolved is not expr and len(factors) == len(expr.args):
                pairs = zip(expr.args, factors, strict=True)
                product = make_product([new for old, new in pairs if not _is_whole_axis(old, new)])
                needs_guard = self._is_solved and self.has_masks
                return guard_excluded_terms(product) if needs_guard else product
        return resolved

    def solve_subscripts(self) -> None:
        """Bind the unknown offsets and ranges. Raise DeriveError if one is out of range."""
        self._unify_shared_axes()
        axes: dict[Dimension, list[AxisUse]] = defaultdict(list)
        for use in self.uses:
            axes[self[use.size]].append(use)
        sliced = {self[size] for size in self.sliced_sizes}
        origins = {size: self._infer_origin(size, uses, sliced) for size, uses in axes.items()}
        use_origins = {}
        for size, uses in axes.items():
            origin = 0 if origins[size] == 0 else 1
            use_origins.update(dict.fromkeys(uses, origin))
            if is_unknown(self[size]) and size not in sliced:
                self._infer_axis_size(size, uses, origin)
        for index in self.ranges:
            self._solve_range(index, use_origins)
        # Sums over 0..n-1 and 1..n may both cover an axis, unless an entry 0 is written out.
        has_entry_zero = {
            self[use.size] for use in self.uses if use.lowest == 0 and (use.shift or not use.span)
        }
        for use, origin in use_origins.items():
            self._solve_offset(use, origin, self[use.size] in has_entry_zero)
        for extent in self._extents:
            self._check_extent(*extent)
        fixed = {origins[size] for size, uses in axes.items() if any(map(_needs_origin, uses))}
        # Results print an entry as x_1, so its origin takes precedence.
        fixed = {use_origins[use] for use in self.uses if not use.span} or fixed
        if len(fixed) == 1 and self.origin is None:
            (self.origin,) = fixed
        self.ranges, self.uses, self._extents = [], [], []
        self._is_solved, self._resolved = True, {}

    def bind_size(self, unknown: Dimension, value: Dimension) -> None:
        if is_unknown(unknown := self[unknown]) and unknown not in get_size_names(self[value]):
            self._bindings[unknown] = self[value]
            self._resolved = {}

    def _get_uses(self, index: IndexRange) -> list[AxisUse]:
        """Return the subscripts with `index`, or else those of an index that bounds it."""
        uses = [use for use in self.uses if use.span is index]
        return uses or [use for use in self.uses if use.span in index.compared]

    def _unify_shared_axes(self) -> None:
        """Without an upper limit, the axes of an index are equally long unless declared."""
        for index in self.ranges:
            if index.upper is None:
                uses = [use for each in (index, *index.compared) for use in self._get_uses(each)]
                for use in uses[1:]:
                    self.unify_sizes(uses[0].size, use.size)

    def _infer_origin(
        self, size: Dimension, uses: list[AxisUse], sliced: set[Dimension]
    ) -> int | None:
        """Return the subscript of the first entry, or None if nothing depends on it."""
        if self.origin is not None:
            return self.origin
        if size in sliced or any(use.lowest == 0 for use in uses):
            return 0
        if any(use.is_latex or use.highest == size for use in uses):
            return 1
        for use in filter(_needs_origin, uses):
            raise use.location.make_error(
                "It is ambiguous whether subscripts count from 0 or from 1",
                "Declare `index from 0` or `index from 1`.",
                rewrites=_ORIGIN_REWRITES,
            )
        return None

    def _infer_axis_size(self, size: Dimension, uses: list[AxisUse], origin: int) -> None:
        """Make the axis end at its highest subscript, if the subscripts determine that."""
        bounded = [(use, use.span) for use in uses if use.span and use.span.upper is not None]
        counts = {self[index.size] for _, index in bounded}
        is_unshifted = all(use.span and not use.shift and use.lowest in (0, 1) for use in uses)
        if is_unshifted and len(counts) == 1 and not is_unknown(*counts):
            return self.unify_sizes(size, *counts)
        if not bounded and any(use.span or use.is_whole for use in uses):
            return None
        ends = [*(use.highest for use in uses), *(index.upper for _, index in bounded)]
        highest = _find_maximum(end for end in ends if end is not None)
        return self.unify_sizes(size, add_sizes(highest, 1 - origin))

    def _solve_range(self, index: IndexRange, origins: dict[AxisUse, int]) -> None:
        """A missing limit is the widest that keeps every subscript in range."""
        uses = self._get_uses(index)
        if not uses:
            if index.needs_origin and index.lower is None and self.origin is None:
                raise index.location.make_error(
                    f"It is ambiguous whether `{index.name}` counts from 0 or from 1",
                    rewrites=_ORIGIN_REWRITES,
                )
            return self.bind_size(index.first, self.origin or 0)
        starts = [subtract_sizes(origins[use], use.shift) for use in uses]
        self.bind_size(index.first, _find_maximum(starts))
        stops = [add_sizes(start, self[use.size]) for start, use in zip(starts, uses, strict=True)]
        negated = _find_maximum(multiply_sizes(-1, stop) for stop in stops)
        stop = multiply_sizes(-1, negated) if index.upper is None else add_sizes(index.upper, 1)
        count = subtract_sizes(stop, self[index.first])
        if not _is_positive(subtract_sizes(count, 1)) and index.is_deferred:
            raise index.location.make_error(f"`{index.name}` has fewer than two values here")
        self.bind_size(index.size, count)
        if not any(use.shift for use in uses) and index.lower is index.upper is None:
            for use in uses:  # as for any plain index, the axes must be equally long
                self._check_extent(index.size, 0, use.size, use.location)
        return None

    def _solve_offset(self, use: AxisUse, origin: int, is_strict: bool) -> None:
        first, count = (self[use.span.first], self[use.span.size]) if use.span else (0, 1)
        is_whole_axis = count == self[use.size] and not use.shift and first in (0, 1)
        offset = 0 if is_whole_axis and not is_strict else add_sizes(first, use.shift, -origin)
        self.bind_size(use.offset, offset)
        self.require_in_range(use.size, offset, count, use.location)

    def _check_extent(
        self, size: Dimension, offset: Dimension, count: Dimension, location: SourceLocation
    ) -> None:
        size, offset, count = self[size], self[offset], self[count]
        margins = (offset, subtract_sizes(size, add_sizes(offset, count)))
        if not (all(map(_is_nonnegative, margins)) and _is_positive(count)):
            last = add_sizes(offset, count)
            entries = f"entry {last}" if count == 1 else f"entries {add_sizes(offset, 1)} to {last}"
            cause = f"This subscript is out of range: it selects {entries} of {size}"
            raise location.make_error(
                cause.replace("?", "n"),
                "Check the limits and the declared sizes; sizes with different names differ.",
                ShapeError,
            )


def _needs_origin(use: AxisUse) -> bool:
    index = use.span
    return not index or index.needs_origin or (index.is_deferred and index.lower is not None)


def _is_whole_axis(old: Expr, new: Expr) -> bool:
    """Return whether the band `old` has been resolved to the identity `new`."""
    if isinstance(old, Transpose) and isinstance(new, Transpose):
        old, new = old.arg, new.arg
    return isinstance(old, Band) and isinstance(new, Identity)


def _is_nonnegative(size: Dimension) -> bool:
    """Return whether `size` is at least 0 whenever all named sizes are large enough."""
    terms = get_size_terms(size)
    return size >= 0 if isinstance(size, int) else all(c > 0 for names, c in terms if names)


def _is_positive(size: Dimension) -> bool:
    return size != 0 and _is_nonnegative(size)


def _find_maximum(sizes: Iterable[Dimension]) -> Dimension:
    """Return the largest of `sizes`. Of two that cannot be compared, the first is kept."""
    maximum, *others = sizes
    for size in others:
        maximum = size if _is_nonnegative(subtract_sizes(size, maximum)) else maximum
    return maximum
