"""What every least-squares solver must do. Each property raises Violation where it does not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from numeric.testing.adapters import EstimatorAdapter, SolverAdapter, Violation
from numeric.testing.problems import RegressionProblem, compute_norm, draw_random_rotation
from numeric.testing.verdicts import format_brief

__tracebackhide__ = True


@dataclass
class Trial:
    """One solver on one problem."""

    adapter: SolverAdapter
    problem: RegressionProblem
    rtol: float
    max_condition: float

    @cached_property
    def theta(self) -> np.ndarray:
        return self.adapter.solve_problem(self.problem)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.problem.X.shape)

    def expect_solution(self, theta: np.ndarray, claim: str = "The solution is") -> None:
        expected = self.problem.theta
        distance, allowed = compute_norm(theta - expected), self.problem.tolerance(self.rtol)
        if not distance <= allowed:
            raise Violation(
                f"{claim} {format_brief(expected)}, but it returned {format_brief(theta)}: "
                f"off by {distance:.2g}, where {allowed:.2g} is allowed."
            )

    def expect_equivariance(
        self,
        change: str,
        effect: Callable[[np.ndarray], np.ndarray] = lambda theta: theta,
        gain: float = 1.0,
        orthogonal: bool = False,
        **data: np.ndarray | None,
    ) -> None:
        """Changing the data must have `effect` on the answer, magnifying errors by `gain`.

        An `orthogonal` change keeps the singular values, and with them the tolerance.
        """
        changed = replace(self.problem, theta=effect(self.problem.theta), **data)  # type: ignore[arg-type]
        alike = self.problem if orthogonal else changed
        if alike.condition > 1.01 * self.max_condition:
            return
        expected, theta = effect(self.theta), self.adapter.solve_problem(changed)
        allowed = gain * self.problem.tolerance(self.rtol) + alike.tolerance(self.rtol)
        if not compute_norm(theta - expected) <= allowed:
            raise Violation(
                f"It returned {format_brief(self.theta)}. After {change} it should return "
                f"{format_brief(expected)}, but it returned {format_brief(theta)}.",
                self.problem,
                changed,
            )

    def make_coefficient_transform(self, matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Multiplication of the coefficients by a matrix, which leaves an intercept alone."""
        if not self.problem.intercept:
            return matrix.dot
        return lambda theta: np.append(theta[0], matrix @ theta[1:])


def check_known_solution(trial: Trial) -> None:
    trial.expect_solution(trial.theta)


def check_orthogonal_residuals(trial: Trial) -> None:
    problem = trial.problem
    (A, b), largest = problem.whitened, problem.singular_values[0]
    overlap = compute_norm(A.T @ (b - A @ trial.theta))
    size = largest * (largest * compute_norm(problem.theta) + compute_norm(b))
    allowed = max(trial.rtol, problem.backward_error * (1 + problem.condition / 100)) * size
    if not overlap <= allowed:
        raise Violation(
            f"It returned {format_brief(trial.theta)}, whose residual is not orthogonal to the "
            f"columns: their products have norm {overlap:.2g}, where {allowed:.2g} is allowed."
        )


def check_inputs_unchanged(trial: Trial) -> None:
    inputs = trial.adapter.copy_inputs(trial.problem)
    trial.adapter.solve_in_place(trial.problem, inputs)
    for name, before in trial.adapter.copy_inputs(trial.problem).items():
        if not np.array_equal(inputs[name], before):
            raise Violation(f"It changed the caller's {name} to {format_brief(inputs[name])}.")


def check_permutation(trial: Trial) -> None:
    problem, rng = trial.problem, trial.rng
    rows, columns = (_draw_derangement(rng, size) for size in problem.X.shape)
    trial.expect_equivariance(
        "reordering the rows and the columns",
        trial.make_coefficient_transform(np.eye(columns.size)[columns]),
        orthogonal=True,
        X=problem.X[rows].take(columns, axis=1),
        y=problem.y[rows],
        weights=None if problem.weights is None else problem.weights[rows],
    )


def check_scaling(trial: Trial) -> None:
    problem = trial.problem
    trial.expect_equivariance("multiplying y by -3", lambda theta: -3 * theta, 3, y=-3 * problem.y)
    factors = np.array([2.0, -1.0, 0.5])[np.arange(problem.X.shape[1]) % 3]
    trial.expect_equivariance(
        "multiplying the columns by 2, -1 and 0.5 in turn",
        trial.make_coefficient_transform(np.diag(1 / factors)),
        2,
        X=problem.X * factors,
    )


