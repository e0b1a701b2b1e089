"""Rules for the calls that occur only in derivations: derivatives and optima."""

from derive.expr import (
    Differential,
    Entry,
    Expr,
    Gradient,
    Hessian,
    HessianProduct,
    Jacobian,
    JacobianProduct,
    Optimum,
    Partial,
    Symbol,
)
from derive.parsing.arguments import build_arguments
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.syntax import Syntax


def _build_differential(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return Differential(*build_arguments(builder, node, "a"))


def _build_call_with_variables(builder: ExpressionBuilder, node: Syntax) -> Expr:
    arg, *rest = map(builder.sizes.resolve_expression, builder.build_operands(node))
    if node.value == "partial" and len(rest) == 1 and isinstance(rest[0], Entry):
        return builder.make_node(Partial, node.location, arg, *rest[0].args)
    if not rest or not all(isinstance(each, Symbol) for each in rest):
        raise node.location.make_error(f"{node.value} takes an expression, then variables")
    match node.value, len(rest):
        case "partial" | "grad", 1:
            return builder.make_node(
                Gradient if node.value == "grad" else Partial, node.location, arg, *rest
            )
        case "jacobian", 1:
            return builder.make_node(Jacobian, node.location, arg, *rest)
        case "jvp", _:
            return builder.make_node(JacobianProduct, node.location, arg, *rest)
        case "hess", 1 | 2:
            return builder.make_node(Hessian, node.location, arg, rest[0], rest[-1])
        case "hvp", _:
            return builder.make_node(HessianProduct, node.location, arg, *rest)
        case "argmin" | "argmax", _:
            return builder.make_node(Optimum, node.location, node.value, arg, *rest)
    raise node.location.make_error(f"{node.value} has too many variables")


CALL_RULES: BuildRules = {
    "d": _build_differential,
    **dict.fromkeys(
        ["partial", "grad", "jacobian", "jvp", "hess", "hvp", "argmin", "argmax"],
        _build_call_with_variables,
    ),
}
