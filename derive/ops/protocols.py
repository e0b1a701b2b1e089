"""The services that passes offer to an operation, and the records that it returns to them."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from derive.expr import Dimension, Expr
from derive.expr.signs import Sign

Subscript = Expr | None  # None for an axis of size 1
Chain = tuple[Expr, ...]  # the non-scalar factors of a product, in order


class IndexForm(Protocol):
    """Builds scalar expressions in indices; implemented by `derive.tensor`."""

    def get_entry(self, array: Expr, row: Subscript, column: Subscript = None) -> Expr:
        """Return array[row, column]. A scalar `array` is returned for every position."""

    def sum_over(
        self,
        size: Dimension,
        body: Callable[[Subscript], Expr],
        first: Subscript = None,
        last: Subscript = None,
    ) -> Expr:
        """Return the sum of body(j) over an axis of `size`, for first <= j <= last if given."""


class SignAnalysis(Protocol):
    """Infers signs from the declarations; implemented by `derive.analysis`."""

    def get_entry_sign(self, expr: Expr) -> Sign: ...

    def get_eigenvalue_sign(self, matrix: Expr) -> Sign:
        """Return ANY unless `matrix` is known to be symmetric. POSITIVE is positive definite."""

    def is_symmetric(self, matrix: Expr) -> bool: ...


class CurvatureAnalysis(Protocol):
    """Infers curvatures by composition; implemented by `derive.calculus.convexity`."""

    @property
    def signs(self) -> SignAnalysis: ...

    def get_curvature(self, expr: Expr) -> Sign: ...


class SympyConverter(Protocol):
    """Converts nodes to SymPy; implemented by `derive.interop`."""

    def convert_expression(self, expr: Expr) -> Any: ...

    def make_trace(self, matrix: Any) -> Any: ...

    def make_determinant(self, matrix: Any) -> Any: ...


class Requirement(NamedTuple):
    """The condition on `subject` under which a node is defined and smooth.

    "positive definite" is stronger than an inverse needs, but it describes one convex region.
    "periodic" excludes the poles of the tangent.
    """

    kind: Literal["positive", "nonnegative", "nonzero", "positive definite", "periodic"]
    subject: Expr


class RuleEntry(NamedTuple):
    """An identity in the notation, which `derive.rules` adds to the named table."""

    table: Literal["quadratic", "linear", "nonlinear", "regrouping", "moving"]
    name: str
    text: str
    given: str
    constant: str = ""  # the symbols that must not vary, separated by commas


class Typography(NamedTuple):
    """How a call is typeset. The default is the name followed by parenthesised operands."""

    delimiter: Literal["", "norm", "absolute", "root"] = ""
    subscript: str = ""  # after the closing delimiter
    matrix_subscript: str = ""  # replaces `subscript` in LaTeX if the operand is a matrix
    latex_name: str = ""  # the LaTeX command for the name, if one exists
