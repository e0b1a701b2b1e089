"""The `Apply.function` of a function declared as `g: function`, and of its derivatives."""

from derive.expr.base import Expr
from derive.expr.nodes import Apply

_PREFIX = "@"  # no built-in function's name starts with it


def make_abstract_name(name: str, order: int = 0) -> str:
    return _PREFIX + name + "'" * order


def is_abstract(function: str) -> bool:
    return function.startswith(_PREFIX)


def split_abstract_name(function: str) -> tuple[str, int]:
    """Return the declared name and the order of the derivative."""
    return function.removeprefix(_PREFIX).rstrip("'"), function.count("'")


def get_derivative_name(function: str) -> str:
    return function + "'"


def list_abstract_functions(expr: Expr) -> list[str]:
    """Return the declared names of the abstract functions in `expr`."""
    functions = (node.function for node in expr.walk() if isinstance(node, Apply))
    return sorted({split_abstract_name(each)[0] for each in functions if is_abstract(each)})
