"""Second derivatives, by forward-mode differentiation of the forward and backward passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from derive.calculus.assumptions import collect_assumptions
from derive.calculus.backprop.graph import LocalFunction, allocate_name, list_definitions
from derive.calculus.differential import expand_differentials
from derive.calculus.formula_context import FormulaContext
from derive.calculus.gradient import unwrap_single
from derive.calculus.hessian import collect_second_order_kink_notes, describe_directions
from derive.calculus.jacobian import extract_jacobian
from derive.derivation import Chain, Phrase, Step
from derive.documents import Derivation
from derive.expr import (
    ONE,
    Differential,
    Expr,
    Gradient,
    Hessian,
    HessianProduct,
    Identity,
    Mul,
    Named,
    Relation,
    Shape,
    Symbol,
    System,
    is_zero,
    make_sum,
    make_zeros,
)
from derive.ops.linalg import make_inner_product
from derive.simplify import normalize_expression, transpose_expression


class Linearization(NamedTuple):
    """The differential of a definition or a gradient in those of its direct inputs."""

    function: LocalFunction
    differential: Expr  # in the placeholders of `function`
    step: Step

    def apply_to_tangents(self, tangents: Mapping[Expr, Expr]) -> Expr:
        replacements = {
            Differential(symbol): tangents.get(target, make_zeros(symbol.shape))
            for symbol, target in self.function.inputs.items()
        }
        return normalize_expression(
            self.differential.replace({**self.function.inputs, **replacements})
        )

    def apply_to_jacobians(
        self, jacobians: Mapping[Expr, Expr], variable: Symbol, names: frozenset[str]
    ) -> Expr:
        """Return the Jacobian in `variable`, given the nonzero `jacobians` of the inputs."""
        if variable.is_scalar:
            return self.apply_to_tangents(jacobians)
        terms = []
        for symbol, target in self.function.inputs.items():
            if target in jacobians:
                matrix = extract_jacobian(self.differential, symbol, names)
                terms.append(Mul(self.function.restore_expression(matrix), jacobians[target]))
        shape = Shape(self.differential.shape.rows, variable.shape.rows)
        return normalize_expression(make_sum(terms, shape))


class ForwardPass:
    """The linearizations of `gradients`, and of each definition and adjoint that they use."""

    def __init__(self, context: FormulaContext, gradients: Sequence[Expr]) -> None:
        self._context, self._gradients = context, gradients
        self._definitions = {
            definition: self._linearize_value(definition, definition)
            for definition in list_definitions(gradients, context.variables)
        }
        self._outputs = [
            self._linearize_value(Named("", gradient), Gradient(context.objective.loss, variable))
            for variable, gradient in zip(context.variables, gradients, strict=True)
        ]

    def derive_hessian_product(self) -> Derivation:
        context = self._context
        loss, variables, directions = context.objective.loss, context.variables, context.directions
        tangents: dict[Expr, Expr] = dict(zip(variables, directions, strict=True))
        used_names = self._collect_used_names()
        for definition, linearization in self._definitions.items():
            name = allocate_name(used_names, "R", definition.name)
            tangents[definition] = Named(name, linearization.apply_to_tangents(tangents))
        products = [output.apply_to_tangents(tangents) for output in self._outputs]
        # The Hessian is symmetric, so one differential checks the products in all variables.
        slope = make_sum(map(make_inner_product, self._gradients, directions))
        paired = make_sum(map(make_inner_product, products, map(Differential, variables)))
        evidence = context.checker.check_equal(Differential(slope), paired)
        steps, conclusions = self._list_steps(), self._list_equations(tangents)
        reason = "put each direction and tangent for its differential"
        for variable, output, product in zip(variables, self._outputs, products, strict=True):
            subject = HessianProduct(loss, variable, *directions)
            steps.append(
                Step("take a direction", output.step.after, product, evidence, subject, reason)
            )
            conclusions.append(Relation("=", subject, product))
        notes = [*describe_directions(context)]
        for definition in list(self._definitions)[:1]:
            notes.append(
                Phrase(
                    *("The tangent ", tangents[definition], " is the derivative of ", definition),
                    " along the directions, and likewise for the other definitions and adjoints.",
                )
            )
        return Derivation(
            "Hessian-vector product",
            context.objective,
            steps,
            unwrap_single(products),
            conclusions,
            collect_assumptions(context.formula, products),
            [*notes, *self._collect_kink_notes()],
        )

    def derive_hessian(self) -> Derivation:
        """Requires scalar variables, or else that every definition is a scalar or a column."""
        context = self._context
        loss, variables = context.objective.loss, context.variables
        used_names, steps = self._collect_used_names(), self._list_steps()
        conclusions: list[Expr] = []
        blocks: dict[tuple[Symbol, Symbol], Expr] = {}
        for position, second in enumerate(variables):
            jacobians = self._propagate_jacobians(second, used_names)
            for first, gradient, output in zip(
                variables[: position + 1], self._gradients, self._outputs, strict=False
            ):
                block = output.apply_to_jacobians(jacobians, second, context.scope.names)
                evidence = context.checker.check_jacobian(Differential(gradient), second, block)
                subject = Hessian(loss, first, second)
                reason = Phrase("the coefficient of ", Differential(second))
                rule = "read off the Hessian"
                steps.append(Step(rule, output.step.after, block, evidence, subject, reason))
                blocks[second, first] = transpose_expression(block)
                blocks[first, second] = block
            column = [blocks[first, second] for first in variables[: position + 1]]
            used = {node for block in column for node in block.walk()}
            conclusions += [x for x in self._list_equations(jacobians) if x.args[0] in used]
            for first, block in zip(variables, column, strict=False):
                conclusions.append(Relation("=", Hessian(loss, first, second), block))
        rows = [tuple(blocks[first, second] for second in variables) for first in variables]
        notes = ["Each D is the Jacobian of the definition or adjoint that its subscript names."]
        if len(variables) > 1:
            notes.append("Each block below the diagonal is the transpose of the one above it.")
        return Derivation(
            "Hessian",
            context.objective,
            steps,
            rows[0][0] if len(rows) == 1 else tuple(rows),
            conclusions,
            collect_assumptions(context.formula, blocks.values()),
            [*notes, *self._collect_kink_notes()],
        )

    def _propagate_jacobians(self, variable: Symbol, used_names: set[str]) -> dict[Expr, Expr]:
        """Return the nonzero Jacobians of the definitions in `variable`."""
        jacobians: dict[Expr, Expr] = {
            variable: ONE if variable.is_scalar else Identity(variable.shape.rows)
        }
        suffix = variable.name if len(self._context.variables) > 1 else ""
        for definition, linearization in self._definitions.items():
            matrix = linearization.apply_to_jacobians(
                jacobians, variable, self._context.scope.names
            )
            if not is_zero(matrix):
                name = allocate_name(used_names, "D", definition.name, suffix)
                jacobians[definition] = Named(name, matrix)
        return jacobians

    def _linearize_value(self, value: Named, subject: Expr) -> Linearization:
        function = LocalFunction(self._context, value)
        start = Differential(function.value.args[0])
        chain = Chain(function.checker, None, start)
        expand_differentials(chain, function.inputs)
        local_steps = [function.restore_step(step) for step in chain.get_steps()]
        step = Step(
            "differentiate",
            function.restore_expression(start),
            function.restore_expression(chain.current),
            function.checker.check_equal(start, chain.current),
            Differential(subject),
            ", ".join(dict.fromkeys(step.rule for step in local_steps)),
            tuple(replace(step, subject=Differential(subject)) for step in local_steps),
        )
        return Linearization(function, chain.current, step)

    def _list_steps(self) -> list[Step]:
        return [each.step for each in (*self._definitions.values(), *self._outputs)]

    def _list_equations(self, derivatives: Mapping[Expr, Expr]) -> list[Expr]:
        named = (derivatives[each] for each in self._definitions if each in derivatives)
        return [Relation("=", each, each.args[0]) for each in named]

    def _collect_used_names(self) -> set[str]:
        return {*self._context.scope.names, *(each.name for each in self._definitions)}

    def _collect_kink_notes(self) -> list[str]:
        return collect_second_order_kink_notes(self._context, [System(*self._gradients)])
