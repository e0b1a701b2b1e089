"""Parses a problem from text or from a SymPy expression."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.expr import DeriveError, Model, Objective, Scope, Symbol
from derive.interop.sympy_import import from_sympy
from derive.interop.sympy_symbols import declare_symbols, get_ascii_name
from derive.parsing.limits import MAX_DEPTH
from derive.parsing.problem_parser import parse_given, parse_problem_text
from derive.printing import disambiguate_identities, format_declaration, format_plain


def parse_problem(
    formula: Any, wrt: Any = "", given: str = "", sense: str | None = None, title: str = ""
) -> Objective | Model:
    """`formula` is notation, LaTeX, a model, a `minimize over` line or a SymPy expression."""
    wrt = list(wrt) if isinstance(wrt, sympy.MatrixBase) else wrt
    variables = wrt if isinstance(wrt, list | tuple) else [wrt] if wrt is not None else []
    given = "" if given is None else given
    if isinstance(formula, sympy.Basic | sympy.MatrixBase):
        return _parse_sympy_problem(formula, variables, given, sense, title)
    return parse_problem_text(formula, ", ".join(map(str, variables)), given, sense, title)


def _parse_sympy_problem(
    formula: Any, variables: Sequence[Any], given: str, sense: str | None, title: str
) -> Objective:
    """Print `formula` and parse the text, with `given` and the declarations that SymPy implies."""
    formula = sympy.ImmutableMatrix(formula) if isinstance(formula, sympy.MatrixBase) else formula
    for entry in variables:
        if isinstance(entry, MatrixElement | sympy.Indexed):
            raise DeriveError(
                f"A variable is a whole symbol, but {entry} is one entry of an array."
            )
    given_scope = parse_given(given)
    declared = {
        each.name: each for each in given_scope.symbols if each.name not in given_scope.inferred
    }
    _check_depth(formula)
    symbolic = [each for each in variables if isinstance(each, sympy.Symbol | sympy.MatrixSymbol)]
    implied = declare_symbols(sympy.Tuple(formula, *symbolic), given_scope.names)
    for node, each in implied.items():
        declaration = declared.get(each.name, each)
        if declaration.shape != each.shape and not (node.is_Symbol and declaration.is_scalar):
            raise DeriveError(
                f"{each.name} is {each.shape} in the SymPy expression, "
                f"and also {declaration.shape}."
            )
    sizes = {*given_scope.sizes, *Scope(tuple(implied.values())).sizes}
    names = {
        node: declared.get(each.name, each)
        for node, each in implied.items()
        if each.name not in sizes
    }
    added = [each for each in names.values() if each.name not in declared]
    scope = Scope((*declared.values(), *added))
    text = format_plain(disambiguate_identities(scope, from_sympy(formula, scope, names=names)))
    variables = [each.label if isinstance(each, sympy.IndexedBase) else each for each in variables]
    wrt = ", ".join(names[each].name if each in names else str(each) for each in variables)
    objective = parse_problem_text(
        text, wrt, "\n".join([given, *map(format_declaration, added)]), sense, title
    )
    assert isinstance(objective, Objective)
    named_by_text = {each.name for each in objective.variables}
    named_by_text -= {names[each].name for each in variables if each in names}
    _check_unambiguous(names, named_by_text | given_scope.names)
    return _attach_origins(objective, names)


def _check_depth(formula: Any) -> None:
    level = {formula}
    for _ in range(MAX_DEPTH):
        level = {arg for node in level for arg in node.args}
    if level:
        raise DeriveError(f"The expression is nested beyond the limit of {MAX_DEPTH} levels.")


def _check_unambiguous(names: Mapping[Any, Symbol], referenced_names: set[str]) -> None:
    for name, count in Counter(map(get_ascii_name, names)).items():
        if count > 1 and name in referenced_names:
            raise DeriveError(
                f"{count} distinct SymPy symbols are named {name}, so that name is ambiguous in "
                "`wrt` and `given`. Pass the symbol itself as `wrt`, or rename one."
            )


def _attach_origins(objective: Objective, names: Mapping[Any, Symbol]) -> Objective:
    """Record each symbol's SymPy symbol, which `to_sympy` returns so that `subs` finds it."""
    origins = {each.name: node for node, each in names.items() if node.is_Symbol == each.is_scalar}
    scope = objective.scope
    replacements = {
        each: each.replace_fields(origin=origins[each.name]) if each.name in origins else each
        for each in scope.symbols
    }
    definitions = tuple(
        each.with_args(each.body.replace(replacements)) for each in scope.definitions
    )
    return replace(
        objective,
        scope=replace(scope, symbols=tuple(replacements.values()), definitions=definitions),
        variables=tuple(replacements[each] for each in objective.variables),
        formula=objective.formula.replace(replacements),
    )
