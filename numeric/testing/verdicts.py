"""The two ways in which a check does not pass, and how its evidence is printed."""

import numpy as np
from numpy.typing import ArrayLike


class CheckFailed(AssertionError):
    """The code under test is wrong. The message says where, and how to see it again."""


class Inconclusive(Exception):
    """The check cannot tell whether the code is right. The message says why."""


def format_literal(value: ArrayLike, indent: int = 0) -> str:
    """Python that rebuilds a float64 value exactly, with later rows indented by `indent`."""
    array = np.asarray(value, dtype=float)
    if array.ndim == 0:
        return repr(float(array))
    if array.ndim == 1:
        return f"np.array({array.tolist()})"
    rows = (",\n" + " " * (indent + len("np.array(["))).join(map(str, array.tolist()))
    by_columns = array.flags.f_contiguous and not array.flags.c_contiguous
    return f"np.array([{rows}]" + (', order="F")' if by_columns else ")")


def format_assignments(values: dict[str, ArrayLike]) -> list[str]:
    """Lines of Python that define the named values."""
    lines = [f"{name} = {format_literal(value, len(name) + 3)}" for name, value in values.items()]
    return ["import numpy as np", *lines]


def format_brief(value: ArrayLike) -> str:
    """A value on one line, for reading and not for pasting."""
    text = np.array2string(
        np.asarray(value, dtype=float),
        separator=", ",
        threshold=12,
        formatter={"float_kind": lambda entry: f"{entry:.9g}"},
    )
    return " ".join(text.split())
