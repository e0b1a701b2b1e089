"""Several equations that are linear together, solved by elimination."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from derive.analysis.linear_forms import NotLinearError, to_linear_form
from derive.analysis.signs import Signs
from derive.analysis.sum_of_squares import build_linear_system
from derive.calculus.elimination.conditions import (
    Condition,
    make_condition,
    make_positivity_condition,
)
from derive.calculus.elimination.definiteness import find_semidefinite_form
from derive.calculus.elimination.linear import LinearSolution, isolate_unknown
from derive.calculus.elimination.scalars import eliminate_scalars
from derive.calculus.elimination.stage import (
    EquationStep,
    NoOptimumError,
    Stage,
    UnsolvedError,
    WrongSignError,
    make_equation,
    substitute_values,
)
from derive.derivation import Phrase, join_with_and
from derive.expr import Expr, Symbol, is_zero
from derive.expr.errors import ZeroDenominatorError
from derive.expr.signs import ANY, NONNEGATIVE, NONPOSITIVE, POSITIVE
from derive.ops.linalg import Diag
from derive.simplify import estimate_cost, normalize_expression

_MAX_UNKNOWNS = 4  # the formulas grow several times over with each one


def find_linear_group(sides: Mapping[Symbol, Expr]) -> list[Symbol]:
    """Return a maximal group of variables whose equations are jointly linear in the group."""
    group: list[Symbol] = []
    for variable in sides:
        trial = [*group, variable]
        try:
            build_linear_system([sides[each] for each in trial], trial)
        except NotLinearError:
            continue
        group = trial
    return group


def find_coupled_scalars(sides: Mapping[Symbol, Expr], others: Collection[Symbol]) -> list[Symbol]:
    """Return the scalars in `others` that occur in the system's non-scalar coefficients."""
    equations = build_linear_system(list(sides.values()), list(sides)).values()
    factors = {factor for side in equations for linear_term in side for factor in linear_term.left}
    return [v for v in others if v.is_scalar and any(v in factor.symbols for factor in factors)]


def solve_system(
    sides: Mapping[Symbol, Expr], signs: Signs, used_names: frozenset[str], assume: bool
) -> list[Stage]:
    """With `assume`, a coefficient of unknown sign is assumed to be definite."""
    try:
        if len(sides) <= _MAX_UNKNOWNS:
            return _solve_by_elimination(sides, signs, used_names, assume)
    except NotLinearError:  # the system exceeds the term limit of to_linear_form
        pass
    except ZeroDenominatorError:
        raise UnsolvedError(
            "a pivot of its elimination is zero, so no single value is best"
        ) from None
    raise UnsolvedError(
        f"it is linear in {len(sides)} variables at once, whose formulas would fill pages",
        remedy="one vector for them all, as in norm(X*theta - y)^2, which has a closed form",
    )


def _solve_by_elimination(
    sides: Mapping[Symbol, Expr], signs: Signs, used_names: frozenset[str], assume: bool
) -> list[Stage]:
    pending, stages = dict(sides), list[Stage]()
    pivots: list[Condition] = []
    form = find_semidefinite_form(list(sides.values()), list(sides), 1, signs)
    ranks = form.strict_if if form else None
    for unknown in sorted(
        sides, key=lambda symbol: _get_elimination_priority(symbol, sides[symbol])
    ):
        side, lines = pending.pop(unknown), []
        if side is not sides[unknown]:
            eliminated = [stage.variable for stage in stages]
            if all(symbol.is_scalar for symbol in sides):
                side = eliminate_scalars(sides, eliminated, unknown)
            lines.append(
                EquationStep(
                    "substitute", make_equation(side), Phrase("for ", join_with_and(eliminated))
                )
            )
        found = isolate_unknown(side, unknown, signs, used_names)
        required = _collect_pivot_conditions(found, unknown, signs, form is not None, assume)
        if ranks is not None:
            pivots += required
            required = [] if pending else ranks
        reason = Phrase("assuming ", join_with_and(list(required))) if required else ""
        lines += [
            *found.lines,
            EquationStep(found.rule, make_equation(unknown, found.value), reason),
        ]
        stages.append(Stage(unknown, found.value, lines, required, pivots=tuple(found.pivots)))
        for other, expr in pending.items():
            if unknown in expr.symbols:
                pending[other] = normalize_expression(
                    substitute_values(expr, {unknown: found.value})
                )
    for rank in ranks[:1] if ranks else ():
        rank.pivots = tuple(pivots)
    argument = Phrase("it is a {convex} quadratic in ", join_with_and(list(sides)))
    return [*stages[:-1], replace(stages[-1], argument=argument)]


def _get_elimination_priority(unknown: Symbol, side: Expr) -> tuple[int, int]:
    """Return a sort key that puts an intercept first."""
    unknown_terms = (
        linear_term for linear_term in to_linear_form(side, [unknown]) if linear_term.unknown
    )
    return len(unknown.axes), sum(
        estimate_cost(linear_term.coefficient) for linear_term in unknown_terms
    )


def _collect_pivot_conditions(
    found: LinearSolution, unknown: Symbol, signs: Signs, semidefinite: bool, assume: bool
) -> list[Condition]:
    """A quadratic is definite exactly when each pivot of its elimination is."""
    required = []
    for pivot in found.pivots:
        sign = signs.get_entry_sign(pivot) if found.entrywise else signs.get_eigenvalue_sign(pivot)
        sign = sign & NONNEGATIVE if semidefinite else sign
        if sign == POSITIVE:
            continue
        if sign <= NONPOSITIVE:
            raise NoOptimumError(
                "its curvature has the wrong sign in ", unknown, ", so no best value exists"
            )
        if not sign <= NONNEGATIVE and (not assume or (sign == ANY and is_zero(found.value))):
            point = make_equation(unknown, found.value)
            raise WrongSignError(
                "its stationary point ",
                point,
                " may be a saddle: the sign of ",
                pivot,
                " is not known",
            )
        kind = "positive" if found.entrywise else "positive definite"
        rows = [Phrase(" for every ", index) for index in pivot.free_indices]
        if isinstance(pivot, Diag) and not rows:
            required.append(make_positivity_condition(pivot.arg, signs))
        elif sign <= NONNEGATIVE and not found.entrywise:
            required.append(make_condition(kind, pivot, pivot, " is invertible", *rows))
        elif found.entrywise and not rows:
            required.append(make_positivity_condition(pivot, signs))
        else:
            required.append(make_condition(kind, pivot, make_condition(kind, pivot), *rows))
        required[-1].is_about_rank = sign <= NONNEGATIVE
    return required
