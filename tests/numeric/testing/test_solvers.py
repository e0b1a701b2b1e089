import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from numeric.testing import (
    CheckFailed,
    check_solver,
    check_solver_on,
    regression_problems,
    solver_properties,
)
from tests.numeric.testing.solvers import RIGHT, WRONG, lstsq, normal_equations, qr

SEEDS = range(20)
PROPERTIES = solver_properties(lstsq, rank_deficient=True)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def message_for(solver, **options):
    with pytest.raises(CheckFailed) as failure:
        check_solver(solver, **options)
    return str(failure.value)


def weighted(X, y, w, power=0.5):
    return lstsq(w[:, None] ** power * X, w**power * y)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def centred(X, y, weights=None):
    x_mean, y_mean = np.average(X, 0, weights), np.average(y, 0, weights)
    slopes = weighted(X - x_mean, y - y_mean, np.ones(len(y)) if weights is None else weights)
    return np.r_[y_mean - x_mean @ slopes, slopes]


@pytest.mark.parametrize("name", RIGHT)
def test_right_solvers_pass_on_every_seed(name):
    for seed in SEEDS:
        check_solver(RIGHT[name], seed=seed)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_solvers_fail_on_every_seed(name):
    for seed in SEEDS:
        with pytest.raises(CheckFailed):
            check_solver(WRONG[name], seed=seed)


@pytest.mark.parametrize("name", PROPERTIES)
def test_each_property_is_a_test_of_its_own(name):
    PROPERTIES[name]()


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("orthogonal residuals", "halved coefficients"),
        ("permuting", "last row dropped"),
        ("scaling", "hidden ridge of 1e-10"),
        ("rotating", "one column at a time"),
        ("inputs unchanged", "overwrites y"),
    ],
)
def test_each_property_can_fail_alone(name, fault):
    with pytest.raises(CheckFailed, match=f'"{name}"'):
        solver_properties(WRONG[fault])[name]()


def test_a_high_condition_number_asks_for_backward_stability():
    for solver in (np.linalg.lstsq, qr):
        check_solver(solver, max_condition=1e12)
    message_for(normal_equations, max_condition=1e7)


def test_minimum_norm():
    for name in ("numpy pinv", "scipy lstsq"):
        check_solver(RIGHT[name], rank_deficient=True)

    def basic(X, y):
        theta, rank = np.zeros(X.shape[1]), np.linalg.matrix_rank(X)
        kept = scipy.linalg.qr(X, pivoting=True)[2][:rank]
        theta[kept] = lstsq(X[:, kept], y)
        return theta

    check_solver(basic)
    assert "minimum norm" in message_for(basic, rank_deficient=True)


def test_weights():
    check_solver(weighted, weights=True, rank_deficient=True)
    for wrong in (
        lambda X, y, w: lstsq(X, y),
        lambda X, y, w: weighted(X, y, w, power=1),
        lambda X, y, w: weighted(X, y, np.where(w == 0, 1, w)),
        lambda X, y, w: weighted(X, y, np.divide(w, w.sum(), out=w)),
    ):
        message_for(wrong, weights=True)


def test_intercept():
    check_solver(lambda X, y: lstsq(with_ones(X), y), intercept=True, rank_deficient=True)
    check_solver(centred, intercept=True, weights=True)
    message_for(lambda X, y: np.r_[y.mean(), centred(X, y)[1:]], intercept=True)
    message_for(lambda X, y: np.roll(centred(X, y), -1), intercept=True)
    assert "pass intercept=True" in message_for(lambda X, y: lstsq(with_ones(X), y))


def test_right_estimators_pass():
    check_solver(LinearRegression(), weights=True, rank_deficient=True, examples=5)
    check_solver(LinearRegression(fit_intercept=False), examples=5)
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    solver_properties(pipeline, examples=5)["known solution"]()


def test_wrong_estimators_fail():
    class ForgetsIntercept(LinearRegression):
        def predict(self, X):
            return X @ self.coef_

    class FitsOnce(LinearRegression):
        def fit(self, X, y):
            return self if hasattr(self, "coef_") else super().fit(X, y)

    assert "predictions" in message_for(ForgetsIntercept())
    assert "refitting" in message_for(FitsOnce())
    assert "known solution" in message_for(Ridge(alpha=1e-6))


@pytest.mark.parametrize("name", ["halved coefficients", "reversed", "repeated rows dropped"])
def test_the_counterexample_is_small_and_runs_as_pasted(name):
    code = message_for(WRONG[name]).split("\n\n", 1)[1]
    namespace = {"solver": WRONG[name], WRONG[name].__name__: WRONG[name]}
    exec(code, namespace)
    X, y, expected = (namespace[key] for key in ("X", "y", "expected"))
    assert X.size <= 4
    assert np.array_equal(X, X.round())
    assert np.allclose(lstsq(X, y), expected)
    assert not np.allclose(namespace["theta"], expected)


def test_runs_are_seeded():
    def data_seen(**options):
        seen = []
        properties = solver_properties(lambda X, y: seen.append(X.sum()) or lstsq(X, y), **options)
        properties["known solution"]()
        return seen

    assert data_seen() == data_seen() != data_seen(seed=1)


@given(regression_problems(weighted=True))
def test_problems_from_hypothesis(problem):
    check_solver_on(weighted, problem)
    if problem.theta.any():
        with pytest.raises(CheckFailed, match="known solution"):
            check_solver_on(lambda X, y, w: 2 * weighted(X, y, w), problem)


def test_tracebacks_end_in_the_users_code(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "from numeric.testing import check_gradient, check_solver\n"
        "def crashes(X, y):\n"
        "    return y[100]\n"
        "def test_crash():\n"
        "    check_solver(crashes)\n"
        "def test_solver():\n"
        "    check_solver(lambda X, y: X[0])\n"
        "def test_gradient():\n"
        "    check_gradient(sum, lambda x: x, [2.0])\n"
    )
    command = [sys.executable, "-m", "pytest", "--tb=short", "--disable-plugin-autoload"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "3 failed" in output
    assert set(re.findall(r"(?m)^(\S+\.py):\d+: in", output)) == {"test_mine.py"}
    assert "in crashes" in output


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        (3, {}, "function or an estimator"),
        (lstsq, {"max_condition": 0.5}, "max_condition"),
        (lstsq, {"rtol": float("nan")}, "rtol"),
        (lstsq, {"weights": True}, "takes weights"),
    ],
)
def test_bad_arguments_are_refused(solver, options, message):
    with pytest.raises(ValueError, match=message):
        check_solver(solver, **options)
