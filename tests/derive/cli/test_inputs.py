from pathlib import Path

import pytest

from derive import Problem


@pytest.mark.parametrize("formula", ["-log(x'*x)", "-o'*x", "-v'*x", "-h'*x", "- x'*x"])
def test_a_formula_may_start_with_a_minus(derive, formula):
    expected = Problem(formula, "x").code()
    assert derive("code", formula, "--wrt", "x").stdout == expected
    assert derive("code", "--wrt=x", "--", formula).stdout == expected


def test_a_whole_last_line_needs_no_wrt(derive):
    text = derive("show", "maximise over x: b'*x - x'*x").stdout
    assert "Maximise over x" in text
    assert "read by convention" in text


def test_given_may_be_repeated(derive):
    text = derive("show", "x'*A*x", "--wrt", "x", "--given", "A: p x p", "--given", "x: p").stdout
    assert "A: p × p, x: p." in text


def test_a_file_parses_as_editors_save_it(derive):
    clean = "# Régression\nA: n x n\nminimize over x: x'*A*x\n"
    Path("clean.loss").write_text(clean, encoding="utf-8")
    Path("mon modèle (1).loss").write_text(clean, encoding="utf-8-sig", newline="\r\n")
    assert derive("show", "mon modèle (1).loss").stdout == derive("show", "clean.loss").stdout


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        (["rigde"], "Did you mean ridge?"),
        (["missing.loss"], "missing.loss"),
        ([""], "empty"),
        (["."], "cannot be read"),
        (["x'*x"], "--wrt"),
        (["ridge", "--wrt", "y"], "states its own"),
        (["ridge", "--wtr", "y"], "--wrt"),
        (["__import__('os').mkdir('ran')", "--wrt", "x"], "^"),
        (["x'*x + " * 900 + ")", "--wrt", "x"], "Error"),
        (["x'*x\udcff", "--wrt", "x"], "^"),
    ],
)
def test_bad_input_gets_a_hint(derive, args, hint):
    result = derive("show", *args, status=2)
    assert hint in result.stderr
    assert not result.stdout
    assert not list(Path().iterdir())


@pytest.mark.parametrize("charset", ["utf-8", "ascii"])
def test_a_shape_error_points_at_the_location(derive, charset):
    args = ("show", "norm(X @ θ - y * X)", "--wrt", "theta", "--given", "X: m x n; y: m")
    message = derive(*args, status=2, charset=charset).stderr
    lines = message.splitlines()
    caret = next(number for number, line in enumerate(lines) if line.lstrip().startswith("^"))
    pointed = zip(lines[caret - 1], lines[caret], strict=False)
    assert "".join(character for character, mark in pointed if mark == "^") in ("*", "y * X")
    assert "m x n" in message
