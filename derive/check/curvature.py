"""Checks of inequalities and of convexity, and the search for a chord that refutes it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, starmap
from random import Random
from typing import TypeVar

from derive.check.arithmetic import Array, compute_max_abs
from derive.check.checker import Checker
from derive.check.evaluator import UndefinedValueError
from derive.check.evidence import Evidence
from derive.check.facts import (
    is_discrete,
    is_scalable,
    satisfies_facts,
)
from derive.check.hessian import (
    check_hessian,
    compute_hessian,
    count_coordinates,
)
from derive.check.point import (
    DIGITS,
    Point,
    SamplingOptions,
    get_working_digits,
    use_working_precision,
)
from derive.check.sizes import SizeMode, Sizes, is_large_literal
from derive.expr import ZERO, CheckError, DeriveError, Expr, Symbol

T = TypeVar("T")

_ROUNDING_TOLERANCE = Decimal(f"1e-{DIGITS}")
_CHORD_COUNT = 6
_EIGENVECTOR_TRIALS = 16
_MAX_SEARCH_COORDINATES = 40
_NODE_EVALUATION_BUDGET = 6000  # the node count times the chord count
_SCALES = [Decimal(scale) for scale in ("1", "1", "0.5", "0.1", "0.01", "4")]


def make_evidence(method: str, points: Sequence[Point], error: float = 0.0) -> Evidence:
    sizes = tuple(dict.fromkeys(point.sizes.chosen for point in points))
    return Evidence(
        method, error, float(_ROUNDING_TOLERANCE), get_working_digits(DIGITS), len(points), sizes
    )


def is_at_most(point: Point, low: Expr, high: Expr) -> bool:
    low_value, high_value = point.evaluate_expression(low), point.evaluate_expression(high)
    with use_working_precision():
        slack = _ROUNDING_TOLERANCE * max(
            compute_max_abs(low_value), compute_max_abs(high_value), Decimal(1)
        )
        return bool((low_value <= high_value + slack).all())


def run_until_one_passes(check: Callable[[T], Evidence], samples: Iterable[T]) -> Evidence:
    """Return the first evidence; a claim about a large literal size fails in some size modes."""
    failures = []
    for sample in samples:
        try:
            return check(sample)
        except CheckError as error:
            failures.append(error)
    raise failures[0]


def _check_points(
    check: Callable[[list[Point]], Evidence], checker: Checker, expr: Expr
) -> Evidence:
    points = checker.sample_points(expr)
    samples = [points]
    if _has_large_size(points[0]):
        weighted = (_make_weighted(point, checker) for point in points)
        samples.append([point for point in weighted if _try_evaluate(expr, point) is not None])
    return run_until_one_passes(check, filter(None, samples))


def _has_large_size(point: Point) -> bool:
    return any(map(is_large_literal, point.sizes))


def _make_weighted(point: Point, checker: Checker) -> Point:
    """Return `point` with weighted entries, so that each sum has its true term count."""
    entries = {symbol: point.get_entries(symbol) for symbol in checker.symbols}
    sizes = Sizes(point.sizes, SizeMode.WEIGHTED)
    return Point(sizes, point.variables, point.seed, point.options, entries)


def check_curvature(checker: Checker, expr: Expr, sign: int, strict: bool = False) -> Evidence:
    """Check that `sign` times the Hessian is positive semidefinite, or definite if `strict`."""
    return _check_points(lambda points: check_hessian(points, expr, sign, strict), checker, expr)


def check_sign(checker: Checker, expr: Expr, sign: int) -> Evidence:
    """Check that `sign` times `expr` is nonnegative."""
    low, high = (ZERO, expr) if sign > 0 else (expr, ZERO)

    def check_signs(points: list[Point]) -> Evidence:
        if not all(is_at_most(point, low, high) for point in points):
            side = "below" if sign > 0 else "above"
            raise CheckError(f"{expr} is {side} zero at a sample point.")
        return make_evidence("signs", points)

    return _check_points(check_signs, checker, expr)


@dataclass(frozen=True)
class Chord:
    """Two points with the same data, their midpoint, and a formula's values there."""

    ends: tuple[Point, Point]
    middle: Point
    end_values: tuple[Decimal, Decimal]
    middle_value: Decimal | None  # None where the formula is undefined

    def refutes_convexity(self, sign: int) -> bool:
        """Return whether the chord shows that `sign` times the formula is not convex."""
        if self.middle_value is None:
            return True
        with use_working_precision():
            excess = sign * (self.middle_value - (self.end_values[0] + self.end_values[1]) / 2)
            return excess > _ROUNDING_TOLERANCE * max(Decimal(1), *map(abs, self.end_values))

    @property
    def is_significant(self) -> bool:
        """Whether the difference is visible in six digits of each value."""
        if self.middle_value is None:
            return False
        values = [float(value) for value in (*self.end_values, self.middle_value)]
        return abs(values[0] + values[1] - 2 * values[2]) > 1e-4 * max(map(abs, values))


