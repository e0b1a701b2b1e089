"""The conjugate gradient method for H x = b, from Hessian-vector products."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from numeric.inputs import Array

Product = Callable[[Array], Array]


class Iterate(NamedTuple):
    solution: Array
    step_length: float  # of the step that gave `solution`
    decrease: float  # of xᵀHx / 2 − bᵀx in that step
    is_converged: bool = False
    negative_direction: Array | None = None  # a direction of negative curvature
    flat_direction: Array | None = None  # a direction of zero curvature


def iterate_conjugate_gradients(multiply: Product, rhs: Array, rtol: float) -> Iterator[Iterate]:
    """Yield iterates until the relative residual is below `rtol` or a curvature is not positive."""
    solution, residual, direction, squared_norm = np.zeros_like(rhs), rhs, rhs, rhs @ rhs
    threshold, max_curvature = rtol**2 * squared_norm, 0.0
    while squared_norm > threshold:
        product = multiply(direction)
        curvature, squared_length = direction @ product, direction @ direction
        max_curvature = max(max_curvature, np.linalg.norm(product) / squared_length**0.5)
        if curvature < -1e-7 * max_curvature * squared_length:
            yield Iterate(solution, 0.0, 0.0, negative_direction=direction)
            return
        if not curvature > 1e-14 * max_curvature * squared_length:
            yield Iterate(solution, 0.0, 0.0, flat_direction=direction)
            return
        length = squared_norm / curvature
        solution, residual = solution + length * direction, residual - length * product
        squared_norm, previous = residual @ residual, squared_norm
        yield Iterate(solution, length, length * previous / 2, squared_norm <= threshold)
        direction = residual + squared_norm / previous * direction


def solve_conjugate_gradients(multiply: Product, rhs: Array, rtol: float) -> Iterate:
    """The last iterate, after at most 10 steps for each unknown and 2,000 in total."""
    last = Iterate(np.zeros_like(rhs), 0.0, 0.0)
    for iterate in islice(
        iterate_conjugate_gradients(multiply, rhs, rtol), min(10 * len(rhs), 2000)
    ):
        last = iterate
    return last
