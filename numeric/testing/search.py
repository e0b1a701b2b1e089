"""Generates the problems that test a solver, and shrinks a failing one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from numeric.testing.problems import EDGE_CASES, EPS, ProblemSpec, RegressionProblem
from numeric.testing.strategies import make_spec_factory

__tracebackhide__ = True


@dataclass(frozen=True)
class Search:
    """The limits on the problems that a solver must solve."""

    max_condition: float
    max_scale: float
    max_rows: int
    max_columns: int
    weights: bool
    intercept: bool
    deficient: bool
    examples: int
    seed: int

    def generate_specs(self) -> Iterator[ProblemSpec]:
        """Every extreme once, so that no seed can miss one, and then random mixtures."""
        rng = np.random.default_rng(self.seed)
        for spec in (
            self._generate_deficient_cases() if self.deficient else self._generate_corner_cases()
        ):
            yield self._adapt_spec(spec, rng)
        columns = (1, min(self.max_columns, 8))
        make = make_spec_factory(
            (1, self.max_rows),
            columns,
            (1, self.max_condition),
            columns if self.deficient else None,
            None,
            (1 / self.max_scale, self.max_scale),
            None,
            False,
            self.intercept,
        )
        # The strategies' own choices, without Hypothesis's engine, whose start-up would triple the
        # time of a check and whose draws depend on which modules are loaded.
        for _ in range(self.examples):
            yield self._adapt_spec(
                make(lambda options: options[int(rng.integers(len(options)))]), rng
            )

    def build_problem(self, spec: ProblemSpec) -> RegressionProblem | None:
        """The spec's problem, or None if it exceeds the limits."""
        rank = spec.columns - spec.deficiency
        if rank < 1 or spec.rows < rank + spec.intercept:
            return None
        problem = spec.build_problem()
        if problem.condition > 1.01 * self.max_condition:
            return None
        if problem.rank < problem.theta.size and not _has_plain_rank(problem):
            return None
        return problem

    def _generate_corner_cases(self) -> Iterator[ProblemSpec]:
        max_condition, max_scale = self.max_condition, self.max_scale
        baseline = ProblemSpec(rows=12, columns=3, condition=min(10, max_condition), residual=0.5)
        yield baseline
        for rows, columns in [(1, 1), (2, 1), (2, 2), (3, 2), (5, 5), (9, 1), (30, 4)]:
            yield ProblemSpec(rows, columns, residual=1)
            yield replace(baseline, rows=rows, columns=columns)
        for residual in (0, 1e-4, 1, 100):
            yield replace(baseline, rows=20, columns=6, condition=max_condition, residual=residual)
        for condition in np.geomspace(1, max_condition, 5)[1:]:
            yield replace(baseline, columns=2, condition=float(condition), residual=0)
        for scale in (1 / max_scale, max_scale**-0.25, max_scale**0.25, max_scale):
            yield replace(baseline, x_scale=scale, condition=max_condition)
            yield replace(baseline, y_scale=scale)
        yield replace(baseline, x_scale=max_scale, y_scale=max_scale)
        yield replace(baseline, x_scale=max_scale**-0.5, y_scale=max_scale**-0.5)
        yield replace(baseline, repeats=5)
        yield ProblemSpec(rows=12, columns=2, residual=1, repeats=5)
        yield replace(baseline, residual=0, edge_case="zero solution")
        for edge_case in EDGE_CASES[1:]:
            yield replace(baseline, rows=60, columns=6, edge_case=edge_case)
        for rows, columns in [(64, 12), (self.max_rows, 2), (self.max_rows - 3, self.max_columns)]:
            yield replace(baseline, rows=rows, columns=columns)

    def _generate_deficient_cases(self) -> Iterator[ProblemSpec]:
        shapes = [(1, 2, 1), (2, 2, 1), (3, 2, 1), (2, 4, 2), (4, 3, 1), (6, 4, 2), (5, 12, 7)]
        # Several of each, since those whose rank is in doubt are dropped.
        for rows, columns, deficiency in 2 * [*shapes, (40, 6, 1), (self.max_rows, 3, 1)]:
            combined = ProblemSpec(rows, columns, deficiency, residual=1)
            yield combined
            yield replace(combined, condition=self.max_condition)
            yield replace(combined, x_scale=1 / self.max_scale)
            yield replace(combined, x_scale=self.max_scale, condition=min(10, self.max_condition))

    def _adapt_spec(self, spec: ProblemSpec, rng: np.random.Generator) -> ProblemSpec:
        """The spec with a fresh seed, within the limits and with the features asked for."""
        condition, x_scale = spec.condition, spec.x_scale
        if self.intercept or spec.edge_case == "constant column":
            condition = condition and max(1, min(condition, self.max_condition / 2))
        if self.intercept:  # X counts against the column of ones in the condition number
            headroom = max(1, self.max_condition / 2)
            x_scale = float(np.clip(x_scale, min(1, (condition or headroom) / headroom), headroom))
        rows = max(min(spec.rows + self.intercept, self.max_rows), 1 + self.intercept)
        columns = min(spec.columns, self.max_columns)
        return replace(
            spec,
            rows=rows,
            columns=columns if self.deficient else min(columns, rows - self.intercept),
            condition=condition,
            x_scale=x_scale,
            y_scale=max(spec.y_scale, 1 / (self.max_scale * x_scale)),
            weighted=self.weights and rng.random() < 0.7,
            intercept=self.intercept,
            seed=int(rng.integers(1, 2**32)),
        )


