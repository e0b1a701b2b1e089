"""Results for labels, shifts, piecewise functions and likelihoods, in their textbook forms."""

import numpy as np
import pytest

from derive import NoClosedForm, Problem

CLASSES = "X: m x n; W: n x k; M: k x n"
REGRESSION = "X: m x n; y: m; w: n; tau: scalar; delta: positive; r = y - X*w"


@pytest.mark.parametrize("fact", ["one-hot", "simplex"])
def test_softmax_gradient_uses_unit_row_sums(fact):
    problem = Problem("-sum(Y.*log(softmax(X*W)))", "W", f"{CLASSES}; Y: m x k {fact}")
    assert str(problem.gradient().result) == "X'*(softmax(X*W) - Y)"


def test_sum_of_a_simplex_variable_is_not_simplified():
    gradient = Problem("sum(p)^2", "p", "p: k simplex").gradient().result
    assert str(gradient) == "2*sum(p)*ones(k)"


def test_class_means_divide_by_the_class_counts():
    problem = Problem("norm(X - Y*M)^2", "M", f"{CLASSES}; Y: m x k one-hot")
    assert str(problem.solve().result) == "diag(1./(Y'*ones(m)))*Y'*X"


def test_weighted_centers_assume_only_positive_column_sums():
    formula = "sum(i, j, R[i, j]*norm(X[i] - M[j])^2)"
    solution = Problem(formula, "M", f"{CLASSES}; R: m x k").solve()
    assert list(solution.assumptions) == ["every entry of R'*ones(m) is positive"]


def test_slope_of_a_line_uses_centered_sums():
    problem = Problem("sum((y - a - b*x).^2)", "a, b", "x, y: m; a, b: scalar")
    assert list(map(str, problem.solve().conclusions)) == [
        "b = (x - mean(x))'*(y - mean(y))/norm(x - mean(x))^2",
        "a = mean(y - b*x)",
    ]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sum(where(abs(r) <= delta, r.^2/2, delta*(abs(r) - delta/2)))", "convex"),
        ("sum(r.*(tau - (r < 0)))", "convex"),
        ("sum(where(r > 0, r, exp(r) - 1))", "convex"),
        ("sum(where(abs(r) <= 1, r.^2, abs(r)))", "not convex"),  # the slope falls
        ("sum(where(abs(r) <= 1, r.^2/2, abs(r)))", "not convex"),  # a discontinuity
        ("sum(where(r > 0, r, -r.^2))", "not convex"),  # a concave piece
        ("norm(r, 3) + max(r)", "convex"),
        ("sum(abs(r).^0.5)^2", "not convex"),
        ("-sum(log(1 - normcdf(r)))", "convex"),
        ("sum(log(1 - normcdf(r)))", "not convex"),
        ("sum(log(exp(r) + delta*exp(2*r) + 1))", "convex"),
    ],
)
def test_convexity_verdict(formula, expected):
    assert Problem(formula, "w", REGRESSION).convexity().result == expected


def test_bernoulli_loss_is_convex_in_its_probability():
    assert Problem("y ~ Bernoulli(p)", "p", "y: m; p: scalar").convexity().result.holds


def test_undeclared_labels_are_assumed_to_be_in_the_unit_interval():
    formula = "-sum(y.*log(normcdf(X*w)) + (1 - y).*log(1 - normcdf(X*w)))"
    derivation = Problem(formula, "w").convexity()
    assert derivation.result == "convex"
    assert list(derivation.assumptions) == [
        "every entry of y is nonnegative",
        "every entry of 1 - y is nonnegative",
    ]
    assert Problem(formula, "w", "y: m").convexity().result == "not convex"


def test_softmax_gradient_with_labels_subtracts_their_encoding():
    formula = "-sum(i, log(exp(W[y[i]]'*X[i])/sum(j, exp(W[j]'*X[i]))))"
    problem = Problem(formula, "W", "X: m x n; W: k x n; y: m labels k")
    assert str(problem.gradient().result) == "(softmax(X*W') - onehot(y, k))'*X"
    assert problem.convexity().result == "convex"


def test_class_means_from_labels_use_their_encoding():
    problem = Problem("sum(i, norm(X[i] - M[y[i]])^2)", "M", f"{CLASSES}; y: m labels k")
    assert str(problem.solve().result) == "diag(1./(onehot(y, k)'*ones(m)))*onehot(y, k)'*X"


def test_autoregression_matches_a_line_fit():
    y = np.random.default_rng(0).normal(size=9)
    module = Problem("sum(t, (y[t] - c - phi*y[t-1])^2)", "phi, c").compile()
    np.testing.assert_allclose(module.solve(y), np.polyfit(y[:-1], y[1:], 1))


def test_smoothing_inverts_the_difference_penalty():
    y, D = np.random.default_rng(0).normal(size=6), np.diff(np.eye(6), axis=0)
    module = Problem("norm(y - x)^2 + lambda*norm(diff(x))^2", "x").compile()
    np.testing.assert_allclose(module.solve(y, 2.0), np.linalg.solve(np.eye(6) + 2 * D.T @ D, y))


def test_cox_partial_likelihood_is_concave():
    formula = r"\sum_i d_i (x_i^T\beta - \log\sum_{j: t_j \ge t_i} \exp(x_j^T\beta))"
    assert Problem(formula, "beta", "d: m binary", sense="maximize").convexity().result == "concave"


def test_simplex_variable_has_no_unconstrained_solution():
    with pytest.raises(NoClosedForm, match="KKT conditions"):
        Problem("norm(p - y)^2", "p", "p: k simplex").solve()
