"""Claims of optimality and convexity, against NumPy's eigenvalues of the explicit Hessian."""

import numpy as np
import pytest

from derive import NoClosedForm, Problem
from derive.check import evaluate_reference
from tests.derive.calculus.estimators import SD, problem
from tests.derive.calculus.quadratics import SIZES, Quadratic, draw_data

TOLERANCE = 1e-9


def satisfies_assumptions(assumptions, data):
    """Random data has full rank, so only conditions with a subject are evaluated."""
    for claim in assumptions:
        if claim.subject is None or claim.is_about_rank:
            continue
        if claim.subject.free_indices:
            return False
        value = evaluate_reference(claim.subject, data | SIZES)
        if claim.kind == "positive definite":
            value = np.linalg.eigvalsh(value + value.T)
        if not np.all(value > 1e-6):
            return False
    return True


def assert_agrees_with_oracle(quadratic):
    examined, rng = Problem.from_text(quadratic.text), np.random.default_rng(0)
    convexity = examined.convexity()
    verdict = convexity.result
    try:
        solution = examined.solve()
    except NoClosedForm:
        solution = None
    if solution and all(claim.is_about_rank for claim in solution.assumptions):
        assert verdict.holds
    for _ in range(6):
        data = draw_data(rng)
        gradient, hessian, basis = quadratic.compute_derivatives(data)
        least = np.linalg.eigvalsh(hessian)[0] / max(1, abs(hessian).max())
        if verdict.holds and satisfies_assumptions(convexity.assumptions, data):
            assert least > (1e-12 if verdict.startswith("strictly") else -TOLERANCE)
        if verdict.holds is None:
            assert least > -TOLERANCE
        if solution and satisfies_assumptions(solution.assumptions, data):
            assert least > 1e-12
            values = solution.result if isinstance(solution.result, tuple) else [solution.result]
            actual = np.concatenate(
                [np.ravel(evaluate_reference(value, data | SIZES)) for value in values]
            )
            expected = basis @ np.linalg.solve(hessian, -gradient)
            np.testing.assert_allclose(actual, expected, atol=1e-6 * (1 + abs(expected).max()))
    if verdict.holds is False:
        example = verdict.counterexample
        _, hessian, _ = quadratic.compute_derivatives(example.data | example.first)
        assert np.linalg.eigvalsh(hessian)[0] < 0
    return verdict, solution


@pytest.mark.parametrize("seed", range(35))
def test_solve_and_convexity_agree_with_the_eigenvalues_of_a_random_quadratic(seed):
    assert_agrees_with_oracle(Quadratic.draw(seed))


@pytest.mark.parametrize(
    "text",
    [
        "minimize over A: tr(A*A) + tr(B*A)",
        "minimize over A: sum(A.*A') - sum(B.*A)",
        "minimize over A: tr((A - B)^2)",
        "maximize over A: tr(B*A) - sum(i, j, A[i, j]*A[j, i])",
        "minimize over A: norm(A)^2 + 2*tr(A*A) + tr(B*A)",
        "X: m x n; minimize over A: tr(X*A*A*X') + tr(B*A)",
        "s: scalar; minimize over A, s: tr(A*A) + s*tr(B*A) + s^2",
        "C: n x n; minimize over A: tr(A'*(B - B')*A*(C - C')) + tr(A)",
    ],
)
def test_a_saddle_is_refused_and_is_not_convex(text):
    examined = problem(f"A, B: n x n; {text}")
    with pytest.raises(NoClosedForm):
        examined.solve()
    assert examined.convexity().result.holds is False
    assert not hasattr(examined.compile(), "solve")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A: n x n symmetric; minimize over A: tr(A*A) + tr(B*A)", lambda B: -(B + B.T) / 4),
        ("A: n x n; minimize over A: 2*norm(A)^2 + tr(A*A) + tr(B*A)", lambda B: B / 6 - B.T / 3),
        ("x: 1 x n; minimize over x: x*x' - x*B*ones(n)", lambda B: B.sum(axis=1)[None] / 2),
    ],
)
def test_a_definite_quadratic_with_a_transpose_is_solved(text, expected):
    examined, B = problem(f"B: n x n; {text}"), np.array([[1.0, 2], [5, -3]])
    actual = evaluate_reference(examined.solve().result, {"B": B})
    np.testing.assert_allclose(np.ravel(actual), expected(B).ravel())
    assert examined.convexity().result == "strictly convex"


