import pytest

from derive import Problem
from derive.expr import Hessian, Rows
from tests.derive.calculus.curves import make_curve_problem
from tests.derive.calculus.test_gradient import XY, assert_matches_textbook
from tests.derive.cases import for_cases

SIGMA = "sigmoid(X*theta)"


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("1/2*norm(X*theta - y)^2 + c/2*norm(theta)^2", "X'*X + c*I"),
        (f"-y'*log({SIGMA}) - (1 - y)'*log(1 - {SIGMA})", f"X'*diag({SIGMA}.*(1 - {SIGMA}))*X"),
        ("sum(exp(X*theta)) - y'*X*theta", "X'*diag(exp(X*theta))*X"),
        ("sum(sqrt(1 + (X*theta - y).^2))", "X'*diag((1 + (X*theta - y).^2).^(-3/2))*X"),
        (
            "logsumexp(X*theta)",
            "X'*(diag(softmax(X*theta)) - softmax(X*theta)*softmax(X*theta)')*X",
        ),
        ("-sum(log(y - X*theta))", "X'*diag(1./(y - X*theta).^2)*X"),
        ("norm(theta)", "I/norm(theta) - theta*theta'/norm(theta)^3"),
        ("logdet(X*diag(theta)*X' + I)", "-(X'*inv(X*diag(theta)*X' + I)*X).^2"),
    ],
)
def test_hessians_are_compact(formula, expected):
    problem = Problem(formula, "theta", f"{XY}; c: positive")
    assert_matches_textbook(problem, problem.hessian().result, expected)


def assert_blocks_are_correct(problem):
    context = problem.context
    for first, row in zip(context.variables, context.hessian_blocks, strict=True):
        for second, block in zip(context.variables, row, strict=True):
            context.checker.check_equal(Hessian(problem.objective.formula, first, second), block)


@for_cases()
def test_each_case_has_second_derivatives(case):
    problem = Problem(case.formula, case.wrt, case.given)
    shapes = [each.shape for each in problem.context.hessian_products]
    assert shapes == [variable.shape for variable in problem.objective.variables]
    if problem.context.has_hessian_matrix:
        assert_blocks_are_correct(problem)


def test_nine_parameters_give_nine_rows_of_blocks():
    problem = Problem(*make_curve_problem("ENSO"))
    assert [len(row) for row in problem.hessian().result] == [9] * 9
    assert_blocks_are_correct(problem)


def test_a_matrix_variable_gets_the_product_with_a_direction():
    problem = Problem("tr(S*P) - logdet(P)", "P", "S, P: n x n positive definite")
    assert str(problem.hessian().result) == "inv(P)*V*inv(P)"


def test_a_hessian_with_no_matrix_form_is_given_by_columns():
    problem = Problem("sum(exp(A*diag(x)*B))", "x", "A: m x n; B: n x k; x: n")
    assert any(isinstance(node, Rows) for node in problem.hessian().result.walk())
    assert_blocks_are_correct(problem)
