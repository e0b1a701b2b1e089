"""Labelled axes: an expression as one scalar, with an index for each of its axes.

Subexpressions without a free index become `Entry` atoms. `contraction` converts back to matrices.
"""

from derive.analysis.facts import is_positive
from derive.expr import (
    TWO,
    Add,
    Apply,
    Differential,
    Dimension,
    Div,
    Entry,
    Expr,
    Hadamard,
    Index,
    IndexSum,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Rows,
    Transpose,
    make_product,
)
from derive.expr.structured import OneHot
from derive.ops import Operation
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.tensor.index_form import AffineIndexForm, Label, make_labelled_entry, sum_over_labels

Bound = frozenset[tuple[Expr, Label]]  # the label of each index in scope

ENTRYWISE = (Add, Neg, Div, Power, Apply, Differential)


class NoMatrixFormError(Exception):
    """The expression needs more than two axes, or an operation that cannot be stacked."""


def get_label_order(label: Expr) -> int:
    """Return the number of `label`; outer labels have lower numbers."""
    assert isinstance(label, Index)
    return int(label.name)


class Labeller:
    """Assigns a unique label to every bound index, which prevents variable capture."""

    def __init__(self) -> None:
        self._count = 0
        self._cache: dict[tuple[Expr, Label, Label, Bound], Expr] = {}

    def allocate_label(self, dimension: Dimension) -> Label:
        self._count += 1
        return None if dimension == 1 else Index(str(self._count), dimension)

    def get_entry(self, expr: Expr, row: Label, column: Label, bound: Bound = frozenset()) -> Expr:
        """Return the entry at (row, column), built from scalar operations and sums alone."""
        if expr.is_scalar:
            row = column = None
        key = (expr, row, column, bound)
        if key not in self._cache:
            self._cache[key] = self._compute_entry(*key)
        return self._cache[key]

    def _compute_entry(self, expr: Expr, row: Label, column: Label, bound: Bound) -> Expr:
        if bound and not expr.free_indices:
            return make_labelled_entry(expr, row, column)
        match expr:
            case Entry(base, indices):
                first, *second = (dict(bound)[index] for index in indices)
                return self.get_entry(base, first, second[0] if second else row, bound)
            case IndexSum(index, body):
                label = self.allocate_label(index.size)
                return sum_over_labels(
                    self.get_entry(body, row, column, _bind_index(bound, index, label)), label
                )
            case Rows(index, body):
                return self.get_entry(body, column, None, _bind_index(bound, index, row))
            case Named(_, body):
                return self.get_entry(body, row, column, bound)
            case Transpose(arg):
                return self.get_entry(arg, column, row, bound)
            case Mul(factors):
                return self._label_product(
                    make_product(factors[:-1]), factors[-1], row, column, bound
                )
            case Hadamard(factors):
                return Mul(*(self.get_entry(factor, row, column, bound) for factor in factors))
            case Power(base, Number(exponent)) if exponent % 2 == 0 and (
                array := get_squared_norm_operand(Power(base, TWO))
            ):
                squares = self.get_entry(Sum(Power(array, TWO)), None, None, bound)
                return squares if exponent == 2 else Power(squares, Number(exponent / 2))
            case Apply(
                "log", (IndexSum(index, Mul((Entry(OneHot(), (_, label)) as weight, term))),)
            ) if label is index and weight.args[1] is not index and is_positive(term):
                # One term is selected, so log P[i, y[i]] is the cross-entropy with one-hot rows.
                cross_entropy = IndexSum(index, Mul(weight, Apply("log", term)))
                return self.get_entry(cross_entropy, row, column, bound)
            case _ if isinstance(expr, ENTRYWISE):
                return expr.with_args(
                    *(self.get_entry(arg, row, column, bound) for arg in expr.args)
                )
            case Operation(arg) if expr.is_rowwise and not arg.is_scalar:
                result = expr.with_args(self._label_reduction_axis(arg, row, bound))
                along = column or row
                return Entry(result, along) if along and not result.is_scalar else result
            case Operation() if entry := expr.build_entry(_LabelForm(self, bound), row, column):
                return entry
        raise NoMatrixFormError

    def _label_product(
        self, left: Expr, right: Expr, row: Label, column: Label, bound: Bound
    ) -> Expr:
        if left.is_scalar or right.is_scalar:
            return Mul(*(self.get_entry(factor, row, column, bound) for factor in (left, right)))
        inner = self.allocate_label(left.shape.columns)
        pair = (
            self.get_entry(left, row, inner, bound),
            self.get_entry(right, inner, column, bound),
        )
        return sum_over_labels(Mul(*pair), inner)

    def _label_reduction_axis(self, expr: Expr, row: Label, bound: Bound) -> Expr:
        """Return the vector that a row-wise operation acts on."""
        is_column = expr.shape.is_column
        along = self.allocate_label(expr.shape.rows if is_column else expr.shape.columns)
        assert along
        first, second = (along, None) if is_column else (row, along)
        return Rows(along, self.get_entry(expr, first, second, bound))


class _LabelForm(AffineIndexForm):
    def __init__(self, labeller: Labeller, bound: Bound) -> None:
        self._labeller, self._bound = labeller, bound

    def allocate_label(self, size: Dimension) -> Label:
        return self._labeller.allocate_label(size)

    def get_indexed_entry(self, array: Expr, row: Label, column: Label) -> Expr:
        return self._labeller.get_entry(array, row, column, self._bound)


def _bind_index(bound: Bound, index: Index, label: Label) -> Bound:
    return frozenset({**dict(bound), index: label}.items())
