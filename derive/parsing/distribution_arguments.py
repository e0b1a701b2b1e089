"""Resolves a distribution's name, and binds positional and keyword arguments to its parameters."""

from itertools import product
from typing import NamedTuple

from derive.distributions import DISTRIBUTIONS, Parameter
from derive.expr.errors import Rewrite
from derive.parsing.syntax import Syntax

_ALIASES = {alias: name for name, each in DISTRIBUTIONS.items() for alias in (name, *each.aliases)}


class BoundArgument(NamedTuple):
    keyword: str  # empty for a positional argument
    syntax: Syntax


def resolve_family(call: Syntax) -> str:
    """Return the registered name of the distribution that `call` denotes."""
    if call.kind == "call" and call.value in _ALIASES:
        return _ALIASES[call.value]
    name = call.leftmost.value if call.leftmost.kind in ("call", "applied", "name") else None
    cause = f"Unknown distribution `{name}`"
    if name is None or name in _ALIASES:
        cause = "One distribution must follow `~`"
    raise call.leftmost.location.make_error(
        cause, f"The distributions are: {', '.join(map(format_signature, DISTRIBUTIONS))}."
    )


def format_signature(family: str) -> str:
    parameters = DISTRIBUTIONS[family].parameters
    names = (each.name + "=..." * each.is_keyword_only for each in parameters)
    return f"{family}({', '.join(names)})"


def bind_arguments(call: Syntax, family: str) -> list[BoundArgument]:
    """Return one argument for each parameter of `family`, in the order of the parameters."""
    parameters, hint = DISTRIBUTIONS[family].parameters, f"Write {format_signature(family)}."
    if len(call.args) != len(parameters):
        expected_count = f"{len(parameters)} argument{'s' * (len(parameters) > 1)}"
        raise call.location.make_error(
            f"{call.value} takes {expected_count}, not {len(call.args)}", hint
        )
    by_keyword = {keyword: each for each in parameters for keyword in each.keywords}
    bound: dict[Parameter, BoundArgument] = {}
    for parameter, syntax in zip(parameters, call.args, strict=True):
        argument, location = _split_keyword(syntax), syntax.leftmost.location
        if argument.keyword and argument.keyword not in by_keyword:
            raise location.make_error(
                f"{family} has no parameter `{argument.keyword}`",
                f"Its keywords are: {', '.join(by_keyword)}.",
            )
        parameter = by_keyword.get(argument.keyword, parameter)
        if parameter in bound:
            raise location.make_error(f"The {parameter.noun} of {family} is given twice", hint)
        bound[parameter] = argument
    return [bound[parameter] for parameter in parameters]


def _split_keyword(node: Syntax) -> BoundArgument:
    if node.kind == "keyword":
        return BoundArgument(node.value, node.args[0])
    return BoundArgument("", node)


def require_keywords(family: str, bound: list[BoundArgument]) -> None:
    """Raise DeriveError if a keyword-only parameter of `family` is given by position."""
    missing = {
        parameter: argument.syntax.leftmost.location
        for parameter, argument in zip(DISTRIBUTIONS[family].parameters, bound, strict=True)
        if parameter.is_keyword_only and not argument.keyword
    }
    if not missing:
        return
    first = next(iter(missing.values()))
    template = r"\text{{{}}}=" if "\\" in first.text else "{}="
    rewrites = [
        Rewrite(
            f"It is the {' and the '.join(keywords)}",
            tuple(
                location.make_edit(0, template.format(keyword))
                for location, keyword in zip(missing.values(), keywords, strict=True)
            ),
        )
        for keywords in product(*(parameter.keywords for parameter in missing))
    ]
    raise first.make_error(
        f"Libraries disagree on the parameters of {family}, so this argument needs a keyword",
        f"Write {format_signature(family)}.",
        rewrites=rewrites,
    )
