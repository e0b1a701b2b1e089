"""Conversion of what a function under test returns."""

from typing import Any

import numpy as np


def to_array(value: Any) -> np.ndarray:
    """Convert `value` to NumPy. A PyTorch tensor that requires a gradient must be detached."""
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
