"""Where an expression is defined, where it saturates, and where it changes branch."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from derive.check.facts import (
    is_discrete,
)
from derive.check.operations import find_semantics
from derive.check.semantics import EXPONENTIAL, generate_squared_factors
from derive.expr import (
    Add,
    Apply,
    Entry,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Power,
    Size,
    Symbol,
    Transpose,
    make_difference,
    memoize,
)
from derive.expr.structured import IndexVector, StructuredMatrix

T = TypeVar("T")


class Condition(NamedTuple):
    """Every entry of `margin` is positive; a search aims for about `target_margin`."""

    margin: Expr
    target_margin: float = 1.0
    any_entry: bool = False  # one positive entry suffices
    entry: int | None = None  # with `any_entry`, the flat index that a search changes


def _make_collector(
    generate_for_node: Callable[[Expr], Iterator[T]],
) -> Callable[[Expr], tuple[T, ...]]:
    """Return a function that applies `generate_for_node` to every subexpression, in postorder."""

    @memoize
    def collect_recursively(node: Expr) -> tuple[T, ...]:
        descendant_results = [each for arg in node.args for each in collect_recursively(arg)]
        return tuple(dict.fromkeys([*descendant_results, *generate_for_node(node)]))

    return collect_recursively


def _is_integer_valued(exponent: Expr) -> bool:
    match exponent:
        case Number(value):
            return value.denominator == 1
        case Symbol():
            return is_discrete(exponent)
        case Entry(base):
            return _is_integer_valued(base)
        case IndexVector() | Ones() | StructuredMatrix():
            return True
        case Size() | Neg() | Add() | Mul() | Hadamard() | Named() | Transpose():
            return all(map(_is_integer_valued, exponent.args))
    return False


def _is_small_constant(exponent: Expr) -> bool:
    numbers = (node.value for node in exponent.walk() if isinstance(node, Number))
    return not exponent.symbols and all(abs(number) <= 20 for number in numbers)


def _generate_domain_conditions(node: Expr) -> Iterator[Condition]:
    if isinstance(node, Power) and not _is_integer_valued(node.exponent):
        yield Condition(node.base)
    elif semantics := find_semantics(node):
        yield from map(Condition, semantics.domain(*node.args))


def _generate_saturating_arguments(node: Expr) -> Iterator[tuple[Expr, int]]:
    if isinstance(node, Power) and not _is_small_constant(node.exponent):
        yield Hadamard(node.exponent, Apply("log", Apply("abs", node.base))), EXPONENTIAL.limit
    elif (semantics := find_semantics(node)) and semantics.saturation:
        yield node.args[0], semantics.saturation.limit


def _generate_saturation_bounds(node: Expr) -> Iterator[Condition]:
    for argument, limit in _generate_saturating_arguments(node):
        yield Condition(make_difference(Number(limit), Apply("abs", argument)), limit)


def _generate_branch_conditions(node: Expr) -> Iterator[Expr]:
    if isinstance(node, Power) and not _is_integer_valued(node.exponent):
        yield from generate_squared_factors(node.base)
    elif semantics := find_semantics(node):
        yield from semantics.branches(*node.args)


def _generate_activation_inputs(node: Expr) -> Iterator[Expr]:
    if node.symbols and (semantics := find_semantics(node)) and semantics.is_activation:
        yield node.args[0]


collect_domain_conditions = _make_collector(_generate_domain_conditions)
# Each argument of a saturating function, with the magnitude at which it saturates.
collect_saturation_limits = _make_collector(_generate_saturating_arguments)
collect_saturation_bounds = _make_collector(_generate_saturation_bounds)
# The expressions whose signs select the branches.
collect_branch_conditions = _make_collector(_generate_branch_conditions)
# The branch conditions that, when negative, make a factor zero.
collect_activation_inputs = _make_collector(_generate_activation_inputs)
