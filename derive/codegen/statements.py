"""Writes a graph as statements: shared values get variables, and dead arrays are reused."""

import re
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy

from derive.codegen import layout, ops
from derive.codegen.dialects import OPERATORS, UFUNCS, Code, NumPy, format_call
from derive.codegen.ir import VIEWS, Node, Note, Notes, get_unconditional_operands, walk_graph
from derive.codegen.names import Locals, Names

_MAX_NAME_LENGTH = 24
_ATOMS = frozenset({"constant", "named", "literal", "size", "like"})
_PREFERRED_NAMES = {
    "add": "total",
    "sub": "difference",
    "mul": "product",
    "div": "quotient",
    "neg": "negated",
    "pow": "power",
    "sum": "total",
    "cumsum": "partial_sums",
    "inner": "dot",
    "matmul": "product",
    "einsum": "product",
    "choose": "product",
    "solve": "solution",
    "sqrt": "root",
    "abs": "magnitude",
    "max": "maximum",
    "prod": "product",
    "add_diagonal": "matrix",
    "full": "filled",
    "pick": "selected",
    "nonzero": "divisor",
    "at_most": "is_cheaper",
    "and": "is_cheapest",
}


def _may_alias(node: Node) -> bool:
    """Return whether `node` can share memory with another array."""
    is_diagonal = node.op == "einsum" and len(node.args) == 1
    return is_diagonal or node.op in VIEWS or node.op in ("choose", "item", "columns")


