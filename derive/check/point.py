"""A sample point: sizes, and entries that are generic apart from the declared facts."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from random import Random
from typing import Any

import numpy as np

from derive.check.arithmetic import HALF, ONE, Array, make_identity, to_decimals, use_precision
from derive.check.evaluator import Evaluator
from derive.check.facts import (
    constrain_entries,
    draw_categorical,
    get_levels,
    has_nonnegative_entries,
    is_categorical,
    is_definite,
    is_discrete,
    mirror_lower_triangle,
)
from derive.check.sizes import Sizes
from derive.expr import Expr, Symbol

DIGITS = 40  # to which values must agree, unless small terms need more


def get_working_digits(digits: int) -> int:
    """With a step of the fourth root of this precision, second differences retain half of it."""
    return 2 * digits + 20


def use_working_precision(digits: int = DIGITS) -> AbstractContextManager[Any]:
    return use_precision(get_working_digits(digits))


@dataclass(frozen=True)
class SamplingOptions:
    """The distribution of the entries. Non-default options help to find a domain."""

    positive: bool = False
    scale: Decimal = ONE
    integer: bool = False  # small integers, for counterexamples


class Point:
    """Symbols are drawn lazily, and deterministically from the seed and their name."""

    def __init__(
        self,
        sizes: Sizes,
        variables: tuple[Symbol, ...],
        seed: int,
        options: SamplingOptions | None = None,
        values: Mapping[Symbol, Array] | None = None,
    ) -> None:
        self.sizes, self.variables, self.seed = sizes, variables, seed
        self.options = options or SamplingOptions()
        self._entries = dict(values or {})
        self._directions: dict[Symbol, Array] = {}
        self._evaluators: dict[int, Evaluator] = {}
        self.min_digits = DIGITS  # higher near a kink, so that finite differences do not cross it
        self.digit_losses: dict[Expr, float] = {}  # the cache of `estimate_digit_loss`

    def get_entries(self, symbol: Symbol) -> Array:
        if symbol not in self._entries:
            with use_working_precision():
                self._entries[symbol] = self._sample_entries(symbol)
        return self._entries[symbol]

    def get_direction(self, variable: Symbol) -> Array:
        """Return the value of d(variable)."""
        if variable not in self._directions:
            random = Random(f"d {variable.name} {self.seed}")
            entries = _sample_reals(
                random, self.sizes.resolve_shape(variable.shape), SamplingOptions()
            )
            self._directions[variable] = (
                mirror_lower_triangle(entries) if variable.is_symmetric else entries
            )
        return self._directions[variable]

    def with_values(self, values: Mapping[Symbol, Array]) -> "Point":
        """Return a copy with `values`, which are 2-D arrays of decimals, replacing the entries."""
        entries = {**self._entries, **values}
        point = Point(self.sizes, self.variables, self.seed, self.options, entries)
        point.min_digits = self.min_digits
        return point

    def get_evaluator(self, digits: int = DIGITS) -> Evaluator:
        """Use the result under `use_working_precision(digits)`."""
        if digits not in self._evaluators:
            step = Decimal(f"1e-{get_working_digits(digits) // 4}")
            self._evaluators[digits] = Evaluator(self, step, self.variables)
        return self._evaluators[digits]

    def evaluate_expression(self, expr: Expr, digits: int = DIGITS) -> Array:
        """Return decimals with axes (free indices..., rows, columns).

        Raise `UndefinedValueError` if the value is not real and finite.
        """
        with use_working_precision(digits):
            return self.get_evaluator(digits).evaluate_node(expr)

    def _sample_entries(self, symbol: Symbol) -> Array:
        random, shape = Random(f"{symbol.name} {self.seed}"), self.sizes.resolve_shape(symbol.shape)
        if is_categorical(symbol):
            labels = draw_categorical(symbol, shape, self.sizes.__getitem__, random)
            return to_decimals(labels.astype(object))
        if is_discrete(symbol):
            entries = self._sample_discrete_entries(symbol, random, shape)
        else:
            entries = _sample_reals(random, shape, self.options)
            if self.options.positive or has_nonnegative_entries(symbol):
                entries = abs(entries)
            elif symbol.is_scalar:
                # Opposite signs at the two points of each pair.
                flip = Random(f"{symbol.name} {self.seed // 2}").getrandbits(1) ^ self.seed % 2
                entries = -abs(entries) if flip else abs(entries)
        if is_definite(symbol):
            gram, identity = entries @ entries.T, make_identity(shape[0])
            if self.options.integer or is_discrete(symbol):
                entries = gram + identity
            else:
                entries = gram * HALF + identity * self.options.scale**2 / 4
        return constrain_entries(symbol, entries)

    def _sample_discrete_entries(
        self, symbol: Symbol, random: Random, shape: tuple[int, int]
    ) -> Array:
        """Return entries that include both the lowest and the highest level."""
        levels = get_levels(symbol, self.options.positive)
        count = shape[0] * shape[1]
        extremes = [levels[0], levels[-1]][:: 1 if self.seed % 2 else -1]
        entries = [*extremes, *random.choices(levels, k=count)][:count]
        if count <= 2 and self.seed > 1:  # or they would have the same sum at every point
            entries = random.choices(levels, k=count)
        random.shuffle(entries)
        is_search = self.options != SamplingOptions() and not self.options.integer
        if is_search and "count" in symbol.facts and random.getrandbits(1):
            # Counts in one range rarely satisfy y ≤ k in every entry, as a binomial draw must.
            entries = [entry + levels[-1] for entry in entries]
        return to_decimals(np.array(entries, object)).reshape(shape)


def _sample_reals(random: Random, shape: tuple[int, int], options: SamplingOptions) -> Array:
    """Return entries of either sign and magnitude near 1, so that no term is negligible."""
    count = range(shape[0] * shape[1])
    if options.integer:
        entries = [Decimal(random.choice((-2, -1, 1, 1, 2, 2, 3))) for _ in count]
    else:
        entries = [Decimal(f"{random.choice('+-')}{random.uniform(0.25, 1.5):.9f}") for _ in count]
    array = np.array(entries, object).reshape(shape)
    return array if options.scale == 1 else array * options.scale
