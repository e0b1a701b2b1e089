"""Float values with few digits that satisfy the declarations, at any sizes and scales."""

from collections.abc import Iterable, Mapping
from functools import partial
from random import Random
from typing import Any

import numpy as np

from derive.check.facts import (
    constrain_entries,
    draw_categorical,
    get_levels,
    has_nonnegative_entries,
    has_zero_boundary,
    is_categorical,
    is_count,
    is_definite,
    is_discrete,
    is_scalable,
    mirror_lower_triangle,
    perturb_entries,
)
from derive.check.sizes import choose_lengths, list_dimensions, needs_full_rank
from derive.expr import Dimension, Objective, Symbol
from derive.expr.sizes import SizeExpression, evaluate_size, get_size_names, raise_to_minimum

Values = dict[Symbol, Any]

# The first assumes only what is declared. Each of the others gives an optimum to some losses that
# have none otherwise, such as a quadratic form, or a softmax with targets that must sum to 1.
STYLES = ("general", "definite", "positive", "proportions", "negative definite")


def choose_sizes(objective: Objective, small: int, large: int) -> dict[str, int]:
    """Return increasing sizes: at least `large` for observation counts, `small` for others."""
    in_variables = {axis for variable in objective.variables for axis in variable.axes}
    # The checker's order puts rows above columns, unless a matrix to invert would be singular.
    order = choose_lengths(objective.scope.symbols, [objective.formula])
    names = sorted(objective.scope.sizes, key=lambda name: order.get(name, 0))
    if not any(map(needs_full_rank, objective.formula.walk())):
        names.sort(key=lambda name: name not in in_variables)
    fixed = [axis for axis in in_variables if isinstance(axis, int)]
    sizes: dict[str, int] = {}
    for position, name in enumerate(names):
        floor = max(sizes.values(), default=small - 1) + 1
        if in_variables.isdisjoint(names[position:]):
            floor = max(floor, large, 2 * max(fixed, default=0))
        sizes[name] = floor
    return raise_to_minimum(sizes, list_dimensions(objective.scope.symbols, [objective.formula]), 2)


