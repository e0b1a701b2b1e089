"""A test kit for numerical code: Hypothesis strategies, derivative checks and solver properties."""

from numeric.testing.derivatives import check_gradient, check_hessian, check_hvp, check_jacobian
from numeric.testing.problems import RegressionProblem
from numeric.testing.solvers import check_solver, check_solver_on, solver_properties
from numeric.testing.strategies import definite_matrices, regression_problems, weights
from numeric.testing.verdicts import CheckFailed, Inconclusive

__all__ = [
    "CheckFailed",
    "Inconclusive",
    "RegressionProblem",
    "check_gradient",
    "check_hessian",
    "check_hvp",
    "check_jacobian",
    "check_solver",
    "check_solver_on",
    "definite_matrices",
    "regression_problems",
    "solver_properties",
    "weights",
]
