"""The base class of expression nodes: interning, traversal and substitution."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from threading import Lock
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from derive.expr.shapes import Shape

# For pure functions of nodes. Bounded, so that a long-lived process does not grow.
memoize = lru_cache(maxsize=1 << 15)

_NODES: WeakValueDictionary[tuple[Any, ...], "Expr"] = WeakValueDictionary()
_NODES_LOCK = Lock()


class _Interned(type):
    """Equal constructor calls return one object, so equality is identity."""

    def __call__(cls, *fields: Any) -> Any:
        key = (cls, *fields)
        node = _NODES.get(key)
        if node is None:
            node = super().__call__(*fields)
            node.fields = fields
            with _NODES_LOCK:  # another thread may have constructed the same node
                node = _NODES.setdefault(key, node)
        return node


class Expr(metaclass=_Interned):
    """An immutable node. A constructor checks shapes and never rewrites."""

    # Formatters by name, registered by the packages that implement them.
    writers: ClassVar[dict[str, Callable[["Expr"], Any]]] = {}

    # Whether it is linear in its one array operand. Sums and products have several.
    is_linear: ClassVar[bool] = False

    fields: tuple[Any, ...]  # the constructor's arguments: plain data first, then `args`

    def __init__(self, shape: Shape, *args: "Expr") -> None:
        self.shape = shape
        self.args = args
        self.symbols: frozenset[Expr] = _merge_sets(arg.symbols for arg in args)
        self.free_indices: frozenset[Expr] = _merge_sets(arg.free_indices for arg in args)
        self.has_differential: bool = any(arg.has_differential for arg in args)

    @property
    def is_scalar(self) -> bool:
        return self.shape == (1, 1)

    def depends_on(self, symbols: Iterable["Expr"]) -> bool:
        return not self.symbols.isdisjoint(symbols)

    def with_args(self, *args: "Expr") -> "Expr":
        """Return the same operation applied to `args`."""
        if args == self.args:
            return self
        return type(self)(*self.fields[: len(self.fields) - len(self.args)], *args)

    def walk(self, leaf_types: tuple[type, ...] = ()) -> Iterator["Expr"]:
        """Yield each distinct node once, in preorder, without entering nodes of `leaf_types`."""
        seen, stack = set(), [self]
        while stack:
            node = stack.pop()
            if node not in seen:
                seen.add(node)
                yield node
                if not isinstance(node, leaf_types):
                    stack.extend(reversed(node.args))

    def transform(self, get_replacement: Callable[["Expr"], "Expr | None"]) -> "Expr":
        """Replace the outermost nodes for which `get_replacement` does not return None."""
        replaced: dict[Expr, Expr] = {}

        def visit_node(node: Expr) -> Expr:
            if node not in replaced:
                replaced[node] = get_replacement(node) or node.with_args(
                    *map(visit_node, node.args)
                )
            return replaced[node]

        return visit_node(self)

    def replace(self, replacements: Mapping[Any, "Expr"]) -> "Expr":
        return self.transform(replacements.get)

    def to_sympy(self) -> Any:
        return self.writers["sympy"](self)

    def _repr_latex_(self) -> str:
        return f"${self.writers['latex'](self)}$"

    def __repr__(self) -> str:
        if "plain" in self.writers:
            return self.writers["plain"](self)
        return f"{type(self).__name__}({', '.join(map(repr, self.fields))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.fields


def _merge_sets(sets: Iterable[frozenset[Expr]]) -> frozenset[Expr]:
    result: frozenset[Expr] = frozenset()
    for other in sets:
        if not other <= result:
            result = result | other if result else other
    return result
