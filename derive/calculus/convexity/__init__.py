"""Derives the verdict: convex, strictly convex, not convex with a counterexample, or unknown."""

from dataclasses import replace

from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_kinks
from derive.calculus.context import Context
from derive.calculus.convexity.certificate import (
    Certificate,
    find_certificate,
    find_nonconvex_restriction,
)
from derive.calculus.convexity.quadratic import eliminate_quadratic
from derive.calculus.convexity.result import (
    Convexity,
    Counterexample,
    describe_counterexample,
    make_counterexample,
)
from derive.calculus.convexity.steps import (
    build_certificate_steps,
    build_hessian_step,
    get_curvature_name,
    get_curvature_sign,
)
from derive.calculus.elimination.conditions import (
    Condition,
    list_undeclared_facts,
    make_condition,
    make_conditional_checker,
    minimize_assumptions,
)
from derive.check import EmptyDomainError
from derive.check.curvature import check_curvature, check_midpoint_convexity, find_counterexample
from derive.derivation import Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    ONE,
    TWO,
    ZERO,
    Apply,
    Div,
    Expr,
    Relation,
    make_difference,
    make_fresh_name,
    make_sum,
    make_symbol,
)
from derive.ops.linalg import make_inner_product, make_matrix_power
from derive.ops.special import LogSumExp
from derive.simplify import negate_expression, normalize_expression

__all__ = ["Convexity", "Counterexample", "derive_convexity"]

_MAX_SEPARATE_VARIABLES = 3  # each needs a Hessian of its own


def derive_convexity(context: Context) -> Derivation:
    objective = context.objective
    sign = get_curvature_sign(objective)
    used = [symbol for symbol in objective.data if symbol in objective.formula.symbols]
    weights = _find_likelihood_weights(context)
    facts = list_undeclared_facts(used, Signs()) + [
        make_condition("positive", weight) for weight in weights if weight not in used
    ]
    found = minimize_assumptions(
        facts, Signs(), lambda signs: find_certificate(context, sign, signs)
    )
    if found and all(
        fact.subject in weights or _has_undeclared_sign(fact, context) for fact in found[1]
    ):
        return _derive_from_certificate(context, *_allow_zero_weights(*found, weights), sign)
    return _derive_without_certificate(context, sign, found[1] if found else [])


def _find_likelihood_weights(context: Context) -> list[Expr]:
    """Return the undeclared arrays y, and each 1 - y, that weight the logarithms of a formula."""
    nodes = list(context.formula.walk())
    if not any(
        isinstance(node, LogSumExp) or (isinstance(node, Apply) and node.function == "log")
        for node in nodes
        if node.depends_on(context.variables)
    ):
        return []
    arrays = [
        each
        for each in context.objective.data
        if each.name in context.objective.scope.inferred
        and not each.is_scalar
        and is_affine(context.formula, [each])
    ]
    complements = (make_difference(ONE, each) for each in arrays)
    return [*arrays, *(each for each in complements if each in nodes)]


def _allow_zero_weights(
    certificate: Certificate, facts: list[Condition], weights: list[Expr]
) -> tuple[Certificate, list[Condition]]:
    """A limit of convex functions is convex, though not strictly, so a weight may be 0."""
    if not any(fact.subject in weights for fact in facts):
        return certificate, facts
    return replace(certificate, strict_if=None), [
        make_condition("nonnegative", fact.subject) if fact.subject in weights else fact
        for fact in facts
    ]


def _has_undeclared_sign(fact: Condition, context: Context) -> bool:
    """Return whether `fact` concerns an undeclared scalar, which may be assumed positive."""
    names = (
        {getattr(symbol, "name", "") for symbol in fact.subject.symbols} if fact.subject else set()
    )
    inferred = names <= context.objective.scope.inferred
    return inferred and fact.subject is not None and fact.subject.is_scalar


