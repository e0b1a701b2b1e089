"""The state that the rules share while they convert a syntax tree to an expression."""

from collections.abc import Callable, Mapping

from derive.expr import Expr, Index
from derive.ops.kronecker import apply_kronecker_identities
from derive.parsing.environment import Environment
from derive.parsing.node_factory import NodeFactory
from derive.parsing.syntax import Syntax

BuildRules = Mapping[str, Callable[["ExpressionBuilder", Syntax], Expr]]


class ExpressionBuilder(NodeFactory):
    """Dispatches on `Syntax.kind`. `build_rules.create_builder` supplies the rules."""

    def __init__(self, rules: BuildRules, environment: Environment, internal: bool) -> None:
        super().__init__(environment, internal)
        self.rules = rules
        self.indices: dict[str, Index] = {}  # those that the enclosing sums bind
        self.expressions: dict[Syntax, Expr] = {}

    def build_expression(self, node: Syntax) -> Expr:
        expr = apply_kronecker_identities(self.rules[node.kind](self, node))
        self.expressions[node] = expr
        return expr

    def build_operands(self, node: Syntax) -> list[Expr]:
        return list(map(self.build_expression, node.args))
