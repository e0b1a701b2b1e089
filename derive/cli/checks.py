"""`derive verify` and `derive grade`, and the report of check results."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from textwrap import indent, wrap
from typing import NamedTuple

import click

from derive.cli.command_group import CHECK_FAILED
from derive.cli.terminal import print_document, print_message, show_spinner
from derive.documents import build_statement
from derive.expr import CheckError, DeriveError
from derive.problem_base import ProblemBase


class CheckResult(NamedTuple):
    status: str  # "passed", "FAILED", "inconclusive" or "not run"
    name: str
    detail: str = ""


def run_verify(
    problem: ProblemBase, references: Sequence[tuple[str, str]], target: str, timeout: float
) -> None:
    """`references` has the kind, "solver" or "gradient", and the name of each function to check."""
    if references and problem.objective.sense == "differentiate":
        raise DeriveError(
            "--solver and --gradient need a loss. To test your own Jacobian, "
            "use numeric.testing.check_jacobian."
        )
    properties: Mapping[str, Callable[[], object]] = {
        reference: partial(_check_reference, problem, kind, reference, timeout, len(references))
        for kind, reference in references
    } or problem.properties(problem.compile(target))
    print_document(build_statement(problem.objective))
    with show_spinner("Checking"):
        results = run_properties(properties)
    report_results(results)
    if references and (unchecked := [o.name for o in results if o.status != "passed"]):
        raise DeriveError(f"The check of {', '.join(unchecked)} was inconclusive.")


def _check_reference(
    problem: ProblemBase, kind: str, reference: str, timeout: float, reference_count: int
) -> None:
    from derive.cli.check_process import check_in_process
    from numeric.testing import Inconclusive

    try:
        check_in_process(problem, kind, reference, timeout)
    except DeriveError as error:
        if reference_count == 1:
            raise
        raise Inconclusive(str(error)) from None  # one bad file must not stop the others


def run_grade(problem: ProblemBase, formula: str) -> None:
    verdict = problem.grade(formula)
    print_document(build_statement(problem.objective))
    print_message(f"\n{verdict.message}")
    if not verdict.correct:
        raise click.exceptions.Exit(CHECK_FAILED)


def run_properties(properties: Mapping[str, Callable[[], object]]) -> list[CheckResult]:
    from numeric.testing import CheckFailed, Inconclusive  # Hypothesis is slow to import

    results = []
    for name, check in properties.items():
        try:
            check()
        except CheckFailed as failure:
            results.append(CheckResult("FAILED", name, str(failure)))
        except Inconclusive as inconclusive:
            results.append(CheckResult("inconclusive", name, str(inconclusive)))
        else:
            results.append(CheckResult("passed", name))
    return results


def report_results(results: list[CheckResult], consequence: str = "") -> None:
    """Print `results`. Raise an error unless at least one passed and none failed."""
    print_message("\nChecks")
    column_width = max(len(result.status) for result in results)
    for status, name, detail in results:
        print_message(
            f"  {status:{column_width}}   "
            + f"\n{'':{column_width + 7}}".join(wrap(name, 72 - column_width))
        )
        if detail:
            print_message(indent(detail, "    "))
    statuses = [result.status for result in results]
    if failures := statuses.count("FAILED"):
        raise CheckError(f"{failures} of {len(results)} checks failed. {consequence}".strip())
    if "passed" not in statuses:
        raise DeriveError("Every check was inconclusive.")
