import numpy as np
import pytest

from derive.check import Checker
from derive.check.curvature import check_curvature
from derive.check.hessian import compute_hessian
from derive.check.solutions import SolutionChecker
from derive.expr import CheckError
from derive.parsing import parse, parse_problem


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "expected"),
    [
        ("tr(A*A)", "A", "A: 2 x 2", [-2, 2, 2, 2]),
        ("tr(A*A)", "A", "A: 2 x 2 symmetric", [2, 2, 4]),
        ("x'*x + s*sum(x) + s^2", "x, s", "x: 4; s: scalar", [0, 2, 2, 2, 4]),
    ],
)
def test_the_explicit_hessian_has_the_known_eigenvalues(formula, wrt, given, expected):
    objective = parse_problem(formula, wrt, given)
    hessian = compute_hessian(Checker.from_objective(objective).points[0], objective.formula)
    actual = np.linalg.eigvalsh(hessian.matrix.astype(float))
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "is_semidefinite", "is_definite"),
    [
        ("sum(x)^2", True, False),
        ("sum(x)^2 + 1e-30*x'*x", True, True),
        ("sum(x)^2 - 1e-30*x'*x", False, False),
        ("logsumexp(x)", True, False),
    ],
)
def test_zero_and_tiny_eigenvalues_are_distinguished(formula, is_semidefinite, is_definite):
    objective = parse_problem(formula, "x", "x: n")
    for strict, expected in [(False, is_semidefinite), (True, is_definite)]:
        if expected:
            assert check_curvature(
                Checker.from_objective(objective), objective.formula, 1, strict
            ).points
        else:
            with pytest.raises(CheckError, match="eigenvalue"):
                check_curvature(Checker.from_objective(objective), objective.formula, 1, strict)


def test_a_saddle_that_sampled_points_miss_is_not_optimal():
    objective = parse_problem("norm(A)^2 + 1.001*tr(A*A)", "A", "A: n x n")
    solution = {objective.variables[0]: parse("0*A", objective.scope)}
    with pytest.raises(CheckError, match=r"eigenvalue -0\.002"):
        SolutionChecker(objective, solution).check_optimality()
