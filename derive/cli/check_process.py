"""Checks a user's solver or gradient function in a process of its own, with a timeout.

The process isolates crashes, endless loops and global state. It is not a sandbox.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from derive.cli.solver_loader import load_solver
from derive.expr import DeriveError
from derive.expr.errors import InternalError
from derive.problem import Problem
from derive.problem_base import ProblemBase
from derive.verify.user_gradient import check_gradient_function
from numeric.testing import CheckFailed, Inconclusive

_ERROR_TYPES: dict[str, type[BaseException]] = {
    each.__name__: each
    for each in (CheckFailed, Inconclusive, DeriveError, InternalError, KeyboardInterrupt)
}


def check_in_process(problem: ProblemBase, kind: str, reference: str, timeout: float) -> None:
    """Raise what the check of `reference`, a "solver" or a "gradient", raises in its process."""
    with TemporaryDirectory() as directory:
        request, result = Path(directory, "request.json"), Path(directory, "result.json")
        request.write_text(json.dumps([problem.objective.source, kind, reference, str(result)]))
        # -P keeps a student's numpy.py in the working directory off the import path.
        command = [sys.executable, "-P", "-m", __name__, str(request)]
        try:
            process = subprocess.run(command, stdin=subprocess.DEVNULL, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CheckFailed(
                f"The check did not finish in {timeout:g} s. Raise --timeout if it needs longer."
            ) from None
        if not result.exists():
            raise CheckFailed(f"Its process exited with status {process.returncode} in the check.")
        error_type, message = json.loads(result.read_text())
    if error_type:
        raise _ERROR_TYPES[error_type](message)


def _run_check(source: str, kind: str, reference: str) -> None:
    problem = Problem.from_text(source)
    try:
        function = load_solver(reference)
    except SystemExit as error:
        raise CheckFailed(
            f"Importing the file raised SystemExit({error.code!r}). "
            'Move script code under `if __name__ == "__main__":`.'
        ) from None
    if kind == "solver":
        problem.check_solver(function)
    else:
        check_gradient_function(problem.objective, function)


def _serve_request(request: Path) -> None:
    *arguments, result_path = json.loads(request.read_text())
    outcome = "", ""
    try:
        _run_check(*arguments)
    except (Exception, KeyboardInterrupt) as error:
        names = (name for name, each in _ERROR_TYPES.items() if isinstance(error, each))
        name = next(names, "")
        outcome = (name, str(error)) if name else ("InternalError", repr(error))
    Path(result_path).write_text(json.dumps(outcome))
    sys.stdout.flush()
    os._exit(0)  # a thread that the user's code started must not delay the result


if __name__ == "__main__":
    _serve_request(Path(sys.argv[1]))
