"""Completing the square: a linear system as the gradient of a sum of weighted squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from derive.analysis.factor_chains import Factors, join_factors, split_gram, transpose_factors
from derive.analysis.inner_products import (
    divide_entrywise,
    find_quotient,
    get_summand,
    split_weighted_square,
    to_sum_form,
)
from derive.analysis.linear_forms import (
    LinearTerm,
    Mask,
    NotLinearError,
    collect_linear_terms,
    to_linear_form,
)
from derive.analysis.signs import Signs
from derive.expr import (
    ONE,
    TWO,
    Add,
    Div,
    Expr,
    Hadamard,
    Mul,
    Neg,
    Ones,
    Power,
    Symbol,
    Transpose,
    is_zero,
    make_product,
    make_sum,
)
from derive.expr.signs import ANY, NULL, Sign, multiply_signs
from derive.ops.linalg import Diag, Trace
from derive.ops.reductions import Sum, make_squared_norm
from derive.simplify import are_equivalent, get_terms, normalize_expression

Equations = dict[Symbol, list[LinearTerm]]


@dataclass(frozen=True)
class Square:
    """scale · ⟨r, left_weight · r · right_weight⟩, or with `weights .* r`; r sums the parts."""

    scale: Expr
    parts: tuple[
        LinearTerm, ...
    ]  # the first contains the unknown that the square was completed for
    left_weight: Factors = ()
    right_weight: Factors = ()
    weights: Expr | None = None

    @property
    def residual(self) -> Expr:
        return normalize_expression(make_sum(map(build_term_expression, self.parts)))

    @property
    def expr(self) -> Expr:
        r = self.residual
        match self.left_weight, self.right_weight:
            case _ if self.weights is not None:
                body: Expr = Sum(Hadamard(self.weights, Power(r, TWO)))
            case (), ():
                body = make_squared_norm(r)
            case (Diag(weights),), () if r.shape.is_column:
                body = Sum(Hadamard(weights, Power(r, TWO)))
            case left, right:
                body = Mul(Transpose(r), *left, r, *right)
                body = body if body.is_scalar else Trace(body)
        return body if self.scale is ONE else join_factors(self.scale, body)

    def get_weight_sign(self, signs: Signs) -> Sign:
        """Return the sign of the square wherever r is nonzero."""
        weights = [signs.get_chain_sign(self.left_weight), signs.get_chain_sign(self.right_weight)]
        if self.weights is not None:
            weights.append(signs.get_entry_sign(self.weights))
        return (
            ANY
            if any(w >= {-1, 1} for w in weights)
            else multiply_signs(signs.get_entry_sign(self.scale), *weights)
        )

    def determines_unknown(self, part: LinearTerm, signs: Signs) -> bool:
        """Return whether the square is definite in the unknown of `part` alone."""
        outer = signs.is_injective(part.left) and signs.is_injective(transpose_factors(part.right))
        return (
            outer
            and 0 not in signs.get_entry_sign(part.scale)
            and not self.get_weight_sign(signs) & NULL
        )


def build_term_expression(linear_term: LinearTerm) -> Expr:
    middle: list[Expr] = []
    if linear_term.unknown is not None:
        middle = [
            Transpose(linear_term.unknown) if linear_term.is_transposed else linear_term.unknown
        ]
    if linear_term.mask:
        middle = [
            Hadamard(
                linear_term.mask.weights,
                make_product([*linear_term.mask.left, *middle, *linear_term.mask.right]),
            )
        ]
    return join_factors(linear_term.scale, *linear_term.left, *middle, *linear_term.right)


def build_linear_system(sides: Sequence[Expr], unknowns: Sequence[Symbol]) -> Equations:
    """Return the linear terms of each unknown's equation."""
    pairs = zip(unknowns, sides, strict=True)
    return {unknown: _collect_terms(to_linear_form(side, unknowns)) for unknown, side in pairs}


def _collect_terms(linear_terms: list[LinearTerm]) -> list[LinearTerm]:
    return collect_linear_terms(map(to_sum_form, linear_terms))


