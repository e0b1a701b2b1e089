"""Compares a derivative with differences: entry by entry, or along random directions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from numeric.testing.diagnostics import describe_factor, diagnose_mistake
from numeric.testing.differences import Finding
from numeric.testing.probe import Probe

__tracebackhide__ = True

RESOLUTION = 0.005  # a pass means that an error of 1% would have shown
ROUGH_RESOLUTION = 0.1  # along a random direction, where the entries mostly cancel


@dataclass(frozen=True)
class DerivativeComparison:
    """The result of a comparison. Derivatives are per unit step in the largest direction entry."""

    fault: str | None = None
    kink: str | None = None
    imprecision: str | None = None  # where the differences are too inexact to tell
    uncertainty: float = 0.0  # the most by which the claim could be off there


def format_entry_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def compare_by_entries(probe: Probe, name: str) -> DerivativeComparison:
    """Measure every partial derivative."""
    x, outputs = probe.x, probe.centre.size
    claimed, measured, error, kink, uncertainty, wrong = np.zeros((6, outputs, *x.shape))
    for index in np.ndindex(x.shape):
        if probe.symmetric and index[0] > index[1]:
            continue
        direction = _make_unit_direction(probe, index)
        slope = probe.get_directional_derivative(direction)
        size = np.fmax(np.abs(slope), 0.1 * np.abs(slope).mean())
        found = probe.compare_along(direction, size)
        imprecision = np.where(found.flat & (slope == 0), 0, found.uncertainty)
        for position in {index, index[::-1]} if probe.symmetric else [index]:
            at = (slice(None), *position)
            for table, values in zip(
                (claimed, measured, error, kink, uncertainty),
                (slope, found.best.derivative, found.best.error, found.best.kink, imprecision),
                strict=True,
            ):
                table[at] = values / direction.sum()
            wrong[at] = found.wrong
    shape = x.shape if name == "gradient" else (outputs, x.size)
    tables = (
        table.reshape(shape) for table in (claimed, measured, error, kink, uncertainty, wrong)
    )
    return _summarise_findings(name, x, *tables)


def _make_unit_direction(probe: Probe, index: tuple[int, ...]) -> np.ndarray:
    direction = np.zeros(probe.x.shape)
    direction[index] = probe.sizes[index]
    if probe.symmetric:
        direction[index[::-1]] = probe.sizes[index]
    return direction


def _summarise_findings(name: str, x: np.ndarray, *tables: np.ndarray) -> DerivativeComparison:
    claimed, measured, error, kink, uncertainty, wrong = tables

    def describe_largest(scores: np.ndarray) -> str:
        index = tuple(map(int, np.unravel_index(np.argmax(scores), scores.shape)))
        position = format_entry_name(name, index)
        return _describe_mismatch(
            position, claimed[index], measured[index], error[index], kink[index]
        )

    if wrong.any():
        mistake = diagnose_mistake(claimed, measured, error + kink, wrong > 0, x)
        worst = describe_largest(np.where(wrong, np.abs(claimed - measured), -1))
        count = f"{int(wrong.sum())} of {wrong.size} entries"
        return DerivativeComparison(fault=f"{worst}.\nWrong in {count}. Likely cause: {mistake}.")
    sizes = np.abs(np.where(np.isfinite(claimed), claimed, 0))
    scale = np.fmax(np.fmax(sizes, kink), sizes.mean())
    is_imprecise = ~(uncertainty <= RESOLUTION * scale) | ~np.isfinite(claimed)
    return DerivativeComparison(
        kink=describe_largest(kink) if (kink > RESOLUTION * scale).any() else None,
        imprecision=describe_largest(np.where(is_imprecise, uncertainty, -1))
        if is_imprecise.any()
        else None,
        uncertainty=float(uncertainty[is_imprecise].max(initial=0))
        if np.isfinite(claimed).all()
        else np.inf,
    )


def _describe_mismatch(
    position: str, claimed: float, slope: float, error: float, kink: float
) -> str:
    if not np.isfinite(error):
        return f"{position} is {claimed:.9g}, and differences give no steady value"
    if kink > error:
        sides = f"{slope - kink:.6g} and {slope + kink:.6g}"
        return f"{position} is {claimed:.9g}, and the slopes on the two sides of a kink are {sides}"
    return f"{position} is {claimed:.9g}, and differences give {slope:.9g} ± {error:.1g}"


def compare_by_directions(probe: Probe, name: str) -> DerivativeComparison:
    """Measure a few directional derivatives, at a cost that does not grow with x."""
    comparison = DerivativeComparison()
    for direction, entry, resolution in _generate_directions(probe):
        slope = probe.get_directional_derivative(direction)
        typical = entry * np.sqrt(direction.size) if name == "gradient" else entry
        if probe.eps < 1e-10:  # fine enough to see one entry among them all
            found = probe.compare_along(direction, np.fmax(np.abs(slope) / 100, 100 * entry))
        else:
            found = probe.compare_along(direction, np.fmax(3 * np.abs(slope), 30 * typical))
        if found.wrong.any():
            return DerivativeComparison(fault=_locate_mismatch(probe, name, direction, found))
        scale = np.fmax(np.fmax(np.abs(slope), found.best.kink), typical)
        uncertainty = np.where(found.flat & (slope == 0), 0, found.uncertainty)
        if not (uncertainty <= resolution * scale).all() or not np.isfinite(slope).all():
            text = _describe_directional_mismatch(name, slope, found, int(np.argmax(uncertainty)))
            worst = float(uncertainty.max() / np.abs(direction).max())
            comparison = DerivativeComparison(
                imprecision=text, uncertainty=max(comparison.uncertainty, worst)
            )
        elif (found.best.kink > resolution * scale).any() and not comparison.imprecision:
            comparison = DerivativeComparison(
                kink=_describe_directional_mismatch(
                    name, slope, found, int(np.argmax(found.best.kink))
                )
            )
    return comparison


def _generate_directions(probe: Probe) -> Iterator[tuple[np.ndarray, float, float]]:
    """Directions, each with the share of a typical entry in its slope, and the resolution due."""
    gradient = probe.derivative
    # Steps in proportion to x stay in the domain; uniform steps make small entries detectable.
    for sizes in (probe.sizes, np.fmax(probe.sizes, probe.sizes.mean())):
        direction = probe.draw_direction(sizes)
        shares = gradient(direction) if callable(gradient) else gradient * direction
        yield direction, np.abs(shares).mean(), ROUGH_RESOLUTION
    if not callable(
        gradient
    ):  # along the gradient nothing cancels, so a wrong factor shows in any precision
        signs = np.where((gradient < 0) & (probe.x != 0), -1, 1)
        ascent = signs * np.abs(probe.draw_direction(probe.sizes))
        yield ascent, np.abs(gradient * ascent).mean(), RESOLUTION


def _describe_directional_mismatch(
    name: str, slope: np.ndarray, found: Finding, output: int
) -> str:
    subject = "the slope" if name == "gradient" else f"entry {output} of the product"
    values = (slope, found.best.derivative, found.best.error, found.best.kink)
    return _describe_mismatch(
        f"along a random direction {subject}", *(value[output] for value in values)
    )


def _locate_mismatch(probe: Probe, name: str, direction: np.ndarray, found: Finding) -> str:
    """Halve a direction on which the claim fails until one entry is left, and measure that."""
    slope = probe.get_directional_derivative(direction)
    misses = found.best.derivative - slope
    output = int(np.argmax(np.where(found.wrong, np.abs(misses), -1)))
    overall = _describe_directional_mismatch(name, slope, found, output)
    step = found.best.step[output]
    index = _bisect_direction(probe, direction, output, step, misses[output])
    axis = _make_unit_direction(probe, index)
    claimed, entry = (
        probe.get_directional_derivative(axis)[output],
        probe.compare_along(axis, bottom=step),
    )
    if not entry.wrong[output]:
        return f"{overall}.\nNo single entry stands out. Likely cause: a small term is missing."
    if name != "gradient":
        index = (output, int(np.ravel_multi_index(index, direction.shape)))
    values = (claimed, *(field[output] for field in entry.best[:3]))
    position = _describe_mismatch(
        format_entry_name(name, index), *(value / axis.sum() for value in values)
    )
    factor = float(claimed / entry.best.derivative[output])
    alone = (entry.best.derivative[output] - claimed) * direction[axis != 0][0] / axis.max()
    if not np.isfinite(factor):
        mistake = "a term that does not belong"
    elif abs(factor * found.best.derivative[output] - slope[output]) <= 1e-2 * abs(misses[output]):
        mistake = describe_factor(factor)
    elif abs(alone - misses[output]) <= 1e-2 * abs(alone) + found.best.width[output]:
        mistake = f"{describe_factor(factor)}, in this entry alone"
    else:
        mistake = "a missing or wrong term, since other entries are off too"
    return f"{position}.\nAlso, {overall}. Likely cause: {mistake}."


def _bisect_direction(
    probe: Probe, direction: np.ndarray, output: int, step: float, miss: float
) -> tuple[int, ...]:
    candidates = np.flatnonzero(np.triu(direction) if probe.symmetric else direction)
    while candidates.size > 1:
        first, second = np.array_split(candidates, 2)
        part = np.zeros(direction.shape)
        part.flat[first] = direction.flat[first]
        if probe.symmetric:
            part += np.triu(part, 1).T
        line = probe.make_line(part)
        share = ((line(step) - line(-step)) / (2 * step) - probe.get_directional_derivative(part))[
            output
        ]
        candidates, miss = (
            (second, miss - share) if abs(share) < abs(miss - share) else (first, share)
        )
    return tuple(map(int, np.unravel_index(candidates[0], direction.shape)))
