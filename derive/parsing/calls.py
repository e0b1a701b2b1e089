"""Rules for calls of the operations and the entrywise functions that `derive.ops` registers."""

from derive.expr import Add, Apply, Expr, Mul, Neg, Number, Transpose
from derive.ops import FUNCTIONS, OPERATIONS
from derive.ops.linalg import SquareOperation
from derive.ops.reductions import Reduction
from derive.parsing.arguments import build_arguments
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.groupings import suggest_bar_meanings
from derive.parsing.keywords import find_operation
from derive.parsing.limits import MAX_EXPONENT
from derive.parsing.syntax import Syntax

_MAX_ORDER = MAX_EXPONENT // 10


def build_operation(builder: ExpressionBuilder, node: Syntax) -> Expr:
    (arg,) = build_arguments(builder, node, "a")
    operation = find_operation(node.value, arg.shape)
    is_determinant = node.args[0].kind == "bars" and isinstance(arg, SquareOperation)
    if is_determinant and operation.is_linear and issubclass(operation, Reduction):
        cause = "It is ambiguous whether these bars are a determinant or absolute values"
        hint, rewrites = "Write det(...) or abs(...).", suggest_bar_meanings(node.args[0])
        raise node.args[0].location.make_error(cause, hint, rewrites=rewrites)
    result = builder.make_node(operation, node.location, arg)
    if node.value == "tr" and node.location.is_at("\\") and _has_matrix_function(result.args[0]):
        raise node.location.make_error(
            "It is ambiguous whether exp, log or sqrt in this trace is entrywise or a matrix "
            "function",
            "Matrix functions are not supported. If it is entrywise, write this in the plain "
            "notation.",
        )
    return result


def _has_matrix_function(expr: Expr) -> bool:
    """Return True if a factor could denote the matrix exponential, logarithm or root."""
    if isinstance(expr, Apply):
        is_square = expr.shape.is_matrix and expr.shape.rows == expr.shape.columns
        return is_square and expr.function in ("exp", "log", "sqrt")
    return isinstance(expr, Add | Mul | Neg | Transpose) and any(
        map(_has_matrix_function, expr.args)
    )


def _build_entrywise_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    parameters = FUNCTIONS[node.value].parameters
    args = build_arguments(builder, node, *parameters)
    if parameters[0] == "k" and not (
        isinstance(args[0], Number) and args[0].value in range(_MAX_ORDER)
    ):
        raise node.location.make_error(f"{node.value}'s order is an integer below {_MAX_ORDER}")
    return builder.make_node(Apply, node.location, node.value, *args)


CALL_RULES: BuildRules = {
    **dict.fromkeys(FUNCTIONS, _build_entrywise_call),
    **{each.spelling: build_operation for each in OPERATIONS},
}
