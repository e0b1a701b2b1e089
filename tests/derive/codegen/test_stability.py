"""Values that overflow, cancel or divide 0 by 0 when computed as they are written."""

import numpy as np
import pytest

from derive.check import evaluate_reference
from derive.codegen import generate, load_module
from tests.derive.codegen.support import as_written, compiled, problem

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SCALAR_FORMULAS = [
    "log(1 + exp(z))",
    "log1p(exp(-z))",
    "log(exp(z) + 2)",
    "log(exp(z) + exp(-z))",
    "log(sigmoid(z))",
    "log(1 - sigmoid(z))",
    "log(1/(1 + exp(-z)))",
    "log(1 - 1/(1 + exp(-z)))",
    "log(exp(z)/(1 + exp(z)))",
    "1 - sigmoid(z)",
    "exp(z)/(1 + exp(z))",
    "exp(z)/(1 + exp(z))^2",
    "exp(z)/(exp(z) + exp(2))",
    "log(cosh(z))",
    "sinh(z)/cosh(z)",
    "log(3*exp(-z^2))",
]
VECTOR_FORMULAS = [
    "log(sum(exp(z)))",
    "log(mean(exp(z)))",
    "log(sum(i, exp(z[i])))",
    "log(w'*exp(z))",
    "w'*log(softmax(z))",
    "w'*log(exp(z)/sum(exp(z)))",
    "w'*exp(z)/sum(exp(z))",
]


@pytest.mark.parametrize("formula", SCALAR_FORMULAS)
def test_expanded_functions_keep_relative_accuracy(formula):
    objective = problem(formula, "z", "z: scalar").objective
    module = load_module(generate(as_written(objective)))
    for z in [-800.0, -40.0, 1e-9, 3.0, 40.0, 800.0]:
        expected = reference(formula, z)
        assert module.loss(z) == pytest.approx(expected, rel=1e-12, abs=1e-300)
        assert np.isfinite(compiled(formula, "z", "z: scalar").gradient(z))


def reference(formula, z):
    import mpmath

    functions = {name: getattr(mpmath, name) for name in "log log1p exp cosh sinh sigmoid".split()}  # noqa: SIM905
    with mpmath.workdps(800):
        return float(eval(formula.replace("^", "**"), {**functions, "z": mpmath.mpf(z)}))


@pytest.mark.parametrize("formula", VECTOR_FORMULAS)
def test_expanded_normalizers_do_not_overflow(formula):
    text = formula, "z", "z: n; w: n nonnegative"
    values = {"z": np.array([900.0, 901.0, 2.0]), "w": np.array([1.0, 0.5, 2.0]), "n": 3}
    formulas = problem(*text).formulas
    expected = evaluate_reference(formulas.objective.formula, values)
    for module in (compiled(*text), load_module(generate(as_written(formulas.objective)))):
        assert module.loss(values["z"], values["w"]) == pytest.approx(expected, rel=1e-12)
    gradient = compiled(*text).gradient(values["z"], values["w"])
    np.testing.assert_allclose(
        gradient, evaluate_reference(formulas.gradients[0], values), 1e-10, 1e-12
    )


def test_softplus_and_its_derivative_at_large_arguments():
    assert compiled("log(1 + exp(z))", "z", "z: scalar").loss_and_gradient(800.0) == (800, 1)


def test_cross_entropy_of_a_confident_prediction():
    module = compiled("-y*log(sigmoid(z)) - (1 - y)*log(1 - sigmoid(z))", "z", "z, y: scalar")
    assert module.loss(40.0, 1.0) == pytest.approx(4.248354255291589e-18, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "formula",
    [
        "norm(X*theta - y)",
        "norm(X*theta - y)^3",
        "norm1(X*theta - y)",
        "sqrt(sum((X*theta - y).^2))",
        "sqrt(mean((X*theta - y).^2))",
        "sqrt((X*theta - y)'*(X*theta - y))",
        "sqrt(theta'*X'*X*theta)",
        "sum(abs(X*theta - y).^3)^(1/3)",
        "sum(abs(X*theta - y).^1.5)",
        "sum(sqrt(rowsum((X*diag(theta)).^2)))",
        "sum(relu(X*theta))",
        "sum(i, norm(X[i] - X[i] + theta))",
    ],
)
def test_a_kink_gives_a_subgradient(formula):
    module = compiled(formula, "theta", "X: m x n; y: m; theta: n")
    arguments = np.zeros(2), np.arange(6.0).reshape(3, 2), np.zeros(3)
    assert module.gradient(*arguments).tolist() == [0, 0]
    assert not np.isnan(module.hessian(*arguments)).any()


def test_only_the_zero_row_of_a_group_norm_gets_zero():
    module = compiled("sum(i, norm(W[i]))", "W", "W: m x n")
    np.testing.assert_allclose(module.gradient([[0, 0], [3, 4]]), [[0, 0], [0.6, 0.8]])


@pytest.mark.parametrize("formula", ["sum(sqrt(x))", "log(norm(x))", "sum(1./abs(x))"])
def test_a_pole_is_not_classified_as_a_kink(formula):
    with np.errstate(all="ignore"):
        assert not np.isfinite(compiled(formula, "x", "x: n").gradient(np.zeros(2))).any()


def test_zero_times_the_log_of_zero_is_zero():
    assert compiled("-p'*log(p)", "p", "p: n").loss([0, 0.5, 0.5]) == pytest.approx(np.log(2))
    divergence = compiled("sum(p.*log(p./q))", "q", "p, q: n")
    assert divergence.loss([0.5, 0.5], [0, 1]) == pytest.approx(np.log(2))
    power = compiled("sum(x.^b)", "b", "x: n; b: scalar")
    assert power.gradient(2.0, [0, 3]) == pytest.approx(9 * np.log(3))


def test_a_zero_weight_over_its_square_root_is_zero():
    for given in ("x: n; t: n binary", "x: n; t: n nonnegative"):
        assert compiled("sum(sqrt(t.*exp(x)))", "x", given).gradient([0, 0], [0, 1]).tolist() == [
            0,
            0.5,
        ]


def test_a_zero_count_allows_a_zero_probability():
    poisson = compiled("sum(X*theta) - y'*log(X*theta)", "theta", "X: m x n; y: m count")
    value, gradient = poisson.loss_and_gradient([1.0], [[0.0], [1.0]], [0, 3])
    assert (value, gradient.tolist()) == (1, [-2])
    coin = compiled("-sum(y*log(p) + (1 - y)*log(1 - p))", "p", "y: m binary; p: scalar")
    assert coin.loss(1.0, [1, 1]) == 0


@pytest.mark.parametrize("formula", ["logdet(A)", "log(det(A))"])
def test_a_log_determinant_neither_overflows_nor_hides_its_sign(formula):
    module = compiled(formula, "A", "A: n x n")
    for loss in (module.loss, lambda A: module.loss_and_gradient(A)[0]):
        assert loss(1e3 * np.eye(200)) == pytest.approx(200 * np.log(1e3))
        with pytest.warns(RuntimeWarning):
            assert np.isnan(loss([[0.0, 1.0], [1.0, 0.0]]))
