"""Reference values independent of the solvers: certified values and high-precision arithmetic."""

import json
from dataclasses import dataclass

import mpmath
import numpy as np

import numeric


def digits(actual, expected):
    """The correct digits of the worst coefficient, at most 15."""
    error = np.max(np.abs(np.asarray(actual) / expected - 1))
    return max(0.0, -np.log10(max(error, 1e-15)))


@dataclass
class NistSet:
    name: str
    X: np.ndarray
    y: np.ndarray
    degree: int
    intercept: bool
    certified: np.ndarray

    @property
    def design(self):
        powers = self.X ** np.arange(1, self.degree + 1) if self.degree > 1 else self.X
        return np.column_stack([np.ones(len(powers)), powers]) if self.intercept else powers

    def fit(self):
        if self.degree > 1:
            return numeric.polynomial(self.X, self.y, self.degree)
        return numeric.least_squares(self.X, self.y, intercept=self.intercept)


def nist_sets(shared):
    directory = shared / "data" / "nist-linear"
    for name, metadata in json.loads((directory / "certified.json").read_text()).items():
        table = np.loadtxt(directory / f"{name}.csv", delimiter=",", skiprows=1)
        certified = np.array(metadata["coefficients"], dtype=float)
        degree = metadata.get("degree") or 1
        yield NistSet(name, table[:, 1:], table[:, 0], degree, metadata["intercept"], certified)


def to_mpmath(array):
    return np.vectorize(mpmath.mpf, otypes=[object])(array)


def solve_precisely(A, y, weights, penalties):
    """The normal equations of an array of mpmath numbers, at the current precision."""
    weighted = A.T * weights
    gram = weighted @ A + np.diag(penalties)
    return np.array(list(mpmath.lu_solve(gram.tolist(), (weighted @ y).tolist())))


@mpmath.workdps(300)
def exact_least_squares(X, y, weights=None, ridge=0.0, intercept=False):
    """A vanishing ridge picks the solution of least norm."""
    A = to_mpmath(np.column_stack([np.ones(len(X)), X]) if intercept else X)
    penalties = [0] * intercept + [mpmath.mpf(ridge or "1e-110")] * X.shape[1]
    weights = 1 if weights is None else to_mpmath(weights)
    return solve_precisely(A, to_mpmath(y), weights, penalties).astype(float)


@mpmath.workdps(400)
def exact_polynomial(x, y, degree, weights=None, ridge=0.0):
    powers = to_mpmath(x)[:, None] ** np.arange(1, degree + 1).astype(object)
    return exact_least_squares(powers, y, weights, ridge, intercept=True)


def exact_local(X, y, query, tau):
    squares = ((X - query) ** 2).sum(axis=1) / (2 * tau**2)
    with mpmath.workdps(60 + int(np.ptp(np.sort(squares)[:35]))):
        offsets = to_mpmath(X) - to_mpmath(query)
        weights = [mpmath.exp(-(row @ row) / (2 * mpmath.mpf(tau) ** 2)) for row in offsets]
        A = np.column_stack([to_mpmath(np.ones(len(X))), offsets])
        return float(
            solve_precisely(A, to_mpmath(y), np.array(weights) / max(weights), [0] * A.shape[1])[0]
        )


def conditioned(rng, rows, columns, condition):
    """A matrix with this condition number, and a unit vector for residuals outside its range."""
    rank = min(rows, columns)
    left = np.linalg.qr(rng.standard_normal((rows, min(rank + 1, rows))))[0]
    expected = np.linalg.qr(rng.standard_normal((columns, rank)))[0]
    return left[:, :rank] * np.geomspace(1, 1 / condition, rank) @ expected.T, left[:, -1]
