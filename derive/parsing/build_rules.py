"""Assembles the rules that convert a syntax tree to an expression.

A rule module exports `SYNTAX_RULES`, by `Syntax.kind`, or `CALL_RULES`, by function name.
"""

from derive.distributions import DISTRIBUTIONS
from derive.expr import Expr, Relation
from derive.parsing import (
    arithmetic,
    atoms,
    calls,
    constraint_rules,
    derivatives,
    indices,
    norms,
    operation_rules,
    user_calls,
)
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.distributions import build_distribution
from derive.parsing.environment import Environment
from derive.parsing.syntax import Syntax


def create_builder(environment: Environment, internal: bool = False) -> ExpressionBuilder:
    return ExpressionBuilder(_SYNTAX_RULES, environment, internal)


def build_statement(builder: ExpressionBuilder, node: Syntax) -> Expr:
    if node.kind != "relation" or node.value == ":":
        return builder.build_expression(node)
    if node.value == "~":
        return build_distribution(builder, node)
    return builder.make_node(Relation, node.location, node.value, *builder.build_operands(node))


def _build_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    name = node.value
    if name in _CALL_RULES:
        return _CALL_RULES[name](builder, node)
    if name in (*DISTRIBUTIONS, "N"):
        raise node.location.make_error(
            f"{name} is a distribution", f"Write a model: y ~ {name}(...)."
        )
    raise node.location.make_error(
        f"`{name}` is supported only inside a logarithm", "Write exp(loggamma(...))."
    )


def _reject_relation(builder: ExpressionBuilder, node: Syntax) -> Expr:
    raise node.location.make_error(
        f"`{node.value}` cannot occur inside a formula",
        "A constraint follows `subject to`, and an indicator is in brackets, as in (r < 0).",
    )


def _reject_list(builder: ExpressionBuilder, node: Syntax) -> Expr:
    raise node.location.make_error(
        "A comma before this makes a list, and a formula has no lists",
        "Write decimals with a point, and declare a vector by name.",
    )


_CALL_RULES: BuildRules = {
    **calls.CALL_RULES,  # first, so that a specific rule overrides the general one
    **arithmetic.CALL_RULES,
    **atoms.CALL_RULES,
    **derivatives.CALL_RULES,
    **indices.CALL_RULES,
    **norms.CALL_RULES,
    **operation_rules.CALL_RULES,
}
_SYNTAX_RULES: BuildRules = {
    **arithmetic.SYNTAX_RULES,
    **atoms.SYNTAX_RULES,
    **indices.SYNTAX_RULES,
    **norms.SYNTAX_RULES,
    **constraint_rules.SYNTAX_RULES,
    **user_calls.SYNTAX_RULES,
    "call": _build_call,
    "relation": _reject_relation,
    "list": _reject_list,
    **operation_rules.SYNTAX_RULES,
}
