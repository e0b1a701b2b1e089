"""Matches the arguments of a call to the function's parameters."""

from derive.expr import Expr
from derive.parsing.builder import ExpressionBuilder
from derive.parsing.syntax import Syntax

_KEYWORD_ALIASES = {"dim": "axis", "keepdim": "keepdims"}  # PyTorch's names


def build_arguments(builder: ExpressionBuilder, node: Syntax, *parameters: str) -> list[Expr]:
    check_argument_count(node, *parameters)
    return builder.build_operands(node)


def check_argument_count(node: Syntax, *parameters: str) -> None:
    extract_keywords(node)
    if len(node.args) != len(parameters):
        expected_count = f"{len(parameters)} argument{'s' * (len(parameters) > 1)}"
        raise node.location.make_error(
            f"{node.value} takes {expected_count}, not {len(node.args)}",
            f"Write {node.value}({', '.join(parameters)}).",
        )


def extract_keywords(node: Syntax, *parameters: str) -> tuple[Syntax, dict[str, Syntax]]:
    """Return the call without its keyword arguments, and those, which must be in `parameters`."""
    keywords: dict[str, Syntax] = {}
    for arg in node.args:
        if arg.kind != "keyword":
            continue
        name = _KEYWORD_ALIASES.get(arg.value, arg.value)
        if name not in parameters:
            hint = f"Its keywords are: {', '.join(parameters)}." if parameters else ""
            raise arg.location.make_error(f"{node.value} has no keyword `{arg.value}`", hint)
        if name in keywords:
            raise arg.location.make_error(f"The keyword `{name}` is repeated")
        keywords[name] = arg.args[0]
    positionals = (arg for arg in node.args if arg.kind != "keyword")
    return Syntax(node.kind, node.location, node.value, *positionals), keywords
