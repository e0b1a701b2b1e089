"""Generates data on which a problem has an optimum, as inputs for a solver."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import cycle, islice
from types import ModuleType
from typing import Any

import numpy as np

from derive.check import EmptyDomainError, sample_values
from derive.check.float_sampler import (
    STYLES,
    Values,
    choose_sizes,
    draw_values,
    find_hidden_sizes,
    infer_sizes,
    resolve_shape,
)
from derive.expr import DeriveError, Objective
from derive.verify.bound_objective import BoundObjective, Descent
from derive.verify.branches import find_branch_instances

# The small size, the large size and the spread of scales. The first failure is the one that is
# shown, so the most readable data come first.
SCHEDULE = [
    (2, 5, 1.0),
    (2, 8, 2.0),
    (3, 20, 1.0),
    (3, 30, 3.0),
    (2, 12, 3.0),
    (4, 40, 2.0),
    (3, 15, 3.0),
    (2, 25, 3.0),
    (5, 60, 3.0),
    (3, 300, 2.0),
]
MAX_ATTEMPTS = 4  # entries of the schedule without any optimum, after which the search ends

FixedData = Mapping[str, Any] | Callable[[np.random.Generator], Mapping[str, Any]]


@dataclass
class DataSource:
    """The problem, and the sizes and data that the user has fixed."""

    objective: Objective
    module: ModuleType
    rng: np.random.Generator
    sizes: Mapping[str, int] = field(default_factory=dict)
    fixed: FixedData = field(default_factory=dict)

    def _override_sizes(self, sizes: dict[str, int], given: Values) -> dict[str, int]:
        return sizes | dict(self.sizes) | _infer_sizes(given)

    def _generate_starts(self, sizes: Mapping[str, int]) -> Iterator[Values]:
        for style, scale in [("general", 0.5), ("positive", 0.5), ("positive", 0.01)]:
            point = draw_values(self.objective.variables, sizes, self.rng, style)
            # A nonnegative entry that starts at zero would stay there.
            yield {v: scale * (value + 0.1 * (value == 0)) for v, value in point.items()}

    def _convert_fixed_data(self) -> Values:
        given = self.fixed(self.rng) if callable(self.fixed) else self.fixed
        symbols = {symbol.name: symbol for symbol in self.objective.data}
        symbols |= dict(zip(self.module.DATA, self.objective.data, strict=True))
        if unknown := [name for name in given if name not in symbols]:
            raise DeriveError(f"{unknown[0]} is not among the data: {', '.join(self.module.DATA)}.")
        return {symbols[name]: np.array(value, dtype=float)[()] for name, value in given.items()}


class InstanceGenerator(DataSource):
    @np.errstate(all="ignore")
    def draw_solvable(self, count: int) -> list[Descent]:
        """Return up to `count` instances, each with the iterates that lead to its optimum."""
        found: list[Descent] = []
        styles = list(STYLES)
        ranks = [self.sizes.get(name, 0) for name in find_hidden_sizes(self.objective)]
        for attempt, (small, large, spread) in enumerate(islice(cycle(SCHEDULE), count)):
            if attempt >= MAX_ATTEMPTS and not found:
                break
            sizes = choose_sizes(self.objective, max([small, *ranks]), large)
            for style in [styles[0]] * 3 + ([] if found or attempt < 2 else styles[1:]):
                if descent := self._try_instance(sizes, style, spread):
                    styles[0] = style
                    found.append(descent)
                    break
        return _filter_well_conditioned(found) + list(
            self._draw_underdetermined(styles[0]) if found else []
        )

    @np.errstate(all="ignore")
    def cover_branches(self, found: list[Descent]) -> list[Descent]:
        """Return instances for the branches that no optimum in `found` is on."""
        fixed = self._convert_fixed_data()
        return find_branch_instances(found, [s for s in self.objective.data if s not in fixed])

    def _draw_underdetermined(self, style: str) -> Iterator[Descent]:
        """Yield an instance with fewer observations than unknowns, if its optimum is unique."""
        sizes = choose_sizes(self.objective, 4, 10)
        if hasattr(self.module, "solve") and len(sizes) > 1:
            descent = self._try_instance(sizes | {list(sizes)[-1]: 3}, style, 1.0)
            if descent and descent.is_isolated:
                yield descent

    def _try_instance(self, sizes: dict[str, int], style: str, spread: float) -> Descent | None:
        given = self._convert_fixed_data()
        sizes = self._override_sizes(sizes, given)
        data = draw_values(self.objective.data, sizes, self.rng, style, spread) | given
        bound_objective = BoundObjective(self.objective, self.module, data, self.rng)
        for start in self._generate_starts(sizes):
            if np.isfinite(bound_objective.evaluate_loss(start)):
                break
        else:
            if not (inside := self._sample_inside_domain(sizes)):
                return None
            start = {variable: inside[variable.name] for variable in self.objective.variables}
            data = {symbol: inside[symbol.name] for symbol in self.objective.data} | given
            bound_objective = BoundObjective(self.objective, self.module, data, self.rng)
        descent = bound_objective.minimize_from(start)
        return descent if descent.found_optimum else None

    def _sample_inside_domain(self, sizes: Mapping[str, int]) -> dict[str, Any] | None:
        """Use the checker's slower search, for a domain that random samples miss."""
        try:
            small = max(sizes.values(), default=0) <= 20
            return (
                sample_values(self.objective, sizes, int(self.rng.integers(1000)))
                if small
                else None
            )
        except EmptyDomainError:
            return None


def _infer_sizes(values: Values) -> dict[str, int]:
    sizes = infer_sizes(values)
    for symbol, value in values.items():
        if value.ndim != len(symbol.axes) or resolve_shape(symbol, sizes) != value.shape:
            raise DeriveError(
                f"{symbol.name} is {symbol.shape}, which does not fit its value of shape "
                f"{value.shape} and the other data given."
            )
    return sizes


def _filter_well_conditioned(found: list[Descent]) -> list[Descent]:
    """Remove the degenerate instances, unless all of them are degenerate."""
    found = [descent for descent in found if descent.is_isolated] or found
    typical = np.median([descent.steepness for descent in found]) if found else 0
    return [descent for descent in found if descent.steepness > typical / 100]
