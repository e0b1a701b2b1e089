"""Rules for subscripts: indices with shifts, integers, slices and class labels."""

import re
from collections.abc import Sequence

from derive.expr import (
    Dimension,
    Entry,
    Expr,
    Index,
    IndexSum,
    Mul,
    Named,
    Symbol,
    Transpose,
    make_band,
    make_fresh_name,
)
from derive.expr.sizes import add_sizes, get_size_names, get_size_terms, subtract_sizes
from derive.expr.structured import Band, IndexVector, OneHot
from derive.parsing import atoms
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.formulas import is_latex
from derive.parsing.size_inference import is_unknown
from derive.parsing.source_location import SourceLocation
from derive.parsing.subscript_solver import AxisUse, IndexRange
from derive.parsing.subscripts import LabelSubscript, Slice, Subscript, SubscriptPart
from derive.parsing.syntax import Syntax
from derive.printing.names import SIZE_NAMES


def bind_index(builder: ExpressionBuilder, name: str, location: SourceLocation) -> IndexRange:
    """Bring a new index into scope, with an unknown range."""
    hint = f"An index runs over the size that it indexes, as in y[{name}]."
    builder.environment.index_names.add(name)
    size = builder.environment.create_unknown_size(location, hint)
    builder.indices[name] = Index(name, size)
    builder.sizes.ranges.append(IndexRange(name, location, size, builder.sizes.create_unknown()))
    return builder.sizes.ranges[-1]


def get_index_range(builder: ExpressionBuilder, name: str) -> IndexRange:
    size = builder.indices[name].size
    return next(each for each in builder.sizes.ranges if each.size == size)


def split_position(
    builder: ExpressionBuilder, position: Dimension, location: SourceLocation
) -> tuple[IndexRange | None, Dimension]:
    """Return the index in the affine expression `position`, if any, and the rest."""
    environment = builder.environment
    indices = []
    for name in get_size_names(position):
        is_size = name in environment.size_names or name in environment.used_sizes
        if name in builder.indices:
            indices.append(name)
        elif builder.internal and (name == position or not is_size):
            indices.append(bind_index(builder, name, location).name)
        elif is_size or (name in SIZE_NAMES and name != position):
            environment.resolve_size(name, location)
        else:
            cause = f"The index `{name}` is outside any sum over it"
            raise location.make_error(cause, f"Put the whole term inside sum({name}, ...).")
    shift = subtract_sizes(position, indices[0]) if indices else position
    if not builder.indices.keys().isdisjoint(get_size_names(shift)):
        raise location.make_error(
            f"The subscript or limit {position} is not supported",
            "It must be one index plus integers and sizes, as in t - 1.",
        )
    return get_index_range(builder, indices[0]) if indices else None, shift


def build_one_hot(
    builder: ExpressionBuilder, labels: Expr, class_count: Dimension, location: SourceLocation
) -> Expr:
    """Return the one-hot matrix of `labels`, and record that they are class labels."""
    if not (isinstance(labels, Symbol) and labels.shape.is_column):
        cause = "Class labels must be a vector of data, but {0} is {s0}"
        builder.raise_error(location, cause, "Declare them as in `y: m labels k`.", labels)
    if labels.name in builder.environment.variables:
        raise location.make_error(f"`{labels.name}` contains class labels, so it has no derivative")
    count = builder.sizes.mark_labels(labels, class_count)
    if count != builder.sizes[class_count]:
        cause = f"{{0}} has {count} classes, but here it needs {builder.sizes[class_count]}"
        builder.raise_error(location, cause, "", labels)
    return builder.sizes.resolve_expression(OneHot(count, labels))