def _has_plain_rank(problem: RegressionProblem) -> bool:
    """Whether LAPACK finds the rank even at a cutoff below the tightest in common use."""
    A, b = problem.whitened
    return all(
        scipy.linalg.lstsq(A, b, cond=EPS / 2, lapack_driver=driver)[2] == problem.rank
        for driver in ("gelsd", "gelsy", "gelss")
    )


def shrink_spec(spec: ProblemSpec, fails: Callable[[ProblemSpec], bool]) -> ProblemSpec:
    """A spec that still fails, and of which no simpler neighbour does."""
    tried = {spec}
    while True:
        for simpler in _generate_simplifications(spec):
            if simpler not in tried:
                tried.add(simpler)
                if fails(simpler):
                    spec = simpler
                    break
        else:
            return spec


def _generate_simplifications(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    """Yield simpler specs, largest reduction first, and small ones with several seeds."""
    for simpler in _generate_reductions(spec):
        if simpler != spec:
            yield simpler
            if simpler.rows * simpler.columns <= 12:
                yield from (replace(simpler, seed=seed) for seed in range(4))
    yield from (replace(spec, seed=seed) for seed in range(min(spec.seed, 4)))


def _generate_reductions(spec: ProblemSpec) -> Iterator[ProblemSpec]:
    yield replace(spec, condition=None)
    yield replace(spec, x_scale=1.0, y_scale=1.0, edge_case="")
    for columns in _list_smaller_counts(spec.columns):
        for deficiency in {min(spec.deficiency, columns - 1), min(spec.deficiency, 1)}:
            yield replace(spec, columns=columns, deficiency=deficiency)
    for rows in _list_smaller_counts(spec.rows):
        yield replace(spec, rows=rows, repeats=min(spec.repeats, max(1, rows // 3)))
    yield replace(spec, rows=spec.rows - 1, columns=spec.columns - 1)
    yield replace(spec, edge_case="")
    yield replace(spec, weighted=False)
    yield replace(spec, residual=0.0)
    yield from (replace(spec, repeats=repeats) for repeats in range(min(spec.repeats, 2)))
    yield from (replace(spec, x_scale=scale) for scale in _list_smaller_magnitudes(spec.x_scale))
    yield from (replace(spec, y_scale=scale) for scale in _list_smaller_magnitudes(spec.y_scale))
    yield from (
        replace(spec, condition=value) for value in _list_smaller_magnitudes(spec.condition or 1)
    )


def _list_smaller_counts(count: int) -> list[int]:
    steps = {count - (count >> halvings) for halvings in range(1, count.bit_length())}
    return sorted(value for value in {1, 2, 3, 4} | steps if value < count)


def _list_smaller_magnitudes(value: float) -> list[float]:
    """Powers of ten between 1 and the value."""
    exponent = np.log10(value)
    count = int(np.ceil(abs(exponent) - 1e-9))
    return [
        float(f"1e{int(np.sign(exponent)) * k}") for k in [0, *_list_smaller_counts(count)] if count
    ]
