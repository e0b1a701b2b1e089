"""Elementary functions with no call and no branch, which the compiler can vectorise.

The C library's are scalar, and would take most of a fused loop's time.
"""

import math
from typing import Any

import numpy as np

from derive.codegen.runtime.fused import _compile_inline

_LN2_HIGH = 0.6931471803691238  # with 21 trailing zero bits, so that its multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves an integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 0, -1))
_LOG_SERIES = tuple(2 / k for k in range(21, 1, -2))


@_compile_inline
def _evaluate_series(coefficients: Any, x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total * x


@_compile_inline
def _make_power_of_two(exponent: Any) -> Any:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@_compile_inline
def _exp(x: float) -> float:
    """exp(x) = 2^k exp(r) with |r| <= log(2)/2. Two factors of 2^k reach 0 and infinity."""
    x = 710.0 if x > 710.0 else (-746.0 if x < -746.0 else x)
    shifted = x * (1 / _LN2_HIGH) + _ROUNDER
    k = shifted - _ROUNDER
    exponent = np.float64(shifted).view(np.int64) - np.float64(_ROUNDER).view(np.int64)
    near_one = 1.0 + _evaluate_series(_EXP_SERIES, x - k * _LN2_HIGH - k * _LN2_LOW)
    return (
        near_one
        * _make_power_of_two(exponent >> 1)
        * _make_power_of_two(exponent - (exponent >> 1))
    )


@_compile_inline
def _expm1(x: float) -> float:
    small, large = _evaluate_series(_EXP_SERIES, x), _exp(x) - 1.0
    return small if abs(x) < 0.34 else large


@_compile_inline
def _log(x: float) -> float:
    """log(x) = k log(2) + 2 artanh(s), with s = f/(2 + f) and 1 + f between 0.71 and 1.42."""
    is_tiny = x < 1e-300
    bits = np.float64(x * (2.0**100 if is_tiny else 1.0)).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    f = np.int64(bits - (exponent << 52)).view(np.float64) - 1.0
    k = np.int32(exponent) - (100.0 if is_tiny else 0.0)
    s = f / (2.0 + f)
    regular = k * _LN2_HIGH + (f - s * (f - _evaluate_series(_LOG_SERIES, s * s)) + k * _LN2_LOW)
    special_value = -np.inf if x == 0.0 else (x if x > 0.0 else np.nan)
    return regular if (x > 0.0) & (x < np.inf) else special_value


@_compile_inline
def _log1p(x: float) -> float:
    u = 1.0 + x
    correction = (x - (u - 1.0)) / u
    return _log(u) + (correction if (u > 0.0) & (u < np.inf) else 0.0)


@_compile_inline
def _tanh(x: float) -> float:
    u = _expm1(-2.0 * abs(x))
    return math.copysign(u / (u + 2.0), x)


@_compile_inline
def _sinh(x: float) -> float:
    u = _expm1(abs(x))
    return math.copysign(0.5 * u * (1.0 + 1.0 / (u + 1.0)), x)


@_compile_inline
def _cosh(x: float) -> float:
    u = _exp(abs(x))
    return 0.5 * (u + 1.0 / u)
