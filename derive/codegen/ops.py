"""Constructors of IR nodes. Each returns a normal form, so that equal values are one node."""

import json
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from derive.analysis import facts
from derive.codegen.ir import Argument, Axes, Node, make_node, walk_graph
from derive.expr import Dimension, Symbol, memoize
from derive.expr.signs import NONNEGATIVE, POSITIVE
from derive.expr.sizes import get_size_terms
from derive.ops import FUNCTIONS

ARITHMETIC = frozenset({"add", "sub", "mul", "div", "neg", "pow", "square"})
# log(erfc(a)/2), minus its derivative, and the latter minus 2a.
TAIL_FUNCTIONS = frozenset({"log_tail", "hazard", "hazard_excess"})
ENTRYWISE = ARITHMETIC | {
    *FUNCTIONS,
    *("expm1", "logaddexp", "logcosh", "maximum", "minimum", "erfc"),
    *TAIL_FUNCTIONS,
    "tail",  # erfc(a)/2
    "log_mixture",  # of (a, b, v, w): log(v exp(a) + w exp(b))
    "first_share",  # of (a, v, w): exp(a) / (v exp(a) + w)
    "second_share",  # 1 / (v exp(a) + w)
    "finite_exp",  # an exponential that is very large, not infinite, where it would overflow
    "log1mexp",  # log(1 - exp(-a))
    "finite_log",  # a logarithm that is very negative, not infinite, at 0
    "nonzero",  # infinity in place of 0, so that dividing by it gives 0
    "kinked_pow",  # a power that is 0, not infinite, where its base is 0
    "pick",  # the second operand where the first is at least 0, and the third elsewhere
    "if_zero",  # the second operand where the first is 0, and the third elsewhere
}
_UNARY = [function for function in FUNCTIONS.values() if len(function.parameters) == 1]
_POSITIVE = {"softmax", "size", "named"} | {f.name for f in _UNARY if f.sign <= POSITIVE}
_NONNEGATIVE = (
    _POSITIVE
    | {"square", "band", "one_hot", "comparison"}
    | {f.name for f in _UNARY if f.sign <= NONNEGATIVE}
)
_EVEN = {"square"} | {function.name for function in _UNARY if function.parity == 1}
# Matrices that are applied without being formed; see `structured.py`.
MASKS = frozenset({"band", "one_hot", "comparison"})  # their entries are 0 or 1
# Of (mask, scores, shifts): entry (i, j) is mask[i, j] exp(scores[j] - shifts[i]).
STRUCTURED = MASKS | {"exp_weighted"}


def make_constant(value: Fraction | int) -> Node:
    return make_node("constant", (), (), Fraction(value))


ZERO, ONE, TWO = make_constant(0), make_constant(1), make_constant(2)
PI, INFINITY = make_node("named", (), (), "pi"), make_node("named", (), (), "inf")
LIKE = make_node("like", (), ())  # an argument, for its library, dtype and device
MASKED_SCORE = make_constant(-(10**38))  # finite, so that a sum with no weight is 0


def make_argument(symbol: Symbol) -> Node:
    is_count = not symbol.facts.isdisjoint({"count", "binary"})
    declared = Argument(symbol.name, facts.is_nonnegative(symbol), is_count)
    return make_node("input", (), symbol.axes, declared)


def make_size_node(dimension: Dimension) -> Node:
    terms = (
        [make_constant(coefficient), *(make_node("size", (), (), name) for name in names)]
        for names, coefficient in get_size_terms(dimension)
    )
    return sum_nodes([multiply_nodes(factors) for factors in terms])


def make_call(helper: str, shape: Axes, *args: Node) -> Node:
    """A call of a function in `runtime`, which must return a newly allocated array."""
    return make_node("call", args, shape, helper)


