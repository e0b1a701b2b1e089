"""Solving for one variable, as data: nothing here is checked yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from derive.calculus.elimination.conditions import Condition
from derive.derivation import Phrase
from derive.expr import Expr, Named, Relation, Symbol, make_zeros


class UnsolvedError(Exception):
    """An equation has no closed form. `remedy` optionally names an alternative method."""

    def __init__(self, *cause: str | Expr, remedy: str = "") -> None:
        super().__init__(Phrase(*cause))
        self.remedy = remedy


class WrongSignError(UnsolvedError):
    """A stationary point is not known to be the optimum. More facts about signs may change that."""


class NoOptimumError(WrongSignError):
    """No optimum exists, so an iterative solver would also fail."""


@dataclass(frozen=True)
class EquationStep:
    rule: str
    equation: Expr
    reason: str = ""


@dataclass(frozen=True)
class Stage:
    """The unique optimal value of `variable`, for any values of the later variables."""

    variable: Symbol
    value: Expr
    lines: list[EquationStep]
    conditions: list[Condition] = field(default_factory=list)
    argument: str = ""  # why the value is optimal; {convex} and {rises} are format fields
    is_root: bool = False  # found by SymPy, so not yet known to be real and finite
    pivots: tuple[Expr, ...] = ()  # the coefficients that elimination inverted


def make_equation(left: Expr, right: Expr | None = None) -> Relation:
    return Relation("=", left, right or make_zeros(left.shape))


def substitute_values(expr: Expr, values: Mapping[Symbol, Expr]) -> Expr:
    """Substitute `values`, expanding each definition that contains one of their symbols."""

    def get_replacement(node: Expr) -> Expr | None:
        if not node.depends_on(values):
            return node
        if isinstance(node, Named):
            return node.body.transform(get_replacement)
        return values[node] if isinstance(node, Symbol) else None

    return expr.transform(get_replacement)
