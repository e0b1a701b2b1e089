"""From the log-likelihood to the reduced loss, by steps that preserve the maximiser."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from derive.analysis.facts import is_positive
from derive.calculus.likelihood.log_likelihood import (
    Draws,
    build_display_sum,
    collect_draws,
    extract_variable_terms,
    move_brackets_first,
)
from derive.check import Checker, Evidence
from derive.derivation import Phrase, Step, join_with_and
from derive.expr import (
    ONE,
    TWO,
    DeriveError,
    Div,
    Expr,
    Gradient,
    Mul,
    Named,
    Neg,
    Objective,
    Optimum,
    Power,
    Symbol,
    make_sum,
)
from derive.ops import Operation
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.simplify import (
    Term,
    are_equivalent,
    get_entrywise_powers,
    get_terms,
    normalize_expression,
)


def build_equivalence_pairs(objective: Objective) -> list[tuple[Expr, Expr]]:
    """Return pairs that are equal if the reduction preserves the model's stationary points."""
    assert objective.model
    reduction = Reduction.from_log_likelihood(collect_draws(objective.model), objective.variables)
    return [
        (
            Gradient(objective.formula, variable),
            Mul(reduction.factor, Gradient(reduction.loss, variable)),
        )
        for variable in objective.variables
    ]


@dataclass(frozen=True)
class Reduction:
    """In `variables`, the log-likelihood is `varying` = −factor·loss, plus a constant."""

    variables: tuple[Symbol, ...]
    varying: Expr
    factor: Expr
    loss: Expr

    @classmethod
    def from_log_likelihood(
        cls, statements: Sequence[Draws], variables: tuple[Symbol, ...]
    ) -> "Reduction":
        parts = [extract_variable_terms(draws, variables) for draws in statements]
        varying = normalize_expression(make_sum(parts))
        if not varying.depends_on(variables):
            raise DeriveError(f"The likelihood does not depend on {join_with_and(variables)}.")
        leading = next(get_terms(part) for part in parts if get_terms(part))
        common = tuple(
            power
            for power in leading[0].scalars
            if all(power in term.scalars for term in leading)
            and is_positive(scale := Term(scalars=(power,)).expr)
            and not scale.depends_on(variables)
        )
        factor = Term(Fraction(1), common).expr
        losses = (
            make_sum(Neg(Div(term.expr, factor)) for term in get_terms(part)) for part in parts
        )
        return cls(variables, move_brackets_first(varying), factor, build_display_sum(*losses))

    @property
    def argmin(self) -> Optimum:
        return Optimum("argmin", self.loss, *self.variables)

    def make_argmax(self, expr: Expr) -> Optimum:
        return Optimum("argmax", expr, *self.variables)

    def build_steps(self, checker: Checker, likelihood: Named) -> list[Step]:
        combined, subject, steps = likelihood.body, self.make_argmax(likelihood), []
        before = self.make_argmax(combined)
        if not are_equivalent(combined, self.varying):
            evidence = self._check_equal_gradients(checker, combined, self.varying)
            after, names = self.make_argmax(self.varying), join_with_and(self.variables)
            reason = Phrase("terms that do not depend on ", names, " do not change the maximiser")
            steps.append(Step("drop constants", before, after, evidence, subject, reason))
            before = after
        evidence = self._check_equal_gradients(
            checker, self.varying, Neg(Mul(self.factor, self.loss))
        )
        reason = Phrase("negate, which turns a maximum into a minimum")
        if self.factor is not ONE:
            reason = Phrase("negate, and drop the positive factor ", self.factor)
        return [*steps, Step("negate", before, self.argmin, evidence, subject, reason)]

    def _check_equal_gradients(self, checker: Checker, before: Expr, after: Expr) -> Evidence:
        """Two functions with the same gradient differ by a constant."""
        checks = (
            checker.check_equal(Gradient(before, v), Gradient(after, v)) for v in self.variables
        )
        return max(checks, key=lambda evidence: evidence.error)

    def get_term_names(self) -> Iterator[str]:
        """Yield a phrase with the conventional name of each term of the loss that has one."""
        for term in get_terms(self.loss):
            match [power for power in term.scalars if power[0].depends_on(self.variables)]:
                case [(base, exponent)] if term.coefficient > 0:
                    part = base if exponent is ONE else Power(base, exponent)
                    if name := self._get_term_name(part):
                        yield Phrase(part, " is ", name)

    def _get_term_name(self, part: Expr) -> str:
        is_penalty = part.symbols <= set(self.variables)
        if get_squared_norm_operand(part) is not None:
            if is_penalty:
                return "a ridge penalty"
            return "the least-squares loss, a multiple of the mean squared error"
        match part:
            case Operation() if part.is_norm and part.has_entrywise_kinks:
                return "a lasso penalty" if is_penalty else "the absolute loss"
            case Sum(array) if not is_penalty:
                powers = [p for p in get_entrywise_powers(array) if p[0].depends_on(self.variables)]
                if [exponent for _, exponent in powers] == [TWO]:
                    return "a weighted least-squares loss"
        return ""
