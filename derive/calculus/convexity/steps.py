"""A certificate as checked steps."""

from derive.calculus.context import Context
from derive.calculus.convexity.certificate import Certificate
from derive.calculus.convexity.reasons import (
    describe_square_identity,
    describe_strictness,
    describe_weights,
)
from derive.check import Checker
from derive.check.curvature import check_curvature, check_midpoint_convexity, check_sign
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents.blocks import join_phrases
from derive.expr import (
    ZERO,
    Apply,
    Expr,
    Hessian,
    HessianProduct,
    Mul,
    Named,
    Objective,
    Power,
    Relation,
    Transpose,
    make_fresh_name,
    make_sum,
)
from derive.ops import Operation
from derive.ops.linalg import make_inner_product
from derive.simplify import get_terms, normalize_expression, shorten_expression


def get_curvature_sign(objective: Objective) -> int:
    """Return 1 if `objective` needs a convex formula, and -1 if it needs a concave one."""
    return 1 if objective.sense == "minimize" else -1


def get_curvature_name(sign: int) -> str:
    return "convex" if sign > 0 else "concave"


def build_certificate_steps(
    context: Context, checker: Checker, certificate: Certificate, sign: int
) -> list[Step]:
    loss, smooth = context.objective.loss, certificate.smooth
    if smooth is context:
        return _build_definiteness_steps(context, checker, certificate, loss, sign)
    bodies = [*([smooth.formula] if smooth else []), *certificate.composed]
    if len(bodies) == 1:
        return [_build_composition_step(context, checker, Named(loss.name, bodies[0]), sign)]
    used_names = context.objective.scope.names
    parts = [
        Named(make_fresh_name(used_names, f"{loss.name}{k}"), body)
        for k, body in enumerate(bodies, 1)
    ]
    steps = [
        _build_composition_step(context, checker, part, sign) for part in parts[bool(smooth) :]
    ]
    if smooth:
        first = parts[0]
        evidence = checker.check_equal(first, first.body)
        steps.append(Step("the smooth terms", first, first.body, evidence, first))
        steps += _build_definiteness_steps(smooth, checker, certificate, first, sign)
    rule = f"a sum of {get_curvature_name(sign)} functions is {get_curvature_name(sign)}"
    rest = _get_constant_terms(context)
    combined = make_sum([*parts, *rest])
    return [*steps, Step(rule, loss, combined, checker.check_equal(loss, combined), loss)]


def _get_constant_terms(context: Context) -> list[Expr]:
    parts = (term.expr for term in get_terms(context.formula))
    return [part for part in parts if not part.depends_on(context.variables)]


def _build_composition_step(context: Context, checker: Checker, part: Named, sign: int) -> Step:
    varying = [node for node in part.body.walk() if node.depends_on(context.variables)]
    names = list(dict.fromkeys(name for node in varying if (name := _get_function_name(node))))
    variables = join_with_and([each for each in context.variables if each in part.symbols])
    reason = Phrase("affine in ", variables)
    if names:
        reason = Phrase(
            f"{get_curvature_name(sign)} in ",
            variables,
            ", from ",
            join_with_and(names),
            " of affine terms",
        )
    evidence = check_midpoint_convexity(checker, part.body, sign)
    return Step("composition rules", part, part.body, evidence, part, reason)


def _get_function_name(node: Expr) -> str:
    match node:
        case Apply(function):
            return function
        case Operation() if not node.is_linear:
            return "a norm" if node.typography.delimiter == "norm" else node.spelling
        case Power():
            return "a power"
    return ""


def build_hessian_step(context: Context, checker: Checker, loss: Named) -> list[Step]:
    """Return the Hessian as one step, if it is a single block."""
    blocks = context.hessian_blocks
    if blocks is None or len(blocks) > 1:
        return []
    subject = Hessian(loss, context.variables[0], context.variables[0])
    evidence = checker.check_equal(subject, blocks[0][0])
    return [Step("differentiate the gradient", subject, blocks[0][0], evidence, subject)]


def _build_definiteness_steps(
    context: Context, checker: Checker, certificate: Certificate, loss: Named, sign: int
) -> list[Step]:
    steps = build_hessian_step(context, checker, loss)
    is_strict = certificate.strict_if == []
    if steps and steps[0].after.is_scalar:
        form, rule = steps[0].after, "the sign of each factor"
        reason = join_with_and(describe_weights(certificate.squares, certificate.signs, checker))
    else:
        steps += _build_quadratic_form_steps(context, checker, certificate, loss)
        form = steps[-1].after
        rule, reason = _describe_form_sign(context, checker, certificate, sign)
    relation = (">" if sign > 0 else "<") + ("" if is_strict else "=")
    claim = Relation(relation, steps[-1].subject or form, ZERO)
    check_sign(checker, form, sign)
    evidence = check_curvature(checker, loss.body, sign, strict=is_strict)
    return [*steps, Step(rule, form, claim, evidence, None, reason)]


def _build_quadratic_form_steps(
    context: Context, checker: Checker, certificate: Certificate, loss: Named
) -> list[Step]:
    """Return the second derivative along the directions, and then the same as squares."""
    subject = compute_second_derivative(context, loss)
    chain = Chain(checker, subject, subject)
    form = make_sum(map(make_inner_product, context.directions, context.hessian_products))
    blocks = context.hessian_blocks
    if isinstance(subject, Mul) and blocks:
        left, _, right = subject.args
        terms = get_terms(blocks[0][0])
        form = make_sum(term.with_chain(left, *term.chain, right).expr for term in terms)
    rule = "the second derivative"
    qualifier = " along any nonzero " if certificate.strict_if == [] else " along any "
    directions = join_with_and(context.directions)
    if len(context.directions) > 1:
        directions = Phrase("direction (", join_phrases(", ", context.directions), ")")
    chain.add_step(rule, normalize_expression(form), Phrase(rule, qualifier, directions))
    if not certificate.pivots:
        squares = shorten_expression(make_sum(square.expr for square in certificate.squares))
        rule, identity = describe_square_identity(certificate.squares)
        chain.add_step(rule, squares, identity)
    return chain.get_steps()


def _describe_form_sign(
    context: Context, checker: Checker, certificate: Certificate, sign: int
) -> tuple[str, Phrase]:
    """Return the rule and the reason that give the second derivative its sign."""
    is_strict = certificate.strict_if == []
    if certificate.pivots:
        negation = "" if sign > 0 else " for the negated Hessian"
        reason = Phrase(f"the pivots{negation} are ", join_with_and(list(certificate.pivots)))
        if is_strict:
            return "every pivot of the elimination is positive", reason
        return "no pivot of the elimination is negative", reason
    rule = "a square is never negative"
    clauses = [rule, *describe_weights(certificate.squares, certificate.signs, checker)]
    if is_strict:
        clauses.append(
            describe_strictness(certificate.squares, context.directions, certificate.signs)
        )
    return rule, join_phrases("; ", clauses)


def compute_second_derivative(context: Context, loss: Named) -> Expr:
    """Return vᵀ∇²J v for the directions v, generalised to matrices and several variables."""
    variables, directions = context.variables, context.directions
    if len(variables) == 1 and context.has_hessian_matrix:
        return Mul(Transpose(directions[0]), Hessian(loss, *variables * 2), directions[0])
    products = (HessianProduct(loss, variable, *directions) for variable in variables)
    name = make_fresh_name(context.scope.names, "Q", "C")
    return Named(name, make_sum(map(make_inner_product, directions, products)))
