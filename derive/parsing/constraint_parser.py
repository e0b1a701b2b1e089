"""Parses the text after `subject to` to one syntax tree for each equality or inequality."""

import re
from collections.abc import Iterator
from itertools import pairwise

from derive.parsing.delimiters import strip_delimiters
from derive.parsing.equality_chain import split_equality_chain
from derive.parsing.formulas import get_single_tree, parse_syntax
from derive.parsing.operator_scope import has_free_index
from derive.parsing.source_location import Span
from derive.parsing.syntax import Syntax
from derive.parsing.token_stream import NameContext
from derive.parsing.top_level import (
    PADDING,
    blank_matches,
    find_top_level,
    make_word_pattern,
    split_top_level,
    strip_padding,
)
from derive.parsing.where_clause import CONSTRAINT_KEYWORD

_SIGNS = {
    **dict.fromkeys(["=", "=="], "="),
    **dict.fromkeys(["<=", "≤", "⩽", r"\le", r"\leq", r"\leqslant"], "<="),
    **dict.fromkeys([">=", "≥", "⩾", r"\ge", r"\geq", r"\geqslant"], ">="),
    **dict.fromkeys(["⪯", r"\preceq"], "⪯"),
    **dict.fromkeys(["⪰", r"\succeq"], "⪰"),
}
_RELATION = (
    r"[<>=!]=|[=<>≤≥⩽⩾⪯⪰≠∈]"
    r"|\\(?:[lg]eq?(?:slant)?|[lg]t|neq?|in|prec(?:eq)?|succ(?:eq)?)(?![A-Za-z])"
)
_SEPARATOR = rf"[,;\n]|\\\\|\\q?quad\b|{make_word_pattern('and')}"
_FOR = r"\\forall(?![A-Za-z])|∀|" + make_word_pattern(r"for(?:\s+(?:all|each|every))?")
_COMMA = rf"{PADDING}*+,?{PADDING}*+"
_RANGE = (
    rf"(?P<first>[0-9]+){_COMMA}(?:[0-9]+{_COMMA})?(?:\\[lc]?dots[a-z]?|\.\.\.?|…){_COMMA}"
    r"(?P<last>\w+(?:[ ]*-[ ]*[0-9]+)?)"
)
_QUANTIFIER = re.compile(
    rf"(?P<keyword>(?:{_FOR}){PADDING}*+)?"
    r"(?<![\w\\])(?P<indices>[a-z](?:\s*,\s*[a-z](?![\w\[^]))*)(?![\w\[^])"
    rf"(?P<range>\s*(?:=|∈|\\in\b|in\b)\s*(?:(?:\\?\{{)?\s*{_RANGE}(?:\s*\\?\}})?|\[(?P<size>\w+)\]))?"
    rf"(?=[ \t&]*(?:\\[,;! ][ \t]*)*(?:{_SEPARATOR}|\.?\s*\Z))"
)
_OPTIMUM_SUBSCRIPT = re.compile(
    r"(?:(?:min|max)(?:imi[sz]e)?\}*(?:\s*\\limits)?\s*_|\\underset)\s*"
    r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
)

Quantifiers = dict[str, Span | None]  # by index: the size that it ranges over, if stated


def parse_constraints(span: Span, names: NameContext, latex: bool) -> list[Syntax]:
    """Return a tree of kind `constraint` for each relation, in `rows` over each free index."""
    span = blank_matches(span, CONSTRAINT_KEYWORD.pattern)
    trees: list[Syntax] = []
    for group, quantifiers in _split_quantified_groups(span):
        for statement in _split_relations(group):
            trees += _parse_chain(statement, quantifiers, names, latex)
    if not trees:
        raise span.location.make_error(
            "A constraint is missing after `subject to`", "Write one, as in `x >= 0`."
        )
    return trees


def extract_subscript_constraints(span: Span) -> tuple[Span, list[Span]]:
    """Separate `\\min_{x \\ge 0}` or `\\min_{x: Ax = b}` into `\\min_{x}` and the constraints."""
    optimum = _OPTIMUM_SUBSCRIPT.search(span.text, span.start, span.end)
    if not optimum:
        return span, []
    subscript = span.slice_span(*optimum.span(1))
    parts, _ = split_top_level(subscript, r"(?<!\\):")
    constraints, removed = [], []
    if len(parts) == 2:
        constraints, removed = [parts[1]], [(parts[0].end, subscript.end)]
    else:
        for part in split_top_level(subscript, ",")[0]:
            sign = next(find_top_level(part, _RELATION), None)
            if sign and sign[0] not in (r"\in", "∈"):
                constraints.append(part)
                removed.append((sign.start(), part.end))
    text = span.text
    for start, end in removed:
        text = text[:start] + " " * (end - start) + text[end:]
    stripped = span._replace(text=text)
    variables = constraints and split_equality_chain(stripped, (), True)[0].variables
    # A maximum inside the formula keeps its condition, as in `\sum_i \max_{j \le i}`.
    is_goal = variables and subscript.start <= variables.start < subscript.end
    return (stripped, constraints) if is_goal else (span, [])


