"""From a loss to its checked derivation, fast NumPy code and property tests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from derive.derivation import Step
    from derive.documents import Derivation
    from derive.expr import CheckError, DeriveError, NoClosedForm
    from derive.problem import Problem
    from derive.vector_function import VectorFunction

__all__ = [
    "CheckError",
    "Derivation",
    "DeriveError",
    "NoClosedForm",
    "Problem",
    "Step",
    "VectorFunction",
]

_HOMES = {
    "Problem": "problem",
    "Derivation": "documents",
    "Step": "derivation",
    "VectorFunction": "vector_function",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `derive --help` loads neither SymPy nor NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'derive' has no attribute {name!r}")
    return getattr(import_module(f"derive.{_HOMES.get(name, 'expr')}"), name)


def __dir__() -> list[str]:
    return __all__
