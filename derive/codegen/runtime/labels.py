"""Gathers and scatter-adds by class labels, which are stored as floats."""

from typing import Any

import array_api_compat as compat
import numpy as np

from derive.codegen.runtime.array_api import (
    _cast_like,
    _check_entries,
    _full,
    _get_namespace,
    _mask_invalid,
)
from derive.codegen.runtime.dask_rows import _load_array
from derive.codegen.runtime.prefixes import _sort_prefixes


def _require_labels(labels: Any, name: str, class_count: int) -> Any:
    declaration = f"labels (integers from 0 to {class_count - 1})"
    return _check_entries(
        labels, name, declaration, lambda a: (abs(a).round() == a) & (a < class_count)
    )


def _require_unit_sum(values: Any, name: str) -> Any:
    """Raise ValueError unless a vector, or each row of a matrix, sums to 1."""
    xp = _get_namespace(values)  # array API only
    # Admits probabilities that were computed in float32, whatever their dtype is now.
    tolerance = 1e-6 + 8 * float(xp.finfo(values.dtype).eps)
    sums = xp.sum(values, axis=-1) if values.ndim else values
    location = f"{name}.sum(axis=1)" if values.ndim == 2 else f"{name}.sum()"
    sums = _check_entries(sums, location, "to be 1", lambda a: abs(a - 1) <= tolerance)
    values = _mask_invalid(values, xp.all(sums == sums))  # array API only
    return values


def _to_indices(labels: Any) -> Any:
    if (xp := _get_namespace(labels)) is not np:  # array API only
        return xp.astype(labels, xp.int32 if compat.is_jax_array(labels) else xp.int64)
    return np.asarray(labels, np.intp)


def _mask_invalid_labels(result: Any, labels: Any) -> Any:
    """Under `jax.jit`, invalid labels have become NaN, which a cast to integers would hide."""
    if not compat.is_jax_array(labels):
        return result
    return _mask_invalid(result, (labels == labels).all())


def _make_range(count: int, like: Any) -> Any:
    """Return 0, 1, ..., count - 1 in the dtype of `like`."""
    if (xp := _get_namespace(like)) is not np:  # array API only
        return xp.arange(count, dtype=like.dtype, device=compat.device(like))
    return np.arange(count, dtype=like.dtype)


def _encode_one_hot(labels: Any, class_count: int) -> Any:
    is_class = labels[:, None] == _make_range(class_count, labels)
    if (xp := _get_namespace(labels)) is not np:  # array API only
        return _mask_invalid_labels(xp.astype(is_class, labels.dtype), labels)
    return is_class.astype(labels.dtype)


def _gather_rows(array: Any, labels: Any) -> Any:
    """Row i of the result is array[labels[i]]."""
    array = _load_array(array)  # array API only
    rows = array[_to_indices(labels)]
    rows = _mask_invalid_labels(rows, labels)  # array API only
    return rows


def _gather_entries(matrix: Any, labels: Any) -> Any:
    """Entry i of the result is matrix[i, labels[i]]."""
    xp, matrix = _get_namespace(matrix), _load_array(matrix)  # array API only
    entries = xp.take_along_axis(matrix, _to_indices(labels)[:, None], axis=1)[:, 0]
    entries = _mask_invalid_labels(entries, labels)  # array API only
    return entries


def _scatter_add(array: Any, labels: Any, class_count: int) -> Any:
    """Row j of the result is the sum of the rows of `array` whose label is j."""
    indices, shape = _to_indices(labels), (class_count, *array.shape[1:])
    if _get_namespace(array) is not np:  # array API only
        zeros = _full(shape, _cast_like(0, array))
        if compat.is_torch_array(array):
            return zeros.index_add(0, indices, array)
        return _mask_invalid_labels(zeros.at[indices].add(array), labels)
    array = _load_array(array)  # array API only
    width = array.shape[1] if array.ndim == 2 else 1
    flat_indices = indices[:, None] * width + np.arange(width)
    sums = np.bincount(flat_indices.ravel(), array.ravel(), class_count * width)
    return sums.reshape(shape).astype(array.dtype, copy=False)


def _scatter_max(values: Any, labels: Any, class_count: int) -> Any:
    """Entry j is the largest of the `values` whose label is j, or of none, the least of all."""
    xp, values = _get_namespace(values), _load_array(values)  # array API only
    indices = _to_indices(labels)
    maxima = xp.zeros_like(_make_range(class_count, values)) + xp.min(values)
    if xp is not np:  # array API only
        if compat.is_torch_array(values):
            return maxima.scatter_reduce(0, indices, values, "amax")
        return maxima.at[indices].max(values)
    np.maximum.at(maxima, indices, values)
    return maxima


def _find_groups(keys: Any, values: Any) -> Any:
    """Label each of `values` by the rank of the equal key, or by len(keys) if there is none."""
    xp = _get_namespace(keys)  # array API only
    starts, stops = (_sort_prefixes(keys, values, side)[1] for side in ("left", "right"))
    return xp.where(starts < stops, starts, len(keys))


def _list_repeated_indices(outer: int, inner: int, is_tiled: bool, like: Any) -> Any:
    """Return the indices at which a gather is `np.tile` if `is_tiled`, or else `np.repeat`."""
    indices = np.arange(outer * inner)
    indices = indices % inner if is_tiled else indices // inner
    if (xp := _get_namespace(like)) is not np:  # array API only
        return xp.asarray(indices, dtype=like.dtype, device=compat.device(like))
    return indices.astype(like.dtype)


def _gather_pairs(matrix: Any, rows: Any, columns: Any) -> Any:
    """Entry i of the result is matrix[rows[i], columns[i]]."""
    matrix = _load_array(matrix)  # array API only
    entries = matrix[_to_indices(rows), _to_indices(columns)]
    entries = _mask_invalid_labels(entries, rows + columns)  # array API only
    return entries


def _scatter_pairs(values: Any, rows: Any, columns: Any, row_count: int, column_count: int) -> Any:
    """Entry (j, k) of the result is the sum of values[i] over rows[i] = j and columns[i] = k."""
    indices = _to_indices(rows) * column_count + _to_indices(columns)
    sums = _scatter_add(values, indices, row_count * column_count)
    sums = _mask_invalid_labels(sums, rows + columns)  # array API only
    return sums.reshape(row_count, column_count)
