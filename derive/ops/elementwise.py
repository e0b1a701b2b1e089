"""The entrywise functions. SymPy differentiates each one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import sympy

from derive.expr import ONE, Add, Expr
from derive.expr.abstract_functions import get_derivative_name, is_abstract
from derive.expr.signs import ANY, CONCAVE, CONVEX, NEGATIVE, NONNEGATIVE, POSITIVE, Sign
from derive.ops.protocols import Requirement, Typography


@dataclass(frozen=True)
class Function:
    """An entrywise function. Its properties refer to the parameter named `a`.

    Parameters before `a` are piecewise constant: an integer order, or a condition.
    """

    name: str
    sympy_function: Callable[..., Any]  # what `sympy.diff` sees
    parameters: tuple[str, ...] = ("a",)
    definition: Callable[..., Any] | None = None  # in SymPy's functions, if it has no equivalent
    aliases: tuple[str, ...] = ()
    typography: Typography = field(default_factory=Typography)

    domain: Literal["", "positive", "nonnegative", "above -1", "periodic"] = ""
    sign: Sign = ANY  # for every argument in the domain
    preserves_sign: bool = False  # f(a) has the sign of a
    is_zero_only_at_zero: bool = False
    bounds: tuple[int, int] | None = None  # the open interval of its values, if bounded
    parity: int = 0  # 1 if even, -1 if odd
    kink: str = ""  # where the derivative does not exist
    monotonicity: Sign = ANY  # an even convex function increases away from 0 and needs none
    curvature: Sign = ANY
    log_curvature: Sign = ANY  # the curvature of log f

    # Generated code calls the ufunc, else `implementation`, else the runtime helper `_name`.
    numpy_name: str = ""
    array_api_name: str = ""  # if it differs from `numpy_name`
    math_name: str = ""  # the function in `math`, for compiled loops, if NumPy has no ufunc
    implementation: Callable[..., Any] | None = None  # in other functions, `Max` and `Min`
    stable_derivative: Callable[..., Any] | None = None  # if SymPy's cancels in floating point
    recurrence: Callable[..., Any] | None = None  # f(a) - f(a + 1), if f has a pole at 0
    overflows: tuple[int, ...] = ()  # the signs of a at which |f| grows exponentially
    underflows: tuple[int, ...] = ()  # the signs of a at which |f| decays exponentially

    def to_sympy(self, *args: Any) -> Any:
        return (self.definition or self.sympy_function)(*args)

    def get_operand(self, args: tuple[Expr, ...]) -> Expr:
        return args[self.parameters.index("a")]

    def get_requirements(self, args: tuple[Expr, ...]) -> list[Requirement]:
        operand = self.get_operand(args)
        if self.domain == "above -1":
            return [Requirement("positive", Add(ONE, operand))]
        return [Requirement(self.domain, operand)] if self.domain else []


def _define_ufunc(name: str, sympy_function: Callable[..., Any], **properties: Any) -> Function:
    return Function(name, sympy_function, numpy_name=name, **properties)


def _define_opaque(
    name: str,
    definition: Callable[..., Any] | None,
    derivatives: Callable[..., list[Any]],
    **properties: Any,
) -> Function:
    """Define a function that SymPy must not expand, with its derivative in each argument."""

    def fdiff(call: Any, argindex: int = 1) -> Any:
        return sympy.S(derivatives(*call.args)[argindex - 1])

    opaque = type(name, (sympy.Function,), {"fdiff": fdiff})
    return Function(name, opaque, definition=definition, **properties)


def _call_function(name: str, *args: Any) -> Any:
    return FUNCTIONS[name].sympy_function(*args)


def _define_huber(r: Any, delta: Any) -> Any:
    return sympy.Piecewise((r**2 / 2, abs(r) <= delta), (delta * (abs(r) - delta / 2), True))


def _implement_huber(r: Any, delta: Any) -> Any:
    clipped = sympy.Min(abs(r), delta)
    return clipped * (abs(r) - clipped / 2)


def _define_clip(a: Any, delta: Any) -> Any:
    return sympy.Max(-delta, sympy.Min(a, delta))


def _differentiate_sigmoid(a: Any) -> Any:
    return _call_function("sigmoid", a) * _call_function("sigmoid", -a)


def _define_normal_density(a: Any) -> Any:
    return sympy.exp(-(a**2) / 2) / sympy.sqrt(2 * sympy.pi)


def _define_normal_cdf(a: Any) -> Any:
    return (1 + sympy.erf(a / sympy.sqrt(2))) / 2


def _implement_step(a: Any) -> Any:
    return _call_function("sign", sympy.Max(a, 0))


def _implement_where(condition: Any, a: Any, b: Any) -> Any:
    mask = _implement_step(condition)
    return mask * a + (1 - mask) * b


_INCREASING_CONVEX: dict[str, Any] = {"monotonicity": POSITIVE, "curvature": CONVEX}
_INCREASING_CONCAVE: dict[str, Any] = {"monotonicity": POSITIVE, "curvature": CONCAVE}
_INCREASING_ODD: dict[str, Any] = {"monotonicity": POSITIVE, "parity": -1, "preserves_sign": True}

_TABLE = [
    _define_ufunc(
        "exp", sympy.exp, sign=POSITIVE, overflows=(1,), underflows=(-1,), **_INCREASING_CONVEX
    ),
    _define_ufunc("log", sympy.log, aliases=("ln",), domain="positive", **_INCREASING_CONCAVE),
    _define_ufunc("log1p", lambda a: sympy.log(1 + a), domain="above -1", **_INCREASING_CONCAVE),
    _define_ufunc(
        "sqrt",
        sympy.sqrt,
        typography=Typography("root"),
        domain="nonnegative",
        sign=NONNEGATIVE,
        is_zero_only_at_zero=True,
        **_INCREASING_CONCAVE,
    ),
    _define_ufunc(
        "abs",
        sympy.Abs,
        typography=Typography("absolute"),
        sign=NONNEGATIVE,
        is_zero_only_at_zero=True,
        parity=1,
        kink="0",
        curvature=CONVEX,
    ),
    _define_ufunc("sin", sympy.sin, parity=-1),
    _define_ufunc("cos", sympy.cos, parity=1),
    _define_ufunc("tan", sympy.tan, domain="periodic", parity=-1),
    _define_ufunc(
        "arctan", sympy.atan, aliases=("atan",), array_api_name="atan", **_INCREASING_ODD
    ),
    _define_ufunc("sinh", sympy.sinh, overflows=(1, -1), **_INCREASING_ODD),
    _define_ufunc("cosh", sympy.cosh, sign=POSITIVE, parity=1, curvature=CONVEX, overflows=(1, -1)),
    _define_ufunc(
        "tanh",
        sympy.tanh,
        bounds=(-1, 1),
        stable_derivative=lambda a: 4 * _differentiate_sigmoid(2 * a),
        **_INCREASING_ODD,
    ),
    Function(
        "asinh",
        sympy.asinh,
        aliases=("arcsinh", "arsinh"),
        numpy_name="arcsinh",
        array_api_name="asinh",
        **_INCREASING_ODD,
    ),
    Function("erf", sympy.erf, bounds=(-1, 1), math_name="erf", **_INCREASING_ODD),
    Function(
        "loggamma",
        sympy.loggamma,
        aliases=("lgamma", "gammaln"),
        typography=Typography(latex_name=r"\log\Gamma"),
        domain="positive",
        curvature=CONVEX,
        math_name="lgamma",
        recurrence=lambda a: -sympy.log(a),
    ),
    Function(
        "digamma",
        lambda a: sympy.polygamma(0, a),
        domain="positive",
        **_INCREASING_CONCAVE,
    ),
    Function(
        "trigamma",
        lambda a: sympy.polygamma(1, a),
        domain="positive",
        sign=POSITIVE,
        monotonicity=NEGATIVE,
        curvature=CONVEX,
        implementation=lambda a: sympy.polygamma(1, a),
    ),
    Function("polygamma", sympy.polygamma, ("k", "a"), domain="positive"),
    _define_opaque(
        "sign",
        sympy.sign,
        lambda a: [0],
        aliases=("sgn",),
        preserves_sign=True,
        parity=-1,
        kink="0",
        numpy_name="sign",
    ),
    _define_opaque(
        "step",
        lambda a: sympy.Heaviside(a, 0),
        lambda a: [0],
        sign=NONNEGATIVE,
        kink="0",
        implementation=_implement_step,
    ),
    _define_opaque(
        "sigmoid",
        lambda a: 1 / (1 + sympy.exp(-a)),
        lambda a: [_call_function("sigmoid", a) * (1 - _call_function("sigmoid", a))],
        aliases=("expit",),
        sign=POSITIVE,
        bounds=(0, 1),
        monotonicity=POSITIVE,
        log_curvature=CONCAVE,
        stable_derivative=_differentiate_sigmoid,
        underflows=(-1,),
    ),
    _define_opaque(
        "softplus",
        lambda a: sympy.log(1 + sympy.exp(a)),
        lambda a: [_call_function("sigmoid", a)],
        sign=POSITIVE,
        underflows=(-1,),
        **_INCREASING_CONVEX,
    ),
    _define_opaque(
        "relu",
        lambda a: sympy.Max(a, 0),
        lambda a: [_call_function("step", a)],
        aliases=("ReLU",),
        implementation=lambda a: sympy.Max(a, 0),
        sign=NONNEGATIVE,
        kink="0",
        **_INCREASING_CONVEX,
    ),
    _define_opaque(
        "huber",
        _define_huber,
        lambda a, delta: [_call_function("clip", a, delta), _call_function("relu", abs(a) - delta)],
        parameters=("a", "delta"),
        aliases=("Huber",),
        implementation=_implement_huber,
        sign=NONNEGATIVE,  # where delta is nonnegative
        parity=1,
        curvature=CONVEX,
    ),
    _define_opaque(
        "clip",
        _define_clip,
        lambda a, delta: [
            _call_function("step", delta - abs(a)),
            _call_function("sign", a) * _call_function("step", abs(a) - delta),
        ],
        parameters=("a", "delta"),
        parity=-1,
        kink="at an end of its range",
        implementation=_define_clip,
    ),
    _define_opaque(
        "normpdf",
        _define_normal_density,
        lambda a: [-a * _call_function("normpdf", a)],
        sign=POSITIVE,
        parity=1,
        log_curvature=CONCAVE,
        implementation=_define_normal_density,
    ),
    _define_opaque(
        "normcdf",
        _define_normal_cdf,
        lambda a: [_call_function("normpdf", a)],
        aliases=("ndtr",),
        sign=POSITIVE,
        bounds=(0, 1),
        monotonicity=POSITIVE,
        log_curvature=CONCAVE,
        implementation=_define_normal_cdf,
    ),
    _define_opaque(
        "where",  # a where `condition` is positive, and b elsewhere
        lambda condition, a, b: sympy.Piecewise((a, condition > 0), (b, True)),
        lambda condition, a, b: [
            0,
            # Not step and 1 - step, whose terms could be regrouped and cancel inexactly.
            _call_function("where", condition, 1, 0),
            _call_function("where", condition, 0, 1),
        ],
        parameters=("condition", "a", "b"),
        kink="at the boundary of its condition",
        implementation=_implement_where,
    ),
]


@cache
def _define_abstract(name: str) -> Function:
    """Define a function declared as `g: function`, of which only its derivative's name is known."""
    return _define_opaque(name, None, lambda a: [_call_function(get_derivative_name(name), a)])


class _FunctionTable(dict[str, Function]):
    """Indexing also finds abstract functions, which are not members."""

    def __missing__(self, name: str) -> Function:
        if not is_abstract(name):
            raise KeyError(name)
        return _define_abstract(name)


FUNCTIONS = _FunctionTable({function.name: function for function in _TABLE})
