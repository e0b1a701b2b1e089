"""Python names for the user's symbols, and generated names that never collide with them."""

import re
from collections.abc import Iterable
from keyword import iskeyword

from derive.expr import Formulas
from derive.expr.sizes import SizeExpression

_GLOBALS = ("np", "Any", "math", "range")
_OPERATOR_NAMES = {"+": "plus", "-": "minus", "*": "times"}


class Names:
    def __init__(self, formulas: Formulas) -> None:
        scope = formulas.objective.scope
        user_names = sorted(scope.names)
        self.taken = {name for name in user_names if not iskeyword(name)}
        self._python = {
            name: self.reserve_name(name) if iskeyword(name) else name for name in user_names
        }
        self.size_expressions: list[SizeExpression] = []  # those that have a name so far
        self.direction = self.reserve_name("direction")
        for symbol in formulas.directions:
            is_single = len(formulas.directions) == 1
            self._python[symbol.name] = (
                self.direction if is_single else self.reserve_name(symbol.name)
            )
        if formulas.cotangent:
            self._python[formulas.cotangent.name] = self.reserve_name("cotangent")
        # A user's name shadows a global in a function body, which then needs an alias.
        self.globals = {name: f"_{name}" if name in self.taken else name for name in _GLOBALS}
        self.xp = self.reserve_name("xp")
        self.taken |= {*self.globals, "loss", "gradient", "hessian", "hvp", "solve"}

    def __getitem__(self, name: str) -> str:
        """Return the Python name of a symbol or a size; the size `n - 1` is `n_minus_1`."""
        if isinstance(name, SizeExpression) and name not in self._python:
            words = [_OPERATOR_NAMES.get(token, token) for token in re.findall(r"\w+|\S", name)]
            prefix = "size_" if name[0].isdigit() else ""
            self._python[name] = self.reserve_name(prefix + "_".join(words))
            self.size_expressions.append(name)
        return self._python[name]

    def __contains__(self, name: str) -> bool:
        return name in self._python

    def get_length_name(self, size: str | int) -> str:
        return self[size] if isinstance(size, str) else str(size)

    def reserve_name(self, preferred_name: str) -> str:
        while preferred_name in self.taken or iskeyword(preferred_name):
            preferred_name += "_"
        self.taken.add(preferred_name)
        return preferred_name


class Locals:
    """The names in use in one function."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._defined: set[str] = set()

    def get_definition_name(self, name: str) -> str:
        """Return the name of a user's definition, which is reserved for its first use."""
        name = self.allocate_name(name) if name in self._defined else name
        self._defined.add(name)
        return name

    def allocate_name(self, preferred_name: str) -> str:
        name, count = preferred_name, 1
        while name in self._taken or iskeyword(name):
            count += 1
            name = f"{preferred_name}_{count}"
        self._taken.add(name)
        return name
