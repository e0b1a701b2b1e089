import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from derive import CheckError, DeriveError, Problem
from derive.calculus.likelihood import densities, log_likelihood
from derive.check import evaluate_reference
from derive.distributions import DISTRIBUTIONS

DATA = "X: m x n; y: m; theta: n"
GAUSSIAN = "y ~ Normal(X*theta, sigma^2)"
NAMES = f"{DATA}; s, nu: scalar; w: m; S: m x m; C: n x n; W: n x n; Y: m x n"

_random = np.random.default_rng(1)
X, Y, W = (_random.normal(size=shape) for shape in [(6, 3), (6, 3), (3, 3)])
theta, y, w = _random.normal(size=3), _random.normal(size=6), _random.uniform(0.5, 2, size=6)
S, C, s, nu = Y @ Y.T + np.eye(6), W @ W.T + np.eye(3), 0.7, 3.5
VALUES = {"X": X, "Y": Y, "W": W, "theta": theta, "w": w, "S": S, "C": C, "s": s, "nu": nu}
z, labels, counts = X @ theta, np.array([0, 1, 1, 0, 1, 1]), np.array([0, 3, 1, 7, 2, 0])
normal_rows = stats.multivariate_normal(np.zeros(3), C).logpdf

MODELS = {
    "y ~ Normal(X*theta, s^2)": (y, stats.norm.logpdf(y, z, s)),
    "y ~ Normal(X*theta, s./w)": (y, stats.norm.logpdf(y, z, np.sqrt(s / w))),
    "y ~ Normal(s, exp(X*theta))": (y, stats.norm.logpdf(y, s, np.exp(z / 2))),
    "y ~ Normal(X*theta, s), theta ~ Laplace(1, nu)": (
        y,
        [*stats.norm.logpdf(y, z, s**0.5), *stats.laplace.logpdf(theta, 1, nu)],
    ),
    "Y ~ Normal(w*theta', s)": (y, stats.norm.logpdf(Y, np.outer(w, theta), s**0.5)),
    "y ~ Laplace(X*theta, w)": (y, stats.laplace.logpdf(y, z, w)),
    "y ~ StudentT(nu, X*theta, s)": (y, stats.t.logpdf(y, nu, z, s)),
    "y ~ StudentT(w, X*theta, 2*w)": (y, stats.t.logpdf(y, w, z, 2 * w)),
    "y ~ Bernoulli(sigmoid(X*theta))": (labels, stats.bernoulli.logpmf(labels, special.expit(z))),
    "y ~ Poisson(w.*exp(X*theta))": (counts, stats.poisson.logpmf(counts, w * np.exp(z))),
    "y ~ Poisson(norm(theta))": (counts, stats.poisson.logpmf(counts, np.linalg.norm(theta))),
    "y ~ Exponential(exp(X*theta))": (abs(y), stats.expon.logpdf(abs(y), scale=np.exp(-z))),
    "y ~ MultivariateNormal(X*theta, s*S)": (y, stats.multivariate_normal.logpdf(y, z, s * S)),
    "y ~ MultivariateNormal(X*theta, diag(w))": (y, stats.norm.logpdf(y, z, np.sqrt(w))),
    "Y ~ MultivariateNormal(theta, C)": (y, normal_rows(Y - theta)),
    "Y ~ MultivariateNormal(X*diag(theta)*W, C)": (y, normal_rows(Y - X * theta @ W)),
    "theta ~ MultivariateNormal(0, inv(C))": (
        y,
        stats.multivariate_normal.logpdf(theta, cov=np.linalg.inv(C)),
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_the_loss_is_the_negative_log_likelihood_of_scipy(model):
    observed, logs = MODELS[model]
    problem = Problem(model, "theta", NAMES)
    value = evaluate_reference(problem.objective.formula, {**VALUES, "y": observed})
    assert value == pytest.approx(-np.sum(logs), rel=1e-12)
    assert 3 <= len(problem.likelihood().steps) <= 20


def test_the_gaussian_reads_as_in_the_course():
    problem = Problem(GAUSSIAN, "theta", DATA)
    derivation = problem.likelihood()
    assert [step.rule for step in derivation.steps[:10]] == [
        "density",
        "product",
        "logarithm",
        "expand the logarithm",
        "linearity",
        "matrix form",
        "drop constants",
        "negate",
        "differentiate",
        "stationary point",
    ]
    assert str(derivation.result) == "1/2*norm(y - X*theta)^2"
    variance = derivation.conclusions[-1]
    assert str(variance.left) == "sigma^2"
    assert evaluate_reference(variance.right, {**VALUES, "y": y}) == pytest.approx(
        np.mean((y - z) ** 2)
    )
    assert all(evidence for _, evidence in problem.exact_checks())


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("y ~ Laplace(X*theta, s)", "norm1(y - X*theta)"),
        ("y ~ Normal(X*theta, s^2./w)", "1/2*sum(w.*(y - X*theta).^2)"),
        ("y ~ MultivariateNormal(X*theta, s^2*I)", "1/2*norm(y - X*theta)^2"),
        ("y ~ Exponential(1./(X*theta))", "sum(log(X*theta)) + sum(y./(X*theta))"),
        ("y ~ Poisson(w.*exp(X*theta))", "w'*exp(X*theta) - y'*X*theta"),
        (
            f"{GAUSSIAN}, theta ~ Normal(0, tau^2)",
            "1/2*norm(y - X*theta)^2 + sigma^2/(2*tau^2)*norm(theta)^2",
        ),
        (
            "y ~ Bernoulli(sigmoid(X*theta))",
            "-y'*log(sigmoid(X*theta)) - (1 - y)'*log(1 - sigmoid(X*theta))",
        ),
    ],
)
def test_reduced_loss(model, loss):
    assert str(Problem(model, "theta", NAMES).likelihood().result) == loss


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("y ~ Laplace(X*theta, s)", "s", np.mean(abs(y - z))),
        ("y ~ Normal(X*theta, s^2./w)", "s^2", np.mean(w * (y - z) ** 2)),
        ("y ~ Normal(X*theta, 1/s)", "s", 1 / np.mean((y - z) ** 2)),
        ("Y ~ MultivariateNormal(theta, C)", "C", (Y - theta).T @ (Y - theta) / 6),
    ],
)
def test_the_estimate_of_a_scale(model, name, value):
    estimate = Problem(model, "theta", NAMES).likelihood().conclusions[-1]
    assert str(estimate.left) == name
    np.testing.assert_allclose(evaluate_reference(estimate.right, {**VALUES, "y": y}), value)


