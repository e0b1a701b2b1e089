"""Rules for the calls that bind an index, and for the structured matrices' own spellings."""

from collections.abc import Iterable

from derive.expr import Add, Binder, Expr, IndexProduct, IndexSum, Mul, Neg, Rows, Transpose
from derive.expr.sizes import add_sizes, subtract_sizes
from derive.expr.structured import COMPARISON_SPELLINGS, Band, ComparisonMatrix, IndexVector
from derive.parsing import entries
from derive.parsing.arguments import build_arguments, check_argument_count
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.calls import build_operation
from derive.parsing.entries import bind_index, build_one_hot
from derive.parsing.index_conditions import (
    MIRRORED_SIGNS,
    build_index_condition,
    try_build_position,
)
from derive.parsing.operator_scope import has_free_index
from derive.parsing.size_expressions import build_offset, build_size
from derive.parsing.size_inference import is_unknown
from derive.parsing.subscript_solver import IndexRange
from derive.parsing.subscripts import get_position
from derive.parsing.syntax import Syntax

_MAX_DIFFERENCE_ORDER = 4
_BINDERS: dict[str, type[Binder]] = {"sum": IndexSum, "prod": IndexProduct, "rows": Rows}


def _bind_ranges(builder: ExpressionBuilder, node: Syntax) -> tuple[list[IndexRange], list[Syntax]]:
    """Bring the indices of the binder `node` into scope. Return them, and the conditions."""
    spans: dict[str, IndexRange] = {}
    conditions: list[Syntax] = []
    for each in node.args[:-1] or node.args:
        index, limit = each.args if each.kind == "relation" and each.value == ":" else (each, None)
        if each.kind in ("comparison", "relation") and each.value in MIRRORED_SIGNS:
            index, limit = each.args[0], each
        if index.kind != "name" or index.value in spans or len(node.args) == 1:
            raise index.leftmost.location.make_error(
                f"{node.value} takes the names of different indices, then what to combine",
                "Write sum(x) for all entries, rowsum(X) along rows, or sum(i, x[i]^2).",
            )
        others = limit.value if limit and limit.kind == "range" else ()
        unbound = [name for name in others if name not in builder.indices]
        if unbound and index.value in builder.indices:
            raise index.location.make_error(
                f"It is ambiguous whether this sum is over `{index.value}` again",
                f"To sum over `{unbound[0]}` alone, write it first in the condition.",
            )
        spans |= {
            name: bind_index(builder, name, index.location) for name in (index.value, *unbound)
        }
        if limit and limit.kind == "range":
            conditions += limit.args
            for span in spans.values():
                span.is_latex = True
        elif limit and limit.kind in ("comparison", "relation"):
            conditions.append(limit)
        elif limit:
            size = build_size(limit, builder.environment.resolve_size)
            builder.sizes.unify_sizes(spans[index.value].size, size)
    bound = list(spans.values())
    return bound, [each for each in conditions if not _try_set_limit(builder, each, bound)]


def _try_set_limit(builder: ExpressionBuilder, condition: Syntax, spans: list[IndexRange]) -> bool:
    """Record `condition` as a limit if it compares one of `spans` with a constant."""
    left, right = (try_build_position(builder, arg) for arg in condition.args)
    sign = condition.value
    for operand in condition.args if left or right else ():
        if operand.kind == "name" and operand.value not in builder.indices:
            builder.environment.resolve_size(operand.value, operand.location)
    if not (left and right) or sign not in ("<", "<=", ">", ">="):
        return False
    if right[0]:
        left, right, sign = right, left, MIRRORED_SIGNS[sign]
    span, side = left[0], "lower" if ">" in sign else "upper"
    if not span or right[0] or span not in spans or getattr(span, side) is not None:
        return False
    setattr(
        span, side, add_sizes(subtract_sizes(right[1], left[1]), {"<": -1, ">": 1}.get(sign, 0))
    )
    return True


def _apply_limits(builder: ExpressionBuilder, span: IndexRange, scope: Iterable[Syntax]) -> None:
    """Set what the limits determine of `span`, and whether it may cover part of an axis."""
    sizes = builder.sizes
    positions = (
        get_position(part)
        for node in scope
        if node.kind == "entry" and span.name in node.value.indices
        for part in node.value.parts
    )
    is_shifted = any(
        isinstance(each, str) and each != span.name and span.name in each.split()
        for each in positions
    )
    is_bounded = span.lower is not None or span.upper is not None
    is_default = span.lower == 1 and span.upper is not None and not sizes.has_offsets
    span.is_deferred = is_shifted or (is_bounded and not is_default)
    if span.lower is not None:
        sizes.bind_size(span.first, span.lower)
        if span.upper is not None:
            count = add_sizes(subtract_sizes(span.upper, span.lower), 1)
            if isinstance(count, int) and count < 2:
                raise span.location.make_error(f"`{span.name}` has fewer than two values here")
            sizes.unify_sizes(span.size, count)


