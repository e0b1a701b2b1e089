"""The helpers that differ for the array API. NumPy's functions dispatch lazily on Dask arrays."""

import importlib
from collections.abc import Callable
from typing import Any

import array_api_compat as compat
import numpy as np

from derive.codegen.runtime.arguments import (
    _SHAPES,
    _VALID_FINGERPRINTS,
    _check_labels,
    _check_semidefinite,
    _check_shapes,
    _raise_asymmetric,
    _raise_invalid_entry,
    _to_real_array,
)
from derive.codegen.runtime.dask_rows import (
    _align_row_chunks,
    _is_dask,
    _load_array,
    _validate_dask_array,
)

_MAX_FACTORISED_DASK_ROWS = 4096  # a larger matrix may not fit in memory


def _get_namespace(array: Any) -> Any:
    is_numpy = isinstance(array, np.ndarray | np.generic | float | int) or _is_dask(array)
    return np if is_numpy else compat.array_namespace(array)


def _validate_arguments(**arguments: Any) -> Any:
    """Check shapes, and convert the arguments to one library, device and floating dtype."""
    arrays = {name: _validate_array(name, value) for name, value in arguments.items()}
    _check_shapes({name: tuple(array.shape) for name, array in arrays.items()})
    _check_labels(arguments)
    foreign = {name: array for name, array in arrays.items() if _get_namespace(array) is not np}
    leading = foreign or arrays
    like = next(iter(leading.values()))
    xp = compat.array_namespace(*foreign.values()) if foreign else np
    for name, array in leading.items():
        if xp.isdtype(array.dtype, "complex floating"):
            raise ValueError(f"{name} must contain real numbers, not {array.dtype}")
    dtypes = [array.dtype for name, array in leading.items() if _SHAPES[name]]
    dtypes = dtypes or [array.dtype for array in leading.values()]
    bits = [xp.finfo(dtype).bits for dtype in dtypes if xp.isdtype(dtype, "real floating")]
    widest = xp.result_type(float) if compat.is_jax_array(like) else xp.float64
    dtype = xp.float32 if bits and max(bits) <= 32 else widest
    for name, array in arrays.items():
        if not foreign:
            array = array.astype(dtype, copy=False)
        elif name in foreign:
            array = xp.astype(array, dtype, copy=False)
        else:
            array = np.asarray(_load_array(array), f"float{xp.finfo(dtype).bits}")
            if any(stride < 0 or stride % array.itemsize for stride in array.strides):
                array = array.copy()  # PyTorch rejects such strides
            array = xp.asarray(array, dtype=dtype, device=compat.device(like))
        arrays[name] = array if _SHAPES[name] else xp.reshape(array, ())[()]
    values = list(_align_row_chunks(arrays).values())
    return values if len(values) > 1 else values[0]


def _validate_array(name: str, value: Any) -> Any:
    if _is_dask(value):
        return _validate_dask_array(name, value)
    is_foreign = compat.is_array_api_obj(value) and not compat.is_numpy_array(value)
    return value if is_foreign else _to_real_array(name, value)


def _cast_like(value: Any, array: Any) -> Any:
    """Convert a number or a NumPy array to the library, dtype and device of `array`."""
    xp = _get_namespace(array)
    if _get_namespace(value) is not np:
        return value
    if xp is np:
        return array.dtype.type(value)
    return xp.asarray(value, dtype=array.dtype, device=compat.device(array))


def _full(shape: Any, value: Any) -> Any:
    shape = shape if isinstance(shape, tuple) else (shape,)
    return _copy(_get_namespace(value).broadcast_to(value, shape))[()]


def _copy(array: Any) -> Any:
    return array * 1


def _is_true(condition: Any) -> bool:
    try:
        return bool(condition)
    except TypeError:  # under `jax.jit` there are no values to check
        return False


def _to_numpy(array: Any) -> Any:
    """Copy `array` to the host. Under `jax.jit` this raises TypeError."""
    return np.asarray(array.detach().cpu() if compat.is_torch_array(array) else array)


def _mask_invalid(values: Any, is_valid: Any) -> Any:
    """Under `jax.jit` no exception can depend on `values`, so invalid ones become NaN."""
    if not compat.is_jax_array(values) or _is_true(is_valid.all()):
        return values
    return _get_namespace(values).where(is_valid, values, np.nan)


def _require_symmetric(matrix: Any, name: str) -> Any:
    xp = _get_namespace(matrix)
    tolerance = xp.finfo(matrix.dtype).eps ** 0.5 * xp.max(xp.abs(matrix))
    is_asymmetric = xp.max(xp.abs(matrix - matrix.T)) > tolerance
    if _is_true(is_asymmetric):
        _raise_asymmetric(_to_numpy(matrix), name)
    return _mask_invalid(matrix, ~is_asymmetric)


def _require_definite(matrix: Any, name: str) -> Any:
    """Factorise only when the fingerprint changes, so that repeated calls cost O(n**2)."""
    matrix = _require_symmetric(matrix, name)
    if not _is_dask(matrix):
        probe = _cast_like(np.sin(np.arange(1, len(matrix) + 1)), matrix)
        try:
            fingerprint = _to_numpy(matrix @ probe).tobytes()
        except TypeError:  # under `jax.jit` there are no values to check
            return matrix
    elif len(matrix) <= _MAX_FACTORISED_DASK_ROWS:
        fingerprint = matrix.name
    else:
        return matrix
    if _VALID_FINGERPRINTS.get((name, "definite")) != fingerprint:
        _check_semidefinite(_to_numpy(matrix), name)
        _VALID_FINGERPRINTS[name, "definite"] = fingerprint
    return matrix


def _check_entries(values: Any, name: str, declaration: str, is_valid: Callable[..., Any]) -> Any:
    """Raise ValueError for the first entry of `values` that fails the elementwise `is_valid`."""
    if _is_dask(values):  # its name identifies its contents, so one pass serves all calls
        if _VALID_FINGERPRINTS.get((name, declaration)) != values.name:
            if not is_valid(values).all():
                _raise_invalid_entry(values, name, declaration, is_valid)
            _VALID_FINGERPRINTS[name, declaration] = values.name
        return values
    are_valid = is_valid(values).all()
    if _is_true(~are_valid):
        _raise_invalid_entry(_to_numpy(values), name, declaration, is_valid)
    return _mask_invalid(values, are_valid)


def _import_scipy(submodule: str, array: Any) -> Any:
    """Import `special` or `linalg` from the library of `array`."""
    if compat.is_torch_array(array):
        return importlib.import_module(f"torch.{submodule}")
    return importlib.import_module(
        f"{'jax.' if compat.is_jax_array(array) else ''}scipy.{submodule}"
    )


def _nonzero(divisor: Any) -> Any:
    """Replace 0 by infinity: at a kink, the quotient is then the subgradient 0."""
    return _get_namespace(divisor).where(divisor == 0, _cast_like(np.inf, divisor), divisor)


def _erf(a: Any) -> Any:
    return _import_scipy("special", a).erf(a)


def _erfc(a: Any) -> Any:
    return _import_scipy("special", a).erfc(a)


def _loggamma(a: Any) -> Any:
    return _import_scipy("special", a).gammaln(a)


def _digamma(a: Any) -> Any:
    return _import_scipy("special", a).digamma(a)


def _polygamma(order: int, a: Any) -> Any:
    if _is_dask(a):
        return a.map_blocks(lambda block: _polygamma(order, block), dtype=a.dtype)
    values = _import_scipy("special", a).polygamma(order, a)
    return np.asarray(values, np.result_type(a, 1.0))[()] if _get_namespace(a) is np else values
