"""Parses sizes: integer polynomials in the size names, such as `n - 1` or `m*n`."""

from collections.abc import Callable

from derive.expr import Dimension
from derive.expr.sizes import add_sizes, get_size_terms, multiply_sizes
from derive.parsing.formulas import get_single_tree, parse_syntax
from derive.parsing.limits import MAX_SIZE, MAX_SIZE_DEGREE, MAX_SIZE_TERMS
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.syntax import Syntax
from derive.parsing.token_stream import NameContext

NameResolver = Callable[[str, SourceLocation], Dimension]


def parse_size(text: str, location: SourceLocation, resolve_name: NameResolver) -> Dimension:
    """Return the size that `text` denotes. Errors in its value point at `location`."""
    tree = get_single_tree(parse_syntax(Span.from_source(text), NameContext(())))
    for node in tree.iterate_nodes():
        node.location = location
    return build_size(tree, resolve_name)


def build_size(node: Syntax, resolve_name: NameResolver) -> Dimension:
    """Return the length of an axis, which must be positive if the named sizes are large enough."""
    size = build_offset(node, resolve_name)
    names, coefficient = get_size_terms(size)[0]
    if coefficient < 1 or not (names or isinstance(size, int)):
        raise node.leftmost.location.make_error(
            f"A size is from 1 to {MAX_SIZE:,}",
            f"{size} is zero or negative for large sizes." if isinstance(size, str) else "",
        )
    return size


def build_offset(node: Syntax, resolve_name: NameResolver) -> Dimension:
    """Return an integer polynomial of either sign."""
    location = node.leftmost.location
    if node.kind == "name":
        return resolve_name(node.value, location)
    if node.kind == "number" and node.value.denominator == 1:
        return _check_size_limits(int(node.value), location)
    if node.kind not in ("add", "mul", "neg", "group"):
        raise location.make_error(
            "A size is a name, a positive integer or an expression such as n - 1",
            "The operators in a size are +, - and *.",
        )
    combine = add_sizes if node.kind == "add" else multiply_sizes
    result: Dimension = {"add": 0, "neg": -1}.get(node.kind, 1)
    for arg in node.args:
        result = _check_size_limits(combine(result, build_offset(arg, resolve_name)), location)
    return result


def _check_size_limits(size: Dimension, location: SourceLocation) -> Dimension:
    terms = get_size_terms(size)
    if any(abs(coefficient) > MAX_SIZE for _, coefficient in terms):
        raise location.make_error(f"A size is from 1 to {MAX_SIZE:,}")
    if len(terms) > MAX_SIZE_TERMS or any(len(names) > MAX_SIZE_DEGREE for names, _ in terms):
        raise location.make_error(
            f"A size is limited to {MAX_SIZE_TERMS} terms of degree {MAX_SIZE_DEGREE}"
        )
    return size
