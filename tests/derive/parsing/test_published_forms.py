"""Formulas in the spellings of papers, Wikipedia and library documentation."""

import numpy as np
import pytest
from scipy import special, stats

from derive import DeriveError, Problem
from derive.check.floats import evaluate_reference
from derive.parsing import parse, parse_given

GIVEN = "X: m x n; A, B: n x n; y: m; w, v: n; c: scalar; s: scalar positive"
SCOPE = parse_given(GIVEN)
RNG = np.random.default_rng(0)
SHAPES = {"X": (4, 3), "A": (3, 3), "B": (3, 3), "y": (4,), "w": (3,), "v": (3,), "c": ()}
VALUES = {name: RNG.normal(size=shape) for name, shape in SHAPES.items()} | {"s": np.array(1.7)}
X, A, B, y, w, v, c, s = VALUES.values()
r = X @ w - y

LAYOUT_CASES = [
    (r"{\displaystyle \mathbf {w} ^{\mathsf {T}}A\mathbf {w} .}", w @ A @ w),
    (
        r"{\displaystyle S={\bigl \|}\mathbf {y} -X{\boldsymbol {w}}{\bigr \|}^{2},}",
        r @ r,
    ),
    (r"{\displaystyle {\frac {1}{2}}{\Big (}c+s{\Big )}^{2}}", (c + s) ** 2 / 2),
    (r"{\displaystyle {\begin{aligned}L&=c\\&\quad +s\end{aligned}}}", c + s),
    (r"{1 \over 2} c + {c + 1 \over s - 1}^2", c / 2 + ((c + 1) / (s - 1)) ** 2),
    (r"c + 1 \over s", (c + 1) / s),
    (r"{{1 \over s} \over {c \over 2} + 1}", (1 / s) / (c / 2 + 1)),
    (r"\boxed{L = c s}", c * s),
    (r"L = \boxed{c + s}", c + s),
    (
        r"\underbrace{c + s}_{\text{data fit}} + 2\underbrace{\|w\|^2}_{\text{prior}}",
        c + s + 2 * w @ w,
    ),
    (r"-\overbrace{(c + s)}^{a} \textcolor{red}{s}", -(c + s) * s),
    (r"c {} + {} s \nonumber \\[2pt] & {}- 1 \tag*{4} \label{eq:a_b}", c + s - 1),
    (r"\sum_i w_i{}^2", w @ w),
    (r"c + \|w\|^2 \qquad (3)", c + w @ w),
    (r"c s, \quad (2.14a)", c * s),
    (r"\sum_{n} w_n + n", w.sum() + 3),
    (r"\text{Loss: } c \quad \text{(data fit)} + s", c + s),
    (r"c + \quad (3)", c + 3),
    (r"c s \quad \text{(ridge loss)}", c * s),
    (r"\sum\limits_{i=1}^{m} \left[ y_i + c \right]", (y + c).sum()),
    (r"{\frac {1}{2}}[c+s]", (c + s) / 2),
    (r"\frac{1}{2} \sum_i w[i]", w.sum() / 2),
    (r"{||X w - y||_2}^2 + c ||w||_2 ^ 2", r @ r + c * w @ w),
    (r"{\text{tr}}(A) + \texttt{tr}\left(B\right)", np.trace(A + B)),
]
FUNCTION_CASES = [
    (r"\log_e s + \log_2(s) + \log_{10} s", np.log(s) + np.log2(s) + np.log10(s)),
    (r"\tanh^2(w)", np.tanh(w) ** 2),
    (r"\sin^2 c \cos^{3} s", np.sin(c) ** 2 * np.cos(s) ** 3),
    (r"\log^2 s", np.log(s) ** 2),
    ("sin^2(c) + cos²(s)", np.sin(c) ** 2 + np.cos(s) ** 2),
    (r"\log(s!) + \log \Gamma(s)", special.gammaln(s + 1) + special.gammaln(s)),
    (r"\Gamma\left(\frac{s}{2}\right)", special.gamma(s / 2)),
    (r"\binom{5}{s} + {4 \choose s}", special.binom(5, s) + special.binom(4, s)),
    (r"\Phi(c) + \Phi (s)", stats.norm.cdf(c) + stats.norm.cdf(s)),
    ("Φ(c) + scipy.stats.norm.cdf(s)", stats.norm.cdf(c) + stats.norm.cdf(s)),
    (r"\mathcal{N}(c \mid 1, s^2)", stats.norm.pdf(c, 1, s)),
    (
        r"{\mathcal {N}}\left(c \,\middle|\, |c - 1|, s\right)",
        stats.norm.pdf(c, abs(c - 1), s**0.5),
    ),
    ("N(c; 0, s)", stats.norm.pdf(c, 0, s**0.5)),
    (r"\lambda_{\max}(X^T X)", np.linalg.eigvalsh(X.T @ X)[-1]),
    (r"\|w\|_\infty + \|w\|_{\ell_1}", abs(w).max() + abs(w).sum()),
    ("‖w‖∞ + np.linalg.norm(X, 'fro')", abs(w).max() + np.linalg.norm(X)),
    (r"\|X\|_{2,1}", np.linalg.norm(X, axis=1).sum()),
    (r"\|X\|_*", np.linalg.norm(X, "nuc")),
    (r"\max_j w_j + c", w.max() + c),
    (r"c + \underset{i}{\min}\, y_i", c + y.min()),
    (r"\prod_i w_i", w.prod()),
    (r"\operatorname{tr}(A \otimes X^T X)", np.trace(A) * (X**2).sum()),
    ("2*A:B*A + c", 2 * (A * (B @ A)).sum() + c),
    ("sum(i: n, w[i]*(A:B))", w.sum() * (A * B).sum()),
]
CONDITION_CASES = [
    ("(w < 0) + [v >= 0]", 1.0 * (w < 0) + (v >= 0)),
    ("(-1 < w ≤ 0.5)", 1.0 * ((w > -1) & (w <= 0.5))),
    (r"\sum_i y_i \, 1\{y_i < 0\}", y[y < 0].sum()),
    (r"\sum_i y_i \mathbb{1}[y_i \geq 0]", y[y >= 0].sum()),
    (r"\sum_i y_i \mathbb{I}(y_i > c)", y[y > c].sum()),
    (r"\sum_i y_i \mathbf{1}_{\{y_i \le 0\}}", y[y <= 0].sum()),
    (r"\sum_i y_i [y_i < 0]", y[y < 0].sum()),
    ("(w > 0) & (v < 1)", 1.0 * ((w > 0) & (v < 1))),
    ("s^-1(s > 0)", 1 / s),
    ("np.where(w < 0, v, c)", np.where(w < 0, v, c)),
    (r"\begin{cases} c & \text{if } s < 1, \\ 2c, & \text{otherwise.} \end{cases}", 2 * c),
    (r"{\begin{cases}1&{\text{for }}s<1\\2&1\leq s\leq 2\\3&\text{if $s>2$}\end{cases}}", 2),
    (
        r"\left\{\begin{array}{ll} c&s>1 \text{ and } s<2\\0&\mbox{else} \end{array}\right.",
        c,
    ),
]
NUMPY_CASES = [
    ("(X**2).sum(axis=0)", (X**2).sum(axis=0)),
    ("X.mean(1) + y.max()", X.mean(1) + y.max()),
    ("np.max(X, 0)", X.max(0)),
    ("np.power(A, 2) + np.multiply(A + B, B)", A**2 + (A + B) * B),
    ("X.T.dot(y).sum()", (X.T @ y).sum()),
    ("torch.sum(torch.sigmoid(X), dim=1)", special.expit(X).sum(1)),
    ("np.linalg.norm(A, 1)", np.linalg.norm(A, 1)),
    ("np.linalg.solve(A, w)", np.linalg.solve(A, w)),
    ("||w||^2_1", abs(w).sum() ** 2),
    ("scipy.special.expit(w)", special.expit(w)),
]


