"""The verdict on an answer, with finite differences of the loss as the reference."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import islice
from textwrap import indent
from typing import Any

from derive.check import Checker, MismatchError, contains_derivative
from derive.expr import (
    ZERO,
    CheckError,
    DeriveError,
    Expr,
    Gradient,
    Objective,
    ShapeError,
    Symbol,
    make_zeros,
)
from derive.grading.answers import parse_answer, split_answers
from derive.grading.counterexample import describe_counterexample
from derive.grading.diagnostics import MistakeDiagnoser
from derive.grading.equality_chains import list_members, parse_unevaluated_gradient

_INCORRECT = "Incorrect."
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NUMPY_CALL = r"\b(?:np|numpy)\."


@dataclass(frozen=True)
class Verdict:
    correct: bool
    message: str
    quantity: str = "gradient"  # what the last graded statement gives
    first_incorrect_step: int | None = None  # counted from 1

    def __bool__(self) -> bool:
        return self.correct

    def __str__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        border = f"border-left: 4px solid {'#2e7d32' if self.correct else '#c62828'}"
        style = f"{border}; padding-left: 0.8em; white-space: pre-wrap"
        return f'<pre style="{style}">{escape(self.message)}</pre>'


def grade_gradients(objective: Objective, gradients: Sequence[Expr], text: Any) -> Verdict:
    """`text` has an answer for each variable. `gradients` serve only to diagnose a mistake."""
    checker = Checker.from_objective(objective, all_regions=True)
    cases = zip(objective.variables, gradients, split_answers(text, objective), strict=True)
    verdicts = {
        variable: grade_chain(replace(objective, scope=scope), checker, variable, derived, answer)
        for variable, derived, (answer, scope) in cases
    }
    return combine_verdicts(verdicts)


def combine_verdicts(verdicts: Mapping[Symbol, Verdict]) -> Verdict:
    """Return one verdict for the answers in all variables, which give the same quantity."""
    first, *others = verdicts.values()
    if not others:
        return first
    correct = all(verdicts.values())
    wrong = " and ".join(variable.name for variable in verdicts if not verdicts[variable])
    parts = [f"In {variable}:\n{indent(str(verdicts[variable]), '  ')}" for variable in verdicts]
    summary = "Correct." if correct else f"Incorrect in {wrong}."
    steps = (index for index, verdict in enumerate(verdicts.values(), 1) if not verdict)
    return Verdict(correct, "\n".join([summary, *parts]), first.quantity, next(steps, None))


def grade_chain(
    objective: Objective, checker: Checker, variable: Symbol, derived: Expr, written: Any
) -> Verdict:
    reference = Gradient(objective.formula, variable)
    diagnoser = MistakeDiagnoser(objective, checker, variable, derived, reference)
    label_names = {variable.name} if len(objective.variables) > 1 else set()
    members = (
        list_members(written, objective.scope, label_names)
        if isinstance(written, str)
        else [written]
    )
    return grade_members(members, diagnoser)


def grade_members(
    members: Sequence[Any], diagnoser: MistakeDiagnoser, values: Mapping[Expr, Expr] | None = None
) -> Verdict:
    """Grade each member of a chain, with `values` substituted into it.

    Every member is parsed first, so that a syntax error raises and is never a verdict.
    """
    answers = []
    for index, member in enumerate(members):
        try:
            answers.append(_parse_member(member, diagnoser, is_last=index == len(members) - 1))
        except DeriveError as error:
            if len(members) == 1:
                raise
            raise DeriveError(
                f"Cannot read {_describe_member(index)} of the chain. {error}"
            ) from None
    for index, (member, answer) in enumerate(zip(members, answers, strict=True)):
        answer = answer.replace(values) if values and isinstance(answer, Expr) else answer
        verdict = replace(
            _grade_member(member, answer, diagnoser), quantity=diagnoser.quantity.lower()
        )
        if not verdict:
            message = verdict.message
            if len(members) > 1:
                heading = f"Incorrect at {_describe_member(index)} of the chain:"
                reasons = message.removeprefix(_INCORRECT).lstrip()
                message = f"{heading} {str(member).strip('$ ')}\n{reasons}"
            return replace(verdict, message=message, first_incorrect_step=index + 1)
    return verdict


def _describe_member(index: int) -> str:
    return f"the {_ORDINALS[index]} member" if index < len(_ORDINALS) else f"member {index + 1}"


def _parse_member(member: Any, diagnoser: MistakeDiagnoser, is_last: bool) -> Expr | ShapeError:
    """Return the parsed `member`, or the ShapeError that makes it incorrect."""
    variable, scope = diagnoser.variable, diagnoser.objective.scope
    if isinstance(member, Expr) and diagnoser.quantity == "differential":
        return member
    may_be_unevaluated = not is_last and diagnoser.quantity == "gradient"
    if may_be_unevaluated and (gradient := parse_unevaluated_gradient(member, variable, scope)):
        return gradient
    entrywise = _rewrite_numpy_operators(member)
    # With `@` as the only NumPy syntax, `*` is a matrix product wherever the shapes allow it.
    spellings = (
        [entrywise, member] if entrywise and re.search(_NUMPY_CALL, member) else [member, entrywise]
    )
    errors = []
    for spelling in spellings if entrywise else [member]:
        try:
            return parse_answer(spelling, variable, scope)
        except ShapeError as error:
            errors.append(error)
    if entrywise and not any(diagnoser.find_text_mistakes(member)):  # it may be valid NumPy
        raise DeriveError(f"NumPy broadcasting is not supported. {errors[0]}")
    return errors[spellings.index(member)]


def _rewrite_numpy_operators(member: Any) -> str | None:
    """Return NumPy-style text with `*`, `/` and `**` made entrywise; None if that is no change."""
    if not isinstance(member, str) or not re.search(f"{_NUMPY_CALL}|@", member):
        return None
    rewritten = re.sub(r"(?<!\.)[*/]", r" .\g<0> ", member.replace("**", " .^ "))
    return rewritten if rewritten != member else None


def _grade_member(member: Any, answer: Expr | ShapeError, diagnoser: MistakeDiagnoser) -> Verdict:
    checker, variable = diagnoser.checker, diagnoser.variable
    if isinstance(answer, ShapeError):
        diagnosis = islice(
            diagnoser.find_text_mistakes(member if isinstance(member, str) else ""), 1
        )
        return _make_incorrect_verdict("Its shapes do not fit.", *diagnosis, details=[str(answer)])
    answer = make_zeros(variable.shape) if answer is ZERO else answer
    if answer.shape != variable.shape:
        subject = f"a gradient in {variable}" if variable.name else f"the {diagnoser.quantity}"
        shapes = f"It is {answer.shape}, but {subject} is {variable.shape}."
        return _make_incorrect_verdict(
            f"The shape is wrong. {shapes}", *diagnoser.explain_mistake(answer)
        )
    reference = diagnoser.reference
    try:
        evidence = checker.check_equal(reference, answer)
    except MismatchError as error:
        details = describe_counterexample(
            checker, reference, answer, error.point, diagnoser.quantity
        )
        reasons = [] if contains_derivative(answer) else diagnoser.explain_mistake(answer)
        return _make_incorrect_verdict(*reasons, details=details)
    except CheckError as error:
        return _make_incorrect_verdict(str(error))
    subject = "formula" if diagnoser.objective.sense == "differentiate" else "loss"
    return Verdict(True, f"Correct. Checked against the {subject} by {evidence}.")


def _make_incorrect_verdict(*reasons: str, details: Sequence[str] = ()) -> Verdict:
    return Verdict(False, "\n".join([" ".join([_INCORRECT, *reasons]), *details]))
