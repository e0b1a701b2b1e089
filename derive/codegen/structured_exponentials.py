"""Products of a structured matrix and exponentials, with a shift for each row of the matrix."""

from collections.abc import Callable

from derive.codegen import ops
from derive.codegen.exponents import Linear, emit_linear, parse_linear
from derive.codegen.ir import Node, make_node
from derive.codegen.monomials import Monomial, make_exp
from derive.codegen.structured import get_band_bounds, get_compared_vectors


def convert_structured_product(
    node: Node, get_monomial: Callable[[Node], Monomial], is_data: Callable[[Node], bool]
) -> Monomial | None:
    """Return `node` with its exponent factored out; None if it has no structured operand."""
    match node:
        case Node("matmul", (matrix, vector)) if ops.is_structured(matrix) and vector.ndim == 1:
            term = get_monomial(vector)
        case Node(
            "rowdot", (Node("one_hot") as matrix, array) | (array, Node("one_hot") as matrix)
        ):
            term = get_monomial(array)
            return _select_entries(term, array, lambda a: ops.make_rowdot(matrix, a))
        case _:
            return None
    bounds = get_band_bounds(matrix) if matrix.owner.op == "band" else None
    if matrix.op == "one_hot" or (bounds and bounds[0] == bounds[1]):
        return _select_entries(term, vector, lambda a: ops.make_matmul(matrix, a))
    scores, weights = emit_linear(term.exponent), term.emit_mantissa()
    if not scores.shape or (bounds and None not in bounds):
        return None
    if weights.shape and is_data(weights):  # an entry with weight 0 must not set the shift
        scores = ops.make_entrywise("if_zero", weights, ops.MASKED_SCORE, scores)
    shifts = _make_row_maxima(matrix, scores)
    if matrix.owner.op == "one_hot":
        column_shifts = ops.make_matmul(matrix.owner, shifts)
    elif matrix.owner.data == "=":
        keys = get_compared_vectors(matrix)[1]
        groups = make_node("comparison", (keys, keys), keys.shape * 2, "=")
        column_shifts = _make_row_maxima(groups, scores)
    else:  # the rows overlap, so no shift of the columns serves them all
        matrix = make_node("exp_weighted", (matrix, scores, shifts), matrix.shape)
        column_shifts = None
    if column_shifts:
        weights = ops.make_mul(
            weights, ops.make_entrywise("exp", ops.make_sub(scores, column_shifts))
        )
    if weights.shape:
        mantissa = ops.make_matmul(matrix, weights)
    else:
        mantissa = ops.make_mul(weights, ops.reduce_sum(matrix, [1]))
    return Monomial.from_node(mantissa) * make_exp(Linear.from_atom(shifts))


def _make_row_maxima(matrix: Node, scores: Node) -> Node:
    """The result is independent of these shifts, so they count as constant in derivatives."""
    return make_node("row_maxima", (matrix, scores), matrix.shape[:1])


def _select_entries(term: Monomial, array: Node, select: Callable[[Node], Node]) -> Monomial | None:
    """Apply `select`, which takes at most one entry of `array` for each result, to both parts."""
    if not term.exponent:
        return None
    exponent = select(_broadcast_like(emit_linear(term.exponent), array))
    mantissa = term.emit_mantissa()
    is_total = any(arg.op == "one_hot" for arg in exponent.args)  # each row selects an entry
    if mantissa.shape or not is_total:
        mantissa = select(_broadcast_like(mantissa, array))
    return Monomial.from_node(mantissa) * make_exp(parse_linear(exponent))


def _broadcast_like(node: Node, like: Node) -> Node:
    return node if node.shape == like.shape else ops.make_full(like.shape, node)
