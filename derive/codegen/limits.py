"""Products that are 0 times infinity as written, and 0 in the limit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from derive.codegen import ops
from derive.codegen.entrywise_rules import RULES
from derive.codegen.ir import Node, Notes, rewrite_graph
from derive.codegen.ops import ONE, ZERO, make_entrywise
from derive.codegen.ranges import REDUCTIONS, RangeAnalysis
from derive.codegen.terms import Factor, Term
from derive.expr import Symbol, memoize


def apply_limits(term: Term) -> Term:
    """Return `term`, made 0 where it has a log(a), y log(a) or y/a with a = y = 0.

    Here y is made of counts or labels, as in a likelihood.
    """
    factors = []
    for index, factor in enumerate(term.factors):
        for other in term.factors[:index] + term.factors[index + 1 :]:
            if other.power > 0 and set(factor.labels) <= set(other.labels):
                factor = _apply_limit(factor, other, term)
            if other.power > 0 and set(other.labels) <= set(factor.labels):
                factor = _guard_power(factor, other)
        factors.append(factor)
    return replace(term, factors=tuple(factors))


def mask_overflows(roots: list[Node], data: Sequence[Symbol], notes: Notes) -> list[Node]:
    """Return `roots` with w*exp(a) equal to 0 where a weight w in `data` is 0, for every a."""
    inputs = {ops.make_argument(symbol): symbol for symbol in data}
    nonzero = {node for node, symbol in inputs.items() if symbol.facts & {"positive", "sign"}}
    data_arguments = {node.data for node in inputs}

    def is_data(node: Node) -> bool:
        return node.arguments <= data_arguments

    @cache
    def mask_node(node: Node, weight: Node) -> Node:
        """Return `node` with the argument of each overflowing function 0 where `weight` is 0."""
        if node.ndim != weight.ndim or any(
            size not in (1, own) for size, own in zip(weight.shape, node.shape, strict=True)
        ):
            return node
        if node.op in ("add", "sub", "neg", "mul", "square"):
            return node.with_args(*(mask_node(arg, weight) for arg in node.args))
        if node.op not in RULES or not RULES[node.op].overflows or is_data(node):
            return node
        (a,) = node.args
        is_bounded = RULES[node.op].overflows == (1,) and ops.is_nonnegative(ops.make_neg(a))
        if (
            is_bounded
            or _collect_zero_factors(weight) <= _collect_zero_factors(a) | nonzero
            or (a.op == "if_zero" and a.args[0] is weight)
        ):
            return node
        return node.with_args(make_entrywise("if_zero", weight, ZERO, a))

    def is_overflowing_sum(node: Node) -> bool:
        is_sum = node.op in (*REDUCTIONS, "gram") and not is_data(node)
        return is_sum and any(map(RangeAnalysis([node], ()).can_overflow, node.args))

    def mask_product(node: Node) -> Node | None:
        if node.op not in ("mul", "inner", "rowdot"):
            return None
        args = list(node.args)
        for index, operand in enumerate(node.args):
            for weight in sorted(_collect_factors(operand) - nonzero, key=lambda w: w.order):
                if (
                    weight.shape
                    and weight.op != "mul"
                    and is_data(weight)
                    and not ops.is_positive(weight)
                ):
                    args[1 - index] = mask_node(args[1 - index], weight)
        for weight, operand in (args, args[::-1]) if node.op == "mul" else ():
            scalars = [each for each in inputs if each in _collect_factors(weight) - nonzero]
            if scalars and not weight.shape and is_overflowing_sum(operand):
                return ops.make_mul(weight, make_entrywise("if_zero", scalars[0], ZERO, operand))
        return node.with_args(*args)

    return rewrite_graph(roots, mask_product, notes)


def _guard_power(factor: Factor, multiplier: Factor) -> Factor:
    """j x^(j - 1) is 0 at x = 0 for the index j = 0."""
    if factor.node.op != "pow" or not ops.is_index_valued(multiplier.node):
        return factor
    base, exponent = factor.node.args
    exponent = make_entrywise("if_zero", multiplier.align_to(factor.labels), ZERO, exponent)
    return replace(factor, node=make_entrywise("pow", base, exponent))


def _apply_limit(factor: Factor, other: Factor, term: Term) -> Factor:
    is_count = _depends_only_on_counts(other.node) and not _depends_only_on_counts(factor.node)
    extra = [axis for axis, label in enumerate(other.labels) if label not in factor.labels]
    if factor.node.is_number or (extra and not is_count):
        return factor
    magnitudes = other.node if other.node.op in ops.MASKS else make_entrywise("abs", other.node)
    sums = ops.reduce_sum(magnitudes, extra) if extra else other.node
    kept = tuple(label for label in other.labels if label in factor.labels)
    multiplier = Factor(sums, kept).align_to(factor.labels)
    if factor.power > 0:
        return replace(factor, node=_guard_logarithms(factor.node, multiplier, is_count))
    array_count = sum(bool(each.labels) for each in term.factors) - bool(factor.labels)
    is_only_array = not extra or array_count == 1
    # w/sqrt(w a) tends to 0 with w.
    tends_to_zero = factor.node.op == "sqrt" and 2 * other.power > -factor.power
    tends_to_zero = tends_to_zero and multiplier in _collect_factors(factor.node.args[0])
    if ((is_count and is_only_array) or tends_to_zero) and not ops.is_positive(factor.node):
        return replace(factor, node=make_entrywise("if_zero", multiplier, ONE, factor.node))
    return factor


@memoize
def _guard_logarithms(node: Node, multiplier: Node, is_count: bool) -> Node:
    """Return `node` with its logarithms finite where `multiplier` is 0."""
    if node.shape != multiplier.shape:
        return node
    if node.op in ("log", "log1p"):
        (a,) = node.args
        if is_count or (
            node.op == "log" and _collect_zero_factors(a) & _collect_zero_factors(multiplier)
        ):
            neutral = ONE if node.op == "log" else ZERO
            return make_entrywise(node.op, make_entrywise("if_zero", multiplier, neutral, a))
    if node.op in ("add", "sub", "neg", "mul"):
        return node.with_args(*(_guard_logarithms(arg, multiplier, is_count) for arg in node.args))
    return node


@memoize
def _collect_factors(node: Node) -> set[Node]:
    return {node}.union(*map(_collect_factors, node.args)) if node.op == "mul" else {node}


@memoize
def _collect_zero_factors(node: Node) -> set[Node]:
    """Return the factors whose zeros are zeros of `node`."""
    if node.op == "mul":
        return _collect_zero_factors(node.args[0]) | _collect_zero_factors(node.args[1])
    if node.op in ("div", "pow", "kinked_pow", "square", "sqrt", "abs", "neg"):
        return _collect_zero_factors(node.args[0])
    return set() if node.is_number else {node}


def _depends_only_on_counts(node: Node) -> bool:
    return bool(node.arguments) and all(each.is_count for each in node.arguments)
