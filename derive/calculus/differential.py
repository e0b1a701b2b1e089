"""Expands d(·) by one named rule per step, until it applies to variables only."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from derive.calculus.simplify import restore_parts
from derive.derivation import Chain, Phrase, join_with_and
from derive.expr import (
    Apply,
    Binder,
    DeriveError,
    Differential,
    Entry,
    Expr,
    Hadamard,
    Named,
    Number,
    Symbol,
    expand_definitions,
    make_zeros,
    memoize,
)
from derive.expr.abstract_functions import get_derivative_name, is_abstract
from derive.ops import MissingPropertyError, Operation
from derive.rules import Rule
from derive.rules.differentials import LINEAR, NONLINEAR, QUADRATIC, TRIVIAL, make_chain_rule
from derive.simplify import estimate_cost, normalize_expression

MAX_STEPS = 500

Variables = frozenset[Expr]


@dataclass(frozen=True)
class RuleApplication:
    """The result of rewriting one differential, and the rule that was applied."""

    rule: Rule | str
    result: Expr
    is_linear: bool = False

    @property
    def name(self) -> str:
        return self.rule if isinstance(self.rule, str) else self.rule.name

    @property
    def is_trivial(self) -> bool:
        return self.rule in TRIVIAL


def expand_differentials(chain: Chain, variables: Collection[Symbol]) -> None:
    """Record the steps that expand every differential in `chain.current`."""
    varying: Variables = frozenset(variables)
    definitions = [node for node in chain.current.walk() if isinstance(node, Named)]
    for _ in range(MAX_STEPS):
        expanded = _push_differentials(
            chain.current, varying, lambda node: _is_rule_reachable(node, varying)
        )
        pending = [each for each in _find_differentials(expanded) if not _is_affine(each, varying)]
        if not pending:
            break
        chain.add_substep("linearity", expanded)
        _record_rule_step(chain, pending, varying, definitions)
    else:
        raise DeriveError(f"The derivation needs more than {MAX_STEPS} lines; split the formula.")
    reason = _describe_constants_reason(chain.current, varying)
    chain.add_step("linearity", _push_differentials(chain.current, varying, lambda _: True), reason)


def _record_rule_step(
    chain: Chain, pending: list[Differential], varying: Variables, definitions: list[Named]
) -> None:
    """Record one step that applies the rule of the largest differential wherever it matches.

    A smaller differential may recur inside the largest, and is then expanded only once.
    """
    first = _apply_rule(
        max(pending, key=lambda each: estimate_cost(expand_definitions(each))), varying
    )
    after = _push_differentials(
        chain.current, varying, lambda node: _apply_rule(node, varying).rule == first.rule
    )
    reason = first.rule.caption if isinstance(first.rule, Rule) else ""
    if first.rule == _DEFINITION:
        names = [each.arg for each in pending if isinstance(each.arg, Named)]
        reason = Phrase("definition of ", join_with_and(names))
    chain.add_substep(first.name, after, reason)
    chain.add_substep(
        "linearity",
        _push_differentials(
            after,
            varying,
            lambda node: not node.depends_on(varying) or _apply_rule(node, varying).is_trivial,
        ),
    )
    chain.add_substep(_DEFINITION, restore_parts(chain.current, definitions))
    chain.end_line(first.name, reason)


def _push_differentials(
    expr: Expr, varying: Variables, should_rewrite: Callable[[Differential], bool]
) -> Expr:
    """Recursively rewrite each differential that satisfies `should_rewrite`."""

    @memoize
    def visit_node(node: Expr) -> Expr:
        if not node.has_differential:
            return node
        if not isinstance(node, Differential):
            return node.with_args(*map(visit_node, node.args))
        node = Differential(normalize_expression(node.arg))
        if node.arg in varying or not should_rewrite(node):
            return node
        return visit_node(_apply_rule(node, varying).result)

    return normalize_expression(visit_node(expr))


def _find_differentials(expr: Expr) -> list[Differential]:
    differentials: dict[Differential, None] = {}

    def collect_differential(node: Expr) -> Expr | None:
        if isinstance(node, Differential):
            differentials[node] = None
        return None if node.has_differential and not isinstance(node, Differential) else node

    expr.transform(collect_differential)
    return list(differentials)


@memoize
def _is_affine(node: Differential, varying: Variables) -> bool:
    """Return whether linearity alone expands `node`; that is deferred to the last step."""
    node = Differential(normalize_expression(node.arg))
    if node.arg in varying:
        return True
    application = _apply_rule(node, varying)
    return application.is_linear and all(
        _is_affine(each, varying) for each in _find_differentials(application.result)
    )


def _is_rule_reachable(node: Differential, varying: Variables) -> bool:
    if not node.depends_on(varying):
        return True
    application = _apply_rule(node, varying)
    return application.is_trivial or (application.is_linear and not _is_affine(node, varying))


_DEFINITION = "definition"


@memoize
def _apply_rule(node: Differential, varying: Variables) -> RuleApplication:
    tables: list[tuple[Rule, ...]]
    match node.arg:
        case arg if not arg.depends_on(varying):
            return RuleApplication("constant", make_zeros(arg.shape), is_linear=True)
        case Named(_, body):
            return RuleApplication(_DEFINITION, Differential(body))
        case Entry(base, indices):
            return RuleApplication("entry", Entry(Differential(base), *indices), is_linear=True)
        case Binder(index, body) as binder:
            return RuleApplication(
                "sum rule", binder.with_args(index, Differential(body)), is_linear=True
            )
        case Operation() as operation if differential := operation.build_differential():
            return RuleApplication(*differential)
        case Apply(function, (arg,)) if is_abstract(function):
            slope = Apply(get_derivative_name(function), arg)
            return RuleApplication("chain rule", Hadamard(slope, Differential(arg)))
        case Apply("polygamma", (Number(order), _)):
            tables = [(make_chain_rule("polygamma", int(order)),)]
        case Apply(function):
            tables = [NONLINEAR, (make_chain_rule(function),)]
        case _:
            tables = [QUADRATIC, LINEAR, NONLINEAR]
    for table in tables:
        for rule in table:
            if result := rule.rewrite_node(node, lambda each: not each.depends_on(varying)):
                return RuleApplication(rule, result, is_linear=table is LINEAR)
    raise MissingPropertyError(getattr(node.arg, "spelling", str(node.arg)), "differential rule")


def _describe_constants_reason(expr: Expr, varying: Variables) -> str:
    inside = [node for each in _find_differentials(expr) for node in each.walk()]
    symbols = list(dict.fromkeys(node for node in inside if isinstance(node, Symbol)))
    constants: list[Expr] = [each for each in symbols if each not in varying]
    variables: list[Expr] = [each for each in symbols if each in varying]
    if not constants or not variables or len(symbols) > 8:
        return ""
    verb = " does not depend on " if len(constants) == 1 else " do not depend on "
    return Phrase(join_with_and(constants), verb, join_with_and(variables))
