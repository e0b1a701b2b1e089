"""A problem as data: its declarations, its objective, and the formulas derived for code."""

from dataclasses import dataclass
from functools import cached_property

from derive.expr.base import Expr
from derive.expr.constructors import make_fresh_name
from derive.expr.nodes import Named, Symbol
from derive.expr.sizes import get_size_names
from derive.expr.statements import Distributed, Relation


@dataclass(frozen=True)
class UserFunction:
    """`name(parameters) = body`, or `name: function`, which is abstract and has no body."""

    name: str
    parameters: tuple[str, ...] = ("z",)
    body: str | None = None  # source text, because each call can have other shapes
    is_latex: bool = False


@dataclass(frozen=True)
class Scope:
    """The names of a problem."""

    symbols: tuple[Symbol, ...] = ()  # the declared in order, then the rest as they first appear
    definitions: tuple[Named, ...] = ()
    inferred: frozenset[str] = frozenset()  # the symbols whose shapes were inferred
    functions: tuple[UserFunction, ...] = ()
    index_origin: int | None = None  # declared by `index from 0` or `index from 1`

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        axes = [axis for symbol in self.symbols for axis in symbol.axes]
        axes += [symbol.label_count for symbol in self.symbols if symbol.label_count]
        return tuple(dict.fromkeys(name for axis in axes for name in get_size_names(axis)))

    @cached_property
    def names(self) -> frozenset[str]:
        named: list[Symbol | Named | UserFunction]
        named = [*self.symbols, *self.definitions, *self.functions]
        return frozenset([*(each.name for each in named), *self.sizes])


@dataclass(frozen=True)
class Model:
    """`estimate VARIABLES: DISTRIBUTIONS`, before its loss is derived."""

    scope: Scope
    variables: tuple[Symbol, ...]
    distributions: tuple[Distributed, ...]
    title: str = ""
    source: str = ""  # as a problem file


@dataclass(frozen=True)
class Objective:
    """A scalar formula to minimise or maximise, or a formula of any shape to differentiate."""

    scope: Scope
    variables: tuple[Symbol, ...]
    formula: Expr
    sense: str = "minimize"
    title: str = ""
    source: str = ""  # as a problem file
    model: Model | None = None  # where the formula is a negative log-likelihood
    constraints: tuple[Relation, ...] = ()  # each has the sign `=` or `<=`, and is entrywise
    equivalents: tuple[Expr, ...] = ()  # the earlier members of `L = a = b`; each equals `formula`

    @property
    def data(self) -> tuple[Symbol, ...]:
        return tuple(symbol for symbol in self.scope.symbols if symbol not in self.variables)

    @property
    def loss(self) -> Named:
        """The formula, as a definition with the name that derivations use for it."""
        names = "fFgh" if self.sense == "differentiate" else "JLFf"
        return Named(make_fresh_name(self.scope.names, *names), self.formula)


@dataclass(frozen=True)
class Formulas:
    """Everything that a generated module computes. Each tuple follows the variables."""

    objective: Objective
    loss: Expr  # the formula in matrix form, with expanded functions recognised
    gradients: tuple[Expr, ...]
    directions: tuple[Symbol, ...]
    hessian_products: tuple[Expr, ...]  # linear in the directions
    hessian: tuple[tuple[Expr, ...], ...] | None  # blocks, if no variable is a matrix
    # In the order to compute them: a value may use the variables before it.
    solution: tuple[tuple[Symbol, Expr], ...] | None = None
    assumptions: tuple[str, ...] = ()  # the conditions under which the solution is valid
    cotangent: Symbol | None = None  # of a formula to differentiate; `gradients` are then its VJP