def select_entries(
    builder: ExpressionBuilder,
    array: Expr,
    parts: Sequence[SubscriptPart],
    location: SourceLocation,
    is_latex: bool = False,
    is_whole: bool = True,
) -> Expr:
    """Return array[parts]. `is_whole` is False if only its subscripts determine its size."""
    shape = array.shape
    if 1 in shape[: len(parts)]:
        builder.raise_error(location, "{0} is {s0}, which has too few axes for this", "", array)
    for axis, part in enumerate(parts):
        if isinstance(part, LabelSubscript):
            return _select_by_label(builder, array, parts, axis, location, is_latex)
    factors, indices = [array], list[Index | None]()
    for axis, part in enumerate(parts):
        assert not isinstance(part, LabelSubscript)
        if isinstance(part, Slice):
            band, index = _build_slice(builder, shape[axis], part, location), None
        else:
            band, index = _build_shift(builder, shape[axis], part, location, is_latex, is_whole)
        if band:
            factors = [*factors, Transpose(band)] if axis else [band, *factors]
        indices.append(index)
    if len(factors) > 1:
        array = builder.make_node(Mul, location, *factors)
    is_row = not isinstance(parts[0], Slice) and not indices[0] and not array.is_scalar
    if is_row or (not indices[0] and any(indices)):
        array = Transpose(array)
    if not any(indices):
        return array
    return builder.make_node(Entry, location, array, *filter(None, indices))


def _build_shift(
    builder: ExpressionBuilder,
    size: Dimension,
    position: Dimension,
    location: SourceLocation,
    is_latex: bool,
    is_whole: bool,
) -> tuple[Expr | None, Index | None]:
    """Return the band that aligns an axis of `size` with `position`, and the index in that."""
    sizes = builder.sizes
    span, shift = split_position(builder, position, location)
    if not span and isinstance(shift, int) and shift < 0:
        offset = add_sizes(size, shift)
        sizes.require_in_range(size, offset, 1, location)
        return Band(1, size, offset, offset), None
    index = builder.indices[span.name] if span else None
    if span and not span.is_deferred:
        sizes.unify_sizes(span.size, size)
        margin = subtract_sizes(sizes[size], sizes[span.size])
        # With other sizes, `Entry` reports the mismatch; the solver checks a shorter range.
        is_partial = margin != 0 and any(isinstance(each, int) for each in (margin, span.upper))
        if not shift and (span.upper is None or not is_partial):
            sizes.uses.append(AxisUse(size, span, 0, 0, location, is_latex or span.is_latex))
            return None, index
    offset, is_latex = sizes.create_unknown(), is_latex or bool(span and span.is_latex)
    sizes.uses.append(AxisUse(size, span, shift, offset, location, is_latex, is_whole))
    return Band(span.size if span else 1, size, offset, offset), index


def _build_slice(
    builder: ExpressionBuilder, size: Dimension, part: Slice, location: SourceLocation
) -> Expr | None:
    def resolve_bound(bound: Dimension) -> Dimension:
        if split_position(builder, bound, location)[0]:
            raise location.make_error(
                "An index in a slice is not supported", "Write sum(j < i, x[j])."
            )
        return add_sizes(size, bound) if get_size_terms(bound)[0][1] < 0 else bound

    start = resolve_bound(part.start or 0)
    count = subtract_sizes(size if part.stop is None else resolve_bound(part.stop), start)
    if count == size:
        return None
    builder.sizes.sliced_sizes.append(size)
    builder.sizes.require_in_range(size, start, count, location)
    return make_band(count, size, start, start)


def _select_by_label(
    builder: ExpressionBuilder,
    array: Expr,
    parts: Sequence[SubscriptPart],
    axis: int,
    location: SourceLocation,
    is_latex: bool,
) -> Expr:
    label = parts[axis]
    assert isinstance(label, LabelSubscript)
    labels = builder.environment.resolve_name(label.name, location, 1)
    one_hot = build_one_hot(builder, labels, array.shape[axis], location)
    if len(parts) == 1:
        gathered = builder.make_node(Mul, location, one_hot, array)
        return select_entries(builder, gathered, [label.position], location, is_latex)
    name = make_fresh_name({*builder.indices, *builder.environment.symbols}, "c")
    bind_index(builder, name, location)
    weight = select_entries(builder, one_hot, [label.position, name], location, is_latex)
    replaced = [*parts[:axis], name, *parts[axis + 1 :]]
    entry = select_entries(builder, array, replaced, location, is_latex)
    term = builder.make_node(Mul, location, weight, entry)
    return builder.make_node(IndexSum, location, builder.indices.pop(name), term)