def make_literal(value: str | int | float | bool | None) -> Node:
    """A Python literal, as an argument of `make_call`."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    return make_node("literal", (), (), text)


def make_item(results: Node, position: int, shape: Axes) -> Node:
    """One of the results of a `make_call` that returns a tuple."""
    return make_node("item", (results,), shape, position)


def make_full(shape: Axes, value: Node) -> Node:
    """A new array, filled by broadcasting."""
    return make_node("full", (value,), shape)


def make_identity(dimension: Dimension) -> Node:
    return make_node("eye", (), (dimension, dimension))


def make_view(node: Node, axes: Sequence[int | None]) -> Node:
    """Permute the axes of `node`; None in `axes` inserts an axis of size 1."""
    if node.op == "view":
        inner = node.data
        return make_view(node.args[0], [None if axis is None else inner[axis] for axis in axes])
    if list(axes) == list(range(node.ndim)) or (is_symmetric(node) and list(axes) == [1, 0]):
        return node
    if node.op == "neg":
        return make_neg(make_view(node.args[0], axes))
    shape = tuple(1 if axis is None else node.shape[axis] for axis in axes)
    return make_node("view", (node,), shape, tuple(axes))


def make_transpose(node: Node) -> Node:
    return make_view(node, [1, 0]) if node.ndim == 2 else node


def is_transposed(node: Node) -> bool:
    return node.op == "view" and node.data == (1, 0)


def is_structured(node: Node) -> bool:
    """Return whether `node` is a structured matrix or its transpose."""
    return (node.args[0] if is_transposed(node) else node).op in STRUCTURED


def is_symmetric(node: Node) -> bool:
    if node.op == "add_diagonal":
        return is_symmetric(node.args[0])
    if node.op == "inverse":
        return node.args[0].data is not None
    return node.op in ("gram", "eye", "diag")


def squeeze_axes(node: Node) -> Node:
    """Remove the axes of size 1."""
    shape = tuple(axis for axis in node.shape if axis != 1)
    return node if shape == node.shape else make_node("squeeze", (node,), shape)


def make_entrywise(op: str, *args: Node) -> Node:
    """An entrywise operation on scalars, and on arrays with equally many axes."""
    if op in _EVEN and args[0].op == "neg":
        args = args[0].args
    arrays = [arg for arg in args if arg.shape]
    if arrays and all(arg.op == "view" and arg.data == arrays[0].data for arg in arrays):
        inner_node = make_entrywise(op, *(arg.args[0] if arg.shape else arg for arg in args))
        return make_view(inner_node, arrays[0].data)
    columns = zip(*(arg.shape for arg in arrays), strict=True)
    shape = tuple(next((axis for axis in axes if axis != 1), 1) for axes in columns)
    return make_node(op, args, shape)


def make_neg(node: Node) -> Node:
    if node.op == "constant":
        return make_constant(-node.data)
    return node.args[0] if node.op == "neg" else make_node("neg", (node,), node.shape)


def is_negative(node: Node) -> bool:
    """Return whether `node` is emitted with a leading minus sign."""
    return node.op == "neg" or (node.op == "constant" and node.data < 0)


def make_add(left: Node, right: Node) -> Node:
    if left.op == right.op == "constant":
        return make_constant(left.data + right.data)
    if ZERO in (left, right):
        return right if left is ZERO else left
    if is_negative(left) and is_negative(right):
        return make_neg(make_add(make_neg(left), make_neg(right)))
    if is_negative(right):
        return make_entrywise("sub", left, make_neg(right))
    if is_negative(left):
        return make_entrywise("sub", right, make_neg(left))
    return make_entrywise("add", left, right)


def make_sub(left: Node, right: Node) -> Node:
    return make_add(left, make_neg(right))


def make_mul(left: Node, right: Node) -> Node:
    if left.op == right.op == "constant":
        return make_constant(left.data * right.data)
    left, right = sorted((left, right), key=_get_factor_order)
    if left is ONE:
        return right
    for first, second in ((left, right), (right, left)):
        if is_negative(first):
            return make_neg(make_mul(make_neg(first), second))
        if (denominator := _get_reciprocal_operand(first)) is not None:
            return make_div(second, denominator)
    return make_entrywise("square", left) if left is right else make_entrywise("mul", left, right)


def _get_factor_order(node: Node) -> tuple[object, ...]:
    return node.op != "constant", bool(node.shape), 1 in node.shape, node.order


def _get_reciprocal_operand(node: Node) -> Node | None:
    match node:
        case Node("div", (numerator, denominator)) if numerator is ONE:
            return denominator
        case Node("view", (Node("div", (numerator, denominator)),), axes) if numerator is ONE:
            return make_view(denominator, axes)
    return None


def make_div(numerator: Node, denominator: Node) -> Node:
    if denominator.op == "constant" and denominator.data:
        return scale_node(1 / denominator.data, numerator)
    if is_negative(numerator):
        return make_neg(make_div(make_neg(numerator), denominator))
    return make_entrywise("div", numerator, denominator)


def scale_node(coefficient: Fraction, node: Node) -> Node:
    """Multiply by `coefficient`, as a decimal if that is exact and otherwise as a quotient."""
    if coefficient < 0:
        return make_neg(scale_node(-coefficient, node))
    if node.op == "constant" or 10**30 % coefficient.denominator == 0:
        return make_mul(make_constant(coefficient), node)
    numerator = make_mul(make_constant(coefficient.numerator), node)
    return make_entrywise("div", numerator, make_constant(coefficient.denominator))


def make_power(base: Node, exponent: Fraction | int) -> Node:
    """Small powers become products, which are many times faster than `pow`."""
    if exponent < 0:
        return make_div(ONE, make_power(base, -exponent))
    if exponent in (0, 1):
        return base if exponent else ONE
    if exponent.denominator == 2 and exponent < 4:
        return make_mul(make_power(base, int(exponent)), make_entrywise("sqrt", base))
    if exponent.denominator != 1 or exponent > 8:
        return make_entrywise("pow", base, make_constant(exponent))
    if exponent % 2:
        return make_mul(make_power(base, exponent - 1), base)
    if base.op == "sqrt" and is_nonnegative(base.args[0]):
        return make_power(base.args[0], exponent // 2)
    half = make_power(base.args[0] if base.op == "abs" else base, exponent // 2)
    return make_mul(half, half)


@memoize
def is_nonnegative(node: Node) -> bool:
    """Return whether every entry is nonnegative, given the declarations."""
    match node:
        case Node("input", _, declared):
            return bool(declared.is_nonnegative)
        case Node("constant", _, value):
            return bool(value >= 0)
        case Node("inner" | "rowdot", (left, right)) if left is right:
            return True
        case Node("einsum", (left, right), subscripts) if left is right:
            return len(set(subscripts.split("->")[0].split(","))) == 1
        case Node("add" | "mul" | "div" | "sum" | "view" | "inner" | "nonzero", args):
            return all(map(is_nonnegative, args))
    return node.op in _NONNEGATIVE


@memoize
def is_positive(node: Node) -> bool:
    """Return whether every entry is positive in exact arithmetic, for all arguments."""
    match node:
        case Node("constant", _, value):
            return bool(value > 0)
        case Node("add", args):
            return any(map(is_positive, args)) and all(map(is_nonnegative, args))
        case Node("mul" | "div" | "sum" | "view" | "sqrt" | "square", args):
            return is_shifted_total(node) or all(map(is_positive, args))
    return node.op in _POSITIVE


def is_index_valued(node: Node) -> bool:
    """Return whether `node` is computed from an index vector and from no argument."""
    nodes = walk_graph([node])
    has_range = any(each.op == "call" and each.data == "_make_range" for each in nodes)
    return has_range and all(each.op != "input" for each in nodes)


def is_shifted_total(node: Node) -> bool:
    """Return whether `node` sums shifted exponentials over nonempty sets, so it is at least 1."""
    match node:
        case Node("sum", (Node("exp_weighted", (mask, _, _)),), (1,)):
            operands = mask.owner.args
            return mask.owner.data == "<=" and operands[0] is operands[1]
    return False


def reduce_sum(node: Node, axes: Sequence[int]) -> Node:
    """Return the sum of `node` along `axes`."""
    if not axes:
        return node
    if node.op == "neg":
        return make_neg(reduce_sum(node.args[0], axes))
    return _make_reduction("sum", node, axes)


def reduce_max(node: Node, axes: Sequence[int]) -> Node:
    return _make_reduction("max", node, axes)


def reduce_product(node: Node, axes: Sequence[int]) -> Node:
    return _make_reduction("prod", node, axes)


def make_cofactors(node: Node, axes: Sequence[int]) -> Node:
    """Return the product of all other entries along `axes`, without dividing by a zero entry.

    The derivative of this graph is exact at zero entries too.
    """

    def sum_others(values: Node) -> Node:
        return make_sub(restore_reduced_axes(reduce_sum(values, axes), axes), values)

    def mark_zeros(values: Node) -> Node:
        return make_sub(ONE, make_entrywise("step", make_entrywise("abs", values)))

    is_zero = mark_zeros(node)
    nonzero = make_add(make_mul(make_sub(ONE, is_zero), node), is_zero)
    zero_count = sum_others(is_zero)
    # A single other zero entry is a factor with the value 0 and a nonzero derivative.
    single_zero = make_mul(
        mark_zeros(make_sub(zero_count, ONE)), sum_others(make_mul(is_zero, node))
    )
    quotients = make_div(restore_reduced_axes(reduce_product(nonzero, axes), axes), nonzero)
    return make_mul(quotients, make_add(mark_zeros(zero_count), single_zero))


def make_hardmax(node: Node, axes: Sequence[int]) -> Node:
    """Return 1 at the maximum along `axes`, shared equally among ties, and 0 elsewhere."""
    gaps = make_sub(restore_reduced_axes(reduce_max(node, axes), axes), node)
    mask = make_sub(ONE, make_entrywise("step", gaps))
    return make_div(mask, restore_reduced_axes(reduce_sum(mask, axes), axes))


def _make_reduction(op: str, node: Node, axes: Sequence[int]) -> Node:
    shape = tuple(size for axis, size in enumerate(node.shape) if axis not in axes)
    return make_node(op, (node,), shape, tuple(sorted(axes)))


def restore_reduced_axes(reduced: Node, axes: Sequence[int]) -> Node:
    """Insert `axes` into `reduced` with size 1, for broadcasting."""
    if not reduced.shape:
        return reduced
    kept = iter(range(reduced.ndim))
    count = reduced.ndim + len(axes)
    return make_view(reduced, [None if axis in axes else next(kept) for axis in range(count)])


def make_inner(left: Node, right: Node) -> Node:
    """The sum of the products of the entries of two arrays of one shape."""
    if is_transposed(left) and is_transposed(right):
        left, right = left.args[0], right.args[0]
    return make_node("inner", tuple(sorted((left, right), key=_get_factor_order)), ())


def make_rowdot(left: Node, right: Node) -> Node:
    """The inner product of each pair of rows."""
    return make_node("rowdot", tuple(sorted((left, right), key=_get_factor_order)), left.shape[:1])


def make_matmul(left: Node, right: Node) -> Node:
    """A product of vectors and matrices, in which an inverse is a solve and XᵀWX is symmetric."""
    if left.ndim == right.ndim == 1:
        return make_inner(left, right)
    if left.ndim == 1:
        return make_matmul(make_transpose(right), left)
    if _is_inverse(left):
        return make_node("solve", (left.owner.args[0], right), right.shape, is_transposed(left))
    if _is_inverse(right) or (is_transposed(left) and is_transposed(right)):
        return make_transpose(make_matmul(make_transpose(right), make_transpose(left)))
    symmetric = _make_gram(make_transpose(left), right) or _make_gram(right, make_transpose(left))
    return symmetric or make_node("matmul", (left, right), left.shape[:1] + right.shape[1:])


def _is_inverse(node: Node) -> bool:
    return (node.args[0] if is_transposed(node) else node).op == "inverse"


def _make_gram(rows: Node, weighted: Node) -> Node | None:
    """rowsᵀ weighted as a symmetric product, if `weighted` is `rows` with each row scaled."""
    if rows.ndim != 2 or weighted.ndim != 2 or is_structured(rows):
        return None
    shape = (rows.shape[1], rows.shape[1])
    if weighted is rows:
        return make_node("gram", (rows,), shape)
    orient_matrix = make_transpose if is_transposed(weighted) else lambda node: node
    match orient_matrix(weighted):
        case Node("mul" | "div" as op, (matrix, column)) if orient_matrix(matrix) is rows:
            if orient_matrix(column).op == "view" and orient_matrix(column).data == (0, None):
                weights = column.args[0]
                return make_node(
                    "gram", (rows, weights if op == "mul" else make_div(ONE, weights)), shape
                )
    return None


def make_factorization(matrix: Node, definite: str | None = None) -> Node:
    """LU; or Cholesky, if `definite` is the name of a positive definite matrix."""
    return make_node("factor", (matrix,), matrix.shape, definite)


def make_inverse(factors: Node) -> Node:
    return make_node("inverse", (factors,), factors.shape)


def add_diagonal(matrix: Node, entries: Node) -> Node:
    """A square matrix with a scalar or a vector added to its diagonal."""
    return make_node("add_diagonal", (matrix, entries), matrix.shape)


def sum_nodes(nodes: Sequence[Node]) -> Node:
    return reduce(make_add, nodes, ZERO)


def multiply_nodes(nodes: Sequence[Node]) -> Node:
    return reduce(make_mul, nodes, ONE)


def make_copy(node: Node, number: int = 0) -> Node:
    """Return a copy. Copies with different values of `number` are distinct nodes."""
    return make_node("copy", (node,), node.shape, number)
