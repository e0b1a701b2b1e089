"""How the program starts and ends, mostly in processes of its own."""

import os
import subprocess
import sys

import pytest

from derive import Problem
from derive.cli.app import main

DERIVE = [sys.executable, "-m", "derive"]


@pytest.mark.parametrize("args", [["--help"], ["build", "-h"], ["list"]])
def test_help_and_list_import_no_mathematics(args):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *DERIVE[1:], *args], capture_output=True
    )
    assert run.returncode == 0
    assert b"click" in run.stderr
    assert b"sympy" not in run.stderr
    assert b"numpy" not in run.stderr


@pytest.mark.parametrize("args", [["--help"], ["list"], ["code", "ridge"]])
def test_a_closed_pipe_ends_quietly(args):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*DERIVE, *args], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_ctrl_c_ends_in_one_word(tmp_path):
    solver = tmp_path / "slow.py"
    solver.write_text(
        "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def solve(X, y):\n"
        "    signal.raise_signal(signal.SIGINT)\n"
    )
    args = ["verify", "least-squares", "--solver", f"{solver}:solve"]
    run = subprocess.run([*DERIVE, *args], capture_output=True, cwd=tmp_path)
    assert (run.returncode, run.stderr) == (130, b"Interrupted.\n")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_terminal_without_unicode_gets_the_plain_notation(encoding):
    environment = {**os.environ, "PYTHONIOENCODING": encoding}
    run = subprocess.run([*DERIVE, "show", "gaussian"], capture_output=True, env=environment)
    assert run.returncode == 0
    assert "theta = inv(X'*X)*X'*y" in run.stdout.decode("ascii")


def test_an_internal_error_is_not_reported_as_bad_input(derive, monkeypatch):
    monkeypatch.setattr(Problem, "code", lambda self, *options: 1 / 0)
    assert "ZeroDivisionError" in derive("code", "ridge", status=70).stderr
    monkeypatch.setenv("DERIVE_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        derive("code", "ridge")


@pytest.mark.parametrize("command", main.commands)
def test_help_fits_any_terminal(derive, command):
    assert derive(command, "--help").stdout.isascii()
