"""Entrywise functions that NumPy lacks."""

import math
from typing import Any

import numpy as np
from scipy import special

from derive.codegen.runtime.array_api import _get_namespace


def _nonzero(divisor: Any) -> Any:
    """Replace 0 by infinity: at a kink, the quotient is then the subgradient 0."""
    return np.where(divisor == 0, np.inf, divisor)[()]


def _erf(a: Any) -> Any:
    return special.erf(a)


def _erfc(a: Any) -> Any:
    return special.erfc(a)


def _loggamma(a: Any) -> Any:
    return special.gammaln(a)


def _digamma(a: Any) -> Any:
    return special.digamma(a)


def _polygamma(order: int, a: Any) -> Any:
    return np.asarray(special.polygamma(order, a), np.result_type(a, 1.0))[()]


def _approximate_hazard_excess(a: Any) -> Any:
    """`_hazard(a) - 2*a` for a >= 8, by the continued fraction of erfc."""
    denominator = a
    for index in range(13, 1, -1):
        denominator = a + index / 2 / denominator
    return 1 / denominator


def _hazard(a: Any) -> Any:
    """Minus the derivative of log(erfc(a)), also where erfc(a) underflows."""
    xp = _get_namespace(a)  # array API only
    near, far = xp.clip(a, None, 8), xp.clip(a, 8, None)
    quotient = 2 / math.sqrt(math.pi) * xp.exp(-near * near) / _erfc(near)
    return xp.where(a < 8, quotient, 2 * far + _approximate_hazard_excess(far))


def _hazard_excess(a: Any) -> Any:
    """`_hazard(a) - 2*a`, the derivative of log(_hazard(a)), without cancellation."""
    xp = _get_namespace(a)  # array API only
    return xp.where(a < 8, _hazard(a) - 2 * a, _approximate_hazard_excess(xp.clip(a, 8, None)))


def _log_tail(a: Any) -> Any:
    """log(erfc(a)/2), with full relative accuracy in both tails."""
    xp = _get_namespace(a)  # array API only
    near, far = xp.clip(a, None, 8), xp.clip(a, 8, None)
    lower = xp.log1p(-_erfc(xp.where(a < 0, -near, near)) / 2)
    upper = -far * far - xp.log(math.sqrt(math.pi) * (2 * far + _approximate_hazard_excess(far)))
    return xp.where(a < 0, lower, xp.where(a < 8, xp.log(_erfc(near) / 2), upper))
