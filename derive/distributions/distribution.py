"""The base class of distributions, and their registry."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import sympy

from derive.expr import Apply, Distributed, Div, Expr, Hadamard, Mul, Named, Symbol

DISTRIBUTIONS: dict[str, "Distribution"] = {}
DISCRETE_SUPPORTS = frozenset({"binary", "count", "labels"})

# The placeholders that a density may contain besides its parameters.
SUBJECT = sympy.Symbol("subject", positive=True)  # one draw
DEVIATION = sympy.Symbol("deviation", real=True)  # the draw minus the location parameter

_STANDARD_DEVIATION_WORDS = {"sigma", "sd", "std", "stdev", "stddev"}
_VARIANCE_WORDS = {"sq", "sqr", "squared", "square", "var", "variance"}


class Alternative(NamedTuple):
    """A keyword for a function of a parameter, such as `sd` for the root of the variance."""

    keyword: str
    convert: Callable[[Expr], Expr]  # from the keyword's value to the parameter's


class Parameter(NamedTuple):
    name: str
    constraint: Literal["", "positive", "probability", "count", "simplex", "positive definite"] = ""
    role: Literal["", "location", "scale"] = ""
    description: str = ""  # for messages, if `name` is not a noun
    is_keyword_only: bool = False  # libraries disagree on the meaning of its position
    alternatives: tuple[Alternative, ...] = ()

    @property
    def keywords(self) -> tuple[str, ...]:
        return (self.name, *(each.keyword for each in self.alternatives))

    @property
    def noun(self) -> str:
        return self.description or self.name

    @property
    def placeholder(self) -> Any:
        """The SymPy symbol that represents this parameter in a density and in moments."""
        assumption = "positive" if self.constraint else "real"
        return sympy.Symbol(self.name, **{assumption: True})


class Moments(NamedTuple):
    """The mean and the variance (or covariance matrix) of one draw, as SymPy expressions."""

    mean: Any
    variance: Any
    condition: Any = sympy.true  # under which both are finite


class Distribution:
    """A family of distributions. A subclass is registered in `DISTRIBUTIONS` under its name.

    It defines two methods, which receive each parameter's placeholder in order:
    `build_density(stats, *parameters)` returns the density of one draw, and
    `build_moments(*parameters)` its moments. `stats` is the module `sympy.stats`, which is passed
    in because it is slow to import and only a model needs it.
    """

    parameters: ClassVar[tuple[Parameter, ...]]
    support: ClassVar[str] = ""  # the fact that every draw satisfies; empty for all real numbers
    upper_bound: ClassVar[str] = ""  # the name of the parameter that no draw exceeds, if any
    is_multivariate: ClassVar[bool] = False  # one draw is a vector, or a row of a matrix
    aliases: ClassVar[tuple[str, ...]] = ()  # further names, recognised only after `~`
    latex_name: ClassVar[str] = ""  # if it differs from the upright class name

    build_density: Callable[..., Any]
    build_moments: Callable[..., Moments]

    def __init_subclass__(cls) -> None:
        for name in ("parameters", "build_density", "build_moments"):
            if not hasattr(cls, name):
                raise TypeError(f"The distribution {cls.__name__} does not define {name}.")
        DISTRIBUTIONS[cls.__name__] = cls()

    def build_statistics(self, values: Mapping[str, Expr]) -> dict[str, Expr]:
        """Return the values of the density's own placeholders, given those of the others."""
        return {}

    def encode_statement(self, statement: Distributed) -> Distributed:
        """Return `statement` with the arrays whose entries the density takes."""
        return statement

    @property
    def placeholders(self) -> list[Any]:
        return [parameter.placeholder for parameter in self.parameters]


def get_distribution(statement: Distributed) -> Distribution:
    return DISTRIBUTIONS[statement.family]


def is_standard_deviation_name(name: str) -> bool:
    words = set(name.split("_"))
    return bool(words & _STANDARD_DEVIATION_WORDS) and not words & _VARIANCE_WORDS


def _is_named_as_deviation(value: Expr) -> bool:
    """Whether `value` is proportional to one name that denotes a standard deviation."""
    match value:
        case Symbol(name) | Named(name):
            return is_standard_deviation_name(name)
        case Mul(factors) | Hadamard(factors):
            return sum(map(_is_named_as_deviation, factors)) == 1
        case Div(operand, _) | Apply("exp", (operand,)):
            return _is_named_as_deviation(operand)
    return False


def get_keywords(statement: Distributed) -> tuple[str, ...]:
    """Return the keyword that each argument needs to be unambiguous, or "" if it needs none."""
    return tuple(
        parameter.name
        if parameter.is_keyword_only
        or (parameter.name == "variance" and _is_named_as_deviation(value))
        else ""
        for parameter, value in get_arguments(statement).items()
    )


def get_arguments(statement: Distributed) -> dict[Parameter, Expr]:
    """Return the expression that `statement` gives for each parameter of its distribution."""
    return dict(zip(get_distribution(statement).parameters, statement.parameters, strict=True))
