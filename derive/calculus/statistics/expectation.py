"""The expectation of a polynomial of degree at most 2 in data, from its distribution's moments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from derive.analysis.linearity import is_affine
from derive.calculus.simplify import simplify_result
from derive.calculus.statistics.rational import cancel_fractions, substitute_entrywise
from derive.check import Checker
from derive.check.expectations import check_expectation
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.distributions import get_arguments, get_distribution
from derive.expr import (
    ONE,
    TWO,
    Add,
    DeriveError,
    Distributed,
    Div,
    Expr,
    Hadamard,
    Identity,
    Model,
    Mul,
    Named,
    Neg,
    Objective,
    Ones,
    Power,
    Relation,
    Symbol,
    Transpose,
    make_entrywise_product,
    make_ones,
    make_product,
    make_size,
    make_symbol,
    make_zeros,
)
from derive.expr.nodes import CallSite
from derive.interop import from_sympy
from derive.ops.linalg import Diag, Trace
from derive.ops.reductions import Sum, get_squared_norm_operand
from derive.simplify import expand_products, get_entrywise_powers, normalize_expression


def get_model(objective: Objective, quantity: str) -> Model:
    if objective.model is None:
        raise DeriveError(
            f"This problem is a formula and not a model, so it has no {quantity}. "
            "State a model instead, such as `y ~ Normal(X*theta, sigma^2)`."
        )
    return objective.model


def get_data_laws(model: Model) -> list[Distributed]:
    """The statements of `model` that are not priors."""
    return [law for law in model.distributions if not law.subject.depends_on(model.variables)]


def make_call(function: str, value: Expr, *arguments: Expr) -> Named:
    """Return `value`, displayed as `function(arguments)`."""
    return Named(function, value, CallSite(function, arguments))


class RandomData:
    """The subject of `law`, written as its mean plus noise of mean zero."""

    def __init__(self, law: Distributed) -> None:
        if not isinstance(law.subject, Symbol) or any(
            each.depends_on([law.subject]) for each in law.parameters
        ):
            raise DeriveError(
                f"An expectation over {law} needs a name on the left of `~` that does not occur "
                "on the right."
            )
        self.law, self.subject, self.distribution = law, law.subject, get_distribution(law)
        if self.distribution.encode_statement(law) is not law:
            raise DeriveError(f"Expectations over the class labels in {law} are not supported.")
        self.moments = self.distribution.build_moments(*self.distribution.placeholders)
        self.noise = make_symbol(f"{self.subject.name} noise", *self.subject.axes)

    def _convert_moment(self, moment: Any) -> Expr:
        arguments = get_arguments(self.law)
        names = {each.placeholder: make_symbol(each.name) for each in arguments}
        values: dict[Expr, Expr] = {names[p.placeholder]: value for p, value in arguments.items()}
        return substitute_entrywise(from_sympy(moment, names=names), values)

    @cached_property
    def mean(self) -> Expr:
        mean, shape = self._convert_moment(self.moments.mean), self.subject.shape
        if mean.shape != shape:
            mean = (
                Mul(mean, make_ones(shape))
                if mean.is_scalar
                else Mul(Ones(shape.rows), Transpose(mean))
            )
        return normalize_expression(mean)

    @cached_property
    def variance(self) -> Expr:
        """Of one draw: a scalar, an array of the subject's shape, or a covariance matrix."""
        return normalize_expression(self._convert_moment(self.moments.variance))

    @cached_property
    def covariance(self) -> Expr:
        """Of a subject that is a scalar or a vector."""
        if self.distribution.is_multivariate or self.subject.is_scalar:
            return self.variance
        if self.variance.is_scalar:
            return Mul(self.variance, Identity(self.subject.shape.rows))
        return Diag(self.variance)

    @property
    def assumptions(self) -> list[str]:
        condition = self.moments.condition
        if not condition.free_symbols:
            return []
        sides = map(self._convert_moment, condition.args)
        relation = Relation(condition.rel_op, *sides)
        return [Phrase(relation, ", so that the variance of ", self.subject, " is finite")]

    def describe_moments(self, has_variance: bool) -> Phrase:
        facts = [Relation("=", make_call("E", self.mean, self.subject), self.mean)]
        if has_variance and self.subject.shape.columns == 1:
            covariance = normalize_expression(self.covariance)
            facts.append(Relation("=", make_call("Cov", covariance, self.subject), covariance))
        return join_with_and(facts)

    def compute_expectation(self, expr: Expr) -> Expr:
        if is_affine(expr, [self.subject]):
            return normalize_expression(expr.replace({self.subject: self.mean}))
        centred = normalize_expression(expr.replace({self.subject: Add(self.mean, self.noise)}))
        return normalize_expression(self._average_noise(expand_products(centred, [self.noise])))

    def _average_noise(self, expr: Expr) -> Expr:
        noise = self.noise
        if is_affine(expr, [noise]):
            return expr.replace({noise: make_zeros(noise.shape)})
        if (operand := get_squared_norm_operand(expr)) is not None:
            return self._average_noise(expand_products(Sum(Power(operand, TWO)), [noise]))
        random = [index for index, arg in enumerate(expr.args) if arg.depends_on([noise])]
        if (
            expr.is_linear
            or isinstance(expr, Add | Neg | Named)
            or (isinstance(expr, Mul | Hadamard) and len(random) == 1)
            or (isinstance(expr, Div) and random == [0])
        ):
            return expr.with_args(*map(self._average_noise, expr.args))
        if expr is Power(noise, TWO) and not self.distribution.is_multivariate:
            is_shared = self.variance.shape != noise.shape
            return Mul(self.variance, make_ones(noise.shape)) if is_shared else self.variance
        if isinstance(expr, Mul) and len(random) == 2 and noise.shape.is_column:
            first, last = random
            before, between = expr.args[:first], expr.args[first + 1 : last]
            left, right = expr.args[first], expr.args[last]
            if isinstance(left, Transpose) and left.arg.shape.is_column:
                weights = self._get_weights(left.arg), self._get_weights(right)
                moment: Expr = Trace(
                    Mul(Diag(weights[0]), *between, Diag(weights[1]), self.covariance)
                )
                if not between and not self.distribution.is_multivariate:
                    moment = Sum(Hadamard(*weights, self.variance))
                return make_product([*before, moment, *expr.args[last + 1 :]])
        if isinstance(expr, Mul) and len(random) == 2 and self.distribution.is_multivariate:
            first, last = random
            if noise.shape.is_matrix and expr.args[first : last + 1] == (Transpose(noise), noise):
                scatter = make_size(noise.shape.rows), self.variance
                return Mul(*expr.args[:first], *scatter, *expr.args[last + 1 :])
        raise self._make_degree_error(expr)

    def _get_weights(self, vector: Expr) -> Expr:
        """The vector w of which `vector` is the entrywise product with the noise."""
        powers = list(get_entrywise_powers(vector))
        if (self.noise, ONE) in powers:
            powers.remove((self.noise, ONE))
            weights = make_entrywise_product(Power(*each) for each in powers)
            if not weights.depends_on([self.noise]):
                return weights if powers else Ones(vector.shape.rows)
        raise self._make_degree_error(vector)

    def _make_degree_error(self, expr: Expr) -> DeriveError:
        term = expr.replace({self.noise: Add(self.subject, Neg(self.mean))})
        return DeriveError(
            f"The expectation of {normalize_expression(term)} was not derived from the mean and "
            f"the variance of {self.law}."
        )


