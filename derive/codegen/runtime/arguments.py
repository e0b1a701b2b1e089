"""Checks and conversions of arguments."""

import sys
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike  # noqa: F401  (signatures use it)

_SHAPES: dict[str, tuple[str | int, ...]] = {}
_MAY_BE_SPARSE: tuple[str, ...] = ()
_FLOAT64 = np.dtype(np.float64)
_DOUBLE = np.float64(0)
_VALIDATION_BLOCK_SIZE = 1 << 16
# For each (argument, fact) that is expensive to check, a fingerprint of the last valid value.
_VALID_FINGERPRINTS: dict[tuple[str, str], Any] = {}


def _are_float64_arrays(*arrays: Any) -> bool:
    for array in arrays:
        if type(array) is not np.ndarray or array.dtype is not _FLOAT64:
            return False
    return True


def _are_floats(*numbers: Any) -> bool:
    return set(map(type, numbers)) <= {float, np.float64}


def _validate_arguments(**arguments: Any) -> Any:
    """Check shapes, and convert to float32 if all float arrays have it, or else to float64."""
    arrays = {name: _to_real_array(name, value) for name, value in arguments.items()}
    _check_shapes({name: array.shape for name, array in arrays.items()})
    _check_labels(arguments)
    array_names = [name for name in arrays if _SHAPES[name]] or list(arrays)
    widths = {arrays[name].dtype.itemsize for name in array_names if arrays[name].dtype.kind == "f"}
    dtype = np.float32 if widths and max(widths) <= 4 else np.float64
    values = [
        array.astype(dtype, copy=False) if _SHAPES[name] else dtype(array.item())
        for name, array in arrays.items()
    ]
    return values if len(values) > 1 else values[0]


def _to_real_array(name: str, value: Any) -> Any:
    if hasattr(value, "tocsr"):
        if name not in _MAY_BE_SPARSE:
            value = value.toarray()
        elif value.format not in ("csr", "csc"):
            value = value.tocsr()
    elif hasattr(value, "filled") and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    else:
        array = np.asarray(value)
        if hasattr(value, "isna") and array.dtype.kind == "f" and np.isnan(array).any():
            array = np.asarray(value.astype(object))  # pandas converts pd.NA to NaN
        value = _convert_objects(name, array) if array.dtype == object else array
    if value.dtype.kind not in "biuf":
        raise ValueError(f"{name} must contain real numbers, not {value.dtype}")
    return value


def _convert_objects(name: str, array: Any) -> Any:
    """Convert to float64. Unlike `astype` alone, reject text and missing values."""
    invalid_types = {
        entry_type
        for entry_type in set(map(type, array.flat))
        if not hasattr(entry_type, "__float__")
        or issubclass(entry_type, str | bytes | np.complexfloating | np.datetime64 | np.timedelta64)
    }
    for index, entry in np.ndenumerate(array) if invalid_types else ():
        if type(entry) in invalid_types:
            location = _format_entry(name, index)
            raise ValueError(f"{name} must contain real numbers, but {location} is {entry!r}")
    return array.astype(np.float64)


def _format_entry(name: str, index: Any) -> str:
    return f"{name}{[int(position) for position in index] or ''}"


def _check_labels(arguments: dict[str, Any]) -> None:
    """Reject pandas arguments whose labels contradict pairing their entries by position."""
    pandas = sys.modules.get("pandas")  # a caller with a pandas object has imported it
    axes = [
        (size, f"{name}.{attribute}", labels)
        for name, value in arguments.items()
        if pandas and isinstance(value, (pandas.Series, pandas.DataFrame))
        for size, attribute, labels in zip(
            _SHAPES[name], ("index", "columns"), value.axes, strict=False
        )
    ]
    for (size, name, labels), (other_size, other_name, other_labels) in combinations(axes, 2):
        if size == other_size and _are_misaligned(labels, other_labels):
            raise ValueError(
                f"the labels in {other_name} are in a different order from those in {name}; "
                "use reindex() to match them by label, or to_numpy() to match them by position"
            )


def _are_misaligned(left: Any, right: Any) -> bool:
    if left.equals(right):
        return False
    combined = left.to_flat_index().append(right.to_flat_index())
    codes = combined.factorize(use_na_sentinel=False)[0].reshape(2, -1)
    if np.array_equal(*np.sort(codes)):
        return not np.array_equal(*codes)
    if list(range(len(left))) in (list(left), list(right)):  # the default index labels nothing
        return False
    # A constant offset between the shared labels is a lag, as in y[1:] against y[:-1].
    _, left_positions, right_positions = np.intersect1d(codes[0], codes[1], return_indices=True)
    return len(np.unique(left_positions - right_positions)) > 1


