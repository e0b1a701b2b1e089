"""Lowers formulas to the IR.

An operation is lowered through its index form unless this file names it: the factorisations and
matrix powers, the decompositions, the operations along rows, and the Euclidean norm.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from derive import expr as e
from derive.analysis.facts import is_nonnegative
from derive.analysis.signs import is_definite
from derive.analysis.smoothness import Kinks
from derive.codegen import ops, stable
from derive.codegen.contraction import Contractor
from derive.codegen.ir import Node, Note, Notes, make_node
from derive.codegen.products import (
    Axis,
    Indices,
    Products,
    get_constant_value,
    get_operand_axes,
    is_materialized,
    make_identity_term,
    mark_materialized,
    multiply_sums,
)
from derive.codegen.terms import (
    Factor,
    Label,
    Labels,
    Term,
    collect_labels,
    get_distinct_labels,
    make_label,
)
from derive.expr import Expr, Symbol
from derive.expr.sizes import get_size_names
from derive.ops import Operation
from derive.ops.extrema import Hardmax, Maximum, Product
from derive.ops.linalg import Det, Diagonal, Inverse, LogDet, MatrixPower
from derive.ops.reductions import Norm, Sum
from derive.ops.special import LogSumExp, Softmax
from derive.ops.spectral import (
    NuclearNorm,
    PolarFactor,
    SpectralNorm,
    SymmetricEigenvalues,
    SymmetricEigenvectors,
)
from derive.printing import format_plain
from derive.simplify import negate_expression

_MAX_UNROLLED_POWER = 3
_RowwiseConstructor = Callable[[Node, tuple[int, ...]], Node]
_ROWWISE_CONSTRUCTORS: dict[type[Expr], _RowwiseConstructor] = {
    LogSumExp: stable.make_logsumexp,
    Softmax: stable.make_softmax,
    Maximum: ops.reduce_max,
    Hardmax: ops.make_hardmax,
    Product: ops.reduce_product,
}
_ROWWISE = tuple(_ROWWISE_CONSTRUCTORS)
_SPECTRAL = (SymmetricEigenvalues, SymmetricEigenvectors, PolarFactor, NuclearNorm, SpectralNorm)


def rank_sizes(symbols: Iterable[Symbol]) -> list[str]:
    """Return the size names, first those that count rows, which are usually the largest."""
    depth: Counter[str] = Counter()
    for symbol in symbols:
        for position, axis in enumerate(symbol.axes):
            for name in get_size_names(axis):
                depth[name] += 2 * position - 1 if symbol.shape.is_matrix else 0
    return sorted(depth, key=depth.__getitem__)


class Lowering(Products):
    """Lowers the formulas of one generated function, sharing their common subexpressions."""

    def __init__(self, symbols: Sequence[Symbol], kinks: Kinks | None = None) -> None:
        super().__init__(kinks)
        self.notes: Notes = {}
        self.contractor = Contractor(rank_sizes(symbols))
        self._factorized: dict[Node, Node] = {}

    def lower_expressions(self, *formulas: Expr) -> list[Node]:
        """Each formula as an array: a scalar has no axis, a vector or a row one, a matrix two."""
        axes = [(make_label(f.shape.rows), make_label(f.shape.columns)) for f in formulas]
        # Function arguments are lowered first, so that products can be ordered to reuse them.
        sums = [
            self._expand_terms(f, *labels, {}) for f, labels in zip(formulas, axes, strict=True)
        ]
        nodes = {}
        for at in reversed(range(len(formulas))):
            labels = get_distinct_labels(*axes[at])
            nodes[at] = self.contractor.sum_terms(sums[at], labels).broadcast_to(labels)
        return [nodes[at] for at in range(len(formulas))]

    def lower_stack(self, matrix: Expr, indices: Sequence[Expr] = ()) -> Node:
        """Lower `matrix` with a leading axis for each of `indices`, or of its free indices."""
        at = {index: make_label(index.fields[1]) for index in indices or matrix.free_indices}
        row, column = map(make_label, matrix.shape)
        return self._lower_array(matrix, row, column, at).broadcast_to(
            get_distinct_labels(*at.values(), row, column)
        )

    def _expand_operation(
        self, expr: Operation, row: Axis, column: Axis, indices: Indices
    ) -> list[Term]:
        """Select the dedicated lowering of `expr`, if it has one."""
        match expr:
            case MatrixPower(k, base) if base.is_scalar:
                return [self._expand_power(base, k, None, None, indices)]
            case Inverse(arg) if self._is_diagonal(arg, indices):
                entries = self._expand_power(Diagonal(arg), -1, row, None, indices)
                return [entries * make_identity_term(row, column)]
            case Det(arg) if arg.is_scalar:
                return self._expand_terms(arg, None, None, indices)
            case _ if isinstance(expr, _ROWWISE + _SPECTRAL):
                return self._materialize_terms(expr, row, column, indices)
            case Inverse() | Det() | LogDet() | Norm():
                return self._materialize_terms(expr, row, column, indices)
            case MatrixPower(k, base) if abs(k) > _MAX_UNROLLED_POWER:
                half = mark_materialized(MatrixPower(int(k / 2), base))
                rest = MatrixPower(k - 2 * int(k / 2), base)
                return self._expand_chain([half, half, rest], row, column, indices)
            case MatrixPower():
                return self._expand_chain([expr], row, column, indices)
        return super()._expand_operation(expr, row, column, indices)

    def _split_factor(self, matrix: Expr) -> list[Expr]:
        match matrix:
            case MatrixPower(k, base) if abs(k) <= _MAX_UNROLLED_POWER:
                return [base if k > 0 else Inverse(base)] * abs(k) or [e.Identity(base.shape.rows)]
            case e.Transpose(MatrixPower() as power):
                return [e.Transpose(each) for each in self._split_factor(power)]
        return [matrix]

    def _lower_array(self, expr: Expr, row: Axis, column: Axis, indices: Indices) -> Factor:
        """The value of `expr`, computed once for all values of its free indices."""
        free = sorted(expr.free_indices, key=lambda index: tuple(map(str, index.fields)))
        if expr not in self._arrays:
            sizes = [*(index.fields[1] for index in free), *expr.shape]
            own_labels = [make_label(size) for size in sizes]
            factor = self._compute_array(
                expr, own_labels[-2], own_labels[-1], dict(zip(free, own_labels, strict=False))
            )
            self._arrays[expr] = factor.node, tuple(map(own_labels.index, factor.labels))
            self._annotate_node(expr, factor, get_distinct_labels(*own_labels))
        node, positions = self._arrays[expr]
        expected = [*(indices[index] for index in free), row, column]
        return Factor(node, tuple(label for at in positions if (label := expected[at])))

    def _annotate_node(self, expr: Expr, factor: Factor, labels: Labels) -> None:
        node = factor.node
        if node.op == "neg" and not isinstance(expr, e.Named):  # the sign moves into its user
            node, expr = (
                ops.make_neg(node),
                e.Neg(expr) if _contains_materialized(expr) else negate_expression(expr),
            )
        if node.op != "inverse":
            self.contractor.cache_node(node)
        if isinstance(expr, e.Named) and expr.name and factor.labels == labels:
            self.notes[node] = Note(expr.name, format_plain(expr.body), is_user_defined=True)
        elif node not in self.notes and not _contains_materialized(expr):
            self.notes[node] = Note(comment=format_plain(expr) if factor.labels == labels else "")

    def _compute_array(self, expr: Expr, row: Axis, column: Axis, indices: Indices) -> Factor:
        labels = get_distinct_labels(*indices.values(), row, column)
        match expr:
            case e.Named(_, body):
                return self._lower_array(body, row, column, indices)
            case e.Apply(function, args):
                parts = [
                    self._lower_array(arg, *get_operand_axes(arg, row, column), indices)
                    for arg in args
                ]
                used = self._get_used_labels(parts, labels)
                return Factor(
                    stable.apply_function(function, *(p.align_to(used) for p in parts)), used
                )
            case e.Power(_, exponent) if (
                not (k := get_constant_value(exponent)) or k.denominator != 1
            ):
                return self._lower_real_power(expr, row, column, indices)
            case Norm(arg):
                return self._lower_norm(arg, indices)
            case Operation() if isinstance(expr, _ROWWISE):
                return self._lower_rowwise(expr, row, column, indices)
            case Operation() if isinstance(expr, _SPECTRAL):
                return self._lower_spectral(expr, row, column, indices)
            case e.IndexProduct(index, body):
                label = make_label(index.size)
                factor = self._lower_array(body, row, column, {**indices, index: label})
                return _reduce_label(ops.reduce_product, factor, label) if label else factor
            case LogDet(arg) if arg.is_scalar:
                return self._lower_array(e.Apply("log", arg), None, None, indices)
            case LogDet(arg) if is_nonnegative(arg) and self._is_diagonal(arg, indices):
                return self._lower_array(Sum(e.Apply("log", Diagonal(arg))), None, None, indices)
            case LogDet(arg) | Det(arg) if not arg.is_scalar:
                factors, batch, _ = self._lower_factorization(arg, indices)
                return Factor(make_node(expr.spelling, (factors,), factors.shape[:-2]), batch)
            case Inverse(arg) if row and column and not self._is_diagonal(arg, indices):
                factors, batch, is_transposed = self._lower_factorization(arg, indices)
                axes = (column, row) if is_transposed else (row, column)
                return Factor(ops.make_inverse(factors), batch + axes)
        return self.contractor.sum_terms(self._expand_terms(expr, row, column, indices), labels)

    def _get_used_labels(self, parts: Sequence[Factor], labels: Labels) -> Labels:
        return self.contractor.order_labels(tuple(x for x in labels if x in collect_labels(parts)))

    def _lower_real_power(self, expr: e.Power, row: Axis, column: Axis, indices: Indices) -> Factor:
        parts = [
            self._lower_array(arg, *get_operand_axes(arg, row, column), indices)
            for arg in expr.args
        ]
        used = self._get_used_labels(parts, get_distinct_labels(*indices.values(), row, column))
        base, exponent = (part.align_to(used) for part in parts)
        constant = exponent.data if exponent.op == "constant" else None
        is_at_kink = bool(self._kinks and self._kinks.is_zero_at_kink(expr.base))
        if constant is not None:
            base = ops.make_entrywise("nonzero", base) if is_at_kink and constant < 0 else base
            return Factor(ops.make_power(base, constant), used)
        op = "kinked_pow" if is_at_kink else "pow"
        return Factor(ops.make_entrywise(op, base, exponent), used)

    def _lower_norm(self, arg: Expr, indices: Indices) -> Factor:
        if arg.is_scalar:
            return self._lower_array(e.Apply("abs", arg), None, None, indices)
        terms, labels = self._preview_terms(arg, indices)
        others = [term for term in terms if not term.list_identities()]
        is_square = arg.shape.rows == arg.shape.columns and not arg.free_indices
        if is_square and len(others) < 2 and not any(term.is_dense(labels) for term in others):
            squares = Factor(self._lower_low_rank_squares(arg, others))
        else:
            squares = self._lower_array(Sum(e.Power(arg, e.TWO)), None, None, indices)
        return Factor(ops.make_entrywise("sqrt", squares.node), squares.labels)

    def _lower_low_rank_squares(self, matrix: Expr, products: list[Term]) -> Node:
        """The squared norm of a product plus a diagonal. Expanded, it needs no large array.

        The expansion can cancel catastrophically, but only if the product can have full rank.
        """
        row, column = map(make_label, matrix.shape)
        pairs = multiply_sums([self._expand_terms(matrix, row, column, {}) for _ in range(2)])
        terms = [term.sum_over(row, column) for term in pairs]
        ranks = [label.size for term in products for label in term.summed]
        if matrix.shape.rows in ranks and len(set(ranks)) == 1:
            return self._lower_array(Sum(e.Power(matrix, e.TWO)), None, None, {}).node
        with self._lower_speculatively():
            expanded = ops.make_entrywise("abs", self.contractor.sum_terms(terms, ()).node)
        ranks = [rank for rank in ranks if rank != matrix.shape.rows]
        if not ranks:
            return expanded
        with self._lower_speculatively():
            direct = self._lower_array(Sum(e.Power(matrix, e.TWO)), None, None, {}).node
        is_small = make_node(
            "at_most", (ops.make_size_node(matrix.shape.rows), ops.make_size_node(ranks[0])), ()
        )
        return ops.make_entrywise("abs", make_node("choose", (is_small, direct, expanded), ()))

    @contextmanager
    def _lower_speculatively(self) -> Iterator[None]:
        """Discard cached values on exit, because a conditional branch may not be executed."""
        arrays, contractor = dict(self._arrays), self.contractor.copy()
        yield
        self._arrays, self.contractor = arrays, contractor

    def _lower_rowwise(self, expr: Operation, row: Axis, column: Axis, at: Indices) -> Factor:
        """Lower an operation along the last axis that its argument has."""
        arg, keeps_axis = expr.arg, isinstance(expr, Softmax | Hardmax)
        if not keeps_axis:
            rows, column = map(make_label, arg.shape)
            row = row if arg.shape.is_matrix else rows
        scores, reduced_label = self._lower_array(arg, row, column, at), column or row
        if reduced_label is None:
            return Factor(ops.ONE) if keeps_axis else scores
        return _reduce_label(_ROWWISE_CONSTRUCTORS[type(expr)], scores, reduced_label)

    def _lower_spectral(self, expr: Operation, row: Axis, column: Axis, at: Indices) -> Factor:
        axes = tuple(map(make_label, expr.arg.shape))
        if isinstance(expr, SymmetricEigenvectors | PolarFactor):
            axes = row, column
        value = self._lower_array(expr.arg, axes[0], axes[1], at)
        batch = tuple(label for label in value.labels if label not in axes)
        labels = get_distinct_labels(*batch, *axes)
        matrix = value.broadcast_to(labels)
        stack_shape = matrix.shape[: len(batch)]
        shape = (*stack_shape, *expr.arg.shape)
        if matrix.shape != shape:  # restore the axes of size 1
            unit_axes = [axis for axis, size in enumerate(shape) if size == 1]
            matrix = ops.make_full(shape, ops.restore_reduced_axes(matrix, unit_axes))
        if isinstance(expr, NuclearNorm | SpectralNorm):
            order = ops.make_literal("nuc" if isinstance(expr, NuclearNorm) else 2)
            return Factor(
                ops.make_call("_compute_singular_norm", stack_shape, matrix, order), batch
            )
        if isinstance(expr, PolarFactor):
            return Factor(
                ops.squeeze_axes(ops.make_call("_compute_polar_factor", shape, matrix)), labels
            )
        decomposition = ops.make_call("_decompose_symmetric", shape, matrix)
        self.notes.setdefault(decomposition, Note("eigenpairs"))
        if isinstance(expr, SymmetricEigenvectors):
            vectors = ops.squeeze_axes(ops.make_item(decomposition, 1, shape))
            self.notes.setdefault(vectors, Note("eigenvectors"))
            return Factor(vectors, labels)
        values = ops.squeeze_axes(ops.make_item(decomposition, 0, shape[:-1]))
        self.notes.setdefault(values, Note("eigenvalues"))
        return Factor(values, get_distinct_labels(*batch, row))

    def _lower_factorization(self, matrix: Expr, indices: Indices) -> tuple[Node, Labels, bool]:
        """Return the factors, the batch labels, and whether the transpose was factorised."""
        row, column = map(make_label, matrix.shape)
        value = self._lower_array(matrix, row, column, indices)
        batch = tuple(label for label in value.labels if label not in (row, column))
        labels = get_distinct_labels(*batch, row, column)
        node = value.broadcast_to(labels)
        if node not in self._factorized:
            transposed = self._lower_array(e.Transpose(matrix), row, column, indices).broadcast_to(
                labels
            )
            if transposed in self._factorized:
                return self._factorized[transposed], batch, True
            name = format_plain(matrix) if not batch and is_definite(matrix) else None
            self._factorized[node] = self.contractor.cache_node(ops.make_factorization(node, name))
        return self._factorized[node], batch, False


@e.memoize
def _contains_materialized(expr: Expr) -> bool:
    return is_materialized(expr) or any(map(_contains_materialized, expr.args))


def _reduce_label(construct: _RowwiseConstructor, factor: Factor, label: Label) -> Factor:
    """Apply `construct` along `label`, which the result keeps if its shape is unchanged."""
    labels = factor.labels if label in factor.labels else (*factor.labels, label)
    node = construct(factor.broadcast_to(labels), (labels.index(label),))
    return Factor(node, tuple(x for x in labels if x is not label or node.ndim == len(labels)))
