"""A lowered loss as a sum of products, and the squares and absolute values among them."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from derive.codegen import ops
from derive.codegen.ir import Axes, Node

Powers = dict[Node, int]
_MINUS_ONE = ops.make_constant(-1)


@dataclass(frozen=True)
class LossTerm:
    """The product of all factors, summed over `shape` by the node `reduction`."""

    constants: Powers
    dependents: Powers  # the factors that depend on a variable
    shape: Axes = ()
    reduction: Node | None = None


def split_terms(loss: Node, dependents: Container[Node]) -> list[LossTerm]:
    """Return terms whose sum is `loss`. `dependents` are the nodes that depend on a variable."""

    def expand_term(
        node: Node, outer: Powers, shape: Axes, reduction: Node | None
    ) -> Iterator[LossTerm]:
        powers = dict(outer)
        for factor, power in _list_factors(node, 1):
            powers[factor] = powers.get(factor, 0) + power
        constants = {f: power for f, power in powers.items() if power and f not in dependents}
        variable = {f: power for f, power in powers.items() if power and f in dependents}
        core = next(iter(variable)) if list(variable.values()) == [1] else None
        if core is not None and core.op in ("add", "sub"):
            left, right = core.args
            yield from expand_term(left, constants, shape, reduction)
            right = right if core.op == "add" else ops.make_neg(right)
            yield from expand_term(right, constants, shape, reduction)
        elif core is not None and core.op in ("sum", "inner") and not (shape or core.shape):
            summand = ops.multiply_nodes(core.args)
            yield from expand_term(summand, constants, summand.shape, core)
        else:
            yield LossTerm(constants, variable, shape, reduction)

    return list(expand_term(loss, {}, (), None))


def _list_factors(node: Node, power: int) -> Iterator[tuple[Node, int]]:
    exponents = {"mul": (1, 1), "div": (1, -1), "square": (2,), "neg": (1,)}.get(node.op)
    if exponents is None:
        yield node, power
        return
    if node.op == "neg":
        yield _MINUS_ONE, power
    for arg, exponent in zip(node.args, exponents, strict=True):
        yield from _list_factors(arg, power * exponent)


def multiply_powers(powers: Powers) -> Node:
    numerator, denominator = (
        ops.multiply_nodes(
            [ops.make_power(f, sign * power) for f, power in powers.items() if sign * power > 0]
            or [ops.ONE]
        )
        for sign in (1, -1)
    )
    return ops.make_div(numerator, denominator)


def find_residuals(terms: list[LossTerm]) -> Node | None:
    """Return the vector r, if the loss is a multiple of r'r by a scalar that has no variable."""
    term = terms[0]
    if len(terms) > 1 or len(term.shape) != 1 or not term.dependents:
        return None
    if any(power % 2 for power in term.dependents.values()):
        return None
    powers = term.dependents | {f: power for f, power in term.constants.items() if f.shape}
    residuals = multiply_powers({f: power // 2 for f, power in powers.items() if power % 2 == 0})
    if weights := {factor: power for factor, power in powers.items() if power % 2}:
        residuals = ops.make_mul(ops.make_entrywise("sqrt", multiply_powers(weights)), residuals)
    return residuals if residuals.shape == term.shape else None


def find_l1_weights(term: LossTerm, variable: Node, dependents: Container[Node]) -> Node | None:
    """Return c, if `term` is the sum of c * abs(variable) and c has no variable."""
    if list(term.dependents.values()) != [1] or term.shape != variable.shape:
        return None
    (core,) = term.dependents
    if core.op != "abs":
        return None
    factors = list(_list_factors(core.args[0], 1))
    if [pair for pair in factors if pair[0] in dependents] != [(variable, 1)]:
        return None
    scales = [
        ops.make_power(ops.make_entrywise("abs", factor), power)
        for factor, power in factors
        if factor is not variable and factor is not _MINUS_ONE
    ]
    return ops.multiply_nodes([multiply_powers(term.constants), *scales])
