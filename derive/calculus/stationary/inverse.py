"""Equations in a positive definite matrix and its inverse."""

from derive.analysis.linear_forms import NotLinearError
from derive.analysis.signs import Signs
from derive.calculus.elimination.linear import LinearSolution, isolate_unknown
from derive.calculus.elimination.stage import (
    EquationStep,
    Stage,
    UnsolvedError,
    WrongSignError,
    make_equation,
)
from derive.derivation import Phrase
from derive.expr import Expr, Mul, Neg, Symbol, make_fresh_name
from derive.expr.signs import POSITIVE
from derive.ops.linalg import make_matrix_power
from derive.simplify import expand_products, normalize_expression, shorten_expression


def solve_for_definite(
    side: Expr, unknown: Symbol, signs: Signs, used_names: frozenset[str]
) -> Stage:
    """C − a·P⁻¹ is the gradient of a convex function of P, and S⁻¹(aS − C)S⁻¹ of one of S⁻¹."""
    inverse = make_matrix_power(unknown, -1)
    placeholder = Symbol(make_fresh_name(used_names, "Q"), unknown.axes, unknown.facts)
    in_inverse = Neg(side.replace({inverse: placeholder}))
    if unknown not in in_inverse.symbols and (
        found := _solve_scaled(in_inverse, placeholder, signs, used_names)
    ):
        value = shorten_expression(make_matrix_power(found.value, -1))
        lines = [
            EquationStep("collect", make_equation(inverse, found.value)),
            EquationStep("invert both sides", make_equation(unknown, value)),
        ]
        return Stage(unknown, value, lines, [], Phrase("it is {convex} in ", unknown))
    cleared = normalize_expression(expand_products(Mul(unknown, side, unknown), [unknown]))
    if found := _solve_scaled(cleared, unknown, signs, used_names):
        lines = [
            EquationStep(
                "multiply on both sides",
                make_equation(shorten_expression(cleared)),
                Phrase("by ", unknown),
            ),
            EquationStep("collect", make_equation(unknown, found.value)),
        ]
        argument = Phrase("it is {convex} as a function of ", inverse)
        return Stage(unknown, found.value, lines, [], argument)
    raise UnsolvedError("it is linear neither in ", unknown, " nor in ", inverse)


def _solve_scaled(
    side: Expr, unknown: Symbol, signs: Signs, used_names: frozenset[str]
) -> LinearSolution | None:
    """Return the solution, if the coefficient of `unknown` is a positive scalar."""
    try:
        found = isolate_unknown(side, unknown, signs, used_names, cancel=False)
    except (NotLinearError, UnsolvedError):
        return None
    if not found.entrywise or not found.pivots[0].is_scalar:
        return None
    if signs.get_entry_sign(found.pivots[0]) != POSITIVE:
        raise WrongSignError("its stationary point is not known to be the optimum")
    return found
