"""The declared and implied facts that a generated module exports or validates."""

from fractions import Fraction

from derive import expr as e
from derive.analysis.facts import is_nonnegative
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.calculus.likelihood.densities import get_density
from derive.calculus.likelihood.implied_facts import find_probabilities
from derive.distributions import DISCRETE_SUPPORTS, get_arguments, get_distribution
from derive.expr import ENTRY_FACTS, MATRIX_FACTS, Expr, Objective, Symbol, memoize
from derive.expr.signs import ANY, NONNEGATIVE
from derive.ops import FUNCTIONS, Operation
from derive.simplify import normalize_expression

_EXPORTED_FACTS = (*MATRIX_FACTS, *ENTRY_FACTS)
_IMPLIED_BY_PROBABILITY = ("probability", "positive", "nonnegative")
_PROBABILITY_TOLERANCE = e.Number(Fraction(1, 10**6))  # above float32 rounding error


def collect_constraints(objective: Objective) -> dict[Symbol, tuple[str, ...]]:
    """The facts on each variable that has any, in a fixed order."""
    probabilities = find_probabilities(objective.model) if objective.model else set()
    constraints = {}
    for variable in objective.variables:
        facts = [fact for fact in _EXPORTED_FACTS if fact in variable.facts]
        if "positive definite" in facts:
            facts = [fact for fact in facts if fact != "symmetric"]
        if variable in probabilities or "probability" in facts:
            facts = [fact for fact in facts if fact not in _IMPLIED_BY_PROBABILITY]
            facts.append("probability")
        if facts:
            constraints[variable] = tuple(facts)
    return constraints


def collect_data_requirements(objective: Objective) -> dict[Symbol, tuple[str, ...]]:
    """For each data symbol, its facts, relaxed where the derived formulas remain valid."""
    probabilities = find_probabilities(objective.model) if objective.model else set()
    formula, requirements = objective.formula, {}
    for symbol in objective.data:
        facts = [fact for fact in ENTRY_FACTS if fact in symbol.facts]
        if "positive definite" in symbol.facts:
            facts.append("positive" if symbol.is_scalar else "definite")
        elif symbol.is_symmetric and not symbol.is_scalar:
            facts.append("symmetric")
        relaxed = {}
        if "binary" in facts and is_affine(formula, [symbol]):  # y^2 is never replaced by y
            relaxed["binary"] = "soft_binary"
        if "probability" in facts:
            relaxed |= dict.fromkeys(_IMPLIED_BY_PROBABILITY, "open_probability")
        elif symbol in probabilities:
            relaxed["positive"] = "probability"
            facts.append("positive")
        elif "positive" in facts and _allows_zero(formula, symbol):
            relaxed["positive"] = "nonnegative"
        requirements[symbol] = tuple(dict.fromkeys(relaxed.get(fact, fact) for fact in facts))
    return requirements


def collect_upper_bounds(objective: Objective) -> dict[Symbol, Expr]:
    """Return the inclusive upper bound of each observed symbol whose distribution has one."""
    return {
        law.subject: e.expand_definitions(value)
        for law in (objective.model.distributions if objective.model else ())
        for parameter, value in get_arguments(law).items()
        if parameter.name == get_distribution(law).upper_bound and isinstance(law.subject, Symbol)
    }


def collect_range_violations(objective: Objective) -> list[Expr]:
    """Return expressions that are positive where a parameter is out of range and the loss finite.

    A discrete distribution's loss omits the logarithms that a zero count or label multiplies, and
    log Γ is finite for negative arguments.
    """
    violations = [  # a bound that is an argument or a number is validated with the arguments
        normalize_expression(e.make_difference(symbol, bound))
        for symbol, bound in collect_upper_bounds(objective).items()
        if not isinstance(bound, Symbol | e.Number)
    ]
    # Generated code does not validate a variable's declared sign.
    undeclared = {each: e.make_symbol(each.name, *each.axes) for each in objective.variables}
    for law in objective.model.distributions if objective.model else ():
        distribution = get_distribution(law)
        is_discrete = distribution.support in DISCRETE_SUPPORTS
        for parameter, value in get_arguments(law).items():
            is_revealed = not is_discrete and get_density(distribution).has_base(parameter.name)
            if parameter.constraint not in ("positive", "probability") or is_revealed:
                continue
            margins, tolerance = [value], e.ZERO
            if parameter.constraint == "probability":
                margins.append(e.make_difference(e.ONE, value))
                tolerance = _PROBABILITY_TOLERANCE
            for margin in margins:
                expanded = e.expand_definitions(margin).replace({} if is_discrete else undeclared)
                if not Signs().get_entry_sign(expanded) <= NONNEGATIVE:
                    violations.append(normalize_expression(e.Neg(e.Add(margin, tolerance))))
    return violations


def _allows_zero(formula: Expr, symbol: Symbol) -> bool:
    """Whether a `positive` symbol may be 0, as a penalty coefficient or a sample weight may."""
    nodes = set(formula.walk())
    is_weight = symbol.is_scalar or is_affine(formula, [symbol]) or e.Apply("sqrt", symbol) in nodes
    return is_weight and not any(_vanishes_with(_get_singular_operand(n), symbol) for n in nodes)


def _get_singular_operand(node: Expr) -> Expr:
    """The operand at whose zeros `node` is infinite or discontinuous; 1 if there is none."""
    match node:
        case e.Div(_, operand):
            return operand
        case Operation() if node.get_requirements():
            return node.arg
        case e.Apply(name, args):
            function = FUNCTIONS[name]
            has_jump = function.kink == "0" and function.curvature == ANY  # convex is continuous
            if function.domain == "positive" or has_jump:
                return function.get_operand(args)
        case e.Power(base, exponent) if not is_nonnegative(exponent):
            return base
    return e.ONE


@memoize
def _vanishes_with(expr: Expr, symbol: Symbol) -> bool:
    """Whether `expr` is 0 wherever `symbol` is."""
    match expr:
        case e.Mul(args) | e.Hadamard(args):
            return any(_vanishes_with(arg, symbol) for arg in args)
        case e.Add(args):
            return all(_vanishes_with(arg, symbol) for arg in args)
        case e.Div() | e.Power():
            return _vanishes_with(expr.args[0], symbol)
        case e.Apply(name, (operand,)) if FUNCTIONS[name].is_zero_only_at_zero:
            return _vanishes_with(operand, symbol)
        case Operation() if expr.is_norm or (expr.needs_full_rank and not expr.get_requirements()):
            return _vanishes_with(expr.arg, symbol)  # a norm or a determinant
        case _ if expr.is_linear or isinstance(expr, e.Neg | e.Named):
            return any(_vanishes_with(arg, symbol) for arg in expr.args)
    return expr is symbol
