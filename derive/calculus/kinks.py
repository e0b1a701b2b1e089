"""The value that a derivative takes exactly at a kink."""

from collections import defaultdict
from collections.abc import Collection

from derive.expr import ONE, TWO, Add, Apply, Div, Expr, Number, Power, make_ones
from derive.ops import Operation
from derive.simplify import normalize_expression
from derive.simplify.canonical_keys import compute_key
from derive.simplify.normal_form import to_term
from derive.simplify.term import Term

KINK_RULE = "value at the kink"
KINK_REASON = "at the kink, take the mean of the limits from both sides"


def average_limits_at_kinks(derivative: Expr, formula: Expr, variables: Collection[Expr]) -> Expr:
    """`derivative`, changed only at kinks of `formula` where step(0) = sign(0) = 0 is wrong.

    Terms with a common kink must agree on the side: relu(x) − relu(−x) has derivative 1 at 0,
    but step(0) + step(0) is 0. So step(a) becomes (1 + sign(a))/2 there. sign(a)² becomes 1.
    """
    kinks = _collect_kinks(formula, variables)

    def replace_node(node: Expr) -> Expr | None:
        match node:
            case Apply("step", (arg,)) if len(kinks.get(_get_zero_set_key(arg), ())) > 1:
                return Div(Add(ONE, Apply("sign", arg.transform(replace_node))), TWO)
            case Power(Apply("sign", (arg,)), Number(power)) if power > 0 and power % 2 == 0:
                return make_ones(node.shape) if _get_zero_set_key(arg) in kinks else None
        return None

    replaced = derivative.transform(replace_node) if kinks else derivative
    return derivative if replaced is derivative else normalize_expression(replaced)


def _collect_kinks(formula: Expr, variables: Collection[Expr]) -> dict[int, set[object]]:
    """Return the distinct kinked terms for each argument at which `formula` is continuous."""
    kinks: dict[int, set[object]] = defaultdict(set)
    discontinuities = set()
    for node in formula.walk():
        match node:
            case Apply("relu", (arg,)) if arg.depends_on(variables):
                kinks[_get_zero_set_key(arg)].add(compute_key(arg))
            case Apply("abs", (arg,)) | Operation(arg, has_entrywise_kinks=True) if arg.depends_on(
                variables
            ):
                kinks[_get_zero_set_key(arg)].add("abs")
            case Apply("step" | "sign", (arg,)):
                discontinuities.add(_get_zero_set_key(arg))
    return {form: terms for form, terms in kinks.items() if form not in discontinuities}


def _get_zero_set_key(arg: Expr) -> int:
    """Return a key that is equal for arguments that differ by a numeric factor or a transpose."""
    term = to_term(arg)
    unscaled = Term(scalars=term.scalars, chain=term.chain).expr
    return min(compute_key(unscaled).form, compute_key(unscaled, True).form)
