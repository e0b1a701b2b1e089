"""Copies of an objective on some of its rows or columns."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from numeric import inputs
from numeric.inputs import Array
from numeric.optimize.objective import Objective, compute_lazy


def can_index_data(objective: Objective) -> bool:
    return all(
        isinstance(value, np.ndarray) or inputs.is_sparse(value) or hasattr(value, "dask")
        for value in objective.data
    )


def _take_entries(value: Any, indices: Array, axis: int) -> Any:
    if isinstance(value, np.ndarray):
        return value.take(indices, axis)
    if inputs.is_sparse(value) and value.format not in ("csr", "csc"):
        value = value.tocsr()
    return value[:, indices] if axis else value[indices]


def get_row_count(objective: Objective) -> int:
    module = objective.module
    return int(objective.data[module.DATA.index(module.ROW_DATA[0])].shape[0])


def select_rows(objective: Objective, rows: Array) -> Objective:
    """The objective on those rows of the module's ROW_DATA, which are loaded into memory."""
    module, selected = objective.module, copy.copy(objective)
    selected.data = compute_lazy(
        [
            _take_entries(value, rows, 0) if name in module.ROW_DATA else value
            for name, value in zip(module.DATA, objective.data, strict=True)
        ]
    )
    return selected


def get_sparse_entries(objective: Objective) -> Array:
    """The flat indices of the variable that the module's SPARSITY_AXES names."""
    name = next(name for name in objective.names if name in objective.module.SPARSITY_AXES)
    return objective.indices[name]


def compute_hessian_block(objective: Objective, x: Array, mask: Array) -> Array:
    """The Hessian in the entries of `mask`. The others must be sparse entries that are zero."""
    module, columns = objective.module, np.flatnonzero(mask[get_sparse_entries(objective)])
    arguments = []
    values = [*objective.split_point(x), *objective.data]
    for name, value in zip((*objective.names, *module.DATA), values, strict=True):
        for axis in module.SPARSITY_AXES.get(name, ()):
            value = _take_entries(value, columns, axis)
        arguments.append(value)
    return objective.sign * np.asarray(compute_lazy(module.hessian(*arguments)), float)
