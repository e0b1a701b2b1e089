"""Rules that build a formula together with its constraints, so that they share shape inference."""

from derive.expr import Expr, Relation, Symbol, System
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.function_inlining import copy_syntax
from derive.parsing.syntax import Syntax


def _build_problem(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Return a `System` of the formula and its constraints. `node.value` is the sense."""
    formula = builder.build_expression(node.args[0])
    if node.value != "differentiate" and not formula.is_scalar:
        hint = "Reduce it to a number, as with sum(...), norm(...)^2 or tr(...)."
        builder.raise_error(
            node.location, "A loss must be a scalar, but {0} is {s0}", hint, formula
        )
    return System(formula, *(_stack_constraint(builder, each) for each in node.args[1:]))


def _stack_constraint(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build a constraint, and convert `rows(i, a <= b)` to `rows(i, a) <= rows(i, b)`."""
    stacked = builder.build_expression(node)
    relation = next(each for each in stacked.walk() if isinstance(each, Relation))
    if not any(_is_variable(builder, symbol) for symbol in relation.symbols):
        raise node.location.make_error(
            "This constraint contains no variable",
            "State what is known of the data in a declaration, as in `c: positive`.",
        )
    sides = (
        side if side.is_scalar and not side.free_indices else stacked.replace({relation: side})
        for side in relation.args
    )
    return Relation(relation.sign, *sides)


def _build_constraint(builder: ExpressionBuilder, node: Syntax) -> Expr:
    known_names = set(builder.environment.symbols)
    left, right = builder.build_operands(_pin_variable_entries(builder, node))
    if node.value in (">=", "⪰"):
        left, right = right, left
    sign = "=" if node.value == "=" else "<="
    relation = builder.make_node(Relation, node.location, sign, left, right)
    if not relation.is_scalar and (
        any(side.is_scalar and side.free_indices for side in (left, right))
        or _has_spurious_axis(builder, relation, known_names)
    ):
        cause = "Cannot compare {0}, {s0}, and {1}, {s1}"
        builder.raise_error(node.location, cause, "", left, right)
    if node.value in "⪯⪰" and relation.shape.is_matrix:
        cause = "A semidefinite constraint on {0}, {s0}, is not supported"
        hint = "Declare `S: n x n positive definite`; `<=` and `>=` compare entries."
        builder.raise_error(node.location, cause, hint, right if left.is_scalar else left)
    return relation


def _pin_variable_entries(builder: ExpressionBuilder, node: Syntax) -> Syntax:
    """In a constraint, x_i is an entry of the variable x, unless the problem has a matrix X."""
    result = copy_syntax(node, *(_pin_variable_entries(builder, arg) for arg in node.args))
    environment = builder.environment
    if node.kind == "entry" and node.args[0].kind == "name":
        name = node.args[0].value
        if name in environment.variables and name.capitalize() not in environment.symbols:
            result.value = node.value._replace(by_convention=False)
    return result


def _has_spurious_axis(builder: ExpressionBuilder, relation: Expr, known_names: set[str]) -> bool:
    """Whether `relation` is a vector only by the naming convention, as `sum(x) <= t` is by t."""
    if any(_is_variable(builder, side) for side in relation.args) and len(relation.symbols) == 1:
        return False
    size = builder.sizes.resolve_shape(relation).rows
    owners = [
        symbol
        for symbol in builder.environment.symbols.values()
        if size in builder.sizes.resolve_shape(symbol)
    ]
    are_new_vectors = all(each.name not in known_names and len(each.axes) == 1 for each in owners)
    return bool(owners) and are_new_vectors


def _is_variable(builder: ExpressionBuilder, symbol: Expr) -> bool:
    return isinstance(symbol, Symbol) and symbol.name in builder.environment.variables


SYNTAX_RULES: BuildRules = {"problem": _build_problem, "constraint": _build_constraint}