def check_midpoint_convexity(checker: Checker, expr: Expr, sign: int) -> Evidence:
    """Check that `sign` times `expr` is below its chords and has a semidefinite Hessian."""
    return _check_points(lambda points: _check_chords(points, expr, sign), checker, expr)


def _check_chords(points: list[Point], expr: Expr, sign: int) -> Evidence:
    chords = []
    for point in points:
        for seed in range(_CHORD_COUNT // 2):
            other = Point(point.sizes, point.variables, 7919 + seed, point.options)
            endpoint = {variable: other.get_entries(variable) for variable in point.variables}
            chords += _shrink_chord_to_domain(expr, point, endpoint)
    if any(chord.refutes_convexity(sign) for chord in chords):
        raise CheckError(f"{expr} is not {'convex' if sign > 0 else 'concave'} along a chord.")
    if not chords:
        raise CheckError(f"No chord was found inside the domain of {expr}.")
    check_hessian(points, expr, sign)
    return make_evidence("chords and Hessian eigenvalues", [chord.middle for chord in chords])


def _shrink_chord_to_domain(expr: Expr, start: Point, endpoint: dict[Symbol, Array]) -> list[Chord]:
    """Return the chord towards `endpoint`, halved until its end is in the domain."""
    for _ in range(40):
        if chord := _make_chord(expr, start, endpoint):
            return [chord]
        endpoint = _compute_midpoint(start, endpoint)
    return []


def _compute_midpoint(start: Point, endpoint: dict[Symbol, Array]) -> dict[Symbol, Array]:
    with use_working_precision():
        return {symbol: (start.get_entries(symbol) + end) / 2 for symbol, end in endpoint.items()}


def _make_chord(expr: Expr, start: Point, endpoint: dict[Symbol, Array]) -> Chord | None:
    end, middle = start.with_values(endpoint), start.with_values(_compute_midpoint(start, endpoint))
    first = _try_evaluate(expr, start)
    second = None if first is None else _try_evaluate(expr, end)
    if first is None or second is None:
        return None
    return Chord((start, end), middle, (first, second), _try_evaluate(expr, middle))


def _try_evaluate(expr: Expr, point: Point) -> Decimal | None:
    try:
        return point.evaluate_expression(expr).item()
    except UndefinedValueError:
        return None


def find_counterexample(checker: Checker, expr: Expr, sign: int) -> tuple[Chord, Evidence] | None:
    """Return a chord that `sign` times `expr` exceeds, with small integers if possible."""
    marginal_chord = None
    for chord in _generate_chords(checker, expr, sign):
        if chord.refutes_convexity(sign) and _refutes_at_true_size(checker, expr, chord, sign):
            if chord.is_significant:
                return chord, make_evidence("a chord", [*chord.ends, chord.middle])
            if marginal_chord is None or (
                marginal_chord.middle_value is None and chord.middle_value is not None
            ):
                marginal_chord = chord
    return (
        (marginal_chord, make_evidence("a chord", [*marginal_chord.ends, marginal_chord.middle]))
        if marginal_chord
        else None
    )


def _refutes_at_true_size(checker: Checker, expr: Expr, chord: Chord, sign: int) -> bool:
    """x'x/100 − mean(x)² is convex for 100 entries, but not at a smaller stand-in size."""
    start, end = chord.ends
    if not _has_large_size(start):
        return True
    endpoint = {variable: end.get_entries(variable) for variable in checker.variables}
    weighted = _make_chord(expr, _make_weighted(start, checker), endpoint)
    return weighted is not None and weighted.refutes_convexity(sign)


def _generate_chords(checker: Checker, expr: Expr, sign: int) -> Iterator[Chord]:
    """Yield random chords, then eigenvector chords for a narrow cone of negative curvature."""
    starts = []
    for chord in _generate_random_chords(checker, expr):
        starts.append(chord.ends[0])
        yield chord
    if not any(map(is_discrete, checker.variables)):
        starts = [*starts[:: len(starts) // _EIGENVECTOR_TRIALS + 1], *checker.points]
        for start in chain(starts, _generate_extreme_points(checker)):
            yield from _generate_eigenvector_chords(expr, start, sign)


def _generate_extreme_points(checker: Checker) -> Iterator[Point]:
    """Scale each symbol in turn, then increase the sizes, so that any term can dominate."""
    for seed, symbol in enumerate(checker.symbols * 2):
        if is_scalable(symbol):
            start = checker.sampler.make_start_point(seed, SamplingOptions(integer=True))
            factor = 1000 if symbol.facts or seed < len(checker.symbols) else -1000
            with use_working_precision():
                scaled = start.with_values({symbol: start.get_entries(symbol) * factor})
            yield scaled
    larger = checker.sampler.make_start_point(0, SamplingOptions(integer=True), size_offset=4)
    if count_coordinates(larger) <= _MAX_SEARCH_COORDINATES:
        yield larger


def _generate_eigenvector_chords(expr: Expr, start: Point, sign: int) -> Iterator[Chord]:
    """Yield chords of decreasing length along the direction of most negative curvature."""
    try:
        hessian = compute_hessian(start, expr)
    except DeriveError:  # on the boundary of the domain, or too saturated to evaluate
        return
    if hessian.has_sign(sign):
        return
    _, direction = hessian.compute_least_eigenpair(sign)
    for length in map(Decimal, ("1", "0.1", "0.001", "0.00001")):
        with use_working_precision():
            endpoint = {v: start.get_entries(v) + length * step for v, step in direction.items()}
            is_inside = all(starmap(satisfies_facts, endpoint.items()))
        if is_inside and (chord := _make_chord(expr, start, endpoint)):
            yield chord


def _generate_random_chords(checker: Checker, expr: Expr) -> Iterator[Chord]:
    count = max(12, min(240, _NODE_EVALUATION_BUDGET // sum(1 for _ in expr.walk())))
    for seed in range(count):
        random = Random(seed)
        options = SamplingOptions(integer=True, positive=seed % 4 == 3)
        start, other = (checker.sampler.make_start_point(2 * seed + k, options) for k in range(2))
        scales = {
            symbol: Decimal(1)
            if seed < count // 4 or not is_scalable(symbol)
            else random.choice(_SCALES)
            for symbol in checker.symbols
        }
        with use_working_precision():
            start = start.with_values(
                {s: start.get_entries(s) * scales[s] for s in checker.symbols}
            )
            active_variables = [v for v in checker.variables if seed % 3 or random.random() < 0.6]
            endpoint = {
                variable: other.get_entries(variable) * scales[variable]
                for variable in active_variables
            }
        if chord := _make_chord(expr, start, endpoint):
            yield chord
    for seed, point in enumerate(checker.points):  # for a domain that small integers miss
        other = Point(point.sizes, point.variables, 7919 + seed)
        yield from _shrink_chord_to_domain(
            expr, point, {v: other.get_entries(v) for v in checker.variables}
        )
