"""Declarations such as `A, B: n x n symmetric`, and the heads of definitions."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from derive.expr import ENTRY_FACTS, MATRIX_FACTS, ROW_FACTS, Dimension, Scope, Symbol, make_symbol
from derive.expr.nodes import IMPLIED_FACTS
from derive.expr.objective import UserFunction
from derive.parsing.delimiters import strip_delimiters
from derive.parsing.equality_chain import split_equality_chain
from derive.parsing.formulas import (
    is_latex,
    parse_definition_head,
    parse_function_head,
    parse_names,
)
from derive.parsing.keywords import RESERVED
from derive.parsing.size_expressions import parse_size
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.where_clause import WhereClause
from derive.printing.names import NAME_PATTERN

_FACT_ALIASES = {
    **{fact: fact for fact in (*ENTRY_FACTS, *MATRIX_FACTS)},
    **dict.fromkeys(["one hot", "onehot"], "one-hot"),
    "simplex": "simplex",
    "non negative": "nonnegative",
    "spd": "positive definite",
    "counts": "count",
    "signs": "sign",
    **dict.fromkeys(["scalar", "real", "vector", "matrix", "and"], ""),
}
# Format 1 accepted these as the names of sizes.
TYPE_WORDS = ("function", "simplex", "probability", "onehot")
_FACT = re.compile(
    r"[\s,]*(?<![A-Za-z0-9_])("
    + "|".join(sorted(_FACT_ALIASES, key=len, reverse=True)).replace(" ", r"[\s_-]+")
    + r")(?![A-Za-z0-9_])",
    re.IGNORECASE | re.ASCII,
)
_SIGN = re.compile(r":=|[:=∈]|\\in(?![A-Za-z])")
_REALS = re.compile(r"(?:\\mathbb\s*\{R\}|\\R\b|R(?=\^))(?:\^\s*(?:\{([^{}]*)\}|(\w+)))?")
_ATOM = rf"(?>{NAME_PATTERN}|[0-9]+)"
_POLYNOMIAL = rf"{_ATOM}(?:\s*[-+*]\s*{_ATOM})*+"
_TERM = rf"(?:{_ATOM}|\(\s*{_POLYNOMIAL}\s*\))"
# `m*n` is the shape of a matrix, so a product of sizes needs parentheses.
_SIZE = rf"({_TERM}(?:\s*[-+]\s*{_TERM})*+)"
_LISTED_SIZE = rf"({_POLYNOMIAL})"
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rf"{_SIZE}(?:\s+(?:[xX]|by)\s+|\s*(?:×|\\times)\s*){_SIZE}",
        rf"({_TERM})\s*\*\s*({_TERM})",
        rf"[(\[]\s*{_LISTED_SIZE}\s*(?:[,×]\s*|\s+x\s+){_LISTED_SIZE}\s*[)\]]",
        r"([A-Za-z]|[0-9]+)\s*x\s*([A-Za-z]|[0-9]+)(?![A-Za-z0-9_])",
        rf"[(\[]\s*{_LISTED_SIZE}\s*,?\s*[)\]]",
        _SIZE,
    )
]
_LABELS = re.compile(rf"[\s,]*\blabels\s+{_SIZE}")
_INDEX_ORIGIN = re.compile(r"(?i)ind(?:ex|ices)\s+from\s+(\w+)\s*(?:,|\.?$)")
_EXAMPLES = "Write `X: m x n`, `y: m`, `c: scalar` or `r = X*theta - y`."


class Definition(NamedTuple):
    name: str
    indices: tuple[str, ...]  # of `w[i] = ...`
    location: SourceLocation
    body: Span
    is_latex: bool  # by its head or its `where` clause, whatever its body looks like


class Declarations:
    """The declarations and definitions, before any definition's body is parsed."""

    def __init__(self, lines: Iterable[Span], clause: WhereClause | None = None) -> None:
        self.symbols: list[Symbol] = []
        self.definitions: dict[str, Definition] = {}
        self.locations: dict[str, SourceLocation] = {}
        self.functions: dict[str, UserFunction] = {}
        self.index_origin: int | None = None
        self._function_bodies: dict[str, Span] = {}
        self._equivalent_bodies: list[tuple[str, Span]] = []  # the `a` of `name = a = b`
        for line in lines:
            self._parse_line(line, latex=False)
        if clause:
            for line in clause.definitions:
                self._parse_line(line, clause.is_latex)
        self.sizes = set(Scope(tuple(self.symbols)).sizes)
        for name in sorted(self.sizes & self.locations.keys()):
            raise self.locations[name].make_error(
                f"`{name}` is also a size", "Rename one of the two."
            )
        self._split_chains()

    def _split_chains(self) -> None:
        """Take the last member of each chain of equalities as the body."""
        bodies = {name: each.body for name, each in self.definitions.items()}
        for name, body in (bodies | self._function_bodies).items():
            latex = (self.definitions.get(name) or self.functions[name]).is_latex
            last, earlier = split_equality_chain(body, self.names, latex)
            if last.sense:
                continue  # `\max_j` is part of the body, so the body stays as it was written
            self._set_body(name, last.formula, last.is_latex)
            self._equivalent_bodies += [(name, member) for member in earlier]

    def _set_body(self, name: str, body: Span, latex: bool) -> None:
        if name in self.definitions:
            self.definitions[name] = self.definitions[name]._replace(body=body, is_latex=latex)
        else:
            self.functions[name] = replace(self.functions[name], body=body.content, is_latex=latex)

    def generate_variants(self) -> Iterator["Declarations"]:
        """Yield one copy for each earlier member of a chain, with that member as the body."""
        for name, body in self._equivalent_bodies:
            variant = copy(self)
            variant.definitions, variant.functions = dict(self.definitions), dict(self.functions)
            latex = (self.definitions.get(name) or self.functions[name]).is_latex
            variant._set_body(name, body, latex)
            yield variant

    @property
    def names(self) -> set[str]:
        return {*self.locations, *self.sizes}

    @property
    def scope(self) -> Scope:
        """The declared symbols, functions and index origin, without the definitions."""
        functions = tuple(self.functions.values())
        return Scope(tuple(self.symbols), functions=functions, index_origin=self.index_origin)

    def _parse_line(self, line: Span, latex: bool) -> None:
        while line.content:
            if origin := _INDEX_ORIGIN.match(line.text, line.start, line.end):
                self._set_index_origin(line.slice_span(*origin.span(1)))
                line = line.slice_span(origin.end())
                continue
            sign = _SIGN.search(line.text, line.start, line.end)
            if not sign:
                raise line.location.make_error(
                    "This is neither a declaration nor a definition", _EXAMPLES
                )
            head, rest = line.slice_span(line.start, sign.start()), line.slice_span(sign.end())
            if "=" in sign[0]:
                return self._add_definition(head, rest, latex)
            end = _find_type_end(rest)
            if sign[0] != ":" and not _REALS.match(rest.text, rest.start, end):
                raise rest.location.make_error(
                    r"Only \mathbb{R}, with its sizes, can follow ∈", _EXAMPLES
                )
            self._add_declarations(head, rest.slice_span(rest.start, end))
            line = line.slice_span(min(end + 1, line.end))

    def _set_index_origin(self, origin: Span) -> None:
        if origin.content not in ("0", "1") or self.index_origin not in (None, int(origin.content)):
            raise origin.location.make_error(
                "A problem has one index origin, 0 or 1", "Write `index from 0` or `index from 1`."
            )
        self.index_origin = int(origin.content)

    def _add_declarations(self, names: Span, type_span: Span) -> None:
        is_function = type_span.content.rstrip(",. ") == "function"
        is_function = is_function and not _is_matrix_size("function", type_span.text)
        prototype = None if is_function else _parse_prototype(type_span)
        for name, location in parse_names(names):
            self._register_name(name, location)
            if prototype:
                self.symbols.append(prototype.replace_fields(name=name))
            else:
                self.functions[name] = UserFunction(name)

    def _add_definition(self, head: Span, body: Span, latex: bool) -> None:
        latex = latex or is_latex(head.content)
        head = strip_delimiters(head)
        if signature := parse_function_head(head, latex):
            name = signature[0]
            self._register_name(name, head.location, allows_reserved=name != "pi")
            self.functions[name] = UserFunction(*signature, body.content, latex)
            self._function_bodies[name] = body
            return
        # In plain text, p_i is a name of its own, unless the body has the free index i.
        is_indexed = re.fullmatch(r"\w_[ij]", head.content) and (
            is_latex(body.content) or _has_free_subscript(body.content, head.content[-1])
        )
        name, indices = parse_definition_head(head, bool(is_indexed) or latex)
        self._register_name(name, head.location)
        self.definitions[name] = Definition(name, indices, head.location, body, latex)

    def _register_name(
        self, name: str, location: SourceLocation, allows_reserved: bool = False
    ) -> None:
        if not allows_reserved:
            _check_not_reserved(name, location)
        if name in self.locations:
            raise location.make_error(
                f"`{name}` is declared twice", "Keep one, or rename the other."
            )
        self.locations[name] = location


