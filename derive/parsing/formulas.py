"""Parses a formula's text, in the notation or in LaTeX, to syntax trees."""

import re
from collections.abc import Collection
from functools import cache

from derive.expr.objective import UserFunction
from derive.parsing.adjacency import check_adjacency
from derive.parsing.function_inlining import inline_functions, mark_function_tokens
from derive.parsing.grammar import parse_tokens
from derive.parsing.scanner import Scanner
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.syntax import Syntax, Token
from derive.parsing.token_stream import NameContext
from derive.printing.names import NAME_PATTERN

_WORD_COMMAND = r"\\(?:text|mathrm|operatorname)"
_FUNCTION_HEAD = re.compile(
    r"(?P<name>[^()]+?)\s*(?:\\left)?\((?P<parameters>[^()]*?)(?:\\right)?\)[\s&]*"
)


def is_latex(text: str) -> bool:
    return any(mark in text for mark in ("\\", "$", "^{", "_{"))


def _tokenize_span(
    span: Span, names: NameContext, latex: bool, indices: Collection[str] = ()
) -> list[Token]:
    scanner_type = Scanner
    if latex:
        # Imported lazily, because its patterns are slow to compile.
        from derive.parsing.latex_scanner import LatexScanner

        scanner_type = LatexScanner
    scanner = scanner_type(span, names)
    scanner.indices.update(indices)
    return scanner.scan_tokens()


def parse_syntax(
    span: Span, names: NameContext, latex: bool = False, indices: Collection[str] = ()
) -> list[Syntax]:
    """Return one tree for each comma-separated statement. `indices` are bound outside `span`."""
    trees = _parse_trees(span, names, latex, indices)
    if not names.functions:
        return trees
    functions = {each.name: each for each in names.functions}
    parse_body = cache(lambda function: _parse_function_body(function, names))
    return [inline_functions(tree, functions, parse_body) for tree in trees]


def _parse_trees(
    span: Span, names: NameContext, latex: bool, indices: Collection[str] = ()
) -> list[Syntax]:
    latex = latex or is_latex(span.content)
    tokens = _tokenize_span(span, names, latex, indices)
    if names.functions:
        tokens = mark_function_tokens(tokens, names)
    trees = parse_tokens(tokens, SourceLocation(span.source, span.end))
    if not names.internal:
        check_adjacency(trees, latex)
    return trees


def _parse_function_body(function: UserFunction, names: NameContext) -> Syntax:
    names = names._replace(
        declared={*names.declared, *function.parameters},
        internal=False,
        functions=[each for each in names.functions if each.name not in function.parameters],
    )
    body = Span.from_source(function.body or "")
    return get_single_tree(_parse_trees(body, names, function.is_latex))


def parse_function_head(span: Span, latex: bool) -> tuple[str, tuple[str, ...]] | None:
    """Return the name and the parameters of `h(x, y)`, or None if `span` has no parameters."""
    head = _FUNCTION_HEAD.fullmatch(span.text, span.start, span.end)
    if not head:
        return None
    name_span = span.slice_span(*head.span("name"))
    word = re.fullmatch(rf"(?:{_WORD_COMMAND}\s*\{{)?({NAME_PATTERN})\}}?", name_span.content)
    name, indices = (word[1], ()) if word else parse_definition_head(name_span, latex)
    listed = span._replace(text=span.text.replace(";", ",")).slice_span(*head.span("parameters"))
    parameters = tuple(parameter for parameter, _ in parse_names(listed))
    if indices or len(set(parameters)) < len(parameters):
        raise span.location.make_error(
            "A function has a name with no index, and parameters with different names",
            "Write `h(x) = theta'*x`.",
        )
    return name, parameters


def parse_definition_head(span: Span, latex: bool) -> tuple[str, tuple[str, ...]]:
    """The name that a definition defines, and its indices if it is `w[i] = ...`."""
    if re.fullmatch(NAME_PATTERN, span.content) and not latex:
        return span.content, ()
    match _tokenize_span(span, NameContext(()), latex):
        case [Token("ATOM", ("name", name))]:
            return name, ()
        case [Token("ATOM", ("name", name)), Token("POSTFIX", ("entry", subscript))]:
            return name, subscript.indices
    raise span.location.make_error(
        "The left side of a definition is one name, with its indices or parameters if any",
        "Write `h = X*theta`, `h[i] = theta'*X[i]` or `h(x) = theta'*x`.",
    )


def parse_names(span: Span, used_names: Collection[str] = ()) -> list[tuple[str, SourceLocation]]:
    """A list of names, in any spelling: `theta, b`, `θ and b` or `\\theta, \\mathbf{b}`."""
    names: list[tuple[str, SourceLocation]] = []
    text = span.text
    for word in re.compile(r"(?:[^\s,{]|\{[^}]*\}?)+").finditer(text, span.start, span.end):
        part = span.slice_span(*word.span())
        if word[0] == "and" and names:
            continue
        if re.fullmatch(NAME_PATTERN, word[0]):
            names.append((word[0], part.location))
            continue
        tokens = _tokenize_span(part, NameContext(used_names), latex=is_latex(word[0]))
        if len(tokens) != 1 or tokens[0].type != "ATOM" or tokens[0].value[0] != "name":
            raise part.location.make_error(
                f"`{word[0][:30]}` is not a name",
                "A name is a letter, then letters, digits or `_`; commas separate names.",
            )
        names.append((tokens[0].value[1], part.location))
    if not names:
        raise span.location.make_error("A name is missing here")
    return names


def get_single_tree(trees: list[Syntax]) -> Syntax:
    if len(trees) > 1:
        raise trees[1].leftmost.location.make_error(
            "A comma ends the formula before this", "Write decimals with a point, as in 0.5."
        )
    return trees[0]
