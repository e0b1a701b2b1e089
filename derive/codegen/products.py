"""Expands a formula into a sum of labelled products, and decides which sums to distribute."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import product

from derive import expr as e
from derive.analysis.smoothness import Kinks
from derive.codegen import ops
from derive.codegen.ir import Node
from derive.codegen.structured import lower_structured
from derive.codegen.terms import Factor, Label, Labels, Term, get_distinct_labels, make_label
from derive.expr import Expr, Symbol
from derive.expr.structured import IndexVector, StructuredMatrix
from derive.ops import MissingPropertyError, Operation
from derive.tensor.index_form import expand_to_index_form

Axis = Label | None
Indices = Mapping[Expr, Axis]

_MAX_FACTORS, _MAX_TERMS = 12, 16


class Products(ABC):
    def __init__(self, kinks: Kinks | None) -> None:
        self.bound: dict[Symbol, Node] = {}  # symbols that are computed, and not arguments
        self._kinks = kinks
        self._previews: dict[Expr, tuple[list[Term], Labels]] = {}
        self._arrays: dict[Expr, tuple[Node, tuple[int, ...]]] = {}

    @abstractmethod
    def _lower_array(self, expr: Expr, row: Axis, column: Axis, indices: Indices) -> Factor:
        """Return `expr` as one array, and cache it in `_arrays`."""

    @abstractmethod
    def _split_factor(self, matrix: Expr) -> list[Expr]:
        """Return matrices whose product is `matrix`, to be ordered with its neighbours."""

    def _expand_terms(self, expr: Expr, row: Axis, column: Axis, indices: Indices) -> list[Term]:
        """Return the entry of `expr` at (`row`, `column`) as a sum of products."""
        match expr:
            case e.Number(value):
                return [Term(value)]
            case e.Zero():
                return []
            case e.Ones():
                return [Term()]
            case e.Pi():
                return [Term.from_node(ops.PI)]
            case e.Size(name):
                return [Term.from_node(ops.make_size_node(name))]
            case e.Symbol():
                node = self.bound.get(expr) or ops.squeeze_axes(ops.make_argument(expr))
                return [Term.from_node(node, tuple(axis for axis in (row, column) if axis))]
            case e.Identity():
                return [make_identity_term(row, column)]
            case StructuredMatrix():
                operands = [self._lower_vector(arg, indices) for arg in expr.args]
                labels = tuple(axis for axis in (row, column) if axis)
                return [Term.from_node(lower_structured(expr, operands), labels)]
            case IndexVector(size, start):
                node = ops.make_call("_make_range", (size,), ops.make_size_node(size), ops.LIKE)
                node = ops.make_add(node if row else ops.ZERO, ops.make_size_node(start))
                return [Term.from_node(node, get_distinct_labels(row))]
            case e.Named(name, body) if name and self._should_stay_factored(body, indices):
                return self._expand_terms(body, row, column, indices)
            case e.Transpose(arg):
                return self._expand_terms(arg, column, row, indices)
            case e.Neg(arg):
                return multiply_sums(
                    [[Term(Fraction(-1))], self._expand_terms(arg, row, column, indices)]
                )
            case e.Add(args):
                return [
                    t
                    for arg in args
                    for t in self._expand_terms(arg, *get_operand_axes(arg, row, column), indices)
                ]
            case e.Mul(args):
                return self._expand_chain(args, row, column, indices)
            case e.Hadamard(args):
                return self._expand_entrywise_product(args, row, column, indices)
            case e.Div(numerator_expr, denominator):
                numerator = self._expand_operand(
                    numerator_expr, *get_operand_axes(numerator_expr, row, column), indices
                )
                return multiply_sums(
                    [numerator, [self._expand_power(denominator, -1, row, column, indices)]]
                )
            case e.Power(base, exponent) if (
                k := get_constant_value(exponent)
            ) and k.denominator == 1:
                return [self._expand_power(base, int(k), row, column, indices)]
            case e.Entry():
                return self._expand_terms(expr.base, *_get_entry_axes(expr, row, indices), indices)
            case e.Rows(index, body):
                return self._expand_terms(body, column, None, {**indices, index: row})
            case e.IndexSum(index, body):
                label = make_label(index.size)
                inner = {**indices, index: label}
                if isinstance(body, e.IndexSum):
                    terms = self._expand_terms(body, row, column, inner)
                else:
                    terms = self._expand_operand(body, row, column, inner, is_linear=True)
                return [term.sum_over(label) for term in terms]
            case Operation():
                return self._expand_operation(expr, row, column, indices)
            case e.Named() | e.Apply() | e.Power() | e.IndexProduct():
                return self._materialize_terms(expr, row, column, indices)
        raise MissingPropertyError(type(expr).__name__, "lowering")

    def _lower_vector(self, expr: Expr, indices: Indices) -> Node:
        """Return the operand of a structured matrix, with one axis even if its size is 1."""
        if expr.free_indices:
            raise MissingPropertyError(f"a label or a condition in {expr}", "lowering")
        row = make_label(expr.shape.rows)
        factor = self._lower_array(expr, row, None, indices)
        return factor.broadcast_to((row,)) if row else ops.make_full((1,), factor.node)

    def _expand_operation(
        self, expr: Operation, row: Axis, column: Axis, indices: Indices
    ) -> list[Term]:
        """Expand the index form of `expr`, which by default follows from its definition."""
        definition = expand_to_index_form(expr)
        if definition is None:
            raise MissingPropertyError(expr.spelling or type(expr).__name__, "lowering")
        return self._expand_terms(definition, row, column, indices)

    def _materialize_terms(
        self, expr: Expr, row: Axis, column: Axis, indices: Indices
    ) -> list[Term]:
        factor = self._lower_array(expr, row, column, indices)
        return [Term.from_node(factor.node, factor.labels)]

    def _expand_entrywise_product(
        self, args: Sequence[Expr], row: Axis, column: Axis, indices: Indices
    ) -> list[Term]:
        return multiply_sums(
            [self._expand_operand(a, *get_operand_axes(a, row, column), indices) for a in args]
        )

    def _expand_chain(
        self, args: Sequence[Expr], row: Axis, column: Axis, indices: Indices
    ) -> list[Term]:
        """Expand a product, in which a subsequence of `args` such as xᵀy may be a scalar."""
        parts, chain = [], []
        for arg in args:
            if arg.is_scalar:
                parts.append(self._expand_operand(arg, None, None, indices))
                continue
            chain.append(arg)
            if chain[0].shape.rows == arg.shape.columns == 1:
                parts.append(self._expand_matrix_product(chain, None, None, indices))
                chain = []
        return multiply_sums([*parts, self._expand_matrix_product(chain, row, column, indices)])

    def _expand_matrix_product(
        self, chain: list[Expr], row: Axis, column: Axis, index_labels: Indices
    ) -> list[Term]:
        chain = [each for arg in chain for each in self._split_factor(arg)]
        is_thin = any(not arg.shape.is_matrix for arg in chain)
        sums = [
            position
            for position, arg in enumerate(chain)
            if self._should_distribute(arg, index_labels, is_thin)
        ]
        chain = _apply_sequentially(chain, sums)
        inner_labels = [make_label(arg.shape.columns) for arg in chain[:-1]]
        parts = [
            self._expand_operand(arg, left, right, index_labels, is_linear=True, is_thin=is_thin)
            for arg, left, right in zip(
                chain, [row, *inner_labels], [*inner_labels, column], strict=False
            )
        ]
        return [term.sum_over(*inner_labels) for term in multiply_sums(parts)]

    def _expand_operand(
        self,
        expr: Expr,
        row: Axis,
        column: Axis,
        indices: Indices,
        is_linear: bool = False,
        is_thin: bool = False,
    ) -> list[Term]:
        """Expand a factor. A sum is materialised, unless distributing it avoids a matrix."""
        if isinstance(expr, e.Entry):
            axes = _get_entry_axes(expr, row, indices)
            return self._expand_operand(expr.base, *axes, indices, is_linear and expr.is_scalar)
        if expr not in self._arrays or expr.shape.is_matrix:
            terms = self._expand_terms(expr, row, column, indices)
            if len(terms) <= 1 and sum(len(term.factors) for term in terms) <= _MAX_FACTORS:
                return terms
            is_diagonal = row is column and row is not None
            if is_diagonal or (is_linear and self._should_distribute(expr, indices, is_thin)):
                return terms
        return self._materialize_terms(expr, row, column, indices)

    def _preview_terms(self, expr: Expr, indices: Indices) -> tuple[list[Term], Labels]:
        """Return the terms of `expr` under fresh labels, for inspecting its structure."""
        if expr not in self._previews:
            row, column = map(make_label, expr.shape)
            terms = self._expand_terms(expr, row, column, indices)
            self._previews[expr] = (
                [term.normalize_term() for term in terms],
                get_distinct_labels(row, column),
            )
        return self._previews[expr]

    def _should_distribute(self, expr: Expr, indices: Indices, is_thin: bool = False) -> bool:
        """Whether a product should be distributed over this sum of matrices."""
        if not expr.shape.is_matrix or expr in self._arrays:
            return False
        terms, labels = self._preview_terms(expr, indices)
        dense = sum(term.is_dense(labels) for term in terms)
        is_square = expr.shape.rows == expr.shape.columns
        return 1 < len(terms) <= _MAX_TERMS and (
            not dense or (is_square and (dense < 2 or is_thin))
        )

    def _is_diagonal(self, expr: Expr, indices: Indices) -> bool:
        return expr.is_scalar or all(
            term.list_identities() for term in self._preview_terms(expr, indices)[0]
        )

    def _should_stay_factored(self, body: Expr, indices: Indices) -> bool:
        """Whether a definition names a matrix, such as diag(w), that should not be formed."""
        is_structured = any(isinstance(node, StructuredMatrix) for node in body.walk())
        if not body.shape.is_matrix or (
            body.shape.rows != body.shape.columns and not is_structured
        ):
            return False
        terms, labels = self._preview_terms(body, indices)
        inverts = any(f.node.op == "inverse" for term in terms for f in term.factors)
        is_small = sum(len(term.factors) for term in terms) <= _MAX_FACTORS
        return is_small and (inverts or not all(term.is_dense(labels) for term in terms))

    def _expand_power(self, base: Expr, k: int, row: Axis, column: Axis, indices: Indices) -> Term:
        row, column = get_operand_axes(base, row, column)
        if k < 0 and self._kinks and self._kinks.is_zero_at_kink(base):
            factor = self._lower_array(base, row, column, indices)
            return Term.from_node(ops.make_entrywise("nonzero", factor.node), factor.labels, k)
        if k < 0 or base.is_scalar:
            match self._expand_operand(base, row, column, indices):
                case [term] if term.coefficient and not term.summed and not term.list_identities():
                    factors = (Factor(f.node, f.labels, f.power * k) for f in term.factors)
                    return Term(term.coefficient**k, tuple(factors))
        factor = self._lower_array(base, row, column, indices)
        return Term.from_node(factor.node, factor.labels, k)


def get_operand_axes(expr: Expr, row: Axis, column: Axis) -> tuple[Axis, Axis]:
    """The labels of an operand of an entrywise operation, where a scalar has none."""
    return (None, None) if expr.is_scalar else (row, column)


def make_identity_term(row: Axis, column: Axis) -> Term:
    return Term.from_node(ops.make_identity(row.size), (row, column)) if row and column else Term()


def multiply_sums(sums: Sequence[list[Term]]) -> list[Term]:
    products = []
    for terms in product(*sums):
        result = Term()
        for term in terms:
            result *= term
        products.append(result)
    return products


def get_constant_value(expr: Expr) -> Fraction | None:
    match expr:
        case e.Number(value):
            return value
        case e.Neg(e.Number(value)):
            return -value
    return None


def _get_entry_axes(entry: e.Entry, row: Axis, indices: Indices) -> tuple[Axis, Axis]:
    """Return the labels of `entry.base`. `row` labels the axis that has no subscript."""
    first, second, *_ = (*(indices[index] for index in entry.indices), row)
    return first, second


def mark_materialized(expr: Expr) -> Expr:
    """Marks a value that is computed before it is multiplied."""
    return e.Named("", expr)


def is_materialized(expr: Expr) -> bool:
    return isinstance(expr, e.Named) and not expr.name


def _apply_sequentially(chain: list[Expr], sums: list[int]) -> list[Expr]:
    """Apply each sum to a thin operand if possible: distributing several causes cancellation."""
    if len(sums) < 2:
        return chain
    first, last = sums[0], sums[-1]
    if chain[-1].shape.columns != chain[last].shape.columns:
        return _apply_sequentially(
            [*chain[:last], mark_materialized(e.Mul(*chain[last:]))], sums[:-1]
        )
    if chain[0].shape.rows != chain[first].shape.rows:
        head = mark_materialized(e.Mul(*chain[: first + 1]))
        return _apply_sequentially(
            [head, *chain[first + 1 :]], [index - first for index in sums[1:]]
        )
    return [mark_materialized(each) if index in sums else each for index, each in enumerate(chain)]