def build_expectation_steps(
    checker: Checker, laws: Sequence[Distributed], subject: Expr, integrand: Expr
) -> list[Step]:
    """Average `integrand` over each of `laws`, conditionally on those that it depends on."""
    steps: list[Step] = []
    remaining, current = list(laws), integrand
    while remaining:
        law = next((each for each in remaining if is_independent(each, remaining)), None)
        if law is None:
            raise DeriveError(f"The statements {join_with_and(remaining)} depend on each other.")
        remaining.remove(law)
        if not current.depends_on(law.subject.symbols):
            continue
        data = RandomData(law)
        after = data.compute_expectation(current)
        evidence = check_expectation(checker, [law], current, after)
        reason = data.describe_moments(not is_affine(current, [data.subject]))
        steps.append(Step("expectation", current, after, evidence, subject, reason))
        current = after
    if not steps:
        evidence = checker.check_equal(integrand, integrand)
        reason_text = "it does not contain the random data"
        return [Step("expectation", integrand, integrand, evidence, subject, reason_text)]
    chain = Chain(checker, subject, current)
    chain.add_step(
        "collect and factor", simplify_result(cancel_fractions(simplify_result(current, [])), [])
    )
    return steps + chain.get_steps()


def is_independent(law: Distributed, laws: Sequence[Distributed]) -> bool:
    """Whether the subject of `law` occurs in no other statement of `laws`."""
    return not any(other.depends_on(law.subject.symbols) for other in laws if other is not law)