@pytest.mark.parametrize(
    ("text", "expected"), [*LAYOUT_CASES, *FUNCTION_CASES, *CONDITION_CASES, *NUMPY_CASES]
)
def test_formula_has_expected_value(text, expected):
    actual = evaluate_reference(parse(text, SCOPE), VALUES)
    np.testing.assert_allclose(np.squeeze(actual), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r"\tanh^{-1}(c)", "superscript on tanh"),
        (r"\log_2(s)^2", "ambiguous"),
        (r"\log_c s", "subscript on log"),
        (r"c^{s}!", "ambiguous"),
        ("torch.var(w)", "not supported"),
        ("np.mean(w[w > 0])", "Selecting entries"),
        ("c if s else 0", "not part of a formula"),
        (r"c \quad \text{ridge regression}", "not part of a formula"),
        ("s!!", "double factorial"),
        (r"-\underbrace{c + s}_{a}", "ambiguous"),
        (r"\boxed{c + s} s", "ambiguous"),
        (r"\exp(c \over s)", "ambiguous"),
        (r"A \otimes B w", "ambiguous"),
        (r"\tr A \otimes B", "ambiguous"),
        ("A:B:A", "ambiguous"),
        (r"$B {}^T A$", "ambiguous"),
        (r"\begin{cases} c & s < 1 \\ 0 & s > 2 \end{cases}", "do not cover"),
        (r"\begin{cases} c & \text{otherwise} \\ 0 & s > 2 \end{cases}", "only the last"),
        (r"\begin{bmatrix} c \\ s \end{bmatrix}", "not supported"),
        (r"c \text{ if } s", "not part of a formula"),
        ("(0 < c > s)", "same direction"),
        ("sum(X, axis=0, axis=1)", "twice"),
        ("sum(axis=0, X)", "positional"),
        (r"\sigma_{\max}(A)", "Singular values"),
        (r"w^T \Phi(v)", "Phi"),
    ],
)
def test_ambiguous_or_unsupported_formula_is_rejected(text, message):
    with pytest.raises(DeriveError, match=message):
        parse(text, SCOPE)


