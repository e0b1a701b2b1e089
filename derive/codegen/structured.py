"""Applies structured matrices without forming them.

Such a matrix is a node of the IR, so contraction and differentiation treat it as any other.
`expand_structured` then replaces its products. A new kind needs a case in `lower_structured`, a
case in `_multiply_structured`, and its operation in `ops.MASKS`.
"""

from collections.abc import Sequence

from derive.codegen import ops
from derive.codegen.ir import Node, Note, Notes, make_node, rewrite_graph
from derive.codegen.ops import make_call, make_size_node, make_transpose
from derive.expr import Dimension
from derive.expr.kronecker import Replication
from derive.expr.sizes import add_sizes, multiply_sizes, subtract_sizes
from derive.expr.structured import Band, ComparisonMatrix, Offset, OneHot, StructuredMatrix
from derive.ops import MissingPropertyError

_HELPER_NOTES = {
    "_sort_prefixes": Note("prefixes", "each set is a prefix of the sorted order"),
    "_find_prefix_maxima": Note("shifts", "each set's largest entry, so nothing overflows"),
    "_encode_one_hot": Note("one_hot"),
    **dict.fromkeys(["_gather_rows", "_gather_pairs", "_gather_entries"], Note("selected")),
    **dict.fromkeys(
        ["_sum_prefixes", "_sum_exp_prefixes", "_scatter_add", "_scatter_pairs"], Note("sums")
    ),
}


def lower_structured(matrix: StructuredMatrix, operands: Sequence[Node]) -> Node:
    """Return the node of `matrix`, without its axes of size 1. Each operand has one axis."""
    shape = tuple(matrix.shape)
    match matrix:
        case Band(lower, upper):
            node = make_node("band", (), shape, (lower, upper))
        case OneHot():
            node = make_node("one_hot", tuple(operands), shape)
        case ComparisonMatrix(sign):
            node = make_node("comparison", tuple(operands), shape, sign)
        case Replication():
            sizes = map(make_size_node, (matrix.outer, matrix.inner))
            options = ops.make_literal(matrix.is_tiled), ops.LIKE
            labels = make_call("_list_repeated_indices", shape[:1], *sizes, *options)
            node = make_node("one_hot", (labels,), shape)
        case _:
            raise MissingPropertyError(type(matrix).__name__, "lowering")
    return ops.squeeze_axes(node)


def expand_structured(roots: list[Node], notes: Notes) -> list[Node]:
    """Return `roots` without structured matrices. One is formed only outside a product or sum."""
    for expand in (_expand_product, _expand_wrapper, _make_dense):
        roots = rewrite_graph(roots, expand, notes)

    def annotate_node(node: Node) -> None:
        if node.op == "call" and node.data in _HELPER_NOTES and not notes.get(node, Note()).name:
            default = _HELPER_NOTES[node.data]
            notes[node] = Note(default.name, notes.get(node, default).comment)

    return rewrite_graph(roots, annotate_node, notes)


def _expand_product(node: Node) -> Node | None:
    match node:
        case Node("matmul", (left, right)) if ops.is_structured(left):
            return _multiply_structured(left, right)
        case Node("matmul", (left, right)) if ops.is_structured(right):
            return make_transpose(_multiply_structured(make_transpose(right), make_transpose(left)))
        case Node("sum", (matrix,), axes) if ops.is_structured(matrix):
            row_sums = _sum_rows(matrix if 1 in axes else make_transpose(matrix))
            return ops.reduce_sum(row_sums, range(len(axes) - 1))
        case Node("row_maxima", (matrix, values)):
            return _find_row_maxima(matrix, values)
        case Node("matmul" | "inner" | "rowdot", (left, right)):
            return _expand_selection(node, left, right) or _expand_selection(node, right, left)
    return None


def _expand_selection(node: Node, selector: Node, array: Node) -> Node | None:
    """Return the product `node` as an indexing of `array`, if `selector` permits that."""
    if selector.op == "squeeze" and selector.shape and ops.is_structured(selector.args[0]):
        product = _multiply_structured(_orient_as_row(selector.args[0]), make_transpose(array))
        if product.op == "slice":
            return make_node("slice", product.args, node.shape, product.data[0] or 0)
        return ops.squeeze_axes(product)
    if node.op == "inner" and ops.is_transposed(selector):
        selector, array = make_transpose(selector), make_transpose(array)
    if selector.op != "one_hot" or node.op == "matmul":
        return None
    entries = _gather_entries(array, selector)
    entries = entries if entries.shape else ops.make_full(selector.shape[:1], entries)
    return entries if node.op == "rowdot" else ops.reduce_sum(entries, [0])


