"""Refuses the products without an operator that have two meanings: `1/2m` and `(a - b)2`."""

import re

from derive.expr.errors import Rewrite
from derive.parsing.source_location import SourceLocation
from derive.parsing.source_ranges import (
    find_end,
    find_start,
    insert_product_sign,
    skip_space_backward,
)
from derive.parsing.syntax import Syntax
from derive.printing.names import GREEK, split_name

# After `1/2`, these are usually in the denominator, even if a space precedes them.
_DENOMINATOR_NAMES = ("m", "n", "N", "pi", "sigma", "sigma2", "tau")
_LATEX_NAMES = re.compile(
    rf"(?:\\(?:{'|'.join(GREEK)})(?![a-z])|[_^]\{{[^{{}}]*\}}|[\w^])+(?![\w^])(?<!\^T)"
)
_DIVISION_SIGN = re.compile(r"(?:\\[a-z]+|\.?.)\s*")


def check_adjacency(trees: list[Syntax], latex: bool) -> None:
    for node in (node for tree in trees for node in tree.iterate_nodes() if node.kind == "mul"):
        for index in range(1, len(node.args)):
            if _is_adjacent(node, index):
                _check_trailing_integer(node, index, latex)
        if node.args[0].kind == "div" and _is_adjacent(node, 1):
            _check_denominator(node, latex)


def _is_adjacent(product: Syntax, index: int) -> bool:
    """Return True if factor `index` exists and no operator precedes it."""
    return (
        index <= len(product.locations)
        and product.locations[index - 1] == product.args[index].leftmost.location
    )


def _check_trailing_integer(product: Syntax, index: int, latex: bool) -> None:
    previous, factor = product.args[index - 1 : index + 1]
    text, offset = factor.location
    if factor.kind != "number" or not re.compile(r"[0-9]++(?![.eE]\d)").match(text, offset):
        return
    previous_end = skip_space_backward(factor.location)
    space_length = offset - previous_end.offset
    if text.endswith((")", "]", "|", "‖"), 0, previous_end.offset):
        if space_length and _is_adjacent(product, index + 1):
            return
    elif previous.kind not in ("name", "entry") or space_length:
        return
    start = factor.location if "\n" in text[previous_end.offset : offset] else previous_end
    power = start.make_edit(offset - start.offset, "^")
    sign = insert_product_sign(factor.location, latex)
    raise factor.location.make_error(
        "It is ambiguous whether this number is a power or a factor",
        "Pasting can turn a superscript into an ordinary digit.",
        rewrites=[
            Rewrite(f"The power {factor.value}", (power,)),
            Rewrite(f"Times {factor.value}", (sign,), is_format_1=True),
        ],
    )


def _check_denominator(product: Syntax, latex: bool) -> None:
    quotient, factor = product.args[:2]
    if _is_coefficient(quotient, factor):
        return
    count = 2
    while _is_adjacent(product, count) and _extends_denominator(product.args[count]):
        count += 1
    end = find_start(product.args[count]) if _is_adjacent(product, count) else None
    raise quotient.location.make_error(
        "It is ambiguous how much of what follows `/` is in the denominator",
        "Put brackets around the denominator, or a product sign after it.",
        rewrites=suggest_denominators(quotient.location, factor, latex, end, is_format_1=True),
    )


def _is_coefficient(quotient: Syntax, factor: Syntax) -> bool:
    """Return True if `factor` is plainly outside the quotient, as in `1/2 x'x` or `λ/2‖w‖²`."""
    numerator, denominator = quotient.args
    first = factor.leftmost
    if first.spaced and denominator.kind == "group":
        return True
    while numerator.kind in ("neg", "mul"):
        numerator = numerator.args[-1]
    if numerator.kind not in ("number", "name"):
        return False
    if factor.kind == "transpose" or first.kind in ("norm", "bars"):
        return True
    if first.kind == "call" and first.value != "sqrt":
        return True
    is_scale = (
        first.kind in ("name", "applied") and split_name(first.value)[0] in _DENOMINATOR_NAMES
    )
    return first.spaced and not (is_scale and denominator.kind == "number")


def _extends_denominator(factor: Syntax) -> bool:
    first = factor.leftmost
    return first.kind in ("name", "applied") and not first.spaced and factor.kind != "transpose"


def suggest_denominators(
    slash: SourceLocation,
    factor: Syntax,
    latex: bool,
    following: SourceLocation | None = None,
    is_format_1: bool = False,
) -> list[Rewrite]:
    """The two meanings of `a/b factor`. `following` starts the first factor outside both."""
    sign = _DIVISION_SIGN.match(slash.text, slash.offset)
    assert sign
    start = SourceLocation(slash.text, sign.end())
    end = skip_space_backward(following) if following else find_end(start, stop_at_product=True)
    names = _LATEX_NAMES.match(slash.text, factor.leftmost.location.offset, end.offset)
    if latex and names and not following and names.end() < end.offset:
        end = SourceLocation(slash.text, names.end())
        following = end._replace(offset=end.offset + end.is_at(" "))
    closing = ")" if not following else r") \cdot " if latex else ")*"
    space_length = following.offset - end.offset if following else 0
    inside = (start.make_edit(0, "("), end.make_edit(space_length, closing))
    outside = (insert_product_sign(find_start(factor), latex),)
    return [
        Rewrite("The factor is in the denominator", inside),
        Rewrite("The factor multiplies the quotient", outside, is_format_1=is_format_1),
    ]
