"""What a worker does for each request. No action reads a file or runs a user's text."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from derive.codegen import TARGETS
from derive.documents import build_statement
from derive.expr import CheckError, DeriveError
from derive.parsing import has_variable_list
from derive.printing import format_declaration
from derive.problem import Problem
from derive.problem_base import ProblemBase
from derive.vector_function import dispatch_on_goal
from derive.verify import generate_pytest_source
from derive.web.rendering import render_blocks, render_derivation

Response = dict[str, Any]
_MODULE_NAME = "loss"


class Request(NamedTuple):
    action: str
    formula: str = ""
    wrt: str = ""
    given: str = ""
    section: str = "gradient"
    target: str = "numpy"
    answer: str = ""


@lru_cache(maxsize=4)
def _load_problem(formula: str, wrt: str, given: str) -> ProblemBase:
    if wrt.strip() or has_variable_list(formula):
        return dispatch_on_goal(Problem(formula, wrt, given))
    text = f"{given}\n{formula}" if given.strip() else formula
    return dispatch_on_goal(Problem.from_text(text))


def _describe_problem(problem: ProblemBase, request: Request) -> Response:
    scope = problem.objective.scope
    shapes = [
        {
            "name": symbol.name,
            "declaration": format_declaration(symbol).partition(": ")[2],
            "inferred": symbol.name in scope.inferred,
        }
        for symbol in scope.symbols
    ]
    return {
        "html": render_blocks(build_statement(problem.objective).blocks),
        "shapes": shapes,
        "sections": {name: section.title for name, section in problem.sections.items()},
        "targets": TARGETS,
    }


def _derive_section(problem: ProblemBase, request: Request) -> Response:
    if request.section not in problem.sections:
        raise DeriveError(f"This problem has no section {request.section!r}.")
    derivation = problem.sections[request.section].derive()
    return {"html": render_derivation(derivation), "latex": derivation.latex()}


def _generate_code(problem: ProblemBase, request: Request) -> Response:
    return {"code": problem.code(request.target)}


def _grade_answer(problem: ProblemBase, request: Request) -> Response:
    verdict = problem.grade(request.answer)
    return {"correct": verdict.correct, "message": verdict.message}


def _generate_files(problem: ProblemBase, request: Request) -> Response:
    tests = generate_pytest_source(problem.objective, _MODULE_NAME, request.target)
    return {
        "files": {
            f"{_MODULE_NAME}.tex": problem.document().latex(document=True),
            f"{_MODULE_NAME}.py": problem.code(request.target),
            f"test_{_MODULE_NAME}.py": tests,
        }
    }


ACTIONS: dict[str, Callable[[ProblemBase, Request], Response]] = {
    "describe": _describe_problem,
    "derive": _derive_section,
    "code": _generate_code,
    "grade": _grade_answer,
    "files": _generate_files,
}


def handle_request(request: Request) -> Response:
    try:
        problem = _load_problem(request.formula, request.wrt, request.given)
        return ACTIONS[request.action](problem, request)
    except CheckError as error:
        return {"error": f"A step failed its check, which is a bug in derive. {error}"}
    except DeriveError as error:
        suggestions = [
            {"description": each.description, "formula": each.formula, "given": each.given}
            for each in error.suggestions
        ]
        return {"error": str(error), "suggestions": suggestions}
    except Exception as error:
        return {"error": f"Internal error in derive: {type(error).__name__}: {error}"}
