"""Traces, diagonals, determinants, inverses and matrix powers."""

from typing import Any

import sympy
from sympy.matrices.expressions import DiagonalOf

from derive.expr import (
    ONE,
    SCALAR,
    Apply,
    Differential,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Ones,
    Shape,
    ShapeError,
    Transpose,
    make_ones,
    make_product,
    make_size,
    make_sum,
)
from derive.expr.shapes import get_square_shape
from derive.expr.signs import (
    AFFINE,
    ANY,
    CONCAVE,
    NONNEGATIVE,
    NONZERO,
    NULL,
    POSITIVE,
    Sign,
    accumulate_sign,
)
from derive.ops.operation import Operation
from derive.ops.protocols import (
    Chain,
    CurvatureAnalysis,
    IndexForm,
    Requirement,
    RuleEntry,
    SignAnalysis,
    Subscript,
    SympyConverter,
    Typography,
)
from derive.ops.reductions import Accumulation, Sum, split_outer_product

_SQUARE = "A: n x n"


class SquareOperation(Operation):
    """An operation on a square matrix."""

    operand = "n x n"


class SquareReduction(SquareOperation):
    """An operation from a square matrix to a scalar."""

    is_transpose_invariant = True

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        get_square_shape(cls.spelling, shape)
        return SCALAR


class Trace(SquareReduction, Accumulation):
    spelling = "tr"
    aliases = ("trace", "Tr", "Trace")
    numpy_spelling = "trace"
    sympy_class = sympy.Trace
    rules = (
        RuleEntry("linear", "trace", "d(tr(A)) = tr(d(A))", _SQUARE),
        RuleEntry("regrouping", "trace", "g*tr(E) = tr((g*eye(n))'*E)", "g: scalar; E: n x n"),
    )

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr:
        return form.sum_over(self.arg.shape.rows, lambda i: form.get_entry(self.arg, i, i))

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        match chain:
            case (Identity() as identity,):
                return make_size(identity.shape.rows)
            case (Diag(vector),):
                return Sum(vector)
            case (Transpose(matrix),):
                return Trace(matrix)
        outer = split_outer_product(chain)
        return outer and Mul(outer[1], outer[0])

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return super().get_entry_sign(signs) & accumulate_sign(signs.get_eigenvalue_sign(self.arg))

    def convert_to_sympy(self, converter: SympyConverter) -> Any:
        return converter.make_trace(converter.convert_expression(self.arg))