def complete_squares(equations: Equations) -> tuple[list[Square], Equations]:
    """Return squares and remaining constants whose gradient is twice `equations`.

    `equations` must be a gradient. Raises NotLinearError if no squares are found.
    """
    pending, squares, remainder = dict(equations), list[Square](), Equations()
    while pending:
        unknown = max(pending, key=lambda symbol: len(symbol.axes))
        linear_terms = [
            each
            for linear_term in pending.pop(unknown)
            for each in _expand_sums(linear_term, unknown)
        ]
        found = _merge_squares(
            [
                _make_square(linear_term)
                for linear_term in linear_terms
                if linear_term.unknown is unknown
            ]
        )
        found.sort(key=lambda square: -len(_get_adjoint(square, square.parts[0])[0]))
        remainder[unknown] = []
        for linear_term in linear_terms:
            # By symmetry, terms in an earlier unknown were absorbed with its equation.
            is_pending = linear_term.unknown is None or linear_term.unknown in pending
            if is_pending and not _absorb_term(found, linear_term):
                if linear_term.unknown is not None:
                    raise NotLinearError
                remainder[unknown].append(linear_term)
        for square in found:
            _subtract_square(square, pending)
        squares += found
    return squares, remainder


def _expand_sums(linear_term: LinearTerm, unknown: Symbol) -> list[LinearTerm]:
    """Split (A + B)v into Av + Bv, so that each term can form its own square."""
    match linear_term.left:
        case (Add() as matrix,) if linear_term.unknown is unknown and not linear_term.mask:
            return [
                replace(linear_term, left=term.chain).scale_by(term.scale)
                for term in get_terms(matrix)
            ]
    return [linear_term]


def _make_square(linear_term: LinearTerm) -> Square:
    if linear_term.is_transposed:
        raise NotLinearError
    if mask := linear_term.mask:
        if not (
            _are_equal_chains(transpose_factors(linear_term.left), mask.left)
            and _are_equal_chains(transpose_factors(linear_term.right), mask.right)
        ):
            raise NotLinearError
        part = LinearTerm(linear_term.unknown, ONE, mask.left, mask.right)
        return Square(linear_term.scale, (part,), weights=mask.weights)
    vector = get_summand(linear_term.left) if linear_term.commutes else None
    left, left_weight = split_weighted_square(vector) if vector else split_gram(linear_term.left)
    right, right_weight = split_gram(linear_term.right)
    part = LinearTerm(linear_term.unknown, ONE, left, transpose_factors(right))
    return Square(linear_term.scale, (part,), left_weight, right_weight)


def _merge_squares(squares: list[Square]) -> list[Square]:
    """Return one square per residual, so that weights of mixed sign are summed first."""
    groups: dict[object, list[Square]] = {}
    for square in squares:
        key = square.parts, square.right_weight, square.weights is None
        groups.setdefault(key, []).append(square)
    # Weights can cancel, and a square of weight zero cannot absorb a cross term.
    return [square for square in map(_add_squares, groups.values()) if not _has_zero_weight(square)]


def _has_zero_weight(square: Square) -> bool:
    factors = square.scale, *square.left_weight, square.weights or ONE
    return any(is_zero(normalize_expression(factor)) for factor in factors)


def _add_squares(group: list[Square]) -> Square:
    first = group[0]
    if len(group) == 1:
        return first
    if first.weights is not None:
        weights = make_sum(Mul(each.scale, each.weights or ONE) for each in group)
        return replace(first, scale=ONE, weights=normalize_expression(weights))
    cores = [each.left_weight for each in group]
    if not any(cores) or first.residual.is_scalar:
        scales = (make_product([each.scale, *each.left_weight]) for each in group)
        return replace(first, scale=normalize_expression(make_sum(scales)), left_weight=())
    if all(not core or (len(core) == 1 and isinstance(core[0], Diag)) for core in cores):
        weights = make_sum(
            make_product([each.scale, *(core.args[0] for core in each.left_weight)])
            for each in group
        )
        return replace(first, scale=ONE, left_weight=(Diag(normalize_expression(weights)),))
    unit = Diag(Ones(first.residual.shape.rows))
    matrix = make_sum(make_product([each.scale, *(each.left_weight or [unit])]) for each in group)
    return replace(first, scale=ONE, left_weight=(normalize_expression(matrix),))


