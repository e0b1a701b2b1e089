"""Measures a function's rounding error from its values alone."""

from collections.abc import Callable

import numpy as np

# t -> the outputs at x + t*direction, which are NaN outside the domain.
Line = Callable[[float], np.ndarray]

# Irregular, so that the samples do not align with a grid of rounded values.
OFFSETS = np.array([1.0, 1.83, 3.19, 3.97, 5.41, 6.07, 7.29, 8.53]) / 8.53
_PARABOLAS = np.linalg.qr(np.vander(OFFSETS, 3))[0]


def measure_noise(line: Line, centre: np.ndarray, eps: float, step_eps: float) -> np.ndarray:
    """Return each output's scatter over the shortest steps that change it."""
    noise = eps / 2 * np.abs(centre)
    pending = np.ones(centre.shape, dtype=bool)
    span = 8 * step_eps**0.77
    while span < 0.1 and pending.any():
        spread, moves = measure_scatter(line, span)
        noise = np.where(pending, np.fmax(noise, spread), noise)
        pending &= moves < 4
        span *= 300
    return noise


def measure_scatter(line: Line, span: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the deviation of one-sided samples from a parabola, and how many of them changed."""
    last = line(span)
    if not np.isfinite(last).all():
        span = -span
        last = line(span)
    values = np.array([*(line(span * offset) for offset in OFFSETS[:-1]), last]) - last
    spread = np.abs(values - _PARABOLAS @ (_PARABOLAS.T @ values)).max(axis=0)
    return np.nan_to_num(spread), np.count_nonzero(np.diff(values, axis=0), axis=0)


def find_first_jump(
    line: Line, centre: np.ndarray, output: int, still: float, reach: float
) -> float:
    """Return the first change in an output that is constant up to the step `still`.

    It is tiny where a flat stretch ends in a slope, and the size of the grid where coarse rounding
    made the stretch flat.
    """

    def compute_change(step: float) -> float:
        return float(np.nan_to_num(np.abs([line(step), line(-step)] - centre)[:, output]).max())

    moved = still
    while not compute_change(moved):
        if moved > reach:
            return 0.0
        still, moved = moved, 8 * moved
    for _ in range(16):
        middle = (still + moved) / 2
        still, moved = (still, middle) if compute_change(middle) else (middle, moved)
    return compute_change(moved)
