"""Eigenvalues, and the norms of the singular values.

Each eigenvalue operation acts on the symmetric part (A + Aᵀ)/2 of its operand.
"""

from derive.expr import ONE, Apply, Expr, Mul, Shape, Transpose
from derive.expr.shapes import get_square_shape
from derive.expr.signs import AFFINE, ANY, CONVEX, NONNEGATIVE, Sign
from derive.ops.extrema import Hardmax, Maximum
from derive.ops.linalg import Diag, SquareOperation, SquareReduction, Trace, make_inner_product
from derive.ops.operation import Operation
from derive.ops.protocols import (
    CurvatureAnalysis,
    RuleEntry,
    SignAnalysis,
    Typography,
)
from derive.ops.reductions import Reduction

_SQUARE, _MATRIX = "A: n x n", "A: m x n"
_SYMMETRIC_DIFFERENTIAL = "((d(A) + d(A)')/2)"


class SymmetricEigenvalues(SquareOperation):
    """The eigenvalues in ascending order."""

    spelling = "symeigvals"
    is_opaque = is_transpose_invariant = True
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of simple eigenvalues",
            "d(symeigvals(A)) = diag(symeigvecs(A)'*d(A)*symeigvecs(A))",
            _SQUARE,
        ),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return Shape(get_square_shape(cls.spelling, shape).rows)

    def simplify_total(self) -> Expr:
        return Trace(self.arg)


class SymmetricEigenvectors(SquareOperation):
    """The unit eigenvectors as columns, by ascending eigenvalue, with a nonnegative first row."""

    spelling = "symeigvecs"
    is_opaque = True
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of the eigenvectors of simple eigenvalues",
            "d(symeigvecs(A)) = symeigvecs(A)*((1 - eye(n))"
            f".*(symeigvecs(A)'*{_SYMMETRIC_DIFFERENTIAL}*symeigvecs(A))"
            "./(ones(n)*symeigvals(A)' - symeigvals(A)*ones(n)' + eye(n)))",
            _SQUARE,
        ),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return get_square_shape(cls.spelling, shape)

    def simplify_scalar(self) -> Expr:
        return ONE


class MaxEigenvalue(SquareReduction):
    spelling = "eigmax"
    has_kink = True
    kink_description = "where the largest eigenvalue is repeated"
    curvature = CONVEX
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of the largest eigenvalue",
            "d(eigmax(A)) = tr(eigproj(A)'*d(A))",
            _SQUARE,
        ),
    )

    def expand(self) -> Expr:
        return Maximum(SymmetricEigenvalues(self.arg))

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return signs.get_eigenvalue_sign(self.arg)

    def get_curvature(self, analysis: CurvatureAnalysis) -> Sign:
        return CONVEX if analysis.get_curvature(self.arg) == AFFINE else ANY


# With Q = eigproj(A), this is the pseudoinverse of eigmax(A) I - A.
_REDUCED_RESOLVENT = "(inv(eigmax(A)*eye(n) - (A + A')/2 + eigproj(A)) - eigproj(A))"


class DominantProjector(SquareOperation):
    """vvᵀ for the unit eigenvector v of the largest eigenvalue."""

    spelling = "eigproj"
    is_opaque = is_always_symmetric = True
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of the dominant eigenprojector",
            f"d(eigproj(A)) = {_REDUCED_RESOLVENT}*{_SYMMETRIC_DIFFERENTIAL}*eigproj(A)"
            f" + eigproj(A)*{_SYMMETRIC_DIFFERENTIAL}*{_REDUCED_RESOLVENT}",
            _SQUARE,
        ),
    )

    @classmethod
    def get_result_shape(cls, shape: Shape) -> Shape:
        return get_square_shape(cls.spelling, shape)

    def expand(self) -> Expr:
        vectors = SymmetricEigenvectors(self.arg)
        return Mul(vectors, Diag(Hardmax(SymmetricEigenvalues(self.arg))), Transpose(vectors))

    def simplify_scalar(self) -> Expr:
        return ONE

    def get_eigenvalue_sign(self, signs: SignAnalysis) -> Sign:
        return NONNEGATIVE


# With P = polar(A), this is (AᵀA)^(1/2), made invertible on the null space of a wide A.
_ROOT = "(polar(A)'*A + norm(A)*(eye(n) - polar(A)'*polar(A)))"
_ROW_PROJECTOR = "polar(A)'*polar(A)"
# The solution of the Sylvester equation H Ω + Ω H = Pᵀ dA - dAᵀ P on the row space, for H = _ROOT.
_ROTATION = (
    f"symeigvecs{_ROOT}*((symeigvecs{_ROOT}'*(polar(A)'*d(A)*{_ROW_PROJECTOR}"
    f" - {_ROW_PROJECTOR}*d(A)'*polar(A))*symeigvecs{_ROOT})"
    f"./(symeigvals{_ROOT}*ones(n)' + ones(n)*symeigvals{_ROOT}'))*symeigvecs{_ROOT}'"
)


class PolarFactor(Operation):
    """UVᵀ, from the thin singular value decomposition UΣVᵀ of an operand of full rank."""

    spelling = "polar"
    is_opaque = commutes_with_transpose = True
    parity = -1
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of the polar factor",
            f"d(polar(A)) = polar(A)*{_ROTATION}"
            f" + (d(A) - polar(A)*polar(A)'*d(A))*inv{_ROOT}*{_ROW_PROJECTOR}"
            f" + polar(A)*inv{_ROOT}*polar(A)'*(d(A) - d(A)*{_ROW_PROJECTOR})",
            _MATRIX,
        ),
    )

    def simplify_scalar(self) -> Expr:
        return Apply("sign", self.arg)


class SingularValueNorm(Reduction):
    """A norm of the singular values. It is not monotone in the entries."""

    parity = 1
    is_norm = has_kink = True
    curvature = CONVEX

    def simplify_scalar(self) -> Expr:
        return Apply("abs", self.arg)

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        return NONNEGATIVE


class NuclearNorm(SingularValueNorm):
    spelling = "nuclearnorm"
    typography = Typography("norm", subscript="*")
    has_entrywise_kinks = True  # also its square has kinks
    kink_description = "where its operand is rank-deficient"
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of the nuclear norm",
            "d(nuclearnorm(A)) = tr(polar(A)'*d(A))",
            _MATRIX,
        ),
    )

    def expand(self) -> Expr:
        return make_inner_product(PolarFactor(self.arg), self.arg)


class SpectralNorm(SingularValueNorm):
    spelling = "spectralnorm"
    aliases = ("opnorm",)
    typography = Typography("norm", subscript="op")
    has_entrywise_kinks = True  # also its square has kinks
    kink_description = "where the largest singular value is repeated"
    rules = (
        RuleEntry(
            "nonlinear",
            "differential of the spectral norm",
            "d(spectralnorm(A)) = tr((A*eigproj(A'*A))'*d(A))/spectralnorm(A)",
            _MATRIX,
        ),
    )

    def expand(self) -> Expr:
        return Apply("sqrt", MaxEigenvalue(Mul(Transpose(self.arg), self.arg)))
