"""Line breaks and abbreviations preserve the value of a formula."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from derive import Problem
from derive.check import Checker
from derive.documents import Document
from derive.documents.abbreviations import Abbreviations
from derive.documents.blocks import Equations, Line
from derive.documents.layout import fit_blocks
from derive.documents.line_breaking import wrap_latex, wrap_text
from derive.documents.text_metrics import measure_width
from derive.documents.writers.pdf_writer import compile_latex
from derive.expr import Add, Apply, Mul, Objective, Scope, make_symbol
from derive.parsing import parse
from derive.printing import format_latex, format_unicode
from tests.derive.documents.tex import find_layout_errors, make_article, needs_tex
from tests.derive.formulas import objectives

R = "(X*theta - y)"
LONG = {
    "sum": " - ".join(f"{k}*norm{R}^{k}" for k in range(2, 16)),
    "bracketed sum": "log(" + " + ".join(f"exp({k}*theta'*theta)" for k in range(2, 20)) + ")",
    "product": "tr(" + "*".join(["A", "B'"] * 25) + ")*theta'*theta",
    "repeats": f"sum(tanh{R}.*exp{R}.*sin{R}.*(1 + cosh{R}.*softplus{R}.*cos{R}))",
    "indexed": "sum(i, " + "*".join(f"cos({k}*theta'*X[i] - y[i])" for k in range(2, 9)) + ")",
    "fraction": "(" + " + ".join(f"norm{R}^{k}" for k in range(9)) + ")/sqrt(1 + norm(theta))",
    "root": "sqrt(" + " + ".join(f"exp({k}*theta'*theta)" for k in range(2, 12)) + ")",
    "tall": "log(" + " + ".join(f"norm(theta)/{k}" for k in range(2, 20)) + ")",
    "nest": "sum(" + "tanh(1 + " * 14 + "theta" + ")" * 15,
}


def make_objective(kind):
    return Problem(LONG[kind], "theta", "X: m x n; y: m; theta: n; A, B: n x n").objective


def lay_out_objective(objective):
    return fit_blocks([Equations((Line(objective.loss, "=", objective.formula),))], objective)


def expand_abbreviations(formula, definitions):
    while (longer := formula.replace(definitions)) is not formula:
        formula = longer
    return formula


@pytest.mark.parametrize("kind", LONG)
def test_expanded_abbreviations_equal_the_formula(kind):
    objective = make_objective(kind)
    definitions = {line.left: line.right for line in lay_out_objective(objective)[0].lines}
    assert Checker.from_objective(objective).check_equal(
        expand_abbreviations(objective.loss, definitions), objective.formula
    )


@given(objectives(), st.integers(5, 30))
def test_breaking_loses_nothing_and_adds_only_dots(objective, max_width):
    def strip_delimiters(source):
        return re.sub(r"\\(cdot|left|right|bigg[lr])|[\s·]", "", source)

    source = format_latex(objective.formula)
    lines = wrap_latex(source, max_width)
    assert strip_delimiters("".join(lines)) == strip_delimiters(source)
    assert all(line.count(r"\left") == line.count(r"\right") for line in lines)
    assert all(line.count("{") == line.count("}") for line in lines)
    source = format_unicode(objective.formula)
    assert strip_delimiters("".join(wrap_text(source, max_width))) == strip_delimiters(source)


@pytest.mark.parametrize(
    ("source", "max_width", "lines"),
    [
        ("(a + b + c) − (d + e)", 16, ["(a + b + c)", "− (d + e)"]),
        ("f(aaaa + bbbb + cccc)", 15, ["f(aaaa + bbbb", "+ cccc)"]),
        ("(α + bbbb)(c + dddd)", 16, ["(α + bbbb)", "· (c + dddd)"]),
        ("(aaaaaa + b)^(-2)", 14, ["(aaaaaa", "+ b)^(-2)"]),
    ],
)
def test_lines_break_at_the_lowest_precedence(source, max_width, lines):
    assert wrap_text(source, max_width) == lines


@given(objectives())
def test_abbreviations_keep_the_value(objective):
    short = Abbreviations(
        [objective.formula], objective.scope.names, max_width=6, naming_threshold=10
    )
    restored = expand_abbreviations(short(objective.formula), short.definitions)
    assert Checker.from_objective(objective).check_equal(restored, objective.formula)
    new = {each.name for name in short.definitions for each in name.symbols}
    assert len(new) == len(short.definitions)
    assert new.isdisjoint(objective.scope.names)


def test_the_repeated_part_gets_the_name():
    objective = make_objective("repeats")
    assert lay_out_objective(objective)[0].lines[1].right is parse(R, objective.scope)


def test_a_wide_subexpression_is_named_once_for_all_the_steps():
    problem = Problem("sum((y - a*exp(-x.^2/(2*s^2)) - b*exp(-c*x)).^2)", "a, s", "a, b, s: scalar")
    introduction, steps = str(problem.partial()).split("∂J", 1)
    assert "To keep the lines short" in introduction
    assert steps.count("b exp(−cxᵢ)") <= 2  # where each result defines it again


def test_a_continuation_line_keeps_its_sign():
    objective = make_objective("sum")
    document = Document("", lay_out_objective(objective))
    assert re.search(r"\n +− \d+", document.text())
    assert "+ -" not in document.latex()


def test_a_shared_graph_is_not_expanded():
    formula = make_symbol("x")
    for _ in range(40):
        formula = Add(Apply("sin", formula), Mul(formula, formula))
    objective = Objective(Scope(), (make_symbol("x"),), formula)
    assert len(Document("", lay_out_objective(objective)).text()) < 20_000


@needs_tex
def test_long_formulas_stay_on_the_page():
    documents = [Document(kind, lay_out_objective(make_objective(kind))) for kind in LONG]
    assert find_layout_errors(make_article(*(document.latex() for document in documents))) == []


@needs_tex
def test_an_overfull_line_is_detected():
    line = Line(None, "", Apply("sqrt", make_objective("sum").formula))
    assert find_layout_errors(make_article(Document("", [Equations((line,))]).latex()))


@needs_tex
def test_widths_are_close_to_those_of_tex():
    parts = [part for kind in LONG for part in make_objective(kind).formula.walk()]
    parts = [part for part in parts if 10 < measure_width(part) < 40]
    boxes = (
        rf"\setbox0\hbox{{$\displaystyle {format_latex(p)}$}}\typeout{{W\the\wd0}}" for p in parts
    )
    points = re.findall(r"W([\d.]+)pt", compile_latex(make_article(".", *boxes), {})[1])
    ratios = [
        measure_width(part) * 10 / float(true) for part, true in zip(parts, points, strict=True)
    ]
    assert 0.95 < min(ratios) < max(ratios) < 1.25
