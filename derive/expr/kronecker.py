"""The constant matrices in which Kronecker products and `vec` are written."""

from derive.expr.shapes import Dimension, Shape
from derive.expr.sizes import multiply_sizes
from derive.expr.structured import StructuredMatrix


class Replication(StructuredMatrix):
    """kron(ones(outer), eye(inner)) if `is_tiled`, and otherwise kron(eye(outer), ones(inner)).

    Times a vector, the first is NumPy's `tile` and the second its `repeat`.
    """

    def __init__(self, outer: Dimension, inner: Dimension, is_tiled: bool) -> None:
        super().__init__(Shape(multiply_sizes(outer, inner), inner if is_tiled else outer))
        self.outer, self.inner, self.is_tiled = outer, inner, is_tiled
