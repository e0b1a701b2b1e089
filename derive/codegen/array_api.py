"""The array-api target: one module for PyTorch, JAX, Dask and NumPy arrays."""

import re
from dataclasses import replace

from derive.codegen import ops
from derive.codegen.dialects import ArrayApi, NumPy
from derive.codegen.expansion import expand_factorizations, expand_functions
from derive.codegen.functions import Function
from derive.codegen.ir import Node, rewrite_graph
from derive.codegen.rows import RowPass, find_row_pass
from derive.codegen.writer import NumPyWriter


class ArrayApiWriter(NumPyWriter):
    runtime = ("array_api", "array_api_linear", "dask_rows", *NumPyWriter.runtime)
    array = "Any"
    takes_sparse = False

    def prepare_function(self, function: Function) -> Function:
        roots = expand_factorizations(function.roots, function.notes)
        roots = expand_functions(roots, function.notes, portable=True)
        if not find_row_pass(roots, self.interface.sizes):
            roots = rewrite_graph(roots, self._force_row_sums, function.notes)
            roots = [
                _make_compute_call(root) if self._rows in root.shape else root for root in roots
            ]
        return replace(function, roots=roots)

    def _force_row_sums(self, node: Node) -> Node | None:
        """Compute sums over the rows eagerly; otherwise Dask keeps every chunk in memory."""
        if self._rows in node.shape or all(self._rows not in arg.shape for arg in node.args):
            return None
        return None if node.op == "call" else _make_compute_call(node)

    @property
    def _rows(self) -> str:
        return next(iter(self.interface.sizes), "")

    def make_dialect(self, like: str) -> NumPy:
        names = self.interface.names
        return ArrayApi(names.globals["np"], like, names.__getitem__, names.xp)

    def emit_definitions(self) -> list[list[str]]:
        return []

    def emit_prologue(self, function: Function, roots: list[Node], body: list[str]) -> list[str]:
        lines = self.interface.emit_validation(function, is_array_api=True)
        xp, symbols = self.interface.names.xp, self.interface.list_symbols(function)
        if re.search(rf"(?<![\w.]){xp}\.", "\n".join(body)):
            like = self.interface.get_python_names(symbols)[0] if symbols else "_DOUBLE"
            lines.append(f"{xp} = _get_namespace({like})")
        return lines

    def should_block_rows(self, rows: RowPass) -> bool:
        return True

    def emit_options(self, rows: RowPass) -> list[str]:
        return [f"stacked={len(rows.stacks)}"] if rows.stacks else []


def _make_compute_call(node: Node) -> Node:
    return ops.make_call("_load_array", node.shape, node)
