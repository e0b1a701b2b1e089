"""The argument values at which format 1's losses were recorded."""

from random import Random

import numpy as np


def make_arguments(symbols):
    """Return values by name. Sizes get the lengths 2, 3, 4, … in order of first occurrence."""
    lengths, arguments = {}, {}
    for symbol in symbols:
        shape = [
            axis if isinstance(axis, int) else lengths.setdefault(axis, len(lengths) + 2)
            for axis in symbol.axes
        ]
        generator = Random(symbol.name)
        entries = [0.1 + 0.8 * generator.random() for _ in range(int(np.prod(shape)))]
        arguments[symbol.name] = np.reshape(entries, shape)
    return arguments


def get_signature(symbols):
    """Return each argument's name and shape, independently of the names of the sizes."""
    return [[name, list(value.shape)] for name, value in make_arguments(symbols).items()]
