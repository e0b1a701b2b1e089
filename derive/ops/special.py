"""Log-sum-exp and softmax, over a vector or over each row of a matrix."""

from derive.expr import ONE, SCALAR, Apply, Div, Expr, Mul, Ones, Shape, Transpose, make_size
from derive.expr.signs import CONVEX, POSITIVE, Sign
from derive.ops.operation import Operation
from derive.ops.protocols import RuleEntry, SignAnalysis
from derive.ops.reductions import RowSum, Sum

_MATRIX = "A: m x n"


def _sum_exponentials(array: Expr) -> Expr:
    return (RowSum if array.shape.is_matrix else Sum)(Apply("exp", array))


class LogSumExp(Operation):
    spelling = "logsumexp"
    aliases = ("LSE",)
    is_rowwise = True
    curvature = CONVEX
    # A vector matches the first rule of each pair, so the second only receives matrices.
    rules = (
        RuleEntry(
            "nonlinear", "differential of log-sum-exp", "d(logsumexp(a)) = softmax(a)'*d(a)", "a: n"
        ),
        RuleEntry(
            "nonlinear",
            "log-sum-exp by rows",
            "d(logsumexp(A)) = rowsum(softmax(A).*d(A))",
            _MATRIX,
        ),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return Shape(shape.rows) if shape.is_matrix else SCALAR

    def expand(self) -> Expr:
        return Apply("log", _sum_exponentials(self.arg))

    def get_monotonicity(self, signs: SignAnalysis) -> Sign:
        return POSITIVE


class Softmax(Operation):
    spelling = "softmax"
    is_rowwise = True
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of softmax",
            "d(softmax(a)) = softmax(a).*(d(a) - softmax(a)'*d(a))",
            "a: n",
        ),
        RuleEntry(
            "nonlinear",
            "softmax by rows",
            "d(softmax(A)) = softmax(A).*d(A) - diag(rowsum(softmax(A).*d(A)))*softmax(A)",
            _MATRIX,
        ),
    )

    def expand(self) -> Expr:
        totals = _sum_exponentials(self.arg)
        if self.shape.is_matrix:
            totals = Mul(totals, Transpose(Ones(self.shape.columns)))
        return Div(Apply("exp", self.arg), totals)

    def simplify_scalar(self) -> Expr:
        return ONE

    def simplify_total(self) -> Expr:
        return make_size(self.shape.rows) if self.shape.is_matrix else ONE

    def simplify_row_sums(self) -> Expr:
        return Ones(self.shape.rows)

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return POSITIVE
