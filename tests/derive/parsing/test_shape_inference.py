"""Shape inference by search, entrywise operators and broadcasting."""

import pytest

from derive import DeriveError, Problem
from derive.parsing import shape_search
from derive.parsing.builder import ExpressionBuilder
from tests.benchmarks.shape_inference import TERM_TEMPLATES, make_undeclared_formula
from tests.derive.corpus.comparison import Case, check_case


def group_names_by_rank(problem):
    """Return the scalars, the vectors and the matrices, separated by `|`."""
    symbols = problem.objective.scope.symbols
    groups = (sorted(each.name for each in symbols if len(each.axes) == rank) for rank in range(3))
    return "|".join(map(" ".join, groups))


@pytest.mark.parametrize(
    ("formula", "wrt", "expected"),
    [
        ("x^2*sin(x)", "x", "x||"),
        ("(w*x + b - y)^2", "w, b", "b w x y||"),
        ("k*log(p) + (n - k)*log(1 - p)", "p", "k n p||"),
        ("c'*x + norm(x)^2", "x", "|c x|"),
        (r"\frac{\beta}{2}\|t - \Phi w\|^2 + C\|w\|_1", "w", "C beta|t w|Phi"),
        (r"\|Y - X\beta\|_2^2", "beta", "|Y beta|X"),
        (r"c^T x + y^T(Ax - b) + (\rho/2)\|Ax - b\|_2^2", "x", "rho|b c x y|A"),
        (r"\sum_i (y_i - \beta_0 - \beta_1 x_i)^2", "beta_0, beta_1", "beta_0 beta_1|x y|"),
        (r"\sum_i |y_i - X_i w|", "w", "|w y|X"),
        (r"\|w\|^2 + \sum_i (y_i - w x_i)^2", "w", "|w y|X"),
        (r"\sum_i x_i \log x_i + c^T x", "x", "|c x|"),
        (r"\sum_i P_i \log(P_i/Q_i)", "Q", "|P Q|"),
        (r"\sum_i \alpha_i - \frac12 \alpha^T Q \alpha", "alpha", "|alpha|Q"),
        (r"\sum_n \sum_k r_{nk} \|x_n - \mu_k\|^2", "mu", "||R X mu"),
        (r"\sum_{i,j} (R_{ij} - u_i^T v_j)^2", "u, v", "||R u v"),
        (r"\sum_{i,j} (R_{ij} - U_i V_j^T)^2", "U, V", "||R U V"),
        (r"\sum_i \|x_i - W z_i - \mu\|^2", "W, mu", "|mu|W X z"),
        (r"\sum_i \|R p_i + t - q_i\|^2", "R, t", "|t|R p q"),
        (r"\sum (y - ax - b)^2", "a, b", "a b|x y|"),
        (r"\sum_i \|x_i - \mu_{y_i}\|^2", "mu", "|y|X mu"),
        (r"\operatorname{tr}(\Lambda(W^T W - I))", "W", "||Lambda W"),
        ("sum((v - V*s/(K + s))^2)", "V, K", "K V|s v|"),
        ("sum((y - A*exp(-t/tau))^2)", "A, tau", "A tau|t y|"),
        ("sum((y - L/(1 + exp(-k*(t - t0))))^2)", "L, k, t0", "L k t0|t y|"),
        ("sum((y - w0 - w1*x1 - w2*x2)^2)", "w0, w1, w2", "w0 w1 w2|x1 x2 y|"),
        ("sum((x - y)^2) + sum(abs(x)^p)", "x", "p|x y|"),
        ("mean((y - a*exp(b*x))^2)", "a", "a b|x y|"),
        ("np.sum(y*(X@w)) + C*w@w", "w", "C|w y|X"),
        (r"\|a - p\|^2 - \|a - n\|^2", "a", "|a n p|"),
        ("(x - m)'*S*(x - m)", "x", "|m x|S"),
        ("sum(p*log(p/q))", "p", "|p q|"),
        ("norm(X*w + b - y)^2", "w, b", "b|w y|X"),
        ("norm(W*x + b - y)^2", "W, b", "|b x y|W"),
        ("norm(X*w + b - y)^2 + norm1(b)", "w, b", "|b w y|X"),
        ("y ~ Bernoulli(p)", "p", "p|y|"),
    ],
)
def test_undeclared_names_get_the_ranks_that_a_reader_expects(formula, wrt, expected):
    assert group_names_by_rank(Problem(formula, wrt)) == expected


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "sum((X*W + b - Y).^2)",
            "W, b",
            "X: 7 x 4; W: 4 x 3; b: 3; Y: 7 x 3",
            "sum((X@W + b - Y)**2)",
        ),
        Case(
            "norm(W*X + b - Y)^2",
            "b",
            "X: 4 x 7; W: 3 x 4; b: 3; Y: 3 x 7",
            "sum((W@X + b[:, None] - Y)**2)",
        ),
        Case("x@A@x + np.sum(x@A*x**2)/len(x)", "x", "A: 4 x 4; x: 4", "x@A@x + mean(x@A*x**2)"),
        Case(
            "sum(A*B/(1 + B^2))",
            "B",
            "A, B: 3 x 2",
            "sum(A*B/(1 + B**2))",
            given="A, B: m x n",
        ),
    ],
    ids=lambda case: case.formula,
)
def test_inferred_operators_compute_the_numpy_value(case):
    check_case(case)


