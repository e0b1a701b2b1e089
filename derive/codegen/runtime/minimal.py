"""Short versions of the helpers, for minimal modules: dense arrays, and no blocking."""

from typing import Any

import numpy as np


def _solve_least_squares(
    design: Any,
    target: Any,
    name: str,
    weights: Any = None,
    penalty: Any = None,
    linear_term: Any = None,
) -> Any:
    """Minimise sum(weights*(design @ x - target)**2)/2 - linear_term @ x, by QR.

    `penalty` contains more rows of [design, target], already weighted.
    """
    n = design.shape[1]
    rows = np.column_stack([design, target])
    if weights is not None:
        rows = np.sqrt(weights)[:, None] * rows
    if penalty is not None:
        rows = np.vstack([rows, penalty])
    q, r = np.linalg.qr(rows[:, :n])
    if len(r) < n or np.any(abs(r.diagonal()) <= 1e-14 * np.linalg.norm(r, axis=0)):
        raise np.linalg.LinAlgError(f"{name} does not have full column rank")
    right = q.T @ rows[:, n:]
    if linear_term is not None:
        right += np.linalg.solve(r.T, np.reshape(linear_term, right.shape))
    return np.linalg.solve(r, right).reshape(n, *target.shape[1:])


def _solve_ridge(design: Any, target: Any, name: str, ridge: Any, weights: Any = None) -> Any:
    """As `_solve_least_squares`, with the penalty ridge*norm(x)**2/2."""
    n = design.shape[1]
    penalty = np.sqrt(ridge) * np.eye(n, n + (target.shape[1] if target.ndim > 1 else 1))
    return _solve_least_squares(design, target, name, weights, penalty)


def _gram(matrix: Any, weights: Any = None) -> Any:
    """Return matrix.T @ diag(weights) @ matrix."""
    return matrix.T @ (matrix if weights is None else weights[:, None] * matrix)
