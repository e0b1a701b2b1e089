"""Property tests for least-squares solvers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from numeric.testing import properties
from numeric.testing.adapters import EstimatorAdapter, SolverAdapter, Violation, make_adapter
from numeric.testing.problems import ProblemSpec, RegressionProblem
from numeric.testing.properties import Property, Trial
from numeric.testing.search import Search, shrink_spec
from numeric.testing.verdicts import CheckFailed, Inconclusive

__tracebackhide__ = True

MINIMUM_NORM = "minimum norm"


def check_solver(
    solver: Any,
    rtol: float = 1e-6,
    max_condition: float = 1e3,
    rank_deficient: bool = False,
    **options: Any,
) -> None:
    """Check `solver(X, y) -> theta`, or a scikit-learn estimator, on generated problems.

    The error in theta may be `rtol` of its norm, or that of a backward-stable solver if larger.
    Any right float64 solver meets this up to the default `max_condition`; from about 1e6, only
    stable ones do. `rank_deficient` asks for the solution of minimum norm. Further options:

    weights: also call `solver(X, y, weights)`.
    intercept: theta starts with an intercept. An estimator is asked whether it fits one.
    max_scale, max_rows, max_columns: limits on the data; scales run from 1/max_scale to max_scale.
    examples, seed: how many random problems follow the fixed extremes, and which.

    Raises CheckFailed, naming the property and giving the smallest counterexample as code.
    """
    suite = _build_suite(solver, rtol, max_condition, rank_deficient, **options)
    suite.run_properties(*suite.properties)


def solver_properties(solver: Any, *args: Any, **options: Any) -> dict[str, Callable[[], None]]:
    """The properties of `check_solver`, with the same arguments, as separate tests by name."""
    suite = _build_suite(solver, *args, **options)
    return {name: partial(suite.run_properties, name) for name in suite.properties}


def check_solver_on(solver: Any, problem: RegressionProblem, rtol: float = 1e-6) -> None:
    """Check every property that applies to one problem, such as one drawn by Hypothesis."""
    weighted = problem.weights is not None
    suite = _build_suite(
        solver, rtol, rank_deficient=True, weights=weighted, intercept=problem.intercept
    )
    full_rank = problem.rank == problem.theta.size
    trial = Trial(suite.adapter, problem, rtol, max(problem.condition, suite.search.max_condition))
    for name in suite.properties if full_rank else [MINIMUM_NORM]:
        if violation := suite.find_violation(name, trial):
            suite.raise_failure(name, trial, violation, "The counterexample")


@dataclass(frozen=True)
class Suite:
    adapter: SolverAdapter
    properties: dict[str, Property]
    search: Search
    rtol: float

    def run_properties(self, *names: str) -> None:
        """Try the named properties, those of full rank together on each problem."""
        if full_rank := [name for name in names if name != MINIMUM_NORM]:
            self._search_problems(self.search, full_rank)
        if MINIMUM_NORM in names:
            self._search_problems(replace(self.search, deficient=True), [MINIMUM_NORM])

    def _search_problems(self, search: Search, names: list[str]) -> None:
        tried = False
        for spec in search.generate_specs():
            if trial := self._make_trial(spec):
                tried = True
                for name in names:
                    if violation := self.find_violation(name, trial):
                        self._report_violation(name, spec, trial, violation)
        if not tried:
            raise Inconclusive("No problem fits these limits. Raise max_condition or max_rows.")

    def _make_trial(self, spec: ProblemSpec) -> Trial | None:
        problem = self.search.build_problem(spec)
        if problem is None:
            return None
        return Trial(self.adapter, problem, self.rtol, self.search.max_condition)

    def find_violation(self, name: str, trial: Trial) -> Violation | None:
        try:
            self.properties[name](trial)
        except Violation as violation:
            return violation
        return None

    def _report_violation(
        self, name: str, spec: ProblemSpec, trial: Trial, violation: Violation
    ) -> None:
        # The evidence is kept as it is found, since a flaky solver may not fail twice.
        evidence = {spec: (trial, violation)}

        def is_failing(simpler: ProblemSpec) -> bool:
            trial = self._make_trial(simpler)
            if trial and (violation := self.find_violation(name, trial)):
                evidence[simpler] = trial, violation
            return simpler in evidence

        self.raise_failure(
            name, *evidence[shrink_spec(spec, is_failing)], "The smallest counterexample found"
        )

    def raise_failure(
        self, name: str, trial: Trial, violation: Violation, heading: str
    ) -> NoReturn:
        rows, columns = trial.problem.X.shape
        first, *others = map(self.adapter.format_call, violation.problems or [trial.problem])
        code = "\n\n".join("\n".join(lines) for lines in [first, *(call[1:] for call in others)])
        failure = CheckFailed(
            f'The solver fails the property "{name}".\n{violation}\n'
            f"{heading} is {rows} x {columns}, "
            f"with condition number {trial.problem.condition:.3g}:\n\n{code}"
        )
        cause = violation.__cause__
        raise failure.with_traceback(cause.__traceback__ if cause else None) from cause


def _build_suite(
    solver: Any,
    rtol: float = 1e-6,
    max_condition: float = 1e3,
    rank_deficient: bool = False,
    *,
    weights: bool = False,
    intercept: bool | None = None,
    max_scale: float = 1e16,
    max_rows: int = 400,
    max_columns: int = 32,
    examples: int = 15,
    seed: int = 0,
) -> Suite:
    for name, value, low, high in [
        ("rtol", rtol, 0, 0.5),
        ("max_condition", max_condition, 1, 1e15),
        ("max_scale", max_scale, 1, 1e50),
        ("max_rows", max_rows, 4, 1e7),
        ("max_columns", max_columns, 1, 1e4),
        ("examples", examples, 0, 1e7),
    ]:
        if not low <= value <= high:
            raise ValueError(f"{name} must be between {low:g} and {high:g}, but it is {value!r}")
    adapter = make_adapter(solver, weights, intercept)
    chosen = dict(properties.ALWAYS)
    if isinstance(adapter, EstimatorAdapter):
        chosen |= properties.FOR_ESTIMATORS
    if adapter.intercept:
        chosen["intercept"] = properties.check_shift
    if weights:
        chosen["weights"] = properties.check_weighting
    if rank_deficient:
        chosen[MINIMUM_NORM] = properties.check_minimum_norm
    limits = (max_condition, max_scale, max_rows, max_columns)
    search = Search(*limits, weights, adapter.intercept, False, examples, seed)
    return Suite(adapter, chosen, search, rtol)
