"""Detects a loss that is a sum over data rows, and each row's term of a derivative."""

from collections.abc import Collection
from dataclasses import dataclass

from derive.expr import (
    ONE,
    Add,
    Dimension,
    Div,
    Entry,
    Expr,
    Index,
    IndexSum,
    Mul,
    Named,
    Number,
    expand_definitions,
    make_size,
    make_sum,
)
from derive.simplify import Term, get_terms
from derive.tensor.index_notation import Indexer, rename_indices
from derive.tensor.normalization import remove_factor


@dataclass(frozen=True)
class DataRows:
    dimension: Dimension
    variables: Collection[Expr]

    @classmethod
    def from_objective(cls, formula: Expr, variables: Collection[Expr]) -> "DataRows | None":
        """Return the rows if each term of `formula` is a plain sum over them or is independent."""
        parts = _expand_terms(formula)
        for node in formula.walk():
            if isinstance(node, IndexSum):
                rows = cls(node.index.size, variables)
                dependent = [term for term in parts if rows._are_used_by(term.expr)]
                if dependent and all(map(rows._is_plain_sum, dependent)):
                    return rows
        return None

    def are_averaged_in(self, formula: Expr) -> bool:
        count = make_size(self.dimension)

        def is_divided(term: Term) -> bool:
            if isinstance(count, Number):  # a factor 1/2 does not indicate a mean
                return count.value > 2 and term.coefficient.denominator % count.value == 0
            return (count, Number(-1)) in term.scalars

        return any(self._find_row_sum(term) and is_divided(term) for term in _expand_terms(formula))

    def get_row_contribution(self, derivative: Expr, row: Index) -> Expr:
        """Return the term of `derivative` for `row`. Other terms are divided equally."""
        parts: list[Expr] = []
        for term in _expand_terms(derivative):
            if row_sum := self._find_row_sum(term):
                parts.append(
                    Mul(
                        remove_factor(term, row_sum),
                        rename_indices(row_sum.body, {row_sum.index: row}),
                    )
                )
            else:
                parts.append(Div(term.expr, make_size(self.dimension)))
        return make_sum(parts)

    def _is_summed(self, node: Expr) -> bool:
        """Return whether `node` is a sum over the rows, and not over the entries of a variable."""
        if not (isinstance(node, IndexSum) and node.index.size == self.dimension):
            return False
        entries = (each for each in node.body.walk() if isinstance(each, Entry))
        return not any(
            each.base in self.variables and node.index in each.indices for each in entries
        )

    def _find_row_sum(self, term: Term) -> IndexSum | None:
        """Return the factor that is a sum over the rows, preferring one with a variable."""
        factors = (base for base, exponent in term.scalars if exponent is ONE)
        sums = [each for each in factors if isinstance(each, IndexSum) and self._is_summed(each)]
        return max(sums, key=lambda each: each.depends_on(self.variables), default=None)

    def _is_plain_sum(self, term: Term) -> bool:
        row_sum = self._find_row_sum(term)
        return row_sum is not None and not any(
            map(self._are_used_by, (row_sum.body, remove_factor(term, row_sum)))
        )

    def _are_used_by(self, expr: Expr) -> bool:
        """Return whether `expr` needs a pass over all rows each time that the variables change."""
        if not expr.depends_on(self.variables):
            return False
        if isinstance(expr, Entry) and isinstance(expr.base, Named):
            return self._are_used_by(
                Indexer(()).get_entry(expand_definitions(expr.base), *expr.indices)
            )
        combined = (
            arg for arg in expr.args if not (arg.free_indices or arg.depends_on(self.variables))
        )
        return (
            self._is_summed(expr)
            or any(self.dimension in arg.shape for arg in combined)
            or any(map(self._are_used_by, expr.args))
        )


def _expand_terms(expr: Expr) -> list[Term]:
    """Return the terms of `expr`, distributing products over sums that contain index sums."""
    terms = []
    for term in get_terms(expr):
        sum_factor = next((b for b, e in term.scalars if e is ONE and _contains_index_sum(b)), None)
        if sum_factor is None:
            terms.append(term)
        else:
            scale = remove_factor(term, sum_factor)
            terms += [
                subterm for part in sum_factor.args for subterm in _expand_terms(Mul(scale, part))
            ]
    return terms


def _contains_index_sum(factor: Expr) -> bool:
    return isinstance(factor, Add) and any(isinstance(node, IndexSum) for node in factor.walk())
