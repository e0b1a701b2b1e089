"""One quadratic constraint: an eigenproblem, or a linear formula on an ellipsoid."""

from dataclasses import replace

from derive.analysis.factor_chains import split_scale
from derive.analysis.signs import Signs
from derive.calculus.constrained.candidate import Candidate, simplify_value, substitute_zeros
from derive.calculus.constrained.lagrangian import Lagrangian, build_lagrangian
from derive.calculus.constrained.quadratic_forms import (
    Ellipsoid,
    Quadratic,
    find_ellipsoid,
    split_quadratic,
)
from derive.calculus.elimination.conditions import (
    Condition,
    list_undeclared_facts,
    make_condition,
    minimize_assumptions,
)
from derive.calculus.elimination.stage import EquationStep, UnsolvedError, make_equation
from derive.derivation import Phrase
from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Div,
    Expr,
    Identity,
    Mul,
    Neg,
    Number,
    Power,
    Relation,
    Transpose,
    is_zero,
    make_difference,
    make_product,
)
from derive.expr.signs import NONNEGATIVE, POSITIVE
from derive.ops.eigenvectors import MaxEigenvector, MinEigenvector
from derive.ops.linalg import Diag, make_matrix_power
from derive.ops.reductions import Norm
from derive.ops.spectral import MaxEigenvalue, SymmetricEigenvalues, SymmetricEigenvectors
from derive.simplify import are_equivalent, normalize_expression, to_term


def solve_on_ellipsoid(lagrangian: Lagrangian) -> Candidate | None:
    """Return None unless the formula is quadratic and the only constraint is an ellipsoid."""
    if len(lagrangian.constraints) != 1:
        return None
    function = lagrangian.constraints[0].function
    data = [each for each in lagrangian.objective.data if each in function.symbols]
    facts = list_undeclared_facts(data, Signs())
    if (bound := split_quadratic(lagrangian, function)) and not is_zero(bound.matrix):
        facts = [*facts, make_condition("positive definite", bound.matrix)]
    found = minimize_assumptions(
        list(dict.fromkeys(facts)), Signs(), lambda signs: find_ellipsoid(lagrangian, signs)
    )
    form = found and split_quadratic(lagrangian, lagrangian.objective.formula)
    if not found or not form:
        return None
    ellipsoid, conditions = found
    if is_zero(form.linear) and is_zero(ellipsoid.center):
        return _solve_eigenproblem(lagrangian, form, ellipsoid, conditions)
    return _solve_along_gradient(lagrangian, form, ellipsoid, conditions)


def solve_quotient(lagrangian: Lagrangian) -> Candidate | None:
    """Solve an unconstrained quotient of two quadratic forms, by fixing its denominator at 1."""
    objective = lagrangian.objective
    formula = lagrangian.formula_context.formula
    divisors = [
        Power(base, Number(-power.value))
        for base, power in to_term(formula).scalars
        if isinstance(power, Number) and power.value < 0 and base.depends_on(objective.variables)
    ]
    if lagrangian.constraints or not divisors:
        return None
    denominator = normalize_expression(make_product(divisors))
    numerator = normalize_expression(Mul(formula, denominator))
    variable = objective.variables[0]
    for part in (denominator, numerator):
        form = split_quadratic(lagrangian, part)
        if not form or not is_zero(form.linear) or not is_zero(substitute_zeros(part, [variable])):
            return None
    relation = Relation("=", denominator, ONE)
    restated = build_lagrangian(replace(objective, formula=numerator, constraints=(relation,)))
    if not (candidate := solve_on_ellipsoid(restated)):
        return None
    note = Phrase(
        "Every nonzero multiple of ", variable, " gives the same quotient, so ", relation, " fixes"
    )
    return replace(candidate, argument=Phrase(note, " the scale. ", candidate.argument))


