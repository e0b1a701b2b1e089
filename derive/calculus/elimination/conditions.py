"""The conditions of a result, each as a sentence and as a claim that code can test."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from derive.analysis.signs import Signs
from derive.calculus.context import Context
from derive.check import Checker
from derive.derivation import Phrase
from derive.expr import (
    ONE,
    TWO,
    ZERO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Number,
    Ones,
    Relation,
    Symbol,
    Transpose,
    make_difference,
)
from derive.expr.signs import ANY, NONNEGATIVE, POSITIVE
from derive.ops import Operation
from derive.ops.linalg import Det, Diagonal
from derive.simplify import get_entrywise_powers, to_term

Found = TypeVar("Found")


class Condition(Phrase):
    kind: str  # "positive", "nonnegative", "nonzero", "positive definite" or "full rank"
    subject: Expr | None  # None for a rank
    pivots: tuple["Condition", ...] = ()  # for a rank: claims whose conjunction is equivalent
    is_about_rank = False  # whether it only rules out a singular semidefinite system

    def depends_on(self, symbols: Collection[Expr]) -> bool:
        return any(isinstance(part, Expr) and part.depends_on(symbols) for part in self.parts)


def make_condition(kind: str, subject: Expr | None, *words: str | Expr) -> Condition:
    claim = Condition(*(words or _describe_condition(kind, subject)))
    assert isinstance(claim, Condition)
    claim.kind, claim.subject, claim.is_about_rank = kind, subject, kind == "full rank"
    return claim


def _describe_condition(kind: str, subject: Expr | None) -> tuple[str | Expr, ...]:
    assert subject is not None
    if kind in ("positive", "nonnegative") and subject.is_scalar:
        return (Relation(">" if kind == "positive" else ">=", subject, ZERO),)
    if kind in ("positive", "nonnegative"):
        return "every entry of ", subject, f" is {kind}"
    if kind == "nonzero":
        return subject, " is not zero"
    return subject, " is positive definite" if kind != "full rank" else " has full column rank"


def make_positivity_condition(subject: Expr, signs: Signs) -> Condition:
    """Return the condition `subject` > 0 without the factors that are known to be positive."""
    term = to_term(subject)
    powers = [*term.scalars, *(get_entrywise_powers(term.chain[0]) if len(term.chain) == 1 else ())]
    unsigned = [(base, power) for base, power in powers if signs.get_entry_sign(base) != POSITIVE]
    if len(term.chain) < 2 and len(unsigned) == 1 and term.coefficient > 0:
        ((base, power),) = unsigned
        if isinstance(base, Operation) and base.is_norm:
            return make_condition("positive", base, base.arg, " is not zero")
        if isinstance(power, Number) and power.value.numerator % 2:
            return (
                make_positivity_condition(base, signs)
                if base is not subject
                else make_condition("positive", base)
            )
    return make_condition("positive", subject)


def assume_conditions(signs: Signs, conditions: Iterable[Condition]) -> Signs:
    claims = [(each.kind, each.subject) for each in conditions if each.subject is not None]
    return signs.assume_facts(
        positive=(subject for kind, subject in claims if kind == "positive"),
        definite=(subject for kind, subject in claims if kind == "positive definite"),
    )


def list_undeclared_facts(data: Iterable[Symbol], signs: Signs) -> list[Condition]:
    """Return the candidate assumptions on `data`: positivity, or definiteness if symmetric."""
    facts = []
    for symbol in data:
        if symbol.facts & {"positive definite", "binary", "count"}:
            continue
        if symbol.is_symmetric:
            facts.append(make_condition("positive definite", symbol))
        elif signs.get_entry_sign(symbol) in (ANY, NONNEGATIVE):
            facts.append(make_condition("positive", symbol))
    return sorted(facts, key=lambda fact: fact.subject is not None and fact.subject.is_scalar)


def minimize_assumptions(
    facts: list[Condition], signs: Signs, attempt: Callable[[Signs], Found | None]
) -> tuple[Found, list[Condition]] | None:
    """Return the result of `attempt` under a minimal subset of `facts`, and that subset."""
    found = attempt(signs)
    if found is not None:
        return found, []
    found = attempt(assume_conditions(signs, facts)) if facts else None
    if found is None:
        return None
    for fact in list(facts):
        subset = [other for other in facts if other is not fact]
        if subset and (retried := attempt(assume_conditions(signs, subset))) is not None:
            facts, found = subset, retried
    return found, facts


def make_sampling_constraints(conditions: Iterable[Condition]) -> list[Expr]:
    """Return expressions that are real and finite only where `conditions` are satisfied."""
    constraints: list[Expr] = []
    for claim in (each for outer in conditions for each in outer.pivots or [outer]):
        if claim.subject is None:
            continue
        if claim.kind in ("positive", "nonnegative"):
            constraints.append(Apply("log" if claim.kind == "positive" else "sqrt", claim.subject))
        elif claim.kind == "positive definite":
            constraints.append(Div(ONE, Det(claim.subject)))
            if (
                not claim.is_about_rank
                and not Signs().get_eigenvalue_sign(claim.subject) <= NONNEGATIVE
            ):
                constraints.append(Apply("log", _make_gershgorin_bounds(claim.subject)))
    return constraints


def _make_gershgorin_bounds(matrix: Expr) -> Expr:
    """Return a vector whose minimum is a lower bound on the eigenvalues of matrix + matrixᵀ."""
    symmetric = Add(matrix, Transpose(matrix))
    # Unlike Diagonal, a row sum is weighted where a small size replaces a large one.
    weights = Div(TWO, Diagonal(Identity(matrix.shape.rows)))
    row_sums = Mul(Apply("abs", symmetric), Ones(matrix.shape.rows))
    return make_difference(Hadamard(weights, Diagonal(symmetric)), row_sums)


def make_conditional_checker(context: Context, conditions: Iterable[Condition]) -> Checker:
    objective = context.objective
    # Semidefiniteness needs no rank, so rank-deficient data stays among the samples.
    constraints = make_sampling_constraints(each for each in conditions if not each.is_about_rank)
    data_constraints = [each for each in constraints if not each.depends_on(objective.variables)]
    if not data_constraints:
        return context.checker
    return Checker(
        objective.scope.symbols, objective.variables, [objective.formula, *data_constraints]
    )
