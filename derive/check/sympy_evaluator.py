"""Expressions as explicit SymPy matrices."""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy import Matrix

from derive.check.arithmetic import Array
from derive.check.backend import Backend
from derive.check.operations import find_node_semantics
from derive.check.sizes import Sizes
from derive.check.spectral import NUMERIC_SEMANTICS
from derive.expr import (
    Binder,
    Dimension,
    Entry,
    Expr,
    Gradient,
    Hessian,
    Index,
    IndexProduct,
    IndexSum,
    Partial,
    Symbol,
)
from derive.expr.structured import StructuredMatrix
from derive.ops import FUNCTIONS

IndexValues = Mapping[Any, int]

_MAX_TREE_SIZE = 6000  # nodes in a matrix, which bounds SymPy's running time
_MAX_INVERSE_SIZE = 4
_MAX_NUMBER = 100


class ComplexityLimitError(Exception):
    """The expression exceeds the size limits, or has no SymPy form."""


def _apply_bounded(function: Any, *args: Any) -> Any:
    """Call `function`, unless SymPy would compute a huge number such as 2^(10^9) or (10^9)!."""
    if function in (sympy.Pow, sympy.exp, sympy.loggamma, sympy.polygamma):
        for term in sympy.Add.make_args(args[-1]):
            number, rest = term.as_coeff_Mul()
            is_small = number.is_Rational and max(abs(number.p), number.q) <= _MAX_NUMBER
            # exp(r*log(a)) becomes a power.
            if not is_small and (function is not sympy.exp or rest.has(sympy.log)):
                raise ComplexityLimitError
    return function(*args)


def substitute_bounded(entry: Any, values: dict[Any, Any]) -> Any:
    """Like `xreplace`, in bounded time. `values` gains every subexpression, as a cache."""
    if entry not in values:
        args = [substitute_bounded(arg, values) for arg in entry.args]
        values[entry] = _apply_bounded(entry.func, *args) if args else entry
    return values[entry]


class SympyEvaluator:
    """Evaluates in terms of the symbols' `entries`; `sympy.diff` computes the derivatives."""

    def __init__(self, sizes: Sizes, entries: Mapping[Symbol, Matrix]) -> None:
        self.sizes, self.entries = sizes, entries
        self._backend = _SympyBackend(sizes)
        self._matrices: dict[tuple[Any, ...], Matrix] = {}
        self._tree_sizes: dict[Any, int] = {}

    def evaluate_matrix(self, node: Expr, index_values: IndexValues) -> Matrix:
        key = (node, *(index_values[index] for index in node.free_indices))
        if key not in self._matrices:
            matrix = self._matrices[key] = self._compute_matrix(node, index_values)
            if sum(map(self._measure_tree, matrix)) > _MAX_TREE_SIZE:
                raise ComplexityLimitError
        return self._matrices[key]

    def _measure_tree(self, entry: Any) -> int:
        if entry not in self._tree_sizes:
            if entry.is_Derivative:  # SymPy left it unevaluated
                raise ComplexityLimitError
            passes = 3 if entry.is_Function else 1  # a function rereads its arguments
            self._tree_sizes[entry] = 1 + passes * sum(map(self._measure_tree, entry.args))
        return self._tree_sizes[entry]

    def _compute_matrix(self, node: Expr, index_values: IndexValues) -> Matrix:
        match node:
            case Symbol():
                return self.entries[node]
            case Entry(base, indices):
                row = self.evaluate_matrix(base, index_values)[index_values[indices[0]], :].T
                return row[index_values[indices[1]], :] if len(indices) > 1 else row
            case Binder(index, body):
                return self._evaluate_binder(node, index, body, index_values)
            case Gradient(arg, variable):
                return self._compute_gradient(self.evaluate_matrix(arg, index_values)[0], variable)
            case Partial(arg, variable, indices):
                entry = (*(index_values[index] for index in indices), 0, 0)[:2]
                return self.evaluate_matrix(arg, index_values).applyfunc(
                    lambda a: self._compute_gradient(a, variable)[entry]
                )
            case Hessian(arg, first, second):
                derivatives = self.evaluate_matrix(Gradient(arg, first), index_values)
                return Matrix(
                    [self._compute_gradient(derivative, second).T for derivative in derivatives]
                )
        semantics = find_node_semantics(node)
        if semantics is None or type(node) in NUMERIC_SEMANTICS:
            raise ComplexityLimitError
        matrices = [self.evaluate_matrix(arg, index_values) for arg in node.args]
        if isinstance(node, StructuredMatrix) and not all(a.is_Number for m in matrices for a in m):
            raise ComplexityLimitError  # a comparison of symbols has no truth value
        operands = (np.array(matrix.tolist(), object) for matrix in matrices)
        return Matrix(semantics.evaluate(node, self._backend, *operands).tolist())

    def _evaluate_binder(
        self, node: Binder, index: Index, body: Expr, index_values: IndexValues
    ) -> Matrix:
        parts = [
            self.evaluate_matrix(body, {**index_values, index: k})
            for k in range(self.sizes[index.size])
        ]
        if isinstance(node, IndexSum | IndexProduct):
            combine = sympy.Add if isinstance(node, IndexSum) else sympy.Mul
            return Matrix(*parts[0].shape, [combine(*each) for each in zip(*parts, strict=True)])
        return Matrix([part.T for part in parts])

    def _compute_gradient(self, scalar: Any, variable: Symbol) -> Matrix:
        entries = self.entries[variable]
        if self._measure_tree(scalar) * len(entries) > _MAX_TREE_SIZE:
            raise ComplexityLimitError
        derivatives = entries.applyfunc(scalar.diff)
        if variable.is_symmetric:  # an off-diagonal symbol occurs in two entries
            return (derivatives + sympy.diag(*derivatives.diagonal())) / 2
        return derivatives


