"""Writes a pass over the rows as a Numba kernel for one tile of them.

Everything between two products is one loop, which keeps its values in registers and stores only
those that are needed later.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from derive.codegen import layout, ops
from derive.codegen.dialects import SCALAR_OPERATIONS, UFUNCS, Code, Scalars, format_call
from derive.codegen.helpers import resolve_dependencies
from derive.codegen.ir import Axes, Node, Notes, collect_users, make_node
from derive.codegen.names import Locals, Names
from derive.codegen.rows import RowPass
from derive.codegen.statements import Block

_CONSTANTS = frozenset({"constant", "named"})
_REDUCTIONS = frozenset({"inner", "sum", "max", "rowdot"})
_IN_LOOPS = SCALAR_OPERATIONS | _REDUCTIONS | {"full"}


@dataclass(frozen=True)
class _Vectorized(Scalars):
    """Prefers the branch-free functions of `runtime/elementary.py` to the ufuncs."""

    def emit_node(self, node: Node, args: list[Code]) -> Code:
        if node.op in UFUNCS and resolve_dependencies([f"_{node.op}"], ["elementary"]):
            return format_call(f"_{node.op}", *args)
        return super().emit_node(node, args)


def can_fuse(rows: RowPass) -> bool:
    def is_supported(node: Node) -> bool:
        if node.op == "view":
            return node.data in ((1, 0), (0, None), (None, 0))
        has_leading_rows = (
            rows.size not in node.shape[1:] and 1 not in node.shape and node.ndim <= 2
        )
        if node.op in _IN_LOOPS:
            is_partial = node.op in _REDUCTIONS and node.shape not in ((), (rows.size,))
            needs_transpose = any(ops.is_transposed(a) and rows.size in a.shape for a in node.args)
            return (
                has_leading_rows
                and not is_partial
                and not needs_transpose
                and _get_loop_shape(node)[0] == rows.size
            )
        return has_leading_rows and node.op in ("matmul", "squeeze", "columns")

    views = [node for node in rows.shared if node.op == "view"]
    arrays = rows.inputs + [node for node in rows.shared if node.op != "view"]
    return (
        all(map(is_supported, rows.steps + rows.sums + views))
        and all(node.ndim <= 2 for node in arrays)
        and all(node.op != "view" for node in rows.stacks)
    )


def _get_loop_shape(node: Node) -> Axes:
    """Return the iteration space of the loop that computes `node`."""
    return node.args[0].shape if node.op in _REDUCTIONS else node.shape


class Kernel:
    """`arguments` are what the caller passes, followed by an empty array for each stack."""

    def __init__(self, rows: RowPass, names: Names, notes: Notes, known: dict[Node, Code]) -> None:
        self.rows, self.names, self.notes = rows, names, notes
        self.np = names.globals["np"]
        shared = (node.args[0] if node.op == "view" else node for node in rows.shared)
        self.arguments = rows.inputs + [n for n in dict.fromkeys(shared) if n.op not in _CONSTANTS]
        caller_names = {node: known[node].text for node in self.arguments if node in known}
        self.locals = Locals([*names.taken, *caller_names.values()])
        self.arrays = {
            n: caller_names.get(n) or self.locals.allocate_name("value") for n in self.arguments
        }
        preferred_names = ("start", "stop", "sums", "count", "i", "j")
        self.start, self.stop, self.sums, self.count, self.i, self.j = map(
            self.locals.allocate_name, preferred_names
        )
        self.nodes = [
            node for node in collect_users(rows.results) if node in {*rows.steps, *rows.sums}
        ]
        self.users = collect_users(rows.results)
        self.columns: dict[Node, str] = {}  # matrices that are stored transposed
        self.lines: list[str] = []
        self.like = self.arrays[rows.inputs[0]]
        looped = (node for node in self.nodes if node.op in _IN_LOOPS)
        self.by_columns = {_get_loop_shape(node) for node in looped if _needs_nested_loop(node)}

    def write_kernel(self, name: str) -> list[str]:
        outputs = [self.locals.allocate_name("stack") for _ in self.rows.stacks]
        parameters = [self.start, self.stop, self.sums, *self.arrays.values(), *outputs]
        self._write_prologue()
        for group in self._group_nodes():
            if group[0].op in _IN_LOOPS:
                self._write_loop(group)
            else:
                self._write_array_operation(group[0])
        self._write_epilogue(outputs)
        items = [f"{each}: Any" for each in parameters]
        header = layout.format_bracketed(f"def {name}(", items, ") -> None:", 0)
        return ["@_fuse_rows", *header, *layout.indent_lines(self.lines)]

    def _write_prologue(self) -> None:
        for node, name in self.arrays.items():
            if node.shape:
                rows = f"[{self.start}:{self.stop}]" if node in self.rows.inputs else ""
                contiguous = f"{self.np}.ascontiguousarray"
                self.lines += layout.format_assignment([name], contiguous, [name + rows], 1)
        if any(node.op in _IN_LOOPS for node in self.nodes):
            self.lines.append(f"{self.count} = {self.stop} - {self.start}")

    def _write_epilogue(self, outputs: list[str]) -> None:
        offsets = compute_offsets(self.rows.sums, self._emit_length)
        for node, offset in zip(self.rows.sums, offsets, strict=False):
            if node.shape:
                self.lines.append(f"_add_at({self.sums}, {offset}, {self._emit_flat(node)})")
            else:
                self.lines.append(f"{self.sums}[{offset}] += {self.arrays[node]}")
        for node, output in zip(self.rows.stacks, outputs, strict=True):
            self.lines.append(
                f"_add_at({output}[{self.start}:].ravel(), 0, {self._emit_flat(node)})"
            )

    def _group_nodes(self) -> list[list[Node]]:
        """The nodes in order, with those that can share a loop together."""
        stages: dict[Node, int] = {}
        groups: dict[tuple[int, Axes | Node], list[Node]] = defaultdict(list)
        for node in self.nodes:
            stages[node] = max(
                (stages[a] + (not _shares_loop(a, node)) for a in node.args if a in stages),
                default=0,
            )
            if node.op != "view":
                groups[
                    stages[node], _get_loop_shape(node) if node.op in _IN_LOOPS else node
                ].append(node)
        return [groups[key] for key in sorted(groups, key=lambda key: key[0])]

    def _make_block(self, values: dict[Node, Code], depth: int) -> Block:
        dialect = _Vectorized(self.np, self.like, self._emit_length, self.names.globals["math"])
        return Block(dialect, self.names, self.locals, self.notes, values, depth)

    def _allocate_name(self, node: Node) -> str:
        known = {each: Code(name) for each, name in (self.arrays | self.columns).items()}
        return self._make_block(known, 1).allocate_name(node)

    def _emit_length(self, size: str | int) -> str:
        if size == self.rows.size:
            return self.count
        sources = (node for node in self.arguments if size in node.shape)
        if isinstance(size, int) or (source := next(sources, None)) is None:
            return str(size)
        return f"{self.arrays[source]}.shape[{source.shape.index(size)}]"

    def _emit_array(self, node: Node, is_transposed: bool = False) -> str:
        """The node's array, or its transpose."""
        if node.op in ("view", "columns"):
            return self._emit_array(node.args[0], is_transposed != (node.op == "view"))
        name = self.arrays.get(node) or self.columns[node]
        needs_transpose = is_transposed == (node in self.arrays) and node.ndim == 2
        return f"{name}.T" if needs_transpose else name

    def _emit_flat(self, node: Node) -> str:
        return self._emit_array(node) + (".ravel()" if node.ndim > 1 else "")

    def _write_array_operation(self, node: Node) -> None:
        if node.op == "columns":
            return
        if node.op == "matmul" and node.ndim == 1:
            self._write_matvec(node)
            return
        name, store = self._allocate_name(node), self.arrays
        if node.op == "squeeze":
            code = self._emit_flat(node.args[0])
        elif node.shape in self.by_columns:
            left, right = (self._emit_array(arg, is_transposed=True) for arg in node.args)
            code, store = f"{right} @ {left}", self.columns
        else:
            code = " @ ".join(map(self._emit_array, node.args))
        store[node] = name
        self.lines.append(f"{name} = {code}")

    def _write_matvec(self, node: Node) -> None:
        left, right = node.args
        matrix, vector = (left, right) if left.ndim == 2 else (right, left)
        stored, transpose_suffix, _ = self._emit_array(
            matrix, is_transposed=matrix is right
        ).partition(".T")
        helper = "_multiply_transposed" if transpose_suffix else "_multiply_vector"
        self.arrays[node] = name = self._allocate_name(node)
        self.lines += layout.format_assignment(
            [name], helper, [stored, self._emit_array(vector)], 1
        )

    def _write_loop(self, group: list[Node]) -> None:
        domain = _get_loop_shape(group[0])
        is_nested = domain in self.by_columns
        outside = (arg for node in group for arg in node.args if arg not in group)
        values = {
            arg: self._emit_entry(arg, is_nested) for arg in outside if arg.op not in _CONSTANTS
        }
        stored_nodes = [
            node
            for node in group
            if node.op in _REDUCTIONS
            or node in self.rows.stacks
            or any(user not in group for user in self.users[node])
        ]
        for node in stored_nodes:
            self._allocate_array(node, is_nested)
        block = self._make_block(values, 3 if is_nested else 2)
        codes = block.write_roots([_get_loop_term(node) for node in stored_nodes], room=56)
        stores = [
            self._emit_store(node, code, is_nested)
            for node, code in zip(stored_nodes, codes, strict=True)
        ]
        extent = self.count if is_nested else " * ".join(map(self._emit_length, domain))
        range_name = self.names.globals["range"]
        loop = [
            f"for {self.i} in {range_name}({extent}):",
            *layout.indent_lines(block.lines + stores),
        ]
        if is_nested:
            loop = [
                f"for {self.j} in {range_name}({self._emit_length(domain[1])}):",
                *layout.indent_lines(loop),
            ]
        self.lines += loop

    def _allocate_array(self, node: Node, is_nested: bool) -> None:
        name, dtype = self._allocate_name(node), f"{self.like}.dtype"
        needs_transpose = is_nested and node.ndim == 2
        lengths = [self._emit_length(size) for size in node.shape[:: -1 if needs_transpose else 1]]
        shape = lengths[0] if len(lengths) == 1 else layout.format_tuple(lengths)
        if not node.shape:
            code = "0.0"
        elif node.op == "max":
            code = f"{self.np}.full({shape}, -{self.np}.inf, {dtype})"
        else:
            code = f"{self.np}.{'zeros' if node.op in _REDUCTIONS else 'empty'}({shape}, {dtype})"
        (self.columns if needs_transpose else self.arrays)[node] = name
        self.lines.append(f"{name} = {code}")

    def _emit_entry(self, node: Node, is_nested: bool) -> Code:
        """Return code for the entry of `node` at the loop indices."""
        if node.op == "columns":
            return self._emit_entry(node.args[0], is_nested)
        if node.op == "view":
            index = self.i if node.data == (0, None) else self.j
            return Code(f"{self.arrays[node.args[0]]}[{index}]")
        if node.ndim < 2:
            return Code(self.arrays[node] + (f"[{self.i}]" if node.shape else ""))
        if not is_nested:
            return Code(f"{self.arrays[node]}.flat[{self.i}]")
        if node not in self.columns:
            self.columns[node] = self.locals.allocate_name(
                f"{self.arrays[node].rstrip('_')}_columns"
            )
            self.lines.append(f"{self.columns[node]} = _copy_transposed({self.arrays[node]})")
        return Code(f"{self.columns[node]}[{self.j}, {self.i}]")

    def _emit_store(self, node: Node, code: str, is_nested: bool) -> str:
        position = self._emit_entry(node, is_nested).text
        if not node.shape:
            return f"{position} = _add_reassociated({position}, {code})"
        if node.op == "max":
            return f"{position} = {self.np}.maximum({position}, {code})"
        return f"{position} {'+=' if node.op in _REDUCTIONS else '='} {code}"


def _get_loop_term(node: Node) -> Node:
    """Return the value that one loop iteration computes for `node`."""
    if node.op in ("inner", "rowdot"):
        return make_node("mul", node.args, node.args[0].shape)
    return node.args[0] if node.op in ("sum", "max", "full") else node


def _shares_loop(operand: Node, node: Node) -> bool:
    is_entrywise = operand.op in ops.ENTRYWISE
    return is_entrywise and node.op in _IN_LOOPS and operand.shape == _get_loop_shape(node)


def _needs_nested_loop(node: Node) -> bool:
    """Whether a loop over a matrix needs row and column indices instead of a flat index."""
    is_reduced = node.op in _REDUCTIONS and bool(node.shape)
    return len(_get_loop_shape(node)) == 2 and (
        is_reduced or any(1 in arg.shape for arg in node.args)
    )


def compute_offsets(sums: list[Node], length: Callable[[str | int], str]) -> list[str]:
    """Return the offset of each of `sums` in one flat buffer, followed by its length."""
    count, products, offsets = 0, [], ["0"]
    for node in sums:
        if node.shape:
            products.append(" * ".join(map(length, node.shape)))
        else:
            count += 1
        offsets.append(" + ".join([*([str(count)] if count else []), *products]))
    return offsets
