"""A generated module and its data, as one function of one flat vector, to be minimised."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from numeric import inputs
from numeric.inputs import EPS, Array
from numeric.optimize.constraints import BOUND_OFFSET, Constraints

# Up to these many unknowns, a dense Hessian is used: from `hessian`, or built from `hvp`.
_MAX_MODULE_HESSIAN_SIZE, _MAX_HVP_HESSIAN_SIZE = 1500, 64
_MAX_NAMED_ENTRIES = 5


class Point(NamedTuple):
    x: Array
    loss: float  # infinite outside the domain
    gradient: Array  # zero where a bound is active
    full_gradient: Array

    @property
    def free(self) -> Array:
        """The mask of entries with no active bound."""
        return np.equal(self.gradient, self.full_gradient)


def compute_lazy(value: Any) -> Any:
    """Lazy results are computed together, so that they share one pass over the data."""
    dask = sys.modules.get("dask")
    return value if dask is None else dask.compute(value)[0]


def _is_labelled(value: Any) -> bool:
    return hasattr(value, "iloc")


def _validate_datum(name: str, value: Any) -> Any:
    """Validate in-memory data. Sparse, lazy and device arrays are passed on unchanged."""
    in_memory = isinstance(value, np.ndarray | np.generic | list | tuple | int | float | complex)
    in_memory = in_memory or (_is_labelled(value) and not hasattr(value, "dask"))
    return inputs.to_finite_array(name, value) if in_memory else value


def _copy_labels(source: Any, array: Any) -> Any:
    is_converted = _is_labelled(source) and array is not source
    return type(source)(array, *source.axes) if is_converted else array


def _get_domain_errors() -> tuple[type[Exception], ...]:
    """The exceptions that a module raises outside its domain, as at a singular matrix."""
    torch = sys.modules.get("torch")
    return (np.linalg.LinAlgError, ArithmeticError, *([torch.linalg.LinAlgError] if torch else []))


class Objective:
    def __init__(self, module: Any, start: Any, data: dict[str, Any]) -> None:
        self.module, self.names = module, tuple(module.VARIABLES)
        self.sign = -1.0 if module.SENSE == "maximize" else 1.0
        self.properties = frozenset(getattr(module, "PROPERTIES", ()))
        if set(data) != set(module.DATA):
            raise ValueError(
                f"the loss takes the data ({', '.join(module.DATA)}), "
                f"but was given ({', '.join(data)})"
            )
        self.data = [_validate_datum(name, data[name]) for name in module.DATA]
        starts = self._split_start(start)
        parts = [inputs.to_finite_array(name, part) for name, part in starts.items()]
        self.shapes = [part.shape for part in parts]
        self.ends = np.cumsum([part.size for part in parts]).tolist()
        x = np.concatenate([part.ravel() for part in parts])
        self.indices = dict(zip(self.names, self.split_point(np.arange(len(x))), strict=True))
        self.facts = module.CONSTRAINTS if hasattr(module, "CONSTRAINTS") else self._infer_facts(x)
        self.constraints = Constraints(self.facts, self.indices)
        x = self.constraints.make_feasible(x)
        self.start = self.evaluate_at(x)
        if self.start.loss == np.inf and (x == self.constraints.lower).any():
            self.start = self.evaluate_at(np.where(x == self.constraints.lower, 1.0, x))
        if self.start.loss == np.inf:
            self._evaluate_point(x)  # the module's own error, if it has one, names the cause
            raise ValueError("start is outside the domain: the loss or its gradient is not finite")
        originals = [*starts.values(), *(data[name] for name in module.DATA)]
        if sum(map(_is_labelled, originals)) > 1:
            # The module compares the labels, so the iteration can use plain arrays.
            arrays = [*self.split_point(self.start.x), *self.data]
            module.loss_and_gradient(*map(_copy_labels, originals, arrays))

    def _split_start(self, start: Any) -> dict[str, Any]:
        if len(self.names) == 1:
            return {"start": start}
        if not isinstance(start, tuple | list) or len(start) != len(self.names):
            raise ValueError(f"start must be a tuple of values for ({', '.join(self.names)})")
        return {f"start[{i}]": part for i, part in enumerate(start)}

    def _infer_facts(self, x: Array) -> dict[str, tuple[str, ...]]:
        """Without CONSTRAINTS, a symmetric variable is one whose hvp rejects a skew direction."""
        self._call_module(x)  # lets the module report mismatched shapes
        facts: dict[str, tuple[str, ...]] = {}
        for name, index in self.indices.items():
            if index.ndim == 2 and index.shape[0] == index.shape[1] > 1:
                direction = self.unpack_variables(1.0 * (np.arange(len(x)) == index[0, 1]))
                try:
                    self.module.hvp(*self.split_point(x), direction, *self.data)
                except ValueError:
                    facts[name] = ("symmetric",)
        return facts

    def split_point(self, x: Array) -> list[Any]:
        """The value of each variable."""
        spans = zip([0, *self.ends], self.ends, self.shapes, strict=False)
        return [x[begin:end].reshape(shape)[()] for begin, end, shape in spans]

    def unpack_variables(self, x: Array) -> Any:
        parts = self.split_point(x)
        return tuple(parts) if len(parts) > 1 else parts[0]

    def format_entries(self, flat_indices: Iterable[Any]) -> str:
        """Names such as "w[2], sigma" for entries of the flat vector."""
        selected = list(flat_indices)
        labels = [
            inputs.format_entry(name, position)
            for flat_index in selected[:_MAX_NAMED_ENTRIES]
            for name, index in self.indices.items()
            for position in np.argwhere(index == flat_index)
        ]
        omitted_count = len(selected) - len(labels)
        return ", ".join(labels) + (f" and {omitted_count} more" if omitted_count else "")

    def flatten_gradient(self, value: Any) -> Array:
        parts = value if len(self.names) > 1 else [value]
        flat = np.concatenate([np.asarray(part, dtype=float).ravel() for part in parts])
        return self.sign * self.constraints.symmetrize_point(flat)

    def _offset_from_bounds(self, x: Array) -> Array:
        """Derivatives at a bound are one-sided: that of abs(x) at x = 0 is 1 if x ≥ 0."""
        if not self.constraints.has_bounds:
            return x
        return np.where(x == self.constraints.lower, BOUND_OFFSET, x)

    def _call_module(self, x: Array) -> Any:
        return compute_lazy(self.module.loss_and_gradient(*self.split_point(x), *self.data))

    def _evaluate_point(self, x: Array) -> Point:
        offset_x = self._offset_from_bounds(x)
        loss, gradients = self._call_module(offset_x)
        gradient = self.flatten_gradient(gradients)
        if not self.constraints.has_bounds:
            return Point(x, self.sign * float(loss), gradient, gradient)
        is_offset = offset_x != x
        gradient[is_offset & (np.abs(gradient) < BOUND_OFFSET**0.75)] = 0.0  # the offset's own term
        is_released = is_offset & (gradient < 0)
        if is_released.any():
            # An infinite derivative into the feasible set, as of x log x, excludes the bound.
            bound_gradient = self.flatten_gradient(
                self._call_module(np.where(is_released, x, offset_x))[1]
            )
            loss = loss if np.isfinite(bound_gradient).all() else np.nan
        if (np.abs(gradient[is_offset]) * BOUND_OFFSET > EPS * abs(float(loss))).any():
            loss = self._call_module(x)[0]  # the offset changes the loss, as in sqrt x or log x
        projected = np.where(self.constraints.find_active(x, gradient), 0.0, gradient)
        return Point(x, self.sign * float(loss), projected, gradient)

    def evaluate_at(self, x: Array) -> Point:
        """The point nearest to x within the bounds."""
        x = self.constraints.project_point(x)
        outside = Point(x, np.inf, x, x)
        if not (np.isfinite(x).all() and self.constraints.is_definite(x)):
            return outside
        try:
            point = self._evaluate_point(x)
        except _get_domain_errors():
            return outside
        return point if np.isfinite(point.loss) and np.isfinite(point.gradient).all() else outside

    def limit_step(self, point: Point, step: Array) -> Array:
        if not self.constraints.has_bounds:
            return step
        return np.clip(step, *self.constraints.get_step_limits(point.x))

    def hvp(self, x: Array, direction: Array) -> Array:
        if not hasattr(self.module, "hvp"):
            return self._call_hessian(x) @ direction
        tangent = self.unpack_variables(self.constraints.symmetrize_point(direction))
        parts = self.split_point(self._offset_from_bounds(x))
        return self.flatten_gradient(compute_lazy(self.module.hvp(*parts, tangent, *self.data)))

    @property
    def has_hessian(self) -> bool:
        return hasattr(self.module, "hessian") and self.ends[-1] <= _MAX_MODULE_HESSIAN_SIZE

    @property
    def hessian_is_implicit(self) -> bool:
        return not self.has_hessian and self.ends[-1] > _MAX_HVP_HESSIAN_SIZE

    def hessian(self, x: Array) -> Array | None:
        """The dense Hessian, or None where it is too large to form."""
        if self.hessian_is_implicit:
            return None
        if self.has_hessian:
            return self._call_hessian(x)
        identity = np.eye(len(x))
        hessian = np.array([self.hvp(x, unit) for unit in identity])
        # Skew directions are infeasible. Curvature there keeps them out of the null space.
        skew_projector = identity - self.constraints.symmetrize_point(identity)
        return hessian + skew_projector * np.abs(hessian.diagonal())

    def _call_hessian(self, x: Array) -> Array:
        given = self.module.hessian(*self.split_point(self._offset_from_bounds(x)), *self.data)
        given = compute_lazy(given)
        dense = given.toarray() if inputs.is_sparse(given) else np.asarray(given, float)
        return self.sign * dense.reshape(len(x), len(x))
