"""Assembles a generated module."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from derive.calculus.likelihood.constraints import collect_constraints
from derive.calculus.statistics.loss_kind import classify_loss
from derive.calculus.vector_derivatives import VectorContext
from derive.codegen import helpers, layout
from derive.codegen.constraints import build_constraint_functions
from derive.codegen.functions import Function, build_functions
from derive.codegen.helpers import Definition
from derive.codegen.interface import Interface
from derive.codegen.jacobians import build_vector_functions
from derive.codegen.minimal import MinimalWriter
from derive.codegen.sparse import find_dense_arguments
from derive.codegen.structure import LossStructure
from derive.codegen.targets import WRITERS
from derive.codegen.unchecked import emit_unchecked_gradient
from derive.expr import DeriveError, Formulas
from derive.printing import format_declaration, format_plain

TARGETS = tuple(WRITERS)
_AMBIGUOUS_NAMES = frozenset("lIO")


def generate(formulas: Formulas, target: str = "numpy", minimal: bool = False) -> str:
    """Return the source of a standalone module that computes the formulas."""
    functions = chain(
        build_functions(formulas, target), build_constraint_functions(formulas.objective)
    )
    return _assemble_module(formulas, functions, target, minimal)


def generate_vector_module(context: VectorContext, target: str, minimal: bool) -> str:
    """Return the source of a standalone module for a formula to differentiate."""
    formulas = Formulas(
        context.objective,
        context.formula,
        context.vjps,
        context.directions,
        (),
        None,
        cotangent=context.cotangent,
    )
    return _assemble_module(formulas, build_vector_functions(context), target, minimal)


def _assemble_module(
    formulas: Formulas, unprepared: Iterable[Function], target: str, minimal: bool
) -> str:
    if target not in WRITERS:
        raise DeriveError(f"there is no target {target!r}; choose from {', '.join(TARGETS)}")
    if minimal and target != "numpy":
        raise DeriveError(f"a minimal module is plain NumPy, so its target cannot be {target!r}")
    interface = Interface(formulas)
    writer = (MinimalWriter if minimal else WRITERS[target])(interface)
    functions = [
        writer.prepare_function(writer.add_range_check(each))
        for each in unprepared
        if not (minimal and each.name == "loss_and_gradient")
    ]
    structure = None if minimal or formulas.cotangent else LossStructure(interface)
    if structure and target == "numpy":
        functions += map(writer.prepare_function, structure.build_functions())
    interface.sparse = _find_sparse_data(interface, functions) if writer.takes_sparse else []
    written = [writer.write_function(each) for each in functions]
    if not minimal:
        written += emit_unchecked_gradient(interface) + writer.emit_definitions()
        written += interface.emit_entry_checks()
    code = ["\n".join(lines) for lines in written]

    aliases = {name: alias for name, alias in interface.names.globals.items() if alias != name}
    used = helpers.collect_global_names("\n".join(code))
    helper_names = [name for name in used if name.startswith("_") or name == "ArrayLike"]
    helper_names += [name for name, alias in interface.names.globals.items() if alias in used]
    helper_names += ["np"] if minimal else ["Any", "np"]
    definitions = helpers.resolve_dependencies(helper_names, writer.runtime)
    tables = interface.emit_tables(
        helpers.collect_global_names("\n".join(d.source for d in definitions.values()))
    )
    constants = [d.source for d in definitions.values() if not d.module and not d.is_function]
    constants += [f"{alias} = {name}" for name, alias in aliases.items() if alias in used]
    head = [
        "\n".join(_emit_docstring(interface, target)),
        *(["# ruff: noqa: E741"] if not _AMBIGUOUS_NAMES.isdisjoint(interface.names.taken) else []),
        *_emit_imports(definitions),
        "" if minimal else "\n".join(_emit_metadata(interface) + _emit_loss_kind(formulas)),
        "\n".join(structure.emit_constants()) if structure else "",
        "\n".join(tables + constants),
    ]
    for name, definition in definitions.items():
        if definition.is_function:  # a decorator must exist before it is applied
            users = (index for index, source in enumerate(code) if source.startswith(f"@{name}\n"))
            code.insert(next(users, len(code)), definition.source)
    return "\n\n\n".join(["\n\n".join(filter(None, head)), *code]) + "\n"


def _find_sparse_data(interface: Interface, functions: list[Function]) -> list[str]:
    """Return the names of the data that stay sparse in the loss and its gradient."""
    dense = find_dense_arguments([root for each in functions[:3] for root in each.roots])
    matrices = (symbol for symbol in interface.objective.data if symbol.shape.is_matrix)
    return [
        symbol.name
        for symbol in matrices
        if symbol.name not in dense and interface.allows_zero_entries(symbol)
    ]


def _emit_docstring(interface: Interface, target: str) -> list[str]:
    objective = interface.objective
    variables = ", ".join(variable.name for variable in objective.variables)
    problem = [
        *map(format_declaration, objective.scope.symbols),
        *(f"{each.name} = {format_plain(each.body)}" for each in objective.scope.definitions),
        f"{objective.sense} over {variables}: {format_plain(objective.formula)}",
        *(f"subject to {format_plain(each)}" for each in objective.constraints),
    ]
    title = objective.title.strip().rstrip(".")
    subject = "function" if interface.formulas.cotangent else "loss"
    title = title if any(char.isalnum() for char in title) else f"A {subject} and its derivatives"
    origin = f"Generated by derive for the {target} target. To change it, change the problem."
    return layout.format_docstring([f"{title}.", problem, origin], 0)


def _emit_metadata(interface: Interface) -> list[str]:
    objective = interface.objective
    constraints = [
        f"{layout.quote_string(interface.names[variable.name])}: "
        + layout.format_tuple([*map(layout.quote_string, facts)])
        for variable, facts in collect_constraints(objective).items()
    ]
    return [
        *layout.format_constant_tuple("VARIABLES", interface.get_python_names(objective.variables)),
        *layout.format_constant_tuple("DATA", interface.get_python_names(objective.data)),
        f"SENSE = {layout.quote_string(objective.sense)}",
        *layout.format_bracketed(
            "CONSTRAINTS: dict[str, tuple[str, ...]] = {", constraints, "}", 0
        ),
    ]


def _emit_loss_kind(formulas: Formulas) -> list[str]:
    kind = None if formulas.cotangent else classify_loss(formulas)
    return [f"LOSS_KIND = {layout.quote_string(kind)}"] if kind else []


def _emit_imports(definitions: dict[str, Definition]) -> list[str]:
    """Return the imports in isort's order: standard library first, `import` before `from`."""
    lines: dict[tuple[bool, bool, str], str] = {}
    imported: dict[str, list[str]] = defaultdict(list)
    for name, each in definitions.items():
        if each.module:
            is_third_party = each.module.split(".")[0] not in sys.stdlib_module_names
            imported[each.module] += [] if each.source else [name]
            names = sorted(imported[each.module], key=lambda n: (not n.isupper(), n.islower(), n))
            line = each.source or f"from {each.module} import {', '.join(names)}"
            lines[is_third_party, not each.source, each.module] = line
    groups = ([lines[key] for key in sorted(lines) if key[0] == kind] for kind in (False, True))
    return ["\n".join(group) for group in groups]
