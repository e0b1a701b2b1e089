"""Converts the limits of Σ or ∏ to the syntax of index ranges."""

import re
from collections.abc import Collection
from fractions import Fraction
from itertools import pairwise

from derive.expr import Dimension
from derive.expr.sizes import get_size_terms
from derive.parsing.source_location import SourceLocation
from derive.parsing.subscripts import LabelSubscript, Slice, parse_subscript
from derive.parsing.syntax import Syntax, join_operands
from derive.printing.names import GREEK_NAMES, NAME_PATTERN

_SIGNS = {r"\\leq?|≤": "<=", r"\\geq?|≥": ">=", r"\\neq?|≠|\\not=": "!=", r"\\l?[cd]?dots": "..."}
_RELATION = re.compile(r"(<=|>=|!=|<|>|=)")
_NAMES = r"[A-Za-z]+(?:,[A-Za-z]+)*"
_HINT = r"Write limits as in \sum_{t=2}^T, \sum_{j<i} or \sum_{j: t_j \ge t_i}."


def to_bracket_form(text: str, indices: Collection[str]) -> str:
    """Rewrite `y_i` and `y^(i)` in `text` as `y[i]`, for each i in `indices`."""

    def replace_script(match: re.Match[str]) -> str:
        index = match[1] or match[2]
        return f"[{index}]" if index in indices else match[0]

    return re.sub(r"(?<=\w)(?:_([A-Za-z]+)\b|\^\(([A-Za-z]+)\))", replace_script, text)


def parse_limits(
    lower: str, upper: str, indices: Collection[str], source: str, location: SourceLocation
) -> list[Syntax]:
    """Return a name, or `name: range`, for each index.

    A range's operands are the conditions on all indices. Its value is the further indices in them.
    `indices` are the known index names. `source` is the formula, in which others may occur.
    """
    for pattern, sign in _SIGNS.items():
        lower = re.sub(pattern, sign, lower)
    if "∈" in lower or r"\in" in lower:
        raise location.make_error("A sum over a set is not supported", _HINT)
    if listed := re.fullmatch(r"([^=]+=[^,]+),?\.{2,3},?([^,]+)", lower):
        lower, upper = listed.groups()
    head = re.match(rf"({_NAMES})(?:=([^,:|;]+))?(?:$|[,:|;])", lower)
    clauses = [each for each in re.split(r"[,;]", lower[head.end() if head else 0 :]) if each]
    chains = [_RELATION.split(clause) for clause in clauses]
    if head:
        is_listed = "," in head[1] or head[1] in GREEK_NAMES.values()
        names = head[1].split(",") if is_listed else list(head[1])
    else:
        names = _find_summed_names(chains, indices, source)
    if (lower and not names) or any(len(chain) < 3 for chain in chains):
        raise location.make_error("The limits of this sum cannot be parsed", _HINT)
    first = head[2] if head and head[2] else "1" if head and upper else ""
    for name in names:
        chains += [[name, sign, limit] for sign, limit in ((">=", first), ("<=", upper)) if limit]
    known = {*indices, *names}
    conditions = [
        Syntax("comparison", location, "==" if sign == "=" else sign, *operands)
        for chain in chains
        for sign, operands in zip(
            chain[1::2],
            pairwise(_parse_operand(text, known, location) for text in chain[::2]),
            strict=True,
        )
    ]
    ranges = [Syntax("name", location, name) for name in (names if head else names[:1])]
    if conditions:
        limits = Syntax("range", location, () if head else tuple(names[1:]), *conditions)
        ranges[-1] = Syntax("relation", location, ":", ranges[-1], limits)
    return ranges


def _find_summed_names(chains: list[list[str]], indices: Collection[str], source: str) -> list[str]:
    """Return the indices that limits such as `j < i` or `1 <= i < j <= n` may bind.

    The first is bound here. `_build_binder` binds another one unless an enclosing sum does.
    """
    operands = [text for chain in chains for text in chain[::2]]
    names = [text for text in dict.fromkeys(operands) if re.fullmatch("[A-Za-z]+", text)]
    is_subscript = r"(?:_|_\{[a-z, ]*?|\^\{\()\\?%s(?![a-z]{2})"
    return [
        name for name in names if name in indices or re.search(is_subscript % name, source)
    ] or names[:1]


def _parse_operand(text: str, indices: Collection[str], location: SourceLocation) -> Syntax:
    if re.fullmatch(r"[0-9]{0,9}\.[0-9]{1,9}", text):
        return Syntax("number", location, Fraction(text))
    text = to_bracket_form(text, indices)
    if not re.fullmatch(rf"[-+*\w]+|{NAME_PATTERN}\[\w+\]", text):
        raise location.make_error("The limits of this sum cannot be parsed", _HINT)
    (part,) = parse_subscript([text], True, True, location).get_parts()
    assert not isinstance(part, Slice)
    if isinstance(part, LabelSubscript):
        subscript = parse_subscript([str(part.position)], False, True, location)
        return Syntax("entry", location, subscript, Syntax("name", location, part.name))
    return _convert_to_syntax(part, location)


def _convert_to_syntax(size: Dimension, location: SourceLocation) -> Syntax:
    terms = []
    for names, coefficient in get_size_terms(size):
        factors = [Syntax("name", location, name) for name in names]
        if abs(coefficient) != 1 or not names:
            factors.insert(0, Syntax("number", location, Fraction(abs(coefficient))))
        term = join_operands("mul", factors, [location])
        terms.append(Syntax("neg", location, None, term) if coefficient < 0 else term)
    return join_operands("add", terms, [location] * len(terms))
