"""`Problem`: one loss, and everything that can be derived from it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

from derive.calculus.context import Context
from derive.check import Evidence
from derive.documents import Derivation
from derive.expr import (
    DeriveError,
    Formulas,
    Gradient,
    Model,
    NoClosedForm,
    Objective,
    Partial,
    Rows,
)
from derive.expr.abstract_functions import list_abstract_functions
from derive.expr.concurrency import DERIVATION_LOCK
from derive.parsing import parse_problem
from derive.problem_base import ProblemBase, Section, guard_derivation
from derive.tensor.distances import restore_differences
from derive.tensor.index_notation import nest_binders

if TYPE_CHECKING:
    from derive.grading import Verdict


class Problem(ProblemBase):
    """A loss to minimise or maximise, or a model to estimate.

    `formula` is written in the notation or in LaTeX, or is a SymPy expression. `wrt` names the
    variables, and `given` declares names, as in "X: m x n; y: m".
    """

    context: Context

    def __init__(self, formula: Any, wrt: Any = "", given: str = "", *, sense: str | None = None):
        with DERIVATION_LOCK:
            self._initialize_state(parse_problem(formula, wrt, given, sense), "loss")

    def _initialize_state(self, parsed: Objective | Model, name: str) -> None:
        if isinstance(parsed, Model):
            from derive.calculus.likelihood import build_likelihood_objective

            parsed = build_likelihood_objective(parsed)
        self.name, self.objective, self.context = name, parsed, Context(parsed)
        self._check_equivalents()

    def _derive_first_order(self) -> None:
        _ = self.context.gradient

    def _check_goal(self) -> None:
        if self.objective.sense == "differentiate":
            raise DeriveError(
                "A Problem is a loss. For the goal `differentiate over`, use derive.VectorFunction."
            )

    def _reject_constraints(self) -> None:
        """Raise DeriveError, for a result that would be wrong if it ignored the constraints."""
        self._check_goal()
        if self.objective.constraints:
            raise DeriveError(
                "This is not yet supported for a problem with constraints. The gradient, the "
                "Hessian and the Hessian-vector product of its formula are."
            )

    @guard_derivation
    def gradient(self) -> Derivation:
        """The gradient in matrix form; it has the shape of its variable."""
        return self._disambiguate_result(self.context.gradient)

    @guard_derivation
    def partial(self) -> Derivation:
        """The derivative in one entry of the variable, and the updates of gradient descent."""
        from derive.calculus.partial import derive_partial

        self._reject_constraints()
        if self.context.is_deep:
            raise DeriveError(
                "The definitions are nested too deeply to write out one entry's derivative. "
                "The gradient gives every entry, by backpropagation."
            )
        return self._disambiguate_result(derive_partial(self.context))

    @guard_derivation
    def hessian(self) -> Derivation:
        """The matrix of second derivatives; for a matrix variable, the same as `hvp`."""
        return self._disambiguate_result(self.context.hessian)

    @guard_derivation
    def hvp(self) -> Derivation:
        """The Hessian's product with a direction."""
        return self._disambiguate_result(self.context.hessian_product)

    @guard_derivation
    def derive_backpropagation(self) -> Derivation:
        """The gradient by a backward pass, with a named adjoint for each definition."""
        return self._disambiguate_result(self.context.backpropagation)

    @guard_derivation
    def derive_newton_update(self) -> Derivation:
        """Newton's update, also as reweighted least squares where the Hessian contains XᵀWX."""
        from derive.calculus.newton import derive_newton_update

        self._reject_constraints()
        return self._disambiguate_result(derive_newton_update(self.context))

    @guard_derivation
    def solve(self) -> Derivation:
        """The optimum, under any constraints. Raises `NoClosedForm` where no formula states it."""
        from derive.calculus.constrained.solution import derive_optimum

        return self._disambiguate_result(derive_optimum(self.context))

    @guard_derivation
    def derive_kkt_conditions(self) -> Derivation:
        """The Lagrangian, and the first-order conditions of an optimum under the constraints."""
        from derive.calculus.constrained.kkt import derive_kkt_conditions

        return self._disambiguate_result(derive_kkt_conditions(self.objective))

    @guard_derivation
    def derive_dual(self) -> Derivation:
        """The Lagrange dual; its result is a `Problem` in the multipliers."""
        from derive.calculus.constrained.dual import derive_dual

        derivation = derive_dual(self.objective)
        return replace(derivation, result=Problem.from_text(derivation.result, f"{self.name}-dual"))

    @guard_derivation
    def convexity(self) -> Derivation:
        """Whether the loss is convex, from the structure of its Hessian."""
        from derive.calculus.constrained.convexity import derive_constrained_convexity
        from derive.calculus.convexity import derive_convexity

        if names := list_abstract_functions(self.objective.formula):
            raise DeriveError(
                f"Convexity depends on the function {names[0]}, which is not defined."
            )
        if self.objective.constraints:
            return derive_constrained_convexity(self.context)
        return derive_convexity(self.context)

    @guard_derivation
    def derive_fisher_information(self) -> Derivation:
        """The expected Hessian of a model's negative log-likelihood."""
        from derive.calculus.statistics.fisher import derive_fisher_information

        self._reject_constraints()
        return self._disambiguate_result(derive_fisher_information(self.context))

    @guard_derivation
    def derive_estimator_moments(self) -> Derivation:
        """The mean, bias and covariance of a model's estimator, if it is affine in the data."""
        from derive.calculus.statistics.estimator import derive_estimator_moments

        self._reject_constraints()
        return self._disambiguate_result(derive_estimator_moments(self.context))

    @guard_derivation
    def derive_posterior(self) -> Derivation:
        """A model's posterior if it is conjugate, and otherwise its Laplace approximation."""
        from derive.calculus.statistics.posterior import derive_posterior

        self._reject_constraints()
        return self._disambiguate_result(derive_posterior(self.context))

    @guard_derivation
    def likelihood(self) -> Derivation:
        """From a model's density to the loss that its estimate minimises."""
        from derive.calculus.likelihood import derive_likelihood

        return self._disambiguate_result(derive_likelihood(self.context))

    @property
    def sections(self) -> dict[str, Section]:
        """The derivations that a document can contain, by name, in reading order."""
        inference = {
            "fisher": Section("Fisher information", self.derive_fisher_information, False),
            "moments": Section("Moments of the estimator", self.derive_estimator_moments, False),
            "posterior": Section("Posterior", self.derive_posterior, False),
        }
        constraint_signs = {each.sign for each in self.objective.constraints}
        likelihood = {"likelihood": Section("Likelihood", self.likelihood)}
        return {
            **(likelihood if self.objective.model else {}),
            "partial": Section("Partial derivative", self.partial, not constraint_signs),
            "gradient": Section("Gradient", self.gradient),
            "backpropagation": Section(
                "Backpropagation", self.derive_backpropagation, is_default=False
            ),
            "hessian": Section("Hessian", self.hessian),
            "newton": Section("Newton's update", self.derive_newton_update, is_default=False),
            "convexity": Section("Convexity", self.convexity),
            "kkt": Section("KKT conditions", self.derive_kkt_conditions, bool(constraint_signs)),
            "dual": Section("Dual problem", self.derive_dual, "<=" in constraint_signs),
            "solve": Section("Closed form", self.solve),
            **(inference if self.objective.model else {}),
        }

    @property
    @guard_derivation
    def formulas(self) -> Formulas:
        self._reject_abstract_functions()
        return self._formulas  # cached_property has a lock in Python 3.11, to be acquired second

    @cached_property
    def _formulas(self) -> Formulas:
        from derive.calculus.constrained.solution import find_optimum_for_codegen

        context = self.context
        try:
            solution, assumptions = find_optimum_for_codegen(context)
        except NoClosedForm:
            solution, assumptions = None, ()
        blocks = context.hessian_blocks
        return Formulas(
            self.objective,
            restore_differences(context.formula),
            tuple(map(restore_differences, context.gradients)),
            context.directions,
            tuple(map(restore_differences, context.hessian_products)),
            blocks and tuple(tuple(map(restore_differences, row)) for row in blocks),
            solution,
            assumptions,
        )

    @guard_derivation
    def code(self, target: str = "numpy", minimal: bool = False) -> str:
        """The source of a standalone module, for "numpy", "numba" or "array-api".

        A `minimal` module has the stable formulas alone, without argument checks or blocking.
        """
        from derive.codegen import generate

        return generate(self.formulas, target, minimal)

    def grade(self, formula: Any) -> "Verdict":
        """Grade a gradient, or a labelled answer or derivation, and name the likely mistake."""
        from derive.grading import grade_answer

        self._reject_constraints()
        with DERIVATION_LOCK:
            return grade_answer(self.context, formula)

    def check_solver(self, solver: Callable[..., Any], **options: Any) -> None:
        """Test a solver, which takes the data by name, against the optimality conditions."""
        __tracebackhide__ = True
        from derive.verify import check_solver

        check_solver(self.objective, self.compile(), solver, **options)

    def properties(self, module: ModuleType | None = None) -> dict[str, Callable[[], None]]:
        """Named property tests of `module`; by default, of a newly generated module."""
        from derive.verify import build_module_properties

        self._check_goal()
        return build_module_properties(self.objective, module or self.compile())

    @guard_derivation
    def exact_checks(self) -> list[tuple[str, Evidence | None]]:
        """The final results against SymPy on small explicit matrices; None if inconclusive."""
        from derive.calculus.stationary import build_exact_solution_checks

        context, claims = self.context, []
        if context.is_deep:  # SymPy would expand the definitions into a tree
            return [(f"gradient in {variable}", None) for variable in context.variables]
        if self.objective.model:
            from derive.calculus.likelihood import build_equivalence_pairs

            for variable, pair in zip(
                context.variables, build_equivalence_pairs(self.objective), strict=True
            ):
                claims.append((f"likelihood's loss in {variable}", *pair))
        constraints = self.objective.constraints
        for conclusion in () if constraints else self.partial().conclusions:
            partial, value = conclusion.args
            assert isinstance(partial, Partial)
            full_gradient = Gradient(self.objective.formula, partial.variable)
            stacked = nest_binders(Rows, partial.indices, value)
            claims.append((f"partial derivative in {partial.variable}", full_gradient, stacked))
        for variable, gradient in zip(context.variables, context.gradients, strict=True):
            claims.append(
                (f"gradient in {variable}", Gradient(self.objective.formula, variable), gradient)
            )
        checks = [
            (name, context.checker.check_exactly(before, after)) for name, before, after in claims
        ]
        # A constrained optimum need not have a zero gradient.
        return checks if constraints else checks + build_exact_solution_checks(context)
