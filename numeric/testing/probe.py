"""A function and its claimed derivative at one point, compared along chosen directions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from numeric.testing.differences import ERROR_MULTIPLE, NOISE_MARGIN, Finding, RichardsonEstimator
from numeric.testing.noise import Line, find_first_jump, measure_noise, measure_scatter

__tracebackhide__ = True

# A claimed derivative: a gradient, or a function from a direction to the slope of each output.
Derivative = np.ndarray | Callable[[np.ndarray], np.ndarray]
Claim = Callable[[np.ndarray], Derivative]

CLAIM_MARGIN = 10.0


def get_epsilon(value: Any) -> float:
    """The machine epsilon of a value's type, and that of float64 for anything finer or exact."""
    dtype = np.asarray(value).dtype
    return max(float(np.finfo(dtype if dtype.kind == "f" else float).eps), 2.0**-52)


class Probe:
    """Evaluates a function around x, always on fresh copies in x's own dtype."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        claim: Claim,
        x: np.ndarray,
        symmetric: bool,
        rng: np.random.Generator,
    ) -> None:
        self.function, self.claim, self.x = function, claim, x
        self.symmetric, self.rng = symmetric, rng
        value = function(x.copy()[()])
        self.centre = np.array(value, dtype=float).ravel()
        self.step_eps = get_epsilon(x)
        self.eps = max(get_epsilon(value), self.step_eps)
        self.derivative = claim(x)
        self._neighbours: dict[float, Derivative | None] = {}
        self._is_mismatch_confirmed = False
        sizes = np.abs(x).astype(float)
        self.typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
        self.sizes = np.where(sizes > 0, sizes, self.typical)
        self._jitter = self.draw_direction(self.sizes)

    def draw_direction(self, sizes: np.ndarray) -> np.ndarray:
        """Entries near `sizes` with random signs. Zeros of x increase: domains often end at 0."""
        signs = np.where(self.x == 0, 1, self.rng.choice([-1, 1], self.x.shape))
        direction = signs * self.rng.uniform(0.5, 1, self.x.shape) * sizes
        return np.triu(direction) + np.triu(direction, 1).T if self.symmetric else direction

    def displace_point(self, displacement: np.ndarray) -> np.ndarray:
        return np.asarray(self.x + displacement, dtype=self.x.dtype)

    def make_line(self, direction: np.ndarray) -> Line:
        """The outputs along a direction; NaN where the function refuses or is not finite."""

        def compute_outputs(step: float) -> np.ndarray:
            try:
                value = np.asarray(self.function(self.displace_point(step * direction)[()]))
            except Exception:  # any error may be the function's way of guarding its domain
                return self.centre * np.nan
            if value.dtype.kind == "c":
                return self.centre * np.nan
            value = value.astype(float).ravel()
            return np.where(np.isfinite(value), value, np.nan)

        return compute_outputs

    @cached_property
    def noise(self) -> np.ndarray:
        return measure_noise(self.make_line(self._jitter), self.centre, self.eps, self.step_eps)

    def get_directional_derivative(self, direction: np.ndarray) -> np.ndarray:
        return _apply_derivative(self.derivative, direction)

    def estimate_claim_error(self, direction: np.ndarray) -> np.ndarray:
        """How much of the claimed slope along a direction may be its own rounding error."""

        def compute_derivative(step: float) -> np.ndarray:
            if step not in self._neighbours:
                self._neighbours[step] = self._evaluate_claim_at(step * self._jitter)
            return self._project_derivative(self._neighbours[step], direction)

        claimed = np.nan_to_num(self.get_directional_derivative(direction), posinf=0.0, neginf=0.0)
        noise = measure_noise(compute_derivative, claimed, self.eps, self.step_eps)
        return CLAIM_MARGIN * noise + self.eps**0.45 * np.abs(claimed)

    def compare_along(
        self, direction: np.ndarray, size: np.ndarray | None = None, bottom: float = 0.0
    ) -> Finding:
        """Measure the slope along a direction, aiming at a small fraction of `size`."""
        claimed = self.get_directional_derivative(direction)
        size = np.abs(claimed) if size is None else size
        estimator = RichardsonEstimator(
            self.make_line(direction),
            self.centre,
            self.noise,
            claimed,
            get_claim_error=cache(lambda: self.estimate_claim_error(direction)),
            goal=np.nan_to_num(max(1e-6, 100 * self.eps) * size, posinf=0.0),
            step_eps=self.step_eps,
            reach=self._get_max_step(direction),
            bottom=bottom,
            unit=1 / np.abs(direction).max(),
        )
        found = estimator.estimate_derivative()
        if self._is_mismatch_confirmed or not found.wrong.any():
            return found
        noise = self._confirm_mismatch(estimator, direction, found)
        shorter = replace(estimator, top=found.best.step[found.wrong].min(), reach=1.0)
        for retry in (shorter, replace(estimator, noise=np.fmax(estimator.noise, noise))):
            if self._is_mismatch_confirmed:
                break
            found = retry.estimate_derivative()
            if found.wrong.any():
                self._confirm_mismatch(retry, direction, found)
        if self._is_mismatch_confirmed:
            return found
        uncertainty = np.where(found.wrong, np.inf, found.uncertainty)
        return replace(found, wrong=np.zeros_like(found.wrong), uncertainty=uncertainty)

    def _confirm_mismatch(
        self, estimator: RichardsonEstimator, direction: np.ndarray, found: Finding
    ) -> np.ndarray:
        """Confirm the first mismatch unless noise explains it, and return the noise at its step.

        The function may be rougher at that step than close to x. Or it may have a feature finer
        than the step, and then a right derivative is not the average of its values at both ends.
        """
        gaps = np.abs(found.best.derivative - estimator.claimed) - found.best.kink
        output = int(np.argmax(np.where(found.wrong, gaps / (found.best.error + 1e-300), -1)))
        step = found.best.step[output]
        noise, moves = measure_scatter(estimator.line, step)
        if moves[output] == 0:
            noise[output] = find_first_jump(
                estimator.line, self.centre, output, step, self._get_max_step(direction)
            )
        ends = [
            self._project_derivative(self._evaluate_claim_at(t * direction), direction)
            for t in (step, -step)
        ]
        curvature_error = np.nan_to_num(
            np.abs((ends[0] + ends[1]) / 2 - estimator.claimed), posinf=0.0
        )
        error = NOISE_MARGIN * noise / step + curvature_error
        self._is_mismatch_confirmed = not gaps[output] <= ERROR_MULTIPLE * error[output]
        return noise

    def _get_max_step(self, direction: np.ndarray) -> float:
        """The longest step worth trying. A tiny entry of x need not mean a tiny scale."""
        return min(300 * max(max(self.typical, 1.0) / np.abs(direction).max(), 1.0), 1e300)

    def _evaluate_claim_at(self, displacement: np.ndarray) -> Derivative | None:
        try:
            return self.claim(self.displace_point(displacement))
        except Exception:  # outside the domain
            return None

    def _project_derivative(
        self, derivative: Derivative | None, direction: np.ndarray
    ) -> np.ndarray:
        try:
            return (
                self.centre * np.nan
                if derivative is None
                else _apply_derivative(derivative, direction)
            )
        except Exception:  # a product is first evaluated here
            return self.centre * np.nan

    def find_nearby_point(self) -> tuple[np.ndarray, np.ndarray] | None:
        """A point close by where the function differs visibly, and the slope of the chord to it."""
        found = None
        for sizes in (self.sizes, np.fmax(self.sizes, max(self.typical, 1.0))):
            direction = self.draw_direction(sizes)
            line = self.make_line(direction)
            for step in (0.1, -0.1, 1e-2, -1e-2, 1e-4, -1e-4):
                change = np.abs(line(step) - self.centre)
                if np.isfinite(change).all():
                    slope = np.fmax(change - 10 * self.noise, 0) / np.abs(step * direction).max()
                    found = self.displace_point(step * direction), slope
                    if (change > self.noise / self.eps**0.5).any():
                        return found
                    break
        return found


def _apply_derivative(derivative: Derivative, direction: np.ndarray) -> np.ndarray:
    if callable(derivative):
        return derivative(direction)
    # An entry that is not finite must affect only the directions that involve it.
    return np.sum(derivative * direction, where=direction != 0).reshape(1)
