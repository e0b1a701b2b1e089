"""The generated functions for a problem's equality and inequality constraints."""

from collections.abc import Iterator
from typing import NamedTuple

from derive.codegen.functions import Function
from derive.codegen.jacobians import build_stacked_functions
from derive.expr import ONE, ZERO, Expr, Neg, Objective, Relation, make_difference
from derive.ops.reductions import RowSum, Sum


class ConstraintGroup(NamedTuple):
    names: tuple[str, str]  # of the functions for the value and for the Jacobian
    description: str
    residuals: list[Expr]
    relations: list[Relation]


_KINDS = {
    "=": (("compute_equalities", "compute_equality_jacobian"), "h in the constraint h = 0"),
    "<=": (("compute_inequalities", "compute_inequality_jacobian"), "g in the constraint g <= 0"),
}


def group_constraints(objective: Objective) -> list[ConstraintGroup]:
    """The equalities, if any, then the inequalities. A `simplex` variable adds an equality."""
    constraints = [*objective.constraints] + [
        Relation("=", (RowSum if variable.shape.is_matrix else Sum)(variable), ONE)
        for variable in objective.variables
        if "simplex" in variable.facts
    ]
    return [
        ConstraintGroup(names, description, list(map(_build_residual, relations)), relations)
        for sign, (names, description) in _KINDS.items()
        if (relations := [each for each in constraints if each.sign == sign])
    ]


def _build_residual(relation: Relation) -> Expr:
    if relation.right is ZERO:
        return relation.left
    return Neg(relation.right) if relation.left is ZERO else make_difference(*relation.args)


def build_constraint_functions(objective: Objective) -> Iterator[Function]:
    for group in group_constraints(objective):
        yield from build_stacked_functions(
            objective, group.residuals, group.names, group.description
        )
