"""Newton's update, and its reweighted least-squares form where the Hessian contains XᵀWX."""

from dataclasses import dataclass

from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_nondifferentiable_nodes
from derive.calculus.assumptions import collect_assumptions
from derive.calculus.context import Context
from derive.calculus.simplify import simplify_result
from derive.check.sampler import EmptyDomainError
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    Add,
    DeriveError,
    Div,
    Expr,
    Gradient,
    Hessian,
    HessianProduct,
    Mul,
    Named,
    Neg,
    Relation,
    System,
    Transpose,
    expand_definitions,
    is_zero,
    make_difference,
    make_fresh_name,
    make_product,
    make_sum,
    make_zeros,
)
from derive.expr.signs import NONZERO
from derive.ops.linalg import Diag, Inverse
from derive.simplify import (
    Term,
    estimate_cost,
    expand_products,
    get_terms,
    negate_expression,
    normalize_expression,
    transpose_expression,
)
from derive.simplify.normal_form import get_addends

_TITLE = "Newton's update"


@dataclass(frozen=True)
class WeightedForm:
    """∇²J = Xᵀ diag(weights) X + other_hessian, and ∇J = Xᵀ slopes + other_gradient."""

    design: Expr
    weights: Expr
    slopes: Expr
    other_hessian: Expr
    other_gradient: Expr


def derive_newton_update(context: Context) -> Derivation:
    """The result is the next iterate, or the Newton system if the Hessian is not one matrix."""
    if len(context.variables) > 1 or not context.has_hessian_matrix:
        return _derive_newton_system(context)
    (variable,), (gradient,) = context.variables, context.gradients
    loss, hessian = context.objective.loss, context.hessian.result
    inverse = _invert_hessian(context, hessian)
    definition = make_difference(
        variable, Mul(Inverse(Hessian(loss, variable, variable)), Gradient(loss, variable))
    )
    update = make_difference(
        variable,
        Div(gradient, hessian) if variable.is_scalar else _multiply_flat(inverse, gradient),
    )
    before, after = Relation(":=", variable, definition), Relation(":=", variable, update)
    reason = Phrase("subtract ", definition.args[1].args[0])
    # `after` is first, so that the sample points are those where `hessian` is invertible.
    evidence = context.checker.check_equal(after, before)
    steps = [Step("Newton's method", before, after, evidence, None, reason)]
    conclusions: list[Expr] = [after]
    assumptions = collect_assumptions(context.formula, [])
    assumptions.append(Phrase(hessian, " is nonzero" if variable.is_scalar else " is invertible"))
    notes: list[str] = []
    chain = Chain(context.checker, None, after)
    if not hessian.depends_on([variable]):
        at_origin = expand_definitions(gradient).replace({variable: make_zeros(variable.shape)})
        solution = simplify_result(Neg(Mul(inverse, at_origin)), context.preserved_parts)
        reason = Phrase("the gradient is affine, so ", variable, " cancels")
        chain.add_step("collect terms", Relation(":=", variable, solution), reason)
        conclusions.append(chain.current)
        notes.append("The loss is quadratic, so one update reaches its stationary point.")
    elif form := match_weighted_form(hessian, gradient, variable):
        weights, response = _record_reweighting(context, chain, form)
        conclusions += [chain.current, *(Relation("=", x, x.body) for x in (weights, response))]
        if not Signs().get_entry_sign(weights.body.args[0]) <= NONZERO:
            assumptions.append(Phrase("the diagonal of ", weights, " has nonzero entries"))
        is_penalized = not (is_zero(form.other_hessian) and is_zero(form.other_gradient))
        notes.append(
            Phrase(
                f"Each update is a {'penalised ' * is_penalized}weighted least-squares fit of the "
                "working response ",
                *(response, " on ", form.design, ", with the working weights ", weights),
                ". Both are recomputed at each iterate (iteratively reweighted least squares).",
            )
        )
    steps += chain.get_steps()
    notes += context.hessian.notes
    return Derivation(_TITLE, context.objective, steps, update, conclusions, assumptions, notes)


def _invert_hessian(context: Context, hessian: Expr) -> Expr:
    inverse = Inverse(hessian)
    try:
        context.checker.sample_points(inverse)
    except EmptyDomainError:
        raise DeriveError(
            f"Newton's update needs an invertible Hessian, but {hessian} is singular at every "
            "point tried."
        ) from None
    return inverse


