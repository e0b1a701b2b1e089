"""Convexity of a constrained problem: of its formula, and of its feasible set."""

from dataclasses import replace

from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs
from derive.calculus.constrained.lagrangian import Constraint, Lagrangian, build_lagrangian
from derive.calculus.constrained.quadratic_forms import find_ellipsoid
from derive.calculus.context import Context
from derive.calculus.convexity import Convexity, derive_convexity
from derive.calculus.convexity.certificate import find_certificate
from derive.calculus.convexity.steps import get_curvature_name
from derive.check.curvature import check_midpoint_convexity
from derive.derivation import Phrase, Step
from derive.documents import Derivation


def is_convex_problem(lagrangian: Lagrangian) -> bool:
    """Return whether the declarations imply a convex feasible set and the required curvature."""
    context = lagrangian.formula_context
    return all(_is_convex(lagrangian, each) for each in lagrangian.constraints) and bool(
        find_certificate(context, lagrangian.sign, Signs())
    )


def _is_convex(lagrangian: Lagrangian, constraint: Constraint) -> bool:
    if is_affine(constraint.function, lagrangian.objective.variables):
        return True
    # A sum with arbitrary nonnegative weights is convex exactly if each entry is.
    return not constraint.is_equality and bool(
        find_certificate(lagrangian.make_context(constraint.term), constraint.sign, Signs())
    )


def derive_constrained_convexity(context: Context) -> Derivation:
    """The verdict is positive only if the feasible set is convex too."""
    derivation, lagrangian = derive_convexity(context), build_lagrangian(context.objective, context)
    loss, curvature = context.objective.loss, get_curvature_name(lagrangian.sign)
    uncertified = [each for each in lagrangian.constraints if not _is_convex(lagrangian, each)]
    if derivation.result.holds and not uncertified:
        steps = [_build_constraint_step(lagrangian, each) for each in lagrangian.inequalities]
        note = (
            "Each equality is affine and each inequality bounds a convex function from above, so "
            "the feasible set is convex, and the same is true of the constrained problem."
        )
        return replace(
            derivation, steps=[*derivation.steps, *steps], notes=[*derivation.notes, note]
        )
    verdict = Convexity("unknown")
    verdict.holds = None
    if not uncertified:
        cause = Phrase("the feasible set is convex, but ", loss, f" may not be {curvature} on it")
    elif uncertified[0].is_equality and find_ellipsoid(lagrangian, Signs()):
        verdict = Convexity(f"not {curvature}")
        verdict.holds = False
        cause = Phrase(
            uncertified[0].relation,
            " is the surface of an ellipsoid, which does not contain the midpoint of a chord",
        )
    else:
        cause = Phrase(uncertified[0].relation, " is not known to define a convex set")
    verdict.curvature = derivation.result.curvature
    notes = [
        Phrase("Without the constraints, the verdict on ", loss, f" is: {derivation.result}."),
        Phrase(f"With them it is: {verdict}, because ", cause, "."),
    ]
    return replace(derivation, result=verdict, notes=list(notes))


def _build_constraint_step(lagrangian: Lagrangian, constraint: Constraint) -> Step:
    checker = lagrangian.make_context(constraint.term).checker
    evidence = check_midpoint_convexity(checker, constraint.term, constraint.sign)
    return Step("a convex constraint", constraint.function, constraint.relation, evidence)
