"""Converts index sums to matrix form. A sum that has no matrix form is unchanged."""

from derive.derivation import Chain, Phrase
from derive.expr import (
    Add,
    Binder,
    Entry,
    Expr,
    Index,
    IndexSum,
    Mul,
    Named,
    Neg,
    Relation,
    Rows,
    Transpose,
    memoize,
)
from derive.ops import Operation
from derive.tensor.contraction import contract_to_matrix, expand_to_matrix_form
from derive.tensor.index_form import expand_to_index_form
from derive.tensor.index_notation import nest_binders
from derive.tensor.labels import NoMatrixFormError
from derive.tensor.stencils import collect_shifts


@memoize
def convert_to_matrix_form(expr: Expr) -> Expr:
    """Return `expr` with each index sum and each `rows` in terms of arrays."""
    expr = expr.with_args(*map(convert_to_matrix_form, expr.args))
    if _is_defined_by_entries(expr):
        return expand_to_matrix_form(expr) or expand_to_index_form(expr) or expr
    if isinstance(expr, IndexSum | Rows) and not expr.free_indices:
        try:
            return collect_shifts(contract_to_matrix(expr))
        except NoMatrixFormError:
            pass
    return expr


def _is_defined_by_entries(expr: Expr) -> bool:
    """Return True for a linear operation with no rules; those of its matrix form apply."""
    return isinstance(expr, Operation) and expr.is_linear and not expr.rules


def record_vectorization(chain: Chain) -> None:
    """Record the step that converts the index sums in `chain.current` to matrix form."""
    after = convert_to_matrix_form(chain.current)
    if after is not chain.current:
        chain.add_step("matrix form", after, _build_reason(chain.current))


def _build_reason(expr: Expr) -> str:
    """Return the caption, which names the first product of rows that became an entry."""
    for binder in expr.walk():
        if isinstance(binder, Binder) and convert_to_matrix_form(binder) is not binder:
            for node in binder.walk():
                if reason := _describe_entry(node):
                    return reason
    if operation := next(filter(_is_defined_by_entries, expr.walk()), None):
        return Phrase(Relation("=", operation, convert_to_matrix_form(operation)))
    return "the sums over indices, written with vectors and matrices"


def _describe_entry(node: Expr) -> Phrase | None:
    indices = [i for i in node.walk() if isinstance(i, Index) and i in node.free_indices]
    if not (node.is_scalar and len(indices) in (1, 2) and isinstance(node, Add | Mul)):
        return None
    if not _is_sum_of_products(node) or not any(map(_is_indexed_vector, node.walk())):
        return None
    stacked = nest_binders(Rows, indices, node)
    array = convert_to_matrix_form(stacked)
    if array is stacked:
        return None
    position = indices if len(indices) == 1 else ["(", indices[0], ", ", indices[1], ")"]
    return Phrase(node, " is entry ", *position, " of ", array)


def _is_indexed_vector(node: Expr) -> bool:
    return isinstance(node, Entry) and not node.is_scalar


def _is_sum_of_products(node: Expr) -> bool:
    if isinstance(node, Add | Mul | Neg | Transpose | Named) and node.free_indices:
        return all(map(_is_sum_of_products, node.args))
    return isinstance(node, Entry) or not node.free_indices
