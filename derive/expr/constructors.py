"""Factory functions for nodes. Like the constructors, they never simplify."""

from collections.abc import Collection, Iterable
from itertools import count

from derive.expr.base import Expr, memoize
from derive.expr.nodes import (
    Add,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Size,
    Symbol,
    Transpose,
    Zero,
)
from derive.expr.shapes import SCALAR, Dimension, Shape
from derive.expr.sizes import SizeExpression

ZERO, ONE, TWO = Number(0), Number(1), Number(2)


def make_symbol(name: str, *axes: Dimension, facts: Iterable[str] = ()) -> Symbol:
    return Symbol(name, axes, frozenset(facts))


def make_size(dimension: Dimension) -> Expr:
    """Return `dimension` as a number. A `Size` node always contains a single name."""
    if isinstance(dimension, SizeExpression):
        terms = []
        for names, coefficient in dimension.terms:
            scale = [Number(abs(coefficient))] if abs(coefficient) != 1 else []
            term = make_product([*scale, *map(Size, names)])
            terms.append(Neg(term) if coefficient < 0 else term)
        return make_sum(terms)
    return Size(dimension) if isinstance(dimension, str) else Number(dimension)


def make_zeros(shape: Shape) -> Expr:
    return ZERO if shape.is_scalar else Zero(shape)


def make_ones(shape: Shape) -> Expr:
    column = [Ones(shape.rows)] if shape.rows != 1 else []
    row = [Transpose(Ones(shape.columns))] if shape.columns != 1 else []
    return make_product([*column, *row])


def is_zero(expr: Expr) -> bool:
    return expr is ZERO or isinstance(expr, Zero)


def make_sum(terms: Iterable[Expr], shape: Shape = SCALAR) -> Expr:
    """Return the sum of `terms`; `shape` is the shape of an empty sum."""
    return _join_operands(Add, list(terms), make_zeros(shape))


def make_product(factors: Iterable[Expr]) -> Expr:
    return _join_operands(Mul, list(factors), ONE)


def make_entrywise_product(factors: Iterable[Expr]) -> Expr:
    return _join_operands(Hadamard, list(factors), ONE)


def _join_operands(kind: type[Add | Mul | Hadamard], args: list[Expr], empty: Expr) -> Expr:
    if len(args) > 1:
        return kind(*args)
    return args[0] if args else empty


def make_difference(left: Expr, right: Expr) -> Expr:
    return Add(left, Neg(right))


@memoize
def expand_definitions(expr: Expr) -> Expr:
    """Return `expr` with each definition replaced by its body."""
    if isinstance(expr, Named):
        return expand_definitions(expr.body)
    return expr.with_args(*map(expand_definitions, expr.args))


def make_fresh_name(used_names: Collection[str], *preferred_names: str) -> str:
    """Return the first unused preferred name, or else the first with a numeric suffix."""
    for preferred_name in preferred_names:
        if preferred_name not in used_names:
            return preferred_name
    return next(name for n in count(1) if (name := f"{preferred_names[0]}{n}") not in used_names)