@pytest.mark.parametrize(
    ("formula", "wrt", "given"),
    [
        (r"\sum_i (y_i - x_i b)^2", "b", ""),
        ("sum(y*log(p) + (1 - y)*log(1 - p))", "p", ""),
        ("np.sum(A*B)", "A", "A, B: n x n"),
        ("sum(exp(A + b))", "b", "A: n x n; b: n"),
    ],
)
def test_a_tie_is_refused_with_each_meaning(formula, wrt, given):
    with pytest.raises(DeriveError, match="ambiguous") as error:
        Problem(formula, wrt, given)
    suggestions = error.value.suggestions
    assert len({Problem(each.formula, wrt, each.given).objective.loss for each in suggestions}) == 2


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("X*w - y", ""),
        ("(A*x - b)^2 + w", ""),
        (r"(\mathbf{w} - \mathbf{a})^2", ""),
        (r"(\boldsymbol w - a)^2", ""),
        (r"\Lambda(x^T w + c)", ""),
        ("(y - w*x)^2 + norm(w)^2", ""),
        ("sum(X*y) + sum(w)", "X: m x n; y: m"),
        ("w*y", "w, y: n"),
        ("sum(A/B) + sum(w)", "A, B: n x n"),
        ("norm(X*w - y)^2/n", "X: m x d"),
    ],
)
def test_a_mistake_is_not_hidden_by_another_typing(formula, given):
    with pytest.raises(DeriveError):
        Problem(formula, "w", given)


def test_a_capital_n_never_counts_the_features():
    problem = Problem(r"\frac{1}{N}\sum_{i=1}^n (y_i - w^T x_i)^2", "w")
    assert group_names_by_rank(problem) == "N|w y|X"


@pytest.mark.parametrize("template", TERM_TEMPLATES.values(), ids=TERM_TEMPLATES)
def test_the_count_of_built_nodes_is_linear_in_the_names(template, monkeypatch):
    built_nodes, build_expression = [], ExpressionBuilder.build_expression

    def record_node(builder, node):
        built_nodes.append(node)
        return build_expression(builder, node)

    monkeypatch.setattr(ExpressionBuilder, "build_expression", record_node)
    node_counts = []
    for name_count in (20, 100):
        built_nodes.clear()
        Problem(*make_undeclared_formula(template, name_count))
        node_counts.append(len(built_nodes))
    assert node_counts[1] < 6 * node_counts[0]


def test_a_search_that_reaches_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(shape_search, "_MAX_BUILDS", 1)
    monkeypatch.setattr(shape_search, "_MIN_BUILDS", 1)
    with pytest.raises(DeriveError, match="cannot be inferred"):
        Problem("norm(X*w + b - y)^2", "w, b")
