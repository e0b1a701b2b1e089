"""The text of subscripts and of the limits of a sum, as data."""

import re
from typing import NamedTuple

from derive.expr import Dimension
from derive.expr.sizes import add_sizes, get_size_names, multiply_sizes
from derive.parsing.limits import MAX_SIZE, MAX_SIZE_TERMS
from derive.parsing.source_location import SourceLocation
from derive.printing.names import GREEK_NAMES, NAME_PATTERN

_TERM = re.compile(rf"([-+]?)(?:([0-9]{{1,9}})(?:\*?({NAME_PATTERN}))?|({NAME_PATTERN}))")
_LABEL = re.compile(rf"({NAME_PATTERN})\[([^][]+)\]")


class Slice(NamedTuple):
    """`start:stop`, as in Python."""

    start: Dimension | None
    stop: Dimension | None


class LabelSubscript(NamedTuple):
    """`y[i]` as a subscript."""

    name: str
    position: Dimension


# A `Dimension` is here an affine expression in indices and sizes, such as `t - 1`.
SubscriptPart = Dimension | Slice | LabelSubscript


class Subscript(NamedTuple):
    """The value of an entry node."""

    indices: tuple[str, ...]  # every name in the subscript that can be an index
    by_convention: bool = False  # written x_i or x^{(i)}, which may mean a row of X
    parts: tuple[SubscriptPart, ...] = ()  # one for each axis; () if they are just `indices`
    is_latex: bool = False

    def get_parts(self) -> tuple[SubscriptPart, ...]:
        return self.parts or self.indices


def parse_subscript(
    texts: list[str], by_convention: bool, is_latex: bool, location: SourceLocation
) -> Subscript:
    """Return the subscript that has one of `texts` for each axis."""
    if len(texts) > 2:
        raise location.make_error(
            "Arrays with three axes are not supported",
            "A subscript has one or two parts, as in X[i, j].",
        )
    parts = tuple(_parse_part(text, location) for text in texts)
    positions = (get_position(part) for part in parts)
    names = tuple(name for each in positions if each for name in get_size_names(each))
    return Subscript(names, by_convention, () if parts == names else parts, is_latex)


def get_position(part: SubscriptPart) -> Dimension | None:
    """Return the affine expression in `part`, or None for a slice."""
    if isinstance(part, Slice):
        return None
    return part.position if isinstance(part, LabelSubscript) else part


def _parse_part(text: str, location: SourceLocation) -> SubscriptPart:
    text = "".join(GREEK_NAMES.get(character, character) for character in text)
    text = re.sub(r"\s*([][+*:-])\s*", r"\1", text.strip())
    if label := _LABEL.fullmatch(text):
        return LabelSubscript(label[1], _parse_affine(label[2], location))
    if ":" not in text:
        return _parse_affine(text, location)
    bounds = text.split(":")
    if len(bounds) > 2:
        raise location.make_error("A slice with a step is not supported", "Write start:stop.")
    start, stop = (_parse_affine(bound, location) if bound else None for bound in bounds)
    return Slice(start, stop)


def _parse_affine(text: str, location: SourceLocation) -> Dimension:
    terms = re.split(r"(?<=.)(?=[-+])", text)
    matches = [match for term in terms if (match := _TERM.fullmatch(term))]
    if len(matches) < len(terms) or len(terms) > MAX_SIZE_TERMS:
        raise location.make_error(
            "This subscript cannot be parsed",
            "A subscript is an index plus an integer, an integer, a slice or a label: "
            "x[t - 1], x[0], x[1:] or W[y[i]]. For a product, write * before the bracket.",
        )
    if any(int(match[2] or 1) > MAX_SIZE for match in matches):
        raise location.make_error(f"A subscript is at most {MAX_SIZE:,}")
    return add_sizes(
        *(
            multiply_sizes(int(each[1] + (each[2] or "1")), each[3] or each[4] or 1)
            for each in matches
        )
    )