def match_weighted_form(hessian: Expr, gradient: Expr, variable: Expr) -> WeightedForm | None:
    """Match the first X that is constant in `variable` and has smooth weights that depend on it."""
    hessian_terms, gradient_terms = _distribute_scalars(hessian), _distribute_scalars(gradient)
    for candidate in hessian_terms:
        diagonals = [k for k, factor in enumerate(candidate.chain) if isinstance(factor, Diag)]
        if len(diagonals) != 1 or not 0 < diagonals[0] < len(candidate.chain) - 1:
            continue
        left, right = candidate.chain[: diagonals[0]], candidate.chain[diagonals[0] + 1 :]
        design = make_product(right)
        is_gram = transpose_expression(design) is normalize_expression(make_product(left))
        if not is_gram or design.depends_on([variable]):
            continue
        weights, other_hessian = [], []
        for term in hessian_terms:
            middle = term.chain[len(left) : -len(right)]
            if term.chain == (*left, *middle, *right) and [*map(type, middle)] == [Diag]:
                weights.append(term.with_chain(middle[0].args[0]).expr)
            elif term.chain == (*left, *right):
                weights.append(term.scale)
            else:
                other_hessian.append(term.expr)
        slopes, other_gradient = [], []
        for term in gradient_terms:
            if term.chain[: len(left)] == left:
                slopes.append(term.with_chain(*term.chain[len(left) :]).expr)
            else:
                other_gradient.append(term.expr)
        total = make_sum(weights)
        # Weights with a jump are 0 on a whole region, where the working response is undefined.
        if slopes and total.depends_on([variable]) and not _has_kink(total, variable):
            return WeightedForm(
                design,
                total,
                make_sum(slopes),
                make_sum(other_hessian, hessian.shape),
                make_sum(other_gradient, gradient.shape),
            )
    return None


def _multiply_flat(matrix: Expr, vector: Expr) -> Expr:
    is_chain = isinstance(vector, Mul) and not any(factor.is_scalar for factor in vector.args)
    return Mul(matrix, *(vector.args if is_chain else [vector]))


def _has_kink(expr: Expr, variable: Expr) -> bool:
    return bool(find_nondifferentiable_nodes(expr, [variable]))


def _distribute_scalars(expr: Expr) -> list[Term]:
    """Return the terms of `expr`, with each scalar multiple of a sum expanded."""
    terms: list[Term] = []
    for term in get_terms(expr):
        if [*map(type, term.chain)] == [Add]:
            for inner in _distribute_scalars(term.chain[0]):
                terms += get_terms(Mul(term.scale, inner.expr))
        else:
            terms.append(term)
    return terms


def _simplify_difference(context: Context, left: Expr, right: Expr) -> Expr:
    difference = expand_products(expand_definitions(make_difference(left, right)))
    return simplify_result(difference, context.preserved_parts)


def _record_reweighting(context: Context, chain: Chain, form: WeightedForm) -> tuple[Named, Named]:
    """Record the steps to the least-squares form; return the working weights and response."""
    (variable,), design, names = context.variables, form.design, context.objective.scope.names
    diagonal = simplify_result(form.weights, context.preserved_parts)
    weights = Named(make_fresh_name(names, "W", "D", "Omega"), Diag(diagonal))
    correction = min(
        (
            simplify_result(Div(slopes, diagonal), context.preserved_parts)
            for slopes in (negate_expression(form.slopes), Neg(form.slopes))
        ),
        key=estimate_cost,
    )
    response = Named(
        make_fresh_name(names, "z", "u", "zeta"),
        Add(Mul(design, variable), *(term.expr for term in get_addends(correction))),
    )

    def add_nonzero(first: Expr, second: Expr) -> Expr:
        return first if is_zero(second) else Add(first, *(x.expr for x in get_terms(second)))

    def make_update(value: Expr) -> Relation:
        return Relation(":=", variable, value)

    gram = Mul(Transpose(design), weights, design)
    inverse = Inverse(add_nonzero(gram, form.other_hessian))
    gradient = context.gradients[0]
    chain.add_step(
        "working weights",
        make_update(make_difference(variable, _multiply_flat(inverse, gradient))),
        Phrase(Relation("=", weights, weights.body)),
    )
    remainder = _simplify_difference(
        context, Mul(form.other_hessian, variable), form.other_gradient
    )
    slope_term = negate_expression(Mul(Transpose(design), form.slopes))
    expanded = Add(Mul(*gram.args, variable), slope_term)
    chain.add_step(
        "factor out the inverse",
        make_update(Mul(inverse, add_nonzero(expanded, remainder))),
        Phrase(Relation("=", variable, Mul(inverse, inverse.arg, variable))),
    )
    factors = (Transpose(design), weights, response)
    right_side = factors if is_zero(remainder) else (add_nonzero(Mul(*factors), remainder),)
    chain.add_step(
        "working response",
        make_update(Mul(inverse, *right_side)),
        Phrase(Relation("=", response, response.body)),
    )
    return weights, response


def _derive_newton_system(context: Context) -> Derivation:
    """State the linear equations for the step, one for each variable."""
    loss, variables, directions = context.objective.loss, context.variables, context.directions
    steps, equations = [], []
    for variable, product, gradient in zip(
        variables, context.hessian_products, context.gradients, strict=True
    ):
        before = Relation(
            "=", HessianProduct(loss, variable, *directions), Neg(Gradient(loss, variable))
        )
        equations.append(Relation("=", product, negate_expression(gradient)))
        evidence = context.checker.check_equal(before, equations[-1])
        steps.append(Step("Newton's method", before, equations[-1], evidence, None, Phrase(before)))
    updates = [Relation(":=", v, Add(v, d)) for v, d in zip(variables, directions, strict=True)]
    note = Phrase("Solve the linear equations for ", join_with_and(directions), ", then update.")
    return Derivation(
        _TITLE,
        context.objective,
        steps,
        System(*equations),
        [*equations, *updates],
        [*context.hessian_product.assumptions, "the equations have a solution"],
        [note],
    )
