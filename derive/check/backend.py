"""The primitives in which the table of operations is written."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from derive.check import arithmetic
from derive.check.arithmetic import Array, make_filled_array
from derive.check.functions import get_function_semantics
from derive.check.sizes import Sizes
from derive.expr import Dimension


class Backend:
    """Works on arrays of decimals. A subclass supplies another scalar type."""

    compute_pi = staticmethod(arithmetic.compute_pi)
    compute_power = staticmethod(arithmetic.compute_power)
    compute_determinant = staticmethod(arithmetic.compute_determinant)
    compute_inverse = staticmethod(arithmetic.compute_inverse)

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes

    def convert_number(self, value: Fraction | int) -> Any:
        return Decimal(value) if isinstance(value, int) else self.sizes.convert_number(value)

    def make_constant(self, value: Fraction | int, shape: tuple[int, int] = (1, 1)) -> Array:
        return make_filled_array(shape, self.convert_number(value))

    def make_identity(self, size: Dimension) -> Array:
        length = self.sizes[size]
        matrix = self.make_constant(0, (length, length))
        matrix.flat[:: length + 1] = self.convert_number(1)
        return self.sizes.remove_weight(matrix, size)

    def apply_function(self, name: str, *operands: Array) -> Array:
        return np.frompyfunc(get_function_semantics(name).evaluate, len(operands), 1)(*operands)

    def sum_axis(self, array: Array, axis: int, size: Dimension) -> Array:
        """Sum over `axis`, whose dimension is `size`, and keep it with length 1."""
        return self.sizes.apply_weight(array.sum(axis=axis, keepdims=True), size)

    def choose_shift(self, exponents: Array, axis: int) -> Array:
        """Return what to subtract from `exponents` so that their exponentials cannot overflow."""
        return exponents.max(axis=axis, keepdims=True)

    def compute_matrix_power(self, base: Array, exponent: int, size: Dimension) -> Array:
        """Square repeatedly; `np.linalg.matrix_power` rejects stacks of object arrays."""
        base, result = self.sizes.apply_weight(base, size), self.make_identity(size)
        for position, bit in enumerate(reversed(f"{exponent:b}")):
            base = base @ base if position else base
            if bit == "1":
                result = result @ base
        return result
