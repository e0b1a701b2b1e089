"""Stochastic and mini-batch gradient descent on the mean squared error."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs
from numeric.arrays import make_slices
from numeric.errors import ConvergenceWarning, DivergenceError, emit_warning
from numeric.inputs import Array
from numeric.kernels import mse
from numeric.optimize import sgd_loop
from numeric.optimize.design import Design, select_scaling
from numeric.progress import track_progress
from numeric.regression.likelihood import compute_mean_squared_errors
from numeric.result import Fit

Schedule = Callable[[Array, int], Array]

# The factor on the rate after `elapsed_epochs`, which may be fractional, of `total` epochs.
SCHEDULES: dict[str, Schedule] = {
    "constant": lambda elapsed_epochs, total: np.ones_like(elapsed_epochs),
    "linear": lambda elapsed_epochs, total: 1 - elapsed_epochs / total,
    "inverse": lambda elapsed_epochs, total: 1 / (1 + elapsed_epochs),
    "inverse_sqrt": lambda elapsed_epochs, total: 1 / np.sqrt(1 + elapsed_epochs),
}

# rate × steps × λmin. Under the linear schedule it shrinks the starting error by e^(−this/2).
_CONTRACTION_EXPONENT = 40.0


@dataclass(frozen=True)
class _Plan:
    epochs: int
    batch: int
    steps: int  # in one epoch
    rate: float
    schedule: Schedule
    last_batch_factor: float  # the factor on the rate of an epoch's last batch

    def compute_rates(self, epochs: slice) -> Array:
        elapsed_epochs = np.arange(epochs.start * self.steps, epochs.stop * self.steps, dtype=float)
        elapsed_epochs /= self.steps
        factors = inputs.to_finite_array("schedule", self.schedule(elapsed_epochs, self.epochs))
        inputs.raise_where(factors < 0, "schedule", factors, "a rate cannot be negative")
        rates = self.rate * np.broadcast_to(factors, elapsed_epochs.shape)
        rates[self.steps - 1 :: self.steps] *= self.last_batch_factor
        return rates


def stochastic_gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    intercept: bool = False,
    epochs: int | None = None,
    batch_size: int = 1,
    seed: int | np.random.Generator | None = 0,
    *,
    rate: float | None = None,
    schedule: str | Schedule | None = None,
    scaling: str | None = "auto",
    start: ArrayLike | None = None,
    shuffle: bool = True,
    tolerance: float = 0.01,
    path: bool = False,
) -> Fit:
    """Minimise J = ‖Xθ − y‖² / 2m by θ := θ + rate · (yᵢ − θᵀxᵢ) xᵢ, averaged over each batch.

    Args:
        epochs: Passes over the rows. By default at least 10, and more on small or hard problems.
        seed: Sets the order of the rows.
        rate: The initial learning rate, in the scaled features. By default no row can overshoot.
        schedule: "constant", "linear" (down to zero), "inverse", "inverse_sqrt", or a function of
            the epochs done (an array, with fractions) and their total, giving factors on the
            rate. By default "constant" when a rate is given, and otherwise "linear".
        scaling, start: As in `gradient_descent`.
        tolerance: The fit has converged if its loss is within this fraction of the minimum.
        path: Whether to keep the iterate of every step in `Fit.path`.

    Raises:
        DivergenceError: If a given rate makes the loss diverge.
    """
    rate = None if rate is None else inputs.read_number("rate", rate)
    epochs = None if epochs is None else inputs.read_count("epochs", epochs)
    batch_size = inputs.read_count("batch_size", batch_size)
    tolerance = inputs.read_number("tolerance", tolerance, allow_zero=True)
    if not callable(schedule):
        inputs.check_choice("schedule", schedule, (None, *SCHEDULES))
        schedule = SCHEDULES[schedule or ("constant" if rate else "linear")]
    scaling = select_scaling(scaling, rate)
    design = Design(X, y, intercept, scaling)
    if scaling == "auto":
        design.decorrelate_if_slow()
    plan = _build_plan(design, epochs, batch_size, rate, schedule)

    generator = np.random.default_rng(seed) if shuffle else None
    iterates = _run_epochs(
        design,
        plan,
        design.convert_start(start),
        generator,
        record_interval=1 if path else plan.steps,
    )
    z = iterates[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        history = compute_mean_squared_errors(
            design.Z, design.y, iterates[:: plan.steps if path else 1]
        )
    if not history[-1] <= 100 * max(history[0], design.target_scale**2):
        raise DivergenceError(plan.rate, 2 * _compute_safe_rate(design, 1))
    gradient = mse.gradient(z, design.Z, design.y)
    converged = design.is_loss_near_minimum(tolerance, history[-1], gradient)
    if not converged:
        excess = design.compute_excess_loss(gradient)
        emit_warning(
            f"stochastic descent did not converge in {plan.epochs} epoch(s): the loss is still "
            f"{excess:.3g} above the minimum. Increase epochs, or omit rate and schedule to have "
            "them chosen",
            ConvergenceWarning,
        )
    return design.build_fit(
        z,
        history,
        "stochastic gradient descent",
        converged=converged,
        rank=design.check_rank(),
        rate=plan.rate,
        path=design.to_theta(iterates) if path else None,
    )


def _compute_safe_rate(design: Design, batch: int) -> float:
    """The reciprocal of an upper bound on the expected curvature of a batch."""
    rows = len(design.Z)
    max_squared_norm = float(np.einsum("ij,ij->i", design.Z, design.Z).max()) or 1.0
    variance_fraction = (rows - batch) / (batch * max(rows - 1, 1))  # relative to one row
    return 1 / (
        variance_fraction * max_squared_norm + (1 - variance_fraction) * design.curvature.largest
    )


def _build_plan(
    design: Design, epochs: int | None, batch_size: int, rate: float | None, schedule: Schedule
) -> _Plan:
    rows = len(design.Z)
    batch = min(batch_size, rows)
    steps = math.ceil(rows / batch)
    initial_rate = rate or _compute_safe_rate(design, batch)
    min_curvature = design.curvature.smallest * design.curvature.largest
    if epochs is None:
        required_epochs = min(
            _CONTRACTION_EXPONENT / (initial_rate * min_curvature * steps), 1000, 1e8 / rows
        )
        epochs = math.ceil(max(10, required_epochs, min(20_000 / rows, 2000)))
    if rate is None and design.scaling_name in ("zscore", "decorrelated"):
        # The stationary variance grows with the rate, so a long run takes a lower one.
        initial_rate = min(initial_rate, _CONTRACTION_EXPONENT / (min_curvature * steps * epochs))
    # A short last batch is noisier, so unless the rate is the user's, its rows count as others do.
    last_batch_factor = 1.0 if rate else (rows % batch or batch) / batch
    return _Plan(epochs, batch, steps, initial_rate, schedule, last_batch_factor)


def _run_epochs(
    design: Design,
    plan: _Plan,
    z: Array,
    generator: np.random.Generator | None,
    record_interval: int,
) -> Array:
    """The start, then the iterate every `record_interval` steps."""
    rows, per_epoch, loop = len(design.Z), plan.steps // record_interval, sgd_loop.select_sgd_loop()
    iterates = np.full((1 + plan.epochs * per_epoch, len(z)), np.nan)
    iterates[0] = z
    for epochs in track_progress(
        make_slices(plan.epochs, max(1, 2**16 // rows)), "Stochastic descent"
    ):
        orders = np.tile(np.arange(rows), (epochs.stop - epochs.start, 1))
        if generator is not None:
            generator.permuted(orders, axis=1, out=orders)
        output = iterates[1 + epochs.start * per_epoch :]
        loop(
            design.Z,
            design.y,
            z,
            orders,
            plan.compute_rates(epochs),
            plan.batch,
            record_interval,
            output,
        )
        if not np.isfinite(z).all():
            break
    return iterates
