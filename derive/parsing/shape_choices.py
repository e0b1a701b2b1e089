"""The choices that one build makes about undeclared shapes, and the cost of each departure."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from derive.expr import Expr, Symbol
from derive.expr.errors import Rewrite
from derive.parsing.source_location import SourceLocation
from derive.printing.names import split_name

DEPARTURE_COST = 10  # the unit of all costs and penalties
REJECTION_COST = 1000  # a typing with this penalty is never accepted


class NameChoice(NamedTuple):
    """The rank of an undeclared name: 0 for a scalar, 1 for a vector and 2 for a matrix."""

    name: str


class BinaryChoice(NamedTuple):
    """Two meanings of the text at `location`, of which 0 is the conventional one."""

    location: SourceLocation
    cost: int  # of meaning 1
    rewrites: tuple[Rewrite, Rewrite]


Choice = NameChoice | BinaryChoice
Departures = Mapping[Choice, int]


class Penalty(NamedTuple):
    """Marks a typing that type-checks but is unlikely; changing a suspect may remove it."""

    cost: int
    suspects: tuple[Choice, ...]
    overrides_conventions: bool = False  # whether it applies where the conventions type-check


class ShapeChoices:
    def __init__(self, departures: Departures | None = None, is_search: bool = False) -> None:
        self.departures = departures or {}
        self.is_search = is_search  # if so, the message of a ShapeError is never shown
        self.costs: dict[Choice, dict[int, int]] = {}  # of each departure from each choice so far
        self.penalties: list[Penalty] = []
        self.conflict: tuple[Choice, ...] | None = None  # the suspects of a failed build
        self.required_scalar: Expr | None = None  # the expression that failed by not being one
        self.entrywise_operands: list[Expr] = []  # of the operators inferred to be entrywise
        self.extends_conventions = False  # whether an operator needed an inferred meaning

    def choose_rank(
        self, name: str, conventional_rank: int, index_count: int, is_bold: bool
    ) -> int:
        """A bold name, with its indices, never departs to a scalar."""
        choice = NameChoice(name)
        self.costs[choice] = {
            rank: cost
            for rank in range(min(index_count + is_bold, 2), 3)
            if rank != conventional_rank
            and (cost := _get_departure_cost(name, conventional_rank, rank, index_count > 0))
        }
        return self.departures.get(choice, conventional_rank)

    def choose_meaning(self, choice: BinaryChoice) -> int:
        self.costs[choice] = {1: choice.cost}
        if not choice.cost:  # The other meaning is as likely, so the search must try it.
            self.penalties.append(Penalty(0, (choice,), overrides_conventions=True))
        return self.departures.get(choice, 0)

    def find_suspects(self, exprs: Iterable[Expr]) -> tuple[Choice, ...]:
        """Return the choices of the undeclared names in `exprs`."""
        names = {each.name for expr in exprs for each in expr.symbols if isinstance(each, Symbol)}
        return tuple(choice for choice in map(NameChoice, sorted(names)) if choice in self.costs)

    def add_penalty(self, cost: int, *operands: Expr) -> None:
        penalty = Penalty(cost, self.find_suspects(operands))
        if penalty.suspects and penalty not in self.penalties:
            self.penalties.append(penalty)


def _get_departure_cost(name: str, conventional_rank: int, rank: int, is_indexed: bool) -> int:
    """Return the cost of giving `name` this `rank`, or 0 if texts do not use it so."""
    stem = split_name(name)[0]
    if is_indexed:
        return DEPARTURE_COST
    if rank == 2:
        return 35  # A lower-case matrix is less likely than three other departures.
    if conventional_rank < 2:
        return DEPARTURE_COST
    if rank == 1:
        return 8 if stem == "Y" else 12
    return 0 if stem in ("W", "X", "Y") else DEPARTURE_COST
