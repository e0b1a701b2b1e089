"""The gradient of a problem in scalars as plain arithmetic, for use inside compiled loops."""

from derive.codegen import layout, ops
from derive.codegen.derivatives import StableLowering
from derive.codegen.dialects import Code, Scalars
from derive.codegen.expansion import expand_functions
from derive.codegen.interface import Interface
from derive.codegen.ir import walk_graph
from derive.codegen.names import Locals
from derive.codegen.statements import Block
from derive.codegen.tails import inline_tail_functions


def emit_unchecked_gradient(interface: Interface) -> list[list[str]]:
    objective, names = interface.objective, interface.names
    symbols = (*objective.variables, *objective.data)
    if interface.formulas.cotangent or any(symbol.axes for symbol in symbols):
        return []
    stable = StableLowering(interface.formulas)
    gradients = stable.lower_gradients()
    lowering = stable.lowering
    roots = inline_tail_functions(expand_functions(gradients, lowering.notes), lowering.notes)
    allowed = ops.ENTRYWISE | {"input", "constant", "named"}
    if any(node.op not in allowed for node in walk_graph(roots)):
        return []
    values = {ops.make_argument(symbol): Code(names[symbol.name]) for symbol in symbols}
    dialect = Scalars(names.globals["np"], "", names.__getitem__, names.globals["math"])
    block = Block(dialect, names, Locals(names.taken), lowering.notes, values)
    codes = block.write_roots(roots)
    result = "float" if len(roots) == 1 else "tuple[float, ...]"
    parameters = [f"{name}: float" for name in interface.get_python_names(symbols)]
    body = [
        '"""The gradient with no check of its arguments, for inner loops and `numba.njit`."""',
        *block.lines,
        *layout.format_return(codes, 1),
    ]
    header = layout.format_bracketed("def unchecked_gradient(", parameters, f") -> {result}:", 0)
    return [header + layout.indent_lines(body)]
