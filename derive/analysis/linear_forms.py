"""Decomposes an expression into terms that are linear in a set of unknowns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from derive.analysis.factor_chains import Factors, join_factors, split_scale, transpose_factors
from derive.expr import (
    ONE,
    Add,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Neg,
    Shape,
    Symbol,
    Transpose,
    is_zero,
    make_entrywise_product,
    make_ones,
    make_product,
)
from derive.ops import Operation
from derive.ops.linalg import Diag, Trace
from derive.simplify import get_terms, negate_expression, normalize_expression, transpose_expression
from derive.simplify.canonical_keys import compute_key

_MAX_TERMS = 400


class NotLinearError(Exception):
    """The expression is not a sum of constants and of products around one unknown."""


@dataclass(frozen=True)
class Mask:
    """weights .* (left · unknown · right), which replaces the unknown in a `LinearTerm`."""

    weights: Expr
    left: Factors
    right: Factors


@dataclass(frozen=True)
class LinearTerm:
    """scale · left · unknown · right. For a constant, or a scalar unknown, all is in `left`."""

    unknown: Symbol | None
    scale: Expr = ONE
    left: Factors = ()
    right: Factors = ()
    is_transposed: bool = False  # whether the unknown is transposed
    mask: Mask | None = None

    @property
    def commutes(self) -> bool:
        return self.unknown is None or self.unknown.is_scalar

    @property
    def coefficient(self) -> Expr:
        return join_factors(self.scale, *self.left)

    def scale_by(self, scale: Expr) -> "LinearTerm":
        return replace(self, scale=join_factors(self.scale, scale))

    def multiply_sides(self, left: Factors, right: Factors = ()) -> "LinearTerm":
        if self.commutes:
            return replace(self, left=left + self.left + right)
        return replace(self, left=left + self.left, right=self.right + right)

    def transpose_term(self) -> "LinearTerm":
        if self.unknown is None or self.unknown.is_scalar:
            return replace(self, left=transpose_factors(self.left))
        mask = self.mask and Mask(
            transpose_expression(self.mask.weights),
            transpose_factors(self.mask.right),
            transpose_factors(self.mask.left),
        )
        is_transposed = not self.is_transposed and not self.unknown.is_symmetric
        return LinearTerm(
            self.unknown,
            self.scale,
            transpose_factors(self.right),
            transpose_factors(self.left),
            is_transposed,
            mask,
        )


def to_linear_form(expr: Expr, unknowns: Collection[Expr]) -> list[LinearTerm]:
    """Return terms whose sum is `expr`. Products are not simplified, which preserves AᵀWA."""
    return _LinearFormExtractor(frozenset(unknowns)).extract_terms(expr)


def collect_linear_terms(linear_terms: Iterable[LinearTerm]) -> list[LinearTerm]:
    """Merge like terms, and drop those that cancel."""
    groups: dict[object, tuple[LinearTerm, Expr]] = {}
    for linear_term in linear_terms:
        (a, left), (b, right) = (
            _compute_term_key(linear_term.left),
            _compute_term_key(linear_term.right),
        )
        chain_scale = join_factors(a, b)
        key: tuple[object, ...] = (
            linear_term.unknown,
            linear_term.is_transposed,
            linear_term.mask,
            left,
            right,
        )
        if linear_term.commutes and not left:
            key = (
                *key,
                compute_key(chain_scale).form,
                compute_key(normalize_expression(linear_term.scale)).form,
            )
        if key in groups:
            first, first_chain_scale = groups[key]
            scale = normalize_expression(
                Add(first.scale, Div(Mul(linear_term.scale, chain_scale), first_chain_scale))
            )
            linear_term, chain_scale = replace(first, scale=scale), first_chain_scale
        groups[key] = linear_term, chain_scale
    kept = [
        linear_term
        for linear_term, chain_scale in groups.values()
        if not is_zero(join_factors(linear_term.scale, chain_scale))
    ]
    return _cancel_opposite_scalars(kept)


def _cancel_opposite_scalars(linear_terms: list[LinearTerm]) -> list[LinearTerm]:
    """Cancel pairs such as 1ᵀ1 and −m, where one has a chain and the other a scale."""
    for first in linear_terms:
        if first.commutes and (value := first.coefficient).is_scalar:
            for second in linear_terms:
                if second.unknown is first.unknown and second.coefficient is negate_expression(
                    value
                ):
                    rest = [
                        each for each in linear_terms if each is not first and each is not second
                    ]
                    return _cancel_opposite_scalars(rest)
    return linear_terms


def _compute_term_key(chain: Factors) -> tuple[Expr, tuple[object, ...]]:
    scale, factors = split_scale(make_product(chain))
    return scale, tuple(compute_key(f) for f in factors if not isinstance(f, Identity))


class _LinearFormExtractor:
    def __init__(self, unknowns: frozenset[Expr]) -> None:
        self.unknowns = unknowns
        self.cache: dict[Expr, list[LinearTerm]] = {}

    def extract_terms(self, expr: Expr) -> list[LinearTerm]:
        if expr not in self.cache:
            linear_terms = (
                self._compute_terms(expr)
                if expr.depends_on(self.unknowns)
                else _make_constant_terms(expr)
            )
            if len(linear_terms) > _MAX_TERMS:
                raise NotLinearError
            if expr.is_scalar:  # vᵀa equals aᵀv
                linear_terms = [
                    linear_term.transpose_term() if linear_term.is_transposed else linear_term
                    for linear_term in linear_terms
                ]
            self.cache[expr] = linear_terms
        return self.cache[expr]

    def _compute_terms(self, expr: Expr) -> list[LinearTerm]:
        match expr:
            case Symbol():
                return [LinearTerm(expr)]
            case Named(_, arg):
                return self.extract_terms(arg)
            case Add(args):
                return [
                    linear_term
                    for arg in args
                    for linear_term in self._broadcast_terms(arg, expr.shape)
                ]
            case Neg(arg):
                return [linear_term.scale_by(Neg(ONE)) for linear_term in self.extract_terms(arg)]
            case Transpose(arg):
                return [linear_term.transpose_term() for linear_term in self.extract_terms(arg)]
            case Mul(factors):
                return self._extract_product(factors)
            case Hadamard(factors):
                index = self._find_unknown_index(factors)
                return self._extract_hadamard(
                    factors[index], make_entrywise_product(_remove_factor(factors, index))
                )
            case Div(numerator, denominator) if not denominator.depends_on(self.unknowns):
                return self._extract_hadamard(numerator, Div(ONE, denominator))
            case Operation() if expr.is_linear and not expr.is_diagonal and (body := expr.expand()):
                return self.extract_terms(body)
            case Trace(arg) if all(linear_term.commutes for linear_term in self.extract_terms(arg)):
                return [
                    LinearTerm(p.unknown, normalize_expression(Trace(p.coefficient)))
                    for p in self.extract_terms(arg)
                ]
        raise NotLinearError

    def _find_unknown_index(self, factors: Factors) -> int:
        positions = [
            index for index, factor in enumerate(factors) if factor.depends_on(self.unknowns)
        ]
        if len(positions) != 1:
            raise NotLinearError
        return positions[0]

    def _broadcast_terms(self, expr: Expr, shape: Shape) -> list[LinearTerm]:
        return (
            self.extract_terms(expr)
            if expr.shape == shape
            else self._extract_scaling(expr, make_ones(shape))
        )

    def _extract_scaling(self, scalar: Expr, constant: Expr) -> list[LinearTerm]:
        """Return the terms of `scalar`, which is linear in the unknowns, times `constant`."""
        scale, chain = split_scale(constant)
        linear_terms = [linear_term.scale_by(scale) for linear_term in self.extract_terms(scalar)]
        return [_scale_constant(linear_term, chain, constant.shape) for linear_term in linear_terms]

    def _extract_product(self, factors: Factors) -> list[LinearTerm]:
        for end in range(len(factors) - 1, 1, -1):
            if Mul(*factors[:end]).is_scalar and not factors[end - 1].is_scalar:
                return self._extract_product((Mul(*factors[:end]), *factors[end:]))
        index = self._find_unknown_index(factors)
        if factors[index].is_scalar:
            return self._extract_scaling(
                factors[index], make_product(_remove_factor(factors, index))
            )
        scale = make_product(factor for factor in factors if factor.is_scalar)
        left, right = (
            tuple(factor for factor in side if not factor.is_scalar)
            for side in (factors[:index], factors[index + 1 :])
        )
        return [
            linear_term.multiply_sides(left, right).scale_by(scale)
            for linear_term in self.extract_terms(factors[index])
        ]

    def _extract_hadamard(self, expr: Expr, weights: Expr) -> list[LinearTerm]:
        if expr.is_scalar or weights.is_scalar:
            return self._extract_product((expr, weights))
        weights = normalize_expression(weights)
        if expr.shape.is_column:
            return [
                linear_term.multiply_sides((Diag(weights),))
                for linear_term in self.extract_terms(expr)
            ]
        if expr.shape.is_row:
            return [
                linear_term.multiply_sides((), (Diag(transpose_expression(weights)),))
                for linear_term in self.extract_terms(expr)
            ]
        return [_apply_mask(linear_term, weights) for linear_term in self.extract_terms(expr)]


def _remove_factor(factors: Factors, index: int) -> Factors:
    return factors[:index] + factors[index + 1 :]


def _make_constant_terms(expr: Expr) -> list[LinearTerm]:
    return [LinearTerm(None, term.scale, term.chain) for term in get_terms(expr)]


def _scale_constant(scalar: LinearTerm, chain: Factors, shape: Shape) -> LinearTerm:
    if not chain:
        return scalar
    if shape.is_column:
        return scalar.multiply_sides(chain)
    if scalar.commutes:
        return LinearTerm(scalar.unknown, scalar.coefficient, chain)
    for end, factor in enumerate(chain, 1):
        if factor.shape.is_column:
            return scalar.multiply_sides(chain[:end], chain[end:])
    if shape.is_row:
        return scalar.multiply_sides((), chain)
    raise NotLinearError


def _apply_mask(linear_term: LinearTerm, weights: Expr) -> LinearTerm:
    if linear_term.commutes:
        return replace(
            linear_term,
            left=(normalize_expression(Hadamard(weights, make_product(linear_term.left))),),
        )
    if linear_term.mask and (linear_term.left or linear_term.right):
        raise NotLinearError
    mask = Mask(weights, linear_term.left, linear_term.right)
    if linear_term.mask:
        mask = replace(
            linear_term.mask,
            weights=normalize_expression(Hadamard(weights, linear_term.mask.weights)),
        )
    return replace(linear_term, left=(), right=(), mask=mask)
