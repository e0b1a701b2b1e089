"""Rules for norms, and for vertical bars."""

import re
from fractions import Fraction
from functools import partial

from derive.expr import (
    ONE,
    TWO,
    Apply,
    DeriveError,
    Div,
    Expr,
    Mul,
    Number,
    Power,
    Symbol,
    Transpose,
)
from derive.expr.errors import Rewrite
from derive.ops import OPERATIONS
from derive.ops.extrema import Maximum
from derive.ops.linalg import Inverse
from derive.ops.reductions import RowSum, Sum
from derive.ops.spectral import SpectralNorm
from derive.parsing.arguments import check_argument_count, extract_keywords
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.keywords import find_operation
from derive.parsing.limits import evaluate_constant
from derive.parsing.reductions import apply_along_axis, has_axis, sum_rows
from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Syntax

_SUBSCRIPTS_BY_ORDER = {
    **dict.fromkeys(["2", "F", "fro", "Fro", "2 or F", "None"], ""),
    "nuc": "*",
}
_NORMS_BY_SUBSCRIPT = {
    each.typography.subscript: each for each in OPERATIONS if each.typography.delimiter == "norm"
}
_MAX_ORDER = 99
# F and L name other norms, and H, K and X usually name function spaces.
_WEIGHT = re.compile(r"(?P<name>[A-EGM-SVW]|Sigma|Lambda|Omega|Gamma)(?P<inverse>\^\(?-1\)?)?")
# The order 2, as a subscript of the closing bars or as the last argument.
_ORDER_TWO = re.compile(
    r"(?:[|‖]|Vert)\s*(?P<script>_\s*(?:2|\{\s*2\s*\})|₂)|[,=]\s*(?P<arg>2)\s*\)"
)


def _make_row_norms(order: Expr | None, array: Expr) -> Expr:
    """Return the norm of a vector or of each row. An `order` of None is infinity."""
    if order is TWO:
        return Apply("sqrt", sum_rows(Power(array, TWO)))
    magnitudes = Apply("abs", array)
    if order is None or order is ONE:
        return sum_rows(magnitudes) if order else Maximum(magnitudes)
    root = Number(1 / order.value) if isinstance(order, Number) else Div(ONE, order)
    return Power(sum_rows(Power(magnitudes, order)), root)


def _build_order(builder: ExpressionBuilder, order: str, location: SourceLocation) -> Expr | None:
    """Return the p of a vector's p-norm, or None for infinity."""
    if order == "inf":
        return None
    if re.fullmatch(r"[0-9]+([./][1-9][0-9]*)?", order) and 0 < Fraction(order) <= _MAX_ORDER:
        return Number(Fraction(order))
    if order in ("p", "q") or builder.environment.is_declared(order):
        exponent = builder.build_expression(Syntax("name", location, order))
        if exponent.is_scalar:
            return exponent
        if order in ("p", "q"):
            builder.raise_error(location, "The order {0} of a norm is {s0}", "", exponent)
    raise location.make_error(
        f"The `{order}` norm is not supported",
        "There are the p-, infinity, Frobenius, 2,1, nuclear and spectral norms; write a weighted "
        "one as r'*W*r.",
    )


def _make_spectral_norm_error(node: Syntax) -> DeriveError:
    last = max(node.args[0].iterate_nodes(), key=lambda each: each.location.offset).location
    rewrites = []
    if match := _ORDER_TWO.search(last.text, last.offset):
        group = "script" if match["script"] else "arg"
        location = last._replace(offset=match.start(group))
        for name, order in ("spectral", "op"), ("Frobenius", "F"):
            text = f"_{{{order}}}" if match["script"] else order
            edit = location.make_edit(len(match[group]), text)
            rewrites.append(Rewrite(f"The {name} norm", (edit,)))
    return node.location.make_error(
        "It is ambiguous whether the 2-norm of a matrix is its spectral norm or its Frobenius norm",
        r"Write spectralnorm(A) or \|A\|_{op}; for the Frobenius norm, norm(A) or \|A\|_F.",
        rewrites=rewrites,
    )


def _make_weighted_norm(
    builder: ExpressionBuilder, arg: Expr, weight: re.Match[str], location: SourceLocation
) -> Expr:
    """Return ‖r‖_P, which is the square root of rᵀPr."""
    matrix = builder.build_expression(Syntax("name", location, weight["name"]))
    if not (matrix.shape.is_matrix and arg.shape.is_column):
        cause = "A weighted norm needs a vector and a matrix, but {0} is {s0} and {1} is {s1}"
        builder.raise_error(location, cause, "", arg, matrix)
    if weight["inverse"]:
        matrix = builder.make_node(Inverse, location, matrix)
    return Apply("sqrt", builder.make_node(Mul, location, Transpose(arg), matrix, arg))


