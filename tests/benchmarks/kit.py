"""Faults caught and false alarms of the test kit, beside the usual checkers, and their times."""

import warnings

import numpy as np
import scipy.optimize
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted, validate_data

from numeric.testing import CheckFailed, Inconclusive, check_gradient, check_solver
from tests.benchmarks.timing import measure_best_time, print_table
from tests.numeric.testing import gradients, solvers

SEEDS = range(20)
RIVAL_SEEDS = range(3)  # the other gradient checkers take seconds on the large cases


class Regressor(RegressorMixin, BaseEstimator):
    """The least that makes a solver a scikit-learn estimator."""

    def __init__(self, name="numpy lstsq"):
        self.name = name

    def fit(self, X, y):
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        self.coef_ = (solvers.RIGHT | solvers.WRONG)[self.name](X, y.astype(float))
        return self

    def predict(self, X):
        check_is_fitted(self)
        return validate_data(self, X, dtype=float, reset=False) @ self.coef_


def get_verdict(check, *args, **options):
    try:
        check(*args, **options)
    except CheckFailed:
        return "fail"
    except Inconclusive:
        return "inconclusive"
    return "pass"


def run_check_solver(name):
    solver = (solvers.RIGHT | solvers.WRONG)[name]
    return [get_verdict(check_solver, solver, seed=seed) for seed in SEEDS]


def run_check_estimator(name):
    results = check_estimator(Regressor(name), on_fail=None, on_skip=None)
    return ["fail" if any(result["status"] == "failed" for result in results) else "pass"]


def gradcheck(f, gradient, x):
    class Claimed(torch.autograd.Function):
        @staticmethod
        def forward(context, point):
            context.point = point.detach().numpy().copy()
            return torch.tensor(f(context.point), dtype=point.dtype)

        @staticmethod
        def backward(context, upstream):
            return upstream * torch.tensor(gradient(context.point).copy(), dtype=upstream.dtype)

    point = torch.tensor(x, requires_grad=True)
    passed = torch.autograd.gradcheck(Claimed.apply, point, raise_exception=False)
    return "pass" if passed else "fail"


def check_grad(f, gradient, x):
    """SciPy gives a distance and no verdict, so this allows 1e-5 of the gradient's norm."""
    distance = scipy.optimize.check_grad(
        lambda v: f(v.reshape(x.shape)), lambda v: gradient(v.reshape(x.shape)).ravel(), x.ravel()
    )
    return "pass" if distance <= 1e-5 * np.linalg.norm(gradient(x)) else "fail"


def run_on_gradients(checker, seeds):
    cases = gradients.RIGHT | gradients.WRONG
    return lambda name: [checker(*cases[name](np.random.default_rng(seed))) for seed in seeds]


def score_checker(label, checker, suite):
    """A fault counts as caught if every run fails, and a right one as an alarm if any does."""
    caught = sum(set(checker(name)) == {"fail"} for name in suite.WRONG)
    right = [checker(name) for name in suite.RIGHT]
    alarms, unsure = (sum(kind in runs for runs in right) for kind in ("fail", "inconclusive"))
    return [
        label,
        len(right[0]),
        f"{caught} of {len(suite.WRONG)}",
        f"{alarms} of {len(right)}",
        unsure,
    ]


def measure_timings():
    seeds = iter(range(10**6))
    waves = gradients.waves(np.random.default_rng(0), size=300)
    many = gradients.waves(np.random.default_rng(0), size=5000)
    estimator = ("check_estimator(LinearRegression())", lambda: check_estimator(LinearRegression()))
    for task, ours, (rival, theirs) in [
        ("check_solver(lstsq)", lambda: check_solver(np.linalg.lstsq, seed=next(seeds)), estimator),
        ("check_solver(LinearRegression())", lambda: check_solver(LinearRegression()), estimator),
        (
            "check_gradient, 300 variables",
            lambda: check_gradient(*waves),
            ("gradcheck", lambda: gradcheck(*waves)),
        ),
        (
            "check_gradient, 5,000 variables",
            lambda: check_gradient(*many),
            ("gradcheck", lambda: gradcheck(*many)),
        ),
    ]:
        mine, other = measure_best_time(ours), measure_best_time(theirs)
        yield [task, f"{mine * 1e3:.1f}", rival, f"{other * 1e3:.1f}", f"{other / mine:.1f}"]


def main():
    warnings.simplefilter("ignore")
    kit = run_on_gradients(lambda *case: get_verdict(check_gradient, *case), SEEDS)
    print_table(
        ["Checker", "Seeds", "Faults caught", "False alarms", "Inconclusive"],
        [
            score_checker("`check_solver`", run_check_solver, solvers),
            score_checker("scikit-learn `check_estimator`", run_check_estimator, solvers),
            score_checker("`check_gradient`", kit, gradients),
            score_checker(
                "PyTorch `gradcheck`", run_on_gradients(gradcheck, RIVAL_SEEDS), gradients
            ),
            score_checker(
                "SciPy `check_grad`", run_on_gradients(check_grad, RIVAL_SEEDS), gradients
            ),
        ],
    )
    print()
    print_table(["Check", "ms", "Beside", "ms", "Times as fast"], measure_timings())


if __name__ == "__main__":
    main()
