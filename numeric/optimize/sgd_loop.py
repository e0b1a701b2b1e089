"""The inner loop of stochastic descent, compiled by Numba where that can be imported."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache

import numpy as np

from numeric.inputs import Array
from numeric.kernels import mse
from numeric.kernels.row import unchecked_gradient

Loop = Callable[[Array, Array, Array, Array, Array, int, int, Array], None]


@np.errstate(over="ignore", invalid="ignore")  # the caller checks for divergence
def run_numpy_epochs(
    Z: Array,
    y: Array,
    z: Array,
    orders: Array,
    rates: Array,
    batch_size: int,
    record_interval: int,
    iterates: Array,
) -> None:
    """Step through each row of `orders` in batches, updating z in place.

    `rates` has one entry for each step, and `iterates` receives z every `record_interval` steps.
    """
    step, step_rates = 0, rates.tolist()
    for order in orders:
        for first in range(0, len(order), batch_size):
            if batch_size == 1:
                i = order[first]
                row = Z[i]
                z -= (step_rates[step] * unchecked_gradient(row.dot(z), y[i])) * row
            else:
                batch_rows = order[first : first + batch_size]
                z -= step_rates[step] * mse.gradient(z, Z[batch_rows], y[batch_rows])
            step += 1
            if step % record_interval == 0:
                iterates[step // record_interval - 1] = z


@cache
def select_sgd_loop() -> Loop:
    try:
        importlib.import_module("numba")
    except Exception:  # a broken installation also raises OSError, AttributeError and others
        return run_numpy_epochs
    from numeric.optimize.sgd_numba import run_compiled_epochs

    return run_compiled_epochs
