"""Convexity by the composition rules, which are also valid at kinks.

A curvature is the set of signs that the second derivative of any entry can take along a line.
"""

from collections.abc import Collection
from fractions import Fraction

from derive.analysis.factor_chains import Factors, split_gram
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.calculus.convexity.log_curvature import get_log_curvature
from derive.calculus.convexity.piecewise import classify_piecewise
from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Binder,
    Div,
    Entry,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Symbol,
    Transpose,
    make_product,
)
from derive.expr.signs import (
    AFFINE,
    ANY,
    CONCAVE,
    CONVEX,
    NEGATIVE,
    NONNEGATIVE,
    NULL,
    POSITIVE,
    Sign,
    add_signs,
    multiply_signs,
)
from derive.ops import FUNCTIONS, Operation
from derive.ops.linalg import Trace, get_inverse_operand
from derive.ops.reductions import (
    Accumulation,
    get_squared_norm_operand,
)
from derive.ops.signs import get_parameters
from derive.simplify import Term, get_entrywise_powers, to_term
from derive.simplify.normal_form import get_addends


class Composition:
    """Curvatures on a domain that is known to be convex."""

    def __init__(self, variables: Collection[Expr], signs: Signs) -> None:
        self.variables, self.signs = frozenset(variables), signs
        self._cache: dict[Expr, Sign] = {}

    def get_curvature(self, expr: Expr) -> Sign:
        if expr not in self._cache:
            curvature = self._compute_curvature(expr) if self.depends_on_variables(expr) else AFFINE
            if curvature == ANY:
                curvature = classify_piecewise(expr, self.variables, self.signs)
            self._cache[expr] = curvature
        return self._cache[expr]

    def depends_on_variables(self, expr: Expr) -> bool:
        return expr.depends_on(self.variables)

    def _compute_curvature(self, expr: Expr) -> Sign:
        match expr:
            case Symbol():
                return AFFINE
            case Add(args):
                return add_signs(*map(self.get_curvature, args))
            case Neg(arg):
                return multiply_signs(NEGATIVE, self.get_curvature(arg))
            case Trace(arg) if self.get_curvature(arg) == ANY:
                term = to_term(arg)
                if self.depends_on_variables(term.scale):
                    return ANY
                return multiply_signs(
                    self.signs.get_entry_sign(term.scale), self._classify_trace_form(term.chain)
                )
            case Operation():
                return expr.get_curvature(self)
            case Named() | Transpose() | Entry():
                return self.get_curvature(expr.args[0])
            case Binder(_, body) if expr.is_linear:
                return self.get_curvature(body)
            case Mul() | Hadamard() | Div():
                return self._classify_product(expr)
            case Power(base, exponent):
                return self._classify_power(base, exponent)
            case Apply():
                return self._classify_function(expr)
        return ANY

    def _compose_curvature(self, outer: Sign, monotonicity: Sign, inner: Expr) -> Sign:
        """Return the curvature of f(u), whose second derivative is f″u′² + f′u″."""
        return add_signs(outer, multiply_signs(monotonicity, self.get_curvature(inner)))

    def _classify_function(self, call: Apply) -> Sign:
        function = FUNCTIONS[call.function]
        operand = function.get_operand(call.args)
        if any(
            self.depends_on_variables(each) or not self.signs.get_entry_sign(each) <= NONNEGATIVE
            for each in get_parameters(call)
        ):
            return ANY
        match call:
            case Apply("sqrt") if self._is_sum_of_squares(operand):
                return CONVEX
            case Apply("log") if (curvature := get_log_curvature(operand, self)) != ANY:
                return curvature
        monotonicity, sign = function.monotonicity, self.signs.get_entry_sign(operand)
        if function.parity == 1 and function.curvature == CONVEX:
            monotonicity = sign
        elif function.domain and monotonicity == ANY and sign != POSITIVE:
            return ANY  # like log Γ, it may have other branches beyond a pole
        return self._compose_curvature(function.curvature, monotonicity, operand)

    def _classify_power(self, base: Expr, exponent: Expr) -> Sign:
        sign = self.signs.get_entry_sign(base)
        if not self.depends_on_variables(base):
            return self._compose_curvature(CONVEX, ANY, exponent) if sign == POSITIVE else ANY
        if not isinstance(exponent, Number):
            return ANY
        power = exponent.value
        if power == 1:
            return self.get_curvature(base)
        if power > 0 and power % 2 == 0:
            return self._compose_curvature(CONVEX, sign, base)
        if 2 * power >= 1 and self._is_sum_of_squares(base):
            return CONVEX
        if self._is_power_of_p_norm(base, power):
            return CONVEX
        if power.denominator == 1 and not sign <= NONNEGATIVE:
            return ANY
        if power < 0:
            return self._compose_curvature(CONVEX, NEGATIVE, base) if sign == POSITIVE else ANY
        return self._compose_curvature(CONVEX if power > 1 else CONCAVE, POSITIVE, base)

    def _is_power_of_p_norm(self, base: Expr, power: Fraction) -> bool:
        """Whether base^power is ‖a‖ₚ^q for p, q >= 1, with a affine or nonnegative and convex."""
        match base:
            case Accumulation(Power(array, Number(order))) if order >= 1 and order * power >= 1:
                sign, curvature = self.signs.get_entry_sign(array), self.get_curvature(array)
                is_even = order % 2 == 0 and curvature == AFFINE
                return is_even or (sign <= NONNEGATIVE and curvature <= CONVEX)
        return False

    def _classify_product(self, expr: Expr) -> Sign:
        if isinstance(expr, Div):
            factors = [
                *_get_factors(expr.numerator),
                *(_make_reciprocal(f) for f in _get_factors(expr.denominator)),
            ]
        else:
            factors = list(expr.args)
        varying = [factor for factor in factors if self.depends_on_variables(factor)]
        weight = multiply_signs(
            *(self.signs.get_entry_sign(f) for f in factors if not self.depends_on_variables(f))
        )
        if len(varying) == 1:
            return multiply_signs(weight, self.get_curvature(varying[0]))
        if isinstance(expr, Mul) and expr.is_scalar and not any(f.is_scalar for f in varying):
            scale = multiply_signs(*(self.signs.get_entry_sign(f) for f in factors if f.is_scalar))
            return multiply_signs(
                scale, self._classify_quadratic_form(tuple(f for f in factors if not f.is_scalar))
            )
        match varying:
            case [square, Power(base, Number(-1))] if base.is_scalar:
                is_valid_denominator = (
                    self.get_curvature(base) <= CONCAVE
                    and self.signs.get_entry_sign(base) == POSITIVE
                )
                if is_valid_denominator and self._is_sum_of_squares(square):
                    return multiply_signs(weight, CONVEX)
        return ANY

    def _classify_quadratic_form(self, chain: Factors) -> Sign:
        """Return the curvature of rᵀWr for affine r, with W constant or an affine inverse."""
        outer, core = split_gram(chain)
        if not is_affine(make_product(outer), self.variables):
            return ANY
        matrix = get_inverse_operand(make_product(core))
        if matrix and self.depends_on_variables(matrix):
            return CONVEX if self._is_definite(matrix) else ANY
        return (
            ANY
            if self.depends_on_variables(make_product(core))
            else self.signs.get_chain_sign(core) | NULL
        )

    def _classify_trace_form(self, chain: Factors) -> Sign:
        rotations = (chain[index:] + chain[:index] for index in range(len(chain)))
        return next(
            (sign for sign in map(self._classify_quadratic_form, rotations) if sign != ANY), ANY
        )

    def _is_definite(self, matrix: Expr) -> bool:
        return (
            is_affine(matrix, self.variables)
            and self.signs.get_eigenvalue_sign(matrix) <= NONNEGATIVE
        )

    def _is_sum_of_squares(self, expr: Expr) -> bool:
        """Return whether each entry of `expr` is the squared norm of an affine expression."""
        return all(map(self._is_square, get_addends(expr)))

    def _is_square(self, term: Term) -> bool:
        if len(term.chain) > 1:
            return (
                not self.depends_on_variables(term.expr)
                and self.signs.get_entry_sign(term.expr) <= NONNEGATIVE
            )
        powers = [*term.scalars, *(get_entrywise_powers(term.chain[0]) if term.chain else ())]
        varying = [power for power in powers if self.depends_on_variables(Power(*power))]
        weights = (self.signs.get_entry_sign(Power(*p)) for p in powers if p not in varying)
        if term.coefficient < 0 or not multiply_signs(*weights) <= NONNEGATIVE:
            return False
        match varying:
            case []:
                return True
            case [(base, exponent)] if exponent is TWO:
                return is_affine(get_squared_norm_operand(Power(base, TWO)) or base, self.variables)
            case [(Accumulation(arg) | Named(_, arg) | (Add() as arg), exponent)]:
                return exponent is ONE and self._is_sum_of_squares(arg)
            case [(Mul(chain), exponent)] if exponent is ONE:
                outer, core = split_gram(chain)
                constant = not self.depends_on_variables(make_product(core))
                return bool(outer) and constant and self._classify_quadratic_form(chain) <= CONVEX
        return False


def _get_factors(expr: Expr) -> Factors:
    scaling = isinstance(expr, Mul) and sum(not f.is_scalar for f in expr.args) <= 1
    return expr.args if scaling or isinstance(expr, Hadamard) else (expr,)


def _make_reciprocal(expr: Expr) -> Expr:
    if isinstance(expr, Power) and isinstance(expr.exponent, Number):
        return Power(expr.base, Number(-expr.exponent.value))
    return Power(expr, Number(-1))
