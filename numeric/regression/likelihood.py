"""How well given coefficients fit: the mean squared error and the Gaussian log-likelihood."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import compute_rms, split_row_blocks
from numeric.inputs import Array
from numeric.kernels import gaussian


def compute_mean_squared_errors(X: Array, y: Array, thetas: Array) -> Array:
    """J = ‖Xθ − y‖² / 2m for each row of `thetas`, in one pass over X."""
    total = np.zeros(len(thetas))
    for rows in split_row_blocks(len(X), len(thetas)):
        errors = thetas @ X[rows].T
        errors -= y[rows]
        total += np.vecdot(errors, errors)
    return total / (2 * len(X))


def prepend_ones(X: Array) -> Array:
    return np.column_stack([np.ones(len(X)), X])


def log_likelihood(
    X: ArrayLike,
    y: ArrayLike,
    theta: ArrayLike,
    variance: float | None = None,
    intercept: bool = False,
) -> float:
    """The log-likelihood of y ~ Normal(Xθ, variance).

    The variance is by default its maximum-likelihood estimate, the mean squared residual.
    """
    features, targets = inputs.read_examples(X, y)
    design = prepend_ones(features) if intercept else features
    theta = labels.match_coefficients("theta", theta, labels.get_columns(X), intercept)
    coefficients = inputs.read_vector("theta", theta)
    if len(coefficients) != design.shape[1]:
        raise ValueError(
            f"theta has {len(coefficients)} entries, but there are {design.shape[1]} coefficients"
        )
    if variance is None:
        sigma = compute_rms(design @ coefficients - targets)
    else:
        sigma = inputs.read_number("variance", variance) ** 0.5
    return -float(gaussian.loss(coefficients, sigma, design, targets)) if sigma else np.inf
