"""The constraints of a problem with their multipliers, and its Lagrangian."""

from dataclasses import dataclass, replace
from functools import cached_property

from derive.analysis.facts import is_positive
from derive.analysis.linearity import is_affine
from derive.calculus.context import Context
from derive.calculus.convexity.steps import get_curvature_sign
from derive.calculus.elimination.stage import make_equation
from derive.derivation import Phrase, join_with_and
from derive.expr import (
    ONE,
    TWO,
    ZERO,
    Apply,
    DeriveError,
    Expr,
    Hadamard,
    Mul,
    Neg,
    Objective,
    Power,
    Relation,
    Symbol,
    is_zero,
    make_difference,
    make_fresh_name,
    make_sum,
    make_symbol,
)
from derive.ops.linalg import make_inner_product
from derive.ops.reductions import Norm, RowSum, Sum
from derive.simplify import normalize_expression

_CONSTRAINT_FACTS = frozenset({"simplex", "nonnegative"})
_MULTIPLIER_NAMES = {"=": ("lambda", "nu", "eta", "kappa"), "<=": ("alpha", "mu", "beta", "gamma")}


@dataclass(frozen=True)
class Constraint:
    relation: Relation
    multiplier: Symbol
    sign: int  # of its term in the Lagrangian

    @property
    def is_equality(self) -> bool:
        return self.relation.sign == "="

    @property
    def function(self) -> Expr:
        """The g of g = 0 or g <= 0."""
        left, right = self.relation.args
        if is_zero(right) and left.shape == self.relation.shape:
            return left
        if is_zero(left) and right.shape == self.relation.shape:
            return Neg(right)
        return make_difference(left, right)

    @property
    def term(self) -> Expr:
        function, sign = self.function, self.sign
        if isinstance(function, Neg):
            function, sign = function.arg, -sign
        product = make_inner_product(self.multiplier, function)
        return product if sign > 0 else Neg(product)

    @property
    def slackness(self) -> Relation:
        function = self.function.arg if isinstance(self.function, Neg) else self.function
        return make_equation((Mul if function.is_scalar else Hadamard)(self.multiplier, function))


@dataclass(frozen=True)
class Lagrangian:
    objective: Objective  # with the declared facts that bound a variable as explicit constraints
    constraints: tuple[Constraint, ...]
    notes: tuple[str, ...] = ()  # on constraints that were restated
    source: Context | None = None  # of the original objective, whose derivatives can be reused

    @property
    def sign(self) -> int:
        return get_curvature_sign(self.objective)

    @property
    def multipliers(self) -> tuple[Symbol, ...]:
        return tuple(each.multiplier for each in self.constraints)

    @property
    def equalities(self) -> tuple[Constraint, ...]:
        return tuple(each for each in self.constraints if each.is_equality)

    @property
    def inequalities(self) -> tuple[Constraint, ...]:
        return tuple(each for each in self.constraints if not each.is_equality)

    @cached_property
    def context(self) -> Context:
        """The Lagrangian as an unconstrained objective, in which the multipliers are data."""
        objective, scope = self.objective, self.objective.scope
        scope = replace(
            scope,
            symbols=scope.symbols + self.multipliers,
            definitions=(*scope.definitions, objective.loss),  # reserves the name of the loss
        )
        formula = make_sum([objective.formula, *(each.term for each in self.constraints)])
        return Context(Objective(scope, objective.variables, formula, objective.sense))

    @cached_property
    def formula_context(self) -> Context:
        """The context of the formula alone."""
        if self.source and self.source.variables == self.objective.variables:
            return self.source
        return self.make_context(self.objective.formula)

    def make_context(self, formula: Expr) -> Context:
        """Return the context of an unconstrained `formula` in the same variables."""
        return Context(replace(self.context.objective, formula=formula))


def is_constrained(objective: Objective) -> bool:
    """Return whether the optimum need not be stationary even inside the variables' domains."""
    return bool(objective.constraints) or any("simplex" in v.facts for v in objective.variables)


def build_lagrangian(objective: Objective, source: Context | None = None) -> Lagrangian:
    objective = _make_facts_explicit(objective)
    used_names, constraints, notes = {*objective.scope.names, objective.loss.name}, [], []
    relations: list[Relation] = []
    for original in objective.constraints:
        restated = _restate_constraint(original, objective.variables)
        if restated != [original]:
            notes.append(
                Phrase("The constraint ", original, " is used as ", join_with_and(restated), ".")
            )
        relations += restated
    for relation in relations:
        name = make_fresh_name(used_names, *_MULTIPLIER_NAMES[relation.sign])
        used_names.add(name)
        axes = [axis for axis in relation.shape if axis != 1]
        if relation.shape.rows == 1 and axes:
            axes.insert(0, 1)
        facts = [] if relation.sign == "=" else ["nonnegative"]
        # An equality's sign is free. A minus makes the multiplier of x'x = 1 an eigenvalue.
        is_curved = relation.sign == "=" and not all(
            is_affine(side, objective.variables) for side in relation.args
        )
        sign = -1 if is_curved else get_curvature_sign(objective)
        constraints.append(Constraint(relation, make_symbol(name, *axes, facts=facts), sign))
    return Lagrangian(objective, tuple(constraints), tuple(notes), source)


def require_constraints(lagrangian: Lagrangian) -> None:
    if not lagrangian.constraints:
        raise DeriveError(
            "This problem has no constraint. Add one to the formula, as in `subject to sum(w) = 1`."
        )


def _make_facts_explicit(objective: Objective) -> Objective:
    """Replace `simplex` and `nonnegative` on the variables by constraints."""
    replacements, relations = {}, list(objective.constraints)
    for variable in objective.variables:
        if variable.facts & {"binary", "sign", "count"}:
            raise DeriveError(
                f"{variable} takes only integer values, so multipliers do not describe its optimum."
            )
        if "simplex" in variable.facts:
            total = RowSum(variable) if variable.shape.is_matrix else Sum(variable)
            relations.append(Relation("=", total, ONE))
        if "nonnegative" in variable.facts and "positive" not in variable.facts:
            relations.append(Relation("<=", ZERO, variable))
        replacements[variable] = variable.replace_fields(facts=variable.facts - _CONSTRAINT_FACTS)
    symbols = tuple(replacements.get(each, each) for each in objective.scope.symbols)
    constraints = (
        Relation(each.sign, *(side.replace(replacements) for side in each.args))
        for each in relations
    )
    return replace(
        objective,
        scope=replace(objective.scope, symbols=symbols),
        variables=tuple(replacements.values()),
        formula=objective.formula.replace(replacements),
        constraints=tuple(dict.fromkeys(constraints)),
    )


def _restate_constraint(relation: Relation, variables: tuple[Symbol, ...]) -> list[Relation]:
    """Return equivalent constraints without the kink of an outer norm or absolute value."""
    left, right = relation.args
    if relation.sign == "=" and not left.depends_on(variables):
        left, right = right, left
    match left:
        case Norm() if is_positive(right):
            left, right = Power(left, TWO), normalize_expression(Power(right, TWO))
        case Apply("abs", (operand,)) if relation.sign == "<=":
            return [Relation("<=", Neg(right), operand), Relation("<=", operand, right)]
    return [Relation(relation.sign, left, right)]
