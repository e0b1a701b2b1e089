"""The facts that a model implies for its symbols: labels are 0 or 1, and a variance is positive."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

from derive.analysis.facts import is_nonnegative, is_positive
from derive.distributions import DISCRETE_SUPPORTS, Parameter, get_arguments, get_distribution
from derive.distributions.discrete import get_class_count, is_one_hot_encoded
from derive.expr import (
    ONE,
    DeriveError,
    Distributed,
    Expr,
    Model,
    Number,
    Symbol,
    expand_definitions,
    make_difference,
)
from derive.expr.nodes import IMPLIED_FACTS
from derive.ops.linalg import Diag, get_inverse_operand
from derive.simplify import are_equivalent, get_entrywise_powers, normalize_expression, to_term

_STRONGER = {"count": {"binary"}, "nonnegative": {"positive", "binary", "count"}}
_WEAKER = {
    "binary": {"count", "nonnegative"},
    "count": {"nonnegative"},
    "positive": {"nonnegative"},
    "positive definite": {"symmetric"},
}


def add_implied_facts(model: Model) -> Model:
    """Return `model` with each symbol redeclared to include the facts that the model implies."""
    implied: dict[Symbol, set[str]] = defaultdict(set)
    for law in model.distributions:
        for each, fact in _infer_facts(law, model):
            _require_compatible_facts(law, each, fact, each.facts | implied[each])
            implied[each] |= {fact, IMPLIED_FACTS.get(fact, fact)}
    changed = {each: _redeclare_symbol(each, facts) for each, facts in implied.items()}
    for law in model.distributions:
        if isinstance(law.subject, Symbol) and "labels" in implied[law.subject]:
            class_count = get_class_count(law.parameters[0])
            changed[law.subject] = changed[law.subject].with_labels(class_count)

    def replace_symbols(nodes: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(node.replace(changed) for node in nodes)

    scope = model.scope
    return replace(
        model,
        scope=replace(
            scope,
            symbols=replace_symbols(scope.symbols),
            definitions=replace_symbols(scope.definitions),
        ),
        variables=replace_symbols(model.variables),
        distributions=replace_symbols(model.distributions),
    )


def _require_compatible_facts(law: Distributed, symbol: Symbol, fact: str, known: Set[str]) -> None:
    if "sign" in known:
        conflict = "declared `sign` (-1 or 1)"
    elif "probability" in (facts := {fact, *known}) and (discrete := facts & DISCRETE_SUPPORTS):
        conflict = f"`{min(discrete) if fact == 'probability' else 'probability'}`"
    else:
        return
    raise DeriveError(
        f"{symbol} is {conflict}, but in {law} it must be `{fact}`. "
        "Change the declaration, and recode the data."
    )


def _redeclare_symbol(each: Symbol, implied: set[str]) -> Symbol:
    facts = each.facts | {fact for fact in implied if not each.facts & _STRONGER.get(fact, set())}
    weaker = {other for fact in facts for other in _WEAKER.get(fact, ())}
    return each.replace_fields(facts=frozenset(facts - weaker))


def _infer_facts(law: Distributed, model: Model) -> Iterator[tuple[Symbol, str]]:
    if support := get_distribution(law).support:
        if support in DISCRETE_SUPPORTS and law.subject.depends_on(model.variables):
            raise DeriveError(
                f"In {law}, {law.subject} takes integer values only, so no derivative can "
                "estimate it. Estimate the parameters on the right of `~` instead."
            )
        if isinstance(law.subject, Symbol):
            is_encoded = support == "labels" and is_one_hot_encoded(law.subject)
            yield law.subject, "one-hot" if is_encoded else support
    signed = {
        each
        for other in model.distributions
        for parameter, value in get_arguments(other).items()
        if not parameter.constraint
        for each in value.symbols
    }
    for parameter, value in get_arguments(law).items():
        if parameter.constraint == "count":
            if value.depends_on(model.variables):
                raise DeriveError(
                    f"In {law}, the {parameter.noun} is an integer, which has no derivative."
                )
            if isinstance(value, Symbol):
                yield value, "count"
        elif parameter.constraint == "simplex":
            if isinstance(value, Symbol):
                yield value, "simplex"
        elif parameter.constraint:
            _require_feasible_argument(law, parameter, value)
            is_covariance = parameter.constraint == "positive definite"
            yield from _find_positive_factors(expand_definitions(value), is_covariance, signed)


def _require_feasible_argument(law: Distributed, parameter: Parameter, value: Expr) -> None:
    if parameter.constraint == "probability" and is_nonnegative(
        normalize_expression(make_difference(value, ONE))
    ):
        raise DeriveError(
            f"In {law}, {parameter.name} must lie between 0 and 1, and {value} is never below 1."
        )
    term = to_term(value)
    factors = [*(base for base, _ in term.scalars), *term.chain]
    if term.coefficient <= 0 and all(map(is_positive, factors)):
        raise DeriveError(f"In {law}, the {parameter.noun} must be positive, and {value} never is.")


def _find_positive_factors(
    value: Expr, is_covariance: bool, signed: set[Expr]
) -> Iterator[tuple[Symbol, str]]:
    """The symbols of a positive product, unless its sign could come from another factor."""
    term = to_term(value)
    powers, definite = list(term.scalars), []
    match term.chain:
        case (factor,) if is_covariance and isinstance(
            matrix := get_inverse_operand(factor) or factor, Symbol
        ):
            definite = [matrix]
        case (Diag(vector),) if is_covariance:
            powers += get_entrywise_powers(vector)
        case (array,):
            powers += get_entrywise_powers(array)
        case (_, *_):
            powers.append((value, Number(1)))
    odd = [base for base, exponent in powers if not _is_even(exponent) and not is_positive(base)]
    for base, exponent in powers:
        if isinstance(base, Symbol):
            # In σ² the sign of σ is irrelevant, unless σ also occurs in a location parameter.
            is_determined = odd == [base] or all(
                isinstance(b, Symbol) and b not in signed for b in odd
            )
            if base not in signed if _is_even(exponent) else is_determined and term.coefficient > 0:
                yield base, "positive"
    yield from ((matrix, "positive definite") for matrix in definite)


def _is_even(exponent: Expr) -> bool:
    return isinstance(exponent, Number) and exponent.value % 2 == 0


def find_probabilities(model: Model) -> set[Expr]:
    """The symbols that must lie in (0, 1): each is a probability parameter or its complement."""
    values = [
        expand_definitions(value)
        for law in model.distributions
        for parameter, value in get_arguments(law).items()
        if parameter.constraint == "probability"
    ]
    return {
        each
        for value in values
        for each in value.symbols
        if are_equivalent(value, each) or are_equivalent(value, make_difference(ONE, each))
    }
