"""Matching a pattern against an expression in normal form.

Matrix products match by runs of adjacent factors. A sum or entrywise product of two patterns
matches one operand against the rest; there is no general commutative matching.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from derive.analysis.facts import is_nonnegative, is_positive
from derive.expr import (
    Add,
    Apply,
    Differential,
    Div,
    Expr,
    Hadamard,
    Mul,
    Named,
    Neg,
    Power,
    ShapeError,
    Size,
    Symbol,
    Transpose,
    make_entrywise_product,
    make_product,
    make_size,
    make_sum,
)
from derive.expr.sizes import substitute_sizes
from derive.parsing.size_inference import map_sizes
from derive.simplify import are_equivalent, is_symmetric, negate_expression, transpose_expression

Bindings = dict[Any, Any]  # a pattern's symbols to expressions, and its size names to sizes

_FACT_PREDICATES: dict[str, Callable[[Expr], bool]] = {
    "symmetric": is_symmetric,
    "positive": is_positive,
    "nonnegative": is_nonnegative,
}


def instantiate_pattern(pattern: Expr, bindings: Bindings) -> Expr:
    def substitute_node(node: Expr) -> Expr | None:
        if isinstance(node, Size):
            return make_size(bindings[node.name])
        if not node.args and not node.symbols:
            return map_sizes(node, lambda size: substitute_sizes(size, bindings))
        return bindings.get(node)

    return pattern.transform(substitute_node)


def get_commuting_factors(expr: Expr) -> Sequence[Expr]:
    """The factors of an entrywise product, or of a product of scalars; none of anything else."""
    if isinstance(expr, Hadamard) or (
        isinstance(expr, Mul) and all(a.is_scalar for a in expr.args)
    ):
        return expr.args
    return ()


def _is_negative_sum(expr: Expr) -> bool:
    return isinstance(expr, Add) and all(isinstance(term, Neg) for term in expr.args)


@dataclass(frozen=True)
class Matcher:
    constants: frozenset[str]  # the pattern symbols that only a constant may match
    is_constant: Callable[[Expr], bool]

    def match_pattern(
        self, pattern: Expr, subject: Expr, bindings: Bindings, broadcast: bool = False
    ) -> Iterator[Bindings]:
        """Each way to extend the bindings so that the pattern is the subject."""
        if pattern.symbols <= bindings.keys():
            if are_equivalent(instantiate_pattern(pattern, bindings), subject):
                yield bindings
        elif isinstance(pattern, Symbol):
            yield from self._bind_symbol(pattern, subject, bindings, broadcast)
        elif isinstance(subject, Named):
            yield from self.match_pattern(pattern, subject.body, bindings)
        elif isinstance(pattern, Hadamard):
            yield from self._match_commutative(
                pattern, get_commuting_factors(subject), make_entrywise_product, bindings
            )
        elif isinstance(pattern, Neg) and broadcast and _is_negative_sum(subject):
            yield from self.match_pattern(pattern.arg, negate_expression(subject), bindings)
        elif type(pattern) is not type(subject):
            return
        elif isinstance(pattern, Add):
            yield from self._match_commutative(pattern, subject.args, make_sum, bindings)
        elif isinstance(pattern, Mul):
            yield from self._match_product(pattern.args, subject.args, bindings)
        elif pattern.fields[: -len(pattern.args)] == subject.fields[: -len(subject.args)]:
            if isinstance(subject, Differential) and isinstance(subject.arg, Named):
                return  # expanding a definition is a separate step
            entrywise = isinstance(pattern, Div | Power | Apply)
            yield from self.match_sequence(pattern.args, subject.args, bindings, entrywise)

    def match_sequence(
        self,
        patterns: Sequence[Expr],
        subjects: Sequence[Expr],
        bindings: Bindings,
        broadcast: bool,
    ) -> Iterator[Bindings]:
        if not patterns:
            yield bindings
            return
        for extended in self.match_pattern(patterns[0], subjects[0], bindings, broadcast):
            yield from self.match_sequence(patterns[1:], subjects[1:], extended, broadcast)

    def _bind_symbol(
        self, symbol: Symbol, subject: Expr, bindings: Bindings, broadcast: bool
    ) -> Iterator[Bindings]:
        if symbol.name in self.constants and not self.is_constant(subject):
            return
        extended = {**bindings, symbol: subject}
        if not (broadcast and subject.is_scalar):
            for expected, actual in zip(symbol.shape, subject.shape, strict=True):
                if (
                    extended.setdefault(expected, actual) if isinstance(expected, str) else expected
                ) != actual:
                    return
        declared = subject.facts if isinstance(subject, Symbol) else frozenset()
        if all(
            fact in _FACT_PREDICATES and _FACT_PREDICATES[fact](subject)
            for fact in symbol.facts - declared
        ):
            yield extended

    def _match_commutative(
        self, pattern: Expr, parts: Sequence[Expr], join: Callable[..., Expr], bindings: Bindings
    ) -> Iterator[Bindings]:
        if len(parts) < 2:
            return
        first, second = pattern.args
        if isinstance(first, Symbol) and isinstance(second, Symbol):
            middle = len(parts) // 2  # halves keep a long sum shallow
            sides = [parts[:middle], parts[middle:]]
            if first.name in self.constants:
                sides = [
                    [p for p in parts if self.is_constant(p) is kind] for kind in (True, False)
                ]
            if all(sides):
                yield from self.match_sequence(pattern.args, [*map(join, sides)], bindings, True)
            return
        if isinstance(first, Symbol):
            first, second = second, first
        for position, part in enumerate(parts):
            for extended in self.match_pattern(first, part, bindings, True):
                rest = join([*parts[:position], *parts[position + 1 :]])
                yield from self.match_pattern(second, rest, extended, True)

    def _match_product(
        self, patterns: Sequence[Expr], factors: Sequence[Expr], bindings: Bindings
    ) -> Iterator[Bindings]:
        pattern, *rest = patterns
        for end in range(1, len(factors) - len(rest) + 1) if rest else [len(factors)]:
            try:
                run = make_product(factors[:end])
            except ShapeError:
                continue
            if isinstance(pattern, Transpose) and not isinstance(run, Transpose):
                run = Transpose(transpose_expression(run))
            for extended in self.match_pattern(pattern, run, bindings):
                yield from (
                    self._match_product(rest, factors[end:], extended) if rest else [extended]
                )
