"""Linear operations that are defined by their index form alone."""

from derive.expr import Expr, Shape, ShapeError
from derive.ops.protocols import IndexForm, Subscript
from derive.ops.reductions import Accumulation


class CumulativeSum(Accumulation):
    """The vector whose entry i is the sum of the operand's entries up to and including i."""

    spelling = numpy_spelling = "cumsum"
    operand = "n"

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        if shape.columns != 1:
            raise ShapeError(f"cumsum needs a vector, not {shape}")
        return shape

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr:
        return form.sum_over(self.shape.rows, lambda j: form.get_entry(self.arg, j), last=row)
