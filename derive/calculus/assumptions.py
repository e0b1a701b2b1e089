"""The assumptions of a derivative, and the points where it does not exist."""

from collections.abc import Collection, Iterable

from derive.analysis.domain import Restriction, collect_restrictions
from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_nondifferentiable_nodes
from derive.derivation import Phrase
from derive.expr import Apply, Expr
from derive.expr.signs import NONNEGATIVE
from derive.ops import FUNCTIONS, Operation
from derive.simplify.canonical_keys import CanonicalKey, compute_key

_MAX_LISTED = 6


def collect_assumptions(formula: Expr, results: Iterable[Expr]) -> list[str]:
    """Return the undeclared conditions of `formula` and of the inverses in `results`."""
    restrictions = collect_restrictions(formula, formula.symbols)
    for result in results:
        restrictions += [
            each
            for each in collect_restrictions(result, result.symbols)
            if each.subject.shape.is_matrix
            and each.kind == "positive definite"
            and not each.node.is_scalar
        ]
    signs = Signs()
    found: dict[CanonicalKey, str] = {}
    for restriction in restrictions:
        if not restriction.is_strictly_satisfied(signs) and (
            claim := _describe_restriction(restriction, signs)
        ):
            subject = min(compute_key(restriction.subject), compute_key(restriction.subject, True))
            found.setdefault(subject, Phrase(restriction.subject, claim))
    return list(found.values())


def _describe_restriction(restriction: Restriction, signs: Signs) -> str:
    if restriction.kind == "positive definite" and isinstance(restriction.node, Operation):
        return f" {restriction.node.domain_description}"
    if restriction.kind == "periodic":
        return " stays off the tangent's poles"
    if (
        restriction.kind == "nonnegative"
        and signs.get_entry_sign(restriction.subject) <= NONNEGATIVE
    ):
        return ""
    return (
        f" is {restriction.kind}"
        if restriction.subject.is_scalar
        else f" has {restriction.kind} entries"
    )


def collect_kink_notes(formula: Expr, variables: Collection[Expr], consequence: str) -> list[str]:
    """Return a sentence for each node at which `formula` has no derivative."""
    kinked = find_nondifferentiable_nodes(formula, variables)
    notes: list[str] = [Phrase(node, *_describe_kink(node), f"; {consequence}.") for node in kinked]
    if len(notes) > _MAX_LISTED:
        notes[_MAX_LISTED:] = [f"The same holds for {len(notes) - _MAX_LISTED} more terms."]
    return notes


def _describe_kink(node: Expr) -> list[str | Expr]:
    arg = node.args[0]
    if isinstance(node, Operation) and node.kink_description:
        return [f" has a kink {node.kink_description}"]
    if isinstance(node, Apply) and node.function == "where":
        return [" may have a kink or a jump where its condition changes"]
    where = (isinstance(node, Apply) and FUNCTIONS[node.function].kink) or "0"
    is_whole_operand = arg.is_scalar or (
        isinstance(node, Operation) and not node.has_entrywise_kinks
    )
    return [
        " has a kink where " + ("" if is_whole_operand else "an entry of "),
        arg,
        f" is {where}",
    ]
