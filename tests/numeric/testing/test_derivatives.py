import math

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.special import expit

from numeric.testing import CheckFailed, Inconclusive, check_gradient, check_hessian, check_hvp
from tests.numeric.testing import gradients

SEEDS = range(20)
S = np.array([[2.0, 1.0], [1.0, 3.0]])


def log_det(S):
    return 2 * np.log(np.diag(np.linalg.cholesky(S))).sum()


def counted(function):
    def wrapper(x):
        wrapper.calls += 1
        return function(x)

    wrapper.calls = 0
    return wrapper


@pytest.mark.parametrize("name", gradients.RIGHT)
def test_right_gradients_pass_on_every_seed(name):
    for seed in SEEDS:
        check_gradient(*gradients.RIGHT[name](np.random.default_rng(seed)), seed=seed)


@pytest.mark.parametrize("name", gradients.WRONG)
def test_wrong_gradients_fail_on_every_seed(name):
    for seed in SEEDS:
        with pytest.raises(CheckFailed):
            check_gradient(*gradients.WRONG[name](np.random.default_rng(seed)), seed=seed)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("flipped sign", "the sign is flipped"),
        ("doubled under an offset", "2 times"),
        ("mean for sum", "1/20 times"),
        ("last entry zero", r"(?s)gradient\[3\].*left at zero"),
        ("off by one index", "off by one"),
        ("small penalty forgotten", r"0.002\*x is missing"),
        ("lasso weight halved", r"0.5\*sign\(x\) is missing"),
        ("transposed", "transposed"),
        ("one entry of 300 off by 1%", r"(?s)gradient\[255\].*1.01 times.*this entry alone"),
        ("halved, at the optimum", "(?s)too flat.*1/2 times"),
    ],
)
def test_a_failure_names_the_place_and_the_mistake(name, mistake):
    with pytest.raises(CheckFailed, match=mistake):
        check_gradient(*gradients.WRONG[name](np.random.default_rng(0)))


@pytest.mark.parametrize("c", [1e-200, 1e-9, 1, 1e9, 1e200])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_the_verdict_does_not_depend_on_scale(c, unit):
    x = unit * np.array([np.pi, np.e])
    check_gradient(lambda x: c * x @ x, lambda x: 2 * c * x, x)
    with pytest.raises(CheckFailed, match="sign"):
        check_gradient(lambda x: c * x @ x, lambda x: -2 * c * x, x)


@pytest.mark.parametrize(("offset", "dtype"), [(1e9, float), (1e13, float), (0, np.float32)])
def test_the_verdict_does_not_depend_on_offset_or_dtype(offset, dtype):
    x = np.array([1, 2], dtype=dtype)
    check_gradient(lambda x: offset + x @ x, lambda x: 2 * x, x)
    with pytest.raises(CheckFailed):
        check_gradient(lambda x: offset + x @ x, lambda x: 2.02 * x, x)


@pytest.mark.parametrize("factor", [2, -2])
def test_it_does_not_pass_when_it_cannot_tell(factor):
    assert not issubclass(Inconclusive, CheckFailed)
    with pytest.raises(Inconclusive, match="too noisy"):
        check_gradient(lambda x: 1e25 + x @ x, lambda x: factor * x, [1, 2])


def test_a_random_function_is_inconclusive():
    rng = np.random.default_rng(0)
    with pytest.raises(Inconclusive):
        check_gradient(lambda x: np.sin(x).sum() + rng.normal(), np.cos, [1, 2])


def test_house_prices_in_dollars_at_the_optimum(shared):
    data = np.loadtxt(shared / "data" / "portland-housing.csv", delimiter=",")
    X, y = np.column_stack([np.ones(len(data)), data[:, :2]]), data[:, 2]
    optimum = np.linalg.lstsq(X, y)[0]
    for gradient in (lambda t: X.T @ (X @ t - y), X.T @ (X @ optimum - y)):
        check_gradient(lambda t: np.sum((X @ t - y) ** 2) / 2, gradient, optimum)


def test_symmetric_variables():
    check_gradient(log_det, [[0.6, -0.2], [-0.2, 0.4]], S, symmetric=True)
    check_gradient(log_det, np.linalg.inv, S, symmetric=True, max_entries=0)
    with pytest.raises(CheckFailed, match="counted twice"):
        check_gradient(log_det, [[0.6, -0.4], [-0.4, 0.4]], S, symmetric=True)
    with pytest.raises(CheckFailed, match="not symmetrised"):
        check_gradient(log_det, [[0.6, -0.1], [-0.3, 0.4]], S, symmetric=True)
    with pytest.raises(CheckFailed, match="pass symmetric=True"):
        check_gradient(log_det, np.linalg.inv, S)


def test_close_to_a_kink():
    check_gradient(np.max, [0, 1], [1, 1 + 1e-7])
    for wrong in ([1, 0], [0.5, 0.5]):
        with pytest.raises(CheckFailed):
            check_gradient(np.max, wrong, [1, 1 + 1e-7])


def test_on_a_kink():
    check_gradient(abs, np.sign, 0.0)
    check_gradient(lambda x: max(x, 0), lambda x: float(x > 0), 0.0)
    with pytest.raises(Inconclusive, match="subgradient"):
        check_gradient(abs, 0.3, 0.0)
    with pytest.raises(CheckFailed, match="kink are -1 and 1"):
        check_gradient(abs, 1.5, 0.0)
    with pytest.raises(CheckFailed, match="on a kink"):
        check_gradient(abs, lambda x: 2 * np.sign(x), 0.0)


