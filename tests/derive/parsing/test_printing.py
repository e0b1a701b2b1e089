import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from latex2mathml.converter import convert

from derive import expr as e
from derive.check import evaluate_reference
from derive.parsing import parse, parse_given
from derive.printing import disambiguate_identities, format_latex, format_plain, format_unicode
from tests.derive.parsing.expressions import SCOPE, VALUES, expressions

NAMES = parse_given(
    "X: m x n; K: n x n; y, w: m; theta, v: n; a, b, lambda, T: scalar; J = norm(X*theta - y)"
)


def assert_round_trips(text, expr):
    read = parse(text, SCOPE, shape=expr.shape)
    assert read.shape == expr.shape
    if read is not expr:
        np.testing.assert_allclose(
            evaluate_reference(read, VALUES), evaluate_reference(expr, VALUES), atol=1e-12
        )


@settings(max_examples=400)
@given(expressions())
def test_plain_text_parses_back_to_the_same_value(expr):
    assert format_plain(expr).isascii()
    assert_round_trips(format_plain(expr), expr)


@settings(max_examples=300)
@given(expressions(depth=3))
def test_latex_converts_to_mathml_and_parses_back(expr):
    assert "\\" not in convert(format_latex(expr))
    # These are written for people, and are not part of the input.
    assume(not any(isinstance(node, e.Zero | e.Rows) for node in expr.walk()))
    assume(not re.search(r"(?<![a-z])e_|\\delta", format_latex(expr)))
    # Two adjacent pairs of single bars are parsed as a norm.
    assume(not re.search(r"(?:(?:\\left)?(?:\\lvert|\|)\s*){2}", format_latex(expr)))
    assert_round_trips(f"${format_latex(expr)}$", expr)


@pytest.mark.parametrize(
    "text",
    [
        *("K*(-v)", "(X*theta - y)'", "(a^2)^3", "a^(b^2)", "(-a)^2", "-a^2", "a^-1", "a^(T)"),
        *("a - (b - a)", "a/(b*a)", "a/b*a", "K*(K*v)", "K*(v.*v)", "2*v.*v", "(K*v).*v", "-(-a)"),
        *("0.1*a", "1e-8*a", "2.5e-7", "1e9", "1200", "1/3", "2*K + 3*I", "tr(eye(n))", "I"),
        *("X*(I + K)", "ones(m)'*y", "zeros(m, n)*v", "sum(i: m, a)", "sum(i, j, X[i, j])"),
        *(
            "d(X*theta) = X*d(theta)",
            "grad(J, theta) = 0",
            "partial(J, theta[j])",
            "hess(J, theta)",
        ),
        *("hess(J, theta, a)", "hvp(J, theta, v)", "argmin(J, theta)", "a := a - b, b <= 1"),
        *("y ~ Normal(X*theta, a^2)", "prod(i, y[i])"),
    ],
)
def test_plain_text_has_the_brackets_it_needs_and_no_others(text):
    assert format_plain(parse(text, NAMES, internal=True, shape=e.Shape("n", "n"))) == text


@pytest.mark.parametrize(
    ("text", "terminal", "typeset"),
    [
        ("1/2*norm(X*theta - y)^2", "½ ‖Xθ − y‖²", r"\frac{1}{2} \lVert X \theta - y \rVert^{2}"),
        ("inv(X'*X)*X'*y", "(XᵀX)⁻¹Xᵀy", r"(X^{\top} X)^{-1} X^{\top} y"),
        ("y'*X*d(theta)", "yᵀX dθ", r"y^{\top} X \, \mathrm{d}\theta"),
        ("X'*(w.*y)", "Xᵀ(w∘y)", r"X^{\top} (w \odot y)"),
        ("v'*v*K", "(vᵀv) K", r"(v^{\top} v) K"),
        ("X'*X/m", "XᵀX/m", r"\frac{1}{m} X^{\top} X"),
        ("y./w", "y ⊘ w", r"y \oslash w"),
        ("inv(K)'", "K⁻ᵀ", r"K^{-\top}"),
        ("K.^2 - K^2", "K°² − K²", r"K^{\odot 2} - K^{2}"),
        ("2*3*(1/2)", "2·3·½", r"2 \cdot 3 \cdot \frac{1}{2}"),
        ("1e-8*a", "10⁻⁸a", r"10^{-8} a"),
        (
            "1/(2*m)*sum(i, (theta'*X[i] - y[i])^2)",
            "1/(2m) Σᵢ (θᵀx⁽ⁱ⁾ − y⁽ⁱ⁾)²",
            r"\frac{1}{2 m} \sum_{i=1}^{m} (\theta^{\top} x^{(i)} - y^{(i)})^{2}",
        ),
        ("sum(i, w[i])*a", "(Σᵢ wᵢ) a", r"\left(\sum_{i=1}^{m} w_{i}\right) a"),
        ("partial(J, theta[j])", "∂J/∂θⱼ", r"\frac{\partial J}{\partial \theta_{j}}"),
        ("grad(J, theta) = 0", "∇_θ J = 0", r"\nabla_{\theta} J = 0"),
        ("y ~ Normal(0, a)", "y ~ Normal(0, a)", r"y \sim \mathcal{N}(0, a)"),
    ],
)
def test_as_a_lecturer_writes(text, terminal, typeset):
    expr = parse(text, NAMES, internal=True)
    assert (format_unicode(expr), format_latex(expr)) == (terminal, typeset)


def test_long_names_stay_distinct_and_stay_text():
    scope = parse_given("a, b, ab, a_b_c, x1, y_hat, X_train: scalar")
    expr = parse("a*b + ab*a_b_c*x1^2*y_hat*X_train", scope)
    assert format_unicode(expr) == "a b + ab a_b_c x₁² ŷ X_train"
    assert format_latex(expr) == (
        r"a b + \mathit{ab} \, \mathit{a\_b\_c} \, x_{1}^{2} \hat{y} X_{\mathrm{train}}"
    )


def test_a_declared_i_shadows_the_identity():
    scope = parse_given("I: n x n")
    assert format_plain(parse("I + eye(n)", scope)) == "I + eye(n)"
    assert format_plain(disambiguate_identities(scope, parse("2*eye(n)", scope))) == "2*eye(n)"
