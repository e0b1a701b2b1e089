"""Recognises a quadratic function of one vector, and a constraint that defines an ellipsoid."""

from dataclasses import dataclass

from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_kinks
from derive.calculus.constrained.candidate import fold_functions, substitute_zeros
from derive.calculus.constrained.lagrangian import Constraint, Lagrangian
from derive.calculus.elimination.stage import substitute_values
from derive.expr import TWO, Add, Div, Expr, Mul, Neg, Transpose, is_zero
from derive.expr.errors import ZeroDenominatorError
from derive.expr.signs import POSITIVE
from derive.ops.linalg import make_matrix_power
from derive.simplify import expand_products, shorten_expression


@dataclass(frozen=True)
class Quadratic:
    """xᵀ·matrix·x + linearᵀx + a constant, with a symmetric matrix."""

    matrix: Expr
    linear: Expr


@dataclass(frozen=True)
class Ellipsoid:
    """(x − center)ᵀ·matrix·(x − center) is `level`, or at most `level`."""

    constraint: Constraint
    matrix: Expr
    center: Expr
    level: Expr


def split_quadratic(lagrangian: Lagrangian, formula: Expr) -> Quadratic | None:
    variable, *others = lagrangian.objective.variables
    if others or not variable.shape.is_column or not formula.is_scalar:
        return None
    context = lagrangian.make_context(formula)
    if find_kinks(context.formula, [variable]) or not context.hessian_blocks:
        return None
    ((hessian,),) = context.hessian_blocks
    if variable in hessian.symbols:
        return None
    try:
        linear = substitute_zeros(context.gradients[0], [variable])
        return Quadratic(shorten_expression(Div(hessian, TWO)), linear)
    except ZeroDenominatorError:
        return None


def find_ellipsoid(lagrangian: Lagrangian, signs: Signs) -> Ellipsoid | None:
    """Return the only constraint as an ellipsoid, if `signs` imply that it is one."""
    if len(lagrangian.constraints) != 1:
        return None
    (constraint,), variable = lagrangian.constraints, lagrangian.objective.variables[0]
    form = split_quadratic(lagrangian, constraint.function)
    if form is None or is_zero(form.matrix):
        return None
    if signs.get_eigenvalue_sign(form.matrix) != POSITIVE:
        return None
    center = shorten_expression(Neg(Div(Mul(make_matrix_power(form.matrix, -1), form.linear), TWO)))
    at_zero = substitute_zeros(constraint.function, [variable])
    levels = (
        Neg(substitute_values(constraint.function, {variable: center})),
        expand_products(Add(Mul(Transpose(center), form.matrix, center), Neg(at_zero))),
    )
    for level in map(fold_functions, levels):
        if signs.get_entry_sign(level) == POSITIVE:
            return Ellipsoid(constraint, form.matrix, center, level)
    return None
