"""One way to call a least-squares solver, be it a function or a scikit-learn estimator."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from numeric.testing.arrays import to_array
from numeric.testing.problems import RegressionProblem
from numeric.testing.verdicts import format_assignments

__tracebackhide__ = True

WEIGHT_NAMES = ("weights", "sample_weight", "weight", "w")


class Violation(Exception):
    """A property does not hold. `problems` are the calls that show it, if not the one given."""

    def __init__(self, message: str, *problems: RegressionProblem) -> None:
        super().__init__(message)
        self.problems = problems


class SolverAdapter:
    """A solver that is a function of X and y."""

    def __init__(self, solver: Any, weights: bool, intercept: bool | None) -> None:
        self.solver = solver
        self.intercept = bool(intercept)
        parameters = _get_parameters(self._get_entry_point())
        self._options = {"intercept": True} if intercept and "intercept" in parameters else {}
        self._weight_name, self._needs_weights = (
            self._find_weights(parameters) if weights else (None, False)
        )

    def solve_problem(self, problem: RegressionProblem) -> np.ndarray:
        """The solver's answer on copies of the data."""
        return self.solve_in_place(problem, self.copy_inputs(problem))

    def copy_inputs(self, problem: RegressionProblem) -> dict[str, np.ndarray]:
        inputs = {"X": problem.X.copy(order="K"), "y": problem.y.copy()}
        if problem.weights is not None:
            inputs["weights"] = problem.weights.copy()
        elif self._needs_weights:
            inputs["weights"] = np.ones(len(problem.y))
        return inputs

    def solve_in_place(
        self, problem: RegressionProblem, inputs: dict[str, np.ndarray]
    ) -> np.ndarray:
        result = self.call_guarded(problem, lambda: self._compute_answer(inputs))
        theta = to_array(result)
        if theta.dtype.kind not in "iuf":
            raise Violation(f"It returned {result!r:.80}, which is not real numbers.", problem)
        if theta.shape != problem.theta.shape:
            order = ", the intercept first" if problem.intercept else ""
            extra = not problem.intercept and theta.shape == (problem.theta.size + 1,)
            hint = " If the first entry is an intercept, pass intercept=True." if extra else ""
            shapes = f"{theta.shape}, where {problem.theta.shape} was expected{order}"
            raise Violation(f"It returned shape {shapes}.{hint}", problem)
        return theta.astype(float)

    @staticmethod
    def call_guarded(problem: RegressionProblem, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except (Exception, SystemExit) as error:
            raise Violation(f"It raised {type(error).__name__}: {error}", problem) from error

    def format_call(self, problem: RegressionProblem) -> list[str]:
        """Python that repeats the call."""
        inputs = self.copy_inputs(problem)
        arguments = ["X", "y"]
        if "weights" in inputs:
            arguments.append(f"{self._weight_name}=weights" if self._weight_name else "weights")
        arguments += [f"{name}={value}" for name, value in self._options.items()]
        values = format_assignments({**inputs, "expected": problem.theta})
        return [*values, self._format_invocation(", ".join(arguments))]

    def _format_invocation(self, arguments: str) -> str:
        name = getattr(self.solver, "__name__", "")
        return f"theta = {name if name.isidentifier() else 'solver'}({arguments})"

    def _get_entry_point(self) -> Any:
        return self.solver

    def _call_solver(self, function: Callable[..., Any], inputs: dict[str, np.ndarray]) -> Any:
        if "weights" in inputs and self._weight_name:
            named = {self._weight_name: inputs["weights"], **self._options}
            return function(inputs["X"], inputs["y"], **named)
        return function(*inputs.values(), **self._options)

    def _compute_answer(self, inputs: dict[str, np.ndarray]) -> Any:
        result = self._call_solver(self.solver, inputs)
        if isinstance(result, tuple) and result and np.ndim(result[0]) > 0:  # as from lstsq
            return result[0]
        return unwrap_solution(result)

    def _find_weights(self, parameters: Mapping[str, inspect.Parameter]) -> tuple[str | None, bool]:
        """Return the weights' keyword (None if positional), and whether they are required."""
        listed = list(parameters.values())
        named = [parameters[name] for name in WEIGHT_NAMES if name in parameters]
        if parameters and len(listed) < 3 and not any(p.kind == p.VAR_POSITIONAL for p in listed):
            raise ValueError("weights=True needs a solver that takes weights after X and y")
        if not named and len(listed) < 3:
            return None, True
        chosen = (named or listed[2:])[0]
        if chosen.kind == chosen.VAR_KEYWORD:
            return ("sample_weight" if isinstance(self, EstimatorAdapter) else "weights"), False
        by_name = chosen.kind in (chosen.POSITIONAL_OR_KEYWORD, chosen.KEYWORD_ONLY)
        return (chosen.name if by_name else None), chosen.default is chosen.empty


class EstimatorAdapter(SolverAdapter):
    """A solver with `fit` and `predict`. Each problem gets a fresh copy of it."""

    def __init__(self, solver: Any, weights: bool, intercept: bool | None) -> None:
        super().__init__(solver() if inspect.isclass(solver) else solver, weights, intercept)
        self.intercept = self._fits_intercept() if intercept is None else intercept

    def fit_copy(self, *problems: RegressionProblem) -> Any:
        """One copy of the estimator, fitted to each of the problems in turn."""
        estimator = copy.deepcopy(self.solver)
        for problem in problems:
            self._call_solver(estimator.fit, self.copy_inputs(problem))
        return estimator

    def get_coefficients(self, estimator: Any, X: np.ndarray) -> np.ndarray:
        """Those that it publishes, or else those that its predictions imply."""
        if hasattr(estimator, "coef_"):
            offset, slopes = getattr(estimator, "intercept_", 0.0), estimator.coef_
        else:
            step = np.abs(X).max() or 1.0
            values = estimator.predict(step * np.eye(X.shape[1] + 1, X.shape[1], k=-1))
            offset, slopes = values[0], (values[1:] - values[0]) / step
        return np.r_[np.ravel(offset), slopes] if self.intercept else slopes

    def _get_entry_point(self) -> Any:
        return self.solver.fit

    def _compute_answer(self, inputs: dict[str, np.ndarray]) -> Any:
        estimator = copy.deepcopy(self.solver)
        self._call_solver(estimator.fit, inputs)
        return self.get_coefficients(estimator, inputs["X"])

    def _format_invocation(self, arguments: str) -> str:
        return f"estimator.fit({arguments})"

    def _fits_intercept(self) -> bool:
        if hasattr(self.solver, "fit_intercept"):
            return bool(self.solver.fit_intercept)
        X, y = np.array([[1.0], [2.0], [4.0]]), np.array([11.0, 12.0, 14.0])
        line = RegressionProblem(X, y, np.array([10.0, 1.0]), rank=2, intercept=True)
        estimator = self.fit_copy(line)
        return bool(np.abs(estimator.predict(np.zeros((1, 1)))).max() > 1e-6)


def make_adapter(solver: Any, weights: bool, intercept: bool | None) -> SolverAdapter:
    if hasattr(solver, "fit"):
        return EstimatorAdapter(solver, weights, intercept)
    if not callable(solver):
        raise ValueError(f"The solver must be a function or an estimator, but it is {solver!r:.80}")
    return SolverAdapter(solver, weights, intercept)


def unwrap_solution(result: Any) -> Any:
    """The solution inside a result object: ours, SciPy's or that of statsmodels."""
    for name in ("theta", "x", "params"):
        if hasattr(result, name):
            return getattr(result, name)
    return result


def _get_parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # compiled functions need not have a signature
        return {}
