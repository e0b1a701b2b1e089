"""Labels and conditions on indices, which generated code applies without their 0/1 matrices."""

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

from derive import DeriveError
from tests.derive.codegen.support import assert_computes, compiled, problem

TARGETS = ["numpy", "array-api"]
SURVIVAL = "X: m x n; t: m; d: m binary; b: n"
SOFTMAX = ("y ~ Categorical(softmax(X*W))", "W", "X: m x n; y: m labels k; W: n x k")
EFFECTS = ("norm(onehot(g, k)*a - y)^2", "a", "g: m labels k; y: m; a: k")


def make_cox_problem(comparison):
    return f"d'*(log({comparison}(t, t)*exp(X*b)) - X*b)", "b", SURVIVAL


def draw_survival_data(row_count, scale=1.0):
    """The times have many ties."""
    rng = np.random.default_rng(0)
    X, times = rng.normal(size=(row_count, 2)), rng.integers(0, row_count // 3, row_count)
    return scale * np.array([1.0, -0.5]), X, 1.0 * times, 1.0 * (rng.random(row_count) < 0.7)


def compute_cox_reference(b, X, is_member, events):
    scores = np.where(is_member, X @ b, -np.inf)
    shares = softmax(scores, axis=1)
    means = shares @ X
    hessian = (X.T * (events @ shares)) @ X - (means.T * events) @ means
    return events @ (logsumexp(scores, axis=1) - X @ b), events @ (means - X), hessian


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("scale", [1, 2000])
@pytest.mark.parametrize(("name", "compare"), [("outer_le", np.less_equal), ("outer_eq", np.equal)])
def test_risk_sets_include_ties_and_do_not_overflow(name, compare, scale, target):
    module = compiled(*make_cox_problem(name), target)
    b, X, t, d = draw_survival_data(37, scale)
    loss, gradient, hessian = compute_cox_reference(b, X, compare(t[:, None], t), d)
    assert module.loss(b, X, t, d) == pytest.approx(loss, rel=1e-12)
    np.testing.assert_allclose(module.gradient(b, X, t, d), gradient, atol=1e-10)
    np.testing.assert_allclose(module.hessian(b, X, t, d), hessian, atol=1e-10)
    np.testing.assert_allclose(module.hvp(b, X[0], X, t, d), hessian @ X[0], atol=1e-10)


@pytest.mark.parametrize("name", ["outer_le", "outer_eq"])
def test_risk_sets_need_linear_memory(name):
    module = compiled(*make_cox_problem(name))
    b, *data = draw_survival_data(200_000)  # an m x m array would take 320 GB
    np.testing.assert_allclose(module.hessian(b, *data) @ b, module.hvp(b, b, *data), rtol=1e-8)
    assert module.loss_and_gradient(b, *data)[0] == pytest.approx(module.loss(b, *data))


def test_a_condition_rejects_nan():
    b, X, t, d = draw_survival_data(9)
    t[2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        compiled(*make_cox_problem("outer_le")).loss(b, X, t, d)


def test_a_log_cumulative_sum_is_stable_in_linear_memory():
    module = compiled("sum(log(cumsum(exp(z))))", "z", "z: n")
    z = np.linspace(-5000, 5000, 200_000)
    loss, gradient = module.loss_and_gradient(z)
    assert loss == pytest.approx(np.logaddexp.accumulate(z).sum(), rel=1e-9)
    assert gradient.sum() == pytest.approx(len(z))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float64])
def test_labels_may_be_integers_or_floats(dtype, target):
    X, W, y = np.cos(np.arange(8.0)).reshape(4, 2), 900 * np.eye(2, 3), np.array([2, 0, 1, 2])
    loss, gradient = compiled(*SOFTMAX, target).loss_and_gradient(W, X, y.astype(dtype))
    assert loss == pytest.approx(-log_softmax(X @ W, axis=1)[np.arange(4), y].sum())
    expected = X.T @ (softmax(X @ W, axis=1) - np.eye(3)[y])
    np.testing.assert_allclose(gradient, expected, atol=1e-12)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan])
def test_an_invalid_label_is_rejected(label, target):
    with pytest.raises(ValueError, match=r"integers from 0 to 2\), but y\[1\]"):
        compiled(*SOFTMAX, target).loss(np.ones((2, 3)), np.eye(2), np.array([0, label]))


def test_group_effects_need_no_one_hot_matrix():
    module, class_count = compiled(*EFFECTS), 100_000
    g = np.arange(3 * class_count) % class_count
    a, y = np.cos(np.arange(class_count)), np.sin(np.arange(len(g)))
    np.testing.assert_allclose(module.gradient(a, g, y), 2 * np.bincount(g, a[g] - y), atol=1e-12)
    np.testing.assert_allclose(module.hvp(a, a, g, y), 6 * a)


