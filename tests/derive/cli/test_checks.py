"""`derive verify` and `derive grade`."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from derive import Problem
from derive.check import Checker
from derive.cli.app import main
from derive.expr import CheckError
from numeric.testing import Inconclusive

SOLVERS = """
import numpy as np

LIMIT = 3

def right(X, y):
    return np.linalg.lstsq(X, y)[0]

def wrong(X, y):
    return 1.01 * right(X, y)
"""


def test_verify_lists_the_properties(derive):
    text = derive("verify", "ridge").stdout
    assert all(f"passed   {name}" in text for name in Problem.load("ridge").properties())


@pytest.mark.parametrize(
    ("solver", "status", "words"),
    [
        ("numpy.py:right", 0, "passed"),
        ("numpy.py:wrong", 1, "FAILED"),
        ("numpy.py:other", 2, "It defines: right, wrong"),
        ("numpy.py:LIMIT", 2, "not a function"),
        ("numpy.py", 2, "FILE.py:NAME"),
        ("missing.py:right", 2, "no file missing.py"),
        ("broken.py:right", 2, "SyntaxError"),
        ("script.py:right", 1, "SystemExit"),
    ],
)
def test_verify_a_solver(derive, solver, status, words):
    Path("numpy.py").write_text(SOLVERS)
    Path("broken.py").write_text("def right(:")
    Path("script.py").write_text("raise SystemExit(0)")
    assert words in derive("verify", "least-squares", "--solver", solver, status=status).output


def test_an_inconclusive_check_does_not_pass(derive, monkeypatch):
    def raise_inconclusive():
        raise Inconclusive("too noisy")

    monkeypatch.setattr(
        Problem, "properties", lambda self, module: {"gradient": raise_inconclusive}
    )
    assert "too noisy" in derive("verify", "ridge", status=2).stdout


def test_a_step_that_fails_its_check_exits_with_one(derive, monkeypatch):
    def raise_mismatch(self, before, after):
        raise CheckError("They differ.")

    monkeypatch.setattr(Checker, "check_equal", raise_mismatch)
    assert "They differ." in derive("show", "ridge", status=1).stderr


@pytest.mark.parametrize(
    ("formula", "status"),
    [("-X'*(y - X*theta) + lambda*theta", 0), ("-X'*(X*theta - y) - lambda*theta", 1), ("X'*(", 2)],
)
def test_grade(derive, formula, status):
    result = derive("grade", "ridge", formula, status=status)
    if status < 2:
        assert Problem.load("ridge").grade(formula).message in result.stdout


@pytest.mark.parametrize(
    ("solvers", "statuses"),
    [
        (["fit.py:wrong", "fit.py:right"], ["FAILED", "passed"]),
        (["fit.py:right", "fit.py:wrong"], ["passed", "FAILED"]),
        (["exits.py:solve", "script.py:solve", "fit.py:right"], ["FAILED", "FAILED", "passed"]),
    ],
)
def test_verify_checks_each_solver(derive, solvers, statuses):
    Path("fit.py").write_text(SOLVERS)
    Path("exits.py").write_text("import sys\ndef solve(X, y):\n    sys.exit(0)")
    Path("script.py").write_text("import sys\nsys.exit(0)")
    options = [word for solver in solvers for word in ("--solver", solver)]
    output = derive("verify", "least-squares", *options, status=1).stdout
    for solver, expected in zip(solvers, statuses, strict=True):
        assert f"{expected}   {solver}" in output


def test_verify_exits_with_two_if_one_solver_is_inconclusive(derive, monkeypatch):
    def check_in_process(problem, kind, reference, timeout):
        if reference == "fit.py:wrong":
            raise Inconclusive("too flat")

    monkeypatch.setattr("derive.cli.check_process.check_in_process", check_in_process)
    Path("fit.py").write_text(SOLVERS)
    derive("verify", "ridge", "--solver", "fit.py:right", "--solver", "fit.py:wrong", status=2)


def test_a_formula_is_not_expanded_as_a_glob_on_windows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("absolute.tex").touch()
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    arguments = ["grade", "a*x^2/2", "a*x", "--wrt", "x", "--given", "a: scalar; x: scalar"]
    monkeypatch.setattr(sys, "argv", ["derive", *arguments])
    main(prog_name="derive", standalone_mode=False)
    assert "Correct." in capsys.readouterr().out
