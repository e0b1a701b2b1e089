"""Constructors that select a library function where one is more accurate than the written form."""

from derive.codegen import ops
from derive.codegen.ir import Node, make_node
from derive.codegen.ops import ONE, make_entrywise, make_neg
from derive.codegen.sympy_lowering import lower_implementation


def make_stable_add(left: Node, right: Node) -> Node:
    node = ops.make_add(left, right)
    match node:
        case Node("sub", (one, Node("sigmoid", (a,)))) if one is ONE:
            return make_entrywise("sigmoid", make_neg(a))
        case Node("sub", (Node("sigmoid", (a,)), one)) if one is ONE:
            return make_neg(make_entrywise("sigmoid", make_neg(a)))
        case Node("sub", (Node("exp", (a,)), one)) if one is ONE:
            return make_entrywise("expm1", a)
        case Node("sub", (one, Node("exp", (a,)))) if one is ONE:
            return make_neg(make_entrywise("expm1", a))
    return node


def apply_function(function: str, *args: Node) -> Node:
    if function == "log":
        return _make_log(args[0])
    if function == "log1p":
        return _make_log(make_stable_add(ONE, args[0]))
    if function in ("normcdf", "normpdf"):  # the log-domain pass knows erf and exp
        return lower_implementation(function, *args)
    if function == "where" and not all(arg.is_number for arg in args[1:]):
        condition, if_true, if_false = args
        return make_entrywise("pick", make_neg(condition), if_false, if_true)
    return make_entrywise(function, *args)


def make_logsumexp(node: Node, axes: tuple[int, ...]) -> Node:
    return make_node("logsumexp", (node,), ops.reduce_sum(node, axes).shape, axes)


def make_softmax(node: Node, axes: tuple[int, ...]) -> Node:
    return make_node("softmax", (node,), node.shape, axes)


def _make_log(node: Node) -> Node:
    match node:
        case Node("det", (factors,)):
            return make_node("logdet", (factors,), node.shape)
        case Node("prod", (a,), axes) if ops.is_nonnegative(a):  # a long product underflows
            return ops.reduce_sum(_make_log(a), axes)
        case Node("prod", (a,), axes):
            sign = ops.reduce_product(make_entrywise("sign", a), axes)
            logarithms = ops.reduce_sum(_make_log(make_entrywise("abs", a)), axes)
            return ops.make_add(logarithms, make_entrywise("log", sign))
        case Node("add", (one, a)) | Node("add", (a, one)) if one is ONE:
            return make_entrywise("log1p", a)
        case Node("sub", (one, a)) if one is ONE:
            return make_entrywise("log1p", make_neg(a))
    return ops.ZERO if node is ONE else make_entrywise("log", node)
