"""Tokens, and the syntax tree that precedes shape inference."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from derive.parsing.limits import check_nesting
from derive.parsing.source_location import SourceLocation


@dataclass(slots=True)
class Token:
    type: str  # a terminal of the grammar
    value: Any
    location: SourceLocation
    spaced: bool = False  # whether a space comes before it
    base: "Syntax | None" = None  # of a logarithm, as in log_2
    exponent: int | None = None  # of a function's value, as in tanh^2


class Syntax:
    """A node of the syntax tree. `build_rules` has a rule for each `kind`."""

    __slots__ = ("args", "depth", "kind", "location", "locations", "spaced", "value")

    def __init__(
        self, kind: str, location: SourceLocation, value: Any = None, *args: "Syntax"
    ) -> None:
        self.kind, self.location, self.value, self.args = kind, location, value, args
        self.locations: list[SourceLocation] = []  # of the operators between the operands
        self.spaced = False
        # A call counts double, because building one takes twice as many stack frames.
        levels = 2 if kind in ("call", "norm", "bars") else 1
        self.depth: int = levels + max((arg.depth for arg in args), default=0)
        check_nesting(self.depth, location)

    @property
    def unparenthesized(self) -> "Syntax":
        """Without the brackets around it."""
        return self.args[0].unparenthesized if self.kind == "group" else self

    @property
    def leftmost(self) -> "Syntax":
        """The operand that is written first."""
        starts_with_operand = ("add", "mul", "hadamard", "div", "power", "transpose", "entry")
        return self.args[0].leftmost if self.kind in starts_with_operand else self

    def split_keywords(self) -> tuple["Syntax", dict[str, "Syntax"]]:
        """Return this call without its keyword arguments, and their values by name."""
        positional = (arg for arg in self.args if arg.kind != "keyword")
        keywords = {arg.value: arg.args[0] for arg in self.args if arg.kind == "keyword"}
        return Syntax(self.kind, self.location, self.value, *positional), keywords

    def iterate_nodes(self) -> Iterator["Syntax"]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack.extend(reversed(node.args))


def join_operands(kind: str, operands: list[Syntax], locations: list[SourceLocation]) -> Syntax:
    """A sum or product of one or more operands."""
    if len(operands) == 1:
        return operands[0]
    node = Syntax(kind, locations[0], None, *operands)
    node.locations = locations
    return node
