"""Feature scaling and polynomial features."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import compute_column_exponents, find_constant_columns, split_row_blocks
from numeric.inputs import Array

SCALINGS = ("max", "mean", "zscore")
_MAX_ENTRIES = 2**31


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map x → (x − shift) / scale. A constant column becomes ones, or stays zero."""

    shift: Array
    scale: Array
    constant_index: int | None = None  # the first column that becomes ones
    columns: labels.Labels | None = None

    def transform(self, X: ArrayLike) -> Array:
        """Scale X, the data that was fitted or new rows, keeping its shape.

        Labelled columns are matched by name, and returned in the order that was fitted.
        """
        X = labels.match_columns("X", X, self.columns)
        scaled = (inputs.read_new_rows("X", X, len(self.scale)) - self.shift) / self.scale
        return scaled.reshape(np.shape(X))

    def unscale(self, theta: ArrayLike) -> Array:
        """Map coefficients of the scaled features back to the user's units.

        With one more coefficient than there are columns, the first is the intercept.
        """
        entry_count = len(np.atleast_1d(inputs.to_finite_array("theta", theta)))
        first_feature = entry_count - len(self.scale)
        if first_feature not in (0, 1):
            raise ValueError(f"theta has {entry_count} entries for {len(self.scale)} columns")
        theta = labels.match_coefficients(
            "theta", theta, self.columns, intercept=bool(first_feature)
        )
        result = np.atleast_1d(inputs.to_finite_array("theta", theta)).copy()
        if not first_feature and self.constant_index is None and self.shift.any():
            raise ValueError(
                "theta has no intercept, but a model in centred features needs one in the "
                "original units; fit it with intercept=True"
            )
        result[first_feature:] = (result[first_feature:].T / self.scale).T
        if first_feature:
            result[0] -= self.shift @ result[1:]
        elif self.constant_index is not None:
            result[self.constant_index] -= self.shift @ result / self.scale[self.constant_index]
        return result


def fit_scaling(X: ArrayLike, method: str = "zscore") -> Scaling:
    """Measure the columns of X for one of three scalings.

    "max" is x / max|x|, "mean" is (x − mean) / range, and "zscore" is (x − mean) / deviation.
    """
    inputs.check_choice("method", method, SCALINGS)
    return replace(
        measure_scaling(inputs.read_matrix("X", X), method), columns=labels.get_columns(X)
    )


def measure_scaling(X: Array, method: str) -> Scaling:
    if method == "max":
        shift, scale = np.zeros(X.shape[1]), np.maximum(X.max(axis=0), -X.min(axis=0))
    else:
        shift = np.full(len(X), 1 / len(X)) @ X
        if method == "mean":
            scale = np.ptp(X, axis=0)
        else:
            shift, scale = _compute_moments(X, shift)
    constant = find_constant_columns(X)
    shift[constant], scale[constant] = 0.0, X[0, constant]
    constant_index = next((j for j in constant if scale[j]), None)
    scale[scale == 0] = 1.0
    return Scaling(shift, scale, constant_index)


def _compute_moments(X: Array, approximate_mean: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation, at any offset and in any units."""
    with np.errstate(over="ignore", under="ignore"):
        sums, squares = np.zeros((2, X.shape[1]))
        for rows in split_row_blocks(*X.shape):
            block = X[rows] - approximate_mean
            ones = np.ones(len(block))
            sums += ones @ block
            squares += ones @ np.square(block, out=block)
        mean_correction = sums / len(X)
        deviation = np.sqrt(np.fmax(squares / len(X) - np.minimum(mean_correction**2, 1e300), 0.0))
    for j in np.flatnonzero(~((deviation > 1e-140) & (deviation < 1e140))):
        exponent = compute_column_exponents(X[:, j])
        deviation[j] = np.ldexp(np.ldexp(X[:, j], -exponent).std(), exponent)
    return approximate_mean + mean_correction, deviation


def polynomial_features(X: ArrayLike, degree: int, scaling: str | None = None) -> Array:
    """Every product of up to `degree` columns of X, lowest degree first, with no column of ones.

    Two columns a and b at degree 2 give a, b, a², ab, b². `scaling` names a method of
    `fit_scaling` to apply to the result.
    """
    features = inputs.read_matrix("X", X)
    degree = inputs.read_count("degree", degree)
    inputs.check_choice("scaling", scaling, (None, *SCALINGS))
    rows, n = features.shape
    width = math.comb(n + degree, degree) - 1
    if rows * width > _MAX_ENTRIES:
        raise ValueError(f"degree {degree} on {n} columns makes {width:,} features; lower it")
    result = np.empty((rows, width), order="F")
    monomials: dict[tuple[int, ...], Array | float] = {(): 1.0}
    with np.errstate(over="ignore", invalid="ignore"):
        for size in range(1, degree + 1):
            for term in itertools.combinations_with_replacement(range(n), size):
                column = result[:, len(monomials) - 1]
                monomials[term] = np.multiply(
                    monomials[term[:-1]], features[:, term[-1]], out=column
                )
    if not np.isfinite(result).all():
        raise ValueError(f"the powers of X up to degree {degree} overflow; scale X first")
    return measure_scaling(result, scaling).transform(result) if scaling else result
