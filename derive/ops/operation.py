"""The base class of array operations, with the defaults that follow from a definition."""

from typing import Any, ClassVar

from derive.expr import DeriveError, Expr, Unary
from derive.expr.signs import AFFINE, ANY, Sign, accumulate_sign, add_signs, multiply_signs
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

OPERATIONS: list[type["Operation"]] = []


class MissingPropertyError(DeriveError):
    """A pass needs a property that an operation does not define."""

    def __init__(self, operation: str, property_name: str) -> None:
        super().__init__(f"The operation {operation} does not define its {property_name}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return DeriveError, self.args


class Operation(Unary):
    """An operation on one array. A subclass that sets `spelling` is registered in `OPERATIONS`.

    A subclass defines its value by `build_entry` or by `expand`. Unless it overrides them, its
    SymPy form and its lowering follow from that, as do the rules of a linear operation.
    """

    aliases: ClassVar[tuple[str, ...]] = ()
    numpy_spelling: ClassVar[str] = ""  # the name after `np.`, if NumPy's meaning is the same
    sympy_class: ClassVar[type[Any] | None] = None  # SymPy's class with the same meaning
    operand: ClassVar[str] = "m x n"  # the declaration of a typical operand
    typography: ClassVar[Typography] = Typography()
    rules: ClassVar[tuple[RuleEntry, ...]] = ()

    is_rowwise: ClassVar[bool] = False  # acts on a vector, or on each row of a matrix separately
    needs_full_rank = False  # the value or the derivative needs an invertible operand
    domain_description: ClassVar[str] = "is invertible"  # of a "positive definite" requirement
    matrix_exponent: int | None = None  # k if the node is the matrix power A^k
    parity = 0  # 1 if f(-A) = f(A), -1 if f(-A) = -f(A)
    is_transpose_invariant: ClassVar[bool] = False  # f(A') = f(A)
    commutes_with_transpose: ClassVar[bool] = False  # f(A') = f(A)'
    is_diagonal: ClassVar[bool] = False  # the result is a diagonal matrix
    is_always_symmetric: ClassVar[bool] = False  # the result is a symmetric matrix
    is_norm: ClassVar[bool] = False  # zero only where the operand is zero, and homogeneous
    has_kink: ClassVar[bool] = False  # not differentiable at an operand of 0
    has_entrywise_kinks: ClassVar[bool] = False  # not differentiable where any entry is 0
    kink_description: ClassVar[str] = ""  # where it is not differentiable, if not at 0
    is_opaque: ClassVar[bool] = False  # SymPy has no equivalent, so it gets an undefined function
    curvature: ClassVar[Sign] = ANY

    def __init_subclass__(cls) -> None:
        if "spelling" in vars(cls):
            OPERATIONS.append(cls)

    def expand(self) -> Expr | None:
        """Return the definition in terms of other operations, if there is one."""
        return None

    def build_entry(self, form: IndexForm, row: Subscript, column: Subscript) -> Expr | None:
        """Return entry (row, column) in terms of the operand's entries, if it has such a form."""
        definition = self.expand()
        return definition and form.get_entry(definition, row, column)

    def build_differential(self) -> tuple[str, Expr] | None:
        """Return a rule name and d(self), where no single pattern in `rules` can state it."""
        return None

    def simplify_scalar(self) -> Expr:
        """Return the value for a scalar operand."""
        return self.arg

    @classmethod
    def simplify_chain(cls, chain: Chain) -> Expr | None:
        """Return a simpler form for an operand that is the product of `chain`, if there is one."""
        return None

    def simplify_total(self) -> Expr | None:
        """Return a simpler form for the sum of all entries of this node, if there is one."""
        return None

    def simplify_row_sums(self) -> Expr | None:
        """Return a simpler form for the row sums of this node, if there is one."""
        return None

    def get_requirements(self) -> list[Requirement]:
        return []

    def get_monotonicity(self, signs: SignAnalysis) -> Sign:
        """Return the sign of the derivative of any entry in any entry of the operand."""
        return ANY

    def get_entry_sign(self, signs: SignAnalysis) -> Sign:
        if not self.is_linear:
            return ANY
        term = multiply_signs(self.get_monotonicity(signs), signs.get_entry_sign(self.arg))
        return accumulate_sign(term)

    def get_eigenvalue_sign(self, signs: SignAnalysis) -> Sign:
        return ANY

    def get_curvature(self, analysis: CurvatureAnalysis) -> Sign:
        """Apply the composition rule: the second derivative of f(u) is f″u′² + f′u″."""
        inner = multiply_signs(
            self.get_monotonicity(analysis.signs), analysis.get_curvature(self.arg)
        )
        return add_signs(AFFINE if self.is_linear else self.curvature, accumulate_sign(inner))

    def convert_to_sympy(self, converter: SympyConverter) -> Any:
        """Return SymPy's own form, or None to convert the definition."""
        return None
