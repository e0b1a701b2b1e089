"""The parser mode in which undeclared names have format 1's meanings, for `derive migrate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_USES_FORMAT_1_NAMES = ContextVar("uses_format_1_names", default=False)


def uses_format_1_names() -> bool:
    """Return True if the parser must skip the meanings of names that format 1 did not have."""
    return _USES_FORMAT_1_NAMES.get()


@contextmanager
def enable_format_1_names() -> Iterator[None]:
    token = _USES_FORMAT_1_NAMES.set(True)
    try:
        yield
    finally:
        _USES_FORMAT_1_NAMES.reset(token)
