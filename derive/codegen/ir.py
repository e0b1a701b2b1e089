"""The array IR: one interned graph, so equal subexpressions are one node.

Shapes hold symbolic sizes. An axis of size 1 exists only for broadcasting.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary
from zlib import crc32

from derive.expr import Dimension

Axes = tuple[Dimension, ...]

# Results that share their operand's memory.
VIEWS = frozenset({"view", "squeeze", "diagonal", "slice", "flip"})


class Argument(NamedTuple):
    name: str
    is_nonnegative: bool
    is_count: bool  # nonnegative integers, of which many may be 0


class Node:
    """An array. Construct one with `make_node`, or with the simplifying constructors in `ops`."""

    __slots__ = ("__weakref__", "args", "arguments", "data", "is_number", "op", "order", "shape")
    __match_args__ = ("op", "args", "data")

    def __init__(self, op: str, args: tuple["Node", ...], shape: Axes, data: Any) -> None:
        self.op, self.args, self.shape, self.data = op, args, shape, data
        # Whether it is a Python number, which has no dtype, and not a NumPy value.
        self.is_number: bool = (
            not shape and op not in ("input", "full", "call") and all(a.is_number for a in args)
        )
        # The arguments of the generated function on which it depends.
        self.arguments: frozenset[Argument] = frozenset([data] if op == "input" else ())
        for arg in args:
            if not arg.arguments <= self.arguments:
                self.arguments = self.arguments | arg.arguments if self.arguments else arg.arguments
        height = max((arg.order[0] + 1 for arg in args), default=0)
        digest = crc32(repr((op, shape, data, [arg.order for arg in args])).encode())
        # Sorts the operands of commutative operations identically in every process.
        self.order: tuple[int, int] = (height, digest)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def owner(self) -> "Node":
        """The node whose memory this one uses."""
        return self.args[0].owner if self.op in VIEWS else self

    def with_args(self, *args: "Node") -> "Node":
        return make_node(self.op, args, self.shape, self.data)

    def __repr__(self) -> str:
        parts = [*map(repr, self.args), *([] if self.data is None else [str(self.data)])]
        return f"{self.op}({', '.join(parts)})"


_NODES: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def make_node(op: str, args: tuple[Node, ...], shape: Axes, data: Any = None) -> Node:
    key = (op, args, shape, data)
    node = _NODES.get(key)
    if node is None:
        node = _NODES[key] = Node(op, args, shape, data)
    return node


@dataclass(frozen=True)
class Note:
    """The variable name and the comment of a node in generated code."""

    name: str = ""
    comment: str = ""
    is_user_defined: bool = False  # a definition in the problem, which always gets its own line


Notes = dict[Node, Note]


def walk_graph(
    roots: Iterable[Node],
    skip: Container[Node] = (),
    operands: Callable[[Node], Iterable[Node]] = lambda node: node.args,
) -> list[Node]:
    """Return each node once, operands first, without visiting the nodes in `skip`."""
    seen: dict[Node, None] = {}
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        parent, pending = stack[-1]
        for node in pending:
            if node not in seen and node not in skip:
                stack.append((node, iter(operands(node))))
                break
        else:
            stack.pop()
            if parent:
                seen[parent] = None
    return list(seen)


def get_unconditional_operands(node: Node) -> Iterable[Node]:
    """Return the operands that are computed in both branches of a `choose` node."""
    if node.op != "choose":
        return node.args
    condition, first, second = node.args
    in_second = set(walk_graph([second], operands=get_unconditional_operands))
    shared = [
        each
        for each in walk_graph([first], operands=get_unconditional_operands)
        if each in in_second
    ]
    return [condition, *shared]


def collect_users(roots: Iterable[Node]) -> dict[Node, list[Node]]:
    """Map each node to the nodes that have it as an operand."""
    found: dict[Node, list[Node]] = {}
    for node in walk_graph(roots):
        found[node] = []
        for arg in node.args:
            found[arg].append(node)
    return found


def rewrite_graph(
    roots: list[Node], replace_node: Callable[[Node], Node | None], notes: Notes
) -> list[Node]:
    """Rebuild a graph from its leaves, replacing the nodes for which `replace_node` returns one."""
    rewritten: dict[Node, Node] = {}
    for node in walk_graph(roots):
        rebuilt = node.with_args(*(rewritten[arg] for arg in node.args))
        rewritten[node] = new = replace_node(rebuilt) or rebuilt
        if node in notes and (new not in notes or notes[node].is_user_defined):
            notes[new] = notes[node]
    return [rewritten[root] for root in roots]
