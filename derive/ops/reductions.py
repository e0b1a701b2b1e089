"""Sums, means and norms."""

from typing import Any

import sympy

from derive.expr import (
    ONE,
    SCALAR,
    TWO,
    Apply,
    Div,
    Expr,
    Identity,
    Mul,
    Ones,
    Power,
    Shape,
    Transpose,
    make_product,
    make_size,
)
from derive.expr.signs import CONVEX, NONNEGATIVE, NULL, POSITIVE, Sign
from derive.ops.operation import Operation
from derive.ops.protocols import (
    Chain,
    IndexForm,
    RuleEntry,
    SignAnalysis,
    Subscript,
    SympyConverter,
    Typography,
)

_MATRIX = "A: m x n"


def split_outer_product(chain: Chain) -> tuple[Expr, Expr] | None:
    """Return the column a and the row b if `chain` is their product."""
    for end, factor in enumerate(chain[:-1], 1):
        if factor.shape.is_column:
            return make_product(chain[:end]), make_product(chain[end:])
    return None


class Accumulation(Operation):
    """A linear operation whose entries are sums of the operand's entries, with positive weights."""

    is_linear = True

    def get_monotonicity(self, signs: SignAnalysis) -> Sign:
        return POSITIVE


class Reduction(Operation):
    """An operation from all entries of an array to a scalar."""

    is_transpose_invariant = True

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return SCALAR


class Sum(Reduction, Accumulation):
    spelling = "sum"
    numpy_spelling = "sum"
    rules = (
        RuleEntry("linear", "sum of entries", "d(sum(A)) = sum(d(A))", _MATRIX),
        RuleEntry(
            "regrouping", "sum", "g*sum(E) = tr((g*ones(m)*ones(n)')'*E)", "g: scalar; E: m x n"
        ),
    )

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr:
        rows, columns = self.arg.shape
        return form.sum_over(
            rows, lambda i: form.sum_over(columns, lambda j: form.get_entry(self.arg, i, j))
        )

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        match chain:
            case (Ones() as vector,):
                return make_size(vector.shape.rows)
            case (Transpose(arg),):
                return Sum(arg)
            case (Operation() as operand,) if total := operand.simplify_total():
                return total
        if outer := split_outer_product(chain):
            return Mul(*map(Sum, outer))
        return Sum(Transpose(make_product(chain))) if chain[0].shape.is_row else None

    def expand(self) -> Expr:
        rows, columns = self.arg.shape
        left = [Transpose(Ones(rows))] if rows != 1 else []
        return make_product([*left, self.arg, *([Ones(columns)] if columns != 1 else [])])


class Mean(Reduction, Accumulation):
    spelling = "mean"
    numpy_spelling = "mean"
    rules = (
        RuleEntry("linear", "mean of entries", "d(mean(A)) = mean(d(A))", _MATRIX),
        RuleEntry(
            "regrouping",
            "mean",
            "g*mean(E) = tr((g/(m*n)*ones(m)*ones(n)')'*E)",
            "g: scalar; E: m x n",
        ),
    )

    def expand(self) -> Expr:
        return Div(
            Sum(self.arg), make_product(make_size(each) for each in self.arg.shape if each != 1)
        )

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        return ONE if len(chain) == 1 and isinstance(chain[0], Ones) else None


class RowSum(Accumulation):
    spelling = "rowsum"
    rules = (
        RuleEntry("linear", "row sums", "d(rowsum(A)) = rowsum(d(A))", _MATRIX),
        RuleEntry("regrouping", "row sums", "g'*rowsum(E) = tr((g*ones(n)')'*E)", "g: m; E: m x n"),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return Shape(shape.rows)

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr:
        return form.sum_over(self.arg.shape.columns, lambda j: form.get_entry(self.arg, row, j))

    def expand(self) -> Expr:
        columns = self.arg.shape.columns
        return self.arg if columns == 1 else Mul(self.arg, Ones(columns))

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        rows, columns = chain[0].shape.rows, chain[-1].shape.columns
        if columns == 1:
            return make_product(chain)
        match chain:
            case (Operation() as operand,) if rows != 1 and (sums := operand.simplify_row_sums()):
                return sums
            case (Identity() | Transpose(),) | (_, _, *_):
                return Mul(*chain, Ones(columns))
        return Sum(chain[0]) if rows == 1 else None

    def simplify_total(self) -> Expr:
        return Sum(self.arg)


class EntrywiseNorm(Reduction):
    """A norm that depends only on the absolute values of the entries."""

    parity = 1
    is_norm = True
    has_kink = True
    curvature = CONVEX

    def simplify_scalar(self) -> Expr:
        return Apply("abs", self.arg)

    def get_monotonicity(self, signs: SignAnalysis) -> Sign:
        return signs.get_entry_sign(self.arg)

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return NONNEGATIVE if signs.get_entry_sign(self.arg) >= NULL else POSITIVE


class Norm(EntrywiseNorm):
    """The Euclidean norm of a vector, or the Frobenius norm of a matrix."""

    spelling = "norm"
    typography = Typography("norm", matrix_subscript="F")
    rules = (
        RuleEntry("quadratic", "definition of the norm", "d(norm(a)^2) = d(a'*a)", "a: n"),
        RuleEntry(
            "quadratic", "definition of the Frobenius norm", "d(norm(A)^2) = d(tr(A'*A))", _MATRIX
        ),
        RuleEntry("nonlinear", "differential of the norm", "d(norm(a)) = a'*d(a)/norm(a)", "a: n"),
        RuleEntry(
            "nonlinear",
            "differential of the Frobenius norm",
            "d(norm(A)) = tr(A'*d(A))/norm(A)",
            _MATRIX,
        ),
    )

    def expand(self) -> Expr:
        return Apply("sqrt", Sum(Power(self.arg, TWO)))

    def convert_to_sympy(self, converter: SympyConverter) -> Any:
        a = converter.convert_expression(self.arg)
        return sympy.sqrt(
            a**2 if self.arg.is_scalar else converter.make_trace(sympy.MatMul(a.T, a))
        )


class Norm1(EntrywiseNorm):
    spelling = "norm1"
    typography = Typography("norm", subscript="1")
    has_entrywise_kinks = True
    rules = (
        RuleEntry("nonlinear", "differential of the 1-norm", "d(norm1(a)) = sign(a)'*d(a)", "a: n"),
        RuleEntry(
            "nonlinear", "differential of the 1-norm", "d(norm1(A)) = tr(sign(A)'*d(A))", _MATRIX
        ),
    )

    def expand(self) -> Expr:
        return Sum(Apply("abs", self.arg))


def make_squared_norm(array: Expr) -> Expr:
    return Power(array if array.is_scalar else Norm(array), TWO)


def get_squared_norm_operand(expr: Expr) -> Expr | None:
    """Return a if `expr` is ‖a‖²."""
    match expr:
        case Power(Norm(array), exponent) if exponent is TWO:
            return array
    return None