def _build_entry(builder: ExpressionBuilder, node: Syntax) -> Expr:
    subscript: Subscript = node.value
    environment, syntax, parts = builder.environment, node.args[0], subscript.get_parts()
    if syntax.kind != "name":
        base = builder.build_expression(syntax)
        return select_entries(builder, base, parts, node.location, subscript.is_latex)
    name = syntax.value
    if subscript.by_convention:
        name = environment.resolve_array_name(name, len(parts))
    base = environment.resolve_name(name, syntax.location, len(parts))
    is_whole = name in environment.unsubscripted_names
    entry = select_entries(builder, base, parts, node.location, subscript.is_latex, is_whole)
    return _name_entry(builder, name, parts, entry)


def _name_entry(
    builder: ExpressionBuilder, name: str, parts: Sequence[SubscriptPart], entry: Expr
) -> Expr:
    """Name the entry at one integer subscript as the user counts it: x[0] prints as x_0."""
    label = f"{name}_{parts[0]}"
    is_literal = len(parts) == 1 and isinstance(parts[0], int) and parts[0] >= 0
    is_free = not (builder.environment.is_declared(label) or label in builder.environment.variables)
    is_named = is_literal and is_free and entry.is_scalar and name in builder.environment.symbols
    return Named(label, entry) if is_named else entry


def _build_name(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if node.value in builder.indices:
        span = get_index_range(builder, node.value)
        span.needs_origin = True
        values = IndexVector(span.size, span.first)
        return builder.make_node(Entry, node.location, values, builder.indices[node.value])
    return _try_build_numbered_entry(builder, node) or atoms.SYNTAX_RULES["name"](builder, node)


def _try_build_numbered_entry(builder: ExpressionBuilder, node: Syntax) -> Expr | None:
    """Return `x_1` or `x_n` as an entry of x, or None if it is a name of its own."""
    environment, name, location = builder.environment, node.value, node.location
    match = re.fullmatch(r"(.+)_([0-9]{1,6}|[A-Za-z])", name)
    if not match or environment.is_declared(name) or name in environment.variables:
        return None
    stem, suffix = match.groups()
    if not (suffix.isdigit() or suffix in environment.size_names):
        return None
    if not (stem in environment.variables or environment.is_declared(stem)):
        return None
    if stem in environment.size_names:
        return None
    if environment.allows_undeclared:
        if suffix == "0" and stem not in builder.sizes.zero_entry_stems:
            return None
        # Where the shapes allow x_1 to be a second vector, as in norm(x - x_1), it is one.
        is_stem_used = stem in {*environment.unsubscripted_names, *builder.sizes.subscripted_names}
        if is_stem_used and not environment.resolve_name(name, location).is_scalar:
            return None
    base = environment.resolve_name(stem, location, 1)
    if base.is_scalar or (
        base.shape.is_matrix and name in environment.symbols and len(suffix) != 2
    ):
        return None
    environment.symbols.pop(name, None)
    environment.inferred.pop(name, None)
    texts = list(suffix) if base.shape.is_matrix and len(suffix) == 2 else [suffix]
    parts = [int(text) if text.isdigit() else text for text in texts]
    counts_from_one = builder.internal or is_latex(location.text) or is_unknown(base.shape.rows)
    is_whole = stem in environment.unsubscripted_names
    entry = select_entries(builder, base, parts, location, counts_from_one, is_whole)
    return _name_entry(builder, stem, parts, entry)


SYNTAX_RULES: BuildRules = {"entry": _build_entry, "name": _build_name}
