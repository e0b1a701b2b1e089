"""Copies into a module the helpers that it uses, from the source files in `runtime`."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_RUNTIME = Path(__file__).with_name("runtime")
_PROBLEM_TABLES = ("_SHAPES", "_MAY_BE_SPARSE", "_ROW_SIZE")  # generated for each problem
_ARRAY_API_MARKER = "  # array API only"


@dataclass(frozen=True)
class Definition:
    """A top-level function, constant or import."""

    source: str
    module: str = ""  # for an import, the imported module
    is_function: bool = False


def _specialize_for_numpy(source: str) -> str:
    """Remove from `source` what only PyTorch, JAX and Dask arrays need."""
    source = re.sub(rf"(?m)^( +)\S.*{_ARRAY_API_MARKER}\n(\1 +\S.*\n)*", "", source)
    source = re.sub(r"(?m)\bif _is_true\((.*)\):$", r"if \1:", source)
    return re.sub(r"\bxp\.", "np.", source)


@cache
def _load_definitions(file: str, is_array_api: bool) -> dict[str, Definition]:
    text = (_RUNTIME / f"{file}.py").read_text(encoding="utf-8")
    text = text.replace(_ARRAY_API_MARKER, "") if is_array_api else _specialize_for_numpy(text)
    lines = text.splitlines()
    definitions = {}
    for statement in ast.parse(text).body:
        nodes: list[ast.stmt | ast.expr] = [statement, *getattr(statement, "decorator_list", [])]
        start = min(each.lineno for each in nodes) - 1
        while lines[start - 1].startswith("#"):
            start -= 1
        source = "\n".join(lines[start : statement.end_lineno])
        match statement:
            case ast.FunctionDef(name=name):
                definitions[name] = Definition(source, is_function=True)
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                definitions[name] = Definition(source)
            case ast.Import(names=[alias]):
                definitions[alias.asname or alias.name] = Definition(source, alias.name)
            case ast.ImportFrom(module=str(module)) if not module.startswith("derive."):
                definitions |= {alias.name: Definition("", module) for alias in statement.names}
    return {name: each for name, each in definitions.items() if name not in _PROBLEM_TABLES}


def collect_global_names(source: str) -> list[str]:
    """Return the identifiers in `source`, except attributes and words in strings or comments."""
    code = re.sub(r'(?s:""".*?""")|(?<!f)"[^"\n]*"|#.*', " ", source)
    return list(dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z_]\w*", code)))


def resolve_dependencies(names: Iterable[str], files: Sequence[str]) -> dict[str, Definition]:
    """Return the definitions that `names` need. An earlier file overrides a later one."""
    available: dict[str, Definition] = {}
    for file in reversed(files):
        available |= _load_definitions(file, "array_api" in files)
    definitions: dict[str, Definition] = {}

    def visit_name(name: str) -> None:
        if name in available and name not in definitions:
            definitions[name] = definition = available[name]
            for used in [] if definition.module else collect_global_names(definition.source):
                visit_name(used)
            if not definition.is_function:  # a constant comes after its dependencies
                definitions[name] = definitions.pop(name)

    for name in names:
        visit_name(name)
    return definitions
