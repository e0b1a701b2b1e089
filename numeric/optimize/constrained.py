"""Minimise a generated module's loss subject to equality and inequality constraints.

SciPy's methods find the active constraints, and Newton's method on the KKT conditions refines
their result. Convergence is decided from the optimality conditions, never from SciPy's status.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from numeric.errors import ConvergenceWarning, emit_warning
from numeric.inputs import Array
from numeric.optimize.constrained_kinks import minimize_on_kinks
from numeric.optimize.constrained_kkt import KktPoint, polish_point
from numeric.optimize.constrained_program import CONSTRAINT_FUNCTIONS, Program, compute_row_norms
from numeric.optimize.objective import Objective
from numeric.result import Fit

_MAX_RESTARTS = 12
_MAX_STEPS_PER_RESTART = 150
_FEASIBILITY_START_COUNT = 8
_ACTIVE_MARGIN = 1e-8
_MIN_TOLERANCE = 1e-13
_DIVERGENCE_FACTOR = 1e30


class InfeasibleError(ValueError):
    """No point was found that satisfies the constraints."""


def has_general_constraints(module: Any) -> bool:
    """Whether the feasible set needs more than bounds, symmetry and definiteness."""
    return any(hasattr(module, name) for name in CONSTRAINT_FUNCTIONS)


def minimize_constrained(
    module: Any, start: Any, data: dict[str, Any], options: dict[str, Any]
) -> Fit:
    """`numeric.minimize` for a module with constraint functions, given its validated options."""
    if options["method"] is not None or options["rate"] is not None:
        raise ValueError(
            "method and rate are for problems without equality or inequality constraints; "
            "omit them, and SciPy's constrained methods are used"
        )
    objective = Objective(module, start, data)
    search = ConstrainedSearch(Program(objective), options["tolerance"], options["max_steps"])
    point, failure_reason = search.find_optimum(objective.start.x)
    if failure_reason:
        emit_warning(f"minimize did not converge: {failure_reason}", ConvergenceWarning)
    iterates = [objective.start.x, *search.iterates]
    if not np.array_equal(iterates[-1], point.x):
        iterates.append(point.x)
    return Fit(
        objective.unpack_variables(point.x.copy()),
        converged=failure_reason is None,
        history=objective.sign * np.array([objective.evaluate_at(x).loss for x in iterates]),
        rank=None,
        method=f"{' and '.join(search.methods)}, then {search.refinement}",
        names=objective.names,
        path=np.array(iterates) if options["path"] else None,
    )


@dataclass
class ConstrainedSearch:
    program: Program
    tolerance: float = 1e-10
    max_steps: int = 10_000
    iterates: list[Array] = field(default_factory=list)
    methods: list[str] = field(default_factory=lambda: ["SLSQP"])
    refinement: str = "Newton's method on the KKT conditions"

    def find_optimum(self, start: Array) -> tuple[KktPoint, str | None]:
        """The best feasible point, and None if it is a local optimum or else the reason."""
        tolerance = max(self.tolerance, _MIN_TOLERANCE)
        best = self._make_point(find_feasible_point(self.program, start))
        initial, stall_count = best, 0
        reason = "the loss is still decreasing; it may have no minimum on the feasible set"
        for _ in range(_MAX_RESTARTS):
            if len(self.iterates) >= self.max_steps:
                return best, f"it used all {self.max_steps} steps; raise max_steps"
            x = self._run_scipy(best, stall_count)
            candidate = self._make_feasible_point(x) or best
            candidate = candidate if candidate.loss <= best.loss else best
            if _has_diverged(initial, candidate):
                return candidate, "the loss keeps improving without bound on the variables"
            polished = polish_point(self.program, candidate.x, _ACTIVE_MARGIN)
            slack = 1e-9 * candidate.loss_scale
            if polished.loss <= candidate.loss + slack and polished.is_stationary(tolerance):
                is_minimum, better = polished.find_escape()
                if is_minimum:
                    return _snap_to_bounds(polished, tolerance), _describe_open_bounds(polished)
                if better is None:
                    return polished, "it stopped at a stationary point with negative curvature"
                best, stall_count = self._make_point(better), 0
                continue
            refined = self._make_feasible_point(polished.x)
            candidate = refined if refined and refined.loss < candidate.loss else candidate
            stall_count += not candidate.loss < best.loss - slack
            best, is_minimum = minimize_on_kinks(candidate)
            if is_minimum:
                self.refinement = "a cutting-plane method"
                return best, None
            if stall_count > 2:
                reason = (
                    f"the KKT conditions have a relative error of {best.error:.2g}. The optimum "
                    "may not exist, or may be on the boundary of the domain or on a kink, which "
                    "an extra variable with inequalities can replace"
                )
                break
        return best, reason

    def _make_point(self, x: Array) -> KktPoint:
        return KktPoint(self.program, x, _ACTIVE_MARGIN)

    def _make_feasible_point(self, x: Array) -> KktPoint | None:
        projected = self.program.project_point(x) if np.isfinite(x).all() else None
        point = None if projected is None else self._make_point(projected)
        return point if point and point.is_finite else None

    def _run_scipy(self, point: KktPoint, stall_count: int) -> Array:
        """Run SLSQP, preconditioned at first; after two stalls, run the interior-point method."""
        from scipy import optimize

        program, objective = self.program, self.program.objective
        transform = _compute_preconditioner(point) if stall_count == 0 else np.diag(point.units)
        # SciPy's tolerances are absolute, so z, the loss and each constraint are scaled to 1.
        length = float(np.linalg.norm(point.gradient @ transform))
        if np.any(point.x):
            length = min(length, 1e3 * float(np.linalg.norm(point.x / point.units)))
        if not 1e-150 < length < 1e150:
            return point.x
        transform = length * transform
        jacobian = point.constraints.jacobian @ transform
        norms = compute_row_norms(jacobian)
        best_x, best_loss = point.x, point.loss

        def evaluate_loss(z: Array) -> tuple[float, Array]:
            trial = program.evaluate_loss(point.x + transform @ z)
            return (trial.loss - point.loss) / length**2, (
                trial.full_gradient @ transform / length**2
            )

        def make_constraint(kind: str, rows: Array) -> dict[str, Any]:
            def compute_values(z: Array) -> Array:
                values = program.compute_values(point.x + transform @ z)[rows] / norms[rows]
                return -np.where(np.isfinite(values), values, 1e30)

            def compute_jacobian(z: Array) -> Array:
                full = program.compute_jacobian(point.x + transform @ z)
                return -full[rows] @ transform / norms[rows, None]

            return {"type": kind, "fun": compute_values, "jac": compute_jacobian}

        def record_iterate(z: Array, *_: Any) -> None:
            self.iterates.append(objective.constraints.project_point(point.x + transform @ z))

        equalities = np.flatnonzero(program.is_equality)
        independent = _select_independent_rows(jacobian[equalities] / norms[equalities, None])
        groups = {"eq": equalities[independent], "ineq": np.flatnonzero(~program.is_equality)}
        method = "SLSQP" if stall_count < 2 else "trust-constr"
        self.methods += [] if method in self.methods else [method]
        step_count = min(_MAX_STEPS_PER_RESTART, self.max_steps - len(self.iterates))
        first_index = len(self.iterates)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the optimality conditions judge the result
            try:
                result = optimize.minimize(
                    evaluate_loss,
                    np.zeros(program.size),
                    jac=True,
                    method=method,
                    constraints=[make_constraint(k, r) for k, r in groups.items() if len(r)],
                    tol=1e-13,
                    callback=record_iterate,
                    options={"maxiter": step_count},
                )
                ends = [point.x + transform @ result.x]
            except ValueError:  # SciPy's factorisations reject a point outside the domain
                ends = []
        # A run that fails may end at a worse point than one of its iterates.
        iterates = self.iterates[first_index:]
        for x in [*ends, *iterates[:: -max(len(iterates) // 5, 1)]]:
            if (trial := self._make_feasible_point(x)) and trial.loss < best_loss:
                best_x, best_loss = trial.x, trial.loss
                if ends and result.success:
                    break
        return best_x


def _snap_to_bounds(point: KktPoint, tolerance: float) -> KktPoint:
    """Satisfy each active bound on a single entry exactly, so that w >= 0 gives 0, not -1e-17."""
    at, x = point.constraints, point.x.copy()
    is_bound = (point.is_binding | (at.values > 0)) & (np.count_nonzero(at.jacobian, axis=1) == 1)
    rows, columns = np.nonzero(at.jacobian * is_bound[:, None])
    x[columns] -= at.values[rows] / at.jacobian[rows, columns]
    if np.array_equal(x, point.x):
        return point
    snapped = KktPoint(point.program, x, point.margin)
    return snapped if snapped.error <= tolerance else point


def _describe_open_bounds(point: KktPoint) -> str | None:
    """The failure reason if the infimum is on an excluded bound, or else None."""
    objective, row_count = point.program.objective, point.program.module_row_count
    facts, jacobian = objective.constraints, point.constraints.jacobian
    signs = point.is_binding[row_count:] @ jacobian[row_count:] * facts.is_open
    if not signs.any():
        return None
    limit = np.where(signs == 0, point.x, np.where(signs > 0, facts.upper, facts.lower))
    gradient = objective.evaluate_at(limit).full_gradient
    gradient = gradient + point.multipliers[:row_count] @ jacobian[:row_count]
    if not len(indices := np.flatnonzero(signs * gradient < 0)):
        return None
    return (
        f"the loss keeps improving as {objective.format_entries(indices)} approaches a bound "
        "that its declaration excludes; to allow 0, declare it nonnegative"
    )


def _has_diverged(initial: KktPoint, point: KktPoint) -> bool:
    """Whether x is huge, or the gradient is about to underflow, which would look stationary."""
    slope, initial_slope = (np.abs(each.gradient).max() for each in (point, initial))
    length, initial_length = (np.abs(each.x).max() for each in (point, initial))
    is_saturated = 0 < slope < 1e-100 * initial_slope and length > initial_length
    return bool(is_saturated or length > _DIVERGENCE_FACTOR * max(initial_length, 1.0))


def _compute_preconditioner(point: KktPoint) -> Array:
    """The change of variables that makes SLSQP's initial Hessian, the identity, exact."""
    values, vectors = np.linalg.eigh(point.scaled_hessian)
    curvatures = np.where(values > 1e-13, values, np.maximum(np.abs(values), 1e-2))
    return point.units[:, None] * vectors / np.sqrt(curvatures)


