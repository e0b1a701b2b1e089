from functools import cache

import pytest

from derive import DeriveError, Problem

load_problem = cache(Problem.load)
G, H = "X'*(X*theta - y) + lambda*theta", "X'*X + lambda*I"
LOSS = "J = 1/2*r'*r + lambda/2*theta'*theta"


@pytest.mark.parametrize(
    ("answer", "quantity", "step", "phrase"),
    [
        (G, "gradient", None, "Correct"),
        ("X'*(X*theta - y)", "gradient", 1, "A term is missing"),
        (f"∇J = {G}\n   = X'*X*theta + X'*y + lambda*theta", "gradient", 2, "wrong sign"),
        (f"r = X*theta - y\n{LOSS}\n∇J = X'*r + lambda*theta", "gradient", None, "Correct"),
        (f"Let r = y - X*theta\n{LOSS}\n∇J = X'*r + lambda*theta", "gradient", 3, "Step 3"),
        ("r = X*theta - y\nJ = r'*r + lambda*theta'*theta\n∇J = 2*X'*r", "loss", 2, "2 times"),
        (f"dJ = (X*theta - y)'*X*dtheta + lambda*theta'*d(theta)\n∇J = {G}", "gradient", None, ""),
        (f"dJ = (X*theta - y)'*X*dθ\n∇J = {G}", "differential", 1, "Step 1"),
        ("r = X*theta - y; X'*r + lambda*theta", "gradient", None, "Correct"),
        (f"theta = {G}", "solution", 1, "Incorrect"),
        (f"H = {H}", "hessian", None, "Correct"),
        (r"\nabla^2 J(\theta) = X^T X + \lambda I", "hessian", None, "Correct"),
        ("∇²J = X'*X", "hessian", 1, "A term is missing"),
        ("Hessian = X*X'", "hessian", 1, "The shape is wrong"),
        (f"theta = inv({H})*X'*y", "solution", None, "Correct"),
        (r"\hat{\theta} = X^T (X X^T + \lambda I)^{-1} y", "solution", None, "Correct"),
        ("theta* = inv(X'*X)*X'*y", "solution", 1, "the solution is"),
        (f"∇J = {G} = 0\n({H})*theta = X'*y\ntheta = inv({H})*X'*y", "solution", None, ""),
        (f"∇J = {G} = 0\nX'*X*theta = X'*y\ntheta = inv(X'*X)*X'*y", "equation", 2, "false"),
        (f"theta := theta - alpha*({G})", "update", None, "Correct"),
        (r"\theta \leftarrow \theta - \eta (X^T(X\theta - y) + \lambda\theta)", "update", None, ""),
        (r"\theta_{t+1} = \theta_t - \eta X^T(X\theta_t - y)", "update", 1, "Incorrect"),
        (f"theta := theta + alpha*({G})", "update", 1, "Incorrect"),
        (f"theta <- theta - inv({H})*({G})", "update", None, "Correct"),
        (
            r"\begin{aligned} r &= X\theta - y \\ \nabla J &= X^T r + \lambda\theta \\"
            r" &= X^T X\theta - X^T y \end{aligned}",
            "gradient",
            3,
            "A term is missing",
        ),
    ],
)
def test_the_label_selects_the_quantity(answer, quantity, step, phrase):
    verdict = load_problem("ridge").grade(answer)
    assert (verdict.correct, verdict.first_incorrect_step) == (step is None, step), verdict.message
    assert verdict.quantity == quantity and phrase in verdict.message


@pytest.mark.parametrize(
    ("answer", "correct"),
    [
        ("dJ/db = sum(X*theta + b - y)", True),
        ("dJ/db = sum(y - X*theta - b)", False),
        (r"\nabla_\theta J = X^T (X\theta + b - y)", True),
        ("b_hat = mean(y - X*theta)", True),
        ("b_hat = mean(y)", False),
        ("d^2J/db^2 = m", True),
    ],
)
def test_one_variable_of_several(answer, correct):
    problem = Problem("1/2*norm(X*theta + b - y)^2", "theta, b", "X: m x n; y: m; b: scalar")
    assert problem.grade(answer).correct is correct


@pytest.mark.parametrize("answer", ["r = X*(\n∇J = X'*r", f"∇J = {G}\nH = X'*Q", "H = "])
def test_what_cannot_be_parsed_is_never_incorrect(answer):
    with pytest.raises(DeriveError):
        load_problem("ridge").grade(answer)
