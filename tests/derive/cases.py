"""The reference losses in losses.toml, for parametrising tests."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from derive.parsing import parse_problem


@dataclass(frozen=True)
class Case:
    name: str
    formula: str
    wrt: str
    given: str
    gradient: str = ""  # the textbook's form, where the file has one
    closed_form: bool = False
    solution: str = ""

    @property
    def objective(self):
        return parse_problem(self.formula, self.wrt, self.given)


_FILE = Path(__file__).with_name("losses.toml")
_LOSSES = tomllib.loads(_FILE.read_text("utf-8"))["loss"]

CASES = [Case(**loss) for loss in _LOSSES]


def for_cases(having=None):
    """Run a test with each `case`, or with each that has the field named by `having`."""
    chosen = [case for case in CASES if having is None or getattr(case, having)]
    return pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])
