"""Writes one function of a module."""

from dataclasses import dataclass, replace
from typing import ClassVar

from derive.codegen import layout, ops
from derive.codegen.dialects import Code, NumPy
from derive.codegen.expansion import (
    expand_factorizations,
    expand_functions,
    rewrite_sums_as_products,
)
from derive.codegen.functions import Function
from derive.codegen.interface import Interface
from derive.codegen.ir import Axes, Node, Note, walk_graph
from derive.codegen.lowering import Lowering
from derive.codegen.names import Locals
from derive.codegen.rows import RowPass, find_row_pass
from derive.codegen.sparse import find_dense_arguments
from derive.codegen.statements import Block


@dataclass
class NumPyWriter:
    interface: Interface

    # The files in `runtime/` that define its helpers, in order of precedence.
    runtime: ClassVar[tuple[str, ...]] = (
        "arguments",
        "blocks",
        "linear",
        "least_squares",
        "assumptions",
        "special",
        "labels",
        "prefixes",
        "spectral",
    )
    array = "np.ndarray"
    input_array = "ArrayLike"
    takes_sparse = True

    def add_range_check(self, function: Function) -> Function:
        """Make the loss NaN where a distribution's parameter is outside its range."""
        violations = self.interface.range_violations
        if not violations or function.name not in ("loss", "loss_and_gradient"):
            return function
        count = ops.sum_nodes(
            [
                ops.reduce_sum(
                    ops.make_entrywise("pick", a, ops.make_entrywise("sign", a), ops.ZERO),
                    range(a.ndim),
                )
                for a in Lowering(self.interface.objective.scope.symbols).lower_expressions(
                    *violations
                )
            ]
        )
        marker = ops.make_entrywise("log1p", ops.make_neg(ops.make_mul(ops.TWO, count)))
        notes = function.notes | {
            count: Note("invalid_count"),
            marker: Note("invalid", "NaN if a distribution's parameter is out of range", True),
        }
        value, *gradients = function.roots
        return replace(function, roots=[ops.make_add(value, marker), *gradients], notes=notes)

    def prepare_function(self, function: Function) -> Function:
        """Rewrite `function` in the operations that this target supports."""
        roots = function.roots
        for expand in (expand_factorizations, expand_functions, rewrite_sums_as_products):
            roots = expand(roots, function.notes)
        return replace(function, roots=roots)

    def make_dialect(self, like: str) -> NumPy:
        names = self.interface.names
        return NumPy(names.globals["np"], like, names.__getitem__)

    def emit_definitions(self) -> list[list[str]]:
        """Return the top-level definitions, besides runtime helpers, that the functions need."""
        return self.interface.emit_fast_check()

    def write_function(self, function: Function) -> list[str]:
        interface, names = self.interface, self.interface.names
        roots = function.roots
        inputs = [node for node in walk_graph(roots) if node.op == "input"]
        values = {node: Code(names[node.data.name]) for node in inputs}
        symbols = interface.list_symbols(function)
        dialect = self.make_dialect(names[symbols[0].name] if symbols else "_DOUBLE")
        block = Block(dialect, names, Locals(names.taken), function.notes, values)
        rows = find_row_pass(roots, interface.sizes)
        if rows:
            self.write_pass(block, rows, function)
        lines = self.write_results(block, function, roots)
        shapes = interface.describe_shapes(function)
        body = [
            *layout.format_docstring(
                [function.summary, function.formulas, *function.remarks, shapes], 1
            ),
            *self.emit_prologue(function, roots, lines),
            *interface.emit_size_lines(function, lines, is_array_api=not dialect.in_place),
            *lines,
        ]
        return [
            *interface.emit_signature(function, self.array, self.input_array),
            *layout.indent_lines(body),
        ]

    def emit_prologue(self, function: Function, roots: list[Node], body: list[str]) -> list[str]:
        dense = [name for name in self.interface.sparse if name in find_dense_arguments(roots)]
        names = (self.interface.names[name] for name in dense)
        return self.interface.emit_validation(function) + [
            f"{name} = _to_dense({name})" for name in names
        ]

    def should_block_rows(self, rows: RowPass) -> bool:
        return rows.has_matrix and rows.makes_arrays

    def write_pass(self, block: Block, rows: RowPass, function: Function) -> None:
        """Write the row pass as an inner function, which is called on each block of rows."""
        if not self.should_block_rows(rows):
            return
        block.write_roots(rows.shared, keep=True)
        arrays = [block.values[node].text for node in rows.inputs]
        length = block.dialect.length
        inner = block.make_nested(
            block.dialect.with_length(
                lambda s: f"{arrays[0]}.shape[0]" if s == rows.size else length(s)
            )
        )
        results = inner.write_roots(rows.results, room=8)
        name, any_ = block.locals.allocate_name("compute_block"), block.names.globals["Any"]
        header = layout.format_bracketed(
            f"def {name}(", [f"{a}: {any_}" for a in arrays], f") -> {any_}:", 1
        )
        body = layout.indent_lines([*inner.lines, *layout.format_return(results, 2)])
        block.lines += ["", *header, *body, ""]
        for node in rows.results:
            block.values[node] = Code(block.allocate_name(node))
        targets = [block.values[node].text for node in rows.results]
        block.lines += layout.format_assignment(
            targets, "_reduce_row_blocks", [name, *arrays, *self.emit_options(rows)], 1
        )

    def emit_options(self, rows: RowPass) -> list[str]:
        options = [f"stacked={len(rows.stacks)}"] if rows.stacks else []
        shapes = rows.list_row_shapes(rows.steps)
        return [f"width={self.emit_entry_count(shapes)}", *options] if shapes else options

    def emit_entry_count(self, shapes: list[Axes]) -> str:
        """Return code for the number of entries in arrays of these shapes."""
        length = self.interface.names.get_length_name
        return " + ".join(" * ".join(map(length, shape)) or "1" for shape in shapes) or "0"

    def write_results(self, block: Block, function: Function, roots: list[Node]) -> list[str]:
        codes = block.write_roots(roots, room=8 if len(roots) == 1 else 12)
        if (
            len(codes) == 1
            and block.lines
            and block.lines[-1].startswith(f"{codes[0]} = _reduce_row_blocks(")
        ):
            return [*block.lines[:-1], block.lines[-1].replace(f"{codes[0]} =", "return", 1)]
        if len(function.groups) == 1 or function.groups[1] == 1:
            return block.lines + layout.format_return(codes, 1)
        value, *gradients = codes
        if layout.fits_line(f"return {value}, {layout.format_tuple(gradients)}", 1):
            return [*block.lines, f"return {value}, {layout.format_tuple(gradients)}"]
        name = block.locals.allocate_name("gradients")
        assignment = layout.format_bracketed(f"{name} = (", gradients, ")", 1)
        return block.lines + assignment + layout.format_return([value, name], 1)
