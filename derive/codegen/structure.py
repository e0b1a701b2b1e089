"""The properties of a loss that a module states, from which a solver selects its method."""

from collections.abc import Iterator
from itertools import product

from derive.analysis.signs import Signs
from derive.analysis.smoothness import Kinks, find_nondifferentiable_nodes
from derive.calculus.convexity.composition import Composition
from derive.codegen import layout, ops
from derive.codegen.differentiation import Differentiator, find_dependents
from derive.codegen.expansion import expand_functions
from derive.codegen.functions import Function, finalize_roots
from derive.codegen.interface import Interface
from derive.codegen.ir import Node, walk_graph
from derive.codegen.log_domain import stabilize_graph
from derive.codegen.loss_terms import find_l1_weights, find_residuals, split_terms
from derive.codegen.lowering import Lowering
from derive.codegen.rows import find_row_pass
from derive.expr import ROW_FACTS, Dimension, Symbol
from derive.expr.signs import CONCAVE, CONVEX
from derive.expr.sizes import SizeExpression


class LossStructure:
    def __init__(self, interface: Interface) -> None:
        self._interface, self._formulas = interface, interface.formulas
        self._objective = objective = interface.objective
        self._symbols = (*objective.variables, *objective.data)
        self._lowering = Lowering(tuple(objective.scope.symbols), Kinks(self._formulas.loss))
        (self._loss,) = self._lowering.lower_expressions(self._formulas.loss)
        self._variables = [ops.make_argument(symbol) for symbol in objective.variables]
        self._dependents = set(find_dependents([self._loss], self._variables))
        self._terms = split_terms(self._loss, self._dependents)
        self._kinks = find_nondifferentiable_nodes(self._formulas.loss, objective.variables)
        self._l1_weights = self._collect_l1_weights()

    def emit_constants(self) -> list[str]:
        formulas, variables = self._formulas, self._objective.variables
        curvature = Composition(variables, Signs()).get_curvature(formulas.loss)
        is_convex = curvature <= (CONCAVE if self._objective.sense == "maximize" else CONVEX)
        is_smooth = not self._kinks or bool(self._l1_weights)
        is_constant = not any(each.depends_on(variables) for each in formulas.hessian_products)
        properties = {"convex": is_convex, "smooth": is_smooth}
        properties["quadratic"] = is_smooth and is_constant
        names = [name for name, holds in properties.items() if holds]
        return [
            '# "smooth" and "quadratic" disregard L1 terms. To maximise, "convex" means concave.',
            *layout.format_constant_tuple("PROPERTIES: tuple[str, ...]", names),
            *self._emit_row_constants(),
            *self._emit_sparsity_axes(),
        ]

    def build_functions(self) -> Iterator[Function]:
        if any(1 in node.shape for node in self._variables):
            return
        if self._l1_weights:
            weights = [
                self._broadcast_weights(self._l1_weights.get(variable, ops.ZERO), variable)
                for variable in self._variables
            ]
            yield self._make_function(
                "compute_l1_weights",
                "For each variable v, the weights c of the term sum(c * abs(v)) in the loss.",
                weights,
                "The other terms are differentiable. The proximal operator of this one, for a "
                "step t, is sign(v) * maximum(abs(v) - t * c, 0).",
            )
        residuals = find_residuals(self._terms)
        if residuals is None or self._kinks or any(node.ndim > 1 for node in self._variables):
            return
        (residuals,) = stabilize_graph([residuals], self._variables, self._lowering.notes)
        differentiator = Differentiator(self._variables, self._lowering.contractor)
        try:
            blocks = differentiator.compute_jacobians(residuals, self._variables)
        except NotImplementedError:  # an operation, such as a decomposition, has no IR derivative
            return
        summary = "The vector r for which the loss is c * sum(r**2), where c has no variable."
        yield self._make_function("compute_residuals", summary, [residuals])
        if len(blocks) > 1 or blocks[0].ndim == 1:
            # Stacking the transposes copies contiguous memory.
            rows = [ops.make_view(each, (1, 0) if each.ndim == 2 else (None, 0)) for each in blocks]
            stacked = ops.make_call("_concatenate_rows", ("stacked", "residuals"), *rows)
            blocks = [ops.make_transpose(stacked)]
        summary = "The Jacobian of r, with a column for each entry of each variable, in order."
        yield self._make_function("compute_residual_jacobian", summary, blocks)

    def _make_function(self, name: str, summary: str, roots: list[Node], *remarks: str) -> Function:
        notes = dict(self._lowering.notes)
        roots = finalize_roots(roots, self._objective.data, notes)
        return Function(
            name,
            summary,
            [],
            roots,
            notes,
            (len(roots),),
            remarks=remarks,
            is_annotated_by_roots=True,
        )

    @staticmethod
    def _broadcast_weights(weights: Node, variable: Node) -> Node:
        if weights.shape == variable.shape:
            return weights
        return ops.make_mul(ops.make_full(variable.shape, ops.ONE), weights)

    def _collect_l1_weights(self) -> dict[Node, Node]:
        """The weights for each variable, if its L1 terms are the only kinks of the loss."""
        weights: dict[Node, Node] = {}
        cores: set[Node] = set()
        other_factors: list[Node] = []
        for term in self._terms:
            for variable in self._variables:
                if (found := find_l1_weights(term, variable, self._dependents)) is not None:
                    weights[variable] = ops.make_add(weights.get(variable, ops.ZERO), found)
                    cores.update(term.dependents)
                    break
            else:
                other_factors += term.dependents
        is_separable = len(cores) == len(self._kinks) and cores.isdisjoint(
            walk_graph(other_factors)
        )
        return weights if is_separable else {}

    def _can_slice(self, size: Dimension) -> bool:
        """Whether arguments remain valid when the axes of length `size` are indexed."""
        return isinstance(size, str) and not any(
            any(isinstance(axis, SizeExpression) for axis in symbol.axes)
            or symbol.label_count == size
            or (symbol.axes[-1:] == (size,) and not symbol.facts.isdisjoint(ROW_FACTS))
            for symbol in self._symbols
        )

    def _emit_row_constants(self) -> list[str]:
        (loss,) = expand_functions([self._loss], {})
        rows = find_row_pass([loss], self._interface.sizes)
        if rows is None or not self._can_slice(rows.size):
            return []
        symbols = [symbol for symbol in self._symbols if rows.size in symbol.axes]
        if any(s in self._objective.variables or rows.size in s.axes[1:] for s in symbols):
            return []
        exponents = _find_row_exponents(loss, rows.size, rows.sums)
        if exponents is None or not (exponents <= {0, 1} or exponents <= {0, -1}):
            return []
        return [
            "# The loss sums over the rows of ROW_DATA. With each row repeated k times, it is",
            "# a + b * k**ROW_EXPONENT.",
            *layout.format_constant_tuple("ROW_DATA", self._interface.get_python_names(symbols)),
            f"ROW_EXPONENT = {max(exponents, key=abs)}",
        ]

    def _emit_sparsity_axes(self) -> list[str]:
        vectors = [variable for variable in self._l1_weights if variable.ndim == 1]
        if len(vectors) != 1 or not self._can_slice(size := vectors[0].shape[0]):
            return []
        reductions = {term.reduction for term in self._terms if term.shape == (size,)}
        for node in walk_graph([self._loss]):
            skips_zeros = node.op in ("matmul", "inner") and vectors[0] in node.args
            is_local = node.op in ops.ENTRYWISE | {"view"} or node in reductions or skips_zeros
            if not is_local and any(size in arg.shape for arg in node.args):
                return []
            if node is ops.make_size_node(size) or (node.op == "input" and 1 in node.shape):
                return []
        symbols = [symbol for symbol in self._symbols if size in symbol.axes]
        if sum(symbol in self._objective.variables for symbol in symbols) > 1:
            return []
        return [
            "# Deleting a zero entry of the variable, along these axes, preserves the derivatives.",
            *layout.format_bracketed(
                "SPARSITY_AXES: dict[str, tuple[int, ...]] = {",
                [self._format_axes(symbol, size) for symbol in symbols],
                "}",
                0,
            ),
        ]

    def _format_axes(self, symbol: Symbol, size: Dimension) -> str:
        axes = [str(axis) for axis, length in enumerate(symbol.axes) if length == size]
        name = layout.quote_string(self._interface.names[symbol.name])
        return f"{name}: {layout.format_tuple(axes)}"


def _find_row_exponents(loss: Node, size: str, sums: list[Node]) -> set[int] | None:
    """Return the powers of k in `loss` when each row is repeated k times, if it is such a sum."""
    exponents: dict[Node, set[int]] = {}  # only of the nodes that depend on k
    for node in walk_graph([loss]):
        operands = [exponents.get(arg, {0}) for arg in node.args]
        if node in sums:
            exponents[node] = {1 + sum(each) for each in product(*operands)}
        elif node is ops.make_size_node(size):
            exponents[node] = {1}
        elif exponents.keys().isdisjoint(node.args):
            continue
        elif node.op in ("add", "sub", "neg", "sum", "view"):
            exponents[node] = set().union(*operands)
        elif node.op in ("mul", "inner", "matmul"):
            exponents[node] = set(map(sum, product(*operands)))
        elif node.op == "div" and len(operands[1]) == 1:
            exponents[node] = {first - second for first, second in product(*operands)}
        else:
            return None
    return exponents.get(loss)