def _has_free_subscript(text: str, index: str) -> bool:
    is_bound = re.search(rf"(?:sum|rows)\s*\((?:[\w\s:]+,)*\s*{index}\s*[,:]|[∑Σ]", text)
    return not is_bound and bool(re.search(rf"\[(?:[\w\s:]+,)?\s*{index}\s*[],]", text))


def _check_not_reserved(name: str, location: SourceLocation) -> None:
    if name in RESERVED or name == "pi":
        description = "the constant" if name == "pi" else "a function"
        raise location.make_error(
            f"`{name}` is {description}, so it cannot be declared", "Choose another name."
        )


def _find_type_end(span: Span) -> int:
    """Return the end offset of the type: a comma if a statement follows, as in `X: m, y: m`."""
    sign = _SIGN.search(span.text, span.start, span.end)
    sign = sign or _INDEX_ORIGIN.search(span.text, span.start, span.end)
    for comma in re.compile(",").finditer(span.text, span.start, sign.start() if sign else 0):
        is_enclosed = re.compile(r"[^,(\[]*[)\]]").match(span.text, comma.end(), span.end)
        facts = (each.match(span.text, comma.end(), span.end) for each in (_FACT, _LABELS))
        if not is_enclosed and not any(facts):
            return comma.start()
    return span.end


