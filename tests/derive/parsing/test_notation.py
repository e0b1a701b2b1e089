"""The notation means what its page says."""

from fractions import Fraction

import pytest

from derive import expr as e
from derive.ops.linalg import Diag, Diagonal, Inverse, MatrixPower
from derive.parsing import parse, parse_given, parse_problem, parse_problem_file
from derive.printing import format_declaration, format_plain

SCOPE = parse_given("X: m x n; A, B: n x n; y: m; x, theta: n; a, b, c: scalar; r = X*theta - y")
X, A, B, y, x, theta, a, b, c = SCOPE.symbols
HALF = e.Number(Fraction(1, 2))


def describe_symbols(problem):
    return "; ".join(map(format_declaration, problem.scope.symbols))


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("A*B*A", e.Mul(A, B, A)),
        ("A*(B*A)", e.Mul(A, e.Mul(B, A))),
        ("A*B - B*A", e.make_difference(e.Mul(A, B), e.Mul(B, A))),
        ("1/2*x", e.Mul(e.Div(e.ONE, e.TWO), x)),
        ("a/b c", e.Mul(e.Div(a, b), c)),
        ("a/b (c)", e.Mul(e.Div(a, b), c)),
        ("A*x.*x", e.Hadamard(e.Mul(A, x), x)),
        ("A.*B*x", e.Mul(e.Hadamard(A, B), x)),
        ("a^b^c", e.Power(a, e.Power(b, c))),
        ("-a^2", e.Neg(e.Power(a, e.TWO))),
        ("-a*b", e.Mul(e.Neg(a), b)),
        ("a^-b*c", e.Mul(e.Power(a, e.Neg(b)), c)),
        ("a -b", e.make_difference(a, b)),
        ("A^-1", Inverse(A)),
        ("A^3", MatrixPower(3, A)),
        ("A.^2", e.Power(A, e.TWO)),
        ("2.^x", e.Power(e.TWO, x)),
        ("1./x", e.Div(e.ONE, x)),
        ("0.1", e.Number(Fraction(1, 10))),
        ("1e-3", e.Number(Fraction(1, 1000))),
        ("1/m", e.Div(e.ONE, e.Size("m"))),
        ("A(x + x)'' ", e.Mul(A, e.Transpose(e.Transpose(e.Add(x, x))))),
        ("diag(x)", Diag(x)),
        ("diag(A)", Diagonal(A)),
        ("X'X + c I", e.Add(e.Mul(e.Transpose(X), X), e.Mul(c, e.Identity("n")))),
        ("r", e.Named("r", e.make_difference(e.Mul(X, theta), y))),
        ("½", HALF),
        ("pi", e.Pi()),
    ],
)
def test_grouping(text, tree):
    assert parse(text, SCOPE) is tree


@pytest.mark.parametrize(
    ("typed", "usual"),
    [
        *((f"{each} y", "X'*y") for each in ["X'", "X.T", "X^T", "Xᵀ", "X’", "X′", "X^⊤"]),
        *((f"X{each}theta", "X*theta") for each in [*"*@ ×·⋅\u00a0", " \t"]),
        ("Xθ − y", "X*theta - y"),
        ("𝑋𝜃 – 𝑦", "X*theta - y"),
        ("X^Ty", "X'*y"),
        ("ABx", "A*B*x"),
        ("a**2", "a^2"),
        ("‖r‖²", "norm(r)^2"),
        ("||r||^2 + ||x||_1", "norm(r)^2 + norm1(x)"),
        ("‖x‖₂²‖y‖₁", "norm(x)^2*norm1(y)"),
        ("|a||b|", "abs(a)*abs(b)"),
        ("x ⊙ x", "x.*x"),
        ("(XᵀX)⁻¹Xᵀy", "inv(X'*X)*X'*y"),
        ("A^-T", "inv(A)'"),
        ("2[a + b]", "2*(a + b)"),
        ("Σᵢ (θᵀAᵢ − θᵀθ)", "sum(i, theta'*A[i] - theta'*theta)"),
        ("np.log(np.linalg.norm(x, 1))", "log(norm1(x))"),
        ("max(0, 1 - y)", "relu(1 - y)"),
        ("max(a, b) + min(x, 0)'x", "b + relu(a - b) + (-relu(-x))'*x"),
        ("norm(x, 3)", "sum(abs(x).^3)^(1/3)"),
        ("log det A", "logdet(A)"),
        ("sum(i, X[i, :]'*x)", "sum(i, X[i]'*x)"),
        ("sum(j, X[:, j]'*y)", "sum(j, X'[j]'*y)"),
    ],
)
def test_other_spellings(typed, usual):
    assert format_plain(parse(typed, SCOPE)) == usual


