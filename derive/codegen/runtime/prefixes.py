"""Sums over nested sets, such as the risk sets {j: t[j] >= t[i]}, by a sort and a scan.

`prefixes` is a pair (order, counts): set i consists of the first counts[i] indices in `order`.
"""

from typing import Any

import array_api_compat as compat
import numpy as np

from derive.codegen.runtime.array_api import _get_namespace, _is_true
from derive.codegen.runtime.dask_rows import _load_array


def _sort_prefixes(keys: Any, bounds: Any, side: str) -> Any:
    """Set i is {j: keys[j] < bounds[i]}, with the ties included if `side` is "right"."""
    keys, bounds = _load_array(keys), _load_array(bounds)  # array API only
    xp = _get_namespace(keys)  # array API only
    if _is_true(xp.any(xp.isnan(keys)) | xp.any(xp.isnan(bounds))):
        raise ValueError("the values that a sum's condition compares must not be NaN")
    order = xp.argsort(keys)
    return order, xp.searchsorted(keys[order], bounds, side=side)


def _list_prefixes(row_count: int, column_count: int, offset: int, step: int, like: Any) -> Any:
    """Set i is {j: j <= i + offset} if `step` is 1, and {j: j >= i + offset} if it is -1."""
    bounds = np.arange(row_count) + offset
    counts = np.clip(bounds + 1 if step > 0 else column_count - bounds, 0, column_count)
    order = np.arange(column_count)[::step]
    if (xp := _get_namespace(like)) is not np:  # array API only
        return tuple(xp.asarray(a.copy(), device=compat.device(like)) for a in (order, counts))
    return order, counts


def _prepend_zero_row(array: Any) -> Any:
    xp = _get_namespace(array)  # array API only
    return xp.concat([xp.zeros_like(array[:1]), array])


def _sum_prefixes(prefixes: Any, array: Any) -> Any:
    """Row i of the result is the sum of the rows of `array` in set i."""
    order, counts = prefixes
    array = _load_array(array)  # array API only
    return _prepend_zero_row(array[order].cumsum(0))[counts]


def _accumulate_maxima(values: Any) -> Any:
    if (xp := _get_namespace(values)) is not np:  # array API only
        for step in (1 << k for k in range((len(values) - 1).bit_length())):
            values = xp.concat([values[:step], xp.maximum(values[step:], values[:-step])])
        return values
    return np.maximum.accumulate(values)


def _find_prefix_maxima(prefixes: Any, values: Any) -> Any:
    """Entry i is the largest of `values` in set i; for an empty set, an arbitrary one."""
    order, counts = prefixes
    xp, values = _get_namespace(values), _load_array(values)  # array API only
    maxima = _accumulate_maxima(values[order])
    return xp.concat([maxima[:1], maxima])[counts]


def _sum_exp_prefixes(prefixes: Any, offsets: Any, scores: Any, array: Any) -> Any:
    """Row i is the sum of exp(offsets[i] + scores[j]) * array[j] over j in set i.

    No such exponent may be positive. Each partial sum is scaled by its own largest score, unless
    one shift is accurate for all of them.
    """
    order, counts = prefixes
    offsets, scores, array = map(_load_array, (offsets, scores, array))  # array API only
    xp = _get_namespace(array)  # array API only
    scores, rows = scores[order], array[order].reshape(len(order), -1)
    shifts = _accumulate_maxima(scores)
    max_spread = 0.2 * float(np.log(xp.finfo(scores.dtype).max))
    if _is_true(shifts[-1] - shifts[0] < max_spread):
        sums = (xp.exp(scores - shifts[-1])[:, None] * rows).cumsum(0)
        exponents = offsets + shifts[-1]
    else:
        sums = xp.exp(scores - shifts)[:, None] * rows
        for step in (1 << k for k in range((len(order) - 1).bit_length())):
            carried = xp.exp(shifts[:-step] - shifts[step:])[:, None] * sums[:-step]
            sums = xp.concat([sums[:step], sums[step:] + carried])
        exponents = offsets + xp.concat([shifts[:1], shifts])[counts]
    scales = xp.exp(xp.where(counts > 0, exponents, 0))
    result = scales[:, None] * _prepend_zero_row(sums)[counts]
    return result.reshape(len(counts), *array.shape[1:])
