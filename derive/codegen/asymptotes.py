"""Separates a function's pole or saturation level from the remainder, which keeps its digits."""

from derive.codegen import ops
from derive.codegen.entrywise_rules import LOG_FORMS
from derive.codegen.ir import Node, Notes, rewrite_graph
from derive.codegen.ops import ONE, ZERO, make_entrywise
from derive.codegen.ranges import RangeAnalysis
from derive.codegen.sympy_lowering import lower_recurrence
from derive.ops import FUNCTIONS


def separate_asymptotes(roots: list[Node], notes: Notes) -> list[Node]:
    """Return equal values. The log-domain pass must follow, to evaluate the remainders."""
    return rewrite_graph(roots, _separate_asymptote, notes)


def _separate_asymptote(node: Node) -> Node | None:
    match node:
        case Node(op, (a,)) if op in FUNCTIONS and FUNCTIONS[op].recurrence:
            can_underflow = ops.is_positive(a) and RangeAnalysis([a], ()).can_underflow(a)
            return lower_recurrence(op, a) if can_underflow else None
        case Node("log", (call,)) if _is_bounded(call) and call.op not in LOG_FORMS:
            level = ops.make_constant(_get_bounds(call)[1])
            is_upper = ops.make_sub(call.args[0], ONE)
            deficit = make_entrywise("pick", is_upper, ops.make_sub(level, call), ZERO)
            near_level = make_entrywise("log1p", ops.make_neg(deficit))
            return make_entrywise("pick", is_upper, near_level, node) if level is ONE else None
        case Node("add" | "sub", (left, right)) if (
            left.op != right.op and _is_bounded(left) and _is_bounded(right)
        ):
            pairs = zip(_split_at_level(left), _split_at_level(right), strict=True)
            return ops.sum_nodes([make_entrywise(node.op, *pair) for pair in pairs])
    return None


def _is_bounded(node: Node) -> bool:
    return node.op in FUNCTIONS and bool(FUNCTIONS[node.op].bounds) and not node.is_number


def _get_bounds(call: Node) -> tuple[int, int]:
    bounds = FUNCTIONS[call.op].bounds
    assert bounds
    return bounds


def _split_at_level(call: Node) -> tuple[Node, Node]:
    """Return a level and `call` minus it: the nearer bound where |a| >= 1, and 0 elsewhere."""
    (a,) = call.args
    lower, upper = map(ops.make_constant, _get_bounds(call))

    def select_branch(above: Node, below: Node, between: Node) -> Node:
        otherwise = make_entrywise("pick", ops.make_sub(ops.make_neg(a), ONE), below, between)
        return make_entrywise("pick", ops.make_sub(a, ONE), above, otherwise)

    # The last operand is an array, so that the level has the dtype of `call`.
    level = select_branch(upper, lower, make_entrywise("mul", ZERO, call))
    return level, select_branch(ops.make_sub(call, upper), ops.make_sub(call, lower), call)
