"""Finite differences that carry an estimate of their own error.

A derivative is measured with a geometric sequence of steps. Every three consecutive steps give an
extrapolated estimate, whose error is what extrapolation could not explain plus the function's
measured noise over the step. Everything is an array with one entry for each output.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from numeric.testing.noise import Line

NOISE_MARGIN = 3.0  # standard deviations of noise in one error
TRUNCATION_MARGIN = 3.0
ERROR_MULTIPLE = 3.0  # allowed difference from an estimate, in units of its error
COARSE, FINE = 29.3, 2.71  # ratios between consecutive steps


class Estimate(NamedTuple):
    """A derivative estimated from three consecutive steps."""

    derivative: np.ndarray
    error: np.ndarray
    kink: np.ndarray  # half the gap between the slopes on the left and on the right
    step: np.ndarray

    @property
    def width(self) -> np.ndarray:
        return self.error + self.kink


@dataclass(frozen=True)
class Finding:
    """The best estimate of a slope, and whether it rules out the claimed one."""

    best: Estimate
    wrong: np.ndarray
    uncertainty: (
        np.ndarray
    )  # how far the claim may be from the true value, or from the kink's two slopes
    flat: np.ndarray  # the output is constant around the point


@dataclass
class RichardsonEstimator:
    """Measures the slope of one line at zero, against a claimed value."""

    line: Line
    centre: np.ndarray
    noise: np.ndarray
    claimed: np.ndarray
    get_claim_error: Callable[
        [], np.ndarray
    ]  # the claim's own rounding error, which is costly to measure
    goal: np.ndarray  # agreement this close ends the search
    step_eps: float
    reach: float  # how much further than the direction a step may go, as a last resort
    unit: float  # the step that moves x by about 1
    top: float = 0.37  # the first step, as a fraction of the direction
    bottom: float = 0.0  # a step below which there is no need to go

    def __post_init__(self) -> None:
        self._estimates: list[Estimate] = []
        self._near_change = self._far_change = np.zeros(self.centre.shape)

    def estimate_derivative(self) -> Finding:
        """Try one central difference, then finer step sequences, until `claimed` is decided."""
        first_finding = self._try_central_difference()
        if first_finding is not None:
            return first_finding
        top, bottom = self.top, min(max(16 * self.step_eps, self.bottom), self.top / 1e3)
        sequences = [(top, bottom, COARSE), (top, bottom, FINE), (top * self.reach, top / 9, FINE)]
        if self.step_eps > 1e-10:  # the range of usable float32 steps is too small
            del sequences[0]
        for top, lowest, ratio in sequences:
            for estimate in self._refine_steps(top, lowest, ratio):
                self._estimates.append(estimate)
                if self._is_exhausted(estimate.step / ratio):
                    break
            finding = self._assess_estimates()
            close = (finding.uncertainty <= 100 * self.goal) & (
                finding.best.kink <= 100 * self.goal
            )
            sharp = finding.best.width <= 1e-3 * np.abs(finding.best.derivative - self.claimed)
            if close.all() or (finding.wrong & sharp).any():
                break
        return finding

    def _sample_chords(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The slopes of the chords to the left and to the right."""
        left = (self.centre - self.line(-step)) / step
        right = (self.line(step) - self.centre) / step
        change = step * np.fmax(np.abs(left), np.abs(right))
        self._far_change = np.fmax(self._far_change, change)
        if step < 1e-4:
            self._near_change = np.fmax(self._near_change, change)
        return left, right

    @property
    def _flat(self) -> np.ndarray:
        """Whether short steps change nothing, unless a large constant absorbs the change."""
        is_absorbed = (self._far_change > 0) & (self._far_change < 1e-3 * np.abs(self.centre))
        return (self._near_change == 0) & ~is_absorbed

    def _try_central_difference(self) -> Finding | None:
        """Return the result of one central difference if it is within `goal` of `claimed`."""
        step = self.step_eps ** (1 / 3)
        left, right = self._sample_chords(step)
        slope, error = (left + right) / 2, NOISE_MARGIN * self.noise / step
        uncertainty = np.abs(slope - self.claimed) + error
        if not ((uncertainty <= self.goal) & (np.abs(right - left) <= 1e3 * self.goal)).all():
            return None
        nothing = np.zeros_like(slope)
        return Finding(
            Estimate(slope, uncertainty, nothing, nothing + step),
            nothing > 0,
            uncertainty,
            self._flat,
        )

    def _refine_steps(self, step: float, lowest: float, ratio: float) -> Iterator[Estimate]:
        samples = []
        while step >= lowest:
            samples.append(self._sample_chords(step))
            if len(samples) >= 3:
                left, right = np.array(samples[-3:]).swapaxes(0, 1)
                yield _extrapolate_richardson(left, right, ratio, step, self.noise)
            step /= ratio

    def _is_exhausted(self, step: np.ndarray) -> bool:
        """Whether `claimed` is confirmed, and `step` is unnecessary or dominated by noise."""
        last = self._estimates[-1]
        miss = np.abs(last.derivative - self.claimed)
        enough = np.fmax(self.goal, 2 * NOISE_MARGIN * self.noise / step)
        return bool(((miss <= last.width + self.goal) & (last.width <= enough)).all())

    def _assess_estimates(self) -> Finding:
        """Compare `claimed` with all the estimates so far."""
        every = Estimate(*np.array(self._estimates).swapaxes(0, 1))
        miss = np.abs(every.derivative - self.claimed) - every.kink
        contradicts = ~(miss <= ERROR_MULTIPLE * every.error + self.goal) & np.isfinite(every.width)
        if contradicts.any():
            contradicts &= ~(
                miss <= ERROR_MULTIPLE * every.error + self.goal + self.get_claim_error()
            )
        contradicting = _select_best_estimate(every, contradicts)
        supporting = _select_best_estimate(
            every, ~contradicts & self._can_overrule(every, contradicting)
        )
        # Features of two sizes give two slopes, and the claim may be either of them.
        overruled = (
            np.abs(supporting.derivative - contradicting.derivative)
            > supporting.width + contradicting.width
        )
        gap = np.abs(contradicting.derivative - self.claimed)
        confirmed = (contradicts.sum(axis=0) >= 2) | (
            gap > 10 * ERROR_MULTIPLE * contradicting.width
        )
        # An oscillation smaller than the noise looks flat on long steps, whatever its slope.
        visible = (np.abs(contradicting.derivative) > ERROR_MULTIPLE * contradicting.width) | ~(
            gap * self.unit <= 10 * NOISE_MARGIN * self.noise
        )
        wrong = (
            contradicts.any(axis=0)
            & confirmed
            & visible
            & ~overruled
            & (contradicting.error < supporting.width)
        )
        best = Estimate(*np.where(wrong, contradicting, supporting))
        uncertainty = np.fmax(np.abs(best.derivative - self.claimed) - best.kink, 0) + best.error
        return Finding(best, wrong, uncertainty, self._flat)

    @staticmethod
    def _can_overrule(every: Estimate, contradicting: Estimate) -> np.ndarray:
        """Long steps average any bounded function to a slope of zero, which proves nothing."""
        return (
            ~np.isfinite(contradicting.width)
            | (every.step <= contradicting.step)
            | (np.abs(every.derivative) > ERROR_MULTIPLE * every.width)
        )


