"""Lowers the SymPy formulas that `Function` states: derivatives and implementations."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import sympy

from derive.codegen import ops
from derive.codegen.ir import Node
from derive.ops import FUNCTIONS, MissingPropertyError

_IR_OPERATIONS = {function.sympy_function: name for name, function in FUNCTIONS.items()}
_EXTREMA = {sympy.Max: "maximum", sympy.Min: "minimum"}


def lower_partials(name: str, *args: Node) -> list[Node]:
    """Return the derivative of the function `name` in each of `args`."""
    return [_lower_formula(name, formula, args) for formula in _differentiate_function(name)]


def lower_implementation(name: str, *args: Node) -> Node:
    return _lower_formula(name, _get_formula(name, FUNCTIONS[name].implementation), args)


def lower_recurrence(name: str, a: Node) -> Node:
    """Return f(a) as f(a + 1) plus the term that contains its pole at 0."""
    pole = _lower_formula(name, _get_formula(name, FUNCTIONS[name].recurrence), (a,))
    return ops.make_add(ops.make_entrywise(name, ops.make_add(ops.ONE, a)), pole)


@cache
def _get_parameters(name: str) -> list[Any]:
    return [sympy.Symbol(each, real=True) for each in FUNCTIONS[name].parameters]


@cache
def _get_formula(name: str, build_formula: Callable[..., Any]) -> Any:
    return build_formula(*_get_parameters(name))


@cache
def _differentiate_function(name: str) -> list[Any]:
    function, parameters = FUNCTIONS[name], _get_parameters(name)
    if function.stable_derivative:
        return [function.stable_derivative(*parameters)]
    call = function.sympy_function(*parameters)
    fixed_count = function.parameters.index("a")
    return [sympy.S.Zero] * fixed_count + [call.diff(each) for each in parameters[fixed_count:]]


def _lower_formula(name: str, formula: Any, args: tuple[Node, ...]) -> Node:
    values: Mapping[Any, Node] = {sympy.pi: ops.PI} | dict(
        zip(_get_parameters(name), args, strict=True)
    )

    def lower_node(node: Any) -> Node:
        if node in values:
            return values[node]
        if node.is_Rational:
            return ops.make_constant(Fraction(node.p, node.q))
        if node.is_Add:
            return ops.sum_nodes([lower_node(term) for term in node.args])
        if node.is_Pow and node.exp.is_Rational:
            return ops.make_power(lower_node(node.base), lower_node(node.exp).data)
        if node.is_Mul:
            coefficient, factors = node.as_coeff_mul()
            product = ops.multiply_nodes([lower_node(factor) for factor in factors])
            return ops.scale_node(lower_node(coefficient).data, product)
        operands = [lower_node(arg) for arg in node.args]
        if node.func in _EXTREMA:
            operands.sort(key=lambda operand: (operand.is_number, -operand.ndim))
            return reduce(lambda a, b: ops.make_entrywise(_EXTREMA[node.func], a, b), operands)
        if node.func is sympy.polygamma and node.args[0] == 0:
            return ops.make_entrywise("digamma", operands[1])
        if node.func is sympy.sign:
            return ops.make_entrywise("sign", *operands)
        if node.func not in _IR_OPERATIONS:
            raise MissingPropertyError(name, f"lowering of {node.func}")
        return ops.make_entrywise(_IR_OPERATIONS[node.func], *operands)

    return lower_node(formula)
