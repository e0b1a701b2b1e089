"""The conditions under which a root lies in the declared domain and in that of the formula."""

from derive.analysis.domain import collect_restrictions
from derive.analysis.factor_chains import join_factors, split_gram, split_scale
from derive.analysis.signs import Signs
from derive.calculus.elimination.conditions import (
    Condition,
    assume_conditions,
    make_condition,
    make_positivity_condition,
)
from derive.calculus.elimination.means import simplify_estimate
from derive.calculus.elimination.stage import (
    NoOptimumError,
    Stage,
    UnsolvedError,
    make_equation,
    substitute_values,
)
from derive.expr import ONE, Expr, Symbol, make_difference
from derive.expr.signs import NEGATIVE, NONNEGATIVE, NONPOSITIVE, POSITIVE
from derive.ops.linalg import get_inverse_operand
from derive.simplify import normalize_expression

_BOUNDED_REMEDY = "scipy.optimize.lsq_linear, nnls or minimize with bounds"


def collect_margins(formula: Expr, variable: Symbol, signs: Signs) -> list[Expr]:
    """Return the expressions in `variable` that must be positive."""
    restrictions = collect_restrictions(formula, [variable])
    found = [
        n.subject
        for n in restrictions
        if n.kind in ("positive", "nonnegative") and not n.is_strictly_satisfied(signs)
    ]
    if signs.get_entry_sign(variable) == POSITIVE:
        found.insert(0, variable)
    if "probability" in variable.facts:
        found.insert(1, normalize_expression(make_difference(ONE, variable)))
    return list(dict.fromkeys(each for each in found if _is_entrywise_margin(each, variable)))


def _is_entrywise_margin(margin: Expr, variable: Symbol) -> bool:
    return margin.is_scalar or margin.shape == variable.shape


def collect_domain_conditions(formula: Expr, stage: Stage, signs: Signs) -> list[Condition]:
    variable, value = stage.variable, stage.value
    if "positive definite" in variable.facts:
        kinds = sorted(variable.facts & {"positive", "nonnegative"})[-1:]
        entrywise = [
            requirement
            for kind in kinds
            for requirement in _make_sign_conditions(kind, value, signs, stage)
        ]
        return [*_make_definiteness_conditions(stage, signs), *entrywise]
    value_restrictions = (
        reversed(collect_restrictions(value, value.symbols)) if stage.is_root else ()
    )
    claims = [
        (requirement.kind, requirement.subject)
        for requirement in value_restrictions
        if requirement.kind != "positive definite"
    ]
    declared = "positive" if signs.get_entry_sign(variable) == POSITIVE else "nonnegative"
    if signs.get_entry_sign(variable) <= NONNEGATIVE:
        if not signs.get_entry_sign(value) <= NONNEGATIVE and any(
            map(get_inverse_operand, value.walk())
        ):
            raise UnsolvedError(
                "the bound on ",
                variable,
                " can be active, and then no gradient vanishes",
                remedy=_BOUNDED_REMEDY,
            )
        claims.append((declared, value))
    if "probability" in variable.facts:
        claims.append(("positive", simplify_estimate(make_difference(ONE, value))))
    for requirement in collect_restrictions(formula, [variable]):
        if requirement.kind in (
            "positive",
            "nonnegative",
        ) and not requirement.is_strictly_satisfied(signs):
            claims.append(
                (
                    "positive",
                    simplify_estimate(substitute_values(requirement.subject, {variable: value})),
                )
            )
    found: list[Condition] = []
    for kind, subject in sorted(claims, key=lambda claim: claim[0] != "positive"):
        found += _make_sign_conditions(kind, subject, assume_conditions(signs, found), stage)
    return found


def _make_sign_conditions(kind: str, subject: Expr, signs: Signs, stage: Stage) -> list[Condition]:
    sign = signs.get_entry_sign(subject)
    kind = "positive" if kind == "nonzero" and sign <= NONNEGATIVE else kind
    if kind == "nonzero":
        return [make_condition(kind, subject)] if 0 in sign else []
    if sign <= (POSITIVE if kind == "positive" else NONNEGATIVE):
        return []
    if sign <= (NONPOSITIVE if kind == "positive" else NEGATIVE):
        point = make_equation(stage.variable, stage.value)
        raise NoOptimumError(
            "its root ", point, " lies outside the domain, so no best value is reached"
        )
    if kind != "positive":
        return [make_condition(kind, subject)]
    return [make_positivity_condition(subject, signs)]


def _make_definiteness_conditions(stage: Stage, signs: Signs) -> list[Condition]:
    scale, chain = split_scale(stage.value)
    if len(chain) == 1 and (inverted := get_inverse_operand(chain[0])):
        chain = split_scale(inverted)[1]
    matrix = join_factors(*chain) if signs.get_entry_sign(scale) == POSITIVE else stage.value
    sign = signs.get_eigenvalue_sign(matrix)
    if sign == POSITIVE:
        return []
    if sign <= NONPOSITIVE:
        point = make_equation(stage.variable, stage.value)
        raise NoOptimumError(
            "its root ", point, " is not positive definite, so no best value is reached"
        )
    outer, core = split_gram(chain)
    if outer and signs.get_chain_sign(core) == POSITIVE:
        return [
            make_condition(
                "positive definite", matrix, join_factors(*outer), " has full column rank"
            )
        ]
    return [make_condition("positive definite", matrix)]
