"""The reasons why a second derivative is a sum of squares, and why that sum has its sign."""

from collections.abc import Sequence

from derive.analysis.signs import Signs
from derive.analysis.sum_of_squares import Square
from derive.check import Checker
from derive.check.curvature import check_sign
from derive.derivation import Phrase, join_with_and
from derive.expr import (
    ONE,
    TWO,
    ZERO,
    Div,
    Expr,
    Hadamard,
    Mul,
    Neg,
    Power,
    Relation,
    Size,
    Transpose,
    make_difference,
    make_sum,
    make_symbol,
)
from derive.ops.linalg import Diag
from derive.ops.reductions import Sum, make_squared_norm

_RELATION_SIGNS = {(1,): ">", (0, 1): ">=", (-1,): "<", (-1, 0): "<="}


def describe_square_identity(squares: Sequence[Square]) -> tuple[str, str]:
    """Return the name and the statement of the identity that turns vᵀ∇²J v into `squares`."""
    if any(len(square.parts) > 1 for square in squares):
        return "complete the square", ""
    vector, weights = make_symbol("a", "n"), make_symbol("w", "n")
    if any(isinstance(factor, Diag) for square in squares for factor in square.left_weight):
        form = Mul(Transpose(vector), Diag(weights), vector)
        identity = Relation("=", form, Sum(Hadamard(weights, Power(vector, TWO))))
        return "weighted sum of squares", Phrase(identity)
    if any(each.left_weight or each.right_weight or each.weights for each in squares):
        return "group the factors", ""
    if not all(square.residual.shape.is_column for square in squares):
        return "sum of squares", ""
    identity = Relation("=", Mul(Transpose(vector), vector), make_squared_norm(vector))
    return "definition of the norm", Phrase(identity)


def describe_weights(squares: Sequence[Square], signs: Signs, checker: Checker) -> list[str]:
    """Return the checked sign of each factor that weights one of `squares`."""
    entrywise, claims = [], list[str]()
    for square in squares:
        entrywise += _list_factors(square.scale) + _list_factors(square.weights or ONE)
        for matrix in (*square.left_weight, *square.right_weight):
            if isinstance(matrix, Diag):
                entrywise += _list_factors(matrix.arg)
        for chain in (square.left_weight, square.right_weight):
            if len(chain) == 1 and not isinstance(chain[0], Diag):
                sign = signs.get_chain_sign(chain)
                side = "negative" if -1 in sign else "positive"
                claims.append(Phrase(chain[0], f" is {side} {'semi' * (0 in sign)}definite"))
    relations = {}
    for factor in entrywise:
        if relation := _RELATION_SIGNS.get(tuple(sorted(signs.get_entry_sign(factor)))):
            check_sign(checker, factor, 1 if ">" in relation else -1)
            relations[factor] = relation
    probabilities = [
        factor
        for factor, relation in relations.items()
        if relation == relations.get(make_difference(ONE, factor)) == ">"
    ]
    for factor in probabilities:
        claims.append(Phrase(Relation("<", ZERO, Relation("<", factor, ONE))))
    described = {*probabilities, *(make_difference(ONE, each) for each in probabilities)}
    claims += [
        Phrase(Relation(relation, factor, ZERO))
        for factor, relation in relations.items()
        if factor not in described
    ]
    return list(dict.fromkeys(claims))


def _list_factors(weight: Expr) -> list[Expr]:
    """Return the entrywise factors of `weight` whose sign is not evident."""
    is_scaling = isinstance(weight, Mul) and sum(not each.is_scalar for each in weight.args) <= 1
    if is_scaling or isinstance(weight, Hadamard | Div | Neg):
        return [factor for arg in weight.args for factor in _list_factors(arg)]
    is_square = isinstance(weight, Power) and weight.exponent is TWO
    return [] if is_square or isinstance(weight, Size) or not weight.symbols else [weight]


def describe_strictness(
    squares: Sequence[Square], directions: Sequence[Expr], signs: Signs
) -> Phrase:
    """Name the squares that are zero only where every one of `directions` is."""
    definite = [
        square
        for square in squares
        if len(square.parts) == 1 and square.determines_unknown(square.parts[0], signs)
    ]
    subject: Expr | str = "their sum"
    if {square.parts[0].unknown for square in definite} == set(directions):
        subject = make_sum(square.expr for square in definite)
    verb = " is zero" if len(directions) == 1 else " are zero"
    return Phrase(subject, " is zero only if ", join_with_and(directions), verb)