def _get_adjoint(square: Square, part: LinearTerm) -> tuple[Factors, Factors]:
    """Return the factors left and right of r in the equation of the unknown of `part`."""
    return transpose_factors(
        part.left
    ) + square.left_weight, square.right_weight + transpose_factors(part.right)


def _absorb_term(squares: list[Square], linear_term: LinearTerm) -> bool:
    """Add the source of `linear_term` to the first residual that can produce it."""
    for index, square in enumerate(squares):
        if (part := _get_source_term(square, linear_term)) is not None:
            part = part.scale_by(Div(ONE, square.scale))
            if part.unknown is None and part.scale.depends_on(square.scale.symbols):
                continue  # that would divide by a scale which may be zero
            squares[index] = replace(square, parts=(*square.parts, part))
            return True
    return False


def _get_source_term(square: Square, linear_term: LinearTerm) -> LinearTerm | None:
    prefix, suffix = _get_adjoint(square, square.parts[0])
    vector = get_summand(linear_term.left) if linear_term.commutes and prefix else None
    left = find_quotient(vector, prefix) if vector else _strip_prefix(linear_term.left, prefix)
    if left is None:
        return None
    if linear_term.commutes:
        rest = _strip_prefix(transpose_factors(left), transpose_factors(suffix))
        if rest is not None and square.weights is not None:
            return _remove_weight(
                linear_term, join_factors(*transpose_factors(rest)), square.weights
            )
        return None if rest is None else replace(linear_term, left=transpose_factors(rest))
    if (square.weights is None) != (linear_term.mask is None):
        return None
    right = _strip_prefix(transpose_factors(linear_term.right), transpose_factors(suffix))
    if right is None:
        return None
    if linear_term.mask is None:
        return replace(linear_term, left=left, right=transpose_factors(right))
    if left or right or linear_term.mask.weights is not square.weights:
        return None
    return replace(linear_term, left=linear_term.mask.left, right=linear_term.mask.right, mask=None)


def _remove_weight(linear_term: LinearTerm, matrix: Expr, weights: Expr) -> LinearTerm | None:
    if matrix.shape != weights.shape or (rest := divide_entrywise(matrix, weights)) is None:
        return None
    return replace(linear_term, left=(rest,))


def _strip_prefix(chain: Factors, prefix: Factors) -> Factors | None:
    """Return the rest of `chain`, if it starts with `prefix`."""
    if not prefix:
        return chain
    if chain and are_equivalent(chain[0], prefix[0]):
        return _strip_prefix(chain[1:], prefix[1:])
    if chain and isinstance(prefix[0], Diag) and chain[0].shape.is_column:
        rest = divide_entrywise(chain[0], prefix[0].arg)  # w .* y is diag(w) y
        return _strip_prefix((rest, *chain[1:]), prefix[1:]) if rest else None
    return None


def _subtract_square(square: Square, equations: Equations) -> None:
    """Subtract the gradient of `square` from the equations of the later unknowns."""
    for part in square.parts:
        if part.unknown in equations:
            assert part.unknown is not None
            linear_terms = [_compute_cross_term(square, part, other) for other in square.parts]
            equations[part.unknown] = _collect_terms([*equations[part.unknown], *linear_terms])


def _compute_cross_term(square: Square, part: LinearTerm, other: LinearTerm) -> LinearTerm:
    """Return the negated contribution of `other` to the equation of the unknown of `part`."""
    if square.weights is not None:
        if other.commutes or part.commutes:
            raise NotLinearError
        other = replace(
            other, left=(), right=(), mask=Mask(square.weights, other.left, other.right)
        )
    if part.commutes and not square.residual.shape.columns == 1:
        raise NotLinearError
    linear_term = other.multiply_sides(*_get_adjoint(square, part)).scale_by(
        Neg(Mul(square.scale, part.scale))
    )
    return linear_term.transpose_term() if part.is_transposed else linear_term


def _are_equal_chains(first: Factors, second: Factors) -> bool:
    return len(first) == len(second) and all(map(are_equivalent, first, second))
