"""Double-double arithmetic: a number is a pair (high, low) of float64, about 32 digits in all."""

from __future__ import annotations

from typing import Any

import numpy as np

from numeric.arrays import compute_column_exponents
from numeric.inputs import Array

Pair = tuple[Any, Any]
_SLICE_COUNT = 3


def two_sum(a: Any, b: Any) -> Pair:
    """The rounded sum and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _split_halves(a: Any) -> Pair:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Any, b: Any) -> Pair:
    """The rounded product and its rounding error (Dekker)."""
    result = a * b
    (a1, a2), (b1, b2) = _split_halves(a), _split_halves(b)
    return result, ((a1 * b1 - result) + a1 * b2 + a2 * b1) + a2 * b2


def add_pairs(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return two_sum(total, error + (a[1] + b[1]))


def subtract_pairs(a: Pair, b: Pair) -> Pair:
    return add_pairs(a, (-b[0], -b[1]))


def multiply_pairs(a: Pair, b: Pair) -> Pair:
    result, error = two_product(a[0], b[0])
    return two_sum(result, error + (a[0] * b[1] + a[1] * b[0]))


def _round_to(array: Array, bits: int) -> Array:
    """The nearest multiples of 2^-bits."""
    rounding_constant = 1.5 * 2.0 ** (52 - bits)
    rounded = array + rounding_constant
    rounded -= rounding_constant
    return rounded


class SlicedMatrix:
    """A matrix with entries of at most 1, ready for products in double-double.

    It is cut into fixed-point slices so short that BLAS multiplies and sums them with no
    rounding (Ozaki's scheme). Only the product of the small remainder is rounded.
    """

    def __init__(self, high: Array, low: Array | None = None) -> None:
        self.bits = (53 - (_SLICE_COUNT * max(high.shape)).bit_length()) // 2
        self.slices = []
        remainder = high
        for level in range(1, _SLICE_COUNT + 1):
            self.slices.append(_round_to(remainder, level * self.bits))
            remainder = remainder - self.slices[-1]
        self.remainder = remainder if low is None else remainder + low

    def multiply_by(self, other: Pair, transposed: bool = False) -> Pair:
        """The matrix, or its transpose, times a matrix of pairs."""
        exponent = compute_column_exponents(other[0])
        remainder, low = np.ldexp(other[0], -exponent), np.ldexp(other[1], -exponent)
        slices = [matrix_slice.T if transposed else matrix_slice for matrix_slice in self.slices]
        tail = (self.remainder.T if transposed else self.remainder) @ remainder
        parts, levels = [], []
        for level in range(_SLICE_COUNT):
            parts.append(_round_to(remainder, (level + 1) * self.bits))
            remainder = remainder - parts[-1]
            levels.append(sum(slices[i] @ parts[level - i] for i in range(level + 1)))
            tail += slices[_SLICE_COUNT - 1 - level] @ (remainder + low)
        total, errors = levels[0], 0.0
        for term in (*levels[1:], tail):
            total, error = two_sum(total, term)
            errors = errors + error
        total, errors = two_sum(total, errors)
        return np.ldexp(total, exponent), np.ldexp(errors, exponent)
