"""The declared facts that generated code must validate."""

from collections.abc import Sequence

from derive import expr as e
from derive.analysis.facts import is_nonnegative
from derive.expr import Expr, Formulas, Symbol
from derive.ops import FUNCTIONS, Operation
from derive.ops.signs import get_parameters


def collect_required_facts(formulas: Formulas) -> dict[Symbol, str]:
    """Return the declared facts on which the derived `formulas` may depend."""
    objective = formulas.objective
    # A root of a variable is NaN for a negative one, which a line search can step back from.
    roots = [node for node in formulas.loss.walk() if _is_root_of(node, objective.variables)]
    signed = _find_sign_sensitive(objective.formula, ignored=roots)
    facts = {}
    for symbol in (*objective.scope.symbols, *formulas.directions):
        if symbol.is_symmetric and not symbol.is_scalar:
            facts[symbol] = "symmetric"
        elif symbol in signed and is_nonnegative(symbol):
            facts[symbol] = "nonnegative"
    return facts


def _is_root_of(node: Expr, variables: tuple[Symbol, ...]) -> bool:
    match node:
        case e.Apply("sqrt", (base,)):
            return base in variables
        case e.Power(base, exponent):
            return base in variables and not _is_integer(exponent)
    return False


def _find_sign_sensitive(formula: Expr, ignored: list[Expr]) -> set[Expr]:
    """Return the symbols whose sign allows a root or a kinked function to be simplified."""
    found: set[Expr] = set()
    for node in formula.walk():
        if node not in ignored:
            found.update(*map(_collect_signed_factors, _get_sign_sensitive_operands(node)))
    return found


def _get_sign_sensitive_operands(node: Expr) -> Sequence[Expr]:
    match node:
        case e.Apply(_, (_, _, *_)):
            return get_parameters(node)
        case e.Apply(name, args) if FUNCTIONS[name].kink or FUNCTIONS[name].is_zero_only_at_zero:
            return args
        case Operation(operand) if node.is_norm:
            is_scaled = operand.is_scalar or isinstance(operand, e.Mul | e.Div)
            return [operand] if is_scaled or node.has_entrywise_kinks else []
        case e.Power(operand, exponent) if not _is_integer(exponent):
            return [operand]
    return []


def _is_integer(expr: Expr) -> bool:
    expr = expr.arg if isinstance(expr, e.Neg) else expr
    return isinstance(expr, e.Number) and expr.value.denominator == 1


def _collect_signed_factors(expr: Expr) -> set[Expr]:
    if is_nonnegative(expr):
        return set(expr.symbols)
    if isinstance(expr, e.Mul | e.Hadamard | e.Div | e.Neg | e.Named | e.Transpose):
        return {symbol for arg in expr.args for symbol in _collect_signed_factors(arg)}
    return set()
