"""The conditions under which a formula is defined."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from derive.analysis.signs import Signs
from derive.expr import ONE, Apply, Div, Entry, Expr, Mul, Number, Ones, Power, Transpose
from derive.expr.signs import POSITIVE
from derive.expr.structured import IndexVector
from derive.ops import FUNCTIONS, Operation
from derive.simplify import normalize_expression, to_term


@dataclass(frozen=True)
class Restriction:
    """A `Requirement` of `node`: the condition `kind` on `subject`."""

    kind: str
    subject: Expr
    node: Expr

    def is_strictly_satisfied(self, signs: Signs) -> bool:
        """Return whether `signs` imply the strict condition, so that `node` is smooth."""
        if self.kind == "positive definite":
            return signs.get_eigenvalue_sign(self.subject) == POSITIVE
        sign = signs.get_entry_sign(self.subject)
        return self.kind != "periodic" and (
            sign == POSITIVE or (self.kind == "nonzero" and 0 not in sign)
        )


def collect_restrictions(formula: Expr, variables: Collection[Expr]) -> list[Restriction]:
    found = (each for node in formula.walk() for each in _get_node_restrictions(node))
    return [each for each in found if each.subject.depends_on(variables)]


def _get_node_restrictions(node: Expr) -> Iterator[Restriction]:
    match node:
        case Apply(function, args):
            for kind, subject in FUNCTIONS[function].get_requirements(args):
                yield Restriction(
                    kind, subject if subject in args else normalize_expression(subject), node
                )
        case Operation():
            for kind, subject in node.get_requirements():
                yield Restriction(kind, subject, node)
        case Div(_, denominator):
            yield Restriction("nonzero", denominator, node)
        case Power(base, Number(value)) if value.denominator == 1:
            if value < 0:
                yield Restriction("nonzero", base, node)
        case Power(base, exponent) if (start := _get_first_index(exponent)) is not None:
            if start < 0:
                yield Restriction("nonzero", base, node)
        case Power(base, exponent):
            is_increasing = isinstance(exponent, Number) and exponent.value > 0
            yield Restriction("nonnegative" if is_increasing else "positive", base, node)


def _get_first_index(exponent: Expr) -> int | None:
    """Return the smallest entry of `exponent`, if it is an index that is used as a number."""
    match exponent:
        case IndexVector(_, int(start)):
            return start
        case Entry(arg) | Transpose(arg) | Mul((Ones(), arg) | (arg, Transpose(Ones()))):
            return _get_first_index(arg)
    return None


def infer_domain_signs(formula: Expr, signs: Signs) -> Signs:
    """Return `signs` with the assumption that each logarithm's argument is positive."""
    for node in formula.walk():
        for restriction in _get_node_restrictions(node):
            if _is_logarithm(node):
                signs = signs.assume_facts(
                    [restriction.subject, *_find_only_unsigned_factor(restriction.subject, signs)]
                )
    return signs


def _is_logarithm(node: Expr) -> bool:
    """Return whether `node` is real only where its requirement is met, unlike Γ or a power."""
    return isinstance(node, Apply) and node.function in ("log", "log1p")


def _find_only_unsigned_factor(positive: Expr, signs: Signs) -> list[Expr]:
    """Return the only factor of `positive` whose sign is unknown, such as s in 2πs."""
    term = to_term(positive)
    factors = [*term.scalars, *((factor, ONE) for factor in term.chain)]
    unsigned = [each for each in factors if signs.get_entry_sign(each[0]) != POSITIVE]
    if term.coefficient > 0 and len(unsigned) == 1 and len(term.chain) < 2:
        return [base for base, exponent in unsigned if exponent in (ONE, Number(-1))]
    return []
