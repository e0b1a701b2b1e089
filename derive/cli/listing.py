"""`derive list`, which reads the files as text to avoid importing SymPy."""

from derive.cli.terminal import print_message
from derive.problems import PROBLEM_DIRECTORY, list_builtin_names


def list_problems() -> None:
    names = list_builtin_names()
    column_width = max(map(len, names))
    for name in names:
        title = (PROBLEM_DIRECTORY / f"{name}.loss").read_text(encoding="utf-8").partition("\n")[0]
        print_message(f"{name:{column_width}}  {title.lstrip('# ')}")
