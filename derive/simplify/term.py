"""One term of a sum in normal form, and its conversion to an expression."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from derive.expr import (
    ONE,
    SCALAR,
    Add,
    Apply,
    Div,
    Entry,
    Expr,
    Mul,
    Neg,
    Number,
    Pi,
    Power,
    Shape,
    Size,
    Symbol,
    make_entrywise_product,
    make_product,
)
from derive.simplify.canonical_keys import (
    CanonicalKey,
    compute_chain_key,
    compute_power_key,
    compute_scaled_key,
)

Powers = tuple[tuple[Expr, Expr], ...]  # bases and their scalar exponents

HALF = Number(Fraction(1, 2))
_ATOMIC_SCALARS = (Number, Pi, Size, Symbol)


@dataclass(frozen=True)
class Term:
    """A number, times powers of scalars, times a chain of vectors and matrices."""

    coefficient: Fraction = Fraction(1)
    scalars: Powers = ()
    chain: tuple[Expr, ...] = ()

    @property
    def shape(self) -> Shape:
        if not self.chain:
            return SCALAR
        return Shape(self.chain[0].shape.rows, self.chain[-1].shape.columns)

    def scale_by(self, number: Fraction | int) -> "Term":
        return self if number == 1 else Term(self.coefficient * number, self.scalars, self.chain)

    def with_chain(self, *chain: Expr) -> "Term":
        return Term(self.coefficient, self.scalars, chain)

    @cached_property
    def key(self) -> CanonicalKey:
        """Like terms have the same `key.form`."""
        return compute_scaled_key(
            (compute_power_key(*power) for power in self.scalars), compute_chain_key(self.chain)
        )

    @property
    def scale(self) -> Expr:
        return self.with_chain().expr

    @cached_property
    def expr(self) -> Expr:
        if self.coefficient < 0:
            return Neg(self.scale_by(-1).expr)
        numerator_powers, denominator_powers = _split_fraction(self.scalars)
        numerator, denominator = _split_coefficient(self.coefficient)
        atomic_factors = numerator + [
            _build_power(*each) for each in numerator_powers if isinstance(each[0], _ATOMIC_SCALARS)
        ]
        body = [
            _build_power(*each)
            for each in numerator_powers
            if not isinstance(each[0], _ATOMIC_SCALARS)
        ]
        body += self.chain
        denominator += [_build_power(*each) for each in denominator_powers]
        if not denominator:
            return _build_flat_product(atomic_factors + body)
        leading_types = _ATOMIC_SCALARS if atomic_factors or self.chain else (Number, Pi, Size)
        if body and all(isinstance(base, leading_types) for base, _ in denominator_powers):
            return _build_flat_product(
                [Div(make_product(atomic_factors), make_product(denominator)), *body]
            )
        return Div(_build_flat_product(atomic_factors + body), make_product(denominator))


def build_entrywise_product(powers: Powers) -> Expr:
    numerator_powers, denominator_powers = _split_fraction(powers)
    numerator = make_entrywise_product(_build_power(*each) for each in numerator_powers)
    return (
        Div(numerator, make_entrywise_product(_build_power(*each) for each in denominator_powers))
        if denominator_powers
        else numerator
    )


def _split_fraction(powers: Powers) -> tuple[list[tuple[Expr, Expr]], list[tuple[Expr, Expr]]]:
    """Return the powers of the numerator and of the denominator, each in display order."""
    numerator_powers, denominator_powers = list[tuple[Expr, Expr]](), list[tuple[Expr, Expr]]()
    for base, exponent in sorted(powers, key=lambda power: _get_sort_rank(power[0])):
        match exponent:
            case Number(value) if value < 0:
                denominator_powers.append((base, Number(-value)))
            case Neg(positive):
                denominator_powers.append((base, positive))
            case Add(parts) if all(isinstance(part, Neg) for part in parts):
                denominator_powers.append((base, Add(*(part.args[0] for part in parts))))
            case _:
                numerator_powers.append((base, exponent))
    return numerator_powers, denominator_powers


def _get_sort_rank(base: Expr) -> int:
    if base.has_differential:
        return len(_ATOMIC_SCALARS) + 3
    if isinstance(base, _ATOMIC_SCALARS):
        return _ATOMIC_SCALARS.index(type(base))
    return len(_ATOMIC_SCALARS) + (not isinstance(base, Entry)) + isinstance(base, Add)


def _split_coefficient(value: Fraction) -> tuple[list[Expr], list[Expr]]:
    """Return the numerator and denominator factors. A decimal such as 0.37 is not split."""
    if value.denominator % 5 == 0 and 10**40 % value.denominator == 0:
        return [Number(value)], []
    numerator, denominator = (
        [Number(part)] if part != 1 else [] for part in value.as_integer_ratio()
    )
    return [*numerator], [*denominator]


def _build_power(base: Expr, exponent: Expr) -> Expr:
    if exponent is ONE:
        return base
    return Apply("sqrt", base) if exponent is HALF else Power(base, exponent)


def _build_flat_product(factors: Sequence[Expr]) -> Expr:
    """Return the product of `factors`, with a trailing inner product flattened."""
    if factors and isinstance(factors[-1], Mul):
        return Mul(*factors[:-1], *factors[-1].args)
    return make_product(factors)
