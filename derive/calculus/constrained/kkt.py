"""The Karush-Kuhn-Tucker conditions."""

from derive.analysis.linearity import is_affine
from derive.analysis.smoothness import find_nondifferentiable_nodes
from derive.calculus.assumptions import collect_assumptions
from derive.calculus.constrained.convexity import is_convex_problem
from derive.calculus.constrained.lagrangian import Lagrangian, build_lagrangian, require_constraints
from derive.calculus.elimination.stage import make_equation
from derive.derivation import Phrase, Step, join_with_and
from derive.documents import Derivation
from derive.expr import ZERO, Expr, Gradient, Objective, Relation, make_sum


def derive_kkt_conditions(objective: Objective) -> Derivation:
    """The result is a tuple of relations, in the order of `group_conditions`."""
    lagrangian = build_lagrangian(objective)
    require_constraints(lagrangian)
    context, groups = lagrangian.context, group_conditions(lagrangian)
    conditions = [relation for group in groups.values() for relation in group]
    names = join_with_and([name for name, group in groups.items() if group])
    notes = [
        Phrase("These state, in order, ", names, "."),
        *describe_multipliers(lagrangian),
        *_describe_validity(lagrangian),
    ]
    steps = [build_definition_step(lagrangian), *context.gradient.steps]
    assumptions = collect_assumptions(context.formula, list(context.gradients))
    return Derivation(
        "KKT conditions", objective, steps, tuple(conditions), conditions, assumptions, notes
    )


def group_conditions(lagrangian: Lagrangian) -> dict[str, list[Expr]]:
    inequalities = lagrangian.inequalities
    return {
        "stationarity": [make_equation(gradient) for gradient in lagrangian.context.gradients],
        "feasibility": [each.relation for each in lagrangian.constraints],
        "dual feasibility": [Relation(">=", each.multiplier, ZERO) for each in inequalities],
        "complementary slackness": [each.slackness for each in inequalities],
    }


def build_definition_step(lagrangian: Lagrangian) -> Step:
    context = lagrangian.context
    name = context.objective.loss
    before = make_sum([lagrangian.objective.loss, *(each.term for each in lagrangian.constraints)])
    evidence = context.checker.check_equal(before, name.body)
    return Step("the Lagrangian", before, name.body, evidence, name)


def build_gradient_steps(lagrangian: Lagrangian) -> list[Step]:
    """Return the Lagrangian, and one step for its gradient in each variable."""
    context = lagrangian.context
    steps = [build_definition_step(lagrangian)]
    for variable, gradient in zip(context.variables, context.gradients, strict=True):
        subject = Gradient(context.objective.loss, variable)
        evidence = context.checker.check_equal(subject, gradient)
        steps.append(Step("differentiate", subject, gradient, evidence, subject))
    return steps


def describe_multipliers(lagrangian: Lagrangian) -> list[str]:
    pairs = [Phrase(each.multiplier, " for ", each.relation) for each in lagrangian.constraints]
    opening = "The multipliers are " if pairs[1:] else "The multiplier is "
    return [*lagrangian.notes, *([Phrase(opening, join_with_and(pairs), ".")] if pairs else [])]


def _describe_validity(lagrangian: Lagrangian) -> list[str]:
    context, variables = lagrangian.context, lagrangian.objective.variables
    optimum = "minimum" if lagrangian.sign > 0 else "maximum"
    necessity = f"Every local {optimum} at which the Lagrangian is differentiable satisfies them"
    if all(is_affine(each.function, variables) for each in lagrangian.constraints):
        notes = [Phrase(f"{necessity}, because the constraints are affine.")]
    else:
        notes = [Phrase(f"{necessity}, if the active constraints' gradients are independent.")]
    if kinks := find_nondifferentiable_nodes(context.formula, variables):
        notes.append(
            Phrase("At a kink of ", kinks[0], ", stationarity requires only that some subgradient")
        )
        notes[-1] = Phrase(notes[-1], " is zero, which need not be the one shown.")
    if is_convex_problem(lagrangian):
        notes.append(Phrase(f"The problem is convex, so each solution is a global {optimum}."))
    else:
        notes.append(
            Phrase(f"The problem is not known to be convex, so a solution need not be a {optimum}.")
        )
    return list(notes)
