"""The row type of the checker's tables of entrywise functions and array operations."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from derive.check.arithmetic import Array
from derive.expr import Div, Expr, Hadamard, Mul, Named, Neg, Power, Transpose

DIGITS_PER_UNIT = 0.44  # log10(e), rounded up


class Saturation(NamedTuple):
    limit: int  # the largest magnitude of the operand that is not saturated
    estimate_digit_loss: Callable[[Array], float]  # from the entries of the operand


# A term common to all entries becomes a common factor, which absorbs no digits.
EXPONENTIAL = Saturation(12, lambda a: DIGITS_PER_UNIT * float(a.max() - a.min()))


@dataclass(frozen=True)
class Semantics:
    """The checker's own definition of a node, independent of the one in `derive.ops`.

    `domain` and `branches` receive the node's operands.
    """

    evaluate: Callable[..., Any]
    domain: Callable[..., Iterable[Expr]] = lambda *operands: ()  # what must not be negative
    branches: Callable[..., Iterable[Expr]] = lambda *operands: ()  # their signs select a branch
    saturation: Saturation | None = None
    is_scale_free: bool = False  # a very small or very large operand loses no digits
    is_activation: bool = False  # the value is 0 for every negative operand


def generate_factors(node: Expr) -> Iterator[Expr]:
    if isinstance(node, Mul | Hadamard | Div | Neg | Named | Transpose):
        for arg in node.args:
            yield from generate_factors(arg)
    else:
        yield node


def generate_squared_factors(radicand: Expr) -> Iterator[Expr]:
    """Yield the factors whose sign selects a branch of the root, since sqrt(a²) is abs(a)."""
    factors = list(generate_factors(radicand))
    for factor in factors:
        if isinstance(factor, Power):
            yield factor.base
        elif factors.count(factor) > 1:
            yield factor
