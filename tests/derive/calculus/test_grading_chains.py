import pytest

from derive import DeriveError, Problem

DATA = "X: m x n; y: m; theta: n; lambda: positive; b: scalar"
MSE = Problem("1/(2*m)*norm(X*theta - y)^2", "theta", DATA)
RIDGE = Problem("1/2*norm(X*theta - y)^2 + lambda/2*norm(theta)^2", "theta", DATA)
INTERCEPT = Problem("1/2*norm(X*theta + b - y)^2", "theta, b", DATA)
WEIGHTED = Problem("1/2*sum(s.*(X*theta - y).^2)", "theta", "X: m x n; y: m; s: m; theta: n")
LOGISTIC = Problem("sum(softplus(X*theta) - y.*(X*theta))", "theta", DATA)
CUBES = Problem("sum(A.^3)", "A", "A: n x n")
FACTORED, EXPANDED = "X'*(X*theta - y) + lambda*theta", "(X'*X + lambda*I)*theta - X'*y"
WRONG = "X'*X*theta + X'*y + 7*lambda*theta"
IN_THETA, IN_B = "X'*(X*theta + b - y)", "sum(X*theta + b - y)"


@pytest.mark.parametrize(
    ("problem", "answer", "ordinal"),
    [
        (RIDGE, f"{FACTORED} = {WRONG} = {EXPANDED}", "second"),
        (RIDGE, f"{WRONG} = {EXPANDED}", "first"),
        (RIDGE, f"∇J = {WRONG} = {EXPANDED} = 0", "first"),
        (RIDGE, f"{FACTORED} = {EXPANDED} = {WRONG}", "third"),
        (RIDGE, f"{FACTORED} = 0 = {EXPANDED}", "second"),
        (RIDGE, f"{FACTORED} = X*(X*theta - y) = {EXPANDED}", "second"),
        (RIDGE, f"∇J = ∇(norm(X*theta - y)^2) = {EXPANDED}", "first"),
        (MSE, r"\nabla J &= X^T r \\ &= \frac{1}{m} X^T r \text{ where } r = X\theta - y", "first"),
        (INTERCEPT, f"{IN_THETA}; dJ/db = -{IN_B} = {IN_B}", "first"),
        (INTERCEPT, f"∇J = ({IN_THETA}, 2*{IN_B}) = ({IN_THETA}, {IN_B})", "first"),
    ],
)
def test_the_incorrect_member_is_named(problem, answer, ordinal):
    verdict = problem.grade(answer)
    assert not verdict.correct
    assert f"Incorrect at the {ordinal} member" in verdict.message


@pytest.mark.parametrize(
    "label",
    [
        "g",
        "0",
        "grad J",
        "grad_theta",
        "dtheta",
        "J'(theta)",
        "The gradient is: g",
        "∂J/∂θ",
        "∇_θ J(θ; X, y)",
        "g = dJ/dtheta",
        "∇J = d/dtheta (norm(X*theta - y)^2 + lambda*norm(theta)^2)/2",
    ],
)
def test_a_chain_may_start_with_a_label(label):
    assert RIDGE.grade(f"{label} = {FACTORED} = {EXPANDED} = 0").correct


@pytest.mark.parametrize(
    ("problem", "answer"),
    [
        (MSE, r"\frac{1}{m} X^T r \text{ where } r = X\theta - y"),
        (MSE, "np.dot(X.T, np.dot(X, theta) - y) / m"),
        (MSE, "grad = X'*r/m = (X'*p - X'*y)/m where r = p - y, p = X*theta"),
        (
            MSE,
            r"\frac{\partial \mathcal{L}}{\partial \theta} = X^T \left[X\theta - y\right]/m",
        ),
        (
            MSE,
            r"\[ \nabla_{\theta} J\left(\theta\right) = X^T (X\theta - y)/m = \mathbf{0} \]",
        ),
        (MSE, r"\nabla_\theta \frac{1}{2m} \|X\theta - y\|^2 = \frac{1}{m} X^T (X\theta - y)"),
        (
            MSE,
            r"\begin{aligned} \nabla J &= \frac{1}{m} X^T (X\theta - y) \\"
            r" &= \frac{1}{m} (X^T X\theta - X^T y) \end{aligned}",
        ),
        (
            MSE,
            r"\frac{\partial \frac{1}{2m}\|X\theta - y\|^2}{\partial \theta} = X^T (X\theta - y)/m",
        ),
        (MSE, r"\frac{\mathrm{d}J}{\mathrm{d}\theta} = \nabla J(\theta^*) = X^T (X\theta - y)/m"),
        (MSE, "d(norm(X*theta - y)^2/(2*m))/dtheta = X'*(X*theta - y)/m"),
        (LOGISTIC, "X.T @ (1/(1 + np.exp(-X @ theta)) - y)"),
        (Problem("x'*A*x", "x", "A: n x n; x: n"), "$g = Ax + A^T x = (A + A^T)x$"),
        (CUBES, "3*A*np.transpose(A.T)"),
        (CUBES, "3*np.transpose(A.T)**2"),
        (WEIGHTED, "X.T @ (s * (X @ theta - y))"),
        (INTERCEPT, "X'*r; sum(r) where r = X*theta + b - y"),
        (INTERCEPT, "X'*r where r = X*theta + b - y; -sum(e) where e = y - b - X*theta"),
        (INTERCEPT, f"b = {IN_B}; theta = {IN_THETA}"),
        (INTERCEPT, f"∇J = ({IN_THETA}, {IN_B}) = 0"),
    ],
)
def test_a_correct_answer_in_any_notation(problem, answer):
    verdict = problem.grade(answer)
    assert verdict.correct, verdict.message


@pytest.mark.parametrize(
    "answer",
    [
        "X'*r/m, r = X*theta - y",
        "X'*r/m with r = X*theta - y",
        r"\frac{1}{m} X^T r \text{ for } r = X\theta - y",
        "X'*q = X'*(X*theta - y)/m",
        "theta = X'*( = X'*(X*theta - y)/m",
        "2*theta = unknown(X) = X'*(X*theta - y)/m",
        "np.einsum('ij,i', X, X @ theta - y) / m",
        "(X.T * (X @ theta - y)).sum(1) / m",
    ],
)
def test_unreadable_text_gets_no_verdict(answer):
    with pytest.raises(DeriveError):
        MSE.grade(answer)


def test_a_broadcast_numpy_answer_is_correct():
    assert MSE.grade("np.sum(X.T * (X @ theta - y), axis=1) / m").correct
