"""Finds the part of a function that can run on blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from derive.codegen.ir import VIEWS, Axes, Node, walk_graph
from derive.codegen.ops import ENTRYWISE

_SUMS = frozenset({"matmul", "inner", "gram", "sum", "einsum"})
_ROWWISE = ENTRYWISE | _SUMS | {"view", "squeeze", "rowdot", "max", "prod", "full", "columns"}
_ROWWISE_HELPERS = frozenset({"_encode_one_hot", "_gather_entries", "_gather_rows"})


@dataclass(frozen=True)
class RowPass:
    """One pass over the rows of the data."""

    size: str
    inputs: list[Node]  # the arguments that have those rows, the widest first
    shared: list[Node]  # the operands that have no row axis
    steps: list[Node]  # the values for each row, in order
    sums: list[Node]  # sums over the rows
    stacks: list[Node]  # results that keep their rows

    @property
    def results(self) -> list[Node]:
        return self.sums + self.stacks

    @property
    def has_matrix(self) -> bool:
        return any(node.ndim > 1 for node in self.inputs + self.steps)

    def list_row_shapes(self, nodes: list[Node]) -> list[Axes]:
        """The distinct shapes of one row of those nodes that allocate a matrix."""
        owners = (node for node in nodes if node.op not in VIEWS and node.ndim > 1)
        rows = (tuple(size for size in node.shape if size != self.size) for node in owners)
        return list(dict.fromkeys(rows))

    @property
    def products(self) -> list[Axes]:
        """The distinct counts of multiply-adds that one row takes in a matrix product."""
        found = (
            node.args[0].shape + node.args[1].shape[1:]
            for node in self.steps + self.sums
            if node.op == "matmul"
        )
        counts = (sorted((s for s in sizes if s != self.size), key=str) for sizes in found)
        return list(dict.fromkeys(map(tuple, counts)))

    @property
    def makes_arrays(self) -> bool:
        return any(node.op not in VIEWS and node not in self.stacks for node in self.steps)


def find_row_pass(roots: list[Node], sizes: Sequence[str]) -> RowPass | None:
    """The pass over the first of `sizes` that the function uses, if one pass is enough."""
    nodes = walk_graph(roots)
    inputs = [node for node in nodes if node.op == "input"]
    size = next((s for s in sizes if any(s in node.shape for node in inputs)), None)
    if size is None or any(node.op == "choose" for node in nodes):
        return None
    steps, sums = [], []
    sum_dependents: set[Node] = set()
    for node in nodes:
        if size in node.shape:
            if not _is_rowwise(node, size) or not sum_dependents.isdisjoint(node.args):
                return None
            steps.append(node)
        elif any(size in arg.shape for arg in node.args):
            is_sum = node.op in _SUMS or (node.op == "call" and node.data == "_scatter_add")
            if not is_sum or not sum_dependents.isdisjoint(node.args):
                return None
            sums.append(node)
            sum_dependents.add(node)
        elif not sum_dependents.isdisjoint(node.args):
            sum_dependents.add(node)
    stacks = list(dict.fromkeys(root for root in roots if size in root.shape))
    if any(stack.shape[0] != size for stack in stacks):
        return None
    used = (arg for node in steps + sums for arg in node.args)
    return RowPass(
        size,
        inputs=sorted((node for node in steps if node.op == "input"), key=lambda n: -n.ndim),
        shared=list(dict.fromkeys(arg for arg in used if size not in arg.shape)),
        steps=[node for node in steps if node.op != "input"],
        sums=sums,
        stacks=stacks,
    )


def _is_rowwise(node: Node, size: str) -> bool:
    if node.op == "input":
        return node.shape[0] == size and size not in node.shape[1:]
    if node.op == "call" and node.data in _ROWWISE_HELPERS:
        is_table_split = node.data == "_gather_rows" and size in node.args[0].shape
        return not is_table_split and node.shape[0] == size and size not in node.shape[1:]
    return node.op in _ROWWISE and node.shape.count(size) == 1
