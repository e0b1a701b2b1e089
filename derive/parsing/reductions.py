"""Rules for reductions and normalisations: of all entries, along an axis, or over an index."""

from collections.abc import Callable, Mapping
from functools import partial

from derive.expr import (
    TWO,
    Apply,
    Div,
    Expr,
    IndexProduct,
    Mul,
    Neg,
    Number,
    Ones,
    Power,
    Transpose,
    make_band,
    make_difference,
    make_product,
    make_size,
)
from derive.ops.extrema import Maximum, Product
from derive.ops.indexing import CumulativeSum
from derive.ops.reductions import Mean, RowSum, Sum
from derive.ops.special import LogSumExp, Softmax
from derive.parsing import arithmetic, calls, indices
from derive.parsing.arguments import build_arguments, check_argument_count, extract_keywords
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.excluded_entries import replace_excluded_entry
from derive.parsing.syntax import Syntax

# Acts on a whole vector, or on each row of a matrix.
RowFunction = Callable[[Expr], Expr]


def sum_rows(array: Expr) -> Expr:
    return (RowSum if array.shape.is_matrix else Sum)(array)


def _average_rows(array: Expr) -> Expr:
    if not array.shape.is_matrix:
        return Mean(array)
    return Div(RowSum(array), make_size(array.shape.columns))


def _accumulate_rows(array: Expr) -> Expr:
    if array.shape.is_column:
        return CumulativeSum(array)
    size = array.shape.columns
    return Mul(array, Transpose(make_band(size, size, None, 0)))


def _minimize_rows(array: Expr) -> Expr:
    return Neg(Maximum(Neg(array)))


def _subtract_from_rows(array: Expr, values: Expr) -> Expr:
    repeated = values if values.is_scalar else Mul(values, Transpose(Ones(array.shape.columns)))
    return make_difference(array, repeated)


def _make_log_softmax(array: Expr) -> Expr:
    return _subtract_from_rows(array, LogSumExp(array))


def _make_variance(array: Expr, is_rowwise: bool, ddof: Expr | None) -> Expr:
    """Return the variance of each row or of all entries, with NumPy's divisor n - `ddof`."""
    average, add_up = (_average_rows, sum_rows) if is_rowwise else (Mean, Sum)
    squares = Power(_subtract_from_rows(array, average(array)), TWO)
    if ddof is None:
        return average(squares)
    sizes = array.shape[1:] if is_rowwise and array.shape.is_matrix else array.shape
    count = make_product(make_size(size) for size in sizes if size != 1)
    return Div(add_up(squares), make_difference(count, ddof))


def _parse_axis(syntax: Syntax | None) -> int | None:
    if syntax is None or (syntax.kind, syntax.value) == ("name", "None"):
        return None
    sign, number = (-1, syntax.args[0]) if syntax.kind == "neg" else (1, syntax)
    if number.kind != "number" or sign * number.value not in (-2, -1, 0, 1):
        raise syntax.location.make_error(
            "axis must be 0, 1, -1, -2 or None", "Arrays with three axes are not supported."
        )
    return int(sign * number.value)


def _parse_keepdims(syntax: Syntax | None) -> bool:
    if syntax and (syntax.kind != "name" or syntax.value not in ("True", "False")):
        raise syntax.location.make_error("keepdims must be True or False")
    return syntax is not None and syntax.value == "True"


def has_axis(keywords: Mapping[str, Syntax]) -> bool:
    return _parse_axis(keywords.get("axis")) is not None


def apply_along_axis(
    builder: ExpressionBuilder, function: RowFunction, array: Expr, keywords: Mapping[str, Syntax]
) -> Expr:
    """Apply `function` along the axis in `keywords`, or along every axis if there is none."""
    axis, keepdims = _parse_axis(keywords.get("axis")), _parse_keepdims(keywords.get("keepdims"))
    array = builder.sizes.resolve_expression(array)
    if axis is None:
        return function(function(array)) if array.shape.is_matrix else function(array)
    if not array.shape.is_matrix:
        if array.is_scalar or axis not in ((1, -1) if array.shape.is_row else (0, -1)):
            cause = f"{{0}} is {{s0}}, which has no axis {axis}"
            builder.raise_error(keywords["axis"].location, cause, "", array)
        return function(array)
    if axis in (1, -1):
        result = function(array)
        if keepdims and result.shape.is_column:  # fixes its broadcast axis if `array` is square
            builder.environment.kept_columns.append(result)
        return result
    result = function(Transpose(array))
    return Transpose(result) if keepdims or result.shape.is_matrix else result


def _build_reduction(
    function: RowFunction, default_rule: Callable[..., Expr] | None = None
) -> Callable[[ExpressionBuilder, Syntax], Expr]:
    """Return the rule for `function`. `default_rule` builds the calls that have no axis."""

    def build_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
        call, keywords = extract_keywords(node, "axis", "keepdims")
        _parse_keepdims(keywords.get("keepdims"))
        if default_rule and not has_axis(keywords):
            return default_rule(builder, call)
        (array,) = build_arguments(builder, call, "a")
        return builder.check_limits(
            apply_along_axis(builder, function, array, keywords), node.location
        )

    return build_call


