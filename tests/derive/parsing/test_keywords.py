"""The parser takes function names from the registries, and reserves only those of format 1."""

import pytest
import sympy

from derive.expr import Apply
from derive.interop import from_sympy
from derive.notation import parse, parse_given
from derive.ops import FUNCTIONS
from derive.parsing import parse_problem
from derive.parsing.keywords import SOFT_KEYWORDS

SCOPE = parse_given("a: scalar")


@pytest.mark.parametrize("name", sorted(SOFT_KEYWORDS))
@pytest.mark.parametrize("formula", ["sum(NAME.*w)", "sum(t, NAME[t]*w[t])"])
@pytest.mark.parametrize("is_declared", [False, True])
def test_an_unreserved_function_name_can_name_a_symbol(name, formula, is_declared):
    if name[0].isupper() and not is_declared:
        formula = formula.replace("w", "W").replace("[t]*", "[t]'*")
    wrt = "W" if "W" in formula.replace("NAME", "") else "w"
    objective = parse_problem(formula.replace("NAME", name), wrt, f"{name}: n" * is_declared)
    assert {symbol.name for symbol in objective.scope.symbols} == {name, wrt}


@pytest.mark.parametrize(
    "name", [name for name in FUNCTIONS if FUNCTIONS[name].parameters == ("a",)]
)
def test_every_spelling_of_a_function_parses(name):
    function = FUNCTIONS[name]
    expected = Apply(name, *SCOPE.symbols)
    spellings = [name, *function.aliases, rf"\operatorname{{{name}}}"]
    spellings += [f"np.{function.numpy_name}"] if function.numpy_name else []
    for spelling in spellings:
        assert parse(f"{spelling}(a)", SCOPE) is expected
    if isinstance(function.sympy_function, type):
        assert from_sympy(function.sympy_function(sympy.Symbol("a")), SCOPE) is expected
