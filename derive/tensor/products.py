"""A product of labelled scalars, as a list of its factors."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from derive.expr import (
    ONE,
    Add,
    Div,
    Entry,
    Expr,
    Identity,
    Index,
    IndexSum,
    Mul,
    Neg,
    Number,
    Power,
)
from derive.tensor.index_form import Label

MINUS_ONE = Number(-1)


def is_irreducible_product(factor: Expr, factors: list[Expr], summed: list[Index]) -> bool:
    """Return whether `factor` is a matrix product that another summation order avoids."""
    labels = factor.free_indices
    if not (isinstance(factor, IndexSum) and len(labels) == 2 and labels <= set(summed)):
        return False
    return sum(labels <= other.free_indices for other in factors) == 1


def get_scalar_factors(entry: Expr) -> list[Expr]:
    if is_atom(entry):
        return [entry]
    match entry:
        case Mul(factors):
            return [part for factor in factors for part in get_scalar_factors(factor)]
        case Neg(arg):
            return [MINUS_ONE, *get_scalar_factors(arg)]
        case Div(numerator, denominator):
            reciprocals = [Power(factor, MINUS_ONE) for factor in get_scalar_factors(denominator)]
            return [*(get_scalar_factors(numerator) if numerator is not ONE else []), *reciprocals]
    return [entry]


def merge_equal_factors(factors: list[Expr]) -> list[Expr]:
    """Combine equal factors into one power."""
    return [
        factor if count == 1 else Power(factor, Number(Fraction(count)))
        for factor, count in Counter(factors).items()
    ]


def contract_deltas(factors: list[Expr], summed: list[Index]) -> tuple[list[Expr], list[Index]]:
    """Eliminate each summed label that occurs in a Kronecker delta."""
    for position, factor in enumerate(factors):
        match factor:
            case Entry(Identity(), (first, second)) if first is not second:
                for removed, retained in [(first, second), (second, first)]:
                    if removed in summed:
                        rest = [*factors[:position], *factors[position + 1 :]]
                        rest = [each.replace({removed: retained}) for each in rest]
                        return contract_deltas(
                            rest, [label for label in summed if label is not removed]
                        )
    return factors, summed


def is_atom(entry: Expr) -> bool:
    if isinstance(entry, Entry):
        return not entry.base.free_indices
    labels = (node for node in entry.walk() if isinstance(node, Index))
    return not entry.free_indices and not any(label.name.isdigit() for label in labels)


def is_reciprocal(factor: Expr) -> bool:
    return isinstance(factor, Power) and factor.exponent is MINUS_ONE


def is_integer_exponent(exponent: Expr) -> bool:
    return isinstance(exponent, Number) and exponent.value.denominator == 1 and exponent.value > 0


def is_wide_sum(node: Expr) -> bool:
    return isinstance(node, Add) and len(node.free_indices) > 2


def orient_labels(row: Label, along: Index) -> tuple[Label, Label]:
    return (row, along) if row else (along, None)


def collect_labels(factors: Iterable[Expr]) -> set[Index]:
    return {i for factor in factors for i in factor.free_indices if isinstance(i, Index)}


def partition_by_label(
    factors: list[Expr], labels: Sequence[Index]
) -> tuple[list[Expr], list[Expr]]:
    return partition_factors(factors, lambda factor: not factor.free_indices.isdisjoint(labels))


def partition_factors(
    factors: list[Expr], predicate: Callable[[Expr], bool]
) -> tuple[list[Expr], list[Expr]]:
    return [each for each in factors if predicate(each)], [
        each for each in factors if not predicate(each)
    ]
