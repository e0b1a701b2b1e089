"""Entrywise expressions as SymPy rational functions of their other subexpressions."""

from collections.abc import Mapping
from typing import Any

import sympy

from derive.expr import (
    ONE,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Mul,
    Neg,
    Number,
    Ones,
    Power,
    make_difference,
    make_symbol,
)
from derive.interop import from_sympy
from derive.ops.linalg import Diag
from derive.simplify import estimate_cost, normalize_expression

_SYMMETRIC_CDFS = ("sigmoid", "normcdf")  # F(−z) = 1 − F(z)
_MAX_FACTORED_COST = 200


def convert_to_rational(expr: Expr, atoms: dict[Expr, Any]) -> Any:
    """Return one entry of `expr`. Each operand that is not rational is added to `atoms`."""
    match expr:
        case Number(value):
            return sympy.Rational(value.numerator, value.denominator)
        case Ones():
            return sympy.S.One
        case Neg(operand):
            return -convert_to_rational(operand, atoms)
        case Add(terms):
            return sympy.Add(*(convert_to_rational(each, atoms) for each in terms))
        case Div(numerator, denominator):
            return convert_to_rational(numerator, atoms) / convert_to_rational(denominator, atoms)
        case Hadamard(factors) | Mul(factors) if (
            isinstance(expr, Hadamard) or sum(not each.is_scalar for each in factors) <= 1
        ):
            return sympy.Mul(*(convert_to_rational(each, atoms) for each in factors))
        case Power(base, Number(value)) if value.denominator == 1:
            return convert_to_rational(base, atoms) ** int(value)
        case Apply(name, (Neg(operand),)) if name in _SYMMETRIC_CDFS:
            return convert_to_rational(make_difference(ONE, Apply(name, operand)), atoms)
    return atoms.setdefault(expr, sympy.Symbol(f"c{len(atoms)}"))


def convert_from_rational(formula: Any, atoms: Mapping[Expr, Any]) -> Expr:
    """Apply the scalar `formula` to each entry of the arrays that its symbols denote."""
    names = {symbol: make_symbol(symbol.name) for symbol in atoms.values()}
    return substitute_entrywise(
        from_sympy(formula, names=names), {names[symbol]: atom for atom, symbol in atoms.items()}
    )


def substitute_entrywise(formula: Expr, values: Mapping[Expr, Expr]) -> Expr:
    def substitute_node(node: Expr) -> Expr | None:
        if isinstance(node, Mul):
            return Hadamard(*(arg.transform(substitute_node) for arg in node.args))
        return values.get(node)

    return formula.transform(substitute_node)


def cancel_fractions(expr: Expr) -> Expr:
    """Factor a scalar, or each diagonal in a matrix, as one fraction where that is shorter."""

    def factor_entries(node: Expr) -> Expr:
        if estimate_cost(node) > _MAX_FACTORED_COST:
            return node
        atoms: dict[Expr, Any] = {}
        formula = sympy.factor(convert_to_rational(node, atoms))
        factors, sign = [], 1
        for base, exponent in (each.as_base_exp() for each in sympy.Mul.make_args(formula)):
            if base.is_Add and base.as_coeff_Add()[0] < 0 and formula.as_coeff_Mul()[0] * sign < 0:
                base, sign = -base, sign * (-1) ** exponent  # p(1 − p) in place of −p(p − 1)
            factors.append(Power(convert_from_rational(base, atoms), Number(int(exponent))))
        factored = normalize_expression(Hadamard(Number(int(sign)), *factors))
        return min(factored, node, key=estimate_cost) if factored.shape == node.shape else node

    if expr.is_scalar:
        return factor_entries(expr)
    return expr.transform(lambda n: Diag(factor_entries(n.arg)) if isinstance(n, Diag) else None)
