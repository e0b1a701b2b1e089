"""The declaration that each free symbol of a SymPy expression implies."""

import re
from collections import defaultdict
from typing import Any

import sympy

from derive.expr import DeriveError, Dimension, Symbol, make_fresh_name, make_symbol
from derive.interop.sympy_import import to_dimension
from derive.interop.sympy_subscripts import collect_subscript_ranges, infer_axis_size
from derive.printing.names import GREEK_NAMES, NAME_PATTERN


def get_ascii_name(node: Any) -> str:
    """The SymPy symbol's name in the notation: `λ` and `\\lambda` are `lambda`."""
    name = "".join(GREEK_NAMES.get(letter, letter) for letter in node.name.lstrip("\\"))
    if not re.fullmatch(NAME_PATTERN, name):
        raise DeriveError(
            f"The SymPy symbol {node.name!r} needs another name: a letter, then letters, "
            "digits or `_`."
        )
    return name


def declare_symbols(formula: Any, reserved_names: frozenset[str]) -> dict[Any, Symbol]:
    """A symbol for each free symbol of `formula`, in the order of their names.

    Distinct SymPy symbols with one name get distinct names: `a`, `a1`, `a2`. The generated names
    avoid `reserved_names`.
    """
    size_names = _collect_size_names(formula)
    array_axes = _infer_array_axes(formula)
    nodes = formula.atoms(sympy.MatrixSymbol) | {
        each for each in formula.free_symbols if each.is_Symbol and not each.is_Indexed
    }
    names = {node: get_ascii_name(node) for node in sorted(nodes, key=_get_sort_key)}
    used_names = {*reserved_names, *size_names, *names.values()}
    declarations: dict[Any, Symbol] = {}
    for node, name in names.items():
        if name in size_names and node != size_names[name]:
            raise _make_size_conflict_error(name)
        if any(each.name == name for each in declarations.values()):
            name = make_fresh_name(used_names, name)
            used_names.add(name)
        declarations[node] = _declare_symbol(node, name, array_axes.get(node, ()))
    return declarations


def _get_sort_key(node: Any) -> tuple[str, int, str]:
    return node.name, getattr(node, "dummy_index", -1), sympy.srepr(node)


def _declare_symbol(node: Any, name: str, axes: tuple[Dimension, ...]) -> Symbol:
    if not node.is_Symbol:
        rows, columns = map(to_dimension, node.shape)
        return make_symbol(
            name, *((rows, columns) if columns != 1 else (rows,) if rows != 1 else ())
        )
    if node.is_real is False or not node.is_commutative:
        raise DeriveError(
            f"The SymPy symbol {node.name} is not a real number by its assumptions. "
            "Use a real Symbol, or a MatrixSymbol for a matrix."
        )
    facts = ["positive"] if node.is_positive else ["nonnegative"] if node.is_nonnegative else []
    return make_symbol(name, *axes, facts=facts)


def _collect_size_names(formula: Any) -> dict[str, Any]:
    arrays = formula.atoms(sympy.MatrixSymbol, sympy.Identity, sympy.OneMatrix, sympy.IndexedBase)
    sizes = {size for array in arrays for size in array.shape or ()}
    sizes |= {limit[2] + 1 for each in formula.atoms(sympy.Sum) for limit in each.limits}
    by_name: dict[str, Any] = {}
    for size in (symbol for each in sizes for symbol in each.free_symbols):
        if size.is_Symbol and by_name.setdefault(size.name, size) != size:
            raise _make_size_conflict_error(size.name)
    return by_name


def _make_size_conflict_error(name: str) -> DeriveError:
    return DeriveError(
        f"A size and another SymPy symbol are both named {name}. "
        "Use the same symbol for both, or rename one."
    )


def _infer_array_axes(formula: Any) -> dict[Any, tuple[Dimension, ...]]:
    """The axes of each IndexedBase by its label: its shape, or the ranges of its indices."""
    shapes, ranges = defaultdict(set), collect_subscript_ranges(formula)
    for node in formula.atoms(sympy.Indexed):
        label = node.base.label
        shape = node.base.shape or [
            infer_axis_size(label, ranges[label, axis]) for axis in range(node.rank)
        ]
        shapes[label].add(tuple(map(to_dimension, shape)))
    for label, candidates in shapes.items():
        if len(candidates) > 1 or len(next(iter(candidates))) > 2:
            raise DeriveError(
                f"The IndexedBase {label} must have one shape with one or two axes, "
                f"not {' and '.join(sorted(map(str, candidates)))}."
            )
    return {label: candidates.pop() for label, candidates in shapes.items()}
