"""The chapters on the variance of the estimate, ridge regression and Newton's method."""

from collections.abc import Iterator

import numpy as np

import numeric
from derive.course import data
from derive.course.block_builders import (
    load_builtin,
    make_loss_blocks,
    make_paragraph,
    make_step_blocks,
    make_table,
)
from derive.documents.blocks import Block, Heading
from derive.problem import Problem
from numeric.inputs import Array

_SAMPLE_COUNT = 2000


def _simulate_targets(mean: Array, deviation: float) -> Array:
    """Return one column of targets for each simulated sample."""
    noise = np.random.default_rng(0).normal(size=(len(mean), _SAMPLE_COUNT))
    return mean[:, None] + deviation * noise


def write_estimator_variance() -> Iterator[Block]:
    yield Heading("The variance of the estimate")
    yield make_paragraph("""
        Another sample of targets would give another estimate `theta_hat`. It is linear in `y`, so
        its mean and covariance follow from those of the Gaussian noise.""")
    yield from make_step_blocks(load_builtin("gaussian").derive_estimator_moments())
    area, price = data.generate_houses()
    X = data.make_design_matrix(area)
    targets = _simulate_targets(X @ data.TRUE_LINE, data.PRICE_NOISE)
    yield make_paragraph(f"""
        The standard errors are the square roots of the diagonal of this covariance, with `sigma`
        estimated from the residuals of one sample. Compare them with the standard deviations of
        the estimates from {_SAMPLE_COUNT:,} new samples of prices for the same houses.""")
    yield make_table(
        ["Uncertainty", "`theta_0`", "`theta_1`"],
        [
            ["Standard error", *numeric.least_squares(X, price).standard_errors],
            ["Simulated standard deviation", *numeric.least_squares(X, targets).theta.std(axis=1)],
        ],
    )


def write_ridge() -> Iterator[Block]:
    ridge = load_builtin("ridge")
    yield Heading("Ridge regression")
    yield make_paragraph("""
        If features are nearly dependent, `X'*X` is nearly singular and the variance is large.
        Ridge regression adds a penalty on the size of `theta`.""")
    yield from make_loss_blocks(ridge)
    yield from make_step_blocks(ridge.solve())
    yield make_paragraph("""
        This is also the most probable `theta` under a Gaussian prior of variance `tau^2`, with
        `lambda = sigma^2/tau^2`. The penalty reduces the variance, and introduces a bias.""")
    yield from make_step_blocks(load_builtin("gaussian-prior").derive_estimator_moments())
    random, theta = np.random.default_rng(1), np.array([2.0, 1.0])
    X = random.normal(size=(30, 1)) + 0.1 * random.normal(size=(30, 2))
    targets = _simulate_targets(X @ theta, 1.0)
    rows = []
    for penalty in (0, 0.1, 1, 100):
        estimates = numeric.least_squares(X, targets, ridge=penalty).theta
        squared_bias = ((estimates.mean(axis=1) - theta) ** 2).sum()
        variance = estimates.var(axis=1).sum()
        rows.append([penalty, squared_bias, variance, squared_bias + variance])
    yield make_paragraph(f"""
        The expected squared error of the estimate is the squared bias plus the total variance. In
        {_SAMPLE_COUNT:,} simulated samples with two strongly correlated features, a moderate
        penalty minimises that sum.""")
    yield make_table(["`lambda`", "Squared bias", "Variance", "Squared error"], rows)


def write_newton_method() -> Iterator[Block]:
    model = Problem("y ~ Bernoulli(sigmoid(X*theta))", "theta", "X: m x n; y: m binary; theta: n")
    yield Heading("Newton's method")
    yield make_paragraph("""
        Newton's method minimises the quadratic approximation of the loss at the current `theta`,
        so it needs the Hessian and no learning rate. For least squares the approximation is exact,
        and one step solves the normal equation. For the logistic loss:""")
    yield from make_step_blocks(model.hessian())
    yield from make_step_blocks(model.derive_newton_update())
    hours, passed = data.generate_exam_results()
    module, X = model.compile(), data.make_design_matrix(hours)
    theta, norms = np.zeros(2), []
    for _ in range(7):
        gradient = module.gradient(theta, X, passed)
        norms.append(float(np.linalg.norm(gradient)))
        theta = theta - np.linalg.solve(module.hessian(theta, X, passed), gradient)
    yield make_paragraph("""
        Near the minimum, each step roughly doubles the number of correct digits. On the students'
        results, from `theta = 0`:""")
    yield make_table(["Newton step", "Norm of the gradient"], list(enumerate(norms)))
