"""The normal form of index notation: one index name per size, and like sums merged."""

from collections import defaultdict
from collections.abc import Sequence

from derive.expr import (
    ONE,
    Add,
    Binder,
    Div,
    Entry,
    Expr,
    Identity,
    Index,
    IndexSum,
    Mul,
    Named,
    Partial,
    Transpose,
    make_product,
    make_sum,
)
from derive.simplify import (
    Term,
    estimate_cost,
    get_terms,
    is_symmetric,
    normalize_expression,
    shorten_expression,
    to_term,
)
from derive.tensor.index_notation import Indexer, rename_indices


def normalize_indexed(expr: Expr, target: Sequence[Index], indexer: Indexer) -> Expr:
    """Return the normal form. `target` contains the indices of the differentiated entry."""

    def visit_node(node: Expr, enclosing: tuple[Expr, ...]) -> Expr:
        if isinstance(node, IndexSum) and (contracted := _contract_identity_entries(node)):
            return visit_node(contracted, enclosing)
        if isinstance(node, Binder):
            index = indexer.allocate_index(node.index.size, *enclosing)
            body = rename_indices(node.body, {node.index: index})
            return node.with_args(index, visit_node(body, (*enclosing, index)))
        if isinstance(node, Named) or not any(isinstance(each, Index) for each in node.walk()):
            return node
        node = node.with_args(*(visit_node(arg, enclosing) for arg in node.args))
        return (
            _merge_index_sums(node) if isinstance(node, Add) else canonicalize_entries(node, target)
        )

    return normalize_expression(visit_node(normalize_expression(expr), tuple(expr.free_indices)))


def move_target_last(expr: Expr, target: Sequence[Index]) -> Expr:
    """Move entries of symbols at `target` to the end of each product, as in the chain rule."""

    def is_plain(factor: Expr) -> bool:
        is_entry = isinstance(factor, Entry) and factor.is_scalar and not factor.base.args
        return is_entry and not factor.free_indices.isdisjoint(target)

    def reorder_factors(node: Expr) -> Expr | None:
        if isinstance(node, Named):
            return node
        if not (isinstance(node, Mul) and all(factor.is_scalar for factor in node.args)):
            return None
        if any(isinstance(factor, IndexSum) for factor in node.args):
            return None
        return Mul(
            *(factor.transform(reorder_factors) for factor in sorted(node.args, key=is_plain))
        )

    return move_fractions_first(expr.transform(reorder_factors))


def move_fractions_first(expr: Expr) -> Expr:
    """Return 1/σ² Σ where the normal form has a sum or derivative in a numerator."""

    def move_factors(node: Expr) -> Expr | None:
        match node:
            case Div(numerator, denominator) if not any(
                map(_is_large_operator, denominator.walk())
            ):
                *leading, last = numerator.args if isinstance(numerator, Mul) else [numerator]
                if (
                    _is_large_operator(last)
                    and node.is_scalar
                    and all(each.is_scalar for each in leading)
                ):
                    return Mul(
                        Div(make_product(leading), denominator), last.transform(move_factors)
                    )
        return node if isinstance(node, Named) else None

    return expr.transform(move_factors)


def remove_factor(term: Term, factor: Expr) -> Expr:
    """Return the scalar `term` without `factor`."""
    return Term(term.coefficient, tuple(p for p in term.scalars if p[0] is not factor)).expr


def _is_large_operator(node: Expr) -> bool:
    return isinstance(node, IndexSum | Partial)


def _contract_identity_entries(index_sum: IndexSum) -> Expr | None:
    """Return the single term of a sum against a Kronecker delta, or None."""
    term = to_term(index_sum.body)
    parts = [IndexSum(index_sum.index, each.expr) for each in get_terms(index_sum.body)]
    if len(parts) > 1 and any(map(_contract_identity_entries, parts)):
        return make_sum(parts)
    for factor, exponent in term.scalars:
        match factor:
            case Entry(Identity(), (first, second)) if first is not second and exponent is ONE:
                if index_sum.index in (first, second):
                    other = first if second is index_sum.index else second
                    rest = make_product([remove_factor(term, factor), *term.chain])
                    return rename_indices(rest, {index_sum.index: other})
    return None


def canonicalize_entries(expr: Expr, target: Sequence[Index]) -> Expr:
    """Remove transposes from entries, and sort the indices of symmetric matrices."""

    def orient_entry(node: Expr) -> Expr | None:
        match node:
            case Entry(Transpose(matrix), (row, column)):
                return canonicalize_entries(Entry(matrix, column, row), target)
            case Entry(matrix, (_, _) as indices) if is_symmetric(matrix):
                order = [*target, *sorted(indices, key=lambda index: index.name)]
                return Entry(matrix, *sorted(indices, key=order.index))
        return node if isinstance(node, Named) else None

    return expr.transform(orient_entry)


def _merge_index_sums(node: Expr) -> Expr:
    """Merge sums over the same index if their terms then have a common factor."""
    groups: dict[Expr, list[Expr]] = defaultdict(list)
    bodies: dict[Expr, list[Expr]] = defaultdict(list)
    for term in get_terms(node):
        sums = [b for b, e in term.scalars if isinstance(b, IndexSum) and e is ONE]
        if len(sums) == 1 and not term.chain and sums[0].index not in term.expr.free_indices:
            groups[sums[0].index].append(term.expr)
            bodies[sums[0].index].append(Mul(remove_factor(term, sums[0]), sums[0].body))
        else:
            groups[term.expr].append(term.expr)
    parts = []
    for key, group in groups.items():
        separate = make_sum(group)
        if len(group) > 1 and isinstance(key, Index):
            merged = IndexSum(key, shorten_expression(make_sum(bodies[key])))
            is_factored = not isinstance(merged.body, Add) and estimate_cost(
                merged
            ) < estimate_cost(separate)
            separate = merged if is_factored else separate
        parts.append(separate)
    return make_sum(parts, node.shape)
