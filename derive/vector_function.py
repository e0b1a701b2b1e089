"""`VectorFunction`: a vector- or matrix-valued formula, and its first derivatives."""

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from derive.calculus.vector_derivatives import VectorContext
from derive.check import Evidence
from derive.documents import Derivation
from derive.expr import DeriveError, Gradient, Model, Objective
from derive.expr.concurrency import DERIVATION_LOCK
from derive.parsing import parse_problem
from derive.problem_base import ProblemBase, Section, guard_derivation

if TYPE_CHECKING:
    from derive.grading import Verdict


class VectorFunction(ProblemBase):
    """A formula of any shape to differentiate. The arguments are those of `Problem`."""

    context: VectorContext

    def __init__(self, formula: Any, wrt: Any = "", given: str = ""):
        with DERIVATION_LOCK:
            self._initialize_state(parse_problem(formula, wrt, given, "differentiate"), "function")

    def _initialize_state(self, parsed: Objective | Model, name: str) -> None:
        if isinstance(parsed, Model) or parsed.sense != "differentiate":
            raise DeriveError(
                "A VectorFunction needs the goal `differentiate over NAMES: FORMULA`. "
                "For a loss or a model, use derive.Problem."
            )
        self.name, self.objective, self.context = name, parsed, VectorContext(parsed)
        self._check_equivalents()

    def _check_goal(self) -> None:
        """The goal is checked on construction."""

    def _derive_first_order(self) -> None:
        _ = self.context.jvp

    @guard_derivation
    def derive_jacobian(self) -> Derivation:
        """The Jacobian in each variable. With more than two axes, the JVP and the VJP."""
        return self._disambiguate_result(self.context.jacobian)

    @guard_derivation
    def derive_jvp(self) -> Derivation:
        """The Jacobian times a direction; it has the shape of the value."""
        return self._disambiguate_result(self.context.jvp)

    @guard_derivation
    def derive_vjp(self) -> Derivation:
        """A cotangent times the Jacobian; it has the shape of its variable."""
        return self._disambiguate_result(self.context.vjp)

    @property
    def sections(self) -> dict[str, Section]:
        """The derivations that a document can contain, by name, in reading order."""
        # Without a matrix, the first section consists of the other two.
        has_matrices = all(map(self.context.has_jacobian_matrix, self.objective.variables))
        return {
            "jacobian": Section("Jacobian", self.derive_jacobian),
            "jvp": Section("Jacobian-vector product", self.derive_jvp, has_matrices),
            "vjp": Section("Vector-Jacobian product", self.derive_vjp, has_matrices),
        }

    @guard_derivation
    def code(self, target: str = "numpy", minimal: bool = False) -> str:
        """The source of a standalone module, with the options of `Problem.code`."""
        from derive.codegen import generate_vector_module

        self._reject_abstract_functions()
        return generate_vector_module(self.context, target, minimal)

    def grade(self, formula: Any) -> "Verdict":
        """Grade a Jacobian, or a product that contains the direction or the cotangent."""
        from derive.grading.jacobians import grade_jacobian

        with DERIVATION_LOCK:
            return grade_jacobian(self.context, formula)

    def properties(self, module: ModuleType | None = None) -> dict[str, Callable[[], None]]:
        """Named property tests of `module`; by default, of a newly generated module."""
        from derive.verify import build_vector_properties

        return build_vector_properties(self.objective, module or self.compile())

    @guard_derivation
    def exact_checks(self) -> list[tuple[str, Evidence | None]]:
        """The VJP against SymPy on small explicit matrices; None if inconclusive."""
        context = self.context
        paired = context.pair_with_cotangent(self.objective.formula)
        return [
            (f"VJP in {variable}", context.checker.check_exactly(Gradient(paired, variable), vjp))
            for variable, vjp in zip(context.variables, context.vjps, strict=True)
        ]


def dispatch_on_goal(problem: ProblemBase) -> ProblemBase:
    """Return `problem`, as a `VectorFunction` if its goal is `differentiate over`."""
    if problem.objective.sense != "differentiate":
        return problem
    function = VectorFunction.__new__(VectorFunction)
    with DERIVATION_LOCK:
        function._initialize_state(problem.objective, problem.name)
    return function
