"""Selects the terms of a differential that depend on one entry of the variable."""

from collections import defaultdict
from collections.abc import Sequence

from derive.expr import (
    ONE,
    TWO,
    Add,
    Differential,
    Div,
    Entry,
    Expr,
    Hadamard,
    Identity,
    Index,
    IndexSum,
    Mul,
    Neg,
    Number,
    Power,
    Symbol,
    Transpose,
    make_product,
    make_sum,
)
from derive.ops import Operation
from derive.ops.linalg import Trace
from derive.simplify import (
    Term,
    are_equivalent,
    normalize_expression,
    to_term,
    transpose_expression,
)
from derive.tensor.index_notation import Indexer, nest_binders, rename_indices
from derive.tensor.normalization import normalize_indexed

# A sum of multiples of d(variable)[indices], by those indices. The target index replaces
# an index that has been summed over.
Coefficients = dict[tuple[Index, ...], Expr]


def select_entry_terms(
    differential: Expr, variable: Symbol, target: Sequence[Index], indexer: Indexer
) -> Expr:
    """Return the scalar `differential` for d(variable) = 1 at `target` and 0 elsewhere."""
    coefficients = _EntrySelector(target, indexer).collect_coefficients(
        normalize_expression(differential)
    )
    parts = (
        Mul(weight, ONE, *_make_deltas(indices, target)) for indices, weight in coefficients.items()
    )
    result = normalize_indexed(make_sum(parts), target, indexer)
    if variable.is_symmetric and len(target) == 2:
        mirrored = rename_indices(result, dict(zip(target, reversed(target), strict=True)))
        if not are_equivalent(result, mirrored := normalize_indexed(mirrored, target, indexer)):
            return normalize_indexed(Div(Add(result, mirrored), TWO), target, indexer)
    return result


def _make_deltas(indices: Sequence[Index], target: Sequence[Index]) -> list[Expr]:
    pairs = zip(indices, target, strict=True)
    return [
        Entry(Identity(target_index.size), index, target_index)
        for index, target_index in pairs
        if index is not target_index
    ]


class _EntrySelector:
    def __init__(self, target: Sequence[Index], indexer: Indexer) -> None:
        self._target, self._indexer = target, indexer

    def collect_coefficients(self, expr: Expr) -> Coefficients:
        if not expr.has_differential:
            return {}
        match expr:
            case Differential():
                return {(): ONE}
            case Entry(Differential(), indices):
                return {indices: ONE}
            case Entry(Transpose(Differential()), (column,)):  # the variable is a row
                return {(self._target[0], column): ONE}
            case Add(terms):
                return _merge_coefficients(
                    [pair for term in terms for pair in self.collect_coefficients(term).items()]
                )
            case IndexSum(index, body):
                return _merge_coefficients(
                    [
                        self._reduce_sum(index, *pair)
                        for pair in self.collect_coefficients(body).items()
                    ]
                )
            case Mul() | Hadamard() | Div() | Neg() if all(arg.is_scalar for arg in expr.args):
                (varying,) = (arg for arg in expr.args if arg.has_differential)
                return {
                    indices: expr.with_args(*(weight if a is varying else a for a in expr.args))
                    for indices, weight in self.collect_coefficients(varying).items()
                }
        return self.collect_coefficients(self._expand_operation(expr))

    def _reduce_sum(
        self, index: Index, indices: tuple[Index, ...], weight: Expr
    ) -> tuple[tuple[Index, ...], Expr]:
        if index not in indices:
            return indices, IndexSum(index, weight)
        target_index = self._target[indices.index(index)]
        renamed = tuple(target_index if each is index else each for each in indices)
        return renamed, rename_indices(weight, {index: target_index})

    def _expand_operation(self, expr: Expr) -> Expr:
        """Expand one operation on arrays into sums over their entries."""
        match expr:
            case Entry(base, indices):
                return normalize_expression(self._indexer.get_entry(base, *indices))
            case Trace(array):
                return self._expand_trace(to_term(array).chain)
            case Operation():
                return normalize_expression(self._indexer.expand_operation(expr))
        term = to_term(expr)
        return (
            self._expand_trace(expr.args)
            if term.scalars == ((expr, ONE),)
            else _group_inner_products(term)
        )

    def _expand_trace(self, chain: Sequence[Expr]) -> Expr:
        """Return the trace of `chain` as a sum over the entries of the varying factor."""
        position = next(n for n, factor in enumerate(chain) if factor.has_differential)
        varying, others = chain[position], [*chain[position + 1 :], *chain[:position]]
        weights = (
            transpose_expression(make_product(others)) if others else Identity(varying.shape.rows)
        )
        indices = self._indexer.allocate_axis_indices(varying, *chain)
        entries = (
            self._indexer.get_entry(weights, *indices),
            self._indexer.get_entry(varying, *indices),
        )
        return normalize_expression(nest_binders(IndexSum, indices, Mul(*entries)))


def _group_inner_products(term: Term) -> Expr:
    """Return a product of scalars, with each inner product as one factor."""
    return Mul(
        Number(term.coefficient), *(Power(b, e) if e is not ONE else b for b, e in term.scalars)
    )


def _merge_coefficients(pairs: list[tuple[tuple[Index, ...], Expr]]) -> Coefficients:
    groups = defaultdict(list)
    for indices, weight in pairs:
        groups[indices].append(weight)
    return {indices: make_sum(weights) for indices, weights in groups.items()}
