"""A complete derivation, and its conversion to the blocks of a document."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count, groupby
from typing import Any

from derive.derivation.steps import Phrase, Step, join_with_and
from derive.documents.blocks import (
    Block,
    Equations,
    Heading,
    Line,
    Math,
    Paragraph,
    iterate_parts,
    join_phrases,
)
from derive.documents.captions import build_caption
from derive.documents.document import Document
from derive.documents.layout import fit_blocks, to_lines
from derive.documents.problem_statement import build_problem_blocks
from derive.documents.textbook_notation import add_estimate_hats, define_notation
from derive.expr import (
    Distributed,
    Expr,
    Gradient,
    Named,
    Number,
    Objective,
    Partial,
    Relation,
    System,
)

_BLANK = Math("_" * 24, r"\underline{\hspace{14em}}")
# The remedy in an error message, which is addressed to a programmer.
_SOLVER_CALL = re.compile(r"numeric\.minimize\(problem\.compile\(\)[^)]*\)(, which iterates)?")

# The equation number of each result so far, by its two sides; None if it has no number.
ResultNumbers = Mapping[tuple[Expr | None, Expr], int | None]


class ResultTuple(tuple[Any, ...]):
    """One result for each variable, which Jupyter typesets."""

    def _repr_latex_(self) -> str | None:
        if not all(isinstance(each, Expr | ResultTuple) for each in self):
            return None
        parts = (str(each._repr_latex_()).strip("$") for each in self)
        return r"$\left(" + r",\quad ".join(parts) + r"\right)$"


class StepList(list[Step]):
    """The steps of a derivation, which Jupyter typesets."""

    def _repr_markdown_(self) -> str:
        return Document("", _build_step_blocks(self, verbose=False))._repr_markdown_()


@dataclass(frozen=True, repr=False)
class Derivation:
    title: str
    objective: Objective
    steps: list[Step]
    result: Any  # an expression; a tuple of them for several variables
    conclusions: list[Expr]  # the result as relations, to be shown
    assumptions: list[str] = field(default_factory=list)  # often Phrases, as the notes are
    notes: list[str] = field(default_factory=list)  # complete sentences that follow the result

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", StepList(self.steps))
        if type(self.result) is tuple:
            object.__setattr__(self, "result", ResultTuple(self.result))

    def document(self, verbose: bool = False, exercise: bool = False) -> Document:
        """Return the parsed problem and the steps.

        `verbose` expands each step into its substeps; `exercise` leaves each line blank.
        """
        problem = build_statement(self.objective)
        title = Phrase(problem.title, ": ", self.title) if problem.title else self.title
        blocks = _build_section_blocks(self, self.steps, verbose, exercise)
        blocks = list(define_notation([*problem.blocks, *blocks], self.objective))
        return Document(
            title, blocks + _build_check_blocks([] if exercise else self.steps, verbose)
        )

    def latex(self, document: bool = False, verbose: bool = False) -> str:
        """A fragment that needs only amsmath and amssymb, or a complete one if `document`."""
        return self.document(verbose).latex(document)

    def markdown(self, verbose: bool = False) -> str:
        return self.document(verbose).markdown()

    def html(self, verbose: bool = False) -> str:
        return self.document(verbose).html()

    def _repr_markdown_(self) -> str:
        return self.document()._repr_markdown_()

    def __repr__(self) -> str:
        return self.document().text()


def build_statement(objective: Objective) -> Document:
    """Return a document that contains only the parsed problem."""
    return Document(
        objective.title, fit_blocks(build_problem_blocks(objective), objective, max_lines=4)
    )


def build_report(
    objective: Objective,
    derivations: Sequence[Derivation],
    failures: Sequence[tuple[str, str]] = (),
    verbose: bool = False,
    exercise: bool = False,
) -> Document:
    """Return the parsed problem, its derivations, and a (title, message) for each of `failures`."""
    blocks = list(build_statement(objective).blocks)
    numbers = count(1)
    results: dict[tuple[Expr | None, Expr], int | None] = {}
    for position, derivation in enumerate(derivations):
        steps = list(_collapse_repeated_steps(derivation.steps, derivations[:position], results))
        blocks.append(Heading(derivation.title))
        if _repeats_partial_derivatives(derivation, derivations[:position]):
            steps = []
            blocks.append(Paragraph("The gradient in a scalar is the derivative found above."))
        for block in _build_section_blocks(derivation, steps, verbose, exercise):
            blocks.append(block := _number_equations(block, numbers))
            if isinstance(block, Equations) and block.highlighted:
                results = dict.fromkeys(_list_results(derivation), block.lines[0].number) | results
    # The explanation of a failure can contain the answer to an exercise.
    for title, message in () if exercise and derivations else failures:
        paragraph = Paragraph(_remove_solver_call(message))
        blocks += [Heading(title), *fit_blocks([paragraph], objective)]
    checked_steps = [] if exercise else [step for each in derivations for step in each.steps]
    blocks = [*define_notation(blocks, objective), *_build_check_blocks(checked_steps, verbose)]
    return Document(objective.title or "Derivation", blocks)


def _remove_solver_call(message: str) -> Phrase:
    return Phrase(
        *(
            _SOLVER_CALL.sub("an iterative solver", part) if type(part) is str else part
            for part in iterate_parts(message)
        )
    )


def _number_equations(block: Block, numbers: Iterator[int]) -> Block:
    """Number each step of `block`; a result has one number for all its lines."""
    if not isinstance(block, Equations):
        return block
    lines = (
        replace(line, number=next(numbers))
        if (index == 0 if block.highlighted else line.reason and line.right is not None)
        else line
        for index, line in enumerate(block.lines)
    )
    return replace(block, lines=tuple(lines))


def _list_results(derivation: Derivation) -> list[tuple[Expr, Expr]]:
    relations = (each for each in derivation.conclusions if isinstance(each, Relation))
    return [(each.left, each.right) for each in relations if each.sign == "="]


def _repeats_partial_derivatives(derivation: Derivation, previous: Sequence[Derivation]) -> bool:
    """Return whether every result is a gradient in a scalar whose derivative `previous` has."""
    derived = {
        (left.arg, left.variable)
        for each in previous
        for left, _ in _list_results(each)
        if isinstance(left, Partial) and not left.indices
    }
    results = _list_results(derivation)
    return bool(results) and all(
        isinstance(left, Gradient) and (left.arg, left.variable) in derived for left, _ in results
    )


def build_derivation_blocks(
    derivation: Derivation,
    verbose: bool = False,
    previous_derivations: Sequence[Derivation] = (),
) -> list[Block]:
    """The steps, the result, the assumptions, and a summary of the checks."""
    results: ResultNumbers = {
        result: None for each in previous_derivations for result in _list_results(each)
    }
    steps = _collapse_repeated_steps(derivation.steps, previous_derivations, results)
    blocks = _build_section_blocks(derivation, steps, verbose, exercise=False)
    return blocks + _build_check_blocks(derivation.steps, verbose)


def _build_section_blocks(
    derivation: Derivation, steps: Iterable[Step], verbose: bool, exercise: bool
) -> list[Block]:
    blocks = [*_build_step_blocks(steps, verbose), *_build_result_blocks(derivation)]
    if exercise:
        blocks = [_blank_answers(block, derivation) for block in blocks]
    elif derivation.notes:
        blocks.append(Paragraph(join_phrases(" ", derivation.notes)))
    return fit_blocks(blocks, derivation.objective)


def _blank_answers(block: Block, derivation: Derivation) -> Block:
    """Keep the reasons of `block`, and each left side that only names what is to be found."""
    if not isinstance(block, Equations):
        return block
    subjects = {None, *(step.subject for step in derivation.steps)}

    def blank_line(line: Line) -> Line:
        if line.right is None:
            return line
        if block.highlighted or line.sign == ":=" or line.left in subjects:
            return replace(line, right=_BLANK)
        return Line(None, "", _BLANK, line.reason)

    return replace(block, lines=tuple(map(blank_line, block.lines)))


def _build_check_blocks(steps: Sequence[Step], verbose: bool) -> list[Block]:
    if not steps:
        return []
    return [Paragraph(describe_checks(steps, verbose), "Checked", is_small_print=True)]


def build_summary_blocks(derivation: Derivation) -> list[Block]:
    return fit_blocks(_build_result_blocks(derivation), derivation.objective)


def _build_result_blocks(derivation: Derivation) -> list[Block]:
    """Return the result together with its assumptions."""
    blocks: list[Block] = []
    if derivation.conclusions:
        conclusions = add_estimate_hats(derivation.conclusions, derivation.objective)
        lines = tuple(line for each in conclusions for line in to_lines(each))
        blocks.append(Equations(lines, highlighted=True))
    if derivation.assumptions:
        blocks.append(
            Paragraph(Phrase(join_phrases("; ", derivation.assumptions), "."), "Assumptions")
        )
    return blocks


def _collapse_repeated_steps(
    steps: Sequence[Step], previous_derivations: Sequence[Derivation], results: ResultNumbers
) -> Iterator[Step]:
    """Replace each run of steps in `previous_derivations` by the `results` that it reaches."""
    seen = {
        (step.subject, step.before, step.after)
        for each in previous_derivations
        for step in each.steps
    }

    def is_repeated(step: Step) -> bool:
        is_result = step.before is step.subject and (step.subject, step.after) in results
        return is_result or (step.subject, step.before, step.after) in seen

    def recall_step(step: Step) -> Step:
        number = results.get((step.subject, step.after))
        rule = f"equation ({number})" if number else "as derived above"
        return replace(step, rule=rule, reason="", substeps=())

    runs = [list(run) for _, run in groupby(steps, is_repeated)]
    for run, following in zip(runs, [*runs[1:], []], strict=False):
        recalled = [step for step in run if (step.subject, step.after) in results]
        if not is_repeated(run[0]) or (len(run) == 1 and not recalled):
            yield from run
            continue
        if following and following[0].before is run[-1].after and run[-1] not in recalled:
            recalled.append(run[-1])
        if following or len(runs) == 1:  # otherwise no later step uses the run
            yield from map(recall_step, recalled or run[-1:])


def _build_step_blocks(steps: Iterable[Step], verbose: bool) -> list[Block]:
    """Group `steps` so that expression rewrites and equation steps are aligned separately."""
    runs: list[list[Step]] = []
    for step in steps:
        last = runs[-1][-1] if runs else None
        has_same_subject = (
            last and isinstance(step.after, Relation) and step.after.left is last.subject
        )
        if not last or (
            _is_statement(step.after) != _is_statement(last.after) and not has_same_subject
        ):
            runs.append([])
        runs[-1].append(step)
    return [Equations(tuple(_generate_step_lines(run, verbose))) for run in runs]


def _is_statement(expr: Expr) -> bool:
    return isinstance(expr, Relation | System | Distributed)


def _generate_step_lines(steps: Iterable[Step], verbose: bool) -> Iterator[Line]:
    previous = None
    for step in steps:
        displayed = [(step, build_caption(step))]
        if verbose and step.substeps:
            yield Line(
                None, "", None, Phrase(f"in {len(step.substeps)} parts, ", build_caption(step))
            )
            displayed = [
                (substep, Phrase("· ", build_caption(substep))) for substep in step.substeps
            ]
        for each, reason in displayed:
            definitions = _build_redefinition_lines(each, reason)
            yield from definitions or _build_lines(each, previous, reason)
            previous = None if definitions else each


def _build_redefinition_lines(step: Step, reason: str) -> list[Line]:
    """Return the definitions that `step` rewrites, if its formula would appear unchanged."""
    before = set(step.before.walk())
    changed = [
        node
        for node in step.after.walk()
        if isinstance(node, Named) and not node.call and node not in before
    ]
    if not changed or _is_statement(step.after) or str(step.before) != str(step.after):
        return []
    return to_lines(System(*(Relation("=", each, each.body) for each in changed)), reason)


def _build_lines(step: Step, previous: Step | None, reason: str) -> list[Line]:
    if _is_statement(step.after):
        return to_lines(step.after, reason)
    is_continuation = (
        previous and previous.subject is step.subject and previous.after is step.before
    )
    return [Line(None if is_continuation else step.subject or step.before, "=", step.after, reason)]


def describe_checks(steps: Sequence[Step], verbose: bool = False) -> str:
    """Return one sentence on the evidence of `steps`; `verbose` adds the methods and precision."""
    evidence = [step.evidence for step in steps]
    sampled = [each for each in evidence if each.digits]
    description = "Every step, independently of its rule"
    if verbose:
        methods = Counter(each.method for each in evidence)
        counted = [f"{method} ({total})" for method, total in methods.most_common()]
        description += f", by {join_with_and(counted)}"
    if not sampled:
        return f"{description}."
    if not verbose:
        return f"{description}, on random data in high precision."
    description += f". On random data in {min(each.digits for each in sampled)}-digit arithmetic, "
    if not (error := max(each.error for each in sampled)):
        return f"{description}no error was found."
    return Phrase(
        description, "the largest relative error was ", Number(Fraction(f"{error:.0e}")), "."
    )
