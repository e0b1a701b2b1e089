"""A loss on fixed data, as a function to minimise over the declared domain of its variables."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from derive.check.facts import (
    constrain_entries,
    has_nonnegative_entries,
)
from derive.check.float_sampler import Values, draw_random_direction
from derive.expr import Objective, Symbol
from derive.verify.local_search import minimize_locally

NEARBY = 0.1  # of a variable's size
EDGE = 1e-6  # a positive value below this is on the boundary


@dataclass
class BoundObjective:
    """A point maps each variable to a value. The loss is negated under `maximize`."""

    objective: Objective
    module: ModuleType
    data: Values
    rng: np.random.Generator
    magnitude: float = 1.0  # of the variables; an optimum 100 times larger counts as divergent

    @property
    def sign(self) -> int:
        return -1 if self.objective.sense == "maximize" else 1

    def evaluate_loss(self, point: Values) -> float:
        return self.evaluate_loss_and_gradient(point)[0]

    def evaluate_loss_and_gradient(self, point: Values) -> tuple[float, list[Any]]:
        """Outside the domain the loss is infinite, and there is no gradient."""
        try:
            loss, gradient = self.module.loss_and_gradient(*point.values(), *self.data.values())
        except (ValueError, ArithmeticError):
            return np.inf, []
        if not np.isfinite(loss):
            return np.inf, []
        parts = gradient if len(point) > 1 else [gradient]
        return self.sign * float(loss), [self.sign * part for part in parts]

    def perturb_point(self, point: Values, radius: float) -> Values:
        """A random point at `radius` times each variable's size, with positive entries kept so."""
        result = {}
        for variable, value in point.items():
            direction = draw_random_direction(variable, np.shape(value), self.rng)
            value = value + radius * get_magnitude(value) / np.linalg.norm(direction) * direction
            value = np.abs(value) if has_nonnegative_entries(variable) else value
            result[variable] = normalize_simplex(variable, value)
        return result

    def sample_loss_increases(self, point: Values, radius: float, count: int = 8) -> np.ndarray:
        losses = [self.evaluate_loss(self.perturb_point(point, radius)) for _ in range(count)]
        return np.array(losses) - self.evaluate_loss(point)

    def minimize_from(self, start: Values) -> "Descent":
        shapes = [np.shape(value) for value in start.values()]
        ends = np.cumsum([np.size(value) for value in start.values()])
        positions = list(zip(start, shapes, [0, *ends], ends, strict=False))

        def unpack_point(flat: np.ndarray) -> Values:
            return {v: _from_free(v, flat[i:j].reshape(shape)) for v, shape, i, j in positions}

        def evaluate_free(flat: np.ndarray) -> tuple[float, np.ndarray]:
            loss_value, gradients = self.evaluate_loss_and_gradient(unpack_point(flat))
            free_gradient = np.zeros_like(flat)
            for (v, shape, i, j), gradient in zip(positions, gradients, strict=False):
                free_gradient[i:j] = np.ravel(
                    _pull_back_gradient(v, flat[i:j].reshape(shape), gradient)
                )
            return loss_value if np.isfinite(free_gradient).all() else np.inf, free_gradient

        free = np.concatenate([np.ravel(_to_free(v, value)) for v, value in start.items()])
        path = minimize_locally(evaluate_free, free)
        return Descent(
            self, [unpack_point(flat) for flat in path.points], path.values, path.stopped
        )


