"""The observed entries of a ratings matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from numeric import inputs, labels
from numeric.inputs import Array


@dataclass(frozen=True, eq=False)
class Ratings:
    shape: tuple[int, int]
    rows: Array
    columns: Array
    values: Array
    weights: Array | None = None

    def select_entries(self, selection: Array) -> Ratings:
        """The ratings at `selection`, a mask or an array of indices."""
        weights = None if self.weights is None else self.weights[selection]
        rows, columns = self.rows[selection], self.columns[selection]
        return Ratings(self.shape, rows, columns, self.values[selection], weights)

    def subtract_offset(self, offset: float) -> Ratings:
        return replace(self, values=self.values - offset) if offset else self

    def compute_mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    @np.errstate(over="ignore")
    def compute_sum_of_squares(self) -> float:
        weighted = self.values if self.weights is None else self.values * self.weights
        return float(np.einsum("i,i", weighted, self.values))

    def raise_where(self, is_invalid: Array, name: str, values: Array, rule: str) -> None:
        if is_invalid.any():
            index = is_invalid.argmax()
            entry_name = inputs.format_entry(name, (self.rows[index], self.columns[index]))
            inputs.raise_where(is_invalid[index], entry_name, values[index], rule)


def read_ratings(ratings: Any, weights: Any) -> Ratings:
    """The stored entries of a sparse matrix, or those of a dense one that are not NaN."""
    sparse = inputs.is_sparse(ratings)
    matrix: Any = ratings.tocoo() if sparse else inputs.to_real_array("ratings", ratings)
    if matrix.ndim != 2:
        raise ValueError(f"ratings must be a matrix, but its shape is {matrix.shape}")
    rows, columns = (matrix.row, matrix.col) if sparse else np.nonzero(~np.isnan(matrix))
    if len(rows) == 0:
        raise ValueError("ratings is empty: it has no observed entry")
    values = inputs.to_real_array("ratings", matrix.data) if sparse else matrix[rows, columns]
    observed = Ratings(matrix.shape, rows, columns, values.astype(float, copy=False))
    if weights is not None:
        _check_weight_labels(ratings, weights)
        given = _get_weights_at(observed, weights)
        # An entry with zero weight is not observed, whatever its value.
        observed = replace(observed, weights=given).select_entries(given > 0)
    observed.raise_where(
        ~np.isfinite(observed.values), "ratings", observed.values, "a rating must be finite"
    )
    return observed


def _check_weight_labels(ratings: Any, weights: Any) -> None:
    labels.check_row_labels(ratings=ratings, weights=weights)
    expected, given = labels.get_columns(ratings), labels.get_columns(weights)
    if expected and given and labels.find_permutation("weights", given, expected):
        raise ValueError(
            "the column labels of weights are in a different order from those of ratings; pass "
            "weights[ratings.columns] to match columns by label"
        )


def _get_weights_at(observed: Ratings, weights: Any) -> Array:
    sparse = inputs.is_sparse(weights)
    matrix = scipy.sparse.csr_array(weights) if sparse else inputs.to_real_array("weights", weights)
    if matrix.shape != observed.shape:
        raise ValueError(f"weights has shape {matrix.shape} but ratings has {observed.shape}")
    values = inputs.to_real_array("weights", matrix[observed.rows, observed.columns]).astype(float)
    observed.raise_where(~np.isfinite(values), "weights", values, "a weight must be finite")
    observed.raise_where(values < 0, "weights", values, "a weight cannot be negative")
    if not values.any():
        raise ValueError("weights are all zero, so there is nothing to fit")
    return values
