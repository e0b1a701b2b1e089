"""Checks of derivation steps that use only the two sides and the declarations."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain

import numpy as np

from derive.check.comparison import Comparison, Sides, compare_sides
from derive.check.coverage import Coverage
from derive.check.evaluator import UndefinedValueError
from derive.check.evidence import Evidence
from derive.check.exact import check_exact_equality
from derive.check.point import Point, get_working_digits
from derive.check.readable_points import generate_readable_points
from derive.check.regions import generate_region_points
from derive.check.sampler import EmptyDomainError, Sampler
from derive.check.sizes import MAX_EXACT_SIZE, SizeMode, is_large_literal
from derive.expr import (
    DERIVATIVES,
    CheckError,
    Differential,
    Dimension,
    Distributed,
    Expr,
    Mul,
    Objective,
    Optimum,
    Relation,
    Scope,
    Shape,
    Symbol,
    System,
    Transpose,
    memoize,
)
from derive.ops.linalg import make_inner_product
from derive.parsing import parse
from derive.printing import disambiguate_identities, format_plain


class MismatchError(CheckError):
    """Two sides differ at `point`."""

    def __init__(self, message: str, point: Point) -> None:
        super().__init__(message)
        self.point = point


class Checker:
    """Each check returns `Evidence` or raises `CheckError`. Values are cached across checks."""

    def __init__(
        self,
        symbols: Iterable[Symbol],
        variables: Iterable[Symbol],
        domain: Iterable[Expr] = (),
        seed: int = 0,
        all_regions: bool = False,
    ) -> None:
        """With `all_regions`, sides are also compared in each region between their kinks."""
        self.all_regions = all_regions
        self.variables = tuple(variables)
        self.symbols = tuple(dict.fromkeys([*symbols, *self.variables]))
        self.domain = tuple(domain)
        self.sampler = Sampler(self.symbols, self.variables, self.domain, seed=seed)
        self._coverage = Coverage(self.sampler)

    @classmethod
    def from_objective(cls, objective: Objective, all_regions: bool = False) -> "Checker":
        symbols, domain = objective.scope.symbols, [objective.formula]
        return cls(symbols, objective.variables, domain, all_regions=all_regions)

    @property
    def points(self) -> list[Point]:
        return self.sample_points(*self.domain)

    def sample_points(self, *exprs: Expr) -> list[Point]:
        """Return points of the domain where `exprs` are defined, covering all their branches."""
        return self._coverage.select_points(exprs)

    def check_equal(self, before: Expr, after: Expr) -> Evidence:
        """Check that shapes and values agree, and that `after` is real wherever `before` is."""
        if isinstance(before, Relation | System | Optimum | Distributed):
            return self._check_statement_parts(before, after)
        if before.shape != after.shape:
            raise CheckError(f"{before} is {before.shape}, but {after} is {after.shape}.")
        return self._check_sides(
            before, after, lambda evaluator: evaluator.evaluate_aligned(before, after)
        )

    def check_gradient(self, differential: Expr, variable: Symbol, gradient: Expr) -> Evidence:
        """Check differential = tr(Gᵀ d(variable)), with the other variables constant."""
        _require_shape(gradient, variable.shape, f"a gradient in {variable}")
        evidence = self._check_along_variable(
            variable, differential, make_inner_product(gradient, Differential(variable))
        )
        if variable.is_symmetric:  # symmetric directions cannot show a skew error
            try:
                self.check_equal(gradient, Transpose(gradient))
            except MismatchError as error:
                message = f"{gradient} is not symmetric, as a gradient in {variable} must be."
                raise MismatchError(message, error.point) from None
        return evidence

    def check_jacobian(self, differential: Expr, variable: Symbol, matrix: Expr) -> Evidence:
        """Check differential = matrix·d(variable), with the other variables constant."""
        shape = differential.shape
        if not variable.is_scalar:
            shape = Shape(shape.rows, variable.shape.rows)
        _require_shape(matrix, shape, f"a Jacobian in {variable}")
        return self._check_along_variable(
            variable, differential, Mul(matrix, Differential(variable))
        )

    def check_round_trip(self, expr: Expr, scope: Scope) -> Evidence:
        """Check that the plain text of `expr` parses to an equal expression."""
        text = format_plain(disambiguate_identities(scope, expr))
        reparsed = parse(text, scope, internal=True, shape=expr.shape)
        if reparsed is expr:
            return Evidence("read back unchanged")
        try:
            return self.check_equal(expr, reparsed)
        except CheckError as error:
            raise CheckError(f"The text {text} reads back as another formula. {error}") from None

    def check_exactly(self, before: Expr, after: Expr) -> Evidence | None:
        """Check equality in SymPy on small explicit matrices; None if it is inconclusive."""
        self.check_equal(before, after)  # SymPy's failure to reach zero would not show a difference
        near = self.sample_points(before, after)[0]
        return check_exact_equality(
            before, after, next(self.generate_readable_points([before, after], near))
        )

    def generate_readable_points(self, exprs: Sequence[Expr], near: Point) -> Iterator[Point]:
        """Yield points with few digits where `exprs` are defined; the last approach `near`."""
        return generate_readable_points(self.sampler, exprs, near)

    def _check_along_variable(self, variable: Symbol, before: Expr, after: Expr) -> Evidence:
        _require_shape(before, after.shape, "the differential")
        active_variables = (variable,)
        if active_variables == self.variables:
            return self.check_equal(before, after)
        return self._check_sides(
            before,
            after,
            lambda evaluator: evaluator.restrict_variables(active_variables).evaluate_aligned(
                before, after
            ),
        )

    def _check_statement_parts(self, before: Expr, after: Expr) -> Evidence:
        if (
            type(before) is not type(after)
            or len(before.args) != len(after.args)
            or (before.fields[: -len(before.args)] != after.fields[: -len(after.args)])
        ):
            raise CheckError(f"{before} and {after} are different kinds of statement.")
        parts = [self.check_equal(*pair) for pair in zip(before.args, after.args, strict=True)]
        return max(parts, key=lambda evidence: evidence.error)

    def _check_sides(self, before: Expr, after: Expr, sides: Sides) -> Evidence:
        """Try each size mode, since a step may use a large literal size as a number."""
        failure = None
        for coverage in self._generate_coverages():
            try:
                return self._check_with_coverage(coverage, before, after, sides)
            except MismatchError as error:
                failure = error
        assert failure is not None
        raise failure

    def _generate_coverages(self) -> Iterator[Coverage]:
        yield self._coverage
        yield from self._literal_size_coverages

    @cached_property
    def _literal_size_coverages(self) -> list[Coverage]:
        large = [size for symbol in self.symbols for size in symbol.axes if is_large_literal(size)]
        if not large:
            return []
        sampler = partial(
            Sampler, self.symbols, self.variables, self.domain, seed=self.sampler.seed
        )
        samplers = [sampler(size_mode=mode) for mode in (SizeMode.RENAMED, SizeMode.WEIGHTED)]
        literal_sizes: dict[Dimension, int] = {
            size: size for size in large if size <= MAX_EXACT_SIZE
        }
        if literal_sizes:
            samplers.append(sampler(literal_sizes, SizeMode.WEIGHTED))
        return [Coverage(sampler) for sampler in samplers]

    def _check_with_coverage(
        self, coverage: Coverage, before: Expr, after: Expr, sides: Sides
    ) -> Evidence:
        try:
            points = coverage.select_points([before], after)
        except EmptyDomainError as error:
            coverage.select_points(())  # a problem with no domain is bad input, not a failed step
            raise CheckError(str(error)) from None
        region_points = generate_region_points([*self.domain, before], after, points)
        results = []
        for point in chain(points, region_points if self.all_regions else ()):
            try:
                result = compare_sides(point, sides, before, after)
            except UndefinedValueError as error:
                message = f"{error.node} is undefined at a point where {before} is defined."
                raise MismatchError(message, point) from None
            if not result.equal:
                raise MismatchError(_describe_mismatch(before, after, result), point)
            results.append(result)
        digits = min(result.digits for result in results)
        return Evidence(
            "central differences"
            if contains_derivative(before) or contains_derivative(after)
            else "values",
            float(max(result.error for result in results)),
            10.0**-digits,
            get_working_digits(digits),
            len(results),
            tuple(dict.fromkeys(point.sizes.chosen for point in points)),
        )


@memoize
def contains_derivative(node: Expr) -> bool:
    """Return whether `node` contains an unevaluated derivative."""
    return isinstance(node, DERIVATIVES) or any(map(contains_derivative, node.args))


def _require_shape(expr: Expr, shape: Shape, role: str) -> None:
    if expr.shape != shape:
        raise CheckError(f"{expr} is {expr.shape}, but {role} must be {shape}.")


def _describe_mismatch(before: Expr, after: Expr, result: Comparison) -> str:
    left, right = np.broadcast_arrays(result.left, result.right)
    worst_index = abs(left - right).argmax()
    return (
        f"{before} and {after} differ: at a sample point one has {left.flat[worst_index]:.6g} "
        f"where the other has {right.flat[worst_index]:.6g} "
        f"(relative difference {result.error:.1e})."
    )