def _extrapolate_richardson(
    left: np.ndarray, right: np.ndarray, ratio: float, step: float, noise: np.ndarray
) -> Estimate:
    """Richardson's estimate from three steps: central, or one-sided at the edge of the domain."""
    rounding = NOISE_MARGIN * noise / step
    coarse, slope = _eliminate_error_term((left + right) / 2, ratio**2)
    error = TRUNCATION_MARGIN * np.abs(slope - coarse) + rounding
    gaps = _eliminate_error_term((right - left) / 2, ratio)
    kink = np.abs(_eliminate_error_term(gaps, ratio**3)[0])
    # The jump at a true kink does not depend on the step. Anything else is error.
    steady = np.abs(gaps[1] - gaps[0]) + rounding < 0.01 * kink
    error = error + np.where(steady, TRUNCATION_MARGIN * np.abs(gaps[1] - gaps[0]), kink)
    kink = np.where(steady, kink, 0.0)
    inside = np.isfinite(error)
    if not inside.all():
        chords = np.where(np.isfinite(right).all(axis=0), right, left)
        coarse, one_sided = _eliminate_error_term(chords, ratio)
        slope = np.where(inside, slope, one_sided)
        spread = TRUNCATION_MARGIN * np.abs(one_sided - coarse) + 3 * rounding
        error = np.where(inside, error, np.where(np.isfinite(spread), spread, np.inf))
    return Estimate(slope, error, kink, np.full_like(slope, step))


def _eliminate_error_term(values: np.ndarray, factor: float) -> np.ndarray:
    """Remove from successive values the term that shrinks by `factor` each time."""
    return values[1:] + (values[1:] - values[:-1]) / (factor - 1)


def _select_best_estimate(every: Estimate, allowed: np.ndarray) -> Estimate:
    """Select each output's most accurate allowed estimate. With none, its error is infinite."""
    # At equal width, prefer an accurately measured kink to an inexact estimate.
    width = np.where(allowed, every.error + every.kink / 10, np.inf)
    choice = width.argmin(axis=0), np.arange(width.shape[1])
    error = np.where(np.isfinite(width[choice]), every.error[choice], np.inf)
    return Estimate(every.derivative[choice], error, every.kink[choice], every.step[choice])
