"""Collects shifts of one array into a stencil: S₁x − S₀x becomes (S₁ − S₀)x, a difference."""

from collections import defaultdict

from derive.expr import Add, Band, Expr, Mul, Named, make_product, make_sum
from derive.simplify import Term, get_terms


def collect_shifts(expr: Expr) -> Expr:
    """Return `expr` with the shifts of one array that have numeric weights as one product."""

    def rewrite_node(node: Expr) -> Expr | None:
        if isinstance(node, Named):
            return node
        if not isinstance(node, Add):
            return None
        groups: dict[object, list[Term]] = defaultdict(list)
        terms = get_terms(node)
        for position, term in enumerate(terms):
            groups[term.chain[1:] if _is_shifted_array(term) else position].append(term)
        if len(groups) == len(terms):
            return None
        return make_sum(_combine_terms(group) for group in groups.values())

    return expr.transform(rewrite_node)


def _is_shifted_array(term: Term) -> bool:
    match term.chain:
        case (Band(lower, upper), _, *_):
            return lower == upper and not term.scalars
    return False


def _combine_terms(terms: list[Term]) -> Expr:
    if len(terms) == 1:
        return collect_shifts(terms[0].expr)
    stencil = make_sum(Term(term.coefficient, (), term.chain[:1]).expr for term in terms)
    return Mul(stencil, make_product(terms[0].chain[1:]))
