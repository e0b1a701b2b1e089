"""A model's log-likelihood, per draw and in matrix form."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from derive.analysis.facts import is_positive
from derive.calculus.likelihood.densities import Density, get_density
from derive.calculus.likelihood.implied_facts import add_implied_facts
from derive.calculus.vectorize import convert_to_matrix_form
from derive.check import Checker
from derive.check.densities import build_joint_log_density, check_density
from derive.distributions import get_arguments, get_distribution
from derive.expr import (
    ONE,
    ZERO,
    Add,
    Apply,
    CheckError,
    DeriveError,
    Distributed,
    Div,
    Expr,
    Identity,
    Index,
    IndexSum,
    Model,
    Mul,
    Named,
    Neg,
    Objective,
    Power,
    Rows,
    Symbol,
    Transpose,
    is_zero,
    make_difference,
    make_ones,
    make_product,
    make_sum,
)
from derive.ops.linalg import Det, LogDet
from derive.ops.reductions import RowSum, Sum, make_squared_norm
from derive.rules.logarithms import LOG_DETERMINANTS
from derive.simplify import Term, get_terms, normalize_expression, to_term
from derive.tensor.index_notation import Indexer, nest_binders


@dataclass(frozen=True)
class Draws:
    """One statement of a model: independent draws, one for each value of the indices."""

    law: Distributed
    indices: tuple[Index, ...]
    density: Density

    def get_log_terms(self, variables: Collection[Expr] = ()) -> list[Expr]:
        """One draw's log-density, with each logarithm split by dependence on `variables`."""
        logs = [
            normalize_expression(Mul(weight, piece))
            for base, weight in self.density.powers
            for piece in _expand_logarithm(base, variables)
        ]
        return [*logs, *self.density.exponent]

    def sum_over_draws(self, body: Expr) -> Expr:
        return nest_binders(IndexSum, self.indices, body)

    def build_sums(self, parts: Collection[Expr]) -> Expr:
        """Sum each of `parts` separately, with its constant factors in front."""
        return normalize_expression(make_sum(map(self.sum_over_draws, parts)))


def build_likelihood_objective(model: Model) -> Objective:
    """Return the complete negative log-likelihood, priors and constants included."""
    laws = tuple(map(_vectorize_parameters, model.distributions))
    model = add_implied_facts(replace(model, distributions=laws))
    parts = (
        Neg(convert_to_matrix_form(draws.build_sums(draws.get_log_terms())))
        for draws in collect_draws(model)
    )
    formula = build_display_sum(*parts)
    objective = Objective(
        model.scope, model.variables, formula, "minimize", model.title, model.source, model
    )
    checker = Checker.from_objective(objective)
    for law in model.distributions:
        _require_unit_sums(checker, law)
    check_density(checker, build_joint_log_density(model.distributions), Neg(formula))
    return objective


def _require_unit_sums(checker: Checker, law: Distributed) -> None:
    for parameter, value in get_arguments(law).items():
        if parameter.constraint == "simplex" and not isinstance(value, Symbol):
            sums = RowSum(value) if value.shape.is_matrix else Sum(value)
            try:
                checker.check_equal(sums, make_ones(sums.shape))
            except CheckError:
                raise DeriveError(
                    f"In {law}, the probabilities of each draw must sum to 1, and those in "
                    f"{value} do not. For scores, write softmax({value})."
                ) from None


def _vectorize_parameters(law: Distributed) -> Distributed:
    """Convert each argument that was written for one draw to matrix form."""
    parameters = (
        convert_to_matrix_form(each) if any(isinstance(n, Rows) for n in each.walk()) else each
        for each in law.parameters
    )
    return Distributed(law.family, law.subject, *parameters)


def collect_draws(model: Model) -> list[Draws]:
    indexer = Indexer(model.scope.names, *model.distributions)
    return [_make_draws(law, indexer) for law in model.distributions]


