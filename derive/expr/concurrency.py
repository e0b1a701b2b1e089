"""The lock that serializes derivations across threads."""

import os
import sys
from threading import RLock

# SymPy sets and restores mpmath's global precision and numbers its dummies without a lock, and a
# problem's checker is mutable. Derivations hold the GIL throughout, so this costs no parallelism.
_LOCK = RLock()

# Passes recurse through definitions, and second derivatives are several times as deep as a loss.
_MIN_RECURSION_LIMIT = 12_000


class _DerivationLock:
    """A reentrant lock. Python's recursion limit is raised while it is held."""

    def __init__(self) -> None:
        self._previous_limits: list[int] = []

    def __enter__(self) -> None:
        _LOCK.acquire()
        self._previous_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(self._previous_limits[-1], _MIN_RECURSION_LIMIT))

    def __exit__(self, *exception: object) -> None:
        try:
            sys.setrecursionlimit(self._previous_limits.pop())
        finally:
            _LOCK.release()


DERIVATION_LOCK = _DerivationLock()

if sys.platform != "win32":
    # A child process must not inherit the lock from a thread that does not exist in it.
    os.register_at_fork(
        before=_LOCK.acquire,
        after_in_parent=_LOCK.release,
        after_in_child=_LOCK.release,
    )
