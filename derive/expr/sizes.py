"""Symbolic sizes: polynomials in the size names with integer coefficients, such as `n - 1`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import product
from typing import Any

from derive.expr.shapes import Dimension

Monomial = tuple[str, ...]  # sorted size names, with repetition; () for the constant term
SizeTerms = tuple[tuple[Monomial, int], ...]


class SizeExpression(str):
    """A size that is neither an integer nor one name. Its string value is canonical.

    Build one with `add_sizes`, `subtract_sizes` or `multiply_sizes`.
    """

    terms: SizeTerms

    def __new__(cls, terms: SizeTerms) -> "SizeExpression":
        text = ""
        for names, coefficient in terms:
            scale = [] if names and abs(coefficient) == 1 else [str(abs(coefficient))]
            text += (" - " if coefficient < 0 else " + ") + "*".join([*scale, *names])
        size = super().__new__(cls, "-" * (terms[0][1] < 0) + text[3:])
        size.terms = terms
        return size

    def __reduce__(self) -> tuple[Any, ...]:
        return SizeExpression, (self.terms,)


def get_size_terms(size: Dimension) -> SizeTerms:
    if isinstance(size, SizeExpression):
        return size.terms
    return (((size,), 1),) if isinstance(size, str) else (((), size),)


def get_size_names(size: Dimension) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names, _ in get_size_terms(size) for name in names))


def add_sizes(*sizes: Dimension) -> Dimension:
    return _collect_terms(term for size in sizes for term in get_size_terms(size))


def subtract_sizes(left: Dimension, right: Dimension) -> Dimension:
    return add_sizes(left, multiply_sizes(-1, right))


def multiply_sizes(*sizes: Dimension) -> Dimension:
    def multiply_pair(left: Dimension, right: Dimension) -> Dimension:
        pairs = product(get_size_terms(left), get_size_terms(right))
        return _collect_terms((tuple(sorted(a + b)), p * q) for (a, p), (b, q) in pairs)

    return reduce(multiply_pair, sizes or (1,))


def substitute_sizes(size: Dimension, values: Mapping[str, Dimension]) -> Dimension:
    """Replace each name in `size` that is a key of `values`."""
    return add_sizes(
        *(
            multiply_sizes(coefficient, *(values.get(name, name) for name in names))
            for names, coefficient in get_size_terms(size)
        )
    )


def evaluate_size(size: Dimension, values: Mapping[str, int]) -> int:
    """Return the integer value of `size`. Raise KeyError for a name that `values` lacks."""
    if not isinstance(size, SizeExpression):
        return values[size] if isinstance(size, str) else size
    return int(substitute_sizes(size, {name: values[name] for name in get_size_names(size)}))


def raise_to_minimum(
    values: Mapping[str, int], sizes: Iterable[Dimension], minimum: int = 1
) -> dict[str, int]:
    """Return `values`, increased until each expression in `sizes` is at least `minimum`.

    Raise ValueError if increasing the names with positive coefficients does not achieve that.
    """
    result = dict(values)
    expressions = [size for size in sizes if isinstance(size, SizeExpression)]
    for _ in range(100 * len(expressions) + 1):
        size = next((each for each in expressions if evaluate_size(each, result) < minimum), None)
        if size is None:
            return result
        names, coefficient = size.terms[0]
        if names and coefficient > 0:
            result[names[0]] += -((evaluate_size(size, result) - minimum) // coefficient)
    raise ValueError(f"No sizes make {', '.join(expressions)} at least {minimum}.")


def _collect_terms(terms: Iterable[tuple[Monomial, int]]) -> Dimension:
    totals: Counter[Monomial] = Counter()
    for names, coefficient in terms:
        totals[names] += coefficient
    nonzero = [term for term in totals.items() if term[1]]
    nonzero.sort(key=lambda term: (term[1] < 0, -len(term[0]), term[0]))
    match nonzero:
        case [] | [((), _)]:
            return totals[()]
        case [((name,), 1)]:
            return name
    return SizeExpression(tuple(nonzero))