def _check_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    """Reject a shape that differs from its declaration, so that nothing broadcasts by accident."""
    sizes: dict[str | int, tuple[int, str]] = {}
    for name in sorted(shapes, key=lambda name: len(shapes[name]) != len(_SHAPES[name])):
        shape, declared = shapes[name], _SHAPES[name]
        is_valid = len(shape) == len(declared) or (shape == (1,) and not declared)
        for size, length in zip(declared, shape, strict=False) if is_valid else ():
            known = size if isinstance(size, int) else sizes.setdefault(size, (length, name))[0]
            is_valid = is_valid and length == known
        if not is_valid:
            expected = tuple(sizes[size][0] if size in sizes else size for size in declared)
            sources = dict.fromkeys(sizes[size][1] for size in declared if size in sizes)
            reasons = [f"{other} has shape {shapes[other]}" for other in sources if other != name]
            message = f"{name} has shape {shape} but must have shape {expected}".replace("'", "")
            declaration = " x ".join(map(str, declared)) or "scalar"
            raise ValueError(", and ".join([f"{message}: it is declared {declaration}", *reasons]))


def _check_length(array: Any, name: str, axis: int, size: str, expected: int) -> None:
    if array.shape[axis] != expected:
        raise ValueError(
            f"{name} has shape {tuple(array.shape)}, but its axis {axis} is declared {size}, "
            f"which the shapes of the arguments make {expected}"
        )


def _check_minimum_size(size: str, length: int) -> None:
    if length < 1:
        raise ValueError(f"{size} must be at least 1, but the arguments make it {length}")


def _split_direction(direction: Any, count: int) -> Any:
    if not isinstance(direction, tuple | list) or len(direction) != count:
        raise ValueError(f"the direction must be a tuple of {count}, with a part for each variable")
    return direction


def _to_dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _require_symmetric(matrix: Any, name: str) -> Any:
    """Return a fingerprint of `matrix`: itself, or if it is large, its product with a vector.

    Two products with a vector cost less than reading a large matrix by columns.
    """
    if len(matrix) <= 64:
        left, right = matrix, matrix.T
        if (left == right).all():
            return left
    else:
        probe = np.sin(np.arange(1, len(matrix) + 1, dtype=matrix.dtype))
        left, right = matrix @ probe, probe @ matrix
    if abs(left - right).max() > np.sqrt(np.finfo(matrix.dtype).eps) * abs(left).max():
        _raise_asymmetric(matrix, name)
    return left


def _raise_asymmetric(matrix: Any, name: str) -> None:
    row, column = divmod(int(abs(matrix - matrix.T).argmax()), len(matrix))
    raise ValueError(
        f"{name} is declared symmetric, but differs from its transpose: {name}[{row}, {column}] is "
        f"{matrix[row, column]} and {name}[{column}, {row}] is {matrix[column, row]}"
    )


def _require_definite(matrix: Any, name: str) -> None:
    """Factorise only when the fingerprint changes, so that repeated calls cost O(n**2)."""
    fingerprint = _require_symmetric(matrix, name).tobytes()
    if _VALID_FINGERPRINTS.get((name, "definite")) != fingerprint:
        _check_semidefinite(matrix, name)
        _VALID_FINGERPRINTS[name, "definite"] = fingerprint


def _check_semidefinite(matrix: Any, name: str) -> None:
    """Accept a singular matrix, such as a kernel matrix: code that inverts it tests its rank."""
    limits, diagonal = np.finfo(matrix.dtype), abs(matrix.diagonal())
    shift = np.sqrt(limits.eps) * diagonal + limits.eps * diagonal.max(initial=0) + limits.tiny
    try:
        np.linalg.cholesky(matrix + np.diag(shift))
    except np.linalg.LinAlgError:
        message = f"{name} is not positive definite, as declared: it has a negative eigenvalue"
        raise np.linalg.LinAlgError(message) from None


def _check_entries(values: Any, name: str, declaration: str, is_valid: Callable[..., Any]) -> Any:
    """Raise ValueError for the first entry of `values` that fails the elementwise `is_valid`."""
    entries = values.data if hasattr(values, "tocsr") else values
    if not _are_all_valid(entries, is_valid):
        _raise_invalid_entry(values, name, declaration, is_valid)
    return values


def _are_all_valid(entries: Any, is_valid: Callable[..., Any]) -> Any:
    if not entries.ndim:
        return is_valid(entries)
    if entries.size <= _VALIDATION_BLOCK_SIZE:
        return np.count_nonzero(is_valid(entries)) == entries.size
    rows = entries.T if entries.flags.f_contiguous else entries
    step = 1 + _VALIDATION_BLOCK_SIZE * len(rows) // rows.size
    return all(is_valid(rows[start : start + step]).all() for start in range(0, len(rows), step))


def _raise_invalid_entry(
    values: Any, name: str, declaration: str, is_valid: Callable[..., Any]
) -> None:
    if hasattr(values, "tocsr"):
        stored = values.tocoo()
        position = np.argmin(is_valid(stored.data))
        index: Any = stored.row[position], stored.col[position]
        entry = stored.data[position]
    else:
        index = np.unravel_index(int(np.argmin(is_valid(values))), values.shape)
        entry = values[index]
    location = _format_entry(name, index)
    raise ValueError(f"{name} is declared {declaration}, but {location} is {float(entry)}")


def _are_dense(*matrices: Any) -> bool:
    return set(map(type, matrices)) == {np.ndarray}