MIXTURE = f"X: m x n; M: k x n; W: m x k positive; {SD}"
DISTANCE = "(X[i] - M[j])'*inv(S)*(X[i] - M[j])"


def test_weighted_mahalanobis_means_and_their_shared_covariance():
    rng = np.random.default_rng(0)
    X, W = rng.standard_normal((9, 3)), rng.random((9, 2))
    means = W.T @ X / W.sum(axis=0)[:, None]
    examined = problem(f"{MIXTURE}; minimize over M: sum(i, j, W[i,j]*{DISTANCE})")
    assert examined.solve().assumptions == []
    assert examined.convexity().result == "strictly convex"
    np.testing.assert_allclose(examined.compile().solve(X=X, W=W, S=np.cov(X.T)), means)

    joint = problem(f"{MIXTURE}; minimize over M, S: sum(i, j, W[i,j]*({DISTANCE} + logdet(S)))")
    residuals = X[:, None] - means
    covariance = np.einsum("ij,ijk,ijl->kl", W, residuals, residuals) / W.sum()
    np.testing.assert_allclose(joint.compile().solve(X=X, W=W)[1], covariance)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "x: n nonnegative; y: n; a, b, d: scalar; c: positive; "
            "minimize over a, b, c, d: sum((y - (d + (a - d)./(1 + (x/c).^b))).^2)",
            "not convex",
        ),
        # Curvature is negative only in a cone of width 1e-3, which random chords miss.
        ("x, z: scalar; minimize over x, z: (x + 1.2345*z)^2 - 1e-7*z^2", "not convex"),
        ("x, z, c: scalar; minimize over x, z: 50*x^2 + c*x*z + 50*z^2", "not convex"),
        (
            "X, Y: m x n; W: m x m positive; "
            "minimize over X: norm(X - Y)^2 + sum(i, j, W[i,j]*norm(X[i] - X[j])^2)",
            "convex",
        ),
    ],
)
def test_the_convexity_verdict(text, expected):
    assert problem(text).convexity().result == expected


def test_a_variance_of_literal_size_is_not_refuted_at_a_smaller_size():
    verdict = problem("x: 100; minimize over x: x'*x/100 - mean(x)^2").convexity().result
    assert verdict.holds is not False


def test_an_intercept_is_solved_at_a_large_literal_size():
    text = "X: 100 x 8; y: 100; w: 8; b: scalar; minimize over w, b: norm(X*w + b - y)^2"
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 8)), rng.standard_normal(100)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(100)]), y)[0]
    np.testing.assert_allclose(np.hstack(problem(text).compile().solve(X, y)), expected)


@pytest.mark.parametrize("size", ["n", "100"])
def test_convexity_names_the_condition_that_solve_assumes(size):
    examined = problem(f"A: {size} x {size}; x, b: {size}; minimize over x: x'*A*x - b'*x")
    solution = examined.solve()
    assert solution.assumptions == ["A + A' is positive definite"]
    assert solution.steps[-1].evidence.method == "Hessian eigenvalues"
    assert solution.assumptions[0] in examined.convexity().notes[-1]


def test_a_constrained_quadratic_gets_no_range_of_learning_rates():
    examined = problem("x: n nonnegative; b: n; minimize over x: norm(x - b)^2")
    assert "learning rate" not in str(examined.convexity())


def test_the_sign_analysis_of_a_deeply_nested_coefficient_terminates():
    coefficient = "1/(1 + " * 30 + "c" + ")" * 30
    examined = problem(f"x: scalar; c: positive; minimize over x: {coefficient}*(x - 2)^2 + x")
    assert examined.convexity().result == "strictly convex"
