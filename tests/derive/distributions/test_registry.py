"""Every registered distribution, from parsing to generated code, against scipy.stats."""

from functools import cache

import numpy as np
import pytest
import sympy
from scipy import stats

from derive import DeriveError, Problem
from derive.distributions import DISTRIBUTIONS, Distribution, Parameter

# Any other distribution must match the SciPy one with its lowercase name and parameter order.
SCIPY_ADAPTERS = {
    "Normal": lambda mean, variance: stats.norm(mean, np.sqrt(variance)),
    "StudentT": stats.t,
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
    "MultivariateNormal": stats.multivariate_normal,
    "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "Weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "LogNormal": lambda mean, variance: stats.lognorm(np.sqrt(variance), scale=np.exp(mean)),
    "Binomial": lambda count, p: stats.binom(np.asarray(count, int), p),
    "NegativeBinomial": lambda mean, size: stats.nbinom(size, size / (size + mean)),
}
# The draws of Categorical are labels, so test_models.py tests it separately.
NUMERIC_DISTRIBUTIONS = {name: d for name, d in DISTRIBUTIONS.items() if d.support != "labels"}
COVARIANCE = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 1.5]])
VALID_VALUES = {"": -0.4, "positive": 2.6, "probability": 0.3, "count": 6}
INVALID_DRAWS = {
    "": [],
    "binary": [-1, 2],
    "count": [-1, 0.5],
    "nonnegative": [-0.1],
    "positive": [-0.1, 0],
    "probability": [-0.1, 0, 1, 1.1],
}
LINKS = {
    "": ("{}", lambda z: z),
    "count": ("6", lambda z: 6),
    "positive": ("exp({})", np.exp),
    "probability": ("sigmoid({})", lambda z: 1 / (1 + np.exp(-z))),
}
X = np.array([[0.3, -0.8], [1.1, 0.2], [-0.5, 0.6]])
THETA = np.array([0.7, -0.4])
GIVEN = "X: m x n; y: m; theta: n"

for_each_distribution = pytest.mark.parametrize("name", NUMERIC_DISTRIBUTIONS)


def make_reference(name, *values):
    return (SCIPY_ADAPTERS.get(name) or getattr(stats, name.lower()))(*values)


def format_statement(name, arguments):
    pairs = zip(DISTRIBUTIONS[name].parameters, arguments, strict=True)
    texts = (f"{each.name}={text}" if each.is_keyword_only else text for each, text in pairs)
    return f"y ~ {name}({', '.join(texts)})"


def compute_log_likelihood(reference, y):
    return np.sum(reference.logpmf(y) if hasattr(reference, "logpmf") else reference.logpdf(y))


def make_values(name):
    distribution = DISTRIBUTIONS[name]
    shape = 3 if distribution.is_multivariate else ()
    return [
        COVARIANCE
        if each.constraint == "positive definite"
        else np.full(shape, VALID_VALUES[each.constraint] * 1.2**index)
        for index, each in enumerate(distribution.parameters)
    ]


@cache
def build_regression(name):
    """Return a model whose every entrywise parameter depends on theta, its data and reference."""
    parameters = DISTRIBUTIONS[name].parameters
    arguments, data, given = [], {"X": X}, GIVEN
    for index, each in enumerate(parameters):
        if each.constraint == "positive definite":
            arguments.append("S")
            data["S"], given = COVARIANCE, f"{GIVEN}; S: m x m"
        else:
            arguments.append(LINKS[each.constraint][0].format(f"{index + 1}*X*theta"))

    def make_distribution(theta):
        values = (
            LINKS[each.constraint][1]((index + 1) * X @ theta)
            if each.constraint in LINKS
            else COVARIANCE
            for index, each in enumerate(parameters)
        )
        return make_reference(name, *values)

    data["y"] = make_distribution(THETA).rvs(random_state=3).astype(float)
    problem = Problem(format_statement(name, arguments), "theta", given)
    return problem, data, lambda theta: -compute_log_likelihood(make_distribution(theta), data["y"])


