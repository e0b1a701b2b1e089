"""The generated functions for the value and the first derivatives of a formula of any shape."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from derive.calculus.vector_derivatives import VectorContext
from derive.codegen import ops
from derive.codegen.derivatives import StableLowering
from derive.codegen.differentiation import Differentiator
from derive.codegen.functions import Function, finalize_roots, restore_axes
from derive.codegen.ir import Node, Notes
from derive.codegen.lowering import rank_sizes
from derive.expr import (
    ONE,
    Entry,
    Expr,
    Formulas,
    Identity,
    Index,
    Objective,
    Symbol,
    Transpose,
    make_fresh_name,
    make_product,
    make_zeros,
)
from derive.printing import format_plain
from derive.simplify import normalize_expression
from derive.tensor.distances import restore_differences


class VectorLowering(StableLowering):
    """Lowers one result of `context`, with the axes of the value and then of the variable."""

    def __init__(self, context: VectorContext) -> None:
        formula = restore_differences(context.formula)
        super().__init__(Formulas(context.objective, formula, (), (), (), None))
        self._context = context

    def lower_jacobians(self) -> list[Node]:
        context = self._context

        def compute_jacobians(differentiator: Differentiator) -> list[Node]:
            jacobians = differentiator.compute_jacobians(self.lower_loss()[0], self._variables)
            return list(map(_symmetrize_jacobian, jacobians, context.variables))

        roots = list(map(self._lower_jacobian, context.variables, context.jacobians))
        if not self._is_stable(roots):
            roots = self._differentiate_loss(roots, compute_jacobians)
        return [
            restore_axes(root, context.value_axes + variable.axes)
            for root, variable in zip(roots, context.variables, strict=True)
        ]

    def lower_jvp(self) -> list[Node]:
        def compute_jvp(differentiator: Differentiator) -> list[Node]:
            # The VJP is linear in the cotangent, and its own VJP in that is the JVP.
            vjps = self._compute_vjps(differentiator)
            transposer = Differentiator([self._cotangent], self.lowering.contractor)
            directions = [ops.squeeze_axes(ops.make_argument(v)) for v in self._context.directions]
            return transposer.compute_vjp(vjps, directions)

        return self._lower_derivatives([restore_differences(self._context.jvp.result)], compute_jvp)

    def lower_vjps(self) -> list[Node]:
        derived = list(map(restore_differences, self._context.vjps))
        roots = self._lower_derivatives(derived, self._compute_vjps)
        return list(map(restore_axes, roots, (each.axes for each in self._context.variables)))

    @property
    def _cotangent(self) -> Node:
        return ops.make_argument(self._context.cotangent)

    def _compute_vjps(self, differentiator: Differentiator) -> list[Node]:
        vjps = differentiator.compute_vjp(self.lower_loss(), [self._cotangent])
        return self._symmetrize_gradients(vjps)

    def _lower_jacobian(self, variable: Symbol, matrix: Expr | None) -> Node:
        """Without a `matrix`, stack a product for each unit direction or unit cotangent."""
        if matrix is not None:
            return self.lowering.lower_expressions(restore_differences(matrix))[0]
        context, position = self._context, self._context.variables.index(variable)
        row_size = next(iter(rank_sizes(context.objective.scope.symbols)), None)
        if row_size not in context.value_axes or row_size in variable.axes:
            return self._stack_products(context.vjps[position], context.cotangent)
        # With a cotangent for each row of the data, memory would be quadratic in their count.
        direction = context.directions[position]
        zeros = {v: make_zeros(v.shape) for v in context.directions if v is not direction}
        stack = self._stack_products(
            normalize_expression(context.jvp.result.replace(zeros)), direction
        )
        axes, count = list(range(stack.ndim)), stack.ndim - len(context.value_axes)
        return _symmetrize_jacobian(ops.make_view(stack, axes[count:] + axes[:count]), variable)

    def _stack_products(self, product: Expr, operand: Symbol) -> Node:
        """Lower `product` at each unit array for `operand`, whose axes come first."""
        product = restore_differences(product)
        used_names = {node.name for node in product.walk() if isinstance(node, Index)}
        indices = [
            Index(make_fresh_name(used_names, name), size) if size != 1 else None
            for name, size in zip("ij", operand.shape, strict=True)
        ]
        row, column = (Entry(Identity(each.size), each) if each else ONE for each in indices)
        unit = make_product([row, Transpose(column)] if indices[1] else [row])
        return self.lowering.lower_stack(product.replace({operand: unit}), [*filter(None, indices)])


def _symmetrize_jacobian(jacobian: Node, variable: Symbol) -> Node:
    if not (variable.is_symmetric and variable.shape.is_matrix):
        return jacobian
    *leading, row, column = range(jacobian.ndim)
    transposed = ops.make_view(jacobian, [*leading, column, row])
    return ops.make_div(ops.make_add(jacobian, transposed), ops.TWO)


def build_vector_functions(context: VectorContext) -> Iterator[Function]:
    """Yield `compute_value`, `compute_jacobian`, `compute_jvp` and `compute_vjp`."""
    objective, name = context.objective, context.objective.loss.name
    in_each = " in each variable" * (len(context.variables) > 1)

    def build_function(
        function_name: str,
        summary: str,
        equations: list[str],
        lower: Callable[[VectorLowering], list[Node]],
    ) -> Function:
        stable = VectorLowering(context)
        roots = lower(stable)
        return _make_function(
            function_name, summary, equations, roots, stable.lowering.notes, objective
        )

    def format_equations(label: str, values: Sequence[Expr | None]) -> list[str]:
        pairs = zip(context.variables, values, strict=True)
        return [f"{label.format(v.name)} = {format_plain(value)}" for v, value in pairs if value]

    value = [f"{name} = {format_plain(context.formula)}"]
    yield build_function("compute_value", "The value.", value, VectorLowering.lower_loss)
    yield build_function(
        "compute_jacobian",
        f"The Jacobian{in_each}, with the axes of the value and then of the variable.",
        format_equations(f"d{name}/d{{}}", context.jacobians) or value,
        VectorLowering.lower_jacobians,
    )
    directions = ", ".join(direction.name for direction in context.directions)
    jvp = build_function(
        "compute_jvp",
        f"The Jacobian times the direction ({directions}), without forming the Jacobian.",
        [f"jvp = {format_plain(context.jvp.result)}"],
        VectorLowering.lower_jvp,
    )
    yield replace(jvp, takes_direction=True)
    vjp = build_function(
        "compute_vjp",
        f"The cotangent ({context.cotangent}) times the Jacobian{in_each}, without forming it.",
        format_equations("vjp[{}]" if in_each else "vjp", context.vjps),
        VectorLowering.lower_vjps,
    )
    yield replace(vjp, takes_cotangent=True)


def build_stacked_functions(
    objective: Objective, expressions: Sequence[Expr], names: tuple[str, str], description: str
) -> list[Function]:
    """Return two functions with these `names`: the value of `expressions`, and its Jacobian.

    The value is one vector, with the entries of each expression in row-major order. The Jacobian
    has a column for each entry of each variable, in the same order. `description` is a noun phrase.
    """
    plain = Objective(objective.scope, objective.variables, objective.formula, "differentiate")
    values, jacobians = [], []
    value_notes: Notes = {}
    jacobian_notes: Notes = {}
    for expression in expressions:
        context = VectorContext(replace(plain, formula=expression))
        stable = VectorLowering(context)
        values += stable.lower_loss()
        value_notes |= stable.lowering.notes
        stable = VectorLowering(context)
        jacobians.append(_concatenate_columns(stable.lower_jacobians(), len(context.value_axes)))
        jacobian_notes |= stable.lowering.notes
    value, jacobian = values[0], jacobians[0]
    if len(values) > 1 or value.ndim != 1:
        value = ops.make_call("_stack_values", ("stacked",), *map(_to_array, values))
    if len(jacobians) > 1:
        jacobian = ops.make_call("_concatenate_rows", ("stacked", "stacked"), *jacobians)
    texts = list(map(format_plain, expressions))
    value_summary = f"The entries of {description}, as one vector."
    jacobian_summary = f"The Jacobian of {description}, with the variables flattened in order."
    return [
        _make_function(names[0], value_summary, texts, [value], value_notes, objective),
        _make_function(names[1], jacobian_summary, texts, [jacobian], jacobian_notes, objective),
    ]


def _concatenate_columns(blocks: list[Node], value_ndim: int) -> Node:
    if len(blocks) == 1 and value_ndim == 1 and blocks[0].ndim == 2:
        return blocks[0]
    arguments = ops.make_literal(value_ndim), *map(_to_array, blocks)
    return ops.make_call("_concatenate_columns", ("stacked", "stacked"), *arguments)


def _to_array(node: Node) -> Node:
    return ops.make_full((), node) if node.is_number else node


def _make_function(
    name: str,
    summary: str,
    equations: list[str],
    roots: list[Node],
    notes: Notes,
    objective: Objective,
) -> Function:
    roots = finalize_roots(roots, objective.data, notes)
    return Function(
        name, summary, equations, roots, notes, (len(roots),), is_annotated_by_roots=True
    )
