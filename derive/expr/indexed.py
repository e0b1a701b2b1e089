"""Nodes that select rows and entries by an index."""

from derive.expr.base import Expr
from derive.expr.errors import ShapeError
from derive.expr.shapes import SCALAR, Dimension, Shape


class Index(Expr):
    """An index that ranges over an axis of `size`. It is never used as a number."""

    __match_args__ = ("name",)

    def __init__(self, name: str, size: Dimension) -> None:
        super().__init__(SCALAR)
        self.name, self.size = name, size
        self.free_indices = frozenset([self])


class Entry(Expr):
    """`y[i]` and `X[i, j]` are entries; `X[i]` is row i as a column vector."""

    __match_args__ = ("base", "indices")
    is_linear = True

    def __init__(self, base: Expr, *indices: Index) -> None:
        sizes = tuple(index.size for index in indices)
        if not indices or sizes != base.shape[: len(indices)]:
            ranges = " and ".join(map(str, sizes))
            raise ShapeError(f"cannot index {base.shape} by indices that range over {ranges}")
        super().__init__(Shape(*base.shape[len(indices) :]), base, *indices)
        self.base, self.indices = base, indices


class Binder(Expr):
    """An operation over all values of one index. Several indices nest."""

    __match_args__ = ("index", "body")
    spelling = ""

    def __init__(self, index: Index, body: Expr) -> None:
        super().__init__(self.get_result_shape(index, body.shape), index, body)
        self.index, self.body = index, body
        self.free_indices = body.free_indices - {index}

    @classmethod
    def get_result_shape(cls, index: Index, shape: Shape) -> Shape:
        return shape


class IndexSum(Binder):
    spelling = "sum"
    is_linear = True


class IndexProduct(Binder):
    """Appears in likelihood derivations, never in a loss."""

    spelling = "prod"


class Rows(Binder):
    """The inverse of `Entry`: the vector or matrix whose i-th entry or row is the body."""

    spelling = "rows"
    is_linear = True

    @classmethod
    def get_result_shape(cls, index: Index, shape: Shape) -> Shape:
        if shape.columns != 1:
            raise ShapeError(f"rows needs a scalar or a vector for each row, not {shape}")
        return Shape(index.size, shape.rows)
