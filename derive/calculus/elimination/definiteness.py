"""Whether a quadratic form is a sum of squares of one sign, and when it is then definite."""

from collections.abc import Sequence
from dataclasses import dataclass

from derive.analysis.factor_chains import join_factors, transpose_factors
from derive.analysis.linear_forms import LinearTerm, NotLinearError
from derive.analysis.signs import Signs
from derive.analysis.sum_of_squares import Square, build_linear_system, complete_squares
from derive.calculus.elimination.conditions import Condition, make_condition
from derive.derivation import Phrase, join_with_and
from derive.expr import Expr, Symbol, Transpose
from derive.ops.linalg import Diag


@dataclass(frozen=True)
class SemidefiniteForm:
    squares: list[Square]
    strict_if: list[Condition] | None  # the conditions for definiteness; None if unknown


def find_semidefinite_form(
    sides: Sequence[Expr], unknowns: Sequence[Symbol], sign: int, signs: Signs
) -> SemidefiniteForm | None:
    """Return the quadratic with gradient `sides` as squares, if no weight has sign -`sign`."""
    try:
        squares, _ = complete_squares(build_linear_system(sides, unknowns))
    except NotLinearError:
        return None
    if any(-sign in square.get_weight_sign(signs) for square in squares):
        return None
    return SemidefiniteForm(squares, _find_rank_conditions(squares, unknowns, signs))


def _find_rank_conditions(
    squares: Sequence[Square], unknowns: Sequence[Symbol], signs: Signs
) -> list[Condition] | None:
    """Return the rank conditions that make `squares` definite, or None if none is known."""
    free = set(unknowns)
    while True:
        active = [(square, [p for p in square.parts if p.unknown in free]) for square in squares]
        active = [(square, parts) for square, parts in active if parts]
        determined = {
            p[0].unknown
            for square, p in active
            if len(p) == 1 and square.determines_unknown(p[0], signs)
        }
        if not determined:
            break
        free -= determined
    if not free:
        return []
    if len(active) != 1 or len(active[0][1]) != len(free):
        return None
    return _find_full_rank_conditions(*active[0], signs)


def _find_full_rank_conditions(
    square: Square, parts: list[LinearTerm], signs: Signs
) -> list[Condition] | None:
    where = Phrase()
    if 0 in square.get_weight_sign(signs):
        match square.left_weight:
            case (Diag(weights),) if (
                0 not in signs.get_entry_sign(square.scale) and not square.right_weight
            ):
                where = Phrase(" in the rows where ", weights, " is not zero")
            case _:
                return None
    if any(0 in signs.get_entry_sign(part.scale) for part in parts):
        return None
    if len(parts) > 1:
        if any(part.right or not part.left for part in parts):
            return None
        columns = join_with_and([join_factors(*part.left) for part in parts])
        words = Phrase("the columns of ", columns, " together are linearly independent", where)
        return [make_condition("full rank", None, words)]
    found = []
    for side, chain in (("column", parts[0].left), ("row", transpose_factors(parts[0].right))):
        if not signs.is_injective(chain):
            is_wide = side == "row" and chain[-1].shape.columns != 1
            matrix = join_factors(*(transpose_factors(chain) if is_wide else chain))
            if side == "column" and isinstance(matrix, Transpose) and matrix.shape.is_matrix:
                side, matrix = "row", matrix.arg
            claim = f" has full {side} rank" if matrix.shape.is_matrix else " is not zero"
            if chain[-1].shape.columns != 1 and any(f.shape.rows == 1 for f in chain):
                return None  # it has rank one
            found.append(make_condition("full rank", None, matrix, claim, where))
    return found or None
