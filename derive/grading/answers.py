"""Parsing of an answer in each supported form."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import sympy

from derive.check import contains_derivative
from derive.expr import DeriveError, Expr, Index, Objective, Rows, Scope, ShapeError, Symbol
from derive.grading.equality_chains import (
    has_only_names,
    mark_as_latex,
    split_sides,
    split_top_level,
)
from derive.grading.statements import find_named_variables
from derive.interop import from_sympy
from derive.parsing import extract_definitions, parse
from derive.parsing.where_clause import WHERE_KEYWORD

# Tried in turn, until one gives as many parts as there are variables.
_SEPARATORS = (r"(?<!\\);", r"\\\\|\n", r"(?<!\\),")
_BRACKETED = r"(?s)[\s$]*(?:\\left)?[(\[](.*?)(?:\\right)?[)\]][\s$]*"


def split_answers(
    given: Any, objective: Objective, quantity: str = "gradient"
) -> list[tuple[Any, Scope]]:
    """Return each variable's unparsed answer, with the scope that its `where` clause extends."""
    scope = objective.scope
    if isinstance(given, str) and len(WHERE_KEYWORD.findall(given)) == 1:
        given, scope = extract_definitions(given, scope)  # one clause serves every variable
    parts = _split_by_variable(given, objective, quantity)
    return [extract_definitions(p, scope) if isinstance(p, str) else (p, scope) for p in parts]


def _split_by_variable(given: Any, objective: Objective, quantity: str) -> list[Any]:
    names = [variable.name for variable in objective.variables]
    if isinstance(given, Mapping):
        if set(given) != set(names):
            raise DeriveError(f"The answers must be keyed by the variables: {', '.join(names)}.")
        return [given[name] for name in names]
    if isinstance(given, tuple | list | sympy.Tuple):
        parts = list(given)
    else:
        parts = _split_parts(given, len(names)) if isinstance(given, str) and names[1:] else [given]
    if len(parts) != len(names):
        raise DeriveError(
            f"Give one {quantity} for each variable ({', '.join(names)}), in that order and "
            f"separated by `;`. This answer has {len(parts)}."
        )
    labelled = {_find_labelled_variable(part, objective): part for part in parts}
    return [labelled[name] for name in names] if set(labelled) == set(names) else parts


def _split_parts(text: str, count: int) -> list[str]:
    """Split `a; b`, or a chain of tuples `∇J = (a, b) = (c, d)` into `a = c` and `b = d`."""
    parts = _split_into_count(text, count)
    if len(parts) != count:
        sides = split_top_level(text, "=")
        matches = [re.fullmatch(_BRACKETED, side) for side in sides]
        tuples = [_split_into_count(match[1], count) if match else [] for match in matches]
        if any(len(each) == count for each in tuples):
            pairs = list(zip(sides, tuples, strict=True))
            if len(tuples[0]) != count and has_only_names(sides[0]):
                del pairs[0]  # a common label names no single variable
            columns = [each if len(each) == count else [side] * count for side, each in pairs]
            parts = [" = ".join(members) for members in zip(*columns, strict=True)]
    return [mark_as_latex(text, part) for part in parts]


def _split_into_count(text: str, count: int) -> list[str]:
    splits = [split_top_level(text, separator) for separator in _SEPARATORS]
    return next((parts for parts in splits if len(parts) == count), splits[0])


def _find_labelled_variable(answer: Any, objective: Objective) -> str | None:
    """Return the name of the variable in a label such as `dJ/db =` or `∇_θ J =`."""
    sides = split_sides(answer) if isinstance(answer, str) else []
    named = find_named_variables(sides[0], objective) if len(sides) > 1 else ()
    return named[-1].name if named else None


def parse_answer(answer: Any, variable: Symbol, scope: Scope) -> Expr:
    if isinstance(answer, str):
        expr = _parse_text(answer, variable, scope)
    elif isinstance(answer, Expr):
        expr = _parse_text(str(answer), variable, scope)  # it may come from another problem
    elif isinstance(answer, sympy.Basic | int | float):
        expr = from_sympy(answer, scope)
    else:
        raise DeriveError(
            f"A gradient to grade is text or a SymPy expression, not {type(answer).__name__}. "
            "To test a function, use numeric.testing.check_gradient."
        )
    if contains_derivative(expr):
        raise DeriveError(
            f"{expr} still contains a derivative: evaluate it, then grade the result."
        )
    return expr


def _parse_text(text: str, variable: Symbol, scope: Scope) -> Expr:
    try:
        return parse(text, scope, shape=variable.shape)
    except ShapeError:
        raise
    except DeriveError:
        with suppress(DeriveError):
            entry = parse(text.strip("$") if "\\" in text else text, scope, internal=True)
            if combined := _stack_entries(entry, variable):
                return combined
        raise


def _stack_entries(entry: Expr, variable: Symbol) -> Expr | None:
    """Return the gradient from a formula for its entry j, its entry i, j or its row i."""
    indices: Sequence[Any] = sorted(entry.free_indices, key=str)
    if tuple(index.size for index in indices) != variable.shape[: len(indices)]:
        indices = indices[::-1]
    for index in reversed(indices):
        assert isinstance(index, Index)
        entry = Rows(index, entry)
    return entry if indices else None
