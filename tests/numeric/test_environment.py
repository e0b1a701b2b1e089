"""The solvers work with a broken Numba or cache, and leave global state unchanged."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import numeric
from numeric.errors import suppress_warnings
from numeric.optimize import sgd_loop
from numeric.regression import factorization


def check_loop(monkeypatch, loop):
    monkeypatch.setattr(sgd_loop, "select_sgd_loop", lambda: loop)
    assert_allclose(numeric.stochastic_gradient_descent([1, 2, 3], [2, 4, 6]).theta, 2, rtol=1e-6)


@pytest.mark.parametrize("error", ["ImportError", "OSError", "AttributeError"])
def test_descent_runs_if_numba_fails_to_import(monkeypatch, tmp_path, error):
    (tmp_path / "numba.py").write_text(f"raise {error}('incompatible version')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    loop = sgd_loop.select_sgd_loop.__wrapped__()
    assert loop is sgd_loop.run_numpy_epochs
    check_loop(monkeypatch, loop)


@pytest.mark.parametrize("method", ["_CacheLocator.ensure_cache_path", "Cache.load_overload"])
def test_the_loop_compiles_without_a_usable_cache(monkeypatch, method):
    pytest.importorskip("numba")
    from numeric.optimize import sgd_numba

    def raise_permission_error(*arguments):
        raise PermissionError("read-only file system")

    def double_entries(values):
        values *= 2

    monkeypatch.setattr(f"numba.core.caching.{method}", raise_permission_error)
    values = np.ones(2)
    sgd_numba._compile_loop(double_entries)(values)
    assert_allclose(values, 2)


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_overlapping_factorizations_restore_the_blas_thread_count(monkeypatch):
    started, released = [[threading.Event(), threading.Event()] for _ in range(2)]
    solver_class = factorization.AlternatingSolver

    def create_blocked_solver(*arguments):
        index = int(started[0].is_set())
        started[index].set()
        assert released[index].wait(timeout=60)
        return solver_class(*arguments)

    monkeypatch.setattr(factorization, "AlternatingSolver", create_blocked_solver)
    with ThreadPoolExecutor(1) as pool:  # threadpoolctl ignores other threads while this one lives
        limits = pool.submit(threadpool_limits, 2, "blas").result()
    expected, futures = get_blas_thread_counts(), []
    with limits, ThreadPoolExecutor(2) as pool:
        for event in started:
            futures.append(pool.submit(numeric.factorize, np.ones((330, 330)), 10, ridge=0.1))
            assert event.wait(timeout=60)
        during = get_blas_thread_counts()
        for event, future in zip(released, futures, strict=True):  # first in, first out
            event.set()
            future.result()
        assert during <= {1}
        assert get_blas_thread_counts() == expected


def test_suppressing_warnings_does_not_affect_other_threads():
    def stop_early():
        numeric.gradient_descent([1, 2], [1, 2], rate=1e-3, max_steps=1)

    with warnings.catch_warnings(action="error"), suppress_warnings(numeric.ConvergenceWarning):
        stop_early()
        with ThreadPoolExecutor(1) as pool, pytest.raises(numeric.ConvergenceWarning):
            pool.submit(stop_early).result()