def test_a_class_count_that_no_array_has_is_refused():
    with pytest.raises(DeriveError, match="No array has the size k"):
        problem("norm(onehot(g, k)'*x)^2", "x", "g: m labels k; x: m").code()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("fact", ["one-hot", "simplex"])
def test_rows_must_sum_to_one(fact, target):
    module = compiled("-sum(Y.*log(softmax(Z)))", "Z", f"Z: m x k; Y: m x k {fact}", target)
    assert module.loss(np.zeros((2, 2)), np.eye(2)) == pytest.approx(2 * np.log(2))
    with pytest.raises(ValueError, match=r"Y.sum\(axis=1\)\[1\] is 2"):
        module.loss(np.zeros((2, 2)), np.array([[1, 0], [1, 1]]))


def test_a_fixed_subscript_is_an_index_that_must_be_in_range():
    case = ("(x[0] - x[3])^2", "x", "x: n")
    assert "x[3]" in problem(*case).code().split("def loss(")[1].split('"""')[2]
    assert compiled(*case).loss(np.arange(5.0)) == 9
    with pytest.raises(ValueError, match="must be at least 1"):
        compiled(*case).loss(np.arange(3.0))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "case",
    [
        ("sum(log(1 + outer_lt(t, t)*(w.*exp(z))))", "z", "t, z: m; w: m positive"),
        ("sum(log(1 + onehot(g, k)'*exp(z)).*a)", "z", "g: m labels k; z: m; a: k"),
        ("sum(max(Z, axis=1)) + sum(log(1 + exp(Z)))", "Z", "Z: m x k"),
        ("log(prod(x)) + eigmax(A + diag(x))", "x", "x: n positive; A: n x n symmetric"),
        ("nuclearnorm(X) + sum(log(1 + exp(X)))", "X", "X: m x n"),
        ("sum(sin(B*vec(X)))", "X", "X: 2 x 3; B: m x 6"),
    ],
)
def test_generated_code_matches_the_reference(case, target):
    assert_computes(problem(*case).formulas, target)


def test_the_norm_of_a_residual_does_not_overflow():
    module = compiled("norm(X*w - y)", "w", "X: m x n; y: m")
    loss, gradient = module.loss_and_gradient(np.array([3e200, 4e200]), np.eye(2), np.ones(2))
    np.testing.assert_allclose([loss, *gradient], [5e200, 0.6, 0.8])


@np.errstate(over="ignore", invalid="ignore")
def test_a_zero_scalar_weight_cancels_an_overflowing_sum():
    module = compiled("w'*w + c*sum(exp(X*w))", "w", "X: m x n; c: scalar")
    w, X = np.array([400.0, 1.0]), np.array([[1.0, 2.0], [3.0, 4.0]])
    assert module.loss(w, X, 0.0) == w @ w
    np.testing.assert_array_equal(module.gradient(w, X, 0.0), 2 * w)
    np.testing.assert_array_equal(module.hessian(w, X, 0.0), 2 * np.eye(2))


def test_a_solver_on_a_simplex_must_be_feasible_and_optimal():
    proportions = problem("-c'*log(p)", "p", "p: k simplex; c: k positive")
    proportions.check_solver(lambda c: c / c.sum(), examples=3)
    with pytest.raises(AssertionError, match="does not sum to 1"):
        proportions.check_solver(lambda c: c, examples=3)
    with pytest.raises(AssertionError, match="objective is lower"):
        proportions.check_solver(lambda c: c**2 / (c @ c), examples=3)


def test_a_solver_receives_integer_labels():
    problem(*EFFECTS).check_solver(lambda g, y: np.bincount(g, y) / np.bincount(g), examples=3)


def test_a_polynomial_has_derivatives_at_zero():
    module, w = compiled(r"\sum_{j=0}^M w_j x^j", "x", "x: scalar"), np.array([1.0, 2.0, 3.0])
    assert (module.gradient(0.0, w), module.hessian(0.0, w).item()) == (2, 6)


def test_an_absent_class_may_have_probability_zero():
    module = compiled("y ~ Categorical(p)", "p", "y: m labels k; p: k simplex")
    loss, gradient = module.loss_and_gradient(np.array([0.5, 0.5, 0]), np.array([0, 1, 1]))
    np.testing.assert_allclose([loss, *gradient], [3 * np.log(2), -2, -4, 0])
