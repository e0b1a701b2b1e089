"""An equation in one scalar, or in each entry of one array, as a SymPy scalar."""

from itertools import product as choices
from typing import Any

import sympy

from derive.analysis.entrywise import apply_entrywise, is_entrywise, is_small, to_sympy_entry
from derive.analysis.signs import Signs, make_signed_dummy
from derive.calculus.elimination.means import simplify_estimate
from derive.calculus.elimination.stage import UnsolvedError
from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    IndexSum,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Symbol,
    Transpose,
    make_ones,
    make_sum,
)
from derive.expr.signs import NULL
from derive.interop import from_sympy
from derive.ops import Operation
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.simplify import estimate_cost, normalize_expression
from derive.simplify.term import HALF

Parts = list[tuple[Any, Expr]]  # a sum of (function of the unknown) × (constant)

_MAX_PARTS = 32
_MAX_CONSTANTS = 10


def _merge_inner_product(expr: Expr) -> Expr:
    """Rewrite aᵀaᵖ as the sum of aᵖ⁺¹."""
    match expr:
        case Mul((Transpose(left), Power(base) as right)) if left is base and expr.is_scalar:
            return normalize_expression(Sum(Hadamard(left, right)))
    return expr


class Separator:
    """Translates to SymPy and back, with one symbol for each constant."""

    def __init__(self, unknown: Symbol, signs: Signs) -> None:
        self.unknown, self.signs = unknown, signs
        self.names: dict[Any, Expr] = {}
        self._symbols: dict[Expr, Any] = {}
        self.x = self._get_symbol(unknown)

    def to_scalar(self, expr: Expr) -> Any:
        """Convert one entry of `expr` to SymPy."""
        if not is_small(expr):
            raise UnsolvedError("it is not linear in ", self.unknown, ", and too long to factor")
        return to_sympy_entry(expr, self._make_placeholder)

    def from_scalar(self, scalar: Any) -> Expr:
        # SymPy splits the roots and exponentials of what it knows to be positive.
        plain = {symbol: sympy.Dummy() for symbol in self.names}
        merged = sympy.powsimp(scalar.xreplace(plain), force=True)
        names = self.names | {plain[symbol]: node for symbol, node in self.names.items()}
        forms = (from_sympy(each, entrywise=True, names=names) for each in (scalar, merged))
        return min(map(simplify_estimate, forms), key=estimate_cost)

    def _get_symbol(self, node: Expr) -> Any:
        if node not in self._symbols:
            if len(self._symbols) > _MAX_CONSTANTS:
                raise UnsolvedError(
                    "it is not linear in ", self.unknown, ", and too long to factor"
                )
            # A constant that happens to be zero is left to the conditions on the root.
            sign = self.signs.get_entry_sign(node)
            self._symbols[node] = make_signed_dummy(sign if node is self.unknown else sign - NULL)
            self.names[self._symbols[node]] = node
        return self._symbols[node]

    def _make_placeholder(self, node: Expr) -> Any:
        if node is self.unknown:
            return self.x
        if self.unknown not in node.symbols:
            arithmetic = is_entrywise(node) and isinstance(node, Mul | Hadamard | Div | Neg)
            is_square = isinstance(node, Power) and node.exponent is TWO
            mixed_sum = isinstance(node, Add) and len(self.signs.get_entry_sign(node) - NULL) > 1
            return None if arithmetic or is_square or mixed_sum else self._get_symbol(node)
        if is_entrywise(node):
            return None
        if not self.unknown.is_scalar:
            raise UnsolvedError(
                "it is not linear in ", self.unknown, ", and it couples its entries"
            )
        if array := get_squared_norm_operand(Power(node, TWO)):
            return sympy.sqrt(self._make_placeholder(Sum(Power(array, TWO))))
        return sympy.Add(
            *(
                f * self.to_scalar(_merge_inner_product(normalize_expression(c)))
                for f, c in self._translate_operation(node)
            )
        )

    def _split_parts(self, node: Expr) -> Parts:
        if self.unknown not in node.symbols:
            return [(sympy.S.One, node)]
        if node.is_scalar and not node.free_indices:
            return [(self.to_scalar(node), ONE)]
        parts = self._translate_operation(node)
        if len(parts) > _MAX_PARTS:
            raise self._make_inseparable_error(node)
        return parts

    def _translate_operation(self, node: Expr) -> Parts:
        match node:
            case Named(_, body):
                return self._split_parts(body)
            case Add(args):
                return [
                    (f, c if c.shape == node.shape else Mul(c, make_ones(node.shape)))
                    for arg in args
                    for f, c in self._split_parts(arg)
                ]
            case Neg() | Transpose() | Operation(is_linear=True):
                return [(f, node.with_args(c)) for f, c in self._split_parts(node.args[0])]
            case IndexSum(index, body):
                return [(f, IndexSum(index, c)) for f, c in self._split_parts(body)]
            case Mul(args) | Hadamard(args) if len(args) <= 6:
                return [
                    (sympy.Mul(*(f for f, _ in choice)), node.with_args(*(c for _, c in choice)))
                    for choice in choices(*map(self._split_parts, args))
                ]
            case Div(numerator, denominator) if (
                len(divisor_parts := self._split_parts(denominator)) == 1
            ):
                return [
                    (f / divisor_parts[0][0], Div(c, divisor_parts[0][1]))
                    for f, c in self._split_parts(numerator)
                ]
            case Power(base, Number(power) as exponent) if power.denominator == 1:
                if len(parts := self._split_parts(base)) == 1:
                    return [(parts[0][0] ** int(power), Power(parts[0][1], exponent))]
                if 1 < power <= 4:
                    return self._translate_operation(Hadamard(*[base] * int(power)))
            case Power(base, exponent) if (
                exponent.is_scalar and self.unknown not in exponent.symbols
            ):
                match self._split_parts(base):
                    case [(factor, constant)] if factor.is_positive:
                        power = factor ** self.to_scalar(exponent)
                        return [(power, Power(constant, exponent))]
            case Apply("sqrt", (base,)):
                return self._translate_operation(Power(base, HALF))
            case Apply("exp", (Add(args),)):
                shift = [arg for arg in args if self.unknown in arg.symbols]
                if all(arg.is_scalar and not arg.free_indices for arg in shift):
                    rest = Apply("exp", make_sum(arg for arg in args if arg not in shift))
                    return [(apply_entrywise(node, [self.to_scalar(make_sum(shift))]), rest)]
        raise self._make_inseparable_error(node)

    def _make_inseparable_error(self, node: Expr) -> UnsolvedError:
        return UnsolvedError(self.unknown, " cannot be taken out of ", node)
