"""Forms of a partial derivative that show its structure: merged sums, and responsibilities."""

from derive.expr import (
    ONE,
    Add,
    Div,
    Entry,
    Expr,
    Index,
    IndexSum,
    Mul,
    Named,
    Number,
    Relation,
    Rows,
    make_sum,
)
from derive.simplify import Term, get_terms, normalize_expression, to_term
from derive.tensor.index_notation import rename_indices
from derive.tensor.normalization import remove_factor


def factor_index_sums(expr: Expr) -> tuple[Expr, Expr] | None:
    """Rewrite Σ a x + Σ b x as Σ (a + b) x, and return it with the unsimplified a + b.

    Return None unless several terms of `expr` are such sums, with a common factor.
    """
    summands: list[Term] = []
    other_terms: list[Expr] = []
    index = None
    for term in get_terms(expr):
        match [base for base, power in term.scalars if isinstance(base, IndexSum) and power is ONE]:
            case [index_sum] if index in (None, index_sum.index):
                index = index_sum.index
                summands.append(to_term(Mul(remove_factor(term, index_sum), index_sum.body)))
            case _:
                other_terms.append(term.expr)
    if index is None or len(summands) < 2 or any(each.chain for each in summands):
        return None
    common = [
        power for power in summands[0].scalars if all(power in each.scalars for each in summands)
    ]
    inner = tuple(power for power in common if index in power[0].free_indices)
    if not inner:
        return None
    remainders = (
        Term(each.coefficient, tuple(power for power in each.scalars if power not in common))
        for each in summands
    )
    coefficient = Add(*(each.expr for each in remainders))
    merged: Expr = IndexSum(index, Mul(coefficient, Term(scalars=inner).expr))
    if outer := tuple(power for power in common if power not in inner):
        merged = Mul(Term(scalars=outer).expr, merged)
    return make_sum([merged, *other_terms]), coefficient


def name_responsibilities(expr: Expr, target: Index, name: str) -> tuple[Expr, Relation] | None:
    """Rewrite the share fᵢⱼ/Σₖ fᵢₖ in a sum over i as one entry; return that and its definition."""
    terms = get_terms(expr)
    for position, term in enumerate(terms):
        for index_sum in (b for b, e in term.scalars if isinstance(b, IndexSum) and e is ONE):
            summand = to_term(Mul(remove_factor(term, index_sum), index_sum.body))
            if not (found := _split_share(summand, target)):
                continue
            share, rest = found
            if share.free_indices != {index_sum.index, target}:
                continue
            matrix = Named(name, Rows(index_sum.index, Rows(target, share)))
            entry = Entry(matrix, index_sum.index, target)
            parts = [each.expr for each in terms]
            parts[position] = normalize_expression(IndexSum(index_sum.index, Mul(entry, rest)))
            return make_sum(parts), Relation("=", entry, share)
    return None


def _split_share(summand: Term, target: Index) -> tuple[Expr, Expr] | None:
    """Return fⱼ/Σₖ fₖ for j = `target`, if that is a factor of `summand`, and the other factors."""
    for total, exponent in summand.scalars:
        if isinstance(total, IndexSum) and exponent is Number(-1):
            if total.index.size != target.size or target in total.free_indices:
                continue
            share = Div(rename_indices(total.body, {total.index: target}), total)
            rest = to_term(Div(summand.expr, share))
            if set(rest.scalars) <= set(summand.scalars):
                return share, rest.expr
    return None
