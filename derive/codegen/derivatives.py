"""Lowers a loss and its derivatives to graphs that are stable in floating point.

A derived formula is compiled as it is if the log-domain pass leaves it unchanged. Otherwise its
terms cancel in the tails even as logarithms, so the rewritten loss is differentiated instead.
"""

from collections.abc import Callable, Sequence

from derive.analysis.smoothness import Kinks
from derive.calculus.backprop.graph import is_deep_formula
from derive.codegen import ops
from derive.codegen.asymptotes import separate_asymptotes
from derive.codegen.differentiation import Differentiator, find_dependents
from derive.codegen.ir import Node
from derive.codegen.log_domain import stabilize_graph
from derive.codegen.lowering import Lowering
from derive.expr import Expr, Formulas, Symbol, memoize


class StableLowering:
    """Lowers the results of one generated function."""

    def __init__(self, formulas: Formulas) -> None:
        self._formulas = formulas
        self._symbols = tuple(formulas.objective.scope.symbols)
        self._variables = [_make_input(symbol) for symbol in formulas.objective.variables]
        self._is_deep = is_deep_formula(formulas.objective.formula, formulas.objective.variables)
        self.lowering = self._create_lowering()

    def lower_loss(self) -> list[Node]:
        return self.stabilize_roots(self.lowering.lower_expressions(self._formulas.loss))

    def lower_gradients(self) -> list[Node]:
        return self._lower_derivatives(self._formulas.gradients, self._compute_gradients)

    def lower_loss_and_gradients(self) -> list[Node]:
        loss, *gradients = self.lowering.lower_expressions(
            self._formulas.loss, *self._formulas.gradients
        )
        if self._is_stable(gradients):
            return [*self.stabilize_roots([loss]), *gradients]
        gradients = self._differentiate_loss(gradients, self._compute_gradients)
        return [*self.lower_loss(), *gradients]

    def lower_hessian_products(self) -> list[Node]:
        def compute_products(differentiator: Differentiator) -> list[Node]:
            directions = [_make_input(symbol) for symbol in self._formulas.directions]
            gradients = self._compute_gradients(differentiator)
            return self._symmetrize_gradients(differentiator.compute_vjp(gradients, directions))

        return self._lower_derivatives(self._formulas.hessian_products, compute_products)

    def lower_hessian_blocks(self, upper_blocks: Sequence[Expr]) -> list[Node]:
        def compute_blocks(differentiator: Differentiator) -> list[Node]:
            return [
                block
                for index, gradient in enumerate(self._compute_gradients(differentiator))
                for block in differentiator.compute_jacobians(gradient, self._variables[index:])
            ]

        return self._lower_derivatives(upper_blocks, compute_blocks)

    def stabilize_roots(self, roots: list[Node]) -> list[Node]:
        return stabilize_graph(roots, self._variables, self.lowering.notes, self._is_deep)

    def _create_lowering(self) -> Lowering:
        return Lowering(self._symbols, Kinks(self._formulas.loss))

    def _lower_derivatives(
        self, derived: Sequence[Expr], compute: Callable[[Differentiator], list[Node]]
    ) -> list[Node]:
        roots = self.lowering.lower_expressions(*derived)
        return roots if self._is_stable(roots) else self._differentiate_loss(roots, compute)

    def _differentiate_loss(
        self, derived: list[Node], compute: Callable[[Differentiator], list[Node]]
    ) -> list[Node]:
        """A decomposition has no derivative in the IR, so its `derived` graph is rewritten."""
        loss = self._create_lowering().lower_expressions(self._formulas.loss)
        if any(node.op == "call" for node in find_dependents(loss, self._variables)):
            return self.stabilize_roots(derived)
        return compute(self._start_differentiation())

    def _is_stable(self, roots: list[Node]) -> bool:
        dependents = find_dependents(roots, self._variables)
        # The derivative of a^b in b has the term a^b log(a), which is 0 * inf at a = 0.
        has_variable_exponent = any(
            node.op in ("pow", "kinked_pow")
            and node.args[1] in dependents
            and not ops.is_positive(node.args[0])
            for node in dependents
        )
        # The derived formula for a product divides by each entry, which may be 0.
        if any(node.op == "prod" and not ops.is_positive(node.args[0]) for node in dependents):
            return False
        if has_variable_exponent or _has_asymptote(self._formulas.loss, self._symbols):
            return False
        notes = dict(self.lowering.notes)
        return stabilize_graph(roots, self._variables, notes, self._is_deep) == roots

    def _start_differentiation(self) -> Differentiator:
        # A new lowering, so that no contraction reuses a value of the discarded graph.
        self.lowering = self._create_lowering()
        return Differentiator(self._variables, self.lowering.contractor)

    def _compute_gradients(self, differentiator: Differentiator) -> list[Node]:
        return self._symmetrize_gradients(differentiator.compute_vjp(self.lower_loss(), [ops.ONE]))

    def _symmetrize_gradients(self, gradients: list[Node]) -> list[Node]:
        return [
            ops.make_div(ops.make_add(node, ops.make_transpose(node)), ops.TWO)
            if variable.is_symmetric and node.ndim == 2
            else node
            for node, variable in zip(gradients, self._formulas.objective.variables, strict=True)
        ]


@memoize
def _has_asymptote(loss: Expr, symbols: tuple[Symbol, ...]) -> bool:
    """Return whether `loss` has a pole or saturation level, at which its derivatives cancel."""
    roots = Lowering(symbols).lower_expressions(loss)
    return separate_asymptotes(roots, {}) != roots


def _make_input(symbol: Symbol) -> Node:
    return ops.squeeze_axes(ops.make_argument(symbol))
