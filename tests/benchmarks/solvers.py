"""The solvers beside the best alternatives: python -m tests.benchmarks.solvers [SECTION ...]"""

import sys
import tracemalloc
import warnings
from functools import partial
from unittest import mock

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from statsmodels.nonparametric.kernel_regression import KernelReg

import numeric
from numeric.optimize import sgd_loop
from tests.benchmarks.timing import measure_interleaved, print_table
from tests.conftest import SHARED
from tests.numeric.reference import digits, nist_sets

rng = np.random.default_rng(0)


def format_milliseconds(seconds):
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:,.0f}"


def format_speedup(slower, numeric_time):
    return f"{slower / numeric_time:.1f}×"


def make_regression(rows, columns):
    X = rng.standard_normal((rows, columns))
    return X, X @ rng.standard_normal(columns) + rng.standard_normal(rows)


def benchmark_accuracy():
    """Correct digits of the worst coefficient on NIST's linear sets."""
    if not SHARED.is_dir():
        return print("Skipped: the reference data is not in ../shared.")
    rows = []
    for case in nist_sets(SHARED):
        peer = LinearRegression(fit_intercept=case.intercept).fit(
            case.design[:, case.intercept :], case.y
        )
        answers = [
            case.fit().theta,
            np.linalg.lstsq(case.design, case.y)[0],
            np.append([peer.intercept_] * case.intercept, peer.coef_),
        ]
        rows.append([case.name, *(f"{digits(a, case.certified):.1f}" for a in answers)])
    print_table(["Set", "numeric", "NumPy lstsq", "scikit-learn"], rows)


def generate_direct_cases():
    for shape in [(100, 5), (5000, 50), (20_000, 200), (100_000, 50), (4000, 1000), (10**6, 10)]:
        yield "plain", *make_regression(*shape), {}
    for shape in [(5000, 50), (100_000, 50)]:
        X, y = make_regression(*shape)
        yield "offsets, intercept", X + 10, y, {"intercept": True}
    yield "weights", X, y, {"weights": rng.random(len(y))}
    for condition in (1e3, 1e5, 1e10):
        X, y = make_regression(20_000, 50)
        X = X * np.geomspace(1, 1 / condition, 50) @ np.linalg.qr(rng.normal(size=(50, 50)))[0]
        yield f"condition {condition:.0e}", X, X @ rng.normal(size=50) + 0.01 * y, {}
    yield "wide", *make_regression(200, 5000), {}


def benchmark_direct():
    """least_squares, in ms. The peers get their ones and weights multiplied in beforehand."""
    rows = []
    for label, X, y, options in generate_direct_cases():
        intercept, weights = options.get("intercept", False), options.get("weights")
        root = np.ones(len(y)) if weights is None else np.sqrt(weights)
        A, b = (np.column_stack([root, X]) if intercept else X * root[:, None]), y * root
        peer = Ridge(1e-10, fit_intercept=intercept, solver="cholesky")
        numeric_time, ridge, *lapack = measure_interleaved(
            solve := partial(numeric.least_squares, X, y, **options),
            partial(peer.fit, X, y, weights),
            partial(np.linalg.lstsq, A, b),
            partial(scipy.linalg.lstsq, A, b, lapack_driver="gelsy"),
        )
        tracemalloc.start()
        solve()
        memory = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        ratios = format_speedup(min(lapack), numeric_time), format_speedup(ridge, numeric_time)
        rows.append(
            [
                f"{len(X):,} × {X.shape[1]:,}",
                label,
                format_milliseconds(numeric_time),
                *ratios,
                f"{memory:.2f}",
            ]
        )
    header = ["Shape", "Problem", "numeric", "Against lstsq or gelsy", "Against Ridge"]
    print_table([*header, "Extra memory / X"], rows)


