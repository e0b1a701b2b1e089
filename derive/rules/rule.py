"""A rule: its pattern, side condition and caption, which also generate its manual entry."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import permutations

from derive.derivation import Phrase
from derive.expr import (
    Apply,
    Expr,
    Hadamard,
    Mul,
    Relation,
    Scope,
    Unary,
    make_entrywise_product,
    make_ones,
    memoize,
)
from derive.ops import OPERATIONS
from derive.parsing import parse, parse_given
from derive.rules.matcher import Matcher, get_commuting_factors, instantiate_pattern
from derive.simplify import normalize_expression

_parse_scope = cache(parse_given)


def _is_always_constant(_: Expr) -> bool:
    return True


@dataclass(frozen=True)
class Rule:
    """An identity in the user's notation. A size in `given` matches any size, 1 included."""

    name: str
    text: str
    given: str
    constant: str = ""  # the symbols that must not vary, with commas between them

    @property
    def scope(self) -> Scope:
        return _parse_scope(self.given)

    @cached_property
    def relation(self) -> Relation:
        relation = parse(self.text, self.scope, internal=True)
        assert isinstance(relation, Relation)
        return relation

    @cached_property
    def constants(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.constant))

    @cached_property
    def caption(self) -> Phrase:
        return Phrase(f"{self.name}: ", self.relation)

    @cached_property
    def _required_functions(self) -> frozenset[str]:
        return frozenset(re.findall(r"(\w+)\(", self.text.partition("=")[0]))

    def could_match(self, expr: Expr) -> bool:
        """Test the rule's text alone, so that a rule is parsed only if it may match `expr`."""
        return self._required_functions <= _collect_function_names(expr)

    def rewrite_node(
        self, node: Expr, is_constant: Callable[[Expr], bool] = _is_always_constant
    ) -> Expr | None:
        """The right side for this node, if the left side matches it."""
        if not self.could_match(node):
            return None
        left, right = self.relation.left, self.relation.right
        matcher = Matcher(self.constants, is_constant)
        for bindings in matcher.match_pattern(left, node, {}):
            result = instantiate_pattern(right, bindings)
            return result if result.shape == node.shape else Mul(result, make_ones(node.shape))
        factors = get_commuting_factors(node) if isinstance(left, Hadamard) else ()
        for pair in permutations(factors, 2):
            for bindings in matcher.match_sequence(left.args, pair, {}, True):
                rest = [factor for factor in factors if factor not in pair]
                return make_entrywise_product([*rest, instantiate_pattern(right, bindings)])
        return None

    def everywhere(self, expr: Expr) -> Expr:
        """Rewrite every matching subexpression, innermost first. Return `expr` if none matches."""
        rewritten: dict[Expr, Expr] = {}

        def visit_node(node: Expr) -> Expr:
            if node not in rewritten:
                rewritten[node] = node
                if self.could_match(node):
                    rebuilt = node.with_args(*map(visit_node, node.args))
                    result = self.rewrite_node(rebuilt) or rebuilt
                    rewritten[node] = node if result is node else normalize_expression(result)
            return rewritten[node]

        return visit_node(expr)


def collect_operation_rules(table: str) -> list[Rule]:
    """Return the rules that the registered operations contribute to `table`."""
    entries = (entry for operation in OPERATIONS for entry in operation.rules)
    return [Rule(*entry[1:]) for entry in entries if entry.table == table]


@memoize
def _collect_function_names(expr: Expr) -> frozenset[str]:
    operand_functions = frozenset[str]().union(*map(_collect_function_names, expr.args))
    if isinstance(expr, Apply):
        return operand_functions | {expr.function}
    return operand_functions | {expr.spelling} if isinstance(expr, Unary) else operand_functions
