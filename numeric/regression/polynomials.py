"""Polynomial regression in one variable, and the choice of its degree."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from numeric import inputs, labels
from numeric.arrays import compute_column_exponents, split_row_blocks
from numeric.inputs import Array
from numeric.linalg import cholesky, double_double
from numeric.linalg.problem import Regression, Solution
from numeric.progress import track_progress
from numeric.regression.least_squares import (
    build_direct_fit,
    get_output_index,
    read_regression,
    solve_accurately,
)
from numeric.result import Fit


@dataclass(frozen=True, eq=False)
class _Series:
    """A series in t = (x − centre) · scale. It stays accurate where powers of x would cancel."""

    coefficients: Array
    centre: float = 0.0
    scale: float = 1.0
    evaluate: Any = chebyshev.chebval
    columns: labels.Labels | None = None

    def __call__(self, x: ArrayLike) -> Array:
        x = labels.match_columns("x", x, self.columns)
        t = (inputs.read_new_rows("x", x, 1)[:, 0] - self.centre) * self.scale
        return self.evaluate(t, self.coefficients).T


def polynomial(
    x: ArrayLike, y: ArrayLike, degree: int, weights: ArrayLike | None = None, ridge: float = 0.0
) -> Fit:
    """Fit θ₀ + θ₁x + … + θ_d x^d by least squares. `predict` takes values of x.

    `y`, `weights` and `ridge` are as in `least_squares`, and θ₀ is the intercept.
    """
    points, targets = inputs.read_vector("x", x), inputs.to_finite_array("y", y)
    degree = inputs.read_count("degree", degree, minimum=0)
    problem = read_regression(points[:, None], targets, weights, ridge, False, name="x")
    labels.check_row_labels(x=x, y=y, weights=weights)
    if problem.weights is not None:
        # A row with no weight must not widen the interval.
        points = np.where(problem.weights > 0, points, points[problem.weights.argmax()])
    outputs = get_output_index(targets)
    if degree and (ridge or not _has_distinct_values(points, degree + 1)):
        # The penalty and the norm are on θ itself, so these are solved in powers of x.
        high, low = _compute_powers(points, degree)
        problem = replace(problem, X=high[:, 1:], X_low=low[:, 1:], intercept=True)
        solution = solve_accurately(problem)
        theta = solution.theta
        model = _Series(theta[:, outputs], evaluate=np.polynomial.polynomial.polyval)
    else:
        low_end, high_end = points.min() / 2, points.max() / 2
        centre, scale = float(low_end + high_end), float(1 / (high_end - low_end or 1.0))
        basis = chebyshev.chebvander((points - centre) * scale, degree)
        problem = replace(problem, X=basis, ridge=0.0)
        solution, theta = _solve_in_chebyshev(problem, points, centre, scale)
        model = _Series(solution.theta[:, outputs], centre, scale)
    model = replace(model, columns=labels.get_columns(x))
    names = ("intercept", "x", *(f"x^{power}" for power in range(2, degree + 1)))
    return build_direct_fit(problem, solution, theta[:, outputs], model, names[: degree + 1])


def _has_distinct_values(points: Array, min_count: int) -> bool:
    return any(len(np.unique(subset)) >= min_count for subset in (points[: 4 * min_count], points))


def _solve_in_chebyshev(
    problem: Regression, points: Array, centre: float, scale: float
) -> tuple[Solution, Array]:
    """The solution in the well-conditioned basis, and the same polynomial in powers of x."""
    expansion = _Expansion(problem.width, centre, scale)
    solution = cholesky.solve_cholesky(problem)
    if solution is not None:
        theta = expansion.convert_coefficients(solution.theta, 0.0)
        with np.errstate(all="ignore"):
            error = np.abs(expansion.to_floats()) @ (problem.width * np.asarray(solution.error))
            lengths = (abs(centre) + 1 / scale) ** np.arange(problem.width)
            if cholesky.is_accurate(theta, error, lengths, problem.X.size):
                return solution, theta
    high, low = _compute_chebyshev(points, problem.width, centre, scale)
    solution = solve_accurately(replace(problem, X=high, X_low=low))
    return solution, expansion.convert_coefficients(solution.theta, solution.theta_low)


def _compute_powers(points: Array, degree: int) -> double_double.Pair:
    exponent = compute_column_exponents(points)
    columns: list[double_double.Pair] = [(np.ones_like(points), np.zeros_like(points))]
    for _ in range(degree):
        columns.append(
            double_double.multiply_pairs(columns[-1], (np.ldexp(points, -exponent), 0.0))
        )
    with np.errstate(over="ignore"):
        high, low = np.ldexp(np.transpose(columns, (1, 2, 0)), exponent * np.arange(degree + 1))
    if not np.isfinite(high).all():
        raise ValueError(f"x^{degree} is too large for float64; change the units of x")
    return high, low


def _compute_chebyshev(
    points: Array, width: int, centre: float, scale: float
) -> double_double.Pair:
    """Chebyshev polynomials in double-double: rounding them would already lose digits of θ."""
    parts = np.zeros((2, width, len(points)))
    parts[0, 0] = 1.0
    fraction, exponent = np.frexp(scale)
    for rows in split_row_blocks(len(points), 4):
        high, low = np.ldexp(double_double.two_sum(points[rows], -centre), exponent)
        t = double_double.multiply_pairs((high, low), (fraction, 0.0))
        previous, current, twice = (1.0, 0.0), t, (2 * t[0], 2 * t[1])
        for order in range(1, width):
            if order > 1:
                previous, current = (
                    current,
                    double_double.subtract_pairs(
                        double_double.multiply_pairs(twice, current), previous
                    ),
                )
            parts[:, order, rows] = current
    return parts[0].T, parts[1].T


class _Expansion:
    """The Chebyshev polynomials of (x − centre) · scale in powers of x, as exact integers."""

    def __init__(self, width: int, centre: float, scale: float) -> None:
        (c, c_denominator), (s, s_denominator) = centre.as_integer_ratio(), scale.as_integer_ratio()
        constant, slope, denominator_base = -c * s, s * c_denominator, c_denominator * s_denominator
        self.denominator = denominator_base ** (width - 1)
        self.numerators = table = np.zeros((width, width), dtype=object)
        table[0, 0] = self.denominator
        for order in range(1, width):
            times_t = constant * table[:, order - 1]
            times_t[1:] += slope * table[:-1, order - 1]
            times_t //= denominator_base
            table[:, order] = 2 * times_t - table[:, order - 2] if order > 1 else times_t

    def to_floats(self) -> Array:
        return _compute_quotients(self.numerators, self.denominator)

    def convert_coefficients(self, high: Array, low: Array | float) -> Array:
        """Coefficients of powers, rounded once: the sum can cancel any number of digits."""
        parts = np.broadcast_arrays(high, low)
        ratios = [value.as_integer_ratio() for value in np.ravel(parts).tolist()]
        denominator_base = max(denominator for _, denominator in ratios)
        integers = np.array(
            [numerator * (denominator_base // divisor) for numerator, divisor in ratios],
            dtype=object,
        )
        coefficients = integers.reshape(2, *high.shape).sum(axis=0)
        return _compute_quotients(
            self.numerators @ coefficients, self.denominator * denominator_base
        )


def _compute_quotients(numerators: Array, denominator: int) -> Array:
    try:
        return (numerators / denominator).astype(float)
    except OverflowError:
        return np.full(numerators.shape, np.inf)


@dataclass(frozen=True, eq=False)
class DegreeErrors:
    """Mean squared errors by degree, on the rows that were fitted and on rows held out."""

    degrees: Array
    training: Array
    held_out: Array

    @property
    def best(self) -> int:
        """The degree with the least held-out error."""
        return int(self.degrees[np.argmin(self.held_out)])


def error_by_degree(
    x: ArrayLike, y: ArrayLike, degrees: Iterable[int] = range(10), folds: int = 5, seed: int = 0
) -> DegreeErrors:
    """Cross-validate `polynomial`: each of `folds` random parts of the rows is held out in turn."""
    points, targets = inputs.read_points(x, y)
    rows = len(targets)
    sorted_degrees = np.sort(
        [inputs.read_count("degrees", degree, minimum=0) for degree in degrees]
    )
    if len(sorted_degrees) == 0:
        raise ValueError("degrees is empty")
    folds = min(inputs.read_count("folds", folds, minimum=2), rows)
    fold_indices = np.random.default_rng(seed).permutation(rows) % folds
    errors = np.zeros((2, len(sorted_degrees)))
    for fold in track_progress(range(folds), "Cross-validation"):
        is_training = fold_indices != fold
        if not _has_distinct_values(points[is_training], sorted_degrees[-1] + 1):
            raise ValueError(
                f"degrees go up to {sorted_degrees[-1]}, but holding rows out leaves only "
                f"{len(np.unique(points[is_training]))} distinct values of x; lower the degrees"
            )
        for column, degree in enumerate(sorted_degrees):
            fit = polynomial(points[is_training], targets[is_training], degree)
            squares = (fit.predict(points) - targets) ** 2
            errors[:, column] += (
                squares[is_training].sum() / (folds - 1),
                squares[~is_training].sum(),
            )
    # Errors at the level of rounding are ties, which go to the lowest degree.
    errors[errors < rows * (16 * inputs.EPS * np.abs(targets).max()) ** 2] = 0.0
    return DegreeErrors(sorted_degrees, *errors / rows)
