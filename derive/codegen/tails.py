"""Inlines the Gaussian tail functions of `runtime/special.py`, for loops that Numba compiles."""

from fractions import Fraction

from derive.codegen import ops
from derive.codegen.ir import Node, Note, Notes, rewrite_graph
from derive.codegen.ops import (
    ONE,
    TWO,
    make_add,
    make_div,
    make_entrywise,
    make_mul,
    make_neg,
    make_sub,
)

# From this argument on, a continued fraction of this depth has a relative error below 1e-14.
# Below it, erfc does not underflow, even in float32.
_THRESHOLD, _DEPTH = ops.make_constant(8), 13


def inline_tail_functions(roots: list[Node], notes: Notes) -> list[Node]:
    return rewrite_graph(roots, lambda node: _expand_tail_function(node, notes), notes)


def _expand_tail_function(node: Node, notes: Notes) -> Node | None:
    def annotate_node(value: Node, name: str, comment: str = "") -> Node:
        notes.setdefault(value.owner, Note(name, comment))
        return value

    def compute_tail(a: Node) -> Node:
        return annotate_node(make_div(make_entrywise("erfc", a), TWO), "tail")

    if node.op not in ops.TAIL_FUNCTIONS:
        return None
    (a,) = node.args
    root_pi, selector = make_entrywise("sqrt", ops.PI), make_sub(a, _THRESHOLD)
    near = annotate_node(
        make_entrywise("minimum", a, _THRESHOLD), "clipped", "erfc does not underflow here"
    )
    far = annotate_node(make_entrywise("maximum", a, _THRESHOLD), "large_argument")
    fraction = far
    for index in range(_DEPTH, 1, -1):
        fraction = make_add(far, make_div(ops.make_constant(Fraction(index, 2)), fraction))
        annotate_node(fraction, "fraction")
    notes[fraction.owner] = Note("fraction", "the continued fraction of erfc, for the far tail")
    far_excess = make_div(ONE, fraction)
    far_hazard = make_add(make_mul(TWO, far), far_excess)
    if node.op == "log_tail":
        smaller = compute_tail(make_entrywise("pick", near, near, make_neg(near)))
        lower = make_entrywise("log1p", make_neg(smaller))
        upper = make_entrywise("log", make_entrywise("pick", near, smaller, ONE))
        far_value = make_neg(
            make_add(make_mul(far, far), make_entrywise("log", make_mul(root_pi, far_hazard)))
        )
        value = make_entrywise(
            "pick", selector, far_value, make_entrywise("pick", near, upper, lower)
        )
        return annotate_node(value, "log_tail", "log(erfc/2)")
    density = make_div(make_entrywise("exp", make_neg(make_mul(near, near))), root_pi)
    near_hazard = annotate_node(make_div(density, compute_tail(near)), "direct_hazard")
    if node.op == "hazard":
        value = make_entrywise("pick", selector, far_hazard, near_hazard)
        return annotate_node(value, "hazard", "minus the derivative of log(erfc)")
    value = make_entrywise("pick", selector, far_excess, make_sub(near_hazard, make_mul(TWO, near)))
    return annotate_node(value, "excess", "the derivative of log(hazard)")
