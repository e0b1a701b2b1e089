"""The parameters, graph and docstring of each function of a generated module."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from derive.calculus.backprop.graph import list_definitions
from derive.codegen import ops, solving
from derive.codegen.derivatives import StableLowering
from derive.codegen.ir import VIEWS, Axes, Node, Note, Notes
from derive.codegen.limits import mask_overflows
from derive.codegen.structured import expand_structured
from derive.expr import Expr, Formulas, Symbol
from derive.printing import format_plain

_SELECTIONS = {"pick", "if_zero", "log1mexp", *ops.TAIL_FUNCTIONS}  # these give 0-d arrays


@dataclass(frozen=True)
class Function:
    name: str
    summary: str
    formulas: list[str]
    roots: list[Node]
    notes: Notes
    groups: tuple[int, ...]  # the number of roots in each result; several form a tuple
    takes_variables: bool = True
    takes_direction: bool = False
    remarks: tuple[str, ...] = ()
    takes_cotangent: bool = False
    is_annotated_by_roots: bool = False  # otherwise its name determines its return type


def build_functions(formulas: Formulas, target: str) -> Iterator[Function]:
    objective = formulas.objective
    variables, count = objective.variables, len(objective.variables)
    letter = objective.loss.name

    def lower_results(lower: Callable[[StableLowering], list[Node]]) -> tuple[list[Node], Notes]:
        stable = StableLowering(formulas)
        roots = lower(stable)
        notes = stable.lowering.notes
        return finalize_roots(roots, objective.data, notes), notes

    def restore_shapes(nodes: list[Node]) -> list[Node]:
        return [
            restore_axes(node, variable.axes)
            for node, variable in zip(nodes, variables, strict=True)
        ]

    def lower_both(stable: StableLowering) -> list[Node]:
        value, *gradients = stable.lower_loss_and_gradients()
        lowering = stable.lowering
        lowering.notes.setdefault(value, Note("value"))
        for gradient, variable in zip(gradients, variables, strict=True):
            lowering.notes.setdefault(gradient, Note(f"grad_{variable.name}"))
        return [value, *restore_shapes(gradients)]

    def lower_solution(stable: StableLowering) -> list[Node]:
        values = solving.lower_solution(formulas, stable.lowering, target)
        return restore_shapes(stable.stabilize_roots(values))

    def format_equations(label: str, values: tuple[Expr, ...]) -> list[str]:
        pairs = zip(variables, values, strict=True)
        return format_intermediates(values) + [
            f"{label.format(variable.name)} = {format_plain(value)}" for variable, value in pairs
        ]

    def format_intermediates(values: Iterable[Expr]) -> list[str]:
        """The adjoints and tangents in `values`, which the module's docstring does not define."""
        return [
            f"{each.name} = {format_plain(each.body)}"
            for each in list_definitions(values, variables)
            if each.name not in objective.scope.names
        ]

    loss = [f"{letter} = {format_plain(formulas.loss)}"]
    gradient = format_equations(f"d{letter}/d{{}}", formulas.gradients)
    yield Function("loss", "The loss.", loss, *lower_results(StableLowering.lower_loss), (1,))
    yield Function(
        "gradient",
        "The gradient." if count == 1 else "The gradient in each variable.",
        gradient,
        *lower_results(lambda stable: restore_shapes(stable.lower_gradients())),
        (count,),
    )
    summary = "The loss and its gradient, with shared intermediate values."
    yield Function(
        "loss_and_gradient", summary, loss + gradient, *lower_results(lower_both), (1, count)
    )
    if (blocks := formulas.hessian) is not None:
        summary = (
            "The Hessian." if count == 1 else "The Hessian, with the variables stacked in order."
        )
        roots, notes = lower_results(lambda stable: [_assemble_hessian(stable, blocks)])
        text = format_intermediates(chain(*blocks)) + _format_hessian_text(variables, blocks)
        yield Function("hessian", summary, text, roots, notes, (1,))
    names = ", ".join(direction.name for direction in formulas.directions)
    yield Function(
        "hvp",
        f"The Hessian times the direction ({names}), without forming the Hessian.",
        format_equations("Hv" if count == 1 else "Hv[{}]", formulas.hessian_products),
        *lower_results(lambda stable: restore_shapes(stable.lower_hessian_products())),
        (count,),
        takes_direction=True,
    )
    if formulas.solution is not None:
        yield Function(
            "solve",
            "The optimum under the constraints, in closed form."
            if objective.constraints
            else "The stationary point, in closed form.",
            [f"{variable.name} = {format_plain(value)}" for variable, value in formulas.solution],
            *lower_results(lower_solution),
            (count,),
            takes_variables=False,
            remarks=tuple(f"Assumes that {each}." for each in formulas.assumptions),
        )


def finalize_roots(roots: list[Node], data: tuple[Symbol, ...], notes: Notes) -> list[Node]:
    """Apply the passes that follow lowering."""
    return _ensure_owned(expand_structured(mask_overflows(roots, data, notes), notes))


def restore_axes(node: Node, axes: Axes) -> Node:
    """Return `node` with the axes of size 1 that `axes` contains."""
    if node.shape == axes:
        return node
    if not node.shape:
        return ops.make_full(axes, node)
    return ops.restore_reduced_axes(node, [axis for axis, size in enumerate(axes) if size == 1])


def _ensure_owned(roots: list[Node]) -> list[Node]:
    """Results that have the arguments' dtype, and share memory with no argument or other result."""
    owned: list[Node] = []
    for root in roots:
        if root.is_number or (not root.shape and root.op in _SELECTIONS):
            root = ops.make_full((), root)
        is_shared = root.owner.op == "input" or any(root.owner is each.owner for each in owned)
        if root.shape and (is_shared or _is_read_only(root)):
            root = ops.make_copy(root, len(owned))
        owned.append(root)
    return owned


def _is_read_only(node: Node) -> bool:
    return node.op == "diagonal" or (node.op in VIEWS and _is_read_only(node.args[0]))


def _assemble_hessian(lowering: StableLowering, blocks: tuple[tuple[Expr, ...], ...]) -> Node:
    upper = [block for at, row in enumerate(blocks) for block in row[at:]]
    nodes = lowering.lower_hessian_blocks(upper)
    if len(blocks) == 1 and nodes[0].ndim == 2:
        return nodes[0]
    return ops.make_call(
        "_assemble_symmetric_blocks", ("stacked", "stacked"), *map(_to_matrix, nodes, upper)
    )


def _to_matrix(node: Node, block: Expr) -> Node:
    if not node.shape:
        return ops.make_full((), node) if node.is_number else node
    return ops.restore_reduced_axes(
        node, [axis for axis, size in enumerate(block.shape) if size == 1]
    )


def _format_hessian_text(
    variables: tuple[Symbol, ...], blocks: tuple[tuple[Expr, ...], ...]
) -> list[str]:
    if len(variables) == 1:
        return [f"H = {format_plain(blocks[0][0])}"]
    return [
        f"H[{first.name}, {second.name}] = {format_plain(blocks[i][j])}"
        for i, first in enumerate(variables)
        for j, second in enumerate(variables)
        if i <= j
    ]
