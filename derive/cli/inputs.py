"""The problem that a command line names."""

import os
import re

from derive.expr import DeriveError
from derive.parsing import has_variable_list
from derive.problem import Problem
from derive.problem_base import ProblemBase
from derive.problems import list_builtin_names
from derive.vector_function import dispatch_on_goal

_GOAL = re.compile(r"(?i)\b(m(in|ax)imi[sz]e|differentiate|estimate)\s[^:]*:")
_OPERATION = re.compile(r"[*^'(+‖|]|\\[a-z]+[{|]")


def load_problem_argument(text: str, wrt: str, given: str, sense: str | None = None) -> ProblemBase:
    """A built-in's name, a file, or a formula."""
    return dispatch_on_goal(_parse_argument(text, wrt, given, sense))


def _parse_argument(text: str, wrt: str, given: str, sense: str | None) -> Problem:
    if not text.strip():
        raise DeriveError("The problem is empty. Give a built-in's name, a file or a formula.")
    if text in list_builtin_names() or os.path.exists(text) or text.lower().endswith(".loss"):
        if sense:
            raise DeriveError(f"--sense goes with a formula. {text} states its own goal.")
        if wrt or given:
            raise DeriveError(
                f"--wrt and --given go with a formula. {text} is a problem that states its own."
            )
        return Problem.load(text)
    if wrt or sense or has_variable_list(text):
        return Problem(text, wrt, given, sense=sense)
    if _GOAL.search(text):  # the text of a .loss file
        return Problem.from_text(f"{given}\n{text}" if given else text)
    if given or _OPERATION.search(text):
        raise DeriveError("A formula needs --wrt to name its variables, as in --wrt theta.")
    return Problem.load(text)
