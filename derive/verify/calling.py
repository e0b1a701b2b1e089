"""Matches a problem's data to the parameters of a user's solver."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from derive.expr import DeriveError

__tracebackhide__ = True


@dataclass(frozen=True)
class SolverCall:
    solver: Callable[..., Any]
    names: tuple[str, ...]
    by_name: tuple[str, ...] | None  # the data passed by name; None to pass all by position
    sizes: tuple[str, ...] = ()  # the sizes that `solver` has parameters for

    @classmethod
    def from_solver(
        cls, solver: Callable[..., Any], names: tuple[str, ...], sizes: tuple[str, ...]
    ) -> "SolverCall":
        """Bind by name if possible, and by position if `solver` uses other parameter names."""
        if not callable(solver):
            raise DeriveError(f"The solver must be a function, but it is {solver!r:.80}.")
        try:
            signature = inspect.signature(solver)
        except ValueError:  # compiled functions need not have one
            return cls(solver, names, None)
        positions = list(signature.parameters)
        sizes = tuple(size for size in sizes if size in positions)
        shared = tuple(name for name in names if name in positions)

        def can_bind(by_position: tuple[str, ...], by_name: tuple[str, ...]) -> bool:
            try:
                signature.bind(*by_position, **dict.fromkeys(by_name + sizes))
            except TypeError:
                return False
            return True

        if can_bind((), names):
            return cls(solver, names, names, sizes)
        if can_bind(names, ()) and all(
            positions.index(name) == names.index(name) for name in shared
        ):
            return cls(solver, names, None, sizes)
        if can_bind((), shared):  # `solver` does not take the other data
            return cls(solver, names, shared, sizes)
        raise DeriveError(
            f"The solver must take the data by name, ({', '.join(names)}), but takes {signature}."
        )

    def __call__(self, values: list[Any], lengths: Mapping[str, int]) -> Any:
        sizes = {size: lengths[size] for size in self.sizes}
        if self.by_name is None:
            return self.solver(*values, **sizes)
        named = dict(zip(self.names, values, strict=True))
        return self.solver(**{name: named[name] for name in self.by_name}, **sizes)
