"""The command line. Each command imports its implementation lazily, so that `--help` is fast."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from derive.cli.command_group import CommandGroup

_PROBLEM_HELP = """\b
PROBLEM is one of
  a built-in's name   ridge
  a problem file      my-model.loss
  a formula           "norm(X*theta - y)^2" --wrt theta --given "X: m x n"
"""
_EXAMPLES = """\b
Examples:
  derive build least-squares
  derive show "x'*A*x" --wrt x
  derive show gaussian -o gaussian.html
  derive grade ridge "X'*(X*theta - y) + lambda*theta"

Exit status: 0 done, 1 a check failed, 2 bad input.
"""
_PATH = click.Path(path_type=Path)


@click.group(
    cls=CommandGroup, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="derive-numeric")
def main() -> None:
    """From a loss to its checked derivation, fast NumPy code and property tests."""


def register_problem_command(function: Callable[..., None]) -> click.Command:
    """A command whose first argument is a problem."""
    parameters = [
        click.Argument(["problem"]),
        click.Option(["--wrt"], metavar="NAMES", default="", help="A formula's variables: 'U, V'."),
        click.Option(
            ["--given"],
            metavar="TEXT",
            multiple=True,
            help="A formula's declarations: 'X: m x n; y: m'.",
        ),
        click.Option(
            ["--sense"],
            type=click.Choice(["minimize", "maximize", "differentiate"]),
            help="A formula's goal; minimize by default.",
        ),
    ]
    return main.command(params=parameters, epilog=_PROBLEM_HELP)(function)


def _load_problem(problem: str, wrt: str, given: tuple[str, ...], sense: str | None) -> Any:
    from derive.cli.inputs import load_problem_argument

    return load_problem_argument(problem, wrt, "\n".join(given), sense)


_verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show the substeps of each step."
)
_target_option = click.option(
    "--target", default="numpy", metavar="T", help="numpy (the default), numba or array-api."
)


@register_problem_command
@click.option("-o", "--output", type=_PATH, default=".", metavar="DIR", help="Where to write.")
@click.option("--name", metavar="NAME", help="What to call the module and its files.")
@_target_option
@_verbose_option
def build(output: Path, name: str | None, target: str, verbose: bool, **source: Any) -> None:
    """Write the derivation, the module and its tests, and check them.

    The files are NAME.tex, NAME.py and test_NAME.py. One that derive did not write, or that was
    edited since, is never overwritten.
    """
    from derive.cli.build_command import run_build

    run_build(_load_problem(**source), output, name, target, verbose)


@register_problem_command
@click.option("--format", type=click.Choice(["text", "latex", "markdown", "html"]))
@click.option("-o", "--output", type=_PATH, metavar="FILE", help=".tex, .pdf, .html, .md or .txt.")
@click.option(
    "--document/--fragment",
    default=None,
    help="Whole LaTeX document (as files are), or a fragment to paste (as is printed).",
)
@click.option("--only", metavar="SECTIONS", help="Only these sections, such as gradient,solve.")
@click.option("--exercise", is_flag=True, help="The reasons alone, with each line left blank.")
@_verbose_option
def show(
    format: str | None,
    output: Path | None,
    document: bool | None,
    only: str | None,
    exercise: bool,
    verbose: bool,
    **source: Any,
) -> None:
    """Print the derivations, or write them as a document."""
    from derive.cli.outputs import Destination

    destination = Destination(output, format, document, protected_path=source["problem"])
    sections = None if only is None else only.replace(",", " ").split()
    destination.write_document(_load_problem(**source).document(verbose, sections, exercise))


@register_problem_command
@_target_option
@click.option("-o", "--output", type=_PATH, metavar="FILE", help="Write it to a file.")
@click.option("--minimal", is_flag=True, help="The formulas alone, with no argument checks.")
def code(target: str, output: Path | None, minimal: bool, **source: Any) -> None:
    """Print the module: loss, gradient, Hessian and solution."""
    from derive.cli.outputs import write_source

    text = _load_problem(**source).code(target, minimal)
    write_source(text, output, protected_path=source["problem"])


@register_problem_command
@click.option(
    "--solver",
    "solvers",
    metavar="FILE.py:NAME",
    multiple=True,
    help="Your solver, which takes the data by name. May be repeated.",
)
@click.option(
    "--gradient",
    "gradients",
    metavar="FILE.py:NAME",
    multiple=True,
    help="Your gradient, which takes the variables and the data. May be repeated.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=120,
    metavar="SECONDS",
    help="For each of your functions; 120 by default.",
)
@_target_option
def verify(
    solvers: tuple[str, ...], gradients: tuple[str, ...], timeout: float, target: str, **source: Any
) -> None:
    """Property-test the generated code, or run and test your functions."""
    from derive.cli.checks import run_verify

    references = [("solver", each) for each in solvers] + [("gradient", each) for each in gradients]
    run_verify(_load_problem(**source), references, target, timeout)


@register_problem_command
@click.argument("formula", required=False)
@click.option(
    "--answers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIRECTORY",
    help="Grade each file in it, in place of FORMULA.",
)
@click.option(
    "--format", type=click.Choice(["json", "csv"]), help="For --answers; json by default."
)
def grade(formula: str | None, answers: Path | None, format: str | None, **source: Any) -> None:
    """Check FORMULA, a gradient or a labelled derivation, and say what is wrong."""
    from derive.cli.bulk_grading import format_records, grade_directory
    from derive.cli.checks import run_grade

    if answers is not None and formula is None:
        report = format_records(grade_directory(_load_problem(**source), answers), format or "json")
        click.echo(report.encode(errors="backslashreplace"), nl=False)
    elif formula is not None and answers is None and format is None:
        run_grade(_load_problem(**source), formula)
    else:
        raise click.UsageError("Give either FORMULA, or --answers with an optional --format.")


@main.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, help="8765 by default; 0 for any."
)
@click.option("--no-browser", is_flag=True, help="Do not open the page.")
def serve(port: int, no_browser: bool) -> None:
    """Open the playground, a local page to type formulas into."""
    from derive.expr import DeriveError

    try:
        from derive.web.server import run_server
    except ModuleNotFoundError as error:
        raise DeriveError(
            f'The playground needs {error.name}. In a clone, run: pip install ".[web]"'
        ) from None
    run_server(port, open_browser=not no_browser)


@main.command()
@click.argument("file", type=_PATH)
def migrate(file: Path) -> None:
    """Rewrite a format 1 .loss file so that it keeps its meaning.

    Comments and line endings are kept. A file whose meaning is already explicit is not changed.
    """
    from derive.cli.migrate_command import run_migrate

    run_migrate(file)


@main.command("list")
def list_problems() -> None:
    """List the built-in problems."""
    from derive.cli.listing import list_problems

    list_problems()


@main.command()
@click.option("-o", "--output", type=_PATH, metavar="FILE", help=".pdf, .html, .tex, .md or .txt.")
def notes(output: Path | None) -> None:
    """Build the linear regression course, with its figures."""
    from derive.cli.outputs import Destination
    from derive.course import build_lecture_notes

    Destination(output).write_document(build_lecture_notes())