class Block:
    """The statements of one scope. `values` maps computed nodes to their code."""

    def __init__(
        self,
        dialect: NumPy,
        names: Names,
        locals_: Locals,
        notes: Notes,
        values: dict[Node, Code],
        depth: int = 1,
    ) -> None:
        self.dialect, self.names, self.locals, self.notes = dialect, names, locals_, notes
        self.values, self.depth = values, depth
        self.lines: list[str] = []
        self._named: dict[Node, str] = {}

    def make_nested(self, dialect: NumPy | None = None) -> "Block":
        scope = self.names, deepcopy(self.locals), self.notes, dict(self.values)
        return Block(dialect or self.dialect, *scope, self.depth + 1)

    def write_roots(self, roots: Sequence[Node], keep: bool = False, room: int = 24) -> list[str]:
        """Compute the roots, and return the code of each, leaving `room` columns on its line.

        With `keep`, each value gets a name and is not overwritten, for later statements.
        """
        nodes = walk_graph(roots, self.values, get_unconditional_operands)
        self._uses = Counter([*roots, *(arg for node in nodes for arg in self._list_reads(node))])
        self._named = {}
        for node in reversed(nodes):
            if node.op in VIEWS:  # a view is written out at each use, and so is its operand
                self._uses[node.args[0]] += self._uses[node] - 1
        for node in nodes:
            if self._needs_name(node) or (keep and node in {root.owner for root in roots}):
                self._assign_name(node)
            if node.op != "choose":
                self._shorten_line(node, node in self._named or node not in roots, room)
        statements = [node for node in nodes if node in self._named]
        self._last_read = {
            each: node for node in statements for each in self._list_named_reads(node)
        }
        for root in roots:
            for each in [root] if root in self._named else self._list_named_reads(root):
                self._last_read.pop(each, None)
        for node in statements:
            self._write_statement(node, reuse=not keep)
            self.values[node] = Code(self._named[node])
        return [self._get_code(root).text for root in roots]

    def allocate_name(self, node: Node) -> str:
        note = self.notes.get(node, Note())
        if note.is_user_defined and note.name in self.names:
            return self.locals.get_definition_name(self.names[note.name])
        return self.locals.allocate_name(note.name or self._get_preferred_name(node))

    def _list_reads(self, node: Node) -> list[Node]:
        if node.op != "choose":
            return list(node.args)
        condition, *shared = get_unconditional_operands(node)
        return [condition, *shared, *shared]

    def _needs_name(self, node: Node) -> bool:
        if node.op == "choose" or self.notes.get(node, Note()).is_user_defined:
            return True
        return self._uses[node] > 1

    def _assign_name(self, node: Node) -> None:
        if node.op in VIEWS | _ATOMS or node in self._named or node in self.values:
            return
        if not node.is_number or node.op == "choose" or len(self._get_code(node).text) >= 12:
            self._named[node] = self.allocate_name(node)

    def _shorten_line(self, node: Node, is_assigned: bool, room: int) -> None:
        """Name operands, the longest first, until the node's line fits."""
        margin = len(self._named.get(node, "")) or _MAX_NAME_LENGTH
        width = (
            layout.WIDTH - len(layout.INDENT) * self.depth - (margin + 4 if is_assigned else room)
        )
        inline = [arg.owner for arg in node.args if arg not in self.values]
        if node.op == "call":  # its arguments can have a line each
            inline = [arg for arg in inline if len(self._get_code(arg).text) > width]
        for arg in sorted(inline, key=lambda arg: -len(self._get_code(arg).text)):
            if len(self._emit_node(node).text) > width:
                self._assign_name(arg)
        if (not is_assigned or node.op == "call") and len(self._emit_node(node).text) > width:
            self._assign_name(node.owner)

    def _get_code(self, node: Node) -> Code:
        if node in self.values:
            return self.values[node]
        return Code(self._named[node]) if node in self._named else self._emit_node(node)

    def _emit_node(self, node: Node) -> Code:
        if node.op == "size":
            return Code(self.names[node.data])
        return self.dialect.emit_node(node, [self._get_code(arg) for arg in node.args])

    def _list_named_reads(self, node: Node) -> list[Node]:
        found = []
        for arg in self._list_reads(node):
            if arg in self._named:
                found.append(arg)
            elif arg not in self.values:
                found += self._list_named_reads(arg)
        return found

    def _get_preferred_name(self, node: Node) -> str:
        known = {each: code.text for each, code in self.values.items()} | self._named
        operands = [known.get(arg.owner, "") for arg in node.args if not arg.is_number]
        is_short = all(re.fullmatch(r"[A-Za-z]\w{0,8}", text) for text in operands)
        names = [text.rstrip("_") for text in operands] if is_short else []
        if node.op == "call":
            word = str(node.data).split("_")[-1]
            return _PREFERRED_NAMES.get(word, word)
        if node.op == "sub" and any(arg.owner.op == "matmul" for arg in node.args):
            return "residual"
        if node.op == "matmul" and ops.is_transposed(node.args[0]):
            return f"{names[0]}t_{names[1]}" if len(names) == 2 else "product"
        if node.op == "full" and node.args[0] in (ops.ZERO, ops.ONE):
            return "ones" if node.args[0] is ops.ONE else "zeros"
        if node.op == "inner" and node.args[0] is node.args[1]:
            return "squares"
        if node.op in ("matmul", "mul", "inner") and len(names) == 2:
            return "_".join(names)
        if node.op not in _PREFERRED_NAMES and len(names) == 1:
            return f"{node.op}_{names[0]}"
        return _PREFERRED_NAMES.get(node.op, node.op)

    def _write_statement(self, node: Node, reuse: bool) -> None:
        name = self._named[node]
        if node.op == "choose":
            self._write_choice(node, name)
            return
        first, *rest = self._emit_in_place(node, name) or self._emit_assignment(node, name, reuse)
        comment = self.notes.get(node, Note()).comment
        if not rest and comment and layout.fits_line(f"{first}  # {comment}", self.depth):
            self.lines.append(f"{first}  # {comment}")
        else:
            self.lines += [*layout.format_comment(comment, self.depth), first, *rest]

    def _write_choice(self, node: Node, name: str) -> None:
        self.lines += layout.format_comment("The cheaper order for these sizes.", self.depth)
        condition, *branches = node.args
        test, blocks = self._get_code(condition).text, [self.make_nested(), self.make_nested()]
        (first,), (second,) = (
            block.write_roots([branch], room=len(name) + 3)
            for block, branch in zip(blocks, branches, strict=True)
        )
        line = f"{name} = {first} if {test} else {second}"
        if layout.fits_line(line, self.depth) and not any(block.lines for block in blocks):
            self.lines.append(line)
            return
        self.lines += [f"if {test}:", *layout.indent_lines([*blocks[0].lines, f"{name} = {first}"])]
        self.lines += ["else:", *layout.indent_lines([*blocks[1].lines, f"{name} = {second}"])]

    def _is_scratch(self, operand: Node, node: Node) -> bool:
        """Whether the operand is a new array that can store the node's result."""
        is_new = not _may_alias(operand) and operand not in self.values
        return is_new and bool(node.shape) and operand.shape == node.shape and self.dialect.in_place

    def _emit_in_place(self, node: Node, name: str) -> list[str]:
        """Emit `node` as an in-place update of a temporary operand, if it has one."""
        if node.op not in ("add", "sub", "mul", "div"):
            return []
        for operand, other in [node.args, node.args[::-1]][: 2 if node.op in ("add", "mul") else 1]:
            if operand not in self._named and self._is_scratch(operand, node):
                start = self._emit_in_place(operand, name) or [
                    f"{name} = {self._get_code(operand).text}"
                ]
                return [*start, f"{name} {OPERATORS[node.op][0]}= {self._get_code(other).text}"]
        return []

    def _emit_assignment(self, node: Node, name: str, reuse: bool) -> list[str]:
        """Emit one statement, which overwrites a dead operand if `reuse` is set."""
        for operand in node.args if reuse and node.op in UFUNCS and node.ndim > 1 else ():
            if self._last_read.get(operand) is node and self._owns_buffer(operand, node):
                args = [self._get_code(arg) for arg in node.args]
                function = f"{self.dialect.np}.{UFUNCS[node.op]}"
                line = (
                    f"{name} = {format_call(function, *args, f'out={self._named[operand]}').text}"
                )
                if layout.fits_line(line, self.depth):
                    return [line]
        if node.op == "call":
            texts = [self._get_code(arg).text for arg in node.args]
            return layout.format_assignment([name], node.data, texts, self.depth)
        return [f"{name} = {self._emit_node(node).text}"]

    def _owns_buffer(self, operand: Node, node: Node) -> bool:
        is_new = operand in self._named and not _may_alias(operand)
        is_aliased = any(operand in each.args for each in self._named if _may_alias(each))
        return is_new and not is_aliased and operand.shape == node.shape and self.dialect.in_place
