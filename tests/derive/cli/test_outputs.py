"""`derive show`, `derive code` and `derive list`."""

from pathlib import Path

import pytest

from derive import Problem
from derive.problems import list_builtin_names
from tests.derive.documents.tex import needs_tex, printed_words

PROBLEM = "# Mine\nminimize over x: x'*A*x\n"


def test_show_prints_every_derivation(derive):
    text = derive("show", "gaussian").stdout
    assert all(each.title in text for each in Problem.load("gaussian").derivations()[0])


def test_verbose_adds_the_substeps(derive):
    brief, verbose = (derive("show", "ridge", *option).stdout for option in ([], ["--verbose"]))
    substeps = [sub for step in Problem.load("ridge").gradient().steps for sub in step.substeps]
    assert substeps
    assert all(f"· {sub.rule}" in verbose and f"· {sub.rule}" not in brief for sub in substeps)


@pytest.mark.parametrize(
    ("args", "start"),
    [
        (["-o", "a.tex"], r"\documentclass"),
        (["-o", "a.tex", "--fragment"], r"\begingroup"),
        (["-o", "a.md"], "# Ridge"),
        (["-o", "a.HTML"], "<!DOCTYPE html>"),
        (["-o", "a.txt"], "Ridge"),
        (["-o", "a.out", "--format", "markdown"], "# Ridge"),
    ],
)
def test_the_suffix_picks_the_format(derive, args, start):
    derive("show", "ridge", *args)
    assert Path(args[1]).read_text(encoding="utf-8").startswith(start)


def test_printed_latex_is_a_fragment_unless_asked(derive):
    latex = ("show", "ridge", "--format", "latex")
    assert r"\documentclass" not in derive(*latex).stdout
    assert derive(*latex, "--document").stdout.startswith(r"\documentclass")


@needs_tex
def test_a_pdf_leaves_nothing_else_behind(derive):
    derive("show", "ridge", "-o", "-my ridge%.pdf")
    [pdf] = Path().iterdir()
    assert "Ridge regression" in printed_words(pdf.read_bytes())


def test_a_pdf_without_tex_suggests_html(derive, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert ".html" in derive("show", "ridge", "-o", "a.pdf", status=2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["-o", "a.docx"], "which format"),
        (["-o", "a.md", "--format", "latex"], "--format asks"),
        (["-o", "missing/a.md"], "no directory missing"),
        (["-o", "."], "is a directory"),
        (["-o", "a" * 300 + ".md"], "too long"),
        (["-o", "other.loss", "--format", "text"], "problem file"),
        (["-o"], "needs a value"),
    ],
)
def test_a_bad_destination_is_rejected(derive, args, cause):
    assert cause in derive("show", "ridge", *args, status=2).stderr


@pytest.mark.parametrize("command", ["show", "code"])
@pytest.mark.parametrize("output", ["mine.txt", "./mine.txt", "link.txt"])
def test_the_problem_is_never_overwritten(derive, command, output):
    Path("mine.txt").write_text(PROBLEM)
    Path("link.txt").symlink_to("mine.txt")
    assert "own file" in derive(command, "mine.txt", "-o", output, status=2).stderr
    assert Path("mine.txt").read_text() == PROBLEM


def test_a_refused_problem_leaves_the_old_file(derive):
    Path("a.md").write_text("old")
    derive("show", "x +", "--wrt", "x", "-o", "a.md", status=2)
    assert Path("a.md").read_text() == "old"


@pytest.mark.parametrize("target", ["numpy", "numba"])
def test_code_is_the_module(derive, target):
    source = Problem.load("ridge").code(target)
    assert derive("code", "ridge", "--target", target).stdout == source
    derive("code", "ridge", "--target", target, "-o", "a.py")
    assert Path("a.py").read_text(encoding="utf-8") == source


def test_an_unknown_target_names_the_known(derive):
    assert "numba" in derive("code", "ridge", "--target", "c", status=2).stderr


def test_list_gives_each_name_and_title(derive):
    rows = [line.split(maxsplit=1) for line in derive("list").stdout.splitlines()]
    assert rows == [[name, Problem.load(name).objective.title] for name in list_builtin_names()]
