"""Sign inference for entries and eigenvalues, extended with the normal form and SymPy."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import sympy

from derive.analysis.entrywise import is_entrywise, is_small, to_sympy_entry
from derive.analysis.factor_chains import Factors, split_gram, split_scale
from derive.expr import (
    ONE,
    Add,
    Apply,
    Div,
    Expr,
    Mul,
    Neg,
    Symbol,
    make_difference,
    make_product,
    make_size,
    memoize,
)
from derive.expr.signs import (
    ANY,
    NEGATIVE,
    NONNEGATIVE,
    NONPOSITIVE,
    NONZERO,
    NULL,
    POSITIVE,
    Sign,
    accumulate_sign,
    multiply_signs,
)
from derive.expr.structured import Band
from derive.ops import FUNCTIONS, Operation
from derive.ops.reductions import Sum
from derive.ops.signs import StructuralSigns
from derive.simplify import are_equivalent, expand_products, is_symmetric, normalize_expression

_HYPERBOLIC = [sympy.cosh, sympy.sinh]


class Signs(StructuralSigns):
    """Adds the inferences that need the normal form or SymPy."""

    def assume_facts(self, positive: Iterable[Expr] = (), definite: Iterable[Expr] = ()) -> "Signs":
        return Signs(self.positive.union(positive), self.definite.union(definite))

    def is_symmetric(self, matrix: Expr) -> bool:
        return is_symmetric(matrix)

    def _simplify_exponent(self, exponent: Expr) -> Expr:
        return normalize_expression(exponent)

    def _get_mixed_sum_sign(self, expr: Expr) -> Sign:
        """Factor one entry of `expr`, for each assignment to the two-valued symbols."""
        if not is_small(expr):
            return ANY
        if (summand := _merge_into_summand(expr)) is not None:
            return accumulate_sign(self.get_entry_sign(summand))
        placeholders: dict[Expr, Any] = {}
        values: dict[Any, tuple[int, int]] = {}

        def get_placeholder(node: Expr) -> Any:
            if node not in placeholders:
                placeholders[node] = None if node is expr else self.make_placeholder(node, values)
            return placeholders[node]

        entry = to_sympy_entry(expr, get_placeholder)
        if len(values) > 2 or len(entry.free_symbols) > 6:
            return ANY
        cases = (dict(zip(values, case, strict=True)) for case in product(*values.values()))
        return frozenset().union(*(infer_sympy_sign(entry.subs(case)) for case in cases))

    def make_placeholder(self, node: Expr, values: dict[Any, tuple[int, int]]) -> Any:
        """Return a SymPy expression with the range of `node`, or None to convert its operands."""
        match node:
            case Apply(function) if bounds := FUNCTIONS[function].bounds:
                return _make_bounded_placeholder(*bounds)
            case Symbol() if "probability" in node.facts:
                return _make_bounded_placeholder(0, 1)
            case Symbol() if node.facts & {"binary", "sign"}:
                dummy = sympy.Dummy(real=True)
                values[dummy] = (0 if "binary" in node.facts else -1, 1)
                return dummy
            case Apply(function) if not _is_exponential_or_root(function):
                pass
            case _ if is_entrywise(node) and node not in self.positive:
                return None
        return make_signed_dummy(self.get_entry_sign(node))

    @memoize
    def get_eigenvalue_sign(self, matrix: Expr) -> Sign:
        sign = super().get_eigenvalue_sign(matrix)
        match matrix:
            case _ if sign != ANY or matrix.is_scalar:
                pass
            case Add() if _is_projection(matrix):
                return NONNEGATIVE
            case Mul() | Neg() | Div():
                scale, chain = split_scale(matrix)
                if chain != (matrix,):
                    return multiply_signs(self.get_entry_sign(scale), self.get_chain_sign(chain))
        return sign

    def get_chain_sign(self, chain: Factors) -> Sign:
        """Return the eigenvalue sign of `chain`: that of W, and possibly 0, if it is AᵀWA."""
        outer, core = split_gram(chain)
        if len(core) > 1:
            return ANY
        sign = self.get_eigenvalue_sign(core[0]) if core else POSITIVE
        if sign == NONZERO:
            return ANY
        return sign if self.is_injective(outer) else sign | NULL

    def is_injective(self, chain: Factors) -> bool:
        """Return whether the product of `chain` has full column rank for all data."""
        return all(map(self._is_injective, chain))

    def _is_injective(self, factor: Expr) -> bool:
        match factor:
            case Operation() if factor.needs_full_rank and not factor.is_scalar:
                return True
            case Band(None, 0) if factor.shape == factor.shape.transposed:
                return True  # triangular, with a unit diagonal
        if factor.shape.is_column:
            return 0 not in self.get_entry_sign(factor)
        return factor.shape == factor.shape.transposed and 0 not in self.get_eigenvalue_sign(factor)


def is_definite(matrix: Expr) -> bool:
    """Return whether the declarations imply that `matrix` is positive definite."""
    return Signs().get_eigenvalue_sign(matrix) == POSITIVE


@memoize
def _is_exponential_or_root(function_name: str) -> bool:
    """Return whether SymPy can factor the function as powers, after rewriting it."""
    function = FUNCTIONS[function_name]
    if len(function.parameters) > 1:
        return False
    value = function.sympy_function(sympy.Dummy()).rewrite(_HYPERBOLIC, sympy.exp)
    return all(isinstance(call, sympy.exp) for call in value.atoms(sympy.Function))


def _make_bounded_placeholder(lower: int, upper: int) -> Any:
    """Return a SymPy expression whose range is the open interval (`lower`, `upper`)."""
    odds = sympy.Dummy(positive=True)
    return (upper * odds + lower) / (odds + 1)


def _merge_into_summand(expr: Expr) -> Expr | None:
    """Return a such that `expr` is sum(a), if `expr` is a sum of entries and their count."""
    match expr:
        case Add((count, Neg(Sum(array))) | (Neg(Sum(array)), count)) if array.shape.is_column:
            if are_equivalent(count, make_size(array.shape.rows)):
                return make_difference(ONE, array)
    return None


def _is_projection(matrix: Expr) -> bool:
    if len(matrix.args) > 3 or not is_symmetric(matrix):
        return False
    return are_equivalent(expand_products(make_product([matrix, matrix])), expand_products(matrix))


def make_signed_dummy(sign: Sign) -> Any:
    """Return a SymPy symbol whose assumptions correspond to `sign`."""
    names = {
        POSITIVE: "positive",
        NEGATIVE: "negative",
        NONNEGATIVE: "nonnegative",
        NONPOSITIVE: "nonpositive",
        NONZERO: "nonzero",
    }
    return sympy.Dummy(**{names.get(sign, "real"): True})


def infer_sympy_sign(scalar: Any) -> Sign:
    sign = _get_assumed_sign(scalar)
    if len(sign) > 1 and sympy.count_ops(scalar) <= 80:
        rewritten = scalar.rewrite(_HYPERBOLIC, sympy.exp)
        sign &= _get_assumed_sign(sympy.factor(sympy.together(rewritten)))
    return sign


def _get_assumed_sign(scalar: Any) -> Sign:
    ruled_out = {-1: scalar.is_nonnegative, 0: scalar.is_nonzero, 1: scalar.is_nonpositive}
    return frozenset(sign for sign, impossible in ruled_out.items() if not impossible)
