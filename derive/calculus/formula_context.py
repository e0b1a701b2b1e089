"""The preprocessed formula and the checker of one objective, computed lazily and cached."""

from dataclasses import replace
from functools import cached_property

from derive.calculus.simplify import collect_preserved_parts, recognise_functions
from derive.calculus.vectorize import record_vectorization
from derive.check import Checker
from derive.derivation import Chain
from derive.expr import Expr, Named, Objective, Scope, Symbol, make_fresh_name, make_symbol


class FormulaContext:
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.variables = objective.variables

    @cached_property
    def checker(self) -> Checker:
        return Checker.from_objective(self.objective)

    @cached_property
    def _restated(self) -> tuple[Chain, Expr]:
        chain = Chain(self.checker, self.objective.loss, self.objective.formula)
        record_vectorization(chain)
        return chain, recognise_functions(chain)

    @property
    def restatement(self) -> Chain:
        """The steps that lead to `formula`."""
        return self._restated[0]

    @property
    def formula(self) -> Expr:
        """The formula in normal form and matrix form, with expanded functions recognised."""
        return self._restated[1]

    @cached_property
    def preserved_parts(self) -> list[Named]:
        """The subexpressions of `formula` that results do not expand."""
        return collect_preserved_parts(self.formula)

    @cached_property
    def directions(self) -> tuple[Symbol, ...]:
        """One symbol per variable, with a name from which the parser infers its shape."""
        used_names, directions = {*self.objective.scope.names, self.objective.loss.name}, []
        for variable in self.variables:
            preferred_names = "VDEZ" if variable.shape.is_matrix else "vuzh"
            prefixed_names = (
                [f"{'D' if variable.shape.is_matrix else 'd'}_{variable.name}"]
                if len(self.variables) > 1
                else []
            )
            name = make_fresh_name(used_names, *prefixed_names, *preferred_names)
            used_names.add(name)
            facts = ["symmetric"] if variable.is_symmetric else []
            directions.append(make_symbol(name, *variable.axes, facts=facts))
        return tuple(directions)

    @cached_property
    def scope(self) -> Scope:
        """The objective's names, and the directions."""
        scope = self.objective.scope
        return replace(scope, symbols=scope.symbols + self.directions)