def benchmark_stochastic():
    """Stochastic descent at equal epochs, in ms, and its loss above the minimum."""
    rows = []
    cases = (50, 2, 100), (5000, 20, 20), (100_000, 20, 5), (20_000, 100, 10), (5000, 1000, 10)
    for m, n, epochs in cases:
        X, y = make_regression(m, n)
        run = partial(numeric.stochastic_gradient_descent, X, y, True, epochs)
        peer = SGDRegressor(penalty=None, max_iter=epochs, tol=None, random_state=0)
        numeric_time, peer_time = measure_interleaved(run, partial(peer.fit, X, y))
        with mock.patch.object(sgd_loop, "select_sgd_loop", lambda: sgd_loop.run_numpy_epochs):
            (plain,) = measure_interleaved(run)
        min_loss = numeric.least_squares(X, y, intercept=True).loss
        losses = run().loss, np.mean((peer.predict(X) - y) ** 2) / 2
        excess = [f"{loss / min_loss - 1:.2%}" for loss in losses]
        ratios = format_speedup(peer_time, numeric_time), f"{peer_time / plain:.2f}×"
        rows.append([f"{m:,} × {n:,}", epochs, format_milliseconds(numeric_time), *ratios, *excess])
    header = ["Shape", "Epochs", "numeric", "Against SGDRegressor", "Without Numba"]
    print_table([*header, "Excess loss", "SGDRegressor's"], rows)


def benchmark_local():
    """Locally weighted regression, in ms."""
    rows = []
    cases = [(200, 1, 200, 0.3), (5000, 1, 1000, 0.3), (5000, 1, 1000, 0.01), (2000, 2, 1000, 0.3)]
    for m, n, count, tau in [
        *cases,
        (2000, 2, 1000, 0.03),
        (20_000, 3, 300, 0.5),
        (2000, 10, 300, 2),
    ]:
        X, queries = rng.standard_normal((m, n)), rng.standard_normal((count, n))
        y = np.sin(X).sum(axis=1) + 0.1 * rng.standard_normal(m)
        numeric_time, peer_time = measure_interleaved(
            partial(numeric.locally_weighted, X, y, queries, tau),
            partial(KernelReg(y, X, "c" * n, "ll", [tau] * n).fit, queries),
        )
        rows.append(
            [
                f"{m:,} × {n}",
                count,
                tau,
                format_milliseconds(numeric_time),
                format_speedup(peer_time, numeric_time),
            ]
        )
    print_table(["Data", "Queries", "τ", "numeric", "Against KernelReg"], rows)


def factorize_by_rows(ratings, rank, ridge, sweeps):
    tables = ratings.tocsr(), ratings.T.tocsr()
    factors = [rng.standard_normal((size, rank)) for size in ratings.shape]
    penalty = ridge * np.eye(rank)
    for _ in range(sweeps):
        for table, factor, fixed in zip(tables, factors, factors[::-1], strict=True):
            for row in range(len(factor)):
                span = slice(table.indptr[row], table.indptr[row + 1])
                A = fixed[table.indices[span]]
                factor[row] = np.linalg.solve(A.T @ A + penalty, A.T @ table.data[span])


def benchmark_factorization():
    """Five sweeps over a million ratings at rank 20, set-up included, in ms."""
    rows = []
    for m, n in [(6000, 4000), (20_000, 5000), (100_000, 20_000)]:
        users, items = np.divmod(rng.choice(m * n, 10**6, replace=False), n)
        values = rng.integers(1, 6, 10**6).astype(float)
        ratings = scipy.sparse.csr_array((values, (users, items)), shape=(m, n))
        numeric_time, loop = measure_interleaved(
            partial(numeric.factorize, ratings, 20, ridge=0.1, max_sweeps=5),
            partial(factorize_by_rows, ratings, 20, 0.1, 5),
        )
        rows.append(
            [
                f"{m:,} × {n:,}",
                format_milliseconds(numeric_time),
                format_speedup(loop, numeric_time),
            ]
        )
    print_table(["Shape", "numeric", "Against a NumPy loop over rows"], rows)


def benchmark_crossover():
    """Direct against iterative on uncorrelated features, in ms."""
    rows = []
    for m, n in [(20_000, 200), (10_000, 1000), (16_000, 3000)]:
        X, y = make_regression(m, n)
        both = measure_interleaved(
            *(partial(numeric.fit, X, y, solver=s) for s in ("direct", "iterative"))
        )
        rows.append(
            [f"{m:,} × {n:,}", *map(format_milliseconds, both), numeric.choose_solver(m, n)]
        )
    print_table(["Shape", "Direct", "Iterative", "Chosen"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (
        benchmark_accuracy,
        benchmark_direct,
        benchmark_stochastic,
        benchmark_local,
        benchmark_factorization,
        benchmark_crossover,
    ):
        if section.__name__.removeprefix("benchmark_") in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{section.__doc__}\n")
            section()
