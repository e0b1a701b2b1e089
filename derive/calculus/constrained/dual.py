"""The Lagrange dual, where the Lagrangian's optimum in the variables has a closed form."""

from dataclasses import replace

from derive.analysis.factor_chains import split_scale
from derive.analysis.facts import is_nonnegative
from derive.analysis.linear_forms import NotLinearError
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs, is_definite
from derive.calculus.constrained.candidate import (
    list_equation_lines,
    simplify_value,
    substitute_zeros,
)
from derive.calculus.constrained.convexity import is_convex_problem
from derive.calculus.constrained.kkt import build_gradient_steps, describe_multipliers
from derive.calculus.constrained.lagrangian import Lagrangian, build_lagrangian, require_constraints
from derive.calculus.context import Context
from derive.calculus.elimination.conditions import Condition, make_sampling_constraints
from derive.calculus.elimination.linear import isolate_unknown
from derive.calculus.elimination.stage import UnsolvedError, make_equation, substitute_values
from derive.calculus.elimination.system import find_linear_group
from derive.calculus.stationary.plan import Plan, build_plan
from derive.check import Checker
from derive.check.solutions import SolutionChecker
from derive.derivation import Chain, Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import (
    TWO,
    ZERO,
    Add,
    Div,
    Expr,
    Named,
    NoClosedForm,
    Objective,
    Relation,
    Symbol,
    expand_definitions,
    is_zero,
    make_fresh_name,
    make_product,
    make_size,
    make_sum,
)
from derive.expr.nodes import IMPLIED_FACTS
from derive.expr.signs import NEGATIVE, POSITIVE
from derive.ops.linalg import make_inner_product
from derive.parsing import parse_problem_file
from derive.printing import disambiguate_identities, format_plain
from derive.simplify import estimate_cost, negate_expression, normalize_expression, to_term
from derive.simplify.normal_form import get_addends


def derive_dual(objective: Objective) -> Derivation:
    """The result is the dual as the text of a problem file. Raises NoClosedForm."""
    lagrangian = build_lagrangian(objective)
    require_constraints(lagrangian)
    context, steps = lagrangian.context, build_gradient_steps(lagrangian)
    gradients = dict(zip(context.variables, context.gradients, strict=True))
    linear = {v: slope for v, slope in gradients.items() if not slope.depends_on(gradients)}
    reduced = substitute_zeros(context.formula, linear)
    steps += _build_linear_steps(context, reduced, linear)
    others = tuple(variable for variable in context.variables if variable not in linear)
    inner = Context(replace(context.objective, formula=reduced, variables=others))
    plan = _optimize_inner(inner, steps) if others else Plan([], [], [])
    domain = [*plan.solution.values(), *make_sampling_constraints(plan.conditions)]
    substituted = substitute_values(reduced, plan.solution)
    scope = context.objective.scope
    function = Named(make_fresh_name(scope.names, "g", "D"), _simplify_dual(inner, plan))
    checker = Checker(scope.symbols, lagrangian.multipliers, [substituted, *domain])
    evidence = checker.check_equal(substituted, function.body)
    steps.append(Step("substitute", substituted, function.body, evidence, function))
    on_data = [each for each in plan.conditions if not each.depends_on(lagrangian.multipliers)]
    constraints = [
        *(Relation("<=", ZERO, each.multiplier) for each in lagrangian.inequalities),
        *(_make_bound(each) for each in plan.conditions if each not in on_data),
        *(make_equation(_drop_coefficient(slope)) for slope in linear.values()),
    ]
    for constraint in constraints:
        if not constraint.depends_on(lagrangian.multipliers):
            raise NoClosedForm(Phrase("The dual function is finite only if ", constraint, "."))
    multipliers, constraints, notes = _eliminate_slack(lagrangian, function.body, constraints)
    source = _write_source(lagrangian, multipliers, function.body, constraints)
    _check_source(source, checker, function.body, multipliers)
    notes = [
        _describe_dual(lagrangian, function, multipliers),
        *describe_multipliers(lagrangian),
        *notes,
        *(Phrase("The primal solution is ", make_equation(*each), ".") for each in plan.in_order),
        _describe_gap(lagrangian),
    ]
    conclusions: list[Expr] = [make_equation(function, function.body), *constraints]
    return Derivation("Dual problem", objective, steps, source, conclusions, list(on_data), notes)


