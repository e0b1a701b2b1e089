"""Checks of expectations, by a cubature rule that is exact for polynomials of degree 2.

For f of degree at most 2, E f(y) = f(μ) + Σⱼ (f(μ + h lⱼ) − 2 f(μ) + f(μ − h lⱼ)) / 2h², where
Σⱼ lⱼlⱼᵀ is the covariance. Two values of h are used, so that a higher degree fails the check.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from derive.check.arithmetic import ONE, ZERO, Array, make_filled_array
from derive.check.checker import Checker
from derive.check.densities import build_moments
from derive.check.evaluator import Evaluator, PerturbedEvaluator
from derive.check.evidence import Evidence
from derive.expr import CheckError, Distributed, Expr, Symbol


def check_expectation(
    checker: Checker, laws: Sequence[Distributed], integrand: Expr, claimed: Expr
) -> Evidence:
    """Check that `claimed` is the mean of `integrand` over independent symbols with `laws`."""
    if integrand.shape != claimed.shape:
        raise CheckError(f"{integrand} is {integrand.shape}, but {claimed} is {claimed.shape}.")

    def evaluate_sides(evaluator: Evaluator) -> tuple[Array, Array]:
        rules = {cast("Symbol", law.subject): _make_cubature_rule(evaluator, law) for law in laws}
        means = {subject: mean for subject, (mean, _) in rules.items()}
        centre = PerturbedEvaluator(evaluator, means).evaluate_node(integrand)
        estimates = []
        for step in (ONE, ONE / 3):
            estimate = centre
            for subject, (mean, offsets) in rules.items():
                nodes = mean + step * np.concatenate([offsets, -offsets])
                values = PerturbedEvaluator(evaluator, means | {subject: nodes}).evaluate_node(
                    integrand
                )
                differences = (values - centre).reshape(-1, *centre.shape)
                estimate = estimate + differences.sum(axis=0) / (2 * step**2)
            estimates.append(estimate)
        return np.concatenate(estimates), np.concatenate([evaluator.evaluate_node(claimed)] * 2)

    try:
        evidence = checker._check_sides(integrand, claimed, evaluate_sides)
    except CheckError as error:
        raise CheckError(f"An expectation failed its check. {error}") from None
    return replace(evidence, method="cubature with the textbook moments")


def _make_cubature_rule(evaluator: Evaluator, law: Distributed) -> tuple[Array, Array]:
    """Return the mean of the subject, and the offsets lⱼ along a new first axis."""
    shape = evaluator.evaluate_node(law.subject).shape
    mean, variance = map(evaluator.evaluate_node, build_moments(law))
    offsets = make_filled_array((shape[0] * shape[1], *shape), ZERO)
    if law.family != "MultivariateNormal":
        for offset, index in zip(offsets, np.ndindex(shape), strict=True):
            offset[index] = np.broadcast_to(variance, shape).item(index).sqrt()
        return np.broadcast_to(mean, shape), offsets
    if law.subject.shape.is_matrix and not law.parameters[0].shape.is_matrix:
        mean = mean.T
    size = len(variance)
    blocks = offsets.reshape(-1, size, len(offsets) // size, size)
    for column in range(size):  # the columns of the Cholesky factor
        factor = variance[column] / variance[column, column].sqrt()
        variance = variance - np.outer(factor, factor)
        for draw, block in enumerate(blocks):
            block[column, draw] = factor
    return np.broadcast_to(mean, shape), offsets
