"""Recognises the nodes that are displayed as a call of a user's function."""

from typing import NamedTuple

from derive.expr.abstract_functions import is_abstract, split_abstract_name
from derive.expr.base import Expr
from derive.expr.indexed import Entry
from derive.expr.nodes import Apply, Named


class UserCall(NamedTuple):
    function: str
    arguments: tuple[Expr, ...]
    derivative_order: int = 0


def get_user_call(expr: Expr) -> UserCall | None:
    """Return the call that `expr` denotes. Values stacked over an index are calls only by entry."""
    if isinstance(expr, Apply) and is_abstract(expr.function):
        name, order = split_abstract_name(expr.function)
        return UserCall(name, expr.args, order)
    named, indices = (expr.base, expr.indices) if isinstance(expr, Entry) else (expr, ())
    if not isinstance(named, Named) or not named.call or len(named.call.indices) != len(indices):
        return None
    replacements = dict(zip(named.call.indices, indices, strict=True))
    arguments = tuple(each.replace(replacements) for each in named.call.arguments)
    return UserCall(named.call.function, arguments)
