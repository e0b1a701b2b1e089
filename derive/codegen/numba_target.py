"""The numba target: NumPy code whose pass over the rows is one compiled kernel."""

from dataclasses import dataclass, field, replace

from derive.codegen import layout
from derive.codegen.dialects import Code
from derive.codegen.functions import Function
from derive.codegen.ir import Node
from derive.codegen.kernel import Kernel, can_fuse, compute_offsets
from derive.codegen.rows import RowPass
from derive.codegen.statements import Block
from derive.codegen.tails import inline_tail_functions
from derive.codegen.writer import NumPyWriter


@dataclass
class NumbaWriter(NumPyWriter):
    kernels: list[list[str]] = field(default_factory=list)

    runtime = ("fused", "elementary", *NumPyWriter.runtime)

    def prepare_function(self, function: Function) -> Function:
        function = super().prepare_function(function)
        return replace(function, roots=inline_tail_functions(function.roots, function.notes))

    def emit_definitions(self) -> list[list[str]]:
        return self.kernels + super().emit_definitions()

    def write_pass(self, block: Block, rows: RowPass, function: Function) -> None:
        if not (rows.sums or rows.makes_arrays) or not can_fuse(rows):
            super().write_pass(block, rows, function)
            return
        block.write_roots(rows.shared, keep=True)
        results = {node: Code(block.allocate_name(node)) for node in rows.results}
        sparse = [
            block.values[node].text
            for node in rows.inputs
            if node.data.name in self.interface.sparse
        ]
        fused = block.make_nested() if sparse else block
        self._write_call(fused, rows, function, results)
        if sparse:
            unfused = block.make_nested()
            codes = unfused.write_roots(rows.results, room=28)
            unfused.lines += [
                f"{r.text} = {c}"
                for r, c in zip(results.values(), codes, strict=True)
                if r.text != c
            ]
            block.lines += [
                f"if _are_dense({', '.join(sparse)}):",
                *layout.indent_lines(fused.lines),
            ]
            block.lines += ["else:", *layout.indent_lines(unfused.lines)]
        block.values |= results

    def _write_call(
        self, block: Block, rows: RowPass, function: Function, results: dict[Node, Code]
    ) -> None:
        names, name = block.names, f"_{function.name}_of_rows"
        kernel = Kernel(rows, names, function.notes, block.values)
        self.kernels.append(kernel.write_kernel(name))

        length = names.get_length_name
        for node in rows.stacks:
            shape = layout.format_tuple([*map(length, node.shape)])
            zeros = f"{block.dialect.np}.zeros({shape}, {block.dialect.like}.dtype)"
            block.lines.append(f"{results[node].text} = {zeros}")
        offsets = compute_offsets(rows.sums, length)
        arguments = block.write_roots(kernel.arguments) + [
            results[node].text for node in rows.stacks
        ]
        workloads = (rows.list_row_shapes(rows.inputs + rows.steps), rows.products)
        arguments = [
            offsets[-1],
            *(self.emit_entry_count(shapes) for shapes in workloads),
            *arguments,
        ]
        sums = block.locals.allocate_name("sums")
        block.lines += layout.format_bracketed(
            f"{sums} = {name}(" if rows.sums else f"{name}(", arguments, ")", block.depth
        )
        for node, start, stop in zip(rows.sums, offsets, offsets[1:], strict=False):
            index = _format_slice(start, stop, stop == offsets[-1]) if node.shape else start
            shape = f".reshape({', '.join(map(length, node.shape))})" if node.ndim > 1 else ""
            block.lines.append(f"{results[node].text} = {sums}[{index}]{shape}")


def _format_slice(start: str, stop: str, is_last: bool) -> str:
    start, stop = start.removeprefix("0"), "" if is_last else stop
    if " " not in start + stop:
        return f"{start}:{stop}"
    return f"{start} : {stop}".strip()
