"""The maximum and the product, of a vector or of each row of a matrix."""

from derive.expr import (
    ONE,
    SCALAR,
    Apply,
    Div,
    Expr,
    Mul,
    Ones,
    Shape,
    Transpose,
    make_difference,
    make_size,
    make_zeros,
)
from derive.expr.signs import ANY, CONVEX, NONNEGATIVE, POSITIVE, Sign
from derive.ops.operation import Operation
from derive.ops.protocols import Requirement, RuleEntry, SignAnalysis
from derive.ops.reductions import RowSum, Sum

_MATRIX = "A: m x n"


class RowwiseReduction(Operation):
    """Reduces each row of a matrix. On a vector, the prefix `row` of its spelling is omitted."""

    is_rowwise = True

    def __init__(self, arg: Expr) -> None:
        super().__init__(arg)
        if not arg.shape.is_matrix:
            self.spelling = self.spelling.removeprefix("row")

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return Shape(shape.rows) if shape.is_matrix else SCALAR


class Maximum(RowwiseReduction):
    spelling = "rowmax"
    is_opaque = True
    has_kink = has_entrywise_kinks = True
    kink_description = "at a tie for the maximum"
    curvature = CONVEX
    rules = (
        RuleEntry(
            "nonlinear", "differential of the maximum", "d(max(a)) = hardmax(a)'*d(a)", "a: n"
        ),
        RuleEntry(
            "nonlinear", "maximum by rows", "d(rowmax(A)) = rowsum(hardmax(A).*d(A))", _MATRIX
        ),
    )

    def get_monotonicity(self, signs: SignAnalysis) -> Sign:
        return NONNEGATIVE

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return signs.get_entry_sign(self.arg)


class Hardmax(Operation):
    """1 at the largest entry and 0 elsewhere. Tied entries share the 1 equally."""

    spelling = "hardmax"
    is_rowwise = True
    has_kink = has_entrywise_kinks = True
    kink_description = Maximum.kink_description

    def expand(self) -> Expr:
        gaps = make_difference(self._repeat_columns(Maximum(self.arg)), self.arg)
        mask = make_difference(ONE, Apply("step", gaps))
        return Div(mask, self._repeat_columns((RowSum if self.shape.is_matrix else Sum)(mask)))

    def _repeat_columns(self, totals: Expr) -> Expr:
        return Mul(totals, Transpose(Ones(self.shape.columns))) if self.shape.is_matrix else totals

    def build_differential(self) -> tuple[str, Expr]:
        return "hardmax is piecewise constant", make_zeros(self.shape)

    def simplify_scalar(self) -> Expr:
        return ONE

    def simplify_total(self) -> Expr:
        return make_size(self.shape.rows) if self.shape.is_matrix else ONE

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return NONNEGATIVE


class Product(RowwiseReduction):
    """The product of the entries. Its differential divides by each entry."""

    spelling = "rowprod"
    rules = (
        RuleEntry(
            "nonlinear", "product rule on each entry", "d(prod(a)) = prod(a)*sum(d(a)./a)", "a: n"
        ),
        RuleEntry(
            "nonlinear", "product by rows", "d(rowprod(A)) = rowprod(A).*rowsum(d(A)./A)", _MATRIX
        ),
    )

    def get_requirements(self) -> list[Requirement]:
        return [Requirement("nonzero", self.arg)]

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        sign = signs.get_entry_sign(self.arg)
        return sign if sign in (POSITIVE, NONNEGATIVE) else ANY
