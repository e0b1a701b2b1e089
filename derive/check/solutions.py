"""Checks of the equations that lead to a solution, and of its optimality."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

from derive.check.checker import Checker
from derive.check.comparison import compare_expressions
from derive.check.curvature import is_at_most, make_evidence, run_until_one_passes
from derive.check.evaluator import UndefinedValueError
from derive.check.evidence import Evidence
from derive.check.hessian import check_hessian
from derive.check.point import DIGITS, Point
from derive.check.sampler import EmptyDomainError, Sampler
from derive.check.sizes import SizeMode, choose_lengths, is_large_literal
from derive.expr import (
    Add,
    CheckError,
    Dimension,
    Expr,
    Mul,
    Number,
    Objective,
    Relation,
    Symbol,
    make_zeros,
)

# The sampler's odd points have extra rows, so that a fit leaves a residual.
_POINT_INDICES = (1, 3)
_INTERPOLATION_WEIGHTS = (Fraction(1), Fraction(1, 10), Fraction(1, 1000))


class SolutionChecker:
    """Raises `EmptyDomainError` if the solution and `extra_domain` are defined for no data."""

    def __init__(
        self,
        objective: Objective,
        solution: Mapping[Symbol, Expr],
        extra_domain: Iterable[Expr] = (),
    ) -> None:
        self.objective, self.solution = objective, solution
        domain = [objective.formula, *solution.values()]
        domain += [expr.replace(solution) for expr in (objective.formula, *extra_domain)]
        symbols, self._domain = objective.scope.symbols, domain
        given = self._fix_sizes(choose_lengths(symbols, domain, 1))
        has_large_size = any(is_large_literal(size) for symbol in symbols for size in symbol.axes)
        # Weighted stand-ins come first: they alone give a sum its true number of terms.
        size_modes = [SizeMode.WEIGHTED, SizeMode.PLAIN] if has_large_size else [SizeMode.PLAIN]
        self._samplers = [
            Sampler(symbols, objective.variables, domain, given, mode) for mode in size_modes
        ]
        _draw_points(self._samplers[0])

    def _fix_sizes(self, lengths: dict[Dimension, int]) -> dict[Dimension, int]:
        return _make_overdetermined_sizes(lengths, self.objective.variables)

    def _generate_samples(self) -> Iterator[list[Point]]:
        for sampler in self._samplers:
            with suppress(EmptyDomainError):
                yield _draw_points(sampler)

    def check_equation(self, equation: Expr) -> Evidence:
        """Check that `equation` is true at the solution, and is not an identity."""
        return run_until_one_passes(
            partial(self._check_equation, equation), self._generate_samples()
        )

    def _check_equation(self, equation: Expr, points: list[Point]) -> Evidence:
        assert isinstance(equation, Relation)
        sides = equation.left, equation.right
        solved = [side.replace(self.solution) for side in sides]
        errors = [_compute_relative_error(point, *solved) for point in points]
        if None in errors:
            raise CheckError(f"{equation} is false at the solution.")
        if all(_are_sides_equal(point, *sides) for point in points):
            raise CheckError(
                f"{equation} is true away from the solution too, so it does not determine it."
            )
        return make_evidence("substituting the solution", points, max(e or 0 for e in errors))

    def check_exactly_zero(self, expr: Expr) -> Evidence | None:
        """Check in exact arithmetic that `expr` is 0 at the solution; None if inconclusive."""
        solved = expr.replace(self.solution)
        checker = Checker(self.objective.scope.symbols, self.objective.variables, self._domain)
        try:
            return checker.check_exactly(solved, make_zeros(solved.shape))
        except EmptyDomainError:  # at the small sizes that exact arithmetic needs
            return None

    def check_optimality(self, strict: bool = False) -> Evidence:
        """Check that no point between the solution and a sample is better, and that the Hessian
        at the solution is semidefinite with the required sign, or definite if `strict`.
        """
        return run_until_one_passes(partial(self._check_optimum, strict), self._generate_samples())

    def _check_optimum(self, strict: bool, points: list[Point]) -> Evidence:
        formula = self.objective.formula
        optimal_value = formula.replace(self.solution)
        for weight in _INTERPOLATION_WEIGHTS:
            interpolated = {
                variable: Add(Mul(Number(weight), variable), Mul(Number(1 - weight), value))
                for variable, value in self.solution.items()
            }
            pair = optimal_value, formula.replace(interpolated)
            low, high = pair if self.objective.sense == "minimize" else reversed(pair)
            if not all(is_at_most(point, low, high) for point in points):
                raise CheckError("Another point is better than the solution.")
        sign = 1 if self.objective.sense == "minimize" else -1
        evidence = check_hessian(list(map(self._move_to_solution, points)), formula, sign, strict)
        return replace(evidence, method=f"{evidence.method} with sampled comparisons")

    def _move_to_solution(self, point: Point) -> Point:
        # Extra digits, so that the error in the solution does not perturb a singular Hessian.
        values = {
            v: point.evaluate_expression(value, 2 * DIGITS) for v, value in self.solution.items()
        }
        return point.with_values(values)


def _draw_points(sampler: Sampler) -> list[Point]:
    return [sampler.get_point(number) for number in _POINT_INDICES]


def _make_overdetermined_sizes(
    lengths: dict[Dimension, int], variables: tuple[Symbol, ...]
) -> dict[Dimension, int]:
    """Make the largest size exceed the sum of the others, so that data outnumber unknowns."""
    free = [size for size in lengths if isinstance(size, str) or is_large_literal(size)]
    if not free or len(variables) == 1:
        return {}
    largest = max(free, key=lengths.__getitem__)
    if any(largest in variable.axes for variable in variables):  # that would add unknowns too
        return {}
    return {largest: sum(lengths.values()) + 3}


def _compute_relative_error(point: Point, left: Expr, right: Expr) -> float | None:
    result = compare_expressions(point, left, right)
    return float(result.error) if result.equal else None


def _are_sides_equal(point: Point, left: Expr, right: Expr) -> bool:
    try:
        return _compute_relative_error(point, left, right) is not None
    except UndefinedValueError:
        return False
