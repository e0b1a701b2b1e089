"""Imports the solver that `--solver FILE.py:NAME` names."""

import os
import sys
from collections.abc import Callable
from functools import reduce
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from derive.expr import DeriveError

_module_numbers = count()


def load_solver(reference: str) -> Callable[..., Any]:
    """Raises DeriveError for a bad `reference`. A SystemExit from the import propagates."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise DeriveError(
            f"--solver and --gradient take FILE.py:NAME, such as fit.py:solve, not {reference}."
        )
    if not os.path.isfile(file):
        raise DeriveError(f"There is no file {file}.")
    module = _import_file(Path(file))
    try:
        solver: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        defined_names = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", "") == module.__name__
        ]
        raise DeriveError(
            f"{file} has no {name}. It defines: {', '.join(defined_names) or 'none'}."
        ) from None
    if not callable(solver):
        raise DeriveError(f"{name} in {file} is not a function.")
    return solver


def _import_file(file: Path) -> ModuleType:
    """Import `file` under a unique name, so that numpy.py or random.py shadows no module."""
    spec = spec_from_file_location(f"solver_under_test_{next(_module_numbers)}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(file.resolve().parent))  # it may import sibling modules
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise DeriveError(
            f"{file} could not be imported: {type(error).__name__}: {error}"
        ) from None
    return module
