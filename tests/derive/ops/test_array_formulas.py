"""Compares formulas that use reductions, conditions, norms and densities with NumPy."""

import numpy as np
import pytest
from scipy import special, stats

import derive
from derive.notation import parse

GIVEN = "X, G: m x n; w, u: n; y: m; p: positive"
DATA_GENERATOR = np.random.default_rng(0)
VALUES = {
    **{name: DATA_GENERATOR.normal(size=(4, 3)) for name in "XG"},
    **{name: DATA_GENERATOR.normal(size=3) for name in "wu"},
    "y": DATA_GENERATOR.normal(size=4),
    "p": 2.5,
}
NAMESPACE = {"np": np, "special": special, "stats": stats}
# These texts are both formulas and Python expressions.
NUMPY_FORMULAS = [
    "np.dot(u, np.sum(X, axis=0)**2)",
    "np.dot(y, np.mean(X, axis=-1)**2)",
    "np.dot(u, np.var(X, axis=0)) + np.std(X, ddof=1)",
    "np.dot(u, np.max(X, axis=0)**2) + np.dot(y, np.min(X, axis=1)) + np.max(X)",
    "np.dot(y, np.prod(X, axis=1))",
    "np.dot(u, np.linalg.norm(X, axis=0)) + np.dot(y, np.linalg.norm(X, 1, axis=1))",
    "np.linalg.norm(X, 1) + 2*np.linalg.norm(X, np.inf)",
    "np.linalg.norm(X, 2)",
    "np.linalg.norm(X, 'nuc')",
    "np.linalg.norm(X @ w, p) + np.linalg.norm(X @ u, np.inf)",
    "np.sum(np.where(X > 0, np.log(X), np.exp(X)))",
    "np.sum(np.clip(X, -0.5, 0.5)**2) + np.sum(np.cumsum(X, axis=0)*G)",
    "np.sum(np.kron(X, G) @ np.kron(w, u))",
    "np.sum(np.log2(1 + np.square(X)) + np.expm1(X) + np.logaddexp(X, G))",
]
CASES = {
    **{formula: formula for formula in NUMPY_FORMULAS},
    "sum(G.*softmax(X, axis=0))": "np.sum(G*special.softmax(X, axis=0))",
    "u'*logsumexp(X, axis=0)": "u @ special.logsumexp(X, axis=0)",
    "sum(X.^2.*(0.3 - (X <= G)))": "np.sum(X**2*(0.3 - (X <= G)))",
    "sum(gelu(X) + normpdf(X))": "np.sum(X*special.ndtr(X) + stats.norm.pdf(X))",
    "sum(cumsum(vec(X)).^2)": "np.sum(np.cumsum(X.ravel('F'))**2)",
    "norm(kron(G, X)*vec(outer(w, u)))": "np.linalg.norm(np.kron(G, X) @ np.kron(u, w))",
    "sum(kron(X, G)) + tr(kron(X'*X, X'*G))": "X.sum()*G.sum() + (X*X).sum()*(X*G).sum()",
    "det(kron(X'*X, G*G' + I))": "np.linalg.det(np.kron(X.T @ X, G @ G.T + np.eye(4)))",
    r"\sum_i \min_k \|X_i - G_k\|^2": "((X[:, None] - G)**2).sum(axis=2).min(axis=1).sum()",
    "eigmax(X'*X) - 2*eigmin(X'*X)": "np.linalg.eigvalsh(X.T @ X) @ [-2, 0, 1]",
    r"\|X\|_{2,1}": "np.linalg.norm(X, axis=1).sum()",
    r"\sum_i \max_j X_{ij}^2": "(X**2).max(axis=1).sum()",
    r"\log \prod_i \mathcal{N}(y_i \mid X_i^T w, p)": "stats.norm.logpdf(y, X @ w, p**0.5).sum()",
    r"\mathcal{N}(w \mid u, X^T X)": "stats.multivariate_normal.pdf(w, u, X.T @ X)",
}


