"""The notes build, and what their sentences claim is what their numbers show."""

import re
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from derive import CheckError, DeriveError, Problem, course
from derive.cli.app import main
from derive.course import build_lecture_notes, data
from derive.course.block_builders import make_calculation_blocks
from derive.documents.blocks import Figure, Heading, Paragraph, Table
from derive.documents.writers import render_figure_files
from derive.expr import Neg
from tests.derive.documents.tex import find_layout_errors, needs_tex


@pytest.fixture(scope="module")
def notes():
    pytest.importorskip("matplotlib")
    return build_lecture_notes()


def filter_blocks(notes, kind):
    return [block for block in notes.blocks if isinstance(block, kind)]


def get_column(notes, title, start=""):
    """The numbers under a title, in the first such table whose header starts as given."""
    table = next(
        t for t in filter_blocks(notes, Table) if title in t.header and start in t.header[0]
    )
    return [float(row[table.header.index(title)]) for row in table.rows]


def extract_numbers(notes, pattern):
    prose = " ".join(paragraph.text for paragraph in filter_blocks(notes, Paragraph))
    return [float(number) for number in re.search(pattern, prose).groups()]


def test_every_topic_has_a_chapter_and_every_figure_is_labelled(notes):
    assert len(filter_blocks(notes, Heading)) == 17
    figures = filter_blocks(notes, Figure)
    assert len({figure.file_name for figure in figures}) == 6
    assert all("Synthetic data" in figure.caption for figure in figures)


def test_the_solvers_agree_with_numpy(notes):
    slope, intercept = np.polyfit(*data.generate_houses(), 1)
    assert get_column(notes, "theta_0", "Scaling")[1:] == pytest.approx([intercept] * 3, rel=1e-3)
    assert get_column(notes, "theta_1", "Scaling")[1:] == pytest.approx([slope] * 3, rel=1e-3)


def test_the_numbers_support_the_text(notes):
    assert np.all(np.diff(get_column(notes, "kappa")) < 0)
    assert np.all(np.diff(get_column(notes, "Steps")) < 0)
    assert np.argmax(get_column(notes, "J", "Method")) == 0  # a constant rate never converges
    assert len(set(get_column(notes, "theta_1", "sigma"))) == 1
    assert np.argmax(get_column(notes, "Log-likelihood")) == 1
    assert np.all(np.diff(get_column(notes, "Slope with the mistake")) > 0)
    assert np.all(np.diff(get_column(notes, "Training error")) < 0)
    assert np.argmin(get_column(notes, "Held-out error")) == 1
    assert np.argmin(get_column(notes, "Leave-one-out error")) == 1
    assert get_column(notes, "k")[np.argmin(get_column(notes, "Error where unseen"))] == 3
    standard_error, simulated = get_column(notes, "theta_1", "Uncertainty")
    assert standard_error == pytest.approx(simulated, rel=0.2)
    assert np.all(np.diff(get_column(notes, "Variance")) < 0)
    assert np.argmin(get_column(notes, "Squared error")) in (1, 2)
    assert get_column(notes, "Norm of the gradient")[-1] < 1e-10
    flattened, total = extract_numbers(
        notes, r"slope, to (\S+)\. Total least squares finds (\S+)\."
    )
    assert flattened < 0.9
    assert total == pytest.approx(1, abs=0.05)
    raw, scaled = extract_numbers(notes, r"bring kappa from (\S+) down to (\S+)\.")
    assert scaled < 1e8 < raw


def test_an_incorrect_calculation_is_not_printed():
    problem = Problem("x'*x", "x")
    with pytest.raises(CheckError):
        make_calculation_blocks(problem, problem.objective.formula, (Neg, "a mistake"))


@needs_tex
def test_the_pdf_has_no_line_off_the_page(notes):
    assert find_layout_errors(notes.latex(document=True), render_figure_files(notes.blocks)) == []


def test_the_page_embeds_its_figures(notes, tmp_path, monkeypatch):
    monkeypatch.setattr(course, "build_lecture_notes", lambda: notes)
    page = tmp_path / "notes.html"
    assert CliRunner().invoke(main, ["notes", "-o", str(page)]).exit_code == 0
    assert re.findall(r'src="(.{14})', page.read_text(encoding="utf-8")) == ["data:image/png"] * 6


def test_latex_comes_with_the_files_it_includes(notes, tmp_path, monkeypatch):
    monkeypatch.setattr(course, "build_lecture_notes", lambda: notes)
    source = tmp_path / "notes.tex"
    CliRunner().invoke(main, ["notes", "-o", str(source)])
    included = re.findall(r"includegraphics\[.*?\]\{(.*?)\}", source.read_text())
    assert sorted(included) == sorted(path.name for path in tmp_path.glob("*.pdf")) != []


def test_without_matplotlib_it_says_how_to_install_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "numeric.plots", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(DeriveError, match=re.escape('pip install ".[plot]"')):
        build_lecture_notes()
