"""The feasible set that the facts on a module's variables define, over one flat vector."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from numeric.inputs import EPS, Array

# The distance kept from an excluded zero. Its square does not underflow.
BOUND_OFFSET = 1e-150
# One step leaves at least this fraction of the distance to an open bound.
_REMAINING_FRACTION = 0.01
_BOUNDS = {
    "nonnegative": (0.0, np.inf),
    "positive": (BOUND_OFFSET, np.inf),
    "probability": (BOUND_OFFSET, 1 - EPS / 2),
}
_MATRIX_FACTS = ("symmetric", "positive definite")


class Constraints:
    """Bounds on entries, and the index matrices of symmetric and positive definite variables."""

    def __init__(self, facts: Mapping[str, Sequence[str]], indices: Mapping[str, Array]) -> None:
        size = sum(index.size for index in indices.values())
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        self.transposed: Array | None = None  # the permutation that transposes symmetric variables
        self.definite: dict[str, Array] = {}
        for name, index in indices.items():
            for fact in facts.get(name, ()):
                self._add_fact(name, fact, index)
        self.is_open = self.lower > 0
        self.has_bounds = bool(np.isfinite(self.lower).any())

    def _add_fact(self, name: str, fact: str, index: Array) -> None:
        if fact in _BOUNDS:
            self.lower[index] = np.maximum(self.lower[index], _BOUNDS[fact][0])
            self.upper[index] = np.minimum(self.upper[index], _BOUNDS[fact][1])
        elif fact not in _MATRIX_FACTS:
            raise ValueError(
                f"the variable {name} is declared {fact}, but minimize searches continuous sets "
                f"only: {', '.join([*_BOUNDS, *_MATRIX_FACTS])}"
            )
        elif index.ndim != 2 or index.shape[0] != index.shape[1]:
            raise ValueError(f"{name} is declared {fact}, but its start has shape {index.shape}")
        else:
            if self.transposed is None:
                self.transposed = np.arange(len(self.lower))
            self.transposed[index] = index.T
            if fact == "positive definite":
                self.definite[name] = index

    def symmetrize_point(self, x: Array) -> Array:
        return x if self.transposed is None else (x + x[self.transposed]) / 2

    def project_point(self, x: Array) -> Array:
        """The nearest x that is symmetric and within the bounds."""
        x = self.symmetrize_point(x)
        return np.clip(x, self.lower, self.upper) if self.has_bounds else x

    def is_definite(self, x: Array) -> bool:
        try:
            for index in self.definite.values():
                np.linalg.cholesky(x[index])
        except np.linalg.LinAlgError:
            return False
        return True

    def make_feasible(self, start: Array) -> Array:
        """`start` if it is feasible. An open set has no nearest point, so use an interior one."""
        x = self.symmetrize_point(start).copy()
        if not self.is_definite(x):
            for index in self.definite.values():
                values, vectors = np.linalg.eigh(x[index])
                if values[0] <= len(values) * EPS * values[-1]:
                    values = np.maximum(np.abs(values), 0.01 * np.abs(values).max() or 1.0)
                    x[index] = vectors * values @ vectors.T
        outside = self.is_open & ((x <= 0) | (x > self.upper))
        interior = np.where(self.upper < np.inf, 0.5, np.where(x == 0, 1.0, np.abs(x)))
        return self.project_point(np.where(outside, interior, x))

    def get_step_limits(self, x: Array) -> tuple[Array, Array]:
        """The least and greatest change of each entry in one step from x."""
        fraction = np.where(self.is_open, 1 - _REMAINING_FRACTION, 1.0)
        return fraction * (self.lower - x), fraction * (self.upper - x)

    def find_active(self, x: Array, gradient: Array) -> Array:
        """The mask of entries that are at a bound which descent would cross."""
        return ((x <= self.lower) & (gradient > 0)) | ((x >= self.upper) & (gradient < 0))
