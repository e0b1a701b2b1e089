"""Converts arrays to index notation for display: (Xθ)ᵢ becomes θᵀxᵢ."""

from collections.abc import Collection, Mapping, Sequence

from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Band,
    Binder,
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
    Ones,
    Power,
    Rows,
    Symbol,
    Transpose,
    make_fresh_name,
    make_product,
)
from derive.ops import MissingPropertyError, Operation
from derive.ops.linalg import Diag, Trace
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.simplify import to_term, transpose_expression
from derive.tensor.index_form import AffineIndexForm, Label

_LETTERS = "iklrstuv"


class Indexer:
    """Builds entries, and allocates index names that conflict with no name in use."""

    def __init__(self, used_names: Collection[str], *enclosing: Expr) -> None:
        self._indices = list(dict.fromkeys(i for expr in enclosing for i in _collect_indices(expr)))
        self._used_names = {*used_names, *(index.name for index in self._indices)}

    def allocate_name(self, *preferred_names: str) -> str:
        name = make_fresh_name(self._used_names, *preferred_names)
        self._used_names.add(name)
        return name

    def reserve_index(self, dimension: Dimension, *preferred_names: str) -> Index:
        """Return an index with a new name, which `allocate_index` does not reuse."""
        return Index(self.allocate_name(*preferred_names), dimension)

    def allocate_index(self, dimension: Dimension, *enclosing: Expr) -> Index:
        """Return an index that is not in `enclosing`, reusing one of `dimension` if possible."""
        used = {index.name for expr in enclosing for index in _collect_indices(expr)}
        for index in self._indices:
            if index.size == dimension and index.name not in used:
                return index
        self._indices.append(self.reserve_index(dimension, *_LETTERS))
        return self._indices[-1]

    def allocate_axis_indices(self, array: Expr, *enclosing: Expr) -> list[Index]:
        """Return an index for each axis of `array`."""
        indices: list[Index] = []
        for dimension in array.shape:
            if dimension != 1:
                indices.append(self.allocate_index(dimension, array, *enclosing, *indices))
        return indices

    def sum_entries(self, array: Expr, *enclosing: Expr) -> Expr:
        """Return the sum of all entries of `array`."""
        indices = self.allocate_axis_indices(array, *enclosing)
        return nest_binders(IndexSum, indices, self.get_entry(array, *indices))

    def get_entry(self, array: Expr, *indices: Index) -> Expr:
        """Return an entry, or a row if a matrix has one index. A scalar is returned as is."""
        if array.is_scalar or not indices:
            return array
        if array.shape.is_row:
            return self.get_entry(transpose_expression(array), indices[-1])
        first, *rest = indices
        match array:
            case Add() | Neg() | Div() | Power() | Apply() | Hadamard():
                args = [self.get_entry(arg, *indices) for arg in array.args]
                is_product = isinstance(array, Hadamard) and args[0].is_scalar
                return Mul(*args) if is_product else array.with_args(*args)
            case Mul():
                term = to_term(array)
                entry = self._get_chain_entry(term.chain, indices) if term.chain else ONE
                return entry if term.scale is ONE else Mul(term.scale, entry)
            case Entry(matrix, (row,)):
                return self.get_entry(matrix, row, first)
            case Transpose(matrix) if rest:
                return self.get_entry(matrix, rest[0], first)
            case Transpose(IndexSum(index, body)):
                return self.get_entry(IndexSum(index, transpose_expression(body)), *indices)
            case Rows(index, body):
                return self.get_entry(rename_indices(body, {index: first}), *rest)
            case IndexSum(index, body):
                other = (
                    self.allocate_index(index.size, array, *indices) if index in indices else index
                )
                return IndexSum(
                    other, self.get_entry(rename_indices(body, {index: other}), *indices)
                )
            case Ones():
                return ONE
            case Operation(matrix) if array.is_rowwise and matrix.shape.is_matrix:
                return self.get_entry(array.with_args(self.get_entry(matrix, first)), *rest)
            # Without a differential, cumsum(x)[i] is shorter than the sum that defines it.
            case Operation(is_linear=True) if array.rules or array.has_differential:
                return self.expand_operation(array, *indices)
        return Entry(array, *indices)

    def expand_operation(self, operation: Operation, *indices: Index) -> Expr:
        """Return an entry or a row of `operation`, in terms of the entries of its operand."""
        form = _LetterForm(self, operation, *indices)
        row, column = [*indices, None, None][:2]
        # A row of a diagonal matrix is a multiple of a unit vector, and needs no column index.
        needs_column = operation.shape.is_matrix and not (column or operation.is_diagonal)
        along = form.allocate_label(operation.shape.columns) if needs_column else None
        entry = operation.build_entry(form, row, column or along)
        if entry is None:
            raise MissingPropertyError(operation.spelling, "index form")
        return Rows(along, entry) if along else entry

    def _get_chain_entry(self, chain: Sequence[Expr], indices: Sequence[Index]) -> Expr:
        if len(chain) == 1:
            return self.get_entry(chain[0], *indices)
        head, tail, row = chain[0], make_product(chain[1:]), indices[0]
        if isinstance(head, Diag):
            return Mul(self.get_entry(head.arg, row), self.get_entry(tail, *indices))
        for end, factor in enumerate(chain[:-1], 1):
            if factor.shape.is_column:
                right = transpose_expression(make_product(chain[end:]))
                return Mul(
                    self.get_entry(make_product(chain[:end]), row),
                    self.get_entry(right, *indices[1:]),
                )
        is_opaque = isinstance(head, Operation) and not (head.is_linear or head.is_rowwise)
        is_long = is_opaque or len(chain) > 2 == len(indices)
        if is_long and not make_product(chain).has_differential:
            return Entry(make_product(chain), *indices)
        if len(indices) == 2:
            return self._get_product_entry(make_product(chain[:-1]), chain[-1], *indices)
        if isinstance(head, Transpose):
            inner = self.allocate_index(head.shape.columns, *chain, row)
            return IndexSum(
                inner, Mul(self.get_entry(tail, inner), self.get_entry(head, row, inner))
            )
        if len(chain) > 2 and tail.shape.is_column:
            return Mul(Transpose(self.get_entry(head, row)), *chain[1:])
        return Mul(transpose_expression(tail), self.get_entry(head, row))

    def _get_product_entry(self, leading: Expr, last: Expr, row: Index, column: Index) -> Expr:
        match last:
            case Diag(vector):
                return Mul(self.get_entry(leading, row, column), self.get_entry(vector, column))
            case Transpose(matrix) if not isinstance(leading, Transpose):
                return Mul(Transpose(self.get_entry(leading, row)), self.get_entry(matrix, column))
        inner = self.allocate_index(last.shape.rows, leading, last, row, column)
        return IndexSum(
            inner, Mul(self.get_entry(leading, row, inner), self.get_entry(last, inner, column))
        )

    def to_index_form(self, expr: Expr, variables: Collection[Expr]) -> Expr:
        """Return the scalar `expr` with its sums, norms and inner products as index sums."""

        def rewrite_node(node: Expr) -> Expr | None:
            if not (node.is_scalar and node.depends_on(variables)):
                return node
            if isinstance(node, Named):
                body = node.body.transform(rewrite_node)
                return node if body is node.body else body
            expanded = self._to_index_sum(node, variables)
            return expanded and expanded.transform(rewrite_node)

        return expr.transform(rewrite_node)

    def _to_index_sum(self, node: Expr, variables: Collection[Expr]) -> Expr | None:
        if array := get_squared_norm_operand(node):
            return self.sum_entries(Power(array, TWO))
        match node:
            case Sum():
                return self.expand_operation(node)
            case Mul((Band(lower, upper), _)) if lower == upper:
                return None  # one entry, which needs no sum
            case Mul(factors) | Trace(Mul(factors)) if not node.free_indices:
                return self._expand_inner_product(node, factors, variables)
            case Operation():
                match node.expand():
                    case Sum() as total:
                        return total
                    case Div(Sum() as total, count):
                        return Mul(Div(ONE, count), total)
        return None

    def _expand_inner_product(
        self, node: Expr, factors: Sequence[Expr], variables: Collection[Expr]
    ) -> Expr | None:
        """Return aᵀb or tr(AᵀB) as a sum, over the data's rows if the product has any."""
        scalars = [factor for factor in factors if factor.is_scalar]
        chain = [factor for factor in factors if not factor.is_scalar]
        excluded_sizes = {dimension for variable in variables for dimension in variable.shape}
        split_points = range(1, len(chain))
        if not split_points or any(chain[split].shape.rows == 1 for split in split_points):
            return None
        # Along the side of a square matrix it is a quadratic form, which has its own rules.
        excluded_sizes |= {factor.shape.rows for factor in chain if _is_square(factor)}
        split = next(
            (split for split in split_points if chain[split].shape.rows not in excluded_sizes), None
        )
        if split is None and len(chain) > 2 - isinstance(node, Trace):
            return None
        left, right = make_product(chain[: split or 1]), make_product(chain[split or 1 :])
        index = self.allocate_index(right.shape.rows, node)
        left, right = (
            self.get_entry(transpose_expression(left), index),
            self.get_entry(right, index),
        )
        body = Mul(left if left.is_scalar else Transpose(left), right)
        return make_product([*scalars, IndexSum(index, body)])


