"""Hypothesis strategies for numerical code. They shrink to a few small integers.

Each argument is one value or an inclusive range (low, high).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from numeric.testing.problems import (
    EDGE_CASES,
    ProblemSpec,
    RegressionProblem,
    draw_random_rotation,
)

Sizes = int | tuple[int, int]
Amounts = float | tuple[float, float]
Chooser = Callable[[Sequence[Any]], Any]

SEEDS = st.integers(0, 2**16)


def regression_problems(
    rows: Sizes = (1, 300),
    columns: Sizes = (1, 8),
    *,
    condition: Amounts = (1, 1e3),
    rank: Sizes | None = None,
    residual: Amounts | None = None,
    scale: Amounts = (1e-16, 1e16),
    repeated_rows: bool | None = None,
    weighted: bool = False,
    intercept: bool = False,
) -> st.SearchStrategy[RegressionProblem]:
    """Least-squares problems with `.X`, `.y`, `.weights` and the known solution `.theta`.

    `condition` is the largest singular value of the weighted X over its smallest that is not zero.
    `rank` is that of X, and is full by default. `residual` is the norm of the residual over that
    of the fitted values, from 0 to 100 by default. `scale` multiplies X and, separately, y. With
    an `intercept`, X stays near the scale of a column of ones, and `condition` is approximate.
    """
    limit = _parse_bounds("condition", condition, 1)[1]
    make = make_spec_factory(
        rows, columns, condition, rank, residual, scale, repeated_rows, weighted, intercept
    )

    @st.composite
    def draw_problem(draw: st.DrawFn) -> RegressionProblem:
        return make(lambda options: draw(st.sampled_from(options))).build_problem()

    # Integer matrices have whatever condition number they happen to have.
    ceiling = math.inf if intercept else limit * (1.001 + 1e-14 * limit)
    return draw_problem().filter(lambda problem: problem.condition <= ceiling)


def make_spec_factory(
    rows: Sizes,
    columns: Sizes,
    condition: Amounts,
    rank: Sizes | None,
    residual: Amounts | None,
    scale: Amounts,
    repeated_rows: bool | None,
    weighted: bool,
    intercept: bool,
) -> Callable[[Chooser], ProblemSpec]:
    """The choices behind `regression_problems`, each among options that start with the simplest."""
    min_rows, max_rows = _parse_bounds("rows", rows, 1)
    min_columns, max_columns = _parse_bounds("columns", columns, 1)
    min_rank, max_rank = _parse_bounds("rank", columns if rank is None else rank, 1)
    conditions = _parse_bounds("condition", condition, 1)
    residuals = (0, 100) if residual is None else _parse_bounds("residual", residual, 0)
    scales = _list_magnitudes(*_parse_bounds("scale", scale, 1e-100))
    spare_rows = intercept + (residuals[0] > 0) + bool(repeated_rows)
    min_rank = max(min_rank, 2 if conditions[0] > 1 else 1)
    max_rank = min(max_rank, max_columns, max_rows - spare_rows)
    if min_rank > max_rank:
        raise ValueError(
            f"No such problem exists: it needs a rank of at least {min_rank}, but the rows, "
            f"columns and rank allow at most {max_rank}. A condition number above 1 needs rank 2, "
            "and an intercept, a residual and a repeated row each need one more row."
        )
    exact = conditions[0] > 1 or conditions[1] < 10 or residual is not None
    spectra = [*([] if exact else [None]), *_list_magnitudes(*conditions)]
    residual_norms = _list_magnitudes(residuals[0] or residuals[1] * 1e-8, residuals[1])
    residual_norms = residual_norms if residuals[0] > 0 else [0.0, *residual_norms]
    edge_cases = ("", "column order", "outlier") if exact else EDGE_CASES

    def make_spec(pick: Chooser) -> ProblemSpec:
        r = pick(range(min_rank, max_rank + 1))
        n = r if rank is None else pick(range(max(r, min_columns), max_columns + 1))
        min_row_count = max(min_rows, r + spare_rows)
        m = pick(range(min_row_count, max_rows + 1)[: pick([5, 30, max_rows])])
        headroom = m - r - intercept - (residuals[0] > 0)
        repeat = repeated_rows or (repeated_rows is None and headroom > 0 and pick([False, True]))
        edge_case = pick(edge_cases)
        return ProblemSpec(
            rows=m,
            columns=n,
            deficiency=n - r,
            condition=pick(spectra),
            residual=pick(residual_norms),
            x_scale=1.0 if intercept else pick(scales),
            y_scale=pick(scales),
            repeats=pick(range(1, max(1, headroom // 2) + 1)) if repeat else 0,
            weighted=weighted,
            intercept=intercept,
            edge_case="" if edge_case == "constant column" and r == 1 else edge_case,
            seed=pick(range(2**16)),
        )

    return make_spec


def definite_matrices(
    size: Sizes = (1, 8), *, condition: Amounts = (1, 1e3), scale: Amounts = 1.0
) -> st.SearchStrategy[np.ndarray]:
    """Exactly symmetric positive definite matrices, whose least eigenvalue is `scale`."""
    smallest, largest = _parse_bounds("size", size, 1)
    conditions = _parse_bounds("condition", condition, 1)
    if conditions[0] > 1 and largest == 1:
        raise ValueError("A condition number above 1 needs a size of at least 2")
    if conditions[1] > 1e14:
        raise ValueError("Above a condition number of 1e14, rounding can make a matrix indefinite")

    def build_array(n: int, spread: float, least: float, seed: int) -> np.ndarray:
        axes = draw_random_rotation(np.random.default_rng(seed), n) if seed else np.eye(n)
        matrix = axes * (least * np.geomspace(1, spread, n)) @ axes.T
        return (matrix + matrix.T) / 2

    sizes = st.integers(max(smallest, 2 if conditions[0] > 1 else 1), largest)
    scales = st.sampled_from(_list_magnitudes(*_parse_bounds("scale", scale, 1e-100)))
    return st.builds(
        build_array, sizes, st.sampled_from(_list_magnitudes(*conditions)), scales, SEEDS
    )


def weights(
    size: Sizes = (1, 300), *, spread: float = 1e6, zeros: bool = False
) -> st.SearchStrategy[np.ndarray]:
    """Positive weights, the largest at most `spread` times the least; with `zeros`, some are 0."""
    _parse_bounds("spread", spread, 1)

    def build_array(n: int, ratio: float, dropped: float, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        values = ratio ** rng.random(n) if seed else np.where(np.arange(n) == n - 1, ratio, 1.0)
        values[rng.permutation(n)[: min(math.ceil(dropped * n), n - 1)]] = 0
        return values

    shares = st.sampled_from([0.0, 0.1, 0.5] if zeros else [0.0])
    sizes = st.integers(*_parse_bounds("size", size, 1))
    return st.builds(
        build_array, sizes, st.sampled_from(_list_magnitudes(1, spread)), shares, SEEDS
    )


def _parse_bounds(name: str, value: Any, least: float) -> tuple[Any, Any]:
    low, high = value if isinstance(value, tuple | list) else (value, value)
    if not least <= low <= high < math.inf:
        raise ValueError(
            f"{name} must be a number or a range (low, high) from {least:g} up, but it is {value!r}"
        )
    return low, high


def _list_magnitudes(low: float, high: float) -> list[float]:
    """The ends of a range and the powers of ten between them, nearest to 1 first."""
    values = {float(low), float(high)}
    if low > 0:
        exponents = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        values |= {float(f"1e{exponent}") for exponent in exponents}
    return sorted(values, key=lambda value: (abs(math.log(value or 1)), value))
