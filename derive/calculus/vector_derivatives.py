"""The Jacobian, the JVP and the VJP of a formula of any shape, from one differential."""

from dataclasses import replace
from functools import cached_property

from derive.calculus.assumptions import collect_assumptions, collect_kink_notes
from derive.calculus.differential import expand_differentials
from derive.calculus.formula_context import FormulaContext
from derive.calculus.gradient import build_result_steps, extract_gradient, unwrap_single
from derive.calculus.isolate import extract_coefficients
from derive.calculus.jacobian import describe_coefficient, extract_jacobian
from derive.calculus.result_abbreviations import abbreviate_result
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    Differential,
    Dimension,
    Expr,
    Gradient,
    Jacobian,
    JacobianProduct,
    Named,
    Relation,
    Scope,
    Symbol,
    Transpose,
    make_fresh_name,
    make_symbol,
    make_zeros,
)
from derive.ops.linalg import make_inner_product
from derive.simplify import normalize_expression

_AT_KINKS = "the derivatives hold away from there"


class VectorContext(FormulaContext):
    """The first derivatives of one formula, computed lazily and cached."""

    @property
    def value_axes(self) -> tuple[Dimension, ...]:
        """The shape of the value as an array; a row has one axis, as a column has."""
        return tuple(size for size in self.objective.formula.shape if size != 1)

    @cached_property
    def cotangent(self) -> Symbol:
        used_names = {*self.objective.scope.names, self.objective.loss.name}
        used_names.update(direction.name for direction in self.directions)
        preferred_names = "UGCB" if len(self.value_axes) == 2 else "uwgc"
        return make_symbol(make_fresh_name(used_names, *preferred_names), *self.value_axes)

    @cached_property
    def scope(self) -> Scope:
        scope = self.objective.scope
        return replace(scope, symbols=(*scope.symbols, *self.directions, self.cotangent))

    def pair_with_cotangent(self, value: Expr) -> Expr:
        """Return the inner product of the cotangent with `value`, which has the formula's shape."""
        return make_inner_product(self.cotangent, self._to_column(value))

    def has_jacobian_matrix(self, variable: Symbol) -> bool:
        """Return whether the Jacobian in `variable` has at most two axes."""
        variable_ndim = 2 if variable.shape.columns != 1 else int(not variable.is_scalar)
        return len(self.value_axes) + variable_ndim <= 2

    @cached_property
    def jacobian(self) -> Derivation:
        """The matrix in each variable, or the two products if one has more than two axes."""
        if not all(map(self.has_jacobian_matrix, self.variables)):
            return self._combine_products()
        steps = [step for each in self.variables for step in self._jacobian_steps[each]]
        subjects = [Jacobian(self.objective.loss, each) for each in self.variables]
        results = [self._jacobian_steps[each][-1].after for each in self.variables]
        notes = []
        if len(self.value_axes) == 1 and not all(each.is_scalar for each in self.variables):
            notes = [Phrase("Each row has the derivatives of one entry of ", self._value, ".")]
        return self._build_derivation("Jacobian", steps, subjects, results, notes)

    @property
    def jacobians(self) -> tuple[Expr | None, ...]:
        """For each variable, its matrix; None where the Jacobian has more than two axes."""
        steps = self._jacobian_steps
        return tuple(steps[each][-1].after if each in steps else None for each in self.variables)

    @cached_property
    def jvp(self) -> Derivation:
        differentials: list[Expr] = [Differential(variable) for variable in self.variables]
        substitutions = dict(zip(differentials, self.directions, strict=True))
        subject = JacobianProduct(self._value, *self.directions)
        steps = build_result_steps(
            self,
            "take a direction",
            self._differential.current,
            normalize_expression(self._differential.current.replace(substitutions)),
            subject,
            Phrase("put ", join_with_and(self.directions), " for ", join_with_and(differentials)),
            lambda after: self.checker.check_equal(subject, after),
        )
        notes = [
            Phrase(direction, " is any direction of the shape", symmetry, " of ", variable, ".")
            for variable, direction in zip(self.variables, self.directions, strict=True)
            for symmetry in [" and symmetry" * variable.is_symmetric]
        ]
        return self._build_derivation(
            "Jacobian-vector product", steps, [subject], [steps[-1].after], notes
        )

    @cached_property
    def vjp(self) -> Derivation:
        """The gradient of the inner product of the formula with a constant cotangent."""
        paired = self.pair_with_cotangent(self._value)
        chain = Chain(self.checker, Differential(paired), Differential(paired))
        expanded = self.pair_with_cotangent(self._differential.current)
        chain.add_step("linearity", expanded, Phrase(self.cotangent, " is constant"))
        weights = extract_coefficients(normalize_expression(expanded), chain)
        steps, results = chain.get_steps(), []
        for variable in self.variables:
            steps += extract_gradient(self, paired, chain.current, variable, weights)
            results.append(steps[-1].after)
        subjects = [Gradient(paired, variable) for variable in self.variables]
        note = Phrase(
            self.cotangent, " is any cotangent of the shape of ", self._to_column(self._value), "."
        )
        return self._build_derivation("Vector-Jacobian product", steps, subjects, results, [note])

    @property
    def vjps(self) -> tuple[Expr, ...]:
        result = self.vjp.result
        return result if isinstance(result, tuple) else (result,)

    @property
    def _value(self) -> Expr:
        return self.objective.loss

    def _to_column(self, expr: Expr) -> Expr:
        return Transpose(expr) if expr.shape.rows == 1 and not expr.is_scalar else expr

    @cached_property
    def _differential(self) -> Chain:
        chain = Chain(
            self.checker, Differential(self._value), Differential(self.restatement.current)
        )
        chain.add_substep("simplify", Differential(self.formula))
        expand_differentials(chain, self.variables)
        return chain

    @cached_property
    def _jacobian_steps(self) -> dict[Symbol, list[Step]]:
        return {
            variable: self._extract_jacobian(variable)
            for variable in filter(self.has_jacobian_matrix, self.variables)
        }

    def _extract_jacobian(self, variable: Symbol) -> list[Step]:
        differential, subject = self._differential.current, Jacobian(self._value, variable)
        if variable.shape.columns != 1:  # the formula is a scalar
            weights = extract_coefficients(differential)
            steps = extract_gradient(self, self._value, differential, variable, weights)
            return [replace(step, subject=subject) for step in steps]
        matrix = make_zeros(subject.shape)
        if differential.has_differential:
            matrix = extract_jacobian(self._to_column(differential), variable, self.scope.names)
        return build_result_steps(
            self,
            "read off the Jacobian",
            differential,
            matrix,
            subject,
            describe_coefficient(differential, variable, matrix),
            lambda after: self.checker.check_jacobian(
                self._to_column(differential), variable, after
            ),
        )

    def _combine_products(self) -> Derivation:
        jvp, vjp = self.jvp, self.vjp
        note = "The Jacobian has more than two axes, so it is stated by its products."
        return replace(
            jvp,
            title="Jacobian",
            steps=jvp.steps + vjp.steps[len(self._get_shared_steps()) :],
            conclusions=sorted(
                dict.fromkeys(jvp.conclusions + vjp.conclusions),
                key=lambda each: isinstance(each.args[0], Named),
            ),
            assumptions=list(dict.fromkeys(jvp.assumptions + vjp.assumptions)),
            notes=list(dict.fromkeys([note, *jvp.notes, *vjp.notes])),
        )

    def _get_shared_steps(self) -> list[Step]:
        return self.restatement.get_steps() + self._differential.get_steps()

    def _build_derivation(
        self,
        title: str,
        steps: list[Step],
        subjects: "list[Jacobian] | list[JacobianProduct] | list[Gradient]",
        results: list[Expr],
        notes: list[Phrase],
    ) -> Derivation:
        constant_notes = [
            Phrase(self._value, " does not depend on ", each, ", so its derivative in it is 0.")
            for each in self.variables
            if not self.formula.depends_on([each])
        ]
        conclusions: list[Expr] = []
        definitions: dict[Named, None] = {}
        used_names = {*self.scope.names, self.objective.loss.name}
        for subject, result in zip(subjects, results, strict=True):
            if abbreviation := abbreviate_result(result, self.formula, used_names):
                result, named = abbreviation
                end = max(index for index, step in enumerate(steps) if step.subject is subject)
                chain = Chain(self.checker, subject, steps[end].after)
                chain.add_step("abbreviate", result, Phrase(Relation("=", named, named.body)))
                steps = [*steps[: end + 1], *chain.get_steps(), *steps[end + 1 :]]
                definitions[named] = None
            conclusions.append(Relation("=", subject, result))
        return Derivation(
            title,
            self.objective,
            self._get_shared_steps() + steps,
            unwrap_single(results),
            conclusions + [Relation("=", named, named.body) for named in definitions],
            collect_assumptions(self.formula, results),
            [*constant_notes, *notes, *collect_kink_notes(self.formula, self.variables, _AT_KINKS)],
        )
