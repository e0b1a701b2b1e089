"""The solvers' warnings and exceptions."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_SUPPRESSED: ContextVar[tuple[type[Warning], ...]] = ContextVar("suppressed", default=())


class ConvergenceWarning(UserWarning):
    """A solver stopped before converging. Its result has `converged == False`."""


class RankWarning(UserWarning):
    """The columns are linearly dependent, so many coefficient vectors fit equally well."""


class DivergenceError(ValueError):
    """The learning rate is too large. Rates below `largest_stable_rate` are stable."""

    def __init__(self, rate: float, largest_stable_rate: float) -> None:
        super().__init__(rate, largest_stable_rate)
        self.rate, self.largest_stable_rate = rate, largest_stable_rate

    def __str__(self) -> str:
        return (
            f"the iteration diverges at rate={self.rate:g}: the largest stable rate is "
            f"{self.largest_stable_rate:.6g}. Use a smaller rate, or omit it to have "
            "one chosen"
        )


@contextmanager
def suppress_warnings(category: type[Warning]) -> Iterator[None]:
    """Suppress this package's warnings of `category` in the current thread.

    `warnings.catch_warnings` replaces process-wide filters, which overlapping calls corrupt.
    """
    token = _SUPPRESSED.set((*_SUPPRESSED.get(), category))
    try:
        yield
    finally:
        _SUPPRESSED.reset(token)


def emit_warning(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into this package."""
    if issubclass(category, _SUPPRESSED.get()):
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("numeric."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
