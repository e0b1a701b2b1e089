"""The generated `solve` beside NumPy's and SciPy's least squares, and a loop over rows."""

from functools import partial

import numpy as np
import scipy.linalg

import derive
from tests.benchmarks.timing import measure_best_time, print_table

GIVEN = "X: m x n; y: m; t: n; w: m positive; lambda: positive"
SIZES = [(100, 5), (5000, 50), (100_000, 100), (1_000_000, 10), (3000, 600)]


def compile_solver(formula, wrt="t", given=GIVEN):
    return derive.Problem(formula, wrt, given).compile().solve


def time_fastest_peer(X, y, prepare):
    gelsy = partial(scipy.linalg.lstsq, lapack_driver="gelsy", check_finite=False)
    return min(
        measure_best_time(lambda f=f: f(*prepare(X, y)), 0.2, 2) for f in (np.linalg.lstsq, gelsy)
    )


def format_row(name, size, ours, theirs):
    times = (f"{seconds * 1000:.3g}" for seconds in (ours, theirs))
    return [name, " × ".join(map(str, size)), *times, f"{theirs / ours:.1f}×"]


def benchmark_regressions(rng):
    plain, weighted = compile_solver("norm(X*t - y)^2"), compile_solver("sum(w.*(X*t - y).^2)")
    for size in SIZES:
        X, y, w = rng.standard_normal(size), rng.standard_normal(size[0]), rng.random(size[0])

        def scaled(X, y, w=w):
            return X * np.sqrt(w)[:, None], y * np.sqrt(w)

        for name, solve, prepare in [
            ("plain", plain, lambda *a: a),
            ("weighted", weighted, scaled),
        ]:
            ours = measure_best_time(partial(solve, X, y, w, 1.0), 0.2, 2)
            yield format_row(name, size, ours, time_fastest_peer(X, y, prepare))


def benchmark_per_row(rng):
    given = "R: m x n; W: m x n nonnegative; U: m x k; V: n x k"
    solve = compile_solver("sum(W.*(R - U*V').^2) + norm(U)^2", "U", given)
    for m, n, k in [(200, 50, 5), (2000, 500, 20)]:
        R, W, V = rng.standard_normal((m, n)), rng.random((m, n)), rng.standard_normal((n, k))

        def loop(R=R, W=W, V=V, k=k):
            grams = (((V.T * w) @ V + np.eye(k), V.T @ (w * r)) for w, r in zip(W, R, strict=True))
            return [np.linalg.solve(*system) for system in grams]

        yield format_row(
            "per row",
            (m, n, k),
            measure_best_time(partial(solve, R, W, V)),
            measure_best_time(loop),
        )


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    header = ["Problem", "Size", "Generated, ms", "Best other, ms", "Ratio"]
    print_table(header, [*benchmark_regressions(generator), *benchmark_per_row(generator)])
