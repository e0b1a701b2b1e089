"""Beta models: maximum likelihood, the open support, and use as a prior."""

import numpy as np
import pytest
from scipy import stats

import numeric
from derive import DeriveError, Problem

Y = stats.beta(2, 5).rvs(50, random_state=0)


@pytest.fixture(scope="module")
def module():
    return Problem("y ~ Beta(a, b)", "a, b", "y: m; a, b: scalar").compile()


def test_estimate_matches_scipy(module):
    expected = stats.beta.fit(Y, floc=0, fscale=1)[:2]
    assert numeric.minimize(module, (1.0, 1.0), y=Y).theta == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("a", "b"), [(-0.5, 2.0), (2.0, -0.5)])
def test_loss_is_nan_for_a_negative_variable(module, a, b):
    with np.errstate(invalid="ignore"):
        assert np.isnan(module.loss(a, b, Y))


def test_prior_gives_the_posterior_mode():
    module = Problem("y ~ Bernoulli(p), p ~ Beta(3, 2)", "p", "y: m; p: scalar").compile()
    assert module.CONSTRAINTS == {"p": ("probability",)}
    fit = numeric.minimize(module, 0.5, y=np.array([1.0, 1.0, 0.0, 1.0]))
    assert fit.theta == pytest.approx((3 + 2) / (4 + 3), rel=1e-6)


@pytest.mark.parametrize("fact", ["binary", "count", "sign"])
def test_discrete_data_is_rejected(fact):
    with pytest.raises(DeriveError, match="must be `probability`"):
        Problem("y ~ Beta(a, 2)", "a", f"y: m {fact}; a: scalar")
