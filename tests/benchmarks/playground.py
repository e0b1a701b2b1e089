"""The time from a request to a typeset gradient, with a warm worker and a new formula each time."""

import statistics
import time

from derive.web.actions import Request
from derive.web.workers import WorkerPool
from tests.derive.cases import CASES


def run_benchmark():
    pool, milliseconds = WorkerPool(), []
    pool.run_request("", Request("describe", "x'*x", "x"))
    for case in CASES:
        start = time.perf_counter()
        response = pool.run_request("", Request("derive", case.formula, case.wrt, case.given))
        milliseconds.append(1000 * (time.perf_counter() - start))
        assert "html" in response, response
    pool.stop_workers()
    median, slowest = statistics.median(milliseconds), max(milliseconds)
    print(f"Gradient of {len(CASES)} losses: median {median:.0f} ms, slowest {slowest:.0f} ms")


if __name__ == "__main__":
    run_benchmark()