def _solve_eigenproblem(
    lagrangian: Lagrangian, form: Quadratic, ellipsoid: Ellipsoid, conditions: list[Condition]
) -> Candidate:
    (variable,), constraint = lagrangian.objective.variables, ellipsoid.constraint
    is_largest, multiplier = lagrangian.sign < 0, constraint.multiplier
    improvement = normalize_expression(Mul(Number(-lagrangian.sign), form.matrix))
    if not constraint.is_equality and not Signs().get_eigenvalue_sign(improvement) <= NONNEGATIVE:
        raise UnsolvedError(
            "the optimum is not known to lie where ", constraint.relation, " is active"
        )
    scale, chain = split_scale(form.matrix)
    metric_scale, metric_chain = split_scale(ellipsoid.matrix)
    is_sphere = all(isinstance(factor, Identity) for factor in metric_chain)
    radius = Apply("sqrt", ellipsoid.level)
    if _is_outer_square(chain) and Signs().get_eigenvalue_sign(improvement) <= NONNEGATIVE:
        # A matrix of rank one has a single eigenvector with a nonzero eigenvalue.
        direction, length = _apply_inverse(ellipsoid.matrix, chain[0])
        value: Expr = Div(Mul(radius, direction), length)
        eigenvalue: Expr = Mul(scale, Power(length, TWO))
        conditions = [*conditions, _make_nonzero_condition(chain[0])]
    else:
        basis: Expr = Div(ONE, Apply("sqrt", metric_scale))
        reduced = simplify_value(Div(form.matrix, metric_scale))
        if not is_sphere:
            basis = _build_orthonormal_basis(ellipsoid.matrix)
            reduced = Mul(Transpose(basis), form.matrix, basis)
        value = Mul(radius, basis, (MaxEigenvector if is_largest else MinEigenvector)(reduced))
        eigenvalue = MaxEigenvalue(reduced) if is_largest else Neg(MaxEigenvalue(Neg(reduced)))
    factor = normalize_expression(Mul(Number(-constraint.sign), multiplier))
    values = {
        multiplier: simplify_value(Mul(Number(-constraint.sign), eigenvalue)),
        variable: simplify_value(value),
    }
    sides = Mul(form.matrix, variable), Mul(factor, ellipsoid.matrix, variable)
    extreme = "largest" if is_largest else "smallest"
    attained = normalize_expression(Mul(factor, ellipsoid.level))
    quadratic = normalize_expression(Mul(Transpose(variable), form.matrix, variable))
    lines = [
        EquationStep(
            "an eigenproblem" if is_sphere else "a generalised eigenproblem",
            make_equation(*map(normalize_expression, sides)),
        ),
        EquationStep(
            "use the constraint",
            make_equation(quadratic, attained),
            Phrase("after multiplying by ", Transpose(variable)),
        ),
        EquationStep(
            f"take the {extreme} eigenvalue", make_equation(multiplier, values[multiplier])
        ),
    ]
    argument = Phrase(
        Phrase("The feasible set is compact, so an optimum exists, and it is an eigenvector. At"),
        Phrase(
            " each one ",
            make_equation(quadratic, attained),
            f", so the eigenvector of the {extreme}",
        ),
        Phrase(f" eigenvalue is the global {'maximum' if is_largest else 'minimum'}. "),
        Phrase(
            Neg(variable), " is as good, and so is any feasible eigenvector of that eigenvalue."
        ),
    )
    return Candidate(lagrangian, values, lines, conditions, argument)


def _is_outer_square(chain: tuple[Expr, ...]) -> bool:
    return (
        len(chain) == 2
        and chain[0].shape.is_column
        and are_equivalent(Transpose(chain[0]), chain[1])
    )


def _build_orthonormal_basis(metric: Expr) -> Expr:
    """Return R with RᵀMR = I, for the positive definite `metric` M."""
    scales = Div(ONE, Apply("sqrt", SymmetricEigenvalues(metric)))
    return Mul(SymmetricEigenvectors(metric), Diag(scales))