def compile_formula(formula, wrt="X", given=GIVEN):
    return derive.Problem(formula, wrt, given).compile()


@pytest.mark.parametrize("formula", CASES)
def test_loss_and_derivatives_match_numpy(formula):
    def evaluate_reference(X):
        with np.errstate(invalid="ignore"):
            return eval(CASES[formula], NAMESPACE | VALUES | {"X": X})

    module = compile_formula(formula)
    X, direction, step_size = VALUES["X"], np.cos(5 * VALUES["G"]), 1e-4
    data = [VALUES[name] for name in module.DATA]
    lower, center, upper = (evaluate_reference(X + k * step_size * direction) for k in (-1, 0, 1))
    loss, gradient = module.loss_and_gradient(X, *data)
    assert loss == pytest.approx(center, rel=1e-12)
    assert np.vdot(gradient, direction) == pytest.approx((upper - lower) / (2 * step_size), 1e-4)
    curvature = np.vdot(module.hvp(X, direction, *data), direction)
    assert curvature == pytest.approx((upper - 2 * center + lower) / step_size**2, 1e-3, 1e-5)


@pytest.mark.parametrize("formula", CASES)
def test_loss_and_gradient_parse_back(formula):
    problem = derive.Problem(formula, "X", GIVEN)
    for expr in problem.objective.formula, problem.gradient().result:
        assert str(parse(str(expr), problem.objective.scope)) == str(expr)


@pytest.mark.parametrize("sign", ["<", "<=", ">", ">=", "==", "!="])
def test_comparison_is_exact_at_the_boundary(sign):
    x, weights = np.array([0.0, 1.0, 2.0]), np.array([1.0, 10.0, 100.0])
    expected = weights @ eval(f"x {sign} 1")
    for formula in f"c'*(x {sign} 1)", f"sum(where(x {sign} 1, c, 0))":
        assert compile_formula(formula, "x", "x, c: n").loss(x, weights) == expected


def test_unselected_branch_produces_no_nan():
    module = compile_formula("sum(where(x > 0, x.*log(x), exp(x) + sqrt(1 - x)))", "x", "x: n")
    with np.errstate(all="raise"):
        loss, gradient = module.loss_and_gradient(np.array([-3.0, 0.0, 1000.0]))
    assert loss == pytest.approx(np.exp(-3) + 4 + 1000 * np.log(1000))
    np.testing.assert_allclose(gradient, [np.exp(-3) - 0.25, 0.5, 1 + np.log(1000)])


def test_log_of_product_does_not_underflow():
    module = compile_formula("log(prod(x))", "x", "x: n positive")
    assert module.loss(np.full(1000, 1e-3)) == pytest.approx(1000 * np.log(1e-3))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sum(sum(X, axis=2))", "axis must be"),
        ("sum(X*w, axis=1)", "has no axis 1"),
        ("sum(X, out=G)", "no keyword `out`"),
        ("eigmax(X'*G)", "needs a symmetric matrix"),
        (r"\|X\|_\infty", "entrywise or induced"),
    ],
)
def test_invalid_call_names_the_cause(formula, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.Problem(formula, "X", GIVEN)


@pytest.mark.parametrize("formula", [r"\|X\|_2", "norm(X, 2)"])
def test_matrix_2_norm_suggests_spectral_and_frobenius(formula):
    with pytest.raises(derive.DeriveError) as error:
        derive.Problem(formula, "X", GIVEN)
    problems = [derive.Problem(each.formula, "X", each.given) for each in error.value.suggestions]
    assert [str(each.objective.formula) for each in problems] == ["spectralnorm(X)", "norm(X)"]


def test_keepdims_selects_the_broadcast_axis_of_a_square_matrix():
    formula = "sum(G.*(X - mean(X, axis=1, keepdims=True)))"
    X, G = VALUES["X"][:3], VALUES["G"][:3]
    loss = compile_formula(formula, "X", "X, G: n x n").loss(X, G)
    assert loss == pytest.approx(np.sum(G * (X - X.mean(axis=1, keepdims=True))))
