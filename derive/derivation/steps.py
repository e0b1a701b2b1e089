"""A derivation's steps as data, independent of their rendering."""

from collections.abc import Sequence
from dataclasses import dataclass

from derive.check import Evidence
from derive.expr import Distributed, Expr, Relation, System


class Phrase(str):
    """A sentence that contains mathematics: plain text as a string, typeset from its `parts`."""

    parts: tuple[str | Expr, ...]

    def __new__(cls, *parts: str | Expr) -> "Phrase":
        phrase = super().__new__(cls, "".join(map(str, parts)))
        phrase.parts = tuple(
            piece
            for part in parts
            for piece in (part.parts if isinstance(part, Phrase) else [part])
        )
        return phrase


def join_with_and(items: Sequence[Expr | str]) -> Phrase:
    """A, B and C."""
    parts: list[str | Expr] = []
    for position, item in enumerate(items):
        if position:
            parts.append(" and " if position == len(items) - 1 else ", ")
        parts.append(item)
    return Phrase(*parts)


@dataclass(frozen=True)
class Step:
    """One line: `subject = after`, or `after` alone where that is a relation or a system."""

    rule: str
    before: Expr
    after: Expr
    evidence: Evidence
    subject: Expr | None = None
    reason: str = ""  # the annotation, if more than the rule's name; often a Phrase
    substeps: "tuple[Step, ...]" = ()  # the rewrites that this step combines, in order

    def _repr_latex_(self) -> str:
        is_statement = isinstance(self.after, Relation | System | Distributed)
        line = (
            self.after if is_statement else Relation("=", self.subject or self.before, self.after)
        )
        return line._repr_latex_()
