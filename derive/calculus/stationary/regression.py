"""A closed form as the least-squares problem that it solves, which code can solve stably."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from derive.analysis.factor_chains import Factors, join_factors, transpose_factors
from derive.analysis.linear_forms import LinearTerm, NotLinearError
from derive.analysis.signs import Signs
from derive.analysis.sum_of_squares import Square, build_linear_system, complete_squares
from derive.calculus.elimination.linear import cancel_common_factors
from derive.expr import (
    ONE,
    Dimension,
    Expr,
    Identity,
    Mul,
    Shape,
    Symbol,
    make_ones,
    make_sum,
    make_zeros,
)
from derive.expr.signs import NONNEGATIVE, POSITIVE
from derive.ops.linalg import Diag
from derive.simplify import (
    are_equivalent,
    negate_expression,
    normalize_expression,
    transpose_expression,
)


@dataclass(frozen=True)
class Block:
    """scale · ‖Σ designs[k] · unknown[k] − target‖², with the rows weighted."""

    scale: Expr
    designs: tuple[Expr, ...]  # one for each unknown
    target: Expr
    weights: Expr | None = None  # of the rows or, shaped like a matrix target, of its entries
    metric: Expr | None = None  # a positive definite matrix, instead of weights


@dataclass(frozen=True)
class Regression:
    unknowns: tuple[Symbol, ...]
    is_transposed: tuple[bool, ...]  # which unknowns occur transposed
    blocks: tuple[Block, ...]
    linear_term: tuple[Expr, ...] | None  # minus the gradient of a linear term, for each unknown
    then: Block | None = None  # for A Z B: the solution so far, transposed, is this one's target

    @property
    def is_by_entries(self) -> bool:
        """Whether each column of the unknown has weights of its own."""
        return any(
            each.weights is not None and each.weights.shape.is_matrix for each in self.blocks
        )


def to_regression(sides: Mapping[Symbol, Expr], signs: Signs) -> Regression | None:
    """Return the matrix least-squares problem with the normal equations `sides`, if any."""
    try:
        equations = build_linear_system(list(sides.values()), list(sides))
        if len(sides) == 1:
            equations = {v: cancel_common_factors(p, signs)[0] for v, p in equations.items()}
        squares, remainder = complete_squares(equations)
        parts = [part for square in squares for part in square.parts if part.unknown]
        is_single = len(sides) == 1
        if is_single and (parts[0].commutes or not any(part.left or part.right for part in parts)):
            return None
        if not all(square.get_weight_sign(signs) <= NONNEGATIVE for square in squares):
            return None
        return _build_regression(tuple(sides), squares, remainder, signs)
    except NotLinearError:
        return None


def _build_regression(
    unknowns: tuple[Symbol, ...],
    squares: list[Square],
    remainder: Mapping[Symbol, list[LinearTerm]],
    signs: Signs,
) -> Regression:
    needs_transpose = not any(p.left for square in squares for p in square.parts if p.unknown)
    squares = [_transpose_square(square) for square in squares] if needs_transpose else squares
    parts = [part for square in squares for part in square.parts if part.unknown]
    transposed = tuple(
        any(p.is_transposed for p in parts if p.unknown is each) for each in unknowns
    )
    if any(
        part.is_transposed != transposed[unknowns.index(part.unknown)]
        for part in parts
        if part.unknown
    ):
        raise NotLinearError
    linear_coefficients = None
    if any(remainder.values()):
        constant_sums = (make_sum((p.coefficient for p in remainder[v]), v.shape) for v in unknowns)
        linear_coefficients = tuple(
            negate_expression(transpose_expression(p) if t else p)
            for p, t in zip(constant_sums, transposed, strict=True)
        )
    blocks = tuple(_build_block(square, unknowns, transposed, signs) for square in squares)
    found = Regression(
        unknowns, transposed, blocks, linear_coefficients, _find_right_factor(squares, signs)
    )
    if all(block.target.is_scalar for block in blocks):
        raise NotLinearError
    if len(unknowns) == 1 and blocks[0].designs[0].shape.columns == 1:  # a mean, in effect
        raise NotLinearError
    if len({block.target.shape.columns for block in blocks}) > 1:
        raise NotLinearError
    if found.then and (linear_coefficients or len(unknowns) > 1):
        raise NotLinearError
    if found.is_by_entries and (
        linear_coefficients or found.then or any(block.metric for block in blocks)
    ):
        raise NotLinearError
    return found


def _transpose_square(square: Square) -> Square:
    return replace(
        square,
        parts=tuple(part.transpose_term() for part in square.parts),
        left_weight=square.right_weight,
        right_weight=square.left_weight,
        weights=square.weights and transpose_expression(square.weights),
    )


def _build_block(
    square: Square, unknowns: Sequence[Symbol], transposed: Sequence[bool], signs: Signs
) -> Block:
    rows, columns = shape = square.residual.shape
    if columns != 1 and (rows == 1 or any(unknown.is_scalar for unknown in unknowns)):
        raise NotLinearError
    designs = []
    for unknown, is_transposed in zip(unknowns, transposed, strict=True):
        count = unknown.shape[is_transposed]
        terms = [_build_design(part, rows) for part in square.parts if part.unknown is unknown]
        designs.append(normalize_expression(make_sum(terms, Shape(rows, count))))
    constants = (part.coefficient for part in square.parts if not part.unknown)
    block = Block(
        square.scale, tuple(designs), negate_expression(make_sum(constants, shape)), square.weights
    )
    return _apply_weight(block, square.left_weight, signs)


def _build_design(part: LinearTerm, rows: Dimension) -> Expr:
    return join_factors(part.scale, Identity(rows), *part.left)


def _apply_weight(block: Block, weight: Factors, signs: Signs) -> Block:
    match weight:
        case ():
            return block
        case (Diag(vector),) if block.weights is None:
            return replace(block, weights=vector)
        case (matrix,) if block.weights is None and signs.get_eigenvalue_sign(matrix) == POSITIVE:
            return replace(block, metric=matrix)
    raise NotLinearError


def _find_right_factor(squares: list[Square], signs: Signs) -> Block | None:
    """Return the common right factor of the unknowns. A right weight alone has no effect."""
    first = squares[0]
    right, weight = first.parts[0].right, first.right_weight
    for square in squares:
        rights = (part.right for part in square.parts if part.unknown)
        if not are_equivalent(join_factors(*square.right_weight), join_factors(*weight)):
            raise NotLinearError
        if not all(are_equivalent(join_factors(*each), join_factors(*right)) for each in rights):
            raise NotLinearError
    if not right:
        if signs.get_chain_sign(weight) != POSITIVE:
            raise NotLinearError
        return None
    design = join_factors(*transpose_factors(right))
    return _apply_weight(Block(ONE, (design,), make_zeros(design.shape)), weight, signs)


def compute_entry_weights(block: Block) -> Expr:
    """Return the weight of each entry of the target of `block`, including its scale."""
    weights, shape = block.weights, block.target.shape
    if weights is None or not weights.shape.is_matrix:
        weights = Mul(Diag(weights), make_ones(shape)) if weights else make_ones(shape)
    return join_factors(block.scale, weights)