def _select_independent_rows(rows: Array) -> Array:
    """The indices of a basis of `rows`, since SciPy's methods reject redundant equalities."""
    from scipy.linalg import qr

    if not len(rows):
        return np.arange(0)
    triangle, pivots = qr(rows.T, mode="r", pivoting=True)
    return pivots[: int((np.abs(triangle.diagonal()) > 1e-10).sum())]


def find_feasible_point(program: Program, start: Array) -> Array:
    """A feasible point in the loss's domain, near `start`. Raises InfeasibleError otherwise."""
    from scipy.optimize import least_squares

    rng, objective = np.random.default_rng(0), program.objective
    scale = np.abs(start).max() or 1.0
    first = program.linearize_constraints(start)
    norms = compute_row_norms(np.nan_to_num(first.jacobian))
    is_affine, closest, has_feasible_point = True, first, False

    def compute_residuals(x: Array) -> Array:
        values = program.compute_values(x) / norms
        return np.where(program.is_equality, values, np.maximum(values, 0))

    def compute_jacobian(x: Array) -> Array:
        at = program.linearize_constraints(x)
        is_counted = at.is_equality | (at.values > 0)
        return np.nan_to_num(at.jacobian) * (is_counted / norms)[:, None]

    x = start
    for attempt in range(_FEASIBILITY_START_COUNT):
        at = program.linearize_constraints(x)
        is_affine = is_affine and np.array_equal(at.jacobian, first.jacobian)
        feasible = program.project_point(x)
        if feasible is None and at.is_finite and not (is_affine and attempt > 1):
            result = least_squares(compute_residuals, x, compute_jacobian, max_nfev=60)
            at = program.linearize_constraints(result.x)
            closest = closest if closest.violations.max() <= at.violations.max() else at
            feasible = program.project_point(result.x)
        if feasible is not None:
            has_feasible_point = True
            if (inside := _move_inside_domain(program, feasible, start)) is not None:
                return inside
        noise = rng.standard_normal(len(start))
        x = start + scale * (np.abs(noise) if attempt % 2 else noise) * 3.0 ** (attempt - 2)
        x = objective.constraints.make_feasible(x)
    if has_feasible_point:
        raise InfeasibleError(
            "the problem appears infeasible: the loss or its gradient is not finite at any point "
            "found that satisfies the constraints. If there is such a point, pass it as start"
        )
    if not closest.is_finite:
        raise ValueError("start is outside the domain: a constraint or its Jacobian is not finite")
    detail = f"the closest point found violates {_describe_violation(program, closest.violations)}"
    raise InfeasibleError(
        f"the problem is infeasible: its linear constraints contradict each other, and {detail}"
        if is_affine
        else f"the problem appears infeasible: from {_FEASIBILITY_START_COUNT} starts, {detail}. "
        "If a feasible point exists, pass one as start"
    )


def _move_inside_domain(program: Program, x: Array, start: Array) -> Array | None:
    """A feasible point where the loss is finite. A projection may end where log(x) is not."""
    if KktPoint(program, x, _ACTIVE_MARGIN).is_finite:
        return x
    # Damped steps from `start`, in the Hessian's metric, stay away from the domain's boundary.
    for _ in range(40):
        fractions = (0.5**k for k in range(1, 12))
        trials = (start + fraction * (x - start) for fraction in fractions)
        inside = next((t for t in trials if KktPoint(program, t, 0.0).is_finite), None)
        if inside is None:
            return None
        start, point = inside, KktPoint(program, inside, 0.0)
        projected = program.project_point(start, units=point.units)
        if projected is None:
            return None
        if KktPoint(program, x := projected, _ACTIVE_MARGIN).is_finite:
            return x
    return None


def _describe_violation(program: Program, violations: Array) -> str:
    row = int(violations.argmax())
    equality_count = int(program.is_equality[: program.module_row_count].sum())
    if row >= program.module_row_count:
        name = "a variable's declaration"
    elif row < equality_count:
        name = f"entry {row} of compute_equalities"
    else:
        name = f"entry {row - equality_count} of compute_inequalities"
    return f"{name} by {violations[row]:.3g}"
