"""Checks that a solution is feasible, and that a local search finds no better feasible point."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from derive.check.arithmetic import to_decimals
from derive.check.comparison import compare_expressions
from derive.check.curvature import is_at_most, make_evidence, run_until_one_passes
from derive.check.evaluator import PerturbedEvaluator, UndefinedValueError
from derive.check.evidence import Evidence
from derive.check.facts import satisfies_facts
from derive.check.point import Point, use_working_precision
from derive.check.solutions import SolutionChecker
from derive.expr import CheckError, Dimension, Expr, Neg, Objective, Relation, make_difference

_FEASIBILITY_TOLERANCE = 1e-11
_LOSS_TOLERANCE = 1e-6
_MAX_ITERATIONS = 30
_STEP = Decimal("1e-30")


class ConstrainedChecker(SolutionChecker):
    """`solution` may give values to multipliers too, which are data symbols of the objective."""

    def _fix_sizes(self, lengths: dict[Dimension, int]) -> dict[Dimension, int]:
        """Make the unknowns outnumber the equations, where several multipliers are solved for."""
        variable, *others = self.objective.variables
        counts = [lengths.get(each.shape.rows, 1) for each in self.solution if each is not variable]
        if others or len(counts) < 2 or not isinstance(size := variable.shape.rows, str):
            return super()._fix_sizes(lengths)
        if any(each.shape.rows == size for each in self.solution if each is not variable):
            return {}
        return {size: sum(counts) + 1} if lengths[size] <= sum(counts) else {}

    def check_relation(self, relation: Expr) -> Evidence:
        """Check that an equation or an inequality is true at the solution."""
        assert isinstance(relation, Relation)
        left, right = (side.replace(self.solution) for side in relation.args)

        def is_satisfied(point: Point) -> bool:
            if relation.sign == "=":
                return compare_expressions(point, left, right).equal
            return is_at_most(point, *((left, right) if relation.sign == "<=" else (right, left)))

        def check_points(points: list[Point]) -> Evidence:
            if not all(map(is_satisfied, points)):
                raise CheckError(f"{relation} is false at the solution.")
            return make_evidence("substituting the solution", points)

        return run_until_one_passes(check_points, self._generate_samples())

    def check_constrained_optimality(self, objective: Objective) -> Evidence:
        """Check feasibility, and compare with the feasible points that a local search visits."""
        for relation in objective.constraints:
            self.check_relation(relation)
        return run_until_one_passes(
            partial(self._compare_searches, objective), self._generate_samples()
        )

    def _compare_searches(self, objective: Objective, points: list[Point]) -> Evidence:
        for point in points:
            search, solved = _Search(objective, point), self._move_to_solution(point)
            optimum, sample = search.flatten_variables(solved), search.flatten_variables(point)
            best = search.evaluate_functions(optimum)[0][0, 0]
            for start in (sample, optimum + (sample - optimum) / 100):
                search.minimize_from(start)
            if min(search.feasible_losses, default=best) < best - _LOSS_TOLERANCE * max(
                1, abs(best)
            ):
                raise CheckError("Another feasible point is better than the solution.")
        return make_evidence("a search of the feasible set", points)


class _Search:
    """SLSQP on the checker's values. It records the loss at each feasible point that it visits."""

    def __init__(self, objective: Objective, point: Point) -> None:
        self.objective, self.point = objective, point
        loss = objective.formula if objective.sense == "minimize" else Neg(objective.formula)
        margins = [make_difference(each.right, each.left) for each in objective.constraints]
        self.functions = [loss, *margins]
        self.feasible_losses: list[float] = []
        self._cache: dict[bytes, list[Any]] = {}

    def flatten_variables(self, point: Point) -> Any:
        parts = [point.get_entries(variable).ravel() for variable in self.objective.variables]
        return np.concatenate(parts).astype(float)

    def evaluate_functions(self, vector: Any) -> list[Any]:
        """Return an array for each function; its rows are the value and the partial derivatives."""
        key = vector.tobytes()
        if key not in self._cache:
            self._cache[key] = self._compute_functions(vector)
        return self._cache[key]

    def _compute_functions(self, vector: Any) -> list[Any]:
        count, values, results = len(vector) + 1, {}, []
        with use_working_precision():
            steps = np.eye(count, len(vector), -1, dtype=int).astype(object) * _STEP
            stack = to_decimals(vector.astype(object)) + steps
            for variable in self.objective.variables:
                rows, columns = self.point.sizes.resolve_shape(variable.shape)
                entries, stack = np.split(stack, [rows * columns], axis=1)
                entries = entries.reshape(count, rows, columns)
                is_symmetric = variable.is_symmetric
                values[variable] = (
                    (entries + entries.swapaxes(1, 2)) / 2 if is_symmetric else entries
                )
            evaluator = PerturbedEvaluator(self.point.get_evaluator(), values)
            for function in self.functions:
                array = evaluator.evaluate_node(function)
                array = np.broadcast_to(array, (count, *array.shape[-2:])).reshape(count, -1)
                results.append(np.vstack([array[:1], (array[1:] - array[0]) / _STEP]).astype(float))
            is_declared = all(satisfies_facts(v, entries[0]) for v, entries in values.items())
        if is_declared and self._is_feasible([each[0] for each in results[1:]]):
            self.feasible_losses.append(results[0][0, 0])
        return results

    def _is_feasible(self, margins: Sequence[Any]) -> bool:
        return all(
            (abs(margin) if relation.sign == "=" else -margin).max() <= _FEASIBILITY_TOLERANCE
            for relation, margin in zip(self.objective.constraints, margins, strict=True)
        )

    def minimize_from(self, start: Any) -> None:
        from scipy.optimize import minimize

        try:
            initial = self.evaluate_functions(start)
        except UndefinedValueError:
            return

        def evaluate_function(index: int, is_derivative: bool, vector: Any) -> Any:
            array = initial[index] if index or is_derivative else initial[0] + 1e6
            # Outside the domain the loss is large, so that the line search backtracks.
            with suppress(UndefinedValueError):
                if np.isfinite(vector).all():
                    array = self.evaluate_functions(vector)[index]
            result = array[1:].T if is_derivative else array[0]
            return np.ascontiguousarray(result) if index else result[0].copy()

        constraints: Any = [
            {
                "type": "eq" if relation.sign == "=" else "ineq",
                "fun": partial(evaluate_function, index, False),
                "jac": partial(evaluate_function, index, True),
            }
            for index, relation in enumerate(self.objective.constraints, 1)
        ]
        minimize(
            partial(evaluate_function, 0, False),
            start,
            jac=partial(evaluate_function, 0, True),
            method="SLSQP",
            constraints=constraints,
            options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-13},
        )
