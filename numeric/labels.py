"""Match pandas labels between arguments, so that no row or column is paired with the wrong one."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

Labels = tuple[Any, ...]


def get_index(value: Any) -> Any:
    """The index of a Series or DataFrame; None for any other value."""
    pandas = sys.modules.get("pandas")  # a caller with a pandas object has imported it
    return value.index if pandas and isinstance(value, pandas.Series | pandas.DataFrame) else None


def get_columns(value: Any) -> Labels | None:
    """The column labels of a data frame; None for any other value."""
    columns = getattr(value, "columns", None)
    return None if columns is None else tuple(columns)


def is_series(value: Any) -> bool:
    return get_index(value) is not None and value.ndim == 1


def _is_default(labels: Sequence[Any]) -> bool:
    """Whether `labels` is 0, 1, 2, ..., which pandas assigns to unlabelled data."""
    return all(isinstance(label, int) and label == index for index, label in enumerate(labels))


def check_row_labels(**arguments: Any) -> None:
    """Raise ValueError if pairing the rows of `arguments` by position contradicts their indexes."""
    indexes = [(name, get_index(value)) for name, value in arguments.items()]
    indexes = [(name, index) for name, index in indexes if index is not None]
    for position, (name, index) in enumerate(indexes):
        for other_name, other_index in indexes[:position]:
            if len(index) == len(other_index) and _is_misaligned(index, other_index):
                raise ValueError(
                    f"the row labels of {name} are in a different order from those of "
                    f"{other_name}; pass {name}.loc[{other_name}.index] to match rows by label, "
                    f"or {name}.to_numpy() to match them by position"
                )


def _is_misaligned(left: Any, right: Any) -> bool:
    if left.equals(right):
        return False
    combined = left.to_flat_index().append(right.to_flat_index())
    codes = combined.factorize(use_na_sentinel=False)[0].reshape(2, -1)
    if np.array_equal(*np.sort(codes)):
        return not np.array_equal(*codes)
    if _is_default(left) or _is_default(right):
        return False
    # A constant offset between the shared labels is a lag, as in y[1:] against y[:-1].
    _, left_positions, right_positions = np.intersect1d(codes[0], codes[1], return_indices=True)
    return len(np.unique(left_positions - right_positions)) > 1


def find_permutation(name: str, given: Labels, expected: Labels) -> list[int] | None:
    """The index in `given` of each label in `expected`, or None to match by position."""
    if given == expected:
        return None
    positions = {label: index for index, label in enumerate(given)}
    expected_set = set(expected)
    if positions.keys() == expected_set:
        if len(given) == len(expected) == len(positions):
            return [positions[label] for label in expected]
        raise ValueError(f"{name} cannot be matched to the columns by name: a label is duplicated")
    if expected_set.isdisjoint(given) and (_is_default(given) or _is_default(expected)):
        return None
    missing = [label for label in expected if label not in positions]
    unexpected = [label for label in given if label not in expected_set]
    raise ValueError(
        f"the labels of {name} do not match the columns of the data: missing {missing[:8]}, "
        f"unexpected {unexpected[:8]}; rename them, or pass {name}.to_numpy() to match by position"
    )


def match_columns(name: str, value: Any, columns: Labels | None) -> Any:
    """`value` with its columns in the order of `columns`.

    A Series is one row, labelled by its index, unless there is only one column.
    """
    if columns is None:
        return value
    if not is_series(value):
        given = get_columns(value)
        order = None if given is None else find_permutation(name, given, columns)
        return value if order is None else value[list(columns)]
    if len(columns) > 1:
        order = find_permutation(name, tuple(value.index), columns)
        return value if order is None else value.iloc[order]
    if isinstance(value.name, str) and tuple(value.index[:2]) != columns:
        find_permutation(name, (value.name,), columns)
    return value


def match_coefficients(name: str, value: Any, columns: Labels | None, intercept: bool) -> Any:
    """`value`, indexed by coefficient, with the intercept first and then in the order of `columns`.

    The intercept has the label "intercept", or else the only label that is not in `columns`.
    """
    index = get_index(value)
    if index is None or (intercept and _is_default(index)):
        return value
    given = tuple(index)
    if columns is None or (
        _is_default(columns) and set(map(str, columns)).isdisjoint(map(str, given))
    ):
        columns = tuple(label for label in given if not (intercept and label == "intercept"))
        if len(columns) == len(given):
            return value
    elif all(isinstance(label, str) for label in given):
        columns = tuple(map(str, columns))  # as in Fit.names
    if intercept:
        others = [label for label in given if label not in columns]
        columns = (others[0] if len(others) == 1 else "intercept", *columns)
    order = find_permutation(name, given, columns)
    return value if order is None else value.iloc[order]
