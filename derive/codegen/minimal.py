"""The writer of `--minimal` modules: the stable formulas, without argument checks or blocking."""

from derive.codegen import layout
from derive.codegen.functions import Function
from derive.codegen.ir import Node
from derive.codegen.rows import RowPass
from derive.codegen.writer import NumPyWriter


class MinimalWriter(NumPyWriter):
    runtime = ("minimal", *NumPyWriter.runtime)
    takes_sparse = False
    input_array = "np.ndarray"  # nothing converts a list

    def emit_prologue(self, function: Function, roots: list[Node], body: list[str]) -> list[str]:
        parts = self.interface.get_python_names(self.interface.formulas.directions)
        if function.takes_direction and len(parts) > 1:
            return layout.format_bracketed("(", parts, f") = {self.interface.names.direction}", 1)
        return []

    def should_block_rows(self, rows: RowPass) -> bool:
        return False