def _parse_prototype(span: Span) -> Symbol:
    """Return an unnamed symbol of the type in `span`."""
    labels = _LABELS.search(span.text, span.start, span.end)
    if not labels or labels.start() == span.start:
        axes, facts = _parse_type(span)
        return make_symbol("", *axes, facts=facts)
    axes, facts = _parse_type(span.slice_span(span.start, labels.start()))
    label_count = _parse_size(labels[1], span.slice_span(labels.start(1)).location)
    has_facts = facts or span.slice_span(labels.end()).content.strip(",. ")
    if len(axes) != 1 or has_facts or label_count == 1:
        raise span.location.make_error(
            "Labels are a vector with at least 2 classes and no other fact",
            "Write `y: m labels k`.",
        )
    return make_symbol("", *axes).with_labels(label_count)


def _is_matrix_size(word: str, text: str) -> bool:
    """Return True if `word` is one of TYPE_WORDS, but `text` has it as in `m x probability`."""
    times = r"(?:[ \t]+(?:[xX]|by)[ \t]+|[ \t]*[×*][ \t]*)"
    pattern = rf"(?m)^[\w \t,;:×]*:[ \t]*(?:\w+{times}{word}\b|{word}{times}\w)"
    return word.lower() in TYPE_WORDS and bool(re.search(pattern, text))


def _parse_type(span: Span) -> tuple[tuple[Dimension, ...], set[str]]:
    """Return the axes and the facts. Facts may precede or follow the shape."""
    facts: set[str] = set()
    axes: tuple[Dimension, ...] = ()
    words: set[str] = set()
    rest = span.slice_span(span.start, span.start + len(span.content.rstrip(",. ")))
    if not rest.content:
        raise span.location.make_error("The shape is missing", _EXAMPLES)
    if reals := _REALS.match(rest.text, rest.start, rest.end):
        axes = (
            _parse_type(rest.slice_span(*reals.span(reals.lastindex)))[0] if reals.lastindex else ()
        )
        rest = rest.slice_span(reals.end())
    while rest.content:
        fact = _FACT.match(rest.text, rest.start, rest.end)
        if fact and (axes or not _is_matrix_size(fact[1], rest.text)):
            word = re.sub(r"[\s_-]+", " ", fact[1].lower())
            words.add(word)
            facts.add(_FACT_ALIASES[word])
            rest = rest.slice_span(fact.end())
            continue
        shapes = (pattern.match(rest.text, rest.start, rest.end) for pattern in _SHAPES)
        shape = None if axes else next(filter(None, shapes), None)
        if not shape:
            raise rest.location.make_error(
                f"`{rest.content.split()[0][:30]}` is not a fact that can be declared here",
                "A shape is `m`, `m x n`, `n - 1` or `(m*n)`. "
                f"The facts are: {', '.join(MATRIX_FACTS + ENTRY_FACTS + ROW_FACTS)}, labels k.",
            )
        axes = tuple(_parse_size(size, rest.location) for size in shape.groups())
        rest = rest.slice_span(shape.end())
    facts.discard("")
    facts |= {implied for fact, implied in IMPLIED_FACTS.items() if fact in facts}
    _check_type(axes, facts, words, span.location)
    return axes, facts


def _parse_size(text: str, location: SourceLocation) -> Dimension:
    for name in re.findall(NAME_PATTERN, text):
        _check_not_reserved(name, location)
        if name.lower() in ("integer", "int", "float", "complex", "negative", "constant", "number"):
            raise location.make_error(f"`{name}` is not a fact that can be declared", _EXAMPLES)
    if re.fullmatch(NAME_PATTERN, text):
        return text
    return parse_size(text, location, lambda name, _: name)


def _check_type(
    axes: tuple[Dimension, ...], facts: set[str], words: set[str], location: SourceLocation
) -> None:
    for word, count in {"scalar": 0, "vector": 1, "matrix": 2}.items():
        if word in words and len(axes) != count:
            raise location.make_error(
                f"A {word} has {('no size', 'one size', 'two sizes')[count]}", _EXAMPLES
            )
    for fact in sorted(facts.intersection(MATRIX_FACTS)):
        if len(axes) != 2 or axes[0] != axes[1]:
            raise location.make_error(
                f"Only a square matrix can be {fact}", f"Write `S: n x n {fact}`."
            )
    for fact in sorted(facts.intersection(ROW_FACTS)):
        if not axes or not facts.isdisjoint(MATRIX_FACTS):
            raise location.make_error(
                f"`{fact}` applies to a vector, or to each row of a general matrix",
                f"Write `p: k {fact}` or `P: m x k {fact}`.",
            )
    entries = facts.intersection(ENTRY_FACTS)
    signs = {"nonnegative", "positive"}
    if len(entries) > 1 and entries - signs not in (set(), {"count"}, {"probability"}):
        raise location.make_error(
            f"Entries cannot be both {' and '.join(sorted(entries))}", "Keep one."
        )