def _gather_entries(array: Node, one_hot: Node) -> Node:
    """Return array[i, labels[i]], applying entrywise operations after the gather."""
    match array:
        case _ if array is one_hot:
            return ops.ONE
        case _ if not array.shape:
            return array
        case Node("view", (vector,), (0, None)):
            return vector
        case Node("view", (vector,), (None, 0)):
            return _multiply_structured(one_hot, vector)
        case Node("if_zero", (weight, _, operand)) if weight is one_hot:
            return _gather_entries(operand, one_hot)
        case Node("call", (table, rows), "_gather_rows"):
            return make_call("_gather_pairs", rows.shape, table, rows, *one_hot.args)
        case Node("full", (value,)):
            return _gather_entries(value, one_hot)
        case Node(op, args) if op in ops.ENTRYWISE:
            return ops.make_entrywise(op, *(_gather_entries(arg, one_hot) for arg in args))
    return make_call("_gather_entries", one_hot.shape[:1], array, *one_hot.args)


def _orient_as_row(matrix: Node) -> Node:
    return matrix if matrix.shape[0] == 1 else make_transpose(matrix)


def _expand_wrapper(node: Node) -> Node | None:
    """Form an array that is defined by a mask, before the mask itself is formed."""
    if node.op == "exp_weighted":
        return _make_dense(node)
    if node.op != "squeeze" or not ops.is_structured(node.args[0]):
        return None
    vector = _sum_rows(make_transpose(_orient_as_row(node.args[0])))
    return vector if node.shape else ops.reduce_sum(vector, [0])


def _sum_rows(matrix: Node) -> Node:
    if matrix.op == "one_hot":
        return ops.make_full(matrix.shape[:1], ops.ONE)
    return _multiply_structured(matrix, ops.make_full(matrix.shape[1:], ops.ONE))


def _make_dense(node: Node) -> Node | None:
    if node.op == "one_hot":
        return make_call("_encode_one_hot", node.shape, *node.args, make_size_node(node.shape[1]))
    if node.op not in ops.STRUCTURED:
        return None
    return _multiply_structured(node, ops.make_identity(node.shape[1]))


def _multiply_structured(matrix: Node, array: Node) -> Node:
    """Return matrix @ array, where `matrix` is structured or the transpose of one that is."""
    shape = (matrix.shape[0], *array.shape[1:])
    match matrix:
        case _ if matrix.owner.op == "band":
            lower, upper = get_band_bounds(matrix)
            return _multiply_band(array, matrix.shape[0], lower, upper, is_validated=lower == upper)
        case Node("one_hot", (labels,)):
            return make_call("_gather_rows", shape, array, labels)
        case Node("view", (Node("one_hot", (labels,)),)) if pairs := _split_one_hot_rows(array):
            values, columns = pairs
            operands = values, labels, columns, *map(make_size_node, shape)
            return make_call("_scatter_pairs", shape, *operands)
        case Node("view", (Node("one_hot", (labels,)),)):
            return make_call("_scatter_add", shape, array, labels, make_size_node(shape[0]))
        case _ if matrix.owner.data == "=":
            rows, columns = _factor_equality(matrix)
            return _multiply_structured(rows, _multiply_structured(columns, array))
        case Node("exp_weighted", (mask, scores, shifts)):
            operands = _make_prefixes(mask), ops.make_neg(shifts), scores
            return make_call("_sum_exp_prefixes", shape, *operands, array)
        case Node("view", (Node("exp_weighted", (mask, scores, shifts)),)):
            operands = _make_prefixes(make_transpose(mask)), scores, ops.make_neg(shifts)
            return make_call("_sum_exp_prefixes", shape, *operands, array)
    return make_call("_sum_prefixes", shape, _make_prefixes(matrix), array)


def _split_one_hot_rows(array: Node) -> tuple[Node, Node] | None:
    """Return the scales and the labels, if `array` is a one-hot matrix with scaled rows."""
    match array:
        case Node("one_hot", (labels,)):
            return ops.make_full(labels.shape, ops.ONE), labels
        case Node("mul", (Node("one_hot", (labels,)), Node("view", (scales,), (0, None)))):
            return scales, labels
    return None


