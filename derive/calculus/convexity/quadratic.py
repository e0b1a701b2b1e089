"""The stationarity equations, and the curvature that eliminating them establishes.

`solve()` and `convexity()` both pass `make_equation_sides` to `solve_system`, so a quadratic has a
closed form only under conditions that also certify it as convex.
"""

from contextlib import suppress

from derive.analysis.factor_chains import join_factors, split_scale
from derive.analysis.linear_forms import NotLinearError
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.analysis.sum_of_squares import build_linear_system
from derive.calculus.context import Context
from derive.calculus.elimination.stage import Stage, UnsolvedError, substitute_values
from derive.calculus.elimination.system import find_linear_group, solve_system
from derive.calculus.vectorize import convert_to_matrix_form
from derive.expr import (
    Add,
    Expr,
    IndexSum,
    Mul,
    Neg,
    Symbol,
    Transpose,
    make_sum,
    make_zeros,
    memoize,
)
from derive.simplify import negate_expression, normalize_expression, transpose_expression


def to_matrix_form(expr: Expr) -> Expr:
    """A derivative can have a matrix form although the index sum that it came from has none."""
    converted = _factor_index_sums(convert_to_matrix_form(expr))
    return expr if converted is expr else normalize_expression(converted)


@memoize
def _factor_index_sums(expr: Expr) -> Expr:
    """Move the matrices that are common to all terms of an index sum out of it."""
    match expr:
        case _ if not any(isinstance(node, IndexSum) for node in expr.walk()):
            return expr
        case Transpose(IndexSum(index, body)):
            return _factor_index_sums(IndexSum(index, transpose_expression(body)))
        case Transpose(Add(args)):
            return _factor_index_sums(make_sum(map(Transpose, args)))
        case Transpose(Mul(args)):
            return _factor_index_sums(Mul(*map(Transpose, reversed(args))))
        case Transpose(Transpose(arg)):
            return _factor_index_sums(arg)
        case Transpose(Neg(arg)):
            return _factor_index_sums(Neg(Transpose(arg)))
    expr = expr.with_args(*map(_factor_index_sums, expr.args))
    if not isinstance(expr, IndexSum) or not expr.shape.is_matrix:
        return expr
    scale, chain = split_scale(expr.body)
    indexed = [index for index, factor in enumerate(chain) if expr.index in factor.free_indices]
    if not indexed or (indexed[0], indexed[-1]) == (0, len(chain) - 1):
        return expr
    start, stop = indexed[0], indexed[-1] + 1
    inner = IndexSum(expr.index, join_factors(scale, *chain[start:stop]))
    return Mul(*chain[:start], inner, *chain[stop:])


def make_equation_sides(context: Context, sign: int) -> dict[Symbol, Expr]:
    """Return each variable's gradient times `sign`, in the form that elimination needs."""
    gradients = list(map(to_matrix_form, context.gradients))
    pairs = zip(context.variables, _rewrite_by_hessian(context, gradients), strict=True)
    return {variable: side if sign > 0 else negate_expression(side) for variable, side in pairs}


def _rewrite_by_hessian(context: Context, gradients: list[Expr]) -> list[Expr]:
    """Rewrite affine `gradients` as H·x + g(0) if they broadcast the vector x to a matrix."""
    variables = context.variables
    if not context.has_hessian_matrix or not all(is_affine(each, variables) for each in gradients):
        return gradients
    with suppress(NotLinearError):
        equations = build_linear_system(gradients, variables).values()
        if not any(term.is_transposed or term.mask for side in equations for term in side):
            return gradients
    origin = {variable: make_zeros(variable.shape) for variable in variables}
    return [
        normalize_expression(
            make_sum([*map(Mul, row, variables), substitute_values(gradient, origin)])
        )
        for gradient, row in zip(gradients, context.hessian_blocks or (), strict=True)
    ]


def eliminate_quadratic(
    context: Context, sign: int, signs: Signs, assume: bool = False
) -> list[Stage] | None:
    """The stages of the elimination, if the formula is quadratic and no pivot can be negative.

    With `assume`, a pivot of unknown sign becomes a condition of its stage.
    """
    sides = make_equation_sides(context, sign)
    if len(find_linear_group(sides)) < len(sides):
        return None
    try:
        return solve_system(sides, signs, context.objective.scope.names, assume)
    except UnsolvedError:
        return None