def _build_normalizer(function: RowFunction, builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build a function whose default axis is the last."""
    call, keywords = extract_keywords(node, "axis", "keepdims")
    (array,) = build_arguments(builder, call, "a")
    array = builder.sizes.resolve_expression(array)
    if "axis" not in keywords:
        return builder.check_limits(function(array), node.location)
    if array.shape.is_matrix and not has_axis(keywords) and function is not LogSumExp:
        raise keywords["axis"].location.make_error(f"{node.value} of a matrix needs axis=0 or 1")
    return builder.check_limits(apply_along_axis(builder, function, array, keywords), node.location)


def _build_variance(builder: ExpressionBuilder, node: Syntax) -> Expr:
    call, keywords = extract_keywords(node, "axis", "keepdims", "ddof")
    (array,) = build_arguments(builder, call, "a")
    if array.is_scalar:
        cause = f"{node.value} needs a vector or a matrix, but {{0}} is {{s0}}"
        builder.raise_error(node.location, cause, "", array)
    ddof = builder.build_expression(keywords["ddof"]) if "ddof" in keywords else None
    if ddof and not isinstance(ddof, Number):
        raise keywords["ddof"].location.make_error("ddof must be a nonnegative number")
    function = partial(_make_variance, is_rowwise=has_axis(keywords), ddof=ddof)
    if has_axis(keywords):
        variance = apply_along_axis(builder, function, array, keywords)
    else:
        variance = function(builder.sizes.resolve_expression(array))
    result = variance if node.value == "var" else Apply("sqrt", variance)
    return builder.check_limits(result, node.location)


def _build_over_indices(function: RowFunction, builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Apply `function` to the vector of the body's values, for each index of the call in turn."""
    if len(node.args) == 1:
        return _build_reduction(function)(builder, node)
    first, *rest = node.args
    body = rest[0] if len(rest) == 1 else Syntax("call", node.location, node.value, *rest)
    first, body = replace_excluded_entry(node.value, first, body)
    values = builder.build_expression(Syntax("call", node.location, "rows", first, body))
    values = builder.sizes.resolve_expression(values)
    if values.shape.is_matrix:
        cause = "A product, maximum or minimum over an index needs a scalar for each value"
        builder.raise_error(node.location, cause, "", values)
    return builder.check_limits(function(values), node.location)


def _build_product(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if len(node.args) == 1 or node.args[-1].kind == "keyword":
        return _build_reduction(Product)(builder, node)
    if builder.internal:
        return indices.CALL_RULES[IndexProduct.spelling](builder, node)
    return _build_over_indices(Product, builder, node)


def _build_extremum(function: RowFunction, builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Reduce one argument, or compare several entry by entry."""
    call, keywords = extract_keywords(node, "axis", "keepdims")
    if keywords or len(call.args) == 1:
        return _build_reduction(function)(builder, node)
    *others, last = call.args
    first = others[0] if len(others) == 1 else Syntax("call", node.location, node.value, *others)
    pair = Syntax("call", node.location, node.value, first, last)
    return arithmetic.CALL_RULES[node.value](builder, pair)


def _build_entrywise_extremum(builder: ExpressionBuilder, node: Syntax) -> Expr:
    name = node.value.removesuffix("imum")
    check_argument_count(node, "a", "b")
    return arithmetic.CALL_RULES[name](builder, Syntax("call", node.location, name, *node.args))


def _build_column_sums(builder: ExpressionBuilder, node: Syntax) -> Expr:
    (array,) = build_arguments(builder, node, "A")
    return builder.make_node(RowSum, node.location, Transpose(array))


def _build_mean(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return builder.make_node(Mean, node.location, *build_arguments(builder, node, "a"))


CALL_RULES: BuildRules = {
    "sum": _build_reduction(sum_rows, indices.CALL_RULES["sum"]),
    "mean": _build_reduction(_average_rows, _build_mean),
    "colsum": _build_column_sums,
    "cumsum": _build_reduction(_accumulate_rows, calls.build_operation),
    "var": _build_variance,
    "std": _build_variance,
    "prod": _build_product,
    "logsumexp": partial(_build_normalizer, LogSumExp),
    "softmax": partial(_build_normalizer, Softmax),
    "log_softmax": partial(_build_normalizer, _make_log_softmax),
    **{
        spelling.format(name): partial(rule, function)
        for name, function in (("max", Maximum), ("min", _minimize_rows))
        for spelling, rule in (("{}", _build_extremum), ("{}_over", _build_over_indices))
    },
    "maximum": _build_entrywise_extremum,
    "minimum": _build_entrywise_extremum,
}
