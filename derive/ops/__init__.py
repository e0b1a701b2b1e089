"""Each operation and each entrywise function, defined once with all its properties.

Passes ask a node for its properties. Only code that must name an operation imports its class,
from the module that defines it.
"""

from derive.ops import eigenvectors, extrema, indexing, linalg, reductions, special, spectral
from derive.ops.elementwise import FUNCTIONS, Function
from derive.ops.operation import OPERATIONS, MissingPropertyError, Operation

__all__ = [
    "FUNCTIONS",
    "OPERATIONS",
    "Function",
    "MissingPropertyError",
    "Operation",
    "eigenvectors",
    "extrema",
    "indexing",
    "linalg",
    "reductions",
    "special",
    "spectral",
]