class _LetterForm(AffineIndexForm):
    def __init__(self, indexer: Indexer, *enclosing: Expr) -> None:
        self._indexer, self._enclosing = indexer, list(enclosing)

    def allocate_label(self, size: Dimension) -> Label:
        if size == 1:
            return None
        index = self._indexer.allocate_index(size, *self._enclosing)
        self._enclosing.append(index)
        return index

    def get_indexed_entry(self, array: Expr, row: Label, column: Label) -> Expr:
        return self._indexer.get_entry(array, *filter(None, (row, column)))


def nest_binders(kind: type[Binder], indices: Sequence[Index], body: Expr) -> Expr:
    for index in reversed(indices):
        body = kind(index, body)
    return body


def rename_indices(expr: Expr, names: Mapping[Index, Index]) -> Expr:
    """Rename free indices. A bound index that would capture a new name is renamed too."""
    names = {old: new for old, new in names.items() if old in expr.free_indices and old is not new}
    if not names:
        return expr
    if isinstance(expr, Index):
        return names[expr]
    if isinstance(expr, Binder):
        index = expr.index
        if index in names.values():
            used_names = {each.name for each in (*_collect_indices(expr), *names.values())}
            index = Index(
                make_fresh_name({*used_names, *_collect_names(expr)}, index.name), index.size
            )
        return expr.with_args(index, rename_indices(expr.body, {**names, expr.index: index}))
    return expr.with_args(*(rename_indices(arg, names) for arg in expr.args))


def _is_square(factor: Expr) -> bool:
    return factor.shape.rows == factor.shape.columns and not isinstance(factor, Diag)


def _collect_names(expr: Expr) -> list[str]:
    return [node.name for node in expr.walk() if isinstance(node, Symbol | Named)]


def _collect_indices(expr: Expr) -> list[Index]:
    return [node for node in expr.walk() if isinstance(node, Index)]
