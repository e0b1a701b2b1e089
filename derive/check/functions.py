"""The checker's table of entrywise functions: one row each, with its value on decimals."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from random import Random

from flint import acb, arb

from derive import expr
from derive.check.arithmetic import (
    ONE,
    ZERO,
    OutsideDomainError,
    compute_exp,
    compute_log,
    compute_max_abs,
    compute_sqrt,
    require_positive,
    wrap_flint,
)
from derive.check.semantics import (
    DIGITS_PER_UNIT,
    EXPONENTIAL,
    Saturation,
    Semantics,
    generate_squared_factors,
)
from derive.expr import Add, Apply, Expr, make_difference
from derive.expr.abstract_functions import is_abstract, split_abstract_name
from derive.ops import MissingPropertyError

_LOGISTIC = Saturation(12, lambda a: DIGITS_PER_UNIT * float(compute_max_abs(a)))
_HYPERBOLIC = Saturation(6, lambda a: 0.87 * float(compute_max_abs(a)))
_GAUSSIAN = Saturation(3, lambda a: DIGITS_PER_UNIT * float(compute_max_abs(a) ** 2))

_compute_polygamma = wrap_flint(lambda order, a: acb(a).polygamma((order + 0.5).floor()).real)
_compute_loggamma = wrap_flint(arb.lgamma)


def _compute_sigmoid(a: Decimal) -> Decimal:
    decay = compute_exp(-abs(a))
    return (ONE if a > 0 else decay) / (1 + decay)


def _compute_softplus(a: Decimal) -> Decimal:
    return max(a, ZERO) + compute_log(1 + compute_exp(-abs(a)))


def _compute_tanh(a: Decimal) -> Decimal:
    decay = compute_exp(-2 * abs(a))
    return ((1 - decay) / (1 + decay)).copy_sign(a)


def _compute_huber(a: Decimal, delta: Decimal) -> Decimal:
    if delta < 0:
        raise OutsideDomainError
    return a * a / 2 if abs(a) <= delta else delta * (abs(a) - delta / 2)


def _compute_clip(a: Decimal, delta: Decimal) -> Decimal:
    if delta < 0:
        raise OutsideDomainError
    return max(-delta, min(a, delta))


def _list_last_operand(*operands: Expr) -> list[Expr]:
    return [operands[-1]]


def _list_threshold_branches(a: Expr, delta: Expr) -> list[Expr]:
    return [make_difference(Apply("abs", a), delta), make_difference(a, delta), Add(a, delta)]


def _define_on_positive(evaluate: Callable[[Decimal], Decimal]) -> Semantics:
    return Semantics(lambda a: evaluate(require_positive(a)), _list_last_operand)


def _define_piecewise_linear(
    evaluate: Callable[[Decimal], Decimal], is_activation: bool = False
) -> Semantics:
    return Semantics(
        evaluate, branches=_list_last_operand, is_scale_free=True, is_activation=is_activation
    )


FUNCTION_SEMANTICS = {
    "exp": Semantics(compute_exp, saturation=EXPONENTIAL),
    "log": Semantics(compute_log, _list_last_operand, is_scale_free=True),
    "log1p": Semantics(lambda a: compute_log(1 + a), lambda a: [Add(expr.ONE, a)]),
    "sqrt": Semantics(
        compute_sqrt, _list_last_operand, generate_squared_factors, is_scale_free=True
    ),
    "sin": Semantics(wrap_flint(arb.sin, periodic=True)),
    "cos": Semantics(wrap_flint(arb.cos, periodic=True)),
    "tan": Semantics(wrap_flint(arb.tan, periodic=True)),
    "arctan": Semantics(wrap_flint(arb.atan)),
    "sinh": Semantics(lambda a: (compute_exp(a) - compute_exp(-a)) / 2, saturation=_HYPERBOLIC),
    "cosh": Semantics(lambda a: (compute_exp(a) + compute_exp(-a)) / 2, saturation=_HYPERBOLIC),
    "tanh": Semantics(_compute_tanh, saturation=_HYPERBOLIC),
    "asinh": Semantics(wrap_flint(arb.asinh)),
    "erf": Semantics(wrap_flint(arb.erf), saturation=_GAUSSIAN),
    "sigmoid": Semantics(_compute_sigmoid, saturation=_LOGISTIC),
    "softplus": Semantics(_compute_softplus, saturation=_LOGISTIC),
    "loggamma": _define_on_positive(_compute_loggamma),
    "digamma": _define_on_positive(lambda a: _compute_polygamma(ZERO, a)),
    "trigamma": _define_on_positive(lambda a: _compute_polygamma(ONE, a)),
    "polygamma": Semantics(
        lambda order, a: _compute_polygamma(order, require_positive(a)), _list_last_operand
    ),
    "abs": _define_piecewise_linear(lambda a: a.copy_abs()),
    "sign": _define_piecewise_linear(lambda a: a.compare(ZERO)),
    "step": _define_piecewise_linear(lambda a: ONE if a > 0 else ZERO, is_activation=True),
    "relu": _define_piecewise_linear(lambda a: max(a, ZERO), is_activation=True),
    "huber": Semantics(_compute_huber, _list_last_operand, _list_threshold_branches),
    "normpdf": Semantics(
        wrap_flint(lambda a: (-a * a / 2).exp() / (2 * arb.pi()).sqrt()), saturation=_GAUSSIAN
    ),
    "normcdf": Semantics(
        wrap_flint(lambda a: (-a / arb(2).sqrt()).erfc() / 2), saturation=_GAUSSIAN
    ),
    "where": Semantics(
        lambda condition, a, b: a if condition > 0 else b,
        branches=lambda condition, a, b: [condition],
        is_scale_free=True,
    ),
    "clip": Semantics(_compute_clip, _list_last_operand, _list_threshold_branches),
}


@cache
def _define_generic(function: str) -> Semantics:
    """Substitute 1/2 + Σ c sin(ωa + φ) for an abstract function, with ω and φ seeded by its name.

    It has no parity, sign or monotonicity, and no derivative of it is a multiple of another.
    """
    name, order = split_abstract_name(function)
    generator = Random(name)
    waves = [(generator.uniform(low, low + 0.5), generator.uniform(0, 6)) for low in (0.5, 1.3)]

    def evaluate_waves(a: arb) -> arb:
        shift = order * arb.pi() / 2
        terms = (
            arb(frequency) ** order * (frequency * a + phase + shift).sin() / 3
            for frequency, phase in waves
        )
        return sum(terms, arb(0 if order else 0.5))

    return Semantics(wrap_flint(evaluate_waves, periodic=True))


def get_function_semantics(name: str) -> Semantics:
    if is_abstract(name):
        return _define_generic(name)
    if name not in FUNCTION_SEMANTICS:
        raise MissingPropertyError(name, "value in derive.check.functions")
    return FUNCTION_SEMANTICS[name]
