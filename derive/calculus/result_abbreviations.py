"""Shortens a derivative by naming a value of its formula: a unit vector, or a repeated call."""

from collections.abc import Collection, Iterator

from derive.calculus.simplify import simplify_result
from derive.expr import Apply, Div, Expr, Mul, Named, Symbol, make_fresh_name, make_symbol, memoize
from derive.ops.reductions import Norm
from derive.ops.special import Softmax
from derive.simplify import estimate_cost, normalize_expression


def abbreviate_result(
    result: Expr, formula: Expr, used_names: Collection[str]
) -> tuple[Expr, Named] | None:
    """Return `result` in terms of one new definition, if that is shorter, and the definition."""
    nodes = [node for node in formula.walk() if not node.free_indices]
    candidates = [
        *_name_unit_vectors(result, nodes, used_names),
        *_name_repeated_calls(result, nodes, used_names),
    ]
    shorter = [each for each in candidates if estimate_cost(each[0]) < estimate_cost(result)]
    return min(shorter, key=lambda each: estimate_cost(each[0]), default=None)


def _name_unit_vectors(
    result: Expr, nodes: list[Expr], used_names: Collection[str]
) -> Iterator[tuple[Expr, Named]]:
    """Substitute ‖a‖â for a, where `result` already divides by ‖a‖."""
    divisors = {part for node in result.walk() if isinstance(node, Div) for part in node.args[1:]}
    for norm in nodes:
        if isinstance(norm, Norm) and isinstance(norm.arg, Symbol | Named) and norm in divisors:
            name = make_fresh_name(used_names, f"{norm.arg.name}_hat")
            unit = make_symbol(name, *norm.arg.shape)  # a symbol, which no rewrite expands
            substituted = result.replace({norm: norm, norm.arg: Mul(norm, unit)})
            if unit in substituted.symbols:
                named = Named(name, Div(norm.arg, norm))
                simplified = simplify_result(normalize_expression(substituted), [])
                yield simplified.replace({unit: named}), named


def _name_repeated_calls(
    result: Expr, nodes: list[Expr], used_names: Collection[str]
) -> Iterator[tuple[Expr, Named]]:
    for call in nodes:
        is_array_call = isinstance(call, Apply | Softmax) and not call.is_scalar
        if is_array_call and _count_occurrences(result, call) > 1:
            names = "SPH" if call.shape.is_matrix else "sph"
            named = Named(make_fresh_name(used_names, *names), call)
            yield result.replace({call: named}), named


@memoize
def _count_occurrences(expr: Expr, part: Expr) -> int:
    """Count the occurrences of `part` as `expr` is printed, so outside definitions."""
    if expr is part or isinstance(expr, Named):
        return int(expr is part)
    return sum(_count_occurrences(arg, part) for arg in expr.args)