@cache
def compile_regression(name):
    return build_regression(name)[0].compile()


def differentiate_numerically(function, step=1e-5):
    differences = [function(THETA + h) - function(THETA - h) for h in step * np.eye(len(THETA))]
    return np.array(differences) / (2 * step)


@for_each_distribution
def test_printed_statement_parses_to_the_same_model(name):
    objective = build_regression(name)[0].objective
    (statement,) = objective.model.distributions
    given = GIVEN + "; S: m x m" * DISTRIBUTIONS[name].is_multivariate
    assert Problem(str(statement), "theta", given).objective.formula is objective.formula


@for_each_distribution
def test_likelihood_derivation_is_checked_and_typeset(name):
    derivation = build_regression(name)[0].likelihood()
    assert derivation.steps[0].evidence.method == "the textbook density"
    assert (DISTRIBUTIONS[name].latex_name or name) in derivation.latex()


@for_each_distribution
def test_loss_gradient_and_hessian_match_scipy(name):
    problem, data, compute_loss = build_regression(name)
    module = compile_regression(name)
    assert problem.gradient().steps
    assert problem.hessian().steps
    assert module.loss(THETA, **data) == pytest.approx(compute_loss(THETA), rel=1e-12)
    np.testing.assert_allclose(
        module.gradient(THETA, **data), differentiate_numerically(compute_loss), rtol=1e-6
    )
    np.testing.assert_allclose(
        module.hessian(THETA, **data),
        differentiate_numerically(lambda theta: module.gradient(theta, **data)),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        (name, draw)
        for name, each in NUMERIC_DISTRIBUTIONS.items()
        for draw in INVALID_DRAWS[each.support]
    ],
)
def test_generated_code_rejects_draws_outside_the_support(name, draw):
    data = build_regression(name)[1]
    with pytest.raises(ValueError, match=r"\by\b"):
        compile_regression(name).loss(THETA, **{**data, "y": np.r_[data["y"][:2], draw]})


@pytest.mark.parametrize(
    ("name", "index"),
    [
        (name, index)
        for name, distribution in DISTRIBUTIONS.items()
        for index, each in enumerate(distribution.parameters)
        if each.constraint in ("positive", "probability")
    ],
)
def test_negative_argument_is_rejected_or_gives_nan(name, index):
    def make_problem(argument):
        arguments = [str(value.round(2)) for value in make_values(name)]
        arguments[index] = argument
        return Problem(f"{format_statement(name, arguments)}, theta ~ Normal(0, 1)", "theta", GIVEN)

    with pytest.raises(DeriveError, match="must be"):
        make_problem("-1")
    module, y = make_problem("X*theta").compile(), build_regression(name)[1]["y"]
    assert np.isfinite(module.loss([0.4], X=np.ones((3, 1)), y=y))
    with np.errstate(invalid="ignore"):
        assert np.isnan(module.loss([-0.4], X=np.ones((3, 1)), y=y))


@for_each_distribution
def test_moments_match_scipy(name):
    distribution, values = DISTRIBUTIONS[name], make_values(name)
    moments = distribution.build_moments(*distribution.placeholders)
    mean, variance, condition = sympy.lambdify(distribution.placeholders, list(moments))(*values)
    reference = make_reference(name, *values)
    expected = (
        (reference.mean, reference.cov) if distribution.is_multivariate else reference.stats()
    )
    assert condition
    np.testing.assert_allclose(mean, expected[0])
    np.testing.assert_allclose(variance, expected[1])


def test_incomplete_distribution_is_not_registered():
    with pytest.raises(TypeError, match="Incomplete does not define build_density"):
        type("Incomplete", (Distribution,), {"parameters": (Parameter("rate"),)})
    assert "Incomplete" not in DISTRIBUTIONS
