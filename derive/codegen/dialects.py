"""The source code of each IR operation for NumPy and for the array API."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from derive.codegen import ops
from derive.codegen.ir import Axes, Node
from derive.codegen.layout import format_tuple
from derive.ops import FUNCTIONS

CONDITIONAL, AND, COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(8)


class Code(NamedTuple):
    text: str
    precedence: int = ATOM

    def parenthesize_below(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


OPERATORS = {
    "and": ("and", AND),
    "at_most": ("<=", COMPARISON),
    "add": ("+", SUM),
    "sub": ("-", SUM),
    "mul": ("*", PRODUCT),
    "div": ("/", PRODUCT),
}
UFUNCS = {
    **{name: function.numpy_name for name, function in FUNCTIONS.items() if function.numpy_name},
    **{name: name for name in ("expm1", "square", "maximum", "minimum", "logaddexp", "add")},
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative"},
}
_ARRAY_API_NAMES = UFUNCS | {
    name: function.array_api_name for name, function in FUNCTIONS.items() if function.array_api_name
}
_MATH_NAMES = {"erfc": "erfc"} | {
    name: function.math_name for name, function in FUNCTIONS.items() if function.math_name
}
_SPECIAL_FUNCTIONS = {*FUNCTIONS, "erfc", *ops.TAIL_FUNCTIONS} - UFUNCS.keys()
_HELPERS = _SPECIAL_FUNCTIONS | {"nonzero", "gram", "add_diagonal", "logdet"}
# The entrywise operations that `Scalars` can emit.
SCALAR_OPERATIONS = ops.ENTRYWISE - (_SPECIAL_FUNCTIONS - _MATH_NAMES.keys())
_SIMPLE_OPERAND = re.compile(r"-?[\w.]+(e[-+]\d+)?")


def format_number(value: Fraction) -> Code:
    if value < 0:
        return Code(f"-{format_number(-value).parenthesize_below(UNARY)}", UNARY)
    if value.denominator == 1 and value < 2**31:
        return Code(str(value))
    if value > Fraction(2) ** 1023:
        return Code("1e999")
    if Fraction(repr(float(value))) == value or max(value.numerator, value.denominator) >= 2**31:
        return Code(repr(float(value)).replace("e+", "e"))
    return Code(f"{value.numerator} / {value.denominator}", PRODUCT)


def format_binary(symbol: str, precedence: int, left: Code, right: Code) -> Code:
    first, second = left.parenthesize_below(precedence), right.parenthesize_below(precedence + 1)
    return Code(f"{first} {symbol} {second}", precedence)


def format_power(base: Code, exponent: Code) -> Code:
    left, right = base.parenthesize_below(ATOM), exponent.parenthesize_below(UNARY)
    is_simple = _SIMPLE_OPERAND.fullmatch(left) and _SIMPLE_OPERAND.fullmatch(right)
    return Code(f"{left}**{right}" if is_simple else f"{left} ** {right}", POWER)


def format_call(function: str, *args: Code | str) -> Code:
    return Code(f"{function}({', '.join(a if isinstance(a, str) else a.text for a in args)})")


@dataclass(frozen=True)
class NumPy:
    np: str  # the module's name in this function
    like: str  # an argument, whose dtype every array has
    length: Callable[[str], str]  # the length of an axis with this size

    in_place = True

    def emit_node(self, node: Node, args: list[Code]) -> Code:
        op = node.op
        if op in OPERATORS:
            return format_binary(*OPERATORS[op], *args)
        match op:
            case "constant":
                return format_number(node.data)
            case "named":
                return Code(f"{self.np}.{node.data}")
            case "like":
                return Code(self.like)
            case "literal":
                return Code(node.data)
            case "neg" if args[0].precedence == PRODUCT and _has_plain_prefix(node.args[0]):
                return Code(f"-{args[0].text}", PRODUCT)
            case "neg":
                return Code(f"-{args[0].parenthesize_below(ATOM)}", UNARY)
            case "square" | "pow":
                return format_power(args[0], args[1] if op == "pow" else Code("2"))
            case "item":
                return Code(f"{args[0].text}[{node.data}]")
            case "call":
                return format_call(node.data, *args)
            case "squeeze":
                return _format_index(
                    args[0], ["0" if axis == 1 else ":" for axis in node.args[0].shape]
                )
            case "view":
                return self._emit_view(node.data, args[0])
            case "slice" if isinstance(node.data, int):  # one row
                return _format_index(args[0], [str(node.data)])
            case "slice":  # data is the start and the stop, with 0 for no bound
                return _format_index(args[0], [f"{node.data[0] or ''}:{node.data[1] or ''}"])
            case "matmul":
                return _format_matmul(*args)
        if node.is_number:
            # A Python float adopts the other operand's dtype; a NumPy scalar would promote it.
            return Code(f"{NumPy.emit_array(self, node, args).text}.item()")
        return self.emit_array(node, args)

    def emit_array(self, node: Node, args: list[Code]) -> Code:
        np, op = self.np, node.op
        if op in _HELPERS:
            return format_call(f"_{op}", *args)
        match op:
            case "inner" if node.args[0].ndim == 1:
                return _format_matmul(*args)
            case "inner" if not any(map(ops.is_transposed, node.args)):
                return format_call(f"{np}.vdot", *args)
            case "inner" | "rowdot" | "einsum":
                return format_call(f"{np}.einsum", _format_subscripts(node), *args)
            case "sum" | "max" | "prod":
                return format_call(f"{args[0].parenthesize_below(ATOM)}.{op}", *_format_axis(node))
            case "diagonal" | "copy":
                return format_call(f"{args[0].parenthesize_below(ATOM)}.{op}")
            case "cumsum":
                return format_call(f"{np}.cumsum", args[0], "axis=0")
            case "flip":
                return _format_index(args[0], ["::-1"])
            case "columns":
                return format_call(f"{np}.asfortranarray", *args)
            case "diag":
                return format_call(f"{np}.diag", *args)
            case "eye":
                return format_call(
                    f"{np}.eye", self._emit_shape(node.shape[:1]), f"dtype={self.like}.dtype"
                )
            case "full":
                return self._emit_full(node, args[0])
            case "solve" | "det" | "inverse":
                return format_call(f"{np}.linalg.{'inv' if op == 'inverse' else op}", *args)
            case "pick" if _is_one_or_less(*node.args[1:]):
                # `where` mispredicts branches on mixed signs, and is several times slower.
                return format_call(f"{np}.maximum", args[2], _format_comparison(op, args[0]))
            case "pick" if _is_one_or_less(*node.args[:0:-1]):
                return format_call(
                    f"{np}.maximum", args[1], f"{args[0].parenthesize_below(SUM)} < 0"
                )
            case "pick" | "if_zero":
                return format_call(f"{np}.where", _format_comparison(op, args[0]), *args[1:])
        return format_call(f"{np}.{UFUNCS[op]}", *args)

    def _emit_full(self, node: Node, value: Code) -> Code:
        shape, dtype = self._emit_shape(node.shape), f"{self.like}.dtype"
        if not node.shape:
            return format_call(f"{dtype}.type", value)
        if node.args[0] in (ops.ZERO, ops.ONE):
            return format_call(
                f"{self.np}.{'ones' if node.args[0] is ops.ONE else 'zeros'}", shape, dtype
            )
        return format_call(f"{self.np}.full", shape, value, dtype)

    def _emit_shape(self, shape: Axes) -> str:
        lengths = [self.length(axis) if isinstance(axis, str) else str(axis) for axis in shape]
        return lengths[0] if len(lengths) == 1 else format_tuple(lengths)

    def _emit_view(self, axes: tuple[int | None, ...], operand: Code) -> Code:
        order = [axis for axis in axes if axis is not None]
        if order == [1, 0]:
            operand = Code(f"{operand.parenthesize_below(ATOM)}.T")
        elif order != sorted(order):
            operand = self._emit_permutation(operand, format_tuple([str(axis) for axis in order]))
        if None not in axes:
            return operand
        return _format_index(operand, ["None" if axis is None else ":" for axis in axes])

    def _emit_permutation(self, operand: Code, order: str) -> Code:
        return format_call(f"{self.np}.permute_dims", operand, order)

    def with_length(self, length: Callable[[str], str]) -> "NumPy":
        return replace(self, length=length)


@dataclass(frozen=True)
class Scalars(NumPy):
    """Scalar code that `numba.njit` compiles: it has no helper call and no 0-d array."""

    math: str = "math"

    in_place = False

    def emit_node(self, node: Node, args: list[Code]) -> Code:
        texts = [arg.parenthesize_below(SUM) for arg in args]
        match node.op:
            case "pick" | "if_zero":
                return Code(
                    f"{texts[1]} if {_format_comparison(node.op, args[0])} else {texts[2]}",
                    CONDITIONAL,
                )
            case "nonzero":
                return Code(f"{texts[0]} or {self.np}.inf", CONDITIONAL)
            case op if op in _MATH_NAMES:
                return format_call(f"{self.math}.{_MATH_NAMES[op]}", *args)
        code = super().emit_node(node, args)
        return Code(code.text.removesuffix(".item()"), code.precedence)


@dataclass(frozen=True)
class ArrayApi(NumPy):
    xp: str = "xp"

    in_place = False  # JAX arrays are immutable, and PyTorch may save tensors for autograd

    def emit_array(self, node: Node, args: list[Code]) -> Code:
        xp, op = self.xp, node.op
        if op != "polygamma":
            args = [
                format_call("_cast_like", code, self.like) if arg.is_number else code
                for arg, code in zip(node.args, args, strict=True)
            ]
        if op in _HELPERS or op in ("solve", "det", "inverse", "diag", "copy"):
            return format_call(f"_{op}", *args)
        match op:
            case "inner" if node.args[0].ndim == 1:
                return _format_matmul(*args)
            case "inner" | "rowdot":
                axis = ["axis=1"] if op == "rowdot" else []
                return format_call(f"{xp}.sum", format_binary("*", PRODUCT, *args), *axis)
            case "einsum":
                return format_call(f"{xp}.einsum", _format_subscripts(node), *args)
            case "sum" | "max" | "prod":
                return format_call(f"{xp}.{op}", args[0], *_format_axis(node))
            case "cumsum":
                return format_call(f"{xp}.cumulative_sum", args[0], "axis=0")
            case "flip":
                return format_call(f"{xp}.flip", args[0], "axis=0")
            case "diagonal":
                return format_call(f"{xp}.diagonal", *args)
            case "eye":
                return format_call("_eye", self._emit_shape(node.shape[:1]), self.like)
            case "full":
                return format_call("_full", self._emit_shape(node.shape), *args)
            case "pick" | "if_zero":
                return format_call(f"{xp}.where", _format_comparison(op, args[0]), *args[1:])
        return format_call(f"{xp}.{_ARRAY_API_NAMES[op]}", *args)

    def _emit_permutation(self, operand: Code, order: str) -> Code:
        return format_call(f"{self.xp}.permute_dims", operand, order)


def _has_plain_prefix(node: Node) -> bool:
    return node.op in ("mul", "div") and node.args[0].op in ("constant", "input")


def _is_one_or_less(one: Node, less: Node) -> bool:
    match less:
        case Node("exp", (Node("neg", (Node("abs"),)),)):
            return one is ops.ONE
    return False


def _format_comparison(op: str, operand: Code) -> str:
    return f"{operand.parenthesize_below(SUM)} {'>=' if op == 'pick' else '=='} 0"


def _format_matmul(left: Code, right: Code) -> Code:
    """Keep the parentheses of both operands, which determine the cost."""
    return Code(f"{left.parenthesize_below(UNARY)} @ {right.parenthesize_below(UNARY)}", PRODUCT)


def _format_index(operand: Code, parts: list[str]) -> Code:
    return Code(f"{operand.parenthesize_below(ATOM)}[{', '.join(parts)}]")


def _format_axis(node: Node) -> list[str]:
    if not node.shape:
        return []
    return [f"axis={node.data[0] if len(node.data) == 1 else node.data}"]


def _format_subscripts(node: Node) -> str:
    return '"' + {"inner": "ij,ij->", "rowdot": "ij,ij->i"}.get(node.op, node.data) + '"'
