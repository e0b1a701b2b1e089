"""Checks that a module keeps 8 digits where functions saturate and where data are zero."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from derive.calculus.context import Context
from derive.check import UndefinedValueError
from derive.check.evaluator import get_index_axes
from derive.check.float_sampler import Values, perturb_values
from derive.codegen import generate, load_module
from derive.expr import DeriveError, Expr, Formulas, IndexSum, Objective
from derive.ops.reductions import Sum
from derive.printing import format_plain
from derive.verify.functions import QUANTITIES, Caller, Quantity, Sample, make_failure
from derive.verify.reference import ReferenceEvaluator
from derive.verify.stability_reference import ReferenceValues, evaluate_entries
from derive.verify.stability_samples import (
    MAX_ARGUMENT,
    collect_saturating_arguments,
    find_extreme_entry,
    generate_saturated_inputs,
    generate_zero_inputs,
    measure_arguments,
)
from numeric.testing import CheckFailed, Inconclusive

__tracebackhide__ = True

STABILITY_CLAIM = f"8 digits at arguments up to ±{MAX_ARGUMENT:,} and at zeros of the data"
RELATIVE_TOLERANCE = 1e-8
# A result that saturation makes tiny may keep the rounding error of its unsaturated magnitude.
SATURATION_TOLERANCE = 1e-13
SAMPLE_COUNT = 28

_MAX_REPRESENTABLE = 1e290  # leaves a margin for sums and for the factors of the chain rule
_CONFIRMATION_DIGITS = 190
# A result may err by 50 times the effect of this relative perturbation of the inputs. That
# exceeds RELATIVE_TOLERANCE only where the relative condition number is above 1e5.
_PERTURBATION, _PERTURBATION_FACTOR, _PERTURBATION_COUNT = 2e-15, 50, 3
_DERIVATIVE_ORDERS = {"loss": 0, "derivative": 1, "second_derivative": 2}


class Discrepancy(NamedTuple):
    quantity: Quantity
    actual: float
    expected: float
    values: Values


@dataclass
class StabilityCheck:
    """`samples` are points of the domain; at the first, no function is saturated."""

    objective: Objective
    module: ModuleType
    samples: Sequence[Sample]
    saturation_tolerance: float = SATURATION_TOLERANCE
    quantities: Sequence[Quantity] = tuple(QUANTITIES)

    def run_check(self, sample_count: int = SAMPLE_COUNT, seed: int = 0) -> None:
        """Raise `CheckFailed`, naming the subexpression and the range, if digits are lost."""
        if discrepancies := self.collect_discrepancies(sample_count, seed):
            raise self._create_failure(discrepancies)

    def collect_discrepancies(self, sample_count: int, seed: int) -> list[Discrepancy]:
        """At most one for each input. Raises `Inconclusive` if no input is representable."""
        discrepancies, compared_count = [], 0
        for values in self._generate_inputs(sample_count, np.random.default_rng(seed)):
            with suppress(UndefinedValueError, OverflowError):
                if discrepancy := self.compare_at(values):
                    discrepancies.append(discrepancy)
                compared_count += 1
        if not compared_count:
            raise Inconclusive("The formula is outside the range of float64 at every input tried.")
        return discrepancies

    def compare_at(self, values: Values) -> Discrepancy | None:
        """Raise `UndefinedValueError` outside the domain, and `OverflowError` beyond float64."""
        caller = Caller(self.module, ReferenceEvaluator(self.objective))
        sample = Sample(caller.reference, values, np.random.default_rng(0))
        references = _ReferenceSet(sample)
        for name in _DERIVATIVE_ORDERS:
            if not abs(getattr(references.initial, name)) < _MAX_REPRESENTABLE:
                raise OverflowError(f"The {name} exceeds {_MAX_REPRESENTABLE}.")
        for quantity in self.quantities:
            if not hasattr(self.module, quantity.function):
                continue
            name = quantity.attribute
            with np.errstate(all="ignore"):
                actual, magnitude = quantity.measure(caller, sample, values)
            tolerance = 1 / _MAX_REPRESENTABLE
            tolerance += RELATIVE_TOLERANCE * magnitude if math.isfinite(magnitude) else 0
            if abs(actual - getattr(references.initial, name)) <= tolerance:
                continue
            tolerance += self._compute_saturation_tolerance(sample, name, references.initial.loss)
            if abs(actual - getattr(references.initial, name)) <= tolerance:
                continue
            expected = getattr(references.confirmed, name)
            if not abs(actual - expected) <= tolerance + references.estimate_uncertainty(name):
                return Discrepancy(quantity, actual, expected, values)
        return None

    def _generate_inputs(self, sample_count: int, rng: np.random.Generator) -> Iterator[Values]:
        objective = self.objective
        starts = [sample.values for sample in self.samples]
        starts = [v for v in starts if measure_arguments(objective.formula, v) <= MAX_ARGUMENT]
        yield from starts
        zeroed = [each for start in starts[:2] for each in generate_zero_inputs(objective, start)]
        yield from zeroed
        if starts:
            starts += zeroed[-1:]
            yield from generate_saturated_inputs(objective, starts, sample_count, rng)

    def _compute_saturation_tolerance(self, sample: Sample, name: str, loss: float) -> float:
        """Scales with the derivatives of the arguments, by the chain rule."""
        unsaturated = max(abs(getattr(each, name)) for each in self.samples[:2])
        if unsaturated <= 1e-40 * max(abs(self.samples[0].loss), 1):
            unsaturated = max(abs(loss), 1)  # identically 0: only the rounding of its terms remains
        values, step, rate = sample.values, 1e-6, 1.0
        displaced = values | {v: values[v] + step * sample.first[v] for v in sample.first}
        for argument in collect_saturating_arguments(self.objective.formula):
            with suppress(UndefinedValueError):
                (before,), (after,) = (evaluate_entries([argument], v) for v in (values, displaced))
                rate = max(rate, np.abs(after - before).max() / step)
        return float(self.saturation_tolerance * unsaturated * rate ** _DERIVATIVE_ORDERS[name])

    def locate_subexpression(self, values: Values) -> Expr:
        """Return an innermost subexpression that, compiled alone, also loses digits at `values`."""
        node = self.objective.formula
        while operand := next((a for a in node.args if self._is_unstable(a, values)), None):
            node = operand
        return node

    def _is_unstable(self, node: Expr, values: Values) -> bool:
        if not node.args or not node.depends_on(self.objective.variables):
            return False
        formula = node if node.is_scalar else Sum(node)
        for index in get_index_axes(node):
            formula = IndexSum(index, formula)
        objective = replace(self.objective, formula=formula, model=None)
        try:
            context = Context(objective)
            derivatives = context.gradients, context.directions, context.hessian_products
            formulas = Formulas(objective, context.formula, *derivatives, context.hessian_blocks)
            reference, rng = ReferenceEvaluator(objective), np.random.default_rng(0)
            samples = [Sample(reference, self.samples[0].values, rng)]
            check = replace(self, objective=objective, module=load_module(generate(formulas)))
            return replace(check, samples=samples).compare_at(values) is not None
        except (DeriveError, OverflowError):
            return False

    def _create_failure(self, discrepancies: list[Discrepancy]) -> CheckFailed:
        first = min(
            discrepancies, key=lambda each: measure_arguments(self.objective.formula, each.values)
        )
        node = self.locate_subexpression(first.values)
        return make_failure(
            f"Digits are lost in {format_plain(node)}\n"
            f"{_describe_range(node, first.values, [each.values for each in discrepancies])}.\n"
            f"{first.quantity.function} gives {first.quantity.description} {first.actual:.12g}, "
            f"but in high precision the formula gives {first.expected:.12g}.",
            first.values,
        )


class _ReferenceSet:
    """Reference values at one input. All but `initial` are computed only after a mismatch."""

    def __init__(self, sample: Sample) -> None:
        self._objective, self._values = sample.reference.objective, sample.values
        self._directions = sample.first, sample.second
        self.initial = ReferenceValues(self._objective, self._values, *self._directions)

    @cached_property
    def confirmed(self) -> ReferenceValues:
        """With more digits and a smaller step."""
        objective, values = self._objective, self._values
        return ReferenceValues(objective, values, *self._directions, _CONFIRMATION_DIGITS)

    @cached_property
    def _perturbed(self) -> list[ReferenceValues]:
        rng = np.random.default_rng(0)
        inputs = (
            perturb_values(self._values, rng, _PERTURBATION) for _ in range(_PERTURBATION_COUNT)
        )
        return [ReferenceValues(self._objective, values, *self._directions) for values in inputs]

    def estimate_uncertainty(self, name: str) -> float:
        """Return the larger of the error that conditioning allows and the reference's error."""
        others = [self.confirmed, *self._perturbed]
        changes = (abs(getattr(each, name) - getattr(self.initial, name)) for each in others)
        return float(_PERTURBATION_FACTOR * max(changes))


def _describe_range(node: Expr, first: Values, failing: list[Values]) -> str:
    """Describe the inputs of `node` at the `failing` points; `first` is the least extreme."""
    limits = collect_saturating_arguments(node)
    saturation = {a: abs(find_extreme_entry(a, first)) / limit for a, limit in limits.items()}
    argument = max(saturation, key=saturation.__getitem__, default=None)
    if argument is None or saturation[argument] < 1:
        zeros = [s.name for s, value in first.items() if s in node.symbols and not np.all(value)]
        if zeros:
            return f"where {' and '.join(zeros)} has an entry of 0"
    if argument is None:
        return "at the arguments below"
    extremes = sorted(filter(None, (find_extreme_entry(argument, values) for values in failing)))
    groups = [e for e in extremes if e < 0], [e for e in extremes if e > 0]
    ranges = [" to ".join(dict.fromkeys(f"{g[end]:.4g}" for end in (0, -1))) for g in groups if g]
    return f"where {format_plain(argument)} reaches {', or '.join(ranges)}"