def resolve_shape(symbol: Symbol, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(evaluate_size(axis, sizes) for axis in symbol.axes)


def infer_sizes(values: Values) -> dict[str, int]:
    """Return the named sizes that the shapes of `values` determine."""
    pairs = [p for s, value in values.items() for p in zip(s.axes, np.shape(value), strict=False)]
    sizes: dict[str, int] = {}
    for axis, length in sorted(pairs, key=lambda pair: isinstance(pair[0], SizeExpression)) * 2:
        sizes |= solve_size(axis, length, sizes)
    return sizes


def solve_size(size: Dimension, length: int, known: Mapping[Any, int]) -> dict[str, int]:
    """Return the one name in `size` that `known` lacks, with the value that gives `length`."""
    unknowns = [name for name in get_size_names(size) if name not in known]
    if len(unknowns) != 1:
        return {}
    offset, at_one = (evaluate_size(size, {**known, unknowns[0]: value}) for value in (0, 1))
    solution = {unknowns[0]: (length - offset) // (at_one - offset or 1)}
    return solution if evaluate_size(size, {**known, **solution}) == length else {}


def find_hidden_sizes(objective: Objective) -> set[str]:
    """Return the size names that occur in the variables but not in the data."""
    axes = (axis for symbol in objective.data for axis in symbol.axes)
    return set(objective.scope.sizes) - {name for axis in axes for name in get_size_names(axis)}


def draw_values(
    symbols: Iterable[Symbol],
    sizes: Mapping[str, int],
    rng: np.random.Generator,
    style: str = "general",
    spread: float = 1.0,
) -> Values:
    """Draw a value for each symbol, with an independent scale between 1/`spread` and `spread`."""
    return {
        symbol: _draw_value(symbol, sizes, rng, style, spread ** rng.uniform(-1, 1))
        for symbol in symbols
    }


def _draw_value(
    symbol: Symbol, sizes: Mapping[str, int], rng: np.random.Generator, style: str, scale: float
) -> Any:
    shape = resolve_shape(symbol, sizes)
    if is_categorical(symbol):
        random = Random(int(rng.integers(2**32)))
        labels = draw_categorical(symbol, shape, partial(evaluate_size, values=sizes), random)
        return labels.astype(float) if shape else float(labels)
    is_square = len(shape) == 2 and symbol.axes[0] == symbol.axes[1]
    discrete, nonnegative = is_discrete(symbol), has_nonnegative_entries(symbol)
    if discrete:
        value = _draw_levels(symbol, shape, rng)
    elif not shape:  # a hyperparameter, whose magnitude matters most
        sign = 1 if nonnegative or style != "general" or rng.random() < 0.7 else -1
        value = np.array(float(f"{sign * scale**2 * 2 ** rng.uniform(-1, 1):.2g}"))
    elif nonnegative or (style in ("positive", "proportions") and not is_square):
        value = scale * rng.uniform(0.1, 2, shape)
    else:
        value = scale * rng.standard_normal(shape)
    if is_square and (is_definite(symbol) or (style != "general" and not discrete)):
        value = _draw_definite(value, symbol, style, scale)
    if shape and not discrete:
        value = _round_value(value, symbol, rng, style, scale)
    value = constrain_entries(symbol, value)
    return value if shape else float(value)


def _draw_levels(symbol: Symbol, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    levels = get_levels(symbol)
    if is_count(symbol):
        return np.asarray(rng.poisson(2.0, shape) + levels[0], dtype=float)
    return np.asarray(rng.choice(levels, shape), dtype=float)


def _draw_definite(value: np.ndarray, symbol: Symbol, style: str, scale: float) -> np.ndarray:
    rows = len(value)
    matrix = value @ value.T / (scale * rows) + scale * (0.3 + rows**0.5 / 50) * np.eye(rows)
    if not symbol.is_symmetric and not has_nonnegative_entries(symbol):
        matrix += (value - value.T) / 4
    must_be_positive = is_definite(symbol) or has_nonnegative_entries(symbol)
    return -matrix if style == "negative definite" and not must_be_positive else matrix


def _round_value(
    value: np.ndarray, symbol: Symbol, rng: np.random.Generator, style: str, scale: float
) -> np.ndarray:
    """Round to about three digits, and set some entries to 0 if that is their lower bound."""
    if style == "proportions" and value.ndim == 2 and symbol.axes[0] != symbol.axes[1]:
        shares = value**3 / np.sum(value**3, axis=1, keepdims=True)
        return (rng.multinomial(64, shares) + 1) / (64 + value.shape[1])
    value = value.round(2 - int(np.floor(np.log10(scale))))
    if has_zero_boundary(symbol):
        return np.where(rng.random(value.shape) < 0.15, 0.0, value)
    return np.where(value == 0, scale / 100, value)


def draw_random_direction(symbol: Symbol, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    """Return entries of magnitude near 1, so that none is negligible; symmetric if `symbol` is."""
    value = rng.choice([-1.0, 1.0], shape) * rng.uniform(0.5, 1.5, shape)
    if symbol.is_symmetric and len(shape) == 2:
        return mirror_lower_triangle(value)
    return value if shape else float(value)


def perturb_values(values: Values, rng: np.random.Generator, amount: float) -> Values:
    """Return `values` with a relative change of about `amount` in the continuous symbols."""
    perturbed = dict(values)
    for symbol, value in values.items():
        if not is_discrete(symbol):
            steps = amount * draw_random_direction(symbol, np.shape(value), rng)
            perturbed[symbol] = (
                value * (1 + steps)
                if is_scalable(symbol)
                else perturb_entries(symbol, value, steps)
            )
    return perturbed
