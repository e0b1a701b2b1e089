"""The interface of the evaluator and the domain sampler for float values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from derive.check.arithmetic import Array, to_decimals
from derive.check.comparison import MAX_DIGITS, compute_required_digits
from derive.check.conditions import collect_branch_conditions
from derive.check.coverage import Coverage
from derive.check.evaluator import UndefinedValueError
from derive.check.float_sampler import Values, infer_sizes, solve_size
from derive.check.point import Point
from derive.check.sampler import Sampler
from derive.check.sizes import Sizes
from derive.expr import DeriveError, Dimension, Expr, Objective, ShapeError, Symbol
from derive.expr.sizes import SizeExpression, get_size_names


class _ExactSizes(Sizes):
    def __missing__(self, dimension: Dimension) -> int:
        if isinstance(dimension, SizeExpression):
            return super().__missing__(dimension)
        if isinstance(dimension, str):
            raise DeriveError(f"The size {dimension} has no value: give it among the values.")
        return dimension


def evaluate_reference(
    expr: Expr,
    values: Mapping[str, ArrayLike],
    variables: Iterable[Symbol] = (),
    max_digits: int = MAX_DIGITS,
) -> Any:
    """Return a float, a 1-D array (a column) or a 2-D array, computed in high precision.

    `values` maps names to the symbols' values, and to any size that their shapes do not determine.
    `variables` correspond to the directions of a Hessian product. The precision increases until
    it resolves the smallest term, up to `max_digits`.
    """
    variables = tuple(variables)
    symbols = [s for s in {*expr.symbols, *variables} if isinstance(s, Symbol)]
    sizes = _ExactSizes({})
    for name, length in values.items():
        if isinstance(length, int):
            sizes[name] = length
    # Size expressions come last, when the sizes that they contain are known.
    symbols.sort(key=lambda s: (any(isinstance(axis, SizeExpression) for axis in s.axes), s.name))
    entries = {symbol: _convert_entries(symbol, values, sizes) for symbol in symbols}
    point = Point(sizes, variables, 0, values=entries)
    try:
        point.evaluate_expression(expr)
        parts: Sequence[Expr] = [expr]
    except UndefinedValueError as error:  # perhaps only by rounding, as log(1 - sigmoid(800)) is
        parts = error.node.args
    try:
        digits = compute_required_digits(point, *parts)
    except DeriveError:  # the terms are below the resolution of floats
        digits = MAX_DIGITS
    result = point.evaluate_expression(expr, min(digits, max_digits)).astype(float)
    if expr.shape.columns != 1:
        return result
    if expr.shape.rows != 1:
        return result[..., 0]
    return result[..., 0, 0] if expr.free_indices else result.item()


def _convert_entries(symbol: Symbol, values: Mapping[str, ArrayLike], sizes: Sizes) -> Array:
    if symbol.name not in values:
        raise DeriveError(f"{symbol.name} has no value.")
    array = np.asarray(values[symbol.name], float)
    if not np.isfinite(array).all():
        raise DeriveError(f"{symbol.name} has entries that are not finite.")
    for axis, length in zip(symbol.axes, array.shape, strict=False):
        if isinstance(axis, str) and not all(name in sizes for name in get_size_names(axis)):
            sizes.update((solve_size(axis, length, sizes) or {axis: length}).items())
    if array.ndim != len(symbol.axes) or tuple(sizes[axis] for axis in symbol.axes) != array.shape:
        raise ShapeError(f"{symbol.name} is {symbol.shape}, but its value has shape {array.shape}.")
    return to_decimals(array.reshape(sizes.resolve_shape(symbol.shape)))


def convert_values(values: Values) -> dict[Symbol, Array]:
    """Return each value as a 2-D array of decimals."""
    return {
        symbol: to_decimals(np.reshape(value, (*np.shape(value), 1, 1)[:2]))
        for symbol, value in values.items()
    }


def make_point(values: Values) -> Point:
    sizes = _ExactSizes({})
    sizes.update(infer_sizes(values).items())
    return Point(sizes, (), 0, values=convert_values(values))


def sample_values(
    objective: Objective,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    domain: Iterable[Expr] = (),
) -> dict[str, Any]:
    """Return float values by name that satisfy the declarations and the formula's domain.

    Sizes missing from `sizes` are small and distinct. Each expression in `domain` is defined too.
    """
    point = _make_sampler(objective, sizes or {}, domain).get_point(2 * seed + 1)
    return {symbol.name: _to_floats(symbol, point) for symbol in objective.scope.symbols}


def generate_branch_values(objective: Objective, seed: int = 0) -> Iterator[Values]:
    """Yield values in the domain that together take each branch of the formula, if it has any."""
    symbols = objective.scope.symbols
    sampler = _make_sampler(objective, {}, (), seed)
    if collect_branch_conditions(objective.formula):
        for point in Coverage(sampler).select_points([objective.formula]):
            yield {symbol: _to_floats(symbol, point) for symbol in symbols}


def _make_sampler(
    objective: Objective, sizes: Mapping[str, int], domain: Iterable[Expr], seed: int = 0
) -> Sampler:
    symbols, exprs = objective.scope.symbols, [objective.formula, *domain]
    fixed: dict[Dimension, int] = {
        n: n for s in symbols for n in (*s.axes, s.label_count) if isinstance(n, int)
    }
    fixed.update(sizes.items())
    return Sampler(symbols, objective.variables, exprs, fixed, seed=seed)


def _to_floats(symbol: Symbol, point: Point) -> Any:
    array = point.get_entries(symbol).astype(float)
    shape = [point.sizes[axis] for axis in symbol.axes]
    return array.reshape(shape) if shape else array.item()
