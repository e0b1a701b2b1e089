"""Exact checks by SymPy on small explicit matrices, bounded by expression size."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from math import comb, prod
from typing import Any

import sympy

from derive.check.evaluator import get_index_axes
from derive.check.evidence import Evidence
from derive.check.point import Point
from derive.check.sympy_evaluator import ComplexityLimitError, SympyEvaluator, substitute_bounded
from derive.expr import Add, Expr, Gradient, Hessian, Neg, Partial, Symbol

_MAX_TERMS = 1500  # after expansion


def check_exact_equality(before: Expr, after: Expr, point: Point) -> Evidence | None:
    """Prove equality for symbolic entries, or else for those of `point`; None if neither works."""
    difference, sizes = Add(before, Neg(after)), (point.sizes.chosen,)
    symbols = [s for s in difference.symbols if isinstance(s, Symbol)]
    unknowns = {symbol: _make_symbolic_matrix(symbol, point) for symbol in symbols}
    with suppress(ComplexityLimitError):
        if all(map(_is_zero, _generate_entries(difference, SympyEvaluator(point.sizes, unknowns)))):
            return Evidence("exactly, by SymPy, for all entries", sizes=sizes)
    # Substituting numbers first keeps the expressions small; only `diff` needs symbols.
    active_variables = {
        each for node in difference.walk() for each in _get_derivative_variables(node)
    }
    entries = {
        s: unknowns[s] if s in active_variables else _make_rational_matrix(s, point)
        for s in symbols
    }
    numbers = {
        u: n
        for s in active_variables
        for u, n in zip(unknowns[s], _make_rational_matrix(s, point), strict=True)
    }
    with suppress(ComplexityLimitError):
        residuals = _generate_entries(difference, SympyEvaluator(point.sizes, entries))
        if all(_is_zero(substitute_bounded(residual, numbers)) for residual in residuals):
            return Evidence("exactly, by SymPy, for one set of entries", points=1, sizes=sizes)
    return None


def _generate_entries(expr: Expr, evaluator: SympyEvaluator) -> Iterator[Any]:
    indices = get_index_axes(expr)
    for index_values in product(*(range(evaluator.sizes[index.size]) for index in indices)):
        yield from evaluator.evaluate_matrix(expr, dict(zip(indices, index_values, strict=True)))


def _get_derivative_variables(node: Expr) -> list[Symbol]:
    if isinstance(node, Hessian):
        return [node.first, node.second]
    return [node.variable] if isinstance(node, Gradient | Partial) else []


def _make_rational_matrix(symbol: Symbol, point: Point) -> sympy.Matrix:
    rows = point.get_entries(symbol)
    return sympy.Matrix([[sympy.Rational(*a.as_integer_ratio()) for a in row] for row in rows])


def _make_symbolic_matrix(symbol: Symbol, point: Point) -> sympy.Matrix:
    def make_entry(*position: int) -> Any:
        i, j = sorted(position) if symbol.is_symmetric else position
        facts = {"positive": True} if "positive" in symbol.facts else {"real": True}
        return sympy.Symbol(f"{symbol.name}[{i},{j}]", **facts)

    return sympy.Matrix(*point.sizes.resolve_shape(symbol.shape), make_entry)


def _is_zero(residual: Any) -> bool:
    """Return whether the numerator of `residual` expands to 0."""

    @cache
    def estimate_term_counts(entry: Any) -> tuple[int, int]:
        """Bound the term counts of the numerator and the common denominator."""
        parts = [estimate_term_counts(arg) for arg in entry.args]
        numerator_count, denominator_count = prod(a for a, _ in parts), prod(b for _, b in parts)
        if entry.is_Add:
            numerator_count = sum(a * denominator_count // b for a, b in parts)
        elif entry.is_Pow and entry.exp.is_Rational:
            exponent = min(abs(entry.exp.p) // entry.exp.q or 1, _MAX_TERMS)
            sides = (
                comb(n + exponent - 1, exponent) for n in parts[0][:: 1 if entry.exp > 0 else -1]
            )
            numerator_count, denominator_count = sides
        elif not entry.is_Mul:
            numerator_count = denominator_count = 1
        if max(numerator_count, denominator_count) > _MAX_TERMS:
            raise ComplexityLimitError
        return numerator_count, denominator_count

    try:
        estimate_term_counts(residual)
    except ComplexityLimitError:
        return False
    return bool(residual.as_numer_denom()[0].expand() == 0)
