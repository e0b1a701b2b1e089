"""Writes stable functions and factorisations in the operations that a target provides.

This comes last, so that a loss and its derivative share an exponential or a factorisation.
"""

from derive.codegen import ops
from derive.codegen.ir import Node, Note, Notes, collect_users, make_node, rewrite_graph
from derive.codegen.monomials import select_dominant, shift_exponentials
from derive.codegen.ops import ONE, TWO, ZERO, make_entrywise, make_neg
from derive.codegen.structured import expand_structured
from derive.codegen.sympy_lowering import lower_implementation
from derive.ops import FUNCTIONS

# Stands for log(0) in an exponent. Its square is finite in float32, so 0 times that is 0.
_LOG_ZERO = ops.make_constant(-(10**16))
_MAX_EXPONENT = ops.make_constant(700)


def expand_functions(roots: list[Node], notes: Notes, portable: bool = False) -> list[Node]:
    """`portable` code keeps the memory layout, and a framework can differentiate its loss."""

    def annotate_node(node: Node, name: str, comment: str = "") -> Node:
        notes.setdefault(node.owner, Note(name, comment))
        return node

    def make_exp_neg_abs(a: Node) -> Node:
        node = make_entrywise("exp", make_neg(make_entrywise("abs", a)))
        return annotate_node(node, "exp_neg_abs", "at most 1, so nothing overflows")

    def mask_scores(a: Node, weights: Node, axes: tuple[int, ...]) -> tuple[Node, Node]:
        masked = make_entrywise("if_zero", weights, ops.MASKED_SCORE, a)
        annotate_node(masked, "scores", "an entry with weight 0 must not set the shift")
        return masked, annotate_node(ops.reduce_max(masked, axes), "shift")

    def shift_scores(a: Node, axes: tuple[int, ...], *weights: Node) -> tuple[Node, Node, Node]:
        if weights:
            a, shift = mask_scores(a, weights[0], axes)
        else:
            if not portable and a.ndim == 2 and axes == (1,):
                comment = "column-major, since NumPy reduces short contiguous rows slowly"
                a = annotate_node(make_node("columns", (a,), a.shape), "scores", comment)
            shift = annotate_node(ops.reduce_max(a, axes), "shift")
        shifted = ops.make_sub(a, ops.restore_reduced_axes(shift, axes))
        terms = ops.multiply_nodes([*weights, make_entrywise("exp", shifted)])
        annotate_node(terms, "exponentials", "shifted by the largest entry, so nothing overflows")
        return shift, terms, annotate_node(ops.reduce_sum(terms, axes), "normalizer")

    def shift_mixture(a: Node, first: Node, second: Node) -> tuple[Node, Node, Node]:
        annotate_node(
            select_dominant(a, first, second),
            "selector",
            "a term with weight 0 must not set the shift",
        )
        upper, lower = (
            annotate_node(make_finite_exp(each.args[0]), "scaled")
            for each in shift_exponentials(a, first, second)
        )
        return (
            upper,
            lower,
            annotate_node(
                ops.make_add(ops.make_mul(first, upper), ops.make_mul(second, lower)), "mixture"
            ),
        )

    def make_finite_exp(a: Node) -> Node:
        return make_entrywise("exp", make_entrywise("minimum", a, _MAX_EXPONENT))

    def make_derivative(node: Node) -> Node | None:
        match node:
            case Node("mul", (Node("sigmoid", (a,)), Node("sigmoid", (b,)))) if b is make_neg(a):
                return annotate_node(
                    ops.make_div(
                        make_exp_neg_abs(a),
                        ops.make_power(ops.make_add(ONE, make_exp_neg_abs(a)), 2),
                    ),
                    "derivative",
                )
        return None

    def expand_node(node: Node) -> Node | None:
        match node:
            case Node("softplus", (a,)) if portable:
                return annotate_node(make_entrywise("logaddexp", a, ZERO), "softplus")
            case Node("softplus", (a,)):
                tail = annotate_node(make_entrywise("log1p", make_exp_neg_abs(a)), "correction")
                if a.op == "neg":
                    return annotate_node(
                        ops.make_sub(tail, make_entrywise("minimum", make_neg(a), ZERO)), "softplus"
                    )
                return annotate_node(
                    ops.make_add(tail, make_entrywise("maximum", a, ZERO)), "softplus"
                )
            case Node("sigmoid", (a,)):
                small = make_exp_neg_abs(a)
                choice = (make_neg(a), small, ONE) if a.op == "neg" else (a, ONE, small)
                return annotate_node(
                    ops.make_div(make_entrywise("pick", *choice), ops.make_add(ONE, small)),
                    "sigmoid",
                )
            case Node("logcosh", (a,)):
                # log1p(2 sinh²(a/2)) is exact near 0; past 20, log cosh grows as |a| does.
                size = make_entrywise("abs", a)
                near = make_entrywise("minimum", size, ops.make_constant(20))
                cosh_excess = ops.make_mul(
                    TWO, ops.make_power(make_entrywise("sinh", ops.make_div(near, TWO)), 2)
                )
                return ops.make_add(
                    make_entrywise("log1p", cosh_excess),
                    ops.make_sub(size, annotate_node(near, "clipped")),
                )
            case Node("sqrt", (Node("inner", (a, b)),)) if a is b and not portable:
                return ops.make_call("_compute_norm", (), a)
            case Node("shift", (a, weights), axes):
                return mask_scores(a, weights, axes)[1]
            case Node("tail", (a,)):
                return ops.make_div(make_entrywise("erfc", a), TWO)
            case Node("finite_exp", (a,)):
                return make_finite_exp(a)
            case Node("log_mixture", (a, b, first, second)):
                operands = ops.make_sub(a, b), first, second
                shift = annotate_node(
                    make_entrywise("pick", select_dominant(*operands), a, b), "shift"
                )
                return ops.make_add(make_entrywise("log", shift_mixture(*operands)[2]), shift)
            case Node("first_share" | "second_share", operands):
                upper, lower, mixture = shift_mixture(*operands)
                return annotate_node(
                    ops.make_div(upper if node.op == "first_share" else lower, mixture), "fraction"
                )
            case Node("log1mexp", (Node("constant") as a,)):
                return make_entrywise("log", make_neg(make_entrywise("expm1", make_neg(a))))
            case Node("log1mexp", (a,)):
                far = make_entrywise(
                    "log1p",
                    make_neg(make_entrywise("exp", make_neg(make_entrywise("maximum", a, ONE)))),
                )
                near = make_entrywise("log", make_neg(make_entrywise("expm1", make_neg(a))))
                return annotate_node(
                    make_entrywise("pick", ops.make_sub(a, ONE), far, near), "log1mexp"
                )
            case Node("finite_log", (a,)):
                logarithm = make_entrywise("log", make_entrywise("if_zero", a, ONE, a))
                limit = make_entrywise("if_zero", a, _LOG_ZERO, logarithm)
                return annotate_node(limit, "log_base", "finite at 0, so that 0**b * log(0) is 0")
            case Node("logsumexp", (a, *rest), axes):
                shift, _, normalizer = shift_scores(a, axes, *rest)
                return annotate_node(
                    ops.make_add(make_entrywise("log", normalizer), shift), "logsumexp"
                )
            case Node("logsoftmax", (a,), axes):
                shift, _, normalizer = shift_scores(a, axes)
                logarithm = ops.restore_reduced_axes(make_entrywise("log", normalizer), axes)
                return annotate_node(
                    ops.make_sub(ops.make_sub(a, ops.restore_reduced_axes(shift, axes)), logarithm),
                    "log_softmax",
                )
            case Node("softmax", (a, *rest), axes):
                _, exponentials, normalizer = shift_scores(a, axes, *rest)
                return annotate_node(
                    ops.make_div(exponentials, ops.restore_reduced_axes(normalizer, axes)),
                    "softmax",
                )
            case Node(op, args) if op in FUNCTIONS and FUNCTIONS[op].implementation:
                return lower_implementation(op, *args)
            case Node("kinked_pow", (base, exponent)):
                safe = make_entrywise("pick", exponent, base, make_entrywise("nonzero", base))
                return make_entrywise("pow", safe, exponent)
        return None

    roots = rewrite_graph(expand_structured(roots, notes), make_derivative, notes)
    return rewrite_graph(roots, expand_node, notes)