def _derive_from_certificate(
    context: Context, certificate: Certificate, facts: list[Condition], sign: int
) -> Derivation:
    loss, curvature = context.objective.loss, get_curvature_name(sign)
    steps = build_certificate_steps(
        context, make_conditional_checker(context, facts), certificate, sign
    )
    optimum = "minimum" if sign > 0 else "maximum"
    strict = certificate.strict_if == []
    verdict = _make_verdict(context, f"strictly {curvature}" if strict else curvature, holds=True)
    verdict.strict_if = tuple(
        certificate.strict_if or _describe_invertible_hessian(context, certificate)
    )
    domain = _describe_variables(context)
    notes = [
        Phrase(
            loss,
            f" is {verdict}",
            domain,
            f", so it has at most one {optimum} and no other local one.",
        )
    ]
    if not strict:
        notes = [
            Phrase(loss, f" is {curvature}", domain, f", so every local {optimum} is a global one.")
        ]
    if verdict.strict_if and _is_always_singular(context):
        verdict.strict_if = ()
        notes.append(Phrase("Its Hessian is singular, so it is flat along some direction."))
    if verdict.strict_if:
        notes.append(
            Phrase(
                f"It is strictly {curvature} when ",
                join_with_and(list(verdict.strict_if)),
                ".",
            )
        )
    # The bound on the learning rate does not apply where a constraint can be active.
    is_unconstrained = not context.objective.constraints and all(
        variable.facts <= {"symmetric"} for variable in context.variables
    )
    if is_unconstrained and _is_quadratic(context, certificate):
        notes.append(_describe_stable_rates(context, sign, strict))
    return _build_derivation(context, sign, steps, verdict, facts, notes)


def _describe_variables(context: Context) -> Phrase:
    variables = context.variables
    return Phrase(" in ", join_with_and(variables), " jointly" if len(variables) > 1 else "")


def _describe_separate_convexity(context: Context, sign: int) -> list[Phrase]:
    """Return a note for each variable in which the formula has a certificate of its own."""
    if not 1 < len(context.variables) <= _MAX_SEPARATE_VARIABLES:
        return []
    objective, notes = context.objective, []
    for variable in context.variables:
        restricted = Context(replace(objective, variables=(variable,), model=None))
        if variable in objective.formula.symbols and find_certificate(restricted, sign, Signs()):
            check_midpoint_convexity(restricted.checker, objective.formula, sign)
            others = join_with_and([each for each in context.variables if each is not variable])
            claim = f"It is {get_curvature_name(sign)} in "
            notes.append(Phrase(claim, variable, " alone, with ", others, " fixed."))
    return notes


def _is_quadratic(context: Context, certificate: Certificate) -> bool:
    if certificate.smooth is not context or not (certificate.squares or certificate.pivots):
        return False
    return not any(product.depends_on(context.variables) for product in context.hessian_products)


def _describe_invertible_hessian(context: Context, certificate: Certificate) -> list[str]:
    if certificate.strict_if is not None or not _is_quadratic(context, certificate):
        return []
    hessian = _get_single_block(context)
    if hessian is not None and hessian.is_scalar:
        return [Phrase(hessian, " is not zero")]
    return [Phrase(hessian or "the Hessian", " is invertible")]


def _is_always_singular(context: Context) -> bool:
    if (hessian := _get_single_block(context)) is None or hessian.is_scalar:
        return False
    try:
        context.checker.sample_points(make_matrix_power(hessian, -1))
    except EmptyDomainError:
        return True
    return False


def _get_single_block(context: Context) -> Expr | None:
    blocks = context.hessian_blocks
    return blocks[0][0] if blocks and len(blocks) == 1 else None


