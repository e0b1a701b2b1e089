"""`derive build`: a derivation, a module and its tests, written once they pass their checks."""

import keyword
import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from anyascii import anyascii

from derive.cli.checks import CheckResult, report_results, run_properties
from derive.cli.files import append_checksum, is_replaceable, write_files
from derive.cli.terminal import print_document, print_message, show_spinner
from derive.codegen import load_module
from derive.documents import Derivation, Document, build_report, build_statement
from derive.documents.blocks import Paragraph
from derive.documents.composition import build_summary_blocks
from derive.expr import DeriveError, NoClosedForm
from derive.problem_base import ProblemBase
from derive.verify import generate_pytest_source
from derive.verify.stability import STABILITY_CLAIM

# Modules that generated code or pytest may import, whether or not they are installed.
_RESERVED = {"conftest", "derive", "hypothesis", "numba", "numeric", "pytest", "setup", "tests"}
_SUMMARY_SECTIONS = ("jacobian", "gradient", "solve")


def run_build(
    problem: ProblemBase,
    output_directory: Path,
    requested_name: str | None,
    target: str,
    verbose: bool,
) -> None:
    name = choose_module_name(problem, output_directory, requested_name)
    tex, module, tests = paths = [
        output_directory / f for f in (f"{name}.tex", f"{name}.py", f"test_{name}.py")
    ]
    _check_replaceable(output_directory, paths)
    with show_spinner("Deriving"):
        derivations, failures = problem.derivations()
        document = build_report(problem.objective, derivations, failures, verbose)
        source = problem.code(target)
    with show_spinner("Checking"):
        outcomes = [_summarize_step_checks(derivations), *_run_exact_checks(problem)]
        properties = problem.properties(load_module(source, name=name))
        outcomes += map(_downgrade_instability, run_properties(properties))
    print_document(_build_summary(problem))
    report_results(outcomes, consequence="Nothing was written.")
    contents = {
        tex: append_checksum(document.latex(document=True), "%"),
        module: append_checksum(source, "#"),
        tests: append_checksum(generate_pytest_source(problem.objective, name, target), "#"),
    }
    _check_replaceable(output_directory, paths)  # again, because files may change during the checks
    output_directory.mkdir(parents=True, exist_ok=True)
    write_files({path: content.encode() for path, content in contents.items()})
    column_width = max(len(str(path)) for path in paths)
    print_message("\nWrote")
    for path, description in zip(paths, ("the derivation", "the module", "its tests"), strict=True):
        print_message(f"  {path!s:{column_width}}   {description}")


def choose_module_name(
    problem: ProblemBase, output_directory: Path, requested_name: str | None
) -> str:
    """Return an importable module name that shadows no other module."""
    if requested_name is None:
        name = "_".join(re.findall(r"[a-z0-9]+", anyascii(problem.name).lower()))[:60] or "loss"
        name = f"loss_{name}" if name[0].isdigit() else name
        while _is_name_in_use(name, output_directory):
            name = f"loss_{name}" if name.startswith("test") else f"{name}_loss"
        return name
    if not (requested_name.isascii() and requested_name.isidentifier()):
        raise DeriveError(
            f"--name needs letters, digits and _, with a letter first, not {requested_name!r}."
        )
    if _is_name_in_use(requested_name, output_directory):
        raise DeriveError(
            f"Python or a package already uses the name {requested_name}. Give --name another."
        )
    return requested_name


def _is_name_in_use(name: str, output_directory: Path) -> bool:
    if keyword.iskeyword(name) or name in sys.stdlib_module_names or name in _RESERVED:
        return True
    if name.startswith(("test_", "__")) or name.endswith("_test"):
        return True
    # An earlier build must not count as another package.
    search_paths = [
        p for p in sys.path if Path(p).resolve() not in (output_directory.resolve(), Path.cwd())
    ]
    found = PathFinder.find_spec(name, search_paths)
    is_generated = found and found.origin and is_replaceable(Path(found.origin))
    return bool(found and not is_generated) or (output_directory / name / "__init__.py").exists()


def _check_replaceable(output_directory: Path, paths: list[Path]) -> None:
    if output_directory.exists() and not output_directory.is_dir():
        raise DeriveError(f"-o needs a directory to write in, and {output_directory} is a file.")
    if protected_paths := [str(path) for path in paths if not is_replaceable(path)]:
        raise DeriveError(
            f"Nothing was written, so as not to overwrite {' and '.join(protected_paths)}, "
            "which derive did not write or which changed since.\n"
            "Choose another directory with -o or another name with --name, or move what is there."
        )


def _downgrade_instability(outcome: CheckResult) -> CheckResult:
    """A module that loses digits only in a reported range is still written."""
    is_unstable = outcome.name == STABILITY_CLAIM and outcome.status == "FAILED"
    return outcome._replace(status="WARNING") if is_unstable else outcome


def _summarize_step_checks(derivations: list[Derivation]) -> CheckResult:
    """A step that fails its check stops its derivation, so these have all passed."""
    steps = sum(len(derivation.steps) for derivation in derivations)
    return CheckResult(
        "passed", f"{steps} steps in {len(derivations)} derivations, each on its own"
    )


def _run_exact_checks(problem: ProblemBase) -> list[CheckResult]:
    checks = problem.exact_checks()
    checked_titles = ", ".join(title for title, evidence in checks if evidence)
    skipped_titles = ", ".join(title for title, evidence in checks if not evidence)
    outcomes = (
        [CheckResult("passed", f"exactly, by SymPy on small matrices: {checked_titles}")]
        if checked_titles
        else []
    )
    if skipped_titles:
        outcomes.append(CheckResult("not run", f"beyond an exact check by SymPy: {skipped_titles}"))
    return outcomes


def _build_summary(problem: ProblemBase) -> Document:
    problem_statement = build_statement(problem.objective)
    blocks, sections = list(problem_statement.blocks), problem.sections
    for name in filter(sections.__contains__, _SUMMARY_SECTIONS):
        try:
            blocks += build_summary_blocks(sections[name].derive())
        except NoClosedForm as error:
            blocks.append(Paragraph(error.args[0]))
    return Document(problem_statement.title, blocks)
