"""A document shows each hard step, in a textbook's notation, and repeats nothing."""

import pickle
import re
from functools import cache

import pytest

from derive import DeriveError, Problem

load_problem = cache(Problem.load)


def render_text(problem, *sections, **options):
    problem = load_problem(problem) if isinstance(problem, str) else problem
    text = problem.document(sections=sections or None, **options).text(width=400)
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("name", "section", "expected"),
    [
        ("logistic", "partial", "−y⁽ⁱ⁾(1 − h⁽ⁱ⁾) + h⁽ⁱ⁾(1 − y⁽ⁱ⁾) = h⁽ⁱ⁾ − y⁽ⁱ⁾"),
        ("logistic", "partial", "cancel h⁽ⁱ⁾ and 1 − h⁽ⁱ⁾"),
        ("logistic", "partial", "∂(θᵀx⁽ⁱ⁾)/∂θⱼ = xⱼ⁽ⁱ⁾"),
        ("logistic", "convexity", "0 < h < 1"),
        ("logistic", "convexity", "h = σ(Xθ)"),
        ("ridge", "convexity", "= ‖Xv‖² + λ ‖v‖² definition of the norm"),
        ("ridge", "convexity", "v > 0 a square is never negative; λ > 0; λ ‖v‖² is zero only if"),
        ("intercept", "convexity", "J is convex in θ and b jointly"),
        ("intercept", "solve", "ȳ is the mean of y"),
        ("gaussian", "likelihood", "∂J/∂v = m/(2v) − ‖y − Xθ‖²/(2v²)"),
        ("gaussian", "likelihood", "σ̂² = (1/m) ‖y − Xθ‖²"),
        ("gaussian", "solve", "θ̂ = (XᵀX)⁻¹Xᵀy"),
        ("generalized-least-squares", "partial", "Σᵢ (S⁻¹r)ᵢXᵢⱼ"),
        ("huber", "gradient", "dJ = sum(clip(Xθ − y, δ)∘d(Xθ − y)) chain rule"),
    ],
)
def test_a_built_in_shows(name, section, expected):
    assert expected in render_text(name, section)


@pytest.mark.parametrize(
    ("arguments", "section", "expected"),
    [
        (("sum(x)^2 + x'*x", "x"), "hessian", "2 1ₙ 1ₙᵀ + 2I"),
        (("sum(sigmoid(x))/sigma", "x"), "gradient", "J(x) = sum(sigmoid(x))/σ"),
        (("(a*b - 1)^2", "a, b", "a, b: scalar"), "convexity", "convex in a alone, with b fixed"),
        (("tr(K) where K[i,j] = c*x[i]*x[j]", "c", "x: n"), "gradient", "Kᵢⱼ = cxᵢxⱼ"),
        (
            ("-sum(i, log(sum(k, p[k]*exp(x[i]*w[k]))))", "w", "x: n; w: q; p: q, positive"),
            "partial",
            "responsibilities: γᵢⱼ =",
        ),
    ],
)
def test_a_formula_shows(arguments, section, expected):
    assert expected in render_text(Problem(*arguments), section)


def test_a_closed_form_cites_every_gradient_by_its_number():
    text = render_text("intercept", "gradient", "convexity", "solve")
    (number,) = re.findall(r"┃ \((\d+)\) ∇_θ J", text)
    closed_form = text.partition("Closed form")[2]
    assert closed_form.count(f"equation ({number})") == 2
    assert "derived above" not in closed_form
    assert "≥ 0" not in closed_form


def test_a_scalar_derivative_is_derived_once():
    text = render_text(Problem("sum((x - c).^2)", "c", "x: n"))
    assert "∂J/∂c" in text
    assert "dJ" not in text


def test_checks_and_notation_are_stated_once():
    text = render_text("logistic")
    assert text.count("Checked") == text.count("∘ is the entrywise product") == 1
    assert "numeric.minimize" not in text
    assert "central differences" not in text
    assert "central differences" in render_text("logistic", verbose=True)


def test_a_counterexample_has_typeset_matrices():
    derivation = Problem("det(A)", "A", "A: 2 x 2").convexity()
    assert r"\begin{bmatrix}" in derivation.latex()
    assert "<mtable" in derivation.html()
    assert "[[" not in str(derivation)


def test_an_exercise_has_the_reasons_and_no_answer():
    text = render_text("ridge", exercise=True)
    assert "read off the gradient" in text
    assert "∇J = ____" in text
    assert "Xᵀ" not in text


def test_jupyter_typesets_steps_and_tuples():
    gradient = Problem("a'*b", "a, b").gradient()
    assert gradient.result._repr_latex_() == r"$\left(b,\quad a\right)$"
    assert str(gradient.result) == str(pickle.loads(pickle.dumps(gradient.result))) == "(b, a)"
    assert gradient.steps[-1]._repr_latex_() == r"$\nabla_{b} J = a$"
    assert "read off the gradient" in gradient.steps._repr_markdown_()


def test_jupyter_shows_an_error_without_its_traceback():
    assert DeriveError("first\nsecond")._render_traceback_() == ["DeriveError: first", "second"]
