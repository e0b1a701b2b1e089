"""The input and the result of the direct least-squares algorithms."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from numeric.arrays import find_constant_columns
from numeric.inputs import Array


@dataclass(frozen=True, eq=False)
class Regression:
    """Minimise Σ wᵢ‖θᵀxᵢ − yᵢ‖² + ridge ‖θ‖². Y has a column for each output."""

    X: Array
    Y: Array
    weights: Array | None = None
    ridge: float = 0.0
    intercept: bool = False
    X_low: Array | None = None  # the error of rounding X to float64

    @property
    def width(self) -> int:
        return self.X.shape[1] + self.intercept

    @cached_property
    def constant_index(self) -> int | None:
        """The coefficient that can absorb the columns' offsets, so that they may be centred."""
        if self.intercept:
            return 0
        constant = [] if self.ridge else find_constant_columns(self.X)
        return next((j for j in constant if self.X[0, j]), None)


@dataclass(frozen=True, eq=False)
class Solution:
    theta: Array
    min_objective: float
    rank: int
    method: str
    centre: Array | float = 0.0  # with an intercept: a point near the mean of X,
    centre_value: Array | float = 0.0  # and the model's value there
    theta_low: Array | float = 0.0
    error: Array | float = 0.0  # an estimate for each coefficient, where it is above rounding
    converged: bool = True
    condition: float = 1.0  # an estimate, where it is large
    dependent: dict[int, Array] = field(default_factory=dict)  # column -> its basis columns