def check_rotation(trial: Trial) -> None:
    problem, rng = trial.problem, trial.rng
    rotation = draw_random_rotation(rng, problem.X.shape[1])
    effect = trial.make_coefficient_transform(rotation.T)
    trial.expect_equivariance(
        "rotating the features", effect, orthogonal=True, X=problem.X @ rotation
    )
    if problem.weights is None and len(problem.y) > 1:
        # A reflection costs O(mn), and with a centred normal it keeps a column of ones.
        normal = rng.standard_normal(len(problem.y))
        normal -= normal.mean() * problem.intercept
        normal *= np.sqrt(2) / compute_norm(normal)
        X, y = (data - np.multiply.outer(normal, normal @ data) for data in (problem.X, problem.y))
        trial.expect_equivariance(
            "mixing the rows by an orthogonal matrix", orthogonal=True, X=X, y=y
        )


def check_minimum_norm(trial: Trial) -> None:
    rank, columns = trial.problem.rank, trial.problem.theta.size
    trial.expect_solution(
        trial.theta, f"With rank {rank} and {columns} coefficients, the shortest solution is"
    )


def check_weighting(trial: Trial) -> None:
    problem = trial.problem
    X, y = problem.X, problem.y
    weights = np.ones(len(y)) if problem.weights is None else problem.weights
    for factor in (2.0**-30, 2.0**30):
        trial.expect_equivariance(
            f"multiplying the weights by {factor:g}", weights=factor * weights
        )
    longer = np.vstack([X, X[:1]])
    trial.expect_equivariance(
        "splitting the first row into two of half its weight",
        X=longer,
        y=np.r_[y, y[0]],
        weights=np.r_[weights[0] / 2, weights[1:], weights[0] / 2],
    )
    outlier = y[0] + 10 * np.abs(y).max()
    trial.expect_equivariance(
        "adding a row of weight zero", X=longer, y=np.r_[y, outlier], weights=np.r_[weights, 0]
    )


def check_shift(trial: Trial) -> None:
    problem = trial.problem
    first = np.eye(problem.theta.size)[0]
    offset = 4 * np.abs(problem.y).max()
    trial.expect_equivariance(
        f"adding {offset:g} to y", lambda theta: theta + offset * first, y=problem.y + offset
    )
    shift = 2 * np.abs(problem.X).max()
    trial.expect_equivariance(
        f"adding {shift:g} to X",
        lambda theta: theta - shift * theta[1:].sum() * first,
        1 + shift * np.sqrt(first.size),
        X=problem.X + shift,
    )


def check_predictions(trial: Trial) -> None:
    adapter, problem = trial.adapter, trial.problem
    assert isinstance(adapter, EstimatorAdapter)
    queries = replace(problem, X=np.vstack([problem.X[:2], -3 * problem.X[-1:]]))
    values = adapter.call_guarded(
        problem, lambda: adapter.fit_copy(problem).predict(queries.X.copy())
    )
    expected = queries.design @ problem.theta
    allowed = compute_norm(queries.design.ravel()) * problem.tolerance(trial.rtol)
    if np.shape(values) != expected.shape or not compute_norm(values - expected) <= allowed:
        raise Violation(
            f"At {format_brief(queries.X)} it should predict {format_brief(expected)}, "
            f"not {format_brief(values)}."
        )


def check_refit(trial: Trial) -> None:
    adapter, problem = trial.adapter, trial.problem
    assert isinstance(adapter, EstimatorAdapter)
    earlier = replace(problem, X=2 * problem.X[::-1], y=-problem.y)
    theta = adapter.call_guarded(
        problem, lambda: adapter.get_coefficients(adapter.fit_copy(earlier, problem), problem.X)
    )
    trial.expect_solution(theta, "After an earlier fit to 2*X[::-1] and -y, the solution is still")


def _draw_derangement(rng: np.random.Generator, size: int) -> np.ndarray:
    """A permutation that moves every index, so that even two rows are swapped."""
    order = rng.permutation(size)
    return order[np.argsort(order) - 1]


Property = Callable[[Trial], None]

ALWAYS: dict[str, Property] = {
    "known solution": check_known_solution,
    "orthogonal residuals": check_orthogonal_residuals,
    "inputs unchanged": check_inputs_unchanged,
    "permuting": check_permutation,
    "scaling": check_scaling,
    "rotating": check_rotation,
}
FOR_ESTIMATORS: dict[str, Property] = {"predictions": check_predictions, "refitting": check_refit}
