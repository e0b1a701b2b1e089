"""The normal form of traces, sums, diagonals, inverses and indexed expressions."""

from derive.expr import (
    ONE,
    Div,
    Entry,
    Expr,
    Identity,
    IndexSum,
    Number,
    Ones,
    Power,
    Rows,
    Transpose,
    make_product,
    make_size,
)
from derive.ops import Operation
from derive.ops.linalg import Inverse, MatrixPower, Trace
from derive.simplify.normal_form import (
    ZERO_TERM,
    make_atomic_term,
    multiply_terms,
    normalize_expression,
    normalize_node,
    to_term,
    transpose_term,
)
from derive.simplify.one_hot import evaluate_unit_sum, is_one_hot
from derive.simplify.term import Term


@normalize_node.register
def _normalize_operation(expr: Operation) -> Term:
    if expr.is_linear:
        return _normalize_linear(expr)
    if expr.arg.is_scalar:
        return to_term(expr.simplify_scalar())
    if expr.arg.shape.is_row and (expr.is_transpose_invariant or expr.is_rowwise):
        return transpose_term(to_term(expr.with_args(Transpose(expr.arg))))
    return make_atomic_term(expr.with_args(normalize_expression(expr.arg)))


def _normalize_linear(expr: Operation) -> Term:
    """Move scalar factors outside, and let the operation simplify the remaining chain."""
    term = to_term(expr.arg)
    if not term.coefficient or (expr.is_scalar and not term.chain):
        return term
    simplification = expr.simplify_chain(term.chain) if term.chain else None
    if simplification is None and len(term.chain) == 1 and is_one_hot(term.chain[0]):
        simplification = evaluate_unit_sum(expr, term.chain[0])
    if simplification is None and isinstance(expr, Trace):
        rotated = multiply_terms(Term(chain=term.chain[-1:]), Term(chain=term.chain[:-1]))
        simplification = Trace(rotated.expr) if len(rotated.chain) < len(term.chain) else None
    rest = (
        to_term(simplification)
        if simplification
        else make_atomic_term(expr.with_args(make_product(term.chain)))
    )
    return multiply_terms(term.with_chain(), rest)


@normalize_node.register
def _normalize_inverse(expr: Inverse) -> Term:
    term = to_term(expr.arg)
    reciprocal = to_term(Div(ONE, term.scale if term.coefficient else expr.arg))
    if not term.chain:
        return reciprocal
    simplification = expr.simplify_chain(term.chain)
    return multiply_terms(
        reciprocal,
        to_term(simplification)
        if simplification
        else make_atomic_term(Inverse(make_product(term.chain))),
    )


@normalize_node.register
def _normalize_matrix_power(expr: MatrixPower) -> Term:
    exponent = expr.exponent
    if exponent < 0:
        return to_term(MatrixPower(-exponent, Inverse(expr.base)))
    if exponent < 2:
        return to_term(expr.base if exponent else Identity(expr.shape.rows))
    term = to_term(expr.base)
    match term.chain:
        case () | (Identity(),):
            rest = Term(chain=term.chain)
        case (Transpose(matrix),):
            rest = transpose_term(to_term(MatrixPower(exponent, matrix)))
        case chain:
            rest = make_atomic_term(MatrixPower(exponent, make_product(chain)))
    return multiply_terms(to_term(Power(term.scale, Number(exponent))), rest)


@normalize_node.register
def _normalize_entry(expr: Entry) -> Term:
    term = to_term(expr.base)
    if not term.chain:
        return term
    simplification: Expr | None = None
    match term.chain, expr.indices:
        case (Ones(),), _:
            simplification = ONE
        case (Entry(matrix, (row,)),), (column,):
            simplification = Entry(matrix, row, column)
        case (Transpose(matrix),), (row, column):
            simplification = Entry(matrix, column, row)
        case (Rows(index, body),), (row, *rest) if row is index or row not in set(body.walk()):
            renamed = body.replace({index: row})
            simplification = Entry(renamed, *rest) if rest else renamed
    entry = (
        to_term(simplification)
        if simplification
        else make_atomic_term(Entry(make_product(term.chain), *expr.indices))
    )
    return multiply_terms(term.with_chain(), entry)


@normalize_node.register(IndexSum)
@normalize_node.register(Rows)
def _normalize_binder(expr: IndexSum | Rows) -> Term:
    index, term = expr.index, to_term(expr.body)
    if not term.coefficient:
        return ZERO_TERM
    varying = tuple(p for p in term.scalars if index in p[0].free_indices | p[1].free_indices)
    scale = Term(term.coefficient, tuple(p for p in term.scalars if p not in varying))
    body = Term(scalars=varying, chain=term.chain).expr
    if index not in body.free_indices:
        repeat = [make_size(index.size), body]
        if isinstance(expr, Rows):
            repeat = [Ones(index.size), Transpose(body)]
        return multiply_terms(scale, *map(to_term, repeat))
    match expr, body:
        case Rows(), Entry(base, indices) if indices == (index,) and index not in base.free_indices:
            return multiply_terms(scale, to_term(base))
    return multiply_terms(scale, make_atomic_term(expr.with_args(index, body)))
