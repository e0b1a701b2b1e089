"""The built-in problems: one `.loss` file each, in this folder."""

from pathlib import Path

PROBLEM_DIRECTORY = Path(__file__).parent


def list_builtin_names() -> list[str]:
    return sorted(path.stem for path in PROBLEM_DIRECTORY.glob("*.loss"))
