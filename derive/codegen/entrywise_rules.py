"""Derivatives and ranges of the entrywise IR operations, and their log-domain forms.

The rule of a function in `FUNCTIONS` follows from its definition.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from derive.codegen import ops
from derive.codegen.exponents import Linear, emit_linear, make_softplus
from derive.codegen.ir import Node
from derive.codegen.monomials import Monomial, factor_sum, make_exp, make_normal_tail
from derive.codegen.ops import (
    ONE,
    TWO,
    ZERO,
    make_add,
    make_div,
    make_entrywise,
    make_mul,
    make_neg,
    make_sub,
)
from derive.codegen.sympy_lowering import lower_partials
from derive.ops import FUNCTIONS

ROOT_PI = make_entrywise("sqrt", ops.PI)


@dataclass(frozen=True)
class Rule:
    # The partial derivative in each operand, in a form that does not cancel in a tail.
    partials: Callable[..., Sequence[Node]]
    # The signs of the argument at which the value overflows, and at which it underflows.
    overflows: tuple[int, ...] = ()
    underflows: tuple[int, ...] = ()
    saturates: bool = False  # it tends to a nonzero constant, with which it can cancel


def _make_partial_rule(op: str) -> Callable[[Node], Sequence[Node]]:
    return lambda a: [make_entrywise(op, a)]


def _make_gaussian(a: Node) -> Node:
    return make_div(make_entrywise("exp", make_neg(make_mul(a, a))), ROOT_PI)


def _select_nonnegative(a: Node) -> list[Node]:
    """The indicators of a >= 0 and of a < 0."""
    is_negative = make_entrywise("step", make_neg(a))
    return [make_sub(ONE, is_negative), is_negative]


def _select_zero(a: Node) -> list[Node]:
    is_nonzero = make_entrywise("abs", make_entrywise("sign", a))
    return [make_sub(ONE, is_nonzero), is_nonzero]


def _guard_kink(root: Node, a: Node) -> Node:
    """`root` as a divisor. If `a` is a sum of squares, the quotient at 0 is the subgradient 0."""
    return make_entrywise("nonzero", root) if ops.is_nonnegative(a) and a.op != "input" else root


def _differentiate_power(op: str) -> Callable[[Node, Node], Sequence[Node]]:
    def partials(base: Node, exponent: Node) -> list[Node]:
        reduced = make_sub(exponent, ONE)
        if ops.is_index_valued(exponent):  # 0 * x^-1 would be NaN at x = 0
            reduced = make_entrywise("if_zero", exponent, ZERO, reduced)
        is_kinked = op == "kinked_pow" or base.op in ("abs", "relu", "mul", "div")
        lower = make_entrywise("kinked_pow" if is_kinked else op, base, reduced)
        return [
            make_mul(exponent, lower),
            make_mul(make_entrywise(op, base, exponent), make_entrywise("finite_log", base)),
        ]

    return partials


def _compute_shares(a: Node, first: Node, second: Node) -> tuple[Node, Node]:
    """exp(a) and 1, each divided by first*exp(a) + second."""
    return make_entrywise("first_share", a, first, second), make_entrywise(
        "second_share", a, first, second
    )


def _differentiate_log_mixture(a: Node, b: Node, first: Node, second: Node) -> list[Node]:
    upper, lower = _compute_shares(make_sub(a, b), first, second)
    return [make_mul(first, upper), make_mul(second, lower), upper, lower]


def _differentiate_share(index: int, a: Node, first: Node, second: Node) -> list[Node]:
    """Return the partial derivatives of result `index` of `_compute_shares`."""
    shares = upper, lower = _compute_shares(a, first, second)
    in_exponent = make_mul((second, make_neg(first))[index], make_mul(upper, lower))
    return [in_exponent, *(make_neg(make_mul(shares[index], share)) for share in shares)]


def _make_cosh_form(a: Linear) -> Monomial:
    return make_exp(make_softplus(a * 2) - a, Fraction(1, 2))


def _make_sinh_form(a: Linear) -> Monomial:
    return factor_sum([make_exp(a, Fraction(1, 2)), make_exp(a * -1, Fraction(-1, 2))])


# f(a) as a monomial, for a linear argument a. Other functions are atoms of the log domain.
LOG_FORMS: dict[str, Callable[[Linear], Monomial]] = {
    "exp": make_exp,
    "sigmoid": lambda a: make_exp(make_softplus(a * -1) * -1),
    "softplus": lambda a: make_exp(Linear.from_atom(make_log_softplus(emit_linear(a)))),
    "sinh": _make_sinh_form,
    "cosh": _make_cosh_form,
    "tail": make_normal_tail,
}

RULES = {
    name: Rule(partial(lower_partials, name), f.overflows, f.underflows, f.bounds is not None)
    for name, f in FUNCTIONS.items()
} | {
    "add": Rule(lambda a, b: [ONE, ONE]),
    "sub": Rule(lambda a, b: [ONE, make_neg(ONE)]),
    "neg": Rule(lambda a: [make_neg(ONE)]),
    "square": Rule(lambda a: [make_mul(TWO, a)]),
    "pow": Rule(_differentiate_power("pow")),
    "kinked_pow": Rule(_differentiate_power("kinked_pow")),
    "sqrt": Rule(  # guards the kink of a norm
        lambda a: [
            make_div(ops.make_constant(Fraction(1, 2)), _guard_kink(make_entrywise("sqrt", a), a))
        ]
    ),
    "expm1": Rule(_make_partial_rule("exp"), overflows=(1,), saturates=True),
    "logaddexp": Rule(
        lambda a, b: [
            make_entrywise("sigmoid", make_sub(a, b)),
            make_entrywise("sigmoid", make_neg(make_sub(a, b))),
        ]
    ),
    "log_mixture": Rule(_differentiate_log_mixture),
    "first_share": Rule(partial(_differentiate_share, 0)),
    "second_share": Rule(partial(_differentiate_share, 1)),
    "finite_exp": Rule(_make_partial_rule("finite_exp")),
    "logcosh": Rule(_make_partial_rule("tanh")),
    "tail": Rule(lambda a: [make_neg(_make_gaussian(a))], underflows=(1,), saturates=True),
    "log_tail": Rule(lambda a: [make_neg(make_entrywise("hazard", a))]),
    "hazard": Rule(
        lambda a: [make_mul(make_entrywise("hazard", a), make_entrywise("hazard_excess", a))]
    ),
    "log1mexp": Rule(
        lambda a: [
            make_neg(
                make_div(make_entrywise("exp", make_neg(a)), make_entrywise("expm1", make_neg(a)))
            )
        ]
    ),
    "finite_log": Rule(lambda a: [make_div(ONE, make_entrywise("nonzero", a))]),
    "nonzero": Rule(lambda a: [ONE]),
    "maximum": Rule(lambda a, b: _select_nonnegative(make_sub(a, b))),
    "minimum": Rule(lambda a, b: _select_nonnegative(make_sub(b, a))),
    "pick": Rule(lambda selector, a, b: [ZERO, *_select_nonnegative(selector)]),
    "if_zero": Rule(lambda selector, a, b: [ZERO, *_select_zero(selector)]),
}


def make_log_softplus(a: Node) -> Node:
    """log(log(1 + exp(a)))."""
    return _join_series(
        a, Fraction(5, 24), lambda t: make_entrywise("log", make_entrywise("softplus", t))
    )


def make_log_gumbel(a: Node) -> Node:
    """log(1 - exp(-exp(a))), which underflows to 0 before a = 7."""

    def evaluate_directly(t: Node) -> Node:
        return make_entrywise(
            "log1mexp", make_entrywise("exp", make_entrywise("minimum", t, ops.make_constant(7)))
        )

    return _join_series(a, Fraction(1, 24), evaluate_directly)


def _join_series(a: Node, quadratic: Fraction, evaluate: Callable[[Node], Node]) -> Node:
    """`evaluate(a)`, or below a = -12 its series a - u/2 + quadratic*u^2 in u = exp(a)."""
    threshold = ops.make_constant(-12)
    selector = make_sub(a, threshold)
    u = make_entrywise("exp", make_entrywise("pick", selector, threshold, a))
    series = make_add(
        a, make_mul(u, make_sub(ops.scale_node(quadratic, u), ops.make_constant(Fraction(1, 2))))
    )
    return make_entrywise(
        "pick", selector, evaluate(make_entrywise("pick", selector, a, threshold)), series
    )
