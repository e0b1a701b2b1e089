"""Property tests of a generated module, with the high-precision evaluator as the reference."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from types import ModuleType

import numpy as np

from derive.check import UndefinedValueError, sample_values
from derive.check.float_sampler import (
    Values,
    choose_sizes,
    draw_values,
    perturb_values,
    resolve_shape,
)
from derive.check.floats import generate_branch_values
from derive.codegen.constraints import group_constraints
from derive.expr import Objective
from derive.verify.closed_form import check_solve
from derive.verify.constraint_functions import check_constraint_jacobian, check_constraint_values
from derive.verify.functions import QUANTITIES, Caller, Quantity, Sample, compare_with_reference
from derive.verify.instances import InstanceGenerator
from derive.verify.reference import ReferenceEvaluator
from derive.verify.stability import SAMPLE_COUNT, STABILITY_CLAIM, StabilityCheck
from derive.verify.stability_samples import is_saturated
from numeric.testing import CheckFailed, Inconclusive

__tracebackhide__ = True

# Sizes written as numbers cannot be made small, and high precision is slow.
SMALL_ENTRY_COUNT, MAX_ENTRIES = 5_000, 1_000_000
_MAX_SEARCH_ENTRIES = 300  # the search for a branch takes time quadratic in the entry count

_CLAIMS = {
    "loss": "loss equals the formula",
    "gradient": "gradient is its derivative",
    "loss_and_gradient": "loss_and_gradient gives both",
    "hessian": "hessian is its second derivative",
    "hvp": "hvp is the Hessian times a direction",
}


def build_module_properties(
    objective: Objective, module: ModuleType, seed: int = 0
) -> dict[str, Callable[[], None]]:
    """Seeded tests by name. Each raises CheckFailed, or Inconclusive if it cannot decide."""
    tests = ModuleTests(objective, module, seed)
    has_hessian = hasattr(module, "hessian") or all(len(v.axes) < 2 for v in objective.variables)
    properties: dict[str, Callable[[], None]] = {
        claim: partial(tests.check_function, name)
        for name, claim in _CLAIMS.items()
        if name != "hessian" or has_hessian
    }
    for group in group_constraints(objective):
        value, jacobian = group.names
        properties[f"{value} equals the constraints"] = partial(
            check_constraint_values, tests.caller, group, seed
        )
        properties[f"{jacobian} is its derivative"] = partial(
            check_constraint_jacobian, tests.caller, group, seed
        )
    properties[STABILITY_CLAIM] = tests.check_stability
    if hasattr(module, "solve"):
        properties["solve returns the optimum"] = tests.check_solve
    properties["arguments are in the declared order"] = tests.check_arguments
    return properties


def count_entries(objective: Objective) -> int:
    """Return the total entry count of the arguments, with small values for the named sizes."""
    sizes = choose_sizes(objective, 2, 5)
    return sum(math.prod(resolve_shape(symbol, sizes)) for symbol in objective.scope.symbols)


class ModuleTests:
    quantities: Sequence[Quantity] = QUANTITIES

    def __init__(self, objective: Objective, module: ModuleType, seed: int) -> None:
        self.objective, self.module, self.seed = objective, module, seed
        self.caller = Caller(module, ReferenceEvaluator(objective))

    @cached_property
    def samples(self) -> list[Sample]:
        """Points in the domain. At the first, the checker's, all terms have similar magnitudes."""
        entries = count_entries(self.objective)
        if entries > MAX_ENTRIES:
            raise Inconclusive(
                f"{entries:,} entries are too many to evaluate in high precision. "
                "Give the sizes names instead of numbers."
            )
        rng, samples = np.random.default_rng(self.seed), []
        for values in self._generate_candidates(rng):
            sample = Sample(self.caller.reference, values, rng)
            try:
                if (
                    max(map(abs, (sample.loss, sample.derivative, sample.second_derivative)))
                    < 1e100
                ):
                    samples.append(sample)
            except UndefinedValueError:
                continue
            if samples and entries > SMALL_ENTRY_COUNT:
                break
        if not samples:
            raise Inconclusive("No point was found at which the formula is within range of floats.")
        return samples

    def _generate_candidates(self, rng: np.random.Generator) -> Iterator[Values]:
        symbols = self.objective.scope.symbols
        for seed in (2 * self.seed, 2 * self.seed + 1):
            named = sample_values(self.objective, seed=seed)
            yield {symbol: named[symbol.name] for symbol in symbols}
        for small, large, spread in [(2, 5, 1.0), (2, 6, 2.0), (3, 8, 2.0), (2, 7, 2.0)]:
            sizes = choose_sizes(self.objective, small, large)
            values = draw_values(symbols, sizes, rng, spread=spread)
            if all(np.all(values[variable]) for variable in self.objective.variables):
                yield perturb_values(values, rng, 1e-3)  # short decimals can lie exactly on a kink
        if count_entries(self.objective) <= _MAX_SEARCH_ENTRIES:
            yield from generate_branch_values(self.objective, self.seed)

    def check_function(self, name: str) -> None:
        with np.errstate(all="ignore"):
            for quantity in self.quantities:
                if quantity.function == name:
                    # Where a function saturates, its tiny values need not keep their digits.
                    atol = 1e-14 * abs(getattr(self.samples[0], quantity.attribute))
                    for sample in self._unsaturated_samples:
                        compare_with_reference(self.caller, quantity, sample, atol)

    @cached_property
    def _unsaturated_samples(self) -> list[Sample]:
        """A failure at any other sample is a loss of digits, which `check_stability` reports."""
        first, *others = self.samples
        return [first, *(s for s in others if not is_saturated(self.objective.formula, s.values))]

    def check_stability(self) -> None:
        # The cost of a sample is proportional to its entry count.
        sample_count = min(SAMPLE_COUNT, 2 * SMALL_ENTRY_COUNT // count_entries(self.objective))
        check = StabilityCheck(
            self.objective, self.module, self.samples, quantities=self.quantities
        )
        check.run_check(sample_count, self.seed)

    def check_solve(self) -> None:
        # The module guides the search for data, so it is checked first.
        self.check_function("loss_and_gradient")
        generator = InstanceGenerator(self.objective, self.module, np.random.default_rng(self.seed))
        examples = 4 if count_entries(self.objective) <= SMALL_ENTRY_COUNT else 1
        with np.errstate(all="ignore"):
            check_solve(
                self.caller, generator, [sample.values for sample in self.samples], examples
            )

    def check_arguments(self) -> None:
        """Calls by position are tested elsewhere; calls by name must mean the same."""
        module, objective = self.module, self.objective
        variables, data = getattr(module, "VARIABLES", ()), getattr(module, "DATA", ())
        declared = [symbol.name.rstrip("_") for symbol in (*objective.variables, *objective.data)]
        if [name.rstrip("_") for name in (*variables, *data)] != declared:
            raise CheckFailed(f"VARIABLES and DATA should name {', '.join(declared)}, in order.")
        if getattr(module, "SENSE", None) != objective.sense:
            raise CheckFailed(f'SENSE should be "{objective.sense}".')
        constraint_names = [name for group in group_constraints(objective) for name in group.names]
        for name in (*_CLAIMS, "solve", *constraint_names):
            if function := getattr(module, name, None):
                parameters = list(inspect.signature(function).parameters)
                expected = [*(variables if name != "solve" else ()), *data]
                if name == "hvp":
                    expected[len(variables) : len(variables)] = parameters[len(variables) :][:1]
                if parameters[: len(expected)] != expected:
                    raise CheckFailed(
                        f"{name} should take ({', '.join(expected)}), "
                        f"not ({', '.join(parameters)})."
                    )
