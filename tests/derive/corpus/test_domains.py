"""Generated code at the edges of a formula's domain."""

import numpy as np
import pytest

from derive import Problem

TARGETS = ["numpy", "array-api"]


@pytest.mark.parametrize("target", TARGETS)
def test_derivatives_of_prod_are_exact_at_zero_entries(target):
    module = Problem("prod(x)", "x", "x: n").compile(target)
    direction = np.array([1.0, -2.0, 0.5, 3.0])

    for entries in ([2, 3, -4, 5], [2, 0, -4, 5], [0, 3, 0, 5], [0, 0, 0, 5]):
        x = np.array(entries, dtype=float)
        gradient = [np.delete(x, i).prod() for i in range(4)]
        hessian = [[(i != j) * np.delete(x, [i, j]).prod() for j in range(4)] for i in range(4)]
        np.testing.assert_allclose(module.gradient(x), gradient, atol=1e-12)
        np.testing.assert_allclose(module.hessian(x), hessian, atol=1e-12)
        np.testing.assert_allclose(module.hvp(x, direction), hessian @ direction, atol=1e-12)


def test_gradient_of_row_products_is_exact_at_a_zero_entry():
    module = Problem("sum(prod(X, axis=1))", "X", "X: m x n").compile()

    gradient = module.gradient(np.array([[0.0, 2.0, 3.0], [1.0, 4.0, 5.0]]))

    np.testing.assert_allclose(gradient, [[6, 0, 0], [20, 5, 4]])


@pytest.mark.parametrize("formula", ["log(prod(x))", r"\log\prod_i x_i"])
def test_log_of_prod_is_defined_where_the_product_is_positive(formula):
    module = Problem(formula, "x", "x: n").compile()
    x = np.array([-2.0, -3.0, 0.5])

    assert module.loss(x) == pytest.approx(np.log(3))
    np.testing.assert_allclose(module.gradient(x), 1 / x)
    assert module.loss(np.full(1000, -1e-3)) == pytest.approx(1000 * np.log(1e-3))
    with np.errstate(invalid="ignore"):
        assert np.isnan(module.loss(-x))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("count", "given", "data"),
    [("5", "", []), ("c", "c: scalar", [5.0]), ("c", "c: m", [np.array([9.0, 5.0])])],
)
def test_binomial_draw_above_count_raises(target, count, given, data):
    module = Problem(f"y ~ Binomial({count}, p)", "p", f"y: m; p: scalar; {given}").compile(target)

    assert np.isfinite(module.loss(0.5, np.array([0.0, 5.0]), *data))
    with pytest.raises(ValueError, match=f"at most {count}"):
        module.gradient(0.5, np.array([0.0, 6.0]), *data)