def expand_factorizations(roots: list[Node], notes: Notes) -> list[Node]:
    """A factorisation that is used several times is computed once by SciPy; others use NumPy."""
    uses = {node: len(by) for node, by in collect_users(roots).items() if node.op == "factor"}
    counts = iter(uses.values())
    is_reused: dict[Node, bool] = {}

    def expand_node(node: Node) -> Node | None:
        if node.op == "factor":
            is_reused[node] = next(counts) > 1 and node.ndim == 2
        if node.op not in ("solve", "inverse", "det", "logdet"):
            return None
        factors = node.args[0]
        return (
            _call_with_factors(node, factors, notes)
            if is_reused[factors]
            else _make_direct_call(node, factors)
        )

    return rewrite_graph(roots, expand_node, notes)


def _call_with_factors(node: Node, factors: Node, notes: Notes) -> Node:
    (matrix,), definite = factors.args, factors.data
    kind = "lu" if definite is None else "cholesky"
    name = [] if definite is None else [ops.make_literal(definite)]
    factorization = ops.make_call(f"_{kind}", matrix.shape, matrix, *name)
    notes.setdefault(factorization, Note("factors", "factorised once and reused"))
    options = [ops.make_literal(True)] if node.data and definite is None else []
    return ops.make_call(f"_{kind}_{node.op}", node.shape, factorization, *node.args[1:], *options)


def _make_direct_call(node: Node, factors: Node) -> Node:
    (matrix,), definite = factors.args, factors.data
    if node.op == "solve":
        matrix = ops.make_transpose(matrix) if node.data and definite is None else matrix
    if node.op == "logdet" and definite is not None:
        return ops.make_call("_definite_logdet", (), matrix, ops.make_literal(definite))
    return make_node(node.op, (matrix, *node.args[1:]), node.shape)


def rewrite_sums_as_products(roots: list[Node], notes: Notes) -> list[Node]:
    """BLAS adds along an axis several times faster than `sum`, and a sparse matrix can too."""

    def rewrite_sum(node: Node) -> Node | None:
        match node:
            case Node("sum", (matrix,), (axis,)) if matrix.ndim == 2:
                rows = matrix if axis else ops.make_transpose(matrix)
                return make_node("matmul", (rows, ops.make_full(rows.shape[1:], ONE)), node.shape)
        return None

    return rewrite_graph(roots, rewrite_sum, notes)
