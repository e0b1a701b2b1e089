"""Rewriting a formula before it is differentiated, and a result after."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product

from derive.derivation import Chain
from derive.expr import Add, Apply, Differential, Expr, Named, Neg, Symbol, memoize
from derive.ops import Operation
from derive.rules import Rule
from derive.rules.identities import ALTERNATIVES, RECOGNITION, SIMPLIFICATION
from derive.simplify import estimate_cost, expand_products, factor_expression, normalize_expression
from derive.simplify.canonical_keys import compute_key
from derive.simplify.display_forms import rewrite_for_display
from derive.simplify.expansion import clear_nested_fractions
from derive.simplify.one_hot import evaluate_unit_sum

_MIN_LONG_SUM_COST = 14
_MAX_SEARCH_COST = 40


@memoize
def normalize_with_definitions(expr: Expr) -> Expr:
    """Return the normal form, with the bodies of definitions normalised too."""

    def normalize_definition(node: Expr) -> Expr | None:
        return (
            node.with_args(normalize_with_definitions(node.body))
            if isinstance(node, Named)
            else None
        )

    return normalize_expression(expr.transform(normalize_definition))


def recognise_functions(chain: Chain) -> Expr:
    """Record a step for each function that is written expanded; return the normal form."""
    expr = normalize_with_definitions(chain.current)
    while rewrite := _find_first_rewrite(RECOGNITION, expr):
        rule, expr = rewrite[0], normalize_with_definitions(rewrite[1])
        chain.add_step(rule.name, expr, rule.caption)
    return expr


def _find_first_rewrite(table: Sequence[Rule], expr: Expr) -> tuple[Rule, Expr] | None:
    for rule in table:
        if (after := rule.everywhere(expr)) is not expr:
            return rule, after
    return None


def _rewrite_to_fixpoint(table: Sequence[Rule], expr: Expr) -> Expr:
    while rewrite := _find_first_rewrite(table, expr):
        expr = rewrite[1]
    return expr


def collect_preserved_parts(formula: Expr) -> list[Named]:
    """Return the subexpressions that results preserve: definitions and long sums."""
    parts = [Named("", node) for node in formula.walk() if _is_long_sum(node)]
    return parts + [node for node in formula.walk() if isinstance(node, Named)]


def _is_long_sum(node: Expr) -> bool:
    return isinstance(node, Add) and (
        len(node.args) > 2 or estimate_cost(node) >= _MIN_LONG_SUM_COST
    )


def simplify_simplex_sums(expr: Expr, variables: Collection[Expr]) -> Expr:
    """Evaluate the row sums of `simplex` data. A variable's are not constant off the simplex."""

    def evaluate_sum(node: Expr) -> Expr | None:
        match node:
            case Operation(Symbol() as array) if (
                "simplex" in array.facts and array not in variables
            ):
                return evaluate_unit_sum(node, array)
        return None

    has_simplex = any(isinstance(each, Symbol) and "simplex" in each.facts for each in expr.symbols)
    return normalize_expression(expr).transform(evaluate_sum) if has_simplex else expr


def simplify_result(expr: Expr, preserved: Sequence[Named]) -> Expr:
    """Return the shortest form found. Expand a preserved sum only if that saves a quarter."""
    best = _find_shortest_form(expr, preserved)
    if estimate_cost(best) > _MAX_SEARCH_COST:
        return best
    definitions = [part for part in preserved if part.name]
    if (cleared := clear_nested_fractions(expr)) is not normalize_expression(expr):
        best = min(best, _find_shortest_form(cleared, definitions), key=estimate_cost)
    if len(definitions) < len(preserved):
        expanded = _find_shortest_form(expr, definitions)
        return expanded if 4 * estimate_cost(expanded) <= 3 * estimate_cost(best) else best
    return best


def _find_shortest_form(expr: Expr, preserved: Sequence[Named]) -> Expr:
    expr = _rewrite_to_fixpoint(
        SIMPLIFICATION, restore_parts(normalize_expression(expr), preserved)
    )
    starts = {
        expr: None,
        expand_products(expr) if estimate_cost(expr) <= _MAX_SEARCH_COST else expr: None,
    }
    options = [expr]
    for rule, start in product(ALTERNATIVES, starts):
        other = _rewrite_to_fixpoint([rule], start)
        # σ(1 - σ) needs one sigmoid and σ(a)σ(-a) two, so length alone must not decide.
        if other is not start and _count_calls(other) <= _count_calls(expr):
            options.append(restore_parts(other, preserved))
    factored = (
        _rewrite_to_fixpoint(SIMPLIFICATION, factor_expression(option)) for option in options
    )
    return min(
        (
            rewrite_for_display(normalize_expression(_inline_unnamed_parts(each)))
            for each in factored
        ),
        key=estimate_cost,
    )


def _count_calls(expr: Expr) -> int:
    return sum(isinstance(node, Apply) for node in expr.walk())


def is_rearranged(before: Expr, after: Expr) -> bool:
    """Return whether `before` and `after` differ only in order and signs."""
    return compute_key(normalize_expression(before)) == compute_key(normalize_expression(after))


def restore_parts(expr: Expr, preserved: Iterable[Named]) -> Expr:
    """Replace the body of each preserved part by the part, except inside a differential."""
    parts = {compute_key(each).form: each for each in preserved if estimate_cost(each.body) > 1}

    def replace_with_part(node: Expr) -> Expr | None:
        if isinstance(node, Named | Differential):
            return node
        part = parts.get(compute_key(node).form)
        if part is None or part.shape != node.shape:
            return None
        return part if compute_key(part) == compute_key(node) else Neg(part)

    return normalize_expression(expr.transform(replace_with_part)) if parts else expr


def _inline_unnamed_parts(expr: Expr) -> Expr:
    return expr.transform(
        lambda node: node.body if isinstance(node, Named) and not node.name else None
    )
