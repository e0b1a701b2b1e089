"""Fisher information, estimator moments and posteriors, against their textbook forms."""

import pytest

from derive import CheckError, DeriveError, Problem
from derive.check.expectations import check_expectation
from derive.notation import parse

REGRESSION = "X: m x n; y: m; theta: n"
RIDGE_INVERSE = "inv(X'*X + sigma^2/tau^2*I)"


def assert_formulas_equal(problem, results, expected_formulas):
    for result, text in zip(results, expected_formulas, strict=True):
        problem.context.checker.check_equal(result, parse(text, problem.objective.scope))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("y ~ Normal(X*theta, sigma^2), theta ~ Normal(0, 1)", "X'*X/sigma^2"),
        ("y ~ Poisson(exp(X*theta))", "X'*diag(exp(X*theta))*X"),
        ("y ~ Normal(0, exp(X*theta))", "X'*X/2"),
        (
            "y ~ Bernoulli(normcdf(X*theta))",
            "X'*diag(normpdf(X*theta).^2./(normcdf(X*theta).*(1 - normcdf(X*theta))))*X",
        ),
    ],
)
def test_fisher_information_of_a_regression(model, expected):
    assert str(Problem(model, "theta", REGRESSION).derive_fisher_information().result) == expected


def test_fisher_information_of_a_normal_sample():
    result = Problem.load("normal-sample").derive_fisher_information().result
    assert str(result) == "((n/sigma^2, 0), (0, 2*n/sigma^2))"


@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        ("Normal(X*theta, sigma^2)", "sigma^2*inv(X'*X)"),
        ("Normal(X*theta, 1./w)", "inv(X'*diag(w)*X)"),
        ("MultivariateNormal(X*theta, S)", "inv(X'*inv(S)*X)"),
    ],
)
def test_least_squares_is_unbiased(noise, covariance):
    problem = Problem(f"y ~ {noise}", "theta", REGRESSION + "; w: m" * ("./w" in noise))
    assert str(problem.derive_estimator_moments().result) == f"(theta, 0, {covariance})"


def test_ridge_has_the_textbook_bias_variance_and_posterior():
    problem = Problem.load("gaussian-prior")
    bias = f"-sigma^2/tau^2*{RIDGE_INVERSE}*theta"
    covariance = f"sigma^2*{RIDGE_INVERSE}*X'*X*{RIDGE_INVERSE}"
    moments = problem.derive_estimator_moments().result
    assert_formulas_equal(problem, moments, [f"theta + ({bias})", bias, covariance])
    parameters = problem.derive_posterior().result.parameters
    assert_formulas_equal(
        problem, parameters, [f"{RIDGE_INVERSE}*X'*y", f"sigma^2*{RIDGE_INVERSE}"]
    )


@pytest.mark.parametrize(
    ("model", "family", "parameters"),
    [
        ("y ~ Bernoulli(r), r ~ Beta(a, b)", "Beta", ["a + sum(y)", "b + n - sum(y)"]),
        ("y ~ Poisson(r), r ~ Gamma(a, rate=b)", "Gamma", ["a + sum(y)", "b + n"]),
        ("y ~ Normal(0, 1/r), r ~ Gamma(a, rate=b)", "Gamma", ["a + n/2", "b + y'*y/2"]),
        (
            "y ~ Normal(r, 1), r ~ Normal(a, b)",
            "Normal",
            ["(b*sum(y) + a)/(n*b + 1)", "b/(n*b + 1)"],
        ),
    ],
)
def test_a_conjugate_posterior(model, family, parameters):
    problem = Problem(model, "r", "y: n; r, a, b: scalar")
    posterior = problem.derive_posterior()
    assert (posterior.title, posterior.result.family) == ("Posterior", family)
    assert_formulas_equal(problem, posterior.result.parameters, parameters)


@pytest.mark.parametrize(
    ("model", "variance"),
    [
        ("y ~ Poisson(exp(r)), r ~ Normal(0, 1)", "1/(n*exp(r_hat) + 1)"),
        ("y ~ Normal(r, 1), r ~ Exponential(1)", "1/n"),  # a truncated normal distribution
    ],
)
def test_any_other_posterior_is_named_as_an_approximation(model, variance):
    posterior = Problem(model, "r", "y: n; r: scalar").derive_posterior()
    assert posterior.title == "Laplace approximation of the posterior"
    assert str(posterior.result) == f"r ~ Normal(r_hat, {variance})"


@pytest.mark.parametrize(
    ("name", "method", "reason"),
    [
        ("ridge", "derive_estimator_moments", "not a model"),
        ("laplace", "derive_fisher_information", "kink"),
        ("student-t", "derive_fisher_information", "mean and the variance"),
        ("gaussian", "derive_posterior", "needs a prior on theta"),
    ],
)
def test_an_unsupported_request_gives_its_reason(name, method, reason):
    with pytest.raises(DeriveError, match=reason):
        getattr(Problem.load(name), method)()


def test_the_checker_rejects_a_wrong_expectation():
    problem = Problem.load("normal-sample")

    def check_claim(*texts):
        formulas = (parse(text, problem.objective.scope) for text in texts)
        check_expectation(problem.context.checker, problem.objective.model.distributions, *formulas)

    check_claim("y'*y", "n*(mu^2 + sigma^2)")
    for texts in [("y'*y", "n*mu^2"), ("sum((y - mu).^4)", "n*sigma^4")]:
        with pytest.raises(CheckError):
            check_claim(*texts)


def test_the_variance_of_a_slope():
    problem = Problem("y ~ Normal(a + b*x, sigma^2)", "a, b", "x, y: n; a, b: scalar")
    _, slope_moments = problem.derive_estimator_moments().result
    assert str(slope_moments) == "(b, 0, sigma^2/norm(x - mean(x))^2)"


def test_binomial_regression_with_a_count_for_each_row():
    problem = Problem("y ~ Binomial(k, h)", "theta", f"{REGRESSION}; k: m; h = sigmoid(X*theta)")
    result = problem.derive_fisher_information().result
    assert_formulas_equal(problem, [result], ["X'*diag(k.*h.*(1 - h))*X"])
