"""Limits on the input, so that parsing and derivation take bounded time and memory."""

import math
from typing import NamedTuple

from derive.expr import Add, Apply, Div, Expr, Hadamard, Mul, Named, Neg, Number, Pi, Power, memoize
from derive.ops import Operation
from derive.parsing.source_location import SourceLocation

MAX_LENGTH = 50_000  # characters of a problem
MAX_RESULT_LENGTH = 500_000  # characters of any other expression, such as a gradient
MAX_DEPTH = 64  # nested operations in one statement of a problem
MAX_TOTAL_DEPTH = 512  # the same, with the definitions that it uses
MAX_NESTING = 200  # the same in any text, brackets counted too
MAX_OPERATIONS = 50_000  # in one statement, with its function calls written out
MAX_FACTORS = 100  # in one product of a problem
MAX_DIGITS = 300  # of a number, and of its power of ten
MAX_EXPONENT = 1000
MAX_MATRIX_EXPONENT = 32
MAX_SIZE = 10**9
MAX_SIZE_TERMS = 16  # of a size expression
MAX_SIZE_DEGREE = 4
_MAX_BITS = 12_000  # of the exact numbers that expanding the powers would produce


def check_length(text: str, limit: int) -> None:
    if len(text) > limit:
        raise SourceLocation(text, limit).make_error(
            f"The text has {len(text):,} characters, and the limit is {limit:,}",
            "Write a long sum with an index or as a matrix product.",
        )


def check_nesting(depth: int, location: SourceLocation, limit: int = MAX_NESTING) -> None:
    if depth > limit:
        raise location.make_error(
            f"The formula is nested too deeply: the limit is {MAX_DEPTH} levels of operations",
            "Write it with fewer nested operations.",
        )


def check_numbers(expr: Expr, location: SourceLocation) -> None:
    """Raise DeriveError for a power or a constant that is too large or undefined."""
    if isinstance(expr, Power):
        # The names in an exponent may cancel, and leave its numbers to be computed.
        limit = MAX_EXPONENT if evaluate_constant(expr.exponent) is not None else 100 * MAX_EXPONENT
        if _measure_complexity(expr.exponent).magnitude > limit:
            raise location.make_error(f"This exponent exceeds the limit of {MAX_EXPONENT}")
    if isinstance(expr, Operation) and abs(expr.matrix_exponent or 0) > MAX_MATRIX_EXPONENT:
        raise location.make_error(f"A matrix's exponent is limited to {MAX_MATRIX_EXPONENT}")
    if _measure_complexity(expr).bits > _MAX_BITS:
        raise location.make_error("These powers expand to numbers above the limit on exponents")
    try:
        evaluate_constant(expr)
    except OverflowError:
        raise location.make_error("This constant exceeds the limit of floating point") from None
    except (ValueError, ZeroDivisionError):
        raise location.make_error("This constant has no real value") from None
    if isinstance(expr, Div) and evaluate_constant(expr.denominator) == 0:
        raise location.make_error("This divides by zero")


def check_complexity(expr: Expr, location: SourceLocation) -> None:
    """Raise DeriveError if `expr` exceeds a limit on depth, operations or factors."""
    statement = _measure_tree(expr, expands_definitions=False)
    check_nesting(statement.depth, location, MAX_DEPTH)
    if statement.operations > MAX_OPERATIONS:
        raise location.make_error(
            f"With its function calls written out, this exceeds the limit of {MAX_OPERATIONS:,} "
            "operations"
        )
    if measure_expansion(expr).depth > MAX_TOTAL_DEPTH:
        raise location.make_error(
            f"The definitions are nested too deeply: the limit is {MAX_TOTAL_DEPTH} levels of "
            "operations in all"
        )
    if isinstance(expr, Mul | Hadamard) and len(expr.args) > MAX_FACTORS:
        raise location.make_error(f"A product is limited to {MAX_FACTORS} factors", "Use a power.")


@memoize
def evaluate_constant(expr: Expr) -> float | None:
    """Return the value of `expr` if it is arithmetic on numbers alone, or else None."""
    if isinstance(expr, Number | Pi):
        return float(expr.value) if isinstance(expr, Number) else math.pi
    if expr.symbols or not expr.is_scalar:
        return None
    values = [value for value in map(evaluate_constant, expr.args) if value is not None]
    if len(values) < len(expr.args):
        return None
    match expr:
        case Add() | Named():
            return math.fsum(values)
        case Neg():
            return -values[0]
        case Mul() | Hadamard():
            return math.prod(values)
        case Div():
            return values[0] / values[1] if values[1] else None
        case Power():
            return math.pow(*values)
        case Apply(function) if hasattr(math, function):
            return getattr(math, function)(*values)
    return None


class TreeSize(NamedTuple):
    depth: int
    operations: int


def measure_expansion(expr: Expr) -> TreeSize:
    """Return the size that `expr` would have with its definitions written out."""
    return _measure_tree(expr, expands_definitions=True)


@memoize
def _measure_tree(expr: Expr, expands_definitions: bool) -> TreeSize:
    # Derivations name the intermediate results of a definition only if it has no free index.
    is_definition = isinstance(expr, Named) and not expr.call and not expr.free_indices
    if is_definition and not expands_definitions:
        return TreeSize(1, 1)
    parts = [_measure_tree(arg, expands_definitions=expands_definitions) for arg in expr.args]
    depth = max((part.depth for part in parts), default=0)
    return TreeSize(1 + depth, 1 + sum(part.operations for part in parts))


class _Complexity(NamedTuple):
    bits: float
    magnitude: float  # an estimate, with every symbol equal to 1


@memoize
def _measure_complexity(expr: Expr) -> _Complexity:
    if isinstance(expr, Number):
        bits = max(expr.value.numerator.bit_length(), expr.value.denominator.bit_length())
        return _Complexity(bits, float(min(abs(expr.value), 10**MAX_DIGITS)))
    parts = [_measure_complexity(arg) for arg in expr.args]
    if not parts:
        return _Complexity(1, 1)
    bit_counts, magnitudes = zip(*parts, strict=True)
    bits, magnitude = max(bit_counts), max(magnitudes)
    match expr:
        case Mul() | Hadamard():
            bits, magnitude = sum(bit_counts), math.prod(magnitudes)
        case Div():
            bits, magnitude = sum(bit_counts), magnitudes[0] / (magnitudes[1] or 1)
        case Operation(matrix_exponent=int(matrix_exponent)):
            bits = bit_counts[0] * abs(matrix_exponent)
        case Power(_, exponent):
            bits = bit_counts[0] * max(abs(_try_evaluate_constant(exponent) or 1), 1)
    if (value := _try_evaluate_constant(expr)) is not None:
        magnitude = abs(value)
    return _Complexity(bits, magnitude)


def _try_evaluate_constant(expr: Expr) -> float | None:
    try:
        return evaluate_constant(expr)
    except (OverflowError, ValueError):
        return None
