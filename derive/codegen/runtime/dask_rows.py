"""Reductions over Dask arrays, one task for each chunk of rows. Dask is imported lazily."""

import sys
from typing import Any

import array_api_compat as compat
import numpy as np

from derive.codegen.runtime.arguments import _SHAPES, _to_real_array

_ROW_SIZE = ""


def _is_dask(array: Any) -> bool:
    return compat.is_dask_array(array)


def _load_array(array: Any) -> Any:
    return array.compute() if _is_dask(array) else array


def _validate_dask_array(name: str, array: Any) -> Any:
    """Chunks that may contain masked entries or objects are validated when they are computed."""
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has unknown chunk sizes; call {name}.compute_chunk_sizes() first")
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must contain real numbers, not {array.dtype}")
    if array.dtype != object and not np.ma.isMaskedArray(array._meta):
        return array
    meta = np.empty((0,) * array.ndim, float if array.dtype == object else array.dtype)
    return array.map_blocks(lambda chunk: _to_real_array(name, chunk), meta=meta)


def _align_row_chunks(arrays: dict[str, Any]) -> dict[str, Any]:
    """Give the arrays with `_ROW_SIZE` rows equal row chunks, and load the others into memory."""
    if not any(map(_is_dask, arrays.values())):
        return arrays
    import cloudpickle
    import dask.array

    if __name__ in sys.modules:  # so that the workers need no copy of this file
        cloudpickle.register_pickle_by_value(sys.modules[__name__])
    row_arrays = [name for name in arrays if _SHAPES[name][:1] == (_ROW_SIZE,)]
    lazy = sorted(
        (arrays[name] for name in row_arrays if _is_dask(arrays[name])), key=lambda a: -a.ndim
    )
    return {
        name: dask.array.asarray(array).rechunk((lazy[0].chunks[0], *array.shape[1:]))
        if lazy and name in row_arrays
        else _load_array(array)
        for name, array in arrays.items()
    }


def _reduce_row_blocks(function: Any, *arrays: Any, stacked: int = 0) -> Any:
    """Evaluate `function(*arrays)`; for Dask arrays, on each chunk of rows, on its worker.

    The results are summed, except the last `stacked`, which are concatenated.
    """
    if not _is_dask(arrays[0]):
        return function(*arrays)
    from dask import delayed

    def combine_parts(*parts: Any) -> Any:
        columns = list(zip(*(p if isinstance(p, tuple) else (p,) for p in parts), strict=True))
        sum_count = len(columns) - stacked
        results = [*map(sum, columns[:sum_count]), *map(np.concatenate, columns[sum_count:])]
        return tuple(results) if len(results) > 1 else results[0]

    chunks = zip(*(a.to_delayed(optimize_graph=False).ravel() for a in arrays), strict=True)
    delayed_function, delayed_combine = delayed(function), delayed(combine_parts)
    parts = [delayed_function(*chunk) for chunk in chunks]
    while len(parts) > 1:
        parts = [delayed_combine(*parts[start : start + 8]) for start in range(0, len(parts), 8)]
    result = parts[0].compute()
    _release_finished_tasks()
    return result


def _release_finished_tasks() -> None:
    """Make a round trip to the scheduler, so that it drops finished tasks before the next call.

    Leftover tasks keep their priority. They would load chunks long before they are consumed.
    """
    from dask.base import get_scheduler

    client: Any = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "nthreads"):
        client.nthreads()
