"""Backpropagation, and the derivatives of deeply nested definitions."""

import sys

import numpy as np
import pytest

from derive import CheckError, DeriveError, NoClosedForm, Problem
from derive.calculus.backprop import backward
from derive.expr import Gradient, System


def build_residual_network(layer_count, wrt=None):
    weights = ", ".join(f"W_{k}" for k in range(layer_count))
    layers = [f"h_{k + 1} = h_{k} + tanh(W_{k}*h_{k})" for k in range(layer_count)]
    given = "; ".join(["h_0, y: n", f"{weights}: n x n", *layers])
    return Problem(f"1/2*norm(h_{layer_count} - y)^2", wrt or weights, given)


def compute_reference(weights, start, target):
    """Return the loss and its gradients in `weights`. The arguments may be complex."""
    states = [start]
    for matrix in weights:
        states.append(states[-1] + np.tanh(matrix @ states[-1]))
    adjoint = residual = states.pop() - target
    gradients = []
    for matrix, state in zip(weights[::-1], states[::-1], strict=True):
        scaled = adjoint / np.cosh(matrix @ state) ** 2
        gradients.append(np.outer(scaled, state))
        adjoint = adjoint + matrix.T @ scaled
    return residual @ residual / 2, np.array(gradients[::-1])


def test_backward_pass_names_an_adjoint_for_each_definition():
    derivation = Problem.load("two-layers").derive_backpropagation()
    assert [str(each) for each in derivation.conclusions[:2]] == [
        "delta_r = r",
        "delta_H = delta_r*v'",
    ]
    assert list(map(str, derivation.result)) == ["X'*(delta_H.*(1 - H.^2))", "H'*delta_r"]


@pytest.mark.parametrize(
    ("formula", "wrt", "given"),
    [
        ("sum(a.*b) + norm(a)^2", "x", "A: n x n; x: n; a = A*x; b = relu(a) + x"),
        ("logdet(K) + y'*inv(K)*y", "s, B", "B: n x k; y: n; s: positive; K = B*B' + s*I"),
        ("tr(M*M)", "S", "S: n x n symmetric; A: n x n; M = A*S"),
        ("-y'*log(h)", "w", "X: m x n; y: m; w: n; h = sigmoid(X*w)"),
        ("-sum(Y.*log(P))", "W", "X: m x n; Y: m x k; W: n x k; Z = X*W; P = softmax(Z)"),
        ("sum(i, exp(r[i]))", "w", "X: m x n; w: n; r = X*w"),
        ("c^2", "x", "x: n; delta_c: scalar; c = delta_c*sum(x)"),
    ],
)
def test_backpropagation_equals_the_gradient(formula, wrt, given):
    problem = Problem(formula, wrt, given)
    result, variables = problem.derive_backpropagation().result, problem.objective.variables
    gradients = result if len(variables) > 1 else [result]
    for variable, gradient in zip(variables, gradients, strict=True):
        problem.context.checker.check_equal(Gradient(problem.objective.formula, variable), gradient)


def test_backpropagation_requires_a_definition():
    with pytest.raises(DeriveError, match="needs a definition"):
        Problem.load("ridge").derive_backpropagation()


def test_final_check_detects_a_dropped_contribution(monkeypatch):
    monkeypatch.setattr(backward, "normalize_expression", lambda total: total.args[0])
    with pytest.raises(CheckError):
        Problem("sum(exp(a) + x)", "x", "x: n; a = sin(x)").derive_backpropagation()


def test_gradient_size_is_linear_in_the_depth():
    results = (build_residual_network(count).gradient().result for count in (6, 7, 8))
    small, medium, large = (len(list(System(*result).walk())) for result in results)
    assert large - medium == medium - small


def test_deep_residual_network_compiles():
    recursion_limit = sys.getrecursionlimit()
    module = build_residual_network(17).compile()
    assert sys.getrecursionlimit() == recursion_limit
    generator = np.random.default_rng(0)
    weights, directions = generator.normal(size=(2, 17, 3, 3)) / 8
    data = generator.normal(size=(2, 3))
    loss, gradients = compute_reference(weights, *data)
    products = compute_reference(weights + 1e-30j * directions, *data)[1].imag * 1e30
    np.testing.assert_allclose(module.loss(*weights, *data), loss, rtol=1e-10)
    np.testing.assert_allclose(module.gradient(*weights, *data), gradients, rtol=1e-8)
    np.testing.assert_allclose(module.hvp(*weights, tuple(directions), *data), products, rtol=1e-8)


def test_deep_recurrence_has_a_hessian_matrix():
    steps = "; ".join(f"x{k + 1} = x{k} + a*sin(x{k}) + b" for k in range(9))
    module = Problem("x9^2", "a, b", f"x0, a, b: scalar; {steps}").compile()
    point = np.array([0.3, -0.2])
    expected = [
        np.subtract(module.gradient(*point + step, 0.5), module.gradient(*point - step, 0.5)) / 2e-6
        for step in 1e-6 * np.eye(2)
    ]
    np.testing.assert_allclose(module.hessian(*point, 0.5), expected, rtol=1e-6)


def test_deep_problem_refuses_expanded_derivations():
    problem = build_residual_network(6, wrt="h_0")
    with pytest.raises(DeriveError, match="nested too deeply"):
        problem.partial()
    with pytest.raises(NoClosedForm):
        problem.solve()
    assert problem.hessian().result.shape == ("n", "n")


def test_total_depth_is_limited():
    with pytest.raises(DeriveError, match="512 levels"):
        build_residual_network(130)
