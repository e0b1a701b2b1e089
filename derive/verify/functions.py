"""Calls a generated module's functions, and compares what they return with reference values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from keyword import iskeyword
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from derive.check.float_sampler import Values, draw_random_direction, perturb_values
from derive.expr import Symbol
from derive.verify.reference import ReferenceEvaluator
from numeric.testing import CheckFailed
from numeric.testing.verdicts import format_assignments

__tracebackhide__ = True

RTOL = 1e-10


class Sample:
    """Values for every symbol, two directions for the variables, and the reference values there."""

    def __init__(
        self, reference: ReferenceEvaluator, values: Values, rng: np.random.Generator
    ) -> None:
        self.reference, self.values = reference, values
        self.first, self.second = (
            {
                v: draw_random_direction(v, np.shape(values[v]), rng)
                for v in reference.objective.variables
            }
            for _ in range(2)
        )

    @cached_property
    def loss(self) -> float:
        return self.reference.evaluate_loss(self.values)

    @cached_property
    def derivative(self) -> float:
        return self.reference.evaluate_derivative(self.values, self.first)

    @cached_property
    def second_derivative(self) -> float:
        return self.reference.evaluate_second_derivative(self.values, self.first, self.second)


class Measurement(NamedTuple):
    """A result reduced to one number, and the magnitude of the terms that were summed for it."""

    value: float
    magnitude: float


@dataclass(frozen=True)
class Quantity:
    """A result of a generated function, and the attribute of `Sample` that it should equal."""

    function: str
    attribute: str
    description: str
    measure: Callable[["Caller", Sample, Values], Measurement]


@dataclass(frozen=True)
class Caller:
    module: ModuleType
    reference: ReferenceEvaluator

    def call_function(self, name: str, values: Values, direction: Values | None = None) -> Any:
        """Call the function `name`, and check that it does not mutate its arguments."""
        objective = self.reference.objective
        point = [] if name == "solve" else [values[v] for v in objective.variables]
        originals = [*point, *(direction or {}).values(), *(values[s] for s in objective.data)]
        arguments = [copy_value(value) for value in originals]
        grouped = arguments
        if direction and len(direction) > 1:
            count = len(point)
            grouped = [*arguments[:count], tuple(arguments[count : 2 * count])]
            grouped += arguments[2 * count :]
        try:
            result = getattr(self.module, name)(*grouped)
        except Exception as error:
            failure = make_failure(f"{name} raised {type(error).__name__}: {error}", values)
            raise failure.with_traceback(error.__traceback__) from error
        if not all(map(np.array_equal, originals, arguments)):
            raise make_failure(f"{name} changed one of its arguments.", values)
        return result

    def split_result(self, name: str, result: Any, values: Values) -> list[np.ndarray]:
        """Split `result` into arrays, and check that each has the shape of its variable."""
        variables = self.reference.objective.variables
        parts = [result] if len(variables) == 1 else result
        if not isinstance(parts, tuple | list) or len(parts) != len(variables):
            raise make_failure(f"{name} should return {len(variables)} arrays in a tuple.", values)
        arrays = [
            require_shape(name, part, np.shape(values[v]), values)
            for v, part in zip(variables, parts, strict=True)
        ]
        for variable, array in zip(variables, arrays, strict=True):
            # A symmetric direction cannot detect a skew-symmetric error.
            if (
                variable.is_symmetric
                and np.abs(array - array.T).max() > 1e-8 * abs(array).max() + 1e-13
            ):
                raise make_failure(f"{name} is not symmetric in {variable.name}.", values)
        return arrays


def make_failure(reason: str, values: Values) -> CheckFailed:
    if sum(map(np.size, values.values())) > 500:
        shapes = ", ".join(f"{symbol.name} {np.shape(value)}" for symbol, value in values.items())
        return CheckFailed(f"{reason}\nThe arguments have the shapes {shapes}.")
    return CheckFailed(f"{reason}\nThe arguments:\n\n{format_values(values)}")


def require_shape(name: str, result: Any, shape: tuple[int, ...], values: Values) -> np.ndarray:
    if isinstance(result, tuple | list) or np.asarray(result).dtype.kind not in "iuf":
        raise make_failure(f"{name} should return real numbers, not {result!r:.80}.", values)
    if np.shape(result) != shape:
        raise make_failure(f"{name} returned shape {np.shape(result)}, instead of {shape}.", values)
    return np.asarray(result, dtype=float)


def concatenate_parts(parts: Iterable[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parts])


def _project_result(parts: list[np.ndarray], direction: Values) -> Measurement:
    terms = concatenate_parts(parts) * concatenate_parts(direction.values())
    return Measurement(terms.sum(), np.abs(terms).sum())


def _measure_number(name: str, result: Any, values: Values) -> Measurement:
    value = float(require_shape(name, result, (), values))
    return Measurement(value, abs(value))


def _call_pair(caller: Caller, values: Values) -> tuple[Any, Any]:
    result = caller.call_function("loss_and_gradient", values)
    if not isinstance(result, tuple) or len(result) != 2:
        raise make_failure(f"loss_and_gradient should return a pair, not {result!r:.80}.", values)
    return result


def _measure_loss(caller: Caller, sample: Sample, values: Values) -> Measurement:
    return _measure_number("loss", caller.call_function("loss", values), values)


def _measure_gradient(caller: Caller, sample: Sample, values: Values) -> Measurement:
    return _project_result(
        caller.split_result("gradient", caller.call_function("gradient", values), values),
        sample.first,
    )


def _measure_paired_loss(caller: Caller, sample: Sample, values: Values) -> Measurement:
    return _measure_number("loss_and_gradient", _call_pair(caller, values)[0], values)


def _measure_paired_gradient(caller: Caller, sample: Sample, values: Values) -> Measurement:
    return _project_result(
        caller.split_result("loss_and_gradient", _call_pair(caller, values)[1], values),
        sample.first,
    )


def _measure_hessian(caller: Caller, sample: Sample, values: Values) -> Measurement:
    left, right = (
        concatenate_parts(sample.first.values()),
        concatenate_parts(sample.second.values()),
    )
    result = caller.call_function("hessian", values)
    shape = () if left.size == 1 and np.ndim(result) == 0 else (left.size, left.size)
    terms = left[:, None] * require_shape("hessian", result, shape, values) * right
    return Measurement(terms.sum(), np.abs(terms).sum())


def _measure_hvp(caller: Caller, sample: Sample, values: Values) -> Measurement:
    product = caller.call_function("hvp", values, sample.second)
    return _project_result(caller.split_result("hvp", product, values), sample.first)


_FIRST_ORDER, _SECOND_ORDER = "a directional derivative of", "a second directional derivative of"
QUANTITIES = [
    Quantity("loss", "loss", "a loss of", _measure_loss),
    Quantity("gradient", "derivative", _FIRST_ORDER, _measure_gradient),
    Quantity("loss_and_gradient", "loss", "a loss of", _measure_paired_loss),
    Quantity("loss_and_gradient", "derivative", _FIRST_ORDER, _measure_paired_gradient),
    Quantity("hessian", "second_derivative", _SECOND_ORDER, _measure_hessian),
    Quantity("hvp", "second_derivative", _SECOND_ORDER, _measure_hvp),
]


def compare_with_reference(
    caller: Caller, quantity: Quantity, sample: Sample, atol: float = 0.0
) -> None:
    """Fail unless the function agrees with the reference to within its own rounding error."""
    expected = getattr(sample, quantity.attribute)
    value, magnitude = quantity.measure(caller, sample, sample.values)
    # The second term is the error of the reference's finite differences.
    tolerance = RTOL * magnitude + 1e-40 * abs(sample.loss) + atol
    if abs(expected) <= 1e-40 * max(abs(sample.loss), 1):  # terms that cancel leave rounding error
        tolerance += 1e-13 * max(abs(sample.loss), 1)
    if np.isfinite(value) and abs(value - expected) <= tolerance:
        return
    repeated = quantity.measure(caller, sample, sample.values).value
    is_repeatable = abs(repeated - value) <= tolerance  # randomness is not rounding error
    if is_repeatable and abs(value - expected) <= 100 * measure_sensitivity(
        caller, quantity, sample
    ):
        return
    raise make_failure(
        f"{quantity.function} gives {quantity.description} {value:.15g}, "
        f"but in high precision the formula gives {expected:.15g}.",
        sample.values,
    )


def measure_sensitivity(caller: Caller, quantity: Quantity, sample: Sample) -> float:
    """Return the median change in a result under relative perturbations of 1e-14."""
    rng = np.random.default_rng(0)
    points = [sample.values, *(perturb_values(sample.values, rng, 1e-14) for _ in range(5))]
    first, *others = (quantity.measure(caller, sample, values).value for values in points)
    return float(np.median(np.abs(np.array(others) - first)))


def cast_labels(symbol: Symbol, value: Any) -> Any:
    """Return class labels as integers, with which a user's code can index."""
    return value if symbol.label_count is None else np.asarray(value).astype(int)


def copy_value(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def format_values(values: Values) -> str:
    """Python that defines the values, under the names that they have as arguments."""
    named = {s.name + "_" * iskeyword(s.name): cast_labels(s, value) for s, value in values.items()}
    return "\n".join(format_assignments(named))
