"""Rules for comparisons as numbers, and for piecewise formulas."""

from derive.analysis.facts import is_positive
from derive.expr import (
    ONE,
    ZERO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Transpose,
    make_difference,
    memoize,
)
from derive.ops import FUNCTIONS
from derive.parsing import calls
from derive.parsing.arguments import check_argument_count
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.index_conditions import build_index_condition
from derive.parsing.syntax import Syntax


def _build_condition(builder: ExpressionBuilder, node: Syntax) -> tuple[Expr, bool]:
    """Return c and whether `node` means c > 0; otherwise it means c <= 0."""
    node = node.unparenthesized
    if node.kind != "comparison":
        return Apply("abs", builder.build_expression(node)), True  # nonzero is true, as in NumPy
    if indicator := build_index_condition(builder, node):
        return indicator, True
    left, right = builder.build_operands(node)
    if node.value in ("<", ">="):
        left, right = right, left
    if left is ZERO or right is ZERO:
        difference = left if right is ZERO else Neg(right)
    else:
        difference = builder.make_node(Add, node.location, left, Neg(right))
    if node.value in ("==", "!="):
        difference = Apply("abs", difference)
    return difference, node.value in ("<", ">", "!=")


def _build_comparison(builder: ExpressionBuilder, node: Syntax) -> Expr:
    node = node.unparenthesized
    if node.kind == "comparison" and (indicator := build_index_condition(builder, node)):
        return indicator
    condition, is_strict = _build_condition(builder, node)
    step = builder.make_node(Apply, node.location, "step", condition)
    return step if is_strict else make_difference(ONE, step)


def _build_indicator(builder: ExpressionBuilder, node: Syntax) -> Expr:
    check_argument_count(node, "condition")
    return _build_comparison(builder, node.args[0])


def _build_where(builder: ExpressionBuilder, node: Syntax) -> Expr:
    check_argument_count(node, "condition", "a", "b")
    condition, is_strict = _build_condition(builder, node.args[0])
    branches = [builder.build_expression(arg) for arg in node.args[1:]]
    result = builder.make_node(
        Apply, node.location, "where", condition, *(branches if is_strict else branches[::-1])
    )
    condition, first, second = result.args
    guarded = result.with_args(
        condition, _guard_branch(first, condition, True), _guard_branch(second, condition, False)
    )
    return builder.check_limits(guarded, node.location)


def _build_clip(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build NumPy's clip(a, lower, upper), or the symmetric clip(a, delta)."""
    if len(node.args) == 2 and node.value == "clip":
        return calls.CALL_RULES["clip"](builder, node)
    check_argument_count(node, "a", "lower", "upper")
    result = builder.build_expression(node.args[0])
    for syntax, is_lower in zip(node.args[1:], (True, False), strict=True):
        if (syntax.kind, syntax.value) != ("name", "None"):
            bound = builder.build_expression(syntax)
            larger, smaller = (bound, result) if is_lower else (result, bound)
            excess = builder.make_node(Add, node.location, larger, Neg(smaller))
            result = builder.make_node(Apply, node.location, "where", excess, bound, result)
    return result


@memoize
def _guard_branch(node: Expr, condition: Expr, is_first: bool) -> Expr:
    """Return `node` with each operand that could make it undefined set to 1 outside its branch.

    Both branches are evaluated at every entry, and 0 times NaN is NaN in a derivative.
    """
    is_entrywise = isinstance(node, Add | Neg | Hadamard | Div | Power | Apply | Named) or (
        isinstance(node, Mul) and sum(not arg.is_scalar for arg in node.args) < 2
    )
    if not condition.is_scalar and not (is_entrywise and node.shape == condition.shape):
        if isinstance(node, Transpose) and node.shape == condition.shape:
            return Transpose(_guard_branch(node.arg, Transpose(condition), is_first))
        return node
    if node in set(condition.walk()) or not condition.free_indices <= node.free_indices:
        return node
    args = [_guard_branch(arg, condition, is_first) for arg in node.args]
    position = _find_unsafe_operand(node)
    if position is not None and not _is_guarded(node.args[position], condition):
        pair = (args[position], ONE) if is_first else (ONE, args[position])
        args[position] = Apply("where", condition, *pair)
    if isinstance(node, Named) and args[0] is not node.body:
        return args[0]  # the name denotes the unguarded value
    return node.with_args(*args)


def _find_unsafe_operand(node: Expr) -> int | None:
    """Return the position of the operand that can make `node` undefined or overflow."""
    match node:
        case Apply(name, args) if FUNCTIONS[name].overflows or FUNCTIONS[name].domain:
            position = FUNCTIONS[name].parameters.index("a")
            is_safe = not FUNCTIONS[name].overflows and is_positive(args[position])
        case Div(_, denominator):
            position, is_safe = 1, is_positive(denominator)
        case Power(base, exponent):
            degree = exponent.value if isinstance(exponent, Number) else -1
            is_polynomial = degree == abs(int(degree))
            position, is_safe = 0, is_polynomial or is_positive(base)
        case _:
            return None
    return None if is_safe or not node.args[position].symbols else position


def _is_guarded(operand: Expr, condition: Expr) -> bool:
    match operand:
        case Apply("where", (own_condition, first, second)) if ONE in (first, second):
            inner = first if second is ONE else second
            return own_condition is condition or _is_guarded(inner, condition)
    return False


SYNTAX_RULES: BuildRules = {"comparison": _build_comparison}
CALL_RULES: BuildRules = {
    "where": _build_where,
    "indicator": _build_indicator,
    "clip": _build_clip,
    "np.clip": _build_clip,
}
