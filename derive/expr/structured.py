"""Piecewise constant arrays: the normal form of subscripts, bounded sums and class labels."""

from derive.expr.base import Expr
from derive.expr.errors import ShapeError
from derive.expr.nodes import Identity, Transpose
from derive.expr.shapes import Dimension, Shape
from derive.expr.sizes import multiply_sizes

Offset = Dimension | None  # None for no bound

COMPARISON_SPELLINGS = {"<": "outer_lt", "<=": "outer_le", "=": "outer_eq"}


class StructuredMatrix(Expr):
    """A matrix whose entry (i, j) is 1 if a condition on i and j is true, and 0 otherwise."""


class Band(StructuredMatrix):
    """Entry (i, j) is 1 if lower <= j - i <= upper. Indices count from 0.

    With B = Band(n - 1, n, 1, 1), entry i of B x is x[i + 1]. With B = Band(n, n, None, 0), it is
    the sum of x[j] over j <= i.
    """

    __match_args__ = ("lower", "upper")

    def __init__(self, rows: Dimension, columns: Dimension, lower: Offset, upper: Offset) -> None:
        super().__init__(Shape(rows, columns))
        self.lower, self.upper = lower, upper

    def get_call(self) -> tuple[str, tuple[Dimension, ...]]:
        """Return the function name and arguments in the notation; `eye` and `tri` are NumPy's."""
        rows, columns = self.shape
        assert self.upper is not None  # see make_band
        if self.lower is None:
            is_default = rows == columns and self.upper == 0
            return "tri", (rows,) if is_default else (rows, columns, self.upper)
        if self.lower == self.upper:
            return "eye", (rows, columns, self.upper)
        return "band", (rows, columns, self.lower, self.upper)


def make_band(rows: Dimension, columns: Dimension, lower: Offset, upper: Offset) -> Expr:
    """Return the band in canonical form, where `upper` is not None. One bound is required."""
    if upper is None:
        assert lower is not None
        return Transpose(Band(columns, rows, None, multiply_sizes(-1, lower)))
    is_identity = rows == columns and lower == upper == 0
    return Identity(rows) if is_identity else Band(rows, columns, lower, upper)


class OneHot(StructuredMatrix):
    """Entry (i, j) is 1 if labels[i] = j. The labels are integers from 0 to class_count - 1.

    With Y = OneHot(k, y), row i of Y W is W[y[i]], and row j of Y' X sums the rows in class j.
    """

    __match_args__ = ("labels",)

    def __init__(self, class_count: Dimension, labels: Expr) -> None:
        if labels.shape.columns != 1:
            raise ShapeError(f"onehot needs a vector of labels, not {labels.shape}")
        super().__init__(Shape(labels.shape.rows, class_count), labels)
        self.class_count, self.labels = class_count, labels


class ComparisonMatrix(StructuredMatrix):
    """Entry (i, j) is 1 if `left[i] sign right[j]`, where `sign` is "<", "<=" or "=".

    With R = ComparisonMatrix("<=", t, t), entry i of R x is the sum of x[j] over t[j] >= t[i].
    """

    __match_args__ = ("sign", "left", "right")

    def __init__(self, sign: str, left: Expr, right: Expr) -> None:
        for operand in (left, right):
            if operand.shape.columns != 1:
                raise ShapeError(f"{COMPARISON_SPELLINGS[sign]} needs vectors, not {operand.shape}")
        super().__init__(Shape(left.shape.rows, right.shape.rows), left, right)
        self.sign, self.left, self.right = sign, left, right


class IndexVector(Expr):
    """The vector of the `size` consecutive integers from `start`."""

    __match_args__ = ("size", "start")

    def __init__(self, size: Dimension, start: Dimension) -> None:
        super().__init__(Shape(size))
        self.size, self.start = size, start
