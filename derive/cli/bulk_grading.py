"""`derive grade --answers`: a record for each file in a directory, as JSON or CSV."""

import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

from derive.expr import DeriveError
from derive.problem_base import ProblemBase

_MAX_ANSWER_LENGTH = 1 << 16
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class Record(NamedTuple):
    file: str
    status: str  # "correct", "incorrect" or "unreadable"
    message: str


def grade_directory(problem: ProblemBase, directory: Path) -> list[Record]:
    """Grade every file under `directory` except hidden ones, in the order of their names."""
    problem.check_differentiable()  # an error in the problem is not a student's
    names = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    visible = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    if not visible:
        raise DeriveError(f"The directory {directory} contains no answer file.")
    return [Record(name.as_posix(), *_grade_file(problem, directory / name)) for name in visible]


def _grade_file(problem: ProblemBase, path: Path) -> tuple[str, str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_ANSWER_LENGTH + 1)
        if len(text) > _MAX_ANSWER_LENGTH:
            return "unreadable", f"The file is over {_MAX_ANSWER_LENGTH:,} characters."
        verdict = problem.grade(text.strip())
    except UnicodeDecodeError:
        return "unreadable", "The file is not UTF-8 text."
    except OSError as error:
        return "unreadable", f"The file cannot be read: {error.strerror}."
    except DeriveError as error:
        return "unreadable", str(error)
    except Exception as error:  # one file must not stop the others
        return "unreadable", f"Internal error in derive: {type(error).__name__}: {error}"
    return "correct" if verdict.correct else "incorrect", verdict.message


def format_records(records: list[Record], output_format: str) -> str:
    if output_format == "json":
        return json.dumps([record._asdict() for record in records], indent=2) + "\n"
    output = io.StringIO()
    # Quoting every cell keeps it in one piece where a spreadsheet also splits at semicolons.
    writer = csv.writer(output, quoting=csv.QUOTE_ALL, lineterminator="\n")
    output.write(",".join(Record._fields) + "\n")
    writer.writerows(map(_escape_cell, record) for record in records)
    return output.getvalue()


def _escape_cell(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