def _build_binder(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if node.value == "prod" and not builder.internal:
        raise node.location.make_error(
            "A product over an index is not supported in a loss",
            "Take its logarithm, which is a sum, or write a model such as y ~ Normal(X*theta, 1).",
        )
    outer = dict(builder.indices)
    spans, conditions = _bind_ranges(builder, node)
    if conditions and node.value != "sum":
        raise node.location.make_error(
            "Only a sum can have a condition or a limit that depends on an index or on data"
        )
    for span in spans:
        _apply_limits(builder, span, node.iterate_nodes())
    body = builder.build_expression(node.args[-1])
    masks = [
        build_index_condition(builder, each) or _build_mask(builder, each) for each in conditions
    ]
    if masks:
        builder.sizes.has_masks = True
        body = builder.make_node(Mul, node.location, *masks, body)
    for span in reversed(spans):
        is_used = conditions or has_free_index(node.args[-1], {span.name})
        if is_unknown(builder.sizes[span.size]) and not is_used:
            raise span.location.make_error(
                f"`{span.name}` is parsed as an index, but it indexes nothing, so it has no size",
                f"Write sum(x) for all entries, rowsum(X) along rows, or sum({span.name}: m, ...).",
            )
        index = builder.indices.pop(span.name)
        body = builder.make_node(_BINDERS[node.value], node.location, index, body)
    builder.indices.update(outer)
    return body


def _build_mask(builder: ExpressionBuilder, condition: Syntax) -> Expr:
    sign = "==" if condition.value == "=" else condition.value
    mask = builder.build_expression(Syntax("comparison", condition.location, sign, *condition.args))
    if not mask.is_scalar:
        cause = "The condition of a sum must compare scalars, but {0} is {s0}"
        builder.raise_error(condition.location, cause, "", mask)
    return mask


def _build_sum_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return (_build_binder if len(node.args) > 1 else build_operation)(builder, node)


def _build_implicit_sum(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build a Σ without limits: over the unbound indices i and j, or else over all entries."""
    free_indices = [
        name for name in "ij" if name not in builder.indices and has_free_index(node, {name})
    ]
    ranges = (Syntax("name", node.location, name) for name in free_indices)
    return _build_sum_call(builder, Syntax("call", node.location, "sum", *ranges, *node.args))


def _build_one_hot_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    check_argument_count(node, "y", "k")
    class_count = build_size(node.args[1], builder.environment.resolve_size)
    return build_one_hot(
        builder, builder.build_expression(node.args[0]), class_count, node.location
    )


def _build_comparison_matrix(builder: ExpressionBuilder, node: Syntax) -> Expr:
    sign = next(sign for sign, name in COMPARISON_SPELLINGS.items() if name == node.value)
    operands = build_arguments(builder, node, "a", "b")
    for operand in operands:
        names = {getattr(each, "name", "") for each in operand.symbols}
        if not operand.shape.is_column or not names.isdisjoint(builder.environment.variables):
            cause = f"{node.value} compares vectors of data, which {{0}} is not"
            builder.raise_error(node.location, cause, "", operand)
    return builder.make_node(ComparisonMatrix, node.location, sign, *operands)


def _build_arange(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if len(node.args) > 2:
        check_argument_count(node, "start", "stop")
    *starts, stop = (build_offset(arg, builder.environment.resolve_size) for arg in node.args)
    start = starts[0] if starts else 0
    count = subtract_sizes(stop, start)
    builder.sizes.require_in_range(count, 0, count, node.location)
    return IndexVector(count, start)


def _build_difference(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build NumPy's `diff(x, n, axis)` as a product with n first-difference matrices."""
    call, keywords = node.split_keywords()
    if len(call.args) > 2 or not keywords.keys() <= {"n", "axis"}:
        raise node.location.make_error("The arguments of diff are an array, n= and axis=")
    order_syntax = call.args[1] if len(call.args) == 2 else keywords.get("n")
    resolve_size = builder.environment.resolve_size
    order = build_offset(order_syntax, resolve_size) if order_syntax else 1
    axis = build_offset(keywords["axis"], resolve_size) if "axis" in keywords else None
    if not isinstance(order, int) or not 1 <= order <= _MAX_DIFFERENCE_ORDER:
        raise node.location.make_error(f"The order of diff is from 1 to {_MAX_DIFFERENCE_ORDER}")
    array = builder.build_expression(call.args[0])
    if array.shape.rows == 1:
        builder.raise_error(node.location, "diff needs an array, but {0} is {s0}", "", array)
    if axis not in ((0, 1, -1) if array.shape.is_matrix else (None, 0, -1)):
        cause = "diff of {0}, {s0}, needs " + (
            "axis=0 or axis=1" if array.shape.is_matrix else "axis=0"
        )
        builder.raise_error(node.location, cause, "", array)
    is_along_rows = array.shape.is_matrix and axis != 0
    for _ in range(order):
        size = array.shape[is_along_rows]
        count = subtract_sizes(size, 1)
        builder.sizes.require_in_range(size, 1, count, node.location)
        matrix = Add(Band(count, size, 1, 1), Neg(Band(count, size, 0, 0)))
        factors = (array, Transpose(matrix)) if is_along_rows else (matrix, array)
        array = builder.make_node(Mul, node.location, *factors)
    return array


SYNTAX_RULES = entries.SYNTAX_RULES
CALL_RULES: BuildRules = {
    "sum": _build_sum_call,
    "Σ": _build_implicit_sum,
    "prod": _build_binder,
    "rows": _build_binder,
    "diff": _build_difference,
    "onehot": _build_one_hot_call,
    "arange": _build_arange,
    **dict.fromkeys(COMPARISON_SPELLINGS.values(), _build_comparison_matrix),
}