def _drop_coefficient(expr: Expr) -> Expr:
    term = to_term(expr)
    return expr if is_zero(expr) else replace(term, coefficient=term.coefficient**0).expr


def _build_linear_steps(context: Context, reduced: Expr, slopes: dict[Symbol, Expr]) -> list[Step]:
    if not slopes:
        return []
    loss = context.objective.loss
    chain = Chain(context.checker, loss, loss.body)
    terms = [make_inner_product(slope, variable) for variable, slope in slopes.items()]
    reason = Phrase("it is unbounded in ", join_with_and(list(slopes)), " unless each slope is 0")
    chain.add_step("separate the linear terms", make_sum([reduced, *terms]), reason)
    return chain.get_steps()


def _optimize_inner(inner: Context, steps: list[Step]) -> Plan:
    """Return the optimum of the Lagrangian, and append its checked steps to `steps`."""
    try:
        plan = build_plan(inner)
    except UnsolvedError as failure:
        raise NoClosedForm(
            Phrase(
                "The dual needs the optimum of the Lagrangian ",
                Phrase(inner.objective.formula, " in closed form, but ", failure.args[0]),
                ". Use derive_kkt_conditions().",
            )
        ) from None
    domain = make_sampling_constraints(plan.conditions)
    checker = SolutionChecker(inner.objective, plan.solution, domain)
    checker.check_optimality(strict=plan.has_definite_hessian)
    for line in list_equation_lines(line for stage in plan.stages for line in stage.lines):
        evidence = checker.check_equation(line.equation)
        steps.append(Step(line.rule, steps[-1].after, line.equation, evidence, None, line.reason))
    return plan


def _simplify_dual(inner: Context, plan: Plan) -> Expr:
    formula, variables = inner.objective.formula, list(inner.variables)
    forms = [substitute_values(formula, plan.solution)]
    if variables and all(is_affine(gradient, variables) for gradient in inner.gradients):
        # At its stationary point x, a quadratic q is q(0) + ∇q(0)ᵀx/2.
        halves = (
            Div(
                make_inner_product(substitute_zeros(gradient, variables), plan.solution[variable]),
                TWO,
            )
            for variable, gradient in zip(variables, inner.gradients, strict=True)
        )
        forms.insert(0, Add(substitute_zeros(formula, variables), *halves))
    return min((simplify_value(expand_definitions(each)) for each in forms), key=estimate_cost)


def _make_bound(condition: Condition) -> Relation:
    """Return the closure of a condition on the multipliers."""
    if condition.subject and condition.kind == "positive definite":
        scale, chain = split_scale(condition.subject)
        if is_definite(make_product(chain)):
            return Relation(
                "<=", ZERO, _drop_coefficient(scale) if is_nonnegative(scale) else scale
            )
    if condition.subject is None or condition.kind not in ("positive", "nonnegative"):
        raise NoClosedForm(
            Phrase("The dual needs the constraint that ", condition, ", which is not supported.")
        )
    return _make_nonnegativity(condition.subject)


