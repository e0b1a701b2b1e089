"""A regression in scaled coordinates for gradient descent, and the inverse transformation."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import compute_column_exponents, compute_rms, split_row_blocks
from numeric.errors import RankWarning, emit_warning
from numeric.features import SCALINGS, Scaling, measure_scaling
from numeric.inputs import EPS, Array
from numeric.optimize.curvature import Curvature, compute_curvature
from numeric.result import Fit, Linear, get_coefficient_names

# Past this condition number of the Hessian, decorrelating costs less than the steps it saves.
_DECORRELATE_ABOVE = 25.0


def select_scaling(scaling: str | None, rate: float | None) -> str:
    """`rate` depends on the units of X, so if it is given, "auto" means no scaling."""
    inputs.check_choice("scaling", scaling, ("auto", None, "none", *SCALINGS))
    return "none" if scaling is None or (scaling == "auto" and rate is not None) else scaling


class Design:
    """The scaled features Z and targets y. Dividing y by a power of two adds no rounding error."""

    def __init__(self, X: ArrayLike, y: ArrayLike, intercept: bool, scaling: str) -> None:
        features, targets = inputs.read_examples(X, y)
        self.columns, self.intercept = labels.get_columns(X), bool(intercept)
        self.scaling_name = "zscore" if scaling == "auto" else scaling
        self.scaling = self._measure_scaling(features, is_automatic=scaling == "auto")
        self.constant_index = 0 if intercept else self.scaling.constant_index
        self.Z = self._scale_features(features)
        self.exponent = int(compute_column_exponents(targets))
        self.y = np.ldexp(targets, -self.exponent)
        # Starting from the mean of y is equivalent to subtracting it, which avoids cancellation.
        centred = scaling == "auto" and self.constant_index is not None
        self.target_offset = float(self.y.mean()) if centred else 0.0
        self.y -= self.target_offset
        self.rotation: Array | None = None

    def _measure_scaling(self, X: Array, is_automatic: bool) -> Scaling:
        if self.scaling_name == "none":
            return Scaling(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        scaling = measure_scaling(X, self.scaling_name)
        if self.intercept or scaling.constant_index is not None:
            return scaling
        # With no constant term, centring would change the model.
        scale = np.hypot(scaling.scale, scaling.shift) if is_automatic else scaling.scale
        return Scaling(np.zeros(X.shape[1]), scale)

    def _scale_features(self, X: Array) -> Array:
        if self.scaling_name == "none" and not self.intercept:
            return np.ascontiguousarray(X)
        first_feature = int(self.intercept)
        Z = np.empty((len(X), X.shape[1] + first_feature))
        for rows in split_row_blocks(*X.shape):
            Z[rows, :first_feature] = 1.0
            np.divide(X[rows] - self.scaling.shift, self.scaling.scale, out=Z[rows, first_feature:])
        return Z

    @cached_property
    def curvature(self) -> Curvature:
        return compute_curvature(self.Z)

    def decorrelate_if_slow(self) -> None:
        """Scale along the principal axes too, if correlated features would slow convergence."""
        if self.curvature.smallest * _DECORRELATE_ABOVE < 1:
            self.rotation = self.curvature.whitener
            self.Z = self.Z @ self.rotation
            self.scaling_name = "decorrelated"
            del self.curvature

    @cached_property
    def target_scale(self) -> float:
        """The standard deviation of y, or its root mean square if y is constant."""
        return float(self.y.std()) or compute_rms(self.y)

    def is_near_optimum(self, gradient: Array, distance: float) -> bool:
        """Whether predictions are within `distance` of the optimum, up to rounding."""
        return bool(self.curvature.estimate_distance(gradient) <= distance + self._resolution)

    @cached_property
    def _resolution(self) -> float:
        return 64 * EPS * (compute_rms(self.y) or 1.0)

    def is_loss_near_minimum(self, fraction: float, loss: float, gradient: Array) -> bool:
        """Whether the loss exceeds the minimum by at most `fraction` of it."""
        max_distance = (2 * loss * fraction / (1 + fraction)) ** 0.5
        return self.is_near_optimum(
            gradient, max(max_distance, 1e-4 * self.target_scale)
        )  # the minimum may be zero

    def compute_excess_loss(self, gradient: Array) -> float:
        """How far the loss is above the minimum, in the user's units."""
        return float(self.unscale_losses(self.curvature.estimate_distance(gradient) ** 2 / 2))

    def convert_start(self, theta: ArrayLike | None) -> Array:
        if theta is None:
            return np.zeros(self.Z.shape[1])
        theta = labels.match_coefficients("start", theta, self.columns, self.intercept)
        z, first_feature = inputs.read_vector("start", theta).copy(), int(self.intercept)
        if len(z) != first_feature + len(self.scaling.scale):
            expected = first_feature + len(self.scaling.scale)
            raise ValueError(f"start has {len(z)} entries, but there are {expected} coefficients")
        offset = self.scaling.shift @ z[first_feature:]
        z[first_feature:] *= self.scaling.scale
        z = np.ldexp(z, -self.exponent)
        if self.constant_index is not None:
            z[self.constant_index] += np.ldexp(offset, -self.exponent) - self.target_offset
        return z if self.rotation is None else np.linalg.lstsq(self.rotation, z)[0]

    def _undo_rotation(self, z: Array) -> Array:
        """Coefficients of the scaled features, in the units of y."""
        z = z.copy() if self.rotation is None else z @ self.rotation.T
        if self.constant_index is not None:
            z[..., self.constant_index] += self.target_offset
        return np.ldexp(z, self.exponent)

    def to_theta(self, z: Array) -> Array:
        """An iterate, or rows of them, in the user's units."""
        return self.scaling.unscale(self._undo_rotation(z).T).T

    def unscale_losses(self, values: ArrayLike) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(values, 2 * self.exponent)

    def build_fit(self, z: Array, history: ArrayLike, method: str, **fit_fields: Any) -> Fit:
        theta = self.to_theta(z)
        model = Linear(theta, columns=self.columns)
        if self.intercept:
            model = Linear(theta[1:], self.scaling.shift, self._undo_rotation(z)[0], self.columns)
        names = get_coefficient_names(self.columns, len(self.scaling.scale), self.intercept)
        features = {"none": "raw", "decorrelated": "decorrelated"}.get(
            self.scaling_name, f"{self.scaling_name}-scaled"
        )
        method = f"{method} on {features} features"
        return Fit(
            theta,
            history=self.unscale_losses(history),
            method=method,
            model=model,
            names=names,
            **fit_fields,
        )

    def check_rank(self) -> int:
        rank, coefficient_count = self.curvature.rank, len(self.scaling.scale) + self.intercept
        if rank < coefficient_count:
            emit_warning(
                f"the design is rank deficient, with rank {rank} for "
                f"{coefficient_count} coefficients, so "
                "this is one of many solutions; least_squares names the dependent columns and "
                "gives the solution of minimum norm",
                RankWarning,
            )
        return rank
