"""More columns than rows: solve for one multiplier per row, in O(m²n)."""

from __future__ import annotations

import numpy as np

from numeric.arrays import compute_column_exponents
from numeric.inputs import Array
from numeric.linalg import double_double
from numeric.linalg.problem import Regression, Solution
from numeric.linalg.refinement import System
from numeric.linalg.scaling import build_centred_columns, compute_intercept
from numeric.linalg.triangular import compute_triangular_factor


def solve_underdetermined(problem: Regression) -> Solution | None:
    """The minimum-norm θ with Aθ = Y, which is Aᵀu where AAᵀu = Y. None if the rows are dependent.

    Ridge gives each row a column of its own in A, whose coefficient is that row's residual.
    """
    (rows, n), first_feature = problem.X.shape, int(problem.intercept)
    if first_feature:
        design, targets = build_centred_columns(problem)
        high, low = (np.ldexp(part, design.exponent).T for part in design.pair)
        high[0] = np.abs(high[1:]).max() or 1.0  # replaces the ones and keeps A's rank
        rhs = [np.ldexp(part, targets.exponent) for part in targets.pair]
        rhs = [np.column_stack([rhs[0], high[0]]), np.column_stack([rhs[1], low[0]])]
    else:
        high, low = problem.X.T, np.zeros((n, rows)) if problem.X_low is None else problem.X_low.T
        rhs = [problem.Y, np.zeros_like(problem.Y)]
    if problem.ridge:
        weights = np.ones(rows) if problem.weights is None else problem.weights
        high = np.vstack([high, np.diag(np.sqrt(problem.ridge) / np.sqrt(weights))])
        low = np.vstack([low, np.zeros((rows, rows))])
    exponent = compute_column_exponents(high)
    system = System(np.ldexp(high, -exponent), np.ldexp(low, -exponent))
    factor = compute_triangular_factor(system.high)
    if factor.inverse_norm > 1e12:
        return None
    rhs = [np.ldexp(part, -exponent[:, None]) for part in rhs]
    rhs_exponent = compute_column_exponents(rhs[0])
    zeros = np.zeros((len(high), len(rhs_exponent)))
    scaled = np.ldexp(rhs[0], -rhs_exponent), np.ldexp(rhs[1], -rhs_exponent)
    refined = system.solve_refined(factor, (zeros, zeros), scaled)
    theta = np.ldexp(-refined.residual, rhs_exponent)
    centre: Array | float = 0.0
    centre_value: Array | float = 0.0
    if first_feature:
        # The free intercept is the multiple of the ones that leaves the first coefficient zero.
        multiple = theta[0, :-1] / theta[0, -1]
        theta = theta[:, :-1] - theta[:, -1:] * multiple
        at_centre = double_double.two_sum(multiple * high[0, 0], targets.offset)
        centre, centre_value = design.offset[1:], at_centre[0]
        theta[0] = compute_intercept(at_centre, centre, (theta[1 : n + 1], np.zeros((n, 1))))[0]
    squares = problem.ridge * float((theta[first_feature:] ** 2).sum()) if problem.ridge else 0.0
    rank = problem.width if problem.ridge else rows
    method = "the dual equations, refined in double-double"
    return Solution(
        theta[: problem.width],
        squares,
        rank,
        method,
        centre,
        centre_value,
        converged=refined.converged,
    )
