"""The choice between solving directly and iterating."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs
from numeric.inputs import Array
from numeric.kernels import mse
from numeric.optimize.conjugate_gradients import iterate_conjugate_gradients
from numeric.optimize.design import Design
from numeric.progress import track_progress
from numeric.regression.least_squares import least_squares
from numeric.result import Fit

# Costs in multiply-adds of a matrix product, from the crossover table of the solvers' benchmark.
_STEP_COST = 32.0  # of a step, for each entry of X; a step is memory-bound
_SETUP_STEPS = 8
_TOLERANCE = 1e-12


def _estimate_step_budget(rows: int, columns: int) -> int:
    """How many steps cost as much as solving directly."""
    direct = rows * columns**2 / 2 + columns**3 / 2
    return int(direct / (_STEP_COST * rows * columns)) - _SETUP_STEPS


def choose_solver(rows: int, columns: int) -> str:
    """Whether "direct" or "iterative" should be faster on uncorrelated features of this shape."""
    rows, columns = inputs.read_count("rows", rows), inputs.read_count("columns", columns)
    if rows <= columns:
        return "direct"
    # On such features a step of conjugate gradients shrinks the error by √(n/m). The
    # check of the rank adds some more.
    steps = 2 * np.log(_TOLERANCE) / np.log(columns / rows)
    return "iterative" if 1.6 * steps < _estimate_step_budget(rows, columns) else "direct"


def fit(X: ArrayLike, y: ArrayLike, intercept: bool = False, solver: str = "auto") -> Fit:
    """Least squares by whichever of `least_squares` and conjugate gradients should be faster.

    `solver` may force "direct", or an attempt at "iterative". An iteration that exceeds the direct
    solver's cost, or cannot show that the columns are independent, falls back to it.
    """
    inputs.check_choice("solver", solver, ("auto", "direct", "iterative"))
    rows, columns = inputs.as_matrix("X", inputs.to_real_array("X", X)).shape
    steps = _estimate_step_budget(rows, columns) if solver == "auto" else 10 * columns + 100
    if solver == "auto":
        solver = choose_solver(rows, columns)
    if solver == "iterative" and inputs.to_real_array("y", y).ndim == 1:
        result = _fit_iteratively(Design(X, y, intercept, "auto"), steps)
        if result is not None:
            return result
    return least_squares(X, y, intercept=intercept)


def _fit_iteratively(design: Design, steps: int) -> Fit | None:
    width = design.Z.shape[1]
    # Only if the columns are independent can a random θ be recovered from its own predictions.
    true_theta = np.random.default_rng(0).standard_normal(width)
    probe = _run_conjugate_gradients(design.Z, design.Z @ true_theta, steps // 2, 1e-7)
    if probe is None or np.abs(probe[0] - true_theta).max() > 1e-5:
        return None
    result = _run_conjugate_gradients(design.Z, design.y, steps, _TOLERANCE)
    if result is None:
        return None
    return design.build_fit(*result, "conjugate gradients", converged=True, rank=width)


def _run_conjugate_gradients(
    Z: Array, y: Array, steps: int, tolerance: float
) -> tuple[Array, list[float]] | None:
    z = np.zeros(Z.shape[1])
    loss, gradient = mse.loss_and_gradient(z, Z, y)
    history, step_lengths = [float(loss)], []
    if not gradient.any():
        return z, history
    iterates = iterate_conjugate_gradients(lambda v: mse.hvp(z, v, Z, y), -gradient, tolerance)
    for _, iterate in zip(
        track_progress(range(steps), "Conjugate gradients"), iterates, strict=False
    ):
        step_lengths.append(iterate.step_length)
        if not 0 < max(step_lengths) < 1e3 * min(step_lengths):
            break  # too ill-conditioned for a small gradient to imply a small error
        if iterate.is_converged:
            return iterate.solution, [*history, float(mse.loss(iterate.solution, Z, y))]
        history.append(max(history[-1] - iterate.decrease, 0.0))
    return None
