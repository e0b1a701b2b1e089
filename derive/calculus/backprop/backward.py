"""The backward pass: the adjoint of each definition, from the last to the first."""

from collections import Counter, defaultdict
from typing import NamedTuple

from derive.calculus.assumptions import collect_assumptions, collect_kink_notes
from derive.calculus.backprop.graph import LocalFunction, allocate_name, list_definitions
from derive.calculus.differential import expand_differentials
from derive.calculus.formula_context import FormulaContext
from derive.calculus.gradient import unwrap_single
from derive.calculus.isolate import extract_coefficients
from derive.calculus.kinks import average_limits_at_kinks
from derive.calculus.simplify import normalize_with_definitions
from derive.calculus.vectorize import record_vectorization
from derive.check import Evidence
from derive.derivation import Chain, Phrase, Step
from derive.documents import Derivation
from derive.expr import (
    TWO,
    Add,
    DeriveError,
    Differential,
    Div,
    Expr,
    Gradient,
    Named,
    Relation,
    Transpose,
    make_sum,
    make_zeros,
)
from derive.ops.linalg import make_inner_product
from derive.simplify import is_symmetric, normalize_expression


class Contribution(NamedTuple):
    """The term that one use of a definition or a variable adds to its adjoint."""

    differential: Expr
    coefficient: Expr
    evidence: Evidence


def derive_backpropagation(context: FormulaContext) -> Derivation:
    loss, variables = context.objective.loss, context.variables
    steps, formula = _restate_formula(context)
    definitions = list_definitions([formula], variables)[::-1]
    functions = {each: LocalFunction(context, each) for each in definitions}
    root = LocalFunction(context, Named(loss.name, formula))
    remaining_uses = Counter(x for f in (root, *functions.values()) for x in f.inputs.values())
    used_names = {*context.scope.names, loss.name}
    contributions: dict[Expr, list[Contribution]] = defaultdict(list)
    adjoints: dict[Expr, Named] = {}
    gradients = {variable: make_zeros(variable.shape) for variable in variables}

    for definition, function in [(None, root), *functions.items()]:
        adjoint = adjoints[definition] if definition else None
        local_steps, local_contributions = _differentiate_locally(context, function, adjoint)
        steps += local_steps
        for target, contribution in local_contributions.items():
            contributions[target].append(contribution)
            remaining_uses[target] -= 1
            if remaining_uses[target]:
                continue
            terms = contributions[target]
            total = normalize_expression(make_sum(term.coefficient for term in terms))
            total = average_limits_at_kinks(total, formula, variables)
            subject: Expr
            if isinstance(target, Named):
                name = allocate_name(used_names, "delta", target.name)
                subject = adjoints[target] = Named(name, total)
            else:
                assert target in gradients
                subject = Gradient(loss, variables[variables.index(target)])
                gradients[subject.variable] = total
            steps.append(_build_adjoint_step(subject, target, total, terms))

    results = list(gradients.values())
    differential = make_sum(make_inner_product(g, Differential(v)) for v, g in gradients.items())
    evidence = context.checker.check_equal(Differential(loss), differential)
    steps.append(
        Step(
            "sum over the variables",
            Differential(loss),
            differential,
            evidence,
            Differential(loss),
            "checked against the whole loss",
        )
    )
    return Derivation(
        "Backpropagation",
        context.objective,
        steps,
        unwrap_single(results),
        [
            *(Relation("=", adjoint, adjoint.body) for adjoint in adjoints.values()),
            *(Relation("=", Gradient(loss, v), g) for v, g in gradients.items()),
        ],
        collect_assumptions(formula, results),
        [
            _describe_adjoints(loss, adjoints),
            *collect_kink_notes(formula, variables, "there the formula gives a subgradient"),
        ],
    )


def _restate_formula(context: FormulaContext) -> tuple[list[Step], Expr]:
    """Recognise expanded functions, unless that leaves the formula without a definition."""
    if list_definitions([context.formula], context.variables):
        return context.restatement.get_steps(), context.formula
    chain = Chain(context.checker, context.objective.loss, context.objective.formula)
    record_vectorization(chain)
    formula = normalize_with_definitions(chain.current)
    if not list_definitions([formula], context.variables):
        raise DeriveError(
            "Backpropagation needs a definition that depends on a variable, such as "
            "`h = tanh(W*x)`, and this loss uses none. Name its intermediate values."
        )
    return chain.get_steps(), formula


def _differentiate_locally(
    context: FormulaContext, function: LocalFunction, adjoint: Named | None
) -> tuple[list[Step], dict[Expr, Contribution]]:
    """Rewrite ⟨adjoint, d(value)⟩ in the differentials of the inputs. The loss has no adjoint."""
    subject: Expr = Differential(function.value)
    if adjoint:
        subject = start = make_inner_product(function.add_constant(adjoint), subject)
    else:
        start = Differential(function.value.args[0])
    chain = Chain(function.checker, subject, start)
    expand_differentials(chain, function.inputs)
    coefficients = extract_coefficients(chain.current, chain)
    differential = function.restore_expression(chain.current)
    contributions = {}
    for symbol, target in function.inputs.items():
        coefficient = coefficients.get(symbol, make_zeros(symbol.shape))
        if symbol.is_symmetric and not is_symmetric(coefficient):
            coefficient = Div(Add(coefficient, Transpose(coefficient)), TWO)
        coefficient = function.simplify_expression(coefficient)
        evidence = function.checker.check_gradient(chain.current, symbol, coefficient)
        contributions[target] = Contribution(
            differential, function.restore_expression(coefficient), evidence
        )
    return [function.restore_step(step) for step in chain.get_steps()], contributions


def _build_adjoint_step(
    subject: Expr, target: Expr, total: Expr, terms: list[Contribution]
) -> Step:
    reason = Phrase("the coefficient of ", Differential(target))
    if len(terms) > 1:
        reason = Phrase(reason, f", summed over its {len(terms)} uses")
    return Step(
        "read off the adjoint" if isinstance(target, Named) else "read off the gradient",
        make_sum(term.differential for term in terms),
        total,
        max((term.evidence for term in terms), key=lambda evidence: evidence.error),
        subject,
        reason,
    )


def _describe_adjoints(loss: Expr, adjoints: dict[Expr, Named]) -> Phrase:
    definition, adjoint = next(iter(adjoints.items()))
    return Phrase(
        *("The adjoint ", adjoint, " is the gradient of ", loss, " in ", definition),
        ", and likewise for the other definitions. " if len(adjoints) > 1 else ". ",
        "Evaluate the definitions first, and then these lines in order.",
    )