class Diag(Accumulation):
    """The diagonal matrix with a given diagonal."""

    spelling = "diag"
    aliases = ("Diag",)
    numpy_spelling = "diag"
    operand = "n"
    is_diagonal = True
    rules = (
        RuleEntry("linear", "diagonal matrix", "d(diag(a)) = diag(d(a))", "a: n"),
        RuleEntry(
            "moving",
            "trace against a diagonal matrix",
            "tr(G'*diag(e)) = diag(G)'*e",
            "G: n x n; e: n",
        ),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        if shape.columns != 1:
            raise ShapeError(f"diag needs a vector or a square matrix, not {shape}")
        return Shape(shape.rows, shape.rows)

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr:
        delta = form.get_entry(Identity(self.shape.rows), row, column)
        return Mul(form.get_entry(self.arg, row), delta)

    def expand(self) -> Expr:
        return Hadamard(Mul(self.arg, Transpose(Ones(self.shape.rows))), Identity(self.shape.rows))

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        is_unit = len(chain) == 1 and isinstance(chain[0], Ones)
        return Identity(chain[0].shape.rows) if is_unit else None

    def simplify_total(self) -> Expr:
        return Sum(self.arg)

    def simplify_row_sums(self) -> Expr:
        return self.arg

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return signs.get_entry_sign(self.arg) | NULL

    def get_eigenvalue_sign(self, signs: SignAnalysis) -> Sign:
        return signs.get_entry_sign(self.arg)


class Diagonal(SquareOperation, Accumulation):
    """The diagonal of a square matrix, as a vector."""

    spelling = "diag"
    sympy_class = DiagonalOf
    is_transpose_invariant = True
    rules = (
        RuleEntry("linear", "diagonal of a matrix", "d(diag(A)) = diag(d(A))", _SQUARE),
        RuleEntry(
            "moving",
            "a weighted diagonal is a trace",
            "g'*diag(E) = tr(diag(g)'*E)",
            "g: n; E: n x n",
        ),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return Shape(get_square_shape(cls.spelling, shape).rows)

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr:
        return form.get_entry(self.arg, row, row)

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        match chain:
            case (Identity() as identity,):
                return Ones(identity.shape.rows)
            case (Diag(vector),):
                return vector
            case (Transpose(matrix),):
                return Diagonal(matrix)
            case (Diag(vector), *rest) | (*rest, Diag(vector)):
                return Hadamard(vector, Diagonal(make_product(rest)))
            case (left, Transpose(right)):
                return Mul(Hadamard(left, right), make_ones(Shape(left.shape.columns)))
        outer = split_outer_product(chain)
        return outer and Hadamard(outer[0], Transpose(outer[1]))

    def simplify_total(self) -> Expr:
        return Trace(self.arg)

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return super().get_entry_sign(signs) & accumulate_sign(signs.get_eigenvalue_sign(self.arg))


class Det(SquareReduction):
    spelling = "det"
    numpy_spelling = "linalg.det"
    sympy_class = sympy.Determinant
    typography = Typography(latex_name=r"\det")
    needs_full_rank = True  # its differential contains the inverse
    rules = (
        RuleEntry("nonlinear", "Jacobi's formula", "d(det(A)) = det(A)*tr(inv(A)*d(A))", _SQUARE),
    )

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        sign = signs.get_eigenvalue_sign(self.arg)
        return sign if sign <= NONNEGATIVE else ANY

    def convert_to_sympy(self, converter: SympyConverter) -> Any:
        return converter.make_determinant(converter.convert_expression(self.arg))


class LogDet(SquareReduction):
    spelling = "logdet"
    typography = Typography(latex_name=r"\log\det")
    needs_full_rank = True
    domain_description = "has a positive determinant"
    rules = (RuleEntry("nonlinear", "Jacobi's formula", "d(logdet(A)) = tr(inv(A)*d(A))", _SQUARE),)

    def expand(self) -> Expr:
        return Apply("log", Det(self.arg))

    def simplify_scalar(self) -> Expr:
        return Apply("log", self.arg)

    def get_requirements(self) -> list[Requirement]:
        return [Requirement("positive definite", self.arg)]

    def get_curvature(self, analysis: CurvatureAnalysis) -> Sign:
        is_semidefinite = analysis.signs.get_eigenvalue_sign(self.arg) <= NONNEGATIVE
        return CONCAVE if is_semidefinite and analysis.get_curvature(self.arg) == AFFINE else ANY


class MatrixPower(SquareOperation):
    """An integer power of a square matrix. It is written `A^k`, so it has no spelling."""

    __match_args__ = ("exponent", "base")
    commutes_with_transpose = True

    def __init__(self, exponent: int, base: Expr) -> None:
        super().__init__(base)
        self.exponent, self.base = exponent, base
        self.matrix_exponent = exponent
        self.parity = -1 if exponent % 2 else 1
        self.needs_full_rank = exponent < 0

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return get_square_shape(cls.spelling or "a matrix power", shape)

    def expand(self) -> Expr | None:
        if self.exponent == 0:
            return Identity(self.shape.rows)
        factor = self.base if self.exponent > 0 else Inverse(self.base)
        return make_product([factor] * abs(self.exponent))

    def build_differential(self) -> tuple[str, Expr] | None:
        if self.exponent <= 0:
            return None
        a, last = self.base, self.exponent - 1
        terms = (
            Mul(MatrixPower(k, a), Differential(a), MatrixPower(last - k, a))
            for k in range(self.exponent)
        )
        return "product rule on each factor of a power", make_sum(terms)

    def get_requirements(self) -> list[Requirement]:
        return [Requirement("positive definite", self.base)] if self.exponent < 0 else []

    def get_eigenvalue_sign(self, signs: SignAnalysis) -> Sign:
        sign = signs.get_eigenvalue_sign(self.base)
        if self.exponent % 2 == 0 and (sign != ANY or signs.is_symmetric(self.base)):
            sign = frozenset(map(abs, sign)) if self.exponent else POSITIVE
        sign = sign - NULL if self.exponent < 0 else sign
        return sign if sign and sign != NONZERO else ANY

    def convert_to_sympy(self, converter: SympyConverter) -> Any:
        a = converter.convert_expression(self.base)
        if self.is_scalar:
            return a**self.exponent
        return sympy.Inverse(a) if isinstance(self, Inverse) else sympy.MatPow(a, self.exponent)


class Inverse(MatrixPower):
    """The power −1, so a pass that handles `MatrixPower` handles this too."""

    __match_args__ = ("arg",)
    spelling = "inv"
    aliases = ("inverse",)
    numpy_spelling = "linalg.inv"
    rules = (
        RuleEntry(
            "nonlinear", "differential of the inverse", "d(inv(A)) = -inv(A)*d(A)*inv(A)", _SQUARE
        ),
    )

    def __init__(self, base: Expr) -> None:
        super().__init__(-1, base)

    def expand(self) -> None:
        return None

    def simplify_scalar(self) -> Expr:
        return Div(ONE, self.arg)

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        match chain:
            case (Identity() as result,) | (Inverse(result),):
                return result
            case (Transpose(matrix),):
                return Transpose(Inverse(matrix))
            case (Diag(vector),):
                return Diag(Div(ONE, vector))
        return None


def make_matrix_power(base: Expr, exponent: int) -> Expr:
    return Inverse(base) if exponent == -1 else MatrixPower(exponent, base)


def get_inverse_operand(expr: Expr) -> Expr | None:
    """Return A if `expr` is A⁻¹."""
    return expr.arg if isinstance(expr, Inverse) else None


def make_inner_product(left: Expr, right: Expr) -> Expr:
    """Return the inner product as it is written for its shape: a b, aᵀb or tr(AᵀB)."""
    if left.is_scalar:
        return Mul(left, right)
    paired = Mul(Transpose(left), right)
    return paired if paired.is_scalar else Trace(paired)
