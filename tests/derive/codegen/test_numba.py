"""The fused kernels."""

import numpy as np
import pytest
import scipy.sparse

from tests.derive.codegen.support import assert_computes, compiled, problem

numba = pytest.importorskip("numba")

LOGISTIC = "sum(w.*softplus(-y.*(X*theta + b)))", "theta, b", "X: m x n; y, w: m; b: scalar"


def make_logistic_data(m, n):
    random = np.random.default_rng(0)
    return random.normal(size=n), 0.5, random.normal(size=(m, n)), *random.normal(size=(2, m))


def assert_agrees(text, *arguments):
    found, expected = (compiled(*text, t).loss_and_gradient(*arguments) for t in ("numba", "numpy"))
    np.testing.assert_allclose(found[0], expected[0], 1e-11)
    for ours, theirs in zip(found[1], expected[1], strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9)


@pytest.mark.parametrize("n", [7, 41])
@pytest.mark.parametrize("m", [0, 1, 6, 1001, 50_003])
def test_tiles_and_threads_cover_every_row_once(m, n):
    assert_agrees(LOGISTIC, *make_logistic_data(m, n))


def test_the_result_does_not_depend_on_the_threads():
    module, arguments = compiled(*LOGISTIC, "numba"), make_logistic_data(50_003, 11)
    value, (gradient, _) = module.loss_and_gradient(*arguments)
    numba.set_num_threads(1)
    try:
        again, (gradient_again, _) = module.loss_and_gradient(*arguments)
    finally:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    assert (value, gradient.tolist()) == (again, gradient_again.tolist())


def test_other_layouts_and_dtypes():
    theta, b, X, y, w = make_logistic_data(30, 4)
    assert_agrees(LOGISTIC, theta, b, scipy.sparse.csr_array(X), y, w)
    single = [np.float32(each) for each in (theta, b, np.asfortranarray(X), y, w)]
    value, (gradient, _) = compiled(*LOGISTIC, "numba").loss_and_gradient(*single)
    assert value.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, compiled(*LOGISTIC).gradient(theta, b, X, y, w)[0], 1e-4)


@pytest.mark.parametrize(
    "text",
    [
        ("sum(logsumexp(X*W + ones(m)*b')) - tr(Y'*X*W)", "W, b", "X: m x n; Y: m x k; b: k"),
        ("sum(W.*(R - U*V').^2) + norm(U)^2", "U, V", "R, W: m x n; U: m x k; V: n x k"),
    ],
)
def test_kernels_with_a_matrix_for_each_tile(text):
    assert "_loss_and_gradient_of_rows" in problem(*text).code("numba")
    assert_computes(problem(*text).formulas, "numba", only="loss_and_gradient")


def test_another_loss_gets_the_numpy_code():
    assert "import numba" not in problem("logdet(A)", "A", "A: n x n").code("numba")


def test_the_vectorised_functions_are_as_exact_as_numpys():
    from derive.codegen.runtime import elementary

    names = ["exp", "expm1", "log", "log1p", "tanh", "sinh", "cosh"]
    sizes = np.concatenate(
        [np.logspace(-320, 308, 700), np.linspace(0, 3, 700), [709.7, 745, np.inf]]
    )
    points = np.concatenate([sizes, -sizes, [1, -1, np.nan]])
    for name in names:
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(points)
        found = [getattr(elementary, f"_{name}")(point) for point in points]
        np.testing.assert_allclose(found, expected, rtol=1e-15, atol=1e-323, err_msg=name)


def test_a_problem_in_scalars_has_a_gradient_that_numba_compiles():
    module = compiled("softplus(-y*z) + sqrt(z^2 + y^2)", "z", "z, y: scalar")
    gradient = numba.njit(module.unchecked_gradient)
    assert gradient(2.0, 3.0) == pytest.approx(module.gradient(2.0, 3.0))
    assert gradient(0.0, 0.0) == 0
