"""Rewrites the parts of a graph that overflow, underflow or cancel, through their logarithms."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce

from derive.codegen import ops
from derive.codegen.asymptotes import separate_asymptotes
from derive.codegen.differentiation import find_dependents
from derive.codegen.entrywise_rules import LOG_FORMS, make_log_gumbel
from derive.codegen.exponents import (
    Linear,
    emit_linear,
    make_log_constant,
    parse_linear,
)
from derive.codegen.ir import Node, Notes, collect_users, make_node, rewrite_graph, walk_graph
from derive.codegen.monomials import (
    Monomial,
    Polynomial,
    cancel_terms,
    collect_terms,
    expand_scaled_mixture,
    factor_sum,
    make_exp,
    make_mixture_shift,
    multiply_polynomials,
    view_polynomial,
)
from derive.codegen.multilinear import label_axes, label_operands
from derive.codegen.ops import ONE, ZERO, make_entrywise
from derive.codegen.ranges import REDUCTIONS, RangeAnalysis
from derive.codegen.structured_exponentials import convert_structured_product
from derive.codegen.terms import get_distinct_labels
from derive.expr import memoize
from derive.ops import FUNCTIONS

_CONSTRUCTORS: dict[str, Callable[..., Node]] = {
    "add": ops.make_add,
    "sub": ops.make_sub,
    "mul": ops.make_mul,
    "neg": ops.make_neg,
}
_AMPLIFYING = ("log", "log1p", "div", "sqrt", "pow", "kinked_pow", "if_zero")
_MAX_DISTRIBUTED_TERMS = 8
_MAX_INNER_EXPONENT = ops.make_constant(200)


def stabilize_graph(
    roots: list[Node], variables: Sequence[Node], notes: Notes, is_deep: bool = False
) -> list[Node]:
    """Return `roots` in a stable form. A root that is already stable is returned unchanged.

    With `is_deep`, the definitions in `notes` are not expanded into the sums that use them.
    """
    roots = separate_asymptotes(roots, notes)
    rewriter = _Rewriter(roots, variables, _find_boundaries(roots, notes) if is_deep else set())
    results = rewrite_graph([rewriter.stable[root] for root in roots], _expand_internal, {})
    for node, stable in rewriter.stable.items():
        if node in notes and stable is not node:
            notes.setdefault(stable, notes[node])
    return results


def _find_boundaries(roots: list[Node], notes: Notes) -> set[Node]:
    """Return the defined sums and products, except those whose small values are amplified."""
    return {
        node
        for node, users in collect_users(roots).items()
        if node in notes
        and notes[node].is_user_defined
        and (node.op in _CONSTRUCTORS or node.op in REDUCTIONS)
        and not any(user.op in _AMPLIFYING for user in users)
    }


def _expand_internal(node: Node) -> Node | None:
    match node:
        case Node("scaled_expm1", (a,)):  # expm1(a) / max(1, exp(a))
            below, above = (
                make_entrywise("pick", a, ZERO, a),
                make_entrywise("pick", a, ops.make_neg(a), ZERO),
            )
            return ops.make_sub(make_entrywise("expm1", below), make_entrywise("expm1", above))
        case Node("scaled_mixture", operands):
            return expand_scaled_mixture(*operands)
        case Node("ramp", (a, selector)):
            return make_entrywise("pick", selector, a, ZERO)
        case Node("exp", (Node("log_tail", (a,)),)):
            return make_entrywise("tail", a)
        case Node(op, (a,)) if op == "exp" or (op in FUNCTIONS and FUNCTIONS[op].bounds):
            return node.with_args(_limit_growth(a))
    return None


@memoize
def _limit_growth(node: Node) -> Node:
    """Bound an exponential inside a saturating function, whose derivative would be 0 * inf."""
    if node.op == "exp":
        return node.with_args(make_entrywise("minimum", node.args[0], _MAX_INNER_EXPONENT))
    if node.op not in ("add", "sub", "mul", "neg", "view"):
        return node
    args = [_limit_growth(arg) for arg in node.args]
    is_single = sum(new is not old for new, old in zip(args, node.args, strict=True)) == 1
    return node.with_args(*args) if is_single else node


class _Rewriter:
    def __init__(self, roots: list[Node], variables: Sequence[Node], boundaries: set[Node]) -> None:
        self.stable: dict[Node, Node] = {}
        self._ranges = RangeAnalysis(roots, set(find_dependents(roots, variables)), boundaries)
        self._polynomials: dict[Node, Polynomial] = {}
        self._cancelled: set[Node] = set()
        self._logs_of_sums: dict[Node, Linear] = {}  # of the mantissa of each weighted sum
        for node in walk_graph(roots):
            stable = self._rewrite_node(node) or self._rebuild_node(node)
            self.stable[node] = _broadcast_to(stable, node)

    def _rewrite_node(self, node: Node) -> Node | None:
        match node:
            case Node("log" | "log1p", (Node("if_zero", (weight, neutral, a)),)) if neutral is (
                ONE if node.op == "log" else ZERO
            ):
                logarithm = self._take_log(a, [Monomial()] if node.op == "log1p" else [])
                if logarithm is None or _is_finite(logarithm):
                    return logarithm
                return make_entrywise("if_zero", self.stable[weight], ZERO, logarithm)
            case Node("log" | "log1p", (a,)):
                return self._take_log(a, [Monomial()] if node.op == "log1p" else [])
            case Node("add" | "sub") if self._ranges.is_exponential(node):
                terms = self._get_polynomial(node)
                if node in self._cancelled and not _is_hidden_layer(node):
                    return factor_sum(terms).emit_node()
                return self._merge_softplus(node)
        if self._ranges.is_unstable_product(node):
            return ops.sum_nodes([term.emit_node() for term in self._get_polynomial(node)])
        return None

    def _merge_softplus(self, node: Node) -> Node | None:
        """softplus(a) - a as softplus(-a)."""
        linear = parse_linear(node.with_args(*(self.stable[arg] for arg in node.args)))
        merged = emit_linear(linear)
        is_hinge = (merged.args[0] if merged.op == "neg" else merged).op == "softplus"
        return merged if is_hinge and len(walk_graph([merged])) < len(walk_graph([node])) else None

    def _get_polynomial(self, node: Node) -> Polynomial:
        if node not in self._polynomials:
            self._polynomials[node] = self._convert_node(node)
        return self._polynomials[node]

    def _get_monomial(self, node: Node) -> Monomial:
        return factor_sum(self._get_polynomial(node))

    def _convert_node(self, node: Node) -> Polynomial:
        if self._ranges.is_exponential(node) and (terms := self._convert_exponential(node)):
            return terms
        return [Monomial.from_node(self._rebuild_node(node))]

    def _rebuild_node(self, node: Node) -> Node:
        """The node on its stable operands, with any new sign moved out of a product."""
        if node in self.stable:
            return self.stable[node]
        args = [self.stable[arg] for arg in node.args]
        if tuple(args) == node.args:
            return node
        if node.op in _CONSTRUCTORS:
            return _CONSTRUCTORS[node.op](*args)
        if node.op not in REDUCTIONS:
            return node.with_args(*args)
        result = node.with_args(*(ops.make_neg(arg) if arg.op == "neg" else arg for arg in args))
        return ops.make_neg(result) if sum(arg.op == "neg" for arg in args) % 2 else result

    def _convert_exponential(self, node: Node) -> Polynomial | None:
        match node:
            case Node("add" | "sub", (left, right)):
                sign = Monomial(Fraction(1 if node.op == "add" else -1))
                others = [sign * term for term in self._get_polynomial(right)]
                terms = collect_terms([*self._get_polynomial(left), *others])
                if (cancelled := cancel_terms(terms)) is None:
                    return terms
                self._cancelled.add(node)
                return cancelled
            case Node("neg", (a,)):
                return [-term for term in self._get_polynomial(a)]
            case Node("view", (a,), axes):
                return view_polynomial(self._get_polynomial(a), axes)
            case Node("mul", (left, right)):
                return self._multiply_operands(
                    self._get_polynomial(left), self._get_polynomial(right)
                )
            case Node("div", (above, below)):
                divisor = self._get_monomial(below)
                if not divisor.coefficient:
                    return None
                return self._multiply_operands(self._get_polynomial(above), [divisor**-1])
            case Node("square", (a,)):
                return [self._get_monomial(a) ** 2]
            case Node("nonzero", (a,)) if not (term := self._get_monomial(a)).factors:
                return [term]
            case Node("if_zero", (weight, one, a)) if one is ONE:  # a divisor of `weight`
                term = self._get_monomial(a)
                guarded = make_entrywise("if_zero", self.stable[weight], ONE, term.emit_mantissa())
                return [
                    Monomial.from_node(guarded) * make_exp(term.exponent) if term.factors else term
                ]
            case Node("abs", (a,)):
                term = self._get_monomial(a)
                magnitude = Monomial.from_node(make_entrywise("abs", term.emit_mantissa()))
                return [magnitude * make_exp(term.exponent)]
            case Node("sqrt" | "pow" | "kinked_pow", (base, *_)):
                return self._convert_power(node, self._get_monomial(base))
            case Node("softmax", (a,), axes):
                atom = make_node("logsoftmax", (self.stable[a],), node.shape, axes)
                return [make_exp(Linear.from_atom(atom))]
            case Node("expm1", (a,)):
                return [make_exp(parse_linear(self.stable[a])), -Monomial()]
            case Node(op, (a,)) if op in LOG_FORMS:
                return [LOG_FORMS[op](parse_linear(self.stable[a]))]
        return self._convert_reduction(node) if node.op in REDUCTIONS else None

    def _multiply_operands(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """A factor without an exponent is distributed, so that its terms can cancel later."""
        for scale, terms in ((left, right), (right, left)):
            if len(scale) == 1 and not scale[0].exponent and len(terms) <= _MAX_DISTRIBUTED_TERMS:
                return multiply_polynomials(scale, terms)
        return [factor_sum(left) * factor_sum(right)]

    def _convert_power(self, node: Node, base: Monomial) -> Polynomial | None:
        half = ops.make_constant(Fraction(1, 2))
        power = half if node.op == "sqrt" else self.stable[node.args[1]]
        if power.op == "constant" and power.data.denominator == 1 and base.coefficient:
            return [base ** int(power.data)]
        logarithm, mantissa = base.exponent, base.emit_mantissa()
        factor = Monomial()
        if mantissa.op == "constant" and mantissa.data > 0:
            logarithm += make_log_constant(mantissa.data)
        elif self._ranges.has_variable_exponent(node) and ops.is_nonnegative(mantissa):
            logarithm += Linear.from_atom(make_entrywise("finite_log", mantissa))
        else:
            factor = Monomial.from_node(
                make_entrywise(node.op, mantissa, *[power][: len(node.args) - 1])
            )
        if power.op == "constant":
            return [factor * make_exp(logarithm * power.data)]
        return [factor * make_exp(parse_linear(ops.make_mul(power, emit_linear(logarithm))))]

    def _convert_reduction(self, node: Node) -> Polynomial | None:
        """A sum of products along some axes, with a shift of its own for each entry."""
        if term := convert_structured_product(node, self._get_monomial, self._ranges.is_data):
            return [term]
        kept = label_axes(node)
        operands = label_operands(node, kept) or []
        labels = get_distinct_labels(
            *kept, *(label for operand in operands for label in operand.labels)
        )
        if None in kept or any(
            len(get_distinct_labels(*each.labels)) < each.node.ndim for each in operands
        ):
            return None
        product = Monomial()
        for operand, own in operands:
            order = tuple(own.index(label) if label in own else None for label in labels)
            product *= self._get_monomial(operand).apply_view(order)
        axes, shape = tuple(range(len(kept), len(labels))), tuple(x.size for x in labels)
        scores, weights = emit_linear(product.exponent), product.emit_mantissa()
        if not scores.shape or all(scores.shape[axis] == 1 for axis in axes):
            return None
        if make_entrywise("mul", scores, weights).shape != shape:
            scores = ops.make_full(shape, scores)
        if not weights.shape:
            atom = make_node("logsumexp", (scores,), node.shape, axes)
            return [Monomial.from_node(weights) * make_exp(Linear.from_atom(atom))]
        shift = make_node("shift", (scores, weights), node.shape, axes)
        shifted = ops.make_sub(scores, ops.restore_reduced_axes(shift, axes))
        mantissa = ops.reduce_sum(
            ops.make_mul(weights, make_entrywise("finite_exp", shifted)), axes
        )
        logarithm = make_node("logsumexp", (scores, weights), node.shape, axes)
        self._logs_of_sums[mantissa] = Linear.from_terms([(logarithm, 1), (shift, -1)])
        return [Monomial.from_node(mantissa) * make_exp(Linear.from_atom(shift))]

    def _take_log(self, node: Node, offset: Polynomial) -> Node | None:
        """log(offset + node), or None if the direct form is stable."""
        if not self._ranges.is_exponential(node):
            return None
        terms = collect_terms([*offset, *self._get_polynomial(node)])
        cancelled = cancel_terms(terms, is_under_log=True)
        term = factor_sum(terms if cancelled is None else cancelled)
        is_bounded = bool(offset) and cancelled is None and not self._ranges.can_overflow(node)
        if (
            not term.exponent
            or not term.coefficient
            or (
                is_bounded
                and term.factors
                and not any(factor.op == "scaled_expm1" for factor, _ in term.factors.terms)
            )
        ):
            return None
        logarithm = term.exponent + make_log_constant(abs(term.coefficient))
        signed = Linear.from_terms(f for f in term.factors.terms if not ops.is_positive(f[0]))
        for factor, k in (term.factors - signed).terms:
            logarithm += Linear.from_atom(make_entrywise("log", factor)) * k
        sign = 1 if term.coefficient > 0 else -1
        match signed.terms:
            case () if sign > 0:
                pass
            case ((Node("scaled_expm1", (a,)), k),) if k % 2:
                # The logarithm exists only where `a` has the sign of the coefficient.
                ramp = make_entrywise("ramp", a, a)
                value = parse_linear(a) if sign > 0 else Linear()
                logarithm += (value - Linear.from_atom(ramp)) * logarithm.get_coefficient(ramp)
                logarithm += _make_log1mexp(a if sign > 0 else ops.make_neg(a)) * k
            case ((Node("scaled_mixture", operands), k),) if sign > 0 and k % 2:
                mixture = Linear.from_atom(make_entrywise("weighted_softplus", *operands))
                logarithm += (mixture - make_mixture_shift(*operands)) * k
            case ((factor, k),) if factor in self._logs_of_sums and sign > 0 and k % 2:
                logarithm += self._logs_of_sums[factor] * k
            case _:
                mantissa = Monomial(Fraction(sign), signed).emit_mantissa()
                logarithm += Linear.from_atom(make_entrywise("log", mantissa))
        return emit_linear(reduce(Linear.__add__, map(_restore_poles, logarithm.terms), Linear()))


def _is_finite(logarithm: Node) -> bool:
    atoms = (atom for atom, _ in parse_linear(logarithm).terms if not atom.is_number)
    return all(
        node.op not in ("log", "log1mexp", "log_mixture") or ops.is_shifted_total(node.args[0])
        for node in walk_graph(atoms)
    )


def _is_hidden_layer(node: Node) -> bool:
    """Whether it is a matrix such as 1 - tanh(a)^2, whose error is at most the unit roundoff.

    A stable form would take an exponential for each entry, which dominates a network's cost.
    """
    operands = (arg.args[0] for arg in node.args if arg.op == "square")
    return node.ndim > 1 and ONE in node.args and any(arg.op == "tanh" for arg in operands)


def _make_log1mexp(a: Node) -> Linear:
    """log(1 - exp(-a)), also where `a` is an exponential that underflows."""
    if a.op == "exp":
        return Linear.from_atom(make_log_gumbel(a.args[0]))
    return Linear.from_atom(make_entrywise("log1mexp", a))


def _restore_poles(term: tuple[Node, Fraction]) -> Linear:
    """Outside an exponent, the logarithm of 0 is infinite."""
    atom, k = term
    if atom.op == "mul":
        args = (make_entrywise("log", *a.args) if a.op == "finite_log" else a for a in atom.args)
        atom = atom.with_args(*args)
    return Linear.from_atom(atom) * k


def _broadcast_to(stable: Node, node: Node) -> Node:
    return stable if stable.shape == node.shape else ops.make_full(node.shape, stable)
