"""Converts expression nodes to SymPy."""

from collections.abc import Callable
from typing import Any

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

import derive.interop.sympy_arrays as arrays
from derive.expr import (
    Add,
    Apply,
    Binder,
    DeriveError,
    Dimension,
    Div,
    Entry,
    Expr,
    Hadamard,
    Identity,
    Index,
    IndexSum,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Pi,
    Power,
    Relation,
    Rows,
    Shape,
    Size,
    Symbol,
    System,
    Transpose,
    Zero,
)
from derive.expr.kronecker import Replication
from derive.expr.sizes import get_size_terms
from derive.expr.structured import Band, ComparisonMatrix, IndexVector, OneHot
from derive.ops import FUNCTIONS, MissingPropertyError, Operation
from derive.ops.extrema import Product

_SIMPLIFYING = (
    *(sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise),
    *(sympy.sign, sympy.Heaviside, sympy.loggamma, sympy.polygamma),
)
_RELATIONS = {"<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge}


def to_sympy(expr: Expr) -> Any:
    """Scalars become SymPy scalars, and vectors n × 1 matrix expressions."""
    return _Converter(expr).convert_expression(expr)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, sympy.MatrixExpr)


def _apply_entrywise(function: Callable[..., Any], *args: Any) -> Any:
    matrix_args = (arg for arg in args if arg.has(sympy.MatrixExpr))
    placeholders = {arg: sympy.Dummy(f"x{number}") for number, arg in enumerate(matrix_args)}
    template = sympy.Lambda(
        tuple(placeholders.values()), function(*(placeholders.get(arg, arg) for arg in args))
    )
    if any(map(_is_matrix, placeholders)):
        return arrays.Entrywise(template, *placeholders)
    if placeholders and template.has(*_SIMPLIFYING):
        return arrays.Deferred(template, *placeholders)
    return function(*args)


def _multiply_values(left: Any, right: Any) -> Any:
    if not (_is_matrix(left) and _is_matrix(right)):
        return left * right
    # Not by `*`, which can collapse a product of ones to something of another kind.
    sides = (side.args if side.is_MatMul else (side,) for side in (left, right))
    product = sympy.MatMul(*(factor for side in sides for factor in side))
    return arrays.Trace(product) if product.shape == (1, 1) else product


def _get_element(value: Any, row: Any, column: Any) -> Any:
    return MatrixElement(value, row, column) if _is_matrix(value) else value


