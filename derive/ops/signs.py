"""Sign inference from the structure of an expression, without rewriting it.

Simplification uses this engine directly. `derive.analysis.signs` extends it with the inferences
that need the normal form or SymPy. A sign is valid wherever the expression is defined.
"""

from dataclasses import dataclass

import sympy

from derive.expr import (
    Add,
    Apply,
    Binder,
    Div,
    Entry,
    Expr,
    Hadamard,
    Identity,
    IndexProduct,
    IndexSum,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Pi,
    Power,
    Size,
    Symbol,
    Transpose,
    is_zero,
    memoize,
)
from derive.expr.signs import (
    ANY,
    NEGATIVE,
    NONNEGATIVE,
    NONZERO,
    NULL,
    POSITIVE,
    Sign,
    accumulate_sign,
    add_signs,
    multiply_signs,
)
from derive.expr.structured import IndexVector, StructuredMatrix
from derive.ops.elementwise import FUNCTIONS
from derive.ops.operation import Operation
from derive.ops.protocols import Chain

_FACT_SIGNS = {
    "positive": POSITIVE,
    "nonnegative": NONNEGATIVE,
    "binary": NONNEGATIVE,
    "count": NONNEGATIVE,
    "sign": NONZERO,
}


@dataclass(frozen=True)
class StructuralSigns:
    """Infers signs from the declarations and from the assumptions `positive` and `definite`."""

    positive: frozenset[Expr] = frozenset()
    definite: frozenset[Expr] = frozenset()

    @memoize
    def get_entry_sign(self, expr: Expr) -> Sign:
        match expr:
            case _ if expr in self.positive:
                return POSITIVE
            case _ if is_zero(expr):
                return NULL
            case Number(value):
                return POSITIVE if value > 0 else NEGATIVE
            case Pi() | Size() | Ones():
                return POSITIVE
            case Identity() | StructuredMatrix():
                return NONNEGATIVE
            case IndexVector(_, int(start)) if start >= 0:
                return POSITIVE if start else NONNEGATIVE
            case Symbol():
                return ANY.intersection(*(_FACT_SIGNS.get(fact, ANY) for fact in expr.facts))
            case Neg(arg):
                return multiply_signs(NEGATIVE, self.get_entry_sign(arg))
            case Add(terms):
                sign = add_signs(*map(self.get_entry_sign, terms))
                return self._get_mixed_sum_sign(expr) if sign == ANY else sign
            case Mul(factors) if sum(not factor.is_scalar for factor in factors) > 1:
                return self._get_matrix_product_sign(expr)
            case Mul(factors) | Hadamard(factors):
                powers = [
                    _raise_sign(self.get_entry_sign(factor), Number(factors.count(factor)))
                    for factor in set(factors)
                ]
                return multiply_signs(*powers)
            case Div(numerator, denominator):
                divisor_sign = self.get_entry_sign(denominator) - NULL or ANY
                return multiply_signs(self.get_entry_sign(numerator), divisor_sign)
            case Power(base, exponent):
                return _raise_sign(self.get_entry_sign(base), self._simplify_exponent(exponent))
            case Apply("where", (_, first, second)):
                return self.get_entry_sign(first) | self.get_entry_sign(second)
            case Apply():
                return self._get_function_sign(expr)
            case Operation():
                return expr.get_entry_sign(self)
            case Named() | Transpose() | Entry():
                return self.get_entry_sign(expr.args[0])
            case IndexProduct(_, body):
                sign = self.get_entry_sign(body)
                return sign | multiply_signs(sign, sign)  # the factor count may be odd or even
            case Binder(_, body):
                return accumulate_sign(self.get_entry_sign(body))
        return ANY

    def _get_function_sign(self, call: Apply) -> Sign:
        function = FUNCTIONS[call.function]
        parameters = get_parameters(call)
        if not all(self.get_entry_sign(each) <= NONNEGATIVE for each in parameters):
            return ANY
        if function.preserves_sign:
            return self.get_entry_sign(function.get_operand(call.args))
        if function.sign == NONNEGATIVE and not parameters:
            sign = self.get_entry_sign(call.args[0])
            if function.is_zero_only_at_zero and 0 not in sign:
                return POSITIVE
            if sign == POSITIVE and _preserves_positivity(call.function):
                return POSITIVE
        return function.sign

    def _get_matrix_product_sign(self, product: Expr) -> Sign:
        sign = accumulate_sign(multiply_signs(*map(self.get_entry_sign, product.args)))
        if not product.is_scalar:
            return sign
        scales = (self.get_entry_sign(factor) for factor in product.args if factor.is_scalar)
        chain = tuple(factor for factor in product.args if not factor.is_scalar)
        return sign & multiply_signs(*scales, self.get_chain_sign(chain))

    @memoize
    def get_eigenvalue_sign(self, matrix: Expr) -> Sign:
        """Return ANY unless `matrix` is known to be symmetric. POSITIVE is positive definite."""
        match matrix:
            case _ if matrix.is_scalar:
                return self.get_entry_sign(matrix)
            case _ if matrix in self.definite:
                return POSITIVE
            case Symbol():
                return POSITIVE if "positive definite" in matrix.facts else ANY
            case Identity():
                return POSITIVE
            case Operation():
                return matrix.get_eigenvalue_sign(self)
            case Named(_, arg) | Transpose(arg):
                return self.get_eigenvalue_sign(arg)
            case IndexSum(_, body):
                return accumulate_sign(self.get_eigenvalue_sign(body))
            case Add(terms):
                # A scalar that is added to every entry is a matrix of rank one.
                signs = [
                    self.get_eigenvalue_sign(term) | (NULL if term.is_scalar else set())
                    for term in terms
                ]
                return add_signs(*signs)
        return NULL if is_zero(matrix) else ANY

    # `derive.analysis.signs.Signs` overrides the following methods with stronger inferences.

    def get_chain_sign(self, chain: Chain) -> Sign:
        """Return the sign of the eigenvalues of the square product of `chain`."""
        match chain:
            case (Transpose(left), right) if left is right:
                return NONNEGATIVE
        return ANY

    def is_symmetric(self, matrix: Expr) -> bool:
        return isinstance(matrix, Symbol) and matrix.is_symmetric

    def _get_mixed_sum_sign(self, expr: Expr) -> Sign:
        return ANY

    def _simplify_exponent(self, exponent: Expr) -> Expr:
        return exponent


DECLARED_SIGNS = StructuralSigns()


def _raise_sign(base: Sign, exponent: Expr) -> Sign:
    if not isinstance(exponent, Number):
        return base | POSITIVE if base <= NONNEGATIVE else ANY
    value = exponent.value
    if value.denominator != 1:
        base = base & NONNEGATIVE  # elsewhere the power is not real
    elif value % 2 == 0:
        base = frozenset(map(abs, base))
    return POSITIVE if value == 0 else (base - NULL if value < 0 else base) or NONNEGATIVE


@memoize
def _preserves_positivity(function_name: str) -> bool:
    return bool(FUNCTIONS[function_name].to_sympy(sympy.Dummy(positive=True)).is_positive)


def get_parameters(call: Apply) -> list[Expr]:
    """Return the arguments besides the operand. A `Function` assumes that they are nonnegative."""
    names = FUNCTIONS[call.function].parameters
    return [arg for name, arg in zip(names, call.args, strict=True) if name != "a"]
