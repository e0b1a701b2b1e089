"""Peak memory of the array-api target on a Dask cluster, as the rows grow.

    python -m tests.benchmarks.codegen_dask

Each chunk of rows is made when a task needs it, as it would be read from a file.
"""

import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import derive
from tests.benchmarks.timing import print_table

COLUMNS, CHUNK_ROWS = 50, 25_000
ROWS = [200_000, 800_000, 3_200_000]
MEMORY_LIMIT = "500MB"  # for each of two workers


def make_data(rows):
    X = da.random.default_rng(0).uniform(-1, 1, (rows, COLUMNS), chunks=(CHUNK_ROWS, COLUMNS))
    return X, (X[:, 0] > X[:, 1]).astype(float)


def get_peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure_row(rows, logistic, squares):
    """On a new cluster, since a process's peak never falls."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": MEMORY_LIMIT}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        theta, (X, y), times = np.zeros(COLUMNS), make_data(rows), []
        for call in (
            lambda: logistic.loss_and_gradient(theta, X, y),
            lambda: logistic.hessian(theta, X, y),
            lambda: squares.solve(X, y),
        ):
            start = time.perf_counter()
            call()
            times.append(f"{time.perf_counter() - start:.1f} s")
        peak = max(client.run(get_peak_memory).values())
        spilled = client.run(
            lambda dask_worker: dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)
        )
    sizes = (X.nbytes, peak, sum(spilled.values()))
    return [f"{rows:,}", *(f"{size / 1e6:,.0f} MB" for size in sizes), *times]


def main():
    logistic, squares = (
        derive.Problem(formula, "theta", "X: m x n; y: m").compile("array-api")
        for formula in ("sum(softplus(X*theta)) - y'*X*theta", "1/2*norm(X*theta - y)^2")
    )
    header = ["Rows", "X", "Peak of a worker", "Spilled to disk"]
    print_table(
        [*header, "Loss and gradient", "Hessian", "Least squares"],
        [measure_row(rows, logistic, squares) for rows in ROWS],
    )


if __name__ == "__main__":
    main()
