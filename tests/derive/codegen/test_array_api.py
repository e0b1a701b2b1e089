"""One module on PyTorch, JAX and a Dask cluster."""

import jax
import numpy as np
import pytest

import numeric
from derive.codegen.runtime import array_api_linear, linear
from tests.derive.codegen.support import assert_computes, compiled, problem

LOGISTIC = "sum(softplus(X*theta)) - y'*X*theta", "theta", "X: m x n; y: m"
FACTORISED = (
    "y'*inv(K + s*I)*y + logdet(K + s*I) + logdet(s*A'*A) + y'*inv(s*A'*A)*y + loggamma(s)",
    "s",
    "K: m x m positive definite; A: m x m; s: positive",
)
random = np.random.default_rng(0)
theta, X, y = np.zeros(3), random.normal(size=(1000, 3)), random.random(1000)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=1, **options) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


def test_pytorch_keeps_its_dtype_and_can_differentiate_the_loss():
    torch = pytest.importorskip("torch")
    module = compiled(*LOGISTIC, "array-api")
    variable = torch.zeros(3, requires_grad=True)
    value, gradient = module.loss_and_gradient(variable, torch.tensor(X).float(), y)
    assert value.dtype == gradient.dtype == torch.float32
    value.backward()
    torch.testing.assert_close(gradient, variable.grad)
    assert_computes(
        problem(*FACTORISED).formulas, "array-api", convert=lambda v: torch.tensor(np.asarray(v))
    )


def test_jax_can_trace_it():
    hessian = jax.jit(compiled(*LOGISTIC, "array-api").hessian)(theta, X, y)
    assert isinstance(hessian, jax.Array)
    np.testing.assert_allclose(hessian, X.T @ X / 4, 1e-4)
    arguments = 0.5, np.eye(3) + 1, X[:3], y[:3]
    actual = jax.jit(compiled(*FACTORISED, "array-api").loss_and_gradient)(*arguments)
    np.testing.assert_allclose(actual, compiled(*FACTORISED).loss_and_gradient(*arguments), 1e-3)


@pytest.mark.parametrize(
    "formula",
    [
        LOGISTIC[0],
        "1/2*norm(X*theta - y)^2",
        "logsumexp(X*theta) + norm(X*theta - mean(X*theta))^2",
    ],
)
def test_a_cluster_computes_what_numpy_does(cluster, formula):
    import dask.array

    module, local = (compiled(formula, *LOGISTIC[1:], target) for target in ("array-api", "numpy"))
    data = dask.array.from_array(X, (90, 2)), dask.array.from_array(y, 400)
    for name in ("loss", "gradient", "hessian"):
        actual = getattr(module, name)(theta + 1, *data)
        assert isinstance(actual, np.ndarray | np.float64)
        np.testing.assert_allclose(actual, getattr(local, name)(theta + 1, X, y))


def test_a_cluster_solves_and_minimizes(cluster):
    import dask.array

    data = {"X": dask.array.from_array(X, (250, 3)), "y": dask.array.from_array(y, 250)}
    squares = compiled("1/2*norm(X*theta - y)^2", *LOGISTIC[1:], "array-api")
    np.testing.assert_allclose(squares.solve(**data), np.linalg.lstsq(X, y)[0])
    actual = numeric.minimize(compiled(*LOGISTIC, "array-api"), theta, **data)
    assert np.abs(compiled(*LOGISTIC).gradient(actual.theta, X, y)).max() < 1e-6


def test_finished_tasks_are_released_before_the_next_call(cluster):
    import dask.array

    chunked = dask.array.random.default_rng(1).random((400, 3), chunks=(200, 3))
    module, key = compiled(*LOGISTIC, "array-api"), (chunked.name, 0, 0)
    for _ in range(8):
        module.hessian(theta, chunked, np.ones(400))
    story = cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.story(key))
    assert sum(event[0] == key and event[2] == "forgotten" for event in story) >= 7


@pytest.mark.parametrize("row_count", [0, 2, 4, 7])
def test_shifted_rows_equal_the_product_with_a_band_matrix(row_count):
    array = np.arange(1.0, 9).reshape(4, 2)
    offsets = np.arange(4) - np.arange(row_count)[:, None]
    for first, last in [(1, 1), (-2, 1), (-9, -8), (3, 6), (1, 0)]:
        expected = ((first <= offsets) & (offsets <= last)) @ array
        for helpers, argument in [(linear, array), (array_api_linear, jax.numpy.asarray(array))]:
            actual = helpers._sum_shifted_rows(argument, row_count, first, last)
            np.testing.assert_array_equal(actual, expected)
