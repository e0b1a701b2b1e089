"""Small, distinct values for a problem's sizes, in an order that keeps its matrices invertible."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from itertools import count, pairwise
from math import prod
from typing import TypeGuard

from derive.check.arithmetic import Array
from derive.expr import (
    Add,
    DeriveError,
    Dimension,
    Div,
    Expr,
    Hadamard,
    IndexSum,
    Mul,
    Named,
    Neg,
    Shape,
    Symbol,
    Transpose,
)
from derive.expr.sizes import (
    SizeExpression,
    add_sizes,
    evaluate_size,
    get_size_names,
    raise_to_minimum,
    subtract_sizes,
)
from derive.expr.structured import Band
from derive.ops import Operation

MAX_SMALL_SIZE = 5  # a small size stands in for any above this
MAX_EXACT_SIZE = 40  # and up to this, the true size is tried before a step is failed


def is_large_literal(dimension: Dimension) -> TypeGuard[int]:
    return isinstance(dimension, int) and dimension > MAX_SMALL_SIZE


def _is_fixed(dimension: Dimension) -> TypeGuard[int]:
    return isinstance(dimension, int) and not is_large_literal(dimension)


class SizeMode(Enum):
    """The interpretation of a small length that stands in for a literal size such as 1000."""

    PLAIN = auto()  # an ordinary length: correct for steps that are valid at every size
    RENAMED = auto()  # the numbers 1000, 500 and 1/1000 are scaled with it
    WEIGHTED = auto()  # each entry has a weight, so that sum(ones(1000)) is 1000


class Sizes(dict[Dimension, int]):
    """The length of each size at one point. An unknown size is assigned a distinct length."""

    def __init__(
        self, lengths: Mapping[Dimension, int], size_mode: SizeMode = SizeMode.PLAIN
    ) -> None:
        super().__init__(lengths)
        self.size_mode, self.is_weighted = size_mode, size_mode is SizeMode.WEIGHTED

    def __missing__(self, dimension: Dimension) -> int:
        if isinstance(dimension, SizeExpression):
            if (length := self.resolve_offset(dimension)) < 1:
                raise DeriveError(f"The size {dimension} is {length}, but must be at least 1.")
            return length
        length = dimension if _is_fixed(dimension) else max([1, *self.values()]) + 1
        return self.setdefault(dimension, length)

    def resolve_offset(self, offset: Dimension) -> int:
        """Return the value of a size or of a difference of sizes, which may be negative."""
        if isinstance(offset, str):
            return evaluate_size(offset, {name: self[name] for name in get_size_names(offset)})
        length = self[abs(offset)] if is_large_literal(abs(offset)) else abs(offset)
        return length if offset >= 0 else -length

    def resolve_shape(self, shape: Shape) -> tuple[int, int]:
        return self[shape.rows], self[shape.columns]

    def convert_number(self, value: Fraction) -> Decimal:
        if self.size_mode is SizeMode.RENAMED:
            for size in sorted(
                (d for d in self if is_large_literal(d) and d > MAX_EXACT_SIZE), reverse=True
            ):
                power = (4 * value.numerator % size == 0) - (4 * value.denominator % size == 0)
                value *= Fraction(self[size], size) ** power
        return Decimal(value.numerator) / value.denominator

    def compute_weight(self, *dimensions: Dimension) -> Decimal:
        weights = (
            Decimal(d) / self[d] for d in dimensions if self.is_weighted and is_large_literal(d)
        )
        return prod(weights, start=Decimal(1))

    def apply_weight(self, array: Array, *dimensions: Dimension) -> Array:
        return array * self.compute_weight(*dimensions) if self.is_weighted else array

    def remove_weight(self, array: Array, *dimensions: Dimension) -> Array:
        return array / self.compute_weight(*dimensions) if self.is_weighted else array

    @property
    def chosen(self) -> tuple[tuple[Dimension, int], ...]:
        """The named sizes and the stand-ins."""
        return tuple((size, length) for size, length in self.items() if size != length)


def choose_lengths(
    symbols: Sequence[Symbol],
    domain: Sequence[Expr],
    size_offset: int = 0,
    fixed_sizes: Mapping[Dimension, int] | None = None,
) -> dict[Dimension, int]:
    """Return distinct lengths from 2 + `size_offset`, with every size expression at least 2.

    Row counts exceed column counts, unless that makes a matrix in `domain` singular.
    """
    fixed_sizes = fixed_sizes or {}
    order, dimensions = _order_dimensions(symbols), list_dimensions(symbols, domain)
    fixed: dict[Dimension, int] = {d: d for d in order if _is_fixed(d)}
    fixed |= {**_compress_band_literals(domain, fixed_sizes), **fixed_sizes}
    lengths = _assign_lengths(order, fixed, size_offset)
    raised = _raise_lengths(lengths, dimensions, fixed)
    if deficit := max((raised[d] - lengths[d] for d in lengths), default=0):
        # A common increase keeps the lengths distinct.
        lengths = _assign_lengths(order, fixed, size_offset + deficit)
    square = [node.args[0] for expr in domain for node in expr.walk() if needs_full_rank(node)]
    while singular_count := _count_singular_matrices(square, lengths):
        others = _generate_length_swaps(lengths, fixed)
        best = min(
            others, key=lambda other: _count_singular_matrices(square, other), default=lengths
        )
        if _count_singular_matrices(square, best) >= singular_count:
            break
        lengths = best
    return _raise_lengths(lengths, dimensions, fixed)


def list_dimensions(symbols: Sequence[Symbol], domain: Sequence[Expr]) -> list[Dimension]:
    nodes = [*symbols, *(node for expr in domain for node in expr.walk())]
    sizes = (size for node in nodes for size in (*node.shape, *list_subscript_margins(node)))
    return list(dict.fromkeys(sizes))


def list_subscript_margins(node: Expr) -> list[SizeExpression]:
    """Return sizes that are at least 1 if the fixed subscripts that `node` selects are in range."""
    if not isinstance(node, Band) or node.upper is None or node.lower != node.upper:
        return []
    (rows, columns), offset = node.shape, node.upper
    if not isinstance(rows, int):  # perhaps its transpose selects them
        rows, columns, offset = columns, rows, subtract_sizes(0, offset)
    if not isinstance(rows, int):
        return []
    margins = add_sizes(offset, 1), subtract_sizes(columns, add_sizes(offset, rows - 1))
    return [margin for margin in margins if isinstance(margin, SizeExpression)]


def _raise_lengths(
    lengths: dict[Dimension, int], dimensions: list[Dimension], fixed: Mapping[Dimension, int]
) -> dict[Dimension, int]:
    sizes = Sizes(lengths)
    expressions = [each for each in dimensions if isinstance(each, SizeExpression)]
    named = {name: sizes[name] for each in expressions for name in get_size_names(each)}
    try:
        raised = raise_to_minimum(named, expressions, 2)
    except ValueError as error:
        raise DeriveError(str(error)) from None
    return lengths | {name: length for name, length in raised.items() if name not in fixed}


def _compress_band_literals(
    domain: Sequence[Expr], fixed_sizes: Mapping[Dimension, int]
) -> dict[Dimension, int]:
    """Return stand-ins for the bands' literal sizes and offsets that preserve small differences.

    So 999 is one less than 1000. Equal large differences remain equal.
    """
    bands = [node for expr in domain for node in expr.walk() if isinstance(node, Band)]
    literals = sorted({0, *(abs(n) for band in bands for n in band.fields if isinstance(n, int))})
    if any(literal in fixed_sizes for literal in literals):
        return {literal: literal for literal in literals if is_large_literal(literal)}
    gaps = sorted({high - low for low, high in pairwise(literals) if is_large_literal(high - low)})
    short_gaps = dict(zip(gaps, count(MAX_SMALL_SIZE + 1), strict=False))
    lengths = {0: 0}
    for low, high in pairwise(literals):
        lengths[high] = lengths[low] + short_gaps.get(high - low, high - low)
    return {literal: length for literal, length in lengths.items() if is_large_literal(literal)}


def _order_dimensions(symbols: Sequence[Symbol]) -> list[Dimension]:
    order: list[Dimension] = []
    for symbol in sorted(symbols, key=lambda symbol: not symbol.shape.is_matrix):
        rows, columns = symbol.shape
        if rows not in order:
            order.insert(order.index(columns) if columns in order else len(order), rows)
        if columns not in order and columns != 1:
            order.append(columns)
    order += [symbol.label_count for symbol in symbols if symbol.label_count]
    expanded = (each for size in order if size != 1 for each in get_size_names(size) or [size])
    return list(dict.fromkeys(expanded))


def _assign_lengths(
    order: list[Dimension], fixed: Mapping[Dimension, int], size_offset: int
) -> dict[Dimension, int]:
    lengths, min_length = dict(fixed), 2 + size_offset
    for dimension in reversed(order):
        if dimension not in fixed:
            if is_large_literal(dimension):
                min_length = max([min_length, *(d for d in fixed if _is_fixed(d))])
            # A gap at the top, so that m - n is not the same at every point.
            min_length += size_offset if dimension == order[0] and order[1:] else 0
            lengths[dimension] = next(n for n in count(min_length) if n not in lengths.values())
        min_length = max(min_length, lengths[dimension] + 1)
    large = sorted(d for d in order if is_large_literal(d) and d not in fixed)
    lengths.update(zip(large, sorted(lengths[d] for d in large), strict=True))
    return {**{dimension: lengths[dimension] for dimension in order}, **fixed}


def _generate_length_swaps(
    lengths: dict[Dimension, int], fixed: Mapping[Dimension, int]
) -> Iterator[dict[Dimension, int]]:
    """Yield `lengths` with one named size changed, swapped with any size of the new length."""
    dimensions_by_length = {length: dimension for dimension, length in lengths.items()}
    for name in lengths:
        if isinstance(name, str) and name not in fixed:
            for length in range(2, max(dimensions_by_length) + 2):
                swapped_dimension = dimensions_by_length.get(length, name)
                if swapped_dimension not in fixed:
                    yield {**lengths, swapped_dimension: lengths[name], name: length}


def needs_full_rank(node: Expr) -> bool:
    return isinstance(node, Operation) and node.needs_full_rank


def _count_singular_matrices(matrices: list[Expr], lengths: Mapping[Dimension, int]) -> int:
    """Return how many of `matrices` are singular at `lengths` for all entries."""
    sizes, ranks = Sizes(lengths), dict[Expr, int]()

    def get_rank(node: Expr) -> int:
        if node not in ranks:
            ranks[node] = min(*sizes.resolve_shape(node.shape), compute_rank_bound(node))
        return ranks[node]

    def compute_rank_bound(node: Expr) -> int:
        match node:
            case Mul(factors) if not node.is_scalar:
                return min(get_rank(factor) for factor in factors if not factor.is_scalar)
            case Add(terms):
                return sum(map(get_rank, terms))
            case Hadamard(factors):
                return prod(map(get_rank, factors))
            case IndexSum(index, body):
                return sizes[index.size] * get_rank(body)
            case Div(numerator, denominator) if denominator.is_scalar:
                return get_rank(numerator)
            case Named() | Neg() | Transpose():
                return get_rank(node.args[0])
        return sizes[node.shape.rows]

    try:
        return sum(get_rank(matrix) < sizes[matrix.shape.rows] for matrix in matrices)
    except DeriveError:  # a size expression is below 1
        return len(matrices)
