"""A separable quadratic with absolute values or bounds, solved by cases in each entry."""

from derive.analysis.factor_chains import split_scale
from derive.analysis.linear_forms import NotLinearError
from derive.analysis.signs import Signs
from derive.analysis.smoothness import find_kinks
from derive.calculus.constrained.candidate import Candidate, simplify_value
from derive.calculus.constrained.lagrangian import Constraint, Lagrangian
from derive.calculus.convexity.certificate import find_certificate
from derive.calculus.convexity.quadratic import make_equation_sides
from derive.calculus.convexity.steps import get_curvature_name
from derive.calculus.elimination.conditions import (
    Condition,
    list_undeclared_facts,
    make_condition,
    minimize_assumptions,
)
from derive.calculus.elimination.linear import isolate_unknown
from derive.calculus.elimination.stage import EquationStep, UnsolvedError, make_equation
from derive.calculus.elimination.system import find_linear_group
from derive.derivation import Phrase
from derive.expr import (
    TWO,
    ZERO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Mul,
    Neg,
    Number,
    Relation,
    Symbol,
    expand_definitions,
    is_zero,
    make_difference,
    make_fresh_name,
    make_ones,
    make_symbol,
    make_zeros,
)
from derive.expr.signs import NONNEGATIVE, POSITIVE
from derive.simplify import normalize_expression

_Bounds = dict[int, tuple[Constraint, Expr]]  # -1 for the lower bound, and 1 for the upper one


def solve_by_cases(lagrangian: Lagrangian) -> Candidate | None:
    """Return None unless the entries are independent, and each has a kink or a bound."""
    variable, *others = lagrangian.objective.variables
    if others or variable.facts or (bounds := _find_bounds(lagrangian, variable)) is None:
        return None
    formula = lagrangian.objective.formula
    kinks = find_kinks(formula, [variable])
    if not (bounds or kinks) or any(each.args[0].shape != variable.shape for each in kinks):
        return None
    data = [each for each in lagrangian.objective.data if each in formula.symbols]
    found = minimize_assumptions(
        list_undeclared_facts(data, Signs()),
        Signs(),
        lambda signs: _solve_entries(lagrangian, bounds, signs),
    )
    if found:
        found[0].conditions.extend(found[1])
    return found[0] if found else None


def _find_bounds(lagrangian: Lagrangian, variable: Symbol) -> _Bounds | None:
    bounds: _Bounds = {}
    for each in lagrangian.constraints:
        left, right = each.relation.args
        side, bound = (1, right) if left is variable else (-1, left)
        if each.is_equality or variable not in (left, right) or variable in bound.symbols:
            return None
        if side in bounds or each.relation.shape != variable.shape:
            return None
        bounds[side] = each, bound
    return bounds


def _solve_entries(lagrangian: Lagrangian, bounds: _Bounds, signs: Signs) -> Candidate | None:
    context = lagrangian.formula_context
    (variable,), names = context.variables, context.objective.scope.names
    side = expand_definitions(make_equation_sides(context, lagrangian.sign)[variable])
    side = side.transform(_rewrite_step)
    jumps = [
        node
        for node in side.walk()
        if isinstance(node, Apply) and node.function == "sign" and variable in node.symbols
    ]
    if len(jumps) > 1 or any(each.shape != variable.shape for each in jumps):
        return None
    # The subgradient of an absolute value is a second unknown, in which the equation is linear.
    slope = make_symbol(make_fresh_name(names, "s"), *variable.axes)
    side = side.replace(dict.fromkeys(jumps, slope))
    smooth = normalize_expression(side.replace({slope: make_zeros(slope.shape)}))
    penalty = normalize_expression(make_difference(side, smooth))
    if variable in penalty.symbols or not (root := solve_diagonal(smooth, variable, signs)):
        return None
    center, weight = root
    if signs.get_entry_sign(weight) != POSITIVE:
        return None
    if not find_certificate(context, lagrangian.sign, signs):
        return None
    value, lines, cases = center, list[EquationStep](), list[str]()
    if jumps:
        kink = solve_diagonal(jumps[0].args[0], variable, signs)
        strength = solve_diagonal(penalty, slope, signs)
        if not kink or not strength:
            return None
        # sign(k(x − c)) is sign(k) sign(x − c).
        threshold = simplify_value(Div(Hadamard(Apply("sign", kink[1]), strength[1]), weight))
        if not signs.get_entry_sign(threshold) <= NONNEGATIVE:
            return None
        value, lines, cases = _apply_threshold(variable, center, kink[0], threshold)
    values, conditions = {variable: _clip_value(value, bounds)}, list[Condition]()
    if len(bounds) == 2:
        lower, upper = bounds[-1][1], bounds[1][1]
        width = normalize_expression(make_difference(upper, lower))
        if not signs.get_entry_sign(width) <= NONNEGATIVE:
            conditions.append(make_condition("nonnegative", width, Relation("<=", lower, upper)))
    if bounds:
        cases.append(
            Phrase("Without bounds the optimum is ", value, ", and the formula worsens with the")
        )
        cases.append("distance from it, so an entry outside its bounds moves to the nearer one.")
    if not jumps:
        lines = [EquationStep("stationarity", make_equation(lagrangian.context.gradients[0]))]
        for direction, (constraint, bound) in bounds.items():
            excess = make_difference(*((center, bound) if direction > 0 else (bound, center)))
            multiplier = simplify_value(Hadamard(weight, Apply("relu", excess)))
            values[constraint.multiplier] = multiplier
            reason = Phrase("it is 0 unless ", constraint.relation, " is active")
            equation = make_equation(constraint.multiplier, multiplier)
            lines.append(EquationStep("complementary slackness", equation, reason))
    optimum = "minimum" if lagrangian.sign > 0 else "maximum"
    argument = Phrase(
        Phrase(lagrangian.objective.loss, f" is strictly {get_curvature_name(lagrangian.sign)}"),
        " and separable, so each entry is found alone. ",
        *(Phrase(each, " ") for each in cases),
        f"This is the only global {optimum}.",
    )
    lines = [] if jumps and bounds else lines
    return Candidate(lagrangian, values, lines, conditions, argument, is_stationary=not jumps)