@pytest.mark.parametrize(
    "prefix",
    [
        r"\hat{w} = \underset{w}{\operatorname{arg\,min}}\;",
        r"{\hat {w}}={\underset {w}{\operatorname {arg\,min} }}\,",
        r"\underset{w}{\operatorname{min\,}}",
        r"\hat{w}^{\text{ridge}} = \arg\underset{w}{\min}",
        r"\operatorname{arg}\,\min_{w \in \mathbf{R}^n}",
        r"\min _{w\in \mathbb {R} ^{n}}",
        r"\mathop{\mathrm{argmin}}\limits_{w}",
        r"\underset{w}{\text{minimize}} \quad",
        r"{\underset {\boldsymbol {w }}{\operatorname {arg\,min} }}",
        r"\min_{\mathbf w}",
        r"w^\star \in \operatorname*{argmin}_{w\in\mathbb{R}^d}",
        r"f(w) \stackrel{\text{def}}{=}",
        r"-\ln p(y \mid w) =",
        r"L_{\delta }(y,f(x))=",
    ],
)
def test_prefix_is_stripped(prefix):
    expected = Problem(r"\|Xw - y\|^2", wrt="w", given=GIVEN).objective.formula
    assert Problem(prefix + r" \|Xw - y\|^2", wrt="w", given=GIVEN).objective.formula == expected


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (r"\text{l1\_ratio}", "l1_ratio"),
        (r"pos\_weight", "pos_weight"),
        (r"n_{\text{samples}}", "n_samples"),
        (r"W^{[2]}", "W_2"),
    ],
)
def test_decorated_name_is_one_symbol(text, name):
    scope = parse_given(f"{name}: scalar")
    assert parse(text, scope) == parse(name, scope)


def test_indicator_has_no_unit_factor():
    assert parse(r"c - 1\{s < c\}", SCOPE) == parse("c - (s < c)", SCOPE)
