"""Densities from sympy.stats, decomposed by `expand_log` and regrouped as they are printed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import sympy

from derive.distributions import Distribution
from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Div,
    Expr,
    Mul,
    Number,
    Power,
    make_product,
    make_sum,
    make_symbol,
)
from derive.interop import from_sympy
from derive.simplify import get_terms, negate_expression, normalize_expression


@dataclass(frozen=True)
class Density:
    """A product of powers, times the exponential of a sum."""

    powers: tuple[tuple[Expr, Expr], ...]
    exponent: tuple[Expr, ...]

    @property
    def expr(self) -> Expr:
        numerator, denominator, trailing = [], [], []
        for base, weight in self.powers:
            if any(term.coefficient > 0 for term in get_terms(weight)):
                numerator.append(_make_power(base, weight))
            elif isinstance(base, Add) and not isinstance(normalize_expression(weight), Number):
                trailing.append(Power(base, weight))
            else:
                denominator.append(_make_power(base, negate_expression(weight)))
        if denominator:
            numerator = [Div(make_product(numerator), make_product(denominator))]
        exponential = [Apply("exp", make_sum(self.exponent))] if self.exponent else []
        return make_product([*numerator, *exponential, *trailing])

    def has_base(self, name: str) -> bool:
        """Whether the placeholder `name` occurs in a base, and so in a logarithm of the loss."""
        return any(make_symbol(name) in base.symbols for base, _ in self.powers)

    def substitute_parameters(self, parts: Mapping[str, Expr]) -> "Density":
        values = {make_symbol(name): part for name, part in parts.items()}
        return Density(
            tuple((base.replace(values), weight.replace(values)) for base, weight in self.powers),
            tuple(term.replace(values) for term in self.exponent),
        )


def _make_power(base: Expr, exponent: Expr) -> Expr:
    if exponent is ONE:
        return base
    return (
        Apply("sqrt", base)
        if normalize_expression(Mul(exponent, TWO)) is ONE
        else Power(base, exponent)
    )


@cache
def get_density(distribution: Distribution) -> Density:
    """Return the density of one draw, in symbols named after its placeholders."""
    from sympy import stats  # slow to import, and only a model needs it

    density = distribution.build_density(stats, *distribution.placeholders)
    logarithm = sympy.expand_log(sympy.log(density), force=True)
    weights: dict[Any, Any] = defaultdict(int)
    exponent = []
    for term in sympy.Add.make_args(sympy.expand_mul(logarithm, deep=False)):
        weight, rest = term.as_independent(sympy.log, as_Add=False)
        if rest == 1:
            exponent.append(term)
        for part in sympy.Add.make_args(rest) if rest != 1 else ():
            number, log = part.as_coeff_Mul()
            weights[log.args[0]] += number * weight
    bases: dict[Any, Any] = defaultdict(lambda: 1)
    for base, weight in sorted(weights.items(), key=lambda pair: sympy.count_ops(pair)):
        if isinstance(base, sympy.gamma):
            exponent.append(weight * sympy.loggamma(sympy.factor_terms(base.args[0])))
        else:
            bases[sympy.factor_terms(weight)] *= base
    powers = tuple(
        (_convert_from_sympy(base), _convert_from_sympy(weight)) for weight, base in bases.items()
    )
    exponent.sort(key=lambda term: term.could_extract_minus_sign())
    return Density(powers, tuple(map(_convert_from_sympy, exponent)))


def _convert_from_sympy(formula: Any) -> Expr:
    formula = sympy.S(formula)
    return from_sympy(
        formula, names={each: make_symbol(each.name) for each in formula.free_symbols}
    )
