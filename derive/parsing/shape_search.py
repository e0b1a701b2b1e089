"""Searches for the typing of the undeclared names with the lowest cost.

The builder is the only type checker: each candidate is a build with other departures from the
conventions. The search is best-first, and changes only the suspects of a conflict or a penalty.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from derive.expr import Add, DeriveError, Entry, Expr, Mul, Neg, ShapeError, Symbol, Transpose
from derive.expr.errors import Rewrite
from derive.parsing.shape_choices import (
    REJECTION_COST,
    BinaryChoice,
    Choice,
    Departures,
    NameChoice,
    Penalty,
    ShapeChoices,
)
from derive.parsing.source_location import SourceLocation
from derive.printing.names import split_name

_MAX_BUILDS = 400
_MIN_BUILDS = 8
_MAX_SEPARATE_PENALTIES = 4
_MAX_BUILT_NODES = 40_000  # syntax nodes, summed over the builds of one search

# Builds with the given choices, and returns the undeclared symbols with their locations.
Build = Callable[[ShapeChoices], dict[Symbol, SourceLocation]]


class Candidate(NamedTuple):
    choices: ShapeChoices
    symbols: dict[Symbol, SourceLocation]
    error: DeriveError | None

    @property
    def has_conflict(self) -> bool:
        is_marked = self.error is not None and self.choices.conflict is not None
        return is_marked or isinstance(self.error, ShapeError)


def try_build(build: Build, choices: ShapeChoices) -> Candidate:
    try:
        return Candidate(choices, build(choices), None)
    except DeriveError as error:
        return Candidate(choices, {}, error)


def find_best_typings(build: Build, start: Candidate, node_count: int) -> list[Candidate]:
    """Return the cheapest candidates that extend `start` and have no shape conflict.

    The result is empty if there is none, or if none is proved cheapest within the build limit.
    """
    keeps_conventions = not (
        start.has_conflict or start.choices.extends_conventions or start.choices.departures
    )
    build_limit = max(_MIN_BUILDS, min(_MAX_BUILDS, _MAX_BUILT_NODES // node_count))
    sequence_numbers = count()
    queue = [(0, next(sequence_numbers), start.choices.departures)]
    visited: set[frozenset[tuple[Choice, int]]] = set()
    best: list[Candidate] = []
    best_cost = float("inf")
    for build_count in count():
        if not queue or queue[0][0] > best_cost:
            break
        if build_count == build_limit:
            return []
        cost, _, departures = heapq.heappop(queue)
        candidate = try_build(build, ShapeChoices(departures, True)) if build_count else start
        penalties = [
            penalty
            for penalty in candidate.choices.penalties
            if penalty.overrides_conventions or not keeps_conventions
        ]
        penalty_cost = sum(penalty.cost for penalty in penalties)
        if candidate.error and departures:
            # The departures may have caused this refusal, so any typing that builds is preferred.
            penalty_cost = REJECTION_COST - 1
        is_acceptable = penalty_cost < REJECTION_COST or (keeps_conventions and not departures)
        if is_acceptable and not candidate.has_conflict and cost + penalty_cost <= best_cost:
            best = [*best, candidate] if cost + penalty_cost == best_cost else [candidate]
            best_cost = cost + penalty_cost
        for move in _generate_moves(candidate, penalties):
            extended = {**departures, **move}
            if (key := frozenset(extended.items())) not in visited:
                visited.add(key)
                move_cost = sum(candidate.choices.costs[each][move[each]] for each in move)
                heapq.heappush(queue, (cost + move_cost, next(sequence_numbers), extended))
    return [candidate for candidate in best if not candidate.error] or best


def _generate_moves(candidate: Candidate, penalties: Sequence[Penalty]) -> Iterator[Departures]:
    choices = candidate.choices
    if not candidate.has_conflict:
        names = [each.suspects[0] for each in penalties if len(each.suspects) == 1]
        if len(names) > _MAX_SEPARATE_PENALTIES:  # Their subsets are too many to try.
            yield from _change_groups(choices, [names])
            penalties = [each for each in penalties if len(each.suspects) > 1]
        for penalty in penalties:
            yield from _change_suspects(choices, penalty.suspects)
        return
    if choices.required_scalar is not None:
        ranks = dict(_find_required_ranks(choices.required_scalar))
        if any(rank not in choices.costs.get(name, ()) for name, rank in ranks.items()):
            return
        if ranks:
            yield ranks
            return
    operators = [choice for choice in choices.costs if isinstance(choice, BinaryChoice)]
    suspects = list(choices.costs) if choices.conflict is None else choices.conflict
    yield from _change_suspects(choices, [*suspects, *operators])


def _change_suspects(choices: ShapeChoices, suspects: Sequence[Choice]) -> Iterator[Departures]:
    """Yield each change of one suspect, and of all those with one stem, as beta_0 and beta_1."""
    groups: dict[object, list[Choice]] = defaultdict(list)
    for suspect in suspects:
        groups[suspect].append(suspect)
        if isinstance(suspect, NameChoice):
            groups[split_name(suspect.name)[0]].append(suspect)
    return _change_groups(choices, groups.values())


def _change_groups(
    choices: ShapeChoices, groups: Iterable[Sequence[Choice]]
) -> Iterator[Departures]:
    for group in groups:
        yield from filter(None, (_select_departures(choices, group, value) for value in range(3)))


def _select_departures(choices: ShapeChoices, group: Sequence[Choice], value: int) -> Departures:
    return {
        choice: value
        for choice in group
        if choice not in choices.departures and value in choices.costs.get(choice, ())
    }


def _find_required_ranks(expr: Expr) -> Iterator[tuple[Choice, int]]:
    """Yield ranks that names must have for `expr` to be a scalar."""
    stack, visited = [expr], set()
    while stack:
        if (node := stack.pop()).is_scalar or node in visited:
            continue
        visited.add(node)
        match node:
            case Symbol(name):
                yield NameChoice(name), 0
            case Entry(Symbol(name), indices):
                yield NameChoice(name), len(indices)
            case Mul(factors) if any(map(_is_transpose, factors)):
                pass  # A change of one factor can make this an inner product.
            case _ if isinstance(node, Mul) or all(
                arg.is_scalar or arg.shape == node.shape for arg in node.args
            ):
                stack.extend(node.args)


def _is_transpose(expr: Expr) -> bool:
    return _is_transpose(expr.arg) if isinstance(expr, Neg) else isinstance(expr, Transpose)


def find_nonscalar_term(expr: Expr) -> Expr:
    """Return the first term of `expr` that is not a scalar."""
    while isinstance(expr, Add):
        expr = next(term for term in expr.args if not term.is_scalar)
    return expr


def make_tie_error(candidates: Sequence[Candidate]) -> DeriveError:
    """Return the refusal of typings with equal cost, with a rewrite for each."""
    symbol_tables = [{each.name: each for each in candidate.symbols} for candidate in candidates]
    ranks = [{(name, len(each.axes)) for name, each in table.items()} for table in symbol_tables]
    common_ranks = set.intersection(*ranks)
    operators = [
        choice
        for choice in candidates[0].choices.costs
        if isinstance(choice, BinaryChoice)
        and len({each.choices.departures.get(choice, 0) for each in candidates}) > 1
    ]
    rewrites, locations = [], [choice.location for choice in operators]
    for candidate in candidates[:4]:
        symbols = [s for s in candidate.symbols if (s.name, len(s.axes)) not in common_ranks]
        locations.extend(candidate.symbols[symbol] for symbol in symbols)
        parts = [
            *(each.rewrites[candidate.choices.departures.get(each, 0)] for each in operators),
            *map(_make_declaration_rewrite, symbols),
        ]
        rewrites.append(
            Rewrite(
                ", ".join(part.description for part in parts),
                tuple(edit for part in parts for edit in part.edits),
                tuple(line for part in parts for line in part.declarations),
                not (candidate.choices.departures or candidate.choices.extends_conventions),
            )
        )
    meanings = " or ".join(rewrite.description for rewrite in rewrites[:2])
    return locations[0].make_error(f"It is ambiguous whether {meanings}", rewrites=rewrites)


def _make_declaration_rewrite(symbol: Symbol) -> Rewrite:
    kind = ("a scalar", "a vector", "a matrix")[len(symbol.axes)]
    sizes = " x ".join(map(str, symbol.axes)) or "scalar"
    return Rewrite(f"{symbol.name} is {kind}", declarations=(f"{symbol.name}: {sizes}",))
