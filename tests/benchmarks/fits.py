"""`numeric.minimize` against scikit-learn and `curve_fit`: `python -m tests.benchmarks.fits`.

Columns are correlated and unequally scaled. Each peer runs at the loosest of its tolerances that
comes within 1e-8 of the least loss. Arguments select the cases whose names contain one of them.
"""

import sys
import warnings
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from scipy.optimize import curve_fit
from scipy.special import expit
from sklearn import linear_model

import derive
import numeric
from tests.benchmarks.timing import measure_best_time, print_table

TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10, 1e-12)
MAX_LOSS_GAP = 1e-8


@cache
def compile_problem(name):
    return derive.Problem.load(name).compile()


def make_design(row_count, column_count, generator):
    """Return X, whose neighbouring columns correlate by 0.8, and the scale of each column."""
    X = generator.standard_normal((column_count, row_count))
    for index in range(1, column_count):
        X[index] = 0.8 * X[index - 1] + 0.6 * X[index]
    scales = 10 ** generator.uniform(-1, 1, column_count)
    return np.ascontiguousarray(X.T * scales), scales


def make_glm_case(name, row_count, column_count):
    generator = np.random.default_rng(0)
    X, scales = make_design(row_count, column_count, generator)
    scores = X @ (generator.standard_normal(column_count) / scales / column_count**0.5)
    if name == "logistic":
        y = 1.0 * (generator.random(row_count) < expit(1.5 * scores))
        model = partial(linear_model.LogisticRegression, C=np.inf)
    else:
        y = 1.0 * generator.poisson(np.exp(0.5 * scores))
        model = partial(linear_model.PoissonRegressor, alpha=0)

    def fit_peer(tolerance):
        return (
            model(solver="newton-cholesky", fit_intercept=False, tol=tolerance)
            .fit(X, y)
            .coef_.ravel()
        )

    return compile_problem(name), np.zeros(column_count), {"X": X, "y": y}, fit_peer


def make_softmax_case(row_count, column_count, class_count):
    generator = np.random.default_rng(0)
    X, scales = make_design(row_count, column_count, generator)
    W = generator.standard_normal((column_count, class_count)) / scales[:, None] / column_count**0.5
    labels = np.argmax(X @ W + generator.gumbel(size=(row_count, class_count)), axis=1)

    def fit_peer(tolerance):
        model = linear_model.LogisticRegression(
            C=np.inf, solver="newton-cg", fit_intercept=False, tol=tolerance
        )
        return model.fit(X, labels).coef_.T

    data = {"X": X, "Y": np.eye(class_count)[labels]}
    return compile_problem("softmax"), np.zeros_like(W), data, fit_peer


def make_l1_case(name, row_count, column_count):
    generator = np.random.default_rng(0)
    X, scales = make_design(row_count, column_count, generator)
    theta = np.zeros(column_count)
    theta[generator.choice(column_count, 20, replace=False)] = generator.standard_normal(20)
    y = X @ (theta / scales) + generator.standard_normal(row_count)
    penalty = 0.01 * np.abs(X.T @ y).max()
    ridge = penalty if name == "elastic-net" else 0.0

    def fit_peer(tolerance):
        model = linear_model.ElasticNet(
            (penalty + ridge) / row_count,
            l1_ratio=penalty / (penalty + ridge),
            fit_intercept=False,
            precompute=row_count > column_count,
            max_iter=100_000,
            tol=tolerance,
        )
        return model.fit(X, y).coef_

    data = {"X": X, "y": y, "lambda_": penalty} | ({"alpha": ridge} if ridge else {})
    return compile_problem(name), np.zeros(column_count), data, fit_peer


@cache
def compile_curve():
    formula = "sum((y - a*exp(-b*x) - c*exp(-(x - d).^2/s^2)).^2)"
    return derive.Problem(formula, wrt="a, b, c, d, s", given="x, y: m").compile()


def make_curve_case(row_count):
    def evaluate_curve(x, a, b, c, d, s):
        return a * np.exp(-b * x) + c * np.exp(-((x - d) ** 2) / s**2)

    x, start = np.linspace(1, 250, row_count), (90.0, 0.009, 80.0, 105.0, 25.0)
    y = evaluate_curve(x, 99, 0.011, 100, 113, 20) + np.random.default_rng(0).normal(0, 2.5, len(x))

    def fit_peer(tolerance):
        return tuple(curve_fit(evaluate_curve, x, y, start, ftol=tolerance)[0])

    return compile_curve(), start, {"x": x, "y": y}, fit_peer


CASES = {
    "Logistic, 15,000 × 35": partial(make_glm_case, "logistic", 15_000, 35),
    "Logistic, 300,000 × 60": partial(make_glm_case, "logistic", 300_000, 60),
    "Logistic, 10,000 × 1,000": partial(make_glm_case, "logistic", 10_000, 1000),
    "Poisson, 15,000 × 35": partial(make_glm_case, "poisson", 15_000, 35),
    "Poisson, 100,000 × 60": partial(make_glm_case, "poisson", 100_000, 60),
    "Softmax, 20,000 × 40 × 8": partial(make_softmax_case, 20_000, 40, 8),
    "Lasso, 20,000 × 100": partial(make_l1_case, "lasso", 20_000, 100),
    "Lasso, 60 × 200": partial(make_l1_case, "lasso", 60, 200),
    "Lasso, 500 × 5,000": partial(make_l1_case, "lasso", 500, 5000),
    "Elastic net, 5,000 × 500": partial(make_l1_case, "elastic-net", 5000, 500),
    "Elastic net, 200 × 2,000": partial(make_l1_case, "elastic-net", 200, 2000),
    "Curve, 250 rows": partial(make_curve_case, 250),
    "Curve, 100,000 rows": partial(make_curve_case, 100_000),
}


def count_passes(module, start, data):
    """Return the number of calls of the module's functions on the full data."""
    calls = []

    def wrap_function(function):
        def call_function(*arguments):
            calls.append(any(each is next(iter(data.values())) for each in arguments))
            return function(*arguments)

        return call_function

    members = {n: wrap_function(v) if callable(v) else v for n, v in vars(module).items()}
    numeric.minimize(SimpleNamespace(**members), start, **data)
    return sum(calls)


def compare_case(name):
    module, start, data, fit_peer = CASES[name]()
    fit_ours = partial(numeric.minimize, module, start, **data)
    fit = fit_ours()
    assert fit.converged, name
    for tolerance in TOLERANCES:
        theta = fit_peer(tolerance)
        loss = module.loss(*(theta if isinstance(theta, tuple) else [theta]), **data)
        gap = (loss - fit.loss) / abs(fit.loss) * (1 if module.SENSE == "minimize" else -1)
        if gap <= MAX_LOSS_GAP:
            break
    assert abs(gap) <= MAX_LOSS_GAP, f"{name}: the losses differ by {gap:.1e}"
    ours, peer = (
        measure_best_time(function, duration=0.3, min_calls=1, warm_up=False)
        for function in (fit_ours, partial(fit_peer, tolerance))
    )
    times = f"{1e3 * ours:.1f}", f"{1e3 * peer:.1f}", f"{peer / ours:.1f}×"
    return name, fit.method, count_passes(module, start, data), *times


def main():
    warnings.filterwarnings("ignore", module="sklearn")
    names = [name for name in CASES if any(word in name for word in sys.argv[1:] or [""])]
    header = ["Fit", "Method", "Passes", "Ours (ms)", "Peer (ms)", "Ratio"]
    print_table(header, [compare_case(name) for name in names])


if __name__ == "__main__":
    main()
