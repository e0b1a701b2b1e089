"""The contents of a document, and the layout of every known problem in every format."""

import re
from functools import cache
from xml.etree import ElementTree

import pytest

from derive import Problem
from derive.problems import list_builtin_names
from tests.derive.cases import CASES
from tests.derive.documents.tex import find_layout_errors, make_article, needs_tex

FORMATS = {
    "text": (str, "θ = (XᵀX)⁻¹Xᵀy"),
    "latex": (lambda d: d.latex(), r"\theta &= (X^{\top} X)^{-1} X^{\top} y"),
    "markdown": (lambda d: d.markdown(), r"\theta &= (X^{\top} X)^{-1} X^{\top} y"),
    "html": (lambda d: d.html(), 'class="equations result"'),
}


@cache
def build_documents():
    problems = [Problem.load(name) for name in list_builtin_names()]
    problems += [Problem(case.formula, case.wrt, case.given) for case in CASES]
    return [problem.document() for problem in problems]


@pytest.mark.parametrize("format", FORMATS)
def test_a_derivation_has_all_its_parts(format):
    write, result = FORMATS[format]
    derivation = Problem("norm(X*theta - y)^2", "theta", "X: m x n").solve()
    written = write(derivation)
    assert result in written
    words = " ".join(re.sub(r"\\text\{|\}|&|\\\\", " ", written).split())
    for part in ["Minimise over", "read by convention", "full column rank", "on random data"]:
        assert part in words
    assert all(step.rule.split()[0] in words for step in derivation.steps)


def test_steps_are_aligned_at_their_signs():
    lines = str(Problem.load("ridge").gradient()).split("\n\n")[4].splitlines()
    assert len(lines) >= 4
    assert len({line.index(" = ") for line in lines if line[:12].strip()}) == 1


def test_a_problem_document_does_not_repeat_steps():
    problem = Problem.load("ridge")
    assert "read off the gradient" in str(problem.solve())
    assert problem.document().text().count("read off the gradient") == 1


def test_several_variables_keep_their_subscripts():
    assert "∇J =" in str(Problem("a'*b", "a").gradient())
    assert "∇_a J =" in str(Problem("a'*b", "a, b").gradient())


def test_jupyter_gets_markdown():
    problem = Problem.load("ridge")
    assert "Minimise over" in problem._repr_markdown_()
    assert problem.gradient()._repr_markdown_().startswith("### Ridge")


@needs_tex
def test_every_problem_fits_the_page_of_a_paper():
    assert (
        find_layout_errors(make_article(*(document.latex() for document in build_documents())))
        == []
    )


@needs_tex
def test_every_problem_fits_its_own_page():
    parts = [
        document.latex(document=True).split(r"\begin{document}") for document in build_documents()
    ]
    bodies = (body.replace(r"\end{document}", r"\clearpage") for _, body in parts)
    assert (
        find_layout_errors("".join([parts[0][0], r"\begin{document}", *bodies, r"\end{document}"]))
        == []
    )


@pytest.mark.parametrize(("width", "unicode"), [(100, True), (80, True), (80, False)])
def test_every_problem_fits_a_terminal(width, unicode):
    lines = [line for each in build_documents() for line in each.text(width, unicode).splitlines()]
    assert [line for line in lines if len(line) > width] == []


def test_every_page_is_self_contained_with_all_its_mathematics_converted():
    for document in build_documents():
        page = document.html()
        assert not re.search(r"<script|<link|src=|url\(|http", page)
        for math in set(re.findall(r"<math.*?</math>", page)):
            assert "\\" not in "".join(ElementTree.fromstring(math).itertext()), math