def _describe_stable_rates(context: Context, sign: int, strict: bool) -> Phrase:
    """The error along each eigenvector is multiplied by 1 − αλ at every step."""
    used_names = context.objective.scope.names
    rate = make_symbol(make_fresh_name(used_names, "alpha", "eta", "rate"))
    hessian = _get_single_block(context)
    matrix: str | Expr = "the Hessian" if sign > 0 else "minus the Hessian"
    if hessian is not None:
        matrix = hessian if sign > 0 else negate_expression(hessian)
    if isinstance(matrix, Expr) and matrix.is_scalar:
        bound, meaning = matrix, Phrase()
    else:
        bound = make_symbol(make_fresh_name(used_names, "lambda_max"))
        meaning = Phrase(", where ", bound, " is the largest eigenvalue of ", matrix)
    method, optimum = ("descent", "minimum") if sign > 0 else ("ascent", "maximum")
    return Phrase(
        f"The Hessian is constant, so gradient {method} with the learning rate ",
        rate,
        f" reaches {'the ' + optimum if strict else f'a {optimum}, if there is one,'}",
        " from every start exactly when ",
        Relation("<", ZERO, Relation("<", rate, normalize_expression(Div(TWO, bound)))),
        meaning,
        ".",
    )


def _derive_without_certificate(context: Context, sign: int, facts: list[Condition]) -> Derivation:
    objective, curvature = context.objective, get_curvature_name(sign)
    loss, checker = objective.loss, context.checker
    smooth = not find_kinks(context.formula, context.variables)
    steps = build_hessian_step(context, checker, loss) if smooth else []
    if found := find_counterexample(checker, objective.formula, sign):
        chord, evidence = found
        verdict = _make_verdict(context, f"not {curvature}", holds=False)
        verdict.counterexample = make_counterexample(objective, chord)
        reason = (
            f"a {curvature} function never {'rises above' if sign > 0 else 'falls below'} a chord"
        )
        steps.append(Step("counterexample", loss, objective.formula, evidence, loss, reason))
        notes = [
            Phrase(loss, f" is not {curvature}", _describe_variables(context), "."),
            describe_counterexample(objective, chord, sign),
            *_describe_separate_convexity(context, sign),
        ]
        if find_certificate(context, -sign, Signs()):
            other = "maximize" if sign > 0 else "minimize"
            notes.append(Phrase(f"It curves the other way everywhere: was `{other}` meant?"))
    else:
        verdict = _make_verdict(context, "unknown", holds=None)
        notes = [Phrase("The verdict is unknown: ", _describe_failure(context), ".")]
    if facts:
        notes.append(
            Phrase(
                f"It would be {curvature} if it were declared that ",
                join_with_and(list(facts)),
                ".",
            )
        )
    elif smooth and (required := _find_pivot_conditions(context, sign)):
        notes.append(
            Phrase(
                f"It is strictly {curvature} for data where ",
                join_with_and(list(required)),
                ".",
            )
        )
    return _build_derivation(context, sign, steps, verdict, [], notes)


def _find_pivot_conditions(context: Context, sign: int) -> list[Condition]:
    """Return the assumptions of `solve()` for a quadratic with data-dependent curvature."""
    stages = eliminate_quadratic(context, sign, Signs(), assume=True) or []
    required = [requirement for stage in stages for requirement in stage.conditions]
    try:
        if required:
            check_curvature(
                make_conditional_checker(context, required), context.objective.formula, sign
            )
    except EmptyDomainError:
        return []
    return required


def _describe_failure(context: Context) -> Phrase:
    cause = Phrase("no rule determines the sign of the second derivative")
    if requirement := find_nonconvex_restriction(context.formula, context.variables, Signs()):
        cause = Phrase(requirement.node, " may leave holes in the domain")
    return Phrase(cause, ", and a search found no counterexample")


def _make_verdict(context: Context, text: str, holds: bool | None) -> Convexity:
    verdict = Convexity(text)
    verdict.holds = holds
    hessian = _get_single_block(context)
    verdict.curvature = hessian or make_sum(
        map(make_inner_product, context.directions, context.hessian_products)
    )
    return verdict


def _build_derivation(
    context: Context,
    sign: int,
    steps: list[Step],
    verdict: Convexity,
    facts: list[Condition],
    notes: list[Phrase],
) -> Derivation:
    title = "Convexity" if sign > 0 else "Concavity"
    return Derivation(title, context.objective, steps, verdict, [], list(facts), list(notes))
