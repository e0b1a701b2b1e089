"""Batch gradient descent on the mean squared error, and the learning-rate sweep."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs
from numeric.errors import ConvergenceWarning, DivergenceError, emit_warning
from numeric.features import SCALINGS
from numeric.inputs import Array
from numeric.kernels import mse
from numeric.optimize.design import Design, select_scaling
from numeric.progress import track_progress
from numeric.result import Fit, render_html_table


def _generate_iterates(
    design: Design, z: Array, rate: float, steps: int
) -> Iterator[tuple[Array, float, Array]]:
    """θ := θ − α∇J. Yields θ, J and ∇J at the start and after each step."""
    for _ in track_progress(range(steps + 1), "Gradient descent"):
        loss, gradient = mse.loss_and_gradient(z, design.Z, design.y)
        yield z, float(loss), gradient
        z = z - rate * gradient


def gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    intercept: bool = False,
    rate: float | None = None,
    *,
    scaling: str | None = "auto",
    start: ArrayLike | None = None,
    max_steps: int = 10_000,
    tolerance: float = 1e-12,
    min_decrease: float | None = None,
    path: bool = False,
) -> Fit:
    """Minimise J = ‖Xθ − y‖² / 2m by θ := θ − rate · ∇J.

    Args:
        rate: The learning rate, in the scaled features. By default 1/λmax of the Hessian.
        scaling: "max", "mean", "zscore" or None. "auto" is None when a rate is given; otherwise
            it takes z-scores, and decorrelates them if the Hessian is ill-conditioned.
        start: The initial θ, in the user's units. By default zero, or under "auto" scaling the
            model that predicts the mean.
        tolerance: Stop when the predictions are this near the optimal ones, relative to the
            standard deviation of y.
        min_decrease: Also stop when a step lowers J by less than this. It depends on the units,
            so the fit then counts as converged only if J is within 1% of the minimum.
        path: Whether to keep every iterate in `Fit.path`.

    Raises:
        DivergenceError: If the rate is 2/λmax or more.
    """
    rate = None if rate is None else inputs.read_number("rate", rate)
    max_steps = inputs.read_count("max_steps", max_steps, minimum=0)
    tolerance = inputs.read_number("tolerance", tolerance, allow_zero=True)
    decrease_threshold = (
        -np.inf if min_decrease is None else inputs.read_number("min_decrease", min_decrease)
    )
    scaling = select_scaling(scaling, rate)
    design = Design(X, y, intercept, scaling)
    if scaling == "auto":
        design.decorrelate_if_slow()
    max_stable_rate = 2 / design.curvature.largest
    if rate is not None and rate >= max_stable_rate:
        raise DivergenceError(rate, max_stable_rate)
    rate = rate or max_stable_rate / 2

    history: list[float] = []
    iterates = []
    for z, loss, gradient in _generate_iterates(
        design, design.convert_start(start), rate, max_steps
    ):
        history.append(loss)
        if path:
            iterates.append(z)
        converged = design.is_near_optimum(gradient, tolerance * design.target_scale)
        if converged:
            break
        if (
            min_decrease
            and len(history) > 1
            and design.unscale_losses(history[-2] - loss) < decrease_threshold
        ):
            converged = design.is_loss_near_minimum(0.01, loss, gradient)
            break
    if not converged:
        emit_warning(
            _describe_nonconvergence(design, gradient, len(history) - 1, rate), ConvergenceWarning
        )
    return design.build_fit(
        z,
        history,
        "gradient descent",
        converged=converged,
        rank=design.check_rank(),
        rate=rate,
        path=design.to_theta(np.array(iterates)) if path else None,
    )


def _describe_nonconvergence(design: Design, gradient: Array, steps: int, rate: float) -> str:
    excess = design.compute_excess_loss(gradient)
    return (
        f"gradient descent did not converge in {steps} steps at rate {rate:.3g}: the loss is "
        f"still {excess:.3g} above the minimum. Increase max_steps, or omit rate and scaling to "
        "have them chosen"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """For each rate, its loss curve and a verdict: "too slow", "converging" or "diverging"."""

    rates: Array
    histories: tuple[Array, ...]
    verdicts: tuple[str, ...]
    largest_stable_rate: float

    @property
    def best(self) -> float | None:
        """The stable rate that ends at the minimum loss; of equals, the largest."""
        max_stable_rate = [
            (history[-1], -rate)
            for rate, history, verdict in zip(
                self.rates, self.histories, self.verdicts, strict=True
            )
            if verdict != "diverging"
        ]
        return float(-min(max_stable_rate)[1]) if max_stable_rate else None

    def _format_rows(self) -> list[tuple[str, str]]:
        return [
            (f"{rate:g}", f"{verdict}: loss {history[-1]:.6g} after {len(history) - 1} steps")
            for rate, history, verdict in zip(
                self.rates, self.histories, self.verdicts, strict=True
            )
        ]

    def __repr__(self) -> str:
        return "\n".join(f"rate {rate:<8} {outcome}" for rate, outcome in self._format_rows())

    def _repr_html_(self) -> str:
        return render_html_table("Learning rates", self._format_rows())


def learning_rate_sweep(
    X: ArrayLike,
    y: ArrayLike,
    intercept: bool = False,
    rates: ArrayLike | None = None,
    *,
    scaling: str | None = None,
    steps: int = 100,
) -> Sweep:
    """Run gradient descent from zero at each rate, and diagnose it.

    The default rates are five powers of ten, of which the last diverges. A run is "converging" if
    it ends within 1% of the minimum loss. A diverging run stops once its loss has grown 1e12-fold.
    """
    inputs.check_choice("scaling", scaling, (None, "none", *SCALINGS))
    steps = inputs.read_count("steps", steps)
    design = Design(X, y, intercept, scaling or "none")
    max_stable_rate = 2 / design.curvature.largest
    if rates is None:
        max_exponent = math.floor(math.log10(max_stable_rate)) + 1
        rates = [float(f"1e{power}") for power in range(max_exponent - 4, max_exponent + 1)]
    trial_rates = inputs.read_vector("rates", rates)
    inputs.raise_where(trial_rates <= 0, "rates", trial_rates, "a rate must be positive")
    runs = [_run_trial(design, rate, steps, max_stable_rate) for rate in trial_rates]
    histories, verdicts = zip(*runs, strict=True)
    return Sweep(trial_rates.copy(), histories, verdicts, max_stable_rate)


@np.errstate(over="ignore", invalid="ignore")
def _run_trial(
    design: Design, rate: float, steps: int, max_stable_rate: float
) -> tuple[Array, str]:
    history = []
    for _, loss, gradient in _generate_iterates(design, design.convert_start(None), rate, steps):
        history.append(loss)
        if not loss <= 1e12 * history[0]:
            break
        is_near_minimum = design.is_loss_near_minimum(0.01, loss, gradient)
    # Just above the stable rate the loss can decrease at first, so the bound takes precedence.
    verdict = (
        "diverging" if rate >= max_stable_rate else "converging" if is_near_minimum else "too slow"
    )
    return design.unscale_losses(history), verdict
