import numpy as np
import pytest

from derive import DeriveError, Problem

LOSS = "norm(cumsum(x) - y)^2"


def test_the_derivatives_are_written_with_the_triangular_matrix():
    problem = Problem(LOSS, "x", "x, y: n")
    assert problem.gradient().steps[0].reason == "cumsum(x) = tri(n)*x"
    assert str(problem.gradient().result) == "2*tri(n)'*(tri(n)*x - y)"
    assert str(problem.hessian().result) == "2*tri(n)'*tri(n)"
    assert str(problem.partial().result) == "2*sum(i, (cumsum(x)[i] - y[i])*tri(n)[i, j])"


@pytest.mark.parametrize("size", [1, 6])
def test_the_generated_module_agrees_with_numpy(size):
    module = Problem(LOSS, "x", "x, y: n").compile()
    x, y = np.random.default_rng(0).normal(size=(2, size))
    np.testing.assert_allclose(module.gradient(x, y), 2 * np.tri(size).T @ (np.cumsum(x) - y))
    np.testing.assert_allclose(module.solve(y), np.diff(y, prepend=0))


def test_cumsum_of_each_row_is_vectorized():
    problem = Problem("sum(i, logsumexp(cumsum(W[i])))", "W", "W: m x n")
    assert str(problem.gradient().result) == "softmax(W*tri(n)')*tri(n)"


def test_a_matrix_operand_is_refused():
    with pytest.raises(DeriveError, match=r"cumsum needs .* matrix of shape m x n"):
        Problem("sum(cumsum(X))", "X", "X: m x n")


@pytest.mark.parametrize("given", ["x: n", "x, cumsum: n"])
def test_cumsum_is_still_a_valid_symbol_name(given):
    gradient = Problem("norm(x - cumsum)^2", "x", given).gradient().result
    assert str(gradient) == "2*(x - cumsum)"