def test_an_index_runs_over_what_it_indexes():
    i, j = e.Index("i", "m"), e.Index("j", "n")
    body = e.Mul(e.Entry(X, i, j), e.Entry(x, j))
    assert parse("sum(i, j, X[i, j]*x[j])", SCOPE) is e.IndexSum(i, e.IndexSum(j, body))
    assert parse("sum(i, y[i]) + sum(i, x[i])", SCOPE).args[1].index.size == "n"


def test_the_expected_shape_sizes_a_lone_identity_or_zero():
    assert parse("2*I", SCOPE, shape=B.shape) is e.Mul(e.TWO, e.Identity("n"))
    assert parse("0", SCOPE, shape=X.shape) is e.Zero(X.shape)


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "reading"),
    [
        ("norm(X*theta - y)^2/m", "theta", "", "X: m x n; theta: n; y: m"),
        ("theta'*X'*X*theta/m", "theta", "", "theta: n; X: m x n"),
        ("norm(X*beta - y)^2/n", "beta", "", "X: n x p; beta: p; y: n"),
        ("x'*A*x + c", "x", "", "x: n; A: n x n; c: scalar"),
        ("norm(R - U*V')^2", "U", "", "R: m x n; U: m x k; V: n x k"),
        ("m*logdet(S) + tr(S*X'*X)", "S", "", "S: n x n; X: m x n"),
        ("logdet(X'*X + lambda*I)", "X", "", "X: m x n; lambda: scalar"),
        ("norm(X*w - y)", "w", "y: N; w: d", "y: N; w: d; X: N x d"),
        ("norm(r) + z'*r", "w", "r = X*w", "X: m x n; w: n; z: m"),
        ("lambda1*norm(x) + lambda2", "x", "", "lambda1: scalar; x: n; lambda2: scalar"),
        ("sum(i, alpha[i]^2)", "alpha", "", "alpha: n"),
        ("tr(I*K)", "K", "I: 3 x 2", "I: 3 x 2; K: 2 x 3"),
        ("ones(q)'*x", "x", "", "x: q"),
    ],
)
def test_undeclared_names_take_their_sizes_from_use(formula, wrt, given, reading):
    assert describe_symbols(parse_problem(formula, wrt, given)) == reading


@pytest.mark.parametrize(
    "name",
    [
        "lambda",
        "beta",
        "gamma",
        "N",
        "S",
        "Q",
        "E",
        "np",
        "d",
        "e",
        "T",
        "step",
        "max",
        "rows",
        "x_1",
        "m",
    ],
)
def test_names_are_ordinary(name):
    problem = parse_problem(f"{name}*({name} + 1)", name, f"{name}: scalar")
    (variable,) = problem.variables
    assert problem.formula is e.Mul(variable, e.Add(variable, e.ONE))
    assert parse(f"{name}({name} + 1)", problem.scope) is problem.formula


