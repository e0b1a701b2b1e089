"""`check_solver` and the property tests of modules, for problems with constraints."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from sklearn.svm import SVC

from derive import Problem
from derive.verify import check_solver
from numeric.testing import CheckFailed

NNLS = ("norm(X*w - y)^2 subject to w >= 0", "w", "X: m x n")
PCA = ("maximize over w: w'*S*w subject to w'*w = 1", "", "S: n x n symmetric")
SVM = ("norm(w)^2/2 subject to y.*(X*w + b) >= 1", "w, b", "X: m x n; y: m sign; b: scalar")
BALL = ("norm(x - y)^2 subject to norm(x) <= 100", "x", "x, y: n")
QP = (
    "x'*Q*x/2 + c'*x subject to A*x = b, G*x <= h",
    "x",
    "Q: n x n positive definite; A: p x n; G: m x n",
)


@cache
def compile_problem(statement):
    problem = Problem(*statement)
    return problem.objective, problem.compile()


def get_eigenvector(S, index):
    return np.linalg.eigh(S)[1][:, index]


def fit_svm(X, y, C=1e8):
    model = SVC(kernel="linear", C=C, tol=1e-8).fit(X, y)
    return model.coef_[0], model.intercept_[0]


def solve_quadratic_program(Q, c, A, b, G, h):
    constraints = [
        {"type": "eq", "fun": lambda x: A @ x - b, "jac": lambda x: A},
        {"type": "ineq", "fun": lambda x: h - G @ x, "jac": lambda x: -G},
    ]

    def compute_loss(x):
        return x @ Q @ x / 2 + c @ x, Q @ x + c

    return minimize(compute_loss, 0 * c, jac=True, constraints=constraints, tol=1e-12).x


@pytest.mark.parametrize(
    ("statement", "solver"),
    [
        (NNLS, lambda X, y: nnls(X, y)[0]),
        (PCA, lambda S: get_eigenvector(S, -1)),
        (PCA, lambda S: -get_eigenvector(S, -1)),
        (SVM, fit_svm),
        (QP, solve_quadratic_program),
        (BALL, lambda y: y / max(1, np.linalg.norm(y) / 100)),
    ],
)
def test_a_correct_solver_passes(statement, solver):
    assert check_solver(*compile_problem(statement), solver, examples=4) is None


@pytest.mark.parametrize(
    ("statement", "solver", "message"),
    [
        (NNLS, lambda X, y: np.linalg.lstsq(X, y)[0], "violates `0 <= w`"),
        (NNLS, lambda X, y: np.maximum(np.linalg.lstsq(X, y)[0], 0), "objective is lower"),
        (PCA, lambda S: get_eigenvector(S, 0), "objective is higher"),
        (PCA, lambda S: get_eigenvector(S, -2), "objective is higher"),
        (PCA, lambda S: 1.01 * get_eigenvector(S, -1), "feasibility"),
        (SVM, lambda X, y: fit_svm(X, y, C=0.1), "feasibility"),
        (SVM, lambda X, y: tuple(1.1 * part for part in fit_svm(X, y)), "optimality"),
        (QP, lambda **data: solve_quadratic_program(**data | {"h": data["h"] + 1e3}), "G\\*x <= h"),
        (BALL, lambda y: y, "feasibility"),
        (BALL, lambda y: 100 * y / np.linalg.norm(y), "optimality"),
    ],
)
def test_an_incorrect_solver_fails(statement, solver, message):
    with pytest.raises(CheckFailed, match=message):
        check_solver(*compile_problem(statement), solver, examples=4)


@pytest.mark.parametrize("target", ["numpy", "array-api"])
def test_constraint_functions_pass_their_properties(target):
    problem = Problem(*SVM)
    properties = problem.properties(problem.compile(target))
    assert properties["compute_inequalities equals the constraints"]() is None
    assert properties["compute_inequality_jacobian is its derivative"]() is None


@pytest.mark.parametrize("name", ["compute_equalities", "compute_equality_jacobian", "solve"])
def test_an_edited_function_fails_its_property(name):
    problem = Problem("w'*S*w subject to sum(w) = 1", "w", "S: n x n positive definite")
    module = problem.compile()
    (check,) = (c for claim, c in problem.properties(module).items() if claim.startswith(name))
    check()
    original = getattr(module, name)
    setattr(module, name, lambda *arguments: 1.0001 * original(*arguments))
    with pytest.raises(CheckFailed, match=name):
        check()
