"""Rules for numbers, names and constant arrays."""

from derive.expr import Expr, Identity, Number, Ones, Shape, make_ones, make_size, make_zeros
from derive.expr.structured import make_band
from derive.parsing import groupings
from derive.parsing.arguments import build_arguments, check_argument_count
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.keywords import make_unknown_function_error
from derive.parsing.products import MATRIX_FACTOR_NAMES
from derive.parsing.size_expressions import build_offset, build_size, parse_size
from derive.parsing.syntax import Syntax
from derive.printing.names import SCALAR_NAMES, SIZE_NAMES, split_name


def _build_number(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return Number(node.value)


def _build_name(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if node.value in builder.indices and not builder.internal:
        raise node.location.make_error(
            f"`{node.value}` is an index here, and an index is not a number",
            "For a position, declare a vector that contains it and write t[i].",
        )
    return builder.environment.resolve_name(node.value, node.location)


def _build_applied_name(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build `name(` as a factor, or raise DeriveError if `name` resembles a function."""
    name, environment = node.value, builder.environment
    if name == "sigma" and not environment.is_declared(name):
        raise node.location.make_error(
            "It is ambiguous whether sigma(...) is the sigmoid or a product",
            "Write sigmoid(...) or sigma*(...).",
            rewrites=groupings.suggest_sigma_meanings(node),
        )
    stem = split_name(name)[0]
    is_factor = stem in (*SCALAR_NAMES, *SIZE_NAMES, "pi") or (len(stem) == 1 and stem.isupper())
    is_used = name in environment.unsubscripted_names or name in environment.variables
    if not (is_factor or is_used or environment.is_declared(name) or name in MATRIX_FACTOR_NAMES):
        raise make_unknown_function_error(name, node.location)
    return _build_name(builder, node)


def _build_identity(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return Identity(parse_size(node.value, node.location, builder.environment.resolve_size))


def _build_ones(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if node.value:
        return Ones(_build_identity(builder, node).shape.rows)
    return Ones(
        builder.environment.create_unknown_size(
            node.location, r"Write \mathbf{1}_m, with its size."
        )
    )


def _build_band(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build `eye` or `tri`, with NumPy's parameters and defaults, or `band`."""
    if node.value == "band":
        check_argument_count(node, "m", "n", "lower", "upper")
    elif len(node.args) > 3:
        check_argument_count(node, "m", "n", "k")
    sizes = [build_size(arg, builder.environment.resolve_size) for arg in node.args[:2]]
    offsets = [build_offset(arg, builder.environment.resolve_size) for arg in node.args[2:]] or [0]
    return make_band(sizes[0], sizes[-1], None if node.value == "tri" else offsets[0], offsets[-1])


def _build_constant_array(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if len(node.args) > 2:
        check_argument_count(node, "m")
    shape = Shape(*(build_size(arg, builder.environment.resolve_size) for arg in node.args))
    if node.value == "zeros":
        return make_zeros(shape)
    return Ones(shape.rows) if len(node.args) == 1 else make_ones(shape)


def _build_length(builder: ExpressionBuilder, node: Syntax) -> Expr:
    (array,) = build_arguments(builder, node, "a")
    if array.shape.rows == 1:
        builder.raise_error(node.location, "{0} is {s0}, which has no length", "", array)
    return make_size(builder.sizes[array.shape.rows])


SYNTAX_RULES: BuildRules = {
    "number": _build_number,
    "name": _build_name,
    "applied": _build_applied_name,
    "identity": _build_identity,
    "ones": _build_ones,
}
CALL_RULES: BuildRules = {
    **dict.fromkeys(["eye", "tri", "band"], _build_band),
    "ones": _build_constant_array,
    "len": _build_length,
    "zeros": _build_constant_array,
}
