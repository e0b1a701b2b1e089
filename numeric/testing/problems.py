"""Least-squares problems built backwards from their solution."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

EPS = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class RegressionProblem:
    """Data whose least-squares solution of minimum norm is `theta`, to rounding error."""

    X: np.ndarray
    y: np.ndarray
    theta: np.ndarray  # the intercept comes first, if there is one
    rank: int  # of `design`
    weights: np.ndarray | None = None
    intercept: bool = False

    @cached_property
    def design(self) -> np.ndarray:
        """X, after a column of ones if there is an intercept."""
        return np.column_stack([np.ones(len(self.X)), self.X]) if self.intercept else self.X

    @cached_property
    def whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """The design and y of the unweighted problem that has the same solution."""
        if self.weights is None:
            return self.design, self.y
        roots = np.sqrt(self.weights)
        return roots[:, None] * self.design, roots * self.y

    @cached_property
    def singular_values(self) -> np.ndarray:
        """Those of the weighted design that are not zero, largest first."""
        return np.linalg.svd(self.whitened[0], compute_uv=False)[: self.rank]

    @property
    def condition(self) -> float:
        return float(self.singular_values[0] / self.singular_values[-1])

    @property
    def residual(self) -> np.ndarray:
        return self.y - self.design @ self.theta

    def tolerance(self, rtol: float) -> float:
        """How far from `theta` a solution may be: `rtol`, or a backward-stable solver's error.

        The second is Wedin's bound, in which the squared condition number meets only the residual.
        """
        size, stable = self._error_scales
        return max(rtol * size, stable)

    @cached_property
    def _error_scales(self) -> tuple[float, float]:
        (A, b), largest, condition = self.whitened, self.singular_values[0], self.condition
        size = compute_norm(self.theta) + compute_norm(b) / largest
        residual_norm = compute_norm(b - A @ self.theta) / largest
        return size, self.backward_error * condition * (size + condition * residual_norm)

    @property
    def backward_error(self) -> float:
        """The relative change in the data that a stable solver's rounding may amount to."""
        return EPS * (50 + 2 * self.X.size**0.5)


