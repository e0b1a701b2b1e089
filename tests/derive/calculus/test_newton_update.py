"""Newton's update and its reweighted least-squares form."""

import pytest

from derive import DeriveError, Problem

GIVEN = "X: m x n; y: m; theta: n"


def list_conclusions(problem):
    return [str(each) for each in problem.derive_newton_update().conclusions]


def test_logistic_regression_is_reweighted_least_squares():
    assert list_conclusions(Problem.load("logistic")) == [
        "theta := theta - inv(X'*diag(h.*(1 - h))*X)*X'*(h - y)",
        "theta := inv(X'*W*X)*X'*W*z",
        "W = diag(h.*(1 - h))",
        "z = X*theta + (y - h)./(h.*(1 - h))",
    ]


def test_general_glm_has_the_weights_of_its_second_derivative():
    problem = Problem("sum(g(X*theta)) - y'*X*theta", "theta", f"{GIVEN}; g: function")
    assert list_conclusions(problem)[2:] == [
        "W = diag(g''(X*theta))",
        "z = X*theta + (y - g'(X*theta))./g''(X*theta)",
    ]


def test_penalty_stays_outside_the_weights():
    formula = "sum(exp(X*theta)) - y'*X*theta + lambda/2*norm(theta)^2"
    update = list_conclusions(Problem(formula, "theta", GIVEN))[1]
    assert update == "theta := inv(X'*W*X + lambda*I)*X'*W*z"


def test_quadratic_loss_needs_one_update():
    assert list_conclusions(Problem.load("ridge"))[1] == "theta := inv(X'*X + lambda*I)*X'*y"


def test_weights_with_a_jump_have_no_working_response():
    assert len(list_conclusions(Problem.load("huber"))) == 1


def test_several_variables_give_the_newton_system():
    assert list_conclusions(Problem.load("intercept"))[2:] == [
        "theta := theta + d_theta",
        "b := b + d_b",
    ]


def test_singular_hessian_is_refused():
    with pytest.raises(DeriveError, match="needs an invertible Hessian"):
        Problem.load("absolute").derive_newton_update()
