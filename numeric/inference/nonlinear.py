"""The covariance of a fit from `minimize`, according to the module's `LOSS_KIND`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from numeric import inputs
from numeric.inference import covariance
from numeric.inference.covariance import Covariance, LazyCovariance, copy_if_small, raise_undefined
from numeric.inputs import Array
from numeric.optimize.objective import Objective
from numeric.result import Fit, flatten_variables

_DESCRIPTIONS = {
    "negative log-likelihood": "the inverse of the observed information",
    "negative log-posterior": "the Laplace approximation of the posterior at its mode",
    "sum of squares": "the residual variance and the Jacobian",
    "weighted sum of squares": "the residual variance and the weighted Jacobian",
}
_FAILURE_REASONS = {
    "penalized": "the loss has a penalty that is not a prior; state a model with a prior, such as "
    "`y ~ Normal(X*theta, sigma^2), theta ~ Normal(0, tau^2)`",
    "nonsmooth model": "the log-density has a kink, so its Hessian does not measure the variance",
    "constrained": "the problem has constraints, and the estimate is not asymptotically normal "
    "where a constraint is active",
}
_DEFAULT_REASON = (
    "the module does not state that its loss is a negative log-likelihood or a sum of squares "
    "with no penalty; "
    "state a model, such as `y ~ Bernoulli(sigmoid(X*theta))`, and generate the module again"
)


def attach_covariance(fit: Fit, module: Any, data: Mapping[str, Any]) -> Fit:
    """Return `fit` with a covariance that is computed on first use from the module's `data`."""
    kind = getattr(module, "LOSS_KIND", "")
    if kind not in _DESCRIPTIONS:
        lazy = LazyCovariance.from_failure(_FAILURE_REASONS.get(kind, _DEFAULT_REASON))
        return replace(fit, lazy_covariance=lazy)
    retained = {name: copy_if_small(value) for name, value in data.items()}
    is_shared = any(value is data[name] for name, value in retained.items())
    theta = tuple(map(np.copy, fit.theta)) if isinstance(fit.theta, tuple) else np.copy(fit.theta)
    compute = partial(_compute_covariance, module, theta, retained, fit.loss if is_shared else None)
    return replace(fit, lazy_covariance=LazyCovariance(compute))


@np.errstate(all="ignore")
def _compute_covariance(
    module: Any, theta: Any, data: dict[str, Any], expected_loss: float | None
) -> Covariance:
    """`expected_loss` is given if the caller can have modified `data`."""
    x, kind = flatten_variables(theta), module.LOSS_KIND
    covariance.check_coefficient_count(len(x))
    objective = Objective(module, theta, data)
    if expected_loss is not None and not np.isclose(
        objective.sign * objective.start.loss, expected_loss, rtol=1e-10, atol=1e-20
    ):
        covariance.raise_data_modified()
    bounds = objective.constraints
    if len(active := np.flatnonzero((x <= bounds.lower) | (x >= bounds.upper))):
        raise_undefined(
            f"a constraint is active at {objective.format_entries(active)}, so the estimate is "
            "not asymptotically normal"
        )
    # The mirrored entries of a symmetric variable are one coordinate.
    indices = np.arange(len(x))
    mirrored = indices if bounds.transposed is None else bounds.transposed
    representatives, coordinates = np.unique(np.minimum(indices, mirrored), return_inverse=True)
    basis = 1.0 * (coordinates[:, None] == np.arange(len(representatives)))
    degrees = None
    if kind.endswith("sum of squares"):
        residuals, jacobian = _evaluate_residuals(objective, x)
        row_count = len(residuals)
        if kind.startswith("weighted"):  # a row of weight 0 is not an observation
            row_count = int(np.count_nonzero((residuals != 0) | jacobian.any(axis=1)))
        degrees = covariance.count_degrees_of_freedom(row_count, len(representatives))
        factor = covariance.factor_inverse_gram(jacobian @ basis)
        matrix = residuals @ residuals / degrees * (factor @ factor.T)
    else:
        hessian = objective.hessian(x)
        products = (
            np.transpose([objective.hvp(x, direction) for direction in basis.T])
            if hessian is None
            else hessian @ basis
        )
        matrix = covariance.invert_information(basis.T @ products)
    matrix = matrix[np.ix_(coordinates, coordinates)]
    return Covariance(matrix, _DESCRIPTIONS[kind], degrees, kind.endswith("posterior"))


def _evaluate_residuals(objective: Objective, x: Array) -> tuple[Array, Array]:
    module, arguments = objective.module, (*objective.split_point(x), *objective.data)
    if not hasattr(module, "compute_residual_jacobian"):
        raise_undefined(
            "the module has no compute_residual_jacobian; state a model, such as "
            "`y ~ Normal(X*theta, sigma^2)`"
        )
    residuals = np.asarray(module.compute_residuals(*arguments), float).ravel()
    jacobian = module.compute_residual_jacobian(*arguments)
    jacobian = jacobian.toarray() if inputs.is_sparse(jacobian) else np.asarray(jacobian, float)
    return residuals, jacobian.reshape(len(residuals), len(x))
