"""Imports follow the order of the layers and form no cycle, inside functions too."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    "numeric",
    *(
        f"derive.{name}"
        for name in (
            *("expr", "ops", "distributions", "printing", "simplify", "analysis", "interop"),
            *("parsing", "notation", "check", "tensor", "derivation", "documents", "rules"),
            *("calculus", "grading", "codegen", "verify", "problems", "problem_base", "problem"),
            *("vector_function", "course", "web", "cli", "__main__"),
        )
    ),
]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("numeric", "derive")
    for path in sorted((ROOT / package).rglob("*.py"))
}
del SOURCES["derive"]  # it imports lazily, by name


def get_layer_index(module):
    return next(index for index, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}."))


def collect_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in SOURCES else node.module


IMPORTS = {module: set(collect_imports(path)) for module, path in SOURCES.items()}


def test_no_module_imports_a_later_layer():
    violations = [
        f"{module} imports {name}"
        for module, names in IMPORTS.items()
        for name in names & SOURCES.keys()
        if get_layer_index(name) > get_layer_index(module)
    ]
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_has_no_import_cycle(layer):
    modules = {each for each in SOURCES if LAYERS[get_layer_index(each)] == layer}
    try:
        TopologicalSorter({each: IMPORTS[each] & modules for each in modules}).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("numeric", ("derive", "sympy")),
        ("derive.codegen", ("derive.derivation", "derive.documents")),
    ],
)
def test_a_package_avoids_forbidden_imports(package, forbidden):
    for module, names in IMPORTS.items():
        if module.startswith(package):
            assert [name for name in names if name.startswith(forbidden)] == [], module
