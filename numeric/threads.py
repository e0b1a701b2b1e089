"""A thread pool that limits BLAS to one thread, safely across overlapping calls."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

_BLAS_LIMIT_LOCK = threading.Lock()


@contextmanager
def open_thread_map() -> Iterator[Any]:
    """A threaded `map`. BLAS is limited to one thread, as its idle ones would spin on the cores."""
    with ExitStack() as stack:
        # An overlapping call would save the limit as the value to restore, and threadpoolctl can
        # ignore a restore from another thread. So only the lock's owner sets and restores it.
        if _BLAS_LIMIT_LOCK.acquire(blocking=False):
            stack.callback(_BLAS_LIMIT_LOCK.release)
            stack.enter_context(threadpool_limits(1, "blas"))
        yield stack.enter_context(ThreadPoolExecutor(min(os.cpu_count() or 1, 8))).map