def _make_norm(builder: ExpressionBuilder, arg: Expr, order: str, node: Syntax) -> Expr:
    location, arg = node.location, builder.sizes.resolve_expression(arg)
    order = "2,1" if order == "21" and arg.shape.is_matrix else order
    subscript = _SUBSCRIPTS_BY_ORDER.get(order, order)
    if order == "2" and arg.shape.is_matrix:
        raise _make_spectral_norm_error(node)
    if subscript in ("2,1", "*") and not arg.shape.is_matrix:
        cause = f"The `{subscript}` norm needs a matrix, but {{0}} is {{s0}}"
        builder.raise_error(location, cause, "", arg)
    if operation := _NORMS_BY_SUBSCRIPT.get(subscript):
        return builder.make_node(operation, location, arg)
    if order == "2,1":
        return builder.check_limits(Sum(_make_row_norms(TWO, arg)), location)
    is_matrix_name = isinstance(arg, Symbol) and arg.name[0].isupper()
    if not is_matrix_name and (weight := _WEIGHT.fullmatch(order)):
        return _make_weighted_norm(builder, arg, weight, location)
    exponent = _build_order(builder, order, location)
    if arg.shape.is_matrix:
        raise location.make_error(
            f"The `{order}` norm of a matrix is ambiguous: it may be entrywise or induced",
            "Write it out, as in max(abs(A)), max(sum(abs(A), axis=1)) or sum(abs(A).^p)^(1/p).",
        )
    return builder.check_limits(_make_row_norms(exponent, arg), location)


def _build_double_bars(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return _make_norm(builder, builder.build_expression(node.args[0]), node.value, node)


def _build_bars(builder: ExpressionBuilder, node: Syntax) -> Expr:
    inner = node.args[0]
    if inner.kind == "bars" and inner.value == "2 or F":  # double bars, typed as two pairs
        arg = builder.sizes.resolve_expression(builder.build_expression(inner.args[0]))
        if uses_format_1_names() and not (arg.is_scalar or arg.shape.is_matrix):
            edit = inner.location.make_edit(0, "-")  # separates the bars and keeps the value
            rewrite = Rewrite("Absolute values", (edit,), is_format_1=True)
            raise inner.location.make_error("These bars were absolute values", rewrites=[rewrite])
        if not arg.shape.is_matrix or arg.shape.rows != arg.shape.columns:
            return _make_norm(builder, arg, node.value, node)
        arg = _apply_bars(builder, arg, inner)  # the absolute value of a determinant
    else:
        arg = builder.build_expression(inner)
    return _apply_bars(builder, arg, node)


def _apply_bars(builder: ExpressionBuilder, arg: Expr, node: Syntax) -> Expr:
    if node.value != "2 or F":
        return _make_norm(builder, arg, node.value, node)
    if not arg.shape.is_matrix:
        return builder.make_node(Apply, node.location, "abs", arg)
    builder.sizes.unify_sizes(*arg.shape)
    if len(set(builder.sizes.resolve_shape(arg))) > 1:
        cause = "Bars around a matrix are its determinant, but {0} is {s0}"
        builder.raise_error(node.location, cause, "Write abs(...) or norm(...).", arg)
    return builder.make_node(find_operation("det", arg.shape), node.location, arg)


def _parse_order(builder: ExpressionBuilder, syntax: Syntax) -> str:
    if syntax.kind in ("number", "name"):
        return str(syntax.value)
    if (value := evaluate_constant(builder.build_expression(syntax))) is None:
        raise syntax.location.make_error("The order of a norm must be a number or a name")
    return str(Fraction(value).limit_denominator())


def _build_norm_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    call, keywords = extract_keywords(node, "ord", "axis", "keepdims")
    if len(call.args) == 2 and "ord" not in keywords:
        keywords["ord"] = call.args[1]
    else:
        check_argument_count(call, "a")
    order = _parse_order(builder, keywords["ord"]) if "ord" in keywords else "None"
    arg = builder.sizes.resolve_expression(builder.build_expression(call.args[0]))
    if has_axis(keywords):
        exponent = _build_order(builder, "2" if order == "None" else order, node.location)
        norms = apply_along_axis(builder, partial(_make_row_norms, exponent), arg, keywords)
        return builder.check_limits(norms, node.location)
    if node.value == "np.linalg.norm" and arg.shape.is_matrix:  # NumPy's are the induced norms
        if order == "2":
            return builder.make_node(SpectralNorm, node.location, arg)
        if order in ("1", "inf"):
            magnitudes = Apply("abs", Transpose(arg) if order == "1" else arg)
            return builder.check_limits(Maximum(RowSum(magnitudes)), node.location)
    return _make_norm(builder, arg, order, node)


SYNTAX_RULES: BuildRules = {"norm": _build_double_bars, "bars": _build_bars}
CALL_RULES: BuildRules = {"norm": _build_norm_call, "np.linalg.norm": _build_norm_call}
