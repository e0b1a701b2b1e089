"""Where a formula is not differentiable."""

from collections.abc import Callable, Collection

from derive.analysis.facts import is_nonnegative, is_positive
from derive.analysis.signs import Signs
from derive.expr import (
    ONE,
    Add,
    Apply,
    Binder,
    Div,
    Entry,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Transpose,
    memoize,
)
from derive.expr.signs import CONVEX, NONNEGATIVE
from derive.ops import FUNCTIONS, Operation
from derive.ops.linalg import SquareOperation
from derive.ops.reductions import Accumulation
from derive.simplify import are_equivalent, transpose_expression


def has_kink(node: Expr) -> bool:
    """Return whether the function or operation of `node` lacks a derivative at some operand."""
    if isinstance(node, Apply):
        return bool(FUNCTIONS[node.function].kink)
    return isinstance(node, Operation) and node.has_kink


def has_entrywise_kinks(node: Expr) -> bool:
    """Return whether a single entry of the operand can put `node` at a kink."""
    return node.has_entrywise_kinks if isinstance(node, Operation) else has_kink(node)


def find_kinks(formula: Expr, variables: Collection[Expr]) -> list[Expr]:
    """Return the nodes with a kink at which `formula` may lack a first or second derivative."""

    def is_smoothed(node: Expr, exponent: Number) -> bool:
        return not has_entrywise_kinks(node) and exponent.value % 2 == 0

    return list(filter(has_kink, _collect_unsmoothed_nodes(formula, variables, is_smoothed)))


def find_nondifferentiable_nodes(formula: Expr, variables: Collection[Expr]) -> list[Expr]:
    """Return the nodes at which `formula` may lack a first derivative, square roots included."""

    def is_smoothed(node: Expr, _: Number) -> bool:
        # A power above 1 removes a kink at which the value is zero.
        return _is_penalty_function(node) or (has_kink(node) and not has_entrywise_kinks(node))

    nodes = _collect_unsmoothed_nodes(formula, variables, is_smoothed)
    return [node for node in nodes if has_kink(node) or _is_root_with_zero(node)]


def _collect_unsmoothed_nodes(
    formula: Expr, variables: Collection[Expr], is_smoothed: Callable[[Expr, Number], bool]
) -> list[Expr]:
    """Return the nonconstant nodes, except those that occur only under a smoothing power."""
    nodes = [node for node in formula.walk() if node.depends_on(variables)]
    unsmoothed = {formula}
    for node in nodes:
        match node:
            case Power(base, Number(value) as exponent) if value > 1 and is_smoothed(
                base, exponent
            ):
                continue
        unsmoothed.update(node.args)
    return [node for node in nodes if node in unsmoothed]


def _is_root_with_zero(node: Expr) -> bool:
    match node:
        case Apply("sqrt", (arg,)):  # a norm, written out
            return Signs().get_entry_sign(arg) == NONNEGATIVE
    return False


def _is_penalty_function(node: Expr) -> bool:
    """Return whether `node` applies a convex function whose minimum is 0, such as `abs`."""
    if not isinstance(node, Apply):
        return False
    function = FUNCTIONS[node.function]
    return function.sign == NONNEGATIVE and function.curvature == CONVEX


class Kinks:
    """Finds the denominators of a derivative that vanish only where the loss has a kink.

    A norm in any form has its minimum where it is 0, so 0 is a subgradient there.
    """

    def __init__(self, loss: Expr) -> None:
        self._poles = {
            _strip_to_zero_set(factor)
            for node in loss.walk()
            for factor in _get_factors(_get_singular_operand(node))
        }

    def is_zero_at_kink(self, denominator: Expr) -> bool:
        return any(
            _is_norm_like(factor)
            and not is_positive(factor)
            and _strip_to_zero_set(factor) not in self._poles
            for factor in _get_factors(denominator)
        )


def _get_singular_operand(node: Expr) -> Expr:
    """Return the operand at whose zeros `node` is infinite, or 1 if there is none."""
    match node:
        case Div(_, operand) | Apply("log", (operand,)):
            return operand
        case Power(base, Neg()):
            return base
        case Power(base, Number(exponent)) if exponent < 0:
            return base
    return ONE


def _get_factors(expr: Expr) -> list[Expr]:
    match expr:
        case Named(_, inner) | Transpose(inner) | Neg(inner):
            return _get_factors(inner)
        case Mul(args) | Hadamard(args) if (
            isinstance(expr, Hadamard) or sum(not arg.is_scalar for arg in args) < 2
        ):
            if not _is_norm_like(expr):
                return [factor for arg in args for factor in _get_factors(arg)]
    return [expr]


def _strip_to_zero_set(expr: Expr) -> Expr:
    """Return `expr` without enclosing powers and norms, which leaves its zeros unchanged."""
    match expr:
        case Power(inner, _) | Named(_, inner) | Transpose(inner):
            return _strip_to_zero_set(inner)
        case Apply(function, (inner,)) if FUNCTIONS[function].is_zero_only_at_zero:
            return _strip_to_zero_set(inner)
        case Operation(inner) if expr.is_norm:
            return _strip_to_zero_set(inner)
    return expr


@memoize
def _is_norm_like(expr: Expr) -> bool:
    """Return whether `expr` is nonnegative by its structure, regardless of declarations."""
    match expr:
        case _ if _is_penalty_function(expr) or (isinstance(expr, Operation) and expr.is_norm):
            return True
        case Power(base, exponent):
            is_even = isinstance(exponent, Number) and exponent.value % 2 == 0
            return is_even or _is_norm_like(base)
        case Apply("sqrt", (inner,)) | Named(_, inner) | Binder(_, inner):
            return _is_norm_like(inner)
        case SquareOperation(inner) if isinstance(expr, Accumulation):
            return _is_square_form(inner)
        case Accumulation() | Transpose() | Entry() | Div():
            return _is_norm_like(expr.args[0])
        case Add(args):
            return any(map(_is_norm_like, args)) and all(
                _is_norm_like(arg) or is_nonnegative(arg) for arg in args
            )
        case Hadamard(args) if len(set(args)) < len(args):
            return True
        case Mul(args) | Hadamard(args):
            return (expr.is_scalar and _is_square_form(expr)) or (
                any(map(_is_norm_like, args))
                and not any(isinstance(arg, Neg | Add) and not _is_norm_like(arg) for arg in args)
            )
    return False


def _is_square_form(expr: Expr) -> bool:
    """Return whether `expr` is BᵀB or BᵀMB, up to scalars and a cyclic permutation."""
    if isinstance(expr, Named):
        return _is_square_form(expr.body)
    if not isinstance(expr, Mul):
        return False
    chain = [arg for arg in expr.args if not arg.is_scalar]
    return any(
        are_equivalent(transpose_expression(left), right)
        for index, left in enumerate(chain)
        for right in chain[index + 1 :]
    )
