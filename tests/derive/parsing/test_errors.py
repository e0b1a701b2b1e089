"""Bad input raises only DeriveError, with a location, a cause and a hint."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derive.expr import DeriveError
from derive.parsing import parse, parse_given, parse_problem, parse_problem_file
from derive.printing import format_latex, format_plain, format_unicode
from tests.derive.parsing.test_latex import CASES
from tests.derive.parsing.test_notation import RIDGE

GIVEN = "X, Y: m x n; A: n x n; y: m; x: n; c: scalar"


def capture_error(action, *args):
    """The message, and the text from the caret on."""
    with pytest.raises(DeriveError) as caught:
        action(*args)
    lines = str(caught.value).split("\n")
    return str(caught.value), lines[1][lines[2].index("^") :]


@pytest.mark.parametrize(
    ("formula", "place", "words"),
    [
        ("norm(X*y)", "*y", ["m x n", "size m", "transpose"]),
        ("sum(x + x - y)", "- y", ["size n", "size m"]),
        ("tr(X)", "tr", ["square", "m x n"]),
        ("tr(A^0.5)", "^0.5", ["integer"]),
        ("tr(A^2')", "'", ["ambiguous"]),
        ("A*x", "A*x", ["scalar", "size n", "sum("]),
        ("norm(Ax - y)", "x", ["A*x"]),
        ("nrom(x)", "nrom", ["Unknown function", "norm?"]),
        ("sum(huber(x))", "huber", ["huber(a, delta)"]),
        ("sum(sigma(x))", "sigma", ["ambiguous", "sigmoid"]),
        ("x[1]", "[1]", ["from 0 or from 1"]),
        ("x[i]", "[i]", ["outside any sum"]),
        ("sum(i, x[i]*y[i])", "[i])", ["size m", "over n"]),
        ("sum(i, norm(x))", "i,", ["indexes nothing"]),
        ("sum(X, 1)", "X", ["rowsum"]),
        ("norm(x) + tr(I)", "I", ["eye(n)"]),
        ("norm(x", "(x", ["never closed"]),
        ("norm(x))", ")", ["closes nothing"]),
        ("norm(x) +", "", ["ends too soon"]),
        ("norm(x) * * 2", "* 2", ["missing"]),
        ("0,5*norm(x)", "5*", ["point"]),
        ("1 000*norm(x)", "000", ["adjacent"]),
        ("y = X*x", "=", ["statement"]),
        ("norm(x)/(1 - 1)", "/", ["zero"]),
        ("__import__('os').system('true')", "__", ["no meaning"]),
        ("9^9^9^9*norm(x)", "^9^9*", ["limit"]),
        ("((2*norm(x))^999)^999", "^999", ["limit"]),
        ("exp(exp(exp(9)))*norm(x)", "exp(exp(9", ["limit"]),
        ("1e999999*norm(x)", "1e", ["limited"]),
        ("tr(A^999)", "^", ["limited"]),
        (r"\|X\|_2", r"\|X", ["spectral", "_F"]),
        (r"x^Tx/2\sigma^2", "/2", ["ambiguous", r"\frac"]),
        (r"\log c (1 - c)", "(1", ["ambiguous"]),
        (r"\log c / 2", "/ 2", ["ambiguous"]),
        (r"\log(1 + c)^2", "^2", ["ambiguous"]),
        (r"\tr(e^{A \odot A})", r"\tr", ["matrix function"]),
        ("‖x‖2", "2", ["ambiguous"]),
        (r"\sum |A|", "|A", ["ambiguous"]),
        (r"\tr(A \odot A A)", "A)", ["ambiguous"]),
        (r"\sum_{i=1}^m x_i", "_i", ["size n", "over m"]),
        (r"\sum_i h_\theta(x_i)", "h_", ["Unknown function"]),
        (r"\frac{\|x\|}", r"\frac", ["argument"]),
        (r"\input{secret}", r"\input", ["not supported"]),
        ("y ~ Normal(X*x)", "Normal", ["Normal(mean, variance)"]),
        ("y ~ Normal(x, 1)", "x,", ["size n", "size m"]),
        ("y ~ Normal(X*x, X*X')", "X*X'", ["MultivariateNormal"]),
        ("y ~ Normal(X*x, -1)", "-1", ["positive"]),
        ("y ~ Cauchy(X*x, 1)", "Cauchy", ["Unknown distribution", "StudentT"]),
        ("y ~ Poisson(X*x), y ~ Poisson(1)", "y ~ Poisson(1", ["two distributions"]),
        ("x ~ Normal(A*x, 1)", "x ~", ["itself"]),
    ],
)
def test_a_bad_formula(formula, place, words):
    message, pointed = capture_error(parse_problem, formula, "x", GIVEN)
    assert pointed.startswith(place)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("wrt", "declarations", "place", "word"),
    [
        ("z", "", "z", "does not depend on `z`"),
        ("z", "z: n", "z", "does not depend on `z`"),
        ("x, x", "", "x", "twice"),
        ("n", "x: n", "n", "a size"),
        ("x", "x = A*z", "x", "a definition"),
        ("x", "x: n binary", "x", "discrete"),
        ("x", "x: n; x: m", "x: m", "twice"),
        ("x", "x: n; n: scalar", "n: scalar", "also a size"),
        ("x", "a = b + x; b = 2*a", "a =", "defined by itself"),
        ("x", "x: n postive", "postive", "The facts are"),
        ("x", "S: m x n symmetric", "m x n", "square"),
        ("x", "y: m binary sign", "m binary", "both"),
        ("x", "x: 0", "0", "from 1"),
        ("x", "exp: n", "exp", "a function"),
        ("x", "x is a vector", "x is", "neither"),
    ],
)
def test_bad_names(wrt, declarations, place, word):
    message, pointed = capture_error(parse_problem, "norm(x)", wrt, declarations)
    assert pointed.startswith(place)
    assert word in message


def test_a_file_error_gives_the_line():
    message, pointed = capture_error(
        parse_problem_file, RIDGE.replace("X*theta", "X*y").replace("\n", "\r\n")
    )
    assert message.startswith("Line 6: Cannot multiply")
    assert pointed == "*y - y"


DOUBLING = "a0 = norm(x);" + ";".join(f"a{k + 1} = a{k}*a{k}" for k in range(60))
CHAINED = "a0 = norm(x);" + ";".join(f"a{k + 1} = a{k} + 1" for k in range(2000))


@pytest.mark.parametrize(
    ("formula", "declarations"),
    [
        pytest.param("norm(x)" + " + 1" * 20_000, "", id="length"),
        pytest.param("(" * 5000 + "norm(x)" + ")" * 5000, "", id="brackets"),
        pytest.param("sin(" * 100 + "norm(x)" + ")" * 100, "", id="calls"),
        pytest.param("-" * 5000 + "norm(x)", "", id="signs"),
        pytest.param("norm(x)" + "'" * 5000, "", id="transposes"),
        pytest.param("norm(x)" + "/2" * 5000, "", id="quotients"),
        pytest.param("norm(x)" + "*c" * 5000, "", id="factors"),
        pytest.param(r"\frac{1}{" * 3000 + "c" + "}" * 3000, "", id="fractions"),
        pytest.param(r"\mathbf" * 5000 + " x", "", id="fonts"),
        pytest.param(r"\sum_i" * 5000 + " x_i", "", id="sums"),
        pytest.param(r"\log" * 5000 + " c", "", id="logs"),
        pytest.param("a60", DOUBLING, id="doubling"),
        pytest.param("a2000", CHAINED, id="chained"),
    ],
)
def test_limits(formula, declarations):
    message, _ = capture_error(parse_problem, formula, "x", declarations)
    assert "limit" in message
    assert len(message) < 500


@pytest.mark.parametrize("opening", ["sin(", "sum(", "max(0, ", "norm(", "‖", "c*(", "-(", "c^("])
def test_no_depth_overflows_the_stack(opening):
    scope = parse_given("c: scalar")
    for depth in (60, 98, 150, 198):
        closing = "‖" if opening == "‖" else ")"
        with suppress(DeriveError):
            assert format_plain(parse(opening * depth + "c" + closing * depth, scope))


PIECES = [
    *"()[]{}|‖⟨⟩^_'*/+-.,;:=~#%$&\\ \n019eIijmxXθΣ²ᵀ⁻ᵢ⁽ⁱ⁾½√\u0302\ud800",
    *[
        r"\sum",
        r"\frac",
        r"\left",
        r"\right",
        r"\hat",
        r"\mathbf",
        r"\log",
        r"\min",
        r"\|",
        r"\sigma",
        r"\cdot",
        r"\sim",
        r"^T",
        r"_i",
        r"^{",
        r"_{",
    ],
    *["sum(", "eye(", "ones(", "norm(", "max(", "rows(", "diag(", "Normal(", ".^", ".*", "1e9"],
]
TEXTS = [
    RIDGE,
    "b: scalar; u[i] = X[i]'*theta\nmaximize over theta, b: sum(i, j, u[i]*X[i, j]) - b^-2",
    "estimate theta: y ~ Normal(X*theta, sigma^2), theta ~ MultivariateNormal(0, tau*I)",
    "X ∈ ℝ^{m × n}, y: m, c: positive\n\\hat y_i = c y_i\nminimize over c: sum(y_hat)",
    "minimize over θ: ½ Σᵢ (θᵀx⁽ⁱ⁾ − yᵢ)² + ‖θ‖₁",
    *(f"minimize over theta: {text}" for text, _ in CASES),
]


def generate_mutated_problems(random):
    text = random.choice(TEXTS)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(text) + 1)
        piece = random.choice([random.choice(PIECES), "", text[start - 5 : start]])
        text = text[:start] + piece + text[start + random.choice([0, 0, 1, 4]) :]
    return text


def check_parses_or_raises(text):
    problem = None
    with suppress(DeriveError):
        problem = parse_problem_file(text)
    if problem:
        assert parse_problem_file(problem.source) == problem
        for part in getattr(problem, "distributions", None) or [problem.formula]:
            assert format_latex(part) and format_unicode(part)
            assert parse(format_plain(part), problem.scope, internal=True).symbols == part.symbols


@settings(max_examples=1000)
@given(st.randoms(use_true_random=True))
def test_a_mutated_problem_is_parsed_or_rejected(random):
    check_parses_or_raises(generate_mutated_problems(random))


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_parsed_or_rejected(text):
    check_parses_or_raises(f"minimize over x: norm(x) + {text}")