@pytest.mark.parametrize(
    ("written", "meaning"),
    [
        *((f"X: {each}", "X: m x n") for each in ["m×n", "mxn", "m X n", "(m, n)", "m * n matrix"]),
        ("X : 3x2", "X: 3 x 2"),
        ("y: m x 1", "y: m x 1"),
        ("θ: n, Non-negative", "theta: n nonnegative"),
        ("c: positive scalar", "c: positive"),
        ("Σ: symmetric positive-definite n x n", "Sigma: n x n positive definite"),
        (r"\lambda: positive", "lambda: positive"),
        (r"\mathbf{X} \in \mathbb{R}^{m \times n}", "X: m x n"),
        ("y ∈ ℝ^m positive", "y: m positive"),
    ],
)
def test_declarations(written, meaning):
    assert format_declaration(*parse_given(written).symbols) == meaning


def test_commas_may_separate_statements():
    with_commas = parse_given("X: (m, n), u, v: m, positive, r = X'*u")
    assert with_commas == parse_given("X: m x n; u, v: m positive; r = X'*u")


def test_definitions_may_come_in_any_order_and_have_indices():
    scope = parse_given("s = r'*r; r = X*w - y; u[i] = exp(-norm(X[i]))")
    assert {each.name: format_plain(each.body) for each in scope.definitions} == {
        "r": "X*w - y",
        "s": "r'*r",
        "u": "rows(i, exp(-norm(X[i])))",
    }


RIDGE = """# Ridge régression, 100% {safe}
X: m x n
y: m
theta: n
lambda: positive
r = X*theta - y
minimize over theta: 1/2*norm(r)^2 + lambda/2*norm(theta)^2
"""


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + RIDGE,
        RIDGE.replace("\n", "\r\n"),
        RIDGE.replace("\n", "\r"),
        RIDGE.replace("\n", " \t\n\n\t"),
        RIDGE.replace(" ", "\u00a0"),
        RIDGE.replace(" ", "\t").rstrip(),
        RIDGE.replace(" x ", " × ").replace("theta", "θ").replace("lambda", "λ"),
        RIDGE.replace("minimize", "Minimise"),
        RIDGE.replace("y: m\n", "y: m;  # prices; in dollars\n% a note\n"),
        RIDGE.replace(" + ", "\n    + "),
        RIDGE.replace(" + ", " +\n").replace("theta: 1", "theta:\n  1"),
        RIDGE.replace("norm(r)", "norm(\nr\n)"),
        "########\n" + RIDGE + "# the end\n",
    ],
)
def test_a_file_parses_the_same_however_it_was_saved(saved):
    clean, problem = parse_problem_file(RIDGE), parse_problem_file(saved)
    assert problem.title == "Ridge régression, 100% {safe}"
    assert (problem.scope, problem.formula) == (clean.scope, clean.formula)
    assert parse_problem_file(problem.source) == problem


def test_the_goal_may_be_part_of_the_formula():
    problem = parse_problem("maximise over a and b: -a^2 - b^2", "", "a, b: scalar")
    assert (problem.sense, problem.variables) == ("maximize", (a, b))
    assert parse_problem_file(problem.source) == problem


def test_a_model_with_a_prior():
    model = parse_problem("y ~ Normal(X*theta, sigma^2), theta ~ Normal(0, tau^2)", "theta, sigma")
    assert describe_symbols(model) == "y: m; X: m x n; theta: n; sigma: scalar; tau: scalar"
    assert [each.subject for each in model.distributions] == [y, theta]
    assert parse_problem_file(model.source) == model


def test_a_multivariate_model_applies_to_each_row():
    model = parse_problem("X ~ MultivariateNormal(mu, S)", "mu")
    assert describe_symbols(model) == "X: m x n; mu: n; S: n x n"


def test_a_sum_of_hundreds_of_terms():
    terms = [f"{k}*norm(A{k}*x - b{k})^2" for k in range(1, 601)]
    problem = parse_problem(" + ".join(terms), "x")
    assert len(problem.formula.args) == 600
    assert parse(format_plain(problem.formula), problem.scope) is problem.formula
