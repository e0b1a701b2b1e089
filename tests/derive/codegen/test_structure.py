"""The passes that save work and memory."""

import inspect
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from tests.derive.codegen.support import assert_computes, compiled, derived, problem

GIVEN = "X: m x n; y: m; w: m positive; theta: n; s: positive"
LINEAR_MODELS = [
    "1/2*norm(X*theta - y)^2 + s*norm(theta)^2",
    "(X*theta - y)'*diag(w)*(X*theta - y)",
    "sum(softplus(X*theta)) - y'*X*theta",
    "sum(w.*huber(X*theta + s - y, 1))",
    "logsumexp(X*theta)",
]


def data(m, n):
    random = np.random.default_rng(0)
    return random.normal(size=n) / n, random.normal(size=(m, n)), *random.random((2, m)), 0.5


def peak(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def code_of(function):
    """Its statements, without the docstring and comments."""
    lines = inspect.getsource(function).split('"""')[2].splitlines()
    return "\n".join(line.split("#")[0] for line in lines)


@pytest.mark.parametrize(
    ("formula", "wrt", "definitions"),
    [
        ("r'*diag(w)*r", "theta", "r = X*theta - y"),
        ("r'*D*r", "theta", "r = X*theta - y; D = diag(w)"),
        ("r'*inv(diag(w) + s*I)*r + logdet(diag(w))", "theta", "r = X*theta - y"),
        ("r'*(I - ones(m)*ones(m)'/m)*r", "theta", "r = X*theta - y"),
        ("norm(H*(X*theta - y))^2", "theta", "H = I - ones(m)*ones(m)'/m"),
        ("norm((I - P)*y)^2", "X", "P = X*inv(X'*X)*X'"),
        ("y'*(I - P)'*(I - P)*y", "X", "P = X*inv(X'*X)*X'"),
        ("tr(X*diag(theta)*X')", "theta", ""),
        ("tr((y*y' + X*X')*diag(w))", "X", ""),
        ("sum(diag(X*diag(theta)*X').^2)", "theta", ""),
        ("logdet(X'*diag(w)*X)", "w", ""),
        ("logsumexp(X*theta)", "theta", ""),
        ("norm(X*X')^2", "X", ""),
        ("norm(X*X' - I)^2", "X", ""),
        ("norm(y*y' - s*I)^2", "y", ""),
        ("sum(y*w')", "y", ""),
    ],
)
def test_no_array_has_the_rows_on_both_axes(formula, wrt, definitions):
    text = formula, wrt, f"{GIVEN}; {definitions}"
    formulas = derived(problem(*text).objective)
    for sizes in [{"m": 5, "n": 3}] + [{"m": 2, "n": 4}] * ("X*X'" in formula):
        assert_computes(formulas, sizes=sizes, only="loss_and_gradient")
    module = compiled(*text)
    values = dict(zip(["theta", "X", "y", "w", "s"], data(2000, 3), strict=True))
    arguments = [values[name] for name in module.VARIABLES + module.DATA]
    for function in [module.loss, module.loss_and_gradient] + (
        [module.hessian] if wrt == "theta" else []
    ):
        function(*arguments)
        assert peak(function, *arguments) < 2000 * 2000


@pytest.mark.parametrize("formula", LINEAR_MODELS)
def test_large_data_is_never_copied_and_blocks_add_up(formula):
    module, (theta, X, y, w, s) = compiled(formula, "theta", GIVEN), data(40_000, 50)
    sparse = scipy.sparse.csr_array(X)
    for function in (module.gradient, module.hessian):
        assert peak(function, theta, X, y, w, s) < X.nbytes / 5
    # A sparse matrix is not split into blocks, so it gives an independent result.
    value, gradient = module.loss_and_gradient(theta, X, y, w, s)
    assert value == pytest.approx(module.loss(theta, sparse, y, w, s))
    np.testing.assert_allclose(gradient, module.gradient(theta, sparse, y, w, s), 1e-9)
    product = module.hvp(theta, theta, sparse, y, w, s)
    np.testing.assert_allclose(module.hessian(theta, X, y, w, s) @ theta, product, 1e-9)


def test_results_with_a_row_for_each_row_are_stacked_in_order():
    module = compiled("1/2*norm(R - U*V')^2", "U, V", "R: m x n; U: m x k; V: n x k")
    random = np.random.default_rng(0)
    U, V, R = random.random((3001, 2)), random.random((200, 2)), random.random((3001, 200))
    assert peak(module.gradient, U, V, R) < R.nbytes / 2
    residual = U @ V.T - R
    for found, expected in zip(
        module.gradient(U, V, R), (residual @ V, residual.T @ U), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("formula", LINEAR_MODELS)
@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_a_sparse_matrix_stays_sparse(formula, kind):
    module, (_, _, y, w, s) = compiled(formula, "theta", GIVEN), data(5000, 1)
    X, theta = kind(scipy.sparse.random(5000, 200, 0.002, random_state=0)), np.linspace(-1, 1, 200)
    for function in (module.gradient, module.hessian):
        found = function(theta, X, y, w, s)
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, function(theta, X.toarray(), y, w, s), atol=1e-10)
        assert peak(function, theta, X, y, w, s) < 5000 * 200 * 8 / 4


def test_the_order_of_a_product_follows_the_sizes_of_each_call():
    text = "sum(tanh(A*Z*B))", "Z", "A: m x n; Z: n x k; B: k x p"
    for m, n, k, p in [(2000, 2, 2000, 2), (2, 2000, 2, 2000)]:
        arguments = np.ones((n, k)), np.ones((m, n)), np.ones((k, p))
        assert peak(compiled(*text).loss_and_gradient, *arguments) < 2000 * 2000
    for sizes in [(9, 2, 8, 3), (2, 9, 3, 8)]:
        assert_computes(problem(*text).formulas, sizes=dict(zip("mnkp", sizes, strict=True)))


@pytest.mark.parametrize(
    "formula", ["norm(y - X*theta)^2", "sum(w.*(y - X*theta).^2)", "sum(exp(X*theta)) - y'*X*theta"]
)
def test_the_loss_and_gradient_read_the_data_twice_in_all(formula):
    code = code_of(compiled(formula, "theta", GIVEN).loss_and_gradient)
    assert code.count("X @") + code.count("X.T @") == 2


def test_solves_and_the_determinant_share_one_factorization():
    text = "y'*inv(K + s*I)*y + logdet(K + s*I)", "s", "K: m x m positive definite; s: positive"
    code = code_of(compiled(*text).loss_and_gradient)
    assert code.count("_cholesky(") == code.count("_cholesky_solve(") == 1
    assert "eye" not in code


def test_a_single_solve_needs_no_inverse_and_no_scipy():
    source = problem("y'*inv(A)*x", "x", "A: n x n").code()
    assert "linalg.solve" in source
    assert "linalg.inv" not in source
    assert "scipy" not in source


def test_a_weighted_gram_matrix_is_exactly_symmetric_for_weights_of_any_sign():
    module = compiled("sum(sin(X*theta))", "theta", GIVEN)
    theta, X, *others = data(300, 7)
    hessian = module.hessian(theta, X, *others)
    np.testing.assert_array_equal(hessian, hessian.T)
    np.testing.assert_allclose(hessian, -X.T @ (X * np.sin(X @ theta)[:, None]))
