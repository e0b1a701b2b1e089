"""Generates feasible data for a constrained problem, with active and inactive constraints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from derive.check.facts import has_nonnegative_entries, is_discrete, is_negatable, is_scalable
from derive.check.float_sampler import STYLES, Values, choose_sizes, draw_values, infer_sizes
from derive.codegen.constraints import group_constraints
from derive.expr import Symbol
from derive.expr.sizes import evaluate_size, get_size_names
from derive.verify.functions import concatenate_parts
from derive.verify.instances import MAX_ATTEMPTS, DataSource
from numeric.optimize.constrained import ConstrainedSearch, InfeasibleError
from numeric.optimize.constrained_kkt import KktPoint
from numeric.optimize.constrained_program import Program
from numeric.optimize.objective import Objective as FlatObjective

# The number of unknowns, the number of observations and the spread of scales.
_SCHEDULE = [
    (2, 5, 1.0),
    (3, 8, 2.0),
    (4, 10, 1.0),
    (3, 20, 3.0),
    (5, 12, 2.0),
    (2, 12, 3.0),
    (6, 20, 2.0),
    (4, 15, 3.0),
    (3, 30, 2.0),
    (8, 30, 2.0),
]
# Extreme scales serve only to activate a constraint; an inactive one needs no such search.
_MODERATE_FACTORS, _EXTREME_FACTORS = (4, 1 / 4, -1, 16, 1 / 16), (256, 1 / 256, 1e4, 1e-4)
_MAX_STEPS = 600
_MAX_REPAIRED_ENTRIES = 2000


@dataclass
class ConstrainedInstance:
    """Data, and a local optimum on them."""

    data: Values
    variables: tuple[Symbol, ...]
    optimum: KktPoint

    def unpack_point(self, x: np.ndarray) -> Values:
        parts = self.optimum.program.objective.split_point(x)
        return dict(zip(self.variables, parts, strict=True))

    @property
    def end(self) -> Values:
        return self.unpack_point(self.optimum.x)

    @cached_property
    def is_isolated(self) -> bool:
        return not len(self.optimum.flat_directions)


class ConstrainedGenerator(DataSource):
    @np.errstate(all="ignore")
    def draw_solvable(self, count: int) -> list[ConstrainedInstance]:
        """Return up to `count` instances. Those with a degenerate optimum are the last resort."""
        found: list[ConstrainedInstance] = []
        styles = list(STYLES)
        for attempt, (small, large, spread) in enumerate(islice(cycle(_SCHEDULE), count)):
            if attempt >= MAX_ATTEMPTS and not found:
                break
            sizes = self._choose_sizes(small, large)
            for style in [styles[0]] * 3 + ([] if found or attempt < 1 else styles[1:]):
                if instance := self._try_instance(sizes, style, spread):
                    styles[0] = style
                    found.append(instance)
                    # A symmetry, such as a rotation of W, makes every optimum degenerate.
                    is_symmetric = attempt > 0 and not any(each.is_isolated for each in found)
                    if instance.is_isolated or is_symmetric:
                        break
        return [instance for instance in found if instance.is_isolated] or found[:count]

    @np.errstate(all="ignore")
    def cover_branches(self, found: list[ConstrainedInstance]) -> list[ConstrainedInstance]:
        """Return instances, from rescaled data, in which each inequality has its missing states."""
        fixed = self._convert_fixed_data()
        scalable = [s for s in self.objective.data if is_scalable(s) and s not in fixed]
        covered = {state for instance in found for state in self._list_states(instance)}
        numbers = {number for number, _ in covered}
        base, added = found[min(1, len(found) - 1)], []
        for factor in (*_MODERATE_FACTORS, *_EXTREME_FACTORS):
            states = (True, False) if factor in _MODERATE_FACTORS else (True,)
            for symbol in scalable:
                missing = {(number, state) for number in numbers for state in states} - covered
                if missing and (factor > 0 or is_negatable(symbol)):
                    data = base.data | {symbol: factor * base.data[symbol]}
                    instance = self._solve_instance(data, base.end)
                    if instance and instance.is_isolated >= base.is_isolated:
                        new_states = missing & set(self._list_states(instance))
                        covered |= new_states
                        added += [instance] if new_states else []
        return added

    def _list_states(self, instance: ConstrainedInstance) -> Iterator[tuple[int, bool]]:
        """Yield each inequality's number with True if an entry binds, and False if one does not."""
        optimum, sizes = instance.optimum, infer_sizes(instance.end | instance.data)
        is_binding = optimum.is_binding[~optimum.constraints.is_equality]
        row_counts = [
            evaluate_size(relation.shape.rows, sizes) * evaluate_size(relation.shape.columns, sizes)
            for relation in self.objective.constraints
            if relation.sign == "<="
        ]
        # The last part has the bounds that the variables declare.
        for number, part in enumerate(np.split(is_binding, np.cumsum(row_counts, dtype=int))):
            yield from ((number, state) for state in set(part.tolist()))

    def _choose_sizes(self, small: int, large: int) -> dict[str, int]:
        """Sizes with fewer equalities than unknowns, so that the loss has an effect."""
        objective = self.objective
        sizes = choose_sizes(objective, small, large)
        variable_axes = [axis for variable in objective.variables for axis in variable.axes]
        in_variables = {name for axis in variable_axes for name in get_size_names(axis)}
        for symbol in objective.data:  # a variable may have an entry for each observation
            match symbol.axes:
                case (str(rows), str(columns)) if rows != columns and {rows, columns} <= {*sizes}:
                    if any(variable.axes == (rows,) for variable in objective.variables):
                        sizes |= {rows: large, columns: min(sizes[rows], sizes[columns])}
        unknown_count = min((evaluate_size(axis, sizes) for axis in variable_axes), default=1)
        for relation in objective.constraints:
            for axis in relation.shape if relation.sign == "=" else ():
                if isinstance(axis, str) and axis in sizes and axis not in in_variables:
                    sizes[axis] = max(unknown_count // 2, 1)
        return sizes

    def _try_instance(
        self, sizes: dict[str, int], style: str, spread: float
    ) -> ConstrainedInstance | None:
        given = self._convert_fixed_data()
        sizes = self._override_sizes(sizes, given)
        data = draw_values(self.objective.data, sizes, self.rng, style, spread) | given
        if any(_has_one_class(s, value) for s, value in data.items() if s not in given):
            return None
        for start in self._generate_starts(sizes):
            if (program := self._make_program(data, start)) is None:
                continue
            try:
                return self._search_program(program, data)
            except InfeasibleError:
                return self._solve_instance(*self._repair_data(data, start, given))
        return None

    def _make_program(self, data: Values, start: Values) -> Program | None:
        parts = tuple(start.values())
        named = dict(zip(self.module.DATA, data.values(), strict=True))
        try:
            program = Program(FlatObjective(self.module, parts if parts[1:] else parts[0], named))
        except ValueError:  # the start or the data are outside the domain
            return None
        is_inside = program.linearize_constraints(program.objective.start.x).is_finite
        return program if is_inside else None

    def _search_program(self, program: Program, data: Values) -> ConstrainedInstance | None:
        search = ConstrainedSearch(program, max_steps=_MAX_STEPS)
        point, failure_reason = search.find_optimum(program.objective.start.x)
        instance = ConstrainedInstance(data, self.objective.variables, point)
        return None if failure_reason else instance

    def _solve_instance(self, data: Values, start: Values) -> ConstrainedInstance | None:
        program = self._make_program(data, start)
        try:
            return None if program is None else self._search_program(program, data)
        except InfeasibleError:
            return None

    def _repair_data(
        self, data: Values, start: Values, given: Mapping[Symbol, object]
    ) -> tuple[Values, Values]:
        """Move the data and `start` until the constraints hold there, as by separating classes."""
        from scipy.optimize import approx_fprime

        groups = group_constraints(self.objective)
        values = start | data
        used = {s for group in groups for residual in group.residuals for s in residual.symbols}
        movable = [s for s in data if s in used and s not in given and is_scalable(s)]
        free = [*start, *(s for s in movable if s.is_scalar or not s.is_symmetric)]
        ends = np.cumsum([np.size(values[symbol]) for symbol in free])

        def apply_steps(steps: np.ndarray) -> Values:
            moved = dict(values)
            for symbol, part in zip(free, np.split(steps, ends[:-1]), strict=True):
                value, step = values[symbol], part.reshape(np.shape(values[symbol]))
                if symbol.is_symmetric and step.ndim == 2:
                    step = (step + step.T) / 2
                # A small weight on the variables leaves most of the change to the data.
                step = 0.1 * step if symbol in start else step
                is_signed = has_nonnegative_entries(symbol)
                moved[symbol] = value * np.exp(step) if is_signed else value + step
            return moved

        def compute_residuals(steps: np.ndarray) -> np.ndarray:
            arguments = apply_steps(steps).values()
            return concatenate_parts(getattr(self.module, g.names[0])(*arguments) for g in groups)

        steps = np.zeros(ends[-1])
        try:
            residuals = compute_residuals(steps)
            # A violated inequality is reflected, which gives the feasible set an interior.
            targets = -np.abs(residuals)
            if hasattr(self.module, "compute_equalities"):
                targets[: len(self.module.compute_equalities(*values.values()))] = 0.0
            for _ in range(12 if len(steps) <= _MAX_REPAIRED_ENTRIES else 0):
                if np.abs(residuals - targets).max() < 1e-14:
                    break
                jacobian = np.atleast_2d(approx_fprime(steps, compute_residuals))
                step = np.linalg.lstsq(jacobian, targets - residuals, 1e-6)[0]
                steps = steps + step / max(1.0, np.abs(step).max() / 5)
                residuals = compute_residuals(steps)
        except ValueError:  # a step left the domain
            return data, start
        moved = apply_steps(steps)
        return {s: moved[s] for s in data}, {v: moved[v] for v in start}


def _has_one_class(symbol: Symbol, value: np.ndarray) -> bool:
    """Classifiers reject such labels."""
    return is_discrete(symbol) and np.size(value) > 1 and not np.ptp(value)