@dataclass(frozen=True)
class ProblemSpec:
    """The few choices from which a problem is built. The defaults are the simplest."""

    rows: int = 1
    columns: int = 1
    deficiency: int = 0  # columns minus rank
    condition: float | None = None  # None asks for small integers instead
    residual: float = 0.0  # its norm, over that of the fitted values
    x_scale: float = 1.0
    y_scale: float = 1.0
    repeats: int = 0  # rows that copy another
    weighted: bool = False
    intercept: bool = False
    edge_case: str = ""  # one of EDGE_CASES
    seed: int = 0

    def build_problem(self) -> RegressionProblem:
        rng = np.random.default_rng(self.seed)
        if self.edge_case == "constant column" and not self.intercept and self.columns > 1:
            inner = replace(
                self, columns=self.columns - 1, intercept=True, x_scale=1.0
            ).build_problem()
            X, theta = _apply_scale(inner.design, self.x_scale), inner.theta / self.x_scale
            return RegressionProblem(X, inner.y, theta, inner.rank, inner.weights)
        rank = max(1, min(self.columns - self.deficiency, self.rows - self.intercept))
        distinct = max(self.rows - self.repeats, rank + self.intercept)
        source = np.arange(distinct)
        if distinct < self.rows:
            source = np.sort(np.append(source, rng.integers(distinct, size=self.rows - distinct)))
        weights = self._draw_weights(rng)
        mass = np.bincount(source, weights)  # of each distinct row
        build = self._draw_integer_data if self.condition is None else self._draw_from_spectrum
        X, theta, residual = build(rng, rank, mass)
        y = X @ theta[self.intercept :] + (theta[0] if self.intercept else 0) + residual
        if self.edge_case == "zero target":
            theta, y = _zero_first_target(X, theta, y)
        theta = _apply_scale(theta, self.y_scale)
        theta[self.intercept :] /= self.x_scale
        X = _apply_scale(X[source], self.x_scale)
        return RegressionProblem(
            np.asfortranarray(X) if self.edge_case == "column order" else X,
            _apply_scale(y[source], self.y_scale),
            theta,
            rank + self.intercept,
            weights if self.weighted else None,
            self.intercept,
        )

    def _draw_weights(self, rng: np.random.Generator) -> np.ndarray:
        if not self.weighted:
            return np.ones(self.rows)
        if self.condition is None:
            return rng.choice([1.0, 2.0, 4.0], self.rows)
        return 10 ** rng.uniform(-1, 1, self.rows)

    def _draw_integer_data(
        self, rng: np.random.Generator, rank: int, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Small integers throughout. The last row is chosen to make the residual orthogonal."""
        rows, independent = len(mass), rank + self.intercept
        weighted_residual = np.zeros(rows)  # mass times residual
        while True:
            basis = rng.integers(-3, 4, (rows, rank)).astype(float)
            if self.residual and rows > independent:
                weighted_residual = np.r_[rng.integers(-1, 2, rows - 1), 1.0]
                weighted_residual[0] -= weighted_residual.sum() * self.intercept
                basis[-1] = -weighted_residual[:-1] @ basis[:-1]
            design = np.column_stack([np.ones((rows, int(self.intercept))), basis])
            if np.linalg.matrix_rank(design) == independent:
                break
        mixing = np.hstack([np.eye(rank), rng.integers(-1, 2, (rank, self.columns - rank))])
        theta = self._draw_coefficients(
            rng.choice([1.0, 2.0, 3.0, -1.0, -2.0], independent), mixing
        )
        return basis @ mixing + 0.0, theta, weighted_residual * mass.max() / mass

    def _draw_from_spectrum(
        self, rng: np.random.Generator, rank: int, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """U S V' with chosen singular values. Seed 0 aligns U and V with the axes."""
        rows, independent, roots = len(mass), rank + self.intercept, np.sqrt(mass)
        raw = _draw_directions(rng if self.seed else None, rows, rank + 1)
        if self.edge_case == "outlier":
            raw[rng.integers(rows), -1] = 10 * rows
        if self.edge_case == "zero row" and rows > independent:
            raw[-1, :rank] = 0
        raw = np.column_stack([roots] * self.intercept + [raw])
        frame = _orthonormalize_columns(raw[:, :rows]) / roots[:, None]
        basis = frame[:, self.intercept : independent]
        if self.intercept:  # columns as long as the column of ones, with means that are not zero
            basis = basis * np.sqrt(mass.sum()) + rng.uniform(0.2, 0.5, rank) / np.sqrt(rank)
        mixing = _orthonormalize_columns(
            _draw_directions(rng if self.seed else None, self.columns, rank)
        ).T
        X = basis * (self.condition or 1) ** (np.arange(rank) / -max(rank - 1, 1)) @ mixing
        draws = rng.standard_normal(independent) if self.seed else np.ones(independent)
        theta = self._draw_coefficients(draws, mixing)
        if self.edge_case == "uneven solution" and rank == self.columns:
            theta = np.copysign(rng.permutation(np.geomspace(1, 2e-5, theta.size)), theta)
        if rows == independent:
            return X, theta, np.zeros(rows)
        fitted = X @ theta[self.intercept :] + (theta[0] if self.intercept else 0)
        size = compute_norm(roots * fitted) or 1.0
        return X, theta, self.residual * size * frame[:, independent]

    def _draw_coefficients(self, draws: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        """A solution in the row space, so that it is the one of minimum norm."""
        theta = np.concatenate([draws[: int(self.intercept)], draws[self.intercept :] @ mixing])
        return np.zeros_like(theta) if self.edge_case == "zero solution" else theta


EDGE_CASES = (
    "",
    "column order",
    "constant column",
    "outlier",
    "uneven solution",
    "zero solution",
    "zero target",
    "zero row",
)


def _zero_first_target(X: np.ndarray, theta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """The solution and y, moved along the first row until y starts with an exact zero."""
    shift = -y[0] * X[0] / (X[0] @ X[0] or 1)
    moved = theta + np.append(np.zeros(theta.size - shift.size), shift)
    target = np.append(0.0, y[1:] + X[1:] @ shift)
    # What is left after much has cancelled would be mostly rounding error.
    is_accurate = (
        compute_norm(moved) > compute_norm(theta) / 10
        and compute_norm(target) > compute_norm(y) / 10
    )
    return (
        (moved, target)
        if is_accurate and compute_norm(X[0]) > np.abs(X).max() / 100
        else (theta, y)
    )


def compute_norm(vector: np.ndarray) -> float:
    """The Euclidean norm, at a fraction of the overhead of np.linalg.norm."""
    return math.sqrt(vector @ vector)


def _draw_directions(rng: np.random.Generator | None, rows: int, columns: int) -> np.ndarray:
    if rng is None:
        return np.eye(rows, columns)
    return rng.standard_normal((rows, columns))


def _orthonormalize_columns(matrix: np.ndarray) -> np.ndarray:
    packed, reflectors, *_ = lapack.dgeqrf(matrix)  # np.linalg.qr takes five times as long
    return lapack.dorgqr(packed, reflectors)[0] * np.copysign(1, packed.diagonal()) + 0.0


def draw_random_rotation(rng: np.random.Generator, size: int) -> np.ndarray:
    return _orthonormalize_columns(rng.standard_normal((size, size)))


def _apply_scale(values: np.ndarray, scale: float) -> np.ndarray:
    """Divides by a large power of ten, which is exact, so that 3e-8 prints as it reads."""
    return values * scale if scale >= 1 else values / float(f"{1 / scale:.15g}")
