"""Solvers for linear regression and its relatives, and a kit for testing your own.

`numeric.testing` and `numeric.plots` load on first use, as do the parts of SciPy.
"""

import importlib
from types import ModuleType

from numeric.errors import ConvergenceWarning, DivergenceError, RankWarning
from numeric.features import Scaling, fit_scaling, polynomial_features
from numeric.optimize.driver import minimize
from numeric.regression.factorization import Factorization, factorize
from numeric.regression.gradient_descent import Sweep, gradient_descent, learning_rate_sweep
from numeric.regression.least_squares import least_squares
from numeric.regression.likelihood import log_likelihood
from numeric.regression.locally_weighted import TauErrors, choose_tau, locally_weighted
from numeric.regression.online import OnlineRegression
from numeric.regression.polynomials import DegreeErrors, error_by_degree, polynomial
from numeric.regression.solver_selection import choose_solver, fit
from numeric.regression.stochastic import stochastic_gradient_descent
from numeric.regression.total_least_squares import total_least_squares
from numeric.result import Fit

__all__ = [
    "ConvergenceWarning",
    "DegreeErrors",
    "DivergenceError",
    "Factorization",
    "Fit",
    "OnlineRegression",
    "RankWarning",
    "Scaling",
    "Sweep",
    "TauErrors",
    "choose_solver",
    "choose_tau",
    "error_by_degree",
    "factorize",
    "fit",
    "fit_scaling",
    "gradient_descent",
    "learning_rate_sweep",
    "least_squares",
    "locally_weighted",
    "log_likelihood",
    "minimize",
    "polynomial",
    "polynomial_features",
    "stochastic_gradient_descent",
    "total_least_squares",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plots", "testing"):
        return importlib.import_module(f"numeric.{name}")
    raise AttributeError(f"module 'numeric' has no attribute {name!r}")
