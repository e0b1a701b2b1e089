"""The argument that a formula is convex or concave, found from its structure alone."""

from dataclasses import dataclass, field, replace

from derive.analysis.domain import Restriction, collect_restrictions, infer_domain_signs
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_kinks
from derive.analysis.sum_of_squares import Square
from derive.calculus.context import Context
from derive.calculus.convexity.composition import Composition
from derive.calculus.convexity.log_curvature import get_log_curvature
from derive.calculus.convexity.quadratic import eliminate_quadratic, to_matrix_form
from derive.calculus.elimination.conditions import Condition
from derive.calculus.elimination.definiteness import find_semidefinite_form
from derive.expr import Expr, Symbol, make_sum
from derive.expr.signs import ANY, CONCAVE, CONVEX, NONNEGATIVE
from derive.ops import Operation
from derive.simplify import get_terms


@dataclass(frozen=True)
class Certificate:
    """The formula is `smooth` plus the `composed` terms, and all have the same curvature."""

    smooth: Context | None
    squares: list[Square]  # their sum is the smooth part's second derivative along the directions
    composed: list[Expr]
    strict_if: list[Condition] | None  # None where no simple condition is known
    pivots: tuple[Expr, ...] = ()  # of the smooth part's Hessian, where it has no squares
    signs: Signs = field(default_factory=Signs)  # what determined the sign of each square


def find_certificate(context: Context, sign: int, signs: Signs) -> Certificate | None:
    """Return a certificate of convexity (`sign` 1) or concavity (`sign` -1), if one is found."""
    formula, variables = context.formula, context.variables
    if find_nonconvex_restriction(formula, variables, signs):
        return None
    signs = infer_domain_signs(formula, signs)
    expected = CONVEX if sign > 0 else CONCAVE
    composition = Composition(variables, signs)
    parts = [term.expr for term in get_terms(formula) if term.expr.depends_on(variables)]
    certified = [part for part in parts if composition.get_curvature(part) <= expected]
    certified = [part for part in certified if not is_affine(part, variables)]
    nonsmooth = [part for part in parts if not _is_smooth(part, variables, signs)]
    if not set(nonsmooth) <= set(certified):
        return None
    # Only the Hessian can show strictness, so it covers as many terms as possible.
    opaque = [part for part in certified if part in nonsmooth or _contains_rowwise_operation(part)]
    for composed in dict.fromkeys(map(tuple, (opaque, certified))):
        rest = [part for part in parts if part not in composed]
        if composed and all(is_affine(part, variables) for part in rest):
            return Certificate(None, [], [*composed, *rest], None)
        smooth = _make_context(context, rest) if composed else context
        if certificate := _certify_hessian(smooth, sign, signs):
            return replace(certificate, composed=list(composed), signs=signs)
    # The matrix form expands squared differences, which hides their sign.
    original = context.objective.formula
    if composition.get_curvature(original) <= expected and not collect_restrictions(
        original, variables
    ):
        return Certificate(None, [], [original], None)
    return None


def _certify_hessian(context: Context, sign: int, signs: Signs) -> Certificate | None:
    """Certify by a sum of squares or by the pivots, as `solve_system` does."""
    products = list(map(to_matrix_form, context.hessian_products))
    form = find_semidefinite_form(products, context.directions, sign, signs)
    strict_if = form.strict_if if form else None
    if strict_if and any(_depends_on_variables(claim, context.variables) for claim in strict_if):
        strict_if = None
    is_constant = not any(product.depends_on(context.variables) for product in products)
    is_constant &= not context.is_deep  # elimination would expand the definitions
    if strict_if is None and is_constant and (stages := eliminate_quadratic(context, sign, signs)):
        required = [requirement for stage in stages for requirement in stage.conditions]
        # A Schur complement says nothing where an earlier pivot is singular.
        if not required or not (form or any(stage.conditions for stage in stages[:-1])):
            if not form:
                pivots = tuple(pivot for stage in stages for pivot in stage.pivots)
                return Certificate(context, [], [], required, pivots)
            strict_if = required
    return Certificate(context, form.squares, [], strict_if) if form else None


def find_nonconvex_restriction(
    formula: Expr, variables: tuple[Symbol, ...], signs: Signs
) -> Restriction | None:
    """Return a restriction that may make the domain of `formula` nonconvex."""
    domain_signs = infer_domain_signs(formula, signs)
    composition = Composition(variables, signs)

    def is_convex(requirement: Restriction) -> bool:
        if requirement.kind == "nonzero":
            return domain_signs.get_entry_sign(requirement.subject) in ({1}, {-1})
        if requirement.kind == "positive definite":
            semidefinite = domain_signs.get_eigenvalue_sign(requirement.subject) <= NONNEGATIVE
            return requirement.is_strictly_satisfied(domain_signs) or (
                semidefinite and is_affine(requirement.subject, variables)
            )
        if (
            requirement.kind == "nonnegative"
            and signs.get_entry_sign(requirement.subject) <= NONNEGATIVE
        ):
            return True
        if requirement.kind == "positive" and (
            get_log_curvature(requirement.subject, composition) != ANY
        ):
            return True
        concave = composition.get_curvature(requirement.subject) <= CONCAVE
        return requirement.is_strictly_satisfied(signs) or (
            requirement.kind != "periodic" and concave
        )

    return next(
        (
            requirement
            for requirement in collect_restrictions(formula, variables)
            if not is_convex(requirement)
        ),
        None,
    )


def find_nonsmooth_roots(formula: Expr, variables: tuple[Symbol, ...], signs: Signs) -> list[Expr]:
    """Return the roots whose operand may be zero inside the domain: sqrt(x²) is |x|."""
    composition = Composition(variables, signs)
    return [
        requirement.node
        for requirement in collect_restrictions(formula, variables)
        if requirement.kind == "nonnegative"
        and not requirement.is_strictly_satisfied(signs)
        and not composition.get_curvature(requirement.subject) <= CONCAVE
    ]


def _is_smooth(part: Expr, variables: tuple[Symbol, ...], signs: Signs) -> bool:
    return not find_kinks(part, variables) and not find_nonsmooth_roots(part, variables, signs)


def _contains_rowwise_operation(part: Expr) -> bool:
    return any(
        isinstance(node, Operation) and node.is_rowwise and node.curvature == CONVEX
        for node in part.walk()
    )


def _depends_on_variables(claim: Condition, variables: tuple[Symbol, ...]) -> bool:
    return any(isinstance(part, Expr) and part.depends_on(variables) for part in claim.parts)


def _make_context(context: Context, parts: list[Expr]) -> Context:
    return Context(replace(context.objective, formula=make_sum(parts), model=None))
