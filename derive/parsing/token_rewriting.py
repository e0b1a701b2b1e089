"""Reclassifies the tokens whose meaning depends on the tokens that follow them."""

from collections.abc import Collection
from dataclasses import dataclass

from derive.parsing.operator_scope import BINDERS, BigOperator
from derive.parsing.syntax import Token

_BINDERS = (*BINDERS, "max", "min")
_INDICATOR_NAMES = ("I", "Ind", "ind", "indicator")


@dataclass
class _BracketScope:
    """The tokens at the top level of one pair of brackets."""

    previous: Token | None  # the token before the opening bracket
    colons: list[Token]  # since the last comma
    has_comparison: bool = False


def is_indicator_symbol(token: Token, declared_names: Collection[str]) -> bool:
    """Return True for the `𝟙` or `I` that can precede a condition."""
    if token.type != "ATOM":
        return False
    kind, name = token.value
    if kind in ("name", "applied"):
        return name in _INDICATOR_NAMES and name not in declared_names
    return kind == "ones" and name is None


def _find_unit_factors(tokens: list[Token]) -> set[int]:
    """Return the ids of the tokens `1` that are not an exponent, a denominator or an argument."""
    ids, needs_operand = set(), False
    for token in tokens:
        if token.value == ("number", 1) and not needs_operand:
            ids.add(id(token))
        if token.type != "SIGN":
            is_operator = token.type in ("POWER", "TIMES", "FUNCTION", "PREFIX")
            is_factor = token.value == "*" or isinstance(token.value, BigOperator)
            needs_operand = is_operator and not is_factor
    return ids


def rewrite_tokens(tokens: list[Token], declared_names: Collection[str]) -> list[Token]:
    """Mark bracketless functions and the product `A:B`, and drop the `I` of `I(r < 0)`."""
    scopes, dropped_ids = [_BracketScope(None, [])], set()
    unit_factor_ids = _find_unit_factors(tokens)
    for index, token in enumerate(tokens):
        scope = scopes[-1]
        if token.type == "FUNCTION":
            following = tokens[index + 1] if index + 1 < len(tokens) else None
            if not (following and following.type == "OPEN" and following.value in "([{"):
                token.type = "PREFIX"
        elif token.type == "OPEN":
            previous = tokens[index - 1] if index and token.value in "([{" else None
            scopes.append(_BracketScope(previous, []))
        elif token.type == "CLOSE":
            scopes.pop()
            if (
                scope.has_comparison
                and scope.previous
                and (
                    id(scope.previous) in unit_factor_ids
                    or is_indicator_symbol(scope.previous, declared_names)
                )
            ):
                dropped_ids.add(id(scope.previous))
        elif token.type == "RELATION" and token.value == ":":
            token.type = "TIMES"
            scope.colons.append(token)
        elif token.type == "RELATION":
            scope.has_comparison = True
        elif token.type == "_COMMA" and scope.previous and scope.previous.value in _BINDERS:
            for colon in scope.colons:  # the range in sum(i: n, ...)
                colon.type = "RELATION"
    return [token for token in tokens if id(token) not in dropped_ids]