@dataclass
class Descent:
    """The iterates and losses of a local search."""

    bound_objective: BoundObjective
    points: list[Values]
    losses: list[float]
    stopped: bool

    @property
    def end(self) -> Values:
        return self.points[-1]

    @property
    def data(self) -> Values:
        return self.bound_objective.data

    @cached_property
    def steepness(self) -> float:
        """The median increase of the loss near `end`: a scale that ignores additive constants."""
        for radius in (NEARBY, NEARBY / 10, NEARBY / 100):
            increase = float(
                np.median(self.bound_objective.sample_loss_increases(self.end, radius, count=5))
            )
            if np.isfinite(increase):
                return increase * (NEARBY / radius) ** 2
        return 0.0

    @property
    def rounding_error(self) -> float:
        return 1e-13 * abs(self.losses[-1])

    @cached_property
    def found_optimum(self) -> bool:
        """Whether the end is a minimum, rather than approaching infinity, a pole or a boundary."""
        total_decrease = self.losses[0] - self.losses[-1]
        if not self.stopped or not self.steepness > max(
            1e3 * self.rounding_error, 1e-7 * total_decrease
        ):
            return False
        # On separable data a logistic loss is nearly constant while the point diverges.
        threshold = self.losses[-1] + 1e-7 * min(self.steepness, total_decrease)
        threshold = max(threshold, self.losses[-1] + 1e-9 * self.steepness)
        first_below = next(
            p
            for p, loss_value in zip(self.points, self.losses, strict=True)
            if loss_value <= threshold
        )
        increases = self.bound_objective.sample_loss_increases(self.end, 1e-7, count=4)
        return (
            compute_distance(first_below, self.end) < NEARBY / 10
            and bool(np.all(np.abs(increases) < 0.01 * self.steepness))
            and all(
                compute_domain_margin(v, value) > EDGE
                for v, value in self.end.items()
                if _is_open(v)
            )
            and all(
                np.abs(value).max() < 100 * self.bound_objective.magnitude
                for value in self.end.values()
            )
        )

    @cached_property
    def is_isolated(self) -> bool:
        """Whether a search from a nearby start converges to the same point."""
        restart = self.bound_objective.minimize_from(
            self.bound_objective.perturb_point(self.end, NEARBY / 5)
        )
        return compute_distance(restart.end, self.end) < 1e-5

    def get_loss_tolerance(self, rtol: float) -> float:
        """The largest increase of the loss at a relative distance `rtol` from `end`."""
        increases = self.bound_objective.sample_loss_increases(self.end, rtol)
        smooth = self.steepness * (rtol / NEARBY) ** 2
        return max(increases[np.isfinite(increases)].max(initial=0), smooth) + self.rounding_error


def get_magnitude(value: Any) -> float:
    """The data are drawn near 1, so below that a relative error becomes an absolute one."""
    return max(float(np.linalg.norm(value)), 1.0)


def compute_distance(point: Values, reference: Values) -> float:
    return max(
        float(np.linalg.norm(point[v] - at)) / get_magnitude(at) for v, at in reference.items()
    )


def compute_domain_margin(variable: Symbol, value: Any) -> float:
    """The smallest eigenvalue or entry, of a variable that must keep it positive."""
    if "positive definite" in variable.facts:
        return float(np.linalg.eigvalsh(np.atleast_2d(value))[0])
    return float(np.min(value)) if has_nonnegative_entries(variable) else np.inf


def normalize_simplex(variable: Symbol, value: Any) -> Any:
    return constrain_entries(variable, np.asarray(value)) if "simplex" in variable.facts else value


def _is_open(variable: Symbol) -> bool:
    return bool(variable.facts & {"positive", "positive definite"})


# A search runs over free coordinates: a positive variable is their square, which is normalised on a
# simplex, and a definite one is Z Z'.


def _to_free(variable: Symbol, value: Any) -> Any:
    if "positive definite" in variable.facts:
        eigenvalues, eigenvectors = np.linalg.eigh(value)
        return eigenvectors * np.sqrt(np.abs(eigenvalues))
    return np.sqrt(np.abs(value)) if has_nonnegative_entries(variable) else value


def _from_free(variable: Symbol, free: np.ndarray) -> Any:
    if "positive definite" in variable.facts:
        value = free @ free.T
    else:
        value = free * free if has_nonnegative_entries(variable) else free
        value = normalize_simplex(variable, value)
    if variable.is_symmetric:
        return (value + value.T) / 2
    return value if value.ndim else float(value)


def _pull_back_gradient(variable: Symbol, free: np.ndarray, gradient: Any) -> Any:
    if "positive definite" in variable.facts:
        return 2 * gradient @ free
    if "simplex" in variable.facts:
        totals = np.sum(free * free, axis=-1, keepdims=True)
        mean = np.sum(gradient * free * free, axis=-1, keepdims=True) / totals
        gradient = (gradient - mean) / totals
    return 2 * free * gradient if has_nonnegative_entries(variable) else gradient