class _Converter:
    def __init__(self, root: Expr) -> None:
        self.converted: dict[Expr, Any] = {}
        origins = (each.origin for each in root.symbols if isinstance(each, Symbol))
        sizes = (size for each in origins for size in getattr(each, "shape", ()))
        self.sizes = {str(each): each for size in sizes for each in sympy.S(size).free_symbols}

    def convert_expression(self, expr: Expr) -> Any:
        if expr not in self.converted:
            args = [self.convert_expression(arg) for arg in expr.args]
            self.converted[expr] = (
                self._convert_operation(expr, *args) if args else self._convert_atom(expr)
            )
        return self.converted[expr]

    def convert_size(self, size: Dimension) -> Any:
        return sympy.Add(
            *(
                sympy.Mul(
                    coefficient, *(self.sizes.get(each, sympy.Symbol(each)) for each in names)
                )
                for names, coefficient in get_size_terms(size)
            )
        )

    def convert_shape(self, shape: Shape) -> tuple[Any, Any]:
        return self.convert_size(shape.rows), self.convert_size(shape.columns)

    def build_table(self, shape: Shape, entry: Callable[[Any, Any], Any]) -> Any:
        if shape.is_scalar:
            return entry(0, 0)
        position = (sympy.Dummy("r"), sympy.Dummy("c"))
        used = [each if axis != 1 else 0 for each, axis in zip(position, shape, strict=True)]
        return arrays.Table(sympy.Lambda(position, entry(*used)), *self.convert_shape(shape))

    def _convert_atom(self, expr: Expr) -> Any:
        match expr:
            case Number(value):
                return sympy.Rational(value.numerator, value.denominator)
            case Pi():
                return sympy.pi
            case Size(name):
                return self.convert_size(name)
            case Index(name):
                return sympy.Symbol(name, integer=True)
            case Symbol() if expr.origin is not None:
                return expr.origin
            case Symbol(name) if not expr.is_scalar:
                return sympy.MatrixSymbol(name, *self.convert_shape(expr.shape))
            case Symbol(name):
                facts = dict.fromkeys(expr.facts & {"positive", "nonnegative"}, True)
                return sympy.Symbol(name, **facts)
            case Band():
                return self._convert_band(expr)
            case IndexVector(_, start):
                return self.build_table(expr.shape, lambda row, _: row + self.convert_size(start))
            case Replication():
                inner = self.convert_size(expr.inner)
                return self.build_table(
                    expr.shape,
                    lambda row, column: sympy.KroneckerDelta(
                        row % inner if expr.is_tiled else row // inner, column
                    ),
                )
            case _ if expr.is_scalar:
                return sympy.Integer(not isinstance(expr, Zero))
            case Identity():
                return sympy.Identity(self.convert_size(expr.shape.rows))
        kind = sympy.OneMatrix if isinstance(expr, Ones) else sympy.ZeroMatrix
        return kind(*self.convert_shape(expr.shape))

    def _convert_band(self, band: Band) -> Any:
        def build_entry(row: Any, column: Any) -> Any:
            conditions = [
                compare(column - row, self.convert_size(bound))
                for compare, bound in ((sympy.Ge, band.lower), (sympy.Le, band.upper))
                if bound is not None
            ]
            return sympy.Piecewise((1, sympy.And(*conditions)), (0, True))

        return self.build_table(band.shape, build_entry)

    def _broadcast_scalar(self, value: Any, shape: Shape) -> Any:
        """Broadcast a scalar `value` to `shape`."""
        needs_broadcast = not shape.is_scalar and not _is_matrix(value)
        return value * sympy.OneMatrix(*self.convert_shape(shape)) if needs_broadcast else value

    def _convert_operation(self, expr: Expr, *args: Any) -> Any:
        a = args[0]
        match expr:
            case Named():
                return a
            case Neg():
                return -a
            case Add():
                terms = [self._broadcast_scalar(arg, expr.shape) for arg in args]
                return sum(terms[1:], terms[0])
            case Mul():
                for factor in args[1:]:
                    a = _multiply_values(a, factor)
                return a
            case Hadamard() if sum(map(_is_matrix, args)) < 2:
                return sympy.prod(args)
            case Hadamard():
                return _apply_entrywise(sympy.Mul, *args)
            case Div() if expr.denominator.is_scalar:
                return a / args[1]
            case Div():
                return _apply_entrywise(
                    lambda numerator, denominator: numerator / denominator, *args
                )
            case Power():
                return _apply_entrywise(sympy.Pow, *args)
            case Apply(function):
                return _apply_entrywise(FUNCTIONS[function].to_sympy, *args)
            case OneHot():
                return self.build_table(
                    expr.shape,
                    lambda row, column: sympy.KroneckerDelta(_get_element(a, row, 0), column),
                )
            case ComparisonMatrix(sign):
                return self.build_table(
                    expr.shape,
                    lambda row, column: _apply_entrywise(
                        lambda left, right: sympy.Piecewise(
                            (1, _RELATIONS.get(sign, sympy.Eq)(left, right)), (0, True)
                        ),
                        _get_element(a, row, 0),
                        _get_element(args[1], column, 0),
                    ),
                )
            case Entry() | Binder():
                return self._convert_indexed(expr, *args)
            case Relation(sign) if sign != ":=":
                sides = [self._broadcast_scalar(arg, expr.shape) for arg in args]
                if expr.is_scalar or sign == "=":
                    return _RELATIONS.get(sign, sympy.Eq)(*sides, evaluate=False)
            case System():
                return sympy.Tuple(*args)
            case Transpose():
                return a if expr.is_scalar else a.T
            case Operation():
                return self._convert_array_operation(expr)
        raise DeriveError(f"{expr} is a statement that has no SymPy equivalent.")

    def _convert_array_operation(self, expr: Operation) -> Any:
        if (native := expr.convert_to_sympy(self)) is not None:
            return native
        if not expr.is_opaque and (definition := expr.expand()):
            return self.convert_expression(definition)
        if expr.arg.is_scalar:
            return self.convert_expression(expr.simplify_scalar())
        return self.build_table(expr.shape, lambda *position: self._build_entry(expr, *position))

    def _build_entry(self, expr: Operation, row: Any, column: Any) -> Any:
        if expr.is_opaque:
            function = sympy.Function(expr.spelling, commutative=True)
            position = [
                each for each, size in zip((row, column), expr.shape, strict=True) if size != 1
            ]
            return function(self.convert_expression(expr.arg), *position)
        if isinstance(expr, Product):
            index, shape = sympy.Dummy("j", integer=True), expr.arg.shape
            position, size = ([index], shape.rows) if shape.is_column else ([row, index], shape[1])
            limits = (index, 0, self.convert_size(size) - 1)
            return sympy.Product(self.get_entry(expr.arg, *position), limits)
        if (entry := expr.build_entry(self, row, column)) is None:
            raise MissingPropertyError(expr.spelling, "SymPy form")
        return entry

    def get_entry(self, array: Expr, row: Any, column: Any = None) -> Any:
        return _get_element(self.convert_expression(array), row or 0, column or 0)

    def sum_over(
        self, size: Dimension, body: Callable[[Any], Any], first: Any = None, last: Any = None
    ) -> Any:
        index = sympy.Dummy("j", integer=True)
        limits = (first or 0, self.convert_size(size) - 1 if last is None else last)
        return arrays.Sum(body(index), (index, *limits))

    def make_trace(self, matrix: Any) -> Any:
        return arrays.Trace(matrix) if _is_matrix(matrix) else matrix

    def make_determinant(self, matrix: Any) -> Any:
        return arrays.Determinant(matrix) if _is_matrix(matrix) else matrix

    def _convert_indexed(self, expr: Entry | Binder, *args: Any) -> Any:
        if isinstance(expr, Entry):
            base, row, *column = args
            return self.build_table(
                expr.shape, lambda index_value, _: _get_element(base, row, *column or [index_value])
            )
        index, body = args
        if isinstance(expr, Rows):
            return self.build_table(
                expr.shape,
                lambda row, index_value: _get_element(body, index_value, 0).xreplace({index: row}),
            )
        operator = arrays.Sum if isinstance(expr, IndexSum) else sympy.Product
        limits = (index, 0, self.convert_size(expr.index.size) - 1)
        return self.build_table(
            expr.shape, lambda *index_value: operator(_get_element(body, *index_value), limits)
        )