def _find_row_maxima(matrix: Node, values: Node) -> Node:
    """Entry i is the largest of the `values` that row i of the 0/1 `matrix` selects."""
    shape = matrix.shape[:1]
    if matrix.owner.op == "one_hot":
        operands = values, *matrix.owner.args, make_size_node(shape[0])
        return make_call("_scatter_max", shape, *operands)
    if matrix.owner.data == "=":
        rows, columns = _factor_equality(matrix)
        return _multiply_structured(rows, _find_row_maxima(columns, values))
    return make_call("_find_prefix_maxima", shape, _make_prefixes(matrix), values)


def get_compared_vectors(matrix: Node) -> tuple[Node, Node]:
    """Return the vectors along the rows and along the columns of a comparison or its transpose."""
    left, right = matrix.owner.args
    return (right, left) if ops.is_transposed(matrix) else (left, right)


def _factor_equality(matrix: Node) -> tuple[Node, Node]:
    """Return a gather and a scatter-add whose product is the matrix of left[i] = right[j]."""
    left, right = get_compared_vectors(matrix)
    group_count = add_sizes(right.shape[0], 1)
    rows, columns = (
        make_node(
            "one_hot", (make_call("_find_groups", a.shape, right, a),), (*a.shape, group_count)
        )
        for a in (left, right)
    )
    return rows, make_transpose(columns)


def _make_prefixes(matrix: Node) -> Node:
    """Return the nested sets that the rows of an inequality or of a triangular band select."""
    shape = matrix.shape[:1]
    if matrix.owner.op == "band":
        lower, upper = get_band_bounds(matrix)
        offset, step = (upper, 1) if lower is None else (lower, -1)
        assert offset is not None
        sizes = map(make_size_node, (*matrix.shape, offset, step))
        return make_call("_list_prefixes", shape, *sizes, ops.LIKE)
    bounds, keys = get_compared_vectors(matrix)
    if not ops.is_transposed(matrix):
        bounds, keys = ops.make_neg(bounds), ops.make_neg(keys)
    side = ops.make_literal("left" if matrix.owner.data == "<" else "right")
    return make_call("_sort_prefixes", shape, keys, bounds, side)


def get_band_bounds(matrix: Node) -> tuple[Offset, Offset]:
    """Return the lower and the upper bound of a band or of its transpose."""
    lower, upper = matrix.owner.data
    if ops.is_transposed(matrix):
        upper, lower = (
            None if each is None else multiply_sizes(-1, each) for each in (lower, upper)
        )
    return lower, upper


def _multiply_band(
    array: Node, row_count: Dimension, lower: Offset, upper: Offset, is_validated: bool = False
) -> Node:
    """Row i of the result is the sum of the rows j of `array` with lower <= j - i <= upper.

    If `is_validated`, the argument checks ensure that a fixed `row_count` is in range.
    """
    if upper is None:
        assert lower is not None
        mirrored = subtract_sizes(array.shape[0], add_sizes(row_count, lower))
        return _flip_rows(_multiply_band(_flip_rows(array), row_count, None, mirrored))
    if lower is None:
        terms = _multiply_band(array, add_sizes(row_count, upper), 0, 0)
        return _multiply_band(make_node("cumsum", (terms,), terms.shape), row_count, upper, upper)
    shape = (row_count, *array.shape[1:])
    end = subtract_sizes(array.shape[0], add_sizes(row_count, upper))
    bounds = _find_slice_bounds(upper, row_count if is_validated else None, end)
    if lower == upper and bounds:
        return make_node("slice", (array,), shape, bounds) if any(bounds) else array
    sizes = map(make_size_node, (row_count, lower, upper))
    return make_call("_sum_shifted_rows", shape, array, *sizes)


def _find_slice_bounds(
    before: Dimension, row_count: Dimension | None, after: Dimension
) -> tuple[int, int] | None:
    """Return the start and stop of a slice that omits `before` and `after` rows; 0 for no bound."""
    match before, row_count, after:
        case _ if any(isinstance(count, int) and count < 0 for count in (before, after)):
            return None
        case int(start), _, int(end):
            return start, -end
        case int(start), int(count), _:
            return start, start + count
        case _, int(count), int(end):
            return -end - count, -end
    return None


def _flip_rows(array: Node) -> Node:
    return array.args[0] if array.op == "flip" else make_node("flip", (array,), array.shape)
