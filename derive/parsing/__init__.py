"""From the notation and LaTeX to expression nodes, with shape inference."""

from derive.parsing.problem_input import parse_problem
from derive.parsing.problem_parser import (
    extract_definitions,
    has_variable_list,
    parse,
    parse_given,
    parse_problem_file,
)

__all__ = [
    "extract_definitions",
    "has_variable_list",
    "parse",
    "parse_given",
    "parse_problem",
    "parse_problem_file",
]
