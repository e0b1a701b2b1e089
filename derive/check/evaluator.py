"""The value of any expression at one point, with derivatives by central differences.

A value is an array of decimals. Its axes are, from the right: columns, rows, one for each free
index, and one for each enclosing perturbation of the point. So a sum over indices, or all the
differences of a Hessian, cost one pass over the expression.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from decimal import Decimal
from typing import Any, Protocol

import numpy as np

from derive.check.arithmetic import (
    ZERO,
    Array,
    OutsideDomainError,
    make_filled_array,
    make_identity,
)
from derive.check.backend import Backend
from derive.check.operations import find_node_semantics
from derive.check.sizes import Sizes
from derive.expr import (
    Binder,
    DeriveError,
    Differential,
    Entry,
    Expr,
    Gradient,
    Hessian,
    HessianProduct,
    Index,
    IndexProduct,
    IndexSum,
    Jacobian,
    JacobianProduct,
    Partial,
    Symbol,
    memoize,
)


class UndefinedValueError(DeriveError):
    """`node` has no real, finite value at a point, although its operands have one."""

    def __init__(self, node: Expr, is_outside_domain: bool) -> None:
        super().__init__(node, is_outside_domain)
        self.node = node
        self.is_outside_domain = is_outside_domain  # False at a pole

    def __str__(self) -> str:
        return f"{self.node} is not {'real' if self.is_outside_domain else 'finite'} at this point"


class Sample(Protocol):
    sizes: Sizes
    variables: tuple[Symbol, ...]

    def get_entries(self, symbol: Symbol) -> Array: ...

    def get_direction(self, variable: Symbol) -> Array: ...


@memoize
def get_index_axes(node: Expr) -> tuple[Index, ...]:
    """The free indices, in the order of their axes."""
    return _sort_indices(node.free_indices)


def _sort_indices(indices: Iterable[Any]) -> tuple[Index, ...]:
    return tuple(sorted(indices, key=lambda index: (index.name, str(index.size))))


class Evaluator:
    """Cached values at a sample, at the current decimal precision."""

    def __init__(self, sample: Sample, step: Decimal, variables: tuple[Symbol, ...]) -> None:
        self.sample, self.sizes, self.step = sample, sample.sizes, step
        self.variables = variables  # those with a nonzero differential
        self.backend = Backend(self.sizes)
        self.perturbation_depth = 0
        self._values: dict[Expr, Array] = {}
        self._derived_evaluators: dict[Hashable, Evaluator] = {}

    def evaluate_node(self, node: Expr) -> Array:
        value = self._values.get(node)
        if value is None:
            try:
                value = self._values[node] = self._compute_value(node)
            except ArithmeticError as error:
                raise UndefinedValueError(node, isinstance(error, OutsideDomainError)) from None
        return value

    def evaluate_aligned(self, left: Expr, right: Expr) -> tuple[Array, Array]:
        """Return the values of `left` and `right` with matching index axes."""
        axes = _sort_indices(left.free_indices | right.free_indices)
        return self._evaluate_over_axes(axes, left), self._evaluate_over_axes(axes, right)

    def restrict_variables(self, variables: tuple[Symbol, ...]) -> "Evaluator":
        """Return an evaluator in which only `variables` have nonzero differentials."""
        key = ("only", variables)
        if key not in self._derived_evaluators:
            self._derived_evaluators[key] = _RestrictedEvaluator(self, variables)
        return self._derived_evaluators[key]

    def _compute_value(self, node: Expr) -> Array:
        if semantics := find_node_semantics(node):
            if node.free_indices:
                axes = get_index_axes(node)
                operands = [self._evaluate_over_axes(axes, arg) for arg in node.args]
                return semantics.evaluate(node, self.backend, *operands)
            return semantics.evaluate(node, self.backend, *map(self.evaluate_node, node.args))
        match node:
            case Symbol():
                return self.sample.get_entries(node)
            case Differential(arg):
                return self._evaluate_differential(arg)
            case Entry(base, indices):
                return self._select_entries(
                    self._evaluate_over_axes(get_index_axes(node), base), node, indices
                )
            case Binder():
                return self._evaluate_binder(node)
            case Partial():
                return self._evaluate_partial(node)
            case Gradient(arg, variable):
                return self._compute_derivatives(arg, variable)[..., 0, 0]
            case Hessian(arg, first, second):
                return self._compute_derivatives(Gradient(arg, first), second)[
                    ..., 0, :, 0
                ].swapaxes(-2, -1)
            case HessianProduct(arg, variable, directions):
                return self._differentiate_along(Gradient(arg, variable), directions)
            case JacobianProduct(arg, directions):
                return self._differentiate_along(arg, directions)
            case Jacobian(arg, variable):
                return self._evaluate_jacobian(arg, variable)
        raise DeriveError(f"{node} is a statement, and has no value")

    def _differentiate_along(self, arg: Expr, directions: tuple[Symbol, ...]) -> Array:
        pairs = zip(self.sample.variables, directions, strict=True)
        perturbations = {
            variable: self.sample.get_entries(direction)[None] for variable, direction in pairs
        }
        return self._compute_central_differences(arg, directions, lambda: perturbations)[0]

    def _evaluate_jacobian(self, arg: Expr, variable: Symbol) -> Array:
        derivatives = self._compute_derivatives(arg, variable)
        if arg.shape.is_matrix:
            return derivatives[..., 0, 0, :, :]
        if variable.shape.columns != 1:
            return derivatives[..., 0, 0]
        columns = derivatives[..., 0, 0, :] if arg.shape.rows == 1 else derivatives[..., 0, :, 0]
        return columns.swapaxes(-2, -1)

    def _evaluate_differential(self, arg: Expr) -> Array:
        def build_perturbations() -> dict[Symbol, Array]:
            return {
                variable: self.sample.get_direction(variable)[None] for variable in self.variables
            }

        return self._compute_central_differences(arg, "d", build_perturbations)[0]

    def _compute_central_differences(
        self, arg: Expr, key: Hashable, build_perturbations: Callable[[], Mapping[Symbol, Array]]
    ) -> Array:
        """Central differences along a stack of directions, which becomes the first axis."""
        if key not in self._derived_evaluators:
            values = {}
            for symbol, directions in build_perturbations().items():
                steps = np.concatenate([directions, -directions]) * self.step
                steps = steps.reshape(-1, *[1] * self.perturbation_depth, *steps.shape[1:])
                values[symbol] = self.evaluate_node(symbol) + steps
            self._derived_evaluators[key] = PerturbedEvaluator(self, values)
        perturbed = self._derived_evaluators[key]
        stacked_values = perturbed.evaluate_node(arg)
        if (
            stacked_values.ndim < perturbed.perturbation_depth + len(arg.free_indices) + 2
            or len(stacked_values) == 1
        ):
            return make_filled_array((1, *stacked_values.shape[-2 - len(arg.free_indices) :]), ZERO)
        half = len(stacked_values) // 2
        return (stacked_values[:half] - stacked_values[half:]) / (2 * self.step)

    def _compute_derivatives(self, arg: Expr, variable: Symbol) -> Array:
        """Return the derivative in each entry; the axes of `variable` precede those of `arg`."""
        rows, columns = self.sizes.resolve_shape(variable.shape)

        def build_perturbations() -> dict[Symbol, Array]:
            units = make_identity(rows * columns).reshape(-1, rows, columns)
            if variable.is_symmetric:
                units = (units + units.swapaxes(-2, -1)) / 2
            return {variable: self.sizes.remove_weight(units, *variable.shape)}

        derivatives = self._compute_central_differences(arg, variable, build_perturbations)
        derivatives = np.broadcast_to(derivatives, (rows * columns, *derivatives.shape[1:]))
        return np.moveaxis(
            derivatives.reshape(rows, columns, *derivatives.shape[1:]), (0, 1), (-4, -3)
        )

    def _evaluate_partial(self, node: Partial) -> Array:
        derivatives = self._compute_derivatives(node.arg, node.variable)
        derivatives = self._broadcast_axes(
            derivatives, get_index_axes(node.arg), get_index_axes(node), trailing=4
        )
        entries = self._select_entries(
            np.moveaxis(derivatives, (-2, -1), (0, 1)), node, node.indices
        )
        return np.moveaxis(entries[..., 0, 0], (0, 1), (-2, -1))

    def _evaluate_over_axes(self, axes: tuple[Index, ...], node: Expr) -> Array:
        """Return the value with an axis for each of `axes`, of length 1 if it is not free."""
        return self._broadcast_axes(self.evaluate_node(node), get_index_axes(node), axes)

    def _broadcast_axes(
        self,
        value: Array,
        value_axes: tuple[Index, ...],
        axes: tuple[Index, ...],
        trailing: int = 2,
    ) -> Array:
        if value_axes == axes:
            return value
        start = value.ndim - trailing - len(value_axes)
        lengths = dict(zip(value_axes, value.shape[start:], strict=False))
        middle = (lengths.get(index, 1) for index in axes)
        return value.reshape(*value.shape[:start], *middle, *value.shape[-trailing:])

    def _select_entries(self, value: Array, node: Expr, indices: tuple[Index, ...]) -> Array:
        """Select a row, as a column, by the first index, and its entry by the second."""
        axes = get_index_axes(node)
        for index in indices:
            shape = [1] * value.ndim
            shape[axes.index(index) - len(axes) - 2] = -1
            positions = np.arange(self.sizes[index.size]).reshape(shape)
            value = np.take_along_axis(value, positions, axis=-2).swapaxes(-2, -1)
        return value

    def _evaluate_binder(self, node: Binder) -> Array:
        index = node.index
        axes = _sort_indices({index, *node.free_indices})
        terms = self._evaluate_over_axes(axes, node.body)
        axis = axes.index(index) - len(axes) - 2
        if terms.shape[axis] == 1:
            terms = terms.repeat(self.sizes[index.size], axis)
        if isinstance(node, IndexSum):
            return self.sizes.apply_weight(terms.sum(axis), index.size)
        if isinstance(node, IndexProduct):
            return terms.prod(axis) ** self.sizes.compute_weight(index.size)
        return np.moveaxis(terms, axis, -3)[..., 0]


class PerturbedEvaluator(Evaluator):
    """Evaluates with a stack of values for some symbols, along a new first axis."""

    def __init__(self, origin: Evaluator, values: Mapping[Symbol, Array]) -> None:
        super().__init__(origin.sample, origin.step, origin.variables)
        self.perturbation_depth = origin.perturbation_depth + 1
        self._origin, self._perturbed_symbols = origin, frozenset(values)
        self._values.update(values.items())

    def _compute_value(self, node: Expr) -> Array:
        if self._perturbed_symbols.isdisjoint(node.symbols):
            return self._origin.evaluate_node(node)
        return super()._compute_value(node)


class _RestrictedEvaluator(Evaluator):
    def __init__(self, origin: Evaluator, variables: tuple[Symbol, ...]) -> None:
        super().__init__(origin.sample, origin.step, variables)
        self._origin = origin

    def _compute_value(self, node: Expr) -> Array:
        return (
            super()._compute_value(node)
            if node.has_differential
            else self._origin.evaluate_node(node)
        )