def _make_draws(law: Distributed, indexer: Indexer) -> Draws:
    distribution = get_distribution(law)
    encoded = distribution.encode_statement(law)
    arguments = get_arguments(encoded)
    indices = indexer.allocate_axis_indices(encoded.subject, encoded)
    if distribution.is_multivariate:
        indices = indices[:-1]

    def get_entry(array: Expr) -> Expr:
        is_shared = distribution.is_multivariate and array.shape != law.subject.shape
        return array if is_shared else indexer.get_entry(array, *indices)

    values = {
        parameter.name: value if parameter.constraint == "positive definite" else get_entry(value)
        for parameter, value in arguments.items()
    }
    values["subject"] = values["deviation"] = get_entry(encoded.subject)
    for parameter in arguments:
        if parameter.role == "location" and not is_zero(location := values[parameter.name]):
            values["deviation"] = normalize_expression(make_difference(values["subject"], location))
    values |= distribution.build_statistics(values)
    return Draws(law, tuple(indices), get_density(distribution).substitute_parameters(values))


def _expand_logarithm(base: Expr, variables: Collection[Expr]) -> Iterator[Expr]:
    """The terms of log(base). Only positive factors are ever split off."""
    if isinstance(base, Det):
        yield from _expand_log_determinant(base.arg)
        return
    term = to_term(base)
    constant, varying = [], []
    for factor, exponent in term.scalars:
        if isinstance(factor, Apply) and factor.function == "exp":
            yield from (each.expr for each in get_terms(Mul(exponent, factor.args[0])))
        elif Power(factor, exponent).depends_on(variables):
            varying.append((factor, exponent))
        else:
            constant.append((factor, exponent))
    groups = [Term(term.coefficient, tuple(constant)), Term(Fraction(1), tuple(varying))]
    if not any(is_positive(group.expr) for group in groups):
        groups = [Term(term.coefficient, (*constant, *varying))]
    for group in (group.expr for group in groups if group.expr is not ONE):
        is_reciprocal = isinstance(group, Div) and group.numerator is ONE
        yield Neg(Apply("log", group.args[1])) if is_reciprocal else Apply("log", group)


def _expand_log_determinant(matrix: Expr) -> Iterator[Expr]:
    expr = normalize_expression(LogDet(matrix))
    for rule in LOG_DETERMINANTS:
        expr = rule.everywhere(expr)
    unit = LogDet(Identity(matrix.shape.rows))
    yield from (term.expr for term in get_terms(expr.replace({unit: ZERO})))


def build_display_sum(*parts: Expr) -> Expr:
    """Sum `parts`, each with a positive term first if it has one, and with aᵀa as ‖a‖²."""
    terms: list[Expr] = []
    for part in parts:
        part_terms = [
            term.expr for term in get_terms(normalize_expression(part).transform(_rewrite_as_norm))
        ]
        first = next((n for n, term in enumerate(part_terms) if not isinstance(term, Neg)), 0)
        terms += [*part_terms[first : first + 1], *part_terms[:first], *part_terms[first + 1 :]]
    return move_brackets_first(make_sum(terms))


def _rewrite_as_norm(node: Expr) -> Expr | None:
    match node:
        case Mul((*scalars, Transpose(left), right)) if left is right and right.shape.is_column:
            return make_product([*scalars, make_squared_norm(right)])
    return node if isinstance(node, Named) else None


def move_brackets_first(expr: Expr) -> Expr:
    """Reorder the normal form log(p) (1 − y) to (1 − y) log(p)."""

    def reorder_factors(node: Expr) -> Expr | None:
        match node:
            case Mul((*front, Apply() | Sum() | IndexSum() as call, Add() as bracket)):
                if call.is_scalar and bracket.is_scalar:
                    return Mul(*front, bracket, call.transform(reorder_factors))
        return node if isinstance(node, Named) else None

    return expr.transform(reorder_factors)


def extract_variable_terms(draws: Draws, variables: Collection[Expr]) -> Expr:
    """The terms of the log-likelihood that contain `variables`, in matrix form."""
    parts = [part for part in draws.get_log_terms(variables) if part.depends_on(variables)]
    terms = get_terms(convert_to_matrix_form(draws.build_sums(parts)))
    return make_sum(term.expr for term in terms if term.expr.depends_on(variables))
