"""Functions and linear algebra on NumPy arrays of decimals, at the current precision.

The last two axes of an array are rows and columns; any leading axes index a stack of matrices.
"""

import decimal
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import Decimal
from functools import lru_cache
from threading import Lock
from typing import Any

import flint
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ZERO, ONE, HALF = Decimal(0), Decimal(1), Decimal("0.5")

_FLINT_LOCK = Lock()  # the precision in `flint.ctx` is shared between threads
_GUARD_DIGITS = 5


class OutsideDomainError(ArithmeticError):
    """The value would not be real. Poles raise other arithmetic errors."""


def use_precision(digits: int) -> AbstractContextManager[decimal.Context]:
    traps = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
    context = decimal.Context(digits, decimal.ROUND_HALF_EVEN, -(10**9), 10**9, traps=traps)
    return decimal.localcontext(context)


def make_filled_array(shape: tuple[int, ...], number: Any) -> Array:
    array = np.empty(shape, object)
    array.fill(number)
    return array


def make_identity(size: int) -> Array:
    matrix = make_filled_array((size, size), ZERO)
    matrix.flat[:: size + 1] = ONE
    return matrix


def compute_max_abs(array: Array) -> Decimal:
    return max(map(Decimal.copy_abs, array.flat))


to_decimals: Callable[[Array], Array] = np.frompyfunc(Decimal, 1, 1)


def wrap_flint(function: Callable[..., Any], periodic: bool = False) -> Callable[..., Decimal]:
    """Return `function` of `flint.arb` balls as a function of decimals at the current precision."""

    # Cached, since a finite difference leaves most entries unchanged.
    @lru_cache(maxsize=1 << 10)
    def call_cached(digits: int, *numbers: Decimal) -> Decimal:
        if periodic and numbers[0] and numbers[0].adjusted() > digits:
            raise OverflowError
        required_bits = math.ceil((digits + _GUARD_DIGITS) * math.log2(10))
        for factor in (1, 2, 4, 16):  # near a zero of `function`, the ball is relatively wide
            with _FLINT_LOCK, flint.ctx.workprec(factor * required_bits + 20):
                ball = function(*(flint.arb(str(number)) for number in numbers))
                if ball.rel_accuracy_bits() >= required_bits:
                    mantissa, _, exponent = ball.mid_rad_10exp(digits + _GUARD_DIGITS)
                    return decimal.getcontext().create_decimal(f"{mantissa}e{exponent}")
        raise OverflowError

    return lambda *numbers: call_cached(decimal.getcontext().prec, *numbers)


compute_pi = wrap_flint(flint.arb.pi)
_compute_flint_exp, _compute_flint_log = wrap_flint(flint.arb.exp), wrap_flint(flint.arb.log)


def compute_exp(a: Decimal) -> Decimal:
    """A subclass of `Decimal` supplies its own `exp` and `ln`."""
    return _compute_flint_exp(a) if type(a) is Decimal and a.adjusted() < 8 else a.exp()


def require_positive(a: Decimal) -> Decimal:
    if a <= 0:
        raise OutsideDomainError if a else ZeroDivisionError
    return a


def compute_log(a: Decimal) -> Decimal:
    require_positive(a)
    return _compute_flint_log(a) if type(a) is Decimal else a.ln()


def compute_sqrt(a: Decimal) -> Decimal:
    return a and require_positive(a).sqrt()


def _compute_scalar_power(base: Decimal, exponent: Decimal) -> Decimal:
    nearest_integer = exponent.to_integral_value()
    if not base:
        return ZERO if exponent > 0 else ONE / (exponent == 0)
    if nearest_integer == exponent:
        return base**nearest_integer
    if nearest_integer and (exponent - nearest_integer).adjusted() < 5 - decimal.getcontext().prec:
        return base**nearest_integer  # as in 3*(1/3)
    if (2 * exponent) % 1 == 0:
        return compute_sqrt(base) ** (2 * exponent)
    return compute_exp(exponent * compute_log(base))


compute_power: Callable[[Array, Array], Array] = np.frompyfunc(_compute_scalar_power, 2, 1)


def compute_determinant(matrices: Array) -> Array:
    stack = matrices.reshape(-1, *matrices.shape[-2:]).tolist()
    return np.array([_run_gauss_jordan(rows) for rows in stack]).reshape(*matrices.shape[:-2], 1, 1)


def compute_inverse(matrices: Array) -> Array:
    size = matrices.shape[-1]
    stack, identity_rows = matrices.reshape(-1, size, size).tolist(), make_identity(size).tolist()
    inverses = []
    for matrix in stack:
        rows = [row + unit for row, unit in zip(matrix, identity_rows, strict=True)]
        if not _run_gauss_jordan(rows):
            raise ZeroDivisionError
        inverses.append([row[size:] for row in rows])
    return np.array(inverses, object).reshape(matrices.shape)


def _run_gauss_jordan(rows: list[list[Decimal]]) -> Decimal:
    """Reduce `rows` in place and return the determinant; 0 if a pivot is rounding error.

    At sizes up to 5 this is faster than converting to and from python-flint matrices.
    """
    size, result = len(rows), ONE
    pivot_tolerance = max(abs(a) for row in rows for a in row[:size]).scaleb(
        15 - decimal.getcontext().prec
    )
    for k in range(size):
        pivot_index = max(range(k, size), key=lambda i: abs(rows[i][k]))
        pivot = rows[pivot_index][k]
        if abs(pivot) <= pivot_tolerance:
            return ZERO
        result *= pivot if pivot_index == k else -pivot
        rows[pivot_index], rows[k] = rows[k], rows[pivot_index]
        scaled = rows[k][k:] = [a / pivot for a in rows[k][k:]]
        for row in rows if len(rows[k]) > size else rows[k + 1 :]:
            if row is not rows[k] and (factor := row[k]):
                row[k:] = [a - factor * b for a, b in zip(row[k:], scaled, strict=True)]
    return result


def is_positive_definite(matrix: Array) -> bool:
    """By Sylvester's law of inertia, the LDLᵀ pivots have the signs of the eigenvalues."""
    while len(matrix):
        if matrix[0, 0] <= 0:
            return False
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0] / matrix[0, 0], matrix[0, 1:])
    return True
