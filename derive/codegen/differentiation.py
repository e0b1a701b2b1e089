"""Reverse-mode differentiation of the IR, for losses that were rewritten in the log domain.

A cotangent is a sum of labelled products, so a Hessian is contracted in the cheapest order too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from derive.codegen import ops
from derive.codegen.contraction import Contractor
from derive.codegen.entrywise_rules import RULES
from derive.codegen.ir import Node, make_node, walk_graph
from derive.codegen.multilinear import (
    AxisLabels,
    Operand,
    broadcast_labels,
    label_axes,
    label_operands,
    make_term,
)
from derive.codegen.ops import ONE, ZERO, make_entrywise
from derive.codegen.terms import Factor, Labels, Term, collect_labels, get_distinct_labels

_PIECEWISE_CONSTANT = (
    frozenset({"sign", "step", "shift", "at_most", "and", "row_maxima"}) | ops.MASKS
)
_MAX_TERMS, _MAX_FACTORS = 12, 4
_MINUS = Term(Fraction(-1))

Partial = tuple[Operand, Term]  # an operand, and the derivative of the node with respect to it


def find_dependents(roots: Sequence[Node], variables: Sequence[Node]) -> list[Node]:
    """The nodes with a nonzero derivative in `variables`, operands first."""
    found: dict[Node, None] = {}
    for node in walk_graph(roots):
        is_dependent = node.op not in _PIECEWISE_CONSTANT and any(a in found for a in node.args)
        if is_dependent or node in variables:
            found[node] = None
    return list(found)


class Differentiator:
    def __init__(self, variables: Sequence[Node], contractor: Contractor) -> None:
        self._variables, self._contractor = variables, contractor

    def compute_vjp(self, roots: Sequence[Node], cotangents: Sequence[Node]) -> list[Node]:
        """The gradient in each variable of the inner product of `roots` and fixed `cotangents`."""
        seeds = []
        for root, cotangent in zip(roots, cotangents, strict=True):
            labels = label_axes(root)
            seeds.append((Operand(root, labels), make_term(cotangent, labels[: cotangent.ndim])))
        return self._propagate_adjoints(seeds, (), self._variables)

    def compute_jacobians(self, root: Node, variables: Sequence[Node]) -> list[Node]:
        """The Jacobian in each of `variables`: the axes of `root`, then those of the variable."""
        labels, batch = label_axes(root), get_distinct_labels(*label_axes(root))
        seed = Term()
        for outer, inner in zip(batch, get_distinct_labels(*labels), strict=True):
            seed *= Term.from_node(ops.make_identity(outer.size), (outer, inner))
        return self._propagate_adjoints([(Operand(root, labels), seed)], batch, variables)

    def _propagate_adjoints(
        self, seeds: list[Partial], batch: Labels, variables: Sequence[Node]
    ) -> list[Node]:
        roots = [self._contractor.cache_node(operand.node) for operand, _ in seeds]
        nodes = find_dependents(roots, variables)
        axes = {node: label_axes(node) for node in (*nodes, *variables)}
        cotangents: dict[Node, list[Term]] = defaultdict(list)

        def accumulate_adjoint(operand: Operand, term: Term, labels: AxisLabels) -> None:
            if operand.node not in axes or not term.coefficient:
                return
            own = axes[operand.node]
            term = term.sum_over(*labels, *operand.labels)
            for old, new in zip(operand.labels, own, strict=True):
                if old and new:
                    term *= Term.from_node(ops.make_identity(new.size), (old, new))
            cotangents[operand.node].append(term.normalize_term())

        for operand, seed in seeds:
            accumulate_adjoint(operand, seed, ())
        for node in reversed(nodes):
            if node in variables or not cotangents[node]:
                continue
            partials = [each for each in _list_partials(node, axes[node]) if each[0].node in axes]
            terms = cotangents[node]
            if not ops.is_structured(node):  # whose cotangent would be a dense matrix
                terms = self._merge_terms(
                    terms, get_distinct_labels(*axes[node]), batch, len(partials)
                )
            for operand, partial in partials:
                for term in terms:
                    accumulate_adjoint(operand, term * partial, axes[node])
        results = []
        for variable in variables:
            labels = batch + get_distinct_labels(*axes[variable])
            terms = self._merge_terms(
                cotangents[variable], get_distinct_labels(*axes[variable]), batch, 1
            )
            results.append(self._contractor.sum_terms(terms, labels).broadcast_to(labels))
        return results

    def _merge_terms(
        self, terms: list[Term], labels: Labels, batch: Labels, use_count: int
    ) -> list[Term]:
        """Add up the terms that differ only in factors without a label of `batch`."""
        groups: dict[tuple[frozenset[Factor], frozenset[object]], tuple[Term, list[Term]]] = {}
        for term in terms:
            shared, local = _split_term(term, batch)
            key = frozenset(shared.factors), frozenset(shared.summed)
            groups.setdefault(key, (shared, []))[1].append(local)
        if len(groups) > _MAX_TERMS:
            total = self._contractor.sum_terms(terms, batch + labels)
            return [Term.from_node(total.node, total.labels)]
        merged = []
        for shared, local_terms in groups.values():
            parts = _collect_terms(local_terms)
            if not parts:
                continue
            size = len(parts[0].factors)
            if len(parts) > 1 or parts[0].summed or size > (1 if use_count > 1 else _MAX_FACTORS):
                total = self._contractor.sum_terms(parts, labels)
                parts = [Term.from_node(total.node, total.labels)]
            merged.append(shared * parts[0])
        return merged


def _collect_terms(terms: list[Term]) -> list[Term]:
    """With the coefficients of equal products added."""
    collected: dict[object, Term] = {}
    for term in terms:
        key = frozenset(term.factors), frozenset(term.summed)
        previous = collected[key].coefficient if key in collected else 0
        collected[key] = replace(term, coefficient=previous + term.coefficient)
    return [term for term in collected.values() if term.coefficient]


def _split_term(term: Term, batch: Labels) -> tuple[Term, Term]:
    """The factors that summed labels link to `batch`, with any identity, and the other factors."""
    linked: list[Factor] = term.list_identities()
    while True:
        labels = {*batch, *(label for label in collect_labels(linked) if label in term.summed)}
        more = [f for f in term.factors if f not in linked and labels.intersection(f.labels)]
        if not more:
            break
        linked += more
    rest = tuple(factor for factor in term.factors if factor not in linked)
    return (
        Term(factors=tuple(linked), summed=tuple(x for x in term.summed if x in labels)),
        Term(term.coefficient, rest, tuple(x for x in term.summed if x not in labels)),
    )


def _list_partials(node: Node, labels: AxisLabels) -> Iterator[Partial]:
    """Raises `NotImplementedError` for an operation that has no rule."""
    if (operands := label_operands(node, labels)) is not None:
        for index, operand in enumerate(operands):
            partial = Term()
            for other in operands[:index] + operands[index + 1 :]:
                partial *= make_term(*other)
            yield operand, partial
    elif node.op == "div":
        numerator, denominator = (Operand(arg, broadcast_labels(arg, labels)) for arg in node.args)
        yield numerator, make_term(*denominator, -1)
        yield denominator, _MINUS * make_term(node, labels) * make_term(*denominator, -1)
    elif node.op in RULES:
        for arg, partial_node in zip(node.args, RULES[node.op].partials(*node.args), strict=True):
            yield Operand(arg, broadcast_labels(arg, labels)), _split_product(partial_node, labels)
    elif node.op in ("logsumexp", "softmax", "logsoftmax"):
        yield from _list_normalizer_partials(node, labels)
    else:
        yield from _list_matrix_partials(node, labels)


def _split_product(node: Node, labels: AxisLabels) -> Term:
    """The node as a term, with its sign, its scalar factors and its divisor as separate factors."""
    if node.op == "neg":
        return _MINUS * _split_product(node.args[0], labels)
    if node.op == "mul" and not node.args[0].shape and node.args[0].is_number:
        return Term.from_node(node.args[0]) * _split_product(node.args[1], labels)
    if node.op == "div":
        numerator, denominator = node.args
        return _split_product(numerator, labels) * make_term(
            denominator, broadcast_labels(denominator, labels), -1
        )
    return make_term(node, broadcast_labels(node, labels))


def _list_normalizer_partials(node: Node, labels: AxisLabels) -> Iterator[Partial]:
    """For log sum(weights * exp(scores)) and its gradient; the weights are optional."""
    scores, axes = node.args[0], node.data
    shape = make_entrywise("add", *node.args).shape if len(node.args) > 1 else scores.shape
    softmax = make_node("softmax", node.args, shape, axes)
    kept = iter(x for axis, x in enumerate(labels) if node.op == "logsumexp" or axis not in axes)
    inner = tuple(x if axis in axes else next(kept) for axis, x in enumerate(label_axes(softmax)))

    def label_operand(operand: Node, at: AxisLabels) -> Operand:
        return Operand(operand, broadcast_labels(operand, at))

    for weights in node.args[1:]:
        total = make_node("logsumexp", node.args, ops.reduce_sum(softmax, axes).shape, axes)
        ratio = make_entrywise(
            "finite_exp", ops.make_sub(scores, ops.restore_reduced_axes(total, axes))
        )
        if node.op == "logsumexp":
            yield label_operand(weights, inner), make_term(*label_operand(ratio, inner))
        else:
            yield label_operand(weights, labels), make_term(*label_operand(ratio, labels))
            product = make_term(softmax, labels) * make_term(*label_operand(ratio, inner))
            yield label_operand(weights, inner), _MINUS * product
    if node.op == "logsumexp":
        yield label_operand(scores, inner), make_term(softmax, inner)
        return
    # softmax = major + minor, where `major` contains the dominant entry, if any. No term
    # below contains 1 - major, which would cancel.
    l1_norm = ops.restore_reduced_axes(ops.reduce_sum(make_entrywise("abs", softmax), axes), axes)
    excess = ops.make_sub(
        softmax, ops.scale_node(Fraction(3, 4), l1_norm if node.args[1:] else ONE)
    )
    major = make_entrywise("pick", excess, softmax, ZERO)
    minor = make_entrywise("pick", excess, ZERO, softmax)
    if node.op == "logsoftmax":
        left_major = make_entrywise("step", major)
        left_minor = ops.make_sub(ONE, left_major)
    else:
        left_major, left_minor = major, minor
    remainder = ops.restore_reduced_axes(ops.reduce_sum(minor, axes), axes)
    diagonal = ops.make_add(ops.make_mul(left_major, remainder), left_minor)
    yield label_operand(scores, labels), make_term(diagonal, labels)
    yield (
        label_operand(scores, inner),
        _MINUS * make_term(left_major, labels) * make_term(minor, inner),
    )
    yield (
        label_operand(scores, inner),
        _MINUS * make_term(left_minor, labels) * make_term(softmax, inner),
    )


def _list_matrix_partials(node: Node, labels: AxisLabels) -> Iterator[Partial]:
    first = node.args[0]
    match node.op:
        case "choose":  # both branches have the same value
            yield Operand(node.args[1], labels), Term()
        case "exp_weighted":
            yield Operand(node.args[1], labels[1:]), make_term(node, labels)
        case "max" | "prod":
            kept = iter(labels)
            inner = tuple(
                x if k in node.data else next(kept) for k, x in enumerate(label_axes(first))
            )
            make_partial = ops.make_hardmax if node.op == "max" else ops.make_cofactors
            yield Operand(first, inner), make_term(make_partial(first, node.data), inner)
        case "factor":
            yield Operand(first, labels), Term()
        case "add_diagonal":
            entries = node.args[1]
            yield Operand(first, labels), Term()
            identity = make_term(ops.make_identity(node.shape[0]), labels)
            yield Operand(entries, labels[: entries.ndim]), identity
        case "logdet" | "det":
            row, column = label_axes(first)[-2:]
            partial = make_term(ops.make_inverse(first), (*labels, column, row))
            scale = make_term(node, labels) if node.op == "det" else Term()
            yield Operand(first, (*labels, row, column)), scale * partial
        case "inverse":
            (*stack, i, j), (row, column) = labels, label_axes(first)[-2:]
            partial = make_term(node, (*stack, i, row)) * make_term(node, (*stack, column, j))
            yield Operand(first, (*stack, row, column)), _MINUS * partial
        case "solve":
            row, column = label_axes(first)
            order = -1 if node.data else 1
            inverse = make_term(ops.make_inverse(first), (labels[0], row)[::order])
            yield Operand(node.args[1], (row, *labels[1:])), inverse
            solution = make_term(node, (column, *labels[1:]))
            yield Operand(first, (row, column)[::order]), _MINUS * inverse * solution
        case _:
            raise NotImplementedError(f"The operation {node.op} has no derivative rule")
