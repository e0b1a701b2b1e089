"""The derivatives of one objective, computed lazily and cached."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from derive.calculus.backprop.backward import derive_backpropagation
from derive.calculus.backprop.forward import ForwardPass
from derive.calculus.backprop.graph import is_deep_formula, list_definitions
from derive.calculus.formula_context import FormulaContext
from derive.calculus.gradient import derive_gradient
from derive.calculus.hessian import (
    compute_gradient_differentials,
    derive_hessian,
    derive_hessian_product,
)
from derive.derivation import Chain
from derive.documents import Derivation
from derive.expr import Expr


class Context(FormulaContext):
    @cached_property
    def is_deep(self) -> bool:
        """Whether derivatives are taken one definition at a time, with named results."""
        return is_deep_formula(self.objective.formula, self.variables)

    @cached_property
    def backpropagation(self) -> Derivation:
        return derive_backpropagation(self)

    @cached_property
    def gradient(self) -> Derivation:
        if self.is_deep:
            return replace(self.backpropagation, title="Gradient")
        return derive_gradient(self)

    @property
    def gradients(self) -> tuple[Expr, ...]:
        return self._map_variables(self.gradient.result)

    @cached_property
    def second_order(self) -> tuple[Chain, ...]:
        return compute_gradient_differentials(self, self.gradients)

    @cached_property
    def _forward_pass(self) -> ForwardPass:
        return ForwardPass(self, self.gradients)

    @cached_property
    def has_hessian_matrix(self) -> bool:
        arrays: list[Expr] = [*self.variables]
        if self.is_deep and not all(variable.is_scalar for variable in self.variables):
            arrays += list_definitions([self.formula], self.variables)  # each needs a Jacobian
        return all(array.shape.columns == 1 for array in arrays)

    @cached_property
    def hessian(self) -> Derivation:
        """The matrix; with a matrix variable, its product with a direction."""
        if not self.has_hessian_matrix:
            return self.hessian_product
        if self.is_deep:
            return self._forward_pass.derive_hessian()
        return derive_hessian(self, self.gradients, self.second_order)

    @property
    def hessian_blocks(self) -> tuple[tuple[Expr, ...], ...] | None:
        if not self.has_hessian_matrix:
            return None
        return tuple(map(self._map_variables, self._map_variables(self.hessian.result)))

    @cached_property
    def hessian_product(self) -> Derivation:
        if self.is_deep:
            return self._forward_pass.derive_hessian_product()
        return derive_hessian_product(self, self.gradients, self.second_order)

    @property
    def hessian_products(self) -> tuple[Expr, ...]:
        return self._map_variables(self.hessian_product.result)

    def _map_variables(self, result: Any) -> tuple[Any, ...]:
        return result if len(self.variables) > 1 else (result,)
