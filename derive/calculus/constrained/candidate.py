"""A solution of the KKT conditions, as data: nothing here is checked yet."""

from collections.abc import Iterable
from dataclasses import dataclass

from derive.analysis.facts import is_positive
from derive.calculus.constrained.lagrangian import Lagrangian
from derive.calculus.elimination.conditions import Condition
from derive.calculus.elimination.means import simplify_estimate
from derive.calculus.elimination.stage import EquationStep, substitute_values
from derive.expr import (
    ZERO,
    Apply,
    Expr,
    Mul,
    Neg,
    Number,
    Ones,
    Symbol,
    Transpose,
    is_zero,
    make_ones,
    make_zeros,
)
from derive.ops import Operation
from derive.ops.linalg import get_inverse_operand
from derive.ops.reductions import RowSum, Sum
from derive.simplify import estimate_cost, expand_products, normalize_expression
from derive.simplify.one_hot import evaluate_unit_sum, is_one_hot

_MAX_EXPANSION_COST = 120


@dataclass(frozen=True)
class Candidate:
    lagrangian: Lagrangian
    values: dict[Symbol, Expr]  # of the variables and the multipliers, in terms of the data
    lines: list[EquationStep]
    conditions: list[Condition]
    argument: str  # complete sentences that say why it is the global optimum
    is_stationary: bool = True  # False if it may lie at a kink of the Lagrangian


def substitute_zeros(expr: Expr, symbols: Iterable[Symbol]) -> Expr:
    zeros = {each: make_zeros(each.shape) for each in symbols}
    return fold_functions(substitute_values(expr, zeros))


def fold_functions(expr: Expr) -> Expr:
    """Return the normal form, without the trivial calls that a substitution leaves."""

    def fold_call(node: Expr) -> Expr | None:
        match node:
            case Operation(arg) if node.is_norm and is_zero(arg):
                return ZERO
            case Operation(Neg(arg)) if node.parity == 1:
                return node.with_args(fold_functions(arg))
            case Apply("log", (Apply("exp", (arg,)),)):
                return fold_functions(arg)
            case Sum(Mul((Transpose(matrix), Ones()))) if is_one_hot(matrix):
                return evaluate_unit_sum(Sum(matrix), matrix)
            case Apply("relu", (Number(value),)):
                return Number(value) if value > 0 else ZERO
            case Apply("sign", (arg,)) if is_positive(arg):
                return make_ones(arg.shape)
        return None

    return normalize_expression(normalize_expression(expr).transform(fold_call))


def restore_solves(expr: Expr) -> Expr:
    """Write the sums of an inverse as products with ones, which need one linear solve."""

    def restore_product(node: Expr) -> Expr | None:
        if not isinstance(node, Sum | RowSum):
            return None
        rows, columns = node.arg.shape
        if get_inverse_operand(node.arg.args[0] if isinstance(node.arg, Mul) else node.arg) is None:
            return None
        left = [Transpose(Ones(rows))] if isinstance(node, Sum) else []
        return Mul(*left, node.arg, *([Ones(columns)] if columns != 1 else []))

    return expr.transform(restore_product)


def simplify_value(value: Expr) -> Expr:
    value = fold_functions(value)
    forms = [value]
    if estimate_cost(value) <= _MAX_EXPANSION_COST:
        forms.append(expand_products(value))
    return min(map(simplify_estimate, forms), key=estimate_cost)


def list_equation_lines(lines: Iterable[EquationStep]) -> list[EquationStep]:
    """Return `lines` without those that repeat an earlier equation."""
    unique: dict[Expr, EquationStep] = {}
    for line in lines:
        unique.setdefault(line.equation, line)
    return list(unique.values())
