"""Shapes: rows and columns, where a size of 1 denotes an absent axis."""

from typing import NamedTuple

from derive.expr.errors import ShapeError

Dimension = str | int


class Shape(NamedTuple):
    rows: Dimension = 1
    columns: Dimension = 1

    @property
    def is_scalar(self) -> bool:
        return self == (1, 1)

    @property
    def is_column(self) -> bool:
        return self.columns == 1 and self.rows != 1

    @property
    def is_row(self) -> bool:
        return self.rows == 1 and self.columns != 1

    @property
    def is_matrix(self) -> bool:
        return 1 not in self

    @property
    def transposed(self) -> "Shape":
        return Shape(self.columns, self.rows)

    def __str__(self) -> str:
        if self.is_scalar:
            return "a scalar"
        if self.is_column:
            return f"a vector of size {self.rows}"
        if self.is_row:
            return f"a row of size {self.columns}"
        return f"a matrix of shape {self.rows} x {self.columns}"


SCALAR = Shape()


def get_entrywise_shape(action: str, *shapes: Shape) -> Shape:
    """Return the common shape of the operands; a scalar broadcasts to any shape."""
    result = SCALAR
    for shape in shapes:
        if result == SCALAR:
            result = shape
        elif shape != result and shape != SCALAR:
            raise ShapeError(f"cannot {action} {result} and {shape}")
    return result


def get_product_shape(*shapes: Shape) -> Shape:
    """Return the shape of matrix products and scalings, grouped to the left."""
    result = SCALAR
    for shape in shapes:
        if result == SCALAR:
            result = shape
        elif shape != SCALAR:
            if result.columns != shape.rows:
                raise ShapeError(f"cannot multiply {result} by {shape}")
            result = Shape(result.rows, shape.columns)
    return result


def get_square_shape(function: str, shape: Shape) -> Shape:
    if shape.rows != shape.columns:
        raise ShapeError(f"{function} needs a square matrix, not {shape}")
    return shape
