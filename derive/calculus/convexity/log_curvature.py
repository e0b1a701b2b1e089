"""The composition rules of log-convex and log-concave functions."""

from functools import cache
from typing import Protocol

import sympy

from derive.expr import (
    ONE,
    Add,
    Apply,
    Div,
    Entry,
    Expr,
    Hadamard,
    IndexSum,
    Mul,
    Named,
    Neg,
    Power,
    Rows,
    Transpose,
)
from derive.expr.signs import (
    AFFINE,
    ANY,
    CONCAVE,
    CONVEX,
    NEGATIVE,
    NONNEGATIVE,
    POSITIVE,
    Sign,
    add_signs,
    multiply_signs,
)
from derive.ops import FUNCTIONS, Operation
from derive.ops.protocols import CurvatureAnalysis
from derive.ops.reductions import Accumulation
from derive.ops.special import Softmax


class _Analysis(CurvatureAnalysis, Protocol):
    def depends_on_variables(self, expr: Expr) -> bool: ...


def get_log_curvature(expr: Expr, analysis: _Analysis) -> Sign:
    """Return the curvature of log(expr).

    Unless it is ANY, each entry of `expr` is either positive or zero for all values of the
    variables, so the logarithm does not restrict them.
    """
    if not analysis.depends_on_variables(expr):
        return AFFINE if analysis.signs.get_entry_sign(expr) <= NONNEGATIVE else ANY

    def recurse(arg: Expr) -> Sign:
        return get_log_curvature(arg, analysis)

    match expr:
        case Named(_, arg) | Transpose(arg) | Entry(arg) | Rows(_, arg):
            return recurse(arg)
        case Apply("exp", (arg,)):
            return analysis.get_curvature(arg)
        case Apply(name, (arg,)):
            return _compose_function(name, analysis.get_curvature(arg))
        case Add((one, Neg(Apply(name, (arg,)))) | (Neg(Apply(name, (arg,))), one)) if (
            one is ONE and _is_symmetric_cdf(name)
        ):
            return _compose_function(name, analysis.get_curvature(Neg(arg)))
        case Softmax(arg):  # its logarithm is arg - logsumexp(arg)
            return CONCAVE if analysis.get_curvature(arg) == AFFINE else ANY
        case Div(numerator, denominator):
            return add_signs(recurse(numerator), multiply_signs(NEGATIVE, recurse(denominator)))
        case Power(base, exponent) if not analysis.depends_on_variables(exponent):
            if (curvature := recurse(base)) != ANY:
                return multiply_signs(analysis.signs.get_entry_sign(exponent), curvature)
        case Hadamard(args):
            return add_signs(*map(recurse, args))
        case Mul(args) if sum(not arg.is_scalar for arg in args) <= 1:
            return add_signs(*map(recurse, args))
        case Add() | Mul() | Accumulation() | IndexSum():
            # Sums preserve log-convexity, by Hölder's inequality.
            args = (expr.body,) if isinstance(expr, IndexSum) else expr.args
            is_increasing = (
                not isinstance(expr, Operation) or expr.get_monotonicity(analysis.signs) == POSITIVE
            )
            if is_increasing and all(recurse(arg) <= CONVEX for arg in args):
                return CONVEX
    return ANY


def _compose_function(name: str, inner_curvature: Sign) -> Sign:
    function = FUNCTIONS[name]
    if function.sign != POSITIVE:
        return ANY
    return add_signs(function.log_curvature, multiply_signs(function.monotonicity, inner_curvature))


@cache
def _is_symmetric_cdf(name: str) -> bool:
    """Whether 1 - f(a) = f(-a) for the function `name`."""
    function, a = FUNCTIONS[name], sympy.Dummy(real=True)
    if function.bounds != (0, 1):
        return False
    total = function.to_sympy(a) + function.to_sympy(-a)
    return bool(sympy.simplify(total.rewrite(sympy.erfc, sympy.erf)) == 1)
