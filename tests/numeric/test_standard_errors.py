"""Standard errors agree with statsmodels and NIST, and are refused where they have no meaning."""

import pickle
import re
from functools import cache

import numpy as np
import pytest

import numeric
from derive import Problem
from numeric.inference import covariance

sm = pytest.importorskip("statsmodels.api")

REGRESSION = "X: m x n; y: m; theta: n"


@cache
def compile_problem(formula, wrt="theta", given=REGRESSION):
    return Problem(formula, wrt, given).compile()


def generate_data(row_count=80):
    random = np.random.default_rng(0)
    X = np.column_stack([np.ones(row_count), random.normal(size=(row_count, 2)) * [1, 30]])
    return random, X, X @ [0.3, 0.8, -0.02]


@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_least_squares_matches_statsmodels(has_intercept, is_weighted):
    random, X, scores = generate_data()
    X[:, 1] += 1000
    y = scores + random.normal(size=len(X))
    weights = random.uniform(0.1, 3, len(X)) if is_weighted else None
    fit = numeric.least_squares(X[:, has_intercept:], y, weights, intercept=has_intercept)
    expected = sm.WLS(y, X, weights if is_weighted else 1.0).fit()
    assert fit.covariance == pytest.approx(expected.cov_params(), rel=1e-8)
    row = fit.format_summary().splitlines()[4].split()[-6:]
    columns = expected.params, expected.bse, expected.tvalues, expected.pvalues
    assert [*map(float, row)] == pytest.approx(
        [*(column[1] for column in columns), *expected.conf_int()[1]], rel=1e-5
    )


def test_each_output_has_its_own_errors_and_zero_weights_are_not_observations():
    random, X, _ = generate_data()
    Y, weights = random.normal(size=(len(X), 2)) * [1, 5], 1.0 * (np.arange(len(X)) >= 9)
    fit = numeric.least_squares(X, Y, weights)
    expected = np.transpose([sm.OLS(y[9:], X[9:]).fit().bse for y in Y.T])
    assert fit.standard_errors == pytest.approx(expected, rel=1e-10)
    assert "column 2[1]" in fit.format_summary()


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        ("Bernoulli(sigmoid(X*theta))", "Logit"),
        ("Bernoulli(normcdf(X*theta))", "Probit"),
        ("Poisson(exp(X*theta))", "Poisson"),
    ],
)
def test_a_model_matches_statsmodels(law, reference):
    random, X, scores = generate_data()
    y = random.poisson(np.exp(scores))
    y = y if reference == "Poisson" else 1.0 * (y > 1)
    fit = numeric.minimize(compile_problem(f"y ~ {law}"), np.zeros(3), X=X, y=y)
    expected = getattr(sm, reference)(y, X).fit(disp=False, tol=1e-12)
    assert fit.covariance == pytest.approx(expected.cov_params(), rel=1e-7)


def test_errors_have_the_structure_of_several_variables():
    random, X, scores = generate_data(200)
    y = random.negative_binomial(2, 2 / (2 + np.exp(scores)))
    module = compile_problem("y ~ NegativeBinomial(mean=exp(X*theta), size=1/a)", "theta, a")
    fit = numeric.minimize(module, (np.zeros(3), 1.0), X=X, y=y)
    expected = sm.NegativeBinomial(y, X).fit(np.append(*fit.theta), method="newton", disp=False)
    theta_errors, dispersion_error = fit.standard_errors
    assert [*theta_errors, dispersion_error] == pytest.approx(expected.bse, rel=1e-6)
    assert re.search(r"theta\[2\].*\na ", fit.format_summary())


def test_mirrored_entries_of_a_covariance_matrix_are_one_coordinate():
    Y = np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 0.5], [0, 2]]
    module = compile_problem("Y ~ MultivariateNormal(0, S)", "S", "Y: m x n; S: n x n")
    fit = numeric.minimize(module, np.eye(2), Y=Y)
    S = fit.theta
    wishart_variances = (S**2 + np.outer(S.diagonal(), S.diagonal())) / len(Y)
    assert fit.standard_errors**2 == pytest.approx(wishart_variances, rel=1e-7)


