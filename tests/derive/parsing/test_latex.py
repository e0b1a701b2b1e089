"""LaTeX as papers write it."""

import pytest

from derive.parsing import parse, parse_given, parse_problem, parse_problem_file
from derive.printing import format_declaration, format_plain

LEAST_SQUARES = "1/2*norm(X*theta - y)^2"
CASES = [
    (r"\frac{1}{2}\|X\theta - y\|_2^2", LEAST_SQUARES),
    (r"$\frac12 \lVert X\theta-y \rVert^2_2$.", LEAST_SQUARES),
    (r"\[ J(\theta) = \tfrac 1 2 \left\| X\,\theta - y \right\|^{2}, \]", LEAST_SQUARES),
    (r"1/2 \big\Vert {\bf X}\bm{\theta} - \vec y \big\Vert^2", LEAST_SQUARES),
    (r"\min_\theta \; \frac12 {\|\mathbf{X}\boldsymbol\theta - \mathbf y\|}_2^2", LEAST_SQUARES),
    (r"\mathcal{L}_{\text{ls}}(\theta; X, y) := \frac12 \norm{X\theta-y}^2 % fit", LEAST_SQUARES),
    (
        "\\begin{align}\n\\hat\\theta &= \\operatorname*{arg\\,min}_{\\theta \\in \\mathbb{R}^n}"
        "\\frac12 ||X\\theta \\\\\n &\\quad - y||^2 \\label{eq:ls}\n\\end{align}",
        LEAST_SQUARES,
    ),
    (
        r"\frac{1}{2m}\sum_{i=1}^{m}\left(\theta^T x^{(i)} - y^{(i)}\right)^2",
        "1/(2*m)*sum(i, (theta'*X[i] - y[i])^2)",
    ),
    (r"\sum\limits_{i} \sum_j \theta_j x_j^{(i)}", "sum(i, j, theta[j]*X[i, j])"),
    (r"\sum (x^{(i)\top}\theta)^2", "sum(i, (X[i]'*theta)^2)"),
    (r"\sum_i (X_{i,:}\theta)^2", "sum(i, (X[i]'*theta)^2)"),
    (
        r"\sum_i \theta_i^2 + \lambda\sum_i |\theta_i|",
        "sum(i, theta[i]^2) + lambda*sum(i, abs(theta[i]))",
    ),
    (
        r"-\sum_i y_i \log \sigma(\theta^Tx_i) + (1-y_i)\log(1-\sigma(\theta^Tx_i)) + c",
        "-sum(i, y[i]*log(sigmoid(theta'*X[i])) + (1 - y[i])*log(1 - sigmoid(theta'*X[i]))) + c",
    ),
    (
        r"\sum_i \ln\left(1 + e^{-y_i \theta \cdot x_i}\right)",
        "sum(i, log(1 + exp(-y[i]*theta'*X[i])))",
    ),
    (
        r"\sum_i [1 - \theta_i]_+ + \max\{0, \theta_i\}",
        "sum(i, relu(1 - theta[i]) + relu(theta[i]))",
    ),
    (r"\mathbf{1}^\top \exp(-y \odot X\theta)", "ones(m)'*exp(-y.*(X*theta))"),
    (r"1^T \theta^{\circ 3}", "ones(n)'*theta.^3"),
    (
        r"\log\det\Sigma + \theta^{\mathsf T}\Sigma^{-1}\theta",
        "logdet(Sigma) + theta'*inv(Sigma)*theta",
    ),
    (r"\log|S| + \mathrm{Tr}\, S\theta\theta^\intercal", "log(det(S)) + tr(S*theta*theta')"),
    (r"\operatorname{tr}(AB - BA) \|\theta\|_1", "tr(A*B - B*A)*norm1(theta)"),
    (r"\langle \theta, y \rangle + \left< A, B \right>", "theta'*y + tr(A'*B)"),
    (r"\|\theta\theta' - I_n\|_{\mathrm F}^2", "norm(theta*theta' - I)^2"),
    (r"\log 2\pi\sigma^2 + \sqrt{\theta^T\theta}", "log(2*pi*sigma^2) + sqrt(theta'*theta)"),
    (
        r"\|\theta - \theta^*\| + \|\hat{y} - \bar y\|",
        "norm(theta - theta_star) + norm(y_hat - y_bar)",
    ),
    (r"\|W_1 W^{(2)} X_{\text{new}} \theta\|", "norm(W_1*W_2*X_new*theta)"),
    (r"\sum_i \log\Gamma(\theta_i)", "sum(i, loggamma(theta[i]))"),
    (r"\sqrt[3]{\theta^T\theta}", "(theta'*theta)^(1/3)"),
]


@pytest.mark.parametrize(("latex", "notation"), CASES)
def test_latex_parses_like_the_notation(latex, notation):
    problem = parse_problem(latex, "theta")
    assert format_plain(problem.formula) == notation
    assert parse_problem_file(problem.source) == problem


def test_x_i_is_an_entry_once_x_is_declared():
    problem = parse_problem(r"\sum_i (a x_i - y_i)^2", "a", "x: m; a: scalar")
    assert format_plain(problem.formula) == "sum(i, (a*x[i] - y[i])^2)"


def test_lower_case_rows_belong_to_the_matrices():
    problem = parse_problem(r"\sum_{i,j} (r_{ij} - u_i^\top v_j)^2", "U, V")
    assert format_plain(problem.formula) == "sum(i, j, (R[i, j] - U[i]'*V[j])^2)"


def test_declared_names_keep_their_meaning():
    scope = parse_given("e, sigma, rate, w1: scalar")
    assert (
        format_plain(parse(r"e^{2} + \sigma(e + 1) + rate\,w_1", scope))
        == "e^2 + sigma*(e + 1) + rate*w1"
    )


def test_definitions_by_entry():
    problem = parse_problem(r"\sum_i (\hat{y}_i - y_i)^2", "w", r"\hat y_i = w^T x_i")
    assert format_plain(problem.scope.definitions[0].body) == "rows(i, w'*X[i])"
    assert format_plain(problem.formula) == "sum(i, (y_hat[i] - y[i])^2)"


def test_an_upper_limit_names_the_size():
    problem = parse_problem(r"\frac1N \sum_{n=1}^N w^T x_n", "w")
    assert list(map(format_declaration, problem.scope.symbols)) == ["w: p", "X: N x p"]


def test_max_gives_the_sense_and_the_variables():
    problem = parse_problem(r"\underset{\mathbf{w}, c}{\max} -\|w\|^2 - c^2")
    assert (problem.sense, list(map(str, problem.variables))) == ("maximize", ["w", "c"])


def test_a_model():
    model = parse_problem(r"y \sim \mathcal{N}(X w, \sigma^2), \; w \sim \mathcal N(0, S)", "w")
    assert list(map(str, model.distributions)) == [
        "y ~ Normal(X*w, sigma^2)",
        "w ~ MultivariateNormal(0, S)",
    ]