def _apply_inverse(metric: Expr, vector: Expr) -> tuple[Expr, Expr]:
    """Return M⁻¹v and sqrt(vᵀM⁻¹v), for the `metric` M and the `vector` v."""
    direction = normalize_expression(Mul(make_matrix_power(metric, -1), vector))
    if isinstance(metric, Identity):
        return direction, Norm(vector)
    return direction, Apply("sqrt", normalize_expression(Mul(Transpose(vector), direction)))


def _make_nonzero_condition(vector: Expr) -> Condition:
    vector = vector.arg if isinstance(vector, Neg) else vector
    return make_condition("positive", Norm(vector), vector, " is not zero")


def _solve_along_gradient(
    lagrangian: Lagrangian, form: Quadratic, ellipsoid: Ellipsoid, conditions: list[Condition]
) -> Candidate:
    """Solve a formula that is linear, apart from a multiple of the constraint's quadratic form."""
    (variable,), constraint = lagrangian.objective.variables, ellipsoid.constraint
    sign, multiplier = Number(lagrangian.sign), constraint.multiplier
    ratio = normalize_expression(Div(to_term(form.matrix).scale, to_term(ellipsoid.matrix).scale))
    if not is_zero(
        normalize_expression(make_difference(form.matrix, Mul(ratio, ellipsoid.matrix)))
    ):
        raise UnsolvedError(multiplier, " is the root of a secular equation, which has no formula")
    curvature = normalize_expression(Mul(sign, ratio))
    descent = Mul(Neg(sign), Add(form.linear, Mul(TWO, form.matrix, ellipsoid.center)))
    # The numeric coefficient stays outside the norm, where it cancels.
    term = to_term(simplify_value(descent))
    coefficient = Number(abs(term.coefficient))
    vector = simplify_value(Div(term.expr, coefficient))
    if is_zero(vector):
        raise UnsolvedError("the formula is constant where ", constraint.relation, " is active")
    direction, length = _apply_inverse(ellipsoid.matrix, vector)
    radius = normalize_expression(Apply("sqrt", ellipsoid.level))
    weight: Expr = make_difference(Div(Mul(coefficient, length), Mul(TWO, radius)), curvature)
    offset: Expr = Div(Mul(radius, direction), length)
    rule = "substitute in the constraint"
    if constraint.is_equality or Signs().get_entry_sign(Neg(curvature)) <= NONNEGATIVE:
        conditions = [*conditions, _make_nonzero_condition(vector)]
    elif Signs().get_entry_sign(curvature) == POSITIVE:
        weight, rule = Apply("relu", simplify_value(weight)), "by cases"
        offset = Div(Mul(coefficient, direction), Mul(TWO, Add(curvature, weight)))
    else:
        raise UnsolvedError("the sign of ", ratio, " is not known")
    unsigned = Mul(Number(lagrangian.sign * constraint.sign), multiplier)
    values = {
        multiplier: simplify_value(unsigned.replace({multiplier: weight})),
        variable: simplify_value(Add(ellipsoid.center, offset)),
    }
    general = Div(Mul(coefficient, direction), Mul(TWO, Add(curvature, unsigned)))
    name, optimum = lagrangian.context.objective.loss, "minimum" if sign is ONE else "maximum"
    shape = "convex" if sign is ONE else "concave"
    reason = f"the root at which the Lagrangian is {shape}"
    if rule == "by cases":
        reason = "the value that makes the constraint active, or 0 if that value is negative"
    lines = [
        EquationStep(
            "solve", make_equation(variable, simplify_value(Add(ellipsoid.center, general)))
        ),
        EquationStep(rule, make_equation(multiplier, values[multiplier]), reason),
    ]
    argument = Phrase(
        Phrase(
            "With this multiplier ", name, f" is {shape}, so the point is its global {optimum}."
        ),
        Phrase(" It is feasible, and ", name, " equals ", lagrangian.objective.loss, " there, so"),
        f" it is the global {optimum} under the constraint.",
    )
    return Candidate(lagrangian, values, lines, conditions, argument)
