"""Converts relations inside brackets to comparisons, and `cases` to nested `where` calls."""

from collections.abc import Hashable
from itertools import product

from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Syntax, join_operands

# The signs of `left - right` for which each comparison holds.
_TRUE_SIGNS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "==": {0}, "!=": {-1, 1}}
_MAX_OPERAND_PAIRS = 8


def convert_to_comparison(node: Syntax) -> Syntax:
    """Return a relation or a chain as a value, and any other node unchanged."""
    if node.kind == "relation" and node.value not in ("~", ":", ":="):
        operator = "==" if node.value == "=" else node.value
        return Syntax("comparison", node.location, operator, *node.args)
    if node.kind != "chain":
        return node
    if not (set(node.value) <= {"<", "<="} or set(node.value) <= {">", ">="}):
        raise node.locations[1].make_error(
            "The comparisons in a chain must have the same direction", "Write a < x <= b."
        )
    links = [
        Syntax("comparison", location, operator, *node.args[index : index + 2])
        for index, (operator, location) in enumerate(zip(node.value, node.locations, strict=True))
    ]
    return join_operands("hadamard", links, node.locations[1:])


def convert_cases(arguments: list[Syntax], location: SourceLocation) -> Syntax:
    """`arguments` alternate values and conditions. A last value alone is the `otherwise` case."""
    values, conditions = arguments[::2], arguments[1::2]
    if len(values) < 2 or (len(values) == len(conditions) and not _is_exhaustive(conditions)):
        raise location.make_error(
            "These cases do not cover every value", r"Add a last row: 0 & \text{otherwise}."
        )
    result = values.pop()
    for value, condition in reversed(list(zip(values, conditions, strict=False))):
        result = Syntax("call", location, "where", condition.unparenthesized, value, result)
    return result


def _is_exhaustive(conditions: list[Syntax]) -> bool:
    """Return True if `conditions` omit only boundary points, or enumerate discrete values."""
    pairs: dict[Hashable, int] = {}
    conjunctions = []
    for condition in conditions:
        terms = []
        for comparison in _split_conjunction(condition):
            if comparison.kind != "comparison":
                return False
            left, right = map(_get_structure, comparison.args)
            signs = _TRUE_SIGNS[comparison.value]
            if (right, left) in pairs:
                left, right, signs = right, left, {-sign for sign in signs}
            terms.append((pairs.setdefault((left, right), len(pairs)), signs))
        conjunctions.append(terms)
    if all(signs == {0} for terms in conjunctions for _, signs in terms):
        return True
    return len(pairs) <= _MAX_OPERAND_PAIRS and all(
        any(all(outcome[pair] in signs for pair, signs in terms) for terms in conjunctions)
        for outcome in product((-1, 1), repeat=len(pairs))
    )


def _split_conjunction(node: Syntax) -> list[Syntax]:
    node = node.unparenthesized
    if node.kind != "hadamard":
        return [node]
    return [term for arg in node.args for term in _split_conjunction(arg)]


def _get_structure(node: Syntax) -> Hashable:
    """Return a key that is equal for trees that differ only in locations and outer brackets."""
    node = node.unparenthesized
    return node.kind, repr(node.value), *map(_get_structure, node.args)
