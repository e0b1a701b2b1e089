"""Rules for comparisons of indices, of labels with indices, and of two entries of data."""

from derive.expr import ONE, Add, Dimension, Entry, Expr, Neg, Transpose, make_band
from derive.expr.sizes import add_sizes, get_size_names, subtract_sizes
from derive.expr.structured import ComparisonMatrix
from derive.parsing.builder import ExpressionBuilder
from derive.parsing.entries import build_one_hot, select_entries, split_position
from derive.parsing.size_expressions import build_offset
from derive.parsing.source_location import SourceLocation
from derive.parsing.subscript_solver import IndexRange
from derive.parsing.syntax import Syntax

MIRRORED_SIGNS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "=": "==", "!=": "!="}
Position = tuple[IndexRange | None, Dimension]  # an optional index plus a shift


def try_build_position(builder: ExpressionBuilder, node: Syntax) -> Position | None:
    """Return `node` as an index plus a shift, or None if it has anything but indices and sizes."""
    environment = builder.environment
    for each in node.iterate_nodes():
        if each.kind == "name":
            if each.value not in builder.indices and each.value not in environment.size_names:
                return None
        elif each.kind == "number":
            if each.value.denominator != 1:
                return None
        elif each.kind not in ("add", "neg", "mul", "group"):
            return None
    position = build_offset(node, lambda name, _: name)
    if builder.indices.keys().isdisjoint(get_size_names(position)):
        return None, build_offset(node, environment.resolve_size)
    return split_position(builder, position, node.leftmost.location)


def build_index_condition(builder: ExpressionBuilder, node: Syntax) -> Expr | None:
    """Return the indicator of a comparison that has a structured matrix, or else None."""
    if node.value not in MIRRORED_SIGNS:
        return None
    sign, location = node.value, node.location
    left, right = (arg.unparenthesized for arg in node.args)
    first, second = (try_build_position(builder, arg) for arg in (left, right))
    if not (first and first[0]):
        left, right, first, second, sign = right, left, second, first, MIRRORED_SIGNS[sign]
    is_negated, sign = sign == "!=", "==" if sign in ("=", "!=") else sign
    if not (first and first[0]):
        indicator = _compare_entries(builder, left, sign, right, location)
    elif second:
        indicator = _compare_positions(builder, (first[0], first[1]), sign, second, location)
    elif sign == "==" and right.kind == "entry" and len(right.value.get_parts()) == 1:
        indicator = _match_label(builder, right, first[0], first[1])
    else:
        return None
    return Add(ONE, Neg(indicator)) if indicator and is_negated else indicator


def _compare_positions(
    builder: ExpressionBuilder,
    left: tuple[IndexRange, Dimension],
    sign: str,
    right: Position,
    location: SourceLocation,
) -> Expr:
    (column, column_shift), (row, row_shift) = left, right
    start = add_sizes(row.first if row else 0, row_shift)
    offset = subtract_sizes(start, add_sizes(column.first, column_shift))
    lower = None if "<" in sign else add_sizes(offset, int(sign == ">"))
    upper = None if ">" in sign else subtract_sizes(offset, int(sign == "<"))
    band = make_band(row.size if row else 1, column.size, lower, upper)
    if row is None:
        column.needs_origin = True
        return builder.make_node(Entry, location, Transpose(band), builder.indices[column.name])
    column.compared.append(row)
    row.compared.append(column)
    indices = (builder.indices[each.name] for each in (row, column))
    return builder.make_node(Entry, location, band, *indices)


def _match_label(
    builder: ExpressionBuilder, entry: Syntax, span: IndexRange, shift: Dimension
) -> Expr:
    name = entry.args[0]
    labels = (
        builder.environment.resolve_name(name.value, name.location, 1)
        if name.kind == "name"
        else builder.build_expression(name)
    )
    one_hot = build_one_hot(builder, labels, builder.sizes.create_unknown(), entry.location)
    parts = [*entry.value.get_parts(), add_sizes(span.name, shift)]
    return select_entries(builder, one_hot, parts, entry.location, entry.value.is_latex)


def _compare_entries(
    builder: ExpressionBuilder, left: Syntax, sign: str, right: Syntax, location: SourceLocation
) -> Expr | None:
    """Return the indicator of `a[i] sign b[j]` for vectors of data a and b."""
    if not left.kind == right.kind == "entry":
        return None
    if ">" in sign:
        left, right, sign = right, left, MIRRORED_SIGNS[sign]
    match builder.build_expression(left), builder.build_expression(right):
        case Entry(a, (i,)), Entry(b, (j,)) if i.name != j.name and a.shape[1] == b.shape[1] == 1:
            names = {getattr(each, "name", "") for each in a.symbols | b.symbols}
            if names.isdisjoint(builder.environment.variables) and not (
                a.free_indices | b.free_indices
            ):
                matrix = ComparisonMatrix("=" if sign == "==" else sign, a, b)
                return builder.make_node(Entry, location, matrix, i, j)
    return None
