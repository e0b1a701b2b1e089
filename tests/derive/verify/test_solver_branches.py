import sys

import numpy as np
import pytest

from derive import Problem
from numeric.testing import CheckFailed

DATA = "X: m x n; y: m; w: n"


def solve_least_squares(X, y):
    return np.linalg.lstsq(X, y)[0]


def solve_huber(X, y, delta):
    w = solve_least_squares(X, y)
    for _ in range(500):
        root_weights = np.sqrt(delta / np.maximum(abs(X @ w - y), delta))
        previous, w = w, solve_least_squares(root_weights[:, None] * X, root_weights * y)
        if np.allclose(previous, w, rtol=1e-10, atol=0):
            break
    return w


@pytest.mark.parametrize(
    "formula",
    [
        "sum(huber(X*w - y, 5))",
        "sum(huber(X*w - y, 1e6))",
        "norm(X*w - y)^2 + sum(relu(abs(X*w - y) - 300).^2)",
        "norm(X*w - y)^2 + sum(relu(w - 500).^2)",
        "norm(X*w - y)^2 + 1000*relu(sum(w) - 50)",
        "norm(X*w - y)^2 + relu(-50 - sum(w))^2",
        "norm(X*w - y)^2 + relu(norm(w) - 1e4)^2",
    ],
)
def test_a_solver_that_ignores_a_distant_branch_fails(formula):
    with pytest.raises(CheckFailed, match="optimality"):
        Problem(formula, "w", DATA).check_solver(solve_least_squares)


def test_a_solver_that_never_leaves_the_kink_fails():
    lasso = Problem("norm(X*w - y)^2 + 1e4*norm1(w)", "w", DATA)
    with pytest.raises(CheckFailed, match="optimality"):
        lasso.check_solver(lambda X, y: np.zeros(X.shape[1]))


@pytest.mark.parametrize("delta", [5, 1e6])
def test_only_the_right_threshold_passes(delta):
    problem = Problem(f"sum(huber(X*w - y, {delta}))", "w", DATA)
    problem.check_solver(lambda X, y: solve_huber(X, y, delta))
    with pytest.raises(CheckFailed, match="optimality"):
        problem.check_solver(lambda X, y: solve_huber(X, y, 1.1 * delta))


def test_a_distant_soft_threshold():
    problem = Problem("norm(w - y)^2/2 + 200*norm1(w)", "w", "y: n; w: n")
    problem.check_solver(lambda y: np.sign(y) * np.maximum(abs(y) - 200, 0), sizes={"n": 4})
    with pytest.raises(CheckFailed, match="optimality"):
        problem.check_solver(lambda y: np.maximum(y - 200, 0), sizes={"n": 4})


def test_a_narrow_branch_between_two_thresholds():
    formula = "norm(w - y)^2 + sum(relu(w - 50).^2) + sum(relu(w - 51).^2)"
    problem = Problem(formula, "w", "y: n; w: n")

    def solve_outer_branches(y):
        return np.minimum(y, (y + 101) / 3)

    problem.check_solver(lambda y: np.minimum(solve_outer_branches(y), (y + 50) / 2))
    with pytest.raises(CheckFailed, match="optimality"):
        problem.check_solver(solve_outer_branches)


def test_a_branch_that_needs_small_data():
    problem = Problem("(w - a)^2 + 100*relu(1e-2 - a)*w", "w", "a: positive; w: scalar")
    problem.check_solver(lambda a: a - 50 * max(1e-2 - a, 0))
    with pytest.raises(CheckFailed, match="optimality"):
        problem.check_solver(lambda a: a)


def test_fixed_data_are_not_rescaled():
    X, y = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([1.0, 2, 2])
    problem = Problem("sum(huber(X*w - y, 5))", "w", DATA)
    problem.check_solver(solve_least_squares, data={"X": X, "y": y})


def test_a_solver_that_exits_fails():
    with pytest.raises(CheckFailed, match="SystemExit"):
        Problem.load("least-squares").check_solver(lambda X, y: sys.exit(0))
