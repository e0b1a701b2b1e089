"""The problem scaled by powers of two and centred, without rounding error."""

from __future__ import annotations

import numpy as np

from numeric.arrays import compute_column_exponents, split_row_blocks
from numeric.inputs import Array
from numeric.linalg import double_double
from numeric.linalg.double_double import Pair
from numeric.linalg.problem import Regression


class ScaledColumns:
    """Columns as pairs: the user's are 2^exponent · (high + low + shift)."""

    def __init__(self, values: Array, low: Array | None = None, ones: bool = False) -> None:
        shape = len(values), values.shape[1] + ones
        self.high, self.low = np.empty(shape, order="F"), np.zeros(shape, order="F")
        self.high[:, :ones] = 1.0
        for rows in split_row_blocks(*shape):
            self.high[rows, ones:] = values[rows]
        if low is not None:
            self.low[:, ones:] = low
        self.exponent = np.zeros(shape[1], dtype=np.int32)
        self.shift = np.zeros(shape[1])
        self.normalise_columns()

    def normalise_columns(self, min_exponent: Array | None = None) -> None:
        """Scale each column's largest entry, or 2^min_exponent in original units, to below 1."""
        exponent = compute_column_exponents(self.high)
        if min_exponent is not None:
            exponent = np.maximum(exponent, min_exponent - self.exponent)
        for part in (self.high, self.low, self.shift):
            np.ldexp(part, -exponent, out=part)
        self.exponent += exponent

    def centre_columns(self, weights: Array | None, skipped_column: int | None = None) -> None:
        row_weights = np.ones(len(self.high)) if weights is None else weights / weights.max()
        mean = row_weights @ self.high / row_weights.sum()
        self.shift = np.clip(mean, self.high.min(axis=0), self.high.max(axis=0))
        if skipped_column is not None:
            self.shift[skipped_column] = 0.0
        rows, columns = self.high.shape
        for column_block in split_row_blocks(columns, rows, min_rows=1):
            self.high[:, column_block], error = double_double.two_sum(
                self.high[:, column_block], -self.shift[column_block]
            )
            self.low[:, column_block] += error

    def scale_rows(self, exponent: Array) -> None:
        for part in (self.high, self.low):
            np.ldexp(part, exponent[:, None], out=part)

    def append_rows(self, rows: Array) -> None:
        self.high = np.concatenate([self.high.T, rows.T], axis=1).T
        self.low = np.concatenate([self.low.T, np.zeros_like(rows.T)], axis=1).T

    @property
    def pair(self) -> Pair:
        return self.high, self.low

    @property
    def offset(self) -> Array:
        """The shift in the user's units."""
        return np.ldexp(self.shift, self.exponent)


def build_centred_columns(problem: Regression) -> tuple[ScaledColumns, ScaledColumns]:
    """The design, with a first column of ones for an intercept, and the targets."""
    design = ScaledColumns(problem.X, problem.X_low, ones=problem.intercept)
    targets = ScaledColumns(problem.Y)
    if problem.constant_index is not None:
        design.centre_columns(problem.weights, skipped_column=problem.constant_index)
        targets.centre_columns(problem.weights)
    return design, targets


def compute_intercept(centre_value: Pair, shift: Array, z: Pair) -> Pair:
    """The value at the origin of the model with slopes `z` and `centre_value` at `shift`."""
    exponent = compute_column_exponents(shift)
    high, low = double_double.SlicedMatrix(np.ldexp(shift, -exponent)[None]).multiply_by(z)
    return double_double.subtract_pairs(
        centre_value, (np.ldexp(high[0], exponent), np.ldexp(low[0], exponent))
    )