def test_flat_stretches():
    def hinge(x):
        return np.maximum(x, 0).sum()

    check_gradient(hinge, lambda x: 1.0 * (x > 0), [-1, -2])
    for x in ([-1, -2], [-1e-3, 2]):
        with pytest.raises(CheckFailed):
            check_gradient(hinge, np.ones_like, x)


@pytest.mark.parametrize(
    ("f", "gradient", "x"),
    [
        (math.log, lambda x: 1 / x, 1e-12),
        (lambda x: math.log(1 - x), lambda x: 1 / (x - 1), 1 - 1e-9),
        (lambda x: math.sqrt(x) ** 4 + x, lambda x: 2 * x + 1, 0.0),
        (lambda x: float(x) ** 1.5 + x, lambda x: 1.5 * x**0.5 + 1, 0.0),
        (lambda x: x * x if x <= 1 else np.inf, lambda x: 2 * x, 1.0),
    ],
)
def test_the_edge_of_a_domain(f, gradient, x):
    check_gradient(f, gradient, x)
    with pytest.raises(CheckFailed):
        check_gradient(f, lambda x: 1.02 * gradient(x), x)


def test_a_million_variables_cost_tens_of_evaluations():
    x = np.random.default_rng(0).standard_normal(10**6)
    f = counted(lambda x: x @ x)
    check_gradient(f, lambda x: 2 * x, x)
    assert f.calls < 30
    wrong = 2 * x
    wrong[123_456] *= 1.01
    f.calls = 0
    with pytest.raises(CheckFailed, match=r"gradient\[123456\]"):
        check_gradient(f, wrong, x)
    assert f.calls < 100


def test_many_variables_in_single_precision():
    x = np.random.default_rng(0).standard_normal(10**5, dtype=np.float32)
    check_gradient(lambda x: np.sin(x).sum(), np.cos, x)
    with pytest.raises(CheckFailed):
        check_gradient(lambda x: np.sin(x).sum(), lambda x: 1.02 * np.cos(x), x)


def test_functions_may_overwrite_their_argument_and_take_more():
    def f(x, c):
        x *= x
        return c * x.sum()

    x = np.array([1.0, 2.0])
    check_gradient(f, lambda x, c: np.multiply(x, 2 * c, out=x), x, args=(3,))
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda x: 2 * x[:, None], r"shape \(2, 1\), but should have shape \(2,\)"),
        (lambda x: None, "real numbers"),
        (lambda x: [2, np.nan], r"gradient\[1\] is nan"),
        (lambda x: [np.inf, 4], r"gradient\[0\] is inf"),
    ],
)
def test_malformed_gradients_fail(gradient, message):
    with pytest.raises(CheckFailed, match=message):
        check_gradient(lambda x: x @ x, gradient, [1, 2])


@pytest.mark.parametrize(
    ("f", "x", "symmetric", "message"),
    [
        (np.sin, [1, 2], False, "one number"),
        (np.sum, [1, np.nan], False, "finite"),
        (np.sum, [], False, "real numbers"),
        (np.sum, [1, 2], True, "square"),
        (np.sum, [[1, 2], [3, 4]], True, "symmetric x"),
    ],
)
def test_bad_input_is_refused(f, x, symmetric, message):
    with pytest.raises(ValueError, match=message):
        check_gradient(f, np.ones_like, x, symmetric)


def test_right_hessians_pass():
    for seed in SEEDS:
        x = np.random.default_rng(seed).standard_normal(6)
        check_hessian(scipy.optimize.rosen_der, scipy.optimize.rosen_hess, x)
        check_hvp(scipy.optimize.rosen_der, scipy.optimize.rosen_hess_prod, x, seed=seed)
        check_hessian(np.sin, lambda x: np.diag(np.cos(x)), np.float32(x))
        check_hessian(np.sign, np.zeros((6, 6)), x)
        check_hessian(np.ones_like, np.zeros((6, 6)), x)
    check_hessian(np.sin, lambda x: scipy.sparse.diags(np.cos(x)), np.arange(10.0**4))
    check_hvp(np.linalg.inv, lambda S, V: -np.linalg.solve(S, V) @ np.linalg.inv(S), S, True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (np.negative, "sign"),
        (np.triu, "one triangle"),
        (lambda H: np.diag(np.diag(H)), "off the diagonal are missing"),
        (lambda H: H + 1e-3 * np.eye(4), "on the diagonal"),
        (lambda H: H * (1 + 0.01 * (np.arange(16) == 6).reshape(4, 4)), r"hessian\[1, 2\]"),
    ],
)
def test_wrong_hessians_fail(mistake, message):
    rng = np.random.default_rng(0)
    X, x = rng.standard_normal((20, 4)), rng.standard_normal(4)

    def hessian(x):
        return mistake(X.T * (expit(X @ x) * expit(-X @ x)) @ X)

    with pytest.raises(CheckFailed, match=message):
        check_hessian(lambda x: X.T @ expit(X @ x), hessian, x)
    with pytest.raises(CheckFailed):
        check_hvp(lambda x: X.T @ expit(X @ x), lambda x, v: hessian(x) @ v, x)
