"""Recognises calls of user-defined functions, and attaches each function's body to its calls."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count, takewhile

from derive.expr.abstract_functions import is_abstract, make_abstract_name, split_abstract_name
from derive.expr.objective import UserFunction
from derive.parsing.syntax import Syntax, Token
from derive.parsing.token_stream import NameContext
from derive.printing.names import split_name

_MAX_CALLS = 500  # nested definitions multiply the number of calls


def mark_function_tokens(tokens: list[Token], names: NameContext) -> list[Token]:
    """Convert the `h` of `h(` and the `g'` of `g'(` to FUNCTION tokens."""
    result, position = [], 0
    while position < len(tokens):
        token = tokens[position]
        result.append(token)
        position += 1
        if token.type != "ATOM" or token.value[0] not in ("name", "applied"):
            continue
        function = _find_function(token.value[1], names)
        if not function:
            continue
        following = tokens[position : position + 10]
        order = len(list(takewhile(lambda each: each.value == ("transpose", None), following)))
        is_called = len(following) > order and following[order].value == "("
        if is_called and (function.body is None or not order):
            token.type, token.value = "FUNCTION", make_abstract_name(function.name, order)
            position += order
        elif token.value[1] == function.name and not names.is_complete:
            raise token.location.make_error(
                f"`{function.name}` is a function, so its arguments must follow it",
                f"Write {function.name}({', '.join(function.parameters)}).",
            )
    return result


def _find_function(name: str, names: NameContext) -> UserFunction | None:
    """`h_theta` and `h` denote one function if only one of them is declared."""
    for function in names.functions:
        if function.name == name:
            return function
    if name in names.declared:
        return None
    candidates = [
        function
        for function in names.functions
        for short, long in ((name, function.name), (function.name, name))
        if split_name(long)[0] == short and long.removeprefix(f"{short}_") in names.declared
    ]
    return candidates[0] if len(candidates) == 1 else None


def inline_functions(
    tree: Syntax,
    functions: Mapping[str, UserFunction],
    parse_body: Callable[[UserFunction], Syntax],
) -> Syntax:
    """Return `tree` with each call of `functions` as an `inlined_call` or an `abstract_call`."""
    call_counter = count(1)

    def visit_node(node: Syntax, callers: Sequence[UserFunction]) -> Syntax:
        parameters = callers[-1].parameters if callers else ()
        if node.kind in ("name", "applied") and node.value in parameters:
            return Syntax("parameter", node.location, parameters.index(node.value))
        args = [visit_node(arg, callers) for arg in node.args]
        name = node.value if node.kind == "call" else ""
        function = functions.get(split_abstract_name(name)[0] if is_abstract(name) else name)
        if not function:
            return copy_syntax(node, *args)
        if len(args) != len(function.parameters):
            raise node.location.make_error(
                f"`{function.name}` has the parameters ({', '.join(function.parameters)}), "
                f"but the number of arguments is {len(args)}"
            )
        if function.body is None:
            return Syntax("abstract_call", node.location, name, *args)
        if function in callers:
            raise node.location.make_error(
                f"`{function.name}` is defined by itself", "Recursion is not supported."
            )
        if next(call_counter) > _MAX_CALLS:
            raise node.location.make_error(f"A formula is limited to {_MAX_CALLS} function calls")
        body = visit_node(parse_body(function), (*callers, function))
        return Syntax("inlined_call", node.location, function.name, *args, body)

    return visit_node(tree, ())


def copy_syntax(node: Syntax, *args: Syntax) -> Syntax:
    result = Syntax(node.kind, node.location, node.value, *args)
    result.locations, result.spaced = node.locations, node.spaced
    return result