@pytest.mark.parametrize("model", ["y ~ StudentT(nu, X*theta, s)", "y ~ Normal(X*theta, w)"])
def test_no_estimate_where_there_is_none(model):
    assert len(Problem(model, "theta", NAMES).likelihood().conclusions) == 1


def test_the_data_may_be_a_row():
    problem = Problem("y ~ Laplace(t*X, 1)", "t", "y: 1 x m; t: 1 x n; X: n x m")
    loss = evaluate_reference(
        problem.likelihood().result, {"y": y[None], "t": theta[None], "X": X.T}
    )
    assert loss == pytest.approx(abs(y - z).sum())


def test_an_estimated_scale_stays_in_the_loss():
    derivation = Problem(GAUSSIAN, "theta, sigma", DATA).likelihood()
    assert str(derivation.result) == "m/2*log(sigma^2) + norm(y - X*theta)^2/(2*sigma^2)"
    assert str(derivation.conclusions[1].right.arg) == "1/2*norm(y - X*theta)^2"


@pytest.mark.parametrize(
    ("model", "facts"),
    [
        ("y ~ Bernoulli(sigmoid(X*theta))", {"y": "binary"}),
        ("y ~ Poisson(w.*exp(X*theta))", {"y": "count", "w": "positive"}),
        ("y ~ Exponential(exp(X*theta))", {"y": "nonnegative"}),
        ("y ~ StudentT(nu, X*theta, s)", {"nu": "positive", "s": "positive"}),
        ("y ~ MultivariateNormal(X*theta, S)", {"S": "positive definite"}),
        ("y ~ Normal(s*X*theta, s^2)", {}),
        ("y ~ Normal(X*theta, 1 + s)", {}),
    ],
)
def test_implied_facts(model, facts):
    symbols = Problem(model, "theta", NAMES).objective.scope.symbols
    assert {each.name: fact for each in symbols for fact in each.facts} == facts


@pytest.mark.parametrize(
    ("model", "wrt", "given", "message"),
    [
        ("norm(X*theta - y)^2", "theta", DATA, "not a model"),
        ("y ~ Bernoulli(sigmoid(X*theta))", "theta", "y: m sign", "declared `sign`"),
        ("y ~ Poisson(lambda)", "y", "y: m", "integer values"),
        ("y ~ Normal(X*theta, 0)", "theta", DATA, "variance must be positive"),
        ("y ~ Laplace(X*theta, -2)", "theta", DATA, "scale must be positive"),
        ("y ~ Bernoulli(2), x ~ Normal(theta, 1)", "theta", "y: m", "between 0 and 1"),
    ],
)
def test_invalid_models_are_rejected(model, wrt, given, message):
    with pytest.raises(DeriveError, match=message):
        Problem(model, wrt, given).likelihood()


def test_an_incorrect_density_fails_its_check(monkeypatch):
    correct = densities.get_density(DISTRIBUTIONS["Normal"])
    monkeypatch.setattr(
        log_likelihood, "get_density", lambda _: densities.Density((), correct.exponent)
    )
    with pytest.raises(CheckError, match="density failed its check"):
        Problem(GAUSSIAN, "theta", DATA)


@pytest.mark.parametrize(
    ("model", "score", "observed", "loss"),
    [
        ("y ~ Bernoulli(sigmoid(X*theta))", 40, 1, 4.248354255291589e-18),
        ("y ~ Bernoulli(1./(1 + exp(-X*theta)))", 800, 0, 800),
        ("y ~ Poisson(exp(X*theta))", -800, 1, 800),
    ],
)
def test_extreme_scores(model, score, observed, loss):
    kernel = Problem(model, "theta", DATA).compile()
    assert kernel.loss([score], [[1]], [observed]) == pytest.approx(loss, rel=1e-12, abs=0)


@pytest.fixture(scope="module")
def kernels():
    mse = "1/(2*m)*sum(i, (theta'*X[i] - y[i])^2)"
    return Problem(GAUSSIAN, "theta", DATA).compile(), Problem(mse, "theta", DATA).compile()


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(4, 20), st.floats(0.1, 10))
def test_the_likelihoods_maximiser_is_the_mses_minimiser(kernels, seed, n, extra_rows, sigma):
    likelihood, mse = kernels
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(n + extra_rows, n)), random.normal(size=n + extra_rows)
    result = optimize.minimize(
        likelihood.loss_and_gradient,
        np.zeros(n),
        args=(X, y, sigma),
        jac=True,
        hess=likelihood.hessian,
        method="trust-exact",
        options={"gtol": 1e-9},
    )
    np.testing.assert_allclose(result.x, mse.solve(X, y), atol=1e-6)
    assert result.fun == pytest.approx(-stats.norm.logpdf(y, X @ result.x, sigma).sum())
