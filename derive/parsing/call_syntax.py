"""Creates the node of a call, and rewrites calls that are alternative spellings of others."""

from fractions import Fraction
from itertools import pairwise

from derive.parsing.conditions import convert_cases
from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Syntax, Token

# NumPy's reductions, whose second positional parameter is `axis`.
AXIS_FUNCTIONS = frozenset({"sum", "mean", "var", "std", "prod", "max", "min", "cumsum"})
# NumPy's functions that spell a binary operator: the kind and the value of its node.
OPERATOR_FUNCTIONS = {
    "power": ("power", ".^"),
    "pow": ("power", ".^"),
    "multiply": ("hadamard", None),
    "divide": ("div", "./"),
    "add": ("add", None),
}


def create_call(token: Token, arguments: list[Syntax]) -> Syntax:
    """Apply the function that `token` names, with the base and the exponent written on it."""
    name, location = token.value, token.location
    _check_keywords(arguments)
    if name == "cases":
        return convert_cases(arguments, location)
    if name.startswith("np.") and name[3:] in (*AXIS_FUNCTIONS, *OPERATOR_FUNCTIONS):
        return _convert_numpy_call(name[3:], arguments, location)
    if name == "np.linalg.solve" and len(arguments) == 2:
        inverse = Syntax("call", location, "inv", arguments[0])
        return Syntax("call", location, "np.dot", inverse, arguments[1])
    if name == "np.linalg.solve":
        raise location.make_error("NumPy's solve takes 2 arguments", "Write np.linalg.solve(A, b).")
    node = Syntax("call", location, name, *arguments)
    if token.base:
        node = Syntax("div", location, "/", node, Syntax("call", location, "log", token.base))
    if token.exponent:
        exponent = Syntax("number", location, Fraction(token.exponent))
        node = Syntax("power", location, ".^", Syntax("group", location, "", node), exponent)
    return node


def _check_keywords(arguments: list[Syntax]) -> None:
    for previous, argument in pairwise(arguments):
        if previous.kind == "keyword" and argument.kind != "keyword":
            raise argument.leftmost.location.make_error(
                "A positional argument follows a keyword argument", "Put the keywords last."
            )
    names = set()
    for keyword in (argument for argument in arguments if argument.kind == "keyword"):
        if keyword.value in names:
            raise keyword.location.make_error(f"The argument `{keyword.value}` is given twice")
        names.add(keyword.value)


def _convert_numpy_call(name: str, arguments: list[Syntax], location: SourceLocation) -> Syntax:
    positional_count = sum(argument.kind != "keyword" for argument in arguments)
    if name in AXIS_FUNCTIONS:
        if positional_count not in (1, 2):
            raise location.make_error(
                f"NumPy's {name} takes an array and an optional axis", f"Write {name}(X, axis=0)."
            )
        if positional_count == 2:
            arguments[1] = Syntax("keyword", arguments[1].location, "axis", arguments[1])
            _check_keywords(arguments)
        return Syntax("call", location, name, *arguments)
    if not positional_count == len(arguments) == 2:
        raise location.make_error(f"NumPy's {name} takes 2 arguments", f"Write np.{name}(a, b).")
    kind, value = OPERATOR_FUNCTIONS[name]
    node = Syntax(kind, location, value, *(Syntax("group", location, "", a) for a in arguments))
    node.locations = [location]
    return Syntax("group", location, "", node)