def _eliminate_slack(
    lagrangian: Lagrangian, function: Expr, constraints: list[Relation]
) -> tuple[list[Symbol], list[Relation], list[str]]:
    """Eliminate each multiplier that occurs only in its own bound and in one equality."""
    multipliers, notes = list(lagrangian.multipliers), list[str]()
    constraints = list(dict.fromkeys(constraints))
    for multiplier in reversed([each.multiplier for each in lagrangian.inequalities]):
        uses = [each for each in constraints if multiplier in each.symbols]
        if multiplier in function.symbols or [each.sign for each in uses] != ["<=", "="]:
            continue
        side = uses[1].left
        if side.shape != multiplier.shape or not find_linear_group({multiplier: side}):
            continue
        try:
            solved = isolate_unknown(side, multiplier, Signs(), frozenset())
        except (UnsolvedError, NotLinearError):
            continue
        pivot_signs = {Signs().get_entry_sign(pivot) for pivot in solved.pivots}
        is_determined = solved.entrywise and pivot_signs <= {POSITIVE, NEGATIVE}
        if is_determined and solved.value.depends_on(multipliers):
            multipliers.remove(multiplier)
            constraints = [each for each in constraints if each not in uses]
            constraints.append(_make_nonnegativity(solved.value))
            equation = make_equation(multiplier, solved.value)
            notes.append(Phrase("The equation ", equation, " eliminates ", multiplier, "."))
    return multipliers, constraints, notes


def _make_nonnegativity(expr: Expr) -> Relation:
    """Return 0 <= `expr`, with its negative terms moved to the left."""
    terms = get_addends(normalize_expression(expr))
    left = make_sum(negate_expression(term.expr) for term in terms if term.coefficient < 0)
    return Relation("<=", left, make_sum(term.expr for term in terms if term.coefficient > 0))


def _write_source(
    lagrangian: Lagrangian, multipliers: list[Symbol], function: Expr, constraints: list[Relation]
) -> str:
    scope = lagrangian.context.objective.scope

    def format_expression(expr: Expr) -> str:
        return format_plain(disambiguate_identities(scope, expand_definitions(expr)))

    def format_constraint(relation: Relation) -> str:
        left, right = ("0" if is_zero(each) else format_expression(each) for each in relation.args)
        return f"{left} {relation.sign} {right}"

    symbols = [*lagrangian.objective.data, *map(_drop_facts, multipliers)]
    goal = f"{'maximize' if lagrangian.sign > 0 else 'minimize'} over "
    goal += f"{', '.join(each.name for each in multipliers)}: {format_expression(function)}"
    if constraints:
        goal += f" subject to {', '.join(map(format_constraint, constraints))}"
    return "\n".join([*map(_format_declaration, symbols), goal, ""])


def _drop_facts(symbol: Symbol) -> Symbol:
    return symbol.replace_fields(facts=frozenset())


def _format_declaration(symbol: Symbol) -> str:
    shape = " x ".join(format_plain(make_size(axis)) for axis in symbol.axes) or "scalar"
    if symbol.label_count:
        return f"{symbol.name}: {shape} labels {symbol.label_count}"
    facts = symbol.facts - {IMPLIED_FACTS.get(fact) for fact in symbol.facts}
    return " ".join([f"{symbol.name}:", shape, *sorted(facts)])


def _check_source(source: str, checker: Checker, function: Expr, multipliers: list[Symbol]) -> None:
    """Check that `source` parses to the dual function."""
    parsed = parse_problem_file(source)
    assert isinstance(parsed, Objective)
    by_name = {each.name: each for each in (*checker.symbols, *multipliers)}
    symbols = {each: by_name.get(each.name, each) for each in parsed.scope.symbols}
    checker.check_equal(function, parsed.formula.replace(symbols))


def _describe_dual(lagrangian: Lagrangian, function: Named, multipliers: list[Symbol]) -> str:
    verb = "maximises" if lagrangian.sign > 0 else "minimises"
    over = join_with_and(multipliers)
    return Phrase(f"The dual {verb} ", function, " over ", over, ", under any constraints shown.")


def _describe_gap(lagrangian: Lagrangian) -> str:
    bound = (
        "a lower bound on the minimum" if lagrangian.sign > 0 else "an upper bound on the maximum"
    )
    if not is_convex_problem(lagrangian):
        return f"Each value is {bound}. The problem is not known to be convex, so a gap may remain."
    variables = lagrangian.objective.variables
    are_affine = all(is_affine(each.function, variables) for each in lagrangian.constraints)
    point = "is feasible" if are_affine else "is strictly feasible"
    return (
        f"Each value is {bound}. The problem is convex, so the two optimal values are equal if "
        f"an interior point of the formula's domain {point}."
    )