def _compute_determinant(a: Matrix) -> Any:
    if a.rows > _MAX_INVERSE_SIZE:
        raise ComplexityLimitError
    if a.rows <= 1:
        return sympy.Mul(*a)
    return sympy.Add(*(a[0, j] * _compute_cofactor(a, 0, j) for j in range(a.rows)))


def _compute_cofactor(a: Matrix, i: int, j: int) -> Any:
    return (-1) ** (i + j) * _compute_determinant(a.minor_submatrix(i, j))


class _SympyBackend(Backend):
    """Works on 2-D arrays of SymPy expressions."""

    compute_power = staticmethod(np.frompyfunc(partial(_apply_bounded, sympy.Pow), 2, 1))

    @staticmethod
    def compute_pi() -> Any:
        return sympy.pi

    @staticmethod
    def compute_determinant(matrices: Array) -> Array:
        return np.array([[_compute_determinant(Matrix(matrices))]], object)

    @staticmethod
    def compute_inverse(matrices: Array) -> Array:
        """Use cofactors, since SymPy's own methods simplify each step, in unbounded time."""
        a = Matrix(matrices)
        determinant, indices = _compute_determinant(a), range(a.rows)
        rows = [[_compute_cofactor(a, j, i) / determinant for j in indices] for i in indices]
        return np.array(rows, object)

    def convert_number(self, value: Fraction | int) -> Any:
        return sympy.Rational(value)

    def apply_function(self, name: str, *operands: Array) -> Array:
        # Built on placeholders first, so that every nested call is bounded.
        placeholders = [sympy.Dummy(real=True) for _ in operands]
        call = FUNCTIONS[name].to_sympy(*placeholders)

        def substitute_entries(*entries: Any) -> Any:
            return substitute_bounded(call, dict(zip(placeholders, entries, strict=True)))

        return np.frompyfunc(substitute_entries, len(operands), 1)(*operands)

    def choose_shift(self, exponents: Array, axis: int) -> Array:
        return self.make_constant(0)

    def compute_matrix_power(self, base: Array, exponent: int, size: Dimension) -> Array:
        if exponent > _MAX_INVERSE_SIZE:
            raise ComplexityLimitError
        return super().compute_matrix_power(base, exponent, size)
