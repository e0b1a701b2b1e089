"""Convert arguments to float64 arrays, or raise an error naming the argument and the index."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numeric import labels

Array = NDArray[Any]
EPS = float(np.finfo(np.float64).eps)


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # a caller with a sparse array has imported it
    return sparse is not None and sparse.issparse(value)


def format_entry(name: str, index: Collection[Any]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


def raise_where(is_invalid: Array, name: str, values: Array, rule: str) -> None:
    """Raise for the first entry of `values` that `is_invalid` marks."""
    if is_invalid.any():
        index = np.unravel_index(np.argmax(is_invalid), is_invalid.shape)
        text = str(values[index]).replace("nan", "NaN")
        raise ValueError(f"{format_entry(name, index)} is {text}; {rule}")


def to_real_array(name: str, value: Any) -> Array:
    """A non-empty array of booleans, integers or floats. An ndarray is not copied."""
    if is_sparse(value):
        raise ValueError(f"{name} is sparse, and this solver is dense; pass {name}.toarray()")
    if hasattr(value, "__dask_graph__"):
        value = value.compute()  # np.asarray would drop the mask of a masked Dask array
    try:
        if isinstance(value, list | tuple) and np.ma.MaskedArray in set(map(type, value)):
            value = np.ma.stack(value)
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if array.dtype.kind == "c":
        raise_where(array.imag != 0, name, array, "complex numbers are not supported")
        raise ValueError(f"{name} has a complex dtype; pass its real part")
    if array.dtype.kind in "mM":
        raise ValueError(
            f"{name} contains dates or durations; convert them to numbers in some unit"
        )
    if array.dtype.kind not in "biuf":
        array = _from_objects(name, np.asarray(value, dtype=object))
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, array)
    return array


def _from_objects(name: str, array: Array) -> Array:
    kinds = set(map(type, array.flat))
    missing = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    invalid_types = {
        kind
        for kind in kinds - missing
        if not hasattr(kind, "__float__") or issubclass(kind, str | bytes | np.complexfloating)
    }
    for index, entry in np.ndenumerate(array) if invalid_types else ():
        if type(entry) in invalid_types:
            raise ValueError(
                f"{format_entry(name, index)} is {entry!r}, which is not a real number"
            )
    entries = [np.nan if type(entry) in missing else entry for entry in array.flat]
    return np.array(entries, dtype=np.float64).reshape(array.shape)


def to_finite_array(name: str, value: ArrayLike) -> Array:
    """A float64 array with no NaN or infinity."""
    array = to_real_array(name, value).astype(np.float64, copy=False)
    is_finite = np.isfinite(array)
    if not is_finite.all():
        raise_where(~is_finite, name, array, "every entry must be finite")
    return array


def as_matrix(name: str, array: Array) -> Array:
    """One row for each example. A vector is a single feature."""
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be a matrix or a vector, but its shape is {array.shape}")
    return array.reshape(len(array), -1)


def read_matrix(name: str, value: ArrayLike) -> Array:
    return as_matrix(name, to_finite_array(name, value))


def read_vector(name: str, value: ArrayLike) -> Array:
    """A finite vector. A single column counts as one."""
    array = read_matrix(name, value)
    if array.shape[1] != 1:
        raise ValueError(f"{name} must be a vector, but its shape is {array.shape}")
    return array[:, 0]


def check_row_count(name: str, array: Array, rows: int, other_name: str = "X") -> None:
    if len(array) != rows:
        raise ValueError(
            f"{other_name} has {rows} rows but {name} has {len(array)}; they must match"
        )


def read_examples(X: ArrayLike, y: ArrayLike, name: str = "X") -> tuple[Array, Array]:
    """A finite matrix, and a target for each of its rows."""
    features, targets = read_matrix(name, X), read_vector("y", y)
    check_row_count("y", targets, len(features), name)
    labels.check_row_labels(**{name: X, "y": y})
    return features, targets


def read_points(x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """The vectors `x` and `y` of a regression on one feature."""
    labels.check_row_labels(x=x, y=y)
    features, targets = read_examples(read_vector("x", x), y, name="x")
    return features[:, 0], targets


def read_row_weights(weights: ArrayLike | None, rows: int, other_name: str = "X") -> Array | None:
    if weights is None:
        return None
    array = read_vector("weights", weights)
    check_row_count("weights", array, rows, other_name)
    raise_where(array < 0, "weights", array, "a weight cannot be negative")
    if not array.any():
        raise ValueError("weights are all zero, so there is nothing to fit")
    return array


def read_new_rows(name: str, value: ArrayLike, width: int) -> Array:
    """Rows to predict at. A vector is many rows of one feature, or one row of many."""
    array = np.atleast_1d(to_finite_array(name, value))
    rows = array[None] if array.ndim == 1 and width > 1 else as_matrix(name, array)
    if rows.shape[1] != width:
        raise ValueError(f"{name} has shape {array.shape}, but the data had {width} column(s)")
    return rows


def read_number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """A finite positive number, or a nonnegative one if `allow_zero`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, numbers.Real):
        result = float(value)
        if 0 < result < np.inf or (allow_zero and result == 0):
            return result
    kind = "zero or positive" if allow_zero else "positive"
    raise ValueError(f"{name} must be a finite number, {kind}, but it is {value!r}")


def read_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, but it is {value!r}")
    return int(value)


def check_choice(name: str, value: Any, allowed: Collection[Any]) -> None:
    if value not in tuple(allowed):
        listed = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be one of {listed}, but it is {value!r}")
