"""Derivatives exactly at a kink that several terms share."""

import numpy as np
import pytest

from derive import Problem
from derive.check import evaluate_reference


@pytest.mark.parametrize(
    ("formula", "derivative", "curvature"),
    [
        ("relu(x) - relu(-x)", 1, 0),
        ("max(x, 0) + min(2*x, 0)/2", 1, 0),
        ("relu(x) - 0.2*relu(-x)", 0.6, 0),
        ("relu(x)^2 + relu(-x)^2", 0, 2),
        ("abs(x) + log1p(exp(-2*abs(x)))", 0, 1),
        ("relu(x)", 0, 0),
    ],
)
def test_derivatives_at_zero(formula, derivative, curvature):
    problem = Problem(formula, "x", "x: scalar")
    results = (problem.gradient().result, problem.partial().result, problem.hessian().result)
    values = [evaluate_reference(result, {"x": 0.0}) for result in results]
    assert values == pytest.approx([derivative, derivative, curvature])


def test_overflow_safe_logistic_loss_has_its_true_derivatives_at_zero():
    formula = "sum(max(z, 0) - z.*y + log(1 + exp(-abs(z))))"
    problem = Problem(formula, "w", "X: m x n; y: m; w: n; z = X*w")
    module = problem.compile()
    X, y, w = np.array([[1.0, 2], [3, -1], [0, 1]]), np.array([1.0, 0, 1]), np.zeros(2)
    np.testing.assert_allclose(module.gradient(w, X, y), X.T @ (0.5 - y))
    np.testing.assert_allclose(module.hessian(w, X, y), X.T @ X / 4)
    partial = evaluate_reference(problem.partial().result, {"X": X, "y": y, "w": w})
    np.testing.assert_allclose(partial, X.T @ (0.5 - y))


@pytest.mark.parametrize("scale", [1, 2])
def test_a_small_derivative_is_accurate(scale):
    formula = f"{scale}*relu(x) + {scale}*log1p(exp(-abs(x)))"
    module = Problem(formula, "x", "x: scalar").compile()
    np.testing.assert_allclose(module.gradient(-50.0), scale * np.exp(-50))
