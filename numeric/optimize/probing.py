"""Evaluate the loss around a stationary point, where its derivatives do not show a minimum."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from numeric.inputs import EPS, Array
from numeric.optimize.newton import Step
from numeric.optimize.objective import Objective, Point
from numeric.optimize.stationarity import get_scaled_size

_MAX_COORDINATE_RAYS = 32


def matches_quadratic_model(objective: Objective, point: Point, step: Step) -> bool:
    """Whether the Hessian predicts the gradient on both sides, well beyond Newton's step.

    It does not at a kink, at an inflection, or where the curvature decays along an asymptote.
    """
    generator, whitener = np.random.default_rng(0), step.whitener

    def draw_weights(count: int) -> Array:
        return generator.choice([-1.0, 1.0], count) * generator.uniform(0.5, 1, count)

    radius = 1e-7 * get_scaled_size(objective, point, step)
    if whitener is None:
        radius = max(radius or 1e-7, 10 * np.abs(step.units * step.direction).max())
        displacement = radius * draw_weights(len(point.x)) * point.free / step.units
        basis = None
    else:
        radius = max(radius, 1e-7 * abs(point.loss) ** 0.5) or 1e-7
        radius = max(radius, 10 * np.abs(point.gradient @ whitener).max())
        basis = np.hstack([whitener, step.flat.T])
        weights = radius * draw_weights(basis.shape[1])
        displacement, weights[whitener.shape[1] :] = basis @ weights, 0.0
    for sign in (1, -1):
        trial = objective.evaluate_at(point.x + objective.limit_step(point, sign * displacement))
        if trial.loss == np.inf:
            return False
        change = np.where(point.free, trial.full_gradient - point.full_gradient, 0.0)
        if basis is None:
            expected = objective.hvp(point.x, trial.x - point.x)[point.free]
            units = step.units[point.free]
            error, scale = (change[point.free] - expected) / units, np.abs(expected / units).max()
            if not expected.all():
                return False
        elif not np.array_equal(
            trial.x, point.x + sign * displacement
        ):  # a constraint changed the step
            error, scale = (change - objective.hvp(point.x, trial.x - point.x)) @ basis, radius
        else:
            error, scale = change @ basis - sign * weights, radius
        if not np.abs(error).max() <= 0.1 * scale:
            return False
    return True


class Neighbourhood:
    """A search for a point that is lower than `point` by more than rounding."""

    def __init__(self, objective: Objective, point: Point, step: Step | None) -> None:
        self.objective, self.point, self.step = objective, point, step
        self.generator = np.random.default_rng(0)
        self.min_decrease = 1e-9 * abs(point.loss) + 1e-20 * (objective.start.loss - point.loss)
        self.is_constant = True  # whether every trial so far had the loss of `point`
        self.has_plateau_edge = False  # whether a line was constant at first, then increased
        extent = np.maximum(np.abs(point.x), 1e-4 * np.abs(point.x - objective.start.x))
        self.scales = np.where(extent > 0, extent, extent.max() or 1.0)

    def find_lower_point(self, is_smooth: bool) -> Point | None:
        """With `is_smooth`, only directions without positive curvature are searched."""
        trials = self._search_null_space() if is_smooth else self._search_all_directions()
        return next((trial for trial in trials if trial is not None), None)

    def _evaluate_trial(self, displacement: Array) -> Point:
        trial = self.objective.evaluate_at(self.point.x + displacement)
        self.is_constant &= trial.loss in (self.point.loss, np.inf)
        return trial

    def _search_null_space(self) -> Iterator[Point | None]:
        point, step = self.point, self.step
        if step is None:
            return
        if step.negative_direction is not None:
            curvature = -step.negative_direction @ self.objective.hvp(
                point.x, step.negative_direction
            )
            displacement = np.sqrt((abs(point.loss) or 1.0) / curvature) * step.negative_direction
            for halvings in range(30):
                for sign in (1, -1):
                    trial = self._evaluate_trial(sign * displacement / 2**halvings)
                    yield trial if trial.loss < point.loss - self.min_decrease else None
        if not len(step.flat):
            return
        basis = (get_scaled_size(self.objective, point, step) or 1.0) * step.flat
        mixtures = self.generator.standard_normal((min(3, len(basis)), len(basis))) @ basis
        for direction in basis if len(basis) <= 3 else mixtures:
            yield from self._search_line(direction, range(-3, 3, 2), self.min_decrease)
        if len(basis) > 1:
            yield self._search_sphere(0.03 * mixtures[0], basis)

    def _search_all_directions(self) -> Iterator[Point | None]:
        yield from self._search_null_space()
        point, powers = self.point, range(-10, 7)
        size = len(point.x)
        # An exact zero in the gradient is where a kink or a plateau can hide a descent direction.
        order = np.lexsort((self.generator.random(size), point.full_gradient != 0))
        for index in order[:_MAX_COORDINATE_RAYS]:
            min_decrease = self.min_decrease if point.gradient.any() else 64 * EPS * abs(point.loss)
            min_decrease += 1e-20 * (self.objective.start.loss - point.loss)
            direction = self.scales * (np.arange(size) == index)
            yield from self._search_line(direction, powers, min_decrease)
        if size == 1:
            return
        random = self.generator.standard_normal((3, size)) * self.scales
        for direction in (point.x, self.scales, *random):
            yield from self._search_line(direction, powers, self.min_decrease)
        for direction in random[:2]:
            yield self._search_sphere(0.01 * direction, None)

    def _search_line(
        self, direction: Array, powers: range, min_decrease: float
    ) -> Iterator[Point | None]:
        """On each side, the lowest point at the lengths 10**powers before the loss increases."""
        point = self.point
        for ray in (direction, -direction) if direction.any() else ():
            best = previous = point
            for power in powers:
                trial = self._evaluate_trial(10.0**power * ray)
                if trial.loss > best.loss + min_decrease:
                    if best.loss == point.loss and previous is not point:
                        self.has_plateau_edge = True
                        best = self._bisect_plateau_edge(previous, trial)
                    break
                if np.array_equal(trial.x, previous.x):
                    break
                best, previous = (trial if trial.loss < best.loss - min_decrease else best), trial
            yield best if best.loss < point.loss - min_decrease else None

    def _bisect_plateau_edge(self, inside: Point, outside: Point) -> Point:
        """The loss may decrease at the edge of a plateau before it increases."""
        if inside.loss != self.point.loss or inside.gradient @ (outside.x - inside.x) != 0:
            return self.point
        for _ in range(12):
            middle = self.objective.evaluate_at((inside.x + outside.x) / 2)
            if middle.loss < self.point.loss - self.min_decrease:
                return middle
            if middle.loss > self.point.loss + self.min_decrease:
                outside = middle
            else:
                inside = middle
        return self.point

    def _search_sphere(self, displacement: Array, basis: Array | None) -> Point | None:
        """Descend at a fixed distance from the point, within the rows of `basis` if it is given.

        This finds a narrow cone of descent, as at a saddle of higher order.
        """
        units = 1 / self.scales if basis is None or self.step is None else self.step.units
        radius, angle, best = (
            np.linalg.norm(units * displacement),
            0.5,
            self._evaluate_trial(displacement),
        )
        for _ in range(16):
            if not self.point.loss < best.loss < np.inf:
                break
            position = units * (best.x - self.point.x) / radius
            gradient = best.gradient / units
            if basis is not None:
                gradient = units * (basis @ best.gradient @ basis)
                if best.loss - self.point.loss < 1e-4 * self.min_decrease:
                    break
            tangent = gradient - (gradient @ position) * position
            position = position - angle * tangent / np.linalg.norm(tangent)
            trial = self._evaluate_trial(radius * position / np.linalg.norm(position) / units)
            best, angle = (trial, angle) if trial.loss < best.loss else (best, angle / 2)
        if best.loss >= self.point.loss:
            return None
        trials = self._search_line(best.x - self.point.x, range(3), self.min_decrease)
        return next(trials, None)