def _split_quantified_groups(span: Span) -> Iterator[tuple[Span, Quantifiers]]:
    """Yield each run of constraints with the quantifiers, such as `i = 1..n`, that follow it."""
    start, end = span.start, span.end
    quantifiers: Quantifiers = {}
    position = span.start
    for match in _QUANTIFIER.finditer(span.text, span.start, span.end):
        if not match["keyword"] and not match["range"]:
            continue
        between = span.slice_span(position, match.start()).content
        if not quantifiers:
            end = match.start()
        elif re.search(_RELATION, between):
            yield span.slice_span(start, end), quantifiers
            start, end, quantifiers = position, match.start(), {}
        elif re.sub(rf"{_SEPARATOR}|{PADDING}", "", between):
            raise span.slice_span(position).location.make_error("This is not a constraint")
        size = _get_range_size(span, match)
        quantifiers.update(dict.fromkeys(re.findall("[a-z]", match["indices"]), size))
        position = match.end()
    if quantifiers:
        yield span.slice_span(start, end), quantifiers
    yield span.slice_span(position), {}


def _get_range_size(span: Span, quantifier: re.Match[str]) -> Span | None:
    if quantifier["size"]:
        return span.slice_span(*quantifier.span("size"))
    if not quantifier["range"]:
        return None
    last = span.slice_span(*quantifier.span("last"))
    if quantifier["first"] == "1":
        return last
    if quantifier["first"] == "0" and (size := re.fullmatch(r"(\w+) *- *1", last.content)):
        return last.slice_span(last.start, last.start + len(size[1]))
    raise span.slice_span(quantifier.start()).location.make_error(
        "The index of a constraint ranges over 1, ..., n or 0, ..., n - 1",
        "Omit the range to use every value that keeps the subscripts in range, or use a slice.",
    )


def _split_relations(span: Span) -> list[Span]:
    """Split at separators. Text with no relation continues its neighbour, as in `x, y >= 0`."""
    if quantifier := re.compile(_FOR).search(span.text, span.start, span.end):
        raise span.slice_span(quantifier.start()).location.make_error(
            "This range of a constraint's index is not supported",
            "After the constraint, write `for all i` or `i = 1, ..., n`.",
        )
    statements: list[Span] = []
    pending: Span | None = None
    for part in split_top_level(span, _SEPARATOR)[0]:
        part = strip_delimiters(strip_padding(part))
        if not part.content.strip("."):
            continue
        has_relation = any(find_top_level(part, _RELATION))
        is_continuation = re.match(_RELATION, part.content) or (
            not has_relation and part.content[0] in "+-*/"
        )
        if statements and not pending and is_continuation:
            pending = statements.pop()
        pending = span.slice_span((pending or part).start, part.end)
        is_open = re.search(rf"(?:{_RELATION}|[-+*/])\Z", pending.content[-12:])
        if any(find_top_level(pending, _RELATION)) and not is_open:
            statements.append(pending)
            pending = None
    if pending:
        raise pending.location.make_error(
            "A constraint needs `=`, `<=` or `>=` between two sides", "Write it as `C*x = d`."
        )
    return statements


def _parse_chain(
    statement: Span, quantifiers: Quantifiers, names: NameContext, latex: bool
) -> Iterator[Syntax]:
    members, signs = split_top_level(statement, _RELATION)
    for sign in signs:
        if sign[0] not in _SIGNS:
            raise statement.slice_span(sign.start()).location.make_error(
                f"A constraint cannot use `{sign[0]}`",
                "Use `=`, `<=` or `>=`; or declare a fact, as in `x: n positive` or "
                "`S: n x n positive definite`.",
            )
    indices = [*quantifiers, "i", "j", *re.findall(r"[\[,]\s*([a-z])\b", statement.content)]
    operands = [parse_syntax(member, names, latex, quantifiers) for member in members]
    operands[1:] = [[get_single_tree(trees)] for trees in operands[1:]]
    for sign, (lefts, (right,)) in zip(signs, pairwise(operands), strict=True):
        location = statement.slice_span(sign.start()).location
        for left in lefts:
            tree = Syntax("constraint", location, _SIGNS[sign[0]], left, right)
            ranges = []
            for index in _sort_free_indices(tree, indices):
                name = Syntax("name", location, index)
                size = quantifiers.get(index)
                limit = size and get_single_tree(parse_syntax(size, names))
                ranges.append(Syntax("relation", location, ":", name, limit) if limit else name)
            yield Syntax("call", location, "rows", *ranges, tree) if ranges else tree


def _sort_free_indices(tree: Syntax, candidates: list[str]) -> list[str]:
    """Return the free indices in subscript order, so that `X[j, i]` stacks to X."""
    subscripts = (node.value.indices for node in tree.iterate_nodes() if node.kind == "entry")
    ordered = [name for names in sorted(subscripts, key=len, reverse=True) for name in names]
    return [
        name
        for name in dict.fromkeys(ordered)
        if name in candidates and has_free_index(tree, {name})
    ]