def read_nist_problem(path):
    """Return the Problem, its data, and the certified values with their standard deviations."""
    text = path.read_text()
    left, right = re.search(r"^ +(y|log\[y\]) += (.*?)\+ +e\s", text, re.M | re.S).groups()
    residual = " ".join(f"{left} - ({right})".split()).replace("**", "^").replace("arctan", "atan")
    residual = re.sub(r"\b(x\d?|y)\b", r"\1[i]", residual.replace("[", "(").replace("]", ")"))
    rows = re.findall(r"^ +(b\d) = +\S+ +\S+ +(\S+) +(\S+)", text, re.M)
    header, *lines = text.rpartition("Data:")[2].strip().splitlines()
    data = dict(zip(header.split(), np.loadtxt(lines).T, strict=True))
    names = ", ".join(row[0] for row in rows)
    problem = Problem(f"sum(i, ({residual})^2)", names, f"{', '.join(data)}: m; {names}: scalar")
    return problem, data, *np.array([row[1:] for row in rows], float).T


@pytest.mark.parametrize("name", ["Misra1a", "DanWood"])
def test_a_sum_of_squares_matches_nist(shared, name):
    path = shared / "data" / "nist-nonlinear" / f"{name}.dat"
    problem, data, values, deviations = read_nist_problem(path)
    fit = numeric.minimize(problem.compile(), tuple(1.01 * values), **data)
    assert fit.standard_errors == pytest.approx(deviations, rel=1e-6)


@pytest.mark.parametrize("is_copied", [True, False])
@pytest.mark.parametrize("solver", ["least_squares", "minimize"])
def test_modified_data_never_changes_the_errors(monkeypatch, solver, is_copied):
    if not is_copied:
        monkeypatch.setattr(covariance, "_MAX_COPIED_ENTRIES", 10)
    random, X, scores = generate_data()
    y = 1.0 * random.poisson(np.exp(scores))
    module = compile_problem("y ~ Poisson(exp(X*theta))")
    first, second = (
        numeric.minimize(module, np.zeros(3), X=X, y=y)
        if solver == "minimize"
        else numeric.least_squares(X, y)
        for _ in range(2)
    )
    expected = pickle.loads(pickle.dumps(first)).standard_errors
    X[:, 1] *= 2
    second.theta[:] = 0
    if is_copied:
        assert second.standard_errors == pytest.approx(expected, rel=1e-12)
    else:
        with pytest.raises(ValueError, match="modified after the fit"):
            _ = second.standard_errors


@pytest.mark.filterwarnings("ignore::numeric.RankWarning", "ignore::numeric.ConvergenceWarning")
def test_undefined_errors_are_refused_with_the_reason():
    random, X, scores = generate_data()
    y, start = random.poisson(np.exp(scores)), np.zeros(3)
    poisson = compile_problem("y ~ Poisson(exp(X*theta))")
    bounded = compile_problem("y ~ Normal(X*theta, 1)", given=f"{REGRESSION} nonnegative")
    ridge = compile_problem("norm(X*theta - y)^2 + norm(theta)^2")
    sparse = compile_problem("y ~ Normal(X*theta, 1), theta ~ Laplace(0, 1)")
    for reason, fit in [
        ("not a prior", numeric.least_squares(X, y, ridge=1)),
        ("singular", numeric.least_squares(X[:, [0, 1, 1]], y)),
        ("no degrees of freedom", numeric.least_squares(X[:3], y[:3])),
        ("not a prior", numeric.minimize(ridge, start, X=X, y=y)),
        ("singular", numeric.minimize(poisson, start, X=X[:, [0, 1, 1]], y=y)),
        ("did not converge", numeric.minimize(poisson, start, X=X, y=y, max_steps=1)),
        (r"active at theta\[2\]", numeric.minimize(bounded, start, X=X, y=y)),
        ("kink", numeric.minimize(sparse, start, X=X, y=y)),
    ]:
        for each in (fit, pickle.loads(pickle.dumps(fit))):
            with pytest.raises(ValueError, match=reason):
                each.format_summary()
