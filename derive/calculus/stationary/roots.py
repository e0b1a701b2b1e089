"""Nonlinear equations in one scalar, or entry by entry.

If a derivative has one zero on an interval and changes from negative to positive there, that zero
is the minimum on the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm
from typing import Any

import sympy

from derive.analysis.signs import Signs, infer_sympy_sign
from derive.calculus.elimination.stage import (
    EquationStep,
    NoOptimumError,
    Stage,
    UnsolvedError,
    WrongSignError,
    make_equation,
)
from derive.calculus.stationary.separation import Separator
from derive.derivation import Phrase, join_with_and
from derive.expr import Expr, Mul, Symbol, make_ones
from derive.expr.signs import NEGATIVE, NONPOSITIVE, POSITIVE

_MAX_OPERATIONS = 120
_MAX_DEGREE = 12


@dataclass(frozen=True)
class _Root:
    value: Any
    factor: Any  # the factor of the derivative that vanishes there
    crossing_sign: Any  # the derivative's sign to the right; 0 if its sign does not change


def solve_entrywise(side: Expr, unknown: Symbol, signs: Signs, margins: Sequence[Expr]) -> Stage:
    """Solve side = 0 where each of `margins` is positive."""
    separator = Separator(unknown, signs)
    x, derivative = separator.x, separator.to_scalar(side)
    bounds = [separator.to_scalar(margin) for margin in margins]
    roots = [
        root
        for root in _find_roots(derivative, x, bounds, unknown)
        if _may_be_inside(root.value, x, bounds)
    ]

    def to_expression(scalar: Any) -> Expr:
        expr = separator.from_scalar(scalar)
        return expr if expr.shape == unknown.shape else Mul(expr, make_ones(unknown.shape))

    if not roots:
        raise NoOptimumError("it has no root inside the domain, so no best value is reached there")
    if len(roots) > 1:
        values = join_with_and([to_expression(root.value) for root in roots])
        raise WrongSignError("it has several roots, ", values, ", and which is best is not settled")
    (root,) = roots
    value, crossing_sign = to_expression(root.value), infer_sympy_sign(root.crossing_sign) - {0}
    if crossing_sign != POSITIVE:
        kind = (
            "is not the optimum"
            if crossing_sign <= NEGATIVE
            else "is the optimum only for some data"
        )
        failure = NoOptimumError if crossing_sign <= NEGATIVE else WrongSignError
        raise failure("its only root, ", make_equation(unknown, value), f", {kind}")
    lines = [EquationStep("solve", make_equation(unknown, value), "the only root in the domain")]
    varying, constant = root.factor.as_independent(x, as_Add=True)[::-1]
    if (
        varying != x
        and (cleared := make_equation(to_expression(varying), to_expression(-constant))).left
        is not unknown
    ):
        lines.insert(0, EquationStep("factor", cleared, "drop the factors that are never zero"))
    each = "" if unknown.is_scalar else "each entry of "
    argument = Phrase(f"the derivative in {each}", unknown, " {rises} through its only zero")
    return Stage(unknown, value, lines, [], argument, is_root=True)


def _may_be_inside(root: Any, x: Any, bounds: list[Any]) -> bool:
    if root.is_real is False:
        return False
    return not any(infer_sympy_sign(bound.subs(x, root)) <= NONPOSITIVE for bound in bounds)


def _find_roots(derivative: Any, x: Any, bounds: list[Any], unknown: Symbol) -> list[_Root]:
    unsupported = UnsolvedError(
        "it is not linear in ", unknown, ", nor an equation that SymPy solves exactly"
    )
    if sympy.count_ops(derivative) > _MAX_OPERATIONS:
        raise unsupported
    derivative = _eliminate_logarithms(
        derivative.rewrite([sympy.sinh, sympy.cosh, sympy.tanh], sympy.exp), x
    )
    t, of_t, in_x, derivative = _rationalise_equation(derivative, x)
    numerator, denominator = sympy.together(derivative).as_numer_denom()
    if not numerator.has(t) or _bound_degree(numerator, t) > _MAX_DEGREE:
        raise unsupported if numerator.has(t) else NoOptimumError("it has no root")
    powers = sympy.factor(numerator).as_powers_dict()
    found = []
    for factor, count in powers.items():
        if factor.has(t) and 0 in infer_sympy_sign(factor):
            rest = sympy.Mul(*(f**n for f, n in powers.items() if f != factor)) / denominator
            rest = _drop_positive_factors(rest, [bound.subs(x, of_t) for bound in bounds])
            for root, direction in _find_polynomial_roots(factor, t, unsupported):
                crossing_sign = rest if len(infer_sympy_sign(rest)) == 1 else rest.subs(t, root)
                crossing_sign *= direction * sympy.diff(of_t, t) * (count % 2)
                found.append(_Root(of_t.subs(t, root), factor.subs(t, in_x), crossing_sign))
    return found


def _drop_positive_factors(expr: Any, bounds: list[Any]) -> Any:
    """Drop the factors of `expr` that are positive wherever `bounds` are."""
    factors = []
    for factor, count in sympy.factor(expr).as_powers_dict().items():
        ratios = (sympy.cancel(factor / bound) for bound in bounds)
        factors.append(next((r for r in ratios if r.is_number), factor) ** count)
    return sympy.Mul(*factors)


def _bound_degree(expr: Any, t: Any) -> int:
    """Return an upper bound on the degree in `t`, without expanding `expr`."""
    if not expr.has(t) or not expr.args:
        return int(expr == t)
    if expr.is_Pow and expr.exp.is_Integer:
        return abs(int(expr.exp)) * _bound_degree(expr.base, t)
    degrees = [_bound_degree(arg, t) for arg in expr.args]
    return sum(degrees) if expr.is_Mul else max(degrees)


def _eliminate_logarithms(derivative: Any, x: Any) -> Any:
    """a·log(R) + c has the sign of a·(R − exp(−c/a))."""
    logarithms = sorted((each for each in derivative.atoms(sympy.log) if each.has(x)), key=str)
    if not logarithms:
        return derivative
    placeholders = {each: sympy.Dummy() for each in logarithms}
    linear = derivative.xreplace(placeholders)
    weights = [sympy.diff(linear, each) for each in placeholders.values()]
    ratios = [sympy.cancel(weight / weights[0]) for weight in weights] if weights[0] else []
    rest = linear.xreplace(dict.fromkeys(placeholders.values(), sympy.S.Zero))
    if rest.has(x) or weights[0].has(x, *placeholders.values()):
        return derivative
    if not ratios or not all(ratio.is_Integer and abs(ratio) < 5 for ratio in ratios):
        return derivative
    inside = sympy.Mul(*(log.args[0] ** n for log, n in zip(logarithms, ratios, strict=True)))
    return weights[0] * (inside - sympy.exp(-rest / weights[0]))


def _rationalise_equation(derivative: Any, x: Any) -> tuple[Any, Any, Any, Any]:
    """Return t, x(t), t(x) and `derivative` in t, free of exponentials and roots if possible."""
    t = sympy.Dummy(positive=True)
    exponentials = sorted((each for each in derivative.atoms(sympy.exp) if each.has(x)), key=str)
    rates = [sympy.diff(each.args[0], x) for each in exponentials]
    is_only_in_exponents = not derivative.xreplace(dict.fromkeys(exponentials, t)).has(x)
    if rates and is_only_in_exponents and not any(rate.has(x) for rate in rates):
        ratios = [sympy.cancel(rate / rates[0]) for rate in rates]
        if all(ratio.is_Rational for ratio in ratios):
            unit = rates[0] / lcm(*(ratio.q for ratio in ratios))
            unit = -unit if unit.could_extract_minus_sign() else unit
            powers = {
                each: t ** sympy.cancel(rate / unit) * each.subs(x, 0)
                for each, rate in zip(exponentials, rates, strict=True)
            }
            of_t = sympy.log(t) / unit
            return t, of_t, sympy.exp(unit * x), derivative.xreplace(powers)
    if substitution := _substitute_symbolic_power(derivative, x, t):
        return substitution
    roots = [each.exp for each in derivative.atoms(sympy.Pow) if each.base == x]
    order = lcm(*(root.q for root in roots if root.is_Rational))
    if order > 1:
        return t, t**order, sympy.root(x, order), derivative.subs(x, t**order)
    return x, x, x, derivative


def _substitute_symbolic_power(derivative: Any, x: Any, t: Any) -> tuple[Any, Any, Any, Any] | None:
    """Substitute t = x^a for a positive symbol a, if x then occurs only as a positive factor."""
    powers = {
        each: each.exp.as_coeff_Add() for each in derivative.atoms(sympy.Pow) if each.base == x
    }
    exponents = {abs(rest) for _, rest in powers.values() if rest != 0}
    if len(exponents) != 1 or not x.is_positive:
        return None
    (exponent,) = exponents
    if not exponent.is_positive:
        return None
    values = {each: x**shift * t ** (rest / exponent) for each, (shift, rest) in powers.items()}
    constant, varying = sympy.factor(derivative.xreplace(values)).as_independent(x, as_Add=False)
    return (t, t ** (1 / exponent), x**exponent, constant) if varying.is_positive else None


def _find_polynomial_roots(
    factor: Any, t: Any, unsupported: UnsolvedError
) -> list[tuple[Any, Any]]:
    """Return the real roots in `t`, each with the sign of the derivative of `factor` there."""
    if not factor.is_polynomial(t):
        raise unsupported
    polynomial = sympy.Poly(factor, t)
    degree, (lead, *middle, last) = polynomial.degree(), polynomial.all_coeffs()
    if not any(middle):
        power = sympy.factor(-last / lead)
        lead = -last if t.is_positive and len(infer_sympy_sign(lead)) > 1 else lead
        roots = [(sympy.root(power, degree), lead)]
        if degree % 2 == 0:
            roots.append((-roots[0][0], -lead))
        elif degree > 1 and not (t.is_positive or power.is_positive):
            roots = [(sympy.sign(power) * sympy.root(abs(power), degree), lead)]
    elif degree == 2:
        discriminant_root = sympy.sqrt(middle[0] ** 2 - 4 * lead * last)
        sides = [1, -1]
        if t.is_positive and (lead * last).is_negative and len(infer_sympy_sign(lead)) == 1:
            sides = [*infer_sympy_sign(lead)]  # the roots have opposite signs
        roots = [
            ((side * discriminant_root - middle[0]) / (2 * lead), sympy.Integer(side))
            for side in sides
        ]
    else:
        raise unsupported
    return [
        each for each in roots if not (t.is_positive and infer_sympy_sign(each[0]) <= NONPOSITIVE)
    ]