def _rewrite_step(node: Expr) -> Expr | None:
    """As sets of subgradients, step(u) and (1 + sign(u))/2 are equal."""
    if isinstance(node, Apply) and node.function == "step":
        return Div(Add(make_ones(node.shape), Apply("sign", *node.args)), TWO)
    return None


def solve_diagonal(side: Expr, unknown: Symbol, signs: Signs) -> tuple[Expr, Expr] | None:
    """Return z and w such that `side` is w .* (`unknown` − z)."""
    if not find_linear_group({unknown: side}):
        return None
    try:
        solved = isolate_unknown(side, unknown, signs, frozenset(), cancel=False)
    except (UnsolvedError, NotLinearError):
        return None
    if not solved.entrywise or len(solved.pivots) > 1:
        return None
    # The pivot may have been rescaled, so the weight is the change from 0 to 1.
    ones = make_ones(unknown.shape)
    at_one, at_zero = (side.replace({unknown: each}) for each in (ones, make_zeros(unknown.shape)))
    weight = simplify_value(make_difference(at_one, at_zero))
    scale, chain = split_scale(weight)
    return solved.value, scale if chain == split_scale(ones)[1] else weight


def _apply_threshold(
    variable: Symbol, center: Expr, kink: Expr, threshold: Expr
) -> tuple[Expr, list[EquationStep], list[str]]:
    """Return the solution of x − `center` + `threshold`·s = 0, with s in ∂|x − `kink`|."""
    distance = normalize_expression(make_difference(center, kink))
    shrunk = Apply("relu", make_difference(Apply("abs", distance), threshold))
    value: Expr = (Mul if variable.is_scalar else Hadamard)(Apply("sign", distance), shrunk)
    value = value if is_zero(kink) else Add(kink, value)
    kink = ZERO if is_zero(kink) else kink
    residual = normalize_expression(make_difference(center, variable))
    offset = normalize_expression(make_difference(variable, kink))
    slackness = Hadamard(offset, residual), Hadamard(threshold, Apply("abs", offset))
    lines = [
        EquationStep(
            "a subgradient is zero",
            Relation("<=", Apply("abs", residual), threshold),
            Phrase("those of ", Apply("abs", offset), " lie between −1 and 1"),
        ),
        EquationStep(
            "away from the kink",
            make_equation(*map(normalize_expression, slackness)),
            Phrase("the subgradient is ", Apply("sign", offset)),
        ),
    ]
    above, below = make_difference(center, threshold), Add(center, threshold)
    cases = Phrase(
        Phrase("A subgradient is zero at ", above, " where ", Relation(">", distance, threshold)),
        Phrase(", at ", below, " where ", Relation("<", distance, Neg(threshold))),
        Phrase(", and at the kink ", kink, " elsewhere, which is soft thresholding."),
    )
    return value, lines, [cases]


def _clip_value(value: Expr, bounds: _Bounds) -> Expr:
    """Select with `where`, since a sum of relus would lose digits to a distant bound."""
    if list(bounds) == [-1] and is_zero(bounds[-1][1]):
        return Apply("relu", value)
    clipped = value
    for direction, (_, bound) in sorted(bounds.items(), reverse=True):
        excess = make_difference(*((value, bound) if direction > 0 else (bound, value)))
        if isinstance(difference := normalize_expression(excess), Number):
            clipped = bound if difference.value > 0 else clipped
        else:
            clipped = Apply("where", excess, bound, clipped)
    return clipped
