"""The noise form, keyword parameters, Categorical, and maximum-likelihood estimates."""

import numpy as np
import pytest
from scipy import special, stats

from derive import DeriveError, Problem

GIVEN = "X: m x n; y: m; theta: n; b, nu, sigma: scalar; S: m x m"
SCALAR_GIVEN = "y: m; a, b: scalar"
POSITIVE_DRAWS = stats.gamma(3).rvs(9, random_state=0)
COUNTS = np.array([0.0, 3, 1, 4, 2, 2])


def format_model(text, wrt="theta", given=GIVEN):
    return ", ".join(map(str, Problem(text, wrt, given).objective.model.distributions))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = X*theta + e, e ~ Normal(0, sigma^2)", "y ~ Normal(X*theta, sigma^2)"),
        ("e ~ Laplace(0, b), y = e + X*theta", "y ~ Laplace(X*theta, b)"),
        ("y = X*theta - e, e ~ StudentT(nu, b, 1)", "y ~ StudentT(nu, X*theta - b, 1)"),
        ("y = X*theta + e, e ~ Normal(sd=sigma, mean=0)", "y ~ Normal(X*theta, sigma^2)"),
        ("y = X*theta + e, e ~ N(0, S)", "y ~ MultivariateNormal(X*theta, S)"),
        ("y[i] = theta'*X[i] + e[i], e[i] ~ Normal(0, 1)", "y ~ Normal(X*theta, 1)"),
        (
            r"y^{(i)} = \theta^T x^{(i)} + \epsilon^{(i)}, "
            r"\epsilon^{(i)} \sim \mathcal{N}(0, \sigma^2)",
            "y ~ Normal(X*theta, sigma^2)",
        ),
        (
            "y = X*theta + e, theta ~ Normal(0, 2), e ~ Normal(0, 1)",
            "y ~ Normal(X*theta, 1), theta ~ Normal(0, 2)",
        ),
        ("y ~ Normal(X*theta, variance=sigma)", "y ~ Normal(X*theta, variance=sigma)"),
    ],
)
def test_statement_parses_to_the_expected_model(text, expected):
    assert format_model(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = X*theta + e, e ~ Poisson(1)", "no location parameter"),
        ("y = X*theta.*e, e ~ Normal(0, 1)", "additive noise term"),
        ("y = X*theta + e + e.^2, e ~ Normal(0, 1)", "additive noise term"),
        ("y = X*theta + b, b ~ Normal(0, 1)", "must have the same shape"),
        ("y[i] = theta'*X[i] + e[j], e[j] ~ Normal(0, 1)", "subscript of the left side"),
        ("y ~ Normal(X*theta, precision=b)", "no parameter `precision`"),
        ("y ~ Normal(X*theta, mean=b)", "given twice"),
        ("y ~ Normal(X*theta, sd=-1)", "must be positive"),
        ("y ~ Binomial(2.5, sigmoid(X*theta))", "must be an integer"),
        ("y[i] ~ Normal(X*theta, 1)", "one draw must be a scalar"),
        ("y ~ Categorical(sigmoid(theta))", "must sum to 1"),
    ],
)
def test_invalid_model_is_rejected(text, message):
    with pytest.raises(DeriveError, match=message):
        format_model(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ Gamma(a, b)", ["y ~ Gamma(a, rate=b)", "y ~ Gamma(a, scale=b)"]),
        ("y ~ NegativeBinomial(a, b)", ["y ~ NegativeBinomial(mean=a, size=b)"]),
    ],
)
def test_missing_keyword_is_suggested(text, expected):
    with pytest.raises(DeriveError, match="needs a keyword") as raised:
        Problem(text, "a", SCALAR_GIVEN)
    assert [each.formula for each in raised.value.suggestions] == expected


@pytest.mark.parametrize(
    ("text", "y", "expected"),
    [
        ("y ~ Bernoulli(a)", COUNTS % 2, np.mean(COUNTS % 2)),
        ("y ~ Binomial(5, a)", COUNTS, COUNTS.mean() / 5),
        ("y ~ NegativeBinomial(mean=a, size=2)", COUNTS, COUNTS.mean()),
        ("y ~ Gamma(2, rate=a)", POSITIVE_DRAWS, 2 / POSITIVE_DRAWS.mean()),
        ("y ~ Gamma(2, scale=a)", POSITIVE_DRAWS, POSITIVE_DRAWS.mean() / 2),
        ("y ~ LogNormal(a, 2)", POSITIVE_DRAWS, np.log(POSITIVE_DRAWS).mean()),
        ("y ~ Weibull(1.5, a)", POSITIVE_DRAWS, np.mean(POSITIVE_DRAWS**1.5) ** (1 / 1.5)),
    ],
)
def test_closed_form_is_the_maximum_likelihood_estimate(text, y, expected):
    assert Problem(text, "a", "y: m; a: scalar").compile().solve(y=y) == pytest.approx(expected)


def test_undeclared_number_of_trials_is_not_the_number_of_draws():
    module = Problem("y ~ Binomial(n, p)", "p").compile()
    assert module.solve(y=COUNTS, n=10) == pytest.approx(COUNTS.mean() / 10)


def test_declared_noise_is_not_an_argument():
    problem = Problem("y = X*theta + e, e ~ Normal(0, 1)", "theta", "X: m x n; y, e: m")
    assert [each.name for each in problem.objective.data] == ["X", "y"]


def test_weibull_scale_has_a_closed_form_for_a_symbolic_shape():
    result = Problem("y ~ Weibull(a, b)", "b", SCALAR_GIVEN).solve().result
    assert str(result) == "mean(y.^a)^(1/a)"


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_categorical_loss_and_gradient_match_scipy(is_one_hot):
    rng = np.random.default_rng(0)
    X, W, labels = rng.normal(size=(5, 2)), rng.normal(size=(2, 3)), np.array([0, 2, 1, 2, 0])
    encoded = np.eye(3)[labels]
    given = f"X: m x n; W: n x k; y: {'m x k' if is_one_hot else 'm'}"
    module = Problem("y ~ Categorical(softmax(X*W))", "W", given).compile()
    y, logarithms = encoded if is_one_hot else labels, special.log_softmax(X @ W, axis=1)
    assert module.loss(W, X=X, y=y) == pytest.approx(-np.sum(encoded * logarithms))
    np.testing.assert_allclose(module.gradient(W, X=X, y=y), X.T @ (np.exp(logarithms) - encoded))
