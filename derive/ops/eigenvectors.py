"""The eigenvectors of the largest and the smallest eigenvalue of the symmetric part."""

from derive.expr import ONE, Expr, Mul, Shape, make_band
from derive.expr.shapes import get_square_shape
from derive.expr.sizes import subtract_sizes
from derive.ops.linalg import SquareOperation
from derive.ops.protocols import RuleEntry
from derive.ops.spectral import SymmetricEigenvectors


def _make_rule(spelling: str, extreme: str, sign: str) -> RuleEntry:
    """Adding ±vvᵀ makes λI − A invertible, and does not change it orthogonally to v."""
    vector = f"{spelling}(A)"
    projector = f"{vector}*{vector}'"
    return RuleEntry(
        "nonlinear",
        f"differential of the eigenvector of the {extreme} eigenvalue",
        f"d({vector}) = inv(({vector}'*A*{vector})*eye(n) - (A + A')/2 {sign} {projector})"
        f"*(eye(n) - {projector})*((d(A) + d(A)')/2)*{vector}",
        "A: n x n",
    )


class ExtremeEigenvector(SquareOperation):
    """A unit eigenvector whose first entry is nonnegative."""

    is_opaque = is_transpose_invariant = True
    is_largest: bool

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return Shape(get_square_shape(cls.spelling, shape).rows)

    def expand(self) -> Expr:
        size = self.shape.rows
        offset = subtract_sizes(1, size) if self.is_largest else 0
        return Mul(SymmetricEigenvectors(self.arg), make_band(size, 1, offset, offset))

    def simplify_scalar(self) -> Expr:
        return ONE


class MaxEigenvector(ExtremeEigenvector):
    spelling = "eigvecmax"
    is_largest = True
    rules = (_make_rule(spelling, "largest", "+"),)


class MinEigenvector(ExtremeEigenvector):
    spelling = "eigvecmin"
    is_largest = False
    rules = (_make_rule(spelling, "smallest", "-"),)
