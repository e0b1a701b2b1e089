"""The pytest file that is written beside a generated module."""

from string import Template

from derive.expr import Objective

_TEMPLATE = Template('''\
"""Property tests of $module.py. Run them with pytest, from any directory.

Each function is compared with the formula below, evaluated in high precision on seeded data drawn
from its declarations. No derivation is used, so the module can be edited and tested again.
"""

from pathlib import Path
from types import ModuleType

import pytest

from derive import $interface
from derive.verify import $check
from numeric.testing import Inconclusive

PROBLEM = $interface.from_text(
$source
)


def load_module(path):
    """Run the file as it is now. An import could find another module, or stale bytecode."""
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


MODULE = load_module(Path(__file__).resolve().with_name("$module.py"))
PROPERTIES = PROBLEM.properties(MODULE)


@pytest.mark.parametrize("name", PROPERTIES)
def test_property(name):
    try:
        PROPERTIES[name]()
    except Inconclusive as error:
        pytest.skip(str(error))


def test_extreme_inputs():
    """On huge, tiny, wide and long data, the module is right wherever a fresh build is."""
    $check(PROBLEM.objective, MODULE, PROBLEM.compile($target))
''')
_SOLVER_HINT = """

# To check your own solver against the same formula, call PROBLEM.check_solver(solver) in a test.
"""


def generate_pytest_source(objective: Objective, module_name: str, target: str = "numpy") -> str:
    """Return the tests for `module_name`.py, to be saved in the same directory."""
    if not module_name.isidentifier():
        raise ValueError(f"{module_name!r} is not the name of a module")
    lines = "\n".join(f"    {_format_literal(line)}" for line in objective.source.splitlines(True))
    fields = {"module": module_name, "source": lines, "target": _format_literal(target)}
    if objective.sense == "differentiate":
        return _TEMPLATE.substitute(
            fields, interface="VectorFunction", check="check_vector_rebuild"
        )
    source = _TEMPLATE.substitute(fields, interface="Problem", check="check_against_rebuild")
    return source + _SOLVER_HINT


def _format_literal(text: str) -> str:
    """Return a string literal, in double quotes if possible."""
    code = repr(text)
    return f'"{code[1:-1]}"' if code[0] == "'" and '"' not in text else code
